"""Each update, beside the textbook's in plain Python on the same trajectory, and worked by hand."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bellmark as bm
from bellmark.learning.episodes import ACTION, STATE

END, STEP_SIZE, EPSILON, DISCOUNT, GAIN_STEP, INITIAL, LIMIT = 3, 0.25, 0.5, 0.9, 0.2, 0.5, 7
REWARDS = np.random.default_rng(0).normal(size=(3, 4))
CRITERIA = [bm.Discounted(DISCOUNT), bm.Average()]
LOOKS_AHEAD = [{}, {"n": 3}, {"trace_decay": 0.8}, {"trace_decay": 0.8, "traces": "accumulating"}]


def hops(can_end=True):
    """An action is the state that it leads to, so the states tell the whole trajectory."""

    def outcomes(state):
        if state != END:
            yield from ((to, to, 1.0, REWARDS[state, to]) for to in range(3 + can_end))

    return bm.from_function(outcomes, 0)


def step_by_step(learner, criterion, steps=80, **options):
    """The run after each step, with its state, action, next action, and whether an episode ends."""
    world = hops(not isinstance(criterion, bm.Average))
    assert list(world.states)[:3] == [0, 1, 2]
    run, state, length = None, 0, 0
    for _ in range(steps):
        if run is None:
            options |= {"steps": 1, "checkpoints": 0, "episode_limit": LIMIT}
            run = bm.learn(world, learner, criterion, **options)
        else:
            run = bm.resume(run, steps=1, checkpoints=0)
        action, next_action = run.memories[0].counts[[STATE, ACTION]]
        ended = action == END or length + 1 == LIMIT
        yield run, state, action, next_action, ended
        state, length = (0, 0) if ended else (action, length + 1)


class Textbook:
    """Chapters 6, 7, 10 and 12, with a trace for every entry of the table."""

    def __init__(self, criterion, actions, n=1, trace_decay=0.0, traces="replacing"):
        self.q, self.traces = np.full((3, actions), INITIAL), np.zeros((3, actions))
        self.discount, self.gain, self.pending = criterion.discount, 0.0, []
        self.gain_step = GAIN_STEP * isinstance(criterion, bm.Average)
        self.n, self.decay, self.accumulates = n, trace_decay, traces == "accumulating"

    def observe(self, pair, reward, future, ended):
        if self.decay:
            error = reward - self.gain + self.discount * future - self.q[pair]
            self.traces *= self.discount * self.decay
            self.traces[pair] = 1 + self.traces[pair] * self.accumulates
            self.q += STEP_SIZE * error * self.traces
            self.gain += self.gain_step * STEP_SIZE * error
        else:
            self.pending.append((pair, reward))
            if len(self.pending) == self.n:
                self.update_oldest(future)
        if ended:
            self.cut(future)

    def cut(self, future):
        self.traces[:] = 0
        while self.pending:
            self.update_oldest(future)

    def update_oldest(self, future):
        terms = [reward - self.gain for _, reward in self.pending] + [future]
        pair, _ = self.pending.pop(0)
        error = terms @ self.discount ** np.arange(len(terms)) - self.q[pair]
        self.q[pair] += STEP_SIZE * error
        self.gain += self.gain_step * STEP_SIZE * error


FUTURES = {
    bm.QLearning: lambda row, _: row.max(),
    bm.Sarsa: lambda row, action: row[action],
    bm.ExpectedSarsa: lambda row, _: (1 - EPSILON) * row.max() + EPSILON * row.mean(),
}
RATES = {"step_size": STEP_SIZE, "gain_step": GAIN_STEP, "initial": INITIAL}


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("ahead", LOOKS_AHEAD, ids=str)
@pytest.mark.parametrize("kind", FUTURES)
def test_control_follows_the_textbook(kind, ahead, criterion):
    is_average = isinstance(criterion, bm.Average)
    book = Textbook(criterion, 4 - is_average, **ahead)
    learner = kind(explore=bm.EpsilonGreedy(EPSILON), **RATES, **ahead)
    for run, state, action, next_action, ended in step_by_step(learner, criterion):
        if kind is bm.QLearning and book.q[state, action] < book.q[state].max():
            book.cut(book.q[state].max())
        future = 0 if action == END else FUTURES[kind](book.q[action], next_action)
        book.observe((state, action), REWARDS[state, action], future, ended)
        assert_allclose(run.q[0], book.q.ravel(), atol=1e-12)
        assert_allclose(run.values[0, :3], book.q.max(axis=1), atol=1e-12)
        assert not is_average or run.gain[0] == pytest.approx(book.gain)


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("ahead", LOOKS_AHEAD, ids=str)
def test_td_follows_the_textbook(ahead, criterion):
    book = Textbook(criterion, 1, **ahead)
    trajectory = step_by_step(bm.TD(**RATES, **ahead), criterion, policy="uniform")
    for run, state, action, _, ended in trajectory:
        future = 0 if action == END else book.q[action, 0]
        book.observe((state, 0), REWARDS[state, action], future, ended)
        assert_allclose(run.values[0, :3], book.q[:, 0], atol=1e-12)


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
def test_double_q_learning_picks_with_one_table_and_values_with_the_other(criterion):
    is_average, gain, turns = isinstance(criterion, bm.Average), 0.0, [0, 0]
    tables = np.full((2, 3, 4 - is_average), INITIAL)
    learner = bm.DoubleQLearning(explore=bm.EpsilonGreedy(EPSILON), **RATES)
    for run, state, action, _, _ in step_by_step(learner, criterion):
        arrays = run.memories[0].arrays
        own = int(arrays["first_visits"].sum() == turns[0])
        turns[own] += 1
        futures = np.zeros(1)
        if action != END:
            futures = tables[1 - own, action, tables[own, action] == tables[own, action].max()]
        targets = REWARDS[state, action] - gain + criterion.discount * futures
        after = np.reshape([arrays["first"], arrays["second"]], tables.shape)
        change = after[own, state, action] - tables[own, state, action]
        assert np.isclose(change, STEP_SIZE * (targets - tables[own, state, action])).any()
        tables[own, state, action] += change
        gain += GAIN_STEP * change * is_average
        assert_allclose(run.q[0], tables.mean(axis=0).ravel(), atol=1e-12)
    assert min(turns) > 25


def episodes_of(trajectory):
    episode = []
    for run, state, action, _, ended in trajectory:
        episode.append((state, action))
        if ended:
            yield run, episode
            episode = []


def returns_of(episode, values):
    """An episode that was cut is closed by the estimate of its last state."""
    last = episode[-1][1]
    terms = [REWARDS[pair] for pair in episode] + [0 if last == END else values[last]]
    return [terms[at:] @ DISCOUNT ** np.arange(len(terms) - at) for at in range(len(episode))]


@pytest.mark.parametrize("first_visit", [True, False])
def test_monte_carlo_control_follows_the_textbook(first_visit):
    learner = bm.MonteCarlo(
        step_size=bm.ByVisits(1), explore=bm.EpsilonGreedy(EPSILON), first_visit=first_visit
    )
    totals, counts, q = np.zeros((3, 3, 4))
    for run, episode in episodes_of(step_by_step(learner, CRITERIA[0])):
        values = (1 - EPSILON) * q.max(axis=1) + EPSILON * q.mean(axis=1)
        for at, (pair, total) in enumerate(zip(episode, returns_of(episode, values), strict=True)):
            if not (first_visit and pair in episode[:at]):
                totals[pair], counts[pair] = totals[pair] + total, counts[pair] + 1
        q = totals / np.maximum(counts, 1)
        assert_allclose(run.q[0], q.ravel(), atol=1e-12)
    assert np.array_equal(run.visits[0], counts.ravel())


@pytest.mark.parametrize("first_visit", [True, False])
@pytest.mark.parametrize("sampling", ["ordinary", "weighted"])
def test_importance_sampling_follows_equations_5_5_and_5_6(sampling, first_visit):
    target = {0: 0.0, 1: 0.2, 2: 0.3, END: 0.5}
    learner = bm.OffPolicyMonteCarlo(sampling=sampling, first_visit=first_visit)
    totals, masses, values = np.zeros((3, 3))
    for run, episode in episodes_of(step_by_step(learner, CRITERIA[0], policy=lambda _: target)):
        states = [state for state, _ in episode]
        for at, total in enumerate(returns_of(episode, values)):
            if not (first_visit and states[at] in states[:at]):
                ratio = np.prod([target[action] / 0.25 for _, action in episode[at:]])
                totals[states[at]] += ratio * total
                masses[states[at]] += ratio if sampling == "weighted" else 1
        values = totals / np.where(masses, masses, 1)
        assert_allclose(run.values[0, :3], values, atol=1e-12)
    assert values.all()


def test_off_policy_control_follows_section_5_7():
    learner = bm.OffPolicyMonteCarlo(behaviour="uniform", first_visit=False)
    q, masses = np.zeros((2, 3, 4))
    for run, episode in episodes_of(step_by_step(learner, CRITERIA[0])):
        weight = 1.0
        for pair, total in zip(episode[::-1], returns_of(episode, q.max(1))[::-1], strict=True):
            masses[pair] += weight
            q[pair] += weight / masses[pair] * (total - q[pair])
            if pair[1] != np.where(masses > 0, q, -np.inf)[pair[0]].argmax():
                break
            weight /= 0.25
        assert_allclose(run.q[0][masses.ravel() > 0], q[masses > 0], atol=1e-12)
    assert masses.max() > 16


def corridor():
    """Four steps, of which the last pays 8."""
    return bm.from_function(lambda at: [("on", at + 1, 1.0, 8.0 * (at == 3))] * (at < 4), 0)


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        (bm.QLearning(step_size=0.5), [0, 0, 0, 4]),
        (bm.Sarsa(step_size=0.5, n=3), [0, 1, 2, 4]),
        (bm.Sarsa(step_size=0.5, trace_decay=0.5), [1 / 16, 1 / 4, 1, 4]),
        (bm.MonteCarlo(), [1, 2, 4, 8]),
        (bm.DynaQ(step_size=0.5, planning_steps=0), [0, 0, 0, 4]),
        (bm.DynaQ(step_size=1.0, planning_steps=200), [1, 2, 4, 8]),
        (bm.PrioritizedSweeping(planning_steps=3), [0, 2, 4, 8]),
        (bm.PrioritizedSweeping(threshold=3), [0, 0, 4, 8]),
    ],
)
def test_one_episode_worked_by_hand(learner, expected):
    assert bm.learn(corridor(), learner, bm.Discounted(0.5), episodes=1).q[0].tolist() == expected


def test_dyna_q_plus_pays_for_the_time_since_a_pair_was_tried():
    learner = bm.DynaQ(step_size=1.0, planning_steps=200, bonus=0.5)
    q = bm.learn(corridor(), learner, bm.Discounted(0), episodes=1).q[0]
    assert_allclose(q, 0.5 * np.sqrt([3, 2, 1, 0]) + [0, 0, 0, 8])


@pytest.mark.parametrize(
    ("schedule", "step_sizes"),
    [
        (bm.Linear(0.5, 0.1, 2), [0.3, 0.1, 0.1]),
        (bm.Exponential(0.5, 0.1, 1), [0.3, 0.2, 0.15]),
        (bm.ByVisits(2, power=2, start=0.5), [1 / 2, 2 / 9, 1 / 8]),
    ],
)
def test_schedules(schedule, step_sizes):
    world = bm.from_function(lambda _: [("stay", 0, 1.0, 1.0)], 0)
    learner = bm.QLearning(step_size=schedule)
    left = [1 - bm.learn(world, learner, bm.Discounted(0), steps=n).q[0, 0] for n in (1, 2, 3)]
    assert_allclose([1 - after / before for before, after in pairwise([1, *left])], step_sizes)


def test_the_table_knows_its_best_action_after_any_changes():
    world = bm.from_function(lambda _: [(arm, 0, 1.0, 1.0) for arm in range(5)], 0)
    run = bm.learn(world, bm.QLearning(), bm.Discounted(0), steps=1)
    table, random = run.learner.table(run.memories[0], run.setting), np.random.default_rng(0)
    for action, value in random.integers(5, size=(5000, 2)).tolist():
        table.shift(0, action, value - table.value_of(0, action))
        best = np.flatnonzero(table.values == table.values.max())
        assert table.best_value(0) == table.values.max()
        assert table.sole_best(0) == (best[0] if len(best) == 1 else -1)
