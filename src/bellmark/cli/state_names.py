"""States as people type them."""

import re
from typing import Any

from bellmark.model.names import Names, spelt
from bellmark.worlds.settings import read_value

_INTEGER = re.compile(r"-?\d{1,30}")
_PUNCTUATION = re.compile(r"""[\s()\[\]'"]""")


def named(typed: str, names: Names) -> Any:
    """The name with this spelling; or what was typed, for the library to refuse."""
    position = find_state(typed, names)
    return typed if position is None else names[position]


def find_state(typed: str, states: Names) -> int | None:
    """The position of the state with this spelling. A tuple needs no brackets, spaces or quotes."""
    if states.are_integers:
        return states.find(int(typed)) if _INTEGER.fullmatch(typed) else None
    # Looking a name up is much quicker than spelling every state.
    if (position := states.find(typed)) is not None:
        return position
    if "," in typed and (position := states.find(read_value(typed))) is not None:
        return position
    spellings = list(map(spelt, states))
    if typed in spellings:
        return spellings.index(typed)
    if "," not in typed:
        return None
    bare = _PUNCTUATION.sub("", typed)
    alike = [at for at, spelling in enumerate(spellings) if _PUNCTUATION.sub("", spelling) == bare]
    return alike[0] if len(alike) == 1 else None
