"""Run i's random numbers depend only on the seed and on i."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from bellmark.arrays import frozen
from bellmark.model.chance import Stream, new_stream


@dataclass(frozen=True)
class Seeds(Sequence[np.random.SeedSequence]):
    """Each is made when asked for, since that can take longer than a short run."""

    seed: int
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, at: Any) -> Any:
        return np.random.SeedSequence(self.seed, spawn_key=[self.numbers[at]])


# Every variant of a sweep asks for the same ones.
@lru_cache(maxsize=64)
def first_streams(seeds: Seeds) -> Stream:
    """A row for each run."""
    return frozen(np.array([*map(new_stream, seeds)]))
