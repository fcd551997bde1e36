"""The long-run reward per step, and among the policies with the best, the one with the most bias.

Every run ends up in an end component, so a state's gain is the best expected gain of the component
that it stops in. The bias is then a total too, of rewards less the gain, until the run settles on
a cycle that earns that gain.
"""

from dataclasses import dataclass, replace

import numpy as np

from bellmark.arrays import ROUNDING, Choices, Flags, Floats
from bellmark.planning.auto import Auto
from bellmark.planning.backup import action_values
from bellmark.planning.certificate import Certificate
from bellmark.planning.monitor import Monitor
from bellmark.planning.problem import Problem
from bellmark.planning.tolerance import ROUNDING_LIMIT, Tolerance, tolerance_from
from bellmark.planning.undiscounted.answer import Answer, expected, may_attain
from bellmark.planning.undiscounted.end_components import end_components
from bellmark.planning.undiscounted.gains import (
    critical_components,
    optimal_gains,
    smallest_reward,
)
from bellmark.planning.undiscounted.graph import (
    Blocks,
    first_pairs,
    of_pairs,
    pair_flags,
    strong_components,
)
from bellmark.planning.undiscounted.iteration import Search
from bellmark.planning.undiscounted.postponing import without_postponing
from bellmark.planning.undiscounted.quotient import Stops
from bellmark.planning.undiscounted.stopping import Stopping

# Biases are not certified. They are solved for, and told apart, to this share of their size.
BIAS_ACCURACY = 1e-9


@dataclass(frozen=True)
class AverageAnswer(Answer):
    problem: Problem
    bias: Floats
    # The size of the numbers that each bias is the sum of.
    scale: Floats
    # About how far off each bias may be.
    doubt: Floats

    @property
    def trusted_bias(self) -> Floats:
        """NaN where runs take too long for it to be found."""
        return np.where(self.doubt <= 1e-4 * self.scale.max() + 1e-280, self.bias, np.nan)

    @property
    def keeps_gain(self) -> Flags:
        return may_attain(self.problem._replace(sign=0.0), self.certificate)

    def action_values(self) -> Floats:
        """The bias if the pair is taken once; infinite if that changes the gain."""
        problem, (gain, lower, upper, choices) = self.problem, self.certificate
        worth = action_values(problem, np.append(self.bias, 0)) - of_pairs(problem, gain)
        mirrored = Certificate(-gain, -upper, -lower, choices)
        worth[~may_attain(problem._replace(sign=0.0), mirrored)] = np.inf
        worth[~self.keeps_gain] = -np.inf
        return worth

    def best_pairs(self) -> Flags:
        problem, (_, lower, upper, choices) = self.problem, self.certificate
        size = (
            np.abs(problem.reward) + expected(problem, self.scale) + of_pairs(problem, self.scale)
        )
        worth, doubt = self.action_values(), of_pairs(problem, 50 * (upper - lower))
        best = worth + BIAS_ACCURACY * size + doubt >= of_pairs(problem, worth[choices])
        # A policy that stays on a cycle has a bias of 0 there on average. Any more is not earned.
        blocks = strong_components(problem, best)
        cycles = end_components(problem, best, blocks)
        excess = problem.with_rewards(of_pairs(problem, -self.bias))
        gains = optimal_gains(excess, cycles, _quietly(tolerance_from(None, None)))
        scale = np.zeros(problem.state_count)
        np.maximum.at(scale, cycles.leader, self.scale)
        noise = 10 * BIAS_ACCURACY * scale[cycles.leader]
        inside = cycles.inside & of_pairs(problem, gains.upper + noise >= 0)
        final = critical_components(excess, inside, blocks, gains, noise).cycles.inside
        return without_postponing(problem, best, final)


def _quietly(tolerance: Tolerance) -> Search:
    return Search(Auto, tolerance, Monitor())


