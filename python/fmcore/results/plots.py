"""Drawing that the designs share. Imported on first use, as matplotlib is slow to load."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

if TYPE_CHECKING:
    from fmcore.results.result import Result

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#999999"


def new_figure() -> Figure:
    """One that `pyplot.show` and notebooks will display."""
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained")


def panels(figure: Figure, count: int) -> list[Axes]:
    columns = min(count, 3)
    rows = -(-count // columns)
    figure.set_size_inches(4 * columns + 0.5, 3.4 * rows)
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def plain(text: object, width: int = 44) -> str:
    """Users' text, cut to fit and never read as mathematics."""
    text = str(text)
    return (text if len(text) <= width else text[: width - 1] + "…").replace("$", r"\$")


def label_axes(axes: Axes, title: str, x_label: object, y_label: object) -> None:
    axes.set_title(plain(title), loc="left", fontsize="medium", fontweight="bold")
    axes.set(xlabel=plain(x_label), ylabel=plain(y_label))
    axes.spines[["top", "right"]].set_visible(False)


def draw_curves(
    axes: Axes, curves: dict[Any, pd.DataFrame], level: float, *, legend: bool, null: float | None = 0.0
) -> None:
    """Each estimate, inside its pointwise interval and its simultaneous band."""
    if null is not None:
        axes.axhline(null, color=GREY, linewidth=0.8)
    handles: list[Line2D | Patch] = []
    has_intervals = False
    for curve, colour in zip(curves.values(), cycle(COLOURS)):
        time = curve["time"]
        handles += axes.plot(time, curve["estimate"], color=colour, marker="o" if len(time) == 1 else "")
        if curve["lower"].notna().any():
            has_intervals = True
            axes.fill_between(time, curve["band_lower"], curve["band_upper"], color=colour, alpha=0.12, lw=0)
            axes.fill_between(time, curve["lower"], curve["upper"], color=colour, alpha=0.22, lw=0)
            if len(time) == 1:
                axes.vlines(time, curve["lower"], curve["upper"], color=colour)
    labels = [plain(label, 28) for label in curves]
    if len(curves) == 1:
        handles, labels = [], []
    if has_intervals:
        shade = COLOURS[0] if len(curves) == 1 else GREY
        handles += [Patch(color=shade, alpha=0.34, lw=0), Patch(color=shade, alpha=0.12, lw=0)]
        labels += [f"{100 * level:g}% pointwise", f"{100 * level:g}% simultaneous"]
    if legend and handles:
        axes.legend(handles, labels, frameon=False, fontsize="small")


def draw_effect(
    axes: Axes,
    result: "Result",
    name: str,
    *,
    legend: bool,
    mediator: Any = None,
    title: str | None = None,
    label: str | None = None,
) -> None:
    """The curve `name` for every compared level of the exposure."""
    estimates = result._estimates
    levels = dict.fromkeys(key.exposure for key in estimates.curves if key.effect == name)
    curves = {level: result.curve(name, exposure=level, mediator=mediator) for level in levels}
    draw_curves(axes, curves, estimates.level, legend=legend)
    label_axes(
        axes, title or f"{name.capitalize()} effect", result._question.time, label or result._effect_label()
    )


def draw_intervals(axes: Axes, effects: pd.DataFrame, label: str) -> None:
    """Rows of an effects table, from the top down."""
    names = effects["effect"] + effects["mediator"].map(
        lambda name: "" if pd.isna(name) else f" through {name}"
    )
    if effects["exposure"].nunique() > 1:
        names = effects["exposure"].astype(str) + ": " + names
    places = range(len(effects))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(places, effects["lower"], effects["upper"], color=COLOURS[0])
    axes.plot(effects["estimate"], places, "o", color=COLOURS[0])
    axes.set_yticks(places, [plain(name) for name in names])
    axes.set_ylim(len(effects) - 0.5, -0.5)
    label_axes(axes, "Effects", label, "")
