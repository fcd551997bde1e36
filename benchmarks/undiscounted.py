"""Total, Reach and Average beside Storm in its sound mode, and beside mdpsolver.

Usage: undiscounted.py [protocols] [totals] [averages]
"""

import csv
import gzip
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import stormpy
import workloads
from peers import Prepared, Solver, load_mdpsolver, load_storm, pair_states
from planning import measure
from scipy.sparse.linalg import spsolve
from timing import verdict

import bellmark as bm

RTOL = 1e-6
MOST_SECONDS = 120
STORM = stormpy.environments.MinMaxMethod
# Storm's own choice, and each of its sound methods by name.
STORM_METHODS = [None, STORM.OPTIMISTIC_VALUE_ITERATION, STORM.SOUND_VALUE_ITERATION]


def storm_check(load, formula, method, values):
    def prepare(_):
        mdp, query, environment = (
            load(),
            stormpy.parse_property(formula),
            stormpy.environments.sound(),
        )
        environment.solver().min_max().precision = stormpy.Rational(RTOL)
        if method is not None:
            environment.solver().min_max().method = method
        return Prepared(
            lambda: stormpy.model_checking(mdp, query, environment=environment),
            partial(values, mdp),
        )

    return Solver(f"Storm, {method.name.lower() if method else 'sound'}", prepare)


def bellmark_solve(load, criterion, values, **options):
    def prepare(_):
        mdp = load()
        return Prepared(lambda: bm.solve(mdp, criterion, rtol=RTOL, **options), values)

    solver = Solver("Bellmark", prepare)
    solver.prepare(None).solve()
    return solver


def race(name, ours, peers, truth, target=0):
    """Prints a row and gives both times. Errors are relative to the largest true value."""
    size = np.abs(truth).max()
    seconds, error = measure(ours, None, truth, MOST_SECONDS)
    assert error <= 1.001 * RTOL * size, f"Bellmark is off by {error} on {name}"
    fastest = MOST_SECONDS, "none within the limit", np.nan
    for peer in peers:
        result = measure(peer, None, truth, min(MOST_SECONDS, max(0.5, 1.5 * fastest[0])))
        if result and result[1] <= 1.1 * RTOL * size:
            fastest = min(fastest, (result[0], peer.name, result[1]))
    print(
        f"| {name} | {seconds * 1e3:,.2f} | {error / size:.0e} | {fastest[1]} | "
        f"{fastest[0] * 1e3:,.2f} | {fastest[2] / size:.0e} | "
        f"{verdict(fastest[0] / seconds, least=target)} |",
        flush=True,
    )
    return np.array([seconds, fastest[0]])


def heading(title):
    print(f"\n{title}\n\n| Model | ms | Error | Fastest peer | ms | Error | Ratio |")
    print("| --- | ---: | ---: | --- | ---: | ---: | ---: |")


def protocol_query(path, query):
    sense, label, reward = query["sense"], query["label"], query["reward"]
    criterion = bm.Total(until=label) if reward else bm.Reach(label=label)
    ours = bellmark_solve(
        lambda: bm.read(path).with_reward(reward) if reward else bm.read(path),
        criterion,
        lambda solution: np.array([solution.start_value]),
        minimize=sense == "min",
    )
    formula = (f'R{{"{reward}"}}' if reward else "P") + f'{sense}=? [F "{label}"]'
    peers = [
        storm_check(
            partial(stormpy.build_model_from_drn, str(path)),
            formula,
            method,
            lambda mdp, result: np.array([result.get_value(mdp.initial_states[0])], float),
        )
        for method in STORM_METHODS
    ]
    name = f"{query['model']}: {sense} {reward or label}"
    return race(name, ours, peers, np.array([float(query["value"])]))


def protocols():
    if not os.environ.get("BELLMARK_REFERENCE"):
        print("The protocol queries: skipped, because BELLMARK_REFERENCE is not set")
        return
    heading("The protocol queries: wanted 2x in total")
    folder, times = Path(os.environ["BELLMARK_REFERENCE"], "qvbs"), np.zeros(2)
    with tempfile.TemporaryDirectory() as scratch, (folder / "expected.csv").open() as file:
        for query in csv.DictReader(file):
            path = Path(scratch, f"{query['model']}.drn")
            path.write_bytes(gzip.decompress((folder / f"{path.name}.gz").read_bytes()))
            times += protocol_query(path, query)
    print(f"\nIn total {times[0]:.3f} s and {times[1]:.3f} s: {verdict(times[1] / times[0], 2)}")


