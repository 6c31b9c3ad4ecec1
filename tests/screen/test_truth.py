"""Quick checks against simulated truth. `make calibrate` runs the long versions."""

import numpy as np
import pandas as pd
import pytest

import fmcore as fm
from tests.calibration import screen as calibration
from tests.paths import shared
from tests.screen.calls import run
from tests.screen.studies import draw_study, shape

MEAN_SHAPE = 0.5 + 2 / np.pi


@pytest.mark.parametrize("design", list(calibration.SIZE_DESIGNS)[:7])
def test_default_tests_hold_their_level(design):
    rates = [calibration.rejection_rates(calibration.SIZE_DESIGNS[design], seed) for seed in range(12)]
    alpha, alpha_tail, beta, beta_tail = np.mean(rates, axis=0)
    assert 0.03 <= alpha <= 0.065
    assert 0.03 <= beta <= 0.065
    assert max(alpha_tail, beta_tail) < 0.0025


@pytest.mark.parametrize("design", calibration.FDR_ROWS[2:])
def test_mixture_holds_the_fdr_with_the_power_of_hdmt(design):
    mixture, hdmt, _ = np.mean([calibration.discoveries(*design, seed) for seed in range(400)], axis=0)
    assert mixture[0] <= 0.06
    assert mixture[1] >= hdmt[1]


def test_three_mediators_are_found_among_6000_that_respond():
    data, mediators, _ = draw_study(0, 300, 20_000, alpha=[1.0] * 6000, beta=[0.5] * 3)
    fit = run(data, mediators, knots="auto", n_boot=999)
    assert {"m0", "m1", "m2"} <= set(fit.selected_joint)
    assert len(fit.selected) <= 4
    assert fit.table["permutations"].median() < 300


def test_too_few_fixed_permutations_are_pointed_out():
    data, mediators, _ = draw_study(0, 300, 2000, alpha=[1.0] * 1000, beta=[0.5] * 3)
    with pytest.warns(fm.ResamplingWarning, match="more permutations"):
        fit = run(data, mediators, n_permutations=200)
    assert fit.selected == []
    assert fit.table.loc["m0", "p_beta"] == 1 / 201
    assert "upper bound" in fit.table.loc["m0", "note"]


def test_second_tier_tells_mediators_from_bystanders():
    data, mediators, _ = draw_study(
        0, 600, 100, alpha=[0.8] * 50, beta=[0.6, *[0] * 9] * 3, block=10, block_correlation=0.5
    )
    fit = run(data, mediators)
    assert len(fit.selected) >= 25
    assert sorted(fit.selected_joint) == ["m0", "m10", "m20"]
    signals = fit.table["signal"].iloc[:30].dropna()
    assert all(lead == f"m{int(name[1:]) // 10 * 10}" for name, lead in signals.items())


def test_bystanders_of_a_cause_that_ignores_the_exposure_fail_the_second_tier():
    data, mediators, _ = draw_study(
        0, 600, 40, alpha=[0, *[0.8] * 9], beta=[0.8], block=10, block_correlation=0.5
    )
    fit = run(data, mediators)
    assert len(fit.selected) >= 9
    assert fit.selected_joint == []
    assert fit.diagnostics["adjusted_for"] == ["m0"]
    assert abs(fit.effect("indirect")["estimate"]) < 0.15


def test_a_factor_shared_by_hundreds_of_candidates_does_not_pass_for_mediation():
    data, mediators, _ = draw_study(
        0, 300, 600, alpha=[1.0] * 600, beta=[0.4] * 20, block=600, block_correlation=0.2
    )
    table = run(data, mediators, n_boot=0).table
    assert table["selected"].sum() > 500
    assert (table["p_joint"].iloc[20:] <= 0.05).mean() < 0.08


@pytest.mark.parametrize(
    ("levels", "prevalence"), [([0] * 9 + [1], 0.05), (list("abcdefghijklmnopqrst"), 0.2)]
)
def test_binary_mediators_hold_their_level_in_small_groups(levels, prevalence):
    data, mediators, _ = draw_study(0, 200, 4000)
    data["x"] = np.array(levels)[data["id"] % len(levels)]
    rare = np.random.default_rng(0).uniform(size=mediators.shape) < prevalence
    p_alpha = run(data, pd.DataFrame(rare, mediators.index), covariates=[], n_boot=0).table["p_alpha"]
    assert (p_alpha <= 0.05).mean() < 0.065
    assert (p_alpha <= 0.001).mean() < 0.0025


def test_a_baseline_covariate_value_survives_the_loss_of_its_row(visits, mediators):
    baseline = ~visits["id"].duplicated()
    drifting = visits.assign(z1=visits["z1"] + ~baseline * np.sin(visits.index), y=visits["y"].mask(baseline))
    pd.testing.assert_series_equal(
        run(drifting, mediators).table["alpha"], run(visits, mediators).table["alpha"]
    )


def test_a_covariate_that_changes_once_is_pointed_out(visits, mediators):
    visits.loc[3, "z1"] += 10
    assert "'z1' changes over time in only 1 subject (1)" in run(visits, mediators).summary()


