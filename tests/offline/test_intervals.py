import numpy as np
import polars as pl
import pytest
from scipy import stats
from simulated_logs import SETTINGS, contextual, icu

import bellmark as bm
from bellmark.offline.bounds import (
    Sample,
    betting_bound,
    cap_for_mean,
    likelihood_bound,
    summarised,
)

pytestmark = pytest.mark.long

read_log, estimate, compare = bm.offline.read_log, bm.offline.estimate, bm.offline.compare


@pytest.mark.parametrize("risk", [0.025, 0.005])
@pytest.mark.parametrize(
    ("ones", "count"), [(1, 1), (1, 5), (4, 5), (2, 200), (30, 30), (700, 10**6)]
)
def test_on_two_values_the_bound_is_clopper_and_pearsons(ones, count, risk):
    bound = likelihood_bound(summarised((np.arange(count) < ones) * 7.0), risk)
    assert bound / 7 == pytest.approx(stats.beta.ppf(risk, ones, count - ones + 1), rel=0.1 / ones)


def test_the_bound_is_the_quantile_of_a_dirichlet_mean():
    rng = np.random.default_rng(0)
    heights = rng.lognormal(sigma=2, size=40)
    means = rng.dirichlet(np.ones(41), 200_000)[:, 1:] @ heights
    assert likelihood_bound(summarised(heights), 0.025) == pytest.approx(
        np.quantile(means, 0.025), rel=0.01
    )


@pytest.mark.parametrize(("shift", "sigma"), [(0, 3), (0, 0.5), (1e6, 1)])
def test_a_summary_gives_the_bound_of_the_whole(shift, sigma):
    heights = shift + np.random.default_rng(0).lognormal(sigma=sigma, size=50_000)
    whole = likelihood_bound(Sample(heights, np.ones(len(heights))), 0.025)
    margin = heights.mean() - whole
    assert likelihood_bound(summarised(heights), 0.025) == pytest.approx(whole, abs=0.005 * margin)


def test_the_cap_brings_the_mean_down():
    heights = np.random.default_rng(0).lognormal(sigma=2, size=500)
    assert np.minimum(heights, cap_for_mean(heights, 2.0)).mean() == pytest.approx(2)


@pytest.mark.parametrize("count", [3, 40, 300])
def test_the_betting_bound_keeps_its_risk_exactly(count):
    ones = np.arange(count + 1)
    bounds = np.array([betting_bound((np.arange(count) < k) * 1.0, 0.025) for k in ones])
    # The risk is greatest just below a bound.
    assert max(stats.binom.pmf(ones, count, p) @ (bounds >= p) for p in bounds[1:]) <= 0.025
    assert bounds[-1] > 0.025 ** (2 / count)


@pytest.mark.parametrize("target", ["new", "rare"])
@pytest.mark.parametrize(("rows", "pays"), [(200, 0.2), (500, 0.2), (700, 0.7), (300, 0.95)])
def test_rare_matches_are_covered_by_exact_enumeration(rows, pays, target):
    covered = {"likelihood": 0.0, "normal": 0.0}
    for matches in range(18):
        for paid in range(matches + 1):
            chance = stats.binom.pmf(matches, rows, 0.01) * stats.binom.pmf(paid, matches, pays)
            if chance < 1e-4:
                continue
            rare = np.arange(rows) < matches
            columns = {"action": np.where(rare, "rare", "usual"), "new": rare * 1.0}
            columns |= {"reward": np.arange(rows) < paid, "propensity": np.where(rare, 0.01, 0.99)}
            log, policy = read_log(pl.DataFrame(columns)), "new" if target == "new" else {"rare": 1}
            for interval, method in ("likelihood", "auto"), ("normal", "ordinary"):
                result = estimate(log, policy, method, interval=interval, reward_range=(0, 1))
                covered[interval] += chance * (result.lower <= pays <= result.upper)
    assert covered["likelihood"] >= 0.95
    if (rows, target) == (200, "new"):
        assert covered["normal"] < 0.5


@pytest.mark.parametrize(
    "name",
    [
        "30 rows",
        "heavy weights, 1,000 rows",
        "a rare action gets 1%, column",
        "a rare action gets 1%, column, states omitted",
        "episodes cut at 8 steps, discount 0.8",
        "benign, episodes of 3 steps",
    ],
)
def test_simulated_logs_are_covered(name):
    case, rng, misses = SETTINGS[name](), np.random.default_rng(1), np.zeros(2)
    for _ in range(100):
        result = compare(*case.draw(rng), **case.options)
        misses[0] += not result.target.lower <= case.value <= result.target.upper
        misses[1] += not result.lower <= case.value - case.logging_value <= result.upper
    assert misses.max() <= stats.binom.ppf(0.995, 100, 0.05)


