"""Each way to install Bellmark does the README's job, from an empty folder and read-only.

These need the package index, so `make test` leaves them to `make test-install`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from packaging.version import Version

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
FLOORS = dict(requirement.split(">=") for requirement in PROJECT["dependencies"])
COMPILING = "Compiling for this machine"
# Root may write anywhere, until it gives up its capabilities.
UNPRIVILEGED = [shutil.which("setpriv"), "--bounding-set=-all"] if os.geteuid() == 0 else []


def call(*command, status=0, **options):
    options.setdefault("env", {k: v for k, v in os.environ.items() if k != "PYTHONPATH"})
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == status, finished.stdout + finished.stderr
    return finished


class Installation:
    def __init__(self, folder):
        self.folder = folder
        call(sys.executable, "-m", "venv", "--without-pip", folder)

    def pip(self, *arguments):
        python = self.folder / "bin/python"
        return call(sys.executable, "-m", "pip", "--python", python, *arguments).stdout

    def install(self, *requirements):
        self.pip("install", "--no-compile", "--only-binary", ":all:", *requirements)

    def allow_writing(self, allowed):
        for parent, _, _ in self.folder.walk():
            parent.chmod(0o755 if allowed else 0o555)


class User:
    """Has an empty folder, an empty home, and nothing but the installation on the path."""

    def __init__(self, installation, scratch):
        self.home, self.folder = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
        self.environment = {
            "HOME": str(self.home),
            "PATH": str(installation.folder / "bin"),
            # Python's own bytecode, for only the modules that run: quicker than pip's for all.
            "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
        }

    def run(self, line, status=0):
        command = *UNPRIVILEGED, *shlex.split(line)
        return call(*command, status=status, cwd=self.folder, env=self.environment)


@pytest.fixture(scope="module")
def scratch():
    """Removed at once, unlike pytest's own folders: it takes over a gigabyte."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture(scope="module")
def sources(scratch):
    """A wheel and a repository, both made from the source distribution of the working tree."""
    call(sys.executable, "-m", "build", "--outdir", scratch / "dist", ROOT)
    (wheel,), (archive,) = (scratch.glob(f"dist/*.{kind}") for kind in ("whl", "tar.gz"))
    shutil.unpack_archive(archive, scratch / "unpacked")
    (tree,) = (scratch / "unpacked").iterdir()
    author = "-c user.name=Test -c user.email=test@example.com -c commit.gpgsign=false"
    for line in "init", "add --all", f"{author} commit --message Test":
        call("git", *line.split(), cwd=tree)
    return {"wheel": wheel, "git": f"git+{tree.as_uri()}"}


@pytest.fixture(scope="module")
def installations(scratch):
    return {versions: Installation(scratch / versions) for versions in ("newest", "floors")}


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("versions", ["newest", "floors"])
def test_the_main_job(versions, source, installations, sources, scratch):
    installation = installations[versions]
    pins = FLOORS if versions == "floors" else {}
    installation.allow_writing(True)
    installation.pip("uninstall", "--yes", "bellmark")
    installation.install(sources[source], *(f"{name}=={floor}" for name, floor in pins.items()))
    listed = json.loads(installation.pip("list", "--format", "json"))
    found = {row["name"].lower().replace("_", "-"): Version(row["version"]) for row in listed}
    assert all(found[name] == Version(floor) for name, floor in pins.items())
    installation.allow_writing(False)

    user = User(installation, scratch)
    user.run("bellmark examples")
    assert names(user.folder / "examples") == names(ROOT / "examples")
    (layouts,) = installation.folder.glob("lib/*/site-packages/bellmark/worlds/pac_man/layouts")
    assert names(layouts) == names(ROOT / "src/bellmark/worlds/pac_man/layouts")

    readme = (ROOT / "README.md").read_text("utf-8")
    command, shown = re.search(r"\$ (bellmark solve .*?)\n(.*?)```", readme, re.DOTALL).groups()
    first, second = user.run(command), user.run(command)
    assert first.stdout == second.stdout == shown
    assert COMPILING in first.stderr
    assert second.stderr == ""
    assert list(user.home.rglob("*.nbi"))
    assert not list(installation.folder.rglob("*.nbi"))

    # The dependencies that the job above does not load.
    user.run("bellmark convert examples/machine.csv machine.xlsx")
    job = command.replace("examples/machine.csv", "machine.xlsx")
    assert user.run(f"{job} --plot values.png --report page.html").stdout.startswith(shown)
    assert (user.folder / "values.png").read_bytes().startswith(b"\x89PNG")
    assert "service" in (user.folder / "page.html").read_text("utf-8")
    assert "16 states" in user.run("bellmark check gym:FrozenLake-v1").stdout
    user.run("python -c 'import bellmark.show.games.screen, bellmark.show.games.pacman_gif'")


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


@pytest.mark.parametrize(
    ("extra", "needs_it", "proof"),
    [
        (
            "dask",
            "bellmark compare examples/cliff.toml --scheduler no-such-protocol://nowhere",
            "python -c 'from distributed import Client'",
        ),
        (
            "mpi",
            "python -c 'import bellmark as bm; bm.mpi.split(None)'",
            "mpiexec -n 2 python -c 'from mpi4py import MPI; assert MPI.COMM_WORLD.size == 2'",
        ),
    ],
    ids=["dask", "mpi"],
)
def test_a_missing_extra_names_a_command_that_works(
    extra, needs_it, proof, installations, sources, scratch
):
    installation = installations["newest"]
    installation.allow_writing(True)
    installation.install(sources["wheel"])
    user = User(installation, scratch)
    user.run("bellmark examples")
    message = user.run(needs_it, status=2 if needs_it.startswith("bellmark") else 1).stderr
    requirements = shlex.split(re.findall(r"`pip install (.*?)`", message)[-1])
    assert set(PROJECT["optional-dependencies"][extra]) <= set(requirements)
    installation.install(*requirements)
    user.run(proof)
