"""Mediation with a curve as the outcome (Suk and Park, PsyArXiv xhwv4)."""

from fmcore.designs.curve_outcome.call import curve_outcome
from fmcore.designs.curve_outcome.result import CurveOutcomeResult

__all__ = ["CurveOutcomeResult", "curve_outcome"]
