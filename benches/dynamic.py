import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import fmcore as fm
from benches.timing import best_seconds, extra_megabytes
from fmcore.designs.dynamic.mixture import time_basis
from fmcore.inference.convergence import convergence
from tests.calibration.dynamic import BASELINE, COLUMNS
from tests.oracles.jags import run_jags

TIMES = np.linspace(0, 1, 11)


def call(data, **options):
    return fm.dynamic(data, **(COLUMNS | BASELINE | {"n_classes": 2, "rng": 0} | options))


def with_cpu_seconds(work):
    before = sum(os.times()[:4])
    return work(), sum(os.times()[:4]) - before


def jags_draws(study):
    """Of the indirect effect, from the true classes and on fmcore's well conditioned basis: both favour JAGS."""
    data, times = study.data, np.unique(study.data["time"])
    basis = time_basis(times, 9)
    values = {
        "rows": len(data),
        "subjects": len(study.classes),
        "size": basis.size,
        "basis": basis(times),
        "id": data["id"],
    }
    values |= {
        "time": np.searchsorted(times, data["time"]) + 1,
        "z": data.groupby("id")[["z1", "z2", "z3"]].first(),
    }
    values |= {name: data[name] for name in "xmy"}
    with tempfile.TemporaryDirectory() as folder:
        model = Path(__file__).with_name("dynamic.jags")
        nodes = run_jags(
            model, values, {"second": study.classes - 1}, ["theta"], 100, 1000, folder, modules=["glm"]
        )
    theta = np.array(
        [nodes["theta[{},{},{}]".format(*np.add(index, 1))] for index in np.ndindex(2, 5, basis.size)]
    )
    curves = theta.T.reshape(1, -1, 2, 5, basis.size) @ basis(TIMES).T
    return curves[..., 1, :] * curves[..., 4, :]


def efficiency():
    study = fm.simulate.dynamic(n_subjects=300, visits=7, rng=0)
    fit, seconds = with_cpu_seconds(partial(call, study.data, n_jobs=1))
    runs = {"fmcore": (fit.to_xarray()["indirect_by_class"].to_numpy()[..., ::2], seconds)}
    if shutil.which("jags"):
        runs["JAGS with glm"] = with_cpu_seconds(partial(jags_draws, study))
    print(
        "\nEffective draws per CPU second of the indirect effect (median over times, worse class), 300 subjects"
    )
    rates = {}
    for name, (draws, seconds) in runs.items():
        sizes = convergence(draws.reshape(*draws.shape[:2], -1))["ess_bulk"].reshape(2, -1)
        rates[name] = np.median(sizes, axis=1).min() / seconds
        print(
            f"  {name:20}{rates[name]:9.2f} in {seconds:5.1f} s; fmcore is {rates['fmcore'] / rates[name]:.0f} x"
        )


def scaling():
    small, large = (fm.simulate.dynamic(n_subjects=count, visits=7, rng=0).data for count in (300, 3000))
    calls = {
        "300 subjects, one thread": partial(call, small, n_jobs=1),
        "300 subjects": partial(call, small),
        "3,000 subjects, one thread": partial(call, large, n_jobs=1),
        "300 subjects, 1 to 4 classes": partial(call, small, n_classes=range(1, 5)),
        "100 subjects, 100 visits": partial(
            call, fm.simulate.dynamic(n_subjects=100, visits=100, rng=0).data
        ),
    }
    print("\nDynamic mediation, all defaults, 2 classes")
    for name, seconds in best_seconds(calls, 2).items():
        print(f"  {name:50}{seconds:7.3f} s")
    for name, data in [("300", small), ("3,000", large)]:
        print(f"  extra peak memory, {name} subjects: {extra_megabytes(partial(call, data)):.0f} MB")


BENCHMARKS = {"dynamic-efficiency": efficiency, "dynamic-scaling": scaling}
