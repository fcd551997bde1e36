"""The small cases, seeds, resuming, grading, Ctrl-C and bad arguments."""

import os
import signal
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import bellmark as bm
from bellmark.learning.stages.model_stage import ModelStage

DISCOUNTED = bm.Discounted(0.9)
CONTROLLERS = [
    bm.QLearning(),
    bm.QLearning(n=4),
    bm.Sarsa(),
    bm.Sarsa(step_size=0.1, trace_decay=0.9),
    bm.ExpectedSarsa(explore=bm.Softmax(bm.Linear(1, 0.1, 800))),
    bm.DoubleQLearning(),
    bm.DynaQ(),
    bm.PrioritizedSweeping(),
    bm.MonteCarlo(),
    bm.OffPolicyMonteCarlo(),
]


def table(start, **rows):
    return bm.from_function(lambda state: rows.get(state, []), start)


def arms(*rewards):
    return table("here", here=[(arm, "end", 1.0, pays) for arm, pays in enumerate(rewards)])


FOR_EVER = table("here", here=[("stay", "here", 1.0, 1.0)])


@pytest.mark.parametrize("learner", CONTROLLERS)
def test_a_cut_episode_has_not_ended(learner):
    run = bm.learn(FOR_EVER, learner, DISCOUNTED, steps=2_000_000, episode_limit=5)
    # Sample averages forget their first targets only slowly.
    assert run.q[0, 0] == pytest.approx(10, abs=0.1)
    assert (run.lengths == 5).all()


@pytest.mark.parametrize("learner", CONTROLLERS)
def test_unavailable_actions_are_neither_taken_nor_bootstrapped_from(learner):
    moves = np.zeros((3, 2, 3))
    moves[0, :, 1] = moves[1:, :, 2] = 1
    rewards = [[0, -np.inf], [-np.inf, -5], [0, 0]]
    world = bm.from_arrays(moves, rewards, layout="state_first", start=0)
    run = bm.learn(world, learner, bm.Total(), episodes=5000)
    assert_allclose(run.values[0], [-5, -5, 0], atol=1e-6)
    assert (run.returns == -5).all()


@pytest.mark.parametrize(
    "explore", [bm.EpsilonGreedy(0.1), bm.EpsilonGreedy(0), bm.Softmax(1), bm.Softmax(0)]
)
def test_equal_actions_are_chosen_equally(explore):
    run = bm.learn(arms(0, 0, 0, 0), bm.QLearning(explore=explore), bm.Total(), steps=100_000)
    assert chisquare(run.visits[0]).pvalue > 0.001


@pytest.mark.parametrize(
    ("explore", "odds"),
    [(bm.EpsilonGreedy(0.3), [1, 1, 8]), (bm.Softmax(2), np.exp([0, 0.5, 1.5]))],
)
def test_unequal_actions_are_chosen_as_the_rule_says(explore, odds):
    run = bm.learn(arms(0, 1, 3), bm.QLearning(explore=explore), bm.Total(), steps=200_000)
    assert_allclose(run.visits[0] / 200_000, odds / np.sum(odds), atol=0.004)


@pytest.mark.parametrize("c", [0, 2])
def test_ucb_takes_an_untried_action_first(c):
    run = bm.learn(arms(0, -1, 9), bm.QLearning(explore=bm.UCB(c)), bm.Total(), steps=3, runs=20)
    assert (run.visits == 1).all()


def test_ucb_follows_equation_2_10():
    rewards, visits = np.array([0.1, 0.5, 0.8]), np.ones(3)
    for step in range(3, 300):
        visits[np.argmax(rewards + 2 * np.sqrt(np.log(step) / visits))] += 1
    run = bm.learn(arms(*rewards), bm.QLearning(explore=bm.UCB(2)), bm.Total(), steps=300)
    assert_array_equal(run.visits[0], visits)


@pytest.mark.parametrize("minimize", [False, True])
def test_optimism_makes_a_greedy_learner_try_everything(minimize):
    learner = bm.QLearning(explore=bm.EpsilonGreedy(0), initial=-5 if minimize else 5)
    run = bm.learn(arms(1, 3, 2), learner, bm.Total(), steps=10, minimize=minimize)
    assert run.visits[0].tolist() == ([8, 1, 1] if minimize else [1, 8, 1])
    assert run.q[0].tolist() == [1, 3, 2]


