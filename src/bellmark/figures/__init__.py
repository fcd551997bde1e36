"""The computational figures of Sutton and Barto's second edition, each written as a user would.

Each function computes one afresh, by default at the book's own run counts, and gives a Matplotlib
figure. Exact answers are dashed.
"""

from collections.abc import Callable

from matplotlib.figure import Figure

from bellmark.figures import (
    bandits,
    dyna,
    dynamic_programming,
    monte_carlo,
    policy_gradient,
    td_control,
    td_prediction,
)

ALL: dict[str, Callable[..., Figure]] = {
    "2.2": bandits.epsilon_greedy,
    "2.3": bandits.optimistic_start,
    "2.4": bandits.upper_bounds,
    "2.5": bandits.gradient,
    "2.6": bandits.parameter_study,
    "3.2": dynamic_programming.random_values,
    "3.5": dynamic_programming.optimal_values,
    "4.1": dynamic_programming.policy_evaluation,
    "4.2": dynamic_programming.car_rental,
    "4.3": dynamic_programming.gambler,
    "5.1": monte_carlo.blackjack_values,
    "5.2": monte_carlo.blackjack_policy,
    "5.3": monte_carlo.importance_sampling,
    "5.4": monte_carlo.infinite_variance,
    "random-walk": td_prediction.random_walk,
    "windy": td_control.windy,
    "6.3": td_control.interim_and_asymptotic,
    "6.4": td_control.cliff,
    "6.5": td_control.maximization_bias,
    "7.2": td_prediction.n_steps,
    "8.2": dyna.planning_steps,
    "8.4": dyna.blocking_maze,
    "8.5": dyna.shortcut_maze,
    "13.1": policy_gradient.reinforce,
    "13.2": policy_gradient.baseline,
}
# The cliff has no number in later printings, where it is part of example 6.6.
OTHER_NAMES = {"cliff": "6.4"}

__all__ = ["ALL", "OTHER_NAMES"]
