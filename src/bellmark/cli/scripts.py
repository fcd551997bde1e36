"""Models from the user's own Python file, given as `model.py:name`."""

import contextlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from bellmark.errors import BellmarkError, ModelError
from bellmark.formats.files import reading
from bellmark.model.mdp import MDP
from bellmark.model.names import did_you_mean, listing
from bellmark.model.simulator import Simulator
lazy from bellmark.mpi.split_mdp import SplitMDP

# Not the file's own name, which may be that of a module in use, such as queue.
MODULE = "__bellmark_model__"


def run_script(path: str) -> ModuleType:
    with reading(path) as file:
        source = file.read()
    module = ModuleType(MODULE)
    module.__file__ = str(Path(path).resolve())
    with _running(module, path):
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    return module


def load_function(path: str, name: str) -> Any:
    if not callable(found := vars(run_script(path)).get(name)):
        raise ModelError(f"{path} defines no function {name!r}. Give FILE.py:NAME.")
    return found


def load_script(path: str, name: str, kinds: Any = MDP | Simulator) -> MDP | Simulator:
    """Run the file. `name` is a world in it, or a function of no arguments that gives one."""
    if name not in vars(module := run_script(path)):
        raise _missing(path, name, module)
    found = vars(module)[name]
    place, verb = _place(path, found, module), "returned" if callable(found) else "is"
    if callable(found):
        if needed := _needed_arguments(found):
            raise ModelError(
                f"{place}: {name} needs {listing(needed)}. Name a model, or "
                "a function of no arguments that returns one. A function of a state becomes a "
                f"model by `mdp = bm.from_function({name}, start)`."
            )
        with _running(module, path):
            found = found()
    if not isinstance(found, kinds) and isinstance(found, SplitMDP):
        found = found.whole()
    if not isinstance(found, kinds):
        what = "None" if found is None else f"an object of type {type(found).__name__}"
        raise ModelError(
            f"{place}: {name} {verb} {what}, not a model. "
            "Make one with bm.from_function, bm.from_arrays or another builder."
        )
    return cast(MDP | Simulator, found)


@contextlib.contextmanager
def _running(module: ModuleType, path: str) -> Iterator[None]:
    """Let the file's code run as Python would run it, and make its failure one message."""
    script, arguments = Path(str(module.__file__)), sys.argv
    sys.modules[MODULE], sys.argv = module, [path]
    sys.path.insert(0, str(script.parent))
    try:
        # Standard output is for the result, which a program may be reading.
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise _failure(error, script, path) from None
    finally:
        sys.argv = arguments
        with contextlib.suppress(ValueError):
            sys.path.remove(str(script.parent))
        # Its functions may import a neighbour later. At the end of the path, a file such as
        # random.py cannot take the place of a module that Bellmark has yet to load.
        if str(script.parent) not in sys.path:
            sys.path.append(str(script.parent))


def _failure(error: BaseException, script: Path, path: str) -> ModelError:
    """At the innermost line in the file or in one beside it."""
    causes = [error] if error.__cause__ is None else [error, error.__cause__]
    lines = [
        (frame.filename, frame.lineno)
        for cause in causes
        for frame in traceback.extract_tb(cause.__traceback__)
    ]
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, SyntaxError):
        lines.append((error.filename or "", error.lineno))
        text = f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        text = f'the file exits ({error.code!r}). Put that under `if __name__ == "__main__":`.'
    place = path
    for file, line in lines:
        if line and Path(file).parent == script.parent:
            shown = path if Path(file) == script else Path(path).with_name(Path(file).name)
            place = f"{shown}, line {line}"
    if isinstance(error, ModelError):
        return ModelError(*(f"{place}: {problem}" for problem in error.problems))
    return ModelError(f"{place}: {error if isinstance(error, BellmarkError) else text}")


def _missing(path: str, name: str, module: ModuleType) -> ModelError:
    models = [key for key, value in vars(module).items() if isinstance(value, MDP | Simulator)]
    models += [
        key
        for key, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == MODULE and not _needed_arguments(value)
    ]
    fault = f"{path} defines no {name!r}." if name else f"Say which model of {path} to use."
    if not models:
        return ModelError(
            f'{fault} Assign one to a name, outside `if __name__ == "__main__":`, and give it as '
            f"{path}:NAME."
        )
    close = did_you_mean(name, models)
    return ModelError(f"{fault}{close} Give one of {listing([f'{path}:{m}' for m in models])}.")


def _needed_arguments(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except TypeError, ValueError:
        return []
    return [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _place(path: str, function: Any, module: ModuleType) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or code.co_filename != module.__file__:
        return path
    return f"{path}, line {code.co_firstlineno}"
