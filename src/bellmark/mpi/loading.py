"""Give each rank the rows of its own states."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
lazy import scipy.sparse

from bellmark.errors import ModelError
from bellmark.formats.archive import opened
from bellmark.formats.archive_part import PartReader
from bellmark.formats.files import PathLike, format_of
from bellmark.formats.source import Source
from bellmark.model.build import build as build_draft
from bellmark.model.builders import from_pairs
from bellmark.model.draft import Draft
from bellmark.model.mdp import MDP, float_array
from bellmark.model.names import Names
from bellmark.mpi.borders import renumber
from bellmark.mpi.ranks import Ranks
from bellmark.mpi.split_mdp import SplitMDP


def read(
    path: PathLike, *, minimize: bool | None = None, normalize: bool = False, comm: Any = None
) -> SplitMDP:
    """A model from an .npz, of which each rank reads only its own rows.

    Every rank must call this, as it must all of `bellmark.mpi`. `comm` is an mpi4py communicator;
    by default, that of the whole job.
    """
    ranks = Ranks(comm)
    with ranks.together():
        if format_of(path) != ".npz":
            raise ModelError(
                f"Only an .npz can be read in parts, and {path} is none. Make one with "
                "`bellmark convert`, or read the file on rank 0 and pass the model to split."
            )
        with opened(path, "a Bellmark model", in_parts=True) as archive:
            reader = PartReader(archive)
            count = reader.state_count
            bounds = ranks.everyones(_first_state(ranks.rank, ranks, count, reader.outcomes_before))
            owned = _shares(bounds, count)[ranks.rank]
            reader.choose(owned)
            source = reader.source()
            reader.verify(each for some in ranks.everyones(reader.checksums) for each in some)
        source = source if minimize is None else source._replace(minimize=minimize)
        return _assemble(ranks, source, owned, count, normalize)


def split(mdp: MDP | None, *, comm: Any = None) -> SplitMDP:
    """Deal out a model that rank 0 holds whole. What the other ranks pass is ignored."""
    ranks = Ranks(comm)
    with ranks.together():
        hands = []
        if ranks.rank == 0:
            if not isinstance(mdp, MDP):
                raise ModelError(f"Rank 0 must give an MDP to split, not {type(mdp).__name__}.")
            rows, count = mdp.rows, len(mdp.states)
            bounds = [
                _first_state(rank, ranks, count, lambda at: rows.first_outcome[rows.first_pair[at]])
                for rank in range(ranks.size)
            ]
            hands = [(_part(mdp, owned), owned, count) for owned in _shares(bounds, count)]
        source, owned, count = ranks.deal(hands)
        del hands
        return _assemble(ranks, source, owned, count, normalize=False)


def build(
    state_count: int,
    rows: Callable[[range], Sequence[Any]],
    *,
    minimize: bool = False,
    normalize: bool = False,
    comm: Any = None,
) -> SplitMDP:
    """A model of the states 0, 1, ..., of which each rank builds only its own rows.

    `rows(states)` is given a range, and returns `P, r, pair_states` for those states as
    `from_pairs` takes them; a fourth item is `pair_actions`. `P` has a column for every state of
    the model.
    """
    ranks = Ranks(comm)
    with ranks.together():
        if len(counts := set(ranks.everyones(state_count))) > 1:
            raise ModelError(f"The ranks differ on the number of states: {sorted(counts)}.")
        if not isinstance(state_count, int | np.integer):
            raise ModelError(f"state_count is {state_count!r}, but must be a whole number.")
        bounds = [int(state_count) * rank // ranks.size for rank in range(ranks.size)]
        owned = _shares(bounds, int(state_count))[ranks.rank]
        P, reward, pair_states, pair_actions = _checked(rows(owned), owned, state_count)
        columns, borrowed = renumber(P.indices, owned, state_count)
        size = len(owned) + 1 + len(borrowed)
        P = scipy.sparse.csr_array((P.data, columns, P.indptr), (P.shape[0], size))
        if not P.shape[0]:
            P, reward = scipy.sparse.eye_array(1, size, k=len(owned)), [0.0]
            pair_states, pair_actions = np.array([owned.stop]), None
        local = from_pairs(
            P,
            reward,
            pair_states - owned.start,
            pair_actions=pair_actions,
            states=range(owned.start, owned.start + size),
            minimize=minimize,
            normalize=normalize,
        )
        return SplitMDP.around(ranks, local, owned, borrowed)


def _checked(given: Sequence[Any], owned: range, state_count: int) -> tuple[Any, Any, Any, Any]:
    place = f"For the states {owned.start:,} to {owned.stop - 1:,}"
    if not (isinstance(given, tuple | list) and len(given) in (3, 4)):
        raise ModelError(
            f"{place}, rows returned a {type(given).__name__}. Return P, r, pair_states."
        )
    P, reward, pair_states = given[:3]
    P = P if scipy.sparse.issparse(P) else float_array(P, "P")
    if P.ndim != 2 or P.shape[1] != state_count:
        raise ModelError(
            f"{place}, P has the shape {P.shape}. Give it a row for each of their pairs, and a "
            f"column for each of the model's {state_count:,} states."
        )
    P, pair_states = scipy.sparse.csr_array(P), np.asarray(pair_states)
    if P.nnz and not 0 <= P.indices.min() <= P.indices.max() < state_count:
        raise ModelError(f"{place}, P leads outside the states 0 to {state_count - 1:,}.")
    if pair_states.size and not (
        pair_states.dtype.kind in "iu"
        and owned.start <= pair_states.min() <= pair_states.max() < owned.stop
    ):
        raise ModelError(
            f"{place}, pair_states must hold whole numbers in that range. Number the states as "
            "in the whole model, and return the rows of those asked for alone."
        )
    return P, reward, pair_states, given[3] if len(given) == 4 else None


def _first_state(rank: int, ranks: Ranks, count: int, outcomes_before: Callable[[int], Any]) -> int:
    """Where a rank's states begin, if all are to have about as much to read."""

    def work_before(state: int) -> int:
        return int(outcomes_before(state)) + state

    return bisect.bisect_left(
        range(count), work_before(count) * rank // ranks.size, key=work_before
    )


