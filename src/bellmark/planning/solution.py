"""What `solve` and `evaluate` return."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy import polars as pl

from bellmark.arrays import ROUNDING, Choices, Flags, Floats, Integers, frozen, owners
from bellmark.errors import ModelError
from bellmark.model.criteria import Average, Criterion, Horizon, Reach, Total
from bellmark.model.mdp import MDP, terminal_remark
from bellmark.model.policy import Policy
from bellmark.planning.backup import action_values
from bellmark.planning.certificate import Certificate
from bellmark.planning.horizon import Induction
from bellmark.planning.monitor import Iteration
from bellmark.planning.problem import UNDERFLOW, Problem, control_problem
from bellmark.planning.undiscounted.answer import Answer
from bellmark.planning.undiscounted.average import AverageAnswer
from bellmark.planning.undiscounted.graph import first_pairs, of_pairs
from bellmark.planning.undiscounted.total import TotalAnswer
lazy from bellmark.model.frames import name_column
lazy from bellmark.show.pages.notebook import notebook_html


@dataclass(eq=False, repr=False)
class Evaluation:
    """A policy's values, with bounds that hold the true ones. Costs stay costs.

    Arrays are in the order of `mdp.states`, or of the model's rows where they are for pairs.
    """

    mdp: MDP
    criterion: Criterion
    _whole_policy: Policy
    minimize: bool
    method: str
    iterations: int
    seconds: float
    trace: list[Iteration] | None
    # The proof is for the maximised problem, whose values are `_sign` times the user's.
    _proof: Certificate | Induction | Answer
    _sign: float
    step: int = 0

    @cached_property
    def policy(self) -> Policy:
        """Under a `Horizon` it holds the later steps too."""
        return self._whole_policy.at(self.step)

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats, Floats]:
        return self._arrays_at(self.step)

    def _arrays_at(self, step: int) -> tuple[Floats, Floats, Floats]:
        proof = self._proof.certificate if isinstance(self._proof, Answer) else self._proof
        values, lower, upper, _ = proof.at(step) if isinstance(proof, Induction) else proof
        if self._sign < 0:
            # Subtracting from 0 gives no negative zeros.
            values, lower, upper = 0 - values, 0 - upper, 0 - lower
        return frozen(values), frozen(lower), frozen(upper)

    @property
    def values(self) -> Floats:
        return self._arrays[0]

    @property
    def lower(self) -> Floats:
        return self._arrays[1]

    @property
    def upper(self) -> Floats:
        return self._arrays[2]

    @property
    def gain(self) -> Floats:
        """Under `Average`, another name for `values`."""
        self._average()
        return self.values

    @cached_property
    def bias(self) -> Floats:
        """Under `Average`, what each state collects in all beyond its gain. It has no bounds."""
        return frozen(0 + self._sign * self._average().trusted_bias)

    def _average(self) -> AverageAnswer:
        if not isinstance(self._proof, AverageAnswer):
            raise ModelError("Only results under Average have a gain and a bias.")
        return self._proof

    def value(self, state: Any) -> float:
        return float(self.values[self.mdp.states.position(state, "state")])

    def bounds(self, state: Any) -> tuple[float, float]:
        position = self.mdp.states.position(state, "state")
        return float(self.lower[position]), float(self.upper[position])

    @property
    def start_value(self) -> float:
        """The value from the model's start distribution."""
        return self._from_start(self.values)

    def _from_start(self, numbers: Floats) -> float:
        possible = self.mdp.start > 0
        # Where both infinities are possible there is no mean, and it is NaN.
        with np.errstate(invalid="ignore"):
            return float(np.sum(self.mdp.start[possible] * numbers[possible]))

    @property
    def start_bounds(self) -> tuple[float, float]:
        """Bounds on `start_value`."""
        start = self.mdp.start
        if np.count_nonzero(start) == 1:
            return self.bounds(self.mdp.states[np.argmax(start)])
        # NumPy sums in pairs, within 160 roundings; the start sums to 1 within 256.
        rounding = 512 * ROUNDING * self._from_start(np.maximum(self.upper, -self.lower))
        rounding = rounding if rounding < np.inf else 0.0
        lower, upper = self.lower[start > 0].min(), self.upper[start > 0].max()
        return (
            max(self._from_start(self.lower) - rounding, float(lower)),
            min(self._from_start(self.upper) + rounding, float(upper)),
        )

    def at(self, step: int) -> Self:
        """The results for a step of a `Horizon`, counted from its beginning."""
        if not isinstance(self.criterion, Horizon):
            raise ModelError("Only results under a Horizon differ from step to step.")
        if not (isinstance(step, int | np.integer) and 0 <= step < self.criterion.steps):
            raise ModelError(f"The steps are 0 to {self.criterion.steps - 1}, not {step!r}.")
        return replace(self, step=int(step))

    @property
    def _next_arrays(self) -> tuple[Floats, Floats, Floats]:
        return (
            self._arrays_at(self.step + 1) if isinstance(self._proof, Induction) else self._arrays
        )

    @cached_property
    def _problem(self) -> Problem:
        return control_problem(self.mdp, self.criterion.discount, minimize=False)

    @cached_property
    def action_values(self) -> Floats:
        """For each pair, the value of taking it once and following the policy after that.

        Under `Average` it is the bias, or infinite where the pair leads to another gain.
        """
        if isinstance(self._proof, Answer):
            return frozen(0 + self._sign * self._proof.action_values())
        return frozen(action_values(self._problem, np.append(self._next_arrays[0], 0)))

    def action_value(self, state: Any, action: Any) -> float:
        return float(self.action_values[self.mdp.pair(state, action)])

    def to_frame(self) -> pl.DataFrame:
        """A Polars frame with the columns state, value, lower and upper; under `Average`, bias."""

        numbers = {"value": self.values, "lower": self.lower, "upper": self.upper}
        if isinstance(self.criterion, Average):
            numbers["bias"] = self.bias
        return pl.DataFrame({"state": name_column("state", self.mdp.states), **numbers})

    @cached_property
    def goals(self) -> Flags:
        """For each state, whether the criterion stops there."""
        return (
            self.criterion.goals(self.mdp)
            if isinstance(self.criterion, Total | Reach)
            else self.mdp.flags([])
        )

    @property
    def measure(self) -> str:
        """What the values are: "value", "cost" or "probability"."""
        if isinstance(self.criterion, Reach):
            return "probability"
        return "cost" if self.minimize else "value"

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        lower, upper = self.start_bounds
        radius = 0 if lower == upper else (upper - lower) / 2
        return (
            f"<{type(self).__name__}: {self.measure} "
            f"{self.start_value:.10g} ± {radius:.1e} from the start, "
            f"{len(self.mdp.states):,} states, {self.method}{terminal_remark(self.mdp)}>"
        )


