"""What `learn` returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl

from bellmark.arrays import Floats, Indices, owners
from bellmark.errors import ModelError
from bellmark.learning.episodes import EPISODES
from bellmark.learning.grading import greedy_choices
from bellmark.learning.learner import Learner, Setting
from bellmark.learning.memory import Memory
from bellmark.learning.stages.model_stage import ModelStage
from bellmark.learning.trial_runner import AT_EPISODE, AT_STEP, GRADE, MEAN_LENGTH, MEAN_RETURN
from bellmark.model.criteria import Average, Criterion, Reach
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.planning.solution import Evaluation
lazy from bellmark.model.frames import name_column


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
        return Setting(self.criterion.discount, is_average, sign, self.policy)

    @property
    def mdp(self) -> MDP | None:
        stage = self.memories[0].stage
        return stage.mdp if isinstance(stage, ModelStage) else None

    @cached_property
    def _checkpoints(self) -> Floats:
        """After Ctrl-C some runs have fewer, and NaN for the rest."""
        tables = [memory.array("checkpoints", 0).reshape(-1, 5) for memory in self.memories]
        padded = np.full((len(tables), max(map(len, tables)), 5), np.nan)
        for target, table in zip(padded, tables, strict=True):
            target[: len(table)] = table
        return padded

    def _grades(self, wanted: bool) -> Floats:
        grades = self._checkpoints[:, :, GRADE]
        return grades if wanted and not np.isnan(grades).all() else grades[:, :0]

    @property
    def gap(self) -> Floats:
        """At each checkpoint, what the greedy policy loses from the start. Empty if not graded."""
        return self._grades(self.policy is None)

    @property
    def error(self) -> Floats:
        """At each checkpoint, how far the predictions are from the truth. Empty if not graded."""
        return self._grades(self.policy is not None)

    @property
    def steps(self) -> Floats:
        """The steps taken by each checkpoint."""
        return self._checkpoints[:, :, AT_STEP]

    @property
    def episodes(self) -> Floats:
        """The episodes finished by each checkpoint."""
        return self._checkpoints[:, :, AT_EPISODE]

    @property
    def returns(self) -> Floats:
        """The mean undiscounted return of the episodes since the checkpoint before; NaN if none."""
        return self._checkpoints[:, :, MEAN_RETURN]

    @property
    def lengths(self) -> Floats:
        return self._checkpoints[:, :, MEAN_LENGTH]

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
    def states(self) -> list[Any]:
        return [memory.stage.states for memory in self.memories]

    def _first_pair(self, memory: Memory) -> Indices:
        count = len(memory.stage.states) + 1
        if self.policy is not None:
            return np.arange(count, dtype=np.uint32)
        return memory.stage.first_pair[:count]

    def _estimates(self, memory: Memory, name: str, first_pair: Indices) -> Floats:
        """Where an episode has ended nothing more is earned, whatever the estimates began at."""
        owner, mdp = owners(first_pair), self.mdp
        learned = 0 + self.setting.sign * memory.arrays[name][: first_pair[-1]]
        estimates = np.where(memory.stage.ended[owner], 0, learned)
        if isinstance(self.criterion, Reach) and mdp is not None:
            estimates[self.criterion.goals(mdp)[owner]] = 1
        return estimates

    @cached_property
    def q(self) -> Any:
        """The value of each state-action pair."""
        if self.policy is not None:
            raise ModelError("Prediction learns the values of states, not actions. Use `values`.")
        return self._each(
            lambda memory: self._estimates(memory, "values", self._first_pair(memory))
        )

    @cached_property
    def values(self) -> Any:
        """The value of each state: the policy's, or that of the best action."""

        def by_state(memory: Memory) -> Floats:
            starts = np.arange(len(memory.stage.states) + 1, dtype=np.uint32)
            return self._estimates(memory, "values_highest", starts)

        return self._each(by_state)

    @cached_property
    def visits(self) -> Any:
        """How often each pair has been learned from; in prediction, each state."""
        return self._each(lambda m: m.arrays["values_visits"][: self._first_pair(m)[-1]].copy())

    @property
    def gain(self) -> Floats:
        """Under `Average`, each run's estimate of the reward per step."""
        if not self.setting.is_average:
            raise ModelError("Only a run under Average has a gain.")
        return np.array([0 + self.setting.sign * m.arrays["gain"][0] for m in self.memories])

    @cached_property
    def policies(self) -> list[Mapping[Any, Any]]:
        """Each run's greedy policy. Ties go to the first action."""
        if self.policy is not None:
            raise ModelError("Prediction finds no policy. Use `values`.")
        return [
            memory.stage.policy_of(
                greedy_choices(self._first_pair(memory), memory.arrays["values"])
            )
            for memory in self.memories
        ]

    def to_frame(self) -> pl.DataFrame:
        """A row for each run and checkpoint: run, step, episode, gap or error, return, length."""

        run, at = np.nonzero(~np.isnan(self.steps))
        counts = {"step": self.steps, "episode": self.episodes}
        numbers = {"gap": self.gap, "error": self.error}
        numbers |= {"return": self.returns, "length": self.lengths}
        return pl.DataFrame(
            {"run": run}
            | {name: column[run, at].astype(np.int64) for name, column in counts.items()}
            | {name: column[run, at] for name, column in numbers.items() if column.size},
            nan_to_null=True,
        )

    def values_frame(self) -> pl.DataFrame:
        """The columns run, state, action, value and visits. In prediction there is no action."""

        frames, values = [], self.q if self.policy is None else self.values
        for number, memory in enumerate(self.memories):
            stage, owner = memory.stage, owners(self._first_pair(memory))
            if number == 0 or stage is not self.memories[0].stage:
                names = [name_column("state", Names(stage.states), owner)]
                names += [name_column("action", *stage.pair_actions())] * (self.policy is None)
            frame = pl.DataFrame([pl.Series("run", np.full(len(owner), number)), *names])
            frames.append(frame.with_columns(value=values[number], visits=self.visits[number]))
        return pl.concat(frames, how="vertical_relaxed")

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
