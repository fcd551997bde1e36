"""Tic-tac-toe in a terminal: the board, and an opponent's flaws."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from bellmark.show.text import aligned, count
from bellmark.worlds.tic_tac_toe.blunders import Flaw
from bellmark.worlds.tic_tac_toe.response import Odds
from bellmark.worlds.tic_tac_toe.tree import three_in_a_row

_STYLES = {"x": "bold bright_red", "o": "bold bright_cyan", ".": "dim"}
MOST_FLAWS = 5


def board_picture(board: str, cursor: int | None, ascii_only: bool = False) -> Text:
    upright, rule = ("|", "---+---+---") if ascii_only else ("│", "───┼───┼───")
    text, line = Text(), three_in_a_row(board)
    for cell, mark in enumerate(board):
        shown = str(cell) if mark == "." else mark.upper()
        if cell == cursor:
            text.append(f"[{shown}]", "bold yellow")
        else:
            text.append(f" {shown} ", _STYLES[mark] + " reverse" * (cell in line))
        text.append(upright if cell % 3 < 2 else f"\n{rule}\n" if cell < 8 else "\n")
    return text


def odds_table(rows: dict[str, Odds]) -> Iterator[str]:
    cells = [[name, *(f"{chance:.2%}" for chance in odds)] for name, odds in rows.items()]
    return aligned([["", "win", "draw", "loss"], *cells], 1)


def flaw_report(flaws: Sequence[Flaw], every: bool = False) -> Iterator[str]:
    """Each board has a * on the move that errs."""
    if not flaws:
        yield "No flaw was found."
        return
    shown = flaws if every else flaws[:MOST_FLAWS]
    more = f" The first {len(shown)} are shown, and --all shows the rest." * (shown != flaws)
    yield f"{count(len(flaws), 'flaw')}, each marked *.{more}"
    for flaw in shown:
        marks = [*flaw.board.upper()]
        marks[flaw.move] = "*"
        approach = f"after the moves {_moves(flaw.approach)}" if flaw.approach else "at the start"
        sentences = (
            f"Reached in {_percent(flaw.reached)} of games, {approach}."
            if flaw.reached
            else f"Off the best line, but can be reached {approach}.",
            f"Playing {flaw.move}, {_percent(flaw.chance)} of the time, turns a {flaw.had} into a "
            f"{flaw.left}. Better: {', '.join(map(str, flaw.better))}.",
            f"Punished by the moves {_moves(flaw.punishment)}.",
        )
        yield ""
        for row, sentence in enumerate(sentences):
            yield f"  {' '.join(marks[3 * row : 3 * row + 3])}   {sentence}"


def _moves(cells: Sequence[int]) -> str:
    return " ".join(map(str, cells))


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
