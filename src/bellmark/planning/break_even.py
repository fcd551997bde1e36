"""How far one cost can move before another policy is better.

While a policy stays the same, its values are linear in that cost. Their slopes are its values in
the model that pays 1 for that pair and nothing else.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy import polars as pl

from bellmark.arrays import Floats, frozen, owners
from bellmark.errors import ModelError, NotConverged
from bellmark.model.criteria import Average, Criterion, Horizon, Reach
from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.planning.solution import Evaluation, Solution
from bellmark.planning.solve import evaluate, solve
lazy from bellmark.model.frames import name_column

# A slope that is less than this share of the largest value is rounding.
FLAT = 1e-9


@dataclass(frozen=True)
class BreakEven:
    """The policy is optimal in every state while this pair's cost, or reward, is in the range."""

    state: Any
    action: Any
    current: float
    low: float
    high: float
    is_cost: bool

    def to_frame(self) -> pl.DataFrame:
        """One row, with the columns state, action, current, low and high."""

        names = [name_column(key, Names([getattr(self, key)])) for key in ("state", "action")]
        return pl.DataFrame(names).with_columns(current=self.current, low=self.low, high=self.high)

    def __str__(self) -> str:
        subject = f"{self.action!r} in state {self.state!r} {'costs' if self.is_cost else 'pays'}"
        low, high = f"{self.low:.6g}", f"{self.high:.6g}"
        if self.low == -math.inf and self.high == math.inf:
            return f"This policy stays optimal whatever {subject}."
        if self.low == -math.inf:
            limits = f"less than {high}"
        else:
            limits = f"more than {low}" if self.high == math.inf else f"between {low} and {high}"
        return f"This policy stays optimal while {subject} {limits}; it is {self.current:.6g} now."


def precisely(solution: Solution, mdp: MDP, criterion: Criterion) -> Evaluation:
    """Differences between actions need more digits than values do, where they can be had."""
    try:
        return evaluate(mdp, solution, criterion, rtol=1e-11)
    except NotConverged:
        return evaluate(mdp, solution, criterion)


def break_even(solution: Solution, base: Evaluation, state: Any, action: Any) -> BreakEven:
    """`base` is the solution's policy, evaluated `precisely`."""
    mdp, criterion = solution.mdp, solution.criterion
    pair, sign = mdp.pair(state, action), -1.0 if solution.minimize else 1.0
    if isinstance(criterion, Reach):
        raise ModelError("No cost or reward changes a probability, so none has a break-even point.")
    if np.isinf(base.value(state)) or np.any(sign * base.values == np.inf):
        raise ModelError("There is no break-even point where values are infinite.")
    counting = _paying(mdp, (np.arange(mdp.pair_count) == pair).astype(float))
    if isinstance(criterion, Horizon):
        criterion = replace(criterion, final=None)
    unit = precisely(solution, counting, criterion)
    if isinstance(criterion, Average):
        down, up = (_while_gain_is_best(base, unit, side) for side in (-1, 1))
    elif np.isinf(unit.value(state)):
        # The pair is repeated for ever, so any change in it makes the total infinite.
        down = up = 0.0
    else:
        down = up = math.inf
        for lead, slope in _comparisons(solution, base, unit):
            down = min(down, _room(sign * lead, -sign * slope))
            up = min(up, _room(sign * lead, sign * slope))
    current = float(mdp.pair_reward[pair])
    low, high = (
        end * (abs(end) > FLAT * abs(current)) + 0.0 for end in (current - down, current + up)
    )
    return BreakEven(state, action, current, low, high, solution.minimize)


def _paying(mdp: MDP, rewards: Floats) -> MDP:
    return replace(mdp, pair_reward=frozen(rewards), outcome_reward=None, pair_reward_error=None)


def _room(lead: Floats, slope: Floats) -> float:
    """How far it is to the first alternative whose lead, now 0 or less, rises above 0."""
    rising = np.isfinite(lead) & np.isfinite(slope) & (slope > 0)
    return float((np.maximum(-lead[rising], 0) / slope[rising]).min(initial=np.inf))


def _steep(slope: Floats, values: Floats) -> Floats:
    size = np.abs(values).max(where=np.isfinite(values), initial=0)
    return np.where(np.abs(slope) > FLAT * size, slope, 0)


def _comparisons(
    solution: Solution, base: Evaluation, unit: Evaluation
) -> Iterator[tuple[Floats, Floats]]:
    """How much more each alternative is worth than the policy's action, and the slope of that."""
    owner, criterion = owners(solution.mdp.rows.first_pair), solution.criterion
    # Staying for ever on a cycle that pays nothing is an alternative that no one action shows.
    yield -base.values[solution.may_rest], -_steep(unit.values, unit.values)[solution.may_rest]
    for step in range(criterion.steps if isinstance(criterion, Horizon) else 1):
        if step:
            base, unit = base.at(step), unit.at(step)
        chosen = base.policy.choices[owner]
        with np.errstate(invalid="ignore"):
            lead = base.action_values - base.action_values[chosen]
            slope = unit.action_values - unit.action_values[chosen]
        yield lead, _steep(slope, unit.action_values)


def _while_gain_is_best(base: Evaluation, unit: Evaluation, side: int) -> float:
    """How far the cost can move to one side, by Newton's method on the best gain.

    Comparing actions would stop too soon: a better action in a state that the long run never
    visits gains nothing. The first rival is the policy that is best in the limit.
    """
    sign, mdp, counting = -1.0 if base.minimize else 1.0, base.mdp, unit.mdp
    room, rewards = math.inf, side * counting.pair_reward
    while True:
        rival = solve(_paying(mdp, rewards), Average(), minimize=base.minimize)
        lead = precisely(rival, mdp, Average()).values - base.values
        rates = precisely(rival, counting, Average()).values
        slope = _steep(rates - unit.values, np.maximum(rates, unit.values))
        crossing = _room(sign * lead, sign * side * slope)
        if not crossing < room * (1 - FLAT):
            return room
        room, rewards = crossing, mdp.pair_reward + side * crossing * counting.pair_reward
