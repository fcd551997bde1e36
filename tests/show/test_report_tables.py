"""A report's table in a browser, against the result that it came from."""

import base64
import re
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.sparse as sp

import bellmark as bm
from bellmark.show.text import bounds

pytestmark = pytest.mark.long

MACHINE = Path(__file__).parents[2] / "examples/machine.csv"
ODD_NAMES = [
    "</script><script>window.ran = 1</script>",
    '<img src=x onerror="window.ran = 1">',
    "{{ 7 * 7 }} &amp; <!--",
    r"$\broken{ and $",
    "在庫  切れ 🙂",
    "007",
]


def staying(rewards, states=None):
    """Each state pays its reward and stays, so at discount 0 that is its value."""
    count = len(rewards)
    return bm.from_pairs(sp.eye_array(count), rewards, np.arange(count), states=states)


@pytest.fixture
def shown(opened, tmp_path):
    def show(result, **settings):
        bm.report(result, tmp_path / "report.html")
        return opened(tmp_path / "report.html", **settings)

    return show


def test_bounds_are_rounded_outwards_at_every_scale(shown):
    rng = np.random.default_rng(0)
    rewards = [*rng.normal(size=300) * 10.0 ** rng.integers(-30, 30, 300), 0, 0.3, -1, 99999999.5]
    solution = bm.solve(staying(rewards), bm.Horizon(1))
    report = shown(solution)
    report.show_many()
    pairs = [bounds(*pair, 8) for pair in zip(solution.lower, solution.upper, strict=True)]
    for title, exact in zip(("lower", "upper"), zip(*pairs, strict=True), strict=True):
        assert list(map(Decimal, report.column(title))) == list(map(Decimal, exact))
    assert list(map(float, report.column("value"))) == [float(f"{x:.8g}") for x in rewards]


def test_search_and_sort_cover_every_row_of_a_long_table(shown):
    rewards = np.random.default_rng(1).normal(size=120_000)
    model = bm.from_pairs(
        sp.kron(sp.eye_array(len(rewards)), [[1], [1]]),
        np.c_[rewards, rewards - np.abs(rewards) - 1].ravel(),
        np.arange(2 * len(rewards)) // 2,
    )
    report = shown(bm.solve(model, bm.Discounted(0)))
    assert list(map(float, report.column("gap"))) == pytest.approx(abs(rewards[:20]) + 1, rel=6e-4)
    for order in np.argsort(rewards), np.argsort(-rewards), np.arange(20):
        report.sort("value")
        assert report.column("state") == list(map(str, order[:20]))
    report.search("119999")
    assert report.column("state") == ["119999"]
    report.search("value > 2 and state <= 100000")
    assert f"of {np.count_nonzero(rewards[:100_001] > 2):,} with" in report.status
    assert report.page.locator("tr").count() == 21


def test_names_sort_as_people_count(shown):
    ordered = ["-10", "-2", "9", "10", "bay 9", "Bay 10", "bay 10, shelf 2", "bay 10, shelf 11"]
    names = [ordered[at] for at in (7, 3, 5, 1, 0, 6, 2, 4)]
    report = shown(bm.solve(staying(np.arange(8.0), names), bm.Discounted(0.5)))
    report.sort("state")
    assert report.column("state") == ordered
    for text, found in [
        ("BAY 10", ordered[5:]),
        ("state = bay 10", ["Bay 10"]),
        ("bay and state != bay 9 and value<10", ["Bay 10", "bay 10, shelf 11"]),
        ("state < 9", ["-10", "-2"]),
        ("(", []),
    ]:
        report.search(text)
        assert report.column("state") == found


def test_a_name_with_and_in_it_and_a_number_with_commas(shown):
    names = ["Trinidad and Tobago", "Trinidad", "Tobago"]
    report = shown(bm.solve(staying([3000, 2000, 10], names), bm.Discounted(0)))
    for text, found in [
        ("state = Trinidad and Tobago", names[:1]),
        ("state != trinidad and tobago and value > 1,000", names[1:2]),
        ("state = Trinidad and value > 0", names[1:2]),
    ]:
        report.search(text)
        assert report.column("state") == found


def test_a_variant_s_name_stays_on_its_line(shown):
    named = {"two\nlines": bm.bandits.Gradient()}
    report = shown(bm.compare(bm.bandits.Testbed(), named, steps=5, runs=2))
    assert report.answer.endswith(r"by two\nlines")
    assert report.listed(".settings")["Variants"] == r"two\nlines: Gradient()"
    assert "Checkpoints" not in report.listed(".settings")


def test_a_number_is_found_as_it_is_shown_and_blanks_sort_last(shown):
    report = shown(bm.solve(bm.read(MACHINE), bm.Discounted(0.95)))
    for expected in ["poor", "worn", "new", "broken"], ["worn", "poor", "new", "broken"]:
        report.sort("gap")
        assert report.column("state") == expected
    for title in "cost", "lower", "upper", "gap":
        report.search(f"{title} = {report.column(title)[0]}")
        assert report.column("state") == ["worn"]


