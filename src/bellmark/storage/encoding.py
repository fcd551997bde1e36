"""Objects as JSON and arrays. Reading makes only plain data and Bellmark's own settings."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import bellmark as bm
from bellmark.errors import ModelError
from bellmark.formats.archive import Archive, ModelReader, model_arrays, require
from bellmark.formats.archive_names import NameReader, NameWriter
from bellmark.learning.approximators import Approximator, Seeing
from bellmark.learning.exploration import Exploration
from bellmark.learning.fitted_policy import FittedPolicy
from bellmark.learning.learner import Learner
from bellmark.learning.rates import ByVisits, Exponential, Linear
from bellmark.learning.stages.view import View
from bellmark.learning.table_policy import TablePolicy
from bellmark.model.criteria import Criterion
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy
from bellmark.worlds.tic_tac_toe.agent import Agent as TicTacToeAgent
from bellmark.worlds.tic_tac_toe.players import Player

Settings = Learner | Approximator | Exploration | Linear | Exponential | ByVisits | Criterion
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, list, frozenset, set)}
# An improvement and its parts, by name, since the package that has them is slow to load.
_RESULTS = "Improvement", "Comparison", "Estimate"


class Encoder:
    """Gives JSON in which each object is {tag: content}, and gathers the arrays that it names."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self._models: dict[MDP, str] = {}
        self._names = NameWriter()

    def header(self, content: Any) -> dict[str, Any]:
        return {"content": self.encode(content), "kinds": self._names.kinds}

    def encode(self, thing: Any) -> Any:
        if isinstance(thing, np.generic):
            thing = thing.item()
        if thing is None or isinstance(thing, bool | int | float | str):
            return thing
        if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            self.arrays[key := str(len(self.arrays))] = thing
            return {"array": key}
        if isinstance(thing, MDP):
            return {"model": self._model(thing)}
        if isinstance(thing, Policy):
            steps = map(thing.at, range(thing.steps))
            rows = [step.choices if thing.is_deterministic else step.weights for step in steps]
            return {"policy": [self.encode(thing.mdp), self.encode(np.stack(rows))]}
        if isinstance(thing, TablePolicy):
            return {"table_policy": [self.encode(thing.chosen), self.encode(thing.actions)]}
        if isinstance(thing, FittedPolicy):
            view, own = thing.view, (thing.approximator, thing.parameters, thing.is_stochastic)
            seen = view.all_actions, view.low, view.high, view.by_action, view.is_bare
            return {"fitted_policy": [self.encode(own), self.encode(seen)]}
        if isinstance(thing, TicTacToeAgent):
            return {"tictactoe_agent": [thing.safe, self.encode(thing.seen)]}
        if isinstance(thing, Player):
            return {"tictactoe_player": [self.encode(thing.to_dict())]}
        if is_result(thing):
            parts = {each.name: getattr(thing, each.name) for each in fields(thing)}
            return {"result": [type(thing).__name__, self.encode(parts)]}
        if isinstance(thing, Mapping):
            return {"mapping": [[self._key(key), self.encode(x)] for key, x in thing.items()]}
        if isinstance(thing, range):
            return {"range": [thing.start, thing.stop, thing.step]}
        for tag, kind in _COLLECTIONS.items():
            if isinstance(thing, kind):
                return {tag: list(map(self.encode, thing))}
        name = type(thing).__name__
        if isinstance(thing, Settings) and getattr(bm, name, None) is type(thing):
            given = {each.name: getattr(thing, each.name) for each in fields(thing) if each.init}
            if isinstance(thing, Seeing) and thing.features is not None:
                given["features"] = getattr(thing.features, "__name__", "a function")
            return {"settings": [name, self.encode(given)]}
        raise ModelError(
            f"{thing!r} cannot be saved: a file holds no code. Use strings, numbers and tuples for "
            "names, {state: action} for a policy, and one of Bellmark's own learners."
        )

    def _key(self, name: Any) -> Any:
        if not _holds_dataclass(name):
            return self.encode(name)
        return {"name": self._names.encode(name)}

    def _model(self, mdp: MDP) -> str:
        if mdp not in self._models:
            self._models[mdp] = prefix = f"model{len(self._models)}/"
            self.arrays |= {prefix + key: array for key, array in model_arrays(mdp).items()}
        return self._models[mdp]


