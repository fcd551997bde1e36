"""What is allowed in a model but is often a slip: states that nothing reaches or leaves."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from bellmark.arrays import Flags, Floats, Integers, offsets
from bellmark.model.draft import Draft
from bellmark.model.names import MOST_SPELLINGS, closest_name, listing
from bellmark.model.problems import describe_each, unavailable_pairs


def find_oddities(draft: Draft, minimize: bool, start: Floats | None) -> list[str]:
    """Warnings about a draft, which need not be valid otherwise."""
    acting = np.diff(draft.first_pair) > 0
    if not acting.any():
        return []
    return [*_dead_ends(draft, acting), *_unreachable(draft, acting, minimize, start)]


def _dead_ends(draft: Draft, acting: Flags) -> Iterator[str]:
    # An outcome that is marked as the end says that its next state needs no actions.
    going_on = np.ones(len(draft.next_state), np.bool_)
    if draft.terminated is not None:
        going_on = ~draft.terminated
    entered = np.zeros(len(acting), np.bool_)
    entered[draft.next_state[going_on]] = True
    # So does a label, such as "goal".
    for labelled in draft.labels.values():
        entered &= ~labelled
    named = not draft.states.are_integers
    candidates = (
        [draft.states[at] for at in np.flatnonzero(acting)[:MOST_SPELLINGS]] if named else []
    )

    def describe(state: int) -> str:
        name, likely = draft.states[state], closest_name(draft.states[state], candidates)
        return (
            f"{_place(draft, np.flatnonzero((draft.next_state == state) & going_on))}{name!r} "
            "appears only as a next state, so it is terminal and worth 0."
            + ("" if likely is None else f" Did you mean {likely!r}?")
        )

    return describe_each(entered & ~acting, describe)


def _unreachable(draft: Draft, acting: Flags, minimize: bool, start: Floats | None) -> list[str]:
    possible = draft.probability != 0
    possible &= np.repeat(~unavailable_pairs(draft, minimize), np.diff(draft.first_outcome))
    going_on = possible if draft.terminated is None else possible & ~draft.terminated
    state_starts = draft.first_outcome[draft.first_pair]
    origins = np.flatnonzero(start) if start is not None else np.flatnonzero(acting)[:1]
    reached = _search(offsets(going_on)[state_starts], draft.next_state[going_on], origins)
    reached[draft.next_state[possible & np.repeat(reached, np.diff(state_starts))]] = True
    if reached.all():
        return []
    missed = [draft.states[position] for position in np.flatnonzero(~reached)]
    origin = (
        "the start."
        if start is not None
        else f"the first state, {draft.states[origins[0]]!r}. If it starts elsewhere, pass --start."
    )
    noun = "States" if len(missed) > 1 else "State"
    return [f"{noun} {listing(missed)} cannot be reached from {origin}"]


def _search(starts: Integers, targets: Integers, origins: Integers) -> Flags:
    """What the origins lead to, by a search from one extra node that leads to them all."""
    count, edges = len(starts) - 1, len(targets) + len(origins)
    graph = csr_array(
        (np.ones(edges), np.append(targets, origins), np.append(starts, edges)), (count + 1,) * 2
    )
    reached = np.zeros(count + 1, np.bool_)
    reached[breadth_first_order(graph, count, return_predecessors=False)] = True
    return reached[:count]


def _place(draft: Draft, outcomes: Integers) -> str:
    return "State " if draft.place is None else f"{draft.place(outcomes)}: "
