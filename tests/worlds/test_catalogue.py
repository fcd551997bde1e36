"""What holds for every world: checked parameters, a stated limit, and a place in the manual."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bellmark as bm
from bellmark.worlds.catalogue import all_worlds
from bellmark.worlds.settings import read_settings, write_value

MANUAL = (Path(__file__).parents[2] / "docs/worlds.md").read_text("utf-8")
each_world = pytest.mark.parametrize("world", all_worlds(), ids=lambda world: world.name)


@each_world
def test_it_is_described(world):
    assert f"| `{world.name}` |" in MANUAL
    assert all(parameter.meaning.endswith(".") for parameter in world.parameters.values())


@each_world
def test_its_defaults_can_be_typed_as_shown(world):
    defaults = {
        name: default
        for name, (_, default, _) in world.parameters.items()
        if isinstance(default, int | float | tuple)
    }
    typed = ",".join(f"{name}={write_value(value)}" for name, value in defaults.items())
    settings = read_settings(world, "a.map," * (world.name == "moving_ai") + typed)
    assert {name: world.checked(name, settings[name]) for name in defaults} == defaults


@each_world
def test_every_parameter_refuses_nonsense(world):
    needed = {"map": "a.map"} if world.name == "moving_ai" else {}
    for name in world.parameters:
        for value in np.nan, np.inf, [], [[1], [2]], {1: 2}, 1j, b"1", np.eye(2):
            with pytest.raises(bm.ModelError, match=f"{world.name}: {name} is .* must be"):
                world.function(**needed | {name: value})


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("gambler", "goal"),
        ("random_walk", "length"),
        ("inventory", "capacity"),
        ("car_rental", "capacity"),
        ("access_control", "servers"),
        ("queue_control", "capacity"),
        ("machine_replacement", "levels"),
        ("maze", "rows"),
    ],
)
def test_a_size_past_the_limit_is_refused(name, parameter):
    with pytest.raises(bm.ModelError, match=f"the most for a world is 50,000,000.*{parameter}"):
        getattr(bm.worlds, name)(**{parameter: np.int64(2**62)})


def test_a_misspelt_parameter():
    with pytest.raises(bm.ModelError, match="Did you mean 'heads'"):
        bm.worlds.gambler(head=0.5)


def test_a_world_can_be_sent_to_another_process_or_saved(tmp_path):
    mdp = pickle.loads(pickle.dumps(bm.worlds.cliff))()
    bm.write(mdp, tmp_path / "cliff.npz")
    for copy in pickle.loads(pickle.dumps(mdp)), bm.read(tmp_path / "cliff.npz"):
        assert copy.outcomes((3, 0), "right") == [((3, 0), 1, -100, False)]


def test_imports_are_light():
    code = """
import sys, bellmark.worlds
assert "numpy" not in sys.modules
bellmark.worlds.car_rental, bellmark.worlds.gridworld, bellmark.worlds.moving_ai
print([name for name in ("scipy.stats", "scipy.ndimage", "polars") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
