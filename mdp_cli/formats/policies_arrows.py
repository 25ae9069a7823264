"""A grid's policy, drawn as a map of arrows."""

from itertools import chain

import numpy as np

from mdp_cli.errors import MOST_PROBLEMS, Problems
from mdp_cli.formats.document import Node
from mdp_cli.formats.grid_map import read_map
from mdp_cli.formats.policies_binding import Decisions
from mdp_cli.formats.table_columns import distinct
from mdp_cli.model import GridLayout, Model

_DRAWN_AS = {
    "up": "↑ ^ U u ⬆",
    "right": "→ > R r ➡",
    "down": "↓ v V D d ⬇",
    "left": "← < L l ⬅",
    "up-right": "↗ UR",
    "down-right": "↘ DR",
    "down-left": "↙ DL",
    "up-left": "↖ UL",
    "stay": "• · o",
}
ARROWS = {symbol: move for move, symbols in _DRAWN_AS.items() for symbol in (move, *symbols.split())}
_LEFT_OUT = "."


def read_arrows(node: Node, grid: GridLayout, model: Model) -> Decisions:
    drawn = read_map(node, ARROWS)
    height, width = grid.cells.shape
    if (len(drawn.rows), len(drawn.rows[0])) != (height, width):
        found = f"{len(drawn.rows)} rows of {len(drawn.rows[0])}"
        hint = "Walls and terminal cells need a symbol too. Any will do."
        raise node.error(f"the policy has {found} cells, but the grid has {height} rows of {width}", hint)
    codes, symbols = distinct(chain.from_iterable(drawn.rows))
    places = np.flatnonzero((grid.cells >= 0) & ~model.terminal[grid.cells])
    states, codes = grid.cells.ravel()[places], codes[places]
    moves = np.array([ARROWS.get(symbol) for symbol in symbols], object)

    def cell(at: int) -> Node:
        return Node.at(moves[codes[at]], drawn.locate(int(places[at]) // width))

    problems = Problems()
    is_unknown = np.array([symbol not in ARROWS and symbol != _LEFT_OUT for symbol in symbols])
    for at in np.flatnonzero(is_unknown[codes])[:MOST_PROBLEMS].tolist():
        message = f"'{symbols[codes[at]]}' in state '{model.states[states[at]]}' is not an arrow"
        problems.add(message, cell(at).location, "Use ↑ → ↓ ←, or ^ > v <, or U R D L.")
    problems.raise_any()
    return Decisions(states, moves[codes].tolist(), cell, node)
