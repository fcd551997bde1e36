"""What the target does that the log never shows, and how large a weight can be."""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark.arrays import Floats, Integers, frozen, unsigned
from bellmark.errors import ModelError
from bellmark.formats.logs.log import Log
from bellmark.jit import kernel
from bellmark.model.mdp import SUM_TOLERANCE
from bellmark.offline.targets import Target
from bellmark.offline.weights import LARGEST, Weights

# A column may hold 0.33 for a third, so that its probabilities miss 1 by this much.
COLUMN_ROUNDING = 0.011
# In standard errors: a mean weight this far below 1 may hide larger ones, or surely does.
DOUBTFUL, CERTAIN = 2.5, 5.0
_MOST_CELLS = 2**24


class Support(NamedTuple):
    # The chance that the target takes an action, in an episode, that the log cannot show.
    uncovered: float
    # The most that an episode's weight is taken to be; infinity where the data bear out no limit.
    reach: float
    # How far the mean weight lies above 1, which is its true value, in standard errors.
    excess: float


class Cells(NamedTuple):
    """For each state and action: whether it was logged, and with what probabilities."""

    seen: Floats
    propensity: Floats
    target: Floats


def support_of(log: Log, target: Target, weights: Weights, max_weight: float | None) -> Support:
    if target.logged is log.propensity:
        return Support(0.0, 1.0, 0.0)
    count = log.episodes
    # Wherever the log has not been, the target may favour the action that was least likely. And
    # weights that trail off may well reach twice the largest so far.
    ceiling = float(target.logged.max()) / max(float(log.propensity.min()), 1e-300)
    trailing = 2 * float(weights.episode.max())
    lost, is_forced = _never_logged(log, target), False
    cells = steady_cells(log, target.logged)
    if cells is not None:
        visited = cells.seen.any(axis=1)
        unseen = visited * (1 - cells.target.sum(axis=1))
        # The actions not seen in a state share what the others leave of its propensity.
        spare = np.maximum(1 - cells.propensity.sum(axis=1), 0)
        barred = spare <= SUM_TOLERANCE
        rounding = barred * COLUMN_ROUNDING if target.chances is None else 0
        unseen[unseen < np.maximum(rounding, SUM_TOLERANCE)] = 0
        if (barred & (unseen > 0)).any():
            lost = np.maximum(0 if lost is None else lost, (unseen * barred)[log.state])
        if hidden := float((unseen / np.maximum(spare, SUM_TOLERANCE)).max()):
            ceiling = max(ceiling, hidden)
        else:
            ceiling, trailing = float(weights.ratio.max()), 0.0
    else:
        # Had what the log misses been logged just once, that row would carry all of its weight.
        ceiling = max(ceiling, _unseen_rows(log, target.logged))
        if (forced := _forced(log, target.logged)) is not None:
            ceiling = max(ceiling, rows := float(forced.sum()))
            # A learner may well begin by trying each action in turn.
            if is_forced := rows > max(COLUMN_ROUNDING * len(log), len(log.actions)):
                lost = forced if lost is None else np.maximum(lost, forced)

    mean = float(weights.episode.mean())
    error = math.sqrt(max(float(weights.episode @ weights.episode) / count - mean**2, 0) / count)
    uncovered = 0.0
    if lost is not None:
        reached = np.roll(weights.step, 1)
        reached[slice(None) if log.first_row is None else log.first_row[:-1]] = 1
        uncovered = float(reached @ lost) / count
        if log.is_sequential and uncovered:
            uncovered /= uncovered + mean
    if (target.chances is None or cells is None) and not log.is_sequential:
        allowed = COLUMN_ROUNDING + CERTAIN * (error + 2 * max(ceiling, trailing) / count)
        # A logger that was sometimes certain has likely left out actions on other rows too.
        if 1 - mean > uncovered + (0 if is_forced else allowed):
            uncovered = 1 - mean
    if max_weight is not None:
        _require_below(log, weights, max_weight)
        ceiling, trailing = max_weight, 0.0
    elif 1 - mean > DOUBTFUL * error + 1e-3:
        ceiling = math.inf
    exponent = log.longest * math.log(max(ceiling, 1))
    is_bounded = not uncovered and exponent < math.log(LARGEST)
    reach = max(math.exp(exponent), trailing) if is_bounded else math.inf
    return Support(uncovered, reach, (mean - 1) / max(error, 1e-3))


def _require_below(log: Log, weights: Weights, max_weight: float) -> None:
    if weights.ratio[row := int(weights.ratio.argmax())] > max_weight * (1 + SUM_TOLERANCE):
        raise ModelError(
            f"{log.place(row)}: the weight is {weights.ratio[row]:g}, which is more than "
            f"{max_weight:g}. Raise --max-weight (max_weight=)."
        )


def _never_logged(log: Log, target: Target) -> Floats | None:
    """For each row, the target's chance of an action that no row holds; None if there is none."""
    if target.chances is None or target.situation is None:
        return None
    lost = 1 - target.chances @ (np.bincount(log.action, minlength=len(log.actions)) > 0)
    lost[lost < SUM_TOLERANCE] = 0
    return lost if lost.any() and (lost := lost[target.situation]).any() else None


def _forced(log: Log, logged: Floats) -> Floats | None:
    """For each row whose action was certain, the target's chance of another; None without any."""
    if log.propensity.max() < 1 - SUM_TOLERANCE:
        return None
    return np.where(log.propensity < 1 - SUM_TOLERANCE, 0, np.maximum(1 - logged, 0))


def _unseen_rows(log: Log, logged: Floats) -> float:
    """On how many rows a target that depends on the state alone would act as none there did."""
    if (cells := _cells(log, logged, logged)) is None:
        return 0.0
    unseen = cells.seen.any(axis=1) * np.maximum(1 - cells.target.sum(axis=1), 0)
    return float(unseen[log.state].sum()) if unseen.max() > SUM_TOLERANCE else 0.0


def steady_cells(log: Log, logged: Floats) -> Cells | None:
    """None unless the propensities and the target's probabilities depend on the state alone."""
    return _cells(log, log.propensity, logged)


def _cells(log: Log, propensity: Floats, logged: Floats) -> Cells | None:
    shape = len(log.states), len(log.actions)
    if math.prod(shape) > _MOST_CELLS:
        return None
    table = np.zeros((*shape, len(Cells._fields)))
    columns: tuple[Any, ...] = log.state, log.action, propensity, logged
    state, action, propensity, logged = (frozen(np.ascontiguousarray(x).view()) for x in columns)
    if not _fill(state, action, propensity, logged, table):
        return None
    cells = Cells(*np.moveaxis(table, 2, 0))
    most = max(cells.propensity.sum(axis=1).max(), cells.target.sum(axis=1).max())
    return cells if most <= 1 + COLUMN_ROUNDING else None


@kernel
def _fill(
    state: Integers, action: Integers, propensity: Floats, logged: Floats, table: Floats
) -> bool:
    """Write each row into its cell. False if that ever changes a cell that was filled."""
    for row in range(len(state)):
        cell = table[unsigned(state[row]), unsigned(action[row])]
        fault = abs(cell[1] - propensity[row]) + abs(cell[2] - logged[row])
        if fault * cell[0] > 1e-9:
            return False
        cell[0], cell[1], cell[2] = 1, propensity[row], logged[row]
    return True
