"""Chapter 8: planning while learning."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

import bellmark as bm
from bellmark.figures.drawing import EXACT, MOVES, curves, sheet

CRITERION = bm.Discounted(0.95)


def shortest_path(maze: bm.MDP) -> int:
    best = bm.solve(maze, CRITERION).policy
    return len(bm.simulate(maze, best, episodes=1).to_frame())


def planning_steps(runs: int = 30) -> Figure:
    """Dyna-Q in a maze"""
    maze, lengths = bm.worlds.dyna_maze(), {}
    for steps in 0, 5, 50:
        learner = bm.DynaQ(step_size=0.1, planning_steps=steps)
        run = bm.learn(maze, learner, CRITERION, episodes=50, runs=runs, every_episode=True)
        lengths[f"{steps} planning steps"] = run.episode_lengths.mean(axis=0)[1:]
    figure, axes = sheet()
    axes.axhline(shortest_path(maze), label="shortest path", **EXACT)
    curves(axes, lengths, range(2, 51), xlabel="Episodes", ylabel="Steps per episode")
    return figure


def walled(wall: range) -> bm.MDP:
    """Six rows of nine cells, with a wall along the fourth. Every cell is a state, wall or not."""
    moves, goal = np.zeros((54, 4, 54)), 8
    for cell, (row, column) in enumerate(np.ndindex(6, 9)):
        for action, (across, down) in enumerate(MOVES.values()):
            y, x = row + down, column + across
            is_free = 0 <= y < 6 and 0 <= x < 9 and not (y == 3 and x in wall)
            moves[cell, action, 9 * y + x if is_free and cell != goal else cell] = 1
    rewards = moves[:, :, goal] * (np.arange(54) != goal)[:, None]
    return bm.from_arrays(moves, rewards, layout="state_first", start=9 * 5 + 3)


def changing_maze(
    walls: tuple[range, range], steps: tuple[int, int], bonus: float, planning: int, runs: int
) -> Figure:
    """The wall changes part of the way through. Each episode pays 1."""
    (before, after), (figure, axes) = map(walled, walls), sheet()
    dyna = partial(bm.DynaQ, step_size=1, planning_steps=planning, latest_only=True)
    for name, learner in {"Dyna-Q+": dyna(bonus=bonus), "Dyna-Q": dyna()}.items():
        run = bm.learn(before, learner, CRITERION, steps=steps[0], runs=runs, checkpoints=50)
        run = bm.resume(run, steps=steps[1], world=after, checkpoints=50)
        axes.plot(run.steps[0], run.episodes.mean(axis=0), label=name)
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    paces = 1 / np.array([shortest_path(before), shortest_path(after)])
    most = np.cumsum([0, *paces * steps])
    axes.plot(np.cumsum([0, *steps]), most, label="always the shortest path", **EXACT)
    axes.axvline(steps[0], color="grey", linewidth=1, label="the wall changes")
    curves(axes, {}, xlabel="Steps", ylabel="Cumulative reward")
    return figure


def blocking_maze(runs: int = 30) -> Figure:
    """The short way is blocked, and a longer one opens"""
    return changing_maze((range(8), range(1, 9)), (1000, 2000), 1e-4, 10, runs)


def shortcut_maze(runs: int = 30) -> Figure:
    """A shortcut opens"""
    return changing_maze((range(1, 9), range(1, 8)), (3000, 3000), 1e-3, 50, runs)
