"""Where the effects rest on extrapolation rather than on data."""

import numpy as np
from scipy import special

from fmcore.arrays import Bools, Floats
from fmcore.data.columns import Column
from fmcore.designs.curve_outcome.models import Models
from fmcore.designs.curve_outcome.trial import Cell
from fmcore.errors import counted, listing
from fmcore.results.notes import gaps_in

NOTABLE_SHARE = 0.05
TOLERATED_REACH = 0.02
"""Of the time range, beyond a cell's first or last visit."""
COVARIATE_MARGIN = 0.25
"""Standard deviations beyond a cell's range."""
RARE_CHANCE = 0.02


def extrapolations(models: Models, arm_log_odds: Floats) -> list[tuple[str, bool]]:
    """Each caution, and whether it concerns enough of the study to deserve a warning."""
    found = []
    for cell in models.trial.cells:
        found += _in_time(models, cell) + _in_covariates(models, cell)
    rare = float(np.mean(special.expit(-np.abs(arm_log_odds)) < RARE_CHANCE))
    if rare > NOTABLE_SHARE:
        caution = (
            f"The arms do not overlap: {rare:.0%} of subjects have covariates that are almost never seen in the other "
            "arm, so their effects are extrapolated. Keep to the subjects who could have been in either."
        )
        found.append((caution, True))
    return found


def _in_time(models: Models, cell: Cell) -> list[tuple[str, bool]]:
    study, who, frozen_from = (
        models.trial.study,
        models.trial.describe(cell),
        models.outcomes[cell][1].frozen_from,
    )
    needed = np.minimum(study.time, frozen_from)
    own = needed[models.trial.members(cell)[study.subject_of_row]]
    advice = "Narrow `window`" + (
        ", or set `freeze_after` if their outcome stops changing." if cell[1] == 0 else "."
    )
    return [
        (f"{gap}, so the effects there are extrapolated. {advice}", gap.is_serious)
        for gap in gaps_in(own, needed, who, at_ends=TOLERATED_REACH)
    ]


def _in_covariates(models: Models, cell: Cell) -> list[tuple[str, bool]]:
    trial, adjusters, found = models.trial, models.adjusters, []
    members, who = trial.members(cell), trial.describe(cell)
    targets = [(column, np.ones_like(members)) for column in adjusters.before]
    for column, needed in targets + [(column, trial.arm == cell[0]) for column in adjusters.after]:
        unseen, what = _unseen(column, members)
        share = float(unseen[needed].mean())
        if share > (0 if column.levels is not None or column.is_binary else NOTABLE_SHARE):
            caution = (
                f"There is no overlap on {column.name!r}: nobody with {who} has {what}, as {share:.1%} of subjects do. "
                "Their outcome in that cell is extrapolated."
            )
            found.append((caution, share > NOTABLE_SHARE))
    if (count := int(members.sum())) < 2 * len(adjusters.linear.names):
        caution = (
            f"Only {counted(count, 'subject')} have {who}, for {len(adjusters.linear.names)} covariate columns. Their "
            "curve is largely extrapolated: use fewer covariates."
        )
        found.append((caution, False))
    return found


def _unseen(column: Column, members: Bools) -> tuple[Bools, str]:
    values, own = column.values, column.values[members]
    if column.levels is not None or column.is_binary:
        unseen = ~np.isin(values, own)
        return unseen, listing(map(column.show, np.unique(values[unseen])))
    margin = COVARIATE_MARGIN * values.std()
    return (values < own.min() - margin) | (
        values > own.max() + margin
    ), f"a value outside {own.min():g} to {own.max():g}"
