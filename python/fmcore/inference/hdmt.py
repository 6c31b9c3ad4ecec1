"""The mixture null of Dai, Stanford and LeBlanc (2022), with the rules that their package HDMT uses."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from fmcore.arrays import Bools, Floats

CUTS = (0.5, 0.6, 0.7, 0.8)

Cdf = Callable[[Floats], Floats]


class NullShares(NamedTuple):
    alpha00: float
    alpha01: float
    alpha10: float
    alpha1: float
    alpha2: float


def null_shares(p_alpha: Floats, p_beta: Floats) -> NullShares:
    """The shares, among those from each cut, whose null best fits the large max-p values."""
    has_signal = [_exceeds_uniform(p) for p in (p_alpha, p_beta)]
    p_max = np.sort(np.maximum(p_alpha, p_beta))
    large = p_max > 0.8
    ranks = (np.flatnonzero(large) + 1) / len(p_max)

    def at_cut(cut: float) -> NullShares:
        first, second = (
            min(1.0, float(np.mean(p >= cut)) / (1 - cut)) if signal else 1.0
            for p, signal in zip((p_alpha, p_beta), has_signal, strict=True)
        )
        both = min(1.0, float(np.mean((p_alpha >= cut) & (p_beta >= cut))) / (1 - cut) ** 2)
        if both == 1 or first == second == 1:
            return NullShares(1.0, 0.0, 0.0, first, second)
        if first == 1 or second == 1:
            return NullShares(both, (1 - both) * (first == 1), (1 - both) * (second == 1), first, second)
        only_alpha, only_beta = max(0.0, first - both), max(0.0, second - both)
        if both + only_alpha + only_beta > 1:
            only_alpha, only_beta = 1 - second, 1 - first
            both = 1 - only_alpha - only_beta
        return NullShares(both, only_alpha, only_beta, first, second)

    def slope(shares: NullShares) -> float:
        single = shares.alpha01 + shares.alpha10
        expected = -np.log10(_positive_root(1 - single, single, ranks))
        return float(expected @ -np.log10(p_max[large]) / max(expected @ expected, 1e-300))

    # With no large max-p every slope is zero, and the first cut stands.
    return min(map(at_cut, CUTS), key=slope)


def expected_false(p_alpha: Floats, p_beta: Floats, cuts: Floats, *, exact: bool) -> Floats:
    shares = null_shares(p_alpha, p_beta)
    linear = _single_path_rate(p_alpha, p_beta, shares, exact)(cuts)
    return len(p_alpha) * cuts * (linear + shares.alpha00 * cuts)


def fwer_threshold(
    p_alpha: Floats, p_beta: Floats, shares: NullShares, level: float, *, exact: bool
) -> float:
    # As in the R package, the approximate threshold stands when no row looks like a mediator.
    rate = _single_path_rate(p_alpha, p_beta, shares, exact and not _look_null(p_alpha, p_beta).all())

    def excess(log_cut: float) -> float:
        cut = np.exp([log_cut])
        return float((len(p_alpha) * cut * (rate(cut) + shares.alpha00 * cut))[0]) - level

    if excess(0.0) <= 0:
        return 1.0
    return float(np.exp(optimize.brentq(excess, np.log(level / len(p_alpha)) - 2, 0.0, xtol=1e-14)))


def _positive_root(square: float, linear: float, constant: Floats) -> Floats:
    """Of square · x² + linear · x = constant."""
    return 2 * constant / (linear + np.sqrt(linear**2 + 4 * square * constant))


def _exceeds_uniform(p: Floats) -> bool:
    """A one-sided Kolmogorov-Smirnov test at 5%, exact below 100 values."""
    count = len(p)
    gap = max(0.0, float(np.max(np.arange(1, count + 1) / count - np.sort(p))))
    return bool((special.smirnov(count, gap) if count < 100 else np.exp(-2 * count * gap**2)) <= 0.05)


def _single_path_rate(p_alpha: Floats, p_beta: Floats, shares: NullShares, exact: bool) -> Cdf:
    """The share of mediators with one null path whose other path is significant at each cut."""
    if not exact:
        return lambda cuts: np.full(len(cuts), shares.alpha01 + shares.alpha10)
    nulls = _look_null(p_alpha, p_beta)
    total = max(shares.alpha00 + shares.alpha01 + shares.alpha10, 1e-300)
    power_alpha = _non_null_cdf(p_alpha[nulls], (shares.alpha00 + shares.alpha01) / total)
    power_beta = _non_null_cdf(p_beta[nulls], (shares.alpha00 + shares.alpha10) / total)
    return lambda cuts: shares.alpha10 * power_alpha(cuts) + shares.alpha01 * power_beta(cuts)


def _look_null(p_alpha: Floats, p_beta: Floats) -> Bools:
    return (_storey_q_values(p_alpha) >= 0.25) | (_storey_q_values(p_beta) >= 0.25)


def _non_null_cdf(p: Floats, null_share: float) -> Cdf:
    """The least concave majorant of the empirical CDF, less its uniform part."""
    if len(p) == 0 or null_share >= 1:
        return np.ones_like
    points, counts = np.unique(np.append(p, 0.0), return_counts=True)
    counts[0] -= 1
    heights = np.cumsum(counts) / len(p)
    if len(points) > 1:
        widths = np.maximum(np.diff(points), 1e-300)
        corners = optimize.isotonic_regression(
            np.diff(heights) / widths, weights=widths, increasing=False
        ).blocks
        points, heights = points[corners], heights[corners]
    return lambda cuts: np.clip(
        (np.interp(cuts, points, heights) - null_share * cuts) / (1 - null_share), 0, 1
    )


def _storey_q_values(p: Floats) -> Floats:
    order = np.argsort(p)
    rates = _storey_null_share(p) * len(p) * p[order] / np.arange(1, len(p) + 1)
    result = np.empty(len(p))
    result[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return result


def _storey_null_share(p: Floats) -> float:
    """Storey and Tibshirani (2003): a smoothing spline with 3 degrees of freedom, read at 0.95."""
    cuts = np.linspace(0.05, 0.95, 19)
    shares = (len(p) - np.searchsorted(np.sort(p), cuts)) / len(p) / (1 - cuts)
    # The roughness penalty of a natural cubic spline through evenly spaced points.
    differences = np.diff(np.eye(len(cuts)), 2, axis=0)
    inner = len(differences)
    band = (4 * np.eye(inner) + np.eye(inner, k=1) + np.eye(inner, k=-1)) / 6
    roughness, modes = np.linalg.eigh(differences.T @ np.linalg.solve(band, differences))
    weight = optimize.brentq(lambda weight: np.sum(1 / (1 + weight * roughness)) - 3, 1e-3, 1e6)
    share = float(modes[-1] @ (modes.T @ shares / (1 + weight * roughness)))
    # Too few p-values can give a share of zero or less; one is then the safe value.
    return min(share, 1.0) if share > 0 else 1.0
