"""A sweep gives what `learn` and `simulate` do, on every executor, and never a stale result."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import distributed
import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from running import run
from scipy import stats

import bellmark as bm
from bellmark.bandits import ActionValues, PerContext
from bellmark.experiments.digests import Digester, at_rest

WORLD, CRITERION = bm.worlds.cliff(slip=0.1), bm.Discounted(0.9)
LEARNERS = {"q": bm.QLearning(), "sarsa": bm.Sarsa()}
GRID = {"epsilon": [0.05, 0.3]}
BUDGET = {"steps": 3000, "runs": 5, "checkpoints": 3, "seed": 2}
EXPERIMENT = """
world = "cliff:slip=0.1"
discount = 0.9
steps = 3000
runs = 5
checkpoints = 3
seed = 2

[learners.q]
kind = "q-learning"
epsilon = [0.05, 0.3]

[learners.sarsa]
epsilon = [0.05, 0.3]
"""


def compare(**changes):
    given = {"world": WORLD, "contenders": LEARNERS, "criterion": CRITERION, "grid": GRID}
    return bm.compare(**given | BUDGET | changes)


@pytest.fixture(scope="module")
def sweep():
    return compare()


def test_each_variant_is_what_learn_gives(sweep):
    alone = bm.learn(WORLD, bm.Sarsa(explore=bm.EpsilonGreedy(0.3)), CRITERION, **BUDGET)
    rows = sweep.to_frame().filter(name="sarsa", epsilon=0.3).drop("name", "epsilon")
    assert rows.equals(alone.to_frame())


def test_intervals_and_paired_differences_are_students(sweep):
    returns, summary = (
        np.nanmean(sweep.figures["return"], axis=2),
        sweep.summary("return", over="mean"),
    )
    own = stats.ttest_1samp(returns, 0, axis=1).confidence_interval()
    assert_allclose(summary.select("lower", "upper").to_numpy().T, own)
    paired = stats.ttest_rel(returns[[0, 2, 3]], returns[1], axis=1).confidence_interval()
    changes = sweep.differences("q, epsilon=0.3", "return", over="mean")
    assert_allclose(changes.select("lower", "upper").to_numpy().T, paired)
    assert changes["verdict"][0] == "better"


def test_bandit_strategies():
    problem, strategy = bm.bandits.ScreenColour(), PerContext(ActionValues(bm.UCB()))
    found = bm.compare(problem, [strategy], grid={"c": [2, 0.5]}, steps=200, runs=600)
    alone = bm.bandits.simulate(problem, strategy, steps=200, runs=600)
    assert_array_equal(found.by_run()[0], alone.by_run("total_regret"))
    assert found.differences()["verdict"].to_list() == ["better"]


def test_a_run_that_diverges_counts_as_the_worst_and_stops_nothing():
    learner = bm.Sarsa(trace_decay=1.0, traces="accumulating")
    grid, world = {"step_size": [0.0, 1.0]}, bm.worlds.maze(rows=7, columns=7, slip=0.2)
    found = bm.compare(world, [learner], bm.Total(), grid=grid, steps=300_000, runs=2)
    assert found.diverged.tolist() == [[False, False], [True, True]]
    assert found.summary()["mean"][1] == np.inf
    assert found.to_frame().filter("diverged")["run"].to_list() == [0, 1]


def test_a_sweep_in_which_all_diverge_is_still_shown(tmp_path):
    learner = bm.Sarsa(trace_decay=1.0, traces="accumulating", step_size=1)
    world = bm.worlds.maze(rows=7, columns=7, slip=0.2)
    found = bm.compare(world, [learner], bm.Total(), steps=300_000, runs=2)
    assert found.by_checkpoint().shape == (1, 2, 20)
    bm.report(found, tmp_path / "page.html")
    assert "Every run diverged" in (tmp_path / "page.html").read_text()


def test_a_fault_in_the_last_variant_shows_before_the_first_run():
    last, shares = bm.OffPolicyMonteCarlo(behaviour=lambda state: "fly"), []
    with pytest.raises(bm.ModelError, match="fly"):
        compare(contenders=[bm.Sarsa(), last], grid=None, progress=shares.append)
    assert not shares


def test_code_that_processes_cannot_be_sent():
    world = bm.Simulator(lambda _: 0, lambda s, a, _: (s, a, True), [0, 1])
    with ProcessPoolExecutor(1) as pool, pytest.raises(bm.ModelError, match="top level"):
        compare(world=world, executor=pool)


def test_ctrl_c_stops_a_sweep_in_the_middle_of_its_runs(tmp_path):
    script = (
        "import os, signal, threading\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "import polars, bellmark as bm\n"
        "given = bm.worlds.cliff(slip=0.1), [bm.Sarsa()], bm.Discounted(0.9)\n"
        "bm.compare(*given, steps=10, runs=2)\n"
        "threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()\n"
        f"bm.compare(*given, steps=10**13, results={str(tmp_path)!r})"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300)
    assert ended.stderr.splitlines()[-1] == b"KeyboardInterrupt"
    assert not [*tmp_path.iterdir()]


def test_processes_give_the_same_numbers(sweep):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert compare(executor=pool).to_frame().equals(sweep.to_frame())


@pytest.mark.long
def test_dask_gives_the_same_numbers_though_a_worker_is_killed(sweep, tmp_path):
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        alive, killed = client.run(os.getpid), []

        def kill_one(share):
            if share >= 0.1 and not killed:
                killed.append(alive.popitem()[1])
                os.kill(killed[0], signal.SIGKILL)

        with distributed.get_task_stream(client) as tasks:
            bm.compare(WORLD, [bm.Sarsa()], bm.Total(), steps=9, runs=4, executor=client)
        used = [task["worker"] for task in tasks.data if "do_piece" in task["key"]]
        assert len(set(used)) == 2
        long = {"runs": 20, "steps": 1_000_000}
        frame = compare(executor=client, progress=kill_one, **long).to_frame()
        assert killed
        assert frame.equals(compare(**long).to_frame())
        (path := tmp_path / "e.toml").write_text(EXPERIMENT)
        printed = run(f"compare {path} --scheduler {cluster.scheduler_address} --format json")
    assert json.loads(printed.stdout) == sweep.to_frame().to_dicts()


def test_dask_takes_a_model_file_s_code_and_its_failures_are_messages(tmp_path, monkeypatch):
    (tmp_path / "walk.py").write_text(
        "import bellmark as bm\n"
        "def step(state, action, rng): return action, rng.normal() + action, rng.random() < 0.1\n"
        "def start(rng): return 0\n"
        "world = bm.Simulator(start, step, [0, 1])\n"
    )
    (path := tmp_path / "e.toml").write_text(EXPERIMENT.replace("cliff:slip=0.1", "walk.py:world"))
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        line = f"compare {path} --format json"
        assert run(f"{line} --scheduler {cluster.scheduler_address}").stdout == run(line).stdout
        with monkeypatch.context() as changed:
            changed.setattr("bellmark.experiments.executors.source_digest", lambda _: "newer")
            with pytest.raises(bm.ModelError, match="another Bellmark"):
                compare(executor=client)
        with pytest.raises(bm.BellmarkError, match="Dask gave up"):
            compare(executor=client, steps=1_000_000, progress=lambda _: cluster.close())


def test_stored_runs_are_reused_only_where_nothing_changed(sweep, tmp_path):
    assert compare(results=tmp_path, runs=3).reused == 0
    next(tmp_path.iterdir()).write_bytes(b"PK damaged")
    again = compare(results=tmp_path)
    assert again.reused == 11
    assert again.to_frame().equals(sweep.to_frame())
    assert compare(results=tmp_path, grid={"epsilon": [0.3, 0.4]}).reused == 10
    for change in [
        {"world": bm.worlds.cliff(slip=0.1000001)},
        {"world": WORLD.with_start((0, 0))},
        {"criterion": bm.Discounted(0.91)},
        {"contenders": {"q": bm.QLearning(initial=1)}},
        {"minimize": True},
        *({key: 4} for key in ("steps", "checkpoints", "seed", "episode_limit")),
    ]:
        assert compare(results=tmp_path, runs=1, **change).reused == 0


def test_a_users_code_needs_a_version_and_a_change_that_shows_is_caught(tmp_path):
    def reused(pay, **version):
        world = bm.Simulator(lambda _: 0, lambda s, a, _: (s, a * pay, True), [0, 1])
        return compare(world=world, results=tmp_path, steps=50, **version).reused

    with pytest.raises(bm.ModelError, match="Give a version"):
        reused(1)
    tries = (1, "a"), (1, "a"), (2, "a"), (1, "b")
    assert [reused(pay, version=version) for pay, version in tries] == [0, 20, 0, 0]


@dataclass(frozen=True)
class Cell:
    place: int


def ring(pay):
    return bm.from_function(
        lambda cell: [(move, Cell((cell.place + move) % 3), 1, pay * move) for move in (0, 1)],
        Cell(0),
    )


@dataclass(frozen=True, repr=False)
class OwnTestbed(bm.bandits.Testbed):
    pass


class Counter:
    """It pays only after more steps than a sample of episodes takes."""

    def __init__(self, pay):
        self.pay, self.itself = pay, self

    def step(self, state, action, rng):
        return state + 1, self.pay * (state > 150), False


def leaning(share, state):
    return dict(zip(WORLD.actions(state), [1 - 3 * share, share, share, share], strict=True))


def behaving(behaviour):
    return {"contenders": [bm.OffPolicyMonteCarlo(behaviour=behaviour)], "version": "1"}


def lake(limit):
    env = gymnasium.make("FrozenLake-v1", max_episode_steps=limit)
    env.reset()
    return {"world": gymnasium.wrappers.RecordEpisodeStatistics(env), "version": "1"}


@pytest.mark.parametrize(
    "changes",
    [
        lambda n: {"world": ring(n)},
        lambda n: behaving(lambda state: leaning(n / 10, state)),
        lambda n: behaving(partial(leaning, n / 10)),
        lambda n: behaving([lambda s: leaning(0.1, s), lambda s: leaning(0.2, s)][n - 1]),
        lambda n: lake(150 * n),
        lambda n: {"world": bm.Simulator(lambda _: 0, Counter(n).step, [0]), "version": "1"},
        lambda n: {
            "world": OwnTestbed(arms=2 * n),
            "contenders": [ActionValues()],
            "criterion": None,
            "version": "1",
        },
    ],
    ids=["objects as states", "closure", "partial", "lambdas", "limit", "attribute", "subclass"],
)
def test_a_setting_within_a_users_object_is_never_stale(changes, tmp_path):
    small = {"results": tmp_path, "steps": 20, "runs": 1, "grid": None}
    small |= {"contenders": [bm.Sarsa()]}
    assert [compare(**small | changes(n)).reused for n in (1, 2, 1)] == [0, 0, 1]


def test_a_vector_environment_has_one_digest():
    worlds = (gymnasium.make_vec("FrozenLake-v1", lanes, "sync") for lanes in (2, 2, 3))
    first, same, other = (Digester().encode(at_rest(world)) for world in worlds)
    assert first == same != other


def test_a_learner_s_files_are_inputs(tmp_path):
    (policy := tmp_path / "policy.csv").write_text(
        run("solve cliff:slip=0.1 --discount 0.9 --format csv").stdout
    )
    text = EXPERIMENT + '[learners.off-policy-monte-carlo]\nbehaviour = "policy.csv"'
    (tmp_path / "e.toml").write_text(text)
    before = policy.read_bytes()
    assert "input" in run(f"compare {tmp_path}/e.toml -o {policy}", status=2).stderr
    assert policy.read_bytes() == before


@pytest.mark.long
def test_a_killed_sweep_repeats_and_loses_nothing(tmp_path):
    (path := tmp_path / "e.toml").write_text(EXPERIMENT.replace("steps = 3000", "steps = 5e6"))
    folder = tmp_path / "results"
    line = f"compare {path} --results {folder} --format json"
    process = subprocess.Popen([sys.executable, "-m", "bellmark", *line.split()])
    while len(list(folder.glob("*.npz"))) < 3:
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    kept = {file: file.stat().st_mtime_ns for file in folder.glob("*.npz")}
    assert len(kept) < 20
    assert json.loads(run(line).stdout) == compare(steps=5e6).to_frame().to_dicts()
    assert kept == {file: file.stat().st_mtime_ns for file in kept}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_with_a_model_beside_it(encoding, tmp_path):
    bm.write(WORLD, tmp_path / "model.npz")
    text = EXPERIMENT.replace("cliff:slip=0.1", "model.npz").replace("\n", "\r\n")
    (tmp_path / "e.toml").write_bytes(text.encode(encoding))
    assert run(f"compare {tmp_path}/e.toml").stdout.startswith("Least gap to the optimum")


def test_the_example_and_a_bandit_file_are_plotted(tmp_path):
    (bandits := tmp_path / "b.toml").write_text(
        'problem = "testbed"\nsteps = 50\n[strategies.ucb]\nc = [1, 2]\n[strategies.thompson]'
    )
    for path in Path(__file__).parents[2] / "examples/cliff.toml", bandits:
        rows = run(f"compare {path} --summary --format csv --plot {tmp_path}/p.png").stdout
        assert len(rows.splitlines()) == (4 if path is bandits else 5)
        assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("discount", "discuont", "no key 'discuont' here. Did you mean 'discount'"),
        (
            "kind",
            "stepsize = 1\nkind",
            "[learners.q]: There is no key 'stepsize' here. Did you mean 'step_size'",
        ),
        ("kind", "runs = 3\nkind", "belongs at the top"),
        ("learners.sarsa", "learners.sarsaa", "Did you mean 'sarsa'"),
        ("runs = 5", 'runs = "5"', "runs is '5'. Give a number"),
        ("runs = 5", "runs = 5 5", "line 5"),
        ("discount = 0.9", "", "no criterion"),
        ("steps = 3000", "", "one budget"),
        ("[0.05, 0.3]", "[0.05, 3]", "epsilon is 3"),
        ("[0.05, 0.3]", "[]", "at least one"),
        ("cliff:slip=0.1", "clif", "Did you mean 'cliff'"),
    ],
)
def test_a_fault_in_the_file(old, new, message, tmp_path):
    (tmp_path / "e.toml").write_text(EXPERIMENT.replace(old, new))
    assert message in run(f"compare {tmp_path}/e.toml", status=2).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"epsilom": [1]}}, "Did you mean 'epsilon'"),
        ({"grid": {"traces": {"replacing", "accumulating"}}}, "Give a list"),
        ({"grid": [("epsilon", [0.1])]}, "Give {setting: values}"),
        ({"grid": {"epsilon": 0.1}}, "Give a list"),
        ({"contenders": [bm.Sarsa(), bm.Sarsa(n=2)]}, "one name"),
        ({"contenders": [bm.Sarsa]}, "such as Sarsa"),
        ({"contenders": [ActionValues()]}, "a bandit problem"),
        ({"criterion": None}, "criterion is None"),
        ({"executor": 4}, "executor is 4"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(bm.ModelError, match=message):
        compare(**changes)


def test_variants_can_be_judged_by_another_figure(sweep, tmp_path):
    (path := tmp_path / "e.toml").write_text(EXPERIMENT)
    printed = run(f"compare {path} --figure return --plot {tmp_path / 'e.png'}").stdout
    best = sweep.figures["return"][:, :, -1].mean(axis=1).max()
    assert printed.startswith(f"Greatest episode return while learning: {best:.4g}")
    assert "Did you mean 'return'?" in run(f"compare {path} --figure retrun", 2).stderr
    assert "no figure 'gain'" in run(f"compare {path} --figure gain", 2).stderr
