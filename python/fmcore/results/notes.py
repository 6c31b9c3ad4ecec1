"""Cautions that any design may need to attach to its result."""

import warnings
from collections.abc import Sequence

import numpy as np

from fmcore.data.coding import Exposure
from fmcore.data.study import Study
from fmcore.errors import ResamplingWarning, counted, listing

TOLERATED_FAILURES = 0.025
TOLERATED_GAP = 0.1
RARE_CHANGE = 0.02


def replicate_notes(n_boot: int, failed: int, level: float) -> list[str]:
    """Call this from the public function, so that its warning points at the user's line."""
    notes = []
    if failed:
        notes.append(
            f"{failed:,} of {n_boot:,} bootstrap replicates lacked the data for some effect and were left out."
        )
    if failed > TOLERATED_FAILURES * n_boot:
        notes[-1] += (
            " The intervals may be too narrow: use fewer knots, a narrower window, or merge rare levels."
        )
        warnings.warn(notes[-1], ResamplingWarning, stacklevel=3)
    if n_boot and (n_boot - failed + 1) * (1 - level) < 2 - 1e-9:
        notes.append(f"There are too few replicates to reach the level {level:g}. Raise n_boot.")
    return notes


def covariate_notes(study: Study, covariates: Sequence[str]) -> list[str]:
    """A covariate that changes in just a few subjects is more likely mistyped than time-varying."""
    changing = {name: study.subjects_who_change(name) for name in covariates if name in study.earliest}
    return [
        f"The covariate {name!r} changes over time in only {counted(len(subjects), 'subject')} "
        f"({listing(study.ids[subject] for subject in subjects)}). It was taken as time-varying: check for typing errors."
        for name, subjects in changing.items()
        if 0 < len(subjects) <= max(1, RARE_CHANGE * study.n_subjects)
    ]


def follow_up_notes(study: Study, exposure: Exposure) -> list[str]:
    """Names each level of the exposure that was not seen over the whole time range."""
    notes, start, end = [], study.time.min(), study.time.max()
    for level, members in exposure.groups():
        times = np.unique(study.time[members[study.subject_of_row]])
        if max(times[0] - start, end - times[-1]) > TOLERATED_GAP * (end - start):
            notes.append(
                f"Subjects with {exposure.column.name} = {level} were seen only from time {times[0]:g} to "
                f"{times[-1]:g}. Outside that range the curves, and so the effects, are extrapolated: set `window`."
            )
    return notes
