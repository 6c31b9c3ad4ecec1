"""Studies drawn from each paper's simulation design, with their true effects."""

from fmcore.simulate.latent_classes import SimulatedDynamic, dynamic
from fmcore.simulate.mediator_curves import SimulatedCurveMediator, curve_mediator
from fmcore.simulate.outcome_curves import SimulatedCurveOutcome, curve_outcome
from fmcore.simulate.screening import SimulatedScreen, screen

__all__ = [
    "SimulatedCurveMediator",
    "SimulatedCurveOutcome",
    "SimulatedDynamic",
    "SimulatedScreen",
    "curve_mediator",
    "curve_outcome",
    "dynamic",
    "screen",
]
