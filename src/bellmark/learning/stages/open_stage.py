"""A world whose states are not known beforehand.

For a table, each state is numbered when it is first met. For an approximator, states take the
places of a ring in turn, so that memory stays the same however many there are.
"""

import math
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Choices, Flags, Floats, Indices, Integers, frozen, signed, unsigned
from bellmark.errors import ModelError
from bellmark.jit import call_at, call_back, inlined, outlined, with_methods
from bellmark.learning.stages.engine import (
    ACTION,
    FAILED,
    OFFERED,
    RESET,
    STATUS,
    TERMINATED,
    TRUNCATED,
    Callback,
    Engine,
    Halted,
    Mail,
)
from bellmark.learning.stages.spaces import state_name
from bellmark.learning.stages.view import Inputs, View, not_finite
from bellmark.learning.table_policy import TablePolicy, chances_in
from bellmark.model.chance import Stream
from bellmark.model.function_errors import brief
from bellmark.model.names import Names, collect_names
from bellmark.model.packed import Words
from bellmark.model.word_table import WordTable, number_of

FIRST_ROOM = 256
MOST_PAIRS = 2**26
MOST_ANSWERS = 2**18

# The entries of `OpenWorld.tally`. WATCHER is the address to call for each new state, or 0.
MET, LATEST, WATCHER = range(3)
# Why a loop was halted.
IN_PYTHON, NO_ACTION, TOO_MANY_ACTIONS, BAD_REWARD, BAD_FEATURES, BAD_END = range(6)


@with_methods
class OpenWorld(NamedTuple):
    address: int
    is_compiled: bool
    mail: Mail
    tally: NDArray[np.int64]
    words: Words
    # Empty in a ring.
    slots: Indices
    first_pair: Indices
    inputs: Inputs
    most_offered: int
    may_end: bool
    # The most states and pairs that can be met before the loop next looks for room.
    state_limit: int
    pair_limit: int

    def reset(self, stream: Stream) -> int:
        state, _, terminated, _ = _ask(self, RESET)
        if terminated:
            raise Halted(NO_ACTION)
        return state

    def step(self, state: int, action: int, stream: Stream) -> tuple[int, float, bool, bool]:
        return _ask(self, signed(action))

    def is_blocked(self) -> bool:
        met = self.tally[MET]
        return len(self.slots) > 0 and bool(
            met > self.state_limit or self.first_pair[met] > self.pair_limit
        )


@outlined
def _ask(world: OpenWorld, action: int) -> tuple[int, float, bool, bool]:
    head = world.mail.head
    head[ACTION], head[STATUS] = action, FAILED
    if world.is_compiled:
        call_at(world.address, world.mail)
    else:
        call_back(world.address)
    status, offered, reward = head[STATUS], head[OFFERED], world.mail.reward[0]
    if status == FAILED:
        raise Halted(IN_PYTHON)
    if not math.isfinite(reward):
        raise Halted(BAD_REWARD)
    terminated, met = status == TERMINATED or offered == 0, world.tally[MET]
    if not terminated and offered > world.most_offered:
        raise Halted(TOO_MANY_ACTIONS)
    if terminated and not world.may_end:
        raise Halted(BAD_END)
    if not len(world.slots):
        state = _keep_in_ring(world, 0 if terminated else offered)
    elif terminated:
        return 0, reward, True, False
    else:
        state = number_of(world.words, world.slots, world.mail.key[0], met)
        if state < met:
            return state, reward, False, status == TRUNCATED
        world.first_pair[met + 1] = world.first_pair[met] + offered
    world.tally[MET], world.tally[LATEST] = met + 1, state
    if world.tally[WATCHER] and not terminated:
        head[STATUS] = FAILED
        call_back(world.tally[WATCHER])
        if head[STATUS] == FAILED:
            raise Halted(IN_PYTHON)
    return state, reward, terminated, status == TRUNCATED


