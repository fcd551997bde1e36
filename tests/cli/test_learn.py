"""`bellmark learn`, and the plots and arrows of the other commands."""

import json
import signal
import subprocess
import sys
import time

import pytest
from running import run

import bellmark as bm

WALK = """
import bellmark as bm
walk = bm.Simulator(lambda rng: 0, lambda s, a, rng: (s + a, -1.0, s + a == 3), [0, 1])
def line(state):
    return 1, state
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "walk.py").write_text(WALK)
    return tmp_path


def rows(line):
    return json.loads(run(f"learn {line} --format json").stdout)


@pytest.mark.parametrize(
    ("options", "learner"),
    [
        ("", bm.QLearning()),
        (
            "--learner sarsa --n 3 --epsilon linear:1,0.1,500 --step-size 0.5",
            bm.Sarsa(n=3, explore=bm.EpsilonGreedy(bm.Linear(1, 0.1, 500)), step_size=0.5),
        ),
        ("--learner monte-carlo --every-visit", bm.MonteCarlo(first_visit=False)),
        ("--approximator tiles:4,3", bm.QLearning(approximator=bm.Tiles(tilings=4, tiles=3))),
        (
            "--learner reinforce --no-baseline --entropy 0.1",
            bm.Reinforce(baseline=False, entropy=0.1),
        ),
        (
            "--learner ppo --approximator network:8 --rollout 100 --epochs 2",
            bm.PPO(approximator=bm.Network([8]), rollout=100, epochs=2),
        ),
    ],
)
@pytest.mark.long
def test_the_command_gives_what_the_library_does(options, learner):
    settings = {"steps": 2000, "runs": 2, "seed": 3, "episode_limit": 50}
    expected = bm.learn(bm.worlds.cliff(), learner, bm.Discounted(0.9), **settings).to_frame()
    line = "cliff --discount 0.9 --steps 2e3 --runs 2 --seed 3 --episode-limit 50"
    assert rows(f"{line} {options}") == expected.to_dicts()


def test_the_answer_comes_first_and_a_grid_gets_arrows():
    lines = run("learn cliff --total --runs 3").stdout.splitlines()
    assert lines[0] == "Gap to the optimum: 0 (95% interval 0 to 0, 3 runs)"
    assert lines[1].split()[:2] == ["Optimum", "-13"]
    assert lines[-3].split() == ["→"] * 11 + ["↓"]
    assert run("solve cliff --total --arrows").stdout.splitlines()[-3] == lines[-3]


@pytest.mark.parametrize(
    ("world", "settings"),
    [
        ("", "gym:FrozenLake-v1"),
        ("walk.py:walk", "walk.py:walk"),
        ("walk.py:walk --features walk.py:line", "walk.py:walk --features walk.py:line"),
        ("cart_pole", "cart_pole --learner ppo"),
    ],
)
@pytest.mark.long
def test_a_saved_run_goes_on(world, settings):
    run(f"learn {settings} --discount 0.9 --steps 600 --checkpoints 1 --save run.npz")
    resumed = rows(f"{world} --resume run.npz --steps 600 --checkpoints 1 --save run.npz")
    assert resumed == rows(f"{settings} --discount 0.9 --steps 1200 --checkpoints 2")


def test_a_written_policy_can_be_evaluated():
    run("learn cliff --total --write-policy policy.csv")
    assert run("evaluate cliff policy.csv --total").stdout.splitlines()[0].endswith(" -13")


def test_an_environment_with_no_model_is_played_live(folder):
    result = run("learn gym:Blackjack-v1 --total --episodes 300 --write-policy policy.csv")
    assert "played live" in result.stderr
    assert (folder / "policy.csv").read_text().startswith("state,action")


@pytest.mark.parametrize(
    "line",
    ["learn cliff --total --runs 2 --steps 900", "solve cliff --total", "solve gambler --total"],
)
def test_plots(line, folder):
    run(f"{line} --plot out.png")
    assert (folder / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn cliff", "Give a criterion"),
        ("learn cliff --total --learner sarsaa", "Did you mean 'sarsa'"),
        ("learn cliff --total --clip 0.1", "q-learning has no setting --clip"),
        ("learn cliff --total --epsilon 0.1 --ucb 2", "different ways to explore"),
        ("learn cliff --total --step-size fast", "--step-size is 'fast'"),
        ("learn cliff --total --approximator network:big", "--approximator is 'network:big'"),
        ("learn cliff --total --features walk.py:nothing", "no function 'nothing'"),
        ("learn cliff --total --plot out.doc", "out.doc"),
        ("learn cliff --total --resume walk.py", "Leave out --total"),
        ("learn --resume walk.py", "is damaged, or is not a saved run"),
        ("learn cart_pole --total", "states are continuous"),
        ("learn cart_pole --total --learner ppo --write-policy p.csv", "Write it as .npz"),
        ("learn gym:Pendulum-v1 --total --learner ppo", "actions are continuous"),
        ("solve cart_pole --total", "is a simulator"),
        ("solve gambler --total --arrows", "needs a grid"),
    ],
)
def test_bad_input_gets_one_message(line, message):
    assert message in " ".join(run(line, status=2).stderr.split())


def test_ctrl_c_saves_what_was_learned(folder):
    (folder / "slow.py").write_text(WALK.replace("rng: 0", "rng: open('began', 'w').close() or 0"))
    line = "learn slow.py:walk --total --steps 1e12 --save run.npz"
    process = subprocess.Popen(
        [sys.executable, "-m", "bellmark", *line.split()], stdout=subprocess.PIPE
    )
    # A few resets only look at the simulator. Learning has begun once they keep coming.
    for _ in range(20):
        while not (folder / "began").exists():
            assert process.poll() is None
            time.sleep(0.01)
        (folder / "began").unlink()
    process.send_signal(signal.SIGINT)
    assert b"stopped early" in process.communicate()[0]
    assert process.returncode == 130
    assert rows("walk.py:walk --resume run.npz --steps 20")[-1]["step"] > 40
