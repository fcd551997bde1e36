"""An explanation as lines of text."""

import math
from collections.abc import Iterator

import numpy as np

from bellmark.model.criteria import Average, Discounted, Horizon, Reach
from bellmark.planning.explanation import Explanation
from bellmark.show.results import action_cell
from bellmark.show.text import MOST_ROWS, aligned, label

# Each range takes an evaluation of every step, so all are given only for a small model.
MOST_RANGE_STEPS = 2_000


def choice_table(explanation: Explanation, every_row: bool) -> Iterator[str]:
    """A row for each state or, where there are many, for those that take the most time."""
    solution, shares = explanation.solution, explanation.shares
    states, criterion = solution.mdp.states, solution.criterion
    hidden = 0 if every_row else max(0, len(states) - MOST_ROWS)
    shown = np.argsort(-shares, kind="stable")[:MOST_ROWS] if hidden else range(len(states))
    kind = {Average: "long-run", Discounted: "discounted"}.get(type(criterion), "expected")
    rows = [["state", "best action", "runner-up", "it would lose", f"{kind} share"]]
    for position in map(int, shown):
        state, gap = states[position], solution.gaps[position]
        second = (
            ["", ""] if math.isnan(gap) else [label(explanation.runner_up(state)), f"{gap:.4g}"]
        )
        share = f"{100 * shares[position]:.3g}%"
        rows.append([label(state), action_cell(solution, position), *second, share])
    yield from aligned(rows, left=3)
    if hidden:
        yield f"... {hidden:,} more states, with less of the time; --all shows them"


def range_table(explanation: Explanation) -> Iterator[str]:
    """The break-even range of every pair, or how to ask for one."""
    solution = explanation.solution
    mdp, criterion = solution.mdp, solution.criterion
    if isinstance(criterion, Reach) or np.isinf(solution.values).any():
        return
    noun, steps = "cost" if solution.minimize else "reward", 1
    if isinstance(criterion, Horizon):
        steps = criterion.steps
    yield ""
    if mdp.pair_count > MOST_ROWS or mdp.pair_count * steps > MOST_RANGE_STEPS:
        yield f"For how far one {noun} can move, add --break-even STATE ACTION."
        return
    yield f"The policy stays optimal while any one {noun} stays within its range:"
    rows = [["state", "action", noun, "from", "to"]]
    for position in np.flatnonzero(~solution.goals):
        for action in mdp.actions(state := mdp.states[position]):
            found = explanation.break_even(state, action)
            numbers = found.current, found.low, found.high
            rows.append([label(state), label(action), *[f"{number:.6g}" for number in numbers]])
    yield from aligned(rows, left=2)
