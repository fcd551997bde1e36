"""A whole model as an .npz: its arrays as they lie in memory, and a JSON header. No pickle."""

import contextlib
import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from bellmark.arrays import Indices
from bellmark.errors import ModelError
from bellmark.formats.archive_names import NameReader, NameWriter
from bellmark.formats.files import PathLike, reading, replacing
from bellmark.formats.source import Source
from bellmark.formats.unpacking import ALLOWANCE, require_plausible_zip
from bellmark.model.draft import Draft, repeated_actions, require_size
from bellmark.model.mdp import MDP
from bellmark.model.names import Names

VERSION = 3
_CHUNK = 2**20

DTYPES = {
    "header": np.uint8,
    "states": np.int64,
    "actions": np.int64,
    "first_pair": np.uint32,
    "pair_action": np.uint32,
    "first_outcome": np.uint32,
    "next_state": np.uint32,
    "probability": np.float64,
    "reward": np.float64,
    "terminated": np.bool_,
    "start": np.float64,
    "labels": np.bool_,
    "rewards": np.float64,
}
# What zipfile, NumPy and json raise on bytes that are not what they should be.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def write_archive(mdp: MDP, path: PathLike) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **model_arrays(mdp))


def model_arrays(mdp: MDP) -> dict[str, Any]:
    draft = Draft.of(mdp)
    header: dict[str, Any] = {
        "format": "bellmark.mdp",
        # A model gets the oldest version that holds it, to open in an older Bellmark too.
        "version": 2 if mdp.labels or mdp.rewards else 1,
        "minimize": mdp.minimize,
        "reward_per_outcome": draft.reward_per_outcome,
    }
    header |= {"terminated": draft.terminated is not None, "start": mdp.given_start is not None}
    arrays = {key: getattr(draft, key) for key in DTYPES if key in vars(draft)}
    arrays["start"] = mdp.given_start
    for key, named in ("labels", mdp.labels), ("rewards", mdp.rewards):
        arrays[key] = np.concatenate(list(named.values())) if named else None
        header |= {key: list(named)} if named else {}
    header |= {"reward_name": mdp.reward_name} if mdp.rewards else {}
    writer = NameWriter()
    for key, names in ("states", mdp.states), ("actions", mdp.action_names):
        arrays[key] = names.integers
        if arrays[key] is None:
            header[key] = list(map(writer.encode, names))
    header |= {"version": 3, "kinds": writer.kinds} if writer.kinds else {}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    return {key: np.asarray(a, DTYPES[key]) for key, a in arrays.items() if a is not None}


def read_archive(path: PathLike) -> Source:
    with opened(path, "a Bellmark model") as archive:
        return ModelReader(archive).source()


class Archive:
    """The arrays of an .npz that may not be what it claims."""

    def __init__(self, entries: zipfile.ZipFile, path: str) -> None:
        self.entries, self.path = entries, path
        self.keys = {name[:-4] for name in entries.namelist() if name.endswith(".npy")}

    def array(self, key: str, kind: type | None = None, length: int | None = None) -> NDArray[Any]:
        """An array, once its claimed size is known to be there. With a `kind`, it must be flat."""
        with self._member(key, kind, length) as (member, _):
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

    def length(self, key: str, kind: type) -> int:
        with self._member(key, kind, None) as (_, shape):
            return shape[0]

    def piece(self, key: str, kind: type, length: int, wanted: range) -> NDArray[Any]:
        """Part of a flat array. The file's checksum covers only the whole; see `checksum`."""
        require(0 <= wanted.start <= wanted.stop <= length, f"{key} is too short")
        piece: NDArray[Any] = np.empty(len(wanted), kind)
        data = memoryview(piece).cast("B")
        with self._member(key, kind, length) as (member, _):
            member.seek(wanted.start * piece.itemsize, os.SEEK_CUR)
            for start in range(0, len(data), _CHUNK):
                chunk = data[start : start + _CHUNK]
                chunk[:] = member.read(len(chunk))
        return piece

    def checksum(self, key: str, kind: type) -> tuple[int, int]:
        """The CRC-32 of an array's header, and what it should become with the entries."""
        with self._member(key, kind, None) as (member, _):
            size = member.tell()
            member.seek(0)
            return zlib.crc32(member.read(size)), self.entries.getinfo(f"{key}.npy").CRC

    @contextlib.contextmanager
    def _member(
        self, key: str, kind: type | None, length: int | None
    ) -> Iterator[tuple[IO[bytes], tuple[int, ...]]]:
        """The file of an array, at its first entry, and its shape."""
        require(key in self.keys, f"{key} is missing")
        entry = self.entries.getinfo(f"{key}.npy")
        with self.entries.open(entry) as member:
            npy.read_magic(member)
            shape, _, dtype = npy.read_array_header_1_0(member)
            require(kind is None or dtype == kind, f"{key} has the type {dtype}")
            claimed = member.tell() + math.prod(shape) * dtype.itemsize
            fits = kind is None or (len(shape) == 1 and length in (None, shape[0]))
            require(fits and claimed == entry.file_size, f"{key} claims the shape {shape}")
            yield member, shape

    def require_version(self, version: int, newest: int) -> None:
        if version > newest:
            raise ModelError(
                f"{self.path} has format version {version}, and this Bellmark reads "
                f"up to {newest}. Upgrade Bellmark."
            )


