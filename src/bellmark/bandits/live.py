"""An agent's knowledge, which grows and shrinks, and the kernels that serve one request."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import Floats, Indices, Integers, frozen
from bellmark.bandits.linear import intercepts
from bellmark.bandits.mind import Among, Desk, Mind, Moment
from bellmark.bandits.strategy import BY_ARM, Knowledge, Strategy
from bellmark.bandits.tally import drop_arm
from bellmark.jit import inlined, kernel
from bellmark.learning.calling import Parcel, kind_of, pack, unchecked, unpack
from bellmark.learning.episodes import STEPS
from bellmark.model.chance import by_weight


class Live(NamedTuple):
    mind: Mind
    desk: Desk
    moment: Moment
    min_probability: float


@inlined
def _show(desk: Desk, features: Floats) -> None:
    for at in range(len(features)):
        desk.features[len(desk.features) - len(features) + at] = features[at]


@kernel
def _decide(parcel: Parcel, kind: Any, row: int, features: Floats, arms: Indices) -> int:
    """The choice is drawn from the very probabilities that are reported, estimated or not."""
    live: Live = unpack(parcel, kind)
    desk, size = live.desk, len(arms)
    _show(desk, features)
    live.mind.weigh_places(row, Among(arms), desk, live.moment)
    kept = max(1 - size * live.min_probability, 0.0)
    for place in range(size):
        desk.chances[place] = min(kept * desk.chances[place] + live.min_probability, 1.0)
    live.moment.counts[STEPS] += 1
    return by_weight(live.moment.stream, desk.chances, 0, size)


@kernel
def _learn(
    parcel: Parcel, kind: Any, row: int, features: Floats, arms: Indices, place: int, reward: float
) -> None:
    live: Live = unpack(parcel, kind)
    _show(live.desk, features)
    live.mind.recall_offer(row, Among(arms), live.desk)
    live.mind.take_reward(row, Among(arms), live.desk, place, reward)


@kernel
def replay(live: Live, arms: Indices, rows: Integers, pulled: Integers, rewards: Floats) -> None:
    for at in range(len(rewards)):
        live.mind.recall_offer(rows[at], Among(arms), live.desk)
        live.mind.take_reward(rows[at], Among(arms), live.desk, pulled[at], rewards[at])


class Engine:
    """It checks nothing, and is for one thread at a time."""

    def __init__(
        self, strategy: Strategy, moment: Moment, min_probability: float, *shape: int
    ) -> None:
        self.strategy, self.moment, self.min_probability = strategy, moment, min_probability
        self.adopt(strategy.blank(*shape), *shape)
        self.kind = kind_of(self.live)
        request = self.parcel, self.kind, 0, frozen(np.empty(0)), self.every_arm
        self.decide, self.learn = unchecked(_decide, *request), unchecked(_learn, *request, 0, 0.0)

    def adopt(self, knowledge: Knowledge, rows: int, arms: int, features: int) -> None:
        desk = Desk.sized(arms, features)
        desk.features[: intercepts(self.strategy)] = 1
        live = Live(self.strategy.mind(knowledge), desk, self.moment, self.min_probability)
        self.parcel, self.live = pack(live), live
        self.knowledge, self.shape = knowledge, (rows, arms, features)
        self.chances, self.every_arm = desk.chances, frozen(np.arange(arms, dtype=np.uint32))
        self.rows, self.width = rows, features - intercepts(self.strategy)

    def grown(self, rows: int, arms: int, features: int) -> Knowledge:
        """A copy. A new row, arm or feature is as it would be had it been there all along."""
        knowledge = self.strategy.blank(rows, arms, features)
        for name, old in self.knowledge.items():
            knowledge[name][tuple(map(slice, old.shape))] = old
        return knowledge

    def grow(self, rows: int, arms: int, features: int) -> None:
        self.adopt(self.grown(rows, arms, features), rows, arms, features)

    def add_arm(self) -> None:
        rows, arms, features = self.shape
        self.grow(rows, arms + 1, features)
        if (preferences := self.knowledge.get("preferences")) is not None:
            # Far below the leader, a new arm would never be tried.
            preferences[:, -1] = preferences[:, :-1].max(axis=1)

    def remove_arm(self, arm: int) -> None:
        rows, arms, features = self.shape
        if "cells" in self.knowledge:
            drop_arm(self.knowledge, arm)
        kept = np.delete(np.arange(arms), arm)
        by_arm = {name: old.take(kept, 1) for name, old in self.knowledge.items() if name in BY_ARM}
        self.adopt(self.knowledge | by_arm, rows, arms - 1, features)

    def peek(self, row: int, features: Floats, arms: Indices) -> list[float]:
        """The probabilities of the next decision, which is not made."""
        stream, counts = (part.copy() for part in self.moment)
        self.decide(self.parcel, self.kind, row, features, arms)
        self.moment.stream[:], self.moment.counts[:] = stream, counts
        chances: list[float] = self.chances[: len(arms)].tolist()
        return chances
