import json
from functools import partial

import numpy as np

import fmcore as fm
from tests.calibration.harness import mean_and_error, replicate, row, table
from tests.paths import REFERENCE

COLUMNS = {"id": "id", "time": "time", "exposure": "z", "mediator": "t", "outcome": "y"}
PAPER = COLUMNS | {"covariates": ["x1", "x2"], "post_treatment": "w", "freeze_after": 20}
EFFECTS = {"direct": "nde", "indirect": "nie", "total": "te"}
DESIGNS = [(shape, subjects) for shape in ("linear", "cubic") for subjects in (200, 1000)]
TIMES = np.arange(6, 41)


def curves_and_truth(shape, subjects, n_boot, seed):
    study = fm.simulate.curve_outcome(n_subjects=subjects, shape=shape, rng=seed)
    fit = fm.curve_outcome(study.data, **PAPER, n_boot=n_boot, rng=seed, n_jobs=1)
    return [(fit.curve(name, at=TIMES), study.true_curves(TIMES)[name]) for name in EFFECTS]


def squared_errors(shape, subjects, seed):
    return [
        np.mean((curve["estimate"] - truth) ** 2)
        for curve, truth in curves_and_truth(shape, subjects, 0, seed)
    ]


def mse():
    rows = json.loads((REFERENCE / "curve_outcome" / "published_simulation_summary.json").read_text())["rows"]
    published = {
        (own["outcome"], own["n"], own["estimand"]): own for own in rows if own["estimator"] == "gam"
    }
    table(
        "Mean squared error",
        "outcome, subjects",
        *(f"{name}{source}" for name in EFFECTS for source in ("", ", published")),
    )
    for design in DESIGNS:
        cells = []
        for errors, estimand in zip(
            replicate(partial(squared_errors, *design), 1000).T, EFFECTS.values(), strict=True
        ):
            theirs = published[(*design, estimand)]
            cells += [mean_and_error(errors), f"{theirs['mse']:.3f} ({theirs['mse_mc_se']:.3f})"]
        row("{}, {:,}".format(*design), *cells)


def covered(shape, subjects, seed):
    return [
        (
            truth.between(curve["lower"], curve["upper"]).mean(),
            truth.between(curve["band_lower"], curve["band_upper"]).all(),
        )
        for curve, truth in curves_and_truth(shape, subjects, 399, seed)
    ]


def coverage():
    table("Coverage", "outcome, subjects", *(f"{name}{kind}" for name in EFFECTS for kind in ("", ", band")))
    for design in DESIGNS:
        row(
            "{}, {:,}".format(*design),
            *map(mean_and_error, replicate(partial(covered, *design), 500).reshape(500, -1).T),
        )


STUDIES = {"outcome-mse": mse, "outcome-coverage": coverage}
