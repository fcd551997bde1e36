"""What is being estimated: which rewards count, and how large they can be."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.arrays import Flags, Floats
from bellmark.errors import ModelError
from bellmark.formats.logs.log import Log
from bellmark.model.criteria import Discounted, Horizon, Total
from bellmark.model.mdp import float_array

Range = tuple[float, float]


@dataclass(frozen=True)
class Scope:
    """A log under a criterion. Its episodes are cut only where more of them would have counted."""

    log: Log
    discount: float
    # How many steps count, and whether what a state is worth depends on the step.
    horizon: float
    is_timed: bool
    reward_range: Range
    return_range: Range
    # Whether the ranges come from the data and not from the user.
    approximate: bool
    assumptions: tuple[str, ...]

    @cached_property
    def reward(self) -> Floats:
        """With the mean of the action's known rewards for each that is unknown."""
        log, unknown = self.log, self.log.unrewarded
        if not len(unknown):
            return log.reward
        known = ~np.isnan(log.reward)
        counts = np.bincount(log.action, known)
        sums = np.bincount(log.action, np.where(known, log.reward, 0))
        means = np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum() / counts.sum())
        return np.where(known, log.reward, means[log.action])

    @cached_property
    def discounts(self) -> Floats | float:
        """What each row's reward counts for."""
        return 1.0 if self.discount == 1 else self.discount ** self.log.step.astype(np.float64)

    @cached_property
    def returns(self) -> Floats:
        if not self.log.is_sequential:
            return self.reward
        return self.log.by_episode(self.discounts * self.reward)

    @cached_property
    def cut(self) -> Flags:
        return np.zeros(self.log.episodes, np.bool_) if self.log.cut is None else self.log.cut

    def steps_left(self, taken: Any) -> Any:
        """The sum of the discounts of the steps that follow so many."""
        if self.discount == 1:
            return self.horizon - taken
        return (self.discount**taken - self.discount**self.horizon) / (1 - self.discount)


def discount_of(criterion: Any) -> float:
    if isinstance(criterion, Total | Discounted | Horizon) and (
        getattr(criterion, "until", None) is None and getattr(criterion, "final", None) is None
    ):
        return criterion.discount
    raise ModelError(
        f"A log cannot be judged by {criterion!r}. Give Total(), Discounted(0.95) or Horizon(12)."
    )


def scope_of(log: Log, criterion: Any, reward_range: Any, return_range: Any) -> Scope:
    discount = discount_of(criterion)
    rewards = _checked(reward_range, "reward_range")
    returns = _checked(return_range, "return_range")
    is_given = rewards is not None or returns is not None
    if isinstance(criterion, Horizon) and log.longest > criterion.steps:
        log = log.only(log.step < criterion.steps)
    seen = float(np.nanmin(log.reward)), float(np.nanmax(log.reward))
    if not log.is_sequential:
        rewards = rewards or returns
    if rewards:
        _require_within(log, seen, rewards)
    rewards = rewards or _plausible(*seen)
    noun = "cost" if log.minimize else "reward"
    said = [] if is_given else [f"Every {noun} lies from {_span(rewards)}, as those logged do."]
    if log.cut is None:
        return Scope(log, 1.0, 1, False, rewards, rewards, not is_given, tuple(said))

    horizon = criterion.steps if isinstance(criterion, Horizon) else math.inf
    at_end = _pays_at_end(log)
    if at_end and not returns:
        said.append(f"An episode has one {noun}, at its end, as each one logged has.")
    elif discount == 1 and horizon == math.inf and not returns:
        horizon, is_given = log.longest, False
        said.append(f"Only the first {horizon:,} steps count: no episode logged is longer.")
    lengths = log.step[log.last_row] + 1
    timed = (lengths == horizon) & (log.cut | isinstance(criterion, Horizon))
    # Where many episodes end at the same last step, a clock that the state omits has ended them.
    is_timed = bool(timed.any() or np.mean((lengths == log.longest) & ~log.cut) > 0.25)
    log = replace(log, cut=log.cut & ~timed)
    # After its end an episode earns 0 a step.
    rewards = min(rewards[0], 0), max(rewards[1], 0)
    scope = Scope(log, discount, horizon, is_timed, rewards, rewards, not is_given, ())
    if returns:
        _require_returns_within(scope, returns)
    elif not at_end:
        returns = rewards[0] * scope.steps_left(0), rewards[1] * scope.steps_left(0)
        if reward_range is None and not scope.cut.any():
            returns = _plausible(min(scope.returns.min(), 0), max(scope.returns.max(), 0))
            said.append(f"Every episode's sum lies from {_span(returns)}, as those logged do.")
    if reward_range is None and return_range is not None:
        scope = replace(scope, reward_range=(-math.inf, math.inf))
    return replace(scope, return_range=returns or rewards, assumptions=tuple(said))


def _pays_at_end(log: Log) -> bool:
    """Whether rewards are outcomes: one in an episode, with at most an idle step after it."""
    paying = np.flatnonzero(log.reward)
    episode = log.episode[paying]
    is_late = log.last_row[episode] - paying <= 1
    return len(paying) > 0 and bool(is_late.all() and np.diff(episode).all())


def _plausible(least: float, most: float) -> Range:
    """A log with a single value of reward says nothing of the others."""
    if least < most:
        return float(least), float(most)
    return (float(min(least, 0)), float(max(most, 0))) if most else (0.0, 1.0)


def _span(bounds: Range) -> str:
    return f"{bounds[0]:.6g} to {bounds[1]:.6g}"


def _checked(bounds: Any, name: str) -> Range | None:
    if bounds is None:
        return None
    pair = float_array(bounds, name)
    if pair.shape != (2,) or not -1e30 <= pair[0] < pair[1] <= 1e30:
        raise ModelError(f"{name} is {bounds!r}. Give the least and the most, as in (0, 1).")
    return float(pair[0]), float(pair[1])


def _require_within(log: Log, seen: Range, bounds: Range) -> None:
    # A step that pays nothing is always possible in an episode.
    outside = (log.reward != 0) | (not log.is_sequential)
    if seen[0] < bounds[0] or seen[1] > bounds[1]:
        outside &= (log.reward < bounds[0]) | (log.reward > bounds[1])
        if outside.any():
            row = int(outside.argmax())
            raise ModelError(
                f"{log.place(row)}: {log.reward[row]:g} lies outside the range {_span(bounds)}. "
                "Widen --reward-range (reward_range=)."
            )


def _require_returns_within(scope: Scope, bounds: Range) -> None:
    rounding = 1e-9 * (bounds[1] - bounds[0])
    outside = (scope.returns < bounds[0] - rounding) | (scope.returns > bounds[1] + rounding)
    if (outside := outside & ~scope.cut).any():
        episode = int(outside.argmax())
        raise ModelError(
            f"{scope.log.place(int(scope.log.last_row[episode]))}: the episode that ends here sums "
            f"to {scope.returns[episode]:g}, outside the range {_span(bounds)}. "
            "Widen --return-range (return_range=)."
        )
