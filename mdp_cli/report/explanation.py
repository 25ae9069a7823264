"""An explanation as text."""

from collections.abc import Iterator

import numpy as np

from mdp_cli.analysis.explanation import ActionSum, Explanation, StateSums
from mdp_cli.report.course import heading_lines
from mdp_cli.report.formulas import Formulas, Notation
from mdp_cli.report.numbers import format_numbers
from mdp_cli.report.text import GAP, Screen, counted, width_of

_MOST_DETAILED, _MOST_LISTED, _MOST_OUTCOMES = 4, 8, 8


def explanation_lines(explanation: Explanation, screen: Screen, everything: bool = False) -> Iterator[str]:
    notation = Notation(
        times=screen.symbol("×", "*"),
        gamma=screen.symbol("γ", "gamma "),
        rho=screen.symbol("ρ", "rho "),
        name=screen.safe,
    )
    formulas = Formulas(explanation, notation)
    yield from heading_lines(explanation.result, screen)
    if explanation.states:
        yield from screen.wrap(formulas.legend())
    for sums in explanation.states:
        yield ""
        yield from _state_lines(formulas, sums, screen, everything)
    if explanation.equations is not None:
        yield ""
        yield from screen.wrap(formulas.system_legend())
        yield ""
        yield from (_matrix_lines if explanation.shows_matrix else _equation_lines)(formulas, screen)


def _state_lines(formulas: Formulas, sums: StateSums, screen: Screen, everything: bool) -> Iterator[str]:
    yield screen.style(screen.safe(formulas.heading(sums)), bold=True)
    shown = len(sums.actions) if everything else _MOST_DETAILED
    detailed = [action for at, action in enumerate(sums.actions) if at < shown or action.share]
    others = [action for action in sums.actions if action not in detailed]
    cells = []
    for action in detailed:
        rows = formulas.rows(action, sums, None if everything else _MOST_OUTCOMES)
        if len(rows) != 1:
            rows.append(("sum", "", formulas.total(action)))
        if action.next_gain is not None:
            rows.append(("next gain", "", formulas.value(action.next_gain)))
        cells += [("" if at else action.action, *row) for at, row in enumerate(rows)]
    if cells:
        actions, targets, products, amounts = zip(*cells, strict=True)
        columns = [
            screen.column("action", actions),
            screen.column("next", targets),
            screen.column("", products),
        ]
        for line in screen.joined([*columns, screen.column("adds", amounts, numeric=True)]):
            yield GAP + line
    if others:
        yield from (GAP + line for line in screen.wrap(_others(formulas, others)))
    if sums.actions:
        yield from (GAP + screen.style(line, fg="green") for line in screen.wrap(formulas.verdict(sums)))


def _others(formulas: Formulas, others: list[ActionSum]) -> str:
    listed = ", ".join(f"{action.action} {formulas.total(action)}" for action in others[:_MOST_LISTED])
    more = f", and {counted(len(others) - _MOST_LISTED, 'other')}" if len(others) > _MOST_LISTED else ""
    return f"Then {listed}{more}. --all shows every sum."


def _equation_lines(formulas: Formulas, screen: Screen) -> Iterator[str]:
    sides = list(formulas.equations())
    lefts = screen.column("", [side.left for side in sides])[1:]
    actions = screen.column("", [side.action for side in sides])[1:]
    for left, action, side in zip(lefts, actions, sides, strict=True):
        line = f"{action}{GAP}{left} ="
        indent = " " * min(width_of(line), screen.width // 3)
        for at, piece in enumerate(
            [*side.terms, *([f"= {side.total}"] if side.terms != [side.total] else [])]
        ):
            if at and width_of(line) + width_of(piece) >= screen.width:
                yield line
                line = indent
            line += f" {piece}"
        yield line


def _matrix_lines(formulas: Formulas, screen: Screen) -> Iterator[str]:
    explanation = formulas.explanation
    assert explanation.matrix is not None and explanation.equations is not None
    system, count = explanation.equations, len(explanation.matrix)

    def block(*columns: list[str], numeric: bool = True) -> list[str]:
        padded = [screen.column("", column, numeric)[1:] for column in columns]
        edges = ["[]"] * count if count == 1 or not screen.unicode else ["⎡⎤", *["⎢⎥"] * (count - 2), "⎣⎦"]
        rows = map(GAP.join, zip(*padded, strict=True))
        return [f"{left} {row} {right}" for (left, right), row in zip(edges, rows, strict=True)]

    def sign(text: str) -> list[str]:
        return [text if row == (count - 1) // 2 else " " * len(text) for row in range(count)]

    square = block(*(format_numbers(column) for column in np.transpose(explanation.matrix)))
    unknowns = block([formulas.unknown(state) for state in system.states], numeric=False)
    constants, solution = block(formulas.constants()), block(formulas.values(system.values))
    if explanation.stage is None:
        parts = [square, unknowns, sign("="), constants]
    else:
        following = block(formulas.values(system.next_values))
        parts = [unknowns, sign("="), constants, sign(f"+ {system.discount:g}"), square, following]
    for layout in (parts, [unknowns, sign("="), solution]):
        yield from (" ".join(row).rstrip() for row in zip(*layout, strict=True))
        if layout is parts:
            yield from ("", "The solution:", "")
