"""Causal mediation analysis for curves and repeated measures."""

from fmcore import simulate
from fmcore._fmcore import __version__
from fmcore.designs.screen import ScreenResult, screen
from fmcore.errors import DataError, FmcoreWarning, ResamplingWarning
from fmcore.inference.joint_significance import JointSignificance, joint_significance
from fmcore.results.result import Result

__all__ = [
    "DataError",
    "FmcoreWarning",
    "JointSignificance",
    "ResamplingWarning",
    "Result",
    "ScreenResult",
    "__version__",
    "joint_significance",
    "screen",
    "simulate",
]
