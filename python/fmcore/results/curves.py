"""Curves with their uncertainty, which a result can describe at any time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special
from scipy.interpolate import PchipInterpolator

from fmcore.arrays import Floats
from fmcore.inference import intervals

GRID_POINTS = 101

Basis = Callable[[Floats], Floats]


def default_grid(times: Floats) -> Floats:
    return np.unique(np.linspace(times.min(), times.max(), GRID_POINTS))


def trapezoid_weights(nodes: Floats) -> Floats:
    """For an average: they sum to one."""
    if len(nodes) == 1:
        return np.ones(1)
    gaps = np.diff(nodes) / (2 * np.ptp(nodes))
    return np.append(gaps, 0) + np.append(0, gaps)


@dataclass(frozen=True, eq=False)
class Curve(ABC):
    grid: Floats
    """The default times. The curve is not defined outside their range."""

    @abstractmethod
    def describe(self, times: Floats, level: float) -> dict[str, Floats]:
        """The estimate, its standard error, the pointwise interval and the simultaneous band."""

    @abstractmethod
    def p_value(self, level: float) -> float:
        """Of being zero at all times."""


@dataclass(frozen=True, eq=False)
class DrawnCurve(Curve):
    @abstractmethod
    def __call__(self, times: Floats) -> Floats:
        """The estimate and then each draw, by times."""

    def _for_band(self, values: Floats, times: Floats) -> Floats:
        return values

    def _band(self, on_grid: Floats, level: float) -> intervals.Band:
        return intervals.Band(on_grid, level)

    def describe(self, times: Floats, level: float) -> dict[str, Floats]:
        values = self(times)
        for_band = self._for_band(values, times)
        on_grid = for_band if times is self.grid else self._for_band(self(self.grid), self.grid)
        return intervals.summarise(values, level) | self._band(on_grid, level).limits(for_band)

    def p_value(self, level: float) -> float:
        return self._band(self._for_band(self(self.grid), self.grid), level).p_value()


@dataclass(frozen=True, eq=False)
class SplineCurve(DrawnCurve):
    basis: Basis
    coefficients: Floats
    """The estimate and then each draw, by basis functions."""
    band_df: float = np.inf
    bias_covariance: Floats | None = None
    """Of the smoothing bias, which the draws do not show and a band must allow for."""

    def __call__(self, times: Floats) -> Floats:
        # Transposed so that the draws at one time lie together, ready to be sorted.
        return (self.basis(times) @ self.coefficients.T).T

    def _for_band(self, values: Floats, times: Floats) -> Floats:
        if self.bias_covariance is None or len(values) < 3:
            return values
        centre, spread = np.median(values[1:], axis=0), np.maximum(values[1:].std(axis=0), 1e-150)
        return centre + (values - centre) * np.hypot(
            1, _lengths(self.basis(times), self.bias_covariance) / spread
        )

    def _band(self, on_grid: Floats, level: float) -> intervals.Band:
        return intervals.Band(on_grid, level, self.band_df)


@dataclass(frozen=True, eq=False)
class TabulatedCurve(DrawnCurve):
    """Smooth between its `nodes`, without overshooting them."""

    nodes: Floats
    values: Floats

    def __call__(self, times: Floats) -> Floats:
        if len(self.nodes) == 1:
            return np.repeat(self.values, len(times), axis=1)
        return PchipInterpolator(self.nodes, self.values, axis=1)(times)


@dataclass(frozen=True, eq=False)
class SumOfProducts(DrawnCurve):
    """A pair adds nothing outside its own range."""

    pairs: Sequence[tuple[DrawnCurve, DrawnCurve]]

    def __call__(self, times: Floats) -> Floats:
        def product(left: DrawnCurve, right: DrawnCurve) -> Floats:
            inside = np.clip(times, left.grid[0], left.grid[-1])
            return left(inside) * right(inside) * (np.abs(inside - times) <= 1e-9 * np.ptp(left.grid))

        return np.sum([product(*pair) for pair in self.pairs], axis=0)


@dataclass(frozen=True, eq=False)
class NormalCurve(Curve):
    """With a known covariance of its coefficients. Its band comes from Hotelling's tube formula."""

    basis: Basis
    coefficients: Floats
    covariance: Floats
    band_covariance: Floats
    """Also holds the smoothing bias, which averages out over time but not at its worst."""
    df: float

    def _moments(self, times: Floats) -> tuple[Floats, Floats, Floats]:
        """The estimate, its standard error, and the band's."""
        functions = self.basis(times)
        own, wider = (
            _lengths(functions, covariance) for covariance in (self.covariance, self.band_covariance)
        )
        return functions @ self.coefficients, own, wider

    @cached_property
    def _path_length(self) -> float:
        """How far the standardised error turns on the unit sphere, over the whole range."""
        functions = self.basis(np.linspace(self.grid[0], self.grid[-1], 4 * GRID_POINTS))
        directions = functions / _lengths(functions, self.band_covariance)[:, None]
        return float(_lengths(np.diff(directions, axis=0), self.band_covariance).sum())

    def _tail(self, limit: float) -> float:
        crossings = self._path_length / np.pi * (1 + limit**2 / self.df) ** (-(self.df - 1) / 2)
        return float(2 * special.stdtr(self.df, -limit) + crossings)

    def describe(self, times: Floats, level: float) -> dict[str, Floats]:
        estimate, error, band_error = self._moments(times)
        pointwise = special.stdtrit(self.df, (1 + level) / 2)
        whole = optimize.brentq(lambda limit: self._tail(limit) - (1 - level), 0, 1e6)
        return {
            "estimate": estimate,
            "se": error,
            "lower": estimate - pointwise * error,
            "upper": estimate + pointwise * error,
            "band_lower": estimate - max(whole, pointwise) * band_error,
            "band_upper": estimate + max(whole, pointwise) * band_error,
        }

    def p_value(self, level: float) -> float:
        estimate, _, error = self._moments(self.grid)
        return min(1.0, self._tail(min(np.abs(estimate / error).max(), 1e100)))


def _lengths(rows: Floats, covariance: Floats) -> Floats:
    return np.sqrt(np.maximum(np.sum(rows @ covariance * rows, axis=1), 1e-300))
