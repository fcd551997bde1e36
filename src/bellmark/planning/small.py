"""A head start for small models, where a call from Python costs more than a pass over the rows."""

import numpy as np

from bellmark.arrays import Choices, Floats, Indices, signed
from bellmark.jit import kernel
from bellmark.planning.backup import back_up_states
from bellmark.planning.chain import Chain, locate_rows
from bellmark.planning.elimination import eliminate, measure_band
from bellmark.planning.gauss_seidel import sweep
from bellmark.planning.problem import Problem, pairs

MOST_ENTRIES = 20_000
MOST_ELIMINATED_STATES = 100


def head_start(problem: Problem, values: Floats) -> str | None:
    """Fill in values at or near the optimum, and say how; None if the model is not small."""
    entries, pair_count, count = len(problem.successor), len(problem.reward), len(values) - 1
    if entries + pair_count > MOST_ENTRIES:
        return None
    # Short rows suggest a maze, which a few sweeps may settle.
    swept = entries <= 3 * pair_count
    if swept and not _sweep_from_below(problem, values):
        return "backups in place"
    if count > MOST_ELIMINATED_STATES:
        return "backups in place" if swept else None
    _iterate_policies(
        problem,
        values,
        np.zeros(count, np.int32),
        np.zeros((2, count), np.uint32),
        np.zeros((count + 2, count + 1)),
    )
    return "policy iteration by elimination"


@kernel
def _sweep_from_below(problem: Problem, values: Floats) -> bool:
    """From a floor under all values, news travels fastest. Says whether they still move."""
    count, worst = len(values) - 1, 0.0
    for state in range(count):
        best = -np.inf
        for pair in pairs(problem, state):
            best = max(best, problem.sign * problem.reward[pair])
        worst = min(worst, best if best > -np.inf else 0.0)
    for state in range(count):
        values[state] = worst / (1 - problem.discount)
    return sweep(0, count, problem, values, 12, 0.0, True)[1]


@kernel
def _iterate_policies(
    problem: Problem, values: Floats, choices: Choices, spans: Indices, scratch: Floats
) -> None:
    count, first, last = len(choices), spans[0], spans[1]
    change, row, unused = scratch[count], scratch[count + 1], values[:0]
    for done in range(20):
        # A literal 0 would compile a second copy of the backup.
        switched = back_up_states(
            signed(0), count, problem, values, unused, unused, 0.0, 0.0, 0.0, change, choices
        )[3]
        if done and not switched:
            return
        entries = locate_rows(problem, choices, first, last)
        chain = Chain(
            first, last, problem.successor, problem.probability, problem.discount, True, entries
        )
        for state in range(count):
            change[state] -= values[state]
        eliminate(chain, measure_band(chain)[1], scratch, row, change)
        for state in range(count):
            values[state] += change[state]
