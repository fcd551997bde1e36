"""A simulator whose functions are all compiled. Only the small kernel here is compiled for each."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError
from numba.extending import intrinsic, is_jitted, overload

from bellmark.errors import ModelError
from bellmark.jit import address_of, allocating_kernel, calling_kernel, is_ours
from bellmark.learning.stages.engine import (
    ACTION,
    GENERATOR,
    GOING,
    OFFERED,
    RESET,
    STATUS,
    TERMINATED,
    TRUNCATED,
    Mail,
)
from bellmark.learning.stages.plain import failure_in, most_offered, wrong_outcome
from bellmark.learning.stages.view import View
from bellmark.model.compiled_search import checking_bounds, widened
from bellmark.model.function_errors import raised
from bellmark.model.names import plain_name
from bellmark.model.packed import Packed, Words, leaves
from bellmark.model.simulator import Simulator
from bellmark.model.word_table import WordTable, example_of, key_of, name_at

_GENERATOR_PARTS = "state", "next_uint64", "next_uint32", "next_double"


def _functions(simulator: Simulator, features: Any) -> list[Any]:
    given = simulator.reset, simulator.step, simulator.actions, features
    return list(filter(callable, given))


def _is_bundled(function: Any) -> bool:
    return is_ours(function, "worlds.") and not is_jitted(function)


def can_compile(simulator: Simulator, features: Any) -> bool:
    return all(is_jitted(each) or _is_bundled(each) for each in _functions(simulator, features))


class CompiledEngine:
    """Raises `TypeError` where words cannot hold a state. `features` replaces the simulator's."""

    is_compiled = True

    def __init__(
        self, simulator: Simulator, seed: np.random.SeedSequence, view: View | None, features: Any
    ) -> None:
        self.simulator, self.rng = simulator, np.random.default_rng(seed)
        self.most_offered, self.fixed_actions = most_offered(simulator), simulator.fixed_actions
        self.announced, self.idle = np.zeros((2, 1), np.int64)
        self.example = _example_state(simulator)
        self.mail = Mail.blank(len(leaves(self.example)), view, simulator.parameters)
        parts = [getattr(self.rng.bit_generator.ctypes, name) for name in _GENERATOR_PARTS]
        self.mail.head[GENERATOR:] = [
            ctypes.cast(part, ctypes.c_void_p).value or 0 for part in parts
        ]
        parameter = None if simulator.parameters is None else simulator.parameters.dtype.type(0)
        seen = (features or simulator.features) if view else None
        advance = _kernel_for(
            (simulator.reset, simulator.step, simulator.actions, seen),
            (self.example, simulator.all_actions if view else None, bool(view and view.by_action)),
            (parameter, None if features else parameter),
            # 0 and 0.0 are one key to `cache`.
            repr((self.example, simulator.actions, parameter)),
        )
        self.address = address_of(advance, self.mail)

    @property
    def state(self) -> Any:
        return self.names(self.mail.key)[0]

    def names(self, words: Words) -> Sequence[Any]:
        return Packed(self.example, words, [])

    def offers(self, words: Words) -> list[tuple[Any, ...]]:
        if self.fixed_actions:
            return [self.fixed_actions] * len(words)
        return list(map(self.simulator.actions_in, self.names(words)))

    def failure(self, error: BaseException) -> BaseException:
        # The key changes only once a step has succeeded.
        place, state = self.mail.head[ACTION], self.state
        action = () if place == RESET else self.simulator.actions_in(state)[place : place + 1]
        return failure_in(state, action, error)

    def snapshot(self) -> dict[str, Any]:
        return {"key": self.mail.key.copy(), "rng": self.rng.bit_generator.state}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        self.mail.key[:], self.rng.bit_generator.state = snapshot["key"], snapshot["rng"]
        return True


# Every run of a call asks, and typing `step` takes longer than a short run.
@lru_cache(maxsize=4)
def _example_state(simulator: Simulator) -> Any:
    """A state of a type that holds all that `reset` and `step` give."""
    rng = np.random.default_rng(0)
    first = simulator.reset(rng, *simulator.extra)
    state = example_of(numba.typeof(first))
    if "" in leaves(state):
        raise TypeError(first)
    step: Any = simulator.step
    while is_jitted(step):
        kinds = map(numba.typeof, (state, simulator.actions_in(first)[0], rng, *simulator.extra))
        step.typingctx.refresh()
        try:
            result = numba.typeof(step).get_call_type(step.typingctx, (*kinds,), {}).return_type
        except NumbaError as error:
            raise ModelError(f"step {raised(error)}") from error
        if not isinstance(result, types.BaseTuple) or len(result) not in (3, 4):
            raise wrong_outcome(result)
        if not all(isinstance(flag, types.Boolean | types.Integer) for flag in result.types[2:]):
            raise wrong_outcome(result)
        before, state = state, widened(state, plain_name(example_of(result[0])))
        if numba.typeof(state) == numba.typeof(before):
            break
    return state


def _compact(actions: Any) -> Any:
    """A long tuple would take minutes to compile."""
    is_numbers = isinstance(actions, tuple) and set(map(type, actions)) in ({int}, {float})
    return np.array(actions) if is_numbers else actions


