import numpy as np
import pandas as pd
import polars as pl
import pytest

import bellmark as bm
from bellmark.bandits import ActionValues, Agent, Gradient, LinUCB, PerContext, Thompson
from bellmark.formats.tables import write_table

ARMS = ["007", "=b", ("c", 1), 9.99, 19.0]


def same_estimates(first, second, context):
    found, expected = (each.estimates(context)[:, 1:5].to_numpy() for each in (first, second))
    assert found == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("strategy", "context"),
    [
        (ActionValues(window=30), lambda n: None),
        (Gradient(), lambda n: None),
        (PerContext(Thompson(discount=0.99)), lambda n: str(n % 4)),
        (PerContext(ActionValues()), lambda n: ["-x", 1, (2, "y")][n % 3]),
        (LinUCB(), lambda n: [n % 5, 1.25 * (n % 3)]),
        (LinUCB(), lambda n: {"Age, years": n % 7, "new": n % 2 == 0, "device": f"+d{n % 3}"}),
    ],
)
def test_an_agents_own_log_gives_it_back(strategy, context, tmp_path):
    agent = Agent(strategy, ARMS, min_probability=0.1, log=tmp_path / "log.csv", seed=0)
    for n in range(200):
        decision = agent.choose(context(n))
        if n % 9:
            agent.update(decision, np.sin(n))
    same_estimates(Agent(strategy, ARMS).fit(tmp_path / "log.csv"), agent, context(2))


@pytest.mark.parametrize("rows", [3, 40_000])
def test_fitting_equals_ridge_regression(rows):
    rng = np.random.default_rng(0)
    contexts, actions = (
        rng.normal(size=(rows, 6)) * np.logspace(-2, 5, 6),
        rng.integers(2, size=rows),
    )
    rewards = contexts @ np.logspace(2, -5, 6) * actions + rng.normal(size=rows)
    frame = pl.DataFrame(contexts, [f"context_{n}" for n in range(6)], orient="row")
    frame = frame.with_columns(action=actions, reward=rewards)
    agents = [
        Agent(LinUCB(ridge=3), 3).fit(actions=actions, rewards=rewards, contexts=contexts),
        Agent(LinUCB(ridge=3), 3).fit(frame[:2]).fit(pd.DataFrame(frame[2:].to_dict())),
    ]
    shown, expected = np.c_[np.ones(rows), contexts], []
    for own in actions == np.arange(3)[:, None]:
        stacked = np.r_[shown[own], np.sqrt(3) * np.eye(7)], np.r_[rewards[own], np.zeros(7)]
        expected.append(shown[0] @ np.linalg.lstsq(*stacked)[0])
    for agent in agents:
        assert agent.estimates(contexts[0])["estimate"].to_list() == pytest.approx(expected)


def test_clicks_may_be_true_and_false():
    agent = Agent(ActionValues(), [9.99, 19]).fit(actions=[9.99, 19.0], rewards=[True, False])
    assert agent.estimates()["estimate"].to_list() == [1, 0]


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    path = tmp_path / "past.csv"
    text = "Sales\r\n\r\nAction;Device;Age;Reward (€);Note\r\nthé;pc;1,5;2,5;\r\nb;tv;2;50%;x\r\n"
    path.write_bytes(text.encode("utf-16"))
    features = {"age": float, "device": str}
    fitted, direct = (Agent(LinUCB(), ["thé", "b"], features=features) for _ in range(2))
    direct.observe("thé", 2.5, [1.5, "pc"])
    direct.observe("b", 0.5, [2, "tv"])
    same_estimates(fitted.fit(path), direct, {"age": 3, "device": "tv"})


