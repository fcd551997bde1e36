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
