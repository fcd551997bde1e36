"""Each feature that learns, simulates or reads a log, at two sizes, ranked against a floor.

A job is given a size, 1 or 10, and gives our call and the floor's.
"""

import tempfile
from functools import cache, partial
from pathlib import Path

import gymnasium
import numba
import numpy as np
import polars as pl
from timing import is_wanted, print_ranking

import bellmark as bm
from bellmark.bandits import Agent, LinUCB, Testbed, Thompson

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
CRITERION, Q = bm.Discounted(0.98), bm.QLearning()
JOBS = {}


def job(title, floor):
    return lambda make: JOBS.setdefault((title, floor), make)


@cache
def maze(size=1):
    return bm.worlds.gridworld("\n".join(["." * 30] * 30 * size), slip=0.2, goal=(7, 9))


def one_run(steps, world=None, learner=Q):
    return partial(bm.learn, world or maze(), learner, CRITERION, steps=steps, checkpoints=0)


@numba.njit
def reset(rng):
    return 0, 0


@numba.njit
def step(state, order, rng):
    sold = min(state[0] + state[1], int(8 * rng.random()))
    return (min(state[0] + state[1] - sold, 30), order), 4.0 * sold - order, rng.random() < 0.02


SHOP = bm.Simulator(reset, step, actions=[0, 3, 6])
PLAIN_SHOP = bm.Simulator(reset.py_func, step.py_func, actions=[0, 3, 6])


def played_by_hand(steps):
    rng, state = np.random.default_rng(0), (0, 0)
    for _ in range(steps):
        state, _, _ = step.py_func(state, 3, rng)


def stepped(env, steps):
    env.reset(seed=0)
    for at in range(steps):
        if any(env.step(at % 2)[2:4]):
            env.reset()


@job("learn, many short runs", "one run of as many steps")
def _(size):
    return partial(one_run(2000), runs=200 * size), one_run(400_000 * size)


@job("learn, many graded runs", "the same ungraded")
def _(size):
    learn = partial(one_run(5000, bm.worlds.windy(slip=0.1)), runs=64 * size)
    return partial(learn, checkpoints=20), learn


@job("learn, graded on a larger model", "the same ungraded")
def _(size):
    learn = one_run(1_000_000 * size, maze(size))
    return partial(learn, checkpoints=20), learn


@job("learn, compiled simulator", "as many steps on a model")
def _(size):
    return one_run(200_000 * size, SHOP), one_run(200_000 * size)


@job("learn, many runs of a compiled simulator", "one run of as many steps")
def _(size):
    return partial(one_run(2000, SHOP), runs=20 * size), one_run(40_000 * size, SHOP)


@job("learn, plain simulator", "calling its step")
def _(size):
    return one_run(5000 * size, PLAIN_SHOP), partial(played_by_hand, 5000 * size)


@job("learn, features on a larger model", "a table")
def _(size):
    tiled = bm.QLearning(approximator=bm.Tiles(tilings=1))
    return one_run(100_000 * size, maze(size), tiled), one_run(100_000 * size, maze(size))


@job("compare, short runs", "learn")
def _(size):
    budget = {"steps": 2000, "runs": 100 * size, "checkpoints": 0}
    return partial(bm.compare, maze(), [Q], CRITERION, **budget), partial(one_run(1), **budget)


@job("simulate, model", "learning as many steps")
def _(size):
    play = partial(bm.simulate, maze(), "uniform", 2000 * size, episode_limit=100)
    return play, one_run(200_000 * size)


@job("simulate, table policy on a compiled simulator", "learning as many steps")
def _(size):
    policy = one_run(10_000, SHOP)().policies[0]
    return partial(bm.simulate, SHOP, policy, 40 * size), one_run(2000 * size, SHOP)


@job("simulate, plain simulator", "calling its step")
def _(size):
    play = partial(bm.simulate, PLAIN_SHOP, lambda state: 3, 40 * size)
    return play, partial(played_by_hand, 2000 * size)


@job("simulate, live environment", "calling its step")
def _(size):
    env = gymnasium.make("FrozenLake8x8-v1")
    steps = int(bm.simulate(env, "uniform", 50 * size).lengths.sum())
    return partial(bm.simulate, env, "uniform", 50 * size), partial(stepped, env, steps)


