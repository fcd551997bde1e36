"""The docs' Python examples run, and the README shows what the command prints."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/solving.md", "docs/models.md"])
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    scope = {}
    exec("\n".join(blocks(page, "python")), scope)
    assert scope["mdp"].states == ["new", "worn", "poor", "broken"]


def test_the_readme_shows_what_the_command_prints():
    (session,) = blocks("README.md", "console")
    command, shown = session.removeprefix("$ ").split("\n", 1)
    printed = subprocess.check_output([sys.executable, "-m", *command.split()], cwd=ROOT, text=True)
    assert printed == shown
