import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import fmcore as fm
from benches import screen_numpy
from benches.rscript import r_seconds
from benches.timing import best_seconds, extra_megabytes, report
from fmcore.designs.screen.beta import smooth_axes
from fmcore.designs.screen.covariance import WorkingCovariance
from fmcore.designs.screen.outcome_model import OutcomeModel
from fmcore.splines import SplineBasis
from tests.screen.calls import variables_of
from tests.screen.studies import draw_study

FIXED = {"n_boot": 0, "knots": 2, "correlation": "uniform"}
SIGNAL = {"alpha": [0.6] * 10, "beta": [0.25] * 5}


def call(data, mediators, covariates, **options):
    with warnings.catch_warnings(action="ignore", category=fm.ResamplingWarning):
        return fm.screen(
            data,
            mediators,
            id="id",
            time="time",
            exposure="x",
            outcome="y",
            covariates=covariates,
            rng=0,
            **options,
        )


def null_model(data, covariates, knots, *, f_test):
    """What the NumPy peers start from: the orthonormal design, each subject's Ψ'Ψ, and the scores."""
    variables = variables_of(data, covariates)
    study = variables.study
    basis = SplineBasis.at_quantiles(study.time, knots + 4)
    residuals = OutcomeModel(variables, basis, WorkingCovariance.independent(study)).residuals()
    covariance = WorkingCovariance.estimate(study, residuals, "uniform", weigh_subjects_equally=f_test)
    null, functions = OutcomeModel(variables, basis, covariance), covariance.whiten(basis(study.time))
    grams = study.sum_by_subject(functions[:, :, None] * functions[:, None, :])
    return np.linalg.qr(variables.mediator_design)[0], grams, null.scores(null.residuals())


def check_agreement(ours, theirs):
    """The permutations differ, so the p-values agree to Monte Carlo error only."""
    assert np.abs(ours().table["p_beta"] - theirs()).mean() < 0.02


def score():
    for subjects, covariates, count, knots, permutations in [
        (490, 16, 10_000, 2, 2000),
        (100, 2, 500, 1, 2000),
        (3000, 8, 2000, 6, 1000),
    ]:
        study = draw_study(0, subjects, count, covariates=covariates, **SIGNAL)
        design, _, scores = null_model(study[0], study[2], knots, f_test=False)
        peer = partial(
            screen_numpy.score_test, study[1].to_numpy(), design, smooth_axes(scores), permutations
        )
        blockings = [(512, 128), (2048, 256), (1024, 1000), (10_000, 250)]
        calls = {
            "fmcore": partial(
                call, *study, **(FIXED | {"knots": knots}), n_permutations=permutations, n_jobs=1
            )
        }
        for name, dtype in [("double", np.float64), ("single", np.float32)]:
            trial = best_seconds({blocking: partial(peer, dtype, *blocking) for blocking in blockings}, 1)
            calls[f"NumPy, {name} precision, best blocking"] = partial(
                peer, dtype, *min(trial, key=trial.get)
            )
        check_agreement(*list(calls.values())[:2])
        title = f"Score test: {subjects} subjects, {covariates} covariates, {count} mediators"
        report(f"{title}, {knots} knots, {permutations} permutations", best_seconds(calls))


def f_test():
    for subjects, covariates, count, knots in [(490, 16, 476, 2), (100, 2, 50, 4)]:
        study = draw_study(0, subjects, count, covariates=covariates, **SIGNAL)
        calls = {
            "fmcore": partial(
                call, *study, **(FIXED | {"knots": knots}), test="f", n_permutations=1000, n_jobs=1
            ),
            "NumPy, double precision": partial(
                screen_numpy.f_test,
                study[1].to_numpy(),
                *null_model(study[0], study[2], knots, f_test=True),
                1000,
            ),
        }
        check_agreement(*calls.values())
        seconds = best_seconds(calls, 3)
        if knots == 2 and (refit := r_seconds("screen_refit.R", study[0])):
            seconds["R, refitting (scaled from 200 refits)"] = refit * count * 1000
        report(
            f"F test: {subjects} subjects, {covariates} covariates, {count} mediators, {knots} knots", seconds
        )


def threads():
    for test, count, permutations in [("score", 10_000, 2000), ("f", 476, 1000)]:
        study = draw_study(0, 490, count, covariates=16, **SIGNAL)
        run = partial(call, *study, **FIXED, test=test, n_permutations=permutations)
        calls = {"one thread": partial(run, n_jobs=1), "two threads": partial(run, n_jobs=2)}
        report(f"Threads, {test} test", best_seconds(calls, 7), ours="two threads")


def defaults():
    many = {"alpha": [0.7] * 100, "beta": [0.3, *[0] * 9] * 10, "block": 10, "block_correlation": 0.5}
    studies = {
        "100 subjects, 50 mediators": draw_study(0, 100, 50, **SIGNAL),
        "490 subjects, 16 covariates, 476 mediators": draw_study(0, 490, 476, covariates=16, **SIGNAL),
        "490 subjects, 16 covariates, 10,000 mediators": draw_study(0, 490, 10_000, covariates=16, **SIGNAL),
        "the same, 10% gaps": draw_study(0, 490, 10_000, covariates=16, gaps=0.1, **SIGNAL),
        "500 subjects, 100 visits, 2,000 mediators": draw_study(0, 500, 2000, visits=100, **SIGNAL),
        "1,000 subjects, 2,000 mediators, 100 linked": draw_study(0, 1000, 2000, **many),
        "5,000 subjects, 20,000 mediators": draw_study(0, 5000, 20_000, **SIGNAL),
    }
    print("\nAll defaults, all threads")
    for name, study in studies.items():
        print(f"  {name:50}{best_seconds({name: partial(call, *study)}, 3)[name]:7.3f} s", flush=True)

    data, mediators, covariates = studies["490 subjects, 16 covariates, 10,000 mediators"]
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "visits.csv"), index=False)
        mediators.to_csv(Path(folder, "mediators.csv"), float_format="%.6g")
        arguments = "screen visits.csv --mediators mediators.csv --id id --time time --exposure x --outcome y"
        arguments += " --out out --overwrite --seed 0" + "".join(
            f" --covariate {name}" for name in covariates
        )
        command = [sys.executable, "-m", "fmcore", *arguments.split()]
        seconds = best_seconds(
            {"": partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)}, 3
        )
    print(f"  {'command line, 10,000 mediators, CSV to report':50}{seconds['']:7.3f} s")


def memory():
    print("\nExtra peak memory, 490 subjects and 16 covariates")
    for count, options in [(100_000, {}), (100_000, {"transform": "rank"}), (476, {"test": "f"})]:
        extra = extra_megabytes(partial(call, *draw_study(0, 490, count, covariates=16, **SIGNAL), **options))
        print(f"  table of {490 * count * 8 / 2**20:4.0f} MB, {options}: {extra:.0f} MB")


BENCHMARKS = {
    "screen-memory": memory,
    "screen-score": score,
    "screen-f": f_test,
    "screen-threads": threads,
    "screen-defaults": defaults,
}
