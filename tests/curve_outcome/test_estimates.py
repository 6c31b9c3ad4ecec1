"""Against R, a plain oracle, and simulated truth."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import fmcore as fm
from tests.calibration.curve_outcome import COLUMNS, EFFECTS, PAPER
from tests.paths import reference_case, shared

TIMES = np.linspace(0, 1, 6)


@pytest.mark.parametrize("shape", ["linear", "cubic"])
def test_matches_equation_12_from_mgcv(shape):
    data, expected = reference_case("curve_outcome", shape)
    fit = fm.curve_outcome(data, **PAPER, n_boot=0)
    truth = fm.simulate.curve_outcome(n_subjects=1, shape=shape).true_curves(expected["grid"])
    for name, estimand in EFFECTS.items():
        assert_allclose(
            fit.curve(name, at=expected["grid"])["estimate"],
            expected["equation_12_gam"][estimand],
            atol=0.05,
            rtol=0,
        )
        assert_allclose(truth[name], expected["truth"][estimand], atol=1e-9)
    for name, theirs in [
        ("mean_reference", "mean_z0_t0"),
        ("mean_exposed", "mean_z1_natural"),
        ("mean_users", "mean_z1_t1"),
    ]:
        assert_allclose(
            fit.curve(name, at=expected["grid"])["estimate"],
            expected["authors_gam"][theirs],
            atol=0.05,
            rtol=0,
        )
    assert_allclose(list(fit.diagnostics["edf"].values()), list(expected["edf_total"].values()), atol=0.05)
    assert fit.diagnostics["compliance"] == "one-sided"


@pytest.mark.parametrize(("model", "degree"), [("linear", 1), ("cubic", 3)])
def test_polynomial_models_equal_the_formula_written_out(model, degree):
    data = fm.simulate.curve_outcome(n_subjects=2000, shape="cubic", rng=0).data
    subjects, times = data.groupby("id").first(), np.arange(6.0, 41)
    fit = fm.curve_outcome(data, **(PAPER | {"covariates": None}), model=model, n_boot=0)

    def mean(z, t, w):
        rows = data.query(f"z == {z} and t == {t} and w == {w}")
        return np.polyval(np.polyfit(rows["time"], rows["y"], degree), times if t else np.minimum(times, 20))

    def share(z, condition):
        return subjects[subjects["z"] == z].eval(condition).mean()

    direct = sum(
        mean(1, 0, w) * share(1, f"w == {w}") - mean(0, 0, w) * share(0, f"w == {w}") for w in (0, 1)
    )
    indirect = sum((mean(1, 1, w) - mean(1, 0, w)) * share(1, f"w == {w} and t == 1") for w in (0, 1))
    assert_allclose(fit.curve("direct", at=times)["estimate"], direct, atol=2e-3)
    assert_allclose(fit.curve("indirect", at=times)["estimate"], indirect, atol=2e-3)


def potential_study(kind, family="gaussian", two_sided=False, subjects=12_000):
    """The post-treatment covariates drive both use and outcome. Gives the data, and true effects by group."""
    random = np.random.default_rng(0)
    x, group = random.uniform(-1.5, 1.5, subjects), random.integers(2, size=subjects)
    z = random.binomial(1, special.expit(0.5 * x + 0.5 * group - 0.3))
    latent, dice = random.logistic(size=(2, subjects)), random.uniform(size=(2, subjects))

    def post_treatment(arm):
        value = latent[0] + 0.5 * x + 1.2 * arm - 0.6
        columns = {
            "none": {},
            "binary": {"w": (value > 0) * 1},
            "levels": {"w": np.array(["low", "mid", "high"])[np.digitize(value, [-1, 1])]},
            "several": {"w": value / 2, "v": latent[1] + arm > 0},
        }[kind]
        strength = {
            "none": 0,
            "binary": 2.0 * (value > 0),
            "levels": np.digitize(value, [-1, 1]),
            "several": value / 2 + (latent[1] + arm > 0),
        }
        return columns, strength[kind] + np.zeros(subjects)

    def use(arm, redrawn=False):
        strength = post_treatment(arm)[1]
        if redrawn:  # From someone of the same baseline, whom sorting puts next door.
            order = np.lexsort((x, group))
            strength[order] = np.roll(strength[order], 1)
        return (dice[0] < special.expit(strength + 0.3 * x + 1.2 * arm - 2)) * (two_sided | arm)

    def mean(arm, used):
        level = 0.5 * post_treatment(arm)[1] + 0.4 * x**2 + 0.3 * arm - 1.5
        predictor = level[:, None] + np.outer(
            used * (0.6 + 0.6 * group + 0.2 * post_treatment(arm)[1]), np.sin(2 * TIMES)
        )
        return {"gaussian": predictor, "binomial": special.expit(predictor), "poisson": np.exp(predictor)}[
            family
        ]

    expected = mean(z, use(z))
    y = {
        "gaussian": lambda: random.normal(expected + 0.3 * random.normal(size=(subjects, 1))),
        "binomial": lambda: random.binomial(1, expected),
        "poisson": lambda: random.poisson(expected),
    }
    fixed = pd.DataFrame(
        {"id": np.arange(subjects), "z": z, "t": use(z), "x": x, "group": group} | post_treatment(z)[0]
    )
    data = fixed.loc[fixed.index.repeat(len(TIMES))].assign(
        time=np.tile(TIMES, subjects), y=y[family]().ravel()
    )
    control, crossed, treated = (
        mean(arm, use(source, two_sided)) for arm, source in [(0, 0), (1, 0), (1, 1)]
    )
    members = {None: group >= 0, 0: group == 0, 1: group == 1}
    truth = {
        label: {
            "direct": (crossed - control)[own].mean(axis=0),
            "indirect": (treated - crossed)[own].mean(axis=0),
        }
        for label, own in members.items()
    }
    truth["1 - 0"] = {name: truth[1][name] - truth[0][name] for name in truth[0]}
    return data, list(post_treatment(z)[0]), truth


@pytest.mark.parametrize(
    ("kind", "family", "two_sided", "estimand"),
    [
        ("binary", "gaussian", False, "natural"),
        ("levels", "gaussian", False, "natural"),
        ("several", "gaussian", False, "natural"),
        ("none", "gaussian", True, "natural"),
        ("binary", "gaussian", True, "interventional"),
        ("several", "gaussian", True, "interventional"),
        ("binary", "binomial", False, "natural"),
        ("none", "poisson", True, "natural"),
    ],
)
def test_recovers_the_true_effects(kind, family, two_sided, estimand):
    data, post_treatment, truth = potential_study(kind, family, two_sided)
    fit = fm.curve_outcome(
        data,
        **COLUMNS,
        covariates="x",
        post_treatment=post_treatment,
        by="group",
        family=family,
        n_boot=59,
        rng=0,
    )
    assert (fit.diagnostics["estimand"], fit.diagnostics["failed_replicates"]) == (estimand, 0)
    assert (
        f"Non-compliance is {'two' if two_sided else 'one'}-sided, and the effects are {estimand}"
        in fit.summary()
    )
    for group, effects in truth.items():
        for name, values in effects.items():
            curve = fit.curve(name, at=TIMES, group=group)
            assert (np.abs(curve["estimate"] - values) < 4 * curve["se"]).all()
            assert group is not None or curve["se"].max() < 0.2 * np.abs(values).max()


@pytest.mark.parametrize(
    ("mediator", "compliance"), [("received_ntx", "one-sided"), ("started", "two-sided")]
)
@pytest.mark.parametrize("outcome", ["use_days", "opioid_positive"])
def test_the_xbot_trial(mediator, compliance, outcome):
    folder = shared("data/xbot")
    subjects = pd.read_csv(folder / "subjects.csv.gz").astype({"site_masked": "category"})
    if outcome == "use_days":
        data = pd.read_csv(folder / "weekly_use.csv.gz").merge(subjects[["who", "last_record_day"]])
        data = data[7 * data["week"] <= data["last_record_day"]]
    else:
        data = pd.read_csv(folder / "urine.csv.gz").query("0 < day <= 168").eval("week = day / 7")
    with warnings.catch_warnings(action="ignore", category=fm.ExtrapolationWarning):
        fit = fm.curve_outcome(
            data,
            subjects=subjects,
            id="who",
            time="week",
            exposure="assigned_ntx",
            mediator=mediator,
            outcome=outcome,
            covariates=["age", "is_male", "used_iv", "use_days_before", "site_masked"],
            n_boot=99,
            rng=0,
        )
    assert (fit.diagnostics["compliance"], fit.diagnostics["failed_replicates"]) == (compliance, 0)
    assert fit.diagnostics["replicates_missing_a_level"] > 0
    assert fit.curve("total")[["lower", "upper"]].abs().max(axis=None) < data[outcome].max()
