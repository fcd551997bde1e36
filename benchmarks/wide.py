"""Every feature that has a model, beside a floor, ranked by its distance from that floor.

A floor is the least that the job could take, or what a user would write in its place. Each feature
runs on a small input and on one ten times as large, so a growth well over 10x is a fault.

Usage: wide.py [WORD ...], for the features whose names hold one of the words.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import warnings
from functools import cached_property, partial
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
import scipy.sparse as sp
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from matplotlib.figure import Figure
from timing import is_wanted, print_ranking

import bellmark as bm
from bellmark.cli import app

STATES = 2_500
DISCOUNTED = bm.Discounted(0.99)
# No one backup solves a model. Sound value iteration takes hundreds or thousands on these.
BACKUPS = 30


class Inputs:
    """Depots that pass stock to others nearby, and two maps, each of about `count` states."""

    def __init__(self, count, folder):
        self.count, self.folder, self.side = count, folder, round(count**0.5)
        rng, pairs = np.random.default_rng(count), 4 * count
        self.pair_states = np.arange(pairs) // 4
        successors = (self.pair_states[:, None] + rng.integers(-40, 60, (pairs, 3))) % count
        chances = rng.dirichlet(np.ones(3), pairs)
        self.P = sp.csr_array((chances.ravel(), successors.ravel(), 3 * np.arange(pairs + 1)))
        self.r = rng.normal(size=pairs)
        self.names = [f"depot {number}" for number in range(count)]
        self.actions = ["hold", "ship", "buy", "sell"]
        self.mdp = self.from_pairs(states=self.names, pair_actions=self.actions * count)

    def from_pairs(self, **names):
        return bm.from_pairs(self.P, self.r, self.pair_states, **names)

    @cached_property
    def solution(self):
        return bm.solve(self.mdp, DISCOUNTED)

    @cached_property
    def frame(self):
        return pl.read_parquet(self.file("parquet"))

    @cached_property
    def drawing(self):
        cells = np.where(np.random.default_rng(1).random((self.side,) * 2) < 0.1, "#", ".")
        cells[:3, :3] = cells[-3:, -3:] = "."
        cells[0, 0], cells[-1, -1] = "S", "G"
        return "\n".join(map("".join, cells))

    @cached_property
    def grid(self):
        return bm.worlds.gridworld(self.drawing, slip=0.2, start=(0, 0))

    @cached_property
    def environment(self):
        return gymnasium.make("FrozenLake-v1", desc=generate_random_map(self.side, 0.9, seed=1))

    @cached_property
    def lake(self):
        return bm.from_gymnasium(self.environment, check=False)

    def file(self, suffix):
        if not (path := self.folder / f"{self.count}.{suffix}").exists():
            bm.write(self.mdp, path)
        return path


def copying(mdp):
    return "a copy", lambda: [array.copy() for array in (*mdp.rows, mdp.pair_reward)]


def backups(mdp, count=BACKUPS):
    rows, states = mdp.rows, len(mdp.states)
    shape = mdp.pair_count, states + 1
    P = sp.csr_array((rows.probability, rows.successor, rows.first_outcome), shape)
    values, firsts = np.ones(states + 1), rows.first_pair[:-1][~mdp.terminal]

    def back_up():
        for _ in range(count):
            np.maximum.reduceat(mdp.pair_reward + P @ values, firsts)

    return f"{count} backup{'s' * (count > 1)} in SciPy", back_up


def listing(mdp):
    """Python's least for each state: to make or read one entry of a dictionary."""
    states = list(mdp.states)
    return "a dict of the states", lambda: {state: at for at, state in enumerate(states)}