def test_ties_goals_and_infinities(shown):
    def outcomes(state):
        if state == "fork":
            yield from [("left", "home", 1, 1), ("right", "home", 1, 1), ("down", "pit", 1, 0)]
        elif state == "pit":
            yield "wait", "pit", 1, 1

    mdp = bm.from_function(outcomes, "fork", minimize=True)
    report = shown(bm.solve(mdp, bm.Total()))
    assert report.column("action") == ["left", "(terminal)", "wait"]
    assert report.column("tied with") == ["right", "", ""]
    assert report.column("cost") == ["1", "0", "inf"]
    report.search("cost = inf")
    assert report.column("state") == ["pit"]

    policy = bm.Policy(mdp, {"fork": {"left": 0.25, "down": 0.75}})
    report = shown(bm.evaluate(mdp, policy, bm.Reach(states=["home"])))
    assert report.column("action") == ["down (75%), left (25%)", "(goal)", "wait (100%)"]
    assert report.column("probability") == ["0.25", "1", "0"]


def test_every_step_of_a_horizon_is_listed(shown):
    solution = bm.solve(bm.read(MACHINE), bm.Horizon(12))
    report = shown(solution)
    report.search("state = poor")
    assert report.column("action") == [solution.at(step).policy["poor"] for step in range(12)]
    assert len(set(report.column("action"))) > 1


def test_actions_may_tie_at_one_step_alone(shown):
    moves = {"a": [("stay", "a", 1, 1), ("leave", "b", 1, 1)], "b": []}
    report = shown(bm.solve(bm.from_function(moves.get, "a"), bm.Horizon(2)))
    assert report.column("tied with") == ["", "", "leave", ""]


def test_whole_numbers_too_large_for_a_browser_keep_their_digits(shown):
    names = [2**53 + 1, 2**62 + 1]
    report = shown(bm.solve(staying([1.0, 2.0], names), bm.Discounted(0.5)))
    assert report.column("state") == list(map(str, names))


def test_names_stay_text(opened, tmp_path):
    names, path = [*ODD_NAMES, "two\nlines\x1b\u202e"], tmp_path / "report.html"
    mdp = staying(np.arange(7.0), names).with_start(names[0])
    odd = {"title": names[1], "settings": {names[0]: names[2]}}
    bm.report(bm.solve(mdp, bm.Discounted(0.5)), path, **odd)
    report = opened(path)
    assert report.column("state") == [*ODD_NAMES, r"two\nlines\x1b\u202e"]
    assert report.listed("header")["From"] == f"state {names[0]}"
    assert report.listed(".settings")[names[0]] == names[2]
    assert report.page.title().startswith(names[1])
    assert report.page.evaluate("window.ran") is None
    (image,) = report.page.locator("img").all()
    drawing = ElementTree.fromstring(base64.b64decode(image.get_attribute("src").split(",")[1]))
    assert {f"{name}: 0" for name in ODD_NAMES} <= set(drawing.itertext())


def test_the_keyboard_alone_searches_sorts_and_turns_pages(shown):
    report = shown(bm.solve(staying(-np.arange(100.0)), bm.Discounted(0.5)))
    keys = report.page.keyboard

    def tab_to(name):
        wanted = report.page.get_by_role("button", name=name, exact=True)
        for _ in range(12):
            keys.press("Tab")
            if wanted.evaluate("button => button === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {name}")

    keys.press("Tab")
    keys.type("state < 70")
    tab_to("value")
    keys.press("Enter")
    assert report.page.locator("[aria-sort=ascending]").text_content() == "value"
    tab_to("Next page")
    for _ in range(5):
        keys.press("Space")
    assert report.column("state") == list(map(str, range(9, -1, -1)))
    assert report.status.startswith("Rows 61 to 70 of 70")


def test_it_fits_a_phone_and_a_sheet_of_paper(shown):
    strategies = {"a strategy with quite a long name": bm.bandits.Gradient()}
    outcome = bm.bandits.compare(bm.bandits.Testbed(), strategies, steps=100, runs=5)
    page = shown(outcome, viewport={"width": 360, "height": 700}).page
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    # A4, less its margins.
    page.set_viewport_size({"width": 718, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == 718
    assert not page.get_by_role("searchbox").is_visible()


def test_without_scripts_the_answer_and_the_table_s_ends_still_show(browser, tmp_path):
    bm.report(bm.solve(staying(np.arange(100.0)), bm.Discounted(0.5)), tmp_path / "report.html")
    with browser.new_page(java_script_enabled=False) as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert re.search(
            r"reward: 100\b.*80 more rows.*99\s+0\s+198", page.inner_text("main"), re.S
        )
