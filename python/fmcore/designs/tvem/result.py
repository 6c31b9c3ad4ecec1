"""What a time-varying effect model returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from fmcore.data.coding import Terms
from fmcore.data.study import Study
from fmcore.errors import DataError, counted
from fmcore.results.curves import NormalCurve, default_grid, trapezoid_weights
from fmcore.results.estimates import Estimates, Key
from fmcore.results.result import Question, Result
from fmcore.results.sections import Section
from fmcore.runtime import Runtime
from fmcore.smoothing.families import Family
from fmcore.smoothing.varying import CurveOptions, VaryingFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INTERCEPT = "intercept"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TvemResult(Result):
    """Each curve is named after its column, or "intercept". `effects` holds the constant effects and
    the curves' averages over time."""

    _title = "Time-varying effect model"
    _assumptions = (
        "Subjects are independent, whether a visit takes place does not depend on its outcome, and the "
        "effects are linear at each time. They are causal only if the predictors remove all confounding."
    )

    @classmethod
    def of(
        cls,
        model: VaryingFit,
        study: Study,
        outcome: str,
        terms: Terms,
        varies: Sequence[bool],
        options: CurveOptions,
        covariance: str,
        level: float,
        runtime: Runtime,
        notes: Sequence[str] = (),
    ) -> "TvemResult":
        fit, basis, labels = model.fit, model.margin.raw, [INTERCEPT, *terms.labels]
        if covariance == "sandwich":
            spread, df = fit.sandwich_covariance(runtime), model.subjects - 1
            with_bias = spread + fit.smoothing_bias_covariance()
        else:
            spread, df = fit.model_covariance(), max(len(fit.response) - int(fit.edf.sum()), 2)
            with_bias = spread
        grid = default_grid(model.span)
        average = trapezoid_weights(grid) @ basis(grid)
        curves, moments = {}, []
        for place, (label, unit) in enumerate(zip(labels, [1, *terms.spreads], strict=True)):
            weights = fit.map[:, place] * (model.spread / unit)
            coefficients = fit.coefficients @ weights + (place == 0) * model.centre * model.margin.map[:, 0]
            own = weights.T @ spread @ weights
            moments.append((average @ coefficients, np.sqrt(max(average @ own @ average, 0))))
            if varies[place]:
                curves[Key(label, "link")] = NormalCurve(
                    grid, basis, coefficients, own, weights.T @ with_bias @ weights, df
                )
        estimate, error = np.transpose(moments)
        reach = special.stdtrit(df, (1 + level) / 2) * error
        columns = {"estimate": estimate, "se": error, "lower": estimate - reach, "upper": estimate + reach}
        columns["p_value"] = 2 * special.stdtr(df, -np.abs(estimate) / np.maximum(error, 1e-300))
        keys = [Key(label, "link") for label in labels]
        return cls(
            _question=Question(
                study.time_name, None, study.columns[outcome].description, list(dict.fromkeys(terms.names))
            ),
            _estimates=Estimates(keys, columns, curves, level, is_additive=fit.family.is_gaussian),
            _sample=study.sample() | {"rows": len(fit.response)},
            _diagnostics={
                "family": fit.family.name,
                "link": fit.family.link,
                "basis": options.basis,
                "knots": model.knots,
                "smoothing": options.smoothing.method,
                "covariance": covariance,
                "edf": {label: float(fit.edf[fit.of_terms([label])].sum()) for label in labels},
                "scale": fit.scale * model.spread**2,
                "log_likelihood": model.log_likelihood,
                "pseudo_aic": model.information_criterion("aic"),
                "pseudo_bic": model.information_criterion("bic"),
                "notes": list(notes),
            },
        )

    def plot(self, *, exponentiate: bool = False) -> "Figure":
        """One panel per curve. With a logit or log link, `exponentiate` shows odds, risks or rates."""
        from fmcore.results.plots import new_figure

        if exponentiate and self._diagnostics["family"] == "gaussian":
            raise DataError("exponentiate needs a logit or log link. Leave it out for a gaussian outcome.")
        figure = new_figure()
        self._draw(figure, exponentiate)
        return figure

    def _draw(self, figure: "Figure", exponentiate: bool = False) -> None:
        from fmcore.results.plots import draw_curves, label_axes, panels

        names = [key.effect for key in self._estimates.curves]
        for axes, name in zip(panels(figure, len(names)), names, strict=True):
            curve, label = self.curve(name), "level of" if name == INTERCEPT else "effect on"
            label += f" {self._question.outcome}" + self._link_label()
            if exponentiate:
                curve.iloc[:, 1:] = np.exp(curve.iloc[:, 1:].clip(upper=700))
                ratio = Family(self._diagnostics["family"], self._diagnostics["link"]).ratio_name
                label = ratio.removesuffix(" ratio") if name == INTERCEPT else ratio
            null = None if name == INTERCEPT else float(exponentiate)
            draw_curves(axes, {name: curve}, self._estimates.level, legend=name == INTERCEPT, null=null)
            label_axes(axes, str(name), self._question.time, label)

    def _effects_section(self) -> Section:
        settings, tests = self._diagnostics, self.tests.set_index("effect")["p_value"]
        table = self.effects.drop(columns=list(Key._fields[1:]))
        table["edf"] = table["effect"].map(settings["edf"])
        table["p_whole_curve"] = table["effect"].map(tests)
        lines = [
            f"Family {settings['family']}, {settings['link']} link, {counted(settings['knots'], 'interior knot')}."
        ]
        errors = "clustered by subject" if settings["covariance"] == "sandwich" else "for independent rows"
        after = [
            f"{100 * self._estimates.level:g}% intervals, {errors}. A curve is shown by its average over time."
        ]
        return Section("Effects", lines, table, after)

    def _method(self) -> str:
        settings = self._diagnostics
        basis = "P-splines" if settings["basis"] == "ps" else "thin plate regression splines"
        return (
            "We fitted a time-varying effect model (Hastie and Tibshirani 1993; Tan, Shiyko, Li, Li and Dierker 2012) "
            f"with the {settings['family']} family and {settings['link']} link under working independence. Curves were "
            f"{basis}, smoothed by {settings['smoothing'].upper()}, with {settings['covariance']} standard errors."
        )
