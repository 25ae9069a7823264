"""Finding the states or actions of one model among those of another."""

import numpy as np

from mdp_cli.names import Names, NumberedNames
from mdp_cli.types import Index

_FEW = 2_000


def positions_in(known: Names, names: Names) -> Index:
    """For each of `names`, the position of the same name in `known`, or -1."""
    every, every_known = np.arange(len(names)), np.arange(len(known))
    if known is names or (isinstance(known, NumberedNames) and isinstance(names, NumberedNames)):
        return np.where(every < len(known), every, -1)
    ours, theirs = names.columns(every), known.columns(every_known)
    if not ours or list(ours) != list(theirs):
        return known.find_all(names.take(every))
    if all(np.array_equal(ours[variable], theirs[variable]) for variable in ours):
        return every
    if len(names) < _FEW:
        return known.find_all(names.take(every))

    # Many states are matched by their variables, which spares making and parsing a name for each.
    keys = np.zeros(len(known) + len(names), np.int64)
    for variable in ours:
        values = np.concatenate([theirs[variable], ours[variable]])
        codes = np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)[1]
        keys = keys * (codes.max() + 1) + codes
        if keys.max() > 4 * len(keys):
            keys = np.unique(keys, return_inverse=True)[1]
    position = np.full(keys.max() + 1, -1)
    position[keys[: len(known)]] = every_known
    return position[keys[len(known) :]]
