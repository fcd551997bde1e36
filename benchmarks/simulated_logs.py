"""Logs drawn from models whose true values are known, for the studies of off-policy evaluation."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import softmax

import bellmark as bm


class Case(NamedTuple):
    """`draw(rng)` gives a log's frame and a target."""

    draw: Callable
    value: float
    logging_value: float
    options: dict
    benign: bool = False


def one_step(rows, logging, target, means, *, as_column=False, noise=None, benign=False):
    """The three tables have a row for each state. With `as_column`, the log omits the state."""
    logging, target, means = np.atleast_2d(logging, target, means)
    policy = {state: dict(enumerate(chances)) for state, chances in enumerate(target)}
    ladder = logging.cumsum(axis=1)[:, :-1]

    def draw(rng):
        state = rng.integers(len(means), size=rows)
        action = (rng.random((rows, 1)) > ladder[state]).sum(axis=1)
        mean = means[state, action]
        reward = (rng.random(rows) < mean) * 1.0 if noise is None else mean + noise(rng, rows)
        columns = {"action": action, "reward": reward, "propensity": logging[state, action]}
        if as_column:
            return pl.DataFrame(columns | {"new": target[state, action]}), "new"
        return pl.DataFrame(columns | {"state": state}), policy

    value, logging_value = ((each * means).sum(axis=1).mean() for each in (target, logging))
    return Case(draw, value, logging_value, {} if noise else {"reward_range": (0, 1)}, benign)


def rare(matches, pays, as_column, propensity=0.01):
    """The target's action is seldom logged, and is expected to pay on `matches` rows."""
    rows = round(matches / propensity / pays)
    logging = [1 - propensity, propensity]
    return one_step(rows, logging, [0, 1], [pays / 2, pays], as_column=as_column)


def contextual(rows, *, rate, sharpness, states=20, arms=5, explore=0.0, **options):
    """The logging policy is a softmax of noise. The target is greedy, but for `explore`."""
    rng = np.random.default_rng(1)
    means = rate * rng.uniform(0.5, 1.5, (states, arms)) if rate <= 0.6 else None
    if means is None:
        means = 1 - (1 - rate) * rng.uniform(0.5, 1.5, (states, arms))
    logging = softmax(sharpness * rng.normal(size=(states, arms)), axis=1)
    target = (1 - explore) * np.eye(arms)[means.argmax(axis=1)] + explore / arms
    return one_step(rows, logging, target, means, **options)


def hidden(rows, share, as_column):
    """The target gives `share` to the best action, which is logged once in 20,000 rows."""
    logging, target = [0.5, 0.49995, 0.00005], [0.2, 0.8 - share, share]
    return one_step(rows, logging, target, [0.1, 0.2, 0.9], as_column=as_column)


def unseen_in_contexts(rows, swing=0.0, **options):
    """The same in 20 states that the log omits. With a `swing`, nothing hints at the action."""
    spread = np.linspace(0.3, 0.7, 20)
    logging = np.column_stack([spread, 0.99995 - spread, np.full(20, 0.00005)])
    target, means = np.tile([0.2, 0.79, 0.01], (20, 1)), np.tile([0.1, 0.2, 0.9], (20, 1))
    target += np.outer(np.linspace(-swing, swing, 20), [1, -1, 0])
    case = one_step(rows, logging, target, means, as_column=True)
    return case._replace(options=case.options | options)


def linear(rows):
    """Numeric contexts. The mean over them is found from a million."""
    slopes = np.random.default_rng(2).normal(size=(3, 4))

    def tables(x):
        means = np.clip(0.4 + 0.15 * x @ slopes, 0, 1)
        return means, 0.6 * softmax(x @ slopes[::-1], axis=1) + 0.1, softmax(9 * means, axis=1)

    def draw(rng):
        means, logging, target = tables(x := rng.normal(size=(rows, 3)))
        action = (rng.random((rows, 1)) > logging.cumsum(axis=1)[:, :-1]).sum(axis=1)
        taken = np.arange(rows), action
        columns = {f"context_{at}": x[:, at] for at in range(3)} | {"action": action}
        columns |= {"reward": (rng.random(rows) < means[taken]) * 1.0, "propensity": logging[taken]}
        return pl.DataFrame(columns), target

    means, logging, target = tables(np.random.default_rng(3).normal(size=(1_000_000, 3)))
    value, logging_value = ((each * means).sum(axis=1).mean() for each in (target, logging))
    return Case(draw, value, logging_value, {"reward_range": (0, 1)}, benign=True)


