import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import fmcore as fm
from fmcore.results.curves import NormalCurve
from fmcore.splines import SplineBasis
from tests.paths import REFERENCE, reference_case


def run(data, **options):
    return fm.tvem(
        data, **({"id": "id", "time": "time", "outcome": "y", "varying": "x1", "knots": 5} | options)
    )


@pytest.fixture
def data():
    return reference_case("tvem", "gauss_20knots_invariant")[0]


@pytest.mark.parametrize("case", sorted(path.stem for path in (REFERENCE / "tvem").glob("*.json")))
def test_matches_the_r_package(case):
    data, expected = reference_case("tvem", case)
    model = expected["model"]
    options = {
        "varying": model["varying"],
        "constant": model["invariant"],
        "family": model["family"],
        "knots": model["interior_knots"],
    }
    fit, naive = run(data, **options), run(data, **options, covariance="model")
    for name, curve in zip(["intercept", *model["varying"]], expected["curves"], strict=True):
        found = fit.curve(name, at=expected["grid"])
        assert np.abs((found["estimate"] - curve["estimate"]) / curve["se"]).max() < 0.05
        assert_allclose(found["se"], curve["se"], rtol=0.02)
        assert_allclose(naive.curve(name, at=expected["grid"])["se"], curve["se_model_vp"], rtol=0.005)
    for place, name in enumerate(model["invariant"]):
        assert fit.effect(name)["estimate"] == pytest.approx(
            expected["invariant"]["estimate"][place], rel=1e-4
        )
        assert fit.effect(name)["se"] == pytest.approx(expected["invariant"]["se"][place], rel=0.02)
    for name in ("log_likelihood", "pseudo_aic", "pseudo_bic"):
        assert fit.diagnostics[name] == pytest.approx(expected[name], abs=0.05)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_knots_minimise_the_criterion(data, criterion):
    chosen = run(data, knots=criterion).diagnostics
    others = [
        run(data, knots=knots).diagnostics[f"pseudo_{criterion}"] for knots in (0, 3, 8, 20, chosen["knots"])
    ]
    assert chosen[f"pseudo_{criterion}"] == min(others)


@pytest.mark.parametrize("options", [{}, {"basis": "tp"}, {"smoothing": "gcv", "penalty_order": 2}])
def test_order_and_units_change_only_the_units(data, options):
    first = run(data, constant="c1", **options)
    changed = data.assign(
        time=1e6 + 60 * data["time"], y=(data["y"] + 1e4) * 1e-20, x1=data["x1"] * 1e9, c1=data["c1"] + 1e5
    )
    second = run(changed.sample(frac=1, random_state=0), constant="c1", **options)
    assert_allclose(second.curve("x1").iloc[:, 1:] * 1e29, first.curve("x1").iloc[:, 1:], atol=2e-5)


def test_weights_correct_a_biased_sample_and_have_no_units(data):
    whole = run(data).effect("intercept")["estimate"]
    is_low = data["y"] < data["y"].median()
    sample = data.assign(w=1 + 2 * is_low)[~is_low | (np.arange(len(data)) % 3 == 0)]
    weighted = run(sample, weights="w")
    assert abs(weighted.effect("intercept")["estimate"] - whole) < 0.2 * abs(
        run(sample).effect("intercept")["estimate"] - whole
    )
    pd.testing.assert_frame_equal(
        run(sample.assign(w=sample["w"] / 977), weights="w").curves, weighted.curves
    )


def test_levels_get_a_curve_each(data):
    fit = run(
        data.assign(arm=np.array(list("abc"))[data["id"] % 3], flag=data["x1"] > 0), varying=["arm", "flag"]
    )
    assert fit.tests["effect"].tolist() == ["intercept", "arm[b]", "arm[c]", "flag"]
    assert "arm[c]" in pickle.loads(pickle.dumps(fit)).summary()


def test_a_level_that_ends_early_is_reported(data):
    data = data.assign(arm=data["id"] % 2)
    with pytest.warns(fm.ExtrapolationWarning, match="arm = 1 have no data"):
        run(data[(data["arm"] == 0) | (data["time"] < data["time"].median())], varying="arm")


def test_the_tube_formula_agrees_with_simulation():
    basis, grid = SplineBasis.at_quantiles(np.linspace(0, 1, 50), 9), np.linspace(0, 1, 101)
    band = NormalCurve(grid, basis, np.zeros(9), np.eye(9), np.eye(9), 1e6).describe(grid, 0.95)["band_upper"]
    draws = np.random.default_rng(0).normal(size=(20_000, 9)) @ basis(grid).T
    assert 0.947 < (np.abs(draws) <= band).all(axis=1).mean() < 0.957


def test_plot_and_report(data, tmp_path):
    fit = run(data.assign(y=data["y"] > data["y"].median()))
    figure = fit.plot(exponentiate=True)
    assert_allclose(figure.axes[1].lines[-1].get_ydata(), np.exp(fit.curve("x1")["estimate"]))
    assert figure.axes[1].get_ylabel() == "odds ratio"
    pyplot.close(figure)
    assert "binomial family" in fit.report(tmp_path / "tvem.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"w": -1.0}, {"weights": "w"}, "negative or missing"),
        ({"w": np.nan}, {"weights": "w"}, "negative or missing"),
        ({"time": 1.0}, {}, "'time' is constant"),
        ({"x1": 1.0}, {}, "'x1' is constant"),
        ({"copy": lambda rows: rows["time"]}, {"constant": "copy"}, "'copy' cannot be estimated"),
        ({"y": lambda rows: rows["x1"] > 0}, {}, "predicts the outcome perfectly"),
        ({"intercept": lambda rows: rows["c1"]}, {"varying": "intercept"}, "Rename"),
        ({}, {"family": "poisson"}, "whole number"),
        ({}, {"family": "binomial"}, "0 or 1"),
        ({}, {"link": "logit"}, "does not go with"),
        ({}, {"constant": "x1"}, "Use each column once"),
        ({}, {"knots": 1000}, "knots"),
        ({}, {"gamma": 0}, "gamma"),
        ({}, {"basis": "tp", "degree": 2}, "apply to"),
    ],
)
def test_bad_input(data, change, options, message):
    with pytest.raises(fm.DataError, match=message):
        run(data.assign(**change), **options)
