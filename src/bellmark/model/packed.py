"""Names of one shape, kept as rows of 64-bit words. They become objects only when asked for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Packed(Sequence[Any]):
    """Names shaped like `example`: an int, float, bool or str, or tuples of those to any depth.

    A float's word holds its bits, and a string's its position in `texts`.
    """

    example: Any
    words: Words
    texts: Sequence[str]

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return replace(self, words=self.words[position])
        (name,) = self._unpack(self.example, iter(self.words[position, :, None]))
        return name

    def __iter__(self) -> Iterator[Any]:
        return iter(self._unpack(self.example, iter(self.words.T)))

    def _unpack(self, example: Any, columns: Iterator[Words]) -> Iterable[Any]:
        if isinstance(example, tuple):
            parts = [self._unpack(part, columns) for part in example]
            named = type(example) is not tuple
            return map(type(example), *parts, strict=False) if named else zip(*parts, strict=True)
        column = next(columns)
        if isinstance(example, str):
            return map(self.texts.__getitem__, column.tolist())
        numbers = column.view(np.float64) if isinstance(example, float) else column
        return list(numbers.astype(type(example), copy=False).tolist())


def leaves(name: Any) -> list[Any]:
    """The numbers and strings in a name, in the order of its words."""
    return [leaf for part in name for leaf in leaves(part)] if isinstance(name, tuple) else [name]
