import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fmcore as fm
from fmcore.inference.joint_significance import FDR_METHODS
from tests.paths import reference_case


@pytest.mark.parametrize(
    ("method", "variant", "tolerance"), [("hdmt", "exact0", 1e-8), ("hdmt_exact", "exact1", 2e-3)]
)
@pytest.mark.parametrize("case", ["sim_dense", "sim_sparse", "snp", "exercise"])
def test_matches_the_r_package(case, method, variant, tolerance):
    data, expected = reference_case("hdmt", case)
    result = fm.joint_significance(data["p1"], data["p2"], method=method)
    assert result.null_proportions == pytest.approx(expected["null_proportions"], abs=1e-10)
    rows = expected["row_index"] or slice(None)
    assert_allclose(result.q_values[rows], expected[variant]["fdr"], atol=tolerance, rtol=0)
    assert result.fwer_threshold(0.05) == pytest.approx(expected[variant]["fwer_cutoff_0.05"], rel=tolerance)


@pytest.fixture
def p_values():
    random = np.random.default_rng(0)
    shifts = 3.5 * (random.uniform(size=(2, 300)) < 0.25)
    return np.ceil(2 * stats.norm.sf(np.abs(random.normal(shifts))) * 2000) / 2000


@pytest.mark.parametrize("method", ["mixture", "adafilter", "bh"])
def test_equals_the_quadratic_time_definition(p_values, method):
    a, b = p_values
    p_max = np.maximum(a, b)
    false = {
        "mixture": lambda c: c * (np.sum((a <= c) & (b > 0.2)) + np.sum((b <= c) & (a > 0.2)) + 1) / 0.8,
        "adafilter": lambda c: c * np.sum(np.minimum(a, b) <= c),
        "bh": lambda c: c * len(a),
    }[method]
    rates = np.array([false(cut) / np.sum(p_max <= cut) for cut in p_max])
    expected = [min(1, max(own, rates[p_max >= own].min())) for own in p_max]
    assert_allclose(fm.joint_significance(a, b, method=method).q_values, expected, rtol=1e-12)


def test_the_family_wise_threshold_is_the_largest_that_holds(p_values):
    threshold = fm.joint_significance(*p_values).fwer_threshold(0.05)
    expected_false = [cut * np.sum(p_values.min(axis=0) <= cut) for cut in (threshold, threshold * 1.0001)]
    assert expected_false[0] <= 0.05 < expected_false[1]


@pytest.mark.parametrize("method", FDR_METHODS)
@pytest.mark.parametrize(
    "pairs",
    [
        [(0.01, 0.02)],
        [(0, 0)],
        [(1, 1)],
        [(0, 1), (1, 0)],
        [(1e-9, 1e-9)] * 40,
        [(0.5, 0.5)] * 3,
        [(0, 0.9)] * 200,
    ],
)
def test_degenerate_input_gives_proper_numbers(method, pairs):
    result = fm.joint_significance(*np.transpose(pairs), method=method)
    assert np.all((result.q_values >= 0) & (result.q_values <= 1))
    assert 0 < result.fwer_threshold(0.05) <= 1
    assert all(0 <= share <= 1 for share in result.null_proportions.values())


@pytest.mark.parametrize("method", FDR_METHODS)
def test_order_and_missing_pairs_change_nothing(p_values, method):
    order = np.random.default_rng(1).permutation(300)
    shuffled = np.column_stack([p_values[:, order], [np.nan, 0.001]])
    result = fm.joint_significance(*shuffled, method=method).q_values
    assert_allclose(result[:-1], fm.joint_significance(*p_values, method=method).q_values[order])
    assert np.isnan(result[-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.1, 0.2], [0.1]), "one per mediator"),
        (([1.5], [0.1]), "between 0 and 1"),
        (([0.1], [np.inf]), "between 0 and 1"),
        (([], []), "at least one"),
        ((["low"], [0.1]), "must hold numbers"),
        (([[0.1]], [[0.1]]), "shape"),
    ],
)
def test_bad_p_values_are_refused(arguments, message):
    with pytest.raises(fm.DataError, match=message):
        fm.joint_significance(*arguments)
