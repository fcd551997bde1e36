"""`improve`: from a log to a policy that departs from the logging one only where the data allow.

This is safe policy improvement with baseline bootstrapping (Laroche, Trichelair and Tachet des
Combes). An action that was seldom logged keeps its probability. The rest of a state's probability
goes to the best of the actions that are well known there.
"""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from bellmark.arrays import Flags, Floats, owners
from bellmark.errors import ModelError
from bellmark.formats.logs.log import Log, spelling
from bellmark.model.builders import from_pairs
from bellmark.model.criteria import Total
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy
from bellmark.offline.comparison import Comparison, compare
from bellmark.offline.fitting import Fitted, fitted_to
from bellmark.offline.reading import as_log
from bellmark.offline.scope import scope_of
from bellmark.offline.settings import Settings
from bellmark.offline.support import steady_cells
from bellmark.offline.targets import from_rules, such_as_context
from bellmark.planning.solve import solve
lazy from bellmark.show.pages.notebook import notebook_html


@dataclass(frozen=True, eq=False, repr=False)
class Improvement:
    """A policy for the states that were logged. In any other, go on as the logging policy does."""

    policy: Policy
    # The model that was fitted, and the states where the policy departs from the logging one.
    model: MDP
    changed: tuple[Any, ...]
    # The policy against the logging one, on episodes that it was not fitted to; None without any.
    comparison: Comparison | None
    is_sequential: bool
    fitted_episodes: int
    # How often each of the model's pairs was logged.
    visits: Floats
    # For each of its states, the propensity of the actions that were never logged there.
    spare: Floats

    def on(self, mdp: MDP) -> Policy:
        """The policy on another model, completed with a guess at what the logging policy does.

        Actions never logged in an unchanged state share the propensity that the others leave, in
        proportion to their frequency in the whole log.
        """
        model, changed = self.model, set(self.changed)
        positions = {spelling(state): at for at, state in enumerate(model.states)}
        counts = np.bincount(model.pair_action, self.visits, len(model.action_names))
        usual = dict(zip(map(spelling, model.action_names), counts.tolist(), strict=True))

        def choice(policy: Policy, state: Any) -> dict[Any, float]:
            actions, chances, spare = mdp.actions(state), {}, 1.0
            if (at := positions.get(spelling(state))) is not None:
                known = policy.probabilities(model.states[at])
                chances = {spelling(action): chance for action, chance in known.items()}
                spare = 0.0 if model.states[at] in changed else float(self.spare[at])
            names = list(map(spelling, actions))
            seen = np.array([chances.get(name, 0.0) for name in names])
            others = np.array([usual.get(name, 0.0) * (name not in chances) for name in names])
            shares = (1 - spare) * seen + spare * others / (others.sum() or 1)
            shares += not shares.any()
            return dict(zip(actions, shares / shares.sum(), strict=True))

        steps = map(self.policy.at, range(self.policy.steps))
        return Policy.by_step([Policy(mdp, partial(choice, step)) for step in steps])

    def probabilities_in(self, log: Log) -> Floats:
        """Its probability of each action in a log of the same logging policy."""
        changed = set(map(spelling, self.changed))
        is_changed = np.array([spelling(state) in changed for state in log.states])
        # Where nothing changes any action will do, since the propensity takes its place.
        rules = [
            {spelling(state): log.actions[0] for state in log.states}
            | {spelling(state): self.policy.at(step)[state] for state in self.changed}
            for step in range(self.policy.steps)
        ]
        logged = from_rules(log, "", rules).logged
        return np.where(is_changed[log.state], logged, log.propensity)

    def to_frame(self) -> pl.DataFrame:
        """The policy's table, which has no `state` column if the log had none."""
        frame = self.policy.to_frame()
        return frame.drop("state") if self.model.states == [None] else frame

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        verdict = "not judged" if self.comparison is None else self.comparison.verdict
        return (
            f"<Improvement: changes {len(self.changed):,} of {len(self.model.states):,} states; "
            f"{verdict}>"
        )


