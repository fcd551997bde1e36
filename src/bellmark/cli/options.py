"""The arguments and options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bellmark.cli.discounts import read_discount

UNIFORM = "uniform"


class Style(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _whole_number(typed: str) -> int:
    """Takes 1e6 for a million."""
    if not float(typed).is_integer():
        raise ValueError(typed)
    return int(float(typed))


def count(meaning: str) -> Any:
    return Option(parser=_whole_number, metavar="N", help=meaning)


Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A table (csv, xlsx, parquet, ...), a .drn or .npz, a world, FILE.py:NAME or gym:ID.",
    ),
]
Minimize = Annotated[
    bool | None,
    Option("--minimize/--maximize", help="By default costs are minimised, and all else maximised."),
]
Start = Annotated[
    str | None,
    Option(metavar="STATE|FILE", help="A state, or a table with the columns state, probability."),
]
Normalize = Annotated[bool, Option("--normalize", help="Rescale probabilities to sum to 1.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet with the model.")]
Reward = Annotated[
    str | None, Option(metavar="NAME", help="Which reward, where the file holds several.")
]

Discount = Annotated[
    float | None,
    Option(
        parser=read_discount,
        metavar="FLOAT",
        help="What a reward one step later counts for: from 0 to 1.",
    ),
]
Steps = Annotated[int | None, Option("--horizon", help="Stop after this many steps.")]
Final = Annotated[
    Path | None,
    Option(metavar="FILE", help="With --horizon: a table of state, value after the last step."),
]
Total = Annotated[bool, Option("--total", help="The sum for ever, with no discount.")]
Until = Annotated[
    list[str] | None,
    Option(metavar="GOAL", help="The total until a label or state, which must be reached."),
]
Reach = Annotated[
    list[str] | None,
    Option(metavar="GOAL", help="The probability of reaching a label or state. Repeat for more."),
]
Average = Annotated[bool, Option("--average", help="The long-run average per step.")]
Atol = Annotated[float | None, Option(help="The absolute error allowed in each value.")]
Rtol = Annotated[float | None, Option(help="The relative error allowed; by default 1e-6.")]

AllSteps = Annotated[
    bool | None,
    Option(
        "--all-steps/--first-step",
        help="With --horizon. By default --output holds every step, and the screen the first.",
    ),
]
AllRows = Annotated[bool, Option("--all", help="Do not shorten the readable table.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw the result as png, svg or pdf.")]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Write a page with the answer, plots and rows.")
]
Arrows = Annotated[
    bool, Option("--arrows", help="Show a grid world's policy as arrows, in place of the table.")
]
Format = Annotated[Style, Option("--format", help="What to print on standard output.")]
Output = Annotated[
    Path | None,
    Option(
        "--output", "-o", metavar="FILE", help="Write the table as csv, tsv, xlsx, parquet or json."
    ),
]