def building(inputs):
    yield "from_pairs", inputs.from_pairs, copying(inputs.mdp)
    names = {"states": inputs.names, "pair_actions": inputs.actions * inputs.count}
    yield "from_pairs, named", partial(inputs.from_pairs, **names), listing(inputs.mdp)
    matrices, R = [inputs.P[action::4] for action in range(4)], inputs.r.reshape(-1, 4)
    stacking = "sparse.vstack", partial(sp.vstack, matrices)
    yield "from_arrays", partial(bm.from_arrays, matrices, R, layout="action_first"), stacking
    frame = inputs.frame
    coding = "Polars' categories", partial(frame.cast, {pl.String: pl.Categorical})
    yield "from_frame", partial(bm.from_frame, frame), coding

    def outcomes(state):
        for action in range(4):
            yield action, ((state[0] + action) % inputs.side, state[1]), 0.5, 1.0
            yield action, (state[0], (state[1] + 1) % inputs.side), 0.5, 0.0

    cells = list(np.ndindex(inputs.side, inputs.side))
    calling = "calling it", lambda: [list(outcomes(cell)) and None for cell in cells]
    yield "from_function", partial(bm.from_function, outcomes, (0, 0)), calling


def files(inputs):
    frame, mdp, scratch = inputs.frame, inputs.mdp, inputs.folder / "scratch"
    arrays = *mdp.rows, mdp.pair_reward
    np.savez(plain := inputs.folder / "plain.npz", *arrays)
    writing_csv = partial(frame.write_csv, scratch)
    floors = {
        "csv": ("Polars", partial(pl.read_csv, inputs.file("csv")), writing_csv),
        "csv.gz": (
            "Polars",
            partial(pl.read_csv, inputs.file("csv.gz")),
            partial(writing_csv, compression="gzip", check_extension=False),
        ),
        "parquet": (
            "Polars",
            partial(pl.read_parquet, inputs.file("parquet")),
            partial(frame.write_parquet, scratch),
        ),
        "json": (
            "Polars",
            partial(pl.read_json, inputs.file("json")),
            partial(frame.write_json, scratch),
        ),
        "drn": ("Polars, as csv", partial(pl.read_csv, inputs.file("csv")), writing_csv),
        "npz": ("NumPy", lambda: dict(np.load(plain)), partial(np.savez, scratch, *arrays)),
    }
    for suffix, (peer, read, write) in floors.items():
        yield f"read {suffix}", partial(bm.read, inputs.file(suffix)), (peer, read)
        yield f"write {suffix}", partial(bm.write, mdp, f"{scratch}.{suffix}"), (peer, write)
    few = Inputs(inputs.count // 50, inputs.folder)
    book = few.file("xlsx")
    yield "read xlsx", partial(bm.read, book), ("Polars", partial(pl.read_excel, book))
    writing = "Polars", partial(few.frame.write_excel, f"{scratch}.xlsx")
    yield "write xlsx", partial(bm.write, few.mdp, book), writing


def environments(inputs):
    P = inputs.environment.unwrapped.P
    walking = "flattening P", lambda: [o for row in P.values() for os in row.values() for o in os]
    yield "from_gymnasium", partial(bm.from_gymnasium, inputs.environment), walking

    def play(environment):
        environment.reset(seed=0)
        for step in range(inputs.count // 10):
            if any(environment.step(step % 4)[2:4]):
                environment.reset()

    theirs = "FrozenLake", partial(play, inputs.environment.unwrapped)
    yield "to_gymnasium, and steps", lambda: play(bm.to_gymnasium(inputs.grid)), theirs


def worlds(inputs):
    side, count = inputs.side, inputs.count
    terrain = inputs.drawing.replace("#", "@")
    benchmark_map = f"type octile\nheight {side}\nwidth {side}\nmap\n{terrain}"
    for name, settings in {
        "gridworld": {"map": inputs.drawing, "slip": 0.2},
        "moving_ai": {"map": benchmark_map, "goal": (0, 0)},
        "maze": {"rows": side, "columns": side},
        "gambler": {"goal": 4 * side},
        "inventory": {"capacity": round(3 * count ** (1 / 3))},
        "queue_control": {"capacity": count},
    }.items():
        build = partial(getattr(bm.worlds, name), **settings)
        yield f"worlds.{name}", build, copying(build())


def solving(inputs):
    mdp, grid, lake = inputs.mdp, inputs.grid, inputs.lake
    for name, model, criterion in [
        ("depots, Discounted", mdp, DISCOUNTED),
        ("depots, Horizon", mdp, bm.Horizon(BACKUPS)),
        ("depots, Average", mdp, bm.Average()),
        ("depots, Reach", mdp, bm.Reach(states=inputs.names[:1])),
        ("grid, Discounted", grid, bm.Discounted(0.999)),
        ("grid, Total", grid, bm.Total()),
        ("lake, Discounted", lake, DISCOUNTED),
        ("lake, Total", lake, bm.Total()),
    ]:
        yield f"solve {name}", (solve := partial(bm.solve, model, criterion)), backups(model)
        if is_wanted(f"evaluate {name}"):
            evaluate = partial(bm.evaluate, model, solve().policy, criterion)
            yield f"evaluate {name}", evaluate, backups(model)
    uniform = partial(bm.evaluate, grid, bm.Policy.uniform(grid), bm.Discounted(0.999))
    yield "evaluate grid, uniform", uniform, backups(grid)
    yield "greedy", partial(bm.greedy, mdp, inputs.solution, DISCOUNTED), backups(mdp, 1)


def policies(inputs):
    mdp, policy, floor = inputs.mdp, inputs.solution.policy, listing(inputs.mdp)
    rule, uniform = dict(policy), bm.Policy.uniform(mdp)
    for name, given in {
        "dict": rule,
        "list": list(rule.values()),
        "function": rule.get,
        "matrix": np.full((inputs.count, 4), 0.25),
        "dict of dicts": dict(uniform),
    }.items():
        yield f"Policy from a {name}", partial(bm.Policy, mdp, given), floor
    yield "dict(policy)", partial(dict, policy), floor
    yield "policy.items(), stochastic", lambda: list(uniform.items()), floor
    yield "policy.act", lambda: [policy.act(state) for state in rule], floor
    yield "policy.on", partial(policy.on, bm.from_frame(inputs.frame.reverse())), floor
    bm.write(policy, path := inputs.folder / "policy.csv")
    yield "read_policy", partial(bm.read_policy, path, mdp), ("Polars", partial(pl.read_csv, path))


def results(inputs):
    for name, model in ("depots", inputs.mdp), ("grid", inputs.grid):
        solution, floor = bm.solve(model, DISCOUNTED), backups(model, 1)

        # A result keeps what it has worked out, so each call gets a copy that has nothing.
        def fresh(solution=solution):
            return solution.__replace__()

        yield f"to_frame, {name}", lambda: fresh().to_frame(), floor
        yield f"explain, {name}", lambda: bm.explain(fresh()).to_frame(), backups(model)

        def scatter(values=solution.values):
            figure = Figure()
            figure.subplots().plot(values, ".")
            figure.savefig(io.BytesIO(), dpi=150)

        plot = partial(bm.plot, solution, inputs.folder / "plot.png")
        yield f"plot, {name}", plot, ("Matplotlib", scatter)


def commands(inputs):
    path, out = inputs.file("parquet"), inputs.folder / "out"

    def run(*words):
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
            app([str(word) for word in words], standalone_mode=False)

    solve = "solve", path, "--discount", DISCOUNTED.discount
    reading = "read", partial(bm.read, path)
    solving = "read and solve", lambda: bm.solve(bm.read(path), DISCOUNTED)
    yield "bellmark check", partial(run, "check", path), reading
    yield "bellmark convert", partial(run, "convert", path, f"{out}.npz"), reading
    yield "bellmark explain", partial(run, "explain", *solve[1:]), solving
    yield "bellmark solve", partial(run, *solve), solving
    for options in ["--all"], ["--format", "csv"], ["--format", "json"]:
        yield f"bellmark solve {' '.join(options)}", partial(run, *solve, *options), solving

    def python(*words):
        subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)

    importing = "importing Numba and Polars", partial(python, "-c", "import numba, polars")
    yield "a whole process", partial(python, "-m", "bellmark", *solve), importing


def features(size):
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(size * STATES, Path(scratch))
        for part in building, files, environments, worlds, solving, policies, results, commands:
            yield from part(inputs)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.LossyWrite)
    print_ranking(features)
