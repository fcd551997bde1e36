"""The shop of perishable.py with a product that keeps for six days: a million states.

Usage: bellmark solve examples/perishable_large.py:shop --discount 0.99 --output orders.parquet
"""

import numba

import bellmark as bm

DEMAND = (0.1, 0.2, 0.4, 0.2, 0.1)  # the probability of 0, 1, ... customers in a day
PRICE, UNIT_COST, DELIVERY = 5.0, 2.0, 3.0
MOST_ORDERED = 9


@numba.njit
def outcomes(shelf):
    """A shelf counts the units from the oldest, `a`, to the freshest, `f`."""
    a, b, c, d, e, f = shelf
    for order in range(MOST_ORDERED + 1):
        bill = DELIVERY + UNIT_COST * order if order else 0.0
        for demand, probability in enumerate(DEMAND):
            following = (
                left(b, demand - a),
                left(c, demand - a - b),
                left(d, demand - a - b - c),
                left(e, demand - a - b - c - d),
                left(f, demand - a - b - c - d - e),
                order,
            )
            yield order, following, probability, PRICE * min(demand, sum(shelf)) - bill


@numba.njit
def left(units, unmet):
    """What remains of one day's units after the demand that older ones did not meet."""
    return max(units - max(unmet, 0), 0)


def shop():
    return bm.from_function(outcomes, start=(0, 0, 0, 0, 0, 0))
