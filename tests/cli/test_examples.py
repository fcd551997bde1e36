from pathlib import Path

from running import run

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_they_are_copied_and_an_edited_one_is_kept(tmp_path):
    folder = tmp_path / "new" / "folder"
    run(f"examples {folder}")
    for original in filter(Path.is_file, EXAMPLES.iterdir()):
        assert (folder / original.name).read_bytes() == original.read_bytes()

    (folder / "machine.csv").write_text("mine")
    (folder / "cliff.toml").unlink()
    assert "Copied 1 of" in run(f"examples {folder}").stdout
    assert (folder / "machine.csv").read_text() == "mine"
    assert (folder / "cliff.toml").exists()


def test_a_file_in_the_folders_place_is_refused(tmp_path):
    (tmp_path / "taken").write_text("mine")
    assert "Cannot make the folder" in run(f"examples {tmp_path}/taken", status=2).stderr
