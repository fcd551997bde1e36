import csv
import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bellmark as bm
from bellmark.bandits import (
    ActionValues,
    Agent,
    Decision,
    Gradient,
    LinearThompson,
    LinUCB,
    PerContext,
    Thompson,
)
from bellmark.storage.agents import agent_record, restore_agent
from bellmark.storage.encoding import Encoder

ARMS = ["a", "b", "c"]
# Each strategy, with the context of its nth request.
CASES = {
    "epsilon": (ActionValues(bm.EpsilonGreedy(bm.Exponential(0.9, 0.3, 200))), lambda n: None),
    "softmax": (ActionValues(bm.Softmax(0.3), discount=0.99), lambda n: None),
    "ucb": (ActionValues(bm.UCB(), window=50), lambda n: None),
    "gradient": (Gradient(), lambda n: None),
    "bernoulli": (Thompson("bernoulli", draws=100), lambda n: None),
    "per context": (PerContext(Thompson(draws=100)), lambda n: ["uk", 7, ("x", 1)][n % 3]),
    "linucb": (LinUCB(), lambda n: np.array([n % 5, n % 2 - 0.5])),
    "linear": (LinearThompson(draws=100), lambda n: {"age": n % 7, "device": f"d{n % 3}"}),
}
every_case = pytest.mark.parametrize(("strategy", "context"), CASES.values(), ids=CASES)


def serve(agent, context, requests):
    made = []
    for n in requests:
        made.append(agent.choose(context(n)))
        agent.update(made[-1], n * 7 % 10 < 3 + ARMS.index(made[-1].arm))
    return [decision[:2] for decision in made]


def state_of(agent):
    encoder = Encoder()
    return encoder.encode(agent_record(agent)), [a.tobytes() for a in encoder.arrays.values()]


@every_case
@pytest.mark.parametrize("among", [None, {"c", "a"}])
def test_probabilities_match_frequencies(strategy, context, among):
    agent = Agent(strategy, ARMS, min_probability=0.05, seed=1)
    serve(agent, context, range(30))
    decisions = [agent.choose(context(0), among) for _ in range(6000)]
    assert {decision.arm for decision in decisions} == set(among or ARMS)
    assert min(decision.probability for decision in decisions) >= 0.05
    for arm in among or ARMS:
        weights = np.array([(each.arm == arm) / each.probability for each in decisions])
        assert abs(weights.mean() - 1) < 4 * weights.std() / np.sqrt(len(weights))


@every_case
def test_an_agent_chooses_as_a_simulation_does(strategy, context):
    """Rewards have no noise here, so only the strategy's own chance differs."""
    problem, pulls = bm.bandits.Bernoulli([0, 1, 1]), Counter()
    given = [0.0] if strategy.reads_features else 1 if isinstance(strategy, PerContext) else None
    for seed in range(200):
        agent = Agent(strategy, 3, seed=seed)
        for _ in range(12):
            decision = agent.choose(given)
            agent.update(decision, decision.arm > 0)
            pulls[decision.arm] += 1 / 200
    simulated = bm.bandits.simulate(problem, strategy, steps=12, runs=5000).pulls[0]
    assert pulls[0] == pytest.approx(simulated[0], abs=0.3)


def test_an_estimated_probability_is_never_zero():
    agent = Agent(Thompson(noise=1, prior_weight=1, draws=2), 5, seed=0)
    assert {agent.choose().probability for _ in range(200)} == {0.5, 1}


@every_case
def test_looking_changes_nothing(strategy, context):
    watched, left = (Agent(strategy, ARMS, seed=0) for _ in range(2))
    for n in range(20):
        chances = watched.probabilities(context(n))
        assert watched.estimates(context(n))["probability"].to_list() == list(chances.values())
        assert sum(chances.values()) == pytest.approx(1)
        (made,) = serve(watched, context, [n])
        assert [made] == serve(left, context, [n])
        assert made[1] == chances[made[0]]


@pytest.mark.parametrize("case", ["epsilon", "bernoulli", "per context", "linucb", "linear"])
def test_rewards_may_come_late_out_of_order_or_in_batches(case):
    strategy, context = CASES[case]
    agent, direct = Agent(strategy, ARMS, seed=0, remember=40), Agent(strategy, ARMS)
    decisions, rewards = [agent.choose(context(n)) for n in range(60)], np.linspace(0, 1, 60)
    for decision, reward in zip(decisions, rewards, strict=True):
        direct.observe(decision.arm, reward, decision.context)
    for n in range(59, 44, -1):
        agent.update(decisions[n].id, rewards[n])
    agent.update([each.id for each in decisions[30:45]], rewards[30:45])
    with pytest.raises(bm.ModelError, match="last 40 decisions"):
        agent.update(decisions[0].id, 1)
    agent.update(decisions[29::-1], rewards[29::-1])
    found, expected = (each.estimates(context(0))[:, 1:5].to_numpy() for each in (agent, direct))
    assert found == pytest.approx(expected)


