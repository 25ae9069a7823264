"""Grid models."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from mdp_cli.errors import Problems, did_you_mean
from mdp_cli.formats.documents.document import Keys, Node
from mdp_cli.formats.documents.header import COST, MODEL_KEYS, PLAIN, REWARD, Header
from mdp_cli.formats.documents.states import SUM_TOLERANCE, StateKeys
from mdp_cli.formats.draft import Draft
from mdp_cli.formats.grids.maps import CellNames, cell_names
from mdp_cli.formats.grids.symbols import Cell, Terrain, read_terrain
from mdp_cli.formats.listing import without_residue
from mdp_cli.model import GridLayout
from mdp_cli.names import ListedNames
from mdp_cli.outcomes import Outcomes, Source
from mdp_cli.types import Floats, Index

Step = tuple[int, int]  # rows down, columns right

GRID_KEYS = Keys(
    *("map", "cells", "reward rewards", "cost costs", "step", "bump", "slip", "moves"),
    hints=dict.fromkeys(MODEL_KEYS.spellings, "It belongs at the top level, outside 'grid'."),
)
GRID_MODEL_KEYS = MODEL_KEYS + Keys(
    "grid",
    hints=dict.fromkeys(GRID_KEYS.spellings, "It belongs inside 'grid', so indent it.")
    | {"actions": "A grid's actions are its 'moves', inside 'grid'."},
)
SLIP_KEYS = Keys("left", "right", "back", "stay")
MOVES: dict[str, Step] = {
    "up": (-1, 0),
    "right": (0, 1),
    "down": (1, 0),
    "left": (0, -1),
    "up-right": (-1, 1),
    "down-right": (1, 1),
    "down-left": (1, -1),
    "up-left": (-1, -1),
    "stay": (0, 0),
}
MOVE_KEYS = Keys(*MOVES)
_TURNS: dict[str, Callable[[int, int], Step]] = {
    "ahead": lambda down, right: (down, right),
    "left": lambda down, right: (-right, down),
    "right": lambda down, right: (right, -down),
    "back": lambda down, right: (-down, -right),
    "stay": lambda down, right: (0, 0),
}


def read_grid(root: Node, header: Header) -> Draft:
    problems = Problems()
    fields = header.without_nulls(root.fields(GRID_MODEL_KEYS, problems), kept=("grid",))
    grid = {"map": fields["grid"]}
    if fields["grid"].is_mapping:
        grid = {
            key: node for key, node in fields["grid"].fields(GRID_KEYS, problems).items() if not node.is_null
        }
    if header.continuous:
        problems.add("a grid moves in discrete time", fields["time"].location, "Use a table or rules.")
    if "map" not in grid:
        problems.add("the grid has no 'map'", fields["grid"].location)
        problems.raise_any()
    amounts, moves, slips = {}, dict(list(MOVES.items())[:4]), {"ahead": 1.0}
    for key in [key for key in (REWARD, COST, "step", "bump") if key in grid]:
        with problems.catching():
            amounts[key] = header.number(grid[key])
    with problems.catching():
        moves = _moves(grid["moves"], header) if "moves" in grid else moves
    with problems.catching():
        slips = _slips(grid["slip"], header) if "slip" in grid else slips
    with problems.catching():
        terrain = read_terrain(grid["map"], grid.get("cells"), header, problems)
    problems.raise_any()

    board = _Board(terrain)
    by_kind = np.split(
        board.states[np.argsort(board.kind, kind="stable")], np.bincount(board.kind).cumsum()[:-1]
    )
    labels = {symbol: states for symbol, states in zip(terrain.cells, by_kind, strict=False) if len(states)}
    keys = StateKeys(fields, header, board.names, labels, problems, cell_names)
    stated = {*amounts, *(key for cell in terrain.cells.values() for key in cell.amounts)}
    with problems.catching():
        kinds = {key if key in (REWARD, COST) else PLAIN for key in stated}
        settings, signs = header.settings_for(kinds, "step, bump, enter and leave")
    problems.raise_any()

    keys.terminal |= board.each(lambda cell: cell.terminal)
    if keys.start is None and (starts := board.each(lambda cell: cell.start)).any():
        keys.start = starts / starts.sum()
    if not settings.has_target:
        keys.target = None
    own = board.each(lambda cell: _own_amount(cell.amounts, signs, np.nan))
    usual = np.where(keys.terminal | keys.overridden(), 0, _own_amount(amounts, signs, 0))
    walks = _Walks(board, moves, slips, amounts)
    return Draft(
        states=board.names,
        actions=ListedNames(list(moves)),
        state_rewards=np.where(np.isnan(own), usual, own) if stated & {REWARD, COST} else None,
        grid=GridLayout(board.state_at, terrain.map.rows, moves),
        source=walks,
        locate=lambda state, action: terrain.map.locate(int(board.names.row[state])),
        notes=tuple(keys.notes),
        **walks.choices(),
        **keys.draft_fields(),
        **header.context(settings),
    )


def _own_amount(amounts: dict[str, float], signs: dict[str, int], otherwise: float) -> float:
    stated = [signs[kind] * amounts[kind] for kind in (REWARD, COST) if kind in amounts]
    return sum(stated) if stated else otherwise


def _moves(node: Node, header: Header) -> dict[str, Step]:
    if not node.is_list:
        if (count := header.number(node)) not in (4, 8):
            raise node.expected("4, 8 or a list of moves")
        return dict(list(MOVES.items())[: int(count)])
    moves: dict[str, Step] = {}
    for element in node.elements():
        if (name := MOVE_KEYS.find(element.text())) is None:
            raise element.error(f"unknown move '{element.text()}'", did_you_mean(element.text(), MOVES))
        if name in moves:
            raise element.error(f"the move '{name}' is listed twice")
        moves[name] = MOVES[name]
    if not moves:
        raise node.error("the list of moves is empty")
    return moves


def _slips(node: Node, header: Header) -> dict[str, float]:
    """The probability of each turn that can happen."""
    if node.is_mapping:
        slips = {turn: header.number(child) for turn, child in node.fields(SLIP_KEYS).items()}
    else:
        slips = dict.fromkeys(("left", "right"), header.number(node) / 2)
    total = sum(slips.values())
    if min(slips.values(), default=0) < 0 or not total <= 1 + SUM_TOLERANCE:
        message = f"the probabilities of slipping must be from 0 to 1, each and in all; they sum to {total:g}"
        raise node.error(message, "What is left over is the probability of moving as intended.")
    ahead = 1 - total if total < 1 - 1e-15 else 0
    return {turn: p / (ahead + total) for turn, p in {"ahead": ahead, **slips}.items() if p}


class _Board:
    """The map as arrays over its states."""

    def __init__(self, terrain: Terrain) -> None:
        self._cells = terrain.cells
        is_open = ~np.array([cell.wall for cell in terrain.cells.values()])[terrain.kinds]
        self.state_at: Index = np.full(is_open.shape, -1, np.int32)
        self.states = np.arange(is_open.sum(), dtype=np.int32)
        self.state_at[is_open] = self.states
        self.names = CellNames(self.state_at)
        self.kind = terrain.kinds[is_open]

    def each(self, read: Callable[[Cell], Any]) -> Any:
        """A property of each state's cell."""
        return np.array([read(cell) for cell in self._cells.values()]).take(self.kind, axis=0)

    def amount(self, key: str) -> Floats:
        """NaN where the cell states none."""
        amounts: Floats = self.each(lambda cell: cell.amounts.get(key, np.nan))
        return amounts

    def lead(self, key: str) -> Index:
        """Where each state sends or jumps to, or -1."""
        some_state = np.zeros(len(self._cells), np.int32)
        some_state[self.kind] = self.states
        by_symbol = dict(zip(self._cells, some_state, strict=True))
        leads: Index = self.each(lambda cell: by_symbol[cell.leads[key].text()] if key in cell.leads else -1)
        return leads