class Solution(Evaluation):
    """An optimal policy. The bounds hold both the optimal values and the policy's own."""

    @cached_property
    def is_best(self) -> Flags:
        """For each pair, whether the bounds leave it possible that it is optimal."""
        is_best = (
            self._proof.best_pairs() if isinstance(self._proof, Answer) else self._may_attain()
        )
        is_best[self.policy.choices[~self.mdp.terminal]] = True
        return frozen(is_best)

    def _may_attain(self) -> Flags:
        problem, sign = self._problem._replace(sign=self._sign), self._sign
        hopeful = sign * self._next_arrays[2 if sign > 0 else 1]
        hopeful += problem.rounding * np.abs(hopeful)
        ceiling = action_values(problem, np.append(hopeful, 0))
        ceiling += 8 * ROUNDING * np.abs(problem.reward) + UNDERFLOW
        if len(problem.reward_error):
            ceiling += problem.reward_error
        assured = self.lower if sign > 0 else -self.upper
        attains: Flags = ceiling >= assured[owners(problem.first_pair)]
        return attains

    def best_actions(self, state: Any) -> list[Any]:
        """Every action that is not provably worse than the best, in the model's order."""
        return [self.mdp.action_of(pair) for pair in self.mdp.pairs_of(state) if self.is_best[pair]]

    @cached_property
    def ties(self) -> Integers:
        """For each state, the number of its best actions."""
        states = owners(self.mdp.rows.first_pair)[self.is_best]
        return frozen(np.bincount(states, minlength=len(self.mdp.states)))

    @cached_property
    def runners_up(self) -> Choices:
        """For each state, the row of the best action that is not among its best; else -1."""
        acting, scores = ~self.mdp.terminal, self._sign * self.action_values
        worse, second = np.where(self.is_best, np.nan, scores), np.zeros(len(acting))
        second[acting] = np.fmax.reduceat(worse, self.mdp.rows.first_pair[:-1][acting])
        return frozen(first_pairs(self._problem, worse == of_pairs(self._problem, second)))

    @cached_property
    def gaps(self) -> Floats:
        """For each state, what taking its runner-up once would lose; NaN where it has none."""
        scores = self._sign * self.action_values
        with np.errstate(invalid="ignore"):
            gaps = np.fmax(scores[self.policy.choices] - scores[self.runners_up], 0)
        return frozen(np.where(self.runners_up < 0, np.nan, gaps))

    @property
    def may_rest(self) -> Flags:
        """For each state, whether `Total()` lets it stay for ever on a cycle that pays nothing."""
        if isinstance(self._proof, TotalAnswer):
            return first_pairs(self._problem, self._proof.resting) >= 0
        return self.mdp.flags([])

    def gap(self, state: Any) -> float:
        return float(self.gaps[self.mdp.states.position(state, "state")])

    def to_frame(self) -> pl.DataFrame:
        """A Polars frame with the columns state, action, value, lower, upper, ties and gap."""

        frame = super().to_frame()
        frame.insert_column(1, action_column("action", self.mdp, self.policy.choices))
        return frame.with_columns(
            ties=pl.Series(self.ties), gap=pl.Series(self.gaps, nan_to_null=True)
        )


def action_column(title: str, mdp: MDP, pairs: Integers) -> pl.Series:
    """The actions of these rows of the model. A negative row gives a null."""

    actions = np.where(pairs < 0, -1, mdp.pair_action[pairs].astype(np.int64))
    return name_column(title, mdp.action_names, actions)
