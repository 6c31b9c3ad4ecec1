"""Intervals, bands and p-values from draws. Arrays hold the estimate first, then one row per draw."""

import numpy as np
from scipy import special

from fmcore.arrays import Floats


def summarise(values: Floats, level: float) -> dict[str, Floats]:
    """Estimate, standard error and percentile interval of each column."""
    estimate, draws = values[0], values[1:]
    if len(draws) < 2:
        return {"estimate": estimate} | {
            name: np.full_like(estimate, np.nan) for name in ("se", "lower", "upper")
        }
    lower, upper = _quantiles(draws, [(1 - level) / 2, (1 + level) / 2])
    return {"estimate": estimate, "se": draws.std(axis=0, ddof=1), "lower": lower, "upper": upper}


def p_values(values: Floats, null: Floats | float = 0.0) -> Floats:
    """Two-sided: the level at which the percentile interval would reach `null`."""
    draws = values[1:]
    if len(draws) < 2:
        return np.full_like(values[0], np.nan)
    tail = np.minimum((draws <= null).sum(axis=0), (draws >= null).sum(axis=0))
    return np.minimum(1.0, 2 * (tail + 1) / (len(draws) + 1))


def band(values: Floats, on_grid: Floats, level: float, df: float = np.inf) -> dict[str, Floats]:
    """A band at the times of `values` that holds `level` of the drawn curves over the whole grid.

    It widens both arms of the pointwise interval by one factor, so it keeps the skew of a product,
    and a few wild replicates do not move it as they would move a standard error. `df` allows for the
    spread being estimated from few subjects, as Student's t does.
    """
    if len(values) < 3:
        return {name: np.full_like(values[0], np.nan) for name in ("band_lower", "band_upper")}
    shares = [(1 - level) / 2, 0.5, (1 + level) / 2]
    lower, centre, upper = _quantiles(on_grid[1:], shares)
    deviations = on_grid[1:] - centre
    arms = np.where(deviations > 0, upper - centre, lower - centre)
    reach = np.divide(deviations, arms, out=np.zeros_like(deviations), where=arms != 0).max(axis=1)
    factor = max(1.0, float(_quantiles(reach, [level])[0]))
    normal = special.ndtri(shares[2])
    factor = -special.stdtrit(df, special.ndtr(-min(factor * normal, 8))) / normal if df < np.inf else factor
    if values is not on_grid:
        lower, centre, upper = _quantiles(values[1:], shares)
    widening = factor - 1
    return {
        "band_lower": lower - widening * (centre - lower),
        "band_upper": upper + widening * (upper - centre),
    }


def _quantiles(draws: Floats, shares: list[float]) -> list[Floats]:
    """The (B + 1)p-th smallest of B draws. Sorting is vectorised in NumPy and beats `np.quantile`."""
    ordered = np.sort(draws.T, axis=-1).T
    places = np.clip(np.array(shares) * (len(draws) + 1) - 1, 0, len(draws) - 1)
    below = np.minimum(places.astype(int), len(draws) - 2)
    return [
        ordered[start] + (place - start) * (ordered[start + 1] - ordered[start])
        for start, place in zip(below, places, strict=True)
    ]
