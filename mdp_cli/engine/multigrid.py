"""Approximate inverses of a System: an incomplete factorisation, alone or over ever coarser systems."""

import numpy as np

from mdp_cli.engine.jit import kernel
from mdp_cli.engine.systems import Entries, Groups, System
from mdp_cli.types import Floats, Index

_COARSEST = 100
_LONG_ROW = 16
_LARGEST_GROUP = 4


class Smoother:
    """(D - L) D⁻¹ (D - U), with D chosen to match the system's diagonal. Exact on a triangle or a path."""

    def __init__(self, system: System) -> None:
        self._entries = system.entries
        self._middles, self._inverse = np.empty(len(system), np.uint32), np.empty(len(system))
        _factor(system.entries, system.leak, self._middles, self._inverse, work=system.size)

    def __call__(self, b: Floats) -> Floats:
        x = np.empty(len(b))
        _substitute(self._entries, self._middles, self._inverse, b, x, work=len(b) + len(self._entries[2]))
        return x


class Multigrid:
    """A W-cycle over pairwise aggregation. `groups` is filled on first use and suits similar systems too."""

    def __init__(self, system: System, groups: list[Groups]) -> None:
        self._systems, self._groups = [system], groups
        is_new = not groups
        while len(system) > _COARSEST:
            level = len(self._systems) - 1
            if is_new and (grouping := _aggregate(system, pairings=2 if level else 3)):
                groups.append(grouping)
            if level == len(groups):
                break
            system = system.lumped(groups[level])
            self._systems.append(system)
        self._smoothers = [Smoother(each) for each in self._systems]
        self._inverse = _dense_inverse(system) if len(system) <= _COARSEST else None

    def __call__(self, b: Floats, level: int = 0) -> Floats:
        if level == len(self._groups):
            return self._smoothers[level](b) if self._inverse is None else self._inverse @ b
        labels, coarse = self._groups[level].labels.view(np.int32), self._systems[level + 1]
        coarse_b = np.zeros(len(coarse))
        _restrict(labels.view(np.uint32), b, coarse_b)
        correction = self(coarse_b, level + 1)
        if level + 1 < len(self._groups) and 2.5 * coarse.size < self._systems[level].size:
            correction += self(coarse.residual(coarse_b, correction), level + 1)
        x: Floats = correction.take(labels)
        x += self._smoothers[level](self._systems[level].residual(b, x))
        return x


def _dense_inverse(system: System) -> Floats | None:
    try:
        return np.asarray(np.linalg.inv(np.diag(system.diagonal) - system.weights.toarray()), float)
    except np.linalg.LinAlgError:
        return None


def _aggregate(system: System, pairings: int) -> Groups | None:
    """Groups of strongly linked unknowns, or None if there are too few such links to gain from."""
    labels, lumped = np.arange(len(system), dtype=np.int32), system
    for pairing in range(pairings):
        pairs = np.full(len(lumped), -1, np.int32)
        _pair(lumped.entries, lumped.leak, pairs, work=2 * lumped.size)
        labels = pairs.take(labels)
        if pairing + 1 < pairings:
            lumped = lumped.lumped(Groups.of(pairs))
    return Groups.of(labels) if labels.max() < 0.7 * len(system) else None


@kernel
def _factor(entries: Entries, leak: Floats, middles: Index, inverse: Floats) -> None:
    indptr, indices, weights = entries
    kept = np.empty(len(leak))  # the pivot less the row's upper weights, so that a path needs no subtraction
    for row in range(len(leak)):
        rest, upper, middle = leak[row], 0.0, indptr[row]
        for entry in range(indptr[row], indptr[row + 1]):
            other = indices[entry]
            if other > row:
                upper += weights[entry]
                continue
            middle, share = np.uint32(entry + 1), 1.0
            if indptr[other + 1] - middles[other] <= _LONG_ROW:
                elsewhere = kept[other]
                for back in range(middles[other], indptr[other + 1]):
                    elsewhere += weights[back] if indices[back] != row else 0.0
                share = elsewhere * inverse[other]
            rest += weights[entry] * share
        middles[row], kept[row], inverse[row] = middle, rest, 1 / (rest + upper)


@kernel
def _substitute(entries: Entries, middles: Index, inverse: Floats, b: Floats, x: Floats) -> None:
    indptr, indices, weights = entries
    for row in range(len(b)):
        total = b[row]
        for entry in range(indptr[row], middles[row]):
            total += weights[entry] * x[indices[entry]]
        x[row] = total * inverse[row]
    for done in range(len(b)):
        row, total = np.uint32(len(b) - 1 - done), 0.0
        for entry in range(middles[row], indptr[row + 1]):
            total += weights[entry] * x[indices[entry]]
        x[row] += total * inverse[row]


@kernel
def _restrict(labels: Index, fine: Floats, coarse: Floats) -> None:
    for row in range(len(fine)):
        coarse[labels[row]] += fine[row]


@kernel
def _pair(entries: Entries, leak: Floats, labels: Index) -> None:
    """Pairs each unknown with its strongest free neighbour, going with the flow so that one is often free."""
    indptr, indices, weights = entries
    count, downward = len(leak), 0.0
    for row in range(count):
        for entry in range(indptr[row], indptr[row + 1]):
            downward += weights[entry] if indices[entry] < row else -weights[entry]
    sizes, groups, unlinked = np.zeros(count, np.int32), 0, -1
    for done in range(count):
        row = count - 1 - done if downward > 0 else done
        if labels[row] >= 0:
            continue
        free, free_weight, strongest, most = -1, 0.0, -1, 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            if weights[entry] > most:
                strongest, most = np.int64(indices[entry]), weights[entry]
            if weights[entry] > free_weight and labels[indices[entry]] < 0:
                free, free_weight = np.int64(indices[entry]), weights[entry]
        label = groups
        if strongest < 0:
            label = unlinked = groups if unlinked < 0 else unlinked
        elif free_weight >= 0.25 * most:
            labels[free], sizes[label] = label, 1
        elif sizes[labels[strongest]] < _LARGEST_GROUP:
            label = labels[strongest]
        labels[row] = label
        sizes[label] += 1
        groups += 1 if label == groups else 0
    if downward > 0:
        for row in range(count):
            labels[row] = groups - 1 - labels[row]
