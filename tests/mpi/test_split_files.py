"""Reading an .npz in parts."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import workloads
from launching import on_ranks
from polars.testing import assert_frame_equal
from tiny import model, random_model

import bellmark as bm

pytestmark = pytest.mark.long


def read_and_solve(paths):
    found = []
    for path in paths:
        try:
            part = bm.mpi.read(path)
        except bm.ModelError as error:
            found.append(str(error))
            continue
        part = part.with_reward("b") if part.local.rewards else part
        solution = bm.mpi.solve(part, bm.Discounted(0.9), rtol=1e-10, atol=1e-200)
        found.append((solution.gather(), solution.start_value))
    return found


@pytest.mark.parametrize("ranks", [2, 3])
def test_everything_that_a_file_can_hold(ranks, tmp_path):
    machine = bm.read(Path(__file__).parents[1] / "cases/machine.csv")
    rewards = {"a": machine.pair_reward, "b": machine.pair_reward[::-1].copy()}
    models = [
        machine.with_start({"new": 0.25, "broken": 0.75}),
        replace(machine, rewards=rewards).with_reward("a").with_labels({"bad": ["poor"]}),
        bm.from_gymnasium("FrozenLake-v1"),
        model(
            [((0, 1), "go", (2, 3), 1, 1), ((2, 3), "go", "end", 1, 2), ("x", "go", "end", 1, 3)]
        ),
        bm.from_pairs(np.eye(4)[[1, 2, 3]], [1, 2, 3], [0, 1, 2], states=np.array([-5, 0, 7, 90])),
        random_model(10, most_states=40),
    ]
    paths = [tmp_path / f"{at}.npz" for at in range(len(models))]
    for mdp, path in zip(models, paths, strict=True):
        bm.write(mdp, path)
    np.savez_compressed(tmp_path / "packed.npz", **np.load(paths[2]))
    models, paths = [*models, models[2]], [*paths, tmp_path / "packed.npz"]

    for mdp, (frame, start) in zip(models, on_ranks(ranks, read_and_solve, paths)[0], strict=True):
        mdp = mdp.with_reward("b") if mdp.rewards else mdp
        alone = bm.solve(mdp, bm.Discounted(0.9), rtol=1e-10, atol=1e-200)
        assert_frame_equal(frame, alone.to_frame(), rel_tol=1e-7, abs_tol=1e-100)
        assert start == pytest.approx(alone.start_value, rel=1e-9)


def write_queue(path, size):
    queue = workloads.queue(size)
    mdp = bm.from_pairs(queue.P, queue.r, np.repeat(np.arange(size * size), 4))
    bm.write(mdp, path)
    return mdp


def bytes_read(path):
    def so_far():
        return int(Path("/proc/self/io").read_text().split()[1])

    # The first time also reads Python's modules and the compiled kernels.
    bm.mpi.read(path)
    before = so_far()
    part = bm.mpi.read(path)
    return so_far() - before, part.own_transition_count, part.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the bytes read")
@pytest.mark.parametrize("ranks", [2, 3])
def test_each_rank_reads_and_holds_only_its_share(ranks, tmp_path):
    mdp = write_queue(path := tmp_path / "queue.npz", 400)
    read, transitions, held = np.transpose(on_ranks(ranks, bytes_read, path))
    assert transitions.sum() == mdp.transition_count
    assert transitions.max() < 1.02 * mdp.transition_count / ranks
    assert held.max() < 1.1 * mdp.nbytes / ranks
    assert read.max() < 1.2 * path.stat().st_size / ranks


def test_damage_in_one_rank_s_part_is_refused_by_all(tmp_path):
    mdp = write_queue(tmp_path / "sound.npz", 60)
    data, arrays = (tmp_path / "sound.npz").read_bytes(), dict(np.load(tmp_path / "sound.npz"))
    # One bit of one reward, in the middle rank's part, leaves a valid model.
    at = data.index(mdp.pair_reward.tobytes()) + 8 * (mdp.pair_count // 2)
    (tmp_path / "bit.npz").write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    (tmp_path / "cut.npz").write_bytes(data[: len(data) // 2])
    for key, place, value in [
        ("next_state", -1, 3600),
        ("probability", -1, 0.5),
        ("first_outcome", -9, 0),
        ("first_pair", -2, 2**31),
    ]:
        changed = arrays[key].copy()
        changed[place] = value
        np.savez(tmp_path / f"{key}.npz", **arrays | {key: changed})
    np.savez(tmp_path / "other.npz", P=np.eye(2))
    expected = {
        "bit": "the checksum of reward is wrong",
        "cut": "is damaged",
        "next_state": "a next state does not exist",
        "probability": "the probabilities of state 3599, action 3 sum to",
        "first_outcome": "is damaged",
        "first_pair": "is damaged",
        "other": "was not written by Bellmark",
        "absent": "Cannot read",
    }
    first, *others = on_ranks(3, read_and_solve, [tmp_path / f"{name}.npz" for name in expected])
    assert others == [first, first]
    for (name, words), message in zip(expected.items(), first, strict=True):
        assert f"{name}.npz" in message
        assert words in message
