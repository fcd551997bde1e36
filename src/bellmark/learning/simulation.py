"""Play a policy, and keep all that happens."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from bellmark.arrays import Floats, Indices, Integers, frozen, offsets, signed
from bellmark.errors import ModelError
from bellmark.jit import kernel, with_methods
from bellmark.learning.episodes import (
    EPISODES,
    LAST_EPISODE,
    LAST_STEP,
    LENGTH,
    LOGGED,
    STEPS,
    Trial,
    act,
    current_state,
    running,
)
from bellmark.learning.fitted_policy import FittedPolicy
from bellmark.learning.functions.function import Function, look_at
from bellmark.learning.lanes import soften
from bellmark.learning.rates import require_count
from bellmark.learning.stages.engine import Engine
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.learning.stages.open_stage import OpenStage
from bellmark.learning.stages.spaces import state_name
from bellmark.learning.stages.stage import Stage, World, explaining
from bellmark.learning.stages.staging import Needs, open_stages, require_world
from bellmark.learning.stages.view import Inputs
from bellmark.learning.table_policy import heeds_masks, is_uniform
from bellmark.model.chance import below, by_weight, new_stream
from bellmark.model.criteria import Horizon, Reach, Total, checked_discount
from bellmark.model.mdp import MDP
from bellmark.model.names import Names, collect_names
lazy from bellmark.model.frames import name_column

MODEL_PAGE, OPEN_PAGE = 2**16, 2**10
# Where no limit is given, an episode this long is taken never to end.
LONGEST_EPISODE = 1_000_000
MOST_STEPS = 200_000_000


class Log(NamedTuple):
    states: NDArray[np.int32]
    actions: NDArray[np.int32]
    next_states: NDArray[np.int32]
    rewards: Floats
    propensities: Floats
    terminated: NDArray[np.bool_]

    @classmethod
    def blank(cls, size: int) -> Log:
        kinds = np.int32, np.int32, np.int32, float, float, bool
        return cls._make(np.empty(size, kind) for kind in kinds)


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Episodes laid end to end. Where the world minimises, rewards and returns are costs."""

    lengths: NDArray[np.int64]
    minimize: bool
    _log: Log
    # Gives the frame's columns state, action and next_state.
    _names: Callable[[], list[pl.Series]]

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def rewards(self) -> Floats:
        return self._log.rewards

    @property
    def terminated(self) -> NDArray[np.bool_]:
        """For each episode, whether it came to its end, and was not cut short."""
        return self._log.terminated[self.lengths.cumsum() - 1]

    @cached_property
    def _steps(self) -> Integers:
        return np.arange(len(self.rewards)) - np.repeat(self._firsts, self.lengths)

    @property
    def _firsts(self) -> Integers:
        return self.lengths.cumsum() - self.lengths

    def returns(self, discount: float = 1.0) -> Floats:
        """Each episode's sum of rewards."""
        weights = checked_discount(discount) ** np.arange(self.lengths.max())
        return np.add.reduceat(self.rewards * weights[self._steps], self._firsts)

    def to_frame(self) -> pl.DataFrame:
        """A row for each step. `propensity` is the policy's probability of the action taken."""
        (state, action, next_state), is_last = self._names(), np.zeros(len(self.rewards), bool)
        is_last[self.lengths.cumsum() - 1] = True
        return pl.DataFrame(
            {
                "episode": np.repeat(np.arange(len(self)), self.lengths),
                "step": self._steps,
                "state": state,
                "action": action,
                "cost" if self.minimize else "reward": self.rewards,
                "next_state": next_state,
                "terminated": self._log.terminated,
                "truncated": is_last & ~self._log.terminated,
                "propensity": self._log.propensities,
            }
        )

    def __repr__(self) -> str:
        name = "cost" if self.minimize else "return"
        return f"<Episodes: {len(self):,}, mean {name} {self.returns().mean():.6g}>"


