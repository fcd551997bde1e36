"""Models large enough for each of `auto`'s means, against policy iteration written in SciPy."""

import families
import numpy as np
import pytest
import scipy.sparse as sp
import workloads
from scipy.sparse.linalg import spsolve

import bellmark as bm
from bellmark import threads
from bellmark.planning import chain, evaluator, sparse_elimination
from bellmark.planning.problem import control_problem


def goal_seeking(side, discount):
    """Only the goal pays, so values span many orders of magnitude."""
    maze = workloads.grid(side, discount=discount)
    return maze._replace(r=(maze.r == 0).astype(float))


MODELS = {
    "garnet": lambda: workloads.garnet(600),
    "grid": lambda: workloads.grid(70),
    "goal": lambda: goal_seeking(60, 0.6),
    "inventory": lambda: workloads.inventory(60, 8.0),
    "queue": lambda: workloads.queue(60),
    "forest": lambda: workloads.forest(5000),
    "dense": lambda: workloads.dense(120, 20),
    "savings": lambda: families.savings(60),
    "growth": lambda: families.growth(200),
    "replacement": lambda: families.replacement(3),
    "shuffled": lambda: families.shuffled(workloads.queue(50)),
    "engine": lambda: families.engine(2000),
    "patrol": lambda: families.patrol(50),
    "routes": lambda: families.routes(4000),
    "deadline": lambda: families.shuffled(families.pricing(30, 120, 5)),
    "job search": lambda: families.job_search(200),
}


def build(model, **options):
    states = np.repeat(np.arange(len(model.first) - 1), np.diff(model.first))
    return bm.from_pairs(model.P, model.r, states, **options)


def values_of(model, choices):
    matrix = sp.eye(len(choices)) - model.discount * model.P[choices]
    return spsolve(matrix.tocsc(), model.r[choices])


def optimum(model, choices):
    # SciPy's rounding can make it cycle among policies that are as good as each other.
    for _ in range(50):
        values = values_of(model, choices)
        worth = model.r + model.discount * (model.P @ values)
        best = np.maximum.reduceat(worth, model.first[:-1])
        better = np.flatnonzero(best > worth[choices] + 1e-13 * np.abs(values).max())
        if not len(better):
            break
        choices = choices.copy()
        for state in better:
            choices[state] = (
                model.first[state] + worth[slice(*model.first[state : state + 2])].argmax()
            )
    return values


def check(model, solution):
    choices = solution.policy.choices
    for truth in optimum(model, choices), values_of(model, choices):
        # SciPy's own rounding.
        slack = 1e-14 * np.abs(truth).max() / (1 - model.discount)
        assert np.all((solution.lower - slack <= truth) & (truth <= solution.upper + slack))


@pytest.mark.parametrize("tolerance", [{}, {"atol": 1e-6}], ids=["default", "absolute"])
@pytest.mark.parametrize("name", MODELS)
def test_auto(name, tolerance):
    model = MODELS[name]()
    solution = bm.solve(build(model), bm.Discounted(model.discount), **tolerance)
    check(model, solution)
    allowed = 1e-6 if tolerance else 1e-6 * np.abs(solution.values)
    assert np.all((solution.upper - solution.lower) / 2 <= allowed)
    assert solution.iterations < 60


def irregular(seed):
    """A few hundred states, of a shape, scale and discount drawn at random."""
    rng = np.random.default_rng(seed)
    states, actions, outcomes = rng.integers(101, 900), rng.integers(1, 5), rng.integers(1, 5)
    shape, reach = (states, actions, outcomes), rng.choice([1, 2, 10, states])
    lowest = rng.choice([-reach, 0])
    successors = np.arange(states)[:, None, None] + rng.integers(lowest, reach + 1, shape)
    successors = successors % states if rng.random() < 0.5 else successors.clip(0, states - 1)
    rewards = [
        rng.normal(size=shape[:2]),
        rng.integers(-1, 2, shape[:2]),
        rng.choice([-1, 1]) * (rng.random(shape[:2]) < 0.01),
        np.where(rng.random(shape[:2]) < 0.02, -1e12, rng.random(shape[:2])),
        -np.ones(shape[:2]),
    ][rng.integers(5)] * 10.0 ** rng.choice([0, -12, 12])
    absorbing = np.flatnonzero(rng.random(states) < rng.choice([0, 0.003, 0.1]))
    successors[absorbing], rewards[absorbing] = absorbing[:, None, None], 0
    chance = rng.dirichlet(np.full(outcomes, rng.choice([0.3, 5])), shape[:2])
    discount = rng.choice([0.3, 0.9, 0.99, 0.9999, 0.999999])
    model = workloads.from_successors(successors, chance, rewards, discount)
    return families.shuffled(model) if rng.random() < 0.3 else model


