"""Mediation through a curve (Lindquist 2012; Coffman et al. 2023)."""

from fmcore.designs.curve_mediator.call import curve_mediator
from fmcore.designs.curve_mediator.result import CurveMediatorResult

__all__ = ["CurveMediatorResult", "curve_mediator"]
