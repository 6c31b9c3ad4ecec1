"""The outcome model, g(E y) = b0 + c'z + direct · x + Σ ∫ β(t) M(t) dt, and the effects that follow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fmcore.arrays import Bools, Floats
from fmcore.data.coding import standardise
from fmcore.data.columns import Column
from fmcore.data.comparisons import Comparison, SubjectDesign
from fmcore.designs.curve_mediator.mediator import Mediator
from fmcore.errors import DataError, listing
from fmcore.results.curves import trapezoid_weights
from fmcore.results.estimates import Key, decomposition
from fmcore.runtime import Runtime
from fmcore.smoothing.families import Family
from fmcore.smoothing.model import SmoothFit, Smoothing, Table, Term
from fmcore.smoothing.resampling import Batch

Name = Key | tuple[Any, ...]
"""A key names an effect. Other tuples name the draws that curves are made from."""


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """Its coefficients are those of the design's columns, then each mediator's β."""

    fit: SmoothFit
    design: SubjectDesign
    mediators: Sequence[Mediator]
    spread: float
    """Of a Gaussian outcome, which is standardised."""

    @classmethod
    def of(
        cls,
        outcome: Column,
        family: Family,
        design: SubjectDesign,
        mediators: Sequence[Mediator],
        integrals: Floats,
        calibrated: Collection[str],
        smoothing: Smoothing,
        runtime: Runtime,
    ) -> "OutcomeModel":
        response, spread = standardise(outcome.values) if family.is_gaussian else (outcome.values, 1.0)
        columns = np.hstack([design.matrix, integrals - integrals.mean(axis=0)])
        free = design.matrix.shape[1] + sum(
            np.count_nonzero(mediator.beta.penalty == 0) for mediator in mediators
        )
        if len(response) < free + 5:
            raise DataError(
                f"Too few subjects: the outcome model has {free} unpenalised coefficients, and {len(response)} "
                'subjects can be analysed. Drop covariates or mediators, or use beta_shape="constant".'
            )
        unit, ends = (
            np.eye(columns.shape[1]),
            np.cumsum([design.matrix.shape[1], *(own.beta.size for own in mediators)]),
        )
        terms = [Term.of(name, pick) for name, pick in zip([None, *design.terms.names], unit, strict=False)]
        for mediator, start, end in zip(mediators, ends, ends[1:], strict=False):
            terms.append(Term.of(mediator.name, unit[start]))
            if end > start + 1:
                # A change of β over time that moves the outcome by several SDs is implausible. Calibrated curves
                # often differ in little but their level, and the data alone would then let β swing wildly.
                noise = (
                    _unexplained(response, columns[:, : ends[0]], columns[:, ends[:-1]])
                    if family.is_gaussian
                    else 0.5
                )
                prior = (
                    noise
                    * _unexplained(columns[:, start], design.matrix)
                    * (1 if mediator.name in calibrated else 1e-5 * len(response))
                )
                terms.append(
                    Term.of(mediator.name, unit[:, start + 1 : end], None, mediator.beta.penalty[1:], prior)
                )
        fit = SmoothFit(
            Table(columns, np.arange(len(response))),
            Table.timeless(len(response)),
            terms,
            response=response,
            offsets=np.arange(len(response) + 1),
            family=family,
            smoothing=smoothing,
            runtime=runtime,
            description=f"the outcome {outcome.name!r}",
        )
        model = cls(fit, design, mediators, float(spread))
        is_perfect = family.link == "logit" and np.array_equal(fit.predictors > 0, response > 0)
        if is_perfect or fit.undetermined[model._targets].any():
            involved = [name for name in fit.undetermined_terms() if name is not None] or [
                term.name for term in terms[1:]
            ]
            raise DataError(
                f"The effects of {listing(dict.fromkeys(involved))} on {outcome.name!r} cannot be "
                "estimated: they repeat one another, or predict it perfectly. Drop one, or merge rare levels."
            )
        return model

    def edf(self, mediator: Mediator) -> float:
        return float(self.fit.edf[self.fit.of_terms([mediator.name])].sum())

    def direct_effects(self, runtime: Runtime) -> dict[Any, dict[str, float]]:
        """On the link scale, with robust standard errors. Without mediators, these are total effects."""
        covariance, found = self.fit.sandwich_covariance(runtime), {}
        for comparison in self.design.comparisons:
            reference, value = self.design.under(comparison)
            step = np.pad(value[0] - reference[0], (0, len(covariance) - value.shape[1])) * self.spread
            found[comparison.label] = {
                "estimate": float(step @ self.fit.coefficients),
                "se": float(np.sqrt(step @ covariance @ step)),
            }
        return found

    @property
    def _targets(self) -> Bools:
        names = [exposure.column.name for exposure in self.design.exposures]
        return self.fit.of_terms(names + [mediator.name for mediator in self.mediators])

    def estimands(self, batch: Batch) -> tuple[dict[Name, Floats], Bools]:
        """The batch ends with the mediators' models, in order, and then this one."""
        family, coefficients = self.fit.family, batch.coefficients[-1] * self.spread
        fixed = coefficients[:, : self.design.matrix.shape[1]]
        shares = batch.weights / batch.weights.sum(axis=1, keepdims=True)
        usable = ~batch.undetermined[-1][:, self._targets].any(axis=1)
        # An arm in which a binary mediator is always zero is separated, yet its mean is well defined.
        for undetermined in batch.undetermined[:-1]:
            usable &= ~undetermined.all(axis=1)

        effects: dict[Any, Floats] = {("coefficients",): fixed[:, 1:] / self.design.terms.spreads}
        paths, details = [], {}
        for place, mediator in enumerate(self.mediators):
            beta = coefficients[:, self.fit.of_terms([mediator.name])]
            paths.append(
                _Path(
                    mediator,
                    mediator.model.fit.curves(batch.coefficients[place - len(self.mediators) - 1]),
                    beta,
                )
            )
            effects["beta", mediator.name] = beta = beta / (mediator.model.spread * mediator.duration)
            details[Key("beta", "link", None, mediator.name)] = beta @ mediator.quadrature.sum(axis=0)

        for comparison in self.design.comparisons:
            label = comparison.label
            reference, value = self.design.under(comparison)
            direct = fixed @ (value[0] - reference[0])
            shifts, alphas = zip(*(path.compare(comparison, shares) for path in paths), strict=True)
            parts = [np.sum(shares * (at_value - at_reference), axis=1) for at_reference, at_value in shifts]
            effects |= decomposition("link", label, np.sum(parts, axis=0), direct)
            for mediator, part, alpha in zip(self.mediators, parts, alphas, strict=True):
                effects["alpha", mediator.name, label] = alpha
                at_nodes = alpha @ mediator.functions.T if mediator.family.is_gaussian else alpha
                details[Key("alpha", "link", label, mediator.name)] = at_nodes @ trapezoid_weights(
                    mediator.nodes
                )
                details[Key("indirect", "link", label, mediator.name)] = part
            if family.is_gaussian:
                continue
            for found in (effects, details):
                on_link = [key for key in found if isinstance(key, Key) and key.exposure == label]
                found |= {key._replace(scale="ratio"): found[key] for key in on_link if key.effect in _PARTS}

            untreated = (
                batch.predictors
                + fixed @ (reference - self.design.matrix).T
                + sum(shift[0] for shift in shifts)
            )
            indirect, direct, parts = _differences(family, shares, untreated, direct, shifts)
            effects |= decomposition("difference", label, indirect, direct)
            for mediator, part in zip(self.mediators, parts, strict=True):
                details[Key("indirect", "difference", label, mediator.name)] = part
        return effects | details, np.asarray(usable)


