"""Studies drawn from each paper's simulation design, with their true effects."""

from fmcore.simulate.screening import SimulatedScreen, screen

__all__ = ["SimulatedScreen", "screen"]
