import errno
import stat
import warnings

import pytest

from stackcade.cli.output_directory import OUTPUT_FILE_PATHS, OutputDirectory
from stackcade.exceptions import InputError


def publish_outputs(output_directory, text):
    with output_directory.open_work_directory(text) as work_directory:
        for name in OUTPUT_FILE_PATHS:
            (work_directory / name).parent.mkdir(exist_ok=True)
            (work_directory / name).write_text(text)
        output_directory.publish_report(work_directory)


def test_outputs_are_replaced_unless_modified(tmp_path):
    output_directory = OutputDirectory(tmp_path)
    publish_outputs(output_directory, "first")
    publish_outputs(output_directory, "second")
    assert (tmp_path / "index.html").read_text() == "second"
    assert not (tmp_path / ".stackcade/work-first").exists()

    (tmp_path / "trials.csv").write_text("edited")
    with pytest.raises(InputError, match=r"trials\.csv already exists"):
        publish_outputs(output_directory, "third")
    assert (tmp_path / "trials.csv").read_text() == "edited"
    assert (tmp_path / "index.html").read_text() == "second"


def test_output_path_must_not_be_a_file(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="is a file"):
        OutputDirectory(tmp_path / "out").validate_output_paths()


def test_concurrent_comparison_is_rejected(tmp_path):
    with OutputDirectory(tmp_path).open_work_directory("one") as work_directory:
        with pytest.raises(InputError, match="Another comparison"):
            publish_outputs(OutputDirectory(tmp_path), "two")
        assert work_directory.exists()


def test_lock_works_without_flock_support(tmp_path, monkeypatch):
    def raise_not_implemented(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", raise_not_implemented)
    with warnings.catch_warnings(action="ignore"):
        test_concurrent_comparison_is_rejected(tmp_path)
        publish_outputs(OutputDirectory(tmp_path), "later")
    assert (tmp_path / "index.html").read_text() == "later"


@pytest.mark.parametrize("already_exists", [False, True])
def test_work_directory_is_private_and_ignored_by_git(tmp_path, already_exists):
    if already_exists:
        (tmp_path / ".stackcade").mkdir(mode=0o755)
    with OutputDirectory(tmp_path).open_work_directory("digest"):
        assert stat.S_IMODE((tmp_path / ".stackcade").stat().st_mode) == 0o700
        assert (tmp_path / ".stackcade/.gitignore").read_text() == "*\n"
