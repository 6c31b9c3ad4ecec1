import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import fmcore as fm
from tests.curve_mediator.studies import run


@pytest.fixture
def data():
    data = fm.simulate.curve_mediator(n_subjects=200, visits=10, process="smooth", noise=1.0, rng=0).data
    return data.assign(age=np.sin(data["id"]), site=np.array(list("abc"))[data["id"] % 3])


def assert_same(first, second, **tolerance):
    for name in ("effects", "curves"):
        pd.testing.assert_frame_equal(
            getattr(first, name), getattr(second, name), check_exact=not tolerance, **tolerance
        )


@pytest.mark.parametrize("presmooth", ["conditional", "interpolate", "spline"])
def test_threads_and_row_order_leave_no_trace(data, presmooth):
    data["time"] = data["time"].round(1)
    options = {"presmooth": presmooth, "covariates": ["age", "site"], "interval": "bca", "knots": "auto"}
    first = run(data, n_jobs=1, **options)
    assert_same(first, run(data.sample(frac=1, random_state=0), n_jobs=3, **options))
    assert_same(first, pickle.loads(pickle.dumps(first)))


@pytest.mark.parametrize("presmooth", ["conditional", "interpolate", "spline"])
def test_units_change_only_the_units_of_the_answer(data, presmooth):
    data["y"] = data["y"] + np.cos(data["id"])
    first = run(data, covariates="age", presmooth=presmooth)
    changed = data.assign(
        time=1e4 + 24 * data["time"],
        m=1e-9 * (data["m"] + 500),
        y=1e6 * (data["y"] - 70),
        age=40 + 9 * data["age"],
    )
    second = run(changed, covariates="age", presmooth=presmooth)
    for name, unit in [("indirect", 1e6), ("direct", 1e6), ("alpha", 1e-9), ("beta", 1e15 / 24)]:
        assert_allclose(
            (second.effect(name)[5:9] / unit).astype(float), first.effect(name)[5:9].astype(float), atol=1e-3
        )


def test_text_and_boolean_columns_equal_zero_and_one(data):
    numeric = data.assign(m=(data["m"] > 0.5) * 1)
    coded = data.assign(
        m=np.where(data["m"] > 0.5, "yes", "no"), y=data["y"] == 1, x=np.where(data["x"], "drug", "control")
    )
    assert_allclose(run(coded).effects["upper"], run(numeric).effects["upper"])


def test_padding_and_values_given_once_change_nothing(data):
    padded = pd.concat([data, data.assign(m=np.nan, time=data["time"] + 2)]).reset_index(drop=True)
    padded["y"] = padded["y"].mask(padded["id"].duplicated(keep="last"))
    fit = run(padded)
    assert_same(fit, run(data))
    assert fit.sample["left_out"] == [{"reason": "missing m", "subjects": 0, "rows": len(data), "ids": []}]


def test_a_subject_who_lacks_one_value_leaves_both_models(data):
    gappy = data.assign(y=data["y"].mask(data["id"] == 1), m=data["m"].mask(data["id"] == 2))
    fit = run(gappy)
    assert_same(fit, run(data[data["id"] > 2]))
    assert [entry["ids"] for entry in fit.sample["left_out"]] == [[1], [2]]


@pytest.mark.parametrize("presmooth", ["conditional", "interpolate", "spline"])
@pytest.mark.parametrize("times", [2, 3, 5, None])
def test_few_times_own_times_and_single_visits(presmooth, times):
    study = fm.simulate.curve_mediator(n_subjects=1500, family="gaussian", visits=6, process="smooth", rng=0)
    data = study.data[
        (study.data["id"] > 300) | ~study.data["id"].sample(frac=1, random_state=0).duplicated().sort_index()
    ]
    jitter = np.random.default_rng(0).uniform(0, 0.01, len(data))
    fit = run(
        data.assign(time=np.ceil(data["time"] * times) if times else data["time"] - jitter),
        presmooth=presmooth,
        knots="auto",
    )
    assert (fit.sample["subjects"], fit.diagnostics["failed_replicates"]) == (1500, 0)
    assert fit.effect("indirect")["estimate"] == pytest.approx(study.indirect, abs=0.1)


def test_the_product_curve_integrates_to_the_effect(data):
    fit = run(data.assign(other=np.cos(data["id"]) + data["m"] ** 2 / 9), mediator=["m", "other"])
    for name in ("m", "other", None):
        curve = fit.curve("indirect", mediator=name, at=np.unique(data["time"]))
        assert np.trapezoid(curve["estimate"], curve["time"]) == pytest.approx(
            fit.effect("indirect", mediator=name)["estimate"]
        )
    parts = [
        fit.effect("indirect", scale="difference", mediator=name)["estimate"] for name in ("m", "other", None)
    ]
    assert parts[0] + parts[1] == pytest.approx(parts[2])


