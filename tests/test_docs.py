"""The docs' Python examples run, and their commands print what is shown."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/solving.md", "docs/models.md", "docs/undiscounted.md", "docs/guide.md"],
)
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    scope = {}
    exec("\n".join(blocks(page, "python")), scope)
    assert scope["mdp"].states == ["new", "worn", "poor", "broken"]


@pytest.mark.parametrize(
    "page", ["learning", "simulators", "approximation", "experiments", "reports"]
)
def test_python_examples_print_what_their_comments_say(page, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(f"docs/{page}.md", "python"))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


@pytest.mark.parametrize(
    "session", [*blocks("README.md", "console"), *blocks("docs/guide.md", "console")]
)
def test_a_command_prints_what_is_shown(session):
    command, shown = session.removeprefix("$ ").split("\n", 1)
    printed = subprocess.check_output([sys.executable, "-m", *command.split()], cwd=ROOT, text=True)
    assert printed == shown