@pytest.mark.parametrize("policy", [None, "uniform"])
@pytest.mark.parametrize("kind", [bm.MonteCarlo, bm.OffPolicyMonteCarlo])
@pytest.mark.parametrize(("first_visit", "value"), [(True, 2), (False, 1.5)])
def test_first_and_every_visit(kind, policy, first_visit, value):
    world = table("A", A=[("go", "A", 0.5, 1.0), ("go", "end", 0.5, 1.0)])
    learner = kind(first_visit=first_visit)
    run = bm.learn(world, learner, bm.Total(), episodes=1, runs=30, policy=policy)
    assert set(run.values[run.lengths[:, 0] == 2, 0]) == {value}


def test_monte_carlo_learns_from_an_episode_that_never_ends():
    run = bm.learn(FOR_EVER, bm.MonteCarlo(), DISCOUNTED, steps=100_000)
    assert run.q[0, 0] == pytest.approx(10)


@pytest.mark.parametrize("policy", [None, {"here": 1}])
def test_a_behaviour_must_cover_the_target(policy):
    learner = bm.OffPolicyMonteCarlo(behaviour={"here": 0})
    with pytest.raises(bm.ModelError, match="never takes action 1 in state 'here'"):
        bm.learn(arms(1, 2), learner, bm.Total(), steps=10, policy=policy)


def test_a_behaviour_need_not_cover_what_the_target_never_does():
    learner = bm.OffPolicyMonteCarlo(behaviour={"here": {0: 0.5, 1: 0.5}})
    assert (
        bm.learn(arms(1, 2, 3), learner, bm.Total(), steps=20, policy={"here": 1}).values[0, 0] == 2
    )


def slippery():
    return bm.worlds.maze(rows=7, columns=7, slip=0.2, loops=0.3)


def assert_alike(run, other):
    assert_array_equal(run.q, other.q)
    assert_array_equal(run.visits, other.visits)
    for returns, others in zip(run.episode_returns, other.episode_returns, strict=True):
        assert_array_equal(returns, others)


@pytest.mark.parametrize("learner", [*CONTROLLERS, bm.DynaQ(bonus=0.01)])
def test_resuming_gives_the_same_as_one_longer_run(learner):
    options = {"runs": 2, "every_episode": True, "episode_limit": 150, "checkpoints": 1}
    half = bm.learn(slippery(), learner, DISCOUNTED, steps=500, **options)
    whole = bm.learn(slippery(), learner, DISCOUNTED, steps=1000, **options)
    for _ in range(2):
        resumed = bm.resume(half, steps=500, checkpoints=1)
        assert_alike(resumed, whole)
    assert resumed.steps.tolist() == [[500, 1000]] * 2
    assert_array_equal(resumed.gap, np.hstack([half.gap, whole.gap]))


@pytest.mark.parametrize("learner", CONTROLLERS)
def test_one_seed_fixes_everything(learner, monkeypatch):
    def learned(**options):
        options = {"steps": 20_000, "runs": 3, "every_episode": True} | options
        return bm.learn(slippery(), learner, DISCOUNTED, **options)

    run = learned(checkpoints=7)
    assert not np.array_equal(run.q[0], run.q[1])
    assert not np.array_equal(run.q, learned(seed=1, checkpoints=0).q)
    assert_array_equal(run.q[0], learned(runs=1, checkpoints=0).q[0])
    monkeypatch.setattr("bellmark.threads.thread_count", lambda: 1)
    assert_alike(run, learned(checkpoints=0))


@pytest.mark.parametrize("length", [1, 2, 7, 600])
@pytest.mark.parametrize("spread", [0.05, 1, 1e9])
def test_the_alias_tables_hold_the_true_probabilities(length, spread):
    chances = np.random.default_rng(length).dirichlet(np.full(length, spread), size=3) + 1e-300
    rows = [(a, "end", p, float(pays)) for a in range(3) for pays, p in enumerate(chances[a])]
    mdp = table("here", here=rows)
    world = ModelStage(mdp).world()
    mass = np.minimum(world.keep, 1)
    mass = mass + np.bincount(world.alias, 1 - mass, len(mass))
    assert_allclose(mass[:-1] / length, mdp.rows.probability, atol=1e-13)