def is_result(thing: Any) -> bool:
    name = type(thing).__name__
    return name in _RESULTS and getattr(bm.offline, name) is type(thing)


def _holds_dataclass(name: Any) -> bool:
    if isinstance(name, tuple | frozenset):
        return any(map(_holds_dataclass, name))
    return not isinstance(name, str | int) and is_dataclass(name)


class Decoder:
    def __init__(
        self,
        archive: Archive,
        arrays: dict[str, NDArray[Any]],
        kinds: list[Any],
        world: Any,
        features: Any,
    ) -> None:
        self.archive, self.arrays, self.world, self.features = archive, arrays, world, features
        self._models: dict[str, MDP] = {}
        self._names = NameReader(kinds)

    def decode(self, encoded: Any) -> Any:
        if not isinstance(encoded, dict):
            return encoded
        ((tag, content),) = encoded.items()
        if tag == "array":
            return self.arrays[content]
        if tag == "model":
            return self._model(content)
        if tag == "name":
            return self._names.decode(content)
        parts = list(map(self.decode, content))
        if tag == "policy":
            return _checked_policy(*parts)
        if tag == "table_policy":
            return TablePolicy(*parts)
        if tag == "fitted_policy":
            return self._fitted(*parts)
        if tag == "tictactoe_agent":
            return TicTacToeAgent(safe=parts[0], seen=parts[1])
        if tag == "tictactoe_player":
            return Player.from_dict(*parts)
        if tag == "result":
            require(parts[0] in _RESULTS, f"it holds a {parts[0]!r}")
            return getattr(bm.offline, parts[0])(**parts[1])
        if tag == "mapping":
            return {self.decode(key): self.decode(value) for key, value in parts}
        if tag == "settings":
            kind: Any = getattr(bm, parts[0], None)
            if not (isinstance(kind, type) and issubclass(kind, Settings)):
                raise ModelError(
                    f"{self.archive.path} holds a {parts[0]!r}, which this Bellmark does not have. "
                    "Upgrade Bellmark."
                )
            if issubclass(kind, Seeing) and (name := parts[1]["features"]):
                if self.features is None:
                    raise ModelError(
                        f"{self.archive.path} was learned on the features of {name!r}, and a file "
                        "holds no code. Give that function again, as features."
                    )
                parts[1]["features"] = self.features
            return kind(**parts[1])
        return range(*parts) if tag == "range" else _COLLECTIONS[tag](parts)

    def _fitted(self, own: tuple[Any, ...], seen: tuple[Any, ...]) -> FittedPolicy:
        (approximator, parameters, is_stochastic), (*shape, by_action, is_bare) = own, seen
        view = replace(View.bare(*shape), by_action=by_action)
        policy = FittedPolicy(approximator, parameters, view, is_stochastic)
        if self.world is not None:
            return policy.on(self.world)
        if not is_bare:
            raise ModelError(
                f"The policy in {self.archive.path} needs its world, for each state's features "
                "and actions. Give that again."
            )
        return policy

    def _model(self, prefix: str) -> MDP:
        if prefix not in self._models:
            source = ModelReader(self.archive, prefix).source()
            self._models[prefix] = source.build(minimize=None, start=None, normalize=False)
        return self._models[prefix]


def _checked_policy(mdp: MDP, table: NDArray[Any]) -> Policy:
    first_pair = mdp.rows.first_pair
    if table.dtype == np.int32:
        require(table.shape[1:] == mdp.terminal.shape, "a policy does not fit its model")
        is_own = (first_pair[:-1] <= table) & (table < first_pair[1:])
        is_sound = np.where(mdp.terminal, table == -1, is_own)
    else:
        fits = table.dtype == np.float64 and table.shape[1:] == (mdp.pair_count,)
        require(fits, "a policy does not fit its model")
        is_sound = (table >= 0) & (table <= 1)
    require(len(table) > 0 and is_sound.all(), "a policy makes an impossible choice")
    return Policy.from_table(mdp, table)
