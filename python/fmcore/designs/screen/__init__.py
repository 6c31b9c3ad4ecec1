"""Screening thousands of mediators for a sparse outcome curve (Ren et al., arXiv:2506.07953)."""

from fmcore.designs.screen.call import screen
from fmcore.designs.screen.result import ScreenResult

__all__ = ["ScreenResult", "screen"]
