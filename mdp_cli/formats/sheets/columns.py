"""Which column of a CSV file is which, by its heading or its place."""

import re
from collections.abc import Callable

import numpy as np

from mdp_cli.errors import InputError, Location
from mdp_cli.files import FileName
from mdp_cli.formats.cells import Cells, excerpt
from mdp_cli.formats.sheets.sheet import Sheet, fold, read_sheet

Evaluate = Callable[[str], float]

_HEADINGS = {
    "state": "state idstatefrom statefrom fromstate from currentstate source states stateid s",
    "action": "action idaction actions actionid decision a",
    "next_state": "nextstate next idstateto stateto tostate to destination successor newstate nextstateid "
    "stateprime sprime snext nexts target s2 sp",
    "probability": "probability prob transitionprobability probabilities p pr chance",
    "rate": "rate rates transitionrate",
    "reward": "reward rewards payoff r",
    "cost": "cost costs",
    "terminal": "terminal isterminal terminated done",
    "label": "label",
    "idoutcome": "idoutcome",
}
_WALL = "none"  # the reward of a cell that is no state


def read_columns(
    source: FileName, needed: tuple[str, ...], layouts: list[tuple[str, ...]], evaluate: Evaluate | None
) -> tuple[dict[str, Cells], Location, list[Cells]]:
    """The columns by role, where the header is, and the others. With no header, the width picks a layout."""
    synonyms = {role: names.split() for role, names in _HEADINGS.items()}

    def is_header(cells: list[str]) -> bool:
        roles = sum(any(name in cells for name in names) for names in synonyms.values())
        return roles > 1 and not any(cell.isdecimal() for cell in cells[-1:])

    sheet = read_sheet(source, is_header)
    unused = []
    if sheet.header is None:
        columns = _by_position(sheet, layouts)
    else:
        found = {role: sheet.column(*names) for role, names in synonyms.items()}
        columns = {role: cells for role, cells in found.items() if cells is not None}
        if "probability" in columns and "rate" not in needed:
            columns.pop("rate", None)  # some other rate, such as one of interest
        unused = [cells for cells in sheet.columns if cells.what and cells not in columns.values()]
        _refuse_unheaded(sheet)
        _check_headings(columns, needed, [cells.what for cells in unused], sheet.top)
    if not len(sheet):
        raise InputError("there are no rows under the header", sheet.top)
    sheet.columns[0].notation.evaluate = evaluate
    return _without_walls(columns), sheet.top, unused


def _without_walls(columns: dict[str, Cells]) -> dict[str, Cells]:
    rewards = columns.get("reward")
    if rewards is None or rewards.plain is not None or not (walls := rewards.among(_WALL)).any():
        return columns
    rewards.require(~walls | np.any(~walls), "every row has the reward None")
    return {role: cells.take(np.flatnonzero(~walls)) for role, cells in columns.items()}


def _by_position(sheet: Sheet, layouts: list[tuple[str, ...]]) -> dict[str, Cells]:
    columns = sheet.filled_columns()
    for layout in layouts:
        if len(layout) == len(columns) and re.search(rf"\d|{_WALL}", columns[-1][0], re.IGNORECASE):
            return {role: cells.called(role) for role, cells in zip(layout, columns, strict=True)}
    message = f"cannot tell the columns from '{excerpt(', '.join(cells[0] for cells in columns))}'"
    raise InputError(message, sheet.top, f"Give the file a header such as: {','.join(layouts[-1])}")


def _refuse_unheaded(sheet: Sheet) -> None:
    """Digits just past the last heading are what a decimal comma leaves, or a column with no name."""
    last = max(at for at, cells in enumerate(sheet.columns) if cells.what)
    for cells in sheet.columns[last + 1 : last + 2]:
        codes, texts = cells.distinct()
        is_number = np.array([text.isdecimal() for text in texts], bool)[codes]
        hint = "Give its column a heading. If it is the end of a decimal, write that with a point."
        cells.require(~is_number, "'{}' stands under no heading", hint)


def _check_headings(
    columns: dict[str, Cells], needed: tuple[str, ...], unused: list[str], top: Location
) -> None:
    """Refuses a header that lacks a column, or in which one seems to be misspelt."""
    from difflib import get_close_matches

    weight = "rate" if "rate" in needed else "probability"
    absent = [role for role in ("state", "action", "next_state", weight) if role not in columns]
    if "reward" not in columns and "cost" not in columns:
        absent += ["reward", "cost"]
    for role in absent:
        near = [
            name
            for name in unused
            if fold(role) in fold(name) or get_close_matches(fold(name), [fold(role)], cutoff=0.7)
        ]
        if near or role in needed:
            raise no_column(role, near or unused, top)


def no_column(role: str, candidates: list[str], top: Location) -> InputError:
    names = excerpt(" or ".join(f"'{name}'" for name in candidates))
    hint = f"If {names} is that column, rename it. If not, add one." if names else "Add one."
    return InputError(f"no column is headed '{role}'", top, hint)
