"""Runs the tests of both tiers, and gives one row per mediator."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fmcore.arrays import Floats, Ints
from fmcore.data.mediators import MediatorValues
from fmcore.designs.screen import second_tier
from fmcore.designs.screen.alpha import REASONS, AlphaTests, MediatorModels
from fmcore.designs.screen.beta import Permuter, TestName, make_test
from fmcore.designs.screen.candidates import MediatorSet
from fmcore.designs.screen.outcome_model import OutcomeModel
from fmcore.errors import DataError
from fmcore.inference.joint_significance import FdrMethod, q_values
from fmcore.runtime import Runtime

BOUND_NOTE = "p_beta is an upper bound: no permutation reached the statistic"
SKEW_NOTE = "strongly skewed: consider a transform"


@dataclass(frozen=True, eq=False)
class Screening:
    table: pd.DataFrame
    models: MediatorModels
    selected: Ints
    """Places in the table, strongest first."""
    rivals: Ints
    hidden_by_resolution: int


def screen_mediators(
    null: OutcomeModel,
    mediators: MediatorValues,
    *,
    test: TestName,
    n_permutations: int | Literal["auto"],
    fdr: float,
    fdr_method: FdrMethod,
    seed: int,
    runtime: Runtime,
) -> Screening:
    beta_test = make_test(null, test)
    alpha = AlphaTests.run(null.variables, mediators, test == "score", runtime)
    tested = np.flatnonzero(alpha.status == 0)
    if len(tested) == 0:
        reason = REASONS[np.bincount(alpha.status).argmax()]
        raise DataError(f"No mediator can be tested; most are marked {reason!r}. Check `mediators`.")
    p_alpha = alpha.p_values[tested]

    def false_discovery_rates(p_beta: Floats) -> Floats:
        return q_values(p_alpha, p_beta, fdr_method)

    beta = Permuter(beta_test, alpha.models, tested, seed, runtime, false_discovery_rates, p_alpha, fdr)
    if n_permutations == "auto":
        beta.run_adaptive()
    else:
        beta.run_fixed(n_permutations)

    def for_all(values: Any, fill: Any = np.nan, places: Ints = tested) -> Any:
        result = np.full(len(mediators.names), fill)
        result[places] = values
        return result

    p_beta, q_value = for_all(beta.p_values), for_all(false_discovery_rates(beta.p_values))
    statistics = for_all(beta.statistics)
    selected = np.flatnonzero(q_value <= fdr)
    p_joint = q_joint = np.empty(0)
    leads = order = rivals = selected
    if len(selected):
        rivals = second_tier.find_rivals(alpha.models, selected, p_beta)
        pool = np.append(selected, rivals)
        together = MediatorSet.of(alpha.models, pool, alpha.estimates.shape[1])
        # With nothing to adjust for, the conditional test is the marginal one.
        p_joint = p_beta[selected]
        if len(pool) > 1:
            p_joint = second_tier.conditional_p_values(
                null, alpha.models.design, together, len(selected), runtime
            )
        q_joint = second_tier.joint_q_values(p_alpha, beta.p_values, q_value[tested] <= fdr, p_joint)
        order = np.lexsort((-statistics[selected], q_joint > fdr))
        leads = selected[second_tier.group_into_signals(together.residuals[:, : len(selected)], order)]

    labels = null.variables.exposure.labels
    suffixes = [f"[{label}]" for label in labels] if len(labels) > 1 else [""]
    columns: dict[str, Any] = {"n": alpha.observed}
    for place, suffix in enumerate(suffixes):
        columns[f"alpha{suffix}"] = alpha.estimates[:, place]
        columns[f"alpha_se{suffix}"] = alpha.standard_errors[:, place]
    columns |= {
        "p_alpha": alpha.p_values,
        "statistic": statistics,
        "p_beta": p_beta,
        "permutations": for_all(beta.permutations, 0),
        "p_max": np.maximum(alpha.p_values, p_beta),
        "q_value": q_value,
        "selected": q_value <= fdr,
        "signal": for_all(mediators.names[leads].tolist(), None, selected),
        "p_joint": for_all(p_joint, places=selected),
        "q_joint": for_all(q_joint, places=selected),
        "selected_joint": for_all(q_joint <= fdr, False, selected),
        "note": _notes(alpha, for_all(beta.exceedances == 0, False)),
    }
    table = pd.DataFrame(columns, index=mediators.names.rename("mediator"))
    return Screening(table, alpha.models, selected[order], rivals, beta.hidden_by_resolution())


def _notes(alpha: AlphaTests, is_bound: Any) -> Any:
    remarks = ["", SKEW_NOTE, BOUND_NOTE, f"{BOUND_NOTE}; {SKEW_NOTE}"]
    codes = np.where(alpha.status > 0, len(remarks) + alpha.status, 2 * is_bound + alpha.skewed)
    return np.array([*remarks, *REASONS], dtype=object)[codes]