@pytest.mark.parametrize("seed", [*range(60), 921])
def test_auto_on_irregular_models(seed):
    model = irregular(seed)
    check(model, bm.solve(build(model), bm.Discounted(model.discount), max_iterations=300))


@pytest.mark.parametrize("name", ["garnet", "grid", "savings", "replacement"])
@pytest.mark.parametrize(
    "method", ["value_iteration", "policy_iteration", "modified_policy_iteration"]
)
def test_named_methods(name, method):
    model = MODELS[name]()
    check(model, bm.solve(build(model), bm.Discounted(model.discount), method))


@pytest.mark.parametrize("name", ["inventory", "engine", "job search"])
def test_linear_programming(name):
    model = MODELS[name]()
    solution = bm.solve(
        build(model), bm.Discounted(model.discount), "linear_programming", trace=True
    )
    check(model, solution)
    # The program itself finds the policy; what follows only adds digits.
    assert solution.trace[1].step == "linear program"
    assert sum(iteration.changed for iteration in solution.trace[2:]) <= 1


@pytest.mark.parametrize("name", ["garnet", "grid", "inventory", "forest"])
def test_costs_mirror_rewards(name):
    model, criterion = MODELS[name](), bm.Discounted(0.99)
    costs = bm.solve(build(model._replace(r=-model.r), minimize=True), criterion)
    rewards = bm.solve(build(model), criterion)
    assert np.array_equal(costs.lower, -rewards.upper)
    assert costs.policy == rewards.policy


@pytest.mark.parametrize("name", ["garnet", "inventory", "dense", "grid"])
def test_horizon_matches_plain_backward_induction(name):
    model = MODELS[name]()
    solution, values = bm.solve(build(model), bm.Horizon(30)), np.zeros(model.P.shape[1])
    for step in reversed(range(30)):
        values = np.maximum.reduceat(model.r + model.P @ values, model.first[:-1])
        np.testing.assert_allclose(solution.at(step).values, values, rtol=1e-11)


def test_sparse_elimination_takes_over_when_iteration_fails(monkeypatch):
    monkeypatch.setattr(evaluator, "LONG_TRY", evaluator.Effort(2, 0.0))
    model = MODELS["shuffled"]()
    solution = bm.solve(build(model), bm.Discounted(model.discount), trace=True)
    assert any("sparse elimination" in iteration.step for iteration in solution.trace)
    check(model, solution)


@pytest.mark.parametrize("name", ["garnet", "grid", "savings", "forest"])
def test_work_cut_into_many_pieces_is_still_right(name, monkeypatch):
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 500)
    monkeypatch.setattr(threads, "SHARED_WORK", 1000)
    monkeypatch.setattr(chain, "SHARED_WORK", 1000)
    monkeypatch.setattr(threads, "LARGEST_SHARE", 3000)
    model = MODELS[name]()
    check(model, bm.solve(build(model), bm.Discounted(model.discount)))


def means_of(result):
    return {iteration.step.removeprefix("policy evaluated by ") for iteration in result.trace}


@pytest.mark.parametrize("seed", range(12))
def test_one_pattern_of_elimination_serves_every_policy(seed, monkeypatch):
    monkeypatch.setattr(sparse_elimination, "BATCH", 70)
    model, rng = irregular(seed), np.random.default_rng(seed)
    problem = control_problem(build(model), model.discount, False)
    elimination, chains = sparse_elimination.SparseElimination(problem), chain.Chains(problem)
    for _ in range(3):
        choices = rng.integers(model.first[:-1], model.first[1:], dtype=np.int32)
        values = elimination.solve(chains.of(choices), np.append(model.r[choices], 0))
        truth = np.append(values_of(model, choices), 0)
        assert values == pytest.approx(truth, abs=1e-8 * np.abs(truth).max())


@pytest.mark.long
def test_a_maze_is_evaluated_block_by_block():
    model = workloads.grid(500)
    mdp, criterion = build(model), bm.Discounted(model.discount)
    policy = bm.solve(mdp, criterion).policy
    result = bm.evaluate(mdp, policy, criterion, trace=True)
    assert "sweeps of one block after another" in means_of(result)
    assert result.values == pytest.approx(values_of(model, policy.choices), rel=1e-6)


@pytest.mark.long
def test_the_average_on_a_long_ring():
    rng, count = np.random.default_rng(0), 10_000
    successors = (np.arange(count)[:, None, None] + rng.integers(-8, 12, (count, 4, 3))) % count
    chances, rewards = rng.dirichlet(np.ones(3), (count, 4)), rng.normal(size=(count, 4))
    model = workloads.from_successors(successors, chances, rewards, 1.0)
    solution = bm.solve(build(model), bm.Average(), trace=True)
    assert "sparse elimination" in means_of(solution)
    best = np.maximum.reduceat(model.r + model.P @ solution.bias, model.first[:-1])
    assert best - solution.bias == pytest.approx(solution.gain, rel=1e-6)
