"""Small models written out as rows, and random ones for property tests."""

import numpy as np
from hypothesis import strategies as st

from bellmark.model.build import build
from bellmark.model.draft import group_outcomes
from bellmark.model.names import Names


def model(rows, states=(), minimize=False, normalize=False, start=None):
    """Rows are (state, action, next state, probability, reward), and optionally terminated."""
    state, action, next_state, probability, reward, ends = zip(
        *[(*row, False)[:6] for row in rows], strict=True
    )
    states, actions = (
        Names(dict.fromkeys((*states, *state, *next_state))),
        Names(dict.fromkeys(action)),
    )
    draft = group_outcomes(
        states,
        actions,
        state=np.array([states.index(name) for name in state]),
        action=np.array([actions.index(name) for name in action]),
        next_state=np.array([states.index(name) for name in next_state]),
        probability=np.array(probability, float),
        reward=np.array(reward, float),
        terminated=np.array(ends),
    )
    return build(draft, minimize=minimize, start=start, normalize=normalize)


def random_model(seed, most_states=5):
    """Rich in ties, zeros, cancelling rewards, traps, rare outcomes and mixed scales."""
    rng = np.random.default_rng(seed)
    count, ending = rng.integers(1, most_states + 1), rng.choice([0, 0, 0.15])
    scale = 10.0 ** rng.choice([0, 0, -12, 12, rng.integers(-100, 100)])
    draw_reward = [
        rng.normal,
        rng.random,
        lambda: rng.integers(-2, 3),
        lambda: -rng.integers(0, 2),
        lambda: rng.random() < 0.15,
        lambda: rng.normal() * 10.0 ** rng.integers(-12, 13),
        lambda: -1e12 if rng.random() < 0.15 else rng.random(),
    ][rng.integers(7)]
    draw_weight = [rng.random, lambda: 1, lambda: 10.0 ** -rng.integers(0, 14)][rng.integers(3)]
    per_outcome, rows = rng.random() < 0.4, []
    for state in range(count):
        if state and rng.random() < ending:
            continue
        absorbing = rng.random() < 0.15
        for action in range(rng.integers(1, 4)):
            shared = draw_reward()
            for _ in range(rng.integers(1, 4)):
                reward = scale * (draw_reward() if per_outcome else shared)
                next_state = state if absorbing else int(rng.integers(count))
                rows.append(
                    (state, action, next_state, draw_weight(), reward, rng.random() < ending)
                )
    return model(rows, range(count), minimize=rng.random() < 0.3, normalize=True)


models = st.integers(0, 2**32).map(random_model)
discounts = st.sampled_from([0.0, 0.5, 0.9, 0.99, 0.9999, 0.999999]) | st.floats(0, 0.999999)


def cyclic_model(seed, most_states=5):
    """Rich in cycles that pay nothing or cancel out, in ties, traps and several classes."""
    rng = np.random.default_rng(seed)
    count, ending = rng.integers(1, most_states + 1), rng.choice([0, 0.1, 0.3])
    scale = 2.0 ** rng.choice([0, 0, -40, 40])
    rewards = [[0, 0, 1], [0, -1], [0, 0, -1, 1], [-2, -1, 0, 1], [-2, -1], [1, 2, 3]][
        rng.integers(6)
    ]
    height = rng.integers(0, 3, count) * (rng.random() < 0.2)
    splits = [[1], [1], [1], [0.5, 0.5], [0.25, 0.75], [0.5, 0.25, 0.25]]
    rows = []
    for state in range(count):
        if state and rng.random() < ending:
            continue
        absorbing = rng.random() < 0.15
        for action in range(rng.integers(1, 4)):
            reward = rng.choice(rewards)
            for chance in splits[rng.integers(len(splits))]:
                to = state if absorbing else int(rng.integers(count))
                paid = scale * (reward + height[state] - height[to])
                rows.append((state, action, to, chance, paid, rng.random() < ending / 2))
    return model(rows, range(count), minimize=rng.random() < 0.3)


cyclic_models = st.integers(0, 2**32).map(cyclic_model)
