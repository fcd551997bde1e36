"""Answers in exact fractions, sharing no code with the solvers."""

from fractions import Fraction
from itertools import product


def tables(mdp):
    """{state: {action: (expected reward, {next state: chance of going on there})}}."""
    model = {}
    for state in mdp.states:
        model[state] = {}
        for action in mdp.actions(state):
            outcomes = mdp.outcomes(state, action)
            total = sum(Fraction(outcome.probability) for outcome in outcomes)
            reward, moves = Fraction(0), {}
            for next_state, probability, paid, terminated in outcomes:
                chance = Fraction(probability) / total
                reward += chance * Fraction(paid)
                if not terminated:
                    moves[next_state] = moves.get(next_state, 0) + chance
            model[state][action] = reward, moves
    return model


def mixture(choice):
    """{action: chance} for an action or a dict of probabilities."""
    weights = choice if isinstance(choice, dict) else {choice: 1}
    total = sum(map(Fraction, weights.values()))
    return {action: Fraction(weight) / total for action, weight in weights.items()}


def policy_values(model, policy, discount):
    states = list(model)
    rows = []
    for state in states:
        row = [Fraction(other == state) for other in states] + [Fraction(0)]
        for action, weight in mixture(policy[state]).items() if model[state] else ():
            reward, moves = model[state][action]
            row[-1] += weight * reward
            for next_state, chance in moves.items():
                row[states.index(next_state)] -= Fraction(discount) * weight * chance
        rows.append(row)
    for column, pivot in enumerate(rows):
        pivot[:] = [entry / pivot[column] for entry in pivot]
        for row in rows:
            if row is not pivot and row[column]:
                row[:] = [
                    entry - row[column] * above for entry, above in zip(row, pivot, strict=True)
                ]
    return [row[-1] for row in rows]


def best_of_all_policies(model, discount, minimize=False):
    everything = product(*[list(actions) or [None] for actions in model.values()])
    values = [
        policy_values(model, dict(zip(model, choice, strict=True)), discount)
        for choice in everything
    ]
    return [(min if minimize else max)(column) for column in zip(*values, strict=True)]


def action_values(model, values, discount):
    worth = dict(zip(model, values, strict=True))
    return {
        state: {
            action: reward
            + Fraction(discount) * sum(chance * worth[to] for to, chance in moves.items())
            for action, (reward, moves) in actions.items()
        }
        for state, actions in model.items()
    }


def horizon_values(model, steps, discount, final, minimize=False, policy=None):
    """A list of values for each step: the optimum's, or those of `policy.at(step)`."""
    values = [[Fraction(value) for value in final]]
    for step in reversed(range(steps)):
        row = []
        for state, worth in action_values(model, values[0], discount).items():
            if policy is None or not worth:
                row.append((min if minimize else max)(worth.values(), default=Fraction(0)))
            else:
                weights = mixture(policy.at(step)[state])
                row.append(sum(weight * worth[action] for action, weight in weights.items()))
        values.insert(0, row)
    return values[:-1]


def assert_within(result, truth):
    for state, lower, value, upper in zip(
        result.mdp.states, result.lower, truth, result.upper, strict=True
    ):
        assert Fraction(lower) <= value <= Fraction(upper), (state, lower, float(value), upper)
