import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import bellmark as bm
from bellmark.formats.tables import write_table

read_log, estimate = bm.offline.read_log, bm.offline.estimate

PLAIN = pl.DataFrame(
    {
        "action": ["a", "b", "a", "b"],
        "reward": [1.0, 0.0, 0.5, 2.0],
        "propensity": [0.25, 0.75, 0.25, 0.75],
        "new": [1 / 3, 2 / 3, 1 / 3, 2 / 3],
    }
)
ORDINARY = (1.5 * 4 / 3 + 2 * 8 / 9) / 4
EPISODES = "episode,step,state,action,reward,propensity,next_state,terminated\n"
AGENT = "decision,action,reward,propensity,offered\n"


@pytest.fixture
def written(tmp_path):
    def write(text):
        (path := tmp_path / "log.csv").write_text(text, "utf-8")
        return path

    return write


@pytest.mark.parametrize("kind", ["csv", "tsv", "csv.gz", "parquet", "xlsx", "json"])
def test_every_format_keeps_every_digit(kind, tmp_path):
    write_table(PLAIN, path := tmp_path / f"log.{kind}")
    assert estimate(path, "new", "ordinary").value == pytest.approx(ORDINARY, rel=1e-14)


@pytest.mark.parametrize(
    "frame", [PLAIN, PLAIN.lazy(), pd.DataFrame(PLAIN.to_dict(as_series=False))]
)
def test_frames(frame):
    assert estimate(read_log(frame), "new", "ordinary").value == pytest.approx(ORDINARY)


def test_a_file_as_a_spreadsheet_saves_it_under_the_users_titles(written):
    text = (
        "Offers, by action\n\nArm;Click (0/1);P;action;new\nx;TRUE;25%;z;0,5\ny;false;3/4;z;0,5\n"
    )
    log = read_log(written(text), action="arm", reward="click", propensity="P")
    assert log.actions == ["x", "y"]
    assert estimate(log, "new", "ordinary").value == 1


@pytest.mark.parametrize(
    ("cell", "shown"), [("0", "0.0"), ("1.5", "1.5"), ("", "blank"), ("-1", "-1.0")]
)
def test_a_bad_propensity_is_refused_with_its_line(cell, shown, written):
    path = written(f"action,reward,propensity\na,1,0.5\n\nb,0,{cell}\na,1,0.5\n")
    with pytest.raises(bm.ModelError, match=f"line 4: the propensity of action 'b' is {shown}"):
        read_log(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arm,reward,propensity\na,1,1\n", "no column 'action'.*--action"),
        ("action,click,propensity\na,1,1\n", "neither a 'reward' nor"),
        ("action,reward,cost,propensity\na,1,1,1\n", "both a 'reward' and"),
        ("action,reward\na,1\n", "--estimate-propensities"),
        ("action,reward,propensity\na,,1\n", "line 2.*--unrewarded"),
        ("action,reward,propensity\na,inf,1\n", "line 2: the reward"),
        ("action,reward,propensity\n,1,1\n", "line 2: the action is blank"),
        ("action,reward,propensity\n", "no rows"),
        ("episode_id,action,reward,propensity\n1,a,1,1\n", "there is 'episode_id'.*--episode"),
        ("step,action,reward,propensity\n0,a,1,1\n1,a,1,1\n0,a,1,1\n", "no 'episode' column"),
        (EPISODES + "1,0,s,a,0,1,s,0\n1,2,s,a,0,1,s,1\n", "line 3: the step.*no gap"),
        (EPISODES + "1,0,s,a,0,1,s,0\n1,0,s,a,0,1,s,1\n", "line 3: the step.*no repeat"),
        (EPISODES + "1,0,s,a,0,1,s,1\n2,0,s,a,0,1,s,1\n3,1,s,a,0,1,s,1\n", "line 4: the step"),
        (EPISODES + "1,0,s,a,0,1,s,1\n1,1,s,a,0,1,s,1\n", "line 2: the terminated.*later rows"),
        (EPISODES + "1,0,s,a,0,1,t,0\n1,1,s,a,0,1,s,1\n", "line 2: the next_state.*has 's'"),
        (AGENT + '1,a,1,1,"[""b""]"\n', "line 2: the offered.*holds the action taken"),
        (AGENT + "1,a,1,1,a or b\n", "line 2: the offered.*JSON list"),
        (AGENT + '1,a,1,1,"[""a""]"\n1,a,0,1,"[""a""]"\n', "line 3: the decision.*already"),
        (AGENT + '1,a,,1,"[""a""]"\n', "no decision has a reward"),
    ],
)
def test_faults(text, message, written):
    with pytest.raises(bm.ModelError, match=message):
        read_log(written(text))


def test_an_empty_title_says_that_there_is_no_such_column(written):
    path = written("stage,action,reward,propensity\nx,a,1,1\n")
    assert not read_log(path, state="").has_states
    assert read_log(path, state="stage").states == ["x"]


def test_a_bad_target_cell_is_refused_with_its_line(written):
    path = written("episode,step,action,reward,propensity,new\n1,1,a,1,1,x\n1,0,a,1,1,7\n")
    with pytest.raises(bm.ModelError, match="line 2: the column 'new' of action 'a' is 'x'"):
        estimate(path, "new")
    with pytest.raises(bm.ModelError, match="line 2: 'reward' is 2"):
        estimate(written(path.read_text().replace("1,1,a,1", "1,1,a,2")), "reward")


