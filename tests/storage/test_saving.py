"""Runs and policies come back from a file as they went in, or not at all."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bellmark as bm
from bellmark.worlds import tic_tac_toe as ttt

HERE = Path(__file__).parent
DISCOUNTED = bm.Discounted(0.9)
FADING = bm.EpsilonGreedy(bm.Linear(1, 0.1, 800))


def tilted(_):
    return {"up": 0.1, "right": 0.4, "down": 0.4, "left": 0.1}


@pytest.fixture(scope="module")
def grid():
    return bm.worlds.corner_grid(slip=0.2)


@pytest.fixture
def saved(grid, tmp_path):
    run = bm.learn(grid, bm.QLearning(), DISCOUNTED, steps=100, checkpoints=0)
    bm.save(run, tmp_path / "run.npz")
    return tmp_path / "run.npz"


@pytest.mark.parametrize(
    ("learner", "policy"),
    [
        (bm.QLearning(explore=FADING), None),
        (bm.Sarsa(n=3, explore=bm.Softmax(bm.Exponential(2, 0.5, 300))), None),
        (bm.ExpectedSarsa(trace_decay=0.8), None),
        (bm.DoubleQLearning(explore=bm.UCB(1), initial=2), None),
        (bm.DynaQ(bonus=0.01), None),
        (bm.PrioritizedSweeping(), None),
        (bm.MonteCarlo(exploring_starts=True), None),
        (bm.OffPolicyMonteCarlo(behaviour=tilted), "uniform"),
        (bm.TD(step_size=0.1), tilted),
    ],
    ids=lambda part: type(part).__name__,
)
def test_saving_halfway_changes_no_bit(grid, tmp_path, learner, policy):
    def learn(steps, checkpoints):
        settings = {"runs": 2, "seed": 5, "episode_limit": 37, "every_episode": True}
        settings |= {"steps": steps, "checkpoints": checkpoints, "policy": policy}
        return bm.learn(grid, learner, DISCOUNTED, **settings)

    bm.save(learn(500, 2), tmp_path / "half.npz")
    resumed, whole = (
        bm.resume(bm.load(tmp_path / "half.npz"), steps=500, checkpoints=2),
        learn(1000, 4),
    )
    assert resumed.values_frame().equals(whole.values_frame())
    assert resumed.to_frame().equals(whole.to_frame())
    assert np.array_equal(resumed.episode_returns[1], whole.episode_returns[1])


@pytest.mark.parametrize("criterion", [bm.Total(until={(0, 0), (3, 3)}), bm.Reach(states=[(3, 3)])])
def test_a_loaded_run_has_its_settings_and_its_optimum(grid, tmp_path, criterion):
    run = bm.learn(grid, bm.QLearning(explore=FADING), criterion, steps=50, checkpoints=1)
    bm.save(run, tmp_path / "run")
    loaded = bm.load(tmp_path / "run")
    assert (loaded.learner, loaded.criterion) == (run.learner, criterion)
    assert loaded.exact.start_value == run.exact.start_value


def test_policies_come_back(grid, tmp_path):
    by_step = bm.Policy.by_step([bm.Policy(grid, lambda _, a=a: a) for a in ("up", "left")])
    for policy in bm.Policy(grid, tilted), by_step:
        bm.save(policy, tmp_path / "policy.npz")
        assert bm.load(tmp_path / "policy.npz").to_frame().equals(policy.to_frame())
    assert bm.load(tmp_path / "policy.npz", grid).mdp is grid
    bm.save({(12, 1, True): 0, "bust": None}, tmp_path / "plain.npz")
    assert bm.load(tmp_path / "plain.npz") == {(12, 1, True): 0, "bust": None}


def test_a_file_of_the_first_version_opens_and_goes_on():
    run = bm.load(HERE / "run_version_1.npz")
    table = {"approximator": bm.Tabular(), "step_size": bm.ByVisits(100)}
    assert run.learner == bm.QLearning(explore=FADING, **table)
    assert run.visits.sum(axis=1).tolist() == [500, 500]
    assert bm.resume(run, steps=20_000, checkpoints=1).gap[:, -1].tolist() == [0, 0]


def test_damage_anywhere_is_reported_or_harmless(saved):
    data, q = saved.read_bytes(), bm.load(saved).q
    messages = []
    for at in range(0, len(data), 53):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]:
            saved.write_bytes(damaged)
            try:
                assert np.array_equal(bm.load(saved).q, q)
            except bm.ModelError as error:
                messages.append(str(error))
    assert len(messages) > len(data) / 53
    assert all("is damaged" in message for message in messages)


def test_an_edited_or_newer_file_is_refused(saved):
    with np.load(saved) as file:
        arrays = dict(file)
    for edit in lambda array: array + 1000, lambda array: array[:-1]:
        np.savez(saved, **arrays | {"0": edit(arrays["0"])})
        with pytest.raises(bm.ModelError, match="does not match its checksum"):
            bm.load(saved)
    header = json.dumps(json.loads(arrays["header"].tobytes()) | {"version": 99})
    np.savez(saved, **arrays | {"header": np.frombuffer(header.encode(), np.uint8)})
    with pytest.raises(bm.ModelError, match=r"version 99.*Upgrade"):
        bm.load(saved)


def test_other_files_are_named_for_what_they_are(grid, saved):
    with pytest.raises(bm.ModelError, match=r"holds a 'bellmark\.run'"):
        bm.read(saved)
    bm.write(grid, saved)
    with pytest.raises(bm.ModelError, match="holds a model"):
        bm.load(saved)
    np.savez(saved, header=np.array([{}]))
    with pytest.raises(bm.ModelError, match="not a saved run or policy"):
        bm.load(saved)


def test_a_refused_save_leaves_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(bm.ModelError, match="holds no code"):
        bm.save({"state": tilted}, saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_network_of_the_first_version_opens_and_goes_on():
    world = bm.worlds.cart_pole()
    run = bm.load(HERE / "ppo_version_1.npz", world)
    for each in run, bm.resume(run, steps=1000):
        assert bm.simulate(world, each.policies[0], episodes=5).returns().tolist() == [500] * 5


@dataclass(frozen=True)
class Stock:
    at: tuple
    held: frozenset


def test_each_kind_of_sample_still_opens():
    policy = bm.load(HERE / "policy_version_1.npz")
    assert dict(policy) == {"new": "run", "worn": "run", "poor": "run", "broken": "replace"}
    assert bm.load(HERE / "bandit_version_1.npz").choose({"age": 1, "device": "desk"}).arm == "b"
    assert bm.load(HERE / "tictactoe_agent_version_1.npz").seen == {"x........": {1: 3}}
    assert bm.load(HERE / "player_version_2.npz")("x........") == {4: 0.75, 8: 0.25}
    assert bm.load(HERE / "names_version_2.npz")[Stock((2, 3), frozenset({"key"}))] == "go"
    improved = bm.load(HERE / "improvement_version_2.npz")
    assert (improved.policy["s"], improved.comparison.verdict) == ("b", "better")


def test_a_policy_of_dataclasses_comes_back(tmp_path):
    policy = {
        Stock((n,), frozenset()): {"a": 0.5, (Stock((), frozenset()),): 0.5} for n in range(3)
    }
    bm.save(policy, tmp_path / "policy.npz")
    assert bm.load(tmp_path / "policy.npz") == policy


def test_a_player_from_self_play_comes_back(tmp_path):
    player = ttt.self_play(2000)
    bm.save(player, tmp_path / "player.npz")
    assert np.allclose(bm.load(tmp_path / "player.npz").chances, player.chances, rtol=1e-15, atol=0)


def test_an_improvement_comes_back_and_can_be_judged(tmp_path):
    columns = {"state": [*"sstt"], "action": [*"abab"], "reward": [0.0, 1.0, 1.0, 0.0]}
    log = pl.concat([pl.DataFrame(columns).with_columns(propensity=0.5)] * 100)
    improved = bm.offline.improve(log)
    bm.save(improved, tmp_path / "improved.npz")
    again = bm.load(tmp_path / "improved.npz")
    assert dict(again.policy) == {"s": "b", "t": "a"}
    assert again.comparison.to_dict() == improved.comparison.to_dict()
    assert bm.offline.estimate(log, again).value == pytest.approx(1)