_PARTS = ("indirect", "direct", "total")


def _unexplained(values: Floats, *blocks: Floats) -> float:
    design = np.hstack(blocks)
    return float(np.mean((values - design @ np.linalg.lstsq(design, values)[0]) ** 2))


def _differences(
    family: Family, shares: Floats, untreated: Floats, direct: Floats, shifts: Sequence[tuple[Floats, Floats]]
) -> tuple[Floats, Floats, list[Floats]]:
    """Marginal indirect and direct effects on the mean, by g-computation, and each mediator's part.

    A subject's indirect effect is shared out as it is on the link scale, so the parts add up exactly.
    """
    steps = [at_value - at_reference for at_reference, at_value in shifts]
    step = np.sum(steps, axis=0)
    treated = untreated + direct[:, None]
    step = np.where(np.abs(step) < 1e-8, 1e-8, step)
    unmediated = family.mean(treated)
    slopes = shares * (family.mean(treated + step) - unmediated) / step
    parts = [np.sum(slopes * own, axis=1) for own in steps]
    return np.sum(parts, axis=0), np.sum(shares * (unmediated - family.mean(untreated)), axis=1), parts


@dataclass(frozen=True, eq=False)
class _Path:
    """Draws of one mediator's mean curves (by columns by functions) and of its β."""

    mediator: Mediator
    curves: Floats
    beta: Floats

    def compare(self, comparison: Comparison, shares: Floats) -> tuple[tuple[Floats, Floats], Floats]:
        """How far ∫ β M moves, for each subject, when their exposure is set to the reference and to the
        value; and α on the mediator's own scale, as coefficients if Gaussian and else at the nodes."""
        mediator = self.mediator
        own, (reference, value) = mediator.design.matrix, mediator.design.under(comparison)
        weights = self.beta @ mediator.quadrature.T
        if mediator.family.is_gaussian:
            per_column = np.einsum("dcl,dl->dc", self.curves, weights @ mediator.functions)
            alpha = (value[0] - reference[0]) @ self.curves * mediator.model.spread
            return (per_column @ (reference - own).T, per_column @ (value - own).T), alpha

        patterns = Table.of_patterns(np.vstack([own, reference, value]))
        at_own, at_reference, at_value = patterns.rows.reshape(3, -1)
        integrals, alpha = np.empty((len(weights), len(patterns.values))), np.empty_like(weights)
        count = len(patterns.values)
        for draw, curves in enumerate(self.curves @ mediator.functions.T):
            means = mediator.family.mean(patterns.values @ curves)
            integrals[draw] = means @ weights[draw]
            alpha[draw] = (
                np.bincount(at_value, shares[draw], count) - np.bincount(at_reference, shares[draw], count)
            ) @ means
        return (
            integrals[:, at_reference] - integrals[:, at_own],
            integrals[:, at_value] - integrals[:, at_own],
        ), alpha
