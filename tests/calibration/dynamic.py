from functools import partial

import numpy as np

import fmcore as fm
from fmcore.data.study import MIN_SUBJECTS
from tests.calibration.harness import mean_and_error, replicate, row, table

COLUMNS = {"id": "id", "time": "time", "exposure": "x", "mediator": "m", "outcome": "y"}
BASELINE = {"class_covariates": ["z1", "z2", "z3"]}
SHAPES = ("flat", "valley", "hump", "decay")
TIMES = [0.2, 0.4, 0.6, 0.8]
SHORT = {"chains": 2, "draws": 400, "warmup": 100, "n_jobs": 1}


def errors(classes, shape, seed):
    """For each class and time: the error, the posterior SD, coverage, and the error when told the classes."""
    study = fm.simulate.dynamic(n_classes=classes, shape=shape, rng=seed)
    fit = fm.dynamic(study.data, **COLUMNS, **BASELINE, **SHORT, n_classes=classes, rng=seed)
    found = []
    for group in range(1, classes + 1):
        members = study.classes == group
        curve = fit.curve("indirect", at=TIMES, group=fit.membership[members].sum().idxmax())
        truth, told = study.true_curves(TIMES, group)["indirect"], np.nan
        if members.sum() >= MIN_SUBJECTS:
            alone = fm.dynamic(study.data[study.data["id"].map(members)], **COLUMNS, **SHORT, rng=seed)
            told = alone.curve("indirect", at=TIMES)["estimate"]
        covered = truth.between(curve["lower"], curve["upper"])
        found.append([curve["estimate"] - truth, curve["se"], covered, told - truth])
    return np.swapaxes(found, 0, 1)


def accuracy():
    header = (
        "coverage",
        "lowest of any class and time",
        "mean bias / SD",
        "largest",
        "MSE",
        "MSE when told the classes",
    )
    table("The indirect effect at times 0.2 to 0.8", "classes, shape", *header)
    for classes in (2, 3):
        for shape in SHAPES:
            error, sd, covered, told = replicate(partial(errors, classes, shape), 200).swapaxes(0, 1)
            bias = np.abs(error.mean(axis=0) / sd.mean(axis=0))
            figures = [
                f"{covered.mean(axis=0).min():.3f}",
                f"{bias.mean():.2f}",
                f"{bias.max():.2f}",
                f"{np.mean(error[~np.isnan(told)] ** 2):.3f}",
                f"{np.nanmean(told**2):.3f}",
            ]
            row(f"{classes}, {shape}", mean_and_error(covered.mean(axis=(1, 2))), *figures)


def chooses_right(classes, seed):
    study = fm.simulate.dynamic(n_classes=classes, shape=SHAPES[seed % 4], rng=seed)
    return (
        fm.dynamic(study.data, **COLUMNS, **BASELINE, n_classes=range(1, 5), rng=seed, n_jobs=1).n_classes
        == classes
    )


def class_count():
    table("Choosing among 1 to 4 classes, over the four shapes", "true number", "chosen by DIC")
    for classes in (1, 2, 3):
        row(classes, mean_and_error(replicate(partial(chooses_right, classes), 60), 2))


STUDIES = {"dynamic-accuracy": accuracy, "dynamic-classes": class_count}