@pytest.mark.parametrize(("shape", "order"), [("constant", 1), ("linear", 2)])
def test_beta_can_be_constrained(data, shape, order):
    beta = run(data, beta_shape=shape).curve("beta")["estimate"]
    assert np.abs(np.diff(beta, order)).max() < 1e-12 < np.abs(np.diff(beta, order - 1)).max()


def test_covariates_go_only_where_they_are_sent(data):
    options = {"presmooth": "interpolate"}
    fit = run(data, mediator_covariates="site", outcome_covariates="age", constant_effects="site", **options)
    assert fit.coefficients.index.tolist() == ["age", "x"]
    assert fit.mediator_models["m"].tests["effect"].tolist() == ["intercept", "x"]
    assert fit.effect("direct").equals(run(data, outcome_covariates="age", **options).effect("direct"))
    assert_allclose(
        fit.mediator_models["m"].curve("x")["estimate"], fit.curve("alpha")["estimate"], atol=1e-10
    )


def test_one_unit_of_a_continuous_exposure_does_not_depend_on_its_origin(data):
    fits = [run(data.assign(x=data["x"] + data["age"] + origin)) for origin in (0, 100)]
    assert_allclose(fits[0].effects["estimate"], fits[1].effects["estimate"], atol=1e-6)


def test_pure_noise_is_interpolated_and_says_so(data):
    data["m"] = np.tile([1.0, -1.0], len(data) // 2) + np.random.default_rng(0).normal(size=len(data))
    fit = run(data)
    assert "taken as exact" in fit.summary()
    assert_same(fit, run(data, presmooth="interpolate"))


def test_a_rare_arm_costs_replicates_and_a_rare_covariate_level_does_not(data):
    assert run(data.assign(site=data["id"] == 1), covariates="site").diagnostics["failed_replicates"] == 0
    with pytest.warns(fm.ResamplingWarning, match="left out"):
        fit = run(data.assign(x=data["id"] <= 3, y=data["age"]), n_boot=999)
    assert fit.diagnostics["failed_replicates"] / 999 == pytest.approx(np.exp(-3), abs=0.025)


@pytest.mark.parametrize("mediators", [["m"], ["m", "age"], ["age"]])
def test_plot_and_report(data, mediators, tmp_path):
    fit = run(data, mediator=mediators, exposure="site")
    figure = fit.plot()
    labels = [label.get_text() for label in figure.axes[-1].get_yticklabels()]
    assert len(figure.axes) == 1 + 3 * ("m" in mediators)
    assert {"b: indirect", "c: direct"} <= set(labels)
    assert ("c: indirect through age" in labels) == (len(mediators) == 2)
    pyplot.close(figure)
    assert "too near zero" in fit.report(tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": lambda rows: rows["m"]}, {}, "outcome 'y' changes within 200 subjects"),
        (
            {"m": lambda rows: rows["m"].mask((rows["x"] == 1) & (rows["time"] > 0.6))},
            {},
            "x = 1 have no data between.*window",
        ),
        (
            {"m": lambda rows: rows["m"].mask((rows["x"] == 0) & rows["time"].between(0.3, 0.7))},
            {},
            "x = 0 have no data",
        ),
        ({"y": lambda rows: rows["x"]}, {}, "predict it perfectly"),
        ({"y": lambda rows: rows["y"] * rows["x"]}, {}, "'x'.* cannot be estimated"),
        (
            {"copy": lambda rows: rows["m"]},
            {"mediator": ["m", "copy"], "presmooth": "interpolate"},
            "'m', 'copy'.* cannot be",
        ),
        ({"copy": lambda rows: rows["m"]}, {"mediator": ["m", "copy"]}, "'m', 'copy'"),
        ({"m": lambda rows: rows["x"] * rows["time"]}, {}, "'m'"),
        (
            {"time": lambda rows: rows["time"].mask(rows.index == 0, 3.0)},
            {},
            r"fewer than 3 subjects.*window=\(0.01, 1\)",
        ),
        ({"m": 3.0}, {}, "mediator 'm' is constant"),
        ({"y": 1}, {}, "outcome 'y' is constant"),
        ({"m": np.nan}, {}, "no value of m"),
        ({"age": lambda rows: rows["time"]}, {"covariates": "age"}, "covariate 'age' changes within"),
        ({"copy": lambda rows: rows["x"]}, {"covariates": "copy"}, "aliased"),
        ({}, {"constant_effects": "age"}, "constant_effects names 'age'"),
        ({}, {"mediator_family": {"other": "poisson"}}, "mediator_family names 'other'"),
        ({}, {"mediator_family": "binomial"}, "0 or 1"),
        ({}, {"exposure": ["x", "age"], "contrast": (0, 1)}, "must map names"),
        ({}, {"mediator": []}, "number of mediators"),
        ({}, {"exposure": []}, "exposure"),
        ({}, {"presmooth": "loess"}, "presmooth"),
        ({}, {"interval": "t"}, "interval"),
        ({}, {"link": "probit"}, "link"),
    ],
)
def test_bad_input(data, change, options, message):
    with pytest.raises(fm.DataError, match=message):
        run(data.assign(**change), **options)
