"""A strategy at work in a service."""

import copy
import reprlib
import secrets
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any, Self

import numpy as np
lazy import polars as pl

from bellmark.arrays import Floats, Indices, frozen
from bellmark.bandits.contexts import (
    Blind,
    Contexts,
    Discrete,
    Features,
    as_number,
    contexts_for,
    identity,
    room_for,
    spelling,
)
from bellmark.bandits.decisions import Decision, Log
from bellmark.bandits.linear import intercepts
from bellmark.bandits.live import Engine
from bellmark.bandits.mind import Moment
from bellmark.bandits.strategy import Strategy, core_of, require_strategy
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike
from bellmark.learning.episodes import STEPS
from bellmark.learning.rates import require_count, require_number
from bellmark.model.chance import new_stream
from bellmark.model.names import Names, did_you_mean, listing, plain_name
lazy from bellmark.bandits.fitting import fitted
lazy from bellmark.bandits.history import read_history
lazy from bellmark.model.frames import name_column

MOST_OFFERS = 1024


class Agent:
    """Chooses arms and learns from their rewards. Any number of threads may share one.

    `features` is for a linear strategy: a count, names, or {name: float, str or a list of values}.
    Without it, the first context says what they are. Every arm on offer has at least
    `min_probability`. The latest `remember` decisions can be rewarded by their id alone. A call
    that raises an error over its arguments changes nothing.
    """

    def __init__(
        self,
        strategy: Strategy,
        arms: int | Iterable[Hashable],
        *,
        features: Any = None,
        min_probability: float = 0.0,
        log: PathLike | None = None,
        remember: int = 100_000,
        seed: int | None = None,
    ) -> None:
        require_strategy(strategy)
        require_number("min_probability", min_probability, 0, 1)
        self._strategy, self._remember = strategy, require_count("remember", remember, 0)
        self._least, self._most = core_of(strategy).reward_limits
        self._contexts: Contexts = contexts_for(strategy, features)
        self._name_arms(_arm_names(arms, min_probability))
        seeds = np.random.SeedSequence(None if seed is None else require_count("seed", seed, 0))
        moment = Moment(new_stream(seeds), np.zeros(STEPS + 1, np.int64))
        self._engine = Engine(core_of(strategy), moment, float(min_probability), *self._shape())
        # Not from the seed: a restarted agent must not repeat the ids that are in its log.
        self._token, self._serial = f"d{secrets.token_hex(6)}-", 0
        # None stands for a decision that has had its reward.
        self._recent: OrderedDict[str, Decision | None] = OrderedDict()
        self._lock = threading.Lock()
        self._log: Log | None = None
        self.log_to(log)

    @property
    def strategy(self) -> Strategy:
        return self._strategy

    @property
    def arms(self) -> tuple[Any, ...]:
        return self._arms

    @property
    def is_contextual(self) -> bool:
        return not isinstance(self._contexts, Blind)

    @property
    def contexts(self) -> list[Any]:
        """Those that `PerContext` has met."""
        return list(self._contexts.names) if isinstance(self._contexts, Discrete) else []

    def choose(self, context: Any = None, among: Iterable[Hashable] | None = None) -> Decision:
        """One of the arms, or of those `among`, with the probability that it had."""
        with self._lock:
            engine, log = self._engine, self._log
            offered, arms = (self._arms, engine.every_arm) if among is None else self._offer(among)
            context = self._contexts.checked(context)
            if log is not None:
                log.require_fit(cells := self._contexts.cells(context))
            row, features = self._place(context)
            place = engine.decide(engine.parcel, engine.kind, row, features, arms)
            self._serial += 1
            key = f"{self._token}{self._serial}"
            fields = offered[place], engine.chances.item(place), key, context, offered
            decision = tuple.__new__(Decision, fields)
            if log is not None:
                log.append([(decision, None, cells)])
            self._recent[key] = decision
            if len(self._recent) > self._remember:
                self._recent.popitem(False)
        return decision

    def update(self, decision: Decision | str | Iterable[Decision | str], reward: Any) -> None:
        """Reward a decision or its id, however late; or a list of them, all or none."""
        with self._lock:
            if isinstance(decision, (Decision, str)):
                decision = self._awaiting(decision, self._contexts)
                reward = self._checked_reward(reward)
                if self._log is not None:
                    self._log.append([(decision, reward, self._contexts.cells(decision.context))])
                self._settle(decision, reward)
            elif pairs := self._checked_batch(decision, reward):
                if self._log is not None:
                    self._log.append([(*p, self._contexts.cells(p[0].context)) for p in pairs])
                for pair in pairs:
                    self._settle(*pair)

    def observe(self, arm: Hashable, reward: float, context: Any = None) -> None:
        """Learn from a pull that this agent did not choose. It is not logged."""
        with self._lock:
            self._position(arm)
            reward = self._checked_reward(reward)
            self._learn(arm, self._contexts.checked(context), self._arms, reward)

    def fit(
        self, history: Any = None, *, actions: Any = None, rewards: Any = None, contexts: Any = None
    ) -> Self:
        """Learn from a table of action, reward and the context, such as a log, or from arrays."""
        with self._lock:
            grown, limits = copy.deepcopy(self._contexts), (self._least, self._most)
            past = read_history(history, (actions, rewards, contexts), self._arms, grown, limits)
            shape = self._shape(grown)
            self._engine.adopt(fitted(self._engine, shape, past), *shape)
            self._contexts = grown
        return self

    def add_arm(self, arm: Hashable) -> None:
        with self._lock:
            arms = _arm_names([*self._arms, arm], self._engine.min_probability)
            self._engine.add_arm()
            self._name_arms(arms)

    def remove_arm(self, arm: Hashable) -> None:
        """Forget an arm. Rewards that are still to come for it are logged, and teach nothing."""
        with self._lock:
            position = self._position(arm)
            if len(self._arms) == 1:
                raise ModelError(f"{arm!r} is the last arm. Add another before removing it.")
            self._engine.remove_arm(position)
            self._name_arms(self._arms[:position] + self._arms[position + 1 :])

    def log_to(self, path: PathLike | None) -> Self:
        """Append decisions and rewards to this CSV from now on, or with None to no file."""
        with self._lock:
            old, self._log = self._log, None if path is None else Log(path)
            if old is not None:
                old.close()
        return self

    def probabilities(
        self, context: Any = None, among: Iterable[Hashable] | None = None
    ) -> dict[Any, float]:
        """Each arm's chance in the next decision. Asking does not change that decision."""
        with self._lock:
            offered, arms = self._offer(self._arms if among is None else among)
            chances = self._engine.peek(*self._place(self._contexts.checked(context)), arms)
        return dict(zip(offered, chances, strict=True))

    def estimates(self, context: Any = None) -> pl.DataFrame:
        """For each arm: its count of rewards, its mean with a 95% interval, and its probability."""
        with self._lock:
            row, features = self._place(self._contexts.checked(context))
            engine, arms = self._engine, Names(self._arms)
            shown = np.append(np.ones(intercepts(self._strategy)), features)
            found = engine.strategy.estimates(engine.knowledge, row, shown)
            chances = engine.peek(row, features, engine.every_arm)
        columns = {"arm": name_column("arm", arms), **found._asdict(), "probability": chances}
        return pl.DataFrame(columns)

    def __repr__(self) -> str:
        made = int(self._engine.moment.counts[STEPS])
        return f"<Agent: {self._strategy!r}, arms {listing(self._arms)}, decisions {made:,}>"

    def _name_arms(self, arms: tuple[Any, ...]) -> None:
        self._arms, self._positions = arms, {arm: at for at, arm in enumerate(arms)}
        self._offers: dict[tuple[Any, ...], tuple[tuple[Any, ...], Indices]] = {}

    def _position(self, arm: Any) -> int:
        try:
            return self._positions[arm]
        except KeyError, TypeError:
            raise ModelError(
                f"There is no arm {reprlib.repr(arm)}.{did_you_mean(arm, self._arms)} "
                f"The arms are {listing(self._arms)}; add_arm adds one."
            ) from None

    def _offer(self, among: Any) -> tuple[tuple[Any, ...], Indices]:
        """The arms in their own order, so that a set gives the same choice in every process."""
        if isinstance(among, str) or not isinstance(among, Iterable) or not (given := (*among,)):
            raise ModelError(f"among is {among!r}. Give a list of at least one arm.")
        try:
            return self._offers[given]
        except KeyError, TypeError:
            positions = sorted(set(map(self._position, given)))
        if len(self._offers) >= MOST_OFFERS:
            self._offers.clear()
        offered = tuple(self._arms[at] for at in positions)
        return self._offers.setdefault(given, (offered, frozen(np.array(positions, np.uint32))))

    def _shape(self, contexts: Contexts | None = None) -> tuple[int, int, int]:
        rows, features = room_for(self._strategy, contexts or self._contexts)
        return rows, len(self._arms), features

    def _place(self, context: Any) -> tuple[int, Floats]:
        if type(context) is np.ndarray and self._engine.width:
            return 0, context
        row, features = self._contexts.place(context)
        if row >= self._engine.rows or len(features) != self._engine.width:
            self._engine.grow(*self._shape())
        return row, features

    def _checked_reward(self, reward: Any) -> float:
        if self._least <= (number := as_number(reward)) <= self._most:
            return number
        raise ModelError(
            f"The reward is {reprlib.repr(plain_name(reward))}, but must be a finite number from "
            f"{self._least:g} to {self._most:g}."
        )

    def _awaiting(self, given: Any, contexts: Contexts) -> Decision:
        key = given.id if type(given) is Decision else given
        if not isinstance(key, str):
            raise ModelError(f"{reprlib.repr(given)} is neither a decision nor the id of one.")
        known = self._recent.get(key)
        if known is not None and (known is given or key is given):
            return known
        if known is None and key in self._recent:
            raise ModelError(f"The decision {key} has had its reward. Each takes only one.")
        if key is given:
            raise ModelError(
                f"{key!r} is not the id of one of the last {self._remember:,} decisions. Give the "
                "Decision itself, or raise `remember`. For an arm's name, use `observe`."
            )
        # It was made too long ago, or after the last save, or has been through other hands.
        if known is None or known.arm != given.arm:
            self._position(given.arm)
        require_number("The decision's probability", given.probability, 1e-300, 1)
        context, offered = contexts.checked(given.context), plain_name(given.offered)
        if not isinstance(offered, tuple) or given.arm not in offered:
            raise ModelError(
                f"The decision's arm {given.arm!r} is not among those that it offered."
            )
        return Decision(given.arm, float(given.probability), key, context, offered)

    def _checked_batch(self, decisions: Any, rewards: Any) -> list[tuple[Decision, float]]:
        if not isinstance(decisions, Iterable) or not isinstance(rewards, Iterable):
            raise ModelError(
                "Give update a decision and its reward, or a list of each. For an arm's name, use "
                "`observe`."
            )
        decisions, rewards = list(decisions), list(rewards)
        if len(decisions) != len(rewards):
            raise ModelError(
                f"There are {len(decisions):,} decisions and {len(rewards):,} rewards. Give one "
                "reward for each."
            )
        # One context may settle the features, or use up the room, that the next must fit.
        is_growing = isinstance(self._contexts, Features)
        contexts = copy.deepcopy(self._contexts) if is_growing else self._contexts
        pairs: dict[str, tuple[Decision, float]] = {}
        for number, (given, reward) in enumerate(zip(decisions, rewards, strict=True)):
            try:
                decision = self._awaiting(given, contexts)
                if decision.id in pairs:
                    raise ModelError(f"The decision {decision.id} stands twice. Keep one.")
                pairs[decision.id] = decision, self._checked_reward(reward)
                if is_growing:
                    contexts.place(decision.context)
            except ModelError as error:
                raise ModelError(f"Entry {number} of the batch: {error}") from None
        return list(pairs.values())

    def _settle(self, decision: Decision, reward: float) -> None:
        self._learn(decision.arm, decision.context, decision.offered, reward)
        self._recent[decision.id] = None
        if len(self._recent) > self._remember:
            self._recent.popitem(False)

    def _learn(self, arm: Any, context: Any, offered: tuple[Any, ...], reward: float) -> None:
        if (place := self._positions.get(arm)) is None:
            return
        (row, features), engine = self._place(context), self._engine
        arms = engine.every_arm
        if offered is not self._arms:
            offered, arms = self._offer([name for name in offered if name in self._positions])
            place = offered.index(arm)
        engine.learn(engine.parcel, engine.kind, row, features, arms, place, reward)


def _arm_names(arms: Any, min_probability: float) -> tuple[Any, ...]:
    if isinstance(arms, str | set | frozenset) or not isinstance(arms, Iterable):
        if not isinstance(arms, Real):
            raise ModelError(f"arms is {reprlib.repr(arms)}. Give a list of names, or a count.")
        arms = range(require_count("arms", arms, 1))
    names: dict[str, Any] = {}
    for arm in arms:
        if (text := identity(spelling(arm, "An arm"))) in names:
            raise ModelError(f"There is an arm {names[text]!r} already. Names must differ as text.")
        names[text] = plain_name(arm)
    Names(names.values()).require_distinct("arm")
    if not names:
        raise ModelError("There are no arms. Give at least one.")
    if len(names) * min_probability > 1 + 1e-12:
        raise ModelError(
            f"min_probability is {min_probability:g}, which {len(names):,} arms cannot all have. "
            f"Give at most {1 / len(names):g}."
        )
    return tuple(names.values())
