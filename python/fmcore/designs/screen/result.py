"""What a screen returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from fmcore.errors import counted
from fmcore.results.result import Result
from fmcore.results.sections import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUMMARY_ROWS = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScreenResult(Result):
    """The shared result, with the table of mediators and the two tiers of selection."""

    _table: pd.DataFrame
    _selected: tuple[Any, ...]

    _title = "Mediator screen"
    _effects_heading = "Effects averaged over time, given the selection"

    @property
    def table(self) -> pd.DataFrame:
        """One row per mediator, in input order."""
        return self._table.copy()

    @property
    def selected(self) -> list[Any]:
        """The candidates, `selected_joint` first and then by strength. Some may be only bystanders."""
        return list(self._selected)

    @property
    def selected_joint(self) -> list[Any]:
        """The candidates that still matter given the others."""
        return [name for name in self._selected if self._table.at[name, "selected_joint"]]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return super()._tables() | {"mediators": self._table.reset_index()}

    def _findings(self) -> list[Section]:
        table, sample, settings = self._table, self._sample, self._diagnostics
        tested = sample["mediators"] - sample["mediators_not_tested"]
        lines = [f"{counted(tested, 'mediator')} tested, at a false discovery rate of {settings['fdr']:g}."]
        if self._selected:
            chosen = table.loc[self.selected]
            lines += [
                f"Candidates (selected): {len(chosen):,}, in {counted(chosen['signal'].nunique(), 'signal')}.",
                f"Still matter given the others (selected_joint): {chosen['selected_joint'].sum():,}.",
            ]
            columns = ["p_alpha", "p_beta", "q_value", "signal", "p_joint", "selected_joint"]
        else:
            lines.append(
                "None was selected, so the indirect effect is zero by construction, which does not show that "
                "there is no mediation. The closest were:"
            )
            chosen, columns = (
                table.dropna(subset="p_max").nsmallest(3, "p_max"),
                ["p_alpha", "p_beta", "q_value"],
            )
        if sample["mediators_not_tested"]:
            lines.insert(1, f"{sample['mediators_not_tested']:,} more could not be tested: see their `note`.")
        shown = chosen.head(SUMMARY_ROWS)
        columns = [name for name in table.columns if name.partition("[")[0] == "alpha"] + columns
        after = []
        if len(chosen) > len(shown):
            after.append(f"... and {len(chosen) - len(shown):,} more in the table of mediators.")
        if shown["note"].str.contains("upper bound").any():
            after.append("A p_beta that no permutation reached is an upper bound: see `note`.")
        if sample["mediator_values_filled"]:
            after.append(
                f"{counted(sample['mediator_values_filled'], 'gap')} in them were filled for the joint fit."
            )
        return [Section("Mediators", lines, shown[columns].reset_index(), after)]

    def _method(self) -> str:
        settings = self._diagnostics
        tests = {
            "score": "a heteroskedasticity-robust (HC2) test, and its effect on the outcome curve by a "
            "studentised permutation score test",
            "f": "a z test, and its effect on the outcome curve by a permutation F test",
        }
        transform = f"Mediators were {settings['transform']}-transformed. " if settings["transform"] else ""
        return (
            "The outcome followed a varying-coefficient model (Ren, Yang, Xiao, Xue and Huang, arXiv:2506.07953) "
            f"with B-splines of degree {settings['spline_degree']}, {counted(settings['knots'], 'interior knot')} "
            f"and the {settings['correlation']} working correlation. {transform}The exposure's effect on each "
            f"mediator was assessed by {tests[settings['test']]}, with up to {settings['max_permutations']:,} "
            f"permutations. The false discovery rate was estimated by the {settings['fdr_method']!r} method."
        )

    def _draw(self, figure: "Figure") -> None:
        from fmcore.designs.screen.plots import draw_screen

        draw_screen(figure, self)
