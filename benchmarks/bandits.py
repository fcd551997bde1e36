"""Bandits beside hand-written NumPy and JAX, and beside contextualbandits.

Usage: bandits.py [testbed] [memory] [requests] [fitting]
"""

import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
from contextualbandits.online import LinUCB

import bellmark as bm

EPSILON, C = 0.1, 2.0
# Arms, runs and steps.
SHAPES = [(10, 2000, 1000), (100, 200, 1000), (3, 20, 10_000)]
STRATEGIES = {
    "epsilon-greedy": bm.bandits.ActionValues(bm.EpsilonGreedy(EPSILON)),
    "UCB": bm.bandits.ActionValues(bm.UCB(C)),
    "Thompson": bm.bandits.Thompson(noise=1, prior_weight=1),
}


def race(*calls, rounds=5):
    """Each call's best time and its result. They take turns, so a slow spell touches them all."""
    results, times = [call() for call in calls], np.full(len(calls), np.inf)
    for _ in range(rounds):
        for number, call in enumerate(calls):
            # A library's threads spin for a moment after its work, which would slow the next.
            time.sleep(0.03)
            start = time.perf_counter()
            call()
            times[number] = min(times[number], time.perf_counter() - start)
    return times, results


def verdict(ratio, least):
    return f"{ratio:.{2 if ratio < 2.5 else 1}f}x{' (miss)' * bool(ratio < least)}"


def numpy_testbed(name, arms, runs, steps):
    """All runs at once. The peers break ties towards the first arm, and find no intervals."""
    rng = np.random.default_rng(0)
    means = rng.standard_normal((runs, arms))
    best, first = means.argmax(axis=1), np.arange(runs) * arms
    values, counts = np.zeros((runs, arms)), np.full(runs * arms, float(name == "Thompson"))
    doubts = np.full((runs, arms), 1.0 if name == "Thompson" else 1e9)
    curves = np.empty((steps, 2))
    for step in range(steps):
        if name == "UCB":
            arm = (values + C * np.sqrt(np.log(step + 1)) * doubts).argmax(axis=1)
        elif name == "Thompson":
            arm = (values + doubts * rng.standard_normal((runs, arms), np.float32)).argmax(axis=1)
        else:
            spot = rng.random(runs) / EPSILON
            arm = np.where(spot < 1, (spot * arms).astype(np.int64), values.argmax(axis=1))
        at = first + arm
        reward = means.take(at) + rng.standard_normal(runs)
        count = counts[at] = counts.take(at) + 1
        old = values.take(at)
        values.put(at, old + (reward - old) / count)
        if name != "epsilon-greedy":
            doubts.put(at, 1 / np.sqrt(count))
        curves[step] = reward.sum() / runs, np.count_nonzero(arm == best) / runs
    return curves


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _jax_testbed(name, arms, runs, steps, key):
    keys = jax.random.split(key, 4)
    means = jax.random.normal(keys[0], (runs, arms))
    best = means.argmax(axis=1)

    def pull(carried, given):
        (values, counts), (step, noise, spot, key) = carried, given
        if name == "UCB":
            width = C * jnp.sqrt(jnp.log(step + 1.0))
            arm = (values + width * jax.lax.rsqrt(counts + 1e-18)).argmax(axis=1)
        elif name == "Thompson":
            draws = jax.random.normal(key, (runs, arms))
            arm = (values + draws * jax.lax.rsqrt(counts)).argmax(axis=1)
        else:
            arm = jnp.where(spot < 1, (spot * arms).astype(int), values.argmax(axis=1))
        chosen = arm[:, None] == jnp.arange(arms)
        reward = jnp.take_along_axis(means, arm[:, None], axis=1)[:, 0] + noise
        counts = counts + chosen
        values = jnp.where(chosen, values + (reward[:, None] - values) / counts, values)
        return (values, counts), jnp.stack([reward.mean(), (arm == best).mean()])

    start = jnp.zeros((runs, arms)), jnp.full((runs, arms), float(name == "Thompson"))
    noise = jax.random.normal(keys[1], (steps, runs))
    spots = jax.random.uniform(keys[2], (steps, runs)) / EPSILON
    given = jnp.arange(steps), noise, spots, jax.random.split(keys[3], steps)
    return jax.lax.scan(pull, start, given)[1]