def test_starts_successors_and_rewards_are_drawn_jointly_with_their_probabilities():
    chances = np.random.default_rng(0).dirichlet(np.full(300, 3))
    world = table(
        {"wide": 0.7, "narrow": 0.3},
        wide=[
            ("go", f"end {pays % 7}", chance, float(pays)) for pays, chance in enumerate(chances)
        ],
        narrow=[("go", "end", 1.0, 300.0)],
    )
    run = bm.learn(world, bm.QLearning(), bm.Total(), episodes=500_000, every_episode=True)
    drawn = np.bincount(run.episode_returns[0].astype(int), minlength=301)
    assert chisquare(drawn, 500_000 * np.append(0.7 * chances, 0.3)).pvalue > 0.001


@pytest.mark.parametrize(
    ("criterion", "gap"), [(bm.Total(), np.inf), (DISCOUNTED, 8), (bm.Reach("end"), 1)]
)
def test_a_policy_that_never_finishes_is_graded_honestly(criterion, gap):
    world = table("here", here=[("stay", "here", 1.0, -1.0), ("leave", "end", 1.0, -2.0)])
    run = bm.learn(world, bm.QLearning(step_size=0), criterion, steps=50, episode_limit=3)
    assert run.policies[0]["here"] == "stay"
    assert_allclose(run.gap, gap, rtol=1e-5)


def test_predicting_an_infinite_value_has_an_infinite_error():
    assert bm.learn(FOR_EVER, bm.TD(), bm.Total(), steps=9, policy="uniform").error[0, -1] == np.inf


def test_the_gap_is_what_the_greedy_policy_loses():
    world = slippery()
    run = bm.learn(world, bm.QLearning(), DISCOUNTED, steps=100, runs=5, checkpoints=2)
    costs = np.array([bm.evaluate(world, each, DISCOUNTED).start_value for each in run.policies])
    assert_allclose(run.gap[:, -1], costs - bm.solve(world, DISCOUNTED).start_value, atol=1e-4)
    assert (run.gap > 0).all()


def test_checkpoints_sum_up_their_episodes():
    options = {"episodes": 12, "runs": 2, "checkpoints": 3, "every_episode": True}
    run = bm.learn(slippery(), bm.QLearning(), DISCOUNTED, **options)
    assert_allclose(run.returns, run.episode_returns.reshape(2, 3, 4).mean(axis=2))
    assert_array_equal(run.steps, run.episode_lengths.cumsum(axis=1)[:, 3::4])
    assert_array_equal(run.visits.sum(axis=1), run.steps[:, -1])
    frame = run.to_frame()
    assert frame.columns == ["run", "step", "episode", "gap", "return", "length"]
    assert frame["episode"].to_list() == [4, 8, 12] * 2
    assert_array_equal(frame["gap"], run.gap.ravel())
    pairs = run.values_frame().filter(run=1)
    assert pairs["action"].to_list() == [a for s in run.mdp.states for a in run.mdp.actions(s)]
    assert_array_equal(pairs["value"], run.q[1])


def test_a_learner_that_diverges_says_so():
    learner = bm.Sarsa(step_size=1.0, trace_decay=1.0, traces="accumulating")
    with pytest.raises(bm.Diverged, match="Sarsa diverged"):
        bm.learn(slippery(), learner, bm.Total(), steps=1_000_000, runs=3)


@pytest.mark.parametrize("runs", [1, 5])
def test_ctrl_c_keeps_what_was_learned(runs):
    before, sent = signal.getsignal(signal.SIGINT), []

    def interrupt(_):
        if not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))

    with pytest.warns(UserWarning, match="Stopped early"):
        run = bm.learn(
            slippery(), bm.QLearning(), DISCOUNTED, steps=1e12, runs=runs, progress=interrupt
        )
    assert run.interrupted
    assert signal.getsignal(signal.SIGINT) is before
    assert len(run.to_frame()) >= 1
    at = run.visits.sum(axis=1).argmax()
    resumed = bm.resume(run, steps=100)
    steps = run.visits[at].sum() + 100
    assert not resumed.interrupted
    whole = bm.learn(slippery(), bm.QLearning(), DISCOUNTED, steps=steps, runs=runs)
    assert_array_equal(resumed.q[at], whole.q[at])


