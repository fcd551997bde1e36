"""The one place that configures Numba."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Container
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import event
from numba.core.typing.templates import make_overload_method_template
from numba.extending import infer_getattr, intrinsic, overload, register_jitable
from numba.np.arrayobj import populate_array

# The packages whose code a package's kernels may call, besides its own and `model`. An edit
# elsewhere need not recompile them.
_CALLED: dict[str, list[str]] = {
    "model": [],
    "planning": [],
    "formats": [],
    "offline": [],
    "learning": ["worlds"],
    "worlds": ["learning"],
    "bandits": ["learning"],
}


@functools.cache
def source_digest(package: str) -> str:
    """Of the sources that a kernel in this package may call."""
    root = Path(__file__).parent
    folders = ["model", package, *_CALLED[package]] if package in _CALLED else ["."]
    sources = {*root.glob("*.py"), *(path for f in folders for path in (root / f).rglob("*.py"))}
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources)))
    digest.update(repr(numba.config.BOUNDSCHECK).encode())
    return digest.hexdigest()[:12]


# Callers allocate every array, so kernels need none of Numba's reference counting (`_nrt`), whose
# atomic operations would otherwise land in inner loops.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # Numba's cache misses a change to a callee in another file, so the key covers those too.
    package = function.__module__.removeprefix("bellmark.").partition(".")[0]
    function.__qualname__ += f"_{source_digest(package)}"
    compiled = numba.njit(function, nogil=True, **(_OPTIONS | options))
    # With no writable folder for the cache, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on first use and keep it on disk. It runs without the GIL."""
    return _compile(function)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose sums may be taken in any order, so that they use vector instructions."""
    return _compile(function, fastmath={"reassoc", "contract"})


def allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that may make strings, lists and dictionaries."""
    return _compile(function, _nrt=True)


def calling_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that is passed a user's jitted function. It may allocate, and cannot be cached."""
    return cast(Function, numba.njit(function, nogil=True, **(_OPTIONS | {"_nrt": True})))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A small piece of a kernel, compiled into each caller."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def outlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A larger piece of a kernel, compiled once for all the places that call it."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def slicing[Function: Callable[..., Any]](function: Function) -> Function:
    """A small piece that returns a slice, which Numba allows only where it counts references."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS | {"_nrt": True})(function))


_METHODS: dict[str, dict[type, Any]] = {}


def with_methods[Class: type](cls: Class) -> Class:
    """Let kernels call a named tuple's public methods. They are compiled into each caller."""
    for name, method in vars(cls).items():
        if isinstance(method, FunctionType) and not name.startswith("_"):
            if name not in _METHODS:
                _dispatch(method, _METHODS.setdefault(name, {}))
            _METHODS[name][cls] = method
    return cls


def _dispatch(method: FunctionType, by_class: dict[type, Any]) -> None:
    """Numba reads the parameters from this one, so methods of one name must have the same."""

    @functools.wraps(method)
    def find(own: Any, *_: Any) -> Any:
        return by_class.get(own.instance_class)

    add_method(method.__name__, find, by_class, forceinline=True, **_OPTIONS)


def add_method(name: str, find: Any, classes: Container[type], **options: Any) -> None:
    """As `overload_method`, which would also hide the field `name` in every other named tuple."""
    general = make_overload_method_template(numba.types.BaseNamedTuple, name, find, "never")

    class Template(general):  # type: ignore[misc, valid-type]
        def _resolve(self, kind: Any, attribute: str) -> Any:
            return super()._resolve(kind, attribute) if kind.instance_class in classes else None

    infer_getattr(Template)
    overload(find, jit_options=options)(find)


def _call_at(_: Any, address: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        convention, kinds = context.call_conv, signature.args[1:]
        kind = convention.get_function_type(numba.none, kinds)
        callee = builder.inttoptr(arguments[0], kind.as_pointer())
        status, _ = convention.call_function(builder, callee, numba.none, kinds, arguments[1:])
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)

    return numba.void(numba.int64, argument), generate


# In a kernel, calls a function of one argument, and passes on what it raises. A kernel that is
# given the address and not the function is compiled once for all functions, and can be cached.
call_at: Callable[[int, Any], None] = intrinsic(_call_at)


def _call_back(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [])

    return numba.void(numba.int64), generate


# The same for a C function of no arguments, such as ctypes makes of a Python one.
call_back: Callable[[int], None] = intrinsic(_call_back)


def address_of(function: Any, *arguments: Any) -> int:
    """For `call_at`: a kernel that returns nothing, compiled for arguments of these types.

    Numba passes a tuple as its items, so `call_at` takes several arguments as one tuple.
    """
    kinds = tuple(map(numba.typeof, arguments))
    function.compile(kinds)
    compiled = function.overloads[kinds]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _matrix_at(_: Any, array: Any, at: Any, rows: Any, columns: Any) -> Any:
    kind = array.copy(ndim=2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flat = context.make_array(array)(context, builder, arguments[0])
        matrix, size = context.make_array(kind)(context, builder), flat.itemsize
        data, strides = (
            builder.gep(flat.data, [arguments[1]]),
            [builder.mul(arguments[3], size), size],
        )
        populate_array(matrix, data, arguments[2:], strides, size, None)
        return matrix._getvalue()

    return kind(array, numba.int64, numba.int64, numba.int64), generate


# In a kernel, `array[at:].reshape(rows, columns)` for a flat array, without reshape's call into C.
matrix_at: Callable[[Any, int, int, int], Any] = intrinsic(_matrix_at)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        for_reading, keep_close, is_data = (ir.Constant(ir.IntType(32), n) for n in (0, 3, 1))
        values = [address, for_reading, keep_close, is_data]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), values
        )

    return numba.void(array, numba.uint64), generate


# In a kernel, `prefetch(array, index)` starts loading an entry. Any index is safe.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)


def on_first_compile(announce: Callable[[], None]) -> None:
    """Call `announce` once, if and when something has to be compiled rather than loaded."""

    class Listener(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                announce()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


def is_ours(thing: Any, within: str = "") -> bool:
    """Whether a function or class is Bellmark's own, so that `source_digest` covers it."""
    return str(getattr(thing, "__module__", "")).startswith(f"bellmark.{within}")


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)