@job("episodes to a frame, compiled simulator", "learning as many steps")
def _(size):
    return bm.simulate(SHOP, "uniform", 100 * size).to_frame, one_run(5000 * size, SHOP)


@job("to_gymnasium, a step", "FrozenLake's")
def _(size):
    envs = bm.to_gymnasium(maze()), gymnasium.make("FrozenLake8x8-v1")
    return [partial(stepped, env, 1000 * size) for env in envs]


@job("a network's policy.act", "the same layers in NumPy")
def _(size):
    env = gymnasium.make("CartPole-v1")
    policy = one_run(10, env, bm.PPO())().policies[0]
    seen, layers = np.zeros((200 * size, 4)), [np.ones(at) for at in [(4, 64), (64, 64), (64, 2)]]

    def by_hand(row):
        return (np.tanh(np.tanh(row @ layers[0] + 1) @ layers[1] + 1) @ layers[2] + 1).argmax()

    return [partial(lambda act: [*map(act, seen)], act) for act in (policy.act, by_hand)]


@cache
def many_runs(size):
    return one_run(2000)(runs=100 * size)


@job("save, many runs", "savez_compressed of as many bytes")
def _(size):
    run = many_runs(size)
    bulk = {name: np.stack([each.arrays[name] for each in run.memories]) for name in ["values"]}
    bulk["visits"] = run.visits
    return partial(bm.save, run, FOLDER / "a.npz"), partial(
        np.savez_compressed, FOLDER / "b.npz", **bulk
    )


@job("load, many runs", "learning them")
def _(size):
    bm.save(many_runs(size), FOLDER / "a.npz")
    return partial(bm.load, FOLDER / "a.npz"), partial(one_run(2000), runs=100 * size)


@job("resume, many short runs", "learning them")
def _(size):
    resume = partial(bm.resume, many_runs(size), steps=2000, checkpoints=0)
    return resume, partial(one_run(2000), runs=100 * size)


@job("run.values_frame", "a frame of as many numbers")
def _(size):
    run = many_runs(size)
    return run.values_frame, lambda: pl.DataFrame({name: run.q.flatten() for name in "abcde"})


@job("bandit result to a frame", "simulating it")
def _(size):
    simulate = partial(bm.bandits.simulate, Testbed(), Thompson(), steps=1000 * size, runs=100)
    return simulate().to_frame, simulate


def serve(agent, count):
    for _ in range(count):
        agent.update(agent.choose([0.5] * 20), 1.0)


@job("agent, with a log", "without")
def _(size):
    agents = (Agent(LinUCB(), 10, log=log) for log in (FOLDER / f"log{size}.csv", None))
    return [partial(serve, agent, 300 * size) for agent in agents]


@cache
def logged(size):
    frame = bm.simulate(maze(), "uniform", 10_000 * size, episode_limit=8).to_frame()
    frame.write_csv(path := FOLDER / f"episodes{size}.csv")
    frame.write_parquet(path.with_suffix(".parquet"))
    return path


@job("read_log, CSV", "Polars")
def _(size):
    return partial(bm.offline.read_log, logged(size)), partial(pl.read_csv, logged(size))


@job("read_log, Parquet", "Polars")
def _(size):
    path = logged(size).with_suffix(".parquet")
    return partial(bm.offline.read_log, path), partial(pl.read_parquet, path)


@job("estimate, episodes", "Polars reading the CSV")
def _(size):
    log, target = bm.offline.read_log(logged(size)), bm.solve(maze(), CRITERION).policy
    estimate = partial(bm.offline.estimate, log, target, criterion=CRITERION)
    return estimate, partial(pl.read_csv, logged(size))


@job("improve", "Polars reading the CSV")
def _(size):
    log = bm.offline.read_log(logged(size))
    return partial(bm.offline.improve, log, criterion=CRITERION), partial(pl.read_csv, logged(size))


def features(size):
    for (title, floor_name), make in JOBS.items():
        if is_wanted(title):
            call, floor = make(size)
            yield title, call, (floor_name, floor)


if __name__ == "__main__":
    with SCRATCH:
        print_ranking(features)
