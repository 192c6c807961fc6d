"""Limiting BLAS to one thread while this package's threads run, and restoring the limit afterwards.

Otherwise BLAS's threads spin-wait on the same cores, and a fit takes up to twice as long.

MKL, and OpenBLAS on OpenMP, have a thread-local limit, which is simply saved and restored.
Accelerate has no limit. The other libraries have a process-wide one, which the host application may
also save, lower and restore in another thread, as scikit-learn does through threadpoolctl. Two such
scopes can overlap without nesting, and then saving and restoring fails:

- If the host's scope starts second and ends last, it saves our limit of 1, and restores that
  permanently.
- If it starts first and ends first, it raises the limit under our threads, and we restore its 1.

threadpoolctl has no hook for this. Its rule of one controlling thread only discards writes, so one
of the two restores would be lost. The first case needs the host's read intercepted, and the second
its write. So while any scope of ours is open, the controller classes' public `get_num_threads` and
`set_num_threads` are redirected to a deferred limit, which is applied when the last scope closes.
A call that is already in progress when the first scope opens is not redirected, and races with it
as it would with any `threadpool_limits`.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partialmethod

import scipy.linalg  # noqa: F401  Loads SciPy's BLAS before threadpoolctl scans the libraries.
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

_lock = threading.RLock()
# The thread ID of each open `use_single_threaded_blas` scope.
_scope_thread_ids: list[int] = []
# While a scope is open: the host's limit by library path, and each class's (getter, setter).
_deferred_limits: dict[str, int] = {}
_original_accessors: dict[type[LibController], tuple[Callable, Callable]] = {}


@contextmanager
def use_single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread within this context.

    Threads that are started within it must call `limit_thread_local_blas`.
    """
    thread_id = threading.get_ident()
    previous_limits = [
        (library, library.num_threads) for library in _find_libraries(per_thread=True)
    ]
    try:
        limit_thread_local_blas()
        with _lock:
            _scope_thread_ids.append(thread_id)
            if len(_scope_thread_ids) == 1:
                _lower_process_blas_limits()
        yield
    finally:
        with _lock:
            if thread_id in _scope_thread_ids:
                _scope_thread_ids.remove(thread_id)
            if not _scope_thread_ids:
                _restore_process_blas_limits()
        for library, limit in previous_limits:
            library.set_num_threads(limit)


def limit_thread_local_blas() -> None:
    """Set the calling thread's limit to 1 in each BLAS library that has a thread-local limit."""
    for library in _find_libraries(per_thread=True):
        library.set_num_threads(1)


@contextmanager
def acquire_openblas_control() -> Iterator[None]:
    """Allow the calling thread to set OpenBLAS's thread limit within this context.

    threadpoolctl ignores the limits set by any thread other than its one controlling thread.
    """
    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread()


@cache
def _find_libraries(*, per_thread: bool) -> list[LibController]:
    """Return the loaded BLAS libraries with a thread-local thread limit if `per_thread`.

    Otherwise return those with a process-wide limit.
    """

    def is_per_thread(library: LibController) -> bool:
        if library.internal_api == "openblas":
            return library.threading_layer == "openmp"
        return library.internal_api == "mkl"

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if is_per_thread(library) == per_thread]


def _lower_process_blas_limits() -> None:
    """Set each process-wide BLAS thread limit to 1, and save its value in `_deferred_limits`.

    threadpoolctl's `get_num_threads` and `set_num_threads` are patched to read and write the saved
    value.
    """
    libraries = _find_libraries(per_thread=False)
    for cls in {type(library) for library in libraries}:
        getter, setter = _original_accessors[cls] = cls.get_num_threads, cls.set_num_threads
        cls.get_num_threads = partialmethod(_get_deferred_limit, getter)
        cls.set_num_threads = partialmethod(_set_deferred_limit, setter)
    with acquire_openblas_control():
        for library in libraries:
            # These two calls reach the library, since it has no deferred limit yet.
            limit = library.get_num_threads()
            library.set_num_threads(1)
            _deferred_limits[library.filepath] = limit


def _restore_process_blas_limits() -> None:
    """Apply the BLAS thread limits in `_deferred_limits`, and undo the threadpoolctl patch.

    This restores the original `get_num_threads` and `set_num_threads`.
    """
    with acquire_openblas_control():
        for library in _find_libraries(per_thread=False):
            if limit := _deferred_limits.pop(library.filepath, None):
                library.set_num_threads(limit)
    while _original_accessors:
        cls, accessors = _original_accessors.popitem()
        cls.get_num_threads, cls.set_num_threads = accessors


def _get_deferred_limit(library: LibController, original_getter: Callable) -> int:
    with _lock:
        return _deferred_limits.get(library.filepath) or original_getter(library)


def _set_deferred_limit(
    library: LibController, original_setter: Callable, num_threads: int
) -> None:
    with _lock:
        if library.filepath in _deferred_limits:
            _deferred_limits[library.filepath] = num_threads
        else:
            original_setter(library, num_threads)


def _reset_after_fork() -> None:
    """In a forked child, end the `use_single_threaded_blas` contexts of all other threads.

    Those threads do not survive the fork.
    """
    _scope_thread_ids[:] = [
        thread_id for thread_id in _scope_thread_ids if thread_id == threading.get_ident()
    ]
    if _original_accessors and not _scope_thread_ids:
        _restore_process_blas_limits()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_reset_after_fork
    )