def adaptive(rows, batch=100):
    """The logging policy learns as it goes: epsilon-greedy, updated after each batch."""
    means = np.array([0.3, 0.32, 0.34, 0.36])

    def draw(rng):
        sums, counts, parts = np.zeros(4), np.ones(4), []
        for _ in range(rows // batch):
            logging = 0.025 + 0.9 * np.eye(4)[np.argmax(sums / counts)]
            action = rng.choice(4, batch, p=logging)
            reward = (rng.random(batch) < means[action]) * 1.0
            sums += np.bincount(action, reward, 4)
            counts += np.bincount(action, minlength=4)
            parts.append((action, reward, logging[action]))
        columns = map(np.concatenate, zip(*parts, strict=True))
        return pl.DataFrame(list(columns), ["action", "reward", "propensity"]), {1: 1.0}

    return Case(draw, means[1], np.nan, {"reward_range": (0, 1)})


def simulated(mdp, logging, episodes, rng, limit=100_000):
    seed = int(rng.integers(2**32))
    return bm.simulate(mdp, logging, episodes=episodes, seed=seed, episode_limit=limit).to_frame()


def episodic(mdp, logging, target, episodes, criterion, *, limit=100_000, benign=False, **options):
    def draw(rng):
        return simulated(mdp, logging, episodes, rng, limit), target

    value, logging_value = (bm.evaluate(mdp, x, criterion).start_value for x in (target, logging))
    return Case(draw, value, logging_value, options | {"criterion": criterion}, benign)


def mixture(policy, other, share):
    return bm.Policy.from_table(policy.mdp, (1 - share) * policy.weights + share * other.weights)


def random_model(episodes, criterion, greed, *, limit, benign=False):
    """Ten states and three actions, logged uniformly, with rewards from 0 to 1 at every step."""
    rng = np.random.default_rng(4)
    mdp = bm.from_arrays(
        rng.dirichlet(np.full(10, 0.3), (10, 3)), rng.random((10, 3)), layout="state_first"
    )
    uniform = bm.Policy.uniform(mdp)
    target = mixture(uniform, bm.solve(mdp, bm.Discounted(0.8)).policy, greed)
    options = {"limit": limit, "benign": benign, "reward_range": (0, 1)}
    return episodic(mdp, uniform, target, episodes, criterion, **options)


def machine(episodes):
    """Costs, and no range given."""
    mdp = bm.read(Path(__file__).parents[1] / "examples" / "machine.csv")
    uniform = bm.Policy.uniform(mdp)
    target = mixture(uniform, bm.solve(mdp, bm.Discounted(0.9)).policy, 0.5)
    return episodic(mdp, uniform, target, episodes, bm.Horizon(12), limit=12)


@cache
def icu_sepsis():
    """The model, and the clinicians' policy."""
    folder = Path(os.environ["BELLMARK_REFERENCE"]) / "icu-sepsis"
    mdp = bm.read(folder / "transitions.parquet")
    mdp = mdp.with_start(bm.read_start(folder / "start.csv", mdp))
    return mdp, bm.read_policy(folder / "clinicians.csv", mdp)


@cache
def icu_target(kind):
    mdp, clinicians = icu_sepsis()
    if kind == "optimal":
        return bm.solve(mdp, bm.Total()).policy
    transitions = pl.read_parquet(
        Path(os.environ["BELLMARK_REFERENCE"]) / "icu-sepsis" / "transitions.parquet"
    )
    logged = bm.from_frame(transitions.join(clinicians.to_frame(), ["state", "action"], "semi"))
    return mixture(clinicians, bm.solve(logged, bm.Total()).policy.on(mdp), 0.1)


def icu(kind, episodes):
    return episodic(*icu_sepsis(), icu_target(kind), episodes, bm.Total(), reward_range=(0, 1))


def _normal(rng, rows):
    return rng.normal(size=rows)


def _skewed(rng, rows):
    return rng.lognormal(size=rows) - np.exp(0.5)


_benign = partial(contextual, 10_000, sharpness=0.3, benign=True)

SETTINGS = {
    "benign, rate 0.5": partial(_benign, rate=0.5),
    "benign, rate 0.05": partial(_benign, rate=0.05),
    "benign, rate 0.95": partial(_benign, rate=0.95),
    "benign, rate 0.3, column": partial(_benign, rate=0.3, as_column=True),
    "benign, rate 0.02, column": partial(_benign, rate=0.02, explore=0.5, as_column=True),
    "benign, normal rewards, no range": partial(_benign, rate=0.5, noise=_normal),
    "benign, numeric contexts": partial(linear, 10_000),
    "benign, episodes of 3 steps": partial(
        random_model, 3_334, bm.Horizon(3), 0.5, limit=3, benign=True
    ),
    "propensity 0.01, pays 0.2, 200 rows": partial(rare, 0.4, 0.2, False),
    **{
        f"{matches} rewarded matches, pays {pays}{', column' * column}": partial(
            rare, matches, pays, column
        )
        for matches in (1, 2, 3, 5)
        for pays, column in ((0.02, True), (0.2, False), (0.7, True))
    },
    "30 rows": partial(contextual, 30, rate=0.5, sharpness=0.3, states=2, arms=3),
    "1,000 states, 2,000 rows": partial(contextual, 2_000, rate=0.2, sharpness=1, states=1_000),
    "heavy weights, 1,000 rows": partial(contextual, 1_000, rate=0.3, sharpness=2),
    "heavy weights, 10,000 rows, column": partial(
        contextual, 10_000, rate=0.1, sharpness=2, states=500, explore=0.5, as_column=True
    ),
    "skewed rewards, no range": partial(contextual, 2_000, rate=0.5, sharpness=1, noise=_skewed),
    "a rare action gets 2%": partial(hidden, 5_000, 0.02, False),
    "a rare action gets 2%, column": partial(hidden, 5_000, 0.02, True),
    "a rare action gets 1%, column": partial(hidden, 5_000, 0.01, True),
    "a rare action gets 1%, column, states omitted": partial(unseen_in_contexts, 5_000),
    "the same, with a target that varies by state": partial(unseen_in_contexts, 5_000, 0.05),
    "the last, with max_weight=inf": partial(unseen_in_contexts, 5_000, 0.05, max_weight=np.inf),
    "a logging policy that learns": partial(adaptive, 2_000),
    "episodes of 20 steps": partial(random_model, 500, bm.Horizon(20), 0.5, limit=20),
    "episodes cut at 8 steps, discount 0.8": partial(
        random_model, 2_000, bm.Discounted(0.8), 0.3, limit=8
    ),
    "machine costs, no range": partial(machine, 1_000),
    "ICU-Sepsis, optimal, 1,000 episodes": partial(icu, "optimal", 1_000),
    "ICU-Sepsis, optimal, 100,000 episodes": partial(icu, "optimal", 100_000),
    "ICU-Sepsis, 10% changed, 100 episodes": partial(icu, "mixed", 100),
    "ICU-Sepsis, 10% changed, 1,000 episodes": partial(icu, "mixed", 1_000),
    "ICU-Sepsis, 10% changed, 10,000 episodes": partial(icu, "mixed", 10_000),
    "ICU-Sepsis, 10% changed, 100,000 episodes": partial(icu, "mixed", 100_000),
}
