"""Studies drawn from each paper's simulation design, with their true effects."""

from fmcore.simulate.mediator_curves import SimulatedCurveMediator, curve_mediator
from fmcore.simulate.screening import SimulatedScreen, screen

__all__ = ["SimulatedCurveMediator", "SimulatedScreen", "curve_mediator", "screen"]
