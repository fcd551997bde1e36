"""Learning that begins from given weights, or goes on in a world that has changed."""

import numpy as np
import pytest

import bellmark as bm


def doors(left, right, **settings):
    outcomes = [("left", "end", 1, left), ("right", "end", 1, right)]
    return bm.from_function(lambda state: outcomes * (state == "hall"), "hall", **settings)


def test_a_run_goes_on_in_a_changed_model_and_is_graded_there(tmp_path):
    before = bm.learn(doors(1, 0), bm.QLearning(step_size=0.5), bm.Total(), steps=500)
    after = bm.resume(before, steps=1, world=doors(1, 4))
    assert (before.gap[0, -1], after.gap[0, -1]) == (0, pytest.approx(3))
    bm.save(after, tmp_path / "run.npz")
    np.testing.assert_allclose(bm.resume(bm.load(tmp_path / "run.npz"), steps=999).q[0], [1, 4])
    np.testing.assert_allclose(bm.resume(before, steps=999).q[0], [1, 0])


@pytest.mark.parametrize("world", [bm.worlds.windy(), bm.worlds.cart_pole(), "cliff"])
def test_a_run_cannot_move_to_another_kind_of_world(world):
    run = bm.learn(bm.worlds.cliff(), bm.QLearning(), bm.Total(), steps=5, checkpoints=0)
    with pytest.raises(bm.ModelError, match="same states and actions"):
        bm.resume(run, steps=5, world=world)


def test_rewards_cannot_become_costs():
    run = bm.learn(doors(1, 0), bm.QLearning(), bm.Total(), steps=5)
    with pytest.raises(bm.ModelError, match="costs and the other rewards"):
        bm.resume(run, steps=5, world=doors(1, 0, minimize=True))


@pytest.mark.parametrize(("latest_only", "planned"), [(True, 0), (False, pytest.approx(5, abs=2))])
def test_dyna_plans_from_the_latest_outcome_or_from_all(latest_only, planned):
    learner = bm.DynaQ(step_size=1, explore=bm.EpsilonGreedy(1), latest_only=latest_only)
    run = bm.learn(doors(10, 10), learner, bm.Total(), steps=100)
    assert bm.resume(run, steps=100, world=doors(0, 0)).q[0].min() == planned


@pytest.mark.parametrize("minimize", [False, True])
def test_features_begin_at_the_given_weights(minimize):
    given = bm.Features(lambda state: [1], weights=[3, 7])
    learner = bm.QLearning(approximator=given, step_size=0)
    run = bm.learn(doors(1, 2, minimize=minimize), learner, bm.Total(), steps=1)
    np.testing.assert_array_equal([run.q[0], run.weights[0]], [[3, 7]] * 2)


def test_an_actor_begins_at_the_given_preferences_and_its_critic_at_0():
    given = bm.Features(lambda state: [1], weights=np.log([1, 3]))
    learner = bm.Reinforce(approximator=given, step_size=0, critic_step_size=0)
    run = bm.learn(doors(1, 2), learner, bm.Total(), steps=1)
    assert run.stochastic_policies[0]["hall"] == pytest.approx({"left": 0.25, "right": 0.75})
    assert not run.values.any()


def test_weights_of_the_wrong_number_are_refused():
    learner = bm.QLearning(approximator=bm.Features(lambda state: [1], weights=[3]))
    with pytest.raises(bm.ModelError, match="has 1 weights, but needs 2"):
        bm.learn(doors(1, 2), learner, bm.Total(), steps=1)
