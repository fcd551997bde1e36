import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import model

import bellmark as bm

# Two states, three actions, P[s, a, s'].
P = np.array([[[1, 0], [0.25, 0.75], [0, 1]], [[0.5, 0.5], [1, 0], [0, 1]]])
R = np.array([[1.0, 2, 3], [4, 5, 6]])


def table(mdp):
    return [
        (state, action, *outcome[:3])
        for state in mdp.states
        for action in mdp.actions(state)
        for outcome in mdp.outcomes(state, action)
    ]


EXPECTED = [(s, a, to, P[s, a, to], R[s, a]) for s, a, to in zip(*np.nonzero(P), strict=True)]
BY_ACTION = P.transpose(1, 0, 2)
ORDER = [3, 0, 4, 1, 5, 2]


@pytest.mark.parametrize(
    "build",
    [
        lambda: bm.from_arrays(P, R, layout="state_first"),
        lambda: bm.from_arrays(P.tolist(), R.astype(int).tolist(), layout="state_first"),
        lambda: bm.from_arrays(BY_ACTION, R, layout="action_first"),
        lambda: bm.from_arrays(list(map(sp.csr_matrix, BY_ACTION)), R, layout="action_first"),
        lambda: bm.from_arrays(P, R[:, :, None] * np.ones(2), layout="state_first"),
        lambda: bm.from_arrays(
            list(map(sp.csr_matrix, BY_ACTION)),
            [sp.csr_matrix(column[:, None] * np.ones(2)) for column in R.T],
            layout="action_first",
        ),
        lambda: bm.from_pairs(P.reshape(6, 2), R.ravel(), [0, 0, 0, 1, 1, 1]),
        lambda: bm.from_pairs(sp.coo_array(P.reshape(6, 2)[ORDER]), R.ravel()[ORDER], [1, 0] * 3),
        lambda: bm.from_pairs(
            np.asfortranarray(P.reshape(6, 2), np.float32),
            R.ravel(),
            np.arange(6, dtype=np.uint8) // 3,
        ),
    ],
)
def test_every_way_in_gives_the_same_model(build):
    assert table(build()) == EXPECTED


def test_names():
    mdp = bm.from_arrays(P, R, layout="state_first", states=[(0, "x"), "b"], actions="pqr")
    assert mdp.states == [(0, "x"), "b"]
    assert mdp.outcomes("b", "q") == [((0, "x"), 1, 5, False)]
    named = bm.from_pairs(np.eye(2)[[1, 0, 0]], [1, 2, 3], [1, 0, 1], pair_actions=["b", "a", "a"])
    assert table(named) == [(0, "a", 0, 1, 2), (1, "b", 1, 1, 1), (1, "a", 0, 1, 3)]


def test_integer_actions_ascend_whether_listed_or_in_an_array():
    for actions in [1, 0], np.array([1, 0]):
        mdp = bm.from_pairs([[1], [1]], [5, 7], [0, 0], pair_actions=actions)
        assert mdp.action_names == [0, 1]
        assert bm.Policy(mdp, [[1, 0]])[0] == 0


def test_the_model_keeps_its_own_frozen_copy():
    matrix, rewards = sp.csr_matrix(P.reshape(6, 2)), R.ravel().copy()
    mdp = bm.from_pairs(matrix, rewards, [0, 0, 0, 1, 1, 1])
    matrix.data[:], matrix.indices[:], rewards[:] = 0, 0, 0
    for same in mdp, copy.deepcopy(mdp), pickle.loads(pickle.dumps(mdp)):
        assert table(same) == EXPECTED
        assert not any(array.flags.writeable for array in (*same.rows, same.pair_reward))


def test_the_joint_of_next_state_and_reward_is_kept():
    mdp = model([("s", "bet", "s", 0.25, 8), ("s", "bet", "s", 0.75, -4), ("s", "bet", "t", 0, 9)])
    assert mdp.outcomes("s", "bet") == [("s", 0.25, 8, False), ("s", 0.75, -4, False)]
    assert mdp.pair_reward.tolist() == [-1]


@pytest.mark.parametrize("per_outcome", [False, True])
@pytest.mark.parametrize("minimize", [False, True])
def test_an_infinite_loss_rules_an_action_out_whatever_its_row(minimize, per_outcome):
    rows, rewards = P.copy(), R.copy()
    rows[0, 1], rewards[0, 1] = 0, np.inf if minimize else -np.inf
    rewards = rewards[:, :, None] * np.ones(2) if per_outcome else rewards
    mdp = bm.from_arrays(rows, rewards, layout="state_first", minimize=minimize)
    assert table(mdp) == [row for row in EXPECTED if row[:2] != (0, 1)]


def test_a_small_miss_is_rescaled_and_a_large_one_on_request():
    assert bm.from_pairs([[1 - 9e-7]], [0], [0]).rows.probability.tolist() == [1]
    with pytest.raises(bm.ModelError, match=r"state 0, action 0 sum to 0\.999998, not 1"):
        bm.from_pairs([[1 - 2e-6]], [0], [0])
    assert bm.from_pairs([[3, 1]], [0], [0], normalize=True).rows.probability.tolist() == [
        0.75,
        0.25,
    ]


def test_the_default_start_leaves_out_states_that_have_ended():
    mdp = model(
        [
            ("a", 0, "idle", 1, 0),
            ("b", 0, "b", 1, 1),
            ("idle", 0, "idle", 1, 0),
            ("a", 1, "out", 1, 0),
        ]
    )
    assert mdp.start.tolist() == [0.5, 0.5, 0, 0]
    assert mdp.terminal_states == ["out"]
    assert mdp.with_start("idle").start.tolist() == [0, 0, 1, 0]
    assert mdp.with_start({"a": 0.25, "b": 0.75}).start.tolist() == [0.25, 0.75, 0, 0]


