"""Every page's examples print what it shows, its links lead somewhere, and no name is left out.

A page's blocks run in order, in a folder that holds only what `bellmark examples` copies. A block
that follows `<!-- not run: why -->` is left out.
"""

import importlib
import inspect
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import typer.main
from running import run
from typer.testing import CliRunner

import bellmark as bm
from bellmark.cli import app

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?P<skip><!-- not run: [^\n]+\n+)?```(?P<kind>\w*)\n(?P<text>.*?)```", re.S)


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def run_python(code, scope):
    """A `print` whose line ends in a comment must print that comment."""
    lines = code.splitlines()
    claims = {number for number, line in enumerate(lines, 1) if re.search(r"print\(.*\)  # ", line)}

    def checked_print(*things):
        if (number := sys._getframe(1).f_lineno) in claims:
            claims.remove(number)
            assert " ".join(map(str, things)) == lines[number - 1].partition("  # ")[2]

    scope["print"] = checked_print
    exec(code, scope)
    assert not claims


def run_shell(script):
    for line in script.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program == "bellmark":
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0 or "needs a terminal" in result.stderr, result.output
        else:
            # tests/installation runs pip.
            assert program in ("", "pip"), f"Cannot run: {line}"


def run_console(session, capsys):
    """What is shown may end in a line of three dots, which stands for the rest."""
    command, shown = session.replace("\\\n", "").removeprefix("$ ").split("\n", 1)
    program, arguments = command.split(" ", 1)
    if program == "python":
        runpy.run_path(arguments, run_name="__main__")
    printed = run(arguments).stdout if program == "bellmark" else capsys.readouterr().out
    if shown.endswith("\n...\n"):
        printed = printed[: len(shown.removesuffix("...\n"))] + "...\n"
    assert printed == shown


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.long
def test_the_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run("examples")
    scope = {}
    for block in BLOCK.finditer(text_of(page)):
        match None if block["skip"] else block["kind"]:
            case "python":
                run_python(block["text"], scope)
            case "sh":
                run_shell(block["text"])
            case "console":
                run_console(block["text"], capsys)
            case "toml":
                assert any(block["text"] in path.read_text() for path in Path().rglob("*.toml"))


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md"])
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text_of(page))
    ):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", text_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in text_of("README.md")] == []


def test_the_reference_has_every_public_name_and_no_other():
    sections = dict(
        re.findall(r"^## `(.*?)`\n(.*?)(?=^## |\Z)", text_of("docs/reference.md"), re.M | re.S)
    )
    package = Path(bm.__file__).parent
    stubs = [stub.parent.relative_to(package) for stub in package.rglob("__init__.pyi")]
    modules = {f"bm.{name}" for name in bm.__all__ if inspect.ismodule(getattr(bm, name))}
    assert set(sections) == modules | {".".join(["bm", *stub.parts]) for stub in stubs}
    for title, section in sections.items():
        module = importlib.import_module(title.replace("bm", "bellmark", 1))
        public = {name for name in module.__all__ if not inspect.ismodule(getattr(module, name))}
        first_cells = "".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))
        assert set(re.findall(r"`(\w+)`", first_cells)) == public, title


def options_of(command):
    yield from (parameter.opts[0] for parameter in command.params if parameter.opts[0][0] == "-")
    for subcommand in getattr(command, "commands", {}).values():
        yield from options_of(subcommand)


def test_every_command_and_option_is_described():
    main = typer.main.get_command(app)
    assert set(main.commands) <= set(re.findall(r"^## (.*)", text_of("docs/commands.md"), re.M))
    described = re.findall(r"--[\w-]+", "".join(map(text_of, PAGES)))
    assert set(options_of(main)) <= set(described)


def test_the_large_shop_sells_its_oldest_units_first():
    outcomes = runpy.run_path(ROOT / "examples/perishable_large.py")["outcomes"].py_func
    shelf = (1, 0, 1, 1, 0, 2)
    ages = [age for age, units in enumerate(shelf) for _ in range(units)]
    following = [outcome[1] for outcome in outcomes(shelf) if outcome[0] == 7]
    assert following == [(*map(ages[sold:].count, range(1, 6)), 7) for sold in range(5)]
