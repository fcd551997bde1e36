"""Stock that meets Poisson demand."""

from typing import Annotated

import numpy as np

from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.worlds.assembly import Pairs, assemble, require_room, tuples
from bellmark.worlds.catalogue import world
from bellmark.worlds.distributions import after_arrivals, after_demand
from bellmark.worlds.parameters import Amount, Count, Means, Size, whole


@world("--average")
def inventory(
    *,
    capacity: Count = 100,
    demand: Size = 10.0,
    price: Amount = 8.0,
    unit_cost: Amount = 4.0,
    order_cost: Amount = 100.0,
    holding_cost: Amount = 0.25,
) -> MDP:
    """How much to order each period, for the most profit.

    A state is the stock, and an action the units ordered, which arrive at once. Demand is Poisson,
    and what cannot be met is lost. The start is no stock. Labels: empty.

    Parameters:
        capacity: The most units in stock.
        demand: The mean demand in a period.
        price: What a unit sells for.
        unit_cost: What a unit costs to buy.
        order_cost: What an order costs, whatever its size.
        holding_cost: What a unit costs that is left at the end of a period.
    """
    require_room((capacity + 1) ** 2 * (capacity + 2) // 2, "inventory", "Lower the capacity")
    units = np.arange(capacity + 1)
    stock, order = np.nonzero(units[:, None] + units <= capacity)
    on_sale = stock + order
    outlay = unit_cost * order + order_cost * (order > 0)
    # A unit that is left is not sold, and must be held.
    profit = (price * on_sale - outlay)[:, None] - (price + holding_cost) * units
    return assemble(
        Names(units),
        Names(units),
        Pairs(stock, order, units, after_demand(capacity, demand)[on_sale], profit),
        start=0,
        labels={"empty": units == 0},
    )


@world("--discount 0.9")
def car_rental(
    *,
    capacity: Count = 20,
    most_moved: Annotated[int, whole(0)] = 5,
    requests: Means = (3.0, 4.0),
    returns: Means = (3.0, 2.0),
    price: Amount = 10.0,
    move_cost: Amount = 2.0,
) -> MDP:
    """Jack moves cars between two sites overnight (Sutton and Barto, example 4.2).

    A state is the cars at each site in the evening, and an action the cars moved from the first
    to the second, or back if negative. Requests and returns are Poisson, with their full tails.
    The reward is the day's expected profit. Both sites start half full.

    Parameters:
        capacity: The most cars at a site. Any more are lost.
        most_moved: The most cars moved in a night.
        requests: The mean requests in a day, at each site.
        returns: The mean returns in a day, at each site.
        price: What a rental earns.
        move_cost: What moving a car costs.
    """
    most_moved, size = min(most_moved, capacity), capacity + 1
    require_room(size**4 * (2 * most_moved + 1), "car_rental", "Lower the capacity or most_moved")
    cars, moves = np.arange(size), np.arange(-most_moved, most_moved + 1)
    first, second = np.divmod(np.arange(size**2), size)
    state, action = np.nonzero((moves <= first[:, None]) & (-moves <= second[:, None]))
    moved = moves[action]
    mornings = np.minimum([first[state] - moved, second[state] + moved], capacity)

    evenings, profit = [], -move_cost * np.abs(moved)
    for morning, requested, returned in zip(mornings, requests, returns, strict=True):
        unrented = after_demand(capacity, requested)
        profit = profit + price * (cars - unrented @ cars)[morning]
        evenings.append((unrented @ after_arrivals(capacity, returned))[morning])
    chances = (evenings[0][:, :, None] * evenings[1][:, None, :]).reshape(len(state), -1)
    return assemble(
        tuples(first, second),
        Names(moves),
        Pairs(state, action, np.arange(size**2), chances, profit[:, None]),
        start=(capacity // 2, capacity // 2),
    )
