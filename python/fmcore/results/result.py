"""The immutable result that every design returns."""

import base64
import copy
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from numpy.typing import ArrayLike

from fmcore._fmcore import __version__
from fmcore.data.study import describe_left_out
from fmcore.errors import counted
from fmcore.results.estimates import Estimates, Key
from fmcore.results.files import as_csv, write_files
from fmcore.results.sections import Section, as_html, as_text
from fmcore.smoothing.families import Family

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_NAME = "report.html"


@dataclass(frozen=True)
class Question:
    """What was asked, in the user's own names."""

    time: str
    exposure: str | None
    outcome: str
    covariates: Sequence[str]
    mediators: Sequence[str] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    """Effects, curves and how they were reached. Every table that it hands out is a copy."""

    _question: Question
    _estimates: Estimates
    _sample: dict[str, Any]
    _diagnostics: dict[str, Any]

    _title: ClassVar[str]
    _effects_heading: ClassVar[str] = "Effects"
    _assumptions: ClassVar[str] = (
        "The effects are causal only if the covariates remove all confounding between exposure, mediators and "
        "outcome, no confounder of mediator and outcome is itself affected by the exposure unless the model "
        "includes it as such, and the models have the right form."
    )

    @property
    def effects(self) -> pd.DataFrame:
        """Single-number effects. An effect that is a curve is given as its average over time."""
        return self._estimates.effect_table.copy()

    @property
    def curves(self) -> pd.DataFrame:
        """Every curve on the default grid, with pointwise intervals and simultaneous bands."""
        return self._estimates.curve_table.copy()

    @property
    def tests(self) -> pd.DataFrame:
        """For every curve, the p-value of its being zero at all times. It agrees with the band."""
        return self._estimates.test_table.copy()

    @property
    def sample(self) -> dict[str, Any]:
        """The subjects and rows used, and under "left_out" each reason for leaving some out."""
        return copy.deepcopy(self._sample)

    @property
    def diagnostics(self) -> dict[str, Any]:
        """What "auto" chose, failed replicates, the seed, and under "notes" any cautions."""
        return copy.deepcopy(self._diagnostics)

    def effect(
        self, name: str, *, scale: str = "link", exposure: Any = None, mediator: Any = None, group: Any = None
    ) -> "pd.Series[Any]":
        """One row of `effects`. Without `mediator`, "indirect" is the sum over the mediators."""
        return self._estimates.effect(Key(name, scale, exposure, mediator, group))

    def curve(
        self,
        name: str,
        *,
        at: ArrayLike | None = None,
        exposure: Any = None,
        mediator: Any = None,
        group: Any = None,
    ) -> pd.DataFrame:
        """One curve, on the default grid or at the times `at`. Its band holds over the whole range."""
        return self._estimates.curve(Key(name, "link", exposure, mediator, group), at)

    def summary(self) -> str:
        return as_text(self._sections())

    def plot(self) -> "Figure":
        from fmcore.results.plots import new_figure

        figure = new_figure()
        self._draw(figure)
        return figure

    def report(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write one self-contained HTML page."""
        path = Path(path).expanduser()
        write_files(path.parent, {path.name: self._report_html()}, overwrite)
        return path

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write each table as CSV, and the report, as the command line does."""
        folder = Path(folder).expanduser()
        contents = {f"{name}.csv": as_csv(table) for name, table in self._tables().items()}
        write_files(folder, contents | {REPORT_NAME: self._report_html()}, overwrite)
        return folder

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return as_html(self._sections(), "sections.html")

    @abstractmethod
    def _draw(self, figure: "Figure") -> None: ...

    @abstractmethod
    def _method(self) -> str:
        """A paragraph on the models, for the report."""

    def _findings(self) -> list[Section]:
        """What a design shows before its effects."""
        return []

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"effects": self._estimates.effect_table, "curves": self._estimates.curve_table}

    @property
    def _is_risk_difference(self) -> bool:
        return self._estimates.link_scale == "difference" and self._diagnostics.get("family") != "poisson"

    def _effect_label(self) -> str:
        kind = "risk difference in" if self._is_risk_difference else "effect on"
        return f"{kind} {self._question.outcome}{self._link_label()}"

    def _link_label(self) -> str:
        is_plain = self._estimates.is_additive
        return "" if is_plain else " (log odds)" if self._diagnostics["link"] == "logit" else " (log scale)"

    def _sections(self) -> list[Section]:
        question, sample = self._question, self._sample
        mediators = ", ".join(question.mediators)
        roles = {
            "Exposure": question.exposure,
            "Mediator": mediators,
            "Outcome": question.outcome,
            "Time": question.time,
        }
        lines = [
            " ".join(f"{role}: {name}." for role, name in roles.items() if name),
            f"Covariates: {', '.join(map(str, question.covariates)) or 'none'}.",
            f"Analysed: {counted(sample['subjects'], 'subject')}, {counted(sample['rows'], 'row')}.",
        ]
        if sample["left_out"]:
            lines.append(f"Left out: {describe_left_out(sample['left_out'])}.")
        sections = [Section(self._title, lines), *self._findings(), self._effects_section()]
        notes = self._diagnostics["notes"]
        return [*sections, Section("Cautions", notes)] if notes else sections

    def _summary_effects(self) -> pd.DataFrame:
        table = self._estimates.effect_table
        return table[table["mediator"].isna()]

    def _interval_line(self) -> str:
        replicates = self._diagnostics["n_boot"] - self._diagnostics["failed_replicates"]
        if replicates < 2:
            return "There are no intervals, as there are no bootstrap replicates."
        kind = self._diagnostics.get("interval", "percentile")
        return f"{100 * self._estimates.level:g}% {kind} intervals from {counted(replicates, 'bootstrap replicate')}."

    def _effects_section(self) -> Section:
        estimates, diagnostics, table = self._estimates, self._diagnostics, self._summary_effects()
        keys = ["effect", *(name for name in Key._fields[1:] if table[name].nunique(dropna=False) > 1)]
        after = [self._interval_line()]
        if self._is_risk_difference:
            after.append("The outcome is binary, and effects are risk differences.")
        elif not estimates.is_additive:
            family = Family(diagnostics["family"], diagnostics["link"])
            after.append(
                f"The link scale is the log of the ratio, here a conditional {family.ratio_name}. Differences are "
                f"in the average {'risk' if family.name == 'binomial' else 'count'}."
            )
        totals = table[
            (table["effect"] == "total") & (table["scale"] == estimates.link_scale) & table["group"].isna()
        ]
        if ((totals["lower"] <= 0) & (totals["upper"] >= 0)).any():
            after.append(
                "The total effect is too near zero to divide by: the proportion mediated is unreliable."
            )
        numbers = table.drop(columns=list(Key._fields)).dropna(axis=1, how="all")
        return Section(self._effects_heading, table=pd.concat([table[keys], numbers], axis=1), after=after)

    def _report_html(self) -> str:
        from matplotlib.figure import Figure

        figure, image = Figure(layout="constrained"), io.BytesIO()
        self._draw(figure)
        figure.savefig(image, format="png", dpi=150)
        seed = self._diagnostics.get("seed")
        closing = [
            Section("Method", [self._method()]),
            Section("Assumptions", [self._assumptions]),
            Section("Software", [f"fmcore {__version__}" + ("." if seed is None else f", seed {seed}.")]),
        ]
        encoded = base64.b64encode(image.getvalue()).decode()
        return as_html(self._sections(), "report.html", title=self._title, figure=encoded, closing=closing)