def test_a_decision_survives_json_and_a_reused_array():
    agent, buffer = Agent(LinUCB(intercept=False), ["only"]), np.array([1.0, 0.0])
    first, second = agent.choose(buffer), agent.choose(buffer)
    buffer[:] = 0, 1
    agent.update(first, 3)
    agent.update(Decision(*json.loads(json.dumps(second, default=list))), 3)
    assert [agent.estimates(x)["estimate"][0] for x in ([1, 0], [0, 1])] == pytest.approx([2, 0])


@every_case
def test_arms_come_and_go(strategy, context):
    agent = Agent(strategy, ARMS, seed=0)
    serve(agent, context, range(40))
    before, late = agent.estimates(context(0)), agent.choose(context(0), ["a"])
    agent.remove_arm("a")
    agent.update(late, 1)
    agent.add_arm("d")
    after = agent.estimates(context(0))
    assert after["arm"].to_list() == ["b", "c", "d"]
    assert after[:2, :3].equals(before[1:, :3])
    assert after["rewards"][2] == 0
    assert after["probability"][2] > 0.05


def test_a_window_lets_go_of_a_removed_arm():
    agent = Agent(ActionValues(window=3), ARMS)
    for arm, reward in ("a", 1), ("c", 2), ("b", 3):
        agent.observe(arm, reward)
    agent.remove_arm("a")
    agent.observe("b", 5)
    assert agent.estimates()[:, 1:3].rows() == [(2, 4), (1, 2)]
    agent.observe("b", 7)
    assert agent.estimates()[:, 1:3].rows() == [(3, 5), (0, 0)]