@pytest.mark.parametrize("case", [1, 2, 3, 4])
def test_curves_approach_the_truth_of_the_papers_design(case):
    study = fm.simulate.screen(n_subjects=4000, n_mediators=6, case=case, scenario=3, rng=case)
    fit = run(study.data, study.mediators, knots=4, fdr=0.001, n_boot=0)
    assert sorted(fit.selected_joint) == study.true_mediators
    truth = study.true_curves(np.linspace(0.05, 0.95, 10))
    for name in ("indirect", "direct", "total"):
        assert np.abs(fit.curve(name, at=truth["time"])["estimate"] - truth[name]).max() < 0.08
    assert np.abs(fit.table["alpha"] - study.alpha).max() < 0.04


def test_gaps_do_not_bias_the_joint_fit():
    data, mediators, _ = draw_study(
        0, 5000, 4, alpha=[1.0] * 4, beta=[0.4] * 4, block=4, block_correlation=0.5, gaps=0.25
    )
    fit = run(data, mediators, n_boot=199)
    assert fit.sample["mediator_values_filled"] == mediators.isna().sum().sum() - 4 * (
        5000 - fit.sample["subjects"]
    )
    for name, truth in [("direct", 0.3), ("indirect", 1.6 * MEAN_SHAPE)]:
        assert abs(fit.effect(name)["estimate"] - truth) < 3 * fit.effect(name)["se"] < 0.2


def test_more_selected_than_subjects_still_gives_the_right_effects():
    data, mediators, _ = draw_study(
        0, 150, 400, alpha=[1.5] * 300, beta=[0.8, *[0] * 99] * 3, block=100, block_correlation=0.7
    )
    fit = run(data, mediators, n_boot=199)
    assert len(fit.selected) > 150 > 3 * fit.diagnostics["mediator_curves_fitted"]
    assert "too many" in fit.summary()
    assert np.isfinite(fit.effects[["estimate", "lower", "upper"]]).all(axis=None)
    assert {"m0", "m100", "m200"} <= set(fit.selected[:6])
    assert abs(fit.effect("direct")["estimate"] - 0.3) < 3 * fit.effect("direct")["se"] < 1.5


def test_copies_of_one_mediator_share_its_effect():
    data, mediators, _ = draw_study(0, 400, 5, alpha=[1.0], beta=[0.6])
    single, double = run(data, mediators), run(data, mediators.assign(copy=2 * mediators["m0"]))
    assert single.selected == single.selected_joint == ["m0"]
    assert (set(double.selected), double.selected_joint) == ({"m0", "copy"}, [])
    pd.testing.assert_frame_equal(single.curve("indirect"), double.curve("indirect"))
    half = single.effect("indirect")["estimate"] / 2
    assert double.effect("indirect", mediator="copy")["estimate"] == pytest.approx(half)


def test_with_nothing_selected_the_total_is_all_direct():
    data, mediators, _ = draw_study(0, 400, 1)
    fit = run(data, mediators)
    assert fit.selected == []
    assert (fit.curve("indirect").drop(columns="time") == 0).all(axis=None)
    pd.testing.assert_frame_equal(fit.curve("direct"), fit.curve("total"))
    assert fit.effect("total")["lower"] < 0.3 < fit.effect("total")["upper"]
    assert "None was selected" in fit.summary()


def test_a_binary_outcome_gives_risk_differences():
    data, mediators, _ = draw_study(0, 4000, 3, alpha=[1.0])
    risk = 0.35 + 0.05 * data["x"] + 0.07 * mediators["m0"].to_numpy()[data["id"]] * shape(data["time"])
    data["y"] = np.where(np.random.default_rng(0).uniform(size=len(data)) < risk, "yes", "no")
    fit = run(data, mediators)
    indirect = fit.effect("indirect")
    assert indirect["scale"] == "difference"
    assert indirect.equals(fit.effect("indirect", scale="difference"))
    assert indirect["estimate"] == pytest.approx(0.07 * MEAN_SHAPE, abs=0.015)
    assert "risk differences" in fit.summary()
    assert "y = yes" in fit.summary()


def test_the_pertussis_study():
    folder = shared("data/pertussis")
    antibodies = pd.read_csv(folder / "antibodies.csv.gz")
    genes = pd.read_csv(folder / "genes.csv.gz", index_col="subject_id")
    fit = fm.screen(
        antibodies.assign(titre=np.log(antibodies["IgG_PT_MFI_normalised"])),
        pd.DataFrame(np.log2(genes.to_numpy() + 1), genes.index, genes.columns),
        subjects=folder / "subjects.csv.gz",
        id="subject_id",
        time="actual_day_relative_to_boost",
        exposure="infancy_vac",
        outcome="titre",
        covariates=["dataset", "biological_sex"],
        rng=0,
    )
    table = fit.table
    assert (fit.sample["subjects"], fit.sample["rows"], len(table)) == (69, 481, 58_347)
    assert (table["note"] == "not tested: constant").sum() >= 14_881
    assert (table["p_beta"].isna() == table["note"].str.startswith("not tested")).all()
    assert -3 < fit.effect("total")["lower"] < 0 < fit.effect("total")["upper"] < 3
