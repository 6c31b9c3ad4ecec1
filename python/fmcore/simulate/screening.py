"""The simulation design of Ren, Yang, Xiao, Xue and Huang (arXiv:2506.07953, section 5.1)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fmcore.arrays import Floats, Ints
from fmcore.errors import DataError
from fmcore.options import RandomState, check_count, check_number, generator

ALPHA = (0.35, 0.4, 0.25, 0.3, 0.15, 0.0)
MAX_VALUES = 1_000_000_000


@dataclass(frozen=True, eq=False)
class SimulatedScreen:
    data: pd.DataFrame
    """Columns id, time, x, z1, z2 and y."""
    mediators: pd.DataFrame
    """Columns m1, m2, ..., indexed by id."""
    delta: float

    @property
    def true_mediators(self) -> list[str]:
        return ["m1", "m2", "m3", "m4"]

    @property
    def alpha(self) -> "pd.Series[float]":
        return pd.Series(np.pad(ALPHA, (0, self.mediators.shape[1] - len(ALPHA))), self.mediators.columns)

    def true_curves(self, at: ArrayLike) -> pd.DataFrame:
        """The indirect, direct and total effects, and β(t) of m1 to m6, at the times `at`."""
        times = np.asarray(at, dtype=float).ravel()
        betas = _betas(times, self.delta)
        indirect, direct = betas @ ALPHA, _direct(times)
        curves = {"time": times, "indirect": indirect, "direct": direct, "total": indirect + direct}
        return pd.DataFrame(curves | {f"beta_m{place + 1}": beta for place, beta in enumerate(betas.T)})


def screen(
    *,
    n_subjects: int = 100,
    n_mediators: int = 50,
    case: int = 1,
    scenario: int = 2,
    delta: float = 1.0,
    rng: RandomState = None,
) -> SimulatedScreen:
    """A study in which m1 to m4 mediate, m5 has only α, m6 has only β (scaled by `delta`), and the
    rest have neither. The exposure and both covariates are normal with variance 2.

    Parameters
    ----------
    case
        The outcome's errors: 1 independent; 2 AR(1) at 0.8; 3 uniform at 0.3; 4 the mean of those
        two, with a variance that grows over time.
    scenario
        Visits at uniform times: 1 a hundred each; 2 ten each; 3 seven to ten, ending early if fewer.
    """
    check_count("n_subjects", n_subjects, 1, 1_000_000)
    check_count("n_mediators", n_mediators, len(ALPHA), 10_000_000)
    check_count("case", case, 1, 4)
    check_count("scenario", scenario, 1, 3)
    check_number("delta", delta)
    if n_subjects * n_mediators > MAX_VALUES:
        raise DataError(f"Subjects times mediators must be at most {MAX_VALUES:,}. Ask for fewer.")
    random = generator(rng)

    x, z1, z2 = random.normal(scale=np.sqrt(2), size=(3, n_subjects))
    values = random.standard_normal((n_mediators, n_subjects))
    for row in range(1, n_mediators):
        values[row] = 0.1 * values[row - 1] + np.sqrt(1 - 0.1**2) * values[row]
    values += 0.3 * (z1 + z2)
    values[: len(ALPHA)] += np.outer(ALPHA, x)

    subject, visit, time = _draw_visits(random, n_subjects, scenario)
    y = (
        _direct(time) * x[subject]
        + np.einsum("ij,ji->i", _betas(time, delta), values[: len(ALPHA), subject])
        + 0.5 * np.cos(3 * np.pi * time) * z1[subject]
        + 0.4 * np.sin(3 * np.pi * time) * z2[subject]
        + _draw_errors(random, case, subject, visit) * np.sqrt(1.5 + 2 * time**2 if case == 4 else 2)
    )
    columns = {"id": subject + 1, "time": time, "x": x[subject], "z1": z1[subject], "z2": z2[subject], "y": y}
    ids, names = pd.Index(np.arange(1, n_subjects + 1), name="id"), [f"m{k + 1}" for k in range(n_mediators)]
    return SimulatedScreen(pd.DataFrame(columns), pd.DataFrame(values.T, ids, names, copy=False), delta)


def _direct(time: Floats) -> Floats:
    return 0.3 * np.exp(0.5 * time**2)


def _betas(time: Floats, delta: float) -> Floats:
    return np.column_stack(
        [
            0.5 * np.sin(np.pi * time),
            -0.4 * np.sin(2 * np.pi * time),
            -0.4 * np.cos(2 * np.pi * time),
            0.5 * (1.2 - time),
            np.zeros_like(time),
            0.5 * delta * np.cos(np.pi * time) * (time >= 0.5),
        ]
    )


def _draw_visits(random: np.random.Generator, subjects: int, scenario: int) -> tuple[Ints, Ints, Floats]:
    """Each row's subject, visit number and time."""
    counts = np.full(subjects, 100 if scenario == 1 else 10)
    if scenario == 3:
        counts = 7 + np.searchsorted([0.1, 0.3, 0.6], (random.permutation(subjects) + 0.5) / subjects)
    subject, visit = np.nonzero(np.arange(counts.max()) < counts[:, None])
    time = random.uniform(size=len(subject)) * (counts / counts.max())[subject]
    return subject, visit, time[np.lexsort((time, subject))]


def _draw_errors(random: np.random.Generator, case: int, subject: Ints, visit: Ints) -> Floats:
    """With unit variance."""
    lags = np.abs(np.subtract.outer(np.arange(visit.max() + 1), np.arange(visit.max() + 1)))
    independent, autoregressive, uniform = 0.0**lags, 0.8**lags, np.where(lags == 0, 1, 0.3)
    correlation = (independent, autoregressive, uniform, (autoregressive + uniform) / 2)[case - 1]
    errors = random.standard_normal((subject.max() + 1, len(lags))) @ np.linalg.cholesky(correlation).T
    return errors[subject, visit]
