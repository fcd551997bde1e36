"""The contexts that an agent is given: none, a name, or features.

`checked` gives a context's plain form and changes nothing. `place` gives that form's row and
features, and makes room for whatever is new in it.
"""

import contextlib
import math
import reprlib
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from bellmark.arrays import Floats, frozen
from bellmark.bandits.linear import intercepts
from bellmark.bandits.problems import MOST_FEATURES
from bellmark.bandits.strategy import LARGEST, PerContext, Strategy
from bellmark.errors import ModelError
from bellmark.jit import kernel
from bellmark.learning.calling import unchecked
from bellmark.learning.rates import require_count
from bellmark.model.names import did_you_mean, listing, plain_name, spelt
lazy from bellmark.formats.logs.log import spelling as table_spelling

STATE, PREFIX = "state", "context_"
_NO_FEATURES = frozen(np.empty(0))
_FLOAT = _NO_FEATURES.dtype


def as_number(value: Any) -> float:
    """NaN for what is no number, or too large for a float."""
    try:
        return float(value) if isinstance(value, (float, int, Real, np.bool_)) else math.nan
    except OverflowError:
        return math.nan


def spelling(name: Any, what: str) -> str:
    """A name as a log has it."""
    plain = name if type(name) is str else plain_name(name)
    plain = int(plain) if isinstance(plain, float) and plain.is_integer() else plain
    is_name = (
        isinstance(plain, str | int | float | tuple)
        and plain == plain
        and not isinstance(name, list | np.ndarray)
    )
    if not (is_name and (text := unicodedata.normalize("NFC", spelt(plain).strip()))):
        raise ModelError(
            f"{what} is {reprlib.repr(name)}, but must be a name: text, a number or a tuple."
        )
    return text


def identity(text: str) -> str:
    """What tells spellings apart, so that a log gives them back: a table reads "2.0" as 2."""
    return table_spelling(text) if text.endswith((".0", ".00", ",0", ",00")) else text


@dataclass
class Blind:
    strategy_name: str
    rows, width = 1, 0

    def checked(self, context: Any) -> None:
        if context is not None:
            raise ModelError(
                f"The context is {reprlib.repr(context)}, but {self.strategy_name} reads none. "
                f"Leave it out, or use PerContext({self.strategy_name}(...)) or LinUCB."
            )

    def place(self, context: None) -> tuple[int, Floats]:
        return 0, _NO_FEATURES

    def cells(self, context: None) -> dict[str, Any]:
        return {}


@dataclass
class Discrete:
    row_of: dict[str, int] = field(default_factory=dict)
    names: list[Any] = field(default_factory=list)
    width = 0

    @property
    def rows(self) -> int:
        return len(self.names)

    def checked(self, context: Any) -> Any:
        spelling(context, "PerContext's context")
        if isinstance(name := plain_name(context), float) and not name.is_integer():
            raise ModelError(
                f"PerContext's context is {name}, but must be a name that comes again. Round it "
                "to a whole number, or use LinUCB."
            )
        return name

    def place(self, context: Any) -> tuple[int, Floats]:
        row = self.row_of.setdefault(identity(spelling(context, "A context")), len(self.names))
        if row == len(self.names):
            self.names.append(context)
        return row, _NO_FEATURES

    def cells(self, context: Any) -> dict[str, Any]:
        return {STATE: spelling(context, "A context")}


@kernel
def _first_unusable(numbers: Floats) -> int:
    for at in range(len(numbers)):
        if not abs(numbers[at]) <= LARGEST:
            return at
    return -1


@cache
def _scanner() -> Any:
    return unchecked(_first_unusable, _NO_FEATURES)