@pytest.mark.parametrize("name", [name for name in SETTINGS if name.startswith("benign")])
def test_benign_logs_give_narrow_intervals(name):
    case = SETTINGS[name]()
    frame, target = case.draw(np.random.default_rng(1))
    result = estimate(frame, target, **case.options)
    sums = read_log(frame).by_episode(frame["reward"].to_numpy())
    assert result.largest_weights == tuple(sorted(result.weights, reverse=True)[:5])
    assert result.upper - result.lower <= 1.3 * 2 * 1.96 * stats.sem(result.weights * sums)


@pytest.mark.parametrize("target", [{"A": 0.7, "B": 0.3}, "new"])
@pytest.mark.parametrize("method", ["auto", "ordinary", "weighted"])
def test_without_coverage_there_is_only_a_range(target, method):
    frame = pl.DataFrame({"reward": np.arange(10_000) % 2})
    frame = frame.with_columns(action=pl.lit("A"), propensity=1.0, new=0.7)
    result = compare(frame, target, method=method, reward_range=(0, 1))
    assert (result.verdict, result.difference, result.episodes_needed) == (
        "cannot tell",
        None,
        None,
    )
    assert result.target.value is None
    assert result.target.uncovered == pytest.approx(0.3)
    assert result.target.possible == pytest.approx((0.35, 0.65))
    assert 0.34 < result.target.lower < 0.345 < 0.655 < result.target.upper < 0.66


def test_an_action_barred_in_one_state_is_uncovered_but_one_missed_by_chance_is_not():
    frame = pl.DataFrame({"state": list("xxyy"), "action": list("abaa"), "reward": [0, 1, 0, 1]})
    barred = estimate(frame.with_columns(propensity=pl.Series([0.5, 0.5, 1, 1])), "uniform")
    assert barred.uncovered == pytest.approx(0.25)
    assert estimate(frame.with_columns(propensity=0.5), "uniform").uncovered == 0


def test_a_shortfall_of_weight_shows_what_a_column_leaves_uncovered():
    frame, target = contextual(20_000, rate=0.5, sharpness=0.1, as_column=True).draw(
        np.random.default_rng(0)
    )
    result = estimate(frame.with_columns(pl.col(target) * 0.6), target)
    assert result.uncovered == pytest.approx(0.4, abs=0.03)
    doubled = estimate(frame.with_columns(pl.col("propensity") / 2), target)
    assert "should average 1" in doubled.notes[0]


def test_a_rounded_column_still_covers():
    frame = pl.DataFrame({"action": [0, 0, 1, 2] * 5_000, "reward": [0, 1, 1, 1] * 5_000})
    frame = frame.with_columns(propensity=0.5 - 0.25 * (pl.col("action") > 0), new=0.333)
    assert estimate(frame, "new").value == pytest.approx(2.5 / 3)


def test_without_a_range_the_interval_says_what_it_assumed():
    frame = pl.DataFrame({"action": [0, 1] * 50, "reward": [2, 9] * 50, "propensity": 0.5})
    assert estimate(frame, 0).approximate
    assert "from 2 to 9" in estimate(frame, 0).assumptions[0]
    assert not estimate(frame, 0, reward_range=(0, 10)).approximate
    assert estimate(frame.with_columns(reward=0), 0).upper > 0.03


def test_a_known_largest_weight_narrows_the_guarantee_and_none_widens_the_default():
    case = contextual(10_000, rate=0.05, sharpness=0)
    frame, target = case.draw(np.random.default_rng(0))

    def width(**options):
        result = estimate(frame, target, **case.options, **options)
        assert result.lower < case.value < result.upper
        return result.upper - result.lower

    assert width() < width(interval="guaranteed", max_weight=5) < 2.1 * width()
    assert width(interval="guaranteed") > width(max_weight=np.inf) > 1.5 * width()
    assert estimate(frame, target, **case.options, max_weight=np.inf).assumptions == ()


