"""Short runs that go through one compiled call are, to the bit, the runs that go alone."""

import numpy as np
import pytest

import bellmark as bm
from bellmark.learning import crowd

CLIFF, WALK = bm.worlds.cliff(slip=0.1), bm.worlds.random_walk(length=19)
QUEUE, TOTAL = bm.worlds.queue_control(), bm.Total()
CASES = {
    "episodes": (CLIFF, bm.QLearning(), bm.Discounted(0.9), {"episodes": 30, "checkpoints": 3}),
    "steps": (CLIFF, bm.Sarsa(n=3), TOTAL, {"steps": 999, "checkpoints": 0, "episode_limit": 50}),
    "prediction": (WALK, bm.TD(n=4), TOTAL, {"episodes": 10, "policy": "uniform"}),
    "growing": (WALK, bm.MonteCarlo(), TOTAL, {"episodes": 2, "policy": "uniform"}),
    "costs": (QUEUE, bm.QLearning(), bm.Average(), {"steps": 500, "checkpoints": 2}),
    "planning": (CLIFF, bm.DynaQ(), TOTAL, {"steps": 300, "checkpoints": 0}),
}


@pytest.fixture
def crowded(monkeypatch):
    """How many runs were done in crowds. None is too slow for one, however busy the machine."""
    together, counts = crowd._Crowd._run_together, []

    def counting(self, memories):
        left = together(self, memories)
        counts.append(len(memories) - len(left))
        return left

    monkeypatch.setattr(crowd._Crowd, "_run_together", counting)
    monkeypatch.setattr(crowd, "CALL_SECONDS", 1000)
    return counts


@pytest.mark.parametrize("every_episode", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_run_is_the_same_among_many(case, every_episode, crowded):
    *problem, budget = CASES[case]
    few = bm.learn(*problem, **budget, runs=40, seed=3, every_episode=every_episode)
    assert not crowded
    many = bm.learn(*problem, **budget, runs=200, seed=3, every_episode=every_episode)
    assert sum(crowded) > 100
    assert many.to_frame().filter(many.to_frame()["run"] < 40).equals(few.to_frame())
    np.testing.assert_array_equal(many.values[:40], few.values)
    np.testing.assert_array_equal(many.visits[:40], few.visits)
    for name in ("episode_returns", "episode_lengths") * every_episode:
        for own, other in zip(getattr(few, name), getattr(many, name), strict=False):
            np.testing.assert_array_equal(own, other)
    few, many = (bm.resume(run, steps=200, checkpoints=0) for run in (few, many))
    np.testing.assert_array_equal(many.values[:40], few.values)
    np.testing.assert_array_equal(many.returns[:40], few.returns)


def test_many_runs_are_saved_and_loaded(tmp_path, crowded):
    run = bm.learn(CLIFF, bm.QLearning(), TOTAL, steps=300, runs=64, checkpoints=0)
    bm.save(run, tmp_path / "run.npz")
    assert crowded
    np.testing.assert_array_equal(bm.load(tmp_path / "run.npz").q, run.q)


def test_in_a_sweep_of_short_runs_only_those_that_diverge_are_marked(tmp_path, crowded):
    wild = bm.TD(step_size=1, trace_decay=1, traces="accumulating")
    problem = WALK, {"wild": wild, "tame": bm.TD()}, TOTAL
    budget = {"episodes": 8, "policy": "uniform", "checkpoints": 3}
    many, few = (bm.compare(*problem, **budget, runs=runs) for runs in (600, 30))
    assert crowded
    assert 0 < few.diverged[0].sum() < 30
    np.testing.assert_array_equal(many.diverged[:, :30], few.diverged)
    np.testing.assert_array_equal(many.by_checkpoint()[:, :30], few.by_checkpoint())
