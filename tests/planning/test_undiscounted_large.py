"""Long chains, and blocks too large for elimination, against closed forms and SciPy."""

import gymnasium
import numpy as np
import pytest
import scipy.sparse as sp
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy.optimize import linprog
from scipy.sparse.linalg import spsolve

import bellmark as bm

pytestmark = pytest.mark.long

MILLION = 1_000_000


def from_moves(*actions, **options):
    """Each action is (reward, [(next states, probability), ...]). The last state is terminal."""
    count = len(actions[0][1][0][0])
    rows, rewards = [], np.stack([np.broadcast_to(paid, count) for paid, _ in actions], 1)
    for place, (_, moves) in enumerate(actions):
        pairs = np.arange(count) * len(actions) + place
        shape = count * len(actions), count + 1
        rows += [sp.csr_array((np.full(count, p), (pairs, to)), shape) for to, p in moves]
    states = np.repeat(np.arange(count), len(actions))
    return bm.from_pairs(sum(rows[1:], rows[0]), rewards.ravel().astype(float), states, **options)


def assert_within(result, truth):
    slack = 1e-14 * np.abs(truth)
    assert np.all((result.lower - slack <= truth) & (truth <= result.upper + slack))


def test_a_chain_of_a_million_states_with_waiting():
    here = np.arange(MILLION)
    mdp = from_moves((0, [(here, 1.0)]), (1, [(here + 1, 0.5), (here, 0.5)]))
    solution = bm.solve(mdp, bm.Total())
    assert_within(solution, 2.0 * np.arange(MILLION, -1, -1))
    assert solution.best_actions(5) == [1]
    assert bm.solve(mdp, bm.Reach(states=[MILLION])).start_bounds == (1, 1)
    assert bm.solve(mdp, bm.Average()).bias[0] == pytest.approx(2 * MILLION)
    assert bm.explain(solution).visits[:-1] == pytest.approx(
        np.full(MILLION, 2) * (here + 1) / MILLION
    )


def test_a_long_fair_walk_with_waiting():
    count = 200_000
    here = np.arange(count)
    walk = [(np.where(here, here + 1, 0), 0.5), (np.maximum(here - 1, 0), 0.5)]
    solution = bm.solve(from_moves((0, [(here, 1.0)]), (0, walk)), bm.Reach(states=[count]))
    assert_within(solution, np.arange(count + 1) / count)


def test_a_long_chain_of_small_cycles():
    """Each search for end components would free just one of them."""
    count = 100_000
    here = np.arange(count)
    walk = [
        (np.where(here > 1, np.minimum(here + 2, count), 0), 0.5),
        (np.maximum(here - 2, 0), 0.5),
    ]
    solution = bm.solve(from_moves((0, [(here ^ 1, 1.0)]), (0, walk)), bm.Reach(states=[count]))
    assert_within(solution, np.arange(count + 1) // 2 / (count // 2))


def test_a_ring_of_a_million_states():
    here = np.arange(MILLION)
    solution = bm.solve(from_moves((here == 0, [((here + 1) % MILLION, 1.0)])), bm.Average())
    assert_within(solution, np.append(np.full(MILLION, 1 / MILLION), 0))


def random_actions(rng, count, local, ending):
    actions = []
    for _ in range(3):
        if local:
            steps = rng.choice([-1, 1, -25, 25], (3, count))
            targets = np.clip(np.arange(count) + steps, 0, count - 1)
        else:
            targets = rng.integers(count, size=(3, count))
        targets[0, rng.random(count) < ending] = count
        actions.append((-rng.random(count), list(zip(targets, [0.5, 0.3, 0.2], strict=True))))
    return actions


def advantages_matrix(mdp):
    rows, count = mdp.rows, len(mdp.states)
    moves = sp.csr_array(
        (rows.probability, rows.successor, rows.first_outcome), (mdp.pair_count, count)
    )
    return moves - sp.eye_array(count, format="csr")[np.arange(mdp.pair_count) // 3]


@pytest.mark.parametrize("local", [False, True])
def test_a_tangled_total_against_a_linear_program(local):
    mdp = from_moves(*random_actions(np.random.default_rng(1), 900, local, ending=0.002))
    matrix = advantages_matrix(mdp)[:, :-1]
    truth = linprog(np.ones(900), matrix, -mdp.pair_reward, bounds=(None, None)).x
    assert bm.solve(mdp, bm.Total()).values[:-1] == pytest.approx(truth, rel=1e-6)


@pytest.mark.parametrize("local", [False, True])
def test_a_tangled_average_against_a_linear_program(local):
    mdp = from_moves(*random_actions(np.random.default_rng(2), 600, local, ending=0))
    matrix = advantages_matrix(mdp)[:, :-1]
    own = sp.eye_array(600, format="csr")[np.arange(mdp.pair_count) // 3]
    # Puterman's program for several classes: the least g with Pg <= g and r + Ph <= g + h.
    both = sp.block_array([[matrix, None], [-own, matrix]])
    limits = np.append(np.zeros(mdp.pair_count), -mdp.pair_reward)
    truth = linprog(np.repeat([1, 0], 600), both, limits, bounds=(None, None)).x[:600]
    assert bm.solve(mdp, bm.Average()).gain[:-1] == pytest.approx(truth, rel=1e-6)


def test_a_slippery_lake_whose_best_policy_takes_astronomically_long():
    layout = generate_random_map(60, 0.9, seed=0)
    mdp = bm.from_gymnasium(gymnasium.make("FrozenLake-v1", desc=layout))
    solution = bm.solve(mdp, bm.Total())
    assert solution.start_value == pytest.approx(bm.solve(mdp, bm.Reach(3599)).start_value)
    assert bm.solve(mdp, bm.Discounted(1 - 1e-6)).start_value < solution.start_bounds[0]


@pytest.mark.parametrize("seed", range(3))
def test_an_average_whose_policies_have_many_classes(seed):
    rng, here = np.random.default_rng(seed), np.arange(900)
    steps = (here + rng.choice([-1, 1, -30, 30], (2, 2, 900))) % 900
    mdp = from_moves(*[(rng.integers(-1, 2, 900), [(a, 0.6), (b, 0.4)]) for a, b in steps])
    by_program = bm.solve(mdp, bm.Average(), "linear_programming")
    assert bm.solve(mdp, bm.Average()).gain == pytest.approx(by_program.gain)


def moves_of(mdp):
    """A column for each state; what ends the episode is left out."""
    rows, count = mdp.rows, len(mdp.states)
    arrays = rows.probability, rows.successor, rows.first_outcome
    return sp.csr_array(arrays, (mdp.pair_count, count + 1))[:, :count]


@pytest.mark.parametrize(("side", "frozen", "seed"), [(50, 0.94, 3), (70, 0.92, 4)])
def test_a_lake_on_which_tied_policies_all_but_never_end(side, frozen, seed):
    layout = generate_random_map(side, frozen, seed=seed)
    mdp = bm.from_gymnasium(gymnasium.make("FrozenLake-v1", desc=layout), check=False)
    solution = bm.solve(mdp, bm.Total())
    choices = solution.policy.choices
    matrix = sp.eye_array(side**2) - moves_of(mdp)[choices]
    own = spsolve(matrix.tocsc(), mdp.pair_reward[choices])
    assert np.all((solution.lower - 1e-8 <= own) & (own <= solution.upper + 1e-8))
    assert np.all(bm.solve(mdp, bm.Discounted(1 - 1e-10)).lower <= solution.upper)
    assert np.all(solution.upper - solution.lower <= 2e-6 * solution.values)
