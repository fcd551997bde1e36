"""What was known before each decision, as a matrix for regression."""

import numpy as np

from bellmark.arrays import Floats, Integers
from bellmark.formats.logs.log import Log

# Rarer categories of a column share the intercept.
MOST_CATEGORIES = 64


def features_of(log: Log) -> Floats:
    """Numbers standardised with 0 for a blank, and a column of 0 and 1 for each category."""
    parts = [np.empty((len(log), 0))]
    if log.has_states:
        parts.append(_indicators(log.state))
    for title in log.context:
        names, column = log.feature(title)
        parts.append(_standardised(column) if names is None else _indicators(column + 1))
    return np.hstack(parts)


def _standardised(numbers: Floats) -> Floats:
    known = np.isfinite(numbers)
    if not known.any():
        return np.empty((len(numbers), 0))
    numbers = numbers / (np.abs(numbers[known]).max() or 1.0)
    column = np.where(known, (numbers - numbers[known].mean()) / (numbers[known].std() or 1.0), 0)
    return column[:, None] if known.all() else np.column_stack([column, ~known])


def _indicators(codes: Integers) -> Floats:
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[: min(MOST_CATEGORIES, np.count_nonzero(counts))]
    indicators: Floats = (codes[:, None] == common).astype(np.float64)
    return indicators
