"""What must not change the answer, and what must change it in a known way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.screen.calls import assert_same, run


@pytest.mark.parametrize("options", [{"knots": "auto"}, {"test": "f"}, {"correlation": "ar1"}])
def test_threads_and_row_order_leave_no_trace(visits, mediators, options):
    visits["time"] = visits["time"].round(1)
    mediators.iloc[::9, ::2] = np.nan
    first = run(visits, mediators, n_jobs=1, **options)
    shuffled = visits.sample(frac=1, random_state=0), mediators.sample(frac=1, random_state=1)
    assert first.selected
    assert_same(first, run(*shuffled, n_jobs=3, **options))


def test_a_mediators_row_does_not_depend_on_its_place(visits, mediators):
    first, second = run(visits, mediators), run(visits, mediators.iloc[:, ::-1])
    pd.testing.assert_frame_equal(first.table, second.table.loc[mediators.columns], rtol=1e-9)


def test_the_seed_decides(visits, mediators):
    unseeded = run(visits, mediators, rng=None)
    assert_same(unseeded, run(visits, mediators, rng=unseeded.diagnostics["seed"]))
    assert_same(run(visits, mediators, rng=5), run(visits, mediators, rng=np.random.default_rng(5)))
    assert not run(visits, mediators, rng=5).table.equals(run(visits, mediators, rng=6).table)


@pytest.mark.parametrize("options", [{"correlation": "power"}, {"test": "f"}])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_change_only_the_units_of_the_answer(visits, mediators, options, unit):
    first = run(visits, mediators, **options)
    changed = visits.assign(
        time=1e4 + 365 * visits["time"], y=(visits["y"] + 50) * unit, z1=visits["z1"] / unit
    )
    second = run(changed.assign(x=2 * visits["x"] + 7), (mediators + 1000) * unit, **options)
    columns = ["p_alpha", "p_beta", "q_value", "p_joint"]
    assert_allclose(second.table[columns], first.table[columns], rtol=1e-4)
    assert_allclose(second.table["alpha"] * 2 / unit, first.table["alpha"], rtol=1e-8)
    assert_allclose(
        second.curve("indirect").iloc[:, 1:] * 2 / unit, first.curve("indirect").iloc[:, 1:], atol=1e-5
    )


def test_names_are_taken_literally(visits, mediators):
    names = ["TM7-3", "dienoate (14:2)*", "y", "TM7", *range(26)]
    renamed = run(
        visits.rename(columns={"y": "log(y) ~ x", "z1": "a + b"}),
        mediators.set_axis(names, axis=1),
        outcome="log(y) ~ x",
        covariates=["a + b", "z2"],
    )
    plain = run(visits, mediators)
    assert renamed.selected == [names[mediators.columns.get_loc(name)] for name in plain.selected]
    assert_allclose(renamed.effects["estimate"], plain.effects["estimate"])


@pytest.mark.parametrize(
    "coding", [[False, True], ["control", "treated"], pd.Categorical(["z", "a"], ["q", "z", "a"])]
)
def test_every_coding_of_a_binary_exposure_agrees(visits, mediators, coding):
    exposed = (visits["x"] > 0).astype(int)
    coded = run(visits.assign(x=pd.Series(coding).take(exposed).array), mediators)
    numeric = run(visits.assign(x=exposed), mediators)
    pd.testing.assert_frame_equal(coded.table, numeric.table)
    assert coded.effect("indirect", exposure=coding[1])["se"] == numeric.effect("indirect")["se"]


def test_contrasts_of_a_many_level_exposure_add_up(visits, mediators):
    visits["x"] = pd.cut(visits["x"], [-99, -0.7, 0.7, 99], labels=["low", "mid", "high"])
    mediators = mediators[["m2"]]
    every, one = run(visits, mediators), run(visits, mediators, contrast=("mid", "high"))
    assert "mid, high against low" in every.summary()
    alpha = every.table.loc["m2"]
    assert one.table.loc["m2", "alpha"] == pytest.approx(alpha["alpha[high]"] - alpha["alpha[mid]"])
    high, mid = (every.curve("indirect", exposure=level)["estimate"] for level in ("high", "mid"))
    assert high.abs().max() > 0.1
    assert_allclose(one.curve("indirect")["estimate"], high - mid, atol=1e-10)


def test_the_joint_test_of_alpha_ignores_the_reference_level(visits, mediators):
    levels = pd.cut(visits["x"], [-99, -0.7, 0.7, 99], labels=["low", "mid", "high"])
    fits = [run(visits.assign(x=x), np.exp(mediators), n_boot=0) for x in (levels, levels.astype(str))]
    assert_allclose(fits[0].table["p_alpha"], fits[1].table["p_alpha"], rtol=1e-8)


def test_a_numeric_contrast_scales_the_effects(visits, mediators):
    unit, reversed_by_two = run(visits, mediators), run(visits, mediators, contrast=(3, 1))
    assert_allclose(reversed_by_two.curve("total")["lower"], -2 * unit.curve("total")["upper"])
    assert_allclose(reversed_by_two.table["alpha_se"], 2 * unit.table["alpha_se"])


def test_effects_add_up_and_average_the_curves(visits, mediators):
    fit = run(visits, mediators)
    times = np.linspace(visits["time"].min(), visits["time"].max(), 2001)
    indirect, direct, total = (
        fit.curve(name, at=times)["estimate"] for name in ("indirect", "direct", "total")
    )
    assert_allclose(
        sum(fit.curve("indirect", at=times, mediator=name)["estimate"] for name in fit.selected), indirect
    )
    assert_allclose(indirect + direct, total)
    assert fit.effect("total")["estimate"] == pytest.approx(np.trapezoid(total) / 2000, rel=1e-5)
    name = fit.selected[0]
    assert fit.effect("alpha", mediator=name)["estimate"] == pytest.approx(fit.table.loc[name, "alpha"])


def test_a_text_covariate_equals_its_dummies(visits, mediators):
    visits["site"] = np.array(["north", "south", "west"])[visits["id"] % 3]
    dummies = pd.concat([visits, pd.get_dummies(visits["site"])], axis=1)
    assert_same(
        run(visits, mediators, covariates="site"), run(dummies, mediators, covariates=["south", "west"])
    )


def test_transforms_equal_transforming_by_hand(visits, mediators):
    mediators.iloc[::6, 0] = np.nan
    assert_same(run(visits, np.exp(mediators), transform="log"), run(visits, mediators), rtol=1e-7)
    tied = mediators.round(1)
    scores = tied.apply(lambda column: stats.norm.ppf((column.rank() - 3 / 8) / (column.count() + 1 / 4)))
    assert_same(run(visits, tied, transform="rank"), run(visits, scores), rtol=1e-7)


def test_a_window_equals_filtering(visits, mediators):
    fit = run(visits, mediators, window=(0.2, 0.8))
    inside = visits["time"].between(0.2, 0.8)
    assert_same(fit, run(visits[inside], mediators))
    assert fit.sample["left_out"][0]["rows"] == (~inside).sum()


def test_untestable_mediators_keep_their_rows_and_change_nothing(visits, mediators):
    subjects = visits.groupby("id").first()
    odd = {
        "constant": 3.0,
        "too few subjects": np.where(mediators.index <= 6, mediators["m1"], np.nan),
        "almost constant": (mediators.index == 7) * 5.0,
        "determined": 2 * subjects["x"] - subjects["z1"],
        "too few": np.nan,
    }
    fit = run(visits, mediators.assign(**odd))
    assert all(reason in fit.table.loc[reason, "note"] for reason in odd)
    assert fit.table.loc[list(odd), ["p_alpha", "p_beta", "q_value"]].isna().all(axis=None)
    assert fit.sample["mediators_not_tested"] == 5
    pd.testing.assert_frame_equal(fit.table.iloc[:30], run(visits, mediators).table)


def test_a_mediator_measured_in_one_arm_only_is_not_tested(visits, mediators):
    visits["x"] = visits["id"] > 100
    mediators.loc[:101, "m1"] = np.nan
    mediators.loc[102:, "m2"] = np.nan
    assert run(visits, mediators).table["note"].iloc[:2].str.contains("level of the exposure").all()


@pytest.mark.parametrize(("distinct", "degree"), [(1, 0), (2, 1), (3, 2), (4, 3), (6, 3)])
@pytest.mark.parametrize("test", ["score", "f"])
def test_few_distinct_times_get_a_smaller_basis(visits, mediators, distinct, degree, test):
    visits["time"] = np.floor(visits["time"] ** 3 * distinct)
    fit = run(visits, mediators, knots="auto", test=test)
    assert fit.diagnostics["spline_degree"] == degree
    assert "m4" in fit.selected
    assert np.isfinite(fit.curves["band_upper"]).all()


@pytest.mark.parametrize("correlation", ["auto", "uniform", "ar1", "power"])
def test_one_visit_each_is_enough(visits, mediators, correlation):
    visits = visits.groupby("id").sample(1, random_state=0)
    fit = run(visits, mediators, correlation=correlation)
    assert_same(fit, run(visits, mediators, correlation="independent"), rtol=1e-6)


def test_a_rare_covariate_level_costs_no_replicates(visits, mediators):
    fit = run(visits.assign(site=visits["id"] == 1), mediators, covariates=["z1", "z2", "site"])
    assert fit.diagnostics["failed_replicates"] == 0
    assert set(fit.selected) == set(run(visits, mediators).selected)


def test_an_arm_that_ends_early_is_reported(visits, mediators):
    visits["x"] = visits["id"] % 2
    late = (visits["x"] == 1) & (visits["time"] > 0.5)
    assert "x = 1 have no data between" in run(visits[~late], mediators, knots="auto").summary()


def test_a_few_late_visits_do_not_blow_up_the_intervals(visits, mediators):
    late = visits["id"].isin([3, 50, 120, 200]) & ~visits["id"].duplicated(keep="last")
    fit = run(visits.assign(time=visits["time"] + late * np.sqrt(visits["id"])), mediators, n_boot=199)
    assert "steadied" in fit.summary()
    assert fit.curve("total")[["lower", "upper"]].abs().max(axis=None) < 5 * visits["y"].std()


def test_replicates_that_lose_a_level_are_counted(visits, mediators):
    with pytest.warns(match="replicates could not"):
        fit = run(visits.assign(x=visits["id"] <= 3), mediators, n_boot=1999, rng=0)
    assert fit.diagnostics["failed_replicates"] / 1999 == pytest.approx((1 - 3 / 250) ** 250, abs=0.015)