@contextlib.contextmanager
def opened(
    path: PathLike, what: str, in_parts: bool = False, allowance: int = ALLOWANCE
) -> Iterator[Archive]:
    """Whatever goes wrong with the file's content inside this block becomes one message.

    The arrays may come to `allowance` bytes, however small the file is.
    """
    with reading(path) as file:
        try:
            # A buffer would read far more than is wanted at each of many places.
            with zipfile.ZipFile(getattr(file, "raw", file) if in_parts else file) as entries:
                size = os.fstat(file.fileno()).st_size
                fix = "It is damaged, or else must be written without compression"
                require_plausible_zip(entries, size, path, fix, allowance)
                yield Archive(entries, str(path))
        except ModelError:
            raise
        except _DAMAGE as error:
            raise ModelError(
                f"{path} is damaged, or is not {what}: {error}. Write it again."
            ) from None


class ModelReader:
    """Kernels check no indices, so every offset is checked here."""

    def __init__(self, archive: Archive, prefix: str = "") -> None:
        self.archive, self.prefix, self.path = archive, prefix, archive.path

    def source(self) -> Source:
        header = self.header()
        states, actions = self.names("states", header), self.names("actions", header)
        first_pair = self.offsets("first_pair", len(states))
        pair_count = int(first_pair[-1])
        first_outcome = self.offsets("first_outcome", pair_count)
        count = int(first_outcome[-1])
        pair_action = self.array("pair_action", pair_count)
        all_states, all_pairs = self.totals(states, pair_count)
        require(
            all_pairs > 0 and pair_action.max(initial=0) < len(actions), "an action has no name"
        )
        require(
            not len(repeated_actions(first_pair, pair_action)), "a state has the same action twice"
        )
        per_outcome = bool(header["reward_per_outcome"])
        draft = Draft(
            states,
            actions,
            first_pair,
            pair_action,
            first_outcome,
            self.array("next_state", count),
            self.array("probability", count),
            self.array("reward", count if per_outcome else pair_count),
            per_outcome,
            self.array("terminated", count) if header["terminated"] else None,
            place=lambda _: self.path,
            labels=self.named("labels", header, len(states)),
            rewards=self.named("rewards", header, pair_count),
            reward_name=header.get("reward_name"),
        )
        require(_rewards_agree(draft), "its rewards disagree")
        require(draft.next_state.max(initial=0) < all_states, "a next state does not exist")
        start = self.array("start", len(states)) if header["start"] else None
        return Source(draft, bool(header["minimize"]), start)

    def totals(self, states: Names, pair_count: int) -> tuple[int, int]:
        """The states and pairs of the whole model, given those that were read."""
        return len(states), pair_count

    def header(self) -> Any:
        if f"{self.prefix}header" not in self.archive.keys:
            raise ModelError(
                f"{self.path} was not written by Bellmark. Load your own arrays with numpy.load, "
                "and pass them to from_arrays or from_pairs."
            )
        header = json.loads(self.array("header").tobytes())
        if header["format"] != "bellmark.mdp":
            raise ModelError(
                f"{self.path} holds a {header['format']!r}, not a model. Open what `save` wrote "
                "with `load`."
            )
        self.archive.require_version(header["version"], VERSION)
        return header

    def array(self, key: str, length: int | None = None) -> NDArray[Any]:
        return self.archive.array(self.prefix + key, DTYPES[key], length)

    def offsets(self, key: str, rows: int) -> Indices:
        starts = self.array(key, rows + 1)
        require(starts[0] == 0 and np.all(starts[1:] >= starts[:-1]), f"{key} does not ascend")
        require_size(int(starts[-1]), "transitions")
        return starts

    def names(self, key: str, header: Any) -> Names:
        if key in header:
            require(type(header[key]) is list, f"its {key} are no list")
            names = Names(NameReader(header.get("kinds", [])).decode(header[key]))
        else:
            names = Names(self.array(key))
        names.require_distinct(key.removesuffix("s"))
        return names

    def named(self, key: str, header: Any, length: int) -> dict[str, NDArray[Any]]:
        """Arrays of one length that lie end to end, under their names in the header."""
        if key not in header:
            return {}
        names = self.names(key, header)
        rows = self.array(key, len(names) * length).reshape(len(names), length)
        return dict(zip(names, rows, strict=True))


def _rewards_agree(draft: Draft) -> bool:
    if not draft.rewards:
        return draft.reward_name is None
    chosen = 0.0 if draft.reward_name is None else draft.rewards[draft.reward_name]
    spelt = all(isinstance(name, str) and name.split() == [name] for name in draft.rewards)
    return spelt and not draft.reward_per_outcome and bool(np.all(draft.reward == chosen))


def require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
