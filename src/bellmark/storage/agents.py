"""A bandit's agent as plain data, and back."""

import copy
from dataclasses import fields
from typing import Any

import numpy as np

from bellmark import bandits
from bellmark.bandits.agent import Agent
from bellmark.bandits.decisions import Decision
from bellmark.bandits.strategy import Strategy
from bellmark.bandits.tally import ARM, SEEN
from bellmark.errors import ModelError
from bellmark.formats.archive import require
from bellmark.learning.episodes import STEPS


def agent_record(agent: Agent) -> dict[str, Any]:
    """Other threads wait only while the state is copied, not while it is written."""
    with agent._lock:
        engine, recent = agent._engine, list(agent._recent.items())
        record = {
            "strategy": _strategy_record(agent.strategy),
            "arms": agent.arms,
            "min_probability": engine.min_probability,
            "remember": agent._remember,
            "contexts": copy.deepcopy(vars(agent._contexts)),
            "knowledge": copy.deepcopy(engine.knowledge),
            "stream": engine.moment.stream.copy(),
            "decisions": int(engine.moment.counts[STEPS]),
        }
    return record | _recent_record(dict(recent))


def _strategy_record(strategy: Strategy) -> dict[str, Any]:
    name = type(strategy).__name__
    if getattr(bandits, name, None) is not type(strategy):
        raise ModelError(f"{name} cannot be saved: a file holds no code. Use Bellmark's own.")
    settings = {each.name: getattr(strategy, each.name) for each in fields(strategy)}
    if "strategy" in settings:
        settings["strategy"] = _strategy_record(settings["strategy"])
    return {"name": name, "settings": settings}


def _recent_record(recent: dict[str, Decision | None]) -> dict[str, Any]:
    """Column by column, since there may be very many."""
    waiting = [decision for decision in recent.values() if decision is not None]
    offers: dict[tuple[Any, ...], int] = {}
    offered = [offers.setdefault(decision.offered, len(offers)) for decision in waiting]
    contexts = [decision.context for decision in waiting]
    are_vectors = bool(contexts) and all(type(context) is np.ndarray for context in contexts)
    return {
        "ids": np.array([key.encode() for key in recent], np.bytes_),
        "is_waiting": np.array([decision is not None for decision in recent.values()], np.bool_),
        "offers": list(offers),
        "offered": np.array(offered, np.int64),
        "places": np.array([each.offered.index(each.arm) for each in waiting], np.int64),
        "probabilities": np.array([decision.probability for decision in waiting]),
        "shown": np.array(contexts) if are_vectors else contexts,
    }


def restore_agent(record: dict[str, Any]) -> Agent:
    """Kernels check no indices, so whatever they would trust is checked here."""
    settings = {name: record[name] for name in ("min_probability", "remember")}
    agent = Agent(_restore_strategy(record["strategy"]), record["arms"], **settings)
    contexts, engine = agent._contexts, agent._engine
    require(record["contexts"].keys() == vars(contexts).keys(), "its contexts are of another kind")
    vars(contexts).update(record["contexts"])
    rows = sorted(getattr(contexts, "row_of", {0: 0}).values())
    require(rows == list(range(contexts.rows)), "its contexts are misnumbered")
    engine.grow(*agent._shape())
    for name, array in engine.knowledge.items():
        require(record["knowledge"][name].shape == array.shape, f"{name} has the wrong shape")
        array[:] = record["knowledge"][name]
    if "window" in engine.knowledge:
        arms, seen = engine.knowledge["window"][:, :, ARM], engine.knowledge["totals"][SEEN]
        is_sound = (arms < len(agent.arms)).all() and ((seen >= 0) & (seen < 2**62)).all()
        require(is_sound, "its window is impossible")
    engine.moment.stream[:], engine.moment.counts[STEPS] = record["stream"], record["decisions"]

    ids = [key.decode() for key in record["ids"].tolist()]
    agent._recent.update(dict.fromkeys(ids))
    columns = (record[name].tolist() for name in ("offered", "places", "probabilities"))
    waiting = (key for key, waits in zip(ids, record["is_waiting"], strict=True) if waits)
    for key, context, offer, place, chance in zip(waiting, record["shown"], *columns, strict=True):
        offered = record["offers"][offer]
        agent._recent[key] = Decision(
            offered[place], chance, key, contexts.checked(context), offered
        )
    return agent


def _restore_strategy(record: dict[str, Any]) -> Strategy:
    kind, settings = getattr(bandits, record["name"], None), record["settings"]
    if not (isinstance(kind, type) and issubclass(kind, Strategy)):
        raise ModelError(f"This Bellmark has no strategy {record['name']!r}. Upgrade Bellmark.")
    if "strategy" in settings:
        settings["strategy"] = _restore_strategy(settings["strategy"])
    return kind(**settings)
