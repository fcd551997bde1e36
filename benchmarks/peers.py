"""Each solver behind one interface: `prepare(model)` loads a fresh copy and returns the timed call.

The timed call returns something that `values` turns into an array, off the clock.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import mdpsolver_process
import numpy as np
import quantecon
import stormpy

import bellmark as bm

ERROR = 1e-6


class Solver(NamedTuple):
    name: str
    prepare: Callable
    suits: Callable = lambda model: True


class Prepared(NamedTuple):
    solve: Callable
    values: Callable


def pair_states(model):
    return np.repeat(np.arange(len(model.first) - 1), np.diff(model.first))


def bellmark_solver(build):
    def prepare(model):
        mdp, criterion = build(), bm.Discounted(model.discount)
        return Prepared(lambda: bm.solve(mdp, criterion, atol=ERROR, rtol=0), lambda s: s.values)

    return Solver("Bellmark", prepare)


def prepare_quantecon(method, dense, model):
    states = pair_states(model)
    actions = np.arange(len(states)) - model.first[states]
    P = model.P.toarray() if dense else model.P
    problem = quantecon.markov.DiscreteDP(model.r, P, model.discount, states, actions)
    # Its values are within epsilon / 2, and its default stops silently after 250 iterations.
    solve = partial(problem.solve, method, epsilon=2 * ERROR, max_iter=10**7)
    return Prepared(solve, lambda result: result.v)


def is_dense(model):
    return model.P.nnz > 0.1 * model.P.shape[0] * model.P.shape[1]


def has_both_signs(model):
    return model.r.min() < 0 < model.r.max()


def load_storm(model, paid, goals=()):
    entries = model.P.sorted_indices().tocoo()
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        *model.P.shape, model.P.nnz, True, True, model.P.shape[1]
    )
    builder.add_next_values(
        entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), model.first[:-1].tolist()
    )
    labels = stormpy.models.StateLabeling(model.P.shape[1])
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    labels.add_label("goal")
    for goal in goals:
        labels.add_label_to_state("goal", goal)
    rewards = stormpy.models.SparseRewardModel[float](None, paid.tolist())
    parts = stormpy.models.SparseModelComponents[float](builder.build(), labels, {"r": rewards})
    return stormpy.models.SparseMdp[float](parts)


def prepare_storm(lifted, model):
    # Storm's stopping rule assumes rewards of one sign. Mixed ones are tried as they are too.
    sign = -1 if model.r.max() <= 0 else 1
    lift = max(0, -(sign * model.r).min()) if lifted else 0
    mdp = load_storm(model, sign * model.r + lift)
    query = stormpy.parse_property(
        f"R{'max' if sign > 0 else 'min'}=? [Cdiscount={model.discount}]"
    )
    environment = stormpy.Environment()
    environment.solver().min_max().method = stormpy.environments.MinMaxMethod.VALUE_ITERATION
    environment.solver().min_max().precision = stormpy.Rational(ERROR)
    environment.solver().min_max().relative_termination_criterion = False
    return Prepared(
        lambda: stormpy.model_checking(mdp, query, environment=environment),
        lambda result: (
            sign * (np.array(result.get_finite_value_vector()) - lift / (1 - model.discount))
        ),
    )


def load_mdpsolver(model):
    def split(items, starts):
        return [items[start:stop] for start, stop in pairwise(starts.tolist())]

    solver = mdpsolver_process.Model()
    solver.mdp(
        discount=min(model.discount, 1 - 1e-9),
        rewards=split(model.r.tolist(), model.first),
        tranMatProbs=split(split(model.P.data.tolist(), model.P.indptr), model.first),
        tranMatColumns=split(split(model.P.indices.tolist(), model.P.indptr), model.first),
    )
    return solver


def prepare_mdpsolver(model):
    solver = load_mdpsolver(model)
    return Prepared(
        lambda: solver.solve("mpi", tolerance=ERROR), lambda _: np.array(solver.getValueVector())
    )


PEERS = [
    Solver("QuantEcon mpi, dense", partial(prepare_quantecon, "mpi", True), is_dense),
    Solver("QuantEcon pi, dense", partial(prepare_quantecon, "pi", True), is_dense),
    Solver("QuantEcon mpi", partial(prepare_quantecon, "mpi", False)),
    Solver("Storm", partial(prepare_storm, True)),
    Solver("Storm, mixed signs", partial(prepare_storm, False), has_both_signs),
    Solver("QuantEcon vi", partial(prepare_quantecon, "vi", False)),
    Solver("QuantEcon pi", partial(prepare_quantecon, "pi", False)),
    Solver("mdpsolver mpi", prepare_mdpsolver),
]