@inlined
def _keep_in_ring(world: OpenWorld, offered: int) -> int:
    mail, inputs = world.mail, world.inputs
    slot = unsigned(world.tally[MET] & (len(world.words) - 1))
    first, by_action = inputs.first_of(slot), len(inputs.rows) > len(inputs.offered)
    inputs.offered[slot] = offered
    for column in range(mail.key.shape[1]):
        world.words[slot, column] = mail.key[0, column]
    for place in range(min(offered, len(mail.codes))):
        inputs.codes[first + place] = mail.codes[place]
    for column in range(mail.rows.shape[1] if offered else 0):
        mean = mail.rows[0, column]
        if by_action:
            mean = 0.0
            for place in range(offered):
                inputs.rows[len(inputs.offered) + first + place, column] = mail.rows[place, column]
                mean += mail.rows[place, column]
            mean /= offered
        if not math.isfinite(mean):
            raise Halted(BAD_FEATURES)
        inputs.rows[slot, column] = mean
    return signed(slot)


class OpenStage:
    """`reopen` gives a stage like this one as it began. A `ring` is 0 or a power of 2."""

    can_end = can_wait = True

    def __init__(
        self,
        engine: Engine,
        view: View | None,
        ring: int,
        minimize: bool,
        may_end: bool,
        reopen: Callable[[], OpenStage],
    ) -> None:
        self.engine, self.view, self.ring, self.reopen = engine, view, ring, reopen
        self.minimize, self.may_end, self.is_compiled = minimize, may_end, engine.is_compiled
        self.most_offered, self.is_fresh = engine.most_offered, True
        self.tally: NDArray[np.int64] = np.zeros(3, np.int64)
        self.words = np.zeros((ring, engine.mail.key.shape[1]), np.int64)
        self.slots = np.zeros(0, np.uint32)
        self._first_pair = np.arange(ring + 1, dtype=np.uint32) * np.uint32(self.most_offered)
        self.pair_room = int(self._first_pair[-1])
        self._inputs = view.inputs(ring) if view else Inputs.blank(self.first_pair, ring)
        self._weights: dict[int, tuple[Any, Floats]] = {}
        self._answers: dict[tuple[int, bytes], list[float]] = {}
        self._watcher = Callback(self._watch, engine.mail.head)

    @property
    def first_pair(self) -> Indices:
        return frozen(self._first_pair[:])

    @property
    def inputs(self) -> Inputs:
        return self._inputs._replace(first_pair=self.first_pair)

    @property
    def _met(self) -> Words:
        if self.ring:
            raise ModelError(
                "An approximator keeps nothing for each state. Ask run.policies[0] about a state, "
                "or use run.predict(state)."
            )
        return self.words[: self.tally[MET]]

    @property
    def states(self) -> Names:
        met = self.engine.names(self._met)
        return Names(met if self.is_compiled else map(state_name, met))

    @property
    def state_count(self) -> int:
        return len(self._met)

    @property
    def ended(self) -> Flags:
        return np.zeros(self.state_count, bool)

    def pair_actions(self) -> tuple[Names, Integers]:
        return collect_names([each for offer in self.engine.offers(self._met) for each in offer])

    def policy_of(self, table: Choices | Floats) -> TablePolicy:
        rows = zip(self.engine.offers(self._met), self._first_pair.tolist(), strict=False)
        entries: list[Any] = table.tolist()
        if table.dtype.kind == "f":
            chosen = [
                dict(zip(offer, entries[at : at + len(offer)], strict=True)) for offer, at in rows
            ]
        else:
            chosen = [offer[pair - at] for (offer, at), pair in zip(rows, entries, strict=True)]
        return TablePolicy(dict(zip(self.states, chosen, strict=True)), self.engine.fixed_actions)

    def world(self) -> OpenWorld:
        spare = 2 * len(self.engine.idle)
        if not self.ring:
            self._make_room(spare)
        limits = len(self.words) - spare, self.pair_room - spare * self.most_offered
        engine = self.engine.address, self.is_compiled, self.engine.mail
        arrays = self.tally, self.words, self.slots, self._first_pair, self.inputs
        return OpenWorld._make([*engine, *arrays, self.most_offered, self.may_end, *limits])

    def _make_room(self, spare: int) -> None:
        met = int(self.tally[MET])
        if met + spare > len(self.words):
            table = WordTable(None, self.words, self.slots, None)
            _, self.words, self.slots, _ = table.with_room(met, max(spare, FIRST_ROOM))
            self._first_pair = np.pad(self._first_pair[: met + 1], (0, len(self.words) - met))
        if (pairs := int(self._first_pair[met]) + spare * self.most_offered) > self.pair_room:
            if pairs > MOST_PAIRS:
                raise ModelError(
                    f"The world has shown {met:,} states, too many for a table. Give the learner "
                    "an approximator, such as Tiles() or Network()."
                )
            self.pair_room = 1 << max(pairs, FIRST_ROOM).bit_length()
            self._weights = {
                key: (policy, np.pad(weights, (0, self.pair_room - len(weights))))
                for key, (policy, weights) in self._weights.items()
            }

    def weights(self, policy: Any) -> Floats:
        if id(policy) not in self._weights:
            self._weights[id(policy)] = policy, np.zeros(self.pair_room)
            self.tally[WATCHER] = self._watcher.address
            if not self.ring:
                chances = [*chain(*self._chances(policy, 0, self.state_count))]
                self._weights[id(policy)][1][: len(chances)] = chances
            elif not self.is_fresh and self._inputs.offered[self.tally[LATEST]]:
                self._watch()
        return frozen(self._weights[id(policy)][1][:])

    def _watch(self) -> int:
        latest = self.tally.item(LATEST)
        first, last = self._first_pair.item(latest), self._first_pair.item(latest + 1)
        key = self.words[latest].tobytes()
        for policy, weights in self._weights.values():
            # A ring meets the same state again and again, and a mapping says the same each time.
            if (chances := self._answers.get((id(policy), key))) is None:
                (chances,) = self._chances(policy, latest, latest + 1)
                is_steady = self.ring and self.is_compiled and isinstance(policy, Mapping)
                if is_steady and len(self._answers) < MOST_ANSWERS:
                    self._answers[id(policy), key] = chances
            weights[first : first + len(chances)] = chances
            if first + len(chances) < last:
                weights[first + len(chances) : last] = 0
        return 0

    def _chances(self, policy: Any, start: int, stop: int) -> list[list[float]]:
        words = self.words[start:stop]
        met = zip(self.engine.names(words), self.engine.offers(words), strict=True)
        return [chances_in(policy, state, offer) for state, offer in met]

    def failure(self, error: BaseException) -> BaseException:
        if self._watcher.errors:
            return self._watcher.errors.pop()
        if not isinstance(error, Halted):
            return self.engine.failure(error)
        if error.args[0] == IN_PYTHON:
            # Nothing is kept of an interrupt that came as the callback began.
            return self.engine.failure(KeyboardInterrupt())
        state, mail = self.engine.state, self.engine.mail
        if error.args[0] == BAD_FEATURES:
            return not_finite(state)
        faults = {
            NO_ACTION: "has no action, but an episode starts there",
            TOO_MANY_ACTIONS: f"has over {self.most_offered:,} actions. List them in all_actions",
            BAD_END: "ends an episode, but Average() is for tasks that go on for ever. Use Total()",
            BAD_REWARD: f"was reached with the reward {mail.reward[0]}, which is not finite",
        }
        return ModelError(f"State {brief(state)} {faults[error.args[0]]}.")

    def copy(self) -> OpenStage:
        stage = self.reopen()
        stage.restore(self.snapshot())
        return stage

    def _shape(self) -> list[Any]:
        width = self.words.shape[1], self._inputs.rows.shape[1]
        actions = self.view.all_actions if self.view else self.engine.fixed_actions
        return [type(self.engine).__name__, *width, self.ring, len(self.engine.idle), actions]

    def snapshot(self) -> dict[str, Any]:
        count = self.ring or self.state_count
        arrays = [self.words[:count], self._first_pair[: count + 1], *self._inputs[1:]]
        return {
            "shape": self._shape(),
            "engine": self.engine.snapshot(),
            "tally": self.tally[:WATCHER].tolist(),
            "pair_room": self.pair_room,
            "arrays": [array.copy() for array in arrays],
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        if snapshot["shape"] != self._shape():
            raise ModelError(
                "This is not the world that the run was learned on: its kind, states, actions, "
                "features or number of environments differ."
            )
        self.is_fresh = not self.engine.restore(snapshot["engine"])
        self.tally[:WATCHER], self.pair_room = snapshot["tally"], snapshot["pair_room"]
        self.words, self._first_pair, *inputs = (array.copy() for array in snapshot["arrays"])
        self._inputs = Inputs(self.first_pair, *inputs)
        if not self.ring:
            empty = WordTable(None, self.words[:0], self.slots, None)
            table = empty.with_room(0, len(self.words) + FIRST_ROOM)
            table.add(self.words, 0)
            self._first_pair = np.pad(self._first_pair, (0, len(table.words) - len(self.words)))
            self.words, self.slots = table.words, table.slots
