"""Values and actions by state: on the map where there is one, and otherwise along an axis."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bellmark.arrays import Floats, Integers, owners
from bellmark.model.policy import Policy
from bellmark.planning.solution import Evaluation
from bellmark.show.grids import cells_of, has_moves
from bellmark.show.results import action_cell, summary
from bellmark.show.text import MOST_ROWS, label
from bellmark.worlds.grid import MOVES

# With more cells to a side than these, numbers cannot be read, nor arrows seen.
MOST_NUMBERED, MOST_ARROWED = 14, 120
MOST_SHARP = 300
LONGEST_LABEL = 40
# More dots than this would run together, so they are counted in the cells of a grid.
MOST_DOTS, DOT_ROWS, DOT_COLUMNS = 20_000, 100, 160


def draw_states(figure: Figure, result: Evaluation | Policy) -> None:
    mdp, axes = result.mdp, figure.subplots()
    cells, is_map = cells_of(mdp), has_moves(mdp)
    if isinstance(result, Policy):
        axes.set_title("Policy" + " at step 0" * (result.steps > 1))
        if cells is None or not is_map:
            _draw_actions(axes, result)
            return
        _draw_cells(figure, axes, cells, np.zeros(len(cells)), None)
        _draw_arrows(axes, cells, result, 0)
        return
    axes.set_title(summary(result).answer)
    if cells is not None:
        _draw_cells(figure, axes, cells, result.values, result.measure)
        if is_map:
            _draw_arrows(axes, cells, result.policy, -0.12 * (cells.max() < MOST_NUMBERED))
    elif len(mdp.states) <= MOST_ROWS:
        figure.set_size_inches(7, 1.5 + 0.3 * len(mdp.states))
        _draw_bars(axes, result)
    else:
        places, is_finite = _positions(axes, result.policy), np.isfinite(result.values)
        if np.count_nonzero(is_finite) > MOST_DOTS:
            _draw_density(axes, places[is_finite], result.values[is_finite], None)
        else:
            axes.plot(places, _finite(result.values), ".", markersize=3)
        axes.set_ylabel(result.measure)
    if infinite := np.count_nonzero(np.isinf(result.values)):
        figure.supxlabel(f"Infinite in {infinite:,} of the states, which are left blank", size=9)


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def _short(text: str) -> str:
    return text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 1]}…"


def _draw_cells(
    figure: Figure, axes: Axes, cells: Integers, values: Floats, measure: str | None
) -> None:
    height, width = shape = cells.max(axis=0) + 1
    figure.set_size_inches(8, float(np.clip(1.3 + 6.3 * height / width, 3, 8)))
    is_wall, picture = np.ones(shape), np.full(shape, np.nan)
    is_wall[tuple(cells.T)], picture[tuple(cells.T)] = 0, _finite(values)
    # Where cells are smaller than pixels, picking some would draw false stripes.
    blend = "nearest" if max(shape) < MOST_SHARP else "auto"
    axes.imshow(is_wall, cmap="Greys", vmin=0, vmax=1.3, interpolation=blend)
    axes.set(xlabel="column", ylabel="row")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if measure is None:
        return
    # A light scale, on which black arrows and numbers show everywhere.
    image = axes.imshow(picture, cmap="summer", interpolation=blend)
    figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.03, 1)), label=measure)
    if cells.max() < MOST_NUMBERED:
        for (row, column), value in zip(cells, values, strict=True):
            axes.text(column, row + 0.3, f"{value:.3g}", ha="center", va="center", size=8)


def _draw_arrows(axes: Axes, cells: Integers, policy: Policy, shift: float) -> None:
    """One move is an arrow across its cell. Several start from the middle, the likelier longer."""
    mdp = policy.mdp
    if cells.max() >= MOST_ARROWED:
        return
    owner, weights = owners(mdp.rows.first_pair), policy.weights
    moves = np.array([MOVES.get(action, (0, 0)) for action in mdp.action_names])[mdp.pair_action]
    taken = np.flatnonzero((weights > 0) & moves.any(axis=1) & ~mdp.ended[owner])
    strides = 0.5 * np.sqrt(weights[taken, None]) * moves[taken]
    tails = cells[owner[taken]] + (shift, 0) - strides / 2 * (weights[taken, None] == 1)
    if len(taken):
        in_cells: dict[str, Any] = {
            "angles": "xy",
            "scale_units": "xy",
            "units": "xy",
            "scale": 1,
            "width": 0.045,
        }
        axes.quiver(*tails.T[::-1], *strides.T[::-1], **in_cells)
    ends = np.delete(cells, owner[taken], axis=0)
    axes.plot(ends[:, 1], ends[:, 0] + shift, "*", color="black")


def _draw_bars(axes: Axes, result: Evaluation) -> None:
    places = range(len(result.values))
    bars = axes.barh(places, np.nan_to_num(_finite(result.values)))
    axes.bar_label(bars, [f"{value:.5g}" for value in result.values], padding=3, size=8)
    states = [_short(label(state)) for state in result.mdp.states]
    axes.set_yticks(places, [f"{states[at]}: {_short(action_cell(result, at))}" for at in places])
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set(xlabel=result.measure, ylabel="state: action")


def _positions(axes: Axes, policy: Policy) -> Integers:
    """Lay the states along the horizontal axis."""
    states = policy.mdp.states
    axes.set_xlabel("state")
    if states.integers is not None:
        return states.integers
    if len(states) <= MOST_ROWS:
        axes.set_xticks(range(len(states)), [_short(label(name)) for name in states], rotation=90)
    else:
        axes.set_xlabel("state's place in the model")
    return np.arange(len(states))


def _draw_actions(axes: Axes, policy: Policy) -> None:
    """A dot for each action that is taken, of an area in proportion to its probability."""
    mdp, taken = policy.mdp, np.flatnonzero(policy.weights)
    actions, heights = mdp.action_names, mdp.pair_action[taken].astype(np.int64)
    if actions.integers is not None:
        heights = actions.integers[heights].astype(np.int64)
    elif len(actions) <= MOST_ROWS:
        axes.set_yticks(range(len(actions)), [_short(label(name)) for name in actions])
    places = _positions(axes, policy)[owners(mdp.rows.first_pair)[taken]]
    if len(taken) > MOST_DOTS:
        _draw_density(axes, places, heights, policy.weights[taken])
    else:
        axes.scatter(places, heights, 24 * policy.weights[taken])
    axes.set_ylabel("action")
    if actions.integers is not None:
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_density(
    axes: Axes, places: Integers, heights: Floats | Integers, weights: Floats | None
) -> None:
    edges = _edges(heights, DOT_ROWS), _edges(places, DOT_COLUMNS)
    states = np.histogram2d(heights, places, edges, weights=weights)[0]
    # Even one state must show against the paper.
    colours = ListedColormap(colormaps["Blues"](np.linspace(0.35, 1, 128)))
    image = axes.pcolormesh(
        *edges[::-1], np.ma.masked_equal(states, 0), cmap=colours, vmin=0, rasterized=True
    )
    axes.figure.colorbar(image, label="states")


def _edges(numbers: Floats | Integers, cells: int) -> Floats:
    """Whole numbers get cells of a whole width, or the picture would have false stripes."""
    least, most = float(numbers.min()), float(numbers.max())
    if numbers.dtype.kind in "iu":
        width = (most - least) // cells + 1
        return least - 0.5 + width * np.arange((most - least) // width + 2)
    margin = max(0.02 * (most - least), 1e-9 * abs(most)) or 0.5
    return np.linspace(least - margin, most + margin, cells + 1)
