"""Time-varying effect models (Hastie and Tibshirani 1993; Tan, Shiyko, Li, Li and Dierker 2012)."""

from fmcore.designs.tvem.call import tvem
from fmcore.designs.tvem.result import TvemResult

__all__ = ["TvemResult", "tvem"]
