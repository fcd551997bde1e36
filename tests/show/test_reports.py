"""`--report` and `report`, for every kind of result."""

import hashlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from launching import mpiexec
from running import run

import bellmark as bm
from bellmark.show.pages.rendering import templates

ROOT = Path(__file__).parents[2]
MACHINE = ROOT / "examples/machine.csv"
LOG = f"{ROOT}/examples/offers.csv --state customer --action offer --reward bought"
EXPERIMENT = """
world = "cliff"
discount = 0.9
steps = 200
runs = 3
[learners."<b>sarsa</b>"]
kind = "sarsa"
step_size = [0.1, 0.5]
"""


def command(line, monkeypatch, status=0):
    monkeypatch.setattr(sys, "argv", ["bellmark", *shlex.split(line)])
    return run(line, status)


@pytest.mark.parametrize(
    ("line", "plots", "rows", "seed"),
    [
        (f"solve {MACHINE} --average", 1, 4, None),
        ("solve gym:Taxi-v4 --discount 0.9", 2, 500, None),
        ("evaluate cliff uniform --discount 0.9", 1, 38, None),
        ("learn cliff --discount 0.9 --steps 500 --runs 3 --seed 7", 2, 60, "7"),
        ("learn random_walk --total --learner td --policy uniform --steps 500", 1, 20, "0"),
        (f"learn {MACHINE} --discount 0.9 --steps 50 --checkpoints 0", 0, 1, "0"),
        ("compare sweep.toml", 1, 120, "0"),
        ("bandit ucb gradient --steps 30 --runs 5 --seed 3", 1, 60, "3"),
        ("bandit ucb --steps 6000 --runs 1", 1, 2001, "0"),
        ("bandit ucb:c=1,2,4 --steps 30 --runs 5", 1, 3, "0"),
        (f"offline {LOG} coupon --seed 5", 1, 1000, "5"),
        (f"offline {LOG} --improve", 1, 3, "0"),
        (f"offline {LOG} --improve --holdout 0", 0, 3, "0"),
    ],
)
def test_a_page_says_what_the_terminal_says(line, plots, rows, seed, opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sweep.toml").write_text(EXPERIMENT)
    line += " --report 'the report.html'"
    printed = command(line, monkeypatch).stdout.splitlines()
    report = opened(tmp_path / "the report.html")
    assert report.answer == printed[0]
    facts = [re.split(" {2,}", fact)[1:] for fact in printed[1 : printed.index("")]]
    assert report.listed("header") == dict(facts)
    images = report.page.locator("img").all()
    assert [image.evaluate("image => image.naturalWidth > 0") for image in images] == [True] * plots
    assert report.status.endswith(f"of {rows:,}")
    settings = report.listed(".settings")
    assert settings["Command"] == f"bellmark {line}"
    assert settings.get("Seed") == seed
    assert run("--version").stdout.strip() in settings["Versions"].lower()

    example = report.sheet.locator(".hint").text_content().partition(": ")[2]
    report.search(example)
    assert report.status.startswith("Rows 1 to")


def test_each_input_has_its_digest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("world.py").write_text("import bellmark as bm\nmodel = bm.worlds.cliff()\n")
    Path("sweep.toml").write_text(EXPERIMENT.replace("cliff", "world.py:model"))
    command("compare sweep.toml --report report.html", monkeypatch)
    for name in "sweep.toml", "world.py":
        digest = hashlib.sha256(Path(name).read_bytes()).hexdigest()
        assert re.search(rf"{digest}  \S*{name}", Path("report.html").read_text("utf-8"))


def test_a_model_s_digest_follows_its_numbers(tmp_path):
    def digest(mdp):
        bm.report(mdp, tmp_path / "model.html")
        return re.search("start: ([0-9a-f]{64})", (tmp_path / "model.html").read_text("utf-8"))[1]

    mdp = bm.read(MACHINE)
    bm.write(mdp, tmp_path / "same.npz")
    assert digest(mdp) == digest(bm.read(tmp_path / "same.npz")) != digest(mdp.with_start("new"))


@pytest.mark.parametrize(
    "line",
    [
        "solve absent.csv --total",
        "evaluate absent.csv uniform --total",
        "learn absent.csv --total",
        "compare absent.toml",
        "bandit absent",
        "offline absent.csv uniform",
    ],
)
def test_a_bad_path_is_refused_before_anything_is_read(line, tmp_path):
    for name, fault in [("no/report.html", "no folder"), ("report.pdf", ".html"), ("", "a folder")]:
        refused = run(f"{line} --report {tmp_path / name}", 2)
        assert re.match(f"Error: Cannot write .*{fault}", refused.stderr)
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_overwritten(tmp_path):
    (tmp_path / "model.csv").write_bytes(MACHINE.read_bytes())
    (tmp_path / "link.html").symlink_to("model.csv")
    line = f"solve {tmp_path}/model.csv --average --report {tmp_path}/link.html"
    assert "is an input" in run(line, 2).stderr


def test_a_failure_while_writing_leaves_the_old_page(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setitem(templates.policies, "json.dumps_function", fail)
    with pytest.raises(bm.ModelError, match="No space"):
        bm.report(bm.solve(bm.read(MACHINE), bm.Discounted(0.9)), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_piped_model_and_a_closed_pipe_still_give_the_page(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    line = f"-m bellmark solve /dev/stdin --discount 0.95 --report {tmp_path}/report.html"
    subprocess.run(
        [sys.executable, *line.split()], input=MACHINE.read_bytes(), stdout=writer, check=True
    )
    os.close(writer)
    assert "Least expected cost: 241.969" in (tmp_path / "report.html").read_text("utf-8")


def test_ranks_refuse_it_with_one_message(tmp_path):
    line = f"-m bellmark solve {MACHINE} --discount 0.9 --report {tmp_path}/report.html"
    finished = mpiexec(2, *line.split())
    assert finished.returncode == 2
    assert finished.stderr.count("--report needs the whole model") == 1


def test_results_that_only_python_makes(opened, tmp_path):
    path, world = tmp_path / "report.html", bm.worlds.cliff()
    learners = {"on": bm.Sarsa(), "off": bm.QLearning()}
    runs = {name: bm.learn(world, each, bm.Total(), steps=100) for name, each in learners.items()}
    bm.report(runs, path)
    assert [*opened(path).listed("header")] == ["on", "off"]

    grid = {"step_size": [size / 50 for size in range(1, 46)]}
    sweep = bm.compare(world, [bm.Sarsa()], bm.Discounted(0.9), grid=grid, steps=100, runs=2)
    bm.report(sweep, path)
    assert opened(path).page.get_by_role("status").first.text_content() == "Rows 1 to 45 of 45"

    contexts = bm.bandits.Gaussian([[0, 1]] * 45)
    bm.report(bm.bandits.simulate(contexts, bm.bandits.Gradient(), steps=50, runs=2), path)
    assert opened(path).page.get_by_role("status").first.text_content() == "Rows 1 to 45 of 45"

    log = bm.offline.read_log(LOG.split()[0], action="offer", reward="bought")
    estimate = bm.offline.estimate(log, "coupon")
    bm.report(estimate, path)
    report = opened(path)
    assert f": {estimate.value:.3g} (" in report.answer
    heaviest = [estimate.weights[int(number) - 1] for number in report.column("decision")]
    assert heaviest == [estimate.weights.max()] * 20


@pytest.mark.parametrize("thing", [3, {}, {"a": 1}])
def test_what_has_no_report(thing, tmp_path):
    with pytest.raises(bm.ModelError, match="no report of this"):
        bm.report(thing, tmp_path / "report.html")
