"""The figure of a screen: the evidence above, the effect curves below."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fmcore.designs.screen.result import ScreenResult
from fmcore.results.plots import COLOURS, GREY, draw_effect, label_axes, plain

NAMED = 5


def draw_screen(figure: Figure, result: ScreenResult) -> None:
    figure.set_size_inches(12, 7.5)
    (quantiles, paths, parts), effects = figure.subplots(2, 3)
    table = result.table.dropna(subset="p_max")
    _draw_quantiles(quantiles, table)
    _draw_paths(paths, table)
    _draw_parts(parts, result)
    for axes, name in zip(effects, ("indirect", "direct", "total"), strict=True):
        draw_effect(axes, result, name, legend=name == "indirect")
        if axes is not effects[0]:
            axes.sharey(effects[0])
    effects[0].autoscale()


def _strength(p_values: Any) -> Any:
    return -np.log10(np.maximum(p_values, 1e-300))


def _draw_quantiles(axes: Axes, table: pd.DataFrame) -> None:
    expected = _strength((np.arange(len(table)) + 0.5) / len(table))
    axes.plot([0, expected[0]], [0, expected[0]], color=GREY, linewidth=0.8)
    for column, colour, label in zip(
        ("p_alpha", "p_beta"), COLOURS, ("exposure to mediator (α)", "mediator to outcome (β)"), strict=False
    ):
        observed = _strength(np.sort(table[column].to_numpy()))
        axes.plot(expected, observed, ".", color=colour, markersize=4, label=label, rasterized=True)
    label_axes(axes, "Q-Q plot", "expected −log₁₀ p", "observed −log₁₀ p")
    axes.legend(frameon=False, fontsize="small", loc="upper left")


def _draw_paths(axes: Axes, table: pd.DataFrame) -> None:
    tiers: list[tuple[str, Any, dict[str, Any]]] = [
        ("not selected", ~table["selected"], {"color": GREY, "markersize": 2, "rasterized": True}),
        (
            "candidate",
            table["selected"] & ~table["selected_joint"],
            {"color": COLOURS[0], "fillstyle": "none"},
        ),
        ("matters given the others", table["selected_joint"], {"color": COLOURS[1]}),
    ]
    for label, members, style in tiers:
        if members.any():
            points = _strength(table.loc[members, ["p_alpha", "p_beta"]].to_numpy())
            axes.plot(*points.T, "o", label=label, **style)
    label_axes(axes, "Both paths", "−log₁₀ p, exposure to mediator", "−log₁₀ p, mediator to outcome")
    axes.legend(frameon=False, fontsize="small", loc="best")


def _draw_parts(axes: Axes, result: ScreenResult) -> None:
    names, level = result.selected[:NAMED], result.effects["exposure"].iloc[0]
    lines = []
    for name, colour in zip(names, COLOURS, strict=False):
        curve = result.curve("indirect", exposure=level, mediator=name)
        lines += axes.plot(
            curve["time"], curve["estimate"], color=colour, marker="o" if len(curve) == 1 else ""
        )
    title = "Indirect effect by mediator" + (f" (top {NAMED})" if len(result.selected) > NAMED else "")
    if result.effects["exposure"].nunique() > 1:
        title += f": {level}"
    label_axes(axes, title, result._question.time, result._effect_label())
    axes.axhline(0, color=GREY, linewidth=0.8)
    if names:
        axes.legend(lines, [plain(name, 28) for name in names], frameon=False, fontsize="small")
    else:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.6, "No mediator was selected", ha="center", transform=axes.transAxes)
