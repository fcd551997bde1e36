"""Totals, gains and biases of every policy in exact fractions, sharing no code with the solvers."""

from fractions import Fraction
from itertools import product
from math import inf

from exact import mixture

END = object()
UNDEFINED = None


def chain_of(mdp, policy, goals=()):
    """{state: (reward, {next state: chance})}. Goals, terminal states and the end stay put."""
    chain = {END: (Fraction(0), {END: Fraction(1)})}
    for state in mdp.states:
        reward, moves = Fraction(0), {}
        if state in goals or not mdp.actions(state):
            moves = {state: Fraction(1)}
        for action, weight in {} if moves else mixture(policy[state]).items():
            outcomes = mdp.outcomes(state, action)
            total = sum(Fraction(outcome.probability) for outcome in outcomes)
            for next_state, probability, paid, terminated in outcomes:
                chance = weight * Fraction(probability) / total
                to = END if terminated and next_state not in goals else next_state
                reward, moves[to] = reward + chance * Fraction(paid), moves.get(to, 0) + chance
        chain[state] = reward, moves
    return chain


def reachable(chain):
    reach = {state: {state, *moves} for state, (_, moves) in chain.items()}
    for middle, state in product(chain, chain):
        if middle in reach[state]:
            reach[state] |= reach[middle]
    return reach


def totals_until(chain, rewards, fixed):
    """x = rewards + P x outside `fixed`, which every state must surely reach."""
    states = [state for state in chain if state not in fixed]
    rows = []
    for state in states:
        moves = chain[state][1]
        known = sum(chance * fixed[to] for to, chance in moves.items() if to in fixed)
        row = [Fraction(other == state) - moves.get(other, 0) for other in states]
        rows.append([*row, rewards(state) + known])
    for column, pivot in enumerate(rows):
        pivot[:] = [entry / pivot[column] for entry in pivot]
        for row in rows:
            if row is not pivot and row[column]:
                row[:] = [a - row[column] * b for a, b in zip(row, pivot, strict=True)]
    return {**fixed, **{state: row[-1] for state, row in zip(states, rows, strict=True)}}


def anchors(chain):
    """One state of each recurrent class."""
    reach = reachable(chain)
    classes = {frozenset(reach[s]) for s in chain if all(s in reach[t] for t in reach[s])}
    return {next(iter(members)): members for members in classes}


def long_run_mean(chain, rewards):
    """By renewal: the rewards of one return to an anchor, over the time that it takes."""
    zeros = dict.fromkeys(anchors(chain), Fraction(0))

    def one_return(paid):
        later = totals_until(chain, paid, zeros)
        return {a: paid(a) + sum(p * later[to] for to, p in chain[a][1].items()) for a in zeros}

    earned, taken = one_return(rewards), one_return(lambda _: 1)
    return totals_until(chain, lambda _: 0, {a: earned[a] / taken[a] for a in zeros})


def gain_and_bias(chain):
    gain = long_run_mean(chain, lambda state: chain[state][0])
    zeros = dict.fromkeys(anchors(chain), Fraction(0))
    relative = totals_until(chain, lambda state: chain[state][0] - gain[state], zeros)
    mean = long_run_mean(chain, relative.get)
    return {state: (gain[state], relative[state] - mean[state]) for state in chain}


def total(chain):
    reach, both, values = reachable(chain), gain_and_bias(chain), {}
    for state in chain:
        classes = {a: members for a, members in anchors(chain).items() if a in reach[state]}
        infinities = {inf if both[a][0] > 0 else -inf for a in classes if both[a][0]}
        swings = any(chain[member][0] for members in classes.values() for member in members)
        if len(infinities) == 1:
            values[state] = infinities.pop()
        else:
            values[state] = UNDEFINED if swings else both[state][1]
    return values


def chance_of(chain, goals):
    return long_run_mean(chain, lambda state: Fraction(state in goals))


def total_until(chain, goals, worst):
    chance, values = chance_of(chain, goals), total(chain)
    return {state: values[state] if chance[state] == 1 else worst for state in chain}


def all_policies(mdp):
    choices = product(*[mdp.actions(state) or [None] for state in mdp.states])
    return [dict(zip(mdp.states, choice, strict=True)) for choice in choices]
