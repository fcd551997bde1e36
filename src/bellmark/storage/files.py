"""`save` and `load`: a compressed .npz of a JSON header, its arrays, and their checksum."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.bandits.agent import Agent
from bellmark.errors import ModelError
from bellmark.formats.archive import opened, require
from bellmark.formats.files import PathLike, format_of, replacing, require_writable
from bellmark.formats.unpacking import GIB
from bellmark.learning.fitted_policy import FittedPolicy
from bellmark.learning.run import Run
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy
from bellmark.storage.agents import agent_record, restore_agent
from bellmark.storage.encoding import Decoder, Encoder, is_result
from bellmark.storage.runs import restore_run, run_record
from bellmark.worlds.tic_tac_toe.agent import Agent as TicTacToeAgent
from bellmark.worlds.tic_tac_toe.players import Player
lazy from bellmark.offline.improvement import Improvement

# It must rise whenever a learner's arrays change their meaning, since kernels trust them.
VERSION = 2
# Tables that a run has hardly touched pack a thousand times.
ALLOWANCE = 4 * GIB
RUN, POLICY, AGENT = "bellmark.run", "bellmark.policy", "bellmark.agent"


def save(
    thing: Run | Mapping[Any, Any] | FittedPolicy | Agent | TicTacToeAgent | Player | Improvement,
    path: PathLike,
) -> None:
    """Store a run, a policy, an agent, a tic-tac-toe player or an offline result, with any model
    that it has, whole or not at all. No pickle.
    """
    kinds = Run, Mapping, FittedPolicy, Agent, TicTacToeAgent, Player
    if not (isinstance(thing, kinds) or is_result(thing)):
        raise ModelError(
            f"Give save a run or a policy, or an agent, not a {type(thing).__name__}. A solution "
            "has its `policy`, and a model is stored by `write`."
        )
    require_writable(path, [format_of(path)])
    encoder = Encoder()
    kind, content = (RUN, run_record(thing)) if isinstance(thing, Run) else (POLICY, thing)
    if isinstance(thing, Agent):
        kind, content = AGENT, agent_record(thing)
    header = {"format": kind, "version": VERSION} | encoder.header(content)
    arrays = encoder.arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    # Packed, a larger one might be refused on loading.
    is_small = sum(array.nbytes for array in arrays.values()) < ALLOWANCE // 2
    with replacing(path) as file:
        write = np.savez_compressed if is_small else np.savez
        write(file, allow_pickle=False, checksum=checksum(arrays), **arrays)


def load(path: PathLike, world: Any = None, features: Any = None) -> Any:
    """What `save` stored. No code is stored, so give again a `world` that is no `MDP`, and any
    function that was given as `features`.
    """
    with opened(path, "a saved run or policy", allowance=ALLOWANCE) as archive:
        require("header" in archive.keys, "it has no header")
        header = json.loads(archive.array("header", np.uint8).tobytes())
        if header["format"] == "bellmark.mdp":
            raise ModelError(f"{path} holds a model, not a run or a policy. Open it with `read`.")
        require(header["format"] in (RUN, POLICY, AGENT), f"it holds a {header['format']!r}")
        archive.require_version(header["version"], VERSION)
        arrays = {key: archive.array(key) for key in archive.keys - {"checksum"}}
        is_whole = np.array_equal(archive.array("checksum", np.uint8), checksum(arrays))
        require(is_whole, "its content does not match its checksum")
        decoder = Decoder(archive, arrays, header.get("kinds", []), world, features)
        content = decoder.decode(header["content"])
        if header["format"] == AGENT:
            return restore_agent(content)
    if header["format"] == RUN:
        return restore_run(content, world, path)
    if isinstance(world, MDP) and isinstance(content, Mapping):
        return content.on(world) if isinstance(content, Policy) else Policy(world, content)
    return content


def checksum(arrays: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
    digest = hashlib.sha256()
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
