"""The figures of dynamic mediation."""

from itertools import cycle

from matplotlib.figure import Figure

from fmcore.designs.dynamic.result import DynamicResult
from fmcore.results.plots import COLOURS, GREY, draw_curves, label_axes, panels

EFFECTS = ("indirect", "direct", "total")


def draw_classes(figure: Figure, result: DynamicResult) -> None:
    levels = list(dict.fromkeys(key.exposure for key in result._estimates.curves if key.effect == "total"))
    sizes = result.classes.loc["share"]
    groups = {f"class {group} ({sizes[group]:.0%})": group for group in result._occupied()}
    cells = [(level, name) for level in levels for name in EFFECTS]
    for axes, (level, name) in zip(panels(figure, len(cells)), cells, strict=True):
        curves = {label: result.curve(name, exposure=level, group=group) for label, group in groups.items()}
        draw_curves(axes, curves, result._estimates.level, legend=name == EFFECTS[0])
        title = f"{name.capitalize()} effect" + (f": {level}" if len(levels) > 1 else "")
        label_axes(axes, title, result._question.time, result._effect_label())


def draw_traces(figure: Figure, result: DynamicResult) -> None:
    curves, shape = result._posterior_curves(), result._log_likelihood.shape
    traces = {"Log-likelihood": result._log_likelihood}
    for key, curve in curves.items():
        if key.effect in EFFECTS[:2] and key.mediator is None and key.group in result._occupied():
            traces.setdefault(
                f"Average {key.effect} effect, class {key.group}", curve.averages().reshape(shape)
            )
    for axes, (title, chains) in zip(panels(figure, len(traces)), traces.items(), strict=True):
        for chain, colour in zip(chains, cycle(COLOURS)):
            axes.plot(chain, color=colour, linewidth=0.4, alpha=0.7, rasterized=True)
        label_axes(axes, title, "draw", "")


def draw_checks(figure: Figure, result: DynamicResult) -> None:
    checks = result._discrepancies
    for axes, (name, (observed, replicated)) in zip(panels(figure, len(checks)), checks.items(), strict=True):
        axes.plot(observed, replicated, ".", color=COLOURS[0], markersize=2, alpha=0.4, rasterized=True)
        axes.axline((observed.mean(), observed.mean()), slope=1, color=GREY, linewidth=0.8)
        label_axes(
            axes,
            f"p = {result.predictive_checks[name]:.2f} for {name}",
            "χ² of the data",
            "χ² of a replicate",
        )
