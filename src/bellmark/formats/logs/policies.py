"""A policy's table, where there is no model to match it to."""

from typing import Any

import numpy as np

from bellmark.errors import ModelError
from bellmark.formats.frames import frame_table
from bellmark.formats.logs.columns import refuse_problems
from bellmark.formats.naming import BLANK, read_names
from bellmark.formats.state_tables import POLICY, read_probabilities, read_steps
from bellmark.formats.tables import read_table

_COLUMNS = POLICY._replace(optional=(*POLICY.optional, "state"))


def read_rules(source: Any) -> list[dict[Any, dict[Any, float]]]:
    """For each step, {state: {action: probability}}. Without a `state` column the state is None."""
    is_frame = hasattr(source, "columns")
    table = frame_table(source, _COLUMNS) if is_frame else read_table(source, _COLUMNS)
    actions, (action,) = read_names(table, "action")
    # A state that has ended has a blank action.
    table, action = table.only(action != BLANK), action[action != BLANK]
    if not len(table):
        raise ModelError(f"{table.source} names no action.")
    states: list[Any] = [None] * len(table)
    if "state" in table:
        names, (state,) = read_names(table, "state")
        table.complain(state == BLANK, "state", "Give one on every row.")
        refuse_problems(table)
        states = [names[position] for position in state]
    chances = read_probabilities(table) if "probability" in table else np.ones(len(table))
    steps = read_steps(table) if "step" in table else np.zeros(len(table), np.int64)
    refuse_problems(table)
    rules: list[dict[Any, dict[Any, float]]] = [{} for _ in range(steps.max() + 1)]
    for step, name, code, chance in zip(steps, states, action, chances.tolist(), strict=True):
        options = rules[step].setdefault(name, {})
        options[actions[code]] = options.get(actions[code], 0.0) + chance
    return rules
