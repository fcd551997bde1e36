"""Quick calls of a kernel, for which reading the arguments would take longer than the work."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from bellmark.jit import kernel

PARCEL_WORDS = 512

# A tuple as a kernel holds it. It points to the tuple's arrays, so the tuple must be kept alive.
Parcel = NDArray[np.uint64]

_KINDS: dict[Any, Any] = {}


def unchecked(function: Any, *arguments: Any) -> Callable[..., Any]:
    """The kernel for arguments of just these types, which it takes on trust."""
    entry: Callable[..., Any] = function.compile(tuple(map(kind_of, arguments)))
    return entry


def kind_of(content: Any) -> Any:
    """What `unpack` has to be told. Numba takes a millisecond to find it for a deep tuple."""
    if (key := _outline(content)) not in _KINDS:
        _KINDS[key] = numba.typeof(content)
    return _KINDS[key]


def _outline(content: Any) -> Any:
    """All that decides its type."""
    if isinstance(content, tuple):
        return type(content), *map(_outline, content)
    if isinstance(content, np.ndarray):
        return content.dtype, content.ndim, content.flags.num
    return content if isinstance(content, numba.types.Type) else type(content)


def _slot(context: Any, builder: Any, parcel_kind: Any, parcel: Any, kind: Any) -> Any:
    layout = context.get_value_type(kind)
    assert context.get_abi_sizeof(layout) <= 8 * PARCEL_WORDS
    data = context.make_array(parcel_kind)(context, builder, parcel).data
    return builder.bitcast(data, layout.as_pointer())


def _store(_: Any, parcel: Any, content: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], _slot(context, builder, parcel, arguments[0], content))

    return numba.void(parcel, content), generate


def _load(_: Any, parcel: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_slot(context, builder, parcel, arguments[0], kind.instance_type))

    return kind.instance_type(parcel, kind), generate


_put: Callable[[Parcel, Any], None] = intrinsic(_store)
# In a kernel, `unpack(parcel, kind)` gives the tuple back.
unpack: Callable[[Parcel, Any], Any] = intrinsic(_load)


@kernel
def _fill(parcel: Parcel, content: Any) -> None:
    _put(parcel, content)


def pack(content: Any) -> Parcel:
    _fill(parcel := np.empty(PARCEL_WORDS, np.uint64), content)
    return parcel
