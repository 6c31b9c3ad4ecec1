"""From the sampler's draws to effects in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fmcore.arrays import Floats
from fmcore.designs.dynamic.mixture import Mixture
from fmcore.designs.dynamic.sampling import Posterior
from fmcore.designs.dynamic.variables import Variables
from fmcore.inference.convergence import convergence
from fmcore.results.curves import Basis, DrawnCurve, default_grid, trapezoid_weights
from fmcore.results.estimates import Key

CHECKED_TIMES = 11

Product = tuple[Floats, Floats, Floats | None]
"""Each draw's weight, and the coefficients of one or two curves."""


def with_estimate(draws: Floats, *, is_ratio: bool) -> Floats:
    """The posterior mean or, as a ratio has none, its median; and then the draws."""
    return np.concatenate([(np.median if is_ratio else np.mean)(draws, axis=0, keepdims=True), draws])


@dataclass(frozen=True, eq=False)
class PosteriorCurve(DrawnCurve):
    """A sum of products, over another if there is a `denominator`."""

    basis: Basis
    terms: Sequence[Product]
    denominator: Sequence[Product] | None = None

    def _sum(self, terms: Sequence[Product], functions: Floats) -> Floats:
        return np.sum(
            [
                weight * (functions @ first.T) * (1 if second is None else functions @ second.T)
                for weight, first, second in terms
            ],
            axis=0,
        ).T

    def draws(self, times: Floats) -> Floats:
        values = self._sum(self.terms, self.basis(times))
        return values if self.denominator is None else values / self._sum(self.denominator, self.basis(times))

    def __call__(self, times: Floats) -> Floats:
        return with_estimate(self.draws(times), is_ratio=self.denominator is not None)

    def averages(self) -> Floats:
        """Of each draw over time; for a ratio, of its two parts."""
        functions, shares = self.basis(self.grid), trapezoid_weights(self.grid)
        means, products = shares @ functions, functions.T * shares @ functions

        def average(terms: Sequence[Product]) -> Floats:
            parts = [
                weight * (first @ means if second is None else np.sum(first @ products * second, axis=1))
                for weight, first, second in terms
            ]
            return np.sum(parts, axis=0)

        return average(self.terms) / (1 if self.denominator is None else average(self.denominator))


def effect_curves(
    variables: Variables, mixture: Mixture, posterior: Posterior, seed: int
) -> dict[Key, PosteriorCurve]:
    """For the whole sample, and for each class. Draws run chain by chain."""
    coefficients = posterior.coefficients.reshape(-1, *posterior.coefficients.shape[2:])
    draws, classes, _ = coefficients.shape
    # The Bayesian bootstrap of the class shares, in which an empty class has none.
    shares = np.random.default_rng(seed).gamma(posterior.sizes.reshape(draws, classes))
    shares /= shares.sum(axis=1, keepdims=True)
    groups = {None: list(enumerate(shares.T))} | {
        place + 1: [(place, np.ones(draws))] for place in range(classes)
    }
    grid, basis, exposure = default_grid(variables.study.time), mixture.basis, variables.exposure
    *mediator_sds, outcome_sd = variables.spreads
    names, outcome, columns = variables.mediators, len(mediator_sds), exposure.terms.matrix.shape[1]

    def path(equation: int, column: int, unit: float) -> Floats:
        return coefficients[:, :, mixture.curve(equation, column)].transpose(1, 0, 2) * unit

    betas = [path(outcome, 1 + columns + place, outcome_sd / sd) for place, sd in enumerate(mediator_sds)]
    curves: dict[Key, PosteriorCurve] = {}
    for place, (label, step) in enumerate(zip(exposure.labels, exposure.steps, strict=True)):
        column = 1 + columns - len(exposure.labels) + place
        alphas = [path(equation, column, step * sd) for equation, sd in enumerate(mediator_sds)]
        tau = path(outcome, column, step * outcome_sd)
        for group, parts in groups.items():

            def over(first: Floats, second: Floats | None = None, parts: Any = parts) -> list[Product]:
                return [(share, first[own], None if second is None else second[own]) for own, share in parts]

            through = [over(alpha, beta) for alpha, beta in zip(alphas, betas, strict=True)]
            indirect = [term for terms in through for term in terms]
            found: dict[tuple[Any, ...], Any] = {
                ("indirect", label, None): (indirect,),
                ("direct", label, None): (over(tau),),
                ("total", label, None): (indirect + over(tau),),
                ("proportion", label, None): (indirect, indirect + over(tau)),
            }
            for name, terms, alpha, beta in zip(names, through, alphas, betas, strict=True):
                found |= {
                    ("indirect", label, name): (terms,),
                    ("alpha", label, name): (over(alpha),),
                    ("beta", None, name): (over(beta),),
                }
            curves |= {
                Key(effect, "link", level, name, group): PosteriorCurve(grid, basis, *terms)
                for (effect, level, name), terms in found.items()
            }
    return curves


def parameter_draws(
    variables: Variables, mixture: Mixture, posterior: Posterior
) -> dict[tuple[str, Any, Any], Floats]:
    """Chains by draws for each (parameter, column, class) other than the curves."""
    names = [*variables.mediators, variables.outcome]
    found: dict[tuple[str, Any, Any], Floats] = {}
    for place in range(posterior.sizes.shape[2]):
        own, intercepts = place + 1, posterior.intercepts[:, :, place]
        found["share", None, own] = posterior.sizes[:, :, place] / variables.study.n_subjects
        sds = np.sqrt(np.diagonal(intercepts, axis1=2, axis2=3))
        for equation, (name, spread) in enumerate(zip(names, variables.spreads, strict=True)):
            found["residual_sd", name, own] = spread * np.sqrt(posterior.noise[:, :, place, equation])
            found["intercept_sd", name, own] = spread * sds[:, :, equation]
            if mixture.correlated and name != variables.outcome:
                found["intercept_correlation", name, own] = intercepts[:, :, equation, -1] / (
                    sds[:, :, equation] * sds[:, :, -1]
                )
            start, adjusters = (
                mixture.curve(equation, mixture.equations[equation].curves).start,
                variables.adjusters,
            )
            for column, (label, unit) in enumerate(
                zip(adjusters.labels, adjusters.spreads, strict=True), start
            ):
                found[f"effect_on_{name}", label, own] = posterior.coefficients[:, :, place, column] * (
                    spread / unit
                )
    if posterior.sizes.shape[2] > 1:
        terms = variables.class_terms
        for column, (label, unit) in enumerate(zip(terms.labels, terms.spreads, strict=True)):
            found["membership_log_odds", label, None] = posterior.slopes[:, :, column] / unit
    return found


def curve_convergence(curves: dict[Key, PosteriorCurve], chains: int) -> pd.DataFrame:
    """Each curve's worst figures, over its average and evenly spaced times."""
    rows, known = [], {}
    for curve in curves.values():
        draws = np.column_stack(
            [curve.draws(np.linspace(curve.grid[0], curve.grid[-1], CHECKED_TIMES)), curve.averages()]
        )
        # One mediator, or one class, repeats the sum.
        fingerprint = draws[0].tobytes()
        if fingerprint not in known:
            known[fingerprint] = convergence(draws.reshape(chains, -1, draws.shape[1]))
        rows.append(
            {
                name: values.max() if name == "r_hat" else values.min()
                for name, values in known[fingerprint].items()
            }
        )
    return pd.concat([pd.DataFrame(list(curves), dtype=object), pd.DataFrame(rows)], axis=1)
