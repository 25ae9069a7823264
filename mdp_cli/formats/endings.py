"""Outcomes flagged as the last of an episode, as in Gymnasium."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from mdp_cli.types import Index, Mask


def unused_name(wanted: str, taken: Sequence[str]) -> str:
    names = set(taken)
    return next(name for n in count(1) if (name := wanted if n == 1 else f"{wanted}_{n}") not in names)


def end_episodes(
    states: list[str], terminal: Mask, state: Index, following: Index, pays: Mask, flagged: Mask
) -> tuple[list[str], Mask, Index, list[str]]:
    """The states, which are terminal, and each outcome's next state once nothing follows a flag; and notes.

    A flagged outcome's next state is terminal if nothing happens there. Otherwise that state goes on
    when it is entered in other ways, so the outcome leads to one extra state instead.
    """
    lively = np.zeros(len(states), bool)
    lively[state[pays | (following != state)]] = True
    terminal = terminal.copy()
    terminal[following[flagged & ~lively[following]]] = True
    diverted = flagged & ~terminal[following]
    if not diverted.any():
        return states, terminal, following, []
    sink = unused_name("end", states)
    note = f"Outcomes that end the episode lead to an added terminal state, '{sink}'."
    return [*states, sink], np.append(terminal, True), np.where(diverted, len(states), following), [note]
