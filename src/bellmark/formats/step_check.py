"""Play a copy of a Gymnasium environment, to see that it does what its `P` says."""

import copy
import math
import random
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from bellmark.arrays import owners
from bellmark.errors import ModelError
from bellmark.model.mdp import MDP, Outcome
from bellmark.model.names import plain_name

STEPS = 4000
# By Chernoff's bound, a true probability looks this wrong with a chance of about exp(-30).
MOST_SURPRISE = 30.0


def require_faithful(env: Any, mdp: MDP, name: str) -> None:
    """Refuse an environment whose `reset` or `step`, wrappers included, contradicts the model."""
    try:
        twin = copy.deepcopy(env, _copied_table(env.unwrapped.P))
    except (TypeError, copy.Error) as error:
        raise ModelError(
            f"{name} cannot be copied, to check `P` against `step()`: {error}. "
            "Pass check=False to take `P` on trust."
        ) from None
    twin.unwrapped.render_mode = None
    if contradiction := _play(twin, mdp):
        raise ModelError(
            f"{name} does not do what its `P` says: {contradiction}. Remove the option or wrapper "
            "that does this, or pass check=False to solve `P` as it stands."
        )


def _copied_table(P: Any) -> dict[int, Any]:
    """For `deepcopy`, which would take long over each number of a `P` of the usual form."""
    if type(P) is not dict or not set(map(type, P.values())) <= {dict}:
        return {}
    return {id(P): {s: {a: copy.copy(row[a]) for a in row} for s, row in P.items()}}


def _play(env: Any, mdp: MDP) -> str | None:
    actions_of, outcomes_of = cache(mdp.actions), cache(lambda *pair: _merged(mdp.outcomes(*pair)))
    rng, tally = random.Random(0), _Tally()
    paying_states = _paying_states(mdp, rng)
    tried: Counter[Hashable] = Counter()
    state, ended = None, True
    # Gymnasium's own environments keep their whole state in `s`, so play can start anywhere.
    can_jump = type(env.unwrapped).__module__.startswith("gymnasium.envs.toy_text")
    for step in range(STEPS):
        if ended or not actions_of(state):
            state = plain_name(env.reset(seed=None if step else 0)[0])
            position = mdp.states.find(state)
            if position is None or (mdp.given_start is not None and not mdp.start[position]):
                return f"reset() gave {_brief(state)}, which is not a state that it starts in"
            if can_jump and rng.random() < 0.5:
                state = env.unwrapped.s = next(paying_states)
            if not actions_of(state):
                continue
        # The least tried action gets far sooner than a random one to where rare rules apply.
        action = min(actions_of(state), key=lambda action: tried[state, action] + rng.random())
        tried[state, action] += 1
        where = f"in state {state!r}, action {action!r}"
        try:
            observation, reward, terminated, truncated, _ = env.step(action)
        except Exception as error:
            return f"{where} raised {error!r}"
        seen = Outcome(plain_name(observation), 1.0, reward, bool(terminated))
        outcomes = outcomes_of(state, action)
        matches = [_agrees(listed, seen) for listed in outcomes]
        if not any(matches):
            return f"{where} led to {_describe(seen)}, which is not listed"
        for slot, (listed, happened) in enumerate(zip(outcomes, matches, strict=True)):
            # Pooling like outcomes of all pairs shows a fault that no one pair is seen enough for.
            tally.add((state, action, slot), listed, happened, f"{where} led to")
            tally.add((slot,), listed, happened, f"{where} and others like it led to outcomes like")
        state, ended = seen.next_state, terminated or truncated
    return tally.contradiction()


def _paying_states(mdp: MDP, rng: random.Random) -> Iterator[Any]:
    """States drawn so that each reward is met, however far it lies from the start."""
    rewards, owner = np.unique(mdp.pair_reward), owners(mdp.rows.first_pair)
    paying = cache(lambda reward: owner[mdp.pair_reward == reward])
    while True:
        yield mdp.states[rng.choice(paying(rng.choice(rewards)))]


def _merged(outcomes: list[Outcome]) -> list[Outcome]:
    """`P` may list the same outcome twice, and play cannot tell the two apart."""
    merged: list[Outcome] = []
    for outcome in outcomes:
        if not any(_agrees(earlier, outcome) for earlier in merged):
            chance = sum(other.probability for other in outcomes if _agrees(other, outcome))
            merged.append(outcome._replace(probability=chance))
    return merged


def _agrees(listed: Outcome, seen: Outcome) -> bool:
    reward = plain_name(seen.reward)
    return (
        (listed.next_state, listed.terminated) == (seen.next_state, seen.terminated)
        and isinstance(reward, Real)
        and math.isclose(listed.reward, reward, rel_tol=1e-6)
    )


class _Tally:
    """How often outcomes of a given probability could have happened, and how often they did."""

    def __init__(self) -> None:
        self.trials: Counter[Hashable] = Counter()
        self.hits: Counter[Hashable] = Counter()
        self.examples: dict[Hashable, tuple[Outcome, str]] = {}

    def add(self, group: Hashable, listed: Outcome, happened: bool, where: str) -> None:
        if listed.probability < 1:
            key = group, listed.probability
            self.trials[key] += 1
            self.hits[key] += happened
            self.examples.setdefault(key, (listed, where))

    def contradiction(self) -> str | None:
        for key, (listed, where) in self.examples.items():
            trials, hits, chance = self.trials[key], self.hits[key], listed.probability
            sides = (hits, chance), (trials - hits, 1 - chance)
            if sum(n * math.log(n / (trials * p)) for n, p in sides if n) > MOST_SURPRISE:
                return (
                    f"{where} {_describe(listed)} in {hits} of {trials} tries, "
                    f"but the listed probability is {chance:.4g}"
                )
        return None


def _describe(outcome: Outcome) -> str:
    return (
        f"state {_brief(outcome.next_state)} with reward {outcome.reward} "
        f"and terminated={outcome.terminated}"
    )


def _brief(observation: Any) -> str:
    text = repr(observation)
    return text if len(text) < 40 else f"{text[:36]} ..."
