"""Dynamic mediation with latent classes."""

from fmcore.designs.dynamic.call import dynamic
from fmcore.designs.dynamic.result import DynamicResult

__all__ = ["DynamicResult", "dynamic"]
