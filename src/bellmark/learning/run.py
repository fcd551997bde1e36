"""What `learn` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from typing import Any

import numpy as np
lazy import polars as pl

from bellmark.arrays import Floats, Indices, owners
from bellmark.errors import ModelError
from bellmark.learning.approximators import Seeing
from bellmark.learning.episodes import EPISODES
from bellmark.learning.fitted_policy import FittedPolicy
from bellmark.learning.grading import greedy_choices, softmax
from bellmark.learning.learner import Learner, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.learning.stages.spaces import state_name
from bellmark.model.criteria import Average, Criterion, Reach
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.planning.solution import Evaluation
lazy from bellmark.model.frames import name_column
lazy from bellmark.show.pages.notebook import notebook_html

_GRADES = {"at_gap", "at_stochastic_gap", "at_error"}


@dataclass(eq=False, repr=False)
class Run:
    """Independent runs of one learner. The first index of every result is the run's.

    Costs stay costs. Results by state or pair are one array where all runs have as many, as on a
    model; otherwise they are a list, each in the order in which its run met the `states`.
    """

    learner: Learner
    criterion: Criterion
    # The policy whose values are learned, if any.
    policy: Any
    minimize: bool
    seed: int
    episode_limit: int | None
    every_episode: bool
    memories: list[Memory]
    # What the checkpoints were graded against.
    exact: Evaluation | None = None
    interrupted: bool = False

    @property
    def setting(self) -> Setting:
        is_average, sign = isinstance(self.criterion, Average), -1.0 if self.minimize else 1.0
        is_urged = self.criterion.discount < 1 or is_average or self.policy is not None
        may_idle = not is_urged and self.memories[0].stage.can_wait
        return Setting(self.criterion.discount, is_average, sign, self.policy, may_idle)

    @property
    def mdp(self) -> MDP | None:
        stage = self.memories[0].stage
        return stage.mdp if isinstance(stage, ModelStage) else None

    @cached_property
    def figures(self) -> dict[str, Floats]:
        """All that each checkpoint records. After Ctrl-C some runs have fewer, and then NaN."""
        arrays = [memory.arrays for memory in self.memories]
        counts = [int(own["checkpoints"][0]) if "checkpoints" in own else 0 for own in arrays]
        names = [key for key in dict.fromkeys(chain(*arrays)) if key.startswith("at_")]
        order = dict.fromkeys(["at_step", "at_episode", *filter(_GRADES.__contains__, names)])
        found = {}
        for name in order | dict.fromkeys(["at_return", "at_length", *names]):
            found[name[3:]] = table = np.full((len(counts), max(counts)), np.nan)
            for at, own in enumerate(arrays):
                if (row := own.get(name)) is not None:
                    table[at, : len(row)] = row[: table.shape[1]]
        return found

    def _grades(self, name: str) -> Floats:
        return self.figures.get(name, self.steps[:, :0])

    @property
    def gap(self) -> Floats:
        """At each checkpoint, what the greedy policy loses from the start. Empty if not graded."""
        return self._grades("gap")

    @property
    def stochastic_gap(self) -> Floats:
        """The same for the softmax policy, where one is learned."""
        return self._grades("stochastic_gap")

    @property
    def error(self) -> Floats:
        """At each checkpoint, how far the predictions are from the truth. Empty if not graded."""
        return self._grades("error")

    @property
    def steps(self) -> Floats:
        """The steps taken by each checkpoint."""
        return self.figures["step"]

    @property
    def episodes(self) -> Floats:
        """The episodes finished by each checkpoint."""
        return self.figures["episode"]

    @property
    def returns(self) -> Floats:
        """The mean undiscounted return of the episodes since the checkpoint before; NaN if none."""
        return self.figures["return"]

    @property
    def lengths(self) -> Floats:
        return self.figures["length"]

    def _each(self, result: Callable[[Memory], Any]) -> Any:
        rows = list(map(result, self.memories))
        return np.stack(rows) if len(set(map(len, rows))) == 1 else rows

    def _every(self, name: str) -> Any:
        if not self.every_episode:
            raise ModelError("Each episode is kept only if you pass every_episode=True to learn.")
        return self._each(lambda memory: memory.array(name, 0)[: memory.counts[EPISODES]])

    @property
    def episode_returns(self) -> Any:
        return self._every("every_returns")

    @property
    def episode_lengths(self) -> Any:
        return self._every("every_lengths")

    @property
    def states(self) -> list[Names]:
        return [memory.stage.states for memory in self.memories]

    @property
    def _has_q(self) -> bool:
        return self.policy is None and not self.learner.is_stochastic

    def _first_pair(self, memory: Memory, of_states: bool = False) -> Indices:
        count = memory.stage.state_count + 1
        return np.arange(count, dtype=np.uint32) if of_states else memory.stage.first_pair[:count]

    def _outputs(self, memory: Memory) -> Floats:
        return memory.outputs("values", self.learner.holder, self.policy is not None)

    def _estimates(self, memory: Memory, learned: Floats, of_states: bool) -> Floats:
        """Where an episode has ended nothing more is earned, whatever the estimates began at."""
        owner, mdp = owners(self._first_pair(memory, of_states)), self.mdp
        estimates = np.where(memory.stage.ended[owner], 0, 0 + self.setting.sign * learned)
        if isinstance(self.criterion, Reach) and mdp is not None:
            estimates[self.criterion.goals(mdp)[owner]] = 1
        return estimates

    @cached_property
    def q(self) -> Any:
        """The value of each state-action pair."""
        if not self._has_q:
            raise ModelError("This run learned the values of states, not actions. Use `values`.")
        return self._each(lambda memory: self._estimates(memory, self._outputs(memory), False))

    def _state_values(self, memory: Memory) -> Floats:
        if self.learner.is_stochastic:
            critic = memory.outputs("critic", self.learner.holder, True)
            return self.learner.value_unit(memory) * critic
        learned = self._outputs(memory)
        if self.policy is not None:
            return learned
        return np.append(learned, 0)[greedy_choices(self._first_pair(memory), learned)]

    @cached_property
    def values(self) -> Any:
        """The value of each state: the policy's, or that of the best action."""
        return self._each(lambda memory: self._estimates(memory, self._state_values(memory), True))

    def predict(self, state: Any) -> Floats:
        """Each run's estimate of one state's value; NaN where a table has never met it."""
        if not self.memories[0].stage.ring:
            places = [states.find(state_name(state)) for states in self.states]
            found = zip(self.values, places, strict=True)
            return np.array([np.nan if at is None else values[at] for values, at in found])
        name, values = "critic" if self.learner.is_stochastic else "values", []
        for memory in self.memories:
            fitted = self._fitted(memory, name)
            outputs = fitted.outputs(state, fitted.view.actions_in(state), not self._has_q)
            best = outputs.max() if self._has_q else outputs[0]
            values.append(self.setting.sign * self.learner.value_unit(memory) * best)
        return np.array(values)

    @cached_property
    def visits(self) -> Any:
        """How often each pair has been learned from; where there is no `q`, each state."""
        if isinstance(self.learner.holder, Seeing):
            raise ModelError("Only a table counts visits.")
        return self._each(
            lambda m: m.arrays["values_visits"][: self._first_pair(m, not self._has_q)[-1]].copy()
        )

    @property
    def weights(self) -> Any:
        """An approximator's parameters. Those of `Features` have a row for each feature."""
        if not isinstance(self.learner.holder, Seeing):
            raise ModelError("A table has no weights. Use `q` or `values`.")
        sign = 1 if self.learner.is_stochastic else self.setting.sign
        return self._each(lambda memory: 0 + sign * memory.arrays["values"])

    @property
    def gain(self) -> Floats:
        """Under `Average`, each run's estimate of the reward per step."""
        if not self.setting.is_average:
            raise ModelError("Only a run under Average has a gain.")
        return np.array([0 + self.setting.sign * m.arrays["gain"][0] for m in self.memories])

    def _fitted(self, memory: Memory, name: str, is_stochastic: bool = False) -> FittedPolicy:
        holder, view = self.learner.holder, memory.stage.view
        assert isinstance(holder, Seeing)
        assert view is not None
        return FittedPolicy(holder, memory.arrays[name], view, is_stochastic)

    def _policy(self, memory: Memory, is_stochastic: bool) -> Any:
        if memory.stage.ring:
            return self._fitted(memory, "values", is_stochastic)
        pick = softmax if is_stochastic else greedy_choices
        return memory.stage.policy_of(pick(self._first_pair(memory), self._outputs(memory)))

    @cached_property
    def policies(self) -> list[Any]:
        """Each run's greedy policy. Ties go to the first action."""
        if self.policy is not None:
            raise ModelError("Prediction finds no policy. Use `values`.")
        return [self._policy(memory, False) for memory in self.memories]

    @cached_property
    def stochastic_policies(self) -> list[Any]:
        """Each run's softmax policy."""
        if not self.learner.is_stochastic:
            raise ModelError("Only Reinforce, ActorCritic and PPO learn a stochastic policy.")
        return [self._policy(memory, True) for memory in self.memories]

    def to_frame(self) -> pl.DataFrame:
        """A row for each run and checkpoint, and a column for each of the `figures`."""
        run, at = np.nonzero(~np.isnan(self.steps))
        columns = {name: figure[run, at] for name, figure in self.figures.items()}
        frame = pl.DataFrame({"run": run} | columns, nan_to_null=True)
        return frame.cast({"step": pl.Int64, "episode": pl.Int64})

    def values_frame(self) -> pl.DataFrame:
        """The columns run, state, value and, where the run has them, action and visits."""
        frames, values = [], self.q if self._has_q else self.values
        # Runs on a model share their stage, and so their names.
        for stage, group in groupby(enumerate(self.memories), lambda each: each[1].stage):
            numbers = [number for number, _ in group]
            owner = owners(self._first_pair(self.memories[numbers[0]], not self._has_q))
            names = [name_column("state", stage.states, owner)]
            names += [name_column("action", *stage.pair_actions())] if self._has_q else []
            figures = {"value": values} | ({} if stage.view else {"visits": self.visits})
            own = slice(numbers[0], numbers[-1] + 1)
            frame = pl.DataFrame({"run": numbers}).join(
                pl.DataFrame(names), how="cross", maintain_order="left_right"
            )
            frames.append(frame.with_columns(**{k: np.ravel(x[own]) for k, x in figures.items()}))
        return pl.concat(frames, how="vertical_relaxed")

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        steps = max(int(memory.counts[0]) for memory in self.memories)
        name, grades = ("gap", self.gap) if self.policy is None else ("error", self.error)
        last = grades[:, -1:][~np.isnan(grades[:, -1:])]
        graded = f", mean {name} {last.mean():.4g}" if len(last) else ""
        count = len(self.memories)
        return (
            f"<Run: {type(self.learner).__name__}, {count:,} run{'s' * (count > 1)} of {steps:,} "
            f"steps{graded}{', stopped early' * self.interrupted}>"
        )
