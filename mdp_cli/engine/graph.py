"""Which states can, or are sure to, reach which. Exact, on arrays, with no recursion."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdp_cli.engine.components import strong_components
from mdp_cli.engine.jit import kernel
from mdp_cli.engine.process import Arrays, Process, as_index, grouped, transposed, unsigned
from mdp_cli.types import Index, Mask

_Reversed = tuple[Index, Index, Index, Index, Index]


class Approach(NamedTuple):
    reached: Mask
    choices: Index  # one that may lead a step nearer, or -1 in the goal and where there is none
    order: Index  # the states reached, nearest first


@dataclass(frozen=True, eq=False)
class EndComponents:
    count: int
    labels: Index  # the component of each state, or -1
    inside: Mask  # the choices that stay in their state's component
    owners: Index  # the state of each choice

    def leaders(self) -> Index:
        """The first state of each state's component, or the state itself."""
        leaders = np.arange(len(self.labels), dtype=np.int32)
        members = np.flatnonzero(self.labels >= 0)
        first = np.empty(self.count, np.int32)
        first[self.labels[members[::-1]]] = members[::-1]
        leaders[members] = first[self.labels[members]]
        return leaders

    def spread(self, amounts: Any, elsewhere: Any) -> Any:
        """From an amount per component to one per state."""
        return np.append(amounts, elsewhere)[self.labels]

    def containing(self, states: Mask) -> Mask:
        """The states of the components that hold one of these."""
        held = np.zeros(self.count + 1, bool)
        held[self.labels[states]] = True
        return np.asarray(self.spread(held[:-1], False))

    def only(self, states: Mask) -> "EndComponents":
        """The components that lie within these states, which must split none."""
        kept = np.zeros(self.count + 1, bool)
        kept[self.labels[states]] = True
        numbers = np.where(kept[:-1], np.cumsum(kept[:-1]) - 1, -1)
        labels = as_index(self.spread(numbers, -1))
        return EndComponents(
            int(kept[:-1].sum()), labels, self.inside & states.take(self.owners), self.owners
        )


