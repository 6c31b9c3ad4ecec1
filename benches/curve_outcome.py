from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import fmcore as fm
from benches.rscript import r_seconds
from benches.timing import best_seconds, extra_megabytes, report
from tests.calibration.curve_outcome import PAPER


def call(data, **options):
    return fm.curve_outcome(data, **(PAPER | {"rng": 0} | options))


def application():
    """As large as the paper's: 4,130 subjects, 71 times, and 14 covariates besides the post-treatment one."""
    random, times = np.random.default_rng(0), np.arange(6, 77)
    x = random.binomial(1, 0.4, size=(4130, 14))
    z = random.binomial(1, special.expit(x[:, 0] - 0.4))
    w = random.binomial(1, special.expit(x[:, 1] - 0.5 * z))
    t = z * random.binomial(1, special.expit(0.5 - w))
    subject, place = np.nonzero(
        times
        <= np.where(t, random.uniform(50, 90, 4130), random.uniform(24, 40, 4130)).clip(max=30 + 60 * t)[
            :, None
        ]
    )
    pace = 1 + x @ np.linspace(0, 0.1, 14) + 0.2 * w + 0.1 * z + 0.2 * random.normal(size=4130)
    y = 5 * pace[subject] * np.tanh(times[place] / 25) + random.normal(size=len(subject))
    fixed = {"z": z, "t": t, "w": w} | {f"x{column + 1}": values for column, values in enumerate(x.T)}
    data = pd.DataFrame(
        {"id": subject, "time": times[place], "y": y}
        | {name: values[subject] for name, values in fixed.items()}
    )
    return data, {"covariates": list(fixed)[3:], "freeze_after": 30, "knots": 18}


def bootstrap():
    for title, (data, options), repeats in [
        ("the paper's design, 1,000 subjects", (fm.simulate.curve_outcome(rng=0).data, {"knots": 10}), 5),
        ("the size of the paper's application", application(), 1),
    ]:
        seconds = best_seconds({"fmcore": partial(call, data, **options, n_jobs=1)}, repeats)
        if baseline := r_seconds("curve_outcome.R", data, options["knots"]):
            seconds["999 x three bam fits"] = 999 * baseline
        report(f"Curve outcome, 999 replicates, {title}", seconds)
        print(f"  extra peak memory: {extra_megabytes(partial(call, data, **options)):.0f} MB")


def defaults():
    paper, random = fm.simulate.curve_outcome(rng=0).data, np.random.default_rng(0)
    continuous = paper.assign(
        **{name: paper[name] + random.normal(size=1001)[paper["id"]] for name in ("x1", "x2", "w")}
    )
    calls = {
        "the paper's design": partial(call, paper),
        "the same, one thread": partial(call, paper, n_jobs=1),
        "200 subjects": partial(call, fm.simulate.curve_outcome(n_subjects=200, rng=0).data),
        "10,000 subjects": partial(call, fm.simulate.curve_outcome(n_subjects=10_000, rng=0).data),
        "by subgroup": partial(call, paper, by="x1"),
        "own times": partial(call, paper.assign(time=paper["time"] - random.uniform(size=len(paper)))),
        "continuous covariates": partial(call, continuous),
        "binary outcome": partial(call, paper.assign(y=paper["y"] > 10)),
        "binary outcome, continuous covariates": partial(call, continuous.assign(y=paper["y"] > 10)),
    }
    print("\nCurve outcome, all defaults")
    for name, seconds in best_seconds(calls, 1).items():
        print(f"  {name:50}{seconds:7.3f} s")


BENCHMARKS = {"outcome-bootstrap": bootstrap, "outcome-defaults": defaults}