@pytest.mark.parametrize("learner", [bm.QLearning(), bm.MonteCarlo(), bm.DynaQ(planning_steps=1)])
def test_memory_does_not_grow_with_the_steps(learner):
    def peak(steps):
        tracemalloc.start()
        bm.learn(arms(1, 2), learner, bm.Total(), steps=steps, checkpoints=0)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    bm.learn(arms(1, 2), learner, bm.Total(), steps=1)
    assert peak(5_000_000) < 1.2 * peak(500_000)


def test_short_episodes_take_little_room():
    run = bm.learn(arms(1, 2), bm.MonteCarlo(), bm.Total(), steps=1000)
    assert sum(array.nbytes for array in run.memories[0].arrays.values()) < 10_000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": None}, "one budget"),
        ({"episodes": 5}, "one budget"),
        ({"steps": 0}, "steps is 0"),
        ({"steps": 1.5}, "steps is 1.5"),
        ({"runs": 0}, "runs is 0"),
        ({"runs": 10**7}, "the most is"),
        ({"seed": -1}, "seed is -1"),
        ({"episode_limit": 0}, "episode_limit is 0"),
        ({"checkpoints": -1}, "checkpoints is -1"),
        ({"world": 7}, "world"),
        ({"learner": bm.QLearning}, r"such as QLearning\(\)"),
        ({"criterion": 0.9}, "criterion is 0.9"),
        ({"criterion": bm.Horizon(3)}, "episode_limit"),
        ({"criterion": bm.Average()}, "episodes end"),
        ({"criterion": bm.Average(), "learner": bm.DynaQ()}, "no form for Average"),
        ({"learner": bm.TD()}, "policy="),
        ({"policy": "uniform"}, "finds its own policy"),
        ({"learner": bm.TD(), "policy": {"here": 5}}, "5"),
        ({"world": FOR_EVER, "steps": None, "episodes": 1}, "never end"),
        ({"world": arms(1).with_start("end")}, "ends where it starts"),
        (
            {"learner": bm.OffPolicyMonteCarlo(behaviour=bm.Softmax()), "policy": "uniform"},
            "Give a policy as behaviour",
        ),
    ],
)
def test_bad_arguments(changes, message):
    arguments = {"world": arms(1, 2), "learner": bm.QLearning(), "criterion": DISCOUNTED}
    with pytest.raises(bm.ModelError, match=message):
        bm.learn(**arguments | {"steps": 10} | changes)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (bm.QLearning, {"step_size": 1.5}, "step_size is 1.5"),
        (bm.QLearning, {"step_size": np.nan}, "step_size is nan"),
        (bm.QLearning, {"step_size": lambda step: 0.1}, "Linear"),
        (bm.QLearning, {"step_size": bm.Linear(1, 2, 10)}, "step_size is 2"),
        (bm.QLearning, {"step_size": bm.ByVisits(0)}, "step_size"),
        (bm.QLearning, {"explore": 0.1}, "EpsilonGreedy"),
        (bm.QLearning, {"initial": np.inf}, "initial is inf"),
        (bm.Sarsa, {"n": 0}, "n is 0"),
        (bm.Sarsa, {"n": 2, "trace_decay": 0.5}, "not both"),
        (bm.TD, {"traces": "dutch"}, "replacing"),
        (bm.DynaQ, {"bonus": -1}, "bonus is -1"),
        (bm.PrioritizedSweeping, {"planning_steps": 0}, "planning_steps is 0"),
        (bm.OffPolicyMonteCarlo, {"sampling": "plain"}, "weighted"),
        (bm.OffPolicyMonteCarlo, {"behaviour": bm.EpsilonGreedy(0)}, "no chance"),
        (bm.EpsilonGreedy, {"epsilon": 2}, "epsilon is 2"),
        (bm.Softmax, {"temperature": -1}, "temperature is -1"),
    ],
)
def test_bad_settings(kind, options, message):
    with pytest.raises(bm.ModelError, match=message):
        kind(**options)
