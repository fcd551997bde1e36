"""Run a command line in this process."""

import json
import shlex

from typer.testing import CliRunner

from bellmark.cli import app


def run(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def values(line):
    return [row["value"] for row in json.loads(run(f"{line} --format json").stdout)]


def answer(line):
    return float(run(line).stdout.splitlines()[0].split()[-1])
