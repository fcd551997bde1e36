"""Each strategy's updates and choices, against direct calculations."""

import numpy as np
import pytest
from numba import njit
from scipy import integrate, stats
from scipy.special import softmax

import bellmark as bm
from bellmark.bandits import ActionValues, Agent, Gradient, LinearThompson, LinUCB, Thompson
from bellmark.bandits.live import _learn
from bellmark.bandits.machines import scatter
from bellmark.bandits.sampling import TAIL


def taught(strategy, pulls, arms=3, **options):
    agent = Agent(strategy, arms, seed=0, **options)
    for pull in pulls:
        agent.observe(*pull)
    return agent


def random_pulls(count, arms=3):
    rng = np.random.default_rng(count)
    pulled = rng.integers(arms, size=count)
    return pulled, rng.normal(0.1 * pulled)


def chances(agent, context=None):
    return list(agent.probabilities(context).values())


def test_normal_numbers_are_normal_out_to_the_tails():
    numbers = np.zeros((1, 4_000_000))
    scatter(np.array([[7]], np.uint64), numbers, 1.0, True)
    edges = np.r_[-np.inf, -4.2, np.linspace(-TAIL, TAIL, 200), 4.2, np.inf]
    expected = numbers.size * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(numbers, edges)[0], expected).pvalue > 0.001


def test_ucb_tries_an_unseen_arm_next():
    agent = taught(ActionValues(bm.UCB()), [("A", 0)], ["A", "B"])
    assert agent.choose()[:2] == ("B", 1)


def test_equal_values_are_chosen_equally():
    assert chances(taught(ActionValues(), [], arms=4)) == pytest.approx([0.25] * 4)
    pulls = bm.bandits.simulate(bm.bandits.Testbed(4), ActionValues(), steps=1, runs=40_000).pulls
    assert pulls[0] == pytest.approx([0.25] * 4, abs=0.01)


def test_sample_averages_and_their_intervals():
    arms, rewards = random_pulls(300)
    rewards[arms == 2] *= 3
    found = taught(ActionValues(), zip(arms, rewards, strict=True)).estimates()
    assert found["estimate"].to_list() == pytest.approx(
        [rewards[arms == a].mean() for a in range(3)]
    )
    interval = stats.ttest_1samp(rewards[arms == 2], 0).confidence_interval()
    assert found.select("lower", "upper").row(2) == pytest.approx(interval)


def test_an_arm_with_no_clicks_yet_is_not_certain():
    found = taught(ActionValues(), [(0, 0)] * 20 + [(1, 0), (1, 1)] * 10).estimates()
    assert found["upper"][0] > 0.1
    assert found["upper"][2] == np.inf


def test_a_constant_step_weighs_recent_rewards():
    rewards = np.arange(10.0)
    agent = taught(ActionValues(step_size=0.2, initial=5), [(0, r) for r in rewards])
    expected = 0.8**10 * 5 + (0.2 * 0.8 ** np.arange(10)[::-1]) @ rewards
    assert agent.estimates()["estimate"].to_list() == pytest.approx([expected, 5, 5])


@pytest.mark.parametrize("count", [5, 60, 333])
@pytest.mark.parametrize("forgetting", [{}, {"discount": 0.95}, {"window": 20}])
def test_ucb_scores_what_it_remembers(forgetting, count):
    arms, rewards = random_pulls(count)
    age = np.arange(count)[::-1]
    weights = forgetting.get("discount", 1) ** age * (age < forgetting.get("window", count))
    counts = np.bincount(arms, weights, 3)
    means = np.bincount(arms, weights * rewards, 3) / np.where(counts, counts, 1)
    agent = taught(ActionValues(bm.UCB(1.5), **forgetting), zip(arms, rewards, strict=True))
    assert agent.estimates()["rewards"].to_numpy() == pytest.approx(counts)
    assert agent.estimates()["estimate"].to_numpy() == pytest.approx(means)
    with np.errstate(divide="ignore"):
        assert agent.choose().arm == np.argmax(means + 1.5 * np.sqrt(np.log(counts.sum()) / counts))


def test_an_outlier_leaves_no_trace_once_it_has_left_the_window():
    agent = taught(ActionValues(window=4), [(0, r) for r in (1, 1e18, 2, 3, 4, 5)])
    assert agent.estimates()["estimate"][0] == pytest.approx(3.5)


