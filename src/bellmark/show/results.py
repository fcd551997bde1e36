"""Models and results as lines of text: the answer first, then the states."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bellmark.model.criteria import Average, Criterion, Horizon, Reach, Total
from bellmark.model.mdp import MDP
from bellmark.planning.monitor import Iteration
from bellmark.planning.solution import Evaluation, Solution
from bellmark.show.text import aligned, bounds, count, estimate, label

# A longer table is cut to its two ends.
MOST_ROWS = 40
END_ROWS = 10
MOST_NAMES = 8
MOST_ACTIONS = 3
ANSWER_DIGITS = 10
TABLE_DIGITS = 8


def describe_model(mdp: MDP) -> str:
    return describe_size(len(mdp.states), mdp.pair_count, mdp.transition_count)


def describe_size(states: int, pairs: int, transitions: int) -> str:
    return (
        f"{count(states, 'state')}, {count(pairs, 'state-action pair')}, "
        f"{count(transitions, 'transition')}"
    )


def summary(result: Evaluation) -> Iterator[str]:
    mdp = result.mdp
    facts = {
        "From": _start(mdp),
        "Criterion": _criterion(result.criterion),
        "Model": describe_model(mdp),
        "Method": f"{result.method}, {count(result.iterations, 'iteration')}",
    }
    if len(terminal := np.flatnonzero(mdp.terminal)):
        names = [label(mdp.states[position]) for position in terminal[:MOST_NAMES]]
        facts["Terminal"] = describe_terminal(names, len(terminal))
    if len(infinite := np.flatnonzero(np.isinf(result.values))):
        names = [label(mdp.states[position]) for position in infinite[:MOST_NAMES]]
        facts["Infinite"] = f"{_some(names, len(infinite))} ({_why_infinite(result.criterion)})"
    if isinstance(result.criterion, Horizon):
        facts["Policy"] = "changes with the step" if varies(result) else "the same at every step"
    yield from answer_lines(result, result.start_value, result.start_bounds, facts)


def answer_lines(
    result: Evaluation, start_value: float, start_bounds: tuple[float, float], facts: dict[str, str]
) -> Iterator[str]:
    best = "Least" if result.minimize else "Greatest"
    whose = best if isinstance(result, Solution) else "The policy's"
    lower, upper = bounds(*start_bounds, ANSWER_DIGITS)
    value = estimate(start_value, *start_bounds, ANSWER_DIGITS)
    proven = f"exactly {lower}" if lower == upper else f"between {lower} and {upper}"
    if math.isnan(start_value):
        value, proven = "undefined", "inf from some states and -inf from others; choose a --start"
    yield f"{whose} {_quantity(result)}: {value}"
    facts = {"Proven": proven, **facts}
    yield from aligned([(f"  {title}", fact) for title, fact in facts.items()], left=2)


def describe_terminal(first_names: list[str], total: int) -> str:
    return f"{_some(first_names, total)} (no actions, so worth 0)"


def _quantity(result: Evaluation) -> str:
    noun = "cost" if result.minimize else "reward"
    if isinstance(result.criterion, Reach):
        return "probability"
    return (
        f"average {noun} per step" if isinstance(result.criterion, Average) else f"expected {noun}"
    )


def varies(result: Evaluation) -> bool:
    """Whether the policy differs between any two steps."""
    policy = result.policy
    later = map(policy.at, range(1, policy.steps))
    if policy.is_deterministic:
        return any(not np.array_equal(step.choices, policy.choices) for step in later)
    return any(not np.array_equal(step.weights, policy.weights) for step in later)


def state_table(results: Sequence[Evaluation], every_row: bool) -> Iterator[str]:
    """A row for each state of each result. Several results are the steps of a horizon."""
    first, size = results[0], len(results[0].mdp.states)
    titles = ["state", "action", first.measure, "lower", "upper"]
    titles += ["bias"] * isinstance(first.criterion, Average)
    titles += ["gap"] * isinstance(first, Solution) + ["step"] * (len(results) > 1)
    shown = _shown(len(results) * size, every_row)
    rows = [_row(results[row // size], row % size, len(results) > 1) for row in shown]
    yield from _with_gap(list(aligned([titles, *rows], left=2)), len(results) * size)


def trace_table(trace: Sequence[Iteration], every_row: bool) -> Iterator[str]:
    titles = ["iteration", "step", "seconds", "half width", "changed"]
    rows = [
        [str(it.number), it.step, f"{it.seconds:.4f}", f"{it.half_width:.2e}", str(it.changed)]
        for it in map(trace.__getitem__, _shown(len(trace), every_row))
    ]
    yield from _with_gap(list(aligned([titles, *rows], left=2)), len(trace))


def _shown(rows: int, every_row: bool) -> Sequence[int]:
    if every_row or rows <= MOST_ROWS:
        return range(rows)
    return [*range(END_ROWS), *range(rows - END_ROWS, rows)]


def _with_gap(lines: list[str], rows: int) -> list[str]:
    if hidden := rows + 1 - len(lines):
        lines.insert(1 + END_ROWS, f"... {hidden:,} more rows; --all shows them")
    return lines


def _row(result: Evaluation, position: int, with_step: bool) -> list[str]:
    state = result.mdp.states[position]
    row = [
        label(state),
        action_cell(result, position),
        f"{result.values[position]:.{TABLE_DIGITS}g}",
        *bounds(float(result.lower[position]), float(result.upper[position]), TABLE_DIGITS),
    ]
    if isinstance(result.criterion, Average):
        row.append(f"{result.bias[position]:.6g}")
    if isinstance(result, Solution):
        row.append("" if math.isnan(gap := result.gaps[position]) else f"{gap:.4g}")
    return row + [str(result.step)] * with_step


def action_cell(result: Evaluation, position: int) -> str:
    if result.goals[position]:
        return "(goal)"
    return (
        "(terminal)"
        if result.mdp.terminal[position]
        else _actions(result, result.mdp.states[position])
    )


def _actions(result: Evaluation, state: object) -> str:
    if not result.policy.is_deterministic:
        chances = sorted(result.policy[state].items(), key=lambda item: -item[1])
        shares = [f"{label(action)} ({100 * p:.3g}%)" for action, p in chances[:MOST_ACTIONS]]
        return _some(shares, len(chances))
    chosen = result.policy[state]
    tied = result.best_actions(state) if isinstance(result, Solution) else []
    if others := [label(action) for action in tied if action != chosen]:
        return f"{label(chosen)} (or {_some(others[:MOST_ACTIONS], len(others))})"
    return label(chosen)


def _some(shown: list[str], total: int) -> str:
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def _start(mdp: MDP) -> str:
    states = np.flatnonzero(mdp.start)
    return describe_start(label(mdp.states[states[0]]), len(states), mdp.given_start is not None)


def describe_start(first_name: str, states: int, is_given: bool) -> str:
    if states == 1:
        return f"state {first_name}"
    if not is_given:
        return f"any of {states:,} states, equally likely"
    return f"the given distribution over {states:,} states"


def _why_infinite(criterion: Criterion) -> str:
    must_arrive = isinstance(criterion, Total) and criterion.until is not None
    return "the goal may never be reached" if must_arrive else "the sum never stops"


def _goal(goal: object) -> str:
    if not isinstance(goal, list):
        return label(goal)
    return _some([label(state) for state in goal[:MOST_NAMES]], len(goal))


def _criterion(criterion: Criterion) -> str:
    if isinstance(criterion, Average):
        return "the long run"
    if isinstance(criterion, Reach):
        return (
            f"reach {_goal(criterion.label if criterion.states is None else [*criterion.states])}"
        )
    if isinstance(criterion, Total):
        return "the total " + (
            "for ever" if criterion.until is None else f"until {_goal(criterion.until)}"
        )
    discount = f"discount {criterion.discount!r}"
    if not isinstance(criterion, Horizon):
        return f"for ever, {discount}"
    steps = count(criterion.steps, "step") + f", {discount}" * (criterion.discount < 1)
    return steps + ", then final values" * (criterion.final is not None)
