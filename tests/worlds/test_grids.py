"""Grids, mazes and Moving AI maps: their rules, and their maps as people save them."""

import gzip
import math
import re
from collections import Counter

import gymnasium
import numpy as np
import pytest
from scipy.ndimage import label

import bellmark as bm
from bellmark.worlds import gridworld, maze, moving_ai

ROOM = "S.#.\n.. .\n#..G\n"
ARENA = "type octile\nheight 3\nwidth 5\nmap\n...@.\n.T.@.\n...@.\n"


def table(mdp):
    """The chance of each next state and reward, for each state and action."""
    rows = {}
    for state in mdp.states:
        for action in mdp.actions(state):
            rows[state, action] = Counter()
            for step in mdp.outcomes(state, action):
                rows[state, action][step.next_state, step.reward] += step.probability
    return rows


def assert_same_as_gymnasium(mdp, environment, width, actions):
    for (cell, action), chances in table(mdp).items():
        theirs = Counter()
        for chance, after, reward, _ in environment.unwrapped.P[cell[0] * width + cell[1]][
            actions.index(action)
        ]:
            theirs[divmod(after, width), reward] += chance
        assert chances == pytest.approx(theirs)


def test_a_slippery_cliff_is_gymnasiums():
    theirs = gymnasium.make("CliffWalking-v1", is_slippery=True)
    mdp = bm.worlds.cliff(slip=2 / 3)
    assert len(mdp.states) == 38
    assert_same_as_gymnasium(mdp, theirs, 12, ["up", "right", "down", "left"])


def test_a_map_with_holes_is_the_frozen_lake():
    mdp = gridworld("S...\n.H.H\n...H\nH..G", slip=2 / 3, step_reward=0, exits={"G": 1, "H": 0})
    assert_same_as_gymnasium(
        mdp, gymnasium.make("FrozenLake-v1"), 4, ["left", "down", "right", "up"]
    )
    assert {name: flags.sum() for name, flags in mdp.labels.items()} == {
        "goal": 1,
        "H": 4,
        "end": 5,
    }


def test_the_windy_grid_adds_the_wind_and_then_clips():
    wind = 0, 0, 0, 1, 1, 1, 2, 2, 1, 0
    steps = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
    for ((row, column), action), chances in table(bm.worlds.windy()).items():
        down, right = steps[action]
        after = np.clip([row + down - wind[column], column + right], 0, [6, 9])
        assert chances == {(tuple(after), -1): 1}


def test_wind_stops_at_a_wall_and_can_blow_down():
    rows = table(gridworld("..\n#.\n..\n..\n..", wind=(10**30, -2)))
    assert rows[(4, 0), "left"] == {((2, 0), -1): 1}
    assert rows[(0, 1), "up"] == {((1, 1), -1): 1}
    assert rows[(2, 1), "left"] == {((4, 0), -1): 1}


def test_diagonals_corners_and_bumps():
    rules = {"moves": 8, "diagonal": 1.5, "bump_reward": -7}
    assert table(gridworld(".#\n..", **rules))[(0, 0), "down-right"] == {((0, 0), -7): 1}
    cutting = table(gridworld(".#\n..", cut_corners=True, slip=0.5, **rules))
    assert cutting[(0, 0), "down-right"] == {
        ((1, 1), -1.5): 0.5,
        ((0, 0), -7): 0.25,
        ((1, 0), -1): 0.25,
    }


def test_a_fall_leads_to_any_start():
    mdp = gridworld("S.S\nC.G", cliff_reward=-9, exits={"G": 4}, exit_action=True)
    assert table(mdp)[(1, 1), "left"] == {((0, 0), -9): 0.5, ((0, 2), -9): 0.5}
    assert mdp.outcomes((1, 2), "exit") == [((1, 2), 1, 4, True)]


def test_a_start_and_a_goal_replace_the_maps():
    mdp = gridworld(ROOM, start=np.array([2, 3]), goal=[0, 1])
    assert mdp.terminal_states == [(0, 1)]
    assert bm.solve(mdp, bm.Horizon(20)).start_value == -4


@pytest.mark.parametrize(
    "text",
    [
        ROOM.replace("\n", "\r\n"),
        ROOM.replace("\n", "\r"),
        "\ufeff" + ROOM.replace("\n", " \t\n") + "\n\n",
        "\n        S.#.\n        ....\n        #..G\n    ",
        "S . # .\n. . . .\n# . . G",
        "S\t.\t#\t.\n.\t.\t.\t.\n#\t.\t.\tG",
    ],
)
@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-16", "gzip"])
def test_maps_as_people_save_them(text, encoding, tmp_path):
    source = text
    if encoding:
        source, text = tmp_path / "room.txt", text.removeprefix("\ufeff" * (encoding == "utf-16"))
        source.write_bytes(
            gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding)
        )
    assert table(gridworld(source)) == table(gridworld(ROOM))


