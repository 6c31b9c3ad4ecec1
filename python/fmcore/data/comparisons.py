"""A subject-level design whose exposures can be set to other values, as g-computation needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fmcore.arrays import Floats
from fmcore.data.coding import Exposure, Terms, check_varies
from fmcore.data.study import Study
from fmcore.errors import DataError, listing


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `place`-th label of `exposure` against its reference."""

    label: Any
    exposure: Exposure
    place: int


def code_exposures(
    study: Study, names: Sequence[str], contrast: Sequence[Any] | Mapping[str, Sequence[Any]] | None
) -> list[Exposure]:
    if not names:
        raise DataError("exposure must name at least one column.")
    if not isinstance(contrast, Mapping):
        if contrast is not None and len(names) > 1:
            raise DataError(
                f"With several exposures, contrast must map names to pairs, as in {{{names[0]!r}: (0, 1)}}."
            )
        contrast = {} if contrast is None else {names[0]: contrast}
    if unknown := [name for name in contrast if name not in names]:
        raise DataError(
            f"contrast names {listing(unknown)}, which is not an exposure. Choose from {listing(names)}."
        )
    return [Exposure.of(study.at_first_visit(name), contrast.get(name)) for name in names]


@dataclass(frozen=True, eq=False)
class SubjectDesign:
    """An intercept, the covariates and the exposures. Measurements are centred, and reference levels are zero."""

    terms: Terms
    exposures: Sequence[Exposure]
    matrix: Floats
    comparisons: Sequence[Comparison]

    @classmethod
    def of(cls, study: Study, covariates: Sequence[str], exposures: Sequence[Exposure]) -> "SubjectDesign":
        for name in covariates:
            check_varies(study.columns[name], "covariate")
        terms = Terms.of([study.at_first_visit(name) for name in covariates], study.n_subjects)
        comparisons = []
        for exposure in exposures:
            terms += exposure.terms
            for place, label in enumerate(exposure.labels):
                if len(exposures) > 1:
                    label = (
                        exposure.column.name
                        if len(exposure.labels) == 1
                        else f"{exposure.column.name}[{label}]"
                    )
                comparisons.append(Comparison(label, exposure, place))
        terms.check_enough_subjects()
        terms.check_not_aliased()
        return cls(terms, exposures, terms.with_intercept(origin=terms.reference), comparisons)

    def under(self, comparison: Comparison) -> tuple[Floats, Floats]:
        """The matrix with everyone at the reference, and with everyone at the compared value."""
        exposure = comparison.exposure
        own = 1 + np.flatnonzero([name == exposure.column.name for name in self.terms.names])
        reference = self.matrix.copy()
        if exposure.at_reference is not None:
            reference[:, own] = exposure.at_reference - self.terms.reference[own - 1]
        value = reference.copy()
        value[:, own[comparison.place - len(exposure.labels)]] += exposure.steps[comparison.place]
        return reference, value