@cache
def _kernel_for(functions: Any, shapes: Any, parameters: Any, _: str) -> Callable[[Mail], None]:
    is_bundled = all(map(_is_bundled, filter(callable, functions)))
    reset, step, actions, features = (checking_bounds(f) if is_jitted(f) else f for f in functions)
    (example, all_actions, by_action), (parameter, features_parameter) = shapes, parameters
    actions, all_actions = _compact(actions), _compact(all_actions)
    by_pair = True if by_action else None

    def advance(mail: Mail) -> None:
        table = WordTable(example, mail.key, mail.codes, None)  # type: ignore[arg-type]
        rng, extra = _generator_in(mail.head), _extra(mail, parameter)
        if mail.head[ACTION] == RESET:
            key, status = key_of(table, reset(rng, *extra)), GOING
        else:
            before = _offer(actions, name_at(table, 0), extra)
            if mail.head[ACTION] >= len(before):
                raise ModelError("The state's actions have changed. They must depend on it alone.")
            outcome = step(name_at(table, 0), before[mail.head[ACTION]], rng, *extra)
            key, mail.reward[0] = key_of(table, outcome[0]), outcome[1]
            is_cut = len(outcome) == 4 and outcome[-1]
            status = TERMINATED if outcome[2] else TRUNCATED if is_cut else GOING
        for column in range(len(key)):
            mail.key[0, column] = key[column]
        mail.head[STATUS], mail.head[OFFERED] = status, 0
        if status != TERMINATED:
            offer = _offer(actions, name_at(table, 0), extra)
            mail.head[OFFERED] = len(offer)
            last = _extra(mail, features_parameter)
            _describe(mail, name_at(table, 0), offer, all_actions, features, by_pair, last)

    # A user's functions cannot be keyed on, so only the bundled worlds are kept on disk.
    return (allocating_kernel if is_bundled else calling_kernel)(advance)


def _generator(_: Any, head: Any) -> Any:
    """The NumPy generator whose addresses are in the mail."""
    kind = numba.typeof(np.random.default_rng(0))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(head)(context, builder, arguments[0]).data
        bits = cgutils.create_struct_proxy(numba.typeof(np.random.PCG64(0)))(context, builder)
        for at, name in enumerate(_GENERATOR_PARTS):
            word = builder.load(cgutils.gep(builder, data, GENERATOR + at))
            setattr(bits, name if name == "state" else f"fnptr_{name}", word)
        generator = cgutils.create_struct_proxy(kind)(context, builder)
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return kind(head), generate


_generator_in = intrinsic(_generator)


def _by_type(choose: Callable[..., Any]) -> Any:
    """For compiled code alone: `choose` is given the arguments' types, and gives the function."""

    def stand_in(*_: Any) -> None:
        raise NotImplementedError

    overload(stand_in, strict=False, jit_options={"forceinline": True})(choose)
    return stand_in


@_by_type
def _extra(mail: Any, parameter: Any) -> Any:
    if parameter is types.none:
        return lambda mail, parameter: ()
    if isinstance(parameter, types.Integer):
        return lambda mail, parameter: (mail.parameters,)
    return lambda mail, parameter: (mail.parameters.view(np.float64),)


@_by_type
def _offer(actions: Any, state: Any, extra: Any) -> Any:
    if isinstance(actions, types.BaseTuple | types.Array):
        return lambda actions, state, extra: actions
    return lambda actions, state, extra: actions(state, *extra)


@_by_type
def _describe(
    mail: Any, state: Any, offer: Any, all_actions: Any, features: Any, by_pair: Any, extra: Any
) -> Any:
    if all_actions is types.none:
        return lambda mail, state, offer, all_actions, features, by_pair, extra: None

    def describe(
        mail: Any, state: Any, offer: Any, all_actions: Any, features: Any, by_pair: Any, extra: Any
    ) -> None:
        if len(offer) > len(all_actions):
            raise ModelError("There are more actions on offer than in all_actions.")
        for place in range(len(offer)):
            code = place if all_actions[place] == offer[place] else 0
            while all_actions[code] != offer[place]:
                code += 1
                if code == len(all_actions):
                    raise ModelError("An action on offer is not among all_actions.")
            mail.codes[place] = code
        for place in range(min(len(offer), len(mail.rows))):
            row = _features(features, state, offer[place], by_pair, extra)
            if _write(mail.rows[place], 0, row) != mail.rows.shape[1]:
                raise ModelError("The number of features has changed.")

    return describe


@_by_type
def _features(features: Any, state: Any, action: Any, by_pair: Any, extra: Any) -> Any:
    if features is types.none:
        return lambda features, state, action, by_pair, extra: state
    if by_pair is types.none:
        return lambda features, state, action, by_pair, extra: features(state, *extra)
    return lambda features, state, action, by_pair, extra: features(state, action, *extra)


@_by_type
def _write(row: Any, at: Any, numbers: Any) -> Any:
    """Write numbers, nested or not, from `at` on while they fit. Gives where they end."""

    def one(row: Any, at: Any, numbers: Any) -> Any:
        if at < len(row):
            row[at] = numbers
        return at + 1

    def alike(row: Any, at: Any, numbers: Any) -> Any:
        end = at + 0
        for each in numbers:
            end = _write(row, end, each)
        return end

    def mixed(row: Any, at: Any, numbers: Any) -> Any:
        return _write(row, _write(row, at, numbers[0]), numbers[1:])

    if isinstance(numbers, types.Number | types.Boolean):
        return one
    if isinstance(numbers, types.Tuple | types.NamedTuple):
        return mixed if len(numbers) else lambda row, at, numbers: at
    return alike
