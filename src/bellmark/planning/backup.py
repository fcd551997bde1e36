"""The Bellman backup: each state's best action value, and the action that has it."""

from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Floats, signed, unsigned
from bellmark.jit import inlined, kernel
from bellmark.planning.problem import UNDERFLOW, Problem, next_value, pairs, prefetch_pair
from bellmark.planning.team import ALONE, Team
from bellmark.threads import spread

# Keeping a ceiling on each action value pays where a state has this many outcomes in all.
SKIPPING_PAYS = 24

_NONE = np.empty(0)


class Change(NamedTuple):
    """What one backup did to the values v."""

    # The least gain over v under the chosen actions, and the most under any.
    low: float
    high: float
    # Rounding moved neither by more than this.
    error: float
    # The number of states whose chosen action changed.
    switched: int
    # The smallest lead of a best action over another, among those that were not called ties.
    closest: float


class Backup:
    """Applies the backup again and again, reading as few rows as it can.

    Equal rows are read once. Otherwise each action value has a ceiling, which rises with the
    largest rise in the values; a row whose ceiling is under the incumbent's value is not read.
    """

    def __init__(self, problem: Problem, team: Team = ALONE) -> None:
        self.problem, self.team = problem, team
        state_count, pair_count = problem.state_count, len(problem.reward)
        # Both are overwritten by each call. The values end in the 0 that stands for the end.
        self.values = np.zeros(state_count + 1)
        self.choices: Choices = np.empty(state_count, np.int32)
        self.choices.fill(-1)
        self.work = problem.work
        self._shared = self._ceilings = self._seen = _NONE
        self._drift = 0.0
        reward_error = problem.reward_error.max() if len(problem.reward_error) else 0.0
        self._reward_error = team.most(reward_error)
        if len(problem.representative):
            self._shared = np.empty(len(problem.representative))
            self._shared_work = len(self._shared) * len(problem.successor) // pair_count
            self.work = self._shared_work + 2 * pair_count
        elif (
            pair_count > 1.5 * state_count and len(problem.successor) > SKIPPING_PAYS * state_count
        ):
            # Where all values are 0, an action's value is its reward.
            self._ceilings = problem.sign * problem.reward
            self._seen = np.zeros(state_count + 1 + team.borrowed)
            self.work = pair_count + 2 * len(problem.successor) * state_count // pair_count
        self._started = False

    def hold(self, choices: Choices) -> None:
        """Take these as the choices so far."""
        self.choices[:], self._started = choices, True

    def __call__(self, values: Floats, slack: float = 0.0, watch: float = 0.0) -> Change:
        """Back up `values`. An action must lead an earlier one by more than `slack` to be chosen.

        `Change.closest` is exact up to `watch`.
        """
        problem, team, count = self.problem, self.team, len(self.choices)
        work, values = self.work, team.around(values)
        if len(self._shared):
            spread(_share, len(self._shared), self._shared_work, problem, values, self._shared)
            work -= self._shared_work
        elif len(self._ceilings):
            read = len(values) if team.borrowed else count + problem.can_end
            rise, size = _rise(values, self._seen, read)
            self._drift += problem.discount * rise
            self._drift += problem.rounding * (size + abs(self._drift)) + UNDERFLOW
            if not self._started:
                _choose_highest(problem, self._ceilings, self.choices)
            # In the worst case no row is skipped, and Ctrl-C must not wait for all of them.
            work = max(work, problem.work // 8)
        pieces = spread(
            back_up_states,
            count,
            work,
            problem,
            values,
            self._shared,
            self._ceilings,
            self._drift,
            slack,
            max(slack, watch),
            self.values,
            self.choices,
        )
        low, high, size, switched, closest = pieces[0]
        for piece in pieces[1:]:
            low, high, size = min(low, piece[0]), max(high, piece[1]), max(size, piece[2])
            switched, closest = switched + piece[3], min(closest, piece[4])
        if not self._started:
            self._started, switched = True, count
        if team.is_split:
            low, high, size = team.least(low), team.most(high), team.most(size)
            switched, closest = team.count(switched), team.least(closest)
        if problem.can_end:
            low, high = min(low, 0.0), max(high, 0.0)
        error = problem.rounding * size + self._reward_error + UNDERFLOW
        return Change(low, high, error, switched, closest)


class SteadyBackup(Backup):
    """Keeps the incumbent on a tie. Without a discount, policy iteration can cycle otherwise."""

    def __call__(self, values: Floats, slack: float = 0.0, watch: float = 0.0) -> Change:
        held = self.choices.copy()
        change = super().__call__(values, slack, watch)
        kept = _restore_ties(self.problem, values, self.values, held, self.choices)
        return change._replace(switched=change.switched - kept)


@kernel
def _restore_ties(
    problem: Problem, values: Floats, backed_up: Floats, held: Choices, choices: Choices
) -> int:
    kept = 0
    for state in range(len(held)):
        if held[state] != choices[state] and held[state] >= 0:
            value = _action_value(problem, held[state], next_value(problem, held[state], values))
            if backed_up[state] - value <= 8 * ROUNDING * (abs(value) + abs(values[state])):
                choices[state], kept = held[state], kept + 1
    return kept


@kernel
def back_up_states(
    start: int,
    stop: int,
    problem: Problem,
    values: Floats,
    shared: Floats,
    ceilings: Floats,
    drift: float,
    slack: float,
    watch: float,
    backed_up: Floats,
    choices: Choices,
) -> tuple[float, float, float, int, float]:
    low, high, size, switched, closest = np.inf, -np.inf, 0.0, 0, np.inf
    for state in range(unsigned(start), unsigned(stop)):
        incumbent = signed(choices[state])
        # The best value, the second best, the chosen action's, and what it takes to displace that.
        ranking = (-np.inf, -np.inf, -np.inf, -np.inf, -1)
        if len(shared):
            hopeless = -np.inf
            if incumbent >= 0:
                hopeless = (
                    _action_value(problem, incumbent, shared[problem.group[incumbent]]) - watch
                )
            for pair in pairs(problem, state):
                value = _action_value(problem, pair, shared[problem.group[pair]])
                if value >= hopeless:
                    ranking = _rank(ranking, value, pair, slack)
        elif len(ceilings) and incumbent >= 0:
            prefetch_pair(problem, choices[min(signed(state) + 6, stop - 1)])
            held = _action_value(problem, incumbent, next_value(problem, incumbent, values))
            hopeless = held - watch - drift
            for pair in pairs(problem, state):
                if signed(pair) == incumbent:
                    value = held
                elif ceilings[pair] < hopeless:
                    continue
                else:
                    value = _action_value(problem, pair, next_value(problem, pair, values))
                ceilings[pair] = value - drift
                if value >= held - watch:
                    ranking = _rank(ranking, value, pair, slack)
        else:
            for pair in pairs(problem, state):
                value = _action_value(problem, pair, next_value(problem, pair, values))
                ranking = _rank(ranking, value, pair, slack)
        best, second, chosen_value, _, chosen = ranking
        if chosen < 0:
            # A terminal state is worth 0. Any other has overflowed.
            terminal = problem.first_pair[state] == problem.first_pair[state + unsigned(1)]
            best = chosen_value = 0.0 if terminal else -np.inf
        backed_up[state], choices[state] = best, chosen
        switched += chosen != incumbent
        low, high = min(low, chosen_value - values[state]), max(high, best - values[state])
        size = max(size, abs(best), abs(values[state]))
        closest = min(closest, best - second if best > _to_displace(second, slack) else np.inf)
    return low, high, size, switched, closest


@inlined
def _action_value(problem: Problem, pair: int, next_value: float) -> float:
    return float(problem.sign * problem.reward[unsigned(pair)] + problem.discount * next_value)


@inlined
def _to_displace(value: float, slack: float) -> float:
    # Action values that differ by rounding alone are ties, which go to the model's order.
    return value + slack + 8 * ROUNDING * abs(value)


@inlined
def _rank(
    ranking: tuple[float, float, float, float, int], value: float, pair: int, slack: float
) -> tuple[float, float, float, float, int]:
    best, second, chosen_value, bar, chosen = ranking
    if value > bar:
        chosen_value, bar, chosen = value, _to_displace(value, slack), signed(pair)
    return max(best, value), max(second, min(best, value)), chosen_value, bar, chosen


@kernel
def _share(start: int, stop: int, problem: Problem, values: Floats, shared: Floats) -> None:
    for group in range(start, stop):
        shared[group] = next_value(problem, problem.representative[group], values)


@kernel
def _rise(values: Floats, seen: Floats, count: int) -> tuple[float, float]:
    """The largest rise from `seen`, which becomes `values`, and the largest size in either."""
    rise, size = -np.inf, 0.0
    for state in range(count):
        rise = max(rise, values[state] - seen[state])
        size = max(size, abs(values[state]) + abs(seen[state]))
        seen[state] = values[state]
    return rise, size


@kernel
def _choose_highest(problem: Problem, ceilings: Floats, choices: Choices) -> None:
    for state in range(len(choices)):
        highest, chosen = -np.inf, -1
        for pair in pairs(problem, state):
            chosen = signed(pair) if ceilings[pair] > highest else chosen
            highest = max(highest, ceilings[pair])
        choices[state] = chosen


def action_values(problem: Problem, values: Floats) -> Floats:
    """The value of every pair, given the values of the states and of the end."""
    if len(problem.representative):
        shared = np.empty(len(problem.representative))
        _share(0, len(shared), problem, values, shared)
        return problem.sign * problem.reward + problem.discount * shared[problem.group]
    result = np.empty(len(problem.reward))
    spread(_action_values, len(result), problem.work, problem, values, result)
    return result


@kernel
def _action_values(start: int, stop: int, problem: Problem, values: Floats, result: Floats) -> None:
    for pair in range(start, stop):
        result[pair] = _action_value(problem, pair, next_value(problem, pair, values))


@kernel
def back_up_repeatedly(
    problem: Problem, values: Floats, backed_up: Floats, choices: Choices, most: int, goal: float
) -> int:
    """Value iteration on a small model, where a call from Python would cost more than a backup.

    Stops early once the span of the change is within `goal`, and returns the backups made.
    """
    count, unused = len(choices), values[:0]
    for done in range(most):
        low, high, _, _, _ = back_up_states(
            0, count, problem, values, unused, unused, 0.0, 0.0, 0.0, backed_up, choices
        )
        if problem.can_end:
            low, high = min(low, 0.0), max(high, 0.0)
        if high - low <= goal:
            return done
        for state in range(count):
            values[state] = backed_up[state]
    return most