def test_verdicts_follow_the_direction_of_the_column():
    case = contextual(10_000, rate=0.5, sharpness=0.3)
    frame, target = case.draw(np.random.default_rng(0))
    assert compare(frame, target).verdict == "better"
    assert compare(frame, "uniform", target).verdict == "worse"
    assert compare(frame.rename({"reward": "cost"}), target).verdict == "worse"
    same = compare(frame, target, target)
    assert (same.verdict, same.difference, same.episodes_needed) == ("cannot tell", 0, None)


def test_pairing_tells_policies_apart_whose_own_intervals_overlap():
    frame, target = contextual(20_000, rate=0.5, sharpness=0).draw(np.random.default_rng(0))
    result = compare(frame, target | {0: dict.fromkeys(range(5), 0.2)}, target)
    assert result.target.upper > result.baseline.lower
    assert result.verdict == "worse"


def test_the_data_said_to_be_needed_do_tell():
    def log(copies):
        rewards = [1] * 55 + [0] * 45 + [1] * 50 + [0] * 50
        columns = {"action": ([0] * 100 + [1] * 100) * copies, "reward": rewards * copies}
        return pl.DataFrame(columns | {"propensity": 0.5})

    needed = compare(log(5), 0, 1).episodes_needed
    # The textbook's size for two proportions, at 80% power.
    assert needed == pytest.approx(2 * 2 * 0.525 * 0.475 * (2.8016 / 0.05) ** 2, rel=0.3)
    assert compare(log(needed // 200), 0, 1).verdict == "better"


@pytest.mark.usefixtures("reference")
def test_icu_sepsis():
    case = icu("mixed", 100_000)
    frame, target = case.draw(np.random.default_rng(0))
    log = read_log(frame)
    result = estimate(log, target, **case.options)
    assert result.lower < case.value < result.upper < result.lower + 0.03
    optimal = compare(log, icu("optimal", 1).draw(np.random.default_rng(0))[1], **case.options)
    assert optimal.verdict == "cannot tell"
    assert optimal.target.lower < 0.8751417 < optimal.target.upper


def agent_log(strategy, path, **options):
    agent = bm.bandits.Agent(strategy, ["a", "b", "c"], log=path, seed=0, **options)
    for luck in np.random.default_rng(0).random(2_000):
        decision = agent.choose()
        agent.update(decision, luck < {"a": 0.6, "b": 0.4, "c": 0.2}[decision.arm])
    return read_log(path)


def test_an_agent_that_never_randomises_covers_only_what_it_did(tmp_path):
    ucb = bm.bandits.ActionValues(bm.UCB(1))
    log = agent_log(ucb, tmp_path / "sure.csv")
    result = compare(log, "c", reward_range=(0, 1))
    assert (result.target.value, result.episodes_needed) == (None, None)
    others = np.mean(log.action != log.actions.index("c"))
    assert result.target.uncovered == pytest.approx(others, abs=0.01)
    mixed = compare(agent_log(ucb, tmp_path / "mixed.csv", min_probability=0.1), "c")
    assert (mixed.verdict, mixed.target.uncovered) == ("worse", 0)


def test_more_of_thompsons_log_will_not_judge_an_arm_that_it_has_dropped(tmp_path):
    log = agent_log(bm.bandits.Thompson(), tmp_path / "log.csv")
    result = compare(log, "c", reward_range=(0, 1))
    assert result.target.uncovered > 0.3
    assert result.target.possible[0] < 0.2 < result.target.possible[1]
    assert estimate(log, "a", reward_range=(0, 1)).value == pytest.approx(0.6, abs=0.04)


def test_trying_each_action_in_turn_at_first_leaves_an_estimate():
    frame = pl.DataFrame({"action": [0, 1] * 15, "reward": [1, 0] * 15})
    assert estimate(
        frame.with_columns(propensity=pl.Series([1, 1] + [0.5] * 28, dtype=float)), 0
    ).value


def test_a_policy_is_uncovered_where_a_changing_logger_left_its_action_out():
    # In every other round the choice was between the first two actions alone.
    frame = pl.DataFrame({"action": [0, 1, 0, 1, 0, 1, 2, 2] * 1_000, "reward": [0, 1] * 4_000})
    frame = frame.with_columns(propensity=pl.Series(([0.5] * 4 + [0.25, 0.25, 0.5, 0.5]) * 1_000))
    assert estimate(frame, 2).uncovered == pytest.approx(0.5)
    assert estimate(frame, 0).uncovered == 0
