"""Split the lines below `@model` into their parts, in compiled code.

    state 0 [1, 0] init "a label"
        action send [0, 2.5]
            1 : 0.5

The kernel converts only the numbers of states. Other parts are words, which it collects with few
repeats, so that Python reads each spelling about once and rounds it correctly.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Indices, Integers, signed, unsigned
from bellmark.formats.drn.header import Header, fault, quoted
from bellmark.jit import inlined, kernel
from bellmark.model.draft import require_size

Bytes = NDArray[np.uint8]

BLANK, STATE, ACTION, TRANSITION = range(4)

_TAB, _NEWLINE, _SPACE, _SLASH, _ZERO, _COLON, _OPEN, _COMMA, _CLOSE = b"\t\n /0:[,]"
_STATE_WORD, _ACTION_WORD = tuple(b"state"), tuple(b"action")
_LINES_A_CALL = 2**20
_RECENT = 2**14


class Lines(NamedTuple):
    """An entry for each line. Comments count as blank."""

    kind: Bytes
    # A state's number, or a transition's target.
    state: Indices
    # Among the texts, a state's labels or an action's name; among the numbers, a probability.
    word: Indices
    reward_count: Indices


class _Words(NamedTuple):
    # The words, each ended by a newline, and where each one starts.
    letters: Bytes
    starts: NDArray[np.int64]
    # By hash, the last word seen. A word that has dropped out is merely collected again.
    recent: Indices
    total: NDArray[np.int64]

    @classmethod
    def room_for(cls, count: int, size: int) -> _Words:
        """Only the pages that get written take memory. Word 0 is empty."""
        letters, starts = np.empty(size + 2, np.uint8), np.empty(count + 2, np.int64)
        letters[0], starts[:2] = _NEWLINE, (0, 1)
        return cls(letters, starts, np.zeros(_RECENT, np.uint32), np.ones(1, np.int64))

    def split(self) -> list[bytes]:
        return self.letters[: self.starts[self.total[0]] - 1].tobytes().split(b"\n")


class Scan(NamedTuple):
    lines: Lines
    # The words of all rewards, in the file's order.
    rewards: Integers
    numbers: list[bytes]
    texts: list[bytes]


def scan(data: bytes, header: Header) -> Scan:
    """The model's lines, or an error for the first that is malformed."""
    # No loop of the kernel passes a newline, so this one keeps them all within the data.
    whole = data if data.endswith(b"\n") else data + b"\n"
    body = np.frombuffer(whole, np.uint8)[header.end if header.end < len(data) else len(whole) :]
    count = whole.count(b"\n", len(whole) - len(body))
    lines = Lines(np.zeros(count, np.uint8), *(np.zeros(count, np.uint32) for _ in range(3)))
    # A line has at most one text, and one more number than it has commas.
    most_numbers = count + whole.count(b",")
    require_size(most_numbers, "lines and rewards")
    numbers, texts = _Words.room_for(most_numbers, len(body)), _Words.room_for(count, len(body))
    rewards = np.empty(most_numbers, np.uint32)
    line = at = reward_count = 0
    while line < count:
        stop = min(line + _LINES_A_CALL, count)
        line, at, reward_count = _scan_lines(
            body, at, line, stop, lines, numbers, texts, rewards, reward_count
        )
        if line < stop:
            text = body[at : at + 200].tobytes().partition(b"\n")[0]
            cut = " The file may be cut short." * (line == count - 1)
            raise fault(
                header.path,
                header.lines["@model"] + 1 + line,
                f"cannot read {quoted(text)}.{cut} A line is like 'state 0 [1, 0] label', "
                "'action name [1, 0]' or '2 : 0.5'.",
            )
    return Scan(lines, rewards[:reward_count], numbers.split(), texts.split())


