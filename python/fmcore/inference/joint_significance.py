"""Multiple testing of "both paths are non-zero", from one p-value for each path."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from fmcore.arrays import Floats, Ints
from fmcore.errors import DataError
from fmcore.inference import hdmt
from fmcore.options import check_choice, check_fraction

FdrMethod = Literal["mixture", "hdmt", "hdmt_exact", "adafilter", "bh"]
FDR_METHODS = get_args(FdrMethod)
NULL_CUT = 0.2
"""A p-value above this is taken to come from a path that is null."""


@dataclass(frozen=True, eq=False)
class JointSignificance:
    """The outcome of `joint_significance`."""

    method: FdrMethod
    q_values: Floats
    """In input order; NaN where either p-value was."""
    _p_alpha: Floats = field(repr=False)
    _p_beta: Floats = field(repr=False)

    @cached_property
    def _shares(self) -> hdmt.NullShares:
        return hdmt.null_shares(self._p_alpha, self._p_beta)

    @property
    def null_proportions(self) -> dict[str, float]:
        """HDMT's estimates, whatever the method: both paths null (`alpha00`), only α null (`alpha01`),
        only β null (`alpha10`), and each path's own null share (`alpha1`, `alpha2`)."""
        return self._shares._asdict()

    def fwer_threshold(self, level: float = 0.05) -> float:
        """Selecting max(p_alpha, p_beta) <= this keeps the family-wise error rate at `level`."""
        check_fraction("level", level)
        count = len(self._p_alpha)
        if self.method == "bh":
            return level / count
        if self.method in ("hdmt", "hdmt_exact"):
            return hdmt.fwer_threshold(
                self._p_alpha, self._p_beta, self._shares, level, exact=self.method == "hdmt_exact"
            )
        # AdaFilter's Bonferroni form: the largest λ with λ · #{min p <= λ} <= level.
        smaller = np.sort(np.minimum(self._p_alpha, self._p_beta))
        passing = int(np.count_nonzero(smaller * np.arange(1, count + 1) <= level))
        limit = np.nextafter(smaller[passing], 0) if passing < count else 1.0
        return float(min(level / max(passing, 1), limit))


def joint_significance(
    p_alpha: ArrayLike, p_beta: ArrayLike, *, method: FdrMethod = "mixture"
) -> JointSignificance:
    """False discovery rates for mediation, in O(p log p) time for p mediators.

    Parameters
    ----------
    p_alpha, p_beta
        One p-value per mediator for exposure to mediator, and one for mediator to outcome. A pair
        with a NaN gets a NaN q-value and does not count as a test.
    method
        "mixture" counts the single-path nulls near the threshold, and holds its level even when they
        are few. "hdmt" and "hdmt_exact" follow Dai, Stanford and LeBlanc (2022), "adafilter" follows
        Wang et al. (2022), and "bh" is Benjamini-Hochberg on the larger p-value.

    Examples
    --------
    >>> joint_significance([1e-6, 1e-6, 0.7], [1e-4, 0.6, 0.3]).q_values < 0.05
    array([ True, False, False])
    """
    check_choice("method", method, FDR_METHODS)
    first, second = _as_p_values(p_alpha, "p_alpha"), _as_p_values(p_beta, "p_beta")
    if len(first) != len(second):
        raise DataError(
            f"p_alpha has {len(first):,} values and p_beta {len(second):,}. Give one per mediator."
        )
    tested = ~(np.isnan(first) | np.isnan(second))
    if not tested.any():
        raise DataError("There is no mediator with both p-values. Give at least one pair.")
    result = np.full(len(first), np.nan)
    result[tested] = q_values(first[tested], second[tested], method)
    result.flags.writeable = False
    return JointSignificance(method, result, first[tested], second[tested])


def q_values(p_alpha: Floats, p_beta: Floats, method: FdrMethod) -> Floats:
    """For p-values that are known to be valid and complete."""
    p_max = np.maximum(p_alpha, p_beta)
    order = np.argsort(p_max)
    cuts = p_max[order]
    if method == "mixture":
        single_path = count_up_to(p_alpha[p_beta > NULL_CUT], cuts) + count_up_to(
            p_beta[p_alpha > NULL_CUT], cuts
        )
        false = cuts * (single_path + 1) / (1 - NULL_CUT)
    elif method == "adafilter":
        false = cuts * count_up_to(np.minimum(p_alpha, p_beta), cuts)
    elif method == "bh":
        false = cuts * len(cuts)
    else:
        false = hdmt.expected_false(p_alpha, p_beta, cuts, exact=method == "hdmt_exact")
    rates = step_up(cuts, false)
    result = np.empty(len(cuts))
    # Without the floor, a few plain nulls would ride in beside many strong signals.
    result[order] = np.maximum(rates, cuts) if method == "mixture" else rates
    return result


def step_up(cuts: Floats, expected_false: Floats) -> Floats:
    """The q-value of each sorted p-value, from the expected false discoveries at that threshold."""
    rates = expected_false / np.searchsorted(cuts, cuts, side="right")
    return np.minimum(np.minimum.accumulate(rates[::-1])[::-1], 1)


def count_up_to(values: Floats, cuts: Floats) -> Ints:
    return np.searchsorted(np.sort(values), cuts, side="right")


def _as_p_values(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.atleast_1d(np.asarray(values, dtype=float))
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers between 0 and 1 ({error}).") from error
    if array.ndim > 1:
        raise DataError(f"{name} must have one value per mediator, not the shape {array.shape}.")
    outside = np.flatnonzero((array < 0) | (array > 1))
    if len(outside):
        raise DataError(f"{name} must lie between 0 and 1, but entry {outside[0]} is {array[outside[0]]}.")
    return array
