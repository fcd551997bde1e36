"""How much to order of a product that keeps for three days.

Usage: bellmark solve examples/perishable.py:shop --discount 0.99
"""

import bellmark as bm

DEMAND = (0.1, 0.2, 0.4, 0.2, 0.1)  # the probability of 0, 1, ... customers in a day
PRICE, UNIT_COST, DELIVERY = 5.0, 2.0, 3.0
MOST_ORDERED = 6


def outcomes(shelf):
    old, middling, fresh = shelf
    for order in range(MOST_ORDERED + 1):
        bill = DELIVERY + UNIT_COST * order if order else 0.0
        for demand, probability in enumerate(DEMAND):
            # The oldest units sell first. Those that are left of them are thrown away.
            sold = min(demand, old + middling + fresh)
            fresh_left = min(fresh, old + middling + fresh - sold)
            middling_left = min(middling, old + middling + fresh - sold - fresh_left)
            yield order, (middling_left, fresh_left, order), probability, PRICE * sold - bill


def shop():
    return bm.from_function(outcomes, start=(0, 0, 0))