@kernel
def _scan_lines(
    body: Bytes,
    start: int,
    first_line: int,
    stop: int,
    lines: Lines,
    numbers: _Words,
    texts: _Words,
    rewards: Indices,
    reward_count: int,
) -> tuple[int, int, int]:
    """Gives the next line, where it starts and the rewards so far. It stops short at a fault."""
    for line in range(first_line, stop):
        at = _after_spaces(body, start)
        letter = _at(body, at)
        if _is_digit(letter):
            state, at = _whole_number(body, at)
            at = _after_spaces(body, at)
            if state < 0 or _at(body, at) != _COLON:
                return line, start, reward_count
            word, at = _rest_of_line(body, at + 1, numbers)
            if word == 0:
                return line, start, reward_count
            lines.kind[line], lines.state[line], lines.word[line] = TRANSITION, state, word
        elif letter == _SLASH and _at(body, at + 1) == _SLASH:
            at = _line_end(body, at)
        elif letter != _NEWLINE:
            before, is_state = reward_count, _begins(body, at, _STATE_WORD)
            if is_state:
                state, at = _whole_number(body, _after_spaces(body, at + len(_STATE_WORD)))
                if state < 0 or (_at(body, at) > _SPACE and _at(body, at) != _OPEN):
                    return line, start, reward_count
                lines.kind[line], lines.state[line] = STATE, state
            elif _begins(body, at, _ACTION_WORD):
                name = at = _after_spaces(body, at + len(_ACTION_WORD))
                while _at(body, at) > _SPACE and _at(body, at) != _OPEN:
                    at += 1
                # Storm would take "go[1]" for a name, and silently drop the reward.
                if at == name or _at(body, at) == _OPEN:
                    return line, start, reward_count
                lines.kind[line], lines.word[line] = ACTION, _collect(body, name, at, texts)
            else:
                return line, start, reward_count
            at, reward_count = _rewards(body, at, numbers, rewards, reward_count)
            if at < 0 or not (is_state or _at(body, at) == _NEWLINE):
                return line, start, reward_count
            lines.reward_count[line] = reward_count - before
            if is_state:
                lines.word[line], at = _rest_of_line(body, at, texts)
        start = at + 1
    return stop, start, reward_count


@inlined
def _at(body: Bytes, at: int) -> int:
    return signed(body[unsigned(at)])


@inlined
def _is_digit(letter: int) -> bool:
    return _ZERO <= letter <= _ZERO + 9


@inlined
def _after_spaces(body: Bytes, at: int) -> int:
    while _at(body, at) <= _SPACE and _at(body, at) != _NEWLINE:
        at += 1
    return at


@inlined
def _line_end(body: Bytes, at: int) -> int:
    while _at(body, at) != _NEWLINE:
        at += 1
    return at


@inlined
def _begins(body: Bytes, at: int, keyword: Any) -> bool:
    for letter in keyword:
        if _at(body, at) != letter:
            return False
        at += 1
    return _at(body, at) == _SPACE or _at(body, at) == _TAB


@inlined
def _whole_number(body: Bytes, start: int) -> tuple[int, int]:
    """The number and its end. The number is -1 if it is missing or too large for any model."""
    at, number = start, 0
    while _is_digit(_at(body, at)) and number < 2**31:
        number = 10 * number + _at(body, at) - _ZERO
        at += 1
    return (number if at > start and number < 2**31 else -1), at


@inlined
def _rest_of_line(body: Bytes, start: int, words: _Words) -> tuple[int, int]:
    end = _line_end(body, start)
    return _collect(body, start, end, words), end


@inlined
def _rewards(
    body: Bytes, at: int, numbers: _Words, rewards: Indices, count: int
) -> tuple[int, int]:
    """Read any list in brackets. Gives where the next part starts, or -1, and the new count."""
    at = _after_spaces(body, at)
    if _at(body, at) != _OPEN:
        return at, count
    while _at(body, at) != _CLOSE:
        start = at = at + 1
        while _at(body, at) != _COMMA and _at(body, at) != _CLOSE:
            if _at(body, at) == _NEWLINE:
                return -1, count
            at += 1
        rewards[count] = word = _collect(body, start, at, numbers)
        if word == 0:
            return -1, count
        count += 1
    return _after_spaces(body, at + 1), count


@kernel
def _collect(body: Bytes, start: int, end: int, words: _Words) -> int:
    """The number of a word, less its outer spaces."""
    start = _after_spaces(body, start)
    while end > start and _at(body, end - 1) <= _SPACE:
        end -= 1
    if end <= start:
        return 0
    mixed = unsigned(0)
    for at in range(start, end):
        mixed = (mixed + unsigned(_at(body, at))) * unsigned(0x9E3779B97F4A7C15)
    slot = (mixed >> unsigned(40)) % unsigned(_RECENT)
    word, length = signed(words.recent[slot]), end - start
    first = words.starts[word]
    same = words.starts[word + 1] - first == length + 1
    for offset in range(length if same else 0):
        same &= _at(words.letters, first + offset) == _at(body, start + offset)
    if same:
        return word
    word = words.recent[slot] = signed(words.total[0])
    first = words.starts[word]
    for offset in range(length):
        words.letters[unsigned(first + offset)] = _at(body, start + offset)
    words.letters[first + length] = _NEWLINE
    words.starts[word + 1], words.total[0] = first + length + 1, word + 1
    return word
