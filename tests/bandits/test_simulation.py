import tracemalloc

import numpy as np
import pytest
from scipy import stats

import bellmark as bm
from bellmark import threads
from bellmark.bandits import (
    ActionValues,
    Bernoulli,
    Drifting,
    Gaussian,
    Gradient,
    LinearContexts,
    LinearThompson,
    LinUCB,
    PerContext,
    ScreenColour,
    Testbed,
    Thompson,
    TimeOfDay,
    compare,
    simulate,
    study,
)

GREEDY, UNIFORM, UCB = bm.EpsilonGreedy(0), bm.EpsilonGreedy(1), bm.UCB(2)


@pytest.mark.parametrize(
    ("mean", "strategy", "reward", "best"),
    [
        (0, ActionValues(GREEDY), 1.045, 0.35),
        (0, ActionValues(bm.EpsilonGreedy(0.01)), 1.322, 0.59),
        (0, ActionValues(bm.EpsilonGreedy(0.1)), 1.364, 0.80),
        (0, ActionValues(GREEDY, step_size=0.1, initial=5), 1.514, 0.86),
        (0, ActionValues(UCB), 1.494, 0.85),
        (4, Gradient(0.1), 5.521, 0.86),
        (4, Gradient(0.1, baseline=False), 5.209, 0.48),
    ],
)
def test_the_textbooks_testbed(mean, strategy, reward, best):
    """The listed figures are of 2,000 runs, with standard errors of 0.014 and about 0.01."""
    result = simulate(Testbed(mean=mean), strategy, runs=10_000)
    assert result.reward[900:].mean() == pytest.approx(reward, abs=0.04)
    assert result.best[900:].mean() == pytest.approx(best, abs=0.025)
    assert (result.reward + result.regret).mean() == pytest.approx(mean + 1.5388, abs=0.018)


@pytest.mark.parametrize(
    ("problem", "strategy", "is_logarithmic"),
    [
        (Gaussian([0, 0.5, 1]), ActionValues(UCB), True),
        (Gaussian([0, 0.5, 1]), Thompson(noise=1), True),
        (Gaussian([0, 0.5, 1]), Thompson(), True),
        (Bernoulli([0.3, 0.5, 0.7]), Thompson("bernoulli"), True),
        (Gaussian([0, 0.5, 1]), ActionValues(), False),
    ],
)
def test_regret_grows_with_the_logarithm(problem, strategy, is_logarithmic):
    """Each tenfold of steps then adds as much as the one before, and otherwise ten times that."""
    regret = simulate(problem, strategy, steps=50_000, runs=64).total_regret
    earlier, later = np.diff(regret[[499, 4999, -1]])
    assert 0.5 < later / earlier < 1.6 if is_logarithmic else later / earlier > 8


@pytest.mark.parametrize("problem", [TimeOfDay(), TimeOfDay(4, steps_per_hour=5), ScreenColour()])
def test_the_context_is_worth_what_the_table_says(problem):
    table, strategy = problem.table, Thompson("bernoulli")
    strategies = strategy, PerContext(strategy), LinUCB()
    blind, *told = compare(problem, strategies, steps=12_000, runs=20).values()
    loss = table.max(axis=1).mean() - table.mean(axis=0).max()
    assert loss > 0.3
    assert blind.regret[-2400:].mean() == pytest.approx(loss, rel=0.05)
    for result in told:
        assert np.array_equal(result.pulls.argmax(axis=1), table.argmax(axis=1))
        assert result.regret[-2400:].mean() < 0.05 * loss


def test_linear_strategies_learn_linear_contexts():
    strategies = [Thompson(), LinUCB(), LinearThompson()]
    blind, *linear = compare(LinearContexts(), strategies, steps=2000, runs=30).values()
    assert blind.regret[-200:].mean() > 1.2
    assert all(result.regret[-200:].mean() < 0.1 for result in linear)


def test_forgetting_follows_a_drift():
    forgetful = [
        ActionValues(step_size=0.1),
        ActionValues(window=300),
        ActionValues(bm.UCB(0.5), discount=0.998),
        Thompson(noise=1, discount=0.999),
        Thompson(window=1000),
    ]
    results = compare(Drifting(), [ActionValues(), *forgetful], steps=10_000, runs=100)
    plain, *others = (result.regret[-2000:].mean() for result in results.values())
    assert max(others) < 0.75 * plain