def test_a_category_that_comes_late_is_as_if_declared():
    context = CASES["linear"][1]
    declared = Agent(LinUCB(), ARMS, features={"device": ["d2", "d1", "d0"], "age": float})
    growing = Agent(LinUCB(), ARMS)
    for agent in declared, growing:
        for n in range(30):
            agent.observe(ARMS[n // 10], np.sin(n), context(n))
    found, expected = (each.estimates(context(2))[:, 1:].to_numpy() for each in (growing, declared))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("case", "call", "message"),
    [
        ("ucb", lambda a, d: a.update(d, np.nan), "reward is nan"),
        ("ucb", lambda a, d: a.update(d, "1"), "reward is '1'"),
        ("ucb", lambda a, d: a.update(d, 10**400), "finite number"),
        ("ucb", lambda a, d: a.update(d, np.float16("inf")), "reward is inf"),
        ("bernoulli", lambda a, d: a.update(d, 2), "from 0 to 1"),
        ("ucb", lambda a, d: a.update(d._replace(arm="z"), 1), "no arm 'z'"),
        ("ucb", lambda a, d: a.update("a", 1), "use `observe`"),
        ("ucb", lambda a, d: a.update([d, d], [1, 1]), "Entry 1 .* twice"),
        ("ucb", lambda a, d: a.update([d, "x"], [1, 1]), "Entry 1 .* not the id"),
        ("ucb", lambda a, d: a.update([d], [1, 1]), "1 decisions and 2 rewards"),
        ("ucb", lambda a, d: a.observe("B", 1), "Did you mean 'b'"),
        ("ucb", lambda a, d: a.choose(among=["a", ["b"]]), "no arm"),
        ("ucb", lambda a, d: a.choose(among=[]), "at least one"),
        ("ucb", lambda a, d: a.choose(among="a"), "Give a list"),
        ("ucb", lambda a, d: a.choose("uk"), "reads none"),
        ("ucb", lambda a, d: a.add_arm("a"), "already"),
        ("ucb", lambda a, d: a.add_arm("d"), "4 arms cannot all have"),
        ("ucb", lambda a, d: a.remove_arm("z"), "no arm 'z'"),
        ("per context", lambda a, d: a.choose(), "context is None"),
        ("per context", lambda a, d: a.choose(0.5), "must be a name"),
        ("per context", lambda a, d: a.choose([1, 2]), "must be a name"),
        ("per context", lambda a, d: a.choose("new", ["z"]), "no arm 'z'"),
        ("per context", lambda a, d: a.observe("a", None, "new"), "reward is None"),
        ("linucb", lambda a, d: a.choose(np.ones(3)), r"shape \(3,\).* 2 features"),
        ("linucb", lambda a, d: a.choose(np.ones((2, 2))), r"shape \(2, 2\)"),
        ("linucb", lambda a, d: a.choose([1, np.inf]), "feature '1' is inf"),
        ("linucb", lambda a, d: a.choose([1, "2"]), "feature '1' is '2'"),
        ("linucb", lambda a, d: a.choose(), "context is None"),
        ("linear", lambda a, d: a.choose({"age": 1}), "lacks the feature 'device'"),
        ("linear", lambda a, d: a.choose({"ag": 1, "device": "x"}), "Did you mean 'age'"),
        ("linear", lambda a, d: a.choose({"age": np.nan, "device": "new"}), "'age' is nan"),
    ],
)
def test_an_error_changes_nothing(case, call, message, tmp_path):
    strategy, context = CASES[case]
    agent = Agent(strategy, ARMS, min_probability=0.3, log=(log := tmp_path / "log.csv"))
    serve(agent, context, range(5))
    decision = agent.choose(context(0))
    before = state_of(agent), log.read_bytes()
    with pytest.raises(bm.ModelError, match=message):
        call(agent, decision)
    assert (state_of(agent), log.read_bytes()) == before


def test_a_decision_takes_one_reward():
    agent = Agent(Gradient(), ARMS)
    agent.update(decision := agent.choose(), 1)
    with pytest.raises(bm.ModelError, match="has had its reward"):
        agent.update(decision, 1)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_threads_lose_nothing(tmp_path):
    agent = Agent(PerContext(ActionValues()), ARMS, log=tmp_path / "log.csv")

    def work(number):
        serve(agent, lambda n: n % 50, range(500))
        agent.observe("a", 1, f"thread {number}")
        bm.save(agent, tmp_path / "agent.npz")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert sum(agent.estimates(each)["rewards"].sum() for each in agent.contexts) == 8 * 501
    assert Counter(Counter(r["decision"] for r in rows_of(tmp_path / "log.csv")).values()) == {
        2: 4000
    }
    assert len(bm.load(tmp_path / "agent.npz").contexts) > 50


def test_the_log(tmp_path):
    path = tmp_path / "log.csv"
    agent = Agent(LinUCB(), ["=1+1", 'é,"x"', 3], log=path)
    first = agent.choose({"age": 0.1, "device": "@home"}, among=[3, "=1+1"])
    agent.update(agent.choose({"age": 2, "device": "tv"}, among=["=1+1"]), 0.5)
    rows = [list(row.values()) for row in rows_of(path)]
    assert path.read_text().startswith(
        "decision,action,reward,propensity,offered,context_age,context_device\n"
    )
    assert rows[0][:1] + rows[0][2:] == [first.id, "", "0.5", '["=1+1",3]', "0.1", "'@home"]
    assert rows[2] == [rows[1][0], "'=1+1", "0.5", "1.0", '["=1+1"]', "2.0", "tv"]

    path.write_bytes(path.read_bytes().rstrip())
    Agent(LinUCB(), ARMS, log=path).choose({"device": "pc", "age": 3})
    assert len({row["decision"] for row in rows_of(path)}) == 3
    assert rows_of(path)[3]["context_device"] == "pc"
    with pytest.raises(bm.ModelError, match="logs the context as"):
        Agent(Gradient(), ARMS, log=path).choose()
    path.write_text("name,price\n")
    with pytest.raises(bm.ModelError, match="not an agent's log"):
        Agent(Gradient(), ARMS, log=path)


@every_case
def test_saving_and_loading_changes_nothing(strategy, context, tmp_path):
    agent = Agent(strategy, ARMS, min_probability=0.01, seed=0)
    serve(agent, context, range(500))
    done, waiting = agent.choose(context(1)), agent.choose(context(2), ["b", "c"])
    agent.update(done, 1)
    bm.save(agent, tmp_path / "agent.npz")
    loaded = bm.load(tmp_path / "agent.npz")
    for each in agent, loaded:
        each.update(waiting.id, 1)
    assert loaded.strategy == strategy
    assert serve(loaded, context, range(500, 1000)) == serve(agent, context, range(500, 1000))
    with pytest.raises(bm.ModelError, match="has had its reward"):
        loaded.update(done, 1)


@every_case
def test_a_new_agent_can_be_saved(strategy, context, tmp_path):
    bm.save(agent := Agent(strategy, ARMS), tmp_path / "agent.npz")
    loaded = bm.load(tmp_path / "agent.npz")
    assert serve(loaded, context, range(9)) == serve(agent, context, range(9))


def test_a_record_that_kernels_could_not_trust_is_refused():
    record = agent_record(Agent(ActionValues(window=3), ARMS))
    record["knowledge"]["window"][0, 0, 0] = 3
    with pytest.raises(ValueError, match="window is impossible"):
        restore_agent(record)


SAVES_FOR_EVER = """
import sys, bellmark as bm
agent = bm.bandits.Agent(bm.bandits.ActionValues(window=200_000), 1)
for count in range(1, 10**6):
    agent.observe(0, count)
    bm.save(agent, sys.argv[1])
    print(count, flush=True)
"""


def test_a_process_killed_while_saving_leaves_the_last_good_state(tmp_path):
    command = [sys.executable, "-c", SAVES_FOR_EVER, str(tmp_path / "agent.npz")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        saved = int(process.stdout.readline())
        deadline = time.monotonic() + 30
        while not any(tmp_path.glob(".*.tmp")) and time.monotonic() < deadline:
            pass
        process.kill()
        saved = max([saved, *map(int, process.stdout)])
    _, count, mean = bm.load(tmp_path / "agent.npz").estimates().row(0)[:3]
    assert count in (saved, saved + 1)
    assert mean == (count + 1) / 2
