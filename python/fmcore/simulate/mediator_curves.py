"""The simulation design of Coffman et al. (2023, section 5.1), with sparser and noisier variants."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from fmcore.arrays import Floats
from fmcore.errors import DataError
from fmcore.options import RandomState, check_choice, check_count, check_number, generator

GRID = np.arange(1, 101) / 100
DIRECT = 0.2


@dataclass(frozen=True, eq=False)
class SimulatedCurveMediator:
    """The true effects are on the link scale."""

    data: pd.DataFrame
    """Columns id, time, x, m and y."""
    indirect: float
    direct: float = DIRECT

    @property
    def total(self) -> float:
        return self.indirect + self.direct

    def true_curves(self, at: ArrayLike) -> pd.DataFrame:
        times = np.asarray(at, dtype=float).ravel()
        alpha, beta = _alpha(times), _beta(times)
        return pd.DataFrame({"time": times, "alpha": alpha, "beta": beta, "indirect": alpha * beta})


def curve_mediator(
    *,
    n_subjects: int = 500,
    family: Literal["binomial", "gaussian", "poisson"] = "binomial",
    visits: int | None = None,
    process: Literal["ar1", "smooth"] = "ar1",
    noise: float = 0.0,
    rng: RandomState = None,
) -> SimulatedCurveMediator:
    """A trial in which treatment lowers a mediator by √(t/2), over 100 times from 0.01 to 1, and the
    mediator raises the outcome by β(t) = (eᵗ − 1) / 2.

    Parameters
    ----------
    family
        Of the outcome. A Gaussian one has errors with unit variance.
    visits
        Times seen per subject, drawn at random. By default each time is seen with probability 0.4.
    process
        A subject's departure from the mean: "ar1" has standard deviation 2 and correlation 0.8 between
        adjacent times; "smooth" is a random level, slope and wave, with standard deviation about 1.3.
    noise
        The standard deviation of measurement error, which does not reach the outcome.
    """
    check_count("n_subjects", n_subjects, 1, 1_000_000)
    check_choice("family", family, ["binomial", "gaussian", "poisson"])
    if visits is not None:
        check_count("visits", visits, 1, len(GRID))
    check_choice("process", process, ["ar1", "smooth"])
    check_number("noise", noise)
    if noise < 0:
        raise DataError(f"noise is a standard deviation, so it cannot be {noise!r}. Use 0 for none.")
    random = generator(rng)

    x = random.integers(2, size=n_subjects)
    if process == "ar1":
        curves = 2 * random.standard_normal((n_subjects, len(GRID)))
        for step in range(1, len(GRID)):
            curves[:, step] = 0.8 * curves[:, step - 1] + 0.6 * curves[:, step]
    else:
        shapes = [
            np.ones_like(GRID),
            2 * GRID - 1,
            0.7 * np.sin(2 * np.pi * GRID),
            0.7 * np.cos(2 * np.pi * GRID),
        ]
        curves = random.standard_normal((n_subjects, len(shapes))) @ shapes
    curves += np.sqrt(GRID) + np.outer(x, _alpha(GRID))

    predictor = DIRECT * x + np.trapezoid(curves * _beta(GRID), GRID)
    y: ArrayLike
    if family == "gaussian":
        y = random.normal(predictor)
    else:
        y = (
            random.poisson(np.exp(predictor))
            if family == "poisson"
            else random.binomial(1, special.expit(predictor))
        )
    chance = random.uniform(size=curves.shape)
    subject, place = np.nonzero(
        chance < 0.4 if visits is None else chance <= np.sort(chance)[:, visits - 1, None]
    )
    m = curves[subject, place] + noise * random.standard_normal(len(subject))
    data = pd.DataFrame(
        {"id": subject + 1, "time": GRID[place], "x": x[subject], "m": m, "y": np.take(y, subject)}
    )
    return SimulatedCurveMediator(data, float(np.trapezoid(_alpha(GRID) * _beta(GRID), GRID)))


def _alpha(time: Floats) -> Floats:
    return -np.sqrt(time / 2)


def _beta(time: Floats) -> Floats:
    return np.expm1(time) / 2
