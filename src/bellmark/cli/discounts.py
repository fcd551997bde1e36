"""A discount as people type it: 0.95, 0,95, 19/20 or 95%."""

from typer import BadParameter

lazy from bellmark.worlds.settings import read_number


def read_discount(typed: str) -> float:
    text = typed.strip().replace(",", ".")
    if (number := read_number(text)) is None:
        raise BadParameter(f"{typed!r} is no number. Give one from 0 to 1, such as 0.95 or 95%.")
    if text.endswith("%") and 0 <= number < 0.5:
        raise BadParameter(
            f"{typed!r} looks like a rate of interest. If it is, give {1 / (1 + number):.6g}, "
            f"which is 1 / (1 + {number:g}). If a reward one step later counts for so little, "
            f"give {number:g}."
        )
    # An integer may be too large for a float.
    return float(text) if isinstance(number, int) else number
