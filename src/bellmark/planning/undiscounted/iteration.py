"""Run a method without a discount, until each state's residual is small."""

import itertools
from typing import NamedTuple

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Floats, Indices, Integers, owners
from bellmark.planning.auto import FEWEST_LAYERS, OUTWARDS, Auto
from bellmark.planning.backup import Change, SteadyBackup
from bellmark.planning.chain import Chain, Chains
from bellmark.planning.elimination import Band
from bellmark.planning.gauss_seidel import sweep_both_ways, sweep_in_windows
from bellmark.planning.methods import (
    Greedy,
    LinearProgramming,
    Method,
    MethodFailed,
    PolicyIteration,
    ValueIteration,
    solve_program,
)
from bellmark.planning.monitor import Monitor
from bellmark.planning.ordering import backward_order
from bellmark.planning.problem import Problem
from bellmark.planning.refinement import advantages
from bellmark.planning.sparse_elimination import SparseElimination
from bellmark.planning.tolerance import Tolerance

# Evaluations discount by at least the first of these, and by the second while the policy changes.
LEAST_LEAK, SMALL_LEAK = 2.0**-46, 1e-8
# A maze has fewer entries a state than this.
MAZE_ENTRIES = 64
# Of backups in place, between two evaluations.
MOST_ROUNDS = 8
# Elimination takes over after this many iterations; in the band, only within these limits.
MOST_ITERATIONS = 25
MOST_BAND_WORK, MOST_BAND_ENTRIES = 1_000_000_000, 30_000_000


class Search(NamedTuple):
    """How a solve is to be done."""

    method: type[Method]
    tolerance: Tolerance
    monitor: Monitor

    @property
    def automatic(self) -> Search:
        """A named method finds the values. Their last digits and their bounds are left to auto."""
        return self._replace(method=Auto)

    @property
    def closeness(self) -> float:
        """The relative residual to aim for. Errors add up over the steps, so it leaves room."""
        return min(1e-4 * (self.tolerance.rtol or 1.0), 1e-10)


class Target(NamedTuple):
    """A state's residual is to be within its `atol`, plus `rtol` of its value and reward."""

    atol: Floats
    rtol: float


class Relaxed(PolicyIteration):
    """Policy iteration whose corrections are discounted a little, and less as the policy settles.

    This is Bertsekas and Ioffe's lambda-policy iteration. The discount keeps each evaluation well
    posed whatever the policy's cycles, and does not bias the result, since corrections vanish.
    """

    # One less the discount. A policy that never ends costs its inverse, and so that many digits.
    leak = SMALL_LEAK
    # Whether an evaluation may leave some of the residual.
    is_rough = False
    # For the long-run average, one state of each state's end component.
    anchor: Integers | None = None
    # The span of the last residual, and the share of it that the discount alone left.
    _last_span, _left = np.inf, 0.0
    _best_span, _setbacks = np.inf, 0

    def advance(self, values: Floats, greedy: Greedy, goal: float) -> str:
        problem, evaluator = self.problem, self.evaluator
        switching = greedy.switched / problem.state_count
        if len(problem.reward) == problem.state_count:
            switching, self.leak = 0.0, min(self.leak, 1e-6)
        if not switching:
            self.leak = max(self.leak / np.clip(1e5 * self._left, 1, 1000), LEAST_LEAK)
        elif greedy.span > 1e4 * self._last_span:
            self.leak = min(self.leak * 1000, 1e-3)
        elif switching < 0.05:
            self.leak = max(self.leak / np.clip(1000 * self._left, 1, 10), SMALL_LEAK)
        share = np.clip(4 * switching, 0.02, 0.1) if switching else 1e-4
        # Rough evaluations can cycle or diverge, so setbacks push them towards the exact kind.
        self._setbacks = 0 if greedy.span < self._best_span else self._setbacks + 1
        self._best_span = min(self._best_span, greedy.span)
        share *= 0.5 ** max(0, self._setbacks - 2)
        allowed = max(goal / 2, share * self._best_span) if self.is_rough else 0.0

        def evaluated(residual: Floats) -> Floats:
            evaluator.pose(greedy.choices, residual, greedy.reachable(allowed), 1 - self.leak)
            return evaluator.solve()

        correction = evaluated(greedy.residual)
        if self.anchor is not None:
            # The gain that is left in the residual adds a constant, which can swamp the rest.
            level = np.append(correction[self.anchor], 0)
            if ROUNDING * len(level) * np.abs(level).max() > 1e-2 * greedy.span:
                correction = evaluated(greedy.residual - self.leak * level)
                level[:-1] = correction[self.anchor]
            correction -= level
        values += correction
        self._last_span, self._left = greedy.span, self.leak * np.ptp(correction) / greedy.span
        return evaluator.description


