"""Tabular learning beside a tuned JAX loop, and on live environments beside a NumPy one.

Usage: learning.py [jax|learners|rows|live]
"""

import math
import sys
from functools import partial

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from timing import alternating, verdict

import bellmark as bm

STEP_SIZE, DISCOUNT, EPSILON, LIMIT = 0.1, 0.99, 0.1, 200
LEARNER, CRITERION = bm.QLearning(step_size=STEP_SIZE), bm.Discounted(DISCOUNT)
NAMES = "Taxi-v4", "FrozenLake8x8-v1"
BLOCK = 1000


def jax_q_learning(name, steps, runs):
    """Float32 tables under scan and vmap. Uniforms come in blocks, and Q's row is carried."""
    env = gymnasium.make(name).unwrapped
    rows = np.array(
        [
            [(outs * 3)[:3] if len(outs) == 1 else outs for outs in by.values()]
            for by in env.P.values()
        ]
    )
    is_random = (rows[..., 0] < 1).any()
    running = jnp.float32(rows[..., :2, 0].cumsum(axis=2))
    outcomes = jnp.float32(rows[..., 1:] if is_random else rows[:, :, :1, 1:])
    # Both start with equal chances in each of some states.
    starts = jnp.flatnonzero(env.initial_state_distrib)
    actions = rows.shape[1]

    def start(chance):
        return starts[jnp.int32(chance * len(starts))]

    def step(carried, chances):
        q, state, row, length = carried
        allowed = (row == row.max()) | (chances[0] < EPSILON)
        counts = jnp.cumsum(allowed)
        action = jnp.argmax(counts > chances[1] * counts[-1])
        outcome = (running[state, action] <= chances[2]).sum() if is_random else 0
        after, reward, terminated = outcomes[state, action, outcome]
        after, target = jnp.int32(after), reward
        target += DISCOUNT * (1 - terminated) * q[after].max()
        q = q.at[state, action].set(row[action] + STEP_SIZE * (target - row[action]))
        ended = (terminated > 0) | (length + 1 == LIMIT)
        after = jnp.where(ended, start(chances[3]), after)
        return (q, after, q[after], jnp.where(ended, 0, length + 1)), None

    def block(carried, key):
        return jax.lax.scan(step, carried, jax.random.uniform(key, (BLOCK, 4)))

    def one(key):
        q = jnp.zeros((len(rows), actions), jnp.float32)
        carried = q, start(jax.random.uniform(key)), q[0], jnp.int32(0)
        return jax.lax.scan(block, carried, jax.random.split(key, steps // BLOCK))[0][0]

    keys = jax.random.split(jax.random.key(0), runs)
    compiled = jax.jit(jax.vmap(one) if runs > 1 else lambda keys: one(keys[0])[None])
    return lambda: np.asarray(compiled(keys))


def gap(mdp, tables):
    """The mean loss of the greedy policies, over the optimum."""
    best = bm.solve(mdp, CRITERION).start_value
    greedy = np.reshape(tables, (len(tables), len(mdp.states), -1)).argmax(axis=2)[:64]
    return np.mean([1 - bm.evaluate(mdp, each, CRITERION).start_value / best for each in greedy])


def learn(world, learner, steps, checkpoints=0, **options):
    options = {"episode_limit": LIMIT} | options
    return bm.learn(world, learner, CRITERION, steps=steps, checkpoints=checkpoints, **options)


def beside_jax():
    print("\nQ-learning: wanted 2x\n")
    print("| World | Runs x steps | M steps/s | Gap | JAX, M steps/s | Gap | Ratio |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    for name in NAMES:
        mdp = bm.from_gymnasium(name)
        for runs, steps in (1, 10_000_000), (256, 500_000):
            ours = partial(learn, mdp, LEARNER, steps, runs=runs)
            (mine, run), (theirs, tables) = alternating(ours, jax_q_learning(name, steps, runs))
            pace = runs * steps / 1e6
            print(
                f"| {name} | {runs} x {steps:,} | {pace / mine:.0f} | {gap(mdp, run.q):.1%} | "
                f"{pace / theirs:.1f} | {gap(mdp, tables):.1%} | "
                f"{verdict(theirs / mine, least=2)} |",
                flush=True,
            )
        (plain, _), (graded, _) = alternating(
            partial(learn, mdp, LEARNER, 10**7), partial(learn, mdp, LEARNER, 10**7, 20), repeats=7
        )
        print(
            f"\n{name} with default grading, wanted 1.25x: {verdict(graded / plain, most=1.25)}\n"
        )


def with_rows_of(length, states):
    random = np.random.default_rng(0)
    columns = np.argsort(random.random((states, states)), axis=1)[:, :length]
    moves = sp.csr_array(
        (
            random.dirichlet(np.ones(length), states).ravel(),
            columns.ravel(),
            np.arange(states + 1) * length,
        ),
        (states, states),
    )
    return bm.from_pairs(moves, random.random(states), np.arange(states))


def learners():
    print("\nThe time of a step, over Q-learning's: wanted 3x at the most\n")
    print(f"| Learner | {' | '.join(NAMES)} |\n| --- | ---: | ---: |")
    worlds, fixed = [bm.from_gymnasium(name) for name in NAMES], {"step_size": STEP_SIZE}
    for learner in (
        *(kind(**fixed) for kind in (bm.Sarsa, bm.ExpectedSarsa, bm.DoubleQLearning, bm.TD)),
        bm.MonteCarlo(),
        bm.OffPolicyMonteCarlo(),
    ):
        cells, policy = [], None if learner.controls else "uniform"
        for mdp in worlds:
            (base, _), (own, _) = alternating(
                partial(learn, mdp, LEARNER, 5e6), partial(learn, mdp, learner, 5e6, policy=policy)
            )
            cells.append(verdict(own / base, most=3))
        print(f"| {type(learner).__name__} | {' | '.join(cells)} |", flush=True)


def rows():
    print("\n| States | Outcomes in a row | Nanoseconds a step |\n| ---: | ---: | ---: |")
    # The first three have equally many outcomes in all. The last has too many for the cache.
    for states, length in (3000, 10), (600, 50), (173, 173), (1000, 1000):
        ((time, _),) = alternating(partial(learn, with_rows_of(length, states), LEARNER, 1e7))
        print(f"| {states:,} | {length:,} | {time * 100:.0f} |", flush=True)


def numpy_q_learning(env, steps):
    rng = np.random.default_rng(0)
    q = np.zeros((env.observation_space.n, env.action_space.n))
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        row = q[state]
        best = np.flatnonzero(row == row.max()) if rng.random() >= EPSILON else range(len(row))
        action = int(best[math.floor(rng.random() * len(best))])
        after, reward, terminated, truncated, _ = env.step(action)
        future = 0 if terminated else q[after].max()
        row[action] += STEP_SIZE * (reward + DISCOUNT * future - row[action])
        state = env.reset()[0] if terminated or truncated else after


def live():
    print("\nOn a live environment: wanted 1x\n")
    print("| World | k steps/s | NumPy, k steps/s | Ratio |\n| --- | ---: | ---: | ---: |")
    for name in NAMES:
        env, steps = gymnasium.make(name), 100_000
        (mine, _), (theirs, _) = alternating(
            partial(learn, env, LEARNER, steps), partial(numpy_q_learning, env, steps)
        )
        paces = f"{steps / mine / 1e3:.0f} | {steps / theirs / 1e3:.0f}"
        print(f"| {name} | {paces} | {verdict(theirs / mine, least=1)} |", flush=True)


if __name__ == "__main__":
    parts = {"jax": beside_jax, "learners": learners, "rows": rows, "live": live}
    for part in sys.argv[1:] or parts:
        parts[part]()
