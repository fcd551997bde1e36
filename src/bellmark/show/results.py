"""Models and results as lines of text: the answer first, then the states."""

import math
from collections.abc import Sequence

import numpy as np

from bellmark.model.criteria import Average, Criterion, Horizon, Reach, Total
from bellmark.model.mdp import MDP
from bellmark.planning.monitor import Iteration
from bellmark.planning.solution import Evaluation, Solution
from bellmark.show.text import Summary, Table, bounds, count, estimate, label, shown_rows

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


def summary(result: Evaluation) -> Summary:
    mdp = result.mdp
    facts = {
        "From": _start(mdp),
        "Criterion": describe_criterion(result.criterion),
        "Model": describe_model(mdp),
        "Method": f"{result.method}, {count(result.iterations, 'iteration')}",
    }
    facts |= _terminal(mdp)
    if len(infinite := np.flatnonzero(np.isinf(result.values))):
        names = [label(mdp.states[position]) for position in infinite[:MOST_NAMES]]
        facts["Infinite"] = f"{_some(names, len(infinite))} ({_why_infinite(result.criterion)})"
    if isinstance(result.criterion, Horizon):
        facts["Policy"] = "changes with the step" if varies(result) else "the same at every step"
    return answer_with(result, result.start_value, result.start_bounds, facts)


def model_summary(mdp: MDP) -> Summary:
    paid = "costs" if mdp.minimize else "rewards"
    named = [mdp.reward_name] if mdp.reward_name else mdp.reward_names
    facts = {
        "Actions": _first(mdp.action_names),
        "Pays": f"{paid} ({_first(named)})" if named else paid,
        "From": _start(mdp),
    }
    if mdp.labels:
        facts["Labels"] = _first([*mdp.labels])
    return Summary(describe_model(mdp), facts | _terminal(mdp))


def pair_table(mdp: MDP) -> Table:
    rows, first_outcome = [], mdp.rows.first_outcome
    for pair in shown_rows(mdp.pair_count, False):
        state = mdp.states[np.searchsorted(mdp.rows.first_pair, np.uint32(pair), "right") - 1]
        outcomes = slice(first_outcome[pair], first_outcome[pair + 1])
        chances, next_states = mdp.rows.probability[outcomes], mdp.next_state[outcomes]
        likeliest = np.argsort(-chances, kind="stable")[:MOST_ACTIONS]
        shares = [_share(mdp.states[next_states[at]], chances[at]) for at in likeliest]
        names = label(state), label(mdp.action_of(pair)), _some(shares, len(chances))
        rows.append([*names, f"{mdp.pair_reward[pair]:.6g}"])
    titles = ["state", "action", "next state", f"expected {'cost' if mdp.minimize else 'reward'}"]
    # Until one of several rewards is chosen, there is none to show.
    width = 3 if mdp.rewards and mdp.reward_name is None else 4
    return Table(titles[:width], [row[:width] for row in rows], 3, mdp.pair_count)


def _terminal(mdp: MDP) -> dict[str, str]:
    terminal = np.flatnonzero(mdp.terminal)
    names = [label(mdp.states[position]) for position in terminal[:MOST_NAMES]]
    return {"Terminal": describe_terminal(names, len(terminal))} if names else {}


def answer_with(
    result: Evaluation, start_value: float, start_bounds: tuple[float, float], facts: dict[str, str]
) -> Summary:
    best = "Least" if result.minimize else "Greatest"
    whose = best if isinstance(result, Solution) else "The policy's"
    lower, upper = bounds(*start_bounds, ANSWER_DIGITS)
    value = estimate(start_value, *start_bounds, ANSWER_DIGITS)
    proven = f"exactly {lower}" if lower == upper else f"between {lower} and {upper}"
    if math.isnan(start_value):
        value, proven = "undefined", "inf from some states and -inf from others; choose a --start"
    return Summary(f"{whose} {describe_quantity(result)}: {value}", {"Proven": proven, **facts})


def describe_terminal(first_names: list[str], total: int) -> str:
    return f"{_some(first_names, total)} (no actions, so worth 0)"


def describe_quantity(result: Evaluation) -> str:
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


def state_table(results: Sequence[Evaluation], every_row: bool) -> Table:
    """A row for each state of each result. Several results are the steps of a horizon."""
    first, size = results[0], len(results[0].mdp.states)
    titles = ["state", "action", first.measure, "lower", "upper"]
    titles += ["bias"] * isinstance(first.criterion, Average)
    titles += ["gap"] * isinstance(first, Solution) + ["step"] * (len(results) > 1)
    shown = shown_rows(len(results) * size, every_row)
    rows = [state_row(results[row // size], row % size, len(results) > 1) for row in shown]
    return Table(titles, rows, 2, len(results) * size)


def trace_table(trace: Sequence[Iteration], every_row: bool) -> Table:
    titles = ["iteration", "step", "seconds", "half width", "changed"]
    rows = [
        [str(it.number), it.step, f"{it.seconds:.4f}", f"{it.half_width:.2e}", str(it.changed)]
        for it in map(trace.__getitem__, shown_rows(len(trace), every_row))
    ]
    return Table(titles, rows, 2, len(trace))


def state_row(result: Evaluation, position: int, with_step: bool) -> list[str]:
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
        shares = [_share(*each) for each in chances[:MOST_ACTIONS]]
        return _some(shares, len(chances))
    chosen = result.policy[state]
    tied = result.best_actions(state) if isinstance(result, Solution) else []
    if others := [label(action) for action in tied if action != chosen]:
        return f"{label(chosen)} (or {_some(others[:MOST_ACTIONS], len(others))})"
    return label(chosen)


def _share(name: object, chance: float) -> str:
    return f"{label(name)} ({100 * chance:.3g}%)"


def _first(names: Sequence[object]) -> str:
    return _some([label(name) for name in names[:MOST_NAMES]], len(names))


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
    return _first(goal) if isinstance(goal, list) else label(goal)


def describe_criterion(criterion: Criterion) -> str:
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
