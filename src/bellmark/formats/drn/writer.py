"""A model as a DRN file that Storm reads, and gives the same values for."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from bellmark.arrays import Flags, Floats, Indices, Integers, offsets, owners
from bellmark.formats.drn.header import OBJECTIVE, START, START_CHANCES, UNNAMED
from bellmark.formats.drn.reader import action_names
from bellmark.formats.files import PathLike, packing, replacing, warn_of_losses
from bellmark.model.mdp import MDP
from bellmark.model.names import listing

# Storm's label for a state that had no action and was given a self-loop.
DEADLOCK = "deadlock"

_STATES_A_BLOCK = 2**16


class _Closed(NamedTuple):
    """A model that never ends, as Storm needs: every state has a pair, and every row sums to 1."""

    first_pair: Indices
    # The model's own number for each pair, or -1 for an added self-loop.
    origin: Integers
    matrix: csr_array
    labels: dict[str, Flags]


def write_drn(mdp: MDP, path: PathLike) -> None:
    labels = {label: flags for label, flags in mdp.labels.items() if _fits(label, flags)}
    closed = _close(mdp, labels)
    rewards = dict(mdp.rewards) or {"cost" if mdp.minimize else "reward": mdp.pair_reward}
    spellings = [_spelling(name) for name in mdp.action_names]
    actions = pl.Series([*spellings, "0"], dtype=pl.String)
    action = np.where(closed.origin < 0, len(spellings), mdp.pair_action[closed.origin])
    with replacing(path) as raw, packing(raw, path) as file:
        file.write(_header(mdp, closed, rewards).encode())
        for first in range(0, len(closed.first_pair) - 1, _STATES_A_BLOCK):
            first_pair = closed.first_pair[first : first + _STATES_A_BLOCK + 1].astype(np.int64)
            pairs = slice(first_pair[0], first_pair[-1])
            rows = closed.matrix[pairs]
            lines = _interleave(
                _state_lines(mdp, closed.labels, range(first, first + len(first_pair) - 1)),
                _action_lines(actions.gather(action[pairs]), rewards, closed.origin[pairs]),
                _joined("\t\t", pl.Series(rows.indices), " : ", pl.Series(rows.data)),
                first_pair - first_pair[0],
                rows.indptr,
            )
            lines.to_frame().write_csv(file, include_header=False, quote_style="never")
    warn_of_losses(path, list(_losses(mdp, labels, spellings)))


def _fits(label: str, flags: Flags) -> bool:
    spelt = isinstance(label, str) and label.isprintable() and '"' not in label
    return spelt and label not in ("", START) and bool(flags.any())


def _spelling(action: object) -> str:
    spelling = re.sub(r"[\s\x00-\x20]+", "_", str(action)).replace("[", "(").replace("]", ")")
    return f"_{spelling}" if spelling in ("", UNNAMED) else spelling


def _close(mdp: MDP, labels: Mapping[str, Flags]) -> _Closed:
    next_state, copied = _endings(mdp, labels)
    looping = np.append(mdp.terminal, np.ones(len(copied), np.bool_))
    own_pairs = np.append(np.diff(mdp.rows.first_pair), np.zeros(len(copied), np.uint32))
    first_pair = offsets(own_pairs + looping)
    added = np.repeat(looping, np.diff(first_pair))
    origin = np.where(added, -1, np.cumsum(~added) - 1)
    # Rows for the self-loops follow the model's, and then all are put in order.
    loops = np.flatnonzero(looping)
    matrix = csr_array(
        (
            np.append(mdp.rows.probability, np.ones(len(loops))),
            np.append(next_state, loops),
            np.append(mdp.rows.first_outcome, len(next_state) + 1 + np.arange(len(loops))),
        ),
        (len(origin), len(looping)),
    )[np.where(added, mdp.pair_count + np.cumsum(added) - 1, origin)]
    matrix.sum_duplicates()
    written = {START: np.append(mdp.start > 0, np.zeros(len(copied), np.bool_)), DEADLOCK: looping}
    written |= {label: np.append(flags, flags[copied]) for label, flags in labels.items()}
    return _Closed(first_pair, origin, matrix, written)


def _endings(mdp: MDP, labels: Mapping[str, Flags]) -> tuple[Integers, Integers]:
    """Each outcome's next state, and the states that new, absorbing ones take their labels from.

    A terminated outcome needs such a stand-in where the episode would otherwise go on.
    """
    if (terminated := mdp.terminated) is None:
        return mdp.next_state, np.empty(0, np.int64)
    moved = terminated & ~mdp.ended[mdp.next_state]
    targets, target = np.unique(mdp.next_state[moved], return_inverse=True)
    marks = np.column_stack(
        [np.zeros(len(targets)), *(flags[targets] for flags in labels.values())]
    )
    _, first, kind = np.unique(marks, axis=0, return_index=True, return_inverse=True)
    next_state = mdp.next_state.copy()
    next_state[moved] = len(mdp.states) + kind.ravel()[target]
    return next_state, targets[first]


def _header(mdp: MDP, closed: _Closed, rewards: Mapping[str, Floats]) -> str:
    objective = f"{'minimize' if mdp.minimize else 'maximize'} {mdp.reward_name or ''}".strip()
    comments = f"// Exported by Bellmark\n{OBJECTIVE} {objective}\n"
    if np.ptp(chances := mdp.start[starts := np.flatnonzero(mdp.start)]) > 0:
        entries = map("{}:{!r}".format, starts.tolist(), chances.tolist(), strict=True)
        comments += f"{START_CHANCES} {' '.join(entries)}\n"
    return (
        f"{comments}@type: MDP\n@parameters\n\n"
        f"@reward_models\n{' '.join(rewards)}\n@nr_states\n{len(closed.first_pair) - 1}\n"
        f"@nr_choices\n{len(closed.origin)}\n@model\n"
    )


def _joined(*parts: str | pl.Series) -> pl.Series:
    return pl.select(pl.concat_str([pl.lit(part) for part in parts]).alias("line")).to_series()


def _state_lines(mdp: MDP, labels: Mapping[str, Flags], block: range) -> pl.Series:
    parts: list[str | pl.Series] = ["state ", pl.Series(np.arange(block.start, block.stop))]
    for label, flags in labels.items():
        if (here := flags[block.start : block.stop]).any():
            text = f" {label}" if re.fullmatch(r"[^\s\[!{]\S*", label) else f' "{label}"'
            parts.append(pl.Series(["", text]).gather(here.astype(np.uint32)))
    if not _are_numbered(mdp):
        # Where Storm puts a state's variables.
        names = mdp.states[block.start : block.stop]
        comments = [f"\n//[{' '.join(repr(name).splitlines())}]" for name in names]
        parts.append(pl.Series(comments + [""] * (len(block) - len(names)), dtype=pl.String))
    return _joined(*parts)


def _action_lines(names: pl.Series, rewards: Mapping[str, Floats], origin: Integers) -> pl.Series:
    parts: list[str | pl.Series] = ["\taction ", names]
    for at, reward in enumerate(rewards.values()):
        parts += [", " if at else " [", pl.Series(np.where(origin < 0, 0.0, reward[origin]))]
    return _joined(*parts, "]")


def _interleave(
    states: pl.Series,
    actions: pl.Series,
    outcomes: pl.Series,
    first_pair: Integers,
    first_outcome: Integers,
) -> pl.Series:
    """Each state's line, followed by those of its actions, each followed by its outcomes."""
    state_at = np.arange(len(states)) + (first_pair + first_outcome[first_pair])[:-1]
    action_at = np.arange(len(actions)) + owners(first_pair) + 1 + first_outcome[:-1]
    order = np.full(len(states) + len(actions) + len(outcomes), -1)
    order[np.append(state_at, action_at)] = np.arange(len(states) + len(actions))
    order[order < 0] = np.arange(len(states) + len(actions), len(order))
    return pl.concat([states, actions, outcomes]).gather(order)


def _are_numbered(mdp: MDP) -> bool:
    states = mdp.states
    return states.are_integers and (states[0], states[-1]) == (0, len(states) - 1)


def _losses(mdp: MDP, labels: Mapping[str, Flags], spellings: list[str]) -> Iterator[str]:
    if not _are_numbered(mdp) and mdp.states != range(len(mdp.states)):
        yield "the states are numbered from 0, with their names in comments"
    for name, read_back in zip(mdp.action_names, action_names(spellings), strict=True):
        if name != read_back:
            yield f"the action {name!r} will be read back as {read_back!r}"
            break
    if mdp.terminal.any():
        yield "terminal states gain a self-loop that pays nothing"
    if mdp.terminated is not None:
        yield "terminated outcomes lead to absorbing states"
    if mdp.outcome_reward is not None:
        yield "an action's rewards are replaced by their expectation"
    if lost := [label for label in mdp.labels if label not in labels]:
        yield f"labels that are empty or that DRN cannot spell are left out ({listing(lost)})"
