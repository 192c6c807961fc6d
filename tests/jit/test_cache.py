"""The compilation cache with read-only directories, corrupt entries and a full disk."""

import os
import pickle
import resource
import tempfile
from contextlib import contextmanager

import numba
import pytest
from numba.misc.appdirs import AppDirs

from stackcade.compile import main
from stackcade.jit.cache import CompilationCache
from stackcade.jit.decorators import jit_cached

FUNCTION_TEMPLATE = "def add_constant(x):\n    return x + {}\n"


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(AppDirs, "user_cache_dir", str(tmp_path / "home"))
    monkeypatch.setattr(CompilationCache, "last_save_error", None)
    (tmp_path / "image").mkdir()
    (path := tmp_path / "image/add_constant.py").write_text(FUNCTION_TEMPLATE.format(1))
    path.chmod(0o644)
    return path


@pytest.fixture
def make_read_only(monkeypatch):
    """Make a directory fail the writability check. Permissions would not apply to root."""
    create_temporary_file = tempfile.TemporaryFile

    def protect_directory(directory):
        def create_or_raise(dir):
            if dir.startswith(str(directory)):
                raise OSError("Read-only file system")
            return create_temporary_file(dir=dir)

        monkeypatch.setattr(tempfile, "TemporaryFile", create_or_raise)

    return protect_directory


def compile_and_call(source, x=1):
    """Define the function as a new process would. Return its result and whether the cache hit."""
    exec(compile(source.read_text(), source, "exec"), namespace := {"__name__": __name__})
    add_constant = jit_cached(namespace["add_constant"])
    return add_constant(x), bool(add_constant.stats.cache_hits)


@pytest.mark.parametrize("has_cache_dir", [False, True])
@pytest.mark.parametrize("writable_home", [False, True])
def test_read_only_cache_is_loaded(
    source, make_read_only, monkeypatch, has_cache_dir, writable_home
):
    if has_cache_dir:
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(source.with_name("cache")))
    assert compile_and_call(source) == (2, False)
    make_read_only(source.parent if writable_home else source.parents[1])
    os.utime(source, (0, 0))
    entries = sorted(source.parent.rglob("*.nb?"))
    assert compile_and_call(source) == (2, True)
    assert compile_and_call(source, 0.5) == (1.5, False)
    assert compile_and_call(source, 0.5) == (1.5, writable_home)
    assert sorted(source.parent.rglob("*.nb?")) == entries


def test_source_edit_invalidates_the_cache(source):
    assert compile_and_call(source) == (2, False)
    source.write_text(FUNCTION_TEMPLATE.format(2))
    assert compile_and_call(source) == (3, False)


def test_numba_cache_dir_overrides_writable_default_directories(source, monkeypatch):
    compile_and_call(source)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(source.with_name("empty")))
    assert compile_and_call(source) == (2, False)


def test_ahead_of_time_compilation_fails_without_a_writable_directory(make_read_only):
    make_read_only("")
    with pytest.raises(SystemExit, match="Set NUMBA_CACHE_DIR"):
        main()


def list_entries(source):
    return sorted(source.parent.glob("__pycache__/*"))


@contextmanager
def limit_file_size(byte_count):
    """Let files be created but not filled, as on a full disk or over a quota."""
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "another pickle": lambda content: pickle.dumps(None),
    "one bit": lambda content: content[:500] + bytes([content[500] ^ 1]) + content[501:],
}


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_corrupt_entry_is_replaced(source, corrupt):
    compile_and_call(source)
    (entry,) = list_entries(source)
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert [compile_and_call(source), compile_and_call(source)] == [(2, False), (2, True)]


def test_entry_for_another_signature_is_replaced(source):
    compile_and_call(source, 0.5)
    (float_entry,) = list_entries(source)
    compile_and_call(source)
    (integer_entry,) = set(list_entries(source)) - {float_entry}
    integer_entry.replace(float_entry)
    assert [compile_and_call(source, 0.5), compile_and_call(source, 0.5)] == [
        (1.5, False),
        (1.5, True),
    ]


@pytest.mark.parametrize("byte_count", [0, 1000])
def test_full_disk_compiles_in_memory_and_leaves_no_stale_code(source, byte_count):
    compile_and_call(source)
    entries = list_entries(source)
    source.write_text(FUNCTION_TEMPLATE.format(20))
    with limit_file_size(byte_count):
        result = compile_and_call(source)
    assert result == (21, False)
    assert list_entries(source) == entries
    assert [compile_and_call(source), compile_and_call(source)] == [(21, False), (21, True)]


def test_ahead_of_time_compilation_fails_on_a_full_disk(source, monkeypatch):
    monkeypatch.setattr("stackcade.__all__", [])
    monkeypatch.setattr("stackcade.compile.count_available_cores", lambda: 1)
    monkeypatch.setattr("stackcade.compile.compile_all", lambda: compile_and_call(source))
    with pytest.raises(SystemExit, match=r"could not be saved.*too large"), limit_file_size(0):
        main()


@pytest.mark.parametrize(
    ("locators", "is_cached"),
    [
        ("UserWideCacheLocator", True),
        ("UserProvidedCacheLocator, InTreeCacheLocator", True),
        ("UserProvidedCacheLocator", False),
        ("UnknownLocator", False),
    ],
)
def test_numba_locator_setting_is_applied(source, monkeypatch, locators, is_cached):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", locators)
    assert [compile_and_call(source), compile_and_call(source)] == [(2, False), (2, is_cached)]
    assert bool(list_entries(source)) == ("InTree" in locators)


@pytest.mark.parametrize("mode", [0o664, 0o646])
def test_entry_writable_by_other_users_is_replaced(source, mode, request):
    previous_umask = os.umask(0)
    request.addfinalizer(lambda: os.umask(previous_umask))
    compile_and_call(source)
    (entry,) = list_entries(source)
    entry.chmod(mode)
    assert [compile_and_call(source), compile_and_call(source)] == [(2, False), (2, True)]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
@pytest.mark.parametrize("owns_source", [False, True])
def test_another_users_entry_is_loaded_only_if_that_user_owns_the_source(source, owns_source):
    compile_and_call(source)
    for path in list_entries(source) + [source] * owns_source:
        os.chown(path, 12345, -1)
    assert [compile_and_call(source), compile_and_call(source)] == [(2, owns_source), (2, True)]