class _Walks(Source):
    """Where a step in each direction leads from each state, and what it pays."""

    def __init__(
        self, board: _Board, moves: dict[str, Step], slips: dict[str, float], amounts: dict[str, float]
    ) -> None:
        steps = [_TURNS[turn](*move) for move in moves.values() for turn in slips]
        directions = list(dict.fromkeys(steps))
        self._direction = np.reshape([directions.index(step) for step in steps], (len(moves), len(slips)))
        self._weights = np.array(list(slips.values()))
        self._next = np.empty((len(board.states), len(directions)), np.int32)
        self._pay = np.empty(self._next.shape)

        send, jump, enter, leave = (
            board.lead("send"),
            board.lead("jump"),
            *map(board.amount, ("enter", "leave")),
        )
        push = board.each(lambda cell: cell.push)
        step = amounts.get("step", 0.0)
        for column, direction in enumerate(directions):
            landed, blocked = _landing(board, direction, push)
            entered = (landed != board.states) & (jump < 0)
            sent = np.where(entered & (send[landed] >= 0), send[landed], landed)
            self._next[:, column] = np.where(jump < 0, sent, jump)
            pay = np.where(entered & ~np.isnan(enter[landed]), enter[landed], step)
            pay[blocked & (jump < 0)] = amounts.get("bump", step)
            self._pay[:, column] = np.where(np.isnan(leave), pay, leave)

    def choices(self) -> dict[str, Any]:
        """Fields of a Draft."""
        count, (actions, turns) = len(self._next), self._direction.shape
        following = self._next.take(self._direction.ravel(), axis=1).ravel()
        offsets = np.arange(0, len(following) + 1, turns, dtype=np.int32 if len(following) < 2**31 else int)
        pay = self._pay.take(self._direction.ravel(), axis=1).reshape(-1, turns)
        amounts = pay[:, 0].copy()
        mixed = np.unique(np.flatnonzero(pay != amounts[:, None]) // turns)
        with np.errstate(invalid="ignore", over="ignore"):  # infinite amounts are reported on compiling
            amounts[mixed] = without_residue(pay[mixed] @ self._weights, abs(pay[mixed]) @ self._weights)
        weights = np.tile(self._weights, count * actions)
        return {
            "owners": np.repeat(np.arange(count, dtype=np.int32), actions),
            "action_ids": None,
            "amounts": amounts,
            "matrix": sparse.csr_array((weights, following, offsets), shape=(count * actions, count)),
        }

    def outcomes(self, states: Index, actions: Index, limit: int | None = None) -> Outcomes:
        at = states[:, None], self._direction[actions]
        offsets = np.arange(len(states) + 1) * len(self._weights)
        weights = np.tile(self._weights, len(states))
        return Outcomes(offsets, self._next[at].ravel(), weights, self._pay[at].ravel())


def _landing(board: _Board, direction: Step, push: Index) -> tuple[Index, Any]:
    """The state in which a move from each state lands, and whether it was blocked."""
    height, width = board.state_at.shape
    down, right = direction[0] + push[:, 0], direction[1] + push[:, 1]
    row, column = board.names.row + down, board.names.column + right
    on_row, on_column = row.clip(0, height - 1), column.clip(0, width - 1)
    landed = board.state_at[on_row, on_column]
    # Wind is stopped at the edge; without it, a move off the map does not happen at all.
    off_map = ((row != on_row) | (column != on_column)) & (push[:, 0] == 0) & (push[:, 1] == 0)
    landed = np.where((landed < 0) | off_map, board.states, landed)
    return landed, (landed == board.states) & ((down != 0) | (right != 0))