def test_softmax_and_schedules():
    pulls = [(0, 1.0), (1, 2.0), (2, 0.5)]
    assert chances(taught(ActionValues(bm.Softmax(0.5)), pulls)) == pytest.approx(
        softmax([2, 4, 1])
    )
    fading = taught(ActionValues(bm.EpsilonGreedy(bm.Linear(0.9, 0, 3))), pulls)
    fading.choose()
    assert chances(fading) == pytest.approx([0.2, 0.6, 0.2])
    by_visits = taught(ActionValues(bm.EpsilonGreedy(bm.ByVisits(1))), pulls)
    assert chances(by_visits)[0] == pytest.approx(1 / 12)


@pytest.mark.parametrize("baseline", [True, False])
def test_the_gradient_update(baseline):
    arms, rewards = random_pulls(50)
    preferences = np.zeros(3)
    for step, (arm, reward) in enumerate(zip(arms, rewards, strict=True)):
        error = reward - baseline * rewards[: max(step, 1)].mean()
        preferences += 0.3 * error * (np.eye(3)[arm] - softmax(preferences))
    agent = taught(Gradient(0.3, baseline), zip(arms, rewards, strict=True))
    assert chances(agent) == pytest.approx(softmax(preferences))


def chance_to_be_highest(posteriors):
    def chance(own):
        def beats_the_rest(level):
            return np.prod([each.cdf(own.ppf(level)) for each in posteriors if each is not own], 0)

        return integrate.fixed_quad(beats_the_rest, 0, 1, n=400)[0]

    return list(map(chance, posteriors))


@pytest.mark.parametrize("weight", [2, 0.6])
def test_bernoulli_thompson_follows_the_beta_posteriors(weight):
    pulls = [(0, 1)] * 3 + [(0, 0)] * 5 + [(1, 1)] * 30 + [(1, 0)] * 25 + [(2, 0)]
    agent = taught(Thompson("bernoulli", prior_weight=weight, draws=200_000), pulls)
    posteriors = [stats.beta(a + weight / 2, b + weight / 2) for a, b in [(3, 5), (30, 25), (0, 1)]]
    assert chances(agent) == pytest.approx(chance_to_be_highest(posteriors), abs=0.004)
    found = agent.estimates().select("lower", "upper").to_numpy()
    assert found == pytest.approx(np.array([each.interval(0.95) for each in posteriors]))


def test_gaussian_thompson_follows_the_normal_posteriors():
    strategy = Thompson(noise=2, prior_mean=1, prior_weight=0.5, draws=200_000)
    agent = taught(strategy, [(0, 3), (0, 1), (1, -1)])
    posteriors = [
        stats.norm((total + 0.5) / (count + 0.5), 2 / np.sqrt(count + 0.5))
        for total, count in [(4, 2), (-1, 1), (0, 0)]
    ]
    assert chances(agent) == pytest.approx(chance_to_be_highest(posteriors), abs=0.004)


def test_thompson_needs_no_scale():
    def pulls(scale):
        problem = bm.bandits.Testbed(mean=7 * scale, spread=scale, noise=scale)
        return bm.bandits.simulate(problem, Thompson(), steps=300, runs=20).pulls

    assert np.array_equal(pulls(2.0**-30), pulls(2.0**30))


def ridge_fit(contexts, rewards, ridge=1.0):
    """The weights and the inverse's root, by orthogonal steps that do not square the contexts."""
    size = contexts.shape[1]
    stacked = np.r_[np.c_[contexts, rewards], np.sqrt(ridge) * np.eye(size, size + 1)]
    root = np.linalg.qr(stacked, mode="r")
    inverse = np.linalg.inv(root[:size, :size])
    return inverse @ root[:size, size], inverse


@pytest.mark.parametrize("features", [1, 3, 4, 10])
def test_linucb_chooses_as_a_direct_ridge_solution_does(features):
    rng = np.random.default_rng(0)
    agent, seen = Agent(LinUCB(0.7, ridge=2), 3, seed=0), [[], [], []]
    for step, context in enumerate(rng.normal(size=(80, features))):
        decision, shown = agent.choose(context), np.r_[1, context]
        if step >= 3:
            fits = [ridge_fit(np.array(rows)[:, :-1], np.array(rows)[:, -1], 2) for rows in seen]
            scores = [shown @ w + 0.7 * np.linalg.norm(shown @ inverse) for w, inverse in fits]
            assert decision[:2] == (np.argmax(scores), 1)
        agent.update(decision, reward := context[0] * (decision.arm - 1) + rng.normal())
        seen[decision.arm].append([*shown, reward])


