"""What each figure draws, against the numbers and the claims of the book."""

import ast
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from running import run

import bellmark as bm
from bellmark.figures import ALL

pytestmark = pytest.mark.long

BOOK = json.loads((Path(__file__).parents[1] / "cases" / "textbook.json").read_text())


def lines(figure, panel=0):
    return {line.get_label(): np.array(line.get_ydata()) for line in figure.axes[panel].lines}


def late(line, count=100):
    return line[-count:].mean()


def written(axes):
    return [float(text.get_text()) for text in axes.texts]


def test_2_2_exploring_beats_greed_and_nothing_beats_the_best_arm():
    rewards, best = lines(figure := ALL["2.2"]()), lines(figure, 1)
    assert rewards["always the best arm"][0] == pytest.approx(1.53875, abs=1e-4)
    assert late(rewards["epsilon 0"]) == pytest.approx(1.03, abs=0.05)
    assert late(best["epsilon 0.1"]) == pytest.approx(80, abs=3)
    assert late(best["epsilon 0"]) == pytest.approx(35, abs=4)


def test_2_3_and_2_4_have_their_spike_at_step_11():
    assert lines(ALL["2.3"]())["greedy, from 5"][:20].argmax() == 10
    rewards = lines(ALL["2.4"]())
    assert rewards["UCB, c = 2"][:13].argmax() == 10
    assert late(rewards["UCB, c = 2"]) > late(rewards["epsilon 0.1"]) + 0.05


def test_2_5_a_baseline_helps():
    best = [late(line) for line in lines(ALL["2.5"]()).values()]
    np.testing.assert_allclose(best, [84, 71, 48, 28], atol=4)


def test_2_6_ucb_peaks_highest():
    peaks = {name: line.max() for name, line in lines(ALL["2.6"](runs=300)).items()}
    assert sorted(peaks, key=peaks.get)[::3] == ["epsilon-greedy (epsilon)", "UCB (c)"]


@pytest.mark.parametrize(("name", "panel"), [("3.2", 0), ("3.5", 0), ("4.1", 4)])
def test_the_grids_hold_the_books_values(name, panel):
    shown = written(ALL[name]().axes[panel])
    np.testing.assert_allclose(shown, np.ravel(BOOK[f"fig{name}"]), atol=0.0501)


def test_4_1_after_three_sweeps():
    assert written(ALL["4.1"]().axes[2])[:8] == [0, -2.4, -2.9, -3, -2.4, -2.9, -3, -2.9]


def test_4_2_the_fifth_policy_is_optimal():
    panels = ALL["4.2"]().axes
    np.testing.assert_array_equal(panels[4].images[0].get_array(), BOOK["jack_policy"])
    np.testing.assert_allclose(panels[5].images[0].get_array(), BOOK["jack_V"], rtol=1e-5)
    assert len(panels[5].images) == 1


def test_4_3_stakes_all_at_50_but_1_at_51():
    figure = ALL["4.3"]()
    np.testing.assert_allclose(lines(figure)["exact"], BOOK["gambler_0.4"][1:100], atol=1e-8)
    assert [bar.get_height() for bar in figure.axes[1].patches][49:51] == [50, 1]


def test_5_1_has_both_hands_at_both_budgets_and_exactly():
    surfaces = [axes.collections[0].get_array() for axes in ALL["5.1"]().axes]
    for early, later, exact in surfaces[:3], surfaces[3:]:
        assert np.abs(later - exact).max() < 0.06 < np.abs(early - exact).max()


def test_5_2_learns_the_books_boundary():
    panel = ALL["5.2"](episodes=3_000_000).axes[2]
    boundary = panel.patches[0].get_data().values
    np.testing.assert_array_equal(boundary - 0.5, [16, 12, 12, 11, 11, 11, 16, 16, 16, 16])
    hits = panel.collections[0].get_array().reshape(10, 10)
    assert (hits != (np.arange(12, 22)[:, None] < boundary)).sum() <= 4


def test_5_3_weighting_helps_at_first():
    errors = lines(figure := ALL["5.3"]())
    assert "-0.2772" in figure.axes[0].get_ylabel()
    assert errors["ordinary"][0] > 4 * errors["weighted"][0]
    assert max(errors["ordinary"][-1], errors["weighted"][-1]) < 0.005


def test_5_4_has_not_settled_at_1():
    *runs, exact = lines(ALL["5.4"](episodes=100_000)).values()
    assert exact[0] == pytest.approx(1)
    lowest, middle, highest = np.percentile([run[-1] for run in runs], [0, 50, 100])
    assert middle == pytest.approx(1, abs=0.25)
    assert highest - lowest > 0.3


def test_on_the_random_walk_td_beats_monte_carlo():
    errors = lines(figure := ALL["random-walk"](), 1)
    np.testing.assert_allclose(lines(figure)["exact"], np.arange(1, 6) / 6, rtol=1e-5)
    assert errors["TD 0.05"][-1] == pytest.approx(0.036, abs=0.006)
    assert min(line[-1] for name, line in errors.items() if "MC" in name) > 0.07