class Adaptive(Relaxed):
    """What `auto` comes to: rough evaluations at first, after backups in place in a maze."""

    leak, is_rough = 1e-3, True
    # Backups in place can undo each evaluation's work, so they must not go on for ever.
    _looks_left = 40

    def begin(self, values: Floats) -> str:
        problem = self.problem._replace(discount=1 - 2.0**-50)
        is_sparse = problem.work < MAZE_ENTRIES * problem.state_count
        if problem.can_end and is_sparse and not values.any():
            self.evaluator.ordering = ordering = backward_order(problem)
            if len(ordering.layers) > FEWEST_LAYERS:
                if sweep_in_windows(problem, ordering, values, 0.0, True):
                    return OUTWARDS
                values[:] = 0
        return super().begin(values)

    def advance(self, values: Floats, greedy: Greedy, goal: float) -> str:
        step, problem = super().advance(values, greedy, goal), self.problem
        # News travels a step for each policy, and further in sweeps, which cost little beside it.
        rounds = min(MOST_ROUNDS, self.evaluator.work // (12 * problem.work))
        if rounds and greedy.switched and len(problem.reward) > len(values) and self._looks_left:
            self._looks_left -= 1
            self._look_ahead(values, greedy.choices, rounds)
        return step

    def _look_ahead(self, values: Floats, choices: Choices, rounds: int) -> None:
        """Add a correction that is found by backups in place, with the method's own discount."""
        whole, correction = self.problem._replace(discount=1.0), np.zeros(len(values))
        excess = advantages(whole, values, correction).amount
        if (anchor := self.anchor) is not None:
            gain = np.bincount(anchor, excess[choices])[anchor] / np.bincount(anchor)[anchor]
            excess -= gain[owners(whole.first_pair)]
        remainder = self.problem.with_rewards(excess)
        for _ in range(rounds):
            sweep_both_ways(remainder, correction)
        values += correction


def begin(
    search: Search, problem: Problem, values: Floats, starts: Indices | None = None
) -> tuple[Method, str]:
    """The method that stands for the one asked for, and what was done for a start.

    For the long-run average, `starts` says where each end component begins.
    """
    kind, component = search.method, None if starts is None else owners(starts)
    if kind is LinearProgramming:
        values[:-1] = solve_program(problem, component)
    if kind is not ValueIteration:
        # Undamped, the sweeps of a periodic chain would never settle.
        problem = problem._replace(discount=0.999)
    if not issubclass(kind, PolicyIteration):
        return kind(problem, search.monitor, relative=True), "start"
    method = (Adaptive if kind is Auto else Relaxed)(problem, search.monitor, relative=True)
    method.anchor = None if starts is None else starts[component]
    return method, "linear program" if kind is LinearProgramming else method.begin(values)


class Stall:
    """Tells when the residual has stopped shrinking."""

    def __init__(self, method: Method) -> None:
        self.evaluates = isinstance(method, PolicyIteration)
        self.patience = 1000 + 4 * method.problem.state_count
        self.best, self.waited = np.inf, 0.0

    def detected(self, span: float, change: Change) -> bool:
        # News may take long to cross a model, but not once a policy stands evaluated.
        futile = span <= change.error or (self.evaluates and not change.switched)
        self.waited = (
            0 if span < self.best else self.waited + (0.1 if futile else 1 / self.patience)
        )
        self.best = min(self.best, span)
        return self.waited > 1 or not span < np.inf


class Exact:
    """Policy iteration on the values themselves, not on corrections, for one problem's moves.

    On a slippery map the best policy can take 1e20 steps, over which no residual is small enough.
    """

    def __init__(self, problem: Problem) -> None:
        self.sparse, self.was_needed = SparseElimination(problem), False
        starts = problem.first_outcome[problem.first_pair]
        rows = problem.successor, problem.probability
        # It holds every policy's chain.
        band = Band(Chain(starts[:-1], starts[1:], *rows, 1.0, True, len(problem.successor)))
        fits = band.work < MOST_BAND_WORK and band.entries < MOST_BAND_ENTRIES
        self.band_work = band.work if fits else np.inf

    def is_worth(self, spent: float) -> bool:
        """Whether to take over from evaluations that have cost so much, and are not done."""
        return self.band_work < np.inf or self.sparse.is_cheaper(spent / 4, spent)

    def settle(self, backup: SteadyBackup, values: Floats, monitor: Monitor) -> None:
        problem, chains = backup.problem, Chains(backup.problem, for_sweeps=False)
        self.was_needed, highest, futile = True, np.full(len(values), -np.inf), 0
        for _ in range(20 * MOST_ITERATIONS):
            if monitor.iterations >= monitor.most:
                raise MethodFailed(monitor.exhausted)
            chain, rewards = chains.of(backup.choices), np.append(problem.reward[backup.choices], 0)
            if self.band_work == np.inf or self.sparse.is_cheaper(
                self.band_work, 10 * self.band_work
            ):
                values[:] = self.sparse.solve(chain, rewards)
            else:
                values[:] = Band(chain).solve(rewards)
            switched = backup(values).switched
            monitor.record(np.inf, switched, "policy evaluated by elimination")
            # Rounding can make policies that are as good as each other take turns for ever.
            futile = 0 if np.any(values - 64 * ROUNDING * np.abs(values) > highest) else futile + 1
            np.maximum(highest, values, out=highest)
            if not switched or futile == 3:
                return
            sweep_both_ways(problem, values)
            backup(values)


def iterate(
    problem: Problem, search: Search, values: Floats, target: Target, exact: Exact | None = None
) -> None:
    """Move the values of a problem that ends to the target, or as near as they will come.

    `exact` brings what was learnt on the same moves with other rewards.
    """
    method, step = begin(search, problem, values)
    backup, monitor, stall = SteadyBackup(problem), search.monitor, Stall(method)
    rtol, exact = max(target.rtol, problem.rounding), exact or Exact(problem)
    evaluator, spent = method.evaluator if isinstance(method, PolicyIteration) else None, 0
    if evaluator:
        evaluator.elimination = exact.sparse
    for done in itertools.count():
        change = backup(values)
        residual = backup.values - values
        limit = target.atol + rtol * (np.abs(values[:-1]) + np.abs(problem.reward[backup.choices]))
        size = np.abs(residual[:-1])
        unsettled = size > limit
        monitor.record(np.inf, change.switched, step)
        if not unsettled.any():
            return
        stalled = stall.detected(span := size[unsettled].max(), change)
        must = stalled or exact.was_needed
        is_due = must or done >= MOST_ITERATIONS or exact.band_work < 10 * problem.work
        if evaluator and is_due and exact.is_worth(np.inf if must else spent):
            exact.settle(backup, values, monitor)
            return
        if stalled:
            return
        if monitor.iterations >= monitor.most:
            raise MethodFailed(monitor.exhausted)
        if evaluator:
            # Leaving out what is settled lets an evaluation work at the scale of what is not.
            residual[:-1][size < limit / 2] = 0
        before = values.copy()
        greedy = Greedy(backup.choices, residual, span, change.switched)
        step = method.advance(values, greedy, limit[unsettled].min() / 4)
        spent += evaluator.work if evaluator else 0
        if evaluator and not change.switched:
            # What a correction leaves of a value that it cancels is noise; a true 0 must be 0.
            values[np.abs(values) < 1e-9 * np.abs(before)] = 0
        # The more steps a run takes, the more a residual adds up to.
        steps = np.abs(values - before).max() / span if not change.switched else 0.0
        rtol = max(min(rtol, 100 * target.rtol / max(steps, 1)), problem.rounding)
