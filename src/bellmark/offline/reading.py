"""`read_log`"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from bellmark.errors import ModelError
from bellmark.formats.logs.log import Log as Log
from bellmark.formats.logs.reader import parse_log
lazy from bellmark.offline.propensities import estimated_propensities


def read_log(
    source: Any,
    *,
    action: str | None = None,
    reward: str | None = None,
    cost: str | None = None,
    propensity: str | None = None,
    state: str | None = None,
    context: Sequence[str] | None = None,
    episode: str | None = None,
    step: str | None = None,
    next_state: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    decision: str | None = None,
    offered: str | None = None,
    unrewarded: float | str | None = None,
    estimate_propensities: Any = False,
    minimize: bool | None = None,
    sheet: str | None = None,
) -> Log:
    """A log from a file or a frame with the columns `action`, `reward` or `cost`, and `propensity`.

    Each column's argument gives its title, where that differs; "" says that the log has none.
    `context` lists the columns of features, by default those that begin with "context_".

    `unrewarded` says what a blank reward is: a number, "unknown" or "drop". It is "unknown" in a
    log with a `decision` column, and an error in any other. `estimate_propensities` is True, or a
    scikit-learn classifier to do it with.
    """
    titles = {
        "action": action,
        "reward": reward,
        "cost": cost,
        "propensity": "" if estimate_propensities is not False else propensity,
        "state": state,
        "episode": episode,
        "step": step,
        "next_state": next_state,
        "terminated": terminated,
        "truncated": truncated,
        "decision": decision,
        "offered": offered,
    }
    given = {role: title for role, title in titles.items() if title is not None}
    for role, title in given.items():
        if not isinstance(title, str) or (role == "action" and not title):
            raise ModelError(f"{role} is {title!r}. Give the title of a column.")
    if context is not None:
        is_list = isinstance(context, Iterable) and not isinstance(context, str)
        context = list(context) if is_list else [context]  # type: ignore[list-item]
    if minimize not in (None, True, False):
        raise ModelError(f"minimize is {minimize!r}. Give True or False.")
    log = parse_log(
        source,
        given,
        context=context,
        unrewarded=unrewarded,
        with_propensities=estimate_propensities is False,
        minimize=minimize,
        sheet=sheet,
    )
    if estimate_propensities is False:
        return log
    estimated = estimated_propensities(log, estimate_propensities)
    return replace(log, propensity=estimated, propensities_estimated=True)


def as_log(log: Any) -> Log:
    """A log as it is, or from a file or frame with the standard titles."""
    if isinstance(log, Log):
        return log
    return read_log(log.to_frame() if hasattr(log, "to_frame") else log)
