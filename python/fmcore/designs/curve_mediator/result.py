"""What mediation through a curve returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from fmcore.designs.tvem import TvemResult
from fmcore.results.estimates import Key
from fmcore.results.result import Result
from fmcore.results.sections import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRESMOOTHERS = {
    "conditional": "its expectation given the subject's observations, exposure and covariates (regression calibration)",
    "interpolate": "linear interpolation between the subject's observations",
    "spline": "a penalised spline through the subject's observations",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CurveMediatorResult(Result):
    """The curve "indirect" is α(t) β(t), and the effect "indirect" is its integral."""

    _coefficients: pd.DataFrame
    _mediator_models: Mapping[str, TvemResult]

    _title = "Mediation through a curve"

    @property
    def coefficients(self) -> pd.DataFrame:
        """The outcome model's coefficients of the covariates and exposures, with percentile intervals."""
        return self._coefficients.copy()

    @property
    def mediator_models(self) -> dict[str, TvemResult]:
        """Each curve's own model, on its link scale, with the curves of the covariates."""
        return dict(self._mediator_models)

    def _findings(self) -> list[Section]:
        effects, tests = self.effects, self.tests
        paths = effects[effects["mediator"].notna() & (effects["scale"] == "link")]
        paths = paths.merge(
            tests.rename(columns={"p_value": "p_whole_curve"}), how="left", on=list(Key._fields)
        )
        paths["order"] = paths["effect"].map({"alpha": 0, "beta": 1, "indirect": 2})
        paths = paths.sort_values(["mediator", "order"], key=lambda column: column.astype(str), kind="stable")
        keys = ["mediator", "effect", *(["exposure"] if paths["exposure"].nunique() > 1 else [])]
        table = paths[[*keys, "estimate", "lower", "upper", "p_value", "p_whole_curve"]].dropna(
            axis=1, how="all"
        )
        noise = (self._diagnostics["covariance"] or {}).get("noise_share", {})
        after = ["For a curve, alpha and beta are averages over time."] + [
            f"{share:.0%} of the unexplained variance of {name!r} was taken to be measurement error. If the observed "
            'values themselves act on the outcome, use presmooth="interpolate".'
            for name, share in noise.items()
            if share > 0.05
        ]
        return [Section("Paths", table=table, after=after)]

    def _method(self) -> str:
        settings = self._diagnostics
        methods = ", or by ".join(
            _PRESMOOTHERS[name] for name in dict.fromkeys(settings["presmooth"].values())
        )
        return (
            "We used functional mediation analysis (Lindquist 2012; Coffman et al. 2023). The exposure's effect on "
            "each mediator was a P-spline in time. Each subject's mediator curve was estimated by "
            f"{methods or 'its single value'}, and entered a scalar-on-function regression of the outcome "
            f"with the {settings['family']} family and {settings['link']} link. Smoothing was chosen by "
            f"{settings['smoothing'].upper()}, and again in each of {settings['n_boot']:,} subject-bootstrap "
            f"replicates, from which came {settings['interval']} intervals."
        )

    def _draw(self, figure: "Figure") -> None:
        from fmcore.results.plots import draw_effect, draw_intervals

        names = list(self._mediator_models)
        effects = self.effects
        effects = effects[
            (effects["scale"] == "link") & effects["effect"].isin(["indirect", "direct", "total"])
        ]
        effects = effects[effects["mediator"].isna() | (effects["mediator"].nunique() > 1)]
        heights = [3.3] * len(names) + [0.9 + 0.28 * len(effects)]
        figure.set_size_inches(12, sum(heights))
        *rows, last = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
        for row, name in zip(rows, names, strict=True):
            titles = {
                "alpha": f"α(t): exposure on {name}",
                "beta": f"β(t): {name} on outcome",
                "indirect": "α(t) β(t)",
            }
            for axes, (curve, title) in zip(row.subplots(1, 3), titles.items(), strict=True):
                label = f"effect on {name}" if curve == "alpha" else f"per unit of time{self._link_label()}"
                draw_effect(
                    axes, self, curve, mediator=name, title=title, label=label, legend=curve == "alpha"
                )
        draw_intervals(last.subplots(), effects, self._effect_label())
