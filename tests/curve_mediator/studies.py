import numpy as np
import pandas as pd

import fmcore as fm
from tests.calibration.curve_mediator import COLUMNS

TIMES = np.linspace(0, 1, 21)


def run(data, **options):
    return fm.curve_mediator(data, **(COLUMNS | {"rng": 0, "n_boot": 49, "knots": 3} | options))


def long_table(random, curves, fixed, times=TIMES, seen=1.0):
    """From subjects-by-times arrays and per-subject values, keeping each visit with probability `seen`."""
    subject, place = np.nonzero(random.uniform(size=next(iter(curves.values())).shape) < seen)
    columns = {name: values[subject, place] for name, values in curves.items()}
    return pd.DataFrame(
        {"id": subject, "time": times[place]}
        | columns
        | {name: values[subject] for name, values in fixed.items()}
    )


def smooth_curves(random, subjects, times=TIMES):
    return random.normal(size=(subjects, 3)) @ [np.ones_like(times), 2 * times - 1, np.sin(2 * np.pi * times)]


def assert_near(effect, truth, precision):
    """Within three standard errors, which must be small enough for that to mean something."""
    assert abs(effect["estimate"] - truth) < 3 * effect["se"]
    assert effect["se"] < precision
