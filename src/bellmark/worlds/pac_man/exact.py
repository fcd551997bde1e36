"""A round of Pac-Man as an exact model, found by a compiled search that is kept on disk."""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import Floats, Indices, frozen
from bellmark.errors import ModelError
from bellmark.jit import inlined, kernel
from bellmark.model.build import build
from bellmark.model.draft import Draft
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.model.packed import Packed
from bellmark.model.word_table import WordTable
from bellmark.worlds.assembly import MOST_TRANSITIONS
from bellmark.worlds.catalogue import world
from bellmark.worlds.pac_man.game import Fright, Game
from bellmark.worlds.pac_man.layout import ACTIONS, MOST_GHOSTS, STAY
from bellmark.worlds.pac_man.rules import (
    LOST,
    PLAYING,
    WON,
    State,
    after_ghost,
    after_pacman,
    ghost_chances,
    replaced,
)
from bellmark.worlds.pac_man.table import FAR, GHOSTS, MOVES, WAYS, Table, distance, neighbour
from bellmark.worlds.parameters import Chance, Count, Map

MOST_STATES = 5_000_000
# Ctrl-C waits for a call.
_OUTCOMES_PER_CALL = 2**18
_FIRST_MOVES: tuple[int, ...] = (0,) * MOST_GHOSTS


class _Rows(NamedTuple):
    first_pair: Indices
    pair_action: Indices
    first_outcome: Indices
    next_state: Indices
    probability: Floats
    reward: Floats


@world("--total")
def pacman(
    layout: Map = "tiny",
    *,
    chase: Chance = 0.0,
    fright: Fright | None = None,
    max_states: Count = MOST_STATES,
) -> MDP:
    """A round of Pac-Man on a small layout, exactly.

    In a layout, % is a wall, . food, o a capsule, P Pac-Man and G a ghost. The actions are 0 up,
    1 right, 2 down, 3 left and 4 stay. A turn costs 1; food pays 10, a frightened ghost 200, the
    last food 500 more, and being caught -500. A state is (cell, ghosts, pellets); the cell is -1
    once the round is won, and -2 once it is lost. Labels: win (or goal), loss, end.

    Parameters:
        layout: tiny or small; or a layout's text, or its file. For more, see pacman_simulator.
        chase: The chance that a ghost heads for Pac-Man: 0 wanders, and 1 always chases.
        fright: The turns that a capsule lasts. By default, the layout's width plus its height.
        max_states: Give up on finding more states than this.
    """
    game = Game(layout, chase=chase, fright=fright)
    return model_of(game, game.start, max_states)


def model_of(game: Game, start: State, max_states: int = MOST_STATES) -> MDP:
    """The start is the model's first state."""
    if _is_hopeless(game, max_states):
        raise _too_large(game, f"more than {max_states:,} states, by a rough count")
    # A status is also a state's number: the start's, and those of the two ends.
    ends = [(-status, *start[1:]) for status in (WON, LOST)]
    states = WordTable.empty(start, None).with_room(0, 3)
    states.add(states.pack([start, *ends]), 0)
    # The most outcomes of one state.
    margin = WAYS * STAY ** len(game.layout.ghosts)
    rows = _Rows._make(np.zeros(1, kind) for kind in ["u4"] * 4 + ["f8"] * 2)
    done, count, pairs, outcomes = 0, 3, 0, 0
    while done < count:
        more = min(4 * outcomes + 1024, _OUTCOMES_PER_CALL)
        states = states.with_room(count, more + margin)
        used = done, pairs, pairs, outcomes, outcomes, outcomes
        rows = _Rows(*(_with_room(*each, more + margin) for each in zip(rows, used, strict=True)))
        done, count, pairs, outcomes = _search(
            states, rows, done, count, outcomes + more, game.table
        )
        if count > max_states:
            raise _too_large(game, f"more than {max_states:,} states")
        if outcomes > MOST_TRANSITIONS:
            raise _too_large(game, f"more than {MOST_TRANSITIONS:,} transitions")
    lengths = count + 1, pairs, pairs + 1, outcomes, outcomes, outcomes
    filled = {name: getattr(rows, name)[:n] for name, n in zip(rows._fields, lengths, strict=True)}
    won, lost = (np.arange(count) == status for status in (WON, LOST))
    draft = Draft(
        Names(Packed(start, frozen(states.words[:count]), ())),
        Names(ACTIONS),
        **filled,
        reward_per_outcome=True,
        labels={"win": won, "goal": won, "loss": lost, "end": won | lost},
    )
    return build(draft, minimize=False, start=(np.arange(count) == 0) * 1.0, normalize=False)