class _Gain:
    """The certificate on the gain of the usable pairs, and what it was found from."""

    def __init__(
        self,
        problem: Problem,
        usable: Flags,
        blocks: Blocks,
        search: Search,
        initial: Floats | None,
    ) -> None:
        self.problem, self.blocks = problem, blocks
        self.cycles = cycles = end_components(problem, usable, blocks)
        self.within = within = optimal_gains(problem, cycles, search, initial)
        self.certificate = Certificate(within.middle, within.lower, within.upper, within.choices)
        self.failure = within.failure
        self.is_one_component = cycles.is_everything()
        if not self.is_one_component:
            middle = within.middle
            error = np.maximum(within.upper - middle, middle - within.lower) * (1 + 4 * ROUNDING)
            stops = Stops(_stop_rewards(problem, within.choices >= 0, middle), error)
            unpaid = problem.with_rewards(np.zeros(len(usable)))
            staying = np.where(within.choices >= 0, within.choices, first_pairs(problem, usable))
            stopping = Stopping(unpaid, usable, blocks, cycles, stops, staying)
            self.certificate, failure = (
                stopping.with_sure_winners()
                .with_certainties()
                .solve(_quietly(search.tolerance) if self.failure else search.automatic)
            )
            # No gain lies outside those of the components, and the 0 of an end.
            for numbers in self.certificate[:3]:
                np.clip(numbers, min(within.lower.min(), 0), max(within.upper.max(), 0), numbers)
            self.failure = self.failure or failure
        if search.tolerance.admits(*self.certificate[1:3]):
            self.failure = None
        elif not search.tolerance.is_default:
            self.failure = self.failure or ROUNDING_LIMIT


def _stop_rewards(problem: Problem, staying: Flags, reward: Floats) -> Floats:
    """A terminal state has stopped already, for 0."""
    return np.where(staying, reward, np.where(np.diff(problem.first_pair), -np.inf, 0))


def solve_average(problem: Problem, search: Search, initial: Floats | None = None) -> AverageAnswer:
    everything = np.ones(len(problem.reward), np.bool_)
    blocks = strong_components(problem, everything)
    gain = _Gain(problem, everything, blocks, search, initial)
    certificate = gain.certificate
    answer = AverageAnswer(certificate, gain.failure, problem, *np.zeros((3, problem.state_count)))
    if gain.failure:
        return answer
    bias, doubt, choices = _most_bias(gain, answer.keeps_gain)
    if not np.array_equal(choices, certificate.choices):
        # What passed for ties could have cost some gain, so the policy gets a proof of its own.
        chosen, quietly = pair_flags(problem, choices), _quietly(search.tolerance)
        own = _Gain(problem, chosen, blocks, quietly, gain.within.relative)
        lower = np.minimum(certificate.lower, own.certificate.lower)
        misses = search.tolerance.misses(lower, certificate.upper)
        if search.tolerance.is_default:
            # Near 0, where rounding sets the width, it is enough that the two gains may be equal.
            near_zero = (lower <= 0) & (own.certificate.upper >= 0) & (certificate.lower <= 0)
            misses &= ~near_zero
        if not (own.failure or misses.any()):
            certificate = certificate._replace(lower=lower, choices=choices)
        else:
            bias, doubt, _ = _most_bias(gain, pair_flags(problem, certificate.choices))
    scale = np.abs(bias) + np.abs(gain.within.relative[:-1]) + smallest_reward(problem)
    return replace(answer, certificate=certificate, bias=bias, scale=scale, doubt=doubt)


def _most_bias(gain: _Gain, usable: Flags) -> tuple[Floats, Floats, Choices]:
    """The greatest bias of these pairs' policies with the gain, its doubt, and one with it."""
    problem, blocks, within = gain.problem, gain.blocks, gain.within
    values, lower, _, _ = gain.certificate
    stays = (within.choices >= 0) & (within.upper >= lower)
    inside = gain.cycles.inside & usable & of_pairs(problem, stays)
    critical = critical_components(problem, inside, blocks, within)

    # On a cycle that earns the gain, the bias is the relative value less its long-run mean.
    relative, quietly = within.relative[:-1], _quietly(Tolerance(np.inf, 0.0))
    shifts = optimal_gains(
        problem.with_rewards(of_pairs(problem, -relative)), critical.cycles, quietly
    )
    settled = shifts.choices >= 0
    doubt = np.full(len(values), (shifts.upper - shifts.lower).max())
    leaders = critical.cycles.leader[settled]
    if gain.is_one_component and (leaders == leaders[0]).all():
        ways = first_pairs(problem, critical.tight & usable)
        return relative + shifts.middle[settled][0], doubt, np.where(settled, shifts.choices, ways)

    # Rewards are measured against the relative values, so that those cycles are crossed for free.
    rewards = critical.advantage - of_pairs(problem, values)
    rewards[inside] = np.where(critical.tight, 0, np.minimum(rewards, 0))[inside]
    stops = Stops(_stop_rewards(problem, settled, shifts.middle), np.zeros(len(values)))
    stopping = Stopping(
        problem.with_rewards(rewards), usable, blocks, critical.cycles, stops, shifts.choices
    )
    (totals, least, most, choices), _ = stopping.solve(_quietly(tolerance_from(None, None)))
    return relative + totals, doubt + (most - least), choices
