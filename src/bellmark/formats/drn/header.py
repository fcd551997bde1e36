"""The lines of a DRN file above `@model`."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from bellmark.errors import ModelError
from bellmark.model.draft import MOST_TRANSITIONS

# DRN has no direction and no chosen reward. Storm skips this comment.
OBJECTIVE = "// Bellmark objective:"
# Nor has it start probabilities. This comment lists them, as in "0:0.25 3:0.75".
START_CHANCES = "// Bellmark start:"
# The label of the states where an episode starts.
START = "init"
# Storm's name for an action that has none.
UNNAMED = "__NOLABEL__"

_OTHER_TYPES = {
    "CTMC": "a continuous-time chain",
    "MA": "a Markov automaton",
    "MARKOV AUTOMATON": "a Markov automaton",
    "POMDP": "partially observable",
    "SMG": "a game",
    "S2PG": "a game",
}
_WITH_VALUE = ("@type", "@value_type", "@parameters", "@reward_models", "@nr_states", "@nr_choices")


def fault(path: str, line: int, sentence: str) -> ModelError:
    return ModelError(f"{path}, line {line}: {sentence}")


def quoted(text: str | bytes) -> str:
    text = text.decode(errors="replace") if isinstance(text, bytes) else text
    return repr(text.strip()[:80])


@dataclass
class Header:
    """What the header declares, and where the model begins."""

    path: str
    # For each keyword: its value, and the line that this stands on.
    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    placeholders: dict[bytes, bytes] = field(default_factory=dict)
    end: int = 0

    @property
    def is_chain(self) -> bool:
        return self.values["@type"].strip().upper() == "DTMC"

    @property
    def objective(self) -> tuple[bool, str | None]:
        """Whether to minimise, and the reward that was chosen."""
        sense, *name = self.values.get(OBJECTIVE, "").split() or ["maximize"]
        if sense not in ("minimize", "maximize") or len(name) > 1:
            raise self.fault(OBJECTIVE, "give 'minimize' or 'maximize', then any reward's name.")
        return sense == "minimize", name[0] if name else None

    def count(self, keyword: str) -> int | None:
        if keyword not in self.values:
            return None
        text = self.values[keyword].strip()
        if not re.fullmatch("[0-9]{1,10}", text) or not 0 < int(text) <= MOST_TRANSITIONS:
            raise self.fault(
                keyword,
                f"{keyword} is {quoted(text)}. Give a whole number from 1 to {MOST_TRANSITIONS:,}.",
            )
        return int(text)

    def reward_names(self, count: int) -> list[str]:
        """Names for the `count` rewards in brackets. As in Storm, a missing one is `rew0`, ..."""
        text = self.values.get("@reward_models", "")
        names = text.split()
        if 0 < count < len(names):
            raise self.fault(
                "@reward_models",
                f"{len(names)} rewards are named, but the brackets below hold {count}. "
                "Give one number for each name.",
            )
        if len(names) < count:
            # Storm ends each name with a space, even an empty one.
            spaced = re.split("[ \t]", text) + [""] * count
            names = spaced if not any(spaced[count:]) else names + [""] * count
            names = [name or f"rew{at}" for at, name in enumerate(names[:count])]
        if len(set(names)) < len(names):
            raise self.fault("@reward_models", "two rewards have the same name. Rename one.")
        return names

    def fault(self, keyword: str, sentence: str) -> ModelError:
        return fault(self.path, self.lines[keyword], sentence)


def read_header(data: bytes, path: str) -> Header:
    header, file = Header(path), io.BytesIO(data)
    keyword, number = None, 1
    for number, line in _lines(file, header):
        text = line.strip()
        if text.startswith("@"):
            keyword, _, value = map(str.strip, text.partition(":"))
            if keyword in header.lines or keyword not in (*_WITH_VALUE, "@placeholders", "@model"):
                reason = "stands twice" if keyword in header.lines else "is no DRN keyword"
                raise fault(path, number, f"{quoted(keyword)} {reason}. Remove or correct it.")
            header.values[keyword], header.lines[keyword] = value, number
            if keyword == "@model":
                header.end = file.tell()
                _require_mdp(header)
                return header
        elif keyword == "@placeholders" and text.startswith("$"):
            name, _, value = text.partition(":")
            header.placeholders[name.strip().encode()] = value.strip().encode()
        elif keyword in _WITH_VALUE and not header.values[keyword]:
            header.values[keyword], header.lines[keyword] = line, number
        else:
            raise fault(
                path,
                number,
                f"{quoted(text)} does not belong in a DRN header, which runs from '@type: MDP' to "
                "'@model'. Correct it, or give the file the extension of its format.",
            )
    raise fault(path, number, "the file ends before '@model', so it is cut short. Export it again.")


def _lines(file: io.BytesIO, header: Header) -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor comments. Bellmark's own are noted in passing."""
    for number, raw in enumerate(file, 1):
        line = raw.decode(errors="replace").rstrip("\r\n")
        if line.startswith((OBJECTIVE, START_CHANCES)):
            keyword, colon, value = line.partition(":")
            header.values[keyword + colon], header.lines[keyword + colon] = value, number
        elif line.strip() and not line.lstrip().startswith("//"):
            yield number, line


def _require_mdp(header: Header) -> None:
    for keyword in "@type", "@nr_states":
        if keyword not in header.values:
            raise header.fault("@model", f"the header has no {keyword}. Add it above this line.")
    kind = header.values["@type"].strip()
    if kind.upper() not in ("MDP", "DTMC"):
        meaning = _OTHER_TYPES.get(kind.upper(), "unknown")
        raise header.fault(
            "@type", f"the type {quoted(kind)} is {meaning}, not an MDP. Give an MDP or a DTMC."
        )
    if parameters := header.values.get("@parameters"):
        raise header.fault(
            "@parameters",
            f"the model has the parameters {quoted(parameters)}. Give them values in Storm, and "
            "export it again.",
        )
    if (numbers := header.values.get("@value_type", "double").strip()) not in (
        "double",
        "rational",
    ):
        raise header.fault(
            "@value_type",
            f"the values are of type {quoted(numbers)}. Export the model with plain numbers: "
            "double or rational.",
        )
