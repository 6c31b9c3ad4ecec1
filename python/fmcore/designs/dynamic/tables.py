"""The tables that describe a fitted mixture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fmcore.arrays import Floats
from fmcore.data.study import Study
from fmcore.designs.dynamic.estimands import with_estimate
from fmcore.designs.dynamic.sampling import Posterior
from fmcore.inference.convergence import convergence
from fmcore.inference.intervals import summarise


def describe_classes(study: Study, names: Sequence[str], membership: Floats) -> pd.DataFrame:
    """Each class's size, and the means and standard deviations (or shares of each level) of the columns,
    with every subject counted by their probability of belonging."""
    sizes = membership.sum(axis=0)
    weights = membership / np.where(sizes < 1, np.nan, sizes)  # An empty class has nobody to describe.
    rows = {"subjects": sizes.round(6), "share": (sizes / study.n_subjects).round(9)}
    for column in (study.columns[name] for name in names):
        if column.levels is None:
            values = study.sum_by_subject(column.values) / study.visits
            rows[f"{column.name}: mean"] = means = values @ weights
            rows[f"{column.name}: sd"] = np.sqrt(np.sum((values[:, None] - means) ** 2 * weights, axis=0))
        for code, level in enumerate(column.levels or ()):
            rows[f"{column.name} = {level}"] = (
                study.sum_by_subject((column.values == code) * 1.0) / study.visits @ weights
            )
    return pd.DataFrame(rows, pd.RangeIndex(1, len(sizes) + 1, name="class")).T


def describe_parameters(draws: Mapping[tuple[str, Any, Any], Floats], level: float) -> pd.DataFrame:
    stacked = np.stack(list(draws.values()), axis=2)
    columns = summarise(with_estimate(stacked.reshape(-1, len(draws)), is_ratio=False), level) | convergence(
        stacked
    )
    return pd.concat(
        [
            pd.DataFrame(list(draws), columns=["parameter", "column", "group"], dtype=object),
            pd.DataFrame(columns),
        ],
        axis=1,
    )


def replicated_discrepancies(
    names: Sequence[str], posterior: Posterior, rows: int, seed: int
) -> dict[str, Floats]:
    """Each draw's χ² discrepancy for the observed data and for a replicate, which is exactly chi-square."""
    observed = posterior.discrepancies.reshape(-1, len(names))
    replicated = np.random.default_rng([seed, rows]).chisquare(rows, observed.shape)
    return {name: np.array([observed[:, place], replicated[:, place]]) for place, name in enumerate(names)}
