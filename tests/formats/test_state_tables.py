"""Policies, start distributions and final values from files."""

from dataclasses import dataclass

import polars as pl
import pytest
import xlsxwriter

import bellmark as bm


@pytest.fixture
def mdp():
    choices = {"stay": [(1.0, "a", 1.0)], 2: [(1.0, "end", 0.0)]}
    return bm.from_gymnasium({"a": choices, "1": {2: [(1.0, (0, 1), 0.0)]}, (0, 1): choices})


@pytest.fixture
def file(tmp_path):
    def file(text, name="p.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return file


def test_names_are_matched_by_spelling(mdp, file):
    path = file('State,Action,value\na,stay,3\n1,2.0,3\n"(0, 1)",2,3\nend,,0\n')
    assert dict(bm.read_policy(path, mdp)) == {"a": "stay", "1": 2, (0, 1): 2, "end": None}


@dataclass(frozen=True)
class Bag:
    items: frozenset


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: ("at", items), Bag])
def test_a_set_is_matched_whatever_its_order(wrap, tmp_path):
    # These collide, so they keep the order given. Strings change theirs with each process.
    first, second = (wrap(frozenset(items)) for items in ([0, 8], [8, 0]))
    assert str(first) != str(second)

    def model(state):
        return bm.from_function(lambda state: [(pay, state, 1, pay) for pay in (1, 2)], state)

    bm.write(bm.Policy(model(first), {first: 2}), tmp_path / "p.csv")
    assert bm.read_policy(tmp_path / "p.csv", model(second))[second] == 2


def test_a_policy_fits_its_model_after_drn_has_closed_it(tmp_path):
    mdp, criterion = bm.worlds.gambler(goal=8), bm.Discounted(0.9)
    with pytest.warns(bm.LossyWrite, match="self-loop"):
        bm.write(mdp, tmp_path / "m.drn")
    closed, solution = bm.read(tmp_path / "m.drn"), bm.solve(mdp, criterion)
    policy = bm.read_policy(solution.to_frame(), closed)
    assert bm.evaluate(closed, policy, criterion).values == pytest.approx(solution.values)


def test_a_stochastic_policy(mdp, file):
    path = file("state;action;probability\na;stay;25%\na;2;0,75\n(0, 1);2;1\nend;;\n")
    assert bm.read_policy(path, mdp)["a"] == {"stay": 0.25, 2: 0.75}


def test_a_policy_by_step(mdp, file):
    path = file("state;action;step\na;2;1\n(0, 1);2;1\na;stay;0\n(0, 1);2;0\n")
    policy = bm.read_policy(path, mdp)
    assert (policy.steps, policy["a"], policy.at(1)["a"]) == (2, "stay", 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action\nedn,stay\nends,stay\n", "line 2: .*'edn'. The model has no such state"),
        ("state,action\na,stey\n", "line 2: .*Did you mean 'stay'"),
        ("state,action\n1,stay\n", "line 2: the action of state '1' is 'stay'. Give one of 2"),
        ("state,action\na,\n", "line 2: the action of state 'a' is blank"),
        ("state,action\nend,stay\n", "Leave it blank"),
        ("state,action\na,stay\na,2\n", "line 3: .*has a row already"),
        ("state,action\na,stay\n", r"p.csv: the policy has no action for state \(0, 1\)"),
        ("state,action\nend,\n", "the policy has no action for states"),
        ("state,action,probability\na,stay,-1\n", "line 2: .*from 0 to 1"),
        ("state;action;probability\na;stay;.5\n(0, 1);2;1\n", "in state 'a' sum to 0.5"),
        ("state,action,step\na,stay,0\na,stay,1e12\n", "line 3: .*with no gap"),
    ],
)
def test_a_wrong_policy_is_refused(mdp, file, text, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.read_policy(file(text), mdp)


def test_a_start_and_final_values(mdp, file):
    assert list(bm.read_start(file("state,probability\n1,1\n"), mdp)) == [0, 1, 0, 0]
    assert list(bm.read_values(file("state,value\n1,-2.5\na,4\n"), mdp)) == [4, -2.5, 0, 0]
    with pytest.raises(bm.ModelError, match=r"p\.csv: the start probabilities sum to 0\.5"):
        bm.read_start(file("state,probability\na,0.5\n"), mdp)


def test_the_clinicians_policy(reference):
    mdp = bm.read(reference / "icu-sepsis/transitions.parquet")
    policy = bm.read_policy(reference / "icu-sepsis/clinicians.csv", mdp)
    assert (len(mdp.states), mdp.transition_count) == (716, 1_528_600)
    assert policy[0][5] == pytest.approx(0.3904494382022472)


def test_a_policy_survives_a_file_and_a_frame(mdp, tmp_path):
    solution = bm.solve(mdp, bm.Horizon(3))
    for policy in solution.policy, bm.Policy.uniform(mdp):
        bm.write(policy, tmp_path / "p.csv")
        for source in tmp_path / "p.csv", policy.to_frame():
            read = bm.read_policy(source, mdp)
            assert [read.at(step) for step in range(3)] == [policy.at(step) for step in range(3)]
    assert bm.read_policy(solution.to_frame(), mdp) == solution.policy
    with pytest.raises(bm.ModelError, match="not a Solution"):
        bm.write(solution, tmp_path / "p.csv")


@pytest.mark.parametrize(
    ("text", "policy"),
    [
        ("state;action\n(12, 1, True);0\n(4,5);1\nbust;\n", {(12, 1, True): 0, (4, 5): 1}),
        (
            "state,action\n007,a\n3,0.5\n1.10,True\n(a),b\n",
            {"007": "a", 3: 0.5, "1.10": True, "(a)": "b"},
        ),
        ("state,action,probability\ns,a,25%\ns,b,3/4\n", {"s": {"a": 0.25, "b": 0.75}}),
    ],
)
def test_a_policy_without_a_model(file, text, policy):
    assert bm.read_policy(file(text)) == policy


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action\ns,a\ns,b\n", "line 3: .*has a row already"),
        ("state,action,probability\ns,a,0.5\n", "state 's' sum to 0.5"),
        ("state,action,step\ns,a,0\ns,b,1\n", "needs a model"),
        ("state,action\ns,a,b\n", "line 2: .*has 3 cells"),
    ],
)
def test_a_wrong_policy_without_a_model(file, text, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.read_policy(file(text))


def test_a_policy_may_share_a_workbook_with_its_model(tmp_path):
    moves = {"state": ["a", "a"], "action": ["x", "y"], "next_state": ["a", "a"]}
    with xlsxwriter.Workbook(path := tmp_path / "both.xlsx") as book:
        pl.DataFrame(moves | {"probability": [1, 1], "reward": [1, 2]}).write_excel(book, "model")
        pl.DataFrame({"state": ["a"], "action": ["y"]}).write_excel(book, "policy")
    assert dict(bm.read_policy(path, bm.read(path))) == {"a": "y"}
