from pathlib import Path

import pytest

from stackcade.utils.atomic_write import (
    use_atomic_path,
    use_staging_directory,
    write_file_atomically,
)


def test_file_is_replaced_only_when_the_block_exits(tmp_path):
    path = tmp_path / "table.csv.gz"
    path.write_text("old")
    with use_atomic_path(path) as temporary_path:
        temporary_path.write_text("new")
        assert temporary_path.name.endswith(".csv.gz")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_interrupted_write_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), use_atomic_path(tmp_path / "new") as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_file_permissions_are_preserved(tmp_path):
    (tmp_path / "model").touch(mode=0o600)
    write_file_atomically(tmp_path / "model", "rows")
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600


def test_staging_replaces_matching_entries_and_keeps_the_others(tmp_path):
    def read_files():
        files = filter(Path.is_file, tmp_path.rglob("*"))
        return {file.relative_to(tmp_path).as_posix(): file.read_text() for file in files}

    def write_entries(staging_directory, text):
        (staging_directory / "figures").mkdir()
        for name in "page", f"figures/{text}":
            (staging_directory / name).write_text(text)

    (tmp_path / "notes").write_text("mine")
    for text in "first", "second":
        with use_staging_directory(tmp_path) as staging_directory:
            write_entries(staging_directory, text)
    with pytest.raises(KeyboardInterrupt), use_staging_directory(tmp_path) as staging_directory:
        write_entries(staging_directory, "third")
        raise KeyboardInterrupt
    assert read_files() == {"notes": "mine", "page": "second", "figures/second": "second"}
