"""Models from arrays."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
lazy import scipy.sparse

from bellmark.arrays import Floats, Indices, Integers, offsets, unsigned
from bellmark.errors import ModelError
from bellmark.jit import kernel
from bellmark.model.build import build
from bellmark.model.draft import Draft, number_pairs, require_size
from bellmark.model.mdp import MDP, Start, float_array
from bellmark.model.names import Names, collect_names, listing
from bellmark.threads import spread

Layout = Literal["state_first", "action_first"]
Compressed = tuple[Indices, Indices, Floats]


def from_pairs(
    P: Any,
    r: Any,
    pair_states: Any,
    *,
    pair_actions: Iterable[Hashable] | None = None,
    states: Iterable[Hashable] | None = None,
    minimize: bool = False,
    start: Start | None = None,
    normalize: bool = False,
) -> MDP:
    """A model with one row of `P` for each state-action pair, in any order.

    `P` is sparse or dense, with a column for each state. `r` holds each pair's expected reward and
    `pair_states` the number of its state. `pair_actions` names each pair's action; by default a
    state's actions are 0, 1, ... in the order of its rows. `states` names the states.
    """
    states = None if states is None else Names(states)
    P = P if _is_sparse(P) else float_array(_by_label(P, "P", None, states), "P")
    if P.ndim != 2:
        raise ModelError(
            f"P must have a row for each pair and a column for each state, but its shape is "
            f"{P.shape}. For three dimensions, use from_arrays."
        )
    pair_count, state_count = P.shape
    reward, pair_states = float_array(r, "r"), np.asarray(pair_states)
    for what, array in ("r", reward), ("pair_states", pair_states):
        if array.shape != (pair_count,):
            raise ModelError(
                f"{what} must have one entry for each of the {pair_count:,} rows of P, "
                f"but its shape is {array.shape}."
            )
    draft = _pair_draft(
        _compress(P), reward.copy(), pair_states, _names(states, state_count, "state"), pair_actions
    )
    return build(draft, minimize=minimize, start=start, normalize=normalize)


def from_arrays(
    P: Any,
    R: Any,
    *,
    layout: Layout,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
    minimize: bool = False,
    start: Start | None = None,
    normalize: bool = False,
) -> MDP:
    """A model from `P[s, a, s']` ("state_first") or `P[a, s, s']` ("action_first").

    `P` may also be a list of sparse matrices. In either layout `R` is `R[s, a]`, or `R[s]`, or
    has the shape and layout of `P`. `states` and `actions` give names.
    """
    if layout not in ("state_first", "action_first"):
        raise ModelError(f"The layout is {layout!r}. Use 'state_first' or 'action_first'.")
    matrix, shape = _stack(P, "P")
    state_count, action_count = shape[:2] if layout == "state_first" else shape[1::-1]
    if shape[2] != state_count:
        expected = "(S, A, S)" if layout == "state_first" else "(A, S, S)"
        raise ModelError(f"P has the shape {shape}, but the layout {layout!r} means {expected}.")
    outer, inner = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    pair_states, pair_actions = (outer, inner) if layout == "state_first" else (inner, outer)

    names, action_names = (
        _names(states, state_count, "state"),
        _names(actions, action_count, "action"),
    )
    R = _by_label(
        R, "R", None if states is None else names, None if actions is None else action_names
    )
    per_outcome = _is_sparse_list(R) or float_array(R, "R").ndim == 3
    if per_outcome:
        rows, reward = _outcome_rewards(matrix, R, shape)
    else:
        R = float_array(R, "R")
        if R.shape not in ((state_count,), (state_count, action_count)):
            raise ModelError(
                f"R has the shape {R.shape}. In either layout it must be (S, A) = "
                f"{(state_count, action_count)}, or {(state_count,)}, or {shape} like P."
            )
        rows, reward = _compress(matrix), R[(pair_states, pair_actions)[: R.ndim]]
    draft = _pair_draft(rows, reward, pair_states, names, None, per_outcome)
    draft = replace(draft, action_names=action_names)
    return build(draft, minimize=minimize, start=start, normalize=normalize)


def _by_label(table: Any, what: str, rows: Names | None, columns: Names | None) -> Any:
    """A pandas object in the order of the names given for its axes. Anything else as it is."""
    if not hasattr(table, "iloc"):
        return table
    for axis, (labels, names) in enumerate(zip(table.axes, (rows, columns), strict=False)):
        if names is None:
            continue
        if len(labels) == len(names) and set(labels) == set(names):
            table = table.reindex(list(names), axis=axis)
        elif list(labels) != list(range(len(labels))):
            raise ModelError(
                f"{what} has the labels {listing(list(labels))}, but the names given are "
                f"{listing(names)}. Make them agree, or pass {what}.to_numpy()."
            )
    return table


def _names(given: Iterable[Hashable] | None, count: int, kind: str) -> Names:
    require_size(count, f"{kind}s")
    names = Names(range(count) if given is None else given)
    if len(names) != count:
        raise ModelError(f"P has {count:,} {kind}s, but {len(names):,} names are given for them.")
    names.require_distinct(kind)
    return names


def _pair_draft(
    rows: Compressed,
    reward: Floats,
    pair_states: Integers,
    states: Names,
    pair_actions: Iterable[Hashable] | None,
    reward_per_outcome: bool = False,
) -> Draft:
    if len(pair_states) and pair_states.dtype.kind not in "iu":
        raise ModelError(
            f"pair_states must hold the numbers of states, as integers, not {pair_states.dtype}. "
            "Give their names with states=."
        )
    pair_states = np.require(pair_states, np.int64, ["C", "W"])
    first_pair, places = np.empty(len(states) + 1, np.uint32), np.empty(len(pair_states), np.uint32)
    order = None
    if (most_actions := number_pairs(pair_states, first_pair, places)) < 0:
        order = np.argsort(pair_states, kind="stable")
        if (most_actions := number_pairs(pair_states[order], first_pair, places)) < 0:
            raise ModelError(
                f"pair_states runs from {pair_states.min()} to {pair_states.max()}, but the "
                f"columns of P make the states 0 to {len(states) - 1}."
            )
    draft = Draft(
        states, Names(range(most_actions)), first_pair, places, *rows, reward, reward_per_outcome
    )
    if order is not None:
        draft = replace(draft.with_pairs(order, first_pair), pair_action=places)
    if pair_actions is not None:
        names, codes = _encode_actions(pair_actions, pair_states, states)
        draft = replace(
            draft, action_names=names, pair_action=codes if order is None else codes[order]
        )
    return draft


def _encode_actions(
    pair_actions: Iterable[Hashable], pair_states: Integers, states: Names
) -> tuple[Names, Indices]:
    codes: Integers
    if isinstance(pair_actions, np.ndarray) and pair_actions.dtype.kind in "iu":
        distinct = np.unique(pair_actions)
        names, codes = Names(distinct), np.searchsorted(distinct, pair_actions)
    else:
        names, codes = collect_names(Names(pair_actions))
    if codes.shape != pair_states.shape:
        raise ModelError(
            f"pair_actions must name each of the {len(pair_states):,} rows of P, "
            f"but its shape is {codes.shape}."
        )
    keys = np.sort(pair_states * len(names) + codes, kind="stable")
    if len(twice := keys[1:][keys[1:] == keys[:-1]]):
        state, action = divmod(twice[0], len(names))
        raise ModelError(
            f"State {states[state]!r} has two rows for action {names[action]!r}. Keep one."
        )
    return names, codes.astype(np.uint32)


def _is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def _is_sparse_list(arrays: Any) -> bool:
    is_list = isinstance(arrays, list | tuple) or getattr(arrays, "dtype", None) == np.dtype(object)
    return is_list and any(map(_is_sparse, arrays))


def _stack(arrays: Any, what: str) -> tuple[Any, tuple[int, ...]]:
    """A three-dimensional array as one matrix, and its shape."""
    if _is_sparse_list(arrays):
        shapes = {np.shape(matrix) for matrix in arrays}
        if len(shapes) > 1:
            raise ModelError(f"The matrices of {what} differ in shape: {sorted(shapes)}.")
        return scipy.sparse.vstack(list(arrays), format="csr"), (len(arrays), *shapes.pop())
    array = arrays if _is_sparse(arrays) else float_array(arrays, what)
    if array.ndim != 3:
        raise ModelError(
            f"{what} must have three dimensions, but its shape is {array.shape}. "
            "For one row per state-action pair, use from_pairs."
        )
    return array.reshape(array.shape[0] * array.shape[1], array.shape[2]), array.shape


def _outcome_rewards(matrix: Any, R: Any, shape: tuple[int, ...]) -> tuple[Compressed, Floats]:

    rewards, reward_shape = _stack(R, "R")
    if reward_shape != shape:
        raise ModelError(f"R has the shape {reward_shape}, but P has {shape}.")
    first_outcome, next_state, probability = _compress(matrix)
    # An action that is ruled out may have no probabilities; one outcome carries its reward.
    empty = first_outcome[:-1][np.diff(first_outcome) == 0].astype(np.int64)
    lengths = np.maximum(np.diff(first_outcome), 1)
    next_state, probability = np.insert(next_state, empty, 0), np.insert(probability, empty, 0.0)
    rewards = scipy.sparse.csr_array(rewards) if _is_sparse(rewards) else rewards
    reward = rewards[np.repeat(np.arange(len(lengths)), lengths), next_state % shape[2]]
    return (offsets(lengths), next_state, probability), float_array(reward, "R")


def _compress(matrix: Any) -> Compressed:
    """A copy of a matrix as row offsets, columns and entries."""
    if _is_sparse(matrix):
        matrix = matrix.tocsr()
        require_size(matrix.nnz, "transitions")
        if np.any(matrix.indptr[1:] < matrix.indptr[:-1]):
            raise ModelError("P is a damaged sparse matrix: its row offsets do not ascend.")
        return (
            matrix.indptr.astype(np.uint32),
            matrix.indices[: matrix.nnz].astype(np.uint32),
            float_array(matrix.data[: matrix.nnz], "P").copy(),
        )
    dense = np.ascontiguousarray(matrix).view()
    dense.setflags(write=False)
    lengths = np.empty(len(dense), np.int64)
    spread(_count_entries, len(dense), dense.size, dense, lengths)
    require_size(int(lengths.sum()), "transitions")
    starts = offsets(lengths)
    columns, entries = np.empty(starts[-1], np.uint32), np.empty(starts[-1])
    spread(_copy_entries, len(dense), dense.size, dense, starts, columns, entries)
    return starts, columns, entries


@kernel
def _count_entries(start: int, stop: int, dense: Floats, lengths: Integers) -> None:
    for row in range(start, stop):
        length = 0
        for column in range(dense.shape[1]):
            length += dense[row, column] != 0
        lengths[row] = length


@kernel
def _copy_entries(
    start: int, stop: int, dense: Floats, starts: Indices, columns: Indices, entries: Floats
) -> None:
    for row in range(start, stop):
        entry, width = unsigned(starts[row]), unsigned(dense.shape[1])
        if starts[row + 1] - entry == width:
            for column in range(width):
                columns[entry + column], entries[entry + column] = column, dense[row, column]
            continue
        for column in range(width):
            if dense[row, column] != 0 and entry < starts[row + 1]:
                columns[entry], entries[entry] = column, dense[row, column]
                entry += unsigned(1)