class Graph:
    """A process's transitions, with their reverse. `allowed` limits a search to some of the choices."""

    def __init__(self, process: Process) -> None:
        self.process = process

    def approach(self, goal: Mask, allowed: Mask | None = None) -> Approach:
        """The states from which some policy may reach the goal."""
        return self._spread(goal, self._every() if allowed is None else allowed.copy(), None)

    def leading_to(self, goal: Mask, preferred: Index, allowed: Mask | None = None) -> Index:
        """The preferred choices, but an allowed one wherever they would never lead to the goal."""
        arrives = self.approach(goal, self.process.marked(preferred)).reached
        if arrives.all():
            return preferred
        nearer = self.approach(arrives, allowed).choices
        return np.where(nearer >= 0, nearer, preferred)

    def forced(self, goal: Mask, allowed: Mask | None = None) -> tuple[Mask, Mask]:
        """The states from which every policy may reach the goal, and the choices that avoid those states."""
        allowed = (self._every() if allowed is None else allowed) & ~goal[self.process.owners]
        counts = np.bincount(self.process.owners[allowed], minlength=len(goal)).astype(np.int32)
        return self._spread(counts == 0, allowed, counts).reached, allowed

    def sure(self, goal: Mask, within: Mask | None = None) -> tuple[Approach, Mask]:
        """The states from which some policy is sure to reach the goal, and the choices that stay there."""
        process = self.process
        in_goal = goal[process.owners]
        usable = ~in_goal
        if within is not None:
            self._drop(~within, usable, None)
        for attempt in range(process.state_count + 1):
            approach = self.approach(goal, usable)
            if not (usable & process.may_enter(~approach.reached)).any():
                break
            # Loops hide that a state is lost, one at a time; a state is lost with its component's last exit.
            loops = self.end_components(usable) if attempt == 1 else None
            self._drop(~approach.reached, usable, loops)
        return approach, usable & approach.reached[process.owners]

    def end_components(self, allowed: Mask | None = None) -> EndComponents:
        """The largest sets of states in which a policy can stay for ever and visit them all."""
        process = self.process
        inside = ~process.ending if allowed is None else allowed & ~process.ending
        if not inside.any():
            return EndComponents(0, np.full(process.state_count, -1, np.int32), inside, process.owners)
        alone = inside & self._self_loops
        inside &= ~alone  # set aside, so that a state with nothing else is trimmed like any other
        labels = np.arange(process.state_count, dtype=np.int32)
        settled = np.zeros(process.choice_count, bool)
        while inside.any():
            _, inside = self.forced(np.zeros(process.state_count, bool), inside)
            blocks = strong_components(process, inside).blocks
            leaving = np.zeros(process.choice_count, bool)
            _mark_leaving(process.arrays, inside, blocks, leaving, work=process.size)
            split = np.zeros(process.state_count, bool)
            split[blocks[process.owners[leaving]]] = True
            whole = inside & ~split[blocks][process.owners]
            members = np.flatnonzero(process.states_with(whole))
            leader = np.empty(process.state_count, np.int32)
            leader[blocks[members]] = members
            labels[members] = leader[blocks[members]]
            settled |= whole
            inside &= ~(whole | leaving)
        settled |= alone
        members = np.flatnonzero(process.states_with(settled))
        leading = np.zeros(process.state_count, bool)
        leading[labels[members]] = True
        numbered = np.full(process.state_count, -1, np.int32)
        numbered[members] = (np.cumsum(leading) - 1)[labels[members]]
        return EndComponents(int(leading.sum()), numbered, settled, process.owners)

    def _drop(self, lost: Mask, usable: Mask, loops: EndComponents | None) -> None:
        """Takes from `usable` each choice that risks a lost state; a state with no way out is lost too."""
        owners = self.process.owners
        group = np.arange(len(lost), dtype=np.int32) if loops is None else loops.leaders()
        exits = usable & ~self._self_loops
        if loops is not None:
            exits &= ~loops.inside
        left = exits & ~lost[owners]
        counts = np.bincount(group[owners[left]], minlength=len(lost)).astype(np.int32)
        lost = self._spread(lost, left, counts, self._reverse(group) if loops else None).reached[group]
        usable &= ~lost[owners] & (left | ~exits)

    def _every(self) -> Mask:
        return np.ones(self.process.choice_count, bool)

    def _spread(
        self, goal: Mask, allowed: Mask, counts: Index | None, reverse: _Reversed | None = None
    ) -> Approach:
        reached, choices = goal.copy(), np.full(len(goal), -1, np.int32)
        seeds = np.flatnonzero(goal)
        order = np.empty(len(goal), np.int32)
        order[: len(seeds)] = seeds
        if not len(seeds):
            return Approach(reached, choices, order[:0])
        needed = np.ones(len(goal), np.int32) if counts is None else counts
        queue = unsigned(order), len(seeds)
        length = _spread(
            reverse or self._reversed, *queue, allowed, needed, reached, choices, work=self.process.size
        )
        return Approach(reached, choices, order[:length])

    @cached_property
    def _self_loops(self) -> Mask:
        process = self.process
        leaving = process.ending.copy()
        states = np.arange(process.state_count, dtype=np.int32)
        _mark_leaving(process.arrays, self._every(), states, leaving, work=process.choice_count)
        return ~leaving

    @cached_property
    def _reversed(self) -> _Reversed:
        return self._reverse(None)

    def _reverse(self, group: Index | None) -> _Reversed:
        """The rows that enter each state, the choices that use each row, and the owner of each choice."""
        process = self.process
        indices = process.indices if group is None else group.take(process.indices)
        owners = process.owners if group is None else group.take(process.owners)
        entering_from, entering = map(unsigned, transposed(process.indptr, indices, process.state_count))
        users_from, users = map(unsigned, grouped(process.rows, process.row_count))
        return entering_from, entering, users_from, users, unsigned(owners)


def reachable(process: Process, sources: Mask) -> Mask:
    """The states that some policy may reach from the sources."""
    return np.asarray(strong_components(process, roots=np.flatnonzero(sources)).blocks >= 0)


@kernel
def _spread(
    reverse: _Reversed,
    queue: Index,
    length: int,
    allowed: Mask,
    needed: Index,
    reached: Mask,
    choices: Index,
) -> int:
    """Backward search. A state joins once `needed` of its allowed choices may enter, which spends them."""
    entering_from, entering, users_from, users, owners = reverse
    seen = np.zeros(len(users_from), np.bool_)
    head = 0
    while head < length:
        state = queue[head]
        head += 1
        for entry in range(entering_from[state], entering_from[state + 1]):
            row = entering[entry]
            if seen[row]:
                continue
            seen[row] = True
            for use in range(users_from[row], users_from[row + 1]):
                choice = users[use]
                owner = owners[choice]
                if allowed[choice] and not reached[owner]:
                    allowed[choice] = False
                    needed[owner] -= 1
                    if needed[owner] == 0:
                        reached[owner], choices[owner], queue[length] = True, choice, owner
                        length += 1
    return length


@kernel
def _mark_leaving(arrays: Arrays, allowed: Mask, blocks: Index, leaving: Mask) -> None:
    offsets, _, rows, indptr, indices, _ = arrays
    stays_in = np.full(len(indptr), -1, np.int32)  # spares a second look at a shared row
    for state in range(len(blocks)):
        for choice in range(offsets[state], offsets[state + 1]):
            row = rows[choice]
            if allowed[choice] and stays_in[row] != blocks[state]:
                for entry in range(indptr[row], indptr[row + 1]):
                    if blocks[indices[entry]] != blocks[state]:
                        leaving[choice] = True
                        break
                else:
                    stays_in[row] = blocks[state]
