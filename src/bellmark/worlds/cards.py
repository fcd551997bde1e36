"""Blackjack with an infinite deck, exactly."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from bellmark.model.functions import from_function
from bellmark.model.mdp import MDP
from bellmark.worlds.catalogue import world
from bellmark.worlds.parameters import Amount, whole

# The chance of each card. An ace is 1, and a face card 10.
DECK = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
NATURAL_CHANCE = 2 * DECK[1] * DECK[10]
PAYOFFS = {"win": 1.0, "draw": 0.0, "lose": -1.0}

# The sum, and whether an ace counts 11 in it.
Hand = tuple[int, bool]
EMPTY: Hand = 0, False


@world("--total")
def blackjack(
    *, dealer_sticks: Annotated[int, whole(12, 21)] = 17, natural_reward: Amount = 1.0
) -> MDP:
    """Hit or stick, with an infinite deck (Sutton and Barto, examples 5.1 and 5.4).

    A state is (player's sum, dealer's card, usable ace); the dealer's ace is 1. The actions are
    "stick" and "hit". The start is the deal, with any sum below 12 hit at once. An ace and a ten
    as the first two cards is the state "natural", which wins unless the dealer has one too. The
    game ends in "win", "draw" or "lose", for 1, 0 or -1. Labels: those three, goal (a win), end.

    Parameters:
        dealer_sticks: The least sum on which the dealer sticks.
        natural_reward: What a win with a natural pays.
    """

    def outcomes(state: Any) -> Iterator[tuple[str, Any, float, float]]:
        if state == "natural":
            yield "stick", "win", 1 - NATURAL_CHANCE, natural_reward
            yield "stick", "draw", NATURAL_CHANCE, 0.0
        elif state not in PAYOFFS:
            total, showing, usable = state
            results: dict[str, float] = defaultdict(float)
            for (dealt, _), chance in _drawn_to(dealer_sticks, _add(EMPTY, showing)).items():
                beaten = dealt > 21 or dealt < total
                results["win" if beaten else "draw" if dealt == total else "lose"] += chance
            for result, chance in results.items():
                yield "stick", result, chance, PAYOFFS[result]
            for card, chance in DECK.items():
                after, ace = _add((total, usable), card)
                if after > 21:
                    yield "hit", "lose", chance, PAYOFFS["lose"]
                else:
                    yield "hit", (after, showing, ace), chance, 0.0

    mdp = from_function(outcomes, _deal())
    return mdp.with_labels({end: [end] for end in PAYOFFS} | {"goal": ["win"], "end": [*PAYOFFS]})


def _add(hand: Hand, card: int) -> Hand:
    total, usable = hand
    hard = total - 10 * usable + card
    return (hard + 10, True) if (usable or card == 1) and hard <= 11 else (hard, False)


@cache
def _drawn_to(least: int, hand: Hand) -> dict[Hand, float]:
    """The chance of each hand after drawing until the sum is at least `least`."""
    if hand[0] >= least:
        return {hand: 1.0}
    chances: dict[Hand, float] = defaultdict(float)
    for card, chance in DECK.items():
        for final, onward in _drawn_to(least, _add(hand, card)).items():
            chances[final] += chance * onward
    return chances


def _deal() -> dict[Any, float]:
    hands = dict(_drawn_to(12, EMPTY))
    hands[21, True] -= NATURAL_CHANCE
    states = {
        (total, showing, usable): chance * DECK[showing]
        for (total, usable), chance in hands.items()
        for showing in DECK
    }
    return {**dict(sorted(states.items())), "natural": NATURAL_CHANCE}