def simulate(
    world: Any, policy: Any, episodes: int = 100, seed: int = 0, *, episode_limit: int | None = None
) -> Episodes:
    """Play any policy on an `MDP`, a `Simulator` or a Gymnasium environment.

    Given a solution, episodes stop at its goal or horizon, and under `Reach` a success pays 1.
    """
    require_world(world)
    episodes = require_count("episodes", episodes, 1, MOST_STEPS)
    limit = 0 if episode_limit is None else require_count("episode_limit", episode_limit, 1)
    criterion = getattr(policy, "criterion", None)
    horizon = criterion.steps if isinstance(criterion, Horizon) else getattr(policy, "steps", 1)
    if isinstance(criterion, Horizon) or horizon > 1:
        limit = min(limit or horizon, horizon)
    if not (isinstance(criterion, Total | Reach) and isinstance(world, MDP)):
        criterion = Total()
    seeds = np.random.SeedSequence(require_count("seed", seed, 0)).spawn(1)
    needs = Needs(reach=OPEN_PAGE, masks=heeds_masks(policy))
    if isinstance(policy, FittedPolicy):
        policy, own = policy.on(world), policy.approximator
        needs = needs._replace(sees=True, features=own.features, by_action=own.by_action)
    (stage,) = open_stages(world, criterion, seeds, needs)
    if not (stage.can_end or limit):
        raise ModelError("This model's episodes never end. Give an episode_limit.")
    lengths, logs, met = _play_all(stage, _player(stage, policy), episodes, limit, seeds[0])
    log = Log._make(map(np.concatenate, zip(*logs, strict=True)))
    names = partial(_model_names, world, log)
    if isinstance(stage, OpenStage):
        compiled = partial(_compiled_names, stage.engine, met, log)
        names = compiled if stage.is_compiled else partial(_plain_names, met)
    minimize = stage.minimize and not isinstance(criterion, Reach)
    return Episodes(lengths, minimize, log, names)


@with_methods
class Listed(NamedTuple):
    first_pair: Indices
    # A row for each step, or just one.
    weights: NDArray[np.float64]

    def pick(self, state: int, trial: Trial) -> tuple[int, float]:
        row = self.weights[min(trial.counts[LENGTH], len(self.weights) - 1)]
        first = signed(self.first_pair[state])
        action = by_weight(trial.stream, row, first, signed(self.first_pair[state + 1]) - first)
        return action, row[first + action]


@with_methods
class Uniform(NamedTuple):
    inputs: Inputs

    def pick(self, state: int, trial: Trial) -> tuple[int, float]:
        count = self.inputs.action_count(state)
        return below(trial.stream, count), 1 / count


@with_methods
class Computed(NamedTuple):
    function: Function
    is_stochastic: bool

    def pick(self, state: int, trial: Trial) -> tuple[int, float]:
        look_at(self.function, state)
        batch, count = self.function.batch, self.function.layout.action_count(state)
        if not self.is_stochastic:
            return int(batch.outputs[0, :count].argmax()), 1.0
        soften(self.function, 0)
        action = by_weight(trial.stream, batch.signals[0], 0, count)
        return action, batch.signals[0, action]


Player = Listed | Uniform | Computed


def _player(stage: Stage, policy: Any) -> Player:
    if is_uniform(policy):
        return Uniform(stage.inputs)
    if isinstance(policy, FittedPolicy):
        return Computed(policy.function(stage.inputs), policy.is_stochastic)
    if isinstance(stage, ModelStage):
        rule = stage.policy(policy)
        rows = [rule.at(step).weights for step in range(rule.steps)]
        return Listed(stage.first_pair, frozen(np.stack(rows)))
    if getattr(getattr(policy, "policy", policy), "steps", 1) > 1:
        raise ModelError("A policy that changes with the step can be played only on its model.")
    return Listed(stage.first_pair, stage.weights(policy)[None])


