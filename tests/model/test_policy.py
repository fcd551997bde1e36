import numpy as np
import pytest
from tiny import model

import bellmark as bm

MDP = model(
    [
        ("low", "wait", "low", 1, 1),
        ("low", "charge", "high", 1, 0),
        ("high", "search", "off", 1, 5),
        ("high", "roam", "off", 1, 5),
    ]
)


def test_a_state_may_be_left_out_where_the_choice_does_not_matter():
    policy = bm.Policy(MDP, {"low": "charge"})
    assert dict(policy) == {"low": "charge", "high": "search", "off": None}
    assert policy.is_deterministic
    assert policy.weights.tolist() == [0, 1, 1, 0]


def test_a_stochastic_policy():
    policy = bm.Policy(MDP, {"low": {"wait": 0.25, "charge": 0.75}, "high": "roam"})
    assert dict(policy) == {"low": {"wait": 0.25, "charge": 0.75}, "high": {"roam": 1}, "off": None}
    assert bm.Policy.uniform(MDP).weights.tolist() == [0.5] * 4
    matrix = np.array([[0.25, 0.75, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]])
    assert bm.Policy(MDP, matrix) == bm.Policy(MDP, matrix.tolist()) == policy


def test_a_policy_by_step():
    policy = bm.Policy.by_step([bm.Policy(MDP, {"low": "charge"}), bm.Policy.uniform(MDP)])
    assert policy.probabilities("low") == {"charge": 1}
    assert policy.at(1).probabilities("low") == {"wait": 0.5, "charge": 0.5}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"high": "roam"}, "no action for state 'low'"),
        ({"lwo": "wait"}, "no state 'lwo'"),
        ({"low": "search"}, r"no action 'search'\. Its actions: \['wait', 'charge'\]"),
        ({"low": {"wait": 0.5}}, r"state 'low' sum to 0\.5"),
        ({"low": {"wait": 2, "charge": -1}}, "the probability -1"),
        (["wait"], "each of the 3 states"),
    ],
)
def test_bad_policies(rule, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.Policy(MDP, rule)


@pytest.mark.parametrize("actions", [[7, 3], ["go", "stay"], [(0, 1), (1, 0)], [1, "two"]])
def test_a_policy_as_an_array_holds_its_actions(actions):
    mdp = bm.from_arrays([np.eye(3)] * 2, np.zeros(3), layout="action_first", actions=actions)
    chosen = [actions[1], actions[0], actions[1]]
    assert np.array(bm.Policy(mdp, chosen)).tolist() == chosen
    with pytest.raises(bm.ModelError, match="stochastic"):
        np.array(bm.Policy.uniform(mdp))


def test_a_policy_as_an_array_has_none_for_a_terminal_state():
    mdp = bm.from_pairs([[0, 1]], [1], [0], pair_actions=[5])
    assert np.array(bm.Policy(mdp, {0: 5})).tolist() == [5, None]


@pytest.mark.parametrize(
    "states", [range(5, 8), np.array([2, 30, 400]), [400, 2, 30], [(0, 1), "b", 2.5]], ids=str
)
def test_each_kind_of_name_is_found_in_bulk_as_it_is_alone(states):
    mdp = bm.from_pairs(
        np.eye(3)[[0, 1, 1, 2, 2, 0]],
        np.arange(6),
        [0, 0, 1, 1, 2, 2],
        states=states,
        pair_actions=[7, 3, 3, 9, 9, 7],
    )
    strangers = [-1, 6.0, 6.5, 10**30, "2", None, [1], np.int64(30), True, (0, 1)]
    for names in list(states), [-1, 3, 30, 1000], strangers:
        alone = [-1 if at is None else at for at in map(mdp.states.find, names)]
        assert mdp.states.find_all(names).tolist() == alone
    rule = dict(zip(mdp.states, [3, 9, 7], strict=True))
    for given in dict(reversed(rule.items())), rule.get, [3, 9.0, np.int8(7)], np.array([3, 9, 7]):
        policy = bm.Policy(mdp, given)
        assert mdp.pair_reward[policy.choices].tolist() == [1, 3, 5]
        assert dict(policy) == rule == {state: policy.act(state) for state in rule}
    with pytest.raises(bm.ModelError, match=r"has no action 9\. Its actions: \[7, 3\]"):
        bm.Policy(mdp, [9, 9, 9])
    with pytest.raises(bm.ModelError, match="has no action 7"):
        bm.Policy(mdp, np.eye(3)[[1, 1, 1]])


def test_a_frame_spells_cells_as_python_does():
    grid = bm.worlds.gridworld()
    frame = bm.Policy.uniform(grid).to_frame()
    live = [str(state) for state in grid.states if grid.actions(state)]
    assert frame["state"].unique(maintain_order=True).to_list() == live