def test_linucb_is_still_exact_after_ten_million_updates():
    """The features differ in size by 1e9, and two of them all but agree."""

    @njit
    def teach(parcel, kind, arms, contexts, rewards):
        for row in range(len(rewards)):
            _learn(parcel, kind, 0, contexts[row], arms, 0, rewards[row])

    rng, agent = np.random.default_rng(0), Agent(LinUCB(intercept=False), 1, features=4)
    mixing = np.array([[1e6, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1e-3, 0], [0, 0, 0, 1e-3]])
    contexts = rng.normal(1, size=(1_000_000, 4)) @ mixing
    contexts.setflags(write=False)
    rewards = contexts @ [2e-6, 1, -3, 500] + rng.normal(size=len(contexts))
    engine = agent._engine
    for _ in range(10):
        teach(engine.parcel, engine.kind, engine.every_arm, contexts, rewards)
    weights, inverse = ridge_fit(np.sqrt(10) * contexts, np.sqrt(10) * rewards)
    found = [agent.estimates(unit) for unit in np.eye(4)]
    assert found[0]["rewards"][0] == 10_000_000
    assert [each["estimate"][0] for each in found] == pytest.approx(weights, rel=1e-8)
    noise = np.sqrt(np.mean((rewards - contexts @ weights) ** 2) + weights @ weights / 1e7)
    covariance = inverse @ inverse.T
    shrinkage = covariance**2 @ np.maximum(weights**2 - noise**2, 0)
    radii = stats.norm.ppf(0.975) * np.sqrt(noise**2 * np.diag(covariance) + shrinkage)
    assert [(e["upper"] - e["estimate"])[0] for e in found] == pytest.approx(radii, rel=1e-7)


def test_linear_thompson_follows_the_posterior_of_its_weights():
    rng = np.random.default_rng(1)
    contexts, (arms, rewards), shown = (
        rng.normal(size=(30, 2)),
        random_pulls(30),
        np.array([1, -0.5]),
    )
    strategy = LinearThompson(noise=1.5, draws=200_000, intercept=False)
    agent = taught(strategy, zip(arms, rewards, contexts, strict=True))
    fits = [ridge_fit(contexts[arms == arm], rewards[arms == arm]) for arm in range(3)]
    posteriors = [stats.norm(shown @ w, 1.5 * np.linalg.norm(shown @ root)) for w, root in fits]
    assert chances(agent, shown) == pytest.approx(chance_to_be_highest(posteriors), abs=0.004)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ActionValues(0.1), "explore is 0.1"),
        (lambda: ActionValues(step_size=0.1, window=5), "forgets already"),
        (lambda: Thompson(discount=0.9, window=5), "Give one"),
        (lambda: Thompson("beta"), "'gaussian' or 'bernoulli'"),
        (lambda: Thompson(prior_mean=3), "prior_weight too"),
        (lambda: Thompson("bernoulli", prior_mean=1), "prior_mean is 1"),
        (lambda: Gradient(baseline="no"), "True or False"),
        (lambda: LinUCB(ridge=0), "ridge is 0"),
        (lambda: bm.bandits.PerContext(LinUCB()), "reads the context itself"),
        (lambda: bm.bandits.PerContext(Thompson), "The strategy is"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(bm.ModelError, match=message):
        make()


@pytest.mark.parametrize("means", [[[20, 21, 22]] * 2, [[10, 11, 12], [100, 101, 102]]])
def test_linear_thompson_finds_the_best_arm_among_rewards_far_from_zero(means):
    result = bm.bandits.simulate(bm.bandits.Gaussian(means), LinearThompson(), steps=5000, runs=60)
    assert result.best[-500:].mean() > 0.95


def test_a_linear_interval_allows_for_what_the_ridge_takes_off():
    noise = np.random.default_rng(0).normal(size=2_002)
    pulls = [(0, 100 + noise[n], [n % 2]) for n in range(2_000)]
    agent = taught(LinUCB(), [*pulls, (1, 100 + noise[-2], [0]), (1, 100 + noise[-1], [1])], arms=2)
    found = agent.estimates([0])
    assert (found["lower"] < 100).all()
    assert (found["upper"] > 100).all()
    assert found["upper"][0] - found["lower"][0] < 1
