"""What mediation with a curve as the outcome returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from fmcore.results.estimates import Key
from fmcore.results.result import Result
from fmcore.results.sections import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EFFECTS = ("indirect", "direct", "total")
_MEANS = {
    "mean_reference": "reference arm",
    "mean_unmediated": "exposed, use as in reference",
    "mean_exposed": "exposed arm",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CurveOutcomeResult(Result):
    """Effects are curves of differences in the outcome's mean, and `effects` holds their time averages."""

    _title = "Mediation with a curve as the outcome"
    _effects_heading = "Effects averaged over time"

    def _findings(self) -> list[Section]:
        settings = self._diagnostics
        lines = [
            f"Non-compliance is {settings['compliance']}, and the effects are {settings['estimand']} ones."
        ]
        if settings["post_treatment"]:
            lines.append(f"Post-treatment covariates: {', '.join(map(str, settings['post_treatment']))}.")
        if settings["estimand"] == "interventional":
            lines.append(
                "Natural effects are not identified with both crossovers and post-treatment covariates. Here use is "
                "drawn at random, given the baseline covariates, so the total may differ from the arms' difference."
            )
        if settings["freeze_after"] is not None:
            lines.append(
                f"The outcome of non-users is held constant after time {settings['freeze_after']:g}."
            )
        cells = pd.DataFrame(self._sample["cells"].items(), columns=["cell", "subjects"])
        return [Section("Design", lines, cells)]

    def _summary_effects(self) -> pd.DataFrame:
        tests = self.tests.rename(columns={"p_value": "p_whole_curve"})
        table = self.effects.merge(tests, how="left", on=list(Key._fields))
        return table[table["group"].isna() | table["effect"].isin(_EFFECTS)]

    def _method(self) -> str:
        settings = self._diagnostics
        curves = f"{settings['model']} polynomials in time"
        if settings["model"] == "gam":
            curves = f"thin plate regression splines in time, smoothed by {settings['smoothing'].upper()}"
        post_treatment = f", and the post-treatment covariates by {settings['post_treatment_method']}" * bool(
            settings["post_treatment"]
        )
        return (
            f"We estimated {settings['estimand']} direct and indirect effect curves by g-computation (Suk and "
            f"Park, PsyArXiv xhwv4), under {settings['compliance']} non-compliance. In each cell of exposure and "
            f"mediator, the outcome was modelled with the {settings['family']} family and {curves}. Use of the "
            f"treatment was modelled by a penalised logit{post_treatment}. Every model was refitted in each of "
            f"{settings['n_boot']:,} subject-bootstrap replicates."
        )

    def _draw(self, figure: "Figure") -> None:
        from fmcore.results.plots import draw_curves, draw_effect, label_axes

        level, time, outcome = self._estimates.level, self._question.time, self._question.outcome
        keys = [key for key in self._estimates.curves if key.effect == "total" and key.group is not None]
        # Of g subgroups and their g - 1 differences, the subgroups come first.
        groups = [key.group for key in keys[: (len(keys) + 1) // 2]]
        by_group = {"by": groups, "difference": [key.group for key in keys[len(groups) :]]} if groups else {}
        figure.set_size_inches(14, 3.5 * (1 + len(by_group)))
        first, *others = figure.subplots(1 + len(by_group), 4, squeeze=False)

        means = {label: self.curve(name).assign(lower=float("nan")) for name, label in _MEANS.items()}
        draw_curves(first[0], means, level, legend=True, null=None)
        label_axes(first[0], "Mean outcome", time, outcome)
        for axes, name in zip(first[1:], _EFFECTS, strict=True):
            draw_effect(axes, self, name, legend=name == "indirect")
        for row, (kind, labels) in zip(others, by_group.items(), strict=True):
            row[0].axis("off")
            for axes, name in zip(row[1:], _EFFECTS, strict=True):
                draw_curves(
                    axes,
                    {label: self.curve(name, group=label) for label in labels},
                    level,
                    legend=name == "indirect",
                )
                what = (
                    f"by {self._diagnostics['by']}"
                    if kind == "by"
                    else labels[0]
                    if len(labels) == 1
                    else "differences"
                )
                label_axes(axes, f"{name.capitalize()}: {what}", time, self._effect_label())
