"""Output appears whole or not at all, and what was there is never lost."""

from pathlib import Path

import pytest

from drivesim.errors import InputError
from drivesim.files import atomic_file, atomic_folder, cache_dir


def content(folder):
    """Everything under a folder, hidden files too; False for a subfolder."""
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_text() for path in folder.rglob("*")}


def test_a_file_is_replaced_only_at_the_end(tmp_path):
    path = tmp_path / "new/town.scene"
    for before, text in ((None, "first"), ("first", "second")):
        with atomic_file(path) as partial:
            partial.write_text(text)
            assert content(tmp_path).get("new/town.scene") == before
        assert content(tmp_path) == {"new": False, "new/town.scene": text}


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("name", ["old", "new"])
def test_a_failed_file_changes_nothing(tmp_path, name, error):
    (tmp_path / "old").write_text("kept")
    with pytest.raises(error), atomic_file(tmp_path / name) as partial:
        partial.write_text("half")
        raise error
    assert content(tmp_path) == {"old": "kept"}


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    with atomic_file(tmp_path / "out") as slow:
        slow.write_text("slow")
        with atomic_file(tmp_path / "out") as quick:
            quick.write_text("quick")
    assert content(tmp_path) == {"out": "slow"}


@pytest.mark.parametrize("exists", [False, True])
def test_a_folder_appears_only_at_the_end(tmp_path, exists):
    path = tmp_path / "out"
    if exists:
        path.mkdir()
    with atomic_folder(path) as partial:
        (partial / "images").mkdir()
        (partial / "images/0").write_text("image")
        assert not content(path)
    assert content(tmp_path) == {"out": False, "out/images": False, "out/images/0": "image"}


def test_the_working_directory_can_be_the_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with atomic_folder(Path()) as partial:
        (partial / "a").write_text("new")
    assert Path("a").read_text() == "new"


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("name", ["empty", "new"])
def test_a_failed_folder_changes_nothing(tmp_path, name, error):
    (tmp_path / "empty").mkdir()
    with pytest.raises(error), atomic_folder(tmp_path / name) as partial:
        (partial / "a").write_text("half")
        raise error
    assert content(tmp_path) == {"empty": False}


@pytest.mark.parametrize(
    ("atomic", "name"), [(atomic_file, "full"), (atomic_folder, "full"), (atomic_folder, "full/.hidden")]
)
def test_what_is_in_the_way_is_named_and_kept(tmp_path, atomic, name):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/.hidden").write_text("kept")
    with pytest.raises(InputError, match="full"), atomic(tmp_path / name):
        pytest.fail("the work must not start")
    assert content(tmp_path) == {"full": False, "full/.hidden": "kept"}


def test_a_folder_that_was_filled_meanwhile_loses_neither_result(tmp_path):
    path = tmp_path / "out"
    with pytest.raises(InputError) as refusal, atomic_folder(path) as slow:
        (slow / "a").write_text("slow")
        with atomic_folder(path) as quick:
            (quick / "a").write_text("quick")
    assert content(path) == {"a": "quick"}
    [kept] = set(tmp_path.iterdir()) - {path}
    assert content(kept) == {"a": "slow"} and kept.name in str(refusal.value)


def test_the_cache_folder_can_be_chosen(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIVESIM_CACHE", str(tmp_path))
    assert cache_dir() == tmp_path
