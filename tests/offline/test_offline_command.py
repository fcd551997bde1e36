import json
import shlex
from pathlib import Path

import polars as pl
import pytest
from running import run

import bellmark as bm

ROOT = Path(__file__).parents[2]
LOG = "offline examples/offers.csv --state customer --action offer --reward bought"
LINE = f"{LOG} examples/offers_policy.csv --reward-range 0 1"


@pytest.fixture(autouse=True)
def _in_root(monkeypatch):
    monkeypatch.chdir(ROOT)


def test_json_holds_the_ordinary_estimate_worked_by_hand():
    frame = pl.read_csv("examples/offers.csv")
    coupons = frame.filter(offer="coupon")
    result = json.loads(run(f"{LOG} coupon --method ordinary --format json").stdout)
    value = (coupons["bought"] / coupons["propensity"]).sum() / len(frame)
    assert result["target"]["value"] == pytest.approx(value)
    assert result["difference"] == pytest.approx(value - frame["bought"].mean())


def test_tables_and_plots(tmp_path):
    run(f"{LINE} --output {tmp_path}/out.parquet --plot {tmp_path}/out.png")
    assert pl.read_parquet(tmp_path / "out.parquet")["verdict"].to_list() == [None, None, "better"]
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert pl.read_csv(run(f"{LINE} --format csv").stdout.encode()).height == 3


def test_a_saved_policy_can_be_judged(tmp_path):
    for line in LOG, LOG.replace("--state customer", ""):
        printed = run(f"{line} --improve --save-policy {tmp_path}/policy.csv").stdout
        assert "Fitted to 2,400 decisions" in printed
        assert "policy.csv" in run(f"{line} {tmp_path}/policy.csv").stdout.splitlines()[0]


def test_names_stay_text_and_no_coverage_is_said(tmp_path):
    name = "$\\frac{$ _\x1b[31m"
    frame = pl.DataFrame({"action": ["a"] * 40, "reward": [0, 1] * 20, "propensity": 1, name: 0.7})
    frame.write_csv(path := tmp_path / "log.csv")
    printed = run(f"offline {path} {shlex.quote(name)} --plot {tmp_path}/out.svg").stdout
    assert printed.startswith("Cannot tell whether $\\frac{$ _\\x1b[31m is better")
    assert "will not tell" in printed
    assert "\x1b" not in printed


def test_a_plot_draws_the_interval_and_the_weights():
    frame = pl.DataFrame({"action": [0, 0, 1, 1], "reward": [0, 1, 1, 1], "propensity": 0.5})
    result = bm.offline.estimate(frame, {0: 0.75, 1: 0.25})
    values, weights = bm.plot(result).axes
    assert values.lines[0].get_xdata().tolist() == [result.lower, result.upper]
    assert weights.lines[0].get_ydata() == pytest.approx([3 / 8, 6 / 8, 7 / 8, 1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LOG, "Say what to judge"),
        (f"{LINE} --improve", "Say what to judge"),
        (f"{LINE} --holdout 0.5", "--holdout needs --improve"),
        (f"{LOG} --improve --method direct", "--method does not go with"),
        (f"{LINE} --output examples/offers.csv", "would be overwritten"),
        (f"{LOG} --improve --save-policy examples/offers.csv", "would be overwritten"),
        (f"{LINE} --unrewarded maybe", "Give a number, 'unknown' or 'drop'"),
        (f"{LOG} cupon", "Did you mean 'coupon'"),
        ("offline examples/offers.csv uniform", "line 1: there is no column 'action'"),
        ("offline nothing.csv uniform", "Cannot read nothing.csv"),
    ],
)
def test_bad_input(line, message):
    assert message in run(line, status=2).stderr
