"""Episodes as text and as data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mdp_cli.analysis.episodes import Ending
from mdp_cli.analysis.simulation import CONFIDENCE, NEGLIGIBLE_DISCOUNT, Simulation
from mdp_cli.report.course import MOST_ROWS, course_lines, course_record, largest, rest_line, value_text
from mdp_cli.report.grids import MOST_MAP_ROWS, arrow
from mdp_cli.report.numbers import format_number, format_numbers
from mdp_cli.report.records import action_names
from mdp_cli.report.text import Screen, counted, width_of
from mdp_cli.report.writers import Batch, ByName, batches
from mdp_cli.types import Index

_KINDS = np.array([ending.name.lower() for ending in Ending])


def simulation_record(simulation: Simulation, file: Path | None = None) -> dict[str, Any]:
    model = simulation.result.model
    counts = _ended_in(simulation)
    ends = np.flatnonzero(counts)
    record = course_record(simulation.result, simulation.start, file) | {
        "episodes": len(simulation.returns),
        "seed": simulation.seed,
        "step_limit": simulation.step_limit,
        "exact": simulation.exact,
        "mean": simulation.mean,
        "std": simulation.std,
        "confidence": CONFIDENCE,
        "interval": simulation.interval and list(simulation.interval),
        "quantiles": {f"{share:g}": value for share, value in simulation.quantiles.items()},
        "mean_steps": simulation.steps.mean(),
        **({"mean_time": simulation.times.mean()} if model.settings.continuous else {}),
        "cut_short": simulation.cut_short,
        "endings": dict(
            zip(_KINDS.tolist(), np.bincount(simulation.endings, minlength=len(Ending)), strict=True)
        ),
        "ended_in": ByName(model.states, ends, counts[ends]),
    }
    if simulation.path is not None:
        record["path"] = _step_columns(simulation, np.arange(len(simulation.path.states)))
    return record


def simulation_rows(simulation: Simulation) -> Iterator[Batch]:
    """A row per episode, or per step of a lone one."""
    model = simulation.result.model
    if simulation.path is not None:
        for part in list(batches(np.arange(len(simulation.path.states)))) or [np.arange(0)]:
            yield _step_columns(simulation, part)
        return
    for part in batches(np.arange(len(simulation.returns))):
        yield {
            "episode": part,
            "return": simulation.returns[part],
            "steps": simulation.steps[part],
            **({"time": simulation.times[part]} if model.settings.continuous else {}),
            "ending": _KINDS[simulation.endings[part]].tolist(),
            "state": model.states.take(simulation.last_states[part]),
        }


def _step_columns(simulation: Simulation, steps: Index) -> dict[str, Any]:
    model, path = simulation.result.model, simulation.path
    assert path is not None
    return {
        "step": steps,
        "state": model.states.take(path.states[steps]),
        "action": action_names(model, path.choices[steps], path.states[steps]),
        **({"time": path.times[steps]} if model.settings.continuous else {}),
        "next": model.states.take(path.next[steps]),
        "cost" if model.settings.costs else "reward": path.rewards[steps],
        "sum": path.sums[steps],
    }


def simulation_lines(simulation: Simulation, screen: Screen, everything: bool = False) -> Iterator[str]:
    counts = f"{counted(len(simulation.returns), 'episode')}, seed {simulation.seed}"
    yield from course_lines(simulation.result, simulation.start, screen, counts)
    yield ""
    yield from (_spread_lines if simulation.path is None else _episode_lines)(simulation, screen, everything)


def return_title(simulation: Simulation) -> str:
    settings = simulation.result.model.settings
    if settings.criterion != "average":
        return "cost" if settings.costs and settings.criterion != "reach" else "return"
    return f"{'cost' if settings.costs else 'reward'} per {'unit of time' if settings.continuous else 'step'}"


def _episode_lines(simulation: Simulation, screen: Screen, everything: bool) -> Iterator[str]:
    result, steps = simulation.result, int(simulation.steps[0])
    if result.model.grid is not None and (lines := list(_map_lines(simulation, screen, everything))):
        yield from (*lines, "")
    shown = np.arange(len(simulation.visited) - 1)[: None if everything else MOST_ROWS]
    if len(shown):
        yield from _step_lines(simulation, shown, screen)
        yield from rest_line(len(shown), steps, "first", "step", screen)
        yield ""
    last = result.model.states[simulation.last_states[0]]
    ending = _ending(simulation, Ending(simulation.endings[0]), last)
    is_cut = simulation.endings[0] == Ending.CUT
    yield from screen.wrap(
        f"{ending.capitalize()}." if is_cut else f"After {counted(steps, 'step')}: {ending}."
    )
    exact = f" (expected: {text})" if (text := value_text(result, simulation.start)) else ""
    title = return_title(simulation).capitalize()
    yield f"{title}: {screen.style(format_number(simulation.mean), bold=True)}{exact}"


def _step_lines(simulation: Simulation, steps: Index, screen: Screen) -> Iterator[str]:
    """A last row holds what the last state pays, so that the sums end at the return."""
    model, columns = simulation.result.model, _step_columns(simulation, steps)
    numeric = [title for title, cells in columns.items() if not isinstance(cells, list)]
    texts = columns | {title: format_numbers(columns[title]) for title in numeric}
    *_, amount, total = texts
    if model.settings.criterion == "reach":
        del texts[amount], texts[total]
    elif simulation.closing and len(steps) == simulation.steps[0]:
        last = {"state": texts["next"][-1], "action": "(the end)", amount: format_number(simulation.closing)}
        last[total] = format_number(simulation.mean)
        texts = {title: [*cells, last.get(title, "")] for title, cells in texts.items()}
    return screen.table(texts, numeric)


def _map_lines(simulation: Simulation, screen: Screen, everything: bool) -> Iterator[str]:
    """The map, with the last action taken in each cell on the path, and the final cell in brackets."""
    model, path = simulation.result.model, simulation.path
    assert model.grid is not None and path is not None
    cells = model.grid.cells
    if not everything and (len(cells) > MOST_MAP_ROWS or 3 * cells.shape[1] > screen.width):
        return
    taken = dict(zip(path.states.tolist(), action_names(model, path.choices, path.states), strict=True))
    symbols = [list(map(screen.safe, row)) for row in model.grid.symbols]
    width = max(width_of(symbol) for row in symbols for symbol in row)
    for states, row in zip(cells.tolist(), symbols, strict=True):
        texts = []
        for state, symbol in zip(states, row, strict=True):
            mark = arrow(screen, model.grid.moves[str(taken[state])]) if state in taken else symbol
            is_last = state == simulation.last_states[0]
            text = (f"[{symbol}]" if is_last else f" {mark} ").ljust(width + 2)
            texts.append(screen.style(text, fg="cyan", bold=True) if is_last or state in taken else text)
        yield "".join(texts).rstrip()


def _spread_lines(simulation: Simulation, screen: Screen, everything: bool) -> Iterator[str]:
    model, count = simulation.result.model, len(simulation.returns)
    mean = "undefined" if np.isnan(simulation.mean) else format_number(simulation.mean)
    is_reach = model.settings.criterion == "reach"
    title = "Share that reached the target" if is_reach else f"Mean {return_title(simulation)}"
    line = f"{title}: {screen.style(mean, bold=True)}"
    if simulation.interval is not None:
        low, high = format_numbers(simulation.interval)
        line += f" ({CONFIDENCE:.0%} interval {low} to {high})"
    yield line
    if exact := value_text(simulation.result, simulation.start):
        yield f"Exact value: {exact}"
    if simulation.std is not None and not is_reach:
        yield f"Standard deviation: {format_number(simulation.std)}"
    time = f", mean time: {format_number(simulation.times.mean())}" if model.settings.continuous else ""
    yield from (f"Mean steps: {format_number(simulation.steps.mean())}{time}", "")
    if not is_reach:
        titles = {0: "least", 0.5: "median", 1: "most"}
        quantiles = {titles.get(q, f"{q:.0%}"): [format_number(v)] for q, v in simulation.quantiles.items()}
        yield from (*screen.table(quantiles, numeric=quantiles), "")

    ended_in = _ended_in(simulation)
    ends = np.flatnonzero(ended_in)
    shown = largest(ended_in.astype(float), ends, everything)
    rows = [
        (
            _ending(simulation, Ending.TERMINAL if model.terminal[state] else Ending.STUCK, name),
            ended_in[state],
        )
        for state, name in zip(shown, model.states.take(shown), strict=True)
    ]
    for ending in (Ending.HORIZON, Ending.FADED, Ending.CUT):
        if number := np.count_nonzero(simulation.endings == ending):
            rows.append((_ending(simulation, ending), number))
    numbers = {"episodes": [f"{n:,}" for _, n in rows], "share": [f"{n / count:.1%}" for _, n in rows]}
    yield from screen.table({"ending": [text for text, _ in rows], **numbers}, numbers)
    yield from rest_line(len(shown), len(ends), "likeliest", "last state", screen)


def _ended_in(simulation: Simulation) -> Index:
    """How many episodes came to rest in each state."""
    at_rest = simulation.last_states[simulation.endings <= Ending.STUCK]
    return np.bincount(at_rest, minlength=len(simulation.start))


def _ending(simulation: Simulation, ending: Ending, state: str = "") -> str:
    return {
        Ending.TERMINAL: f"ended in {state}",
        Ending.STUCK: f"stuck in {state}",
        Ending.HORIZON: "reached the horizon",
        Ending.FADED: f"stopped as the discount fell below {NEGLIGIBLE_DISCOUNT:g}",
        Ending.CUT: f"cut short at the limit of {counted(simulation.step_limit, 'step')}",
    }[ending]