def test_the_order_of_the_rows_changes_nothing():
    mdp = bm.worlds.gambler(goal=8)
    frame = bm.simulate(mdp, bm.Policy.uniform(mdp), episodes=300, seed=0).to_frame()
    frame = frame.with_columns(
        pl.format("run {}", "episode").alias("episode"), new=pl.col("action") / 9
    )
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    for target in bm.solve(mdp, bm.Total()), "new":
        first, second = estimate(frame, target), estimate(shuffled, target)
        assert (first.value, first.lower, first.upper) == (second.value, second.lower, second.upper)
    assert estimate(shuffled, shuffled["new"].to_numpy()).lower == first.lower


def test_episodes_end_at_their_flags_where_they_have_no_names():
    columns = {"action": [0] * 5, "reward": [1, 2, 3, 4, 5], "propensity": [1] * 5}
    flags = {"terminated": [0, 1, 0, 0, 0], "truncated": [0, 0, 1, 0, 0]}
    log = read_log(pl.DataFrame(columns | flags))
    assert log.by_episode(log.reward).tolist() == [3, 3, 9]
    assert log.cut.tolist() == [False, True, True]


def agent_log(written):
    both, three = json.dumps(["a", "b"]), json.dumps(["a", "b", "c"])
    rows = [
        ("d1", "a", None, 0.5, both),
        ("d2", "b", None, 0.5, both),
        ("d3", "b", 0.0, 0.25, three),
        ("d1", "a", 1.0, 0.5, both),
    ]
    return written(pl.DataFrame(rows, AGENT.strip().split(","), orient="row").write_csv())


def test_an_agents_log_keeps_complete_rows_and_announces_the_rest(written):
    log = read_log(agent_log(written))
    assert log.actions == ["b", "a", "c"] or log.actions == ["a", "b", "c"]
    np.testing.assert_equal(log.reward, [np.nan, 0, 1])
    result = estimate(log, "uniform")
    assert result.weights == pytest.approx([1, 4 / 3, 1])
    assert result.uncovered == pytest.approx(1 / 9)
    assert "1 of 3 decisions have no reward" in result.notes[0]


@pytest.mark.parametrize(("meaning", "value"), [(0, 1 / 3), (4, 5 / 3), ("drop", 1 / 2)])
def test_a_blank_reward_may_be_given_a_meaning(meaning, value, written):
    result = estimate(read_log(agent_log(written), unrewarded=meaning), "logging")
    assert result.value == pytest.approx(value)
    assert "1 of 3 decisions have no reward" in result.notes[0]


def test_rewards_that_go_missing_only_when_low_do_not_fool_the_interval():
    rng = np.random.default_rng(0)
    reward = (rng.random(20_000) < 0.3) * 1.0
    reward[(reward == 0) & (rng.random(20_000) < 0.5)] = np.nan
    columns = {"decision": np.arange(20_000), "action": rng.integers(2, size=20_000)}
    frame = pl.DataFrame(columns | {"reward": reward, "propensity": 0.5})
    result = estimate(frame, {0: 1.0}, reward_range=(0, 1))
    assert 0.27 < result.lower < 0.3 < 0.44 < result.value < 0.65 < result.upper < 0.68


def test_propensities_are_estimated_by_frequency_within_a_state():
    frame = pl.DataFrame({"state": list("xxxxyy"), "action": list("aaabab"), "reward": [1] * 6})
    log = read_log(frame, estimate_propensities=True)
    assert log.propensity.tolist() == [0.75, 0.75, 0.75, 0.25, 0.5, 0.5]
    result = estimate(log, "uniform", reward_range=(0, 1))
    assert result.propensities_estimated
    assert result.approximate
    assert "propensities are estimated" in result.assumptions[0]


@pytest.mark.parametrize("how", [True, LogisticRegression()])
def test_propensities_are_estimated_from_a_context(how):
    rng = np.random.default_rng(0)
    age, town = rng.normal(40, 10, 20_000), rng.choice(["north", "south"], 20_000)
    chance = 1 / (1 + np.exp(4 - age / 10 + (town == "north")))
    action = rng.random(20_000) < chance
    frame = pl.DataFrame({"age": age, "town": town, "action": action * 1, "reward": 0})
    log = read_log(frame, context=["age", "town"], estimate_propensities=how)
    assert log.propensity == pytest.approx(np.where(action, chance, 1 - chance), abs=0.02)


@pytest.mark.parametrize("arms", [["1.0", "2.0"], ["1.0", "2.5"], ["caf\u00e9", "007"]])
def test_offers_and_targets_match_actions_however_they_are_spelt(arms, written):
    frame = pl.DataFrame({"action": arms, "reward": [1, 0], "offered": json.dumps(arms)})
    log = read_log(written(frame.with_columns(propensity=0.5).write_csv()))
    assert len(log.actions) == 2
    first = 1.0 if arms[0] == "1.0" else "cafe\u0301"
    assert estimate(log, {first: 1}, "ordinary").value == 1
    assert "No row holds 'other'" in estimate(log, {first: 0.5, "other": 0.5}).notes[0]


def test_titles_match_in_any_case_and_names_that_look_alike_are_pointed_out(written):
    text = "ACTION,Reward,Propensity,New Policy,Context Age\ngo,1,0.5,1,3\nGO,0,0.5,0,4\n"
    log = read_log(written(text))
    assert log.context == ("Context Age",)
    result = estimate(log, "new_policy")
    assert result.value == 1
    assert "'go' and 'GO' count as two actions" in result.notes[0]