def improve(
    log: Any,
    criterion: Any = Total(),
    *,
    min_visits: int = 20,
    holdout: float = 0.2,
    reward_range: tuple[float, float] | None = None,
    return_range: tuple[float, float] | None = None,
    confidence: float = 0.95,
    interval: str = "likelihood",
    seed: int = 0,
) -> Improvement:
    """Fit a model to most of a log and solve it, then judge the policy on the rest.

    An action logged fewer than `min_visits` times in a state keeps its logging probability there.
    `holdout` is the share of the episodes that is kept for judging, drawn by `seed`. The other
    arguments are those of `estimate`.
    """
    log = as_log(log)
    # A wrong option is refused before the work, not after it.
    Settings("auto", None, interval, confidence, None, seed)
    scope_of(log, criterion, reward_range, return_range)
    if not isinstance(min_visits, Integral) or min_visits < 0:
        raise ModelError(f"min_visits is {min_visits!r}. Give a whole number, 0 or more.")
    if not isinstance(holdout, Real) or not 0 <= holdout < 1:
        raise ModelError(f"holdout is {holdout!r}. Give a share from 0 to below 1, such as 0.2.")
    order = np.random.default_rng(seed).permutation(log.episodes)
    held = (order < int(holdout * log.episodes))[log.episode]
    fitting = log.only(~held)
    fitted = fitted_to(fitting)
    logging, spare = _logging_policy(fitting, fitted)
    weights = _solve(fitted, logging, fitted.visits >= min_visits, criterion)
    mdp = fitted.mdp
    moved = owners(mdp.rows.first_pair)[np.abs(weights - logging).max(axis=0) > 1e-9]
    changed = tuple(mdp.states[position] for position in np.unique(moved))
    policy = Policy.by_step([Policy.from_weights(mdp, np.arange(len(row)), row) for row in weights])
    result = Improvement(
        policy, mdp, changed, None, log.is_sequential, fitting.episodes, fitted.visits, spare
    )
    if not held.any():
        return result
    comparison = compare(
        log.only(held),
        result,
        criterion=criterion,
        reward_range=reward_range,
        return_range=return_range,
        confidence=confidence,
        interval=interval,
    )
    if log.context and not log.has_states:
        remark = (
            "The improved policy is the same in every context. To vary it, name a column with "
            f"--state (state=){such_as_context(log)}."
        )
        comparison = replace(comparison, notes=(*comparison.notes, remark))
    return replace(result, comparison=comparison)


def _logging_policy(log: Log, fitted: Fitted) -> tuple[Floats, Floats]:
    """Each pair's share of its state, by propensity or else by frequency; and `spare`."""
    cells = steady_cells(log, log.propensity)
    chances = fitted.visits if cells is None else cells.propensity[fitted.state, fitted.action]
    owner = owners(fitted.mdp.rows.first_pair)
    totals = np.bincount(owner, chances)
    return chances / totals[owner], np.maximum(1 - totals, 0)


def _solve(fitted: Fitted, logging: Floats, known: Flags, criterion: Any) -> Floats:
    """The best policy that leaves thin pairs alone, as each step's probability of each pair."""
    mdp, size = fitted.mdp, len(fitted.mdp.states)
    owner, pairs = owners(mdp.rows.first_pair).astype(np.int64), np.arange(mdp.pair_count)
    # A state's first option is the logging policy, so that it wins ties. Each of the others gives
    # all the probability of the known pairs to one of them.
    usual, thin = (
        sp.csr_array((chances, (owner, pairs)), (size, len(pairs)))
        for chances in (logging, logging * ~known)
    )
    free = np.bincount(owner, logging * known)[owner]
    favoured = thin[owner[known]] + sp.diags_array(free, format="csr")[pairs[known]]
    option_state = np.concatenate([np.arange(size), owner[known]])
    order = np.argsort(option_state, kind="stable")
    options = sp.vstack([usual, favoured], "csr")[order]
    rows = mdp.rows
    # The last state stands for the end.
    moves = sp.csr_array(
        (rows.probability, rows.successor.astype(np.int64), rows.first_outcome.astype(np.int64)),
        (len(pairs), size + 1),
        copy=True,
    )
    choice = from_pairs(
        options @ moves, options @ mdp.pair_reward, option_state[order], minimize=mdp.minimize
    )
    solution = solve(choice, criterion)
    if not np.isfinite(solution.values).all():
        raise ModelError(
            "In the model fitted to this log, some episodes never end and their total is infinite. "
            "Give a --discount (Discounted) or a --horizon (Horizon)."
        )
    chosen = (solution.policy.at(step).choices[:size] for step in range(solution.policy.steps))
    return np.stack([options[picks].sum(axis=0) for picks in chosen])
