"""Models written as functions, against a table of the same outcomes made by a naive search."""

import enum
import itertools
import pickle
import re
import runpy
import subprocess
import sys
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bellmark as bm
from bellmark.model import functions
from bellmark.model.search import PlainSearcher

ROOT = Path(__file__).parents[2]


def described(mdp):
    return {
        state: {action: mdp.outcomes(state, action) for action in mdp.actions(state)}
        for state in mdp.states
    }


def naive(outcomes, start):
    model, waiting, named = {}, [start], []
    while waiting:
        if (state := waiting.pop()) not in model:
            model[state] = {}
            for action, next_state, chance, reward, *ends in outcomes(state) or ():
                if chance:
                    outcome = next_state, chance, reward, any(ends)
                    model[state].setdefault(action, []).append(outcome)
                    (named if any(ends) else waiting).append(next_state)
    return {state: {} for state in named} | model


@pytest.fixture
def compiled_only(monkeypatch):
    """Fails a test in which the plain search would take over."""
    monkeypatch.delattr(PlainSearcher, "fill")


class Shelf(NamedTuple):
    stock: int
    price: float
    mode: str


def grid(state):
    x, y = state
    if x + y < 40:
        yield "up", (x, y + 1), 0.5, 1
        yield "right", (x + 1, y), 1.0, 2.0
        yield "up", (x, y), 0.5, 0
        yield "up", (x, 99), 0.0, 0


def countdown(state):
    if state < -400:
        return None
    return [(1, state - 1, 1.0, 1.0, False), (0, state - 20, 1.0, 3.0, True)]


def shelf(state):
    if state.stock < 4:
        yield (0, True), Shelf(state.stock + 1, state.price + 0.5, "é" + state.mode), 1, 1
        yield (1, False), Shelf(state.stock + 1, -1.0 * state.price, "off"), 1, 1


def nested(state):
    (x, y), flag = state
    for step in range(700 if x == 0 else 0):
        yield 0.5, ((x + 1, y + step), not flag), 1 / 700, step


MODELS = [(grid, (0, 0)), (countdown, 0), (shelf, Shelf(0, 0, "on")), (nested, ((0, 0), True))]


@pytest.mark.parametrize(("outcomes", "start"), MODELS)
def test_plain(outcomes, start):
    mdp = bm.from_function(outcomes, start)
    assert described(mdp) == naive(outcomes, start)
    assert mdp.start[mdp.states.index(start)] == 1


@pytest.mark.parametrize(("outcomes", "start"), MODELS)
def test_compiled(outcomes, start, request):
    plain = bm.from_function(outcomes, start)
    request.getfixturevalue("compiled_only")
    mdp = pickle.loads(pickle.dumps(bm.from_function(numba.njit(outcomes), start)))
    assert described(mdp) == naive(outcomes, start)
    assert mdp.states == plain.states
    assert mdp.states[-1] == plain.states[-1]
    assert type(mdp.states[0]) is type(start)
    assert mdp.action_names == plain.action_names
    assert np.array_equal(mdp.start, plain.start)


names = st.sampled_from([3, -1, 0, 7, 2])
rows = st.tuples(names, names, st.sampled_from([0, 1, 2]), st.integers(-2, 2), st.booleans())


@given(st.dictionaries(names, st.lists(rows, max_size=6)), st.sampled_from([int, str]))
def test_any_order_of_outcomes(table, spell):
    def outcomes(state):
        listed = [*table.get(int(state), []), *[(5, 0, 1, 0, False)] * (int(state) == 3)]
        totals = {a: sum(row[2] for row in listed if row[0] == a) for a, *_ in listed}
        return [(spell(a), spell(s), p / totals[a], *r) for a, s, p, *r in listed if totals[a]]

    mdp = bm.from_function(outcomes, spell(3))
    assert described(mdp) == naive(outcomes, spell(3))
    for state in mdp.states:
        listed = list(dict.fromkeys(action for action, *_ in outcomes(state)))
        assert list(mdp.actions(state)) in ([], sorted(listed) if spell is int else listed)
    assert spell is str or mdp.states == sorted(mdp.states)


@dataclass(frozen=True)
class Bag:
    items: frozenset


def test_states_keep_their_type_and_numpy_numbers_become_plain():
    def outcomes(bag):
        for item in np.setdiff1d([1, 2], list(bag.items)):
            yield (item,), Bag(bag.items | {int(item)}), Fraction(1), np.float32(item)

    mdp = bm.from_function(outcomes, Bag(frozenset()))
    assert mdp.terminal_states == [Bag(frozenset({1, 2}))]
    assert repr(mdp.action_names) == "[(1,), (2,)]"
    assert bm.solve(mdp, bm.Discounted(0.5)).start_value == pytest.approx(2.5)


def test_numpy_numbers_become_plain_inside_a_named_tuple():
    after = Shelf(np.int64(1), np.float64(2), "on")
    mdp = bm.from_function(lambda _: [(0, after, 1, 0)], Shelf(0, 0.0, "on"))
    assert repr(mdp.states[1]) == "Shelf(stock=1, price=2.0, mode='on')"


class Move(enum.Enum):
    ON = 1


def test_a_jitted_function_that_words_cannot_hold_still_works():
    @numba.njit
    def outcomes(state):
        if state < 3:
            yield Move.ON, state + 1, 1.0, 1.0

    assert described(bm.from_function(outcomes, 0)) == naive(outcomes.py_func, 0)


