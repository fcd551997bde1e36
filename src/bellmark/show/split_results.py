"""A solution on several ranks, as lines of text. All ranks call these, for rank 0 to print."""

import numpy as np

from bellmark.arrays import Flags
from bellmark.mpi.solution import SplitSolution
from bellmark.show.results import (
    MOST_NAMES,
    answer_with,
    describe_criterion,
    describe_size,
    describe_start,
    describe_terminal,
    state_row,
)
from bellmark.show.text import Table, count, label, shown_rows


def summary(solution: SplitSolution) -> list[str]:
    model, local, team = solution.model, solution.local, solution.model.team

    def first_names(flags: Flags) -> tuple[list[str], int]:
        positions = np.flatnonzero(flags[: len(model.owned)])
        own = [label(model.states[position]) for position in positions[:MOST_NAMES]]
        names = [name for some in team.ranks.everyones(own) for name in some]
        return names[:MOST_NAMES], team.count(len(positions))

    (start, *_), starts = first_names(model.start > 0)
    share = team.most(model.own_transition_count) / model.transition_count
    facts = {
        "From": describe_start(start, starts, model.start_is_given),
        "Criterion": describe_criterion(local.criterion),
        "Model": describe_size(model.state_count, model.pair_count, model.transition_count),
        "Method": f"{local.method}, {count(local.iterations, 'iteration')}",
        "Ranks": f"{team.ranks.size}, with at most {share:.0%} of the transitions "
        f"each; {count(solution.bytes_exchanged // solution.exchanges, 'byte')} exchanged a sweep",
    }
    if (terminal := first_names(local.mdp.terminal))[1]:
        facts["Terminal"] = describe_terminal(*terminal)
    return list(answer_with(local, solution.start_value, solution.start_bounds, facts))


def state_table(solution: SplitSolution, every_row: bool) -> list[str]:
    model, owned = solution.model, solution.model.owned
    shown = owned if every_row else shown_rows(model.state_count, every_row)
    positions = [state - owned.start for state in shown if state in owned]
    own = [[label(model.states[at]), *state_row(solution.local, at, False)[1:]] for at in positions]
    rows = [row for some in model.team.ranks.collect(own) for row in some]
    titles = ["state", "action", solution.local.measure, "lower", "upper", "gap"]
    return list(Table(titles, rows, 2, model.state_count)) if rows else []
