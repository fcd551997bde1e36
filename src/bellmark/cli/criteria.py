"""From the command line's options to a criterion."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bellmark.cli.inputs import require_readable
from bellmark.cli.state_names import named
from bellmark.errors import ModelError
from bellmark.model.criteria import Average, Criterion, Discounted, Horizon, Reach, Total
from bellmark.model.mdp import MDP
lazy from bellmark.formats.state_tables import read_values


@dataclass(frozen=True)
class Asked:
    """The options that choose a criterion. They are checked before any model is read."""

    discount: float | None
    steps: int | None
    final: Path | None
    total: bool
    until: list[str] | None
    reach: list[str] | None
    average: bool
    all_steps: bool | None = None

    def __post_init__(self) -> None:
        is_total = self.discount == 1 and (self.total or bool(self.until))
        kinds = {
            "--discount": self.discount is not None and self.steps is None and not is_total,
            "--horizon": self.steps is not None,
            "--until" if self.until else "--total": self.total or bool(self.until),
            "--reach": bool(self.reach),
            "--average": self.average,
        }
        given = [option for option, is_given in kinds.items() if is_given]
        if len(given) > 1:
            raise ModelError(f"{given[0]} and {given[1]} are different criteria. Give one.")
        if not given:
            raise ModelError(
                "Give a criterion: --discount 0.95, --horizon 12, --total, --until GOAL, "
                "--reach GOAL or --average."
            )
        if self.steps is None and (self.final is not None or self.all_steps):
            raise ModelError(f"{'--all-steps' if self.all_steps else '--final'} needs --horizon.")
        if self.final is not None:
            require_readable(self.final)
        self.without_model()

    def without_model(self) -> Criterion:
        if self.steps is not None:
            return Horizon(self.steps, 1.0 if self.discount is None else self.discount)
        if self.discount is not None and self.discount != 1:
            return Discounted(self.discount)
        return Average() if self.average else Total()

    def criterion(self, mdp: MDP) -> Criterion:
        if self.reach:
            goal = _goal(self.reach, mdp)
            return Reach(states=goal) if isinstance(goal, list) else Reach(label=goal)
        if self.until:
            return Total(until=_goal(self.until, mdp))
        criterion = self.without_model()
        if self.final is None or not isinstance(criterion, Horizon):
            return criterion

        return replace(criterion, final=read_values(self.final, mdp))


def _goal(words: list[str], mdp: MDP) -> Any:
    """One label or state, or the list of all the states that several stand for."""
    goals = [word if word in mdp.labels else named(word, mdp.states) for word in words]
    if len(goals) == 1:
        return goals[0]
    flags = np.any([Reach(label=goal).goals(mdp) for goal in goals], axis=0)
    return [mdp.states[position] for position in np.flatnonzero(flags)]
