"""Compile all estimators ahead of time into the disk cache: `python -m stackcade.compile`."""

import sys

import numpy as np
from joblib import Parallel, delayed

import stackcade
from stackcade.jit.cache import CompilationCache
from stackcade.jit.decorators import compile_all
from stackcade.parallel.thread_limits import count_available_cores


def main() -> None:
    if CompilationCache(main).cache_path is None:
        sys.exit("Error: no cache directory is writable. Set NUMBA_CACHE_DIR to one that is.")
    if count_available_cores() > 1:
        # Numba compiles on one thread. These processes start at different functions, and each
        # loads from the cache what the other has finished.
        tasks = [delayed(_compile_estimators)(["SVC"]), delayed(_compile_block_solver_first)()]
        Parallel(n_jobs=2)(tasks)
    _compile_estimators(stackcade.__all__)  # Also detects code that the processes could not save.
    if error := CompilationCache.last_save_error:
        sys.exit(
            f"Error: compiled code could not be saved ({error}). "
            "Free some space, or set NUMBA_CACHE_DIR to another directory."
        )
    print("Every estimator is compiled.")


def _compile_estimators(names: list[str]) -> None:
    for name in names:
        getattr(stackcade, name)  # Importing an estimator registers its warm-up functions.
    compile_all()


def _compile_block_solver_first() -> None:
    """Compile all estimators, after a fit that is large and local enough for the block solver."""
    X = np.mgrid[:64, :64].reshape(2, -1).T
    stackcade.SVC(C=0.01, gamma=9.0).fit(X, np.arange(len(X)) % 2)
    _compile_estimators(stackcade.__all__)


if __name__ == "__main__":
    main()