@dataclass
class Features:
    """A number has one column, and a category one for each of its values.

    With no names yet, the first context gives them.
    """

    names: list[str] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)
    categories: dict[str, dict[str, int]] = field(default_factory=dict)
    # Categories whose values were all listed beforehand.
    closed: set[str] = field(default_factory=set)
    width: int = 0
    rows = 1

    @classmethod
    def declared(cls, features: Any) -> Self:
        """From a count, a list of names, or {name: float, str or a list of values}."""
        if isinstance(features, Integral):
            features = range(min(require_count("features", features, 1), MOST_FEATURES + 1))
        if isinstance(features, str) or not isinstance(features, Iterable):
            raise ModelError(
                f"features is {features!r}. Give a count, a list of names, or a dictionary such "
                "as {'age': float, 'device': str}."
            )
        kinds = (
            features.items() if isinstance(features, Mapping) else ((f, float) for f in features)
        )
        own = cls()
        for given, kind in kinds:
            own._declare(spelling(given, "A feature"), kind)
        if not own.names:
            raise ModelError("There are no features. Give at least one, or use Thompson.")
        own.require_room(0)
        return own

    def _declare(self, name: str, kind: Any) -> None:
        if name in self.numbers or name in self.categories:
            raise ModelError(f"The feature {name!r} is given twice. Names must differ.")
        self.names.append(name)
        if any(kind is number for number in (float, int, bool)):
            self.numbers[name], self.width = self.width, self.width + 1
        elif kind is str:
            self.categories[name] = {}
        elif isinstance(kind, Iterable) and not isinstance(kind, str | type):
            self.categories[name] = {}
            self.closed.add(name)
            for value in kind:
                self.column_of(name, spelling(value, f"A value of {name!r}"))
        else:
            raise ModelError(f"The feature {name!r} is {kind!r}. Give float, str or its values.")

    def column_of(self, name: str, value: str) -> int:
        column = self.categories[name].setdefault(identity(value), self.width)
        self.width += column == self.width
        return column

    def require_room(self, more: int) -> None:
        if self.width + more > MOST_FEATURES:
            raise ModelError(
                f"The features would take over {MOST_FEATURES:,} columns, with one for each value "
                "of a category. Group the rare values, and leave out identifiers."
            )

    def refusal(self, name: str, value: str) -> str | None:
        """The fix for a value that a category does not allow."""
        if name not in self.closed or identity(value) in self.categories[name]:
            return None
        values = list(self.categories[name])
        return f"Its values are {listing(values)}.{did_you_mean(value, values)}"

    def checked(self, context: Any) -> Any:
        if not self.categories and (numbers := _as_floats(context)) is not None:
            # A read-only copy: the caller may fill the same array with the next context.
            numbers = np.frombuffer(numbers.tobytes())
            if 0 < len(numbers) == self.width and _scanner()(numbers) < 0:
                return numbers
        values = _named(context, self.names)
        if not self.names:
            return self._like(values).checked(context)
        if values.keys() != {*self.names}:
            raise ModelError(_mismatch(values, self.names))
        plain = {name: self._checked_value(name, values[name]) for name in self.names}
        self.require_room(
            sum(identity(str(plain[name])) not in seen for name, seen in self.categories.items())
        )
        if self.categories or hasattr(context, "keys"):
            return frozendict(plain)
        return frozen(np.array(list(plain.values())))

    def _checked_value(self, name: str, value: Any) -> float | str:
        if name in self.categories:
            if fix := self.refusal(name, text := spelling(value, f"The feature {name!r}")):
                raise ModelError(f"The feature {name!r} is {value!r}. {fix}")
            return text
        if not abs(number := as_number(value)) <= LARGEST:
            raise ModelError(
                f"The feature {name!r} is {reprlib.repr(plain_name(value))}, but must be a finite "
                f"number, of at most {LARGEST:g}."
            )
        return number

    def _like(self, values: Mapping[str, Any]) -> Features:
        return self.declared({n: str if isinstance(v, str) else float for n, v in values.items()})

    def place(self, context: Any) -> tuple[int, Floats]:
        if not self.names:
            vars(self).update(vars(self._like(_named(context, []))))
        if type(context) is np.ndarray:
            return 0, context
        present = [self.column_of(name, context[name]) for name in self.categories]
        numbers = np.zeros(self.width)
        for name, column in self.numbers.items():
            numbers[column] = context[name]
        for column in present:
            numbers[column] = 1
        return 0, frozen(numbers)

    def cells(self, context: Any) -> dict[str, Any]:
        return {PREFIX + name: value for name, value in _named(context, self.names).items()}


def _as_floats(context: Any) -> Floats | None:
    """None unless it is plainly a flat list of numbers."""
    if type(context) is np.ndarray and context.ndim == 1:
        if context.dtype is _FLOAT:
            return context
        return context.astype(_FLOAT) if context.dtype.kind in "fiub" else None
    if type(context) is list and {*map(type, context)} <= {float, int}:
        with contextlib.suppress(OverflowError):
            return np.array(context, _FLOAT)
    return None


def _named(context: Any, names: list[str]) -> dict[str, Any]:
    """A context as {feature: value}. A list follows the order of the names."""
    if hasattr(context, "keys"):
        return {spelling(name, "A feature"): value for name, value in context.items()}
    values = context.tolist() if isinstance(context, np.ndarray) else context
    is_flat = isinstance(values, list | tuple) and getattr(context, "ndim", 1) == 1
    if not is_flat or (names and len(values) != len(names)):
        found = f"has the shape {context.shape}" if hasattr(context, "shape") else None
        raise ModelError(
            f"The context {found or f'is {reprlib.repr(context)}'}. Give a flat list of "
            f"{len(names) or 'its'} features, or a dictionary of them."
        )
    return dict(zip(names or map(str, range(len(values))), values, strict=True))


def _mismatch(values: Mapping[str, Any], names: list[str]) -> str:
    if extra := [name for name in values if name not in names]:
        fault = f"has the unknown feature {extra[0]!r}.{did_you_mean(extra[0], names)}"
    else:
        fault = f"lacks the feature {next(name for name in names if name not in values)!r}."
    return f"The context {fault} The features are {listing(names)}."


Contexts = Blind | Discrete | Features


def contexts_for(strategy: Strategy, features: Any) -> Contexts:
    if strategy.reads_features:
        return Features() if features is None else Features.declared(features)
    if features is not None:
        raise ModelError(f"{strategy!r} reads no features. Use LinUCB or LinearThompson.")
    return Discrete() if isinstance(strategy, PerContext) else Blind(type(strategy).__name__)


def room_for(strategy: Strategy, contexts: Contexts) -> tuple[int, int]:
    """Rows, which double so that a new context seldom has to wait for a copy, and features."""
    return 1 << max(contexts.rows - 1, 0).bit_length(), contexts.width + intercepts(strategy)
