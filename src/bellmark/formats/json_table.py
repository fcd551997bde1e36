"""A table in JSON: a list of rows, a row on each line, or an object of columns."""

import json
from typing import Any

import numpy as np

from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, decode
from bellmark.formats.frames import from_objects, typed_table
from bellmark.formats.header import Columns
from bellmark.formats.table import Table
from bellmark.formats.unpacking import read_whole


def read_json(path: PathLike, columns: Columns) -> Table:
    text = decode(read_whole(path), path, "Save it as UTF-8")
    if not text or text.isspace():
        raise ModelError(f"{path} is empty.")
    lines: list[int] = []
    try:
        try:
            content = json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data" or not text.lstrip().startswith("{"):
                raise
            content, lines = _by_line(text)
        rows = _rows(content)
        if rows is None:
            raise ModelError(
                f"{path} must hold a list of objects with the keys {', '.join(columns.required)}."
            )
        keys = list({key: None for row in rows for key in row})
        cells = {
            title: from_objects([row.get(keys[at]) for row in rows])
            for title, at in columns.locate(keys, str(path)).items()
        }
    except ModelError:
        raise
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON: {error}.") from None
    table = typed_table(cells, str(path), first_row=1)
    if lines:
        table.unit, table.find_lines = "line", lambda: np.array(lines)
    return table


def _by_line(text: str) -> tuple[list[Any], list[int]]:
    """The value on each line that is not blank, and those lines' numbers."""
    values, numbers, start = [], [], 0
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                values.append(json.loads(line))
            except json.JSONDecodeError as error:
                raise json.JSONDecodeError(error.msg, text, start + error.pos) from None
            numbers.append(number)
        start += len(line) + 1
    return values, numbers


def _rows(content: Any) -> list[dict[str, Any]] | None:
    if isinstance(content, list):
        return content if all(isinstance(row, dict) for row in content) else None
    if not isinstance(content, dict):
        return None
    kinds = set(map(type, content.values()))
    # What pandas writes unless it is told otherwise.
    if kinds == {dict}:
        index = {key: None for column in content.values() for key in column}
        if all(len(column) == len(index) for column in content.values()):
            return [{title: column[key] for title, column in content.items()} for key in index]
    elif kinds != {list}:
        return [content]
    elif len(set(map(len, content.values()))) == 1:
        return [dict(zip(content, row, strict=True)) for row in zip(*content.values(), strict=True)]
    return None
