"""Whom to serve, and how fast."""

from itertools import product

import numpy as np

from bellmark.model.mdp import MDP
from bellmark.model.names import Names
from bellmark.worlds.assembly import Pairs, assemble, require_room
from bellmark.worlds.catalogue import world
from bellmark.worlds.distributions import binomial
from bellmark.worlds.parameters import Amount, Amounts, Chance, Chances, Count


@world("--average")
def access_control(
    *, servers: Count = 10, priorities: Amounts = (1, 2, 4, 8), release: Chance = 0.06
) -> MDP:
    """Which customers to give a server (Sutton and Barto, example 10.2).

    A state is (free servers, priority of the next customer). The actions are "reject" and, with a
    server free, "accept", which pays the priority. All servers start free. Labels: full.

    Parameters:
        servers: How many servers there are.
        priorities: What each kind of customer pays. The kinds are equally likely.
        release: The chance that a busy server comes free in a step.
    """
    kinds = len(priorities)
    count = (servers + 1) * kinds
    require_room(2 * count**2, "access_control", "Lower the servers")
    free, kind = np.divmod(np.arange(count), kinds)
    pay = np.array(priorities)[kind]
    state, accepts = np.nonzero(np.column_stack([free >= 0, free > 0]))
    busy = servers - free[state] + accepts
    chances = binomial(servers, 1 - release)[busy][:, servers - free] / kinds
    return assemble(
        Names(product(range(servers + 1), priorities)),
        Names(["reject", "accept"]),
        Pairs(state, accepts, np.arange(count), chances, (accepts * pay[state])[:, None]),
        start=(free == servers) / kinds,
        labels={"full": free == 0},
    )


@world("--average")
def queue_control(
    *,
    capacity: Count = 50,
    arrival: Chance = 0.4,
    speeds: Chances = (0.0, 0.3, 0.6, 0.9),
    holding_cost: Amount = 1.0,
    service_cost: Amount = 30.0,
    loss_cost: Amount = 100.0,
) -> MDP:
    """How fast to serve a queue, for the least cost.

    A state is the number of customers, and an action a speed: the chance that one is served in
    this step. After that, one may arrive. The queue starts empty. Labels: empty, full.

    Parameters:
        capacity: The most customers. One who finds the queue full is lost.
        arrival: The chance of an arrival in a step.
        speeds: The speeds to choose from.
        holding_cost: What a customer costs for each step in the queue.
        service_cost: What a step at speed 1 costs. It goes with the square of the speed.
        loss_cost: What a lost customer costs.
    """
    require_room(4 * (capacity + 1) * len(speeds), "queue_control", "Lower the capacity")
    lengths = np.arange(capacity + 1)
    length, action = np.divmod(np.arange(len(lengths) * len(speeds)), len(speeds))
    waiting, speed = length[:, None], np.array(speeds, float)[action, None]
    served, arrived = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    service = speed * (waiting > 0)
    chances = np.where(served, service, 1 - service) * np.where(arrived, arrival, 1 - arrival)
    wanting = waiting - served + arrived
    cost = holding_cost * waiting + service_cost * speed**2 + loss_cost * (wanting > capacity)
    return assemble(
        Names(lengths),
        Names(speeds),
        Pairs(length, action, wanting.clip(0, capacity), chances, cost),
        start=0,
        minimize=True,
        labels={"empty": lengths == 0, "full": lengths == capacity},
    )