def test_a_map_may_begin_right_after_its_quotes_or_be_one_row():
    assert table(gridworld("S.#.\n    ....\n    #..G\n    ")) == table(gridworld(ROOM))
    assert gridworld("S.G").states == [(0, 0), (0, 1), (0, 2)]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("\nS..\n.G\n", {}, "line 3: the row has a width of 2, but line 2 has 3"),
        ("S..\n\n..G", {}, "line 2 is blank"),
        ("S..\n.?G", {}, "line 2, cell (1, 1): '?' has no meaning"),
        ("S.\0\n..G", {}, r"line 1, cell (0, 2): '\x00' has no meaning"),
        ("\n \n", {}, "no rows of cells"),
        ("##\n##", {}, "no free cell"),
        ("G#\n##", {}, "no cell to move from"),
        ("..\nCG", {}, "line 2, cell (1, 0): a fall from this cliff"),
        ("Aa\n.a", {"jumps": {"A": 1}}, "line 2, cell (1, 1): the jump 'A' has a second landing"),
        ("A.\n..", {"jumps": {"A": 1}}, "no landing 'a'"),
        (ROOM, {"jumps": {"a": 1}}, "must be a capital"),
        (ROOM, {"exits": {"X": 1}}, "no exit 'X'"),
        (ROOM, {"exits": {"#": 1}}, "already means 'wall'"),
        (ROOM, {"wind": [1, 2]}, "4 columns, but the wind is given for 2"),
        (ROOM, {"start": (0, 2)}, "(0, 2) is not a free cell"),
        (ROOM, {"goal": (-1, 0)}, "off the map"),
        (ARENA, {}, "Use the world moving_ai"),
        ("none.txt", {}, "Cannot read none.txt"),
    ],
)
def test_a_malformed_map_gets_its_line_and_cause(text, settings, message):
    with pytest.raises(bm.ModelError, match=re.escape(message)):
        gridworld(text, **settings)


def test_a_huge_map_is_refused(tmp_path):
    with pytest.raises(bm.ModelError, match="Use a smaller map"):
        gridworld(("." * 1500 + "\n") * 1500, moves=8, slip=0.1)
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(2**26)
    with pytest.raises(bm.ModelError, match="the most for a map"):
        gridworld(tmp_path / "huge.txt")


def floor_of(mdp, shape):
    floor = np.zeros(shape, bool)
    floor[tuple(np.array(list(mdp.states)).T)] = True
    return floor


def loops_in(floor):
    doors = (floor[1:] & floor[:-1]).sum() + (floor[:, 1:] & floor[:, :-1]).sum()
    return doors - floor.sum() + 1


@pytest.mark.parametrize("shape", [(2, 2), (2, 9), (7, 8), (8, 7), (30, 30), (1000, 1000)])
def test_a_maze_is_a_tree_over_all_its_rooms(shape):
    mdp = maze(rows=shape[0], columns=shape[1], seed=3)
    floor = floor_of(mdp, shape)
    assert (floor[::2, ::2].all(), label(floor)[1], loops_in(floor)) == (True, 1, 0)
    assert (mdp.start[0], mdp.terminal_states) == (1, [(shape[0] - 1, shape[1] - 1)])


def test_a_maze_depends_on_its_seed_and_loops():
    assert maze(seed=1).states == maze(seed=1).states != maze(seed=2).states
    assert loops_in(floor_of(maze(rows=9, columns=9, loops=1), (9, 9))) == 16


def test_the_default_maze_has_a_long_path():
    assert 150 <= bm.solve(maze(), bm.Horizon(500)).start_value <= 300


def test_moving_ai_goes_round_corners_and_starts_where_it_can_finish():
    best = bm.solve(moving_ai(ARENA.replace("T", "."), goal=(0, 0)), bm.Total())
    assert [best.value((2, 2)), best.value((0, 4))] == pytest.approx([2 * math.sqrt(2), math.inf])
    around = bm.solve(moving_ai(ARENA, goal=(0, 0)), bm.Total(until="goal"))
    assert around.start_value == pytest.approx((1 + 1 + 2 + 2 + 3 + 3 + 4) / 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARENA, "goal=(2, 4)"),
        (ARENA[:-6], "line 2: the height is given as '3', but the map's is 2"),
        (ARENA.replace("5", "x"), "line 3: the width is given as 'x'"),
        (ARENA.replace("width", "widht"), "line 3: 'widht' is not a setting. Did you mean 'width'"),
        (ARENA.replace("octile", "hex"), "line 1: the type is 'hex'"),
        (ARENA.replace("T", "#"), "line 6, cell (1, 1): '#' has no meaning"),
        (ROOM, "use the world gridworld"),
    ],
)
def test_a_malformed_moving_ai_map(text, message):
    with pytest.raises(bm.ModelError, match=re.escape(message)):
        moving_ai(text)


@pytest.mark.parametrize("scenario", [0, 3000, 8009])
def test_moving_ai_path_lengths(reference, scenario):
    path = reference / "movingai/maze512-32-9.map.gz"
    lines = gzip.decompress(path.with_suffix(".scen.gz").read_bytes()).decode().splitlines()
    *places, length = lines[1 + scenario].split()[-5:]
    start_x, start_y, goal_x, goal_y = map(int, places)
    mdp = moving_ai(path, start=(start_y, start_x), goal=(goal_y, goal_x))
    assert len(mdp.states) == 253_792
    assert bm.solve(mdp, bm.Total()).start_value == pytest.approx(float(length))