def test_windy_finishes_about_170_episodes():
    found = lines(ALL["windy"]())
    assert "best pace: 15 steps each" in found
    assert found["Sarsa"][-1] == pytest.approx(170, abs=20)


def test_6_4_q_learning_earns_what_the_edge_is_worth():
    returns = lines(ALL["6.4"]())
    assert late(returns["QLearning"]) == pytest.approx(returns["the edge, exactly"][0], abs=2)
    assert -30 < late(returns["Sarsa"]) < returns["the best epsilon-greedy path, exactly"][0]


def test_6_3_expected_sarsa_is_best_at_every_step_size():
    means = lines(ALL["6.3"](interim_runs=64, asymptotic_runs=1))
    for episodes in "100", "100,000":
        sarsa, q, expected = (
            means[f"{name}, over {episodes} episodes"]
            for name in ("Sarsa", "QLearning", "ExpectedSarsa")
        )
        assert (expected > np.maximum(sarsa, q)).all()
    np.testing.assert_allclose(expected, means["the best epsilon-greedy path, exactly"][0], atol=1)


def test_6_5_only_q_learning_is_lured_left():
    lefts = lines(ALL["6.5"](runs=2000))
    assert lefts["QLearning"].max() == pytest.approx(94, abs=3)
    assert lefts["DoubleQLearning"].max() < 55
    assert 5 < late(lefts["DoubleQLearning"]) < 9 < late(lefts["QLearning"])


def test_7_2_four_steps_are_best():
    least = {name: line.min() for name, line in lines(ALL["7.2"]()).items()}
    assert min(least, key=least.get) == "n = 4"
    assert (least["n = 4"], least["n = 1"]) == pytest.approx((0.265, 0.345), abs=0.015)


def test_8_2_planning_finds_the_way_in_a_few_episodes():
    lengths = lines(ALL["8.2"]())
    assert lengths["shortest path"][0] == 14
    assert lengths["50 planning steps"][2] < 22 < 200 < lengths["0 planning steps"][2]


def test_8_4_dyna_q_plus_finds_the_new_way_first():
    earned = lines(ALL["8.4"]())
    assert (
        earned["Dyna-Q+"][-1] - earned["Dyna-Q+"][49] > earned["Dyna-Q"][-1] - earned["Dyna-Q"][49]
    )
    np.testing.assert_allclose(earned["always the shortest path"], [0, 1000 / 10, 100 + 2000 / 16])


def test_8_5_only_dyna_q_plus_finds_the_shortcut():
    earned = lines(ALL["8.5"]())
    paces = {name: 600 / (earned[name][-1] - earned[name][-11]) for name in ("Dyna-Q+", "Dyna-Q")}
    assert 10 < paces["Dyna-Q+"] < 14 < 16 < paces["Dyna-Q"]


def test_13_1_and_13_2_approach_the_best_blind_policy():
    (name, best), *_ = (returns := lines(ALL["13.1"](runs=10))).items()
    assert ("59%" in name, best[0]) == (True, pytest.approx(-6 - 4 * 2**0.5))
    assert -14 < late(returns["step size 2^-13"]) < -11
    _, helped, alone = lines(ALL["13.2"](runs=30)).values()
    assert helped[100:200].mean() > -13 > -20 > alone[100:200].mean()


def test_figures_use_public_names_alone():
    for path in Path(bm.figures.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bellmark"):
                assert node.module == "bellmark.bandits" or "figures" in node.module
            if isinstance(node, ast.Attribute):
                assert node.attr.startswith("__") or not node.attr.startswith("_")


def test_the_gallery_shows_every_figure():
    docs = Path(__file__).parents[2] / "docs"
    for name in ALL:
        assert f"(figures/figure-{name}.png)" in (docs / "figures.md").read_text()
        assert (docs / "figures" / f"figure-{name}.png").exists()


def test_the_command_writes_lists_and_shows_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Wrote figure-6.4.png" in run("figure cliff").stdout
    run("figure 3.2 3.5 --output new/folder")
    run("figure 3.2 -o grid.svg")
    assert Image.open("new/folder/figure-3.5.png").width > 500
    # A title that is too wide is cut off at the edge.
    assert np.array(Image.open("new/folder/figure-3.2.png"))[:, [0, 1, 2, -3, -2, -1]].min() == 255
    assert "8.8" in Path("grid.svg").read_text()
    assert len(run("figure").stdout.splitlines()) == len(ALL)
    assert "def windy(" in run("figure windy --source").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3.2 9.9", "There is no figure '9.9'"),
        ("all 9.9", "There is no figure '9.9'"),
        ("wendy", "Did you mean 'windy'?"),
        ("3.2 3.5 -o both.png", "Give a folder"),
        ("3.2 -o grid.doc", "png"),
    ],
)
def test_the_command_refuses_before_any_work(tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    assert message in run(f"figure {line}", 2).stderr
    assert not [*tmp_path.iterdir()]