def _with_room(array: Any, used: int, more: int) -> Any:
    if used + more + 4 < len(array):
        return array
    # Room that is never written takes no memory.
    grown = np.empty(4 * (used + more + 4), array.dtype)
    grown[: used + 1] = array[: used + 1]
    return grown


@kernel
def _search(
    states: Any, rows: _Rows, done: int, count: int, stop: int, table: Table
) -> tuple[int, int, int, int]:
    """Go on breadth first, until `stop` outcomes are written."""
    pair = int(rows.first_pair[done])
    outcome = int(rows.first_outcome[pair])
    while done < count and outcome < stop:
        state = states[done]
        for action in range(WAYS):
            if state[0] < 0 or neighbour(table, state[0], action) < 0:
                continue
            rows.pair_action[pair] = action
            moved = after_pacman(state, action, table)
            # Each ghost's move, counted up like the digits of a number.
            moves, ghost = _FIRST_MOVES, 0
            while ghost >= 0:
                progress, probability, ghost = moved, 1.0, -1
                for each in range(table[GHOSTS]):
                    if progress[2] != PLAYING:
                        break
                    chances = ghost_chances(progress[0], each, table)
                    move = _possible(chances, moves[each])
                    moves = replaced(moves, each, move)
                    if _possible(chances, move + 1) < WAYS:
                        ghost = each
                    probability *= chances[move]
                    progress = after_ghost(progress, each, move, table)
                arrival = progress[2]
                if arrival == PLAYING:
                    arrival = states.setdefault(progress[0], count)
                    count += arrival == count
                rows.next_state[outcome], rows.probability[outcome] = arrival, probability
                rows.reward[outcome] = progress[1]
                outcome += 1
                for each in range(max(ghost, 0), table[GHOSTS]):
                    moves = replaced(moves, each, moves[each] + 1 if each == ghost else 0)
            pair += 1
            rows.first_outcome[pair] = outcome
        done += 1
        rows.first_pair[done] = pair
    return done, count, pair, outcome


@inlined
def _possible(chances: tuple[float, ...], move: int) -> int:
    """The first move from this one on that has a chance, or else `WAYS`."""
    while move < WAYS and chances[move] == 0:
        move += 1
    return move


def _is_hopeless(game: Game, max_states: int) -> bool:
    """Whether Pac-Man's own states, times the cells open to each ghost, are far past the limit."""
    cells = range(len(game.places))
    spread = math.prod(
        sum(distance(game.table, ghost, STAY, cell) < FAR for cell in cells)
        for ghost in game.layout.ghosts
    )
    # Ghosts that always chase go where Pac-Man leads them, and so add few states.
    enough = max(20 * max_states // (min(spread, 1_000) if game.chase == 1 else spread), 2_000)
    # To count further would be no quicker than the search itself.
    if enough > 100_000:
        return False
    table = game.table[: game.table[MOVES]].tolist()
    table[GHOSTS] = 0
    seen, queue = {game.start}, [game.start]
    for state in queue:
        for action in range(STAY):
            reached, _, status = after_pacman(state, action, table)
            if status == PLAYING and reached not in seen:
                seen.add(reached)
                queue.append(reached)
        if len(seen) > enough:
            return True
    return False


def _too_large(game: Game, size: str) -> ModelError:
    return ModelError(
        f"{game.layout.name} is too large for an exact model: it has {size}. Learn it on "
        "pacman_simulator, or use less food, fewer ghosts or a shorter fright."
    )