def _shares(bounds: list[int], count: int) -> list[range]:
    """Ranges that begin at about these bounds, and none of which is empty."""
    if count < (size := len(bounds)):
        raise ModelError(
            f"There are {size} ranks, but the model's states number {count}. Use fewer."
        )
    starts = [0]
    for rank in range(1, size):
        starts.append(min(max(bounds[rank], starts[-1] + 1), count - size + rank))
    return [range(start, stop) for start, stop in pairwise([*starts, count])]


def _part(mdp: MDP, owned: range) -> Source:
    own = slice(owned.start, owned.stop)
    starts = mdp.rows.first_pair[owned.start : owned.stop + 1]
    draft = Draft.of(mdp).with_pairs(np.arange(starts[0], starts[-1]), starts - starts[0])
    start = None if mdp.given_start is None else mdp.given_start[own]
    return Source(replace(draft, states=mdp.states[own], labels={}), mdp.minimize, start)


def _assemble(ranks: Ranks, source: Source, owned: range, count: int, normalize: bool) -> SplitMDP:
    """From a source whose next states are numbered as in the whole model."""
    draft = source.draft
    next_state, borrowed = renumber(draft.next_state, owned, count)
    draft = replace(
        draft,
        states=_with_nameless(draft.states, 1 + len(borrowed)),
        first_pair=np.pad(draft.first_pair, (0, 1 + len(borrowed)), "edge"),
        next_state=next_state,
        labels={},
    )
    if not len(draft.pair_action):
        draft = _with_idle_end(draft, len(owned))
    local = build_draft(draft, minimize=source.minimize, start=None, normalize=normalize)
    model = SplitMDP.around(ranks, local, owned, borrowed)
    return model if source.start is None else model.with_chances(source.start, normalize)


def _with_nameless(states: Names, more: int) -> Names:
    """Borrowed states need names that differ from the own ones, and that no message shows."""
    if (integers := states.integers) is not None and integers[-1] < 2**62:
        return Names(np.append(integers, integers[-1] + 1 + np.arange(more)))
    return Names([*states, *(object() for _ in range(more))])


def _with_idle_end(draft: Draft, end: int) -> Draft:
    """A model needs a row. Where all own states are terminal, the end gets one that none reads."""
    first_pair = (np.arange(len(draft.first_pair)) > end).astype(np.uint32)
    return replace(
        draft,
        first_pair=first_pair,
        pair_action=np.zeros(1, np.uint32),
        first_outcome=np.arange(2, dtype=np.uint32),
        next_state=np.full(1, end, np.uint32),
        probability=np.ones(1),
        reward=np.zeros(1),
        terminated=None,
        rewards={name: np.zeros(1) for name in draft.rewards},
    )
