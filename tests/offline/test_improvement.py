import itertools

import numpy as np
import polars as pl
import pytest
from simulated_logs import icu_sepsis, simulated

import bellmark as bm

improve, fit_model = bm.offline.improve, bm.offline.fit_model


def machine_log(episodes, limit=20):
    mdp = bm.read("examples/machine.csv")
    return mdp, simulated(mdp, bm.Policy.uniform(mdp), episodes, np.random.default_rng(0), limit)


@pytest.fixture(autouse=True)
def _in_root(monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)


def test_a_model_is_fitted_by_counting():
    rows = [
        (0, "s", "go", 1, "t", False),
        (0, "t", "stop", 4, "end", True),
        (1, "s", "go", 3, "t", False),
        (2, "s", "go", 0, "s", False),
        (2, "s", "go", 9, "never seen", False),
        (3, "t", "stop", 6, "end", True),
    ]
    titles = ["episode", "state", "action", "cost", "next_state", "terminated"]
    mdp = fit_model(pl.DataFrame(rows, titles, orient="row").with_columns(propensity=1))
    assert (mdp.states, mdp.minimize, mdp.start.tolist()) == (["s", "t"], True, [0.75, 0.25])
    assert mdp.outcomes("s", "go") == [("s", 1 / 3, 0, False), ("t", 2 / 3, 2, False)]
    assert bm.solve(mdp, bm.Total()).values == pytest.approx([7, 5])


def test_a_long_log_gives_back_the_model_and_its_optimum():
    mdp, frame = machine_log(5_000)
    criterion = bm.Discounted(0.7)
    optimum = bm.solve(mdp, criterion)
    assert bm.solve(fit_model(frame), criterion).start_value == pytest.approx(
        optimum.start_value, rel=0.03
    )
    better = improve(frame, criterion)
    assert dict(better.on(mdp)) == dict(optimum.policy)


@pytest.mark.parametrize("steps", [1, 3])
def test_under_a_horizon_the_policy_depends_on_the_step(steps):
    mdp, frame = machine_log(20_000, limit=3)
    criterion = bm.Horizon(steps)
    better = improve(frame, criterion, reward_range=(0, 200))
    gain = bm.evaluate(mdp, better.on(mdp), criterion).start_value
    assert gain == pytest.approx(bm.solve(mdp, criterion).start_value)
    gain -= bm.evaluate(mdp, bm.Policy.uniform(mdp), criterion).start_value
    assert better.comparison.lower < gain < better.comparison.upper
    assert better.comparison.verdict == "better"


def test_it_is_the_best_of_the_policies_that_leave_thin_pairs_alone():
    rng, criterion = np.random.default_rng(0), bm.Discounted(0.9)
    P, R = rng.dirichlet(np.ones(3), (3, 4)), rng.random((3, 4))
    mdp = bm.from_arrays(P, R, layout="state_first")
    logging = np.array([0.45, 0.3, 0.2, 0.05])
    frame = simulated(mdp, bm.Policy(mdp, np.tile(logging, (3, 1))), 30, rng, 20)
    better = improve(frame, criterion, holdout=0)
    assert (better.visits.reshape(3, 4) >= 20).tolist() == [[True, True, True, False]] * 3
    tables = [
        0.95 * np.eye(4)[list(picks)] + [0, 0, 0, 0.05]
        for picks in itertools.product(range(3), repeat=3)
    ]
    best = max(tables, key=lambda table: bm.evaluate(better.model, table, criterion).start_value)
    assert better.policy.weights == pytest.approx(best.ravel())
    assert better.comparison is None


def test_thin_data_change_nothing():
    better = improve(machine_log(5)[1], bm.Discounted(0.9), min_visits=1_000)
    assert better.changed == ()
    assert better.comparison.difference == pytest.approx(0)


def test_a_thin_state_keeps_the_propensities_that_were_logged():
    mdp = bm.from_arrays(np.full((2, 3, 2), 0.5), np.zeros((2, 3)), layout="state_first")
    columns = {"state": [0, 1, 1, 1, 1], "action": [0, 1, 1, 1, 2], "reward": [1, 0, 1, 0, 1]}
    frame = pl.DataFrame(columns | {"propensity": [0.2, 0.5, 0.5, 0.5, 0.5]})
    policy = improve(frame, holdout=0).on(mdp)
    assert policy.weights == pytest.approx([0.2, 0.6, 0.2, 0, 0.5, 0.5])


def test_noise_that_was_fitted_is_not_judged_better():
    rng = np.random.default_rng(0)
    columns = {"state": rng.integers(200, size=8_000), "action": rng.integers(4, size=8_000)}
    frame = pl.DataFrame(columns | {"reward": rng.integers(2, size=8_000), "propensity": 0.25})
    better = improve(frame, min_visits=1)
    assert bm.offline.compare(frame, better).verdict == "better"
    assert better.comparison.verdict == "cannot tell"
    assert (better.fitted_episodes, better.comparison.target.episodes) == (6_400, 1_600)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "--discount"), ({"holdout": 1}, "holdout is 1"), ({"min_visits": -1}, "min_visits")],
)
def test_faults(options, message):
    with pytest.raises(bm.ModelError, match=message):
        improve(machine_log(50)[1], **options)


@pytest.mark.usefixtures("reference")
@pytest.mark.parametrize(("episodes", "least"), [(100, -0.002), (1_000, -0.002), (100_000, 0.03)])
def test_icu_sepsis(episodes, least):
    mdp, clinicians = icu_sepsis()
    better = improve(simulated(mdp, clinicians, episodes, np.random.default_rng(1)))
    gain = bm.evaluate(mdp, better.on(mdp), bm.Total()).start_value - 0.7818448903
    assert gain >= least
    assert better.comparison.lower <= gain <= better.comparison.upper


def test_a_log_with_a_context_and_no_state_says_how_to_use_it(tmp_path):
    rng = np.random.default_rng(0)
    device, action = rng.choice(["phone", "desk"], 2000), rng.choice(["a", "b"], 2000)
    reward = (device == "phone") == (action == "a")
    log = pl.DataFrame({"context_device": device, "action": action, "reward": reward})
    log = log.with_columns(propensity=0.5)
    rule = {"phone": "a", "desk": "b"}
    assert "such as 'context_device'" in improve(log).comparison.notes[-1]
    with pytest.raises(bm.ModelError, match="such as 'context_device'"):
        bm.offline.estimate(log, rule)

    by_device = bm.offline.read_log(log, state="context_device")
    assert dict(improve(by_device).policy) == rule
    (tmp_path / "rule.csv").write_text("device,action\nphone,a\ndesk,b\n")
    with pytest.raises(bm.ModelError, match="neither a 'state' nor a 'probability' column"):
        bm.offline.estimate(by_device, tmp_path / "rule.csv")
    (tmp_path / "rule.csv").write_text("device,action,probability\nphone,a,1\ndesk,b,1\n")
    with pytest.raises(bm.ModelError, match="sum to 2, and it has no 'state' column"):
        bm.offline.estimate(by_device, tmp_path / "rule.csv")