def test_a_start_distribution():
    mdp = bm.from_function(countdown, {5: 3, 900: 0, -2: 1}, normalize=True)
    assert {s: p for s, p in zip(mdp.states, mdp.start, strict=True) if p} == {5: 0.75, -2: 0.25}
    assert max(mdp.states) == 5


@pytest.mark.parametrize("minimize", [False, True])
def test_an_unavailable_action_leads_nowhere(minimize):
    def outcomes(stock):
        yield "hold", stock, 1, 0
        yield "order", stock + 1, 1, 1 if stock < 3 else np.inf if minimize else -np.inf

    mdp = bm.from_function(outcomes, 0, minimize=minimize)
    assert mdp.states == [0, 1, 2, 3]
    assert mdp.actions(3) == ("hold",)


def test_a_long_chain():
    mdp = bm.from_function(lambda n: [(0, n + 1, 1, 1)] if n < 200_000 else [], 0)
    assert np.array_equal(mdp.next_state, np.arange(1, 200_001))


def growing(state):
    yield 0, (1 - state[0], state[1] + 1), 1.0, 0.0


def endless(state):
    while True:
        yield 0, state, 0.5, 0.0


def dividing(state):
    yield 0, (state[0] + 1, 0), 1.0, 1 // (3 - state[0])


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (growing, r"More than 1,000 states can be reached. A recent one is \([01], \d{4}\)"),
        (endless, r"In state \(0, 0\), endless gave more than 16,384 outcomes"),
        (dividing, r"In state \(3, 0\), dividing raised ZeroDivisionError"),
    ],
)
def test_runaways_and_exceptions(outcomes, message, jitted, monkeypatch, request):
    monkeypatch.setattr(functions, "MOST_OUTCOMES", 2**14)
    if jitted:
        request.getfixturevalue("compiled_only")
    with pytest.raises(bm.ModelError, match=message) as caught:
        bm.from_function(numba.njit(outcomes) if jitted else outcomes, (0, 0), max_states=1000)
    assert isinstance(caught.value.__cause__, ZeroDivisionError) == (outcomes is dividing)


def test_a_compiled_function_cannot_read_past_an_array(compiled_only):
    prices = np.array([3.0, 2.0])

    @numba.njit
    def outcomes(state):
        if state < 3:
            yield 0, state + 1, 1.0, prices[state]

    with pytest.raises(bm.ModelError, match="In state 2, outcomes raised IndexError"):
        bm.from_function(outcomes, 0)


def test_max_states_is_exact():
    assert len(bm.from_function(countdown, 0, max_states=421).states) == 421
    with pytest.raises(bm.ModelError, match="More than 420 states"):
        bm.from_function(countdown, 0, max_states=420)


def test_states_that_swell_are_stopped_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(functions, "_memory", lambda: 2**25)
    with pytest.raises(bm.ModelError, match=r"not fit in memory.*\(0, 0, 0, .*\.\.\.\)"):
        bm.from_function(lambda past: [(0, (*past, 0), 1, 0)], ())


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (5, "returned 5"),
        ((0, 1, 1.0, 0.0), "gave the outcome 0. Yield, or return a list of"),
        ([(0, 1, 1.0)], r"gave the outcome \(0, 1, 1.0\)"),
        ([(0, 1, 1.0, 0, False, 0)], "gave the outcome"),
        ([(0, [1], 1.0, 0)], r"next state \[1\], which is not hashable"),
        ([([0], 1, 1.0, 0)], r"action \[0\], which is not hashable"),
        ([(0, 1, "1", 0)], "probability '1', which is not a number"),
        ([(0, 1, 1, None)], "reward None, which is not a number"),
        ([(0, 1, 1, 0, "no")], "'no' for terminated"),
        ([(0, "b", 0.5, 0)], "sum to 0.5"),
        ([(0, "b", 0, 0)], "sum to 0,"),
        ([(0, "b", 1, np.nan)], "reward nan"),
    ],
)
def test_malformed_outcomes(result, message):
    with pytest.raises(bm.ModelError, match=f"(?i)state 'b'.*{message}"):
        bm.from_function(lambda state: [(0, "b", 1, 0)] if state == "a" else result, "a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((grid, [0, 0]), r"start \[0, 0\] is not hashable"),
        ((grid, {}), "start is empty"),
        ((grid, {(0, 0): 0.5}), "sum to 0.5"),
        ((grid, (50, 0)), r"\(50, 0\), grid gave no outcomes"),
        ((grid((0, 0)), (0, 0)), "without calling it"),
        ((numba.njit(lambda s: itertools.pairwise(s)), 0), "In state 0, .* cannot be compiled"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_function(*arguments)


def test_a_generator_from_numbas_cache_is_explored_in_compiled_code(tmp_path):
    (tmp_path / "model.py").write_text(
        "import numba, bellmark as bm\n"
        "from bellmark.model.search import PlainSearcher\n"
        "del PlainSearcher.fill\n"
        "@numba.njit(cache=True)\n"
        "def outcomes(state, size=5):\n"
        "    yield 0, (state + 1) % size, 1.0, 0.0\n"
        "list(outcomes(0))\n"
        "print(bm.from_function(outcomes, 0).states)\n"
    )
    for _ in range(2):
        printed = subprocess.check_output([sys.executable, tmp_path / "model.py"], text=True)
        assert printed.strip() == "[0, 1, 2, 3, 4]"


def test_the_guide_and_its_example():
    scope, page = {}, (ROOT / "docs" / "functions.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]), scope)
    example = runpy.run_path(str(ROOT / "examples" / "perishable.py"))["shop"]()
    assert described(scope["shop"]) == described(scope["compiled"]) == described(example)
    assert len(example.states) == 7**3