def test_the_drift_has_its_size():
    regret = simulate(
        Drifting(arms=2, drift=0.1), ActionValues(UNIFORM), steps=101, runs=40_000
    ).regret
    # Half of the mean distance between two walks.
    assert regret[[0, 100]] == pytest.approx([0, 1 / np.sqrt(np.pi)], abs=0.015)


@pytest.mark.parametrize(
    ("problem", "strategy"),
    [
        (Drifting(), Gradient()),
        (ScreenColour(), PerContext(Thompson())),
        (LinearContexts(), LinUCB()),
    ],
)
def test_a_run_depends_only_on_the_seed_and_its_number(problem, strategy, monkeypatch):
    def run(runs, seed=3):
        return simulate(problem, strategy, steps=60, runs=runs, seed=seed)

    many = run(5000)
    assert np.array_equal(run(7).by_run("reward"), many.by_run("reward")[:7])
    assert not np.array_equal(run(7, seed=4).by_run("reward"), many.by_run("reward")[:7])
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    assert run(5000).to_frame().equals(many.to_frame())


def test_a_long_run_goes_on_across_its_calls():
    long, short = (simulate(TimeOfDay(), LinUCB(), steps=n, runs=3) for n in (40_000, 20_000))
    assert np.array_equal(long.reward[:20_000], short.reward)
    assert long.total_regret[-1] == pytest.approx(long.by_run("total_regret").mean())


def test_intervals_are_those_of_the_runs():
    before, after = (simulate(Testbed(), ActionValues(), steps=n, runs=40) for n in (29, 30))

    def last(name, steps=1):
        return after.by_run(name) * (30 if steps else 1) - before.by_run(name) * (
            29 if steps else 1
        )

    samples = {
        "reward": last("reward"),
        "regret": last("total_regret", steps=0),
        "total_regret": after.by_run("total_regret"),
    }
    for name, sample in samples.items():
        expected = sample.mean(), *stats.ttest_1samp(sample, 0).confidence_interval()
        assert [part[-1] for part in after.curve(name)] == pytest.approx(expected)
    assert after.overall("total_regret") == pytest.approx(expected)
    hits = stats.binomtest(round(last("best").sum()), 40)
    assert [part[-1] for part in after.curve("best")[1:]] == pytest.approx(hits.proportion_ci())


def test_memory_does_not_grow_with_runs_times_steps():
    simulate(Testbed(), ActionValues(), steps=1, runs=1)
    tracemalloc.start()
    simulate(Testbed(), ActionValues(), steps=3000, runs=10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 10_000 / 3


def test_a_study_finds_the_textbooks_best_settings():
    found = study(
        Testbed(),
        {
            "epsilon": {e: ActionValues(bm.EpsilonGreedy(e)) for e in (1 / 128, 1 / 16, 1 / 2)},
            "ucb": {c: ActionValues(bm.UCB(c)) for c in (1 / 16, 1, 4)},
        },
        runs=500,
        progress=(shares := []).append,
    )
    assert found.best == {"epsilon": 1 / 16, "ucb": 1}
    assert found.to_frame()["reward"][4] == pytest.approx(found["ucb"][1].reward.mean())
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate(Testbed, Gradient()), "The problem is"),
        (lambda: simulate(Testbed(), UCB), "The strategy is"),
        (lambda: simulate(Testbed(), Gradient(), steps=0), "steps is 0"),
        (lambda: simulate(Testbed(), Thompson("bernoulli")), "rewards from 0 to 1"),
        (lambda: simulate(LinearContexts(), PerContext(Gradient())), "never repeat"),
        (lambda: compare(Testbed(), []), "no strategies"),
        (lambda: study(Testbed(), {"a": [Gradient()]}), "Give study"),
        (lambda: Bernoulli([0.5, 1.5]), "chances is 1.5"),
        (lambda: Gaussian([[1, 2], [3]]), "a number for each arm"),
        (lambda: Gaussian([1, np.nan]), "means is nan"),
        (lambda: Testbed(arms=2.5), "whole number"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(bm.ModelError, match=message):
        call()