def jax_testbed(*shape):
    return np.asarray(_jax_testbed(*shape, jax.random.key(0)))


def our_testbed(name, arms, runs, steps):
    result = bm.bandits.simulate(bm.bandits.Testbed(arms), STRATEGIES[name], steps=steps, runs=runs)
    return np.column_stack([result.reward, result.best])


def testbed():
    print("\nThe testbed, in millions of pulls a second: wanted 2x the faster peer\n")
    print("| Strategy | Arms x runs x steps | Bellmark | NumPy | JAX | Ratio |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for shape in SHAPES:
        arms, runs, steps = shape
        for name in STRATEGIES:
            calls = (partial(f, name, *shape) for f in (our_testbed, numpy_testbed, jax_testbed))
            times, curves = race(*calls)
            # A run's mean reward has a standard deviation below 1.
            assert np.ptp([curve[:, 0].mean() for curve in curves]) < 4 / np.sqrt(runs), name
            speeds = " | ".join(f"{runs * steps / seconds / 1e6:.1f}" for seconds in times)
            ratio = verdict(min(times[1:]) / times[0], 2)
            print(f"| {name} | {arms} x {runs:,} x {steps:,} | {speeds} | {ratio} |", flush=True)


def memory():
    print("\n| Runs x steps | Peak memory, MB |\n| --- | ---: |")
    our_testbed("UCB", 10, 1, 1)
    for runs, steps in (2000, 1000), (20_000, 1000), (2000, 10_000), (20_000, 10_000):
        tracemalloc.start()
        our_testbed("UCB", 10, runs, steps)
        print(f"| {runs:,} x {steps:,} | {tracemalloc.get_traced_memory()[1] / 1e6:.1f} |")
        tracemalloc.stop()


class NumpyLinUCB:
    """With an inverse for each arm, kept by the Sherman-Morrison formula. It checks nothing."""

    def __init__(self, arms, features):
        self.inverses = np.tile(np.eye(features), (arms, 1, 1))
        self.stacked = self.inverses.reshape(-1, features)
        self.weights = np.zeros((arms, features))

    def request(self, context, rewards):
        gains = self.stacked.dot(context).reshape(self.weights.shape)
        means, variances = self.weights.dot(context), gains.dot(context)
        arm = (means + np.sqrt(variances)).argmax()
        gain = gains[arm] / (1 + variances[arm])
        self.inverses[arm] -= gain[:, None] * gains[arm]
        self.weights[arm] += gain * (rewards[arm] - means[arm])
        return arm


def linear_pulls(rows, arms, features):
    rng = np.random.default_rng(0)
    contexts = rng.standard_normal((rows, features))
    means = contexts @ rng.standard_normal((features, arms)) / np.sqrt(features)
    return contexts, means + rng.standard_normal((rows, 1))


def serve(agent, context, rewards):
    decision = agent.choose(context)
    agent.update(decision, rewards[decision.arm])
    return decision.arm


def median_times(servers, contexts, rewards):
    """Microseconds for a choice and its update, and the mean reward, with the servers in turns."""
    pulls = list(zip(contexts, rewards.tolist(), strict=True))
    times, earned = [[] for _ in servers], np.zeros(len(servers))
    for first in range(0, len(pulls), 500):
        for number, request in enumerate(servers):
            for context, paid in pulls[first : first + 500]:
                start = time.perf_counter_ns()
                arm = request(context, paid)
                times[number].append(time.perf_counter_ns() - start)
                earned[number] += paid[arm] / len(pulls)
    return np.median(times, axis=1) / 1000, earned


def requests():
    print("\nLinUCB's choose and update, median microseconds: wanted 2x at 20 features, 10 arms\n")
    print("| Features x arms | Agent | NumPy | Ratio |\n| --- | ---: | ---: | ---: |")
    for features, arms in (20, 10), (3, 3), (100, 10), (20, 200):
        agent = bm.bandits.Agent(bm.bandits.LinUCB(intercept=False), arms, seed=0)
        servers = partial(serve, agent), NumpyLinUCB(arms, features).request
        (ours, theirs), earned = median_times(servers, *linear_pulls(20_000, arms, features))
        assert np.ptp(earned) < 0.05 * earned.max(), earned
        ratio = verdict(theirs / ours, 2 if (features, arms) == (20, 10) else 1)
        print(f"| {features} x {arms} | {ours:.1f} | {theirs:.1f} | {ratio} |", flush=True)

    print("\n| Agent, 10 arms | Microseconds | With a log |\n| --- | ---: | ---: |")
    contexts, rewards = linear_pulls(3000, 10, 20)
    for strategy in (
        bm.bandits.ActionValues(bm.UCB()),
        bm.bandits.Gradient(),
        bm.bandits.Thompson(),
        bm.bandits.Thompson("bernoulli"),
        bm.bandits.LinUCB(),
        bm.bandits.LinearThompson(),
    ):
        with tempfile.TemporaryDirectory() as folder:
            logs = None, Path(folder, "log.csv")
            servers = [partial(serve, bm.bandits.Agent(strategy, 10, log=log)) for log in logs]
            shown = contexts if strategy.reads_features else [None] * len(contexts)
            times, _ = median_times(servers, shown, 1.0 * (rewards > 0))
        print(f"| {strategy} | {times[0]:.1f} | {times[1]:.1f} |", flush=True)


def fit_ours(arms, *table, **arrays):
    return bm.bandits.Agent(bm.bandits.LinUCB(), arms).fit(*table, **arrays)


def fit_peer(arms, contexts, actions, rewards, **options):
    return LinUCB(arms, beta_prior=None, **options).fit(contexts, actions, rewards)


def fitting():
    print("\nFitting LinUCB, ms: wanted 2x on a million rows of 20 features and 10 arms\n")
    print("| Rows x features x arms | Arrays | A frame | contextualbandits | Ratio |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for rows, features, arms in (1_000_000, 20, 10), (10_000, 5, 3), (200_000, 100, 50):
        contexts, paid = linear_pulls(rows, arms, features)
        actions = np.random.default_rng(1).integers(arms, size=rows)
        rewards = 1.0 * (paid[np.arange(rows), actions] > 0)
        frame = pl.DataFrame(contexts, [f"context_{at}" for at in range(features)], orient="row")
        frame = frame.with_columns(action=actions, reward=rewards)
        peer = partial(fit_peer, arms, contexts, actions, rewards)
        times, (*agents, model, _) = race(
            partial(fit_ours, arms, actions=actions, rewards=rewards, contexts=contexts),
            partial(fit_ours, arms, frame),
            partial(peer, method="chol", use_float=False),
            partial(peer, method="chol", use_float=True),
            rounds=3,
        )
        expected = model._oracles.exploit(contexts[:1])[0]
        for agent in agents:
            assert np.allclose(agent.estimates(contexts[0])["estimate"], expected, atol=1e-3)
        cells = " | ".join(f"{seconds * 1e3:.1f}" for seconds in (*times[:2], min(times[2:])))
        ratio = verdict(min(times[2:]) / times[0], 2 if rows == 1_000_000 else 1)
        print(f"| {rows:,} x {features} x {arms} | {cells} | {ratio} |", flush=True)


if __name__ == "__main__":
    for part in testbed, memory, requests, fitting:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