@pytest.mark.parametrize(
    ("strategy", "text", "message"),
    [
        (
            Gradient(),
            "action,reward\na,1\nz,1\n",
            "line 3: the action is 'z'. There is no such arm",
        ),
        (Gradient(), "action,reward\na,1\nb,\n", "line 3: the reward of action 'b' is blank"),
        (Gradient(), "action,reward\na,nan\n", "line 2: the reward"),
        (Gradient(), "decision,action,reward\n1,a,1\n1,a,1\n", "line 3: .* has its reward"),
        (Thompson("bernoulli"), "action,reward\na,2\n", "line 2: .* from 0 to 1"),
        (PerContext(Gradient()), "action,reward\na,1\n", "no column 'state'"),
        (PerContext(Gradient()), "state,action,reward\nuk,a,1\n,a,1\n", "line 3: the state"),
        (LinUCB(), "action,reward,age\na,1,3\n", "begins with 'context_'"),
        (LinUCB(), "action,reward,context_x\na,1,3\na,1,4\na,1,n/a\n", "line 4: the context_x"),
        (LinUCB(), "action,reward,context_x\na,1,3\na,1,inf\n", "line 3: the context_x"),
    ],
)
def test_a_bad_table_teaches_nothing(strategy, text, message, tmp_path):
    (tmp_path / "past.csv").write_text(text)
    agent = Agent(strategy, ["a", "b"])
    with pytest.raises(bm.ModelError, match=message):
        agent.fit(tmp_path / "past.csv")
    assert agent.contexts == []
    context = [1, 2] if strategy.reads_features else "uk" if agent.is_contextual else None
    assert agent.estimates(context)["rewards"].sum() == 0


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"contexts": [[1, 2], [3, np.nan]]}, r"contexts\[1, 1\] is nan"),
        ({"contexts": [1, 2]}, "must be a matrix"),
        ({"contexts": [[1]]}, r"lengths \[2, 2, 1\]"),
        ({"contexts": [[1], [2]], "rewards": [1, np.nan]}, "row 1: the reward"),
        ({"contexts": [[1], [2]], "actions": [0, 5]}, "row 1: the action is 5"),
        ({}, "context is None"),
    ],
)
def test_bad_arrays_teach_nothing(arrays, message):
    agent = Agent(LinUCB(), 2)
    with pytest.raises(bm.ModelError, match=message):
        agent.fit(**{"actions": [0, 1], "rewards": [1, 0]} | arrays)
    assert agent.estimates([1, 2, 3])["rewards"].sum() == 0


@pytest.mark.parametrize(
    ("strategy", "features", "contexts"),
    [
        (PerContext(Thompson()), None, ["5.00", "10.00"]),
        (LinUCB(), {"price": str}, [{"price": "5.00"}, {"price": "10.00"}]),
        (LinUCB(), {"price": ["5.00", "10.00"]}, [{"price": "5.00"}, {"price": "10.00"}]),
    ],
)
def test_names_that_a_table_reads_as_whole_numbers_come_back(
    strategy, features, contexts, tmp_path
):
    arms, path = ["1.0", "2.0"], tmp_path / "log.csv"
    agent = Agent(strategy, arms, features=features, min_probability=0.3, log=path, seed=0)
    for n in range(60):
        agent.update(agent.choose(contexts[n % 2]), n % 7)
    same_estimates(Agent(strategy, arms, features=features).fit(path), agent, contexts[0])
    with pytest.raises(bm.ModelError, match="already"):
        agent.add_arm(2)


def test_true_and_false_in_a_file_count_as_they_do_in_a_frame(tmp_path):
    frame = pd.DataFrame({"action": ["a", "b", "a"], "reward": [True, False, False]})
    frame["mobile"] = [False, True, True]
    frame.to_csv(path := tmp_path / "history.csv")
    agents = (Agent(LinUCB(), ["a", "b"], features={"mobile": bool}).fit(x) for x in (frame, path))
    same_estimates(*agents, {"mobile": True})


def test_features_are_found_as_a_log_finds_them(tmp_path):
    rows = [["a", 1, 1.234, 0.5], ["b", 0, 2.0, 0.5]]
    clean = pl.DataFrame(rows, ["action", "reward", "context_Age", "propensity"], orient="row")
    write_table(clean.rename({"context_Age": "Context Age"}), tmp_path / "past.xlsx")
    assert list(bm.offline.read_log(tmp_path / "past.xlsx").numbers("context_age")) == [1.234, 2]
    agents = [Agent(LinUCB(), ["a", "b"]) for _ in range(2)]
    agents[0].fit(clean)
    agents[1].fit(tmp_path / "past.xlsx")
    for name, known in agents[0]._engine.knowledge.items():
        assert np.array_equal(agents[1]._engine.knowledge[name], known)
    agents[1].choose({"Age": 3})


def test_categories_that_look_alike_are_pointed_out():
    past = pl.DataFrame({"action": ["a", "b"], "reward": [1, 0], "context_on": ["desk", "Desk"]})
    with pytest.warns(UserWarning, match="'desk' and 'Desk' count as two"):
        Agent(LinUCB(), ["a", "b"]).fit(past)