@kernel
def _play(world: World, trial: Trial, player: Player, log: Log) -> None:
    at = 0
    while running(world, trial):
        state = current_state(world, trial)
        action, log.propensities[at] = player.pick(state, trial)
        step = act(world, trial, state, action)
        log.states[at], log.actions[at], log.next_states[at] = state, action, step.state
        log.rewards[at], log.terminated[at], at = step.reward, step.terminated, at + 1


def _play_all(
    stage: Stage, player: Player, episodes: int, limit: int, seed: np.random.SeedSequence
) -> tuple[NDArray[np.int64], list[Log], list[Any]]:
    size, counts = OPEN_PAGE if stage.ring else MODEL_PAGE, np.zeros(8, np.int64)
    pages = np.empty(size), np.empty(size, np.int64)
    trial = Trial(new_stream(seed), counts, np.zeros(1), *pages, limit, 1.0)
    lengths, logs, met = [], [], []
    while counts[EPISODES] < episodes:
        log, before = Log.blank(size), int(counts[STEPS])
        counts[[LAST_STEP, LAST_EPISODE, LOGGED]] = before + size, episodes, 0
        with explaining(stage):
            _play(stage.world(), trial, player, log)
        logs.append(Log._make(column[: counts[STEPS] - before] for column in log))
        lengths.append(trial.lengths[: counts[LOGGED]].copy())
        if isinstance(stage, OpenStage):
            met.append(_met_in(stage, logs[-1]))
        if counts[LENGTH] >= LONGEST_EPISODE and not limit:
            raise ModelError(
                f"An episode has not ended after {LONGEST_EPISODE:,} steps, so this policy may "
                "never finish. Give an episode_limit."
            )
        if counts[STEPS] > MOST_STEPS:
            raise ModelError(f"Over {MOST_STEPS:,} steps are too many to keep. Ask for fewer.")
    return np.concatenate(lengths), logs, met


def _met_in(stage: OpenStage, log: Log) -> Any:
    """The states, next states and actions. Python's objects leave the ring, so are taken now."""
    engine, words, next_words = stage.engine, stage.words[log.states], stage.words[log.next_states]
    if engine.is_compiled:
        return words, next_words
    taken = zip(engine.offers(words), log.actions.tolist(), strict=True)
    return engine.names(words), engine.names(next_words), [offer[at] for offer, at in taken]


def _model_names(mdp: MDP, log: Log) -> list[pl.Series]:
    states, pairs = name_column("", mdp.states), mdp.rows.first_pair[log.states] + log.actions
    actions = name_column("", mdp.action_names, mdp.pair_action[pairs])
    return [states.gather(log.states), actions, states.gather(log.next_states)]


def _plain_names(met: list[Any]) -> list[pl.Series]:
    states, next_states, actions = ([*chain(*parts)] for parts in zip(*met, strict=True))
    both = name_column("", Names(map(state_name, states + next_states)))
    return [both[: len(states)], name_column("", *collect_names(actions)), both[len(states) :]]


def _compiled_names(engine: Engine, met: list[Any], log: Log) -> list[pl.Series]:
    """Each state is spelt once, however often it was met."""
    words, steps = np.concatenate([*chain(*zip(*met, strict=True))]), len(log.states)
    rows = pl.DataFrame(words, orient="row")
    firsts = rows.with_row_index().select(pl.min("index").over(rows.columns)).to_numpy().ravel()
    is_first = firsts == np.arange(len(words))
    distinct, numbers = words[is_first], is_first.cumsum()[firsts] - 1
    both = name_column("", Names(engine.names(distinct)), numbers)
    # A state where an episode only ended may have no actions to ask for.
    offers = engine.offers(distinct[: numbers[:steps].max() + 1])
    names, codes = collect_names([*chain(*offers)])
    pairs = offsets(np.array([*map(len, offers)]))[numbers[:steps]] + log.actions
    return [both[:steps], name_column("", names, codes[pairs]), both[steps:]]
