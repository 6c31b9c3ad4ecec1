"""Tail probabilities of weighted sums of chi-squares."""

import numpy as np
from scipy import optimize, special

from fmcore.arrays import Floats


def weighted_chi_square_tail(value: float, weights: Floats) -> float:
    """P(Σ weights · χ²₁ > value), by the saddlepoint approximation (Kuonen 1999).

    Its relative error is bounded however far into the tail, where moment matching fails: 17% at worst,
    with a single weight.
    """
    largest = weights.max(initial=0.0)
    if largest <= 0 or value <= 1e-12 * largest:
        return 1.0
    weights, value = weights[weights > 0] / largest, value / largest
    saddle = optimize.brentq(
        lambda point: np.sum(weights / (1 - 2 * point * weights)) - value,
        -len(weights) / value,
        0.5 - 0.25 / value if value > 1 else 0.25,
    )
    tilted = weights / (1 - 2 * saddle * weights)
    curvature = 2 * np.sum(tilted**2)
    if abs(saddle) < 1e-5:  # At the mean, the general formula is 0/0.
        return float(special.ndtr(-8 * np.sum(tilted**3) / (6 * curvature**1.5)))
    root = np.sign(saddle) * np.sqrt(2 * saddle * value + np.sum(np.log1p(-2 * saddle * weights)))
    return float(special.ndtr(-(root + np.log(saddle * np.sqrt(curvature) / root) / root)))
