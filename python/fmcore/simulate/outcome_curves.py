"""The simulation design of Suk and Park (PsyArXiv xhwv4, section 5.1): extended time on a test."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from fmcore.arrays import Floats
from fmcore.options import RandomState, check_choice, check_count, generator

FIRST_TIME, STANDARD_TIME, NOISE_SD = 6, 20, 10
HIGH_EARLY_SCORE = {"linear": 8.25, "cubic": 6.88}
# The chances of planning 10, 15 or 20 minutes (doubled if offered more), by x1 + x2 and by w.
PLANS = np.array([[[0.2, 0.2, 0.6], [0.25, 0.25, 0.5]], [[0.3, 0.3, 0.4], [1 / 3] * 3], [[1 / 3] * 3] * 2])

Shape = Literal["linear", "cubic"]


@dataclass(frozen=True, eq=False)
class SimulatedCurveOutcome:
    data: pd.DataFrame
    """Columns id, time, z (offered), t (used), h (last time), w (post-treatment), x1, x2 and y."""
    shape: Shape

    def true_curves(self, at: ArrayLike) -> pd.DataFrame:
        """The natural indirect and direct effects, and the total, at the times `at`."""
        times, sums, shares = np.asarray(at, dtype=float).ravel(), np.arange(3), np.array([0.25, 0.5, 0.25])
        control, offered, used = (
            _mean(self.shape, z, t, times[:, None], sums) for z, t in [(0, 0), (1, 0), (1, 1)]
        )
        high = special.ndtr(
            (_mean(self.shape, 1, 0, FIRST_TIME - 1, sums) - HIGH_EARLY_SCORE[self.shape]) / NOISE_SD
        )
        uptake = 1 - (1 - high) * PLANS[:, 0, 0] - high * PLANS[:, 1, 0]
        indirect, direct = (used - offered) @ (shares * uptake), (offered - control) @ shares
        return pd.DataFrame(
            {"time": times, "indirect": indirect, "direct": direct, "total": indirect + direct}
        )


def curve_outcome(
    *, n_subjects: int = 1000, shape: Shape = "linear", rng: RandomState = None
) -> SimulatedCurveOutcome:
    """Students who are offered extra time may use it. Scores are seen from minute 6 until each student stops,
    by minute 20 without the extra time and by 40 with it. Analyse with `freeze_after=20`."""
    check_count("n_subjects", n_subjects, 1, 1_000_000)
    check_choice("shape", shape, ["linear", "cubic"])
    random = generator(rng)
    x1, x2 = random.integers(2, size=(2, n_subjects))
    sums = x1 + x2
    z = random.binomial(1, special.expit(0.2 * (sums - 1)))
    w = (random.normal(_mean(shape, z, 0, FIRST_TIME - 1, sums), NOISE_SD) >= HIGH_EARLY_SCORE[shape]).astype(
        int
    )
    plan = np.sum(random.uniform(size=(n_subjects, 1)) > PLANS[sums, w, :2].cumsum(axis=1), axis=1)
    h = (1 + z) * (10 + 5 * plan)
    t = (h > STANDARD_TIME).astype(int)

    subject, time = np.nonzero(np.arange(FIRST_TIME, h.max() + 1) <= h[:, None])
    time = time + FIRST_TIME
    fixed = {
        name: values[subject] for name, values in {"z": z, "t": t, "h": h, "w": w, "x1": x1, "x2": x2}.items()
    }
    y = random.normal(_mean(shape, fixed["z"], fixed["t"], time, sums[subject]), NOISE_SD)
    return SimulatedCurveOutcome(pd.DataFrame({"id": subject + 1, "time": time, **fixed, "y": y}), shape)


def _mean(shape: Shape, z: Any, t: Any, time: Any, sums: Any) -> Floats:
    def rise(progress: Any) -> Floats:
        return 10 * (1 - np.abs(progress - 1) ** 3)

    frozen = np.minimum(time, STANDARD_TIME)
    if shape == "linear":
        return 5 + 2 * sums * z + np.where(t, time / 4 + 0.1 * (time - 5), frozen / 4)
    return 2 * sums + np.where(t, rise(np.minimum(time, 25) / 25) + rise((time - 5) / 50), rise(frozen / 25))
