"""Curves with their draws, which a result can evaluate at any time."""

from dataclasses import dataclass
from typing import Protocol

from fmcore.arrays import Floats
from fmcore.splines import SplineBasis


class Curve(Protocol):
    def __call__(self, times: Floats) -> Floats:
        """The estimate and then each draw, by times."""
        ...


@dataclass(frozen=True, eq=False)
class SplineCurve:
    basis: SplineBasis
    coefficients: Floats
    """The estimate and then each draw, by basis functions."""

    def __call__(self, times: Floats) -> Floats:
        # Transposed so that the draws at one time lie together, ready to be sorted.
        return (self.basis(times) @ self.coefficients.T).T
