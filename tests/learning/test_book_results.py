"""Sutton and Barto's experiments. A mean must lie within three standard errors of the figure."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import bellmark as bm


def assert_agrees(samples, figure, its_error=0.0):
    error = np.hypot(np.std(samples, ddof=1) / np.sqrt(len(samples)), its_error)
    print(f"{np.mean(samples):.5f} ± {error:.5f}, for {figure}")
    assert abs(np.mean(samples) - figure) < 3 * error


def every_episode(world, learner, criterion, **options):
    return bm.learn(world, learner, criterion, every_episode=True, checkpoints=0, **options)


@pytest.mark.parametrize(
    ("kind", "figure", "its_error"), [(bm.Sarsa, -25.3, 0.5), (bm.QLearning, -50.9, 1.1)]
)
def test_the_cliff(kind, figure, its_error):
    run = every_episode(bm.worlds.cliff(), kind(step_size=0.5), bm.Total(), episodes=500, runs=200)
    assert_agrees(run.episode_returns[:, 400:].mean(axis=1), figure, its_error)
    if kind is bm.QLearning:
        assert bm.evaluate(run.mdp, run.policies[0], bm.Total()).start_value == pytest.approx(-13)


@pytest.mark.parametrize(("kind", "figure"), [(bm.QLearning, 0.121), (bm.DoubleQLearning, 0.070)])
def test_maximisation_bias(kind, figure):
    noise, chances = np.polynomial.hermite_e.hermegauss(31)

    def outcomes(state):
        if state == "A":
            yield from [("left", "B", 1.0, 0.0), ("right", "end", 1.0, 0.0)]
        for action in range(10 * (state == "B")):
            for reward, chance in zip(noise - 0.1, chances / chances.sum(), strict=True):
                yield str(action), "end", chance, reward

    world = bm.from_function(outcomes, "A")
    run = every_episode(world, kind(step_size=0.1), bm.Total(), episodes=300, runs=2000)
    assert_agrees((run.episode_lengths[:, 290:] == 2).mean(axis=1), figure, 0.0005)


@pytest.mark.parametrize(
    ("planning_steps", "figure", "within"), [(0, 24, 2), (5, 5, 1), (50, 3, 0)]
)
def test_the_dyna_maze(planning_steps, figure, within):
    learner = bm.DynaQ(step_size=0.1, planning_steps=planning_steps)
    run = every_episode(bm.worlds.dyna_maze(), learner, bm.Discounted(0.95), episodes=50, runs=200)
    first = 1 + np.argmax(run.episode_lengths.mean(axis=0) < 25)
    print(f"episode {first}, for {figure}")
    assert abs(first - figure) <= within
    assert run.episode_lengths.min() == 14


def test_dyna_q_plus_finds_a_shortcut_that_opens_and_dyna_q_does_not():
    """Figure 8.5. The wall's last cell is a dead end at first, so both worlds have its state."""
    rows = ["........G", ".........", ".........", ".########", ".........", "...S....."]
    opened = bm.worlds.gridworld("\n".join([*rows[:3], ".#######.", *rows[4:]]))

    def maze(is_open):
        def outcomes(state):
            for action in opened.actions(state):
                arrival = opened.outcomes(state, action)[0].next_state
                is_shut = not is_open and (state, arrival) in [((3, 8), (2, 8)), ((2, 8), (3, 8))]
                yield action, state if is_shut else arrival, 1.0, float(arrival == (0, 8))

        table = [(state, *each) for state in opened.states for each in outcomes(state)]
        pairs = np.zeros((len(table), len(opened.states)))
        pairs[range(len(table)), [opened.states.index(row[2]) for row in table]] = 1
        owners = [opened.states.index(row[0]) for row in table]
        return bm.from_pairs(pairs, [row[4] for row in table], owners, start=opened.start)

    shortest = {}
    for bonus in 0.0, 1e-3:
        learner, criterion = (
            bm.DynaQ(step_size=1.0, planning_steps=50, bonus=bonus),
            bm.Discounted(0.95),
        )
        run = every_episode(maze(False), learner, criterion, steps=3000, runs=10)
        changed = every_episode(maze(True), learner, criterion, steps=1).memories[0].stage
        for memory in run.memories:
            memory.stage = changed
        run = bm.resume(run, steps=3000, checkpoints=0)
        shortest[bonus] = np.array([min(lengths) for lengths in run.episode_lengths])
    assert (shortest[1e-3] == 10).all()
    assert np.median(shortest[0.0]) >= 16


@pytest.mark.parametrize(
    "learner",
    [bm.MonteCarlo(), bm.OffPolicyMonteCarlo(), bm.OffPolicyMonteCarlo(sampling="ordinary")],
)
def test_blackjack_example_5_4(learner):
    def stick_on_20(state):
        return "stick" if state == "natural" or state[0] >= 20 else "hit"

    world = bm.worlds.blackjack().with_start((13, 2, True))
    options = {"episodes": 100_000, "runs": 30, "checkpoints": 0, "policy": stick_on_20}
    run = bm.learn(world, learner, bm.Total(), **options)
    assert_agrees(run.values[:, world.states.index((13, 2, True))], -0.2772042)


def test_exploring_starts_find_the_blackjack_policy_of_figure_5_2():
    learner = bm.MonteCarlo(exploring_starts=True)
    run = bm.learn(bm.worlds.blackjack(), learner, bm.Total(), episodes=5e6, checkpoints=1)
    assert run.gap[0, 0] < 5e-4
    assert sum(run.policies[0][s] != run.exact.policy[s] for s in run.mdp.states) <= 3


def test_access_control():
    """The book's 2.31 is one noisy estimate of the gain of an exploring policy."""
    world = bm.worlds.access_control()
    run = bm.learn(world, bm.QLearning(), bm.Average(), steps=5e6, runs=10, checkpoints=1)
    assert_agrees(run.gain, 2.747642)
    assert run.gap.mean() < 0.01 * 2.747642
    run = bm.learn(world, bm.Sarsa(step_size=0.01), bm.Average(), steps=2e6, runs=4, checkpoints=1)
    assert run.gap.max() < 2.747642 - 2.31


def test_the_rare_event_example():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/rare_event.py"))
    gamblers_ruin = (7 / 3 - 1) / ((7 / 3) ** 16 - 1)
    assert example["exact"] == pytest.approx(gamblers_ruin, rel=1e-5)
    assert_agrees(example["estimates"], gamblers_ruin)
    assert example["plain_episodes"] > 100_000 * example["EPISODES"]
