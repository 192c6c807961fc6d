"""Numba's cache of compiled code, adapted so that no failure of the cache fails a call.

Numba tries NUMBA_CACHE_DIR, the `__pycache__` beside the source and the user's cache directory, and
uses only the first that is writable. We save there too, but also read the read-only ones, since a
container image's build step may have filled one.
"""

import inspect
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from stackcade.jit.cache_entries import CacheEntries
from stackcade.jit.intrinsics import caching


def _create_cache_class(locator: type) -> type:
    """Return a function cache class for the directory of `locator`, which may be read-only.

    If NUMBA_CACHE_LOCATOR_CLASSES is set, Numba uses those locators in place of `locator`.
    """

    class Locator(locator):
        def ensure_cache_path(self) -> None:
            """Skip the check by which Numba would reject a read-only directory."""

    class Implementation(caching.CompileResultCacheImpl):
        _locator_classes = [Locator]  # noqa: RUF012

    class Cache(caching.FunctionCache):
        _impl_class = Implementation

        def __init__(self, function: Callable) -> None:
            super().__init__(function)
            self._cache_file = CacheEntries(
                Path(self.cache_path, self._impl.filename_base),
                Path(inspect.getfile(function)),
                self._impl.locator.get_source_stamp(),
            )

        def is_writable(self) -> bool:
            with suppress(OSError):
                Path(self.cache_path).mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=self.cache_path).close()
                return True
            return False

    return Cache


_CACHE_CLASSES = [
    _create_cache_class(locator) for locator in caching.CacheImpl._locator_classes[:3]
]


class CompilationCache(caching.NullCache):
    """A function's on-disk cache of compiled code.

    No directory is accessed before the function is first called.
    """

    # Why this process last failed to save a function's code, for `stackcade.compile` to report.
    last_save_error: ClassVar[str | None] = None

    def __init__(self, function: Callable) -> None:
        self._caches = []
        for cache_class in _CACHE_CLASSES:
            with suppress(RuntimeError):  # NUMBA_CACHE_DIR is unset, or there is no source file.
                self._caches.append(cache_class(function))

    @property
    def cache_path(self) -> str | None:
        """The directory that new code is saved in, or None if none is writable."""
        return next((cache.cache_path for cache in self._caches if cache.is_writable()), None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for cache in self._iter_readable_caches():
            # An intact entry can still fail to unpickle, if it names a class that has moved.
            with suppress(Exception):
                if (overload := cache.load_overload(signature, context)) is not None:
                    return overload
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        cache = next((cache for cache in self._caches if cache.is_writable()), None)
        if cache is None:
            CompilationCache.last_save_error = "no cache directory is writable"
            return
        try:
            cache.save_overload(signature, result)
        except OSError as error:  # A full disk or quota. The code remains in memory.
            CompilationCache.last_save_error = f"{cache.cache_path}: {error.strerror}"

    def _iter_readable_caches(self) -> Iterator[Any]:
        """Iterate over the cache that new code is saved in, and all read-only caches."""
        output_directory = self.cache_path
        return (
            cache
            for cache in self._caches
            if cache.cache_path == output_directory or not cache.is_writable()
        )
