from functools import partial

import numpy as np

import fmcore as fm
from benches.rscript import r_seconds
from benches.timing import best_seconds, extra_megabytes, report
from tests.calibration.curve_mediator import COLUMNS


def call(data, **options):
    return fm.curve_mediator(data, **(COLUMNS | {"rng": 0} | options))


def tvem_call(data, **options):
    return fm.tvem(data, **({"id": "id", "time": "time", "outcome": "m", "varying": "x"} | options))


def own_times(data):
    return data.assign(time=data["time"] - np.random.default_rng(0).uniform(0, 0.01, len(data)))


def bootstrap():
    data = fm.simulate.curve_mediator(rng=0).data
    baseline = r_seconds("curve_mediator.R", data, "replicate")
    for method in ("interpolate", "conditional"):
        seconds = best_seconds({"fmcore": partial(call, data, presmooth=method, knots=3, n_jobs=1)})
        if baseline:
            seconds["999 x (bam + pfr)"] = 999 * baseline
        report(f"Curve mediator, 500 subjects, binary outcome, 999 replicates, {method}", seconds)


def tvem():
    import mgcv_rust

    paper = fm.simulate.curve_mediator(rng=0).data
    small, large = (fm.simulate.curve_mediator(n_subjects=count, rng=0).data for count in (50, 5000))
    for name, data in {
        "2,000 rows": small,
        "20,000 rows": paper,
        "own times": own_times(paper),
        "200,000 rows": large,
    }.items():
        seconds = best_seconds({"fmcore": partial(tvem_call, data)})
        if baseline := r_seconds("curve_mediator.R", data, "tvem"):
            seconds["bam(discrete = TRUE)"] = baseline
        report(f"tvem, 20 knots, {name}", seconds)
        for family, response in [("gaussian", data["m"]), ("binomial", (data["m"] > 0) * 1.0)]:

            def peer(discrete, family=family, response=response, data=data):
                return mgcv_rust.Gam(k_default=24, family=family, discrete=discrete).fit(
                    data[["time"]], response
                )

            calls = {"fmcore": partial(tvem_call, data.assign(m=response), varying=None)}
            calls |= {
                f"mgcv-rust, discrete={discrete}": partial(peer, discrete) for discrete in (False, True)
            }
            report(f"  one {family} curve", best_seconds(calls, 3))


def defaults():
    paper = fm.simulate.curve_mediator(rng=0).data
    random = np.random.default_rng(0)
    covariates = {f"c{place}": random.normal(size=501)[paper["id"]] for place in range(10)}
    sparse = fm.simulate.curve_mediator(visits=12, process="smooth", noise=2.0, rng=0).data
    calls = {
        "the paper's design": partial(call, paper),
        "the same, one thread": partial(call, paper, n_jobs=1),
        "12 noisy visits": partial(call, sparse),
        "own times": partial(call, own_times(paper)),
        "10 covariates": partial(call, paper.assign(**covariates), covariates=list(covariates)),
        "binary mediator": partial(call, paper.assign(m=paper["m"] > 0)),
        "binary mediator, 2 covariates": partial(
            call, paper.assign(m=paper["m"] > 0, **covariates), covariates=["c0", "c1"]
        ),
        "5,000 subjects": partial(call, fm.simulate.curve_mediator(n_subjects=5000, rng=0).data),
    }
    print("\nCurve mediator, all defaults")
    for name, seconds in best_seconds(calls, 2).items():
        print(f"  {name:50}{seconds:7.3f} s")


def memory():
    data = own_times(fm.simulate.curve_mediator(n_subjects=25_000, rng=0).data)
    print(f"\nExtra peak memory, {len(data):,} rows with their own times")
    print(f"  tvem: {extra_megabytes(partial(tvem_call, data)):.0f} MB")
    print(f"  binomial tvem: {extra_megabytes(partial(tvem_call, data.assign(m=data['m'] > 0))):.0f} MB")
    print(f"  curve_mediator, 99 replicates: {extra_megabytes(partial(call, data, n_boot=99)):.0f} MB")


BENCHMARKS = {
    "mediator-bootstrap": bootstrap,
    "tvem": tvem,
    "mediator-defaults": defaults,
    "mediator-memory": memory,
}
