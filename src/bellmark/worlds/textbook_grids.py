"""The gridworlds of the textbooks, with their own rewards."""

from typing import Annotated

from bellmark.model.mdp import MDP
from bellmark.worlds.catalogue import world
from bellmark.worlds.grids import gridworld
from bellmark.worlds.parameters import Amount, Chance, Moves, one_of


@world("--discount 0.9")
def jump_grid(*, slip: Chance = 0.0) -> MDP:
    """A 5 x 5 grid with two jumps (Sutton and Barto, figures 3.2 and 3.5).

    Any action at (0, 1) pays 10 and leads to (4, 1); any at (0, 3) pays 5 and leads to (2, 3).
    Running into the edge pays -1. It never ends, and starts anywhere.

    Parameters:
        slip: The chance that a move veers to either side.
    """
    cells = """
        .A.B.
        .....
        ...b.
        .....
        .a...
    """
    return gridworld(cells, slip=slip, step_reward=0, bump_reward=-1, jumps={"A": 10, "B": 5})


@world("--total")
def corner_grid(*, slip: Chance = 0.0) -> MDP:
    """A 4 x 4 grid that ends in two corners (Sutton and Barto, figure 4.1).

    Each move pays -1. It starts in any other cell. Labels: goal, end.

    Parameters:
        slip: The chance that a move veers to either side.
    """
    cells = """
        G...
        ....
        ....
        ...G
    """
    return gridworld(cells, slip=slip)


@world("--total")
def windy(*, moves: Moves = 4, slip: Chance = 0.0) -> MDP:
    """Cross a grid through an upward wind (Sutton and Barto, example 6.5).

    Each move pays -1, from (3, 0) to (3, 7). Labels: goal, end.

    Parameters:
        moves: 4, or 8 for a king's moves.
        slip: The chance that a move veers to either side.
    """
    cells = """
        ..........
        ..........
        ..........
        S......G..
        ..........
        ..........
        ..........
    """
    return gridworld(cells, moves=moves, slip=slip, wind=(0, 0, 0, 1, 1, 1, 2, 2, 1, 0))


@world("--total")
def cliff(*, slip: Chance = 0.0, cliff_reward: Amount = -100.0) -> MDP:
    """Walk along the edge of a cliff (Sutton and Barto, example 6.6).

    Each move pays -1, from (3, 0) to (3, 11). The cells between them are the cliff, and a fall
    leads back to (3, 0). Labels: goal, end.

    Parameters:
        slip: The chance that a move veers to either side.
        cliff_reward: What a fall pays.
    """
    cells = """
        ............
        ............
        ............
        SCCCCCCCCCCG
    """
    return gridworld(cells, slip=slip, cliff_reward=cliff_reward)


@world("--discount 0.95")
def dyna_maze(*, slip: Chance = 0.0, step_reward: Amount = 0.0) -> MDP:
    """A small maze that pays only at its goal (Sutton and Barto, example 8.1).

    It starts at (2, 0), and the move into (0, 8) pays 1. Labels: goal, end.

    Parameters:
        slip: The chance that a move veers to either side.
        step_reward: What any other move pays.
    """
    cells = """
        .......#G
        ..#....#.
        S.#....#.
        ..#......
        .....#...
        .........
    """
    return gridworld(cells, slip=slip, step_reward=step_reward, exits={"G": 1})


@world("--total")
def four_by_three(
    *, slip: Chance = 0.2, step_reward: Amount = -0.04, edition: Annotated[int, one_of(3, 4)] = 3
) -> MDP:
    """A slippery grid with a good and a bad exit (Russell and Norvig).

    It starts at (2, 0), which the book calls (1, 1). The exit (0, 3) pays 1 and (1, 3) pays -1.
    Labels: goal, X (the bad exit), end.

    Parameters:
        slip: The chance that a move veers to either side.
        step_reward: What a move pays.
        edition: In 3, an exit pays for a last action, "exit". In 4, it pays on entry.
    """
    cells = """
        ...G
        .#.X
        S...
    """
    exits = {"G": 1, "X": -1}
    return gridworld(
        cells, slip=slip, step_reward=step_reward, exits=exits, exit_action=edition == 3
    )
