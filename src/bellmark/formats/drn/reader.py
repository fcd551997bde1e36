"""A model from a DRN file. Its states are the file's numbers."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from bellmark.arrays import Flags, Floats, Indices, Integers, offsets, owners
from bellmark.errors import ModelError
from bellmark.formats.drn.header import (
    OBJECTIVE,
    START,
    START_CHANCES,
    UNNAMED,
    Header,
    fault,
    quoted,
    read_header,
)
from bellmark.formats.drn.scan import ACTION, STATE, TRANSITION, scan
from bellmark.formats.files import PathLike, decode
from bellmark.formats.source import Source, line_ranges
from bellmark.formats.unpacking import read_whole
from bellmark.model.draft import Draft, repeated_actions
from bellmark.model.mdp import SUM_TOLERANCE
from bellmark.model.names import Names, collect_names, is_integer

# Each label takes a byte for every state, and each reward eight for every pair.
MOST_TABLE_BYTES = 2**32

_LABEL = re.compile(r'"([^"]+)"|([^\s"\[!{][^\s"]*)(?!\S)|(\S+)')


def read_drn(path: PathLike) -> Source:
    data = read_whole(path)
    # ASCII in UTF-16 has a zero in every other byte.
    if not data.isascii() or b"\0" in data[:2]:
        data = decode(data, path, "Export it again").encode()
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    return _Reader(data, read_header(data, str(path))).source()


class _Reader:
    """States, pairs and outcomes are known here by their lines, counted from below `@model`."""

    def __init__(self, data: bytes, header: Header) -> None:
        self.header = header
        self.state_count, self.pair_count = header.count("@nr_states"), header.count("@nr_choices")
        self.lines, self.reward_words, self.number_words, self.texts = scan(data, header)
        kind = self.lines.kind
        self.states, self.outcomes = (
            np.flatnonzero(kind == STATE),
            np.flatnonzero(kind == TRANSITION),
        )
        opens_pair = kind == ACTION
        filled = np.flatnonzero(kind)
        if len(filled) and kind[filled[0]] != STATE:
            raise self.fault(filled[0], "the model must begin with 'state 0'. Add that line.")
        kinds = kind[filled]
        direct = np.flatnonzero((kinds[:-1] == STATE) & (kinds[1:] == TRANSITION))
        if len(direct) and not header.is_chain:
            raise self.fault(
                filled[direct[0] + 1], "this transition has no action. Add 'action 0' above it."
            )
        opens_pair[filled[direct]] = True
        self.pairs = np.flatnonzero(opens_pair)
        self.first_pair = offsets(opens_pair)[np.append(self.states, len(kind))]
        self.first_outcome = offsets(kind == TRANSITION)[np.append(self.pairs, len(kind))]

    def source(self) -> Source:
        self.require_whole()
        numbers = self.numbers()
        rewards, labels = self.rewards(numbers), self.labels()
        minimize, chosen = self.header.objective
        if chosen is not None and chosen not in rewards:
            raise self.header.fault(
                OBJECTIVE, f"the file has no reward {chosen!r}. Correct or remove this line."
            )
        chosen = next(iter(rewards)) if len(rewards) == 1 else chosen
        action_names, pair_action = self.actions()
        # The draft outlives this reader, and should not keep all of it in memory.
        path, lines = self.header.path, self.outcomes + self.header.lines["@model"] + 1
        draft = Draft(
            Names(range(len(self.states))),
            action_names,
            self.first_pair,
            pair_action,
            self.first_outcome,
            self.lines.state[self.outcomes],
            numbers[self.lines.word[self.outcomes]],
            np.zeros(len(self.pairs)) if chosen is None else rewards[chosen],
            place=lambda outcomes: f"{path}, {line_ranges(lines[outcomes])}",
            rewards=rewards,
            reward_name=chosen,
            labels={label: flags for label, flags in labels.items() if label != START},
        )
        return Source(draft, minimize, self.start(labels.get(START)))

    def start(self, marked: Flags | None) -> Floats | None:
        if START_CHANCES not in self.header.values:
            return None if marked is None else marked / np.float64(marked.sum())
        start = np.zeros(len(self.states))
        with contextlib.suppress(ValueError, IndexError):
            for entry in self.header.values[START_CHANCES].split():
                state, _, chance = entry.partition(":")
                start[int(state)] += float(chance)
            fits = marked is not None and np.array_equal(start != 0, marked)
            are_chances = start.min() >= 0 and start.max() <= 1
            if fits and are_chances and abs(start.sum() - 1) <= SUM_TOLERANCE:
                return start
        raise self.header.fault(
            START_CHANCES,
            f"give STATE:PROBABILITY for just the states with the label {START!r}, summing to 1. "
            "Or remove this line, which makes them equally likely.",
        )

    def require_whole(self) -> None:
        """Refuse what disagrees with the header. Kernels check no indices, so this must."""
        found, declared = len(self.states), self.state_count or 0
        numbered = self.lines.state[self.states]
        for at in np.flatnonzero(numbered != np.arange(found))[:1]:
            raise self.fault(
                self.states[at],
                f"state {numbered[at]} stands where state {at} should. "
                "Number the states 0, 1, 2, ... in order.",
            )
        action_count = np.diff(self.first_pair)
        for what, keyword, lines, count in (
            ("states", "@nr_states", self.states, declared),
            ("actions", "@nr_choices", self.pairs, self.pair_count or len(self.pairs)),
        ):
            if len(lines) > count:
                raise self.fault(
                    lines[count],
                    f"there are more {what} than the {count:,} of {keyword}. Correct it.",
                )
            if len(lines) < count:
                raise self.cut_short(f"after {len(lines):,} of the {count:,} {what} of {keyword}")
        if self.pair_count is None and action_count[-1] == 0:
            raise self.cut_short(f"before state {found - 1} has an action")
        for pair in np.flatnonzero(np.diff(self.first_outcome) == 0)[:1]:
            if pair == len(self.pairs) - 1 and action_count[-1]:
                raise self.cut_short("before its last action has a transition")
            raise self.fault(self.pairs[pair], "this action has no transitions. Add some below it.")
        for line in self.outcomes[self.lines.state[self.outcomes] >= found][:1]:
            raise self.fault(
                line, f"there is no state {self.lines.state[line]}. Give one from 0 to {found - 1}."
            )
        for state in np.flatnonzero(action_count > 1)[: self.header.is_chain]:
            raise self.fault(
                self.pairs[self.first_pair[state] + 1],
                f"state {state} of a DTMC has a second action. Make the @type MDP.",
            )

    def numbers(self) -> Floats:
        """The value of each word among the numbers."""
        words = [b"0", *self.number_words[1:]]
        # Python would read 1_0 as 10.
        if b"_" not in b"".join(words):
            with contextlib.suppress(ValueError):
                return np.fromiter(map(float, words), np.float64, len(words))
        return np.array([self.number(at, word) for at, word in enumerate(words)])

    def number(self, at: int, word: bytes) -> float:
        text = self.header.placeholders.get(word, word)
        with contextlib.suppress(ArithmeticError, ValueError):
            if b"_" not in text:
                above, slash, below = text.partition(b"/")
                return float(Fraction(int(above), int(below)) if slash else text)
        as_probability = self.outcomes[self.lines.word[self.outcomes] == at]
        as_reward = owners(offsets(self.lines.reward_count))[self.reward_words == at]
        raise self.fault(
            min([*as_probability[:1], *as_reward[:1]]),
            f"{quoted(word)} is not a number. Write it as in 0.25, 2.5e-1 or 1/4.",
        )

    def rewards(self, numbers: Floats) -> dict[str, Floats]:
        """For each name, each pair's reward and that of its state, added."""
        listing = np.flatnonzero(self.lines.reward_count)
        counts = self.lines.reward_count[listing]
        width = int(counts[0]) if len(counts) else 0
        for at in np.flatnonzero(counts != width)[:1]:
            raise self.fault(
                listing[at],
                f"the brackets hold {counts[at]} rewards, but earlier ones hold {width}. "
                "Give one for each name under @reward_models.",
            )
        names = self.header.reward_names(width)
        self.require_room(8 * len(names) * len(self.pairs), f"{len(names):,} rewards")
        if width == 0:
            return {name: np.zeros(len(self.pairs)) for name in names}
        # Row 0 stands for a line without brackets.
        table = np.append(np.zeros(width), numbers[self.reward_words]).reshape(-1, width)
        row = np.zeros(len(self.lines.kind), np.intp)
        row[listing] = np.arange(1, len(listing) + 1)
        of_state = np.repeat(row[self.states], np.diff(self.first_pair))
        of_action = np.where(self.lines.kind[self.pairs] == ACTION, row[self.pairs], 0)
        # `build` refuses what is not finite, and names its line.
        with np.errstate(over="ignore", invalid="ignore"):
            return {
                name: column[of_state] + column[of_action]
                for name, column in zip(names, table.T, strict=True)
            }

    def labels(self) -> dict[str, Flags]:
        words = self.lines.word[self.states]
        # States with the same word have the same labels, and each such group is read once.
        order = np.argsort(words, kind="stable")
        starts = offsets(np.bincount(words))
        groups: dict[str, list[Integers]] = defaultdict(list)
        for word in np.flatnonzero(np.diff(starts)).tolist():
            group = order[starts[word] : starts[word + 1]]
            for in_quotes, bare, other in _LABEL.findall(self.texts[word].decode()):
                if other:
                    raise self.fault(
                        self.states[group[0]],
                        f"{quoted(other)} is not a label. Put any rewards first, as in [1, 0], and "
                        "a label with spaces in quotes.",
                    )
                groups[in_quotes or bare].append(group)
        self.require_room(len(groups) * len(words), f"{len(groups):,} labels")
        labels = {label: np.zeros(len(words), np.bool_) for label in groups}
        for label, flags in labels.items():
            flags[np.concatenate(groups[label])] = True
        return labels

    def actions(self) -> tuple[Names, Indices]:
        """An unnamed action is called by its place in its state; a repeated one gains `#place`."""
        words = np.where(self.lines.kind[self.pairs] == ACTION, self.lines.word[self.pairs], 0)
        spellings = [word.decode() for word in self.texts]
        place = np.arange(len(words)) - self.first_pair[owners(self.first_pair)]
        unnamed = np.array([spelling in ("", UNNAMED) for spelling in spellings])[words]
        words = np.where(unnamed, len(spellings) + place, words)
        spellings += map(str, range(place.max(initial=0) + 1))
        while True:
            used = np.flatnonzero(np.bincount(words))
            names, positions = collect_names(action_names([spellings[at] for at in used]))
            code = np.zeros(len(spellings), np.uint32)
            code[used] = positions
            repeated = repeated_actions(self.first_pair, code[words])
            if not len(repeated):
                return names, code[words]
            keys = words[repeated] << 32 | place[repeated]
            renamed, which = np.unique(keys, return_inverse=True)
            words[repeated] = len(spellings) + which
            spellings += [f"{spellings[key >> 32]}#{key % 2**32}" for key in renamed.tolist()]

    def require_room(self, size: int, what: str) -> None:
        if size > MOST_TABLE_BYTES:
            raise ModelError(
                f"{self.header.path} has {what}, which would take over 4 GiB. Export fewer."
            )

    def cut_short(self, where: str) -> ModelError:
        return self.fault(
            len(self.lines.kind) - 1,
            f"the file ends {where}. If it is cut short, export it again; if not, correct it.",
        )

    def fault(self, line: int | np.integer, sentence: str) -> ModelError:
        return fault(self.header.path, self.header.lines["@model"] + 1 + int(line), sentence)


def action_names(spellings: Sequence[str]) -> Sequence[int] | Sequence[str]:
    """Integers if all are spelt as such, as in a table."""
    with contextlib.suppress(ValueError):
        numbers = [int(spelling) for spelling in spellings]
        if list(map(str, numbers)) == list(spellings) and all(map(is_integer, numbers)):
            return numbers
    return spellings