def stray_column():
    matrix = sp.csr_matrix(np.eye(2))
    matrix.indices[1] = -3
    return matrix


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"P": [[1.5, -0.5], [0, 1]]}, r"State 0, action 0 has the probability -0\.5"),
        ({"P": [[np.nan, 1], [0, 1]]}, "has the probability nan"),
        ({"P": [[0, 0], [0, 1]], "normalize": True}, "sum to 0, not 1"),
        ({"P": [[np.inf, 0], [0, 1]], "normalize": True}, "has the probability inf"),
        ({"P": stray_column()}, "there are only 2"),
        ({"P": P}, "use from_arrays"),
        ({"P": [[1], [0, 1]]}, "regular array"),
        ({"r": [0, np.nan]}, "State 1, action 0 has the reward nan"),
        ({"r": [0, np.inf]}, "has the reward inf"),
        ({"r": [0, -np.inf]}, "Every action of state 1"),
        ({"r": [0, -np.inf], "minimize": True}, "has the cost -inf"),
        ({"r": [0, 1j]}, "real numbers"),
        ({"r": [0]}, "each of the 2 rows"),
        ({"pair_states": [0, 2]}, "states 0 to 1"),
        ({"pair_states": [-1, 0]}, "states 0 to 1"),
        ({"pair_states": ["a", "b"]}, "as integers"),
        ({"pair_states": [0, 0], "pair_actions": "aa"}, "two rows for action 'a'"),
        ({"states": "aa"}, "'a' is given twice"),
        ({"states": "abc"}, "3 names"),
        ({"start": 5}, "no state 5"),
        ({"start": [0.5, 0.6]}, r"sum to 1\.1"),
        ({"start": {0: -1, 1: 2}}, "cannot be negative"),
    ],
)
def test_bad_pairs(arguments, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_pairs(**{"P": np.eye(2), "r": [0, 0], "pair_states": [0, 1], **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((P, R, "action_first"), r"means \(A, S, S\)"),
        ((BY_ACTION, R.T, "action_first"), r"must be \(S, A\)"),
        ((P, R, "rows"), "'state_first' or 'action_first'"),
    ],
)
def test_bad_arrays(arguments, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_arrays(*arguments[:2], layout=arguments[2])


def test_all_problems_are_collected():
    with pytest.raises(bm.ModelError) as caught:
        bm.from_pairs([[0.5, 0], [2, -1], [1, 0]], [0, 0, np.nan], [0, 0, 1])
    assert len(caught.value.problems) == 3


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 40))
def test_rows_share_a_group_only_if_they_are_equal(seed, length):
    rng = np.random.default_rng(seed)
    # Rows that differ in two entries alone, which a fingerprint may well not look at.
    distinct = np.zeros((50, 41))
    distinct[:, :length] = 1
    for row in distinct:
        row[rng.choice(41, 2, replace=False)] += 1
    picks = rng.integers(0, 50, 25_000)
    rows = distinct[picks] / (length + 2)
    mdp = bm.from_pairs(rows, np.zeros(len(rows)), np.arange(len(rows)) % 41)
    stored = sp.csr_array(
        (mdp.rows.probability, mdp.rows.successor, mdp.rows.first_outcome)
    ).toarray()
    group, representative = mdp.equal_rows
    assert np.array_equal(stored, stored[representative[group]])
    assert len(representative) < len(rows) / 3


def test_pandas_labels_are_matched_to_the_names():
    rewards = pd.DataFrame(R, index=["a", "b"], columns=list("pqr")).iloc[::-1, ::-1]
    mdp = bm.from_arrays(P, rewards, layout="state_first", states="ab", actions="pqr")
    assert mdp.pair_reward.tolist() == R.ravel().tolist()
    moves = pd.DataFrame({"b": [1, 0], "a": [0, 1]})
    assert bm.from_pairs(moves, [0, 0], [0, 1], states="ab").outcomes("a", 0)[0].next_state == "b"
    with pytest.raises(bm.ModelError, match="R has the labels 'b', 'a'"):
        bm.from_arrays(P, rewards, layout="state_first", states="xy")


def test_numpy_names_become_plain_ones():
    for states in np.array([[0, 0], [0, 1]]), [tuple(row) for row in np.array([[0, 0], [0, 1]])]:
        assert (
            repr(bm.from_arrays(P, R, layout="state_first", states=states).states)
            == "[(0, 0), (0, 1)]"
        )


@pytest.mark.parametrize("twin", [2, " 2"])
def test_a_state_split_by_type_or_spaces_is_refused(twin):
    with pytest.raises(bm.ModelError, match="only in type or spaces"):
        model([("2", "stay", twin, 1, 1)])


def test_a_misspelt_state_shows_in_the_model_and_its_solution():
    mdp = model([("worn", "run", "wron", 1, 1)])
    for thing in mdp, bm.solve(mdp, bm.Discounted(0.9)):
        assert repr(thing).endswith("terminal: 'wron'>")


def test_an_object_array_of_matrices_is_stacked():
    P, R = np.empty(2, object), np.empty(2, object)
    P[:], R[:] = [np.eye(2), np.eye(2)[::-1]], [np.zeros((2, 2)), np.array([[0, 3], [5, 0]])]
    mdp = bm.from_arrays(P, R, layout="action_first")
    assert mdp.outcomes(1, 1) == [(0, 1, 5, False)]