def haddad_monmege(length=20, bias=0.7):
    """From the middle, a run of `length` lucky tosses reaches an end. The left one pays 1."""
    count = 2 * length + 1
    P, r = sp.lil_matrix((count, count)), np.zeros(count)
    P[0, 0] = P[-1, -1] = 1
    P[length, length - 1], P[length, length + 1], r[1] = bias, 1 - bias, 0.5
    for state in {*range(1, count - 1)} - {length}:
        P[state, state + np.sign(state - length)] = P[state, length] = 0.5
    return workloads.Model(P.tocsr(), r, np.arange(count + 1), 1.0)


def policy_rows(model, criterion):
    """The chain and rewards of Bellmark's policy, for SciPy to evaluate."""
    mdp = bm.from_pairs(model.P, model.r, pair_states(model))
    rows = bm.solve(mdp, criterion, rtol=1e-9).policy.choices
    return mdp, model.P[rows], model.r[rows]


def require_optimal(model, values, gain=0.0):
    best = np.maximum.reduceat(model.r + model.P @ values, model.first[:-1])
    assert np.abs(best - values - gain).max() < 1e-9 * (abs(gain) or np.abs(values).max())


def compare_total(name, model, target):
    mdp, P, r = policy_rows(model, bm.Total())
    live, truth = ~mdp.ended, np.zeros(len(r))
    truth[live] = spsolve((sp.eye(len(r)) - P).tocsr()[live][:, live].tocsc(), r[live])
    require_optimal(model, truth)
    build = partial(bm.from_pairs, model.P, model.r, pair_states(model))
    sign = -1 if model.r.max() <= 0 else 1
    peers = [
        storm_check(
            partial(load_storm, model, sign * model.r, goals=np.flatnonzero(mdp.ended)),
            f'R{"max" if sign > 0 else "min"}=? [F "goal"]',
            method,
            lambda _, result: sign * np.array(result.get_finite_value_vector()),
        )
        for method in STORM_METHODS
    ]
    race(name, bellmark_solve(build, bm.Total(), lambda s: s.values), peers, truth, target)


def as_workload(mdp):
    """A world for the peers, whose terminal states must loop, and which maximise."""
    rows, count, ends = mdp.rows, len(mdp.states), np.flatnonzero(mdp.terminal)
    shape = mdp.pair_count, count
    P = sp.csr_matrix((rows.probability.copy(), mdp.next_state, rows.first_outcome), shape)
    states = np.append(np.repeat(np.arange(count), np.diff(rows.first_pair)), ends)
    order = np.argsort(states, kind="stable")
    P = sp.vstack([P, sp.eye(count, format="csr")[ends]], "csr")[order]
    P.sum_duplicates()
    r = np.append(-mdp.pair_reward if mdp.minimize else mdp.pair_reward, 0 * ends)[order]
    return workloads.Model(P, r, np.searchsorted(states[order], np.arange(count + 1)), 1.0)


def totals():
    heading("Totals: wanted 4x on the grid, 1x on the chain, and 2x on the rest")
    compare_total("grid", workloads.grid(), 4)
    compare_total("haddad-monmege", haddad_monmege(), 1)
    for name, world in {
        "racetrack": bm.worlds.racetrack,
        "maze": partial(bm.worlds.maze, rows=300, columns=300),
        "gambler": partial(bm.worlds.gambler, goal=1000),
        "random-walk": partial(bm.worlds.random_walk, length=300),
    }.items():
        compare_total(name, as_workload(world()), 2)


def mdpsolver_average(model, algorithm, tolerance):
    def prepare(_):
        solver = load_mdpsolver(model)

        def gain(_):
            # It gives no gain, only relative values. These give the gain to within their span.
            values = np.array(solver.getValueVector())
            change = np.maximum.reduceat(model.r + model.P @ values, model.first[:-1]) - values
            return np.array([(change.min() + change.max()) / 2])

        return Prepared(lambda: solver.solve(algorithm, tolerance, criterion="average"), gain)

    return Solver(f"mdpsolver {algorithm}", prepare)


def compare_average(name, model, target):
    build = partial(bm.from_pairs, model.P, model.r, pair_states(model))
    # Any values bound the gain, so one backup in SciPy alone proves the reference.
    solution = bm.solve(build(), bm.Average(), rtol=1e-9)
    gain = solution.gain[0]
    require_optimal(model, solution.bias, gain)
    ours = bellmark_solve(build, bm.Average(), lambda s: s.gain[:1])
    peers = [mdpsolver_average(model, way, 2 * RTOL * abs(gain)) for way in ("mpi", "pi", "vi")]
    race(name, ours, peers, np.array([gain]), target)


def averages():
    heading("Averages: wanted 3x on the queue and the inventory, and 2x on the rest")
    for name, target in ("inventory", 3), ("queue", 3), ("garnet", 2), ("forest", 2):
        compare_average(name, getattr(workloads, name)(), target)
    compare_average("car-rental", as_workload(bm.worlds.car_rental()), 2)


if __name__ == "__main__":
    for part in protocols, totals, averages:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
