"""Racetracks, against worked cases and zmdp's tracks."""

import re
from fractions import Fraction
from itertools import product

import pytest

import bellmark as bm
from bellmark.worlds import racetrack
from bellmark.worlds.racing import _crossed

FIELD = "s...\n....\n...f\n"
HEADER = "discount 1.0\nerrorProbability 0.25\nuseMaxCost 1\nmaxCost 1000\nuseErrorIsWind 0\n---\n"


def chances(mdp, state, action):
    return {step.next_state: step.probability for step in mdp.outcomes(state, action)}


def test_a_move_crosses_the_cells_that_points_on_it_lie_in():
    for vx, vy in product(range(-5, 6), repeat=2):
        # No such time falls on a border.
        times = (Fraction(tick, 211) for tick in range(212))
        cells = dict.fromkeys((round(vx * time), round(vy * time)) for time in times)
        assert _crossed(vx, vy) == list(cells)[1:]


def test_a_straight_by_hand():
    assert bm.solve(racetrack("s         f", error=0), bm.Total()).start_value == pytest.approx(4)
    # Waiting for the first push to work takes 1 / 0.75 moves.
    assert bm.solve(racetrack(HEADER + "s.f"), bm.Total()).start_value == pytest.approx(4 / 3 + 1)


def test_a_crash_restarts_anywhere_and_the_finish_comes_before_the_wall():
    mdp = racetrack("s.f@\ns.@@", error=0.2)
    assert chances(mdp, (1, 0, 1, 0), (1, 0))["finish"] > 0.19
    assert chances(mdp, (1, 0, 1, 0), (0, 1)) == pytest.approx(
        {"finish": 0.2, (0, 0, 0, 0): 0.4, (0, 1, 0, 0): 0.4}
    )


def test_gusts_push_every_way():
    mdp = racetrack(HEADER.replace("Wind 0", "Wind 1") + ".....\n..s..\n.....\n....f")
    pushed = {(2 + x, 1 + y, x, y): 0.25 / 8 for x, y in product((-1, 0, 1), repeat=2)}
    assert chances(mdp, (2, 1, 0, 0), (0, 0)) == pytest.approx(pushed | {(2, 1, 0, 0): 0.75})


def test_a_finish_out_of_reach_costs_for_ever():
    mdp = racetrack("s@f")
    assert bm.solve(mdp, bm.Total()).start_value == float("inf")
    assert not mdp.labels["goal"].any()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(encoding, tmp_path):
    path = tmp_path / "field.racetrack"
    path.write_bytes(f"# A field\n{HEADER}\n{FIELD}".replace("\n", " \r\n").encode(encoding))
    assert chances(racetrack(path), (0, 0, 0, 0), (1, 1)) == {
        (1, 1, 1, 1): 0.75,
        (0, 0, 0, 0): 0.25,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER.replace("0.25", "25") + FIELD, "line 2: errorProbability is '25'"),
        (HEADER.replace("Wind 0", "Wind on") + FIELD, "line 5: useErrorIsWind is 'on'"),
        (HEADER.replace("Probability", "Probabilty") + FIELD, "Did you mean 'errorProbability'"),
        ("maxCost 1\n" + HEADER + FIELD, "line 5: maxCost is given twice"),
        (HEADER + FIELD + "..", "line 10: the row has a width of 2"),
        (HEADER, "no rows of cells"),
        ("s..\n...", "no finish 'f'"),
        ("f..\n...", "no start 's'"),
        ("sf" + "." * 198 + "\n" + ("." * 200 + "\n") * 200, "Use a smaller track"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_malformed_track(text, message):
    with pytest.raises(bm.ModelError, match=re.escape(message)):
        racetrack(text)


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("small-b", 13.266056),
        ("large-b", 23.251182),
        ("large-b-3", 30.447783),
        ("large-ring", 16.167757),
    ],
)
def test_zmdps_tracks(reference, name, cost):
    mdp = racetrack(reference / f"racetrack/{name}.racetrack")
    assert bm.solve(mdp, bm.Total(), atol=1e-8).start_value == pytest.approx(cost, abs=6e-7)
