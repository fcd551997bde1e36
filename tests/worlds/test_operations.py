"""Worlds with no published values, against closed forms and other constructions."""

from collections import Counter
from itertools import product

import gymnasium
import numpy as np
import pytest
import workloads
from scipy.stats import poisson

import bellmark as bm


@pytest.mark.parametrize(("capacity", "demand"), [(30, 7.5), (1, 40.0), (4, 0.0)])
def test_inventory_is_the_benchmark(capacity, demand):
    mdp = bm.worlds.inventory(capacity=capacity, demand=demand)
    other = workloads.inventory(capacity, demand)
    assert mdp.pair_reward == pytest.approx(other.r, abs=1e-9)
    chances = np.zeros(other.P.shape)
    pairs = np.repeat(np.arange(mdp.pair_count), np.diff(mdp.rows.first_outcome))
    chances[pairs, mdp.next_state] = mdp.rows.probability
    assert chances == pytest.approx(other.P.toarray(), abs=1e-13)


def test_inventory_pays_for_what_was_sold():
    paid = {step.next_state: step.reward for step in bm.worlds.inventory().outcomes(1, 1)}
    assert paid == {0: 16 - 104, 1: 8 - 104 - 0.25, 2: -104 - 0.5}


def test_a_small_car_rental_by_summing_over_days():
    mdp = bm.worlds.car_rental(
        capacity=2, most_moved=9, requests=(1, 0.5), returns=(0, 2), price=7, move_cost=3
    )
    assert mdp.actions((2, 1)) == (-1, 0, 1, 2)
    chances, profit = Counter(), -3 * 2
    # Moving two cars leaves none at the first site, and one too many at the second.
    for asked, returned in product(range(30), repeat=2):
        chance, rented = poisson.pmf(asked, 0.5) * poisson.pmf(returned, 2), min(asked, 2)
        chances[0, min(2 - rented + returned, 2)] += chance
        profit += chance * 7 * rented
    outcomes = mdp.outcomes((2, 1), 2)
    assert {step.next_state: step.probability for step in outcomes} == pytest.approx(chances)
    assert outcomes[0].reward == pytest.approx(profit)


@pytest.mark.parametrize(("levels", "wear"), [(10, 0.3), (3, 0.05), (2, 1.0)])
def test_machine_replacement_by_renewal(levels, wear):
    def cost_per_period(limit):
        cycle = 5 * sum(range(limit)) / wear + 200 + 300 * (limit == levels - 1)
        return cycle / (limit / wear + 1)

    best = bm.solve(bm.worlds.machine_replacement(levels=levels, wear=wear), bm.Average())
    assert best.start_value == pytest.approx(min(map(cost_per_period, range(levels))))


def test_queue_control_by_detailed_balance():
    capacity, arrival, speeds = 4, 0.4, (0.2, 0.5, 0.9)

    def cost_per_step(rule):
        speed, length = np.array(rule), np.arange(capacity + 1)
        up, down = arrival * (1 - speed * (length > 0)), speed * (1 - arrival)
        share = np.cumprod([1, *(up[:-1] / down[1:])])
        return (share @ (length + 30 * speed**2) + share[-1] * up[-1] * 100) / share.sum()

    mdp = bm.worlds.queue_control(capacity=capacity, arrival=arrival, speeds=speeds)
    least = min(map(cost_per_step, product(speeds, repeat=capacity + 1)))
    assert bm.solve(mdp, bm.Average()).start_value == pytest.approx(least)


def test_a_biased_walk_is_the_gamblers_ruin():
    chances = bm.solve(bm.worlds.random_walk(length=7, right=0.6), bm.Reach(label="goal")).values
    assert chances == pytest.approx((1 - (2 / 3) ** np.arange(9)) / (1 - (2 / 3) ** 8))


def test_the_deal_and_the_naturals_are_gymnasiums():
    mdp = bm.worlds.blackjack()
    exact = bm.evaluate(mdp, lambda _: "stick", bm.Horizon(1)).start_value
    table = gymnasium.make("Blackjack-v1", sab=True).unwrapped
    table.reset(seed=0)
    rewards = []
    for _ in range(6000):
        total = table.reset()[0][0]
        while total < 12:
            total = table.step(1)[0][0]
        rewards.append(table.step(0)[1])
    assert np.mean(rewards) == pytest.approx(exact, abs=3 / 6000**0.5)
    assert mdp.start[mdp.states.index("natural")] == pytest.approx(8 / 169)
    assert mdp.outcomes("natural", "stick")[1][:3] == ("draw", pytest.approx(8 / 169), 0)
