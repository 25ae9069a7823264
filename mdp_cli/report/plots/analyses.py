"""Pictures of episodes, long-run behaviour and sweeps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mdp_cli.analysis.behaviour import Behaviour
from mdp_cli.analysis.simulation import Simulation
from mdp_cli.analysis.sweep_points import Sweep
from mdp_cli.errors import InputError
from mdp_cli.report.numbers import format_numbers
from mdp_cli.report.plots import canvas
from mdp_cli.report.plots.canvas import Axis, label
from mdp_cli.report.plots.grids import GridPicture
from mdp_cli.report.plots.layouts import Layout, Panel, draw_line, draw_map
from mdp_cli.report.plots.results import value_title
from mdp_cli.report.sweep import subject_of
from mdp_cli.report.text import counted
from mdp_cli.report.variables import axis_of
from mdp_cli.types import Floats, Index

_MOST_BINS, _MOST_VARIABLES, _MOST_LINES, _MOST_MARKED = 60, 3, 6, 40


def analysis_figure(subject: Any, states: Index | None) -> Figure:
    match subject:
        case Behaviour():
            return _behaviour_figure(subject, states)
        case Simulation():
            return _returns_figure(subject) if subject.path is None else _episode_figure(subject)
        case Sweep():
            return _sweep_figure(subject) if min(subject.shape[1:], default=1) == 1 else _grid_figure(subject)
    hint = "Give what solve, evaluate, simulate, analyze or sweep returns."
    raise InputError(f"there is no picture of a {type(subject).__name__}", hint=hint)


def _behaviour_figure(behaviour: Behaviour, states: Index | None) -> Figure:
    model = behaviour.result.model
    if behaviour.endings.sizes.any() or not behaviour.settling_steps:
        title, numbers, bound = "long-run share", behaviour.shares, behaviour.error_bound
    else:
        title = "expected time" if model.settings.continuous else "expected visits"
        numbers, bound = behaviour.visits, behaviour.visits_bound
    heading = model.name or "", f"{title} of each state"
    if model.grid is not None and states is None:
        picture = GridPicture(model, model.grid)
        figure = canvas.new_figure(*picture.size, *heading)
        picture.draw_numbers(figure.subplots(), numbers, title, max(bound, 1e-5 * numbers.max()))
        return figure
    layout = Layout(model, np.arange(len(numbers)) if states is None else states)
    panel = Panel(title, numbers[layout.states], bound=bound)
    figure = canvas.new_figure(*layout.size(1), *heading)
    if layout.is_bars:
        layout.draw_bars(figure.subplots(), panel)
    else:
        layout.draw(figure, [panel])
    return figure


def _episode_figure(simulation: Simulation) -> Figure:
    result, path, visited = simulation.result, simulation.path, simulation.visited
    model = result.model
    assert path is not None
    steps = counted(int(simulation.steps[0]), "step")
    heading = model.name or "", f"one episode of {steps}, return {simulation.mean:.4g}"
    if model.grid is not None:
        picture = GridPicture(model, model.grid)
        figure = canvas.new_figure(*picture.size, *heading)
        axes = figure.subplots()
        picture.draw_numbers(axes, result.values, value_title(model), None)
        picture.draw_path(axes, visited)
        return figure

    panels = []
    for name, values in list(model.states.columns(visited).items())[:_MOST_VARIABLES]:
        points, places = axis_of(values)
        panels.append(Panel(name, places, points) if isinstance(points[0], str) else Panel(name, values))
    if not panels:
        distinct, places = np.unique(visited, return_inverse=True)
        panels.append(Panel("state", places, model.states.take(distinct)))
    if model.settings.criterion != "reach":
        panels.append(Panel("sum so far", np.append(0, path.sums)))
    figure = canvas.new_figure(7.5, 1.2 + 1.9 * len(panels), *heading)
    stack = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    x = np.append(0, path.times) if model.settings.continuous else np.arange(len(visited))
    for axes, panel in zip(stack, panels, strict=True):
        draw_line(axes, x, panel, "steps-post")
    stack[-1].set_xlabel("time" if model.settings.continuous else "step")
    figure.align_ylabels(stack)
    return figure


def _returns_figure(simulation: Simulation) -> Figure:
    returns, count = simulation.returns, len(simulation.returns)
    finite = returns[np.isfinite(returns)]
    remarks = [f"returns of {counted(count, 'episode')}"]
    remarks += [f"{count - len(finite):,} infinite ones not shown"] if len(finite) < count else []
    if simulation.cut_short and simulation.result.model.settings.criterion != "average":
        remarks.append(f"{simulation.cut_short:,} cut short")
    figure = canvas.new_figure(7.5, 3.8, simulation.result.model.name or "", "; ".join(remarks))
    axes = figure.subplots()
    if len(finite):
        numbers, edges = np.histogram(finite, _bins(finite))
        axes.stairs(numbers / count, edges, fill=True, color=canvas.COLOURS[4])
    lines, names = [], []
    for name, value, style in (("mean", simulation.mean, "-"), ("exact value", simulation.exact, "--")):
        if value is not None and np.isfinite(value):
            lines.append(axes.axvline(value, color="black" if style == "--" else canvas.RED, linestyle=style))
            names.append(f"{name} {value:.5g}")
    if simulation.interval is not None:
        lines.append(axes.axvspan(*simulation.interval, color=canvas.RED, alpha=0.2, linewidth=0))
        names.append("95% interval")
    canvas.key(axes, lines, names)
    axes.set(xlabel="return", ylabel="share of episodes")
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return figure


def _bins(values: Floats) -> Floats:
    """Whole numbers get bins of a whole width, or some bins would hold more of them than others."""
    low, high = float(values.min()), float(values.max())
    if high - low <= 1e-9 * abs(high):
        return low + np.linspace(-0.5, 0.5, 22) * (abs(low) or 1)
    count = int(np.clip(len(values) ** 0.5, 10, _MOST_BINS))
    if high - low > count / 2 and np.all(values == np.rint(values)) and max(-low, high) < 1e12:
        width = np.ceil((high - low + 1) / count)
        return np.arange(low - 0.5, high + width, width)
    return np.linspace(low, high, count + 1)


def _sweep_figure(sweep: Sweep) -> Figure:
    name, points = next(iter(sweep.varied)), sweep.points
    x = np.array([point.settings[name] for point in points])
    order = np.argsort(x, kind="stable")
    changed = np.array([len(point.changes.states) if point.changes else 0 for point in points])
    shows_changes = bool(changed.any())
    figure = canvas.new_figure(7.5, 5 if shows_changes else 3.8, sweep.model.name or "")
    stack = figure.subplots(
        1 + shows_changes, sharex=True, squeeze=False, height_ratios=[3, 1][: 1 + shows_changes]
    )
    axes, states = stack[0, 0], sweep.watched[:_MOST_LINES]
    series = {state: np.array([point.values.get(state, np.nan) for point in points]) for state in states}
    lines, names = [], []
    for at, (state, values) in enumerate((series or {"": sweep.values.ravel()[: len(x)]}).items()):
        marker = "osD^vP"[at] if len(x) <= canvas.MOST_MARKERS else ""
        line = canvas.curve(axes, x[order], values[order], canvas.COLOURS[at], marker=marker)
        canvas.mark_infinities(axes, x, values)
        if len(series) > 1:
            lines, names = [*lines, line], [*names, label(state)]
    if not all(np.isfinite(point.value) for point in points):
        legend = axes.get_legend()
        lines += legend.legend_handles if legend else []
        names += [text.get_text() for text in legend.texts] if legend else []
    if sweep.evaluates and (best := sweep.best) is not None and np.isfinite(best.value):
        lines += axes.plot(best.settings[name], best.value, "*", color=canvas.RED, markersize=13)
        names.append(f"best: {format_numbers([best.value], best.error_bound, 5)[0]}")
    if shows_changes:
        between, counts = ((x[1:] + x[:-1]) / 2)[changed[1:] > 0], changed[changed > 0]
        if len(between) <= _MOST_MARKED:
            edges = axes.get_xaxis_transform()
            lines.append(
                axes.vlines(between, 0, 1, canvas.RED, ":", linewidth=1, transform=edges, zorder=1.6)
            )
            names.append("the policy changes")
        _draw_counts(stack[1, 0], between, counts)
    canvas.key(axes, lines, names)
    axes.set_ylabel(value_title(sweep.model) if len(series) > 1 else label(subject_of(sweep), 40))
    stack[-1, 0].set_xlabel(label(name))
    figure.align_ylabels(stack[:, 0])
    return figure


def _draw_counts(axes: Axes, x: Floats, counts: Index) -> None:
    axes.vlines(x, 0, counts, canvas.RED, linewidth=3 if len(x) <= _MOST_MARKED else 1)
    axes.set(ylabel="states that\nchange action", ylim=(0, None))
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))


def _grid_figure(sweep: Sweep) -> Figure:
    rows, columns = np.indices(sweep.shape).reshape(2, -1)
    up, across = (Axis(*varied, at) for varied, at in zip(sweep.varied.items(), (rows, columns), strict=True))
    figure = canvas.new_figure(6.5, 4.8, sweep.model.name or "")
    axes, bound = figure.subplots(), max(point.error_bound for point in sweep.points)
    marks = draw_map(axes, across, up, Panel(subject_of(sweep), sweep.values.ravel(), bound=bound))
    axes.autoscale(False)
    if sweep.evaluates and (best := sweep.best) is not None:
        row, column = divmod(sweep.points.index(best), sweep.shape[1])
        x, y = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
        marks += axes.plot(column + x, row + y, color=canvas.RED, linewidth=2.5, label="best", clip_on=False)
    elif changed := [
        at for at, p in enumerate(sweep.points) if columns[at] and p.changes and len(p.changes.states)
    ]:
        text = f"the policy changes with {label(across.name)}"
        marks.append(
            axes.vlines(columns[changed] - 0.5, rows[changed] - 0.5, rows[changed] + 0.5, "black", label=text)
        )
    canvas.key(axes, marks, [mark.get_label() for mark in marks])
    return figure
