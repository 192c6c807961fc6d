"""The decorators that compile functions with Numba, and the registry of warm-up functions."""

import gc
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from inspect import getmodule, getsource, ismodule
from typing import Any

_COMMON_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INTERNAL_OPTIONS: dict[str, Any] = {"no_cpython_wrapper": True, "_nrt": False}
_COMPILATION_GC_THRESHOLD = 10**6
_pending_warmups: list[Callable[[], None]] = []


@cache
def _compute_import_checksum(module: Any) -> int:
    """Return a CRC of the source of the stackcade modules that `module` imports, recursively.

    Only modules that are bound to a global name count.
    """
    dependencies = [
        value
        for value in vars(module).values()
        if ismodule(value) and value.__name__.startswith("stackcade.")
    ]
    sources = [
        f"{getsource(dependency)}{_compute_import_checksum(dependency)}"
        for dependency in dependencies
    ]
    return zlib.crc32("".join(sources).encode())


def _compile_with_raised_gc_threshold(compile_signature: Callable, signature: Any) -> Any:
    """Call `compile_signature(signature)` with less frequent garbage collection.

    The compiler creates so many objects that collection otherwise takes a fifth of its time. The
    previous thresholds are restored afterwards, unless the host application has changed them.
    """
    from stackcade.jit.intrinsics import compiler_lock

    with compiler_lock:
        previous_thresholds = gc.get_threshold()
        youngest, *older = previous_thresholds
        # A threshold of 0 disables collection, and is kept.
        raised_thresholds = (youngest and max(youngest, _COMPILATION_GC_THRESHOLD), *older)
        try:
            gc.set_threshold(*raised_thresholds)
            return compile_signature(signature)
        finally:
            if gc.get_threshold() == raised_thresholds:
                gc.set_threshold(*previous_thresholds)


def jit_cached(function: Callable, **options: Any) -> Any:
    """Compile `function` on its first call, release the GIL while it runs, and cache it on disk.

    Numba invalidates a cache entry only when the function's own file changes. A compiled function
    must therefore call those of another file as `module.function`, so that the module's checksum
    becomes part of the cache file name. The name also includes the vector width and the
    bounds-check setting, which change the generated code too.
    """
    import numba  # Deferred: a caller that only needs `compile_all` may never use Numba.

    from stackcade.jit.cache import CompilationCache
    from stackcade.jit.simd import VECTOR_BYTES

    dispatcher: Any = numba.njit(function, nogil=True, **_COMMON_OPTIONS, **options)
    dispatcher.compile = partial(_compile_with_raised_gc_threshold, dispatcher.compile)
    variant = f"{VECTOR_BYTES}{'_checked' if vars(numba.config)['BOUNDSCHECK'] else ''}"
    with suppress(OSError):  # Without source files, there is no disk cache.
        function.__qualname__ += f"_{_compute_import_checksum(getmodule(function)):x}_{variant}"
        dispatcher._cache = CompilationCache(function)
    return dispatcher


def jit_no_alloc(function: Callable) -> Any:
    """Apply `jit_cached` without reference counting, to a function that allocates nothing."""
    return jit_cached(function, _nrt=False)


def jit_internal(function: Callable, **options: Any) -> Any:
    """Compile a function that allocates nothing and is called only from compiled code.

    Omitting the Python wrapper and reference counting saves most of the compilation time.
    """
    import numba

    return numba.njit(function, **_COMMON_OPTIONS, **_INTERNAL_OPTIONS, **options)


def jit_inline(function: Callable) -> Any:
    """Apply `jit_internal`, and inline `function` into its single caller.

    This avoids compiling it separately.
    """
    return jit_internal(function, inline="always")


def register_warmup(function: Callable[[], None]) -> Callable[[], None]:
    """Register `function` as a warm-up for `compile_all` to call.

    It should quickly run the compiled code that small fits do not reach.
    """
    _pending_warmups.append(function)
    return function


def compile_all() -> None:
    """Run the warm-ups of all imported estimators, so that no later fit includes compilation."""
    while _pending_warmups:
        _pending_warmups.pop()()
