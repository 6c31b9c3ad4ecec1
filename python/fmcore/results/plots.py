"""Drawing that the designs share. Imported on first use, as matplotlib is slow to load."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

if TYPE_CHECKING:
    from fmcore.results.result import Result

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#999999"


def plain(text: object, width: int = 44) -> str:
    """Users' text, cut to fit and never read as mathematics."""
    text = str(text)
    return (text if len(text) <= width else text[: width - 1] + "…").replace("$", r"\$")


def label_axes(axes: Axes, title: str, x_label: object, y_label: object) -> None:
    axes.set_title(plain(title), loc="left", fontsize="medium", fontweight="bold")
    axes.set(xlabel=plain(x_label), ylabel=plain(y_label))
    axes.spines[["top", "right"]].set_visible(False)


def draw_curves(axes: Axes, curves: dict[Any, pd.DataFrame], level: float, *, legend: bool) -> None:
    """Each estimate, inside its pointwise interval and its simultaneous band."""
    axes.axhline(0, color=GREY, linewidth=0.8)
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


def draw_effect(axes: Axes, result: "Result", name: str, *, legend: bool) -> None:
    """The curve `name` for every compared level of the exposure."""
    estimates = result._estimates
    levels = dict.fromkeys(key.exposure for key in estimates.curves if key.effect == name)
    draw_curves(
        axes, {level: result.curve(name, exposure=level) for level in levels}, estimates.level, legend=legend
    )
    label_axes(axes, f"{name.capitalize()} effect", result._question.time, result._effect_label())
