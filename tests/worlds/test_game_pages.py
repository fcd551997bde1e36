"""The games' pages print what they say."""

import re
from pathlib import Path

import pytest
from running import run

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["pacman.md", "tictactoe.md"])
def test_the_python_examples(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code := "\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_the_report_of_flaws():
    (session,) = blocks("tictactoe.md", "console")
    command, shown = session.removeprefix("$ bellmark ").split("\n", 1)
    assert run(command).stdout.startswith(shown.removesuffix("...\n"))
