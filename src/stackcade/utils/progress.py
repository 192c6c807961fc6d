"""The completed fraction of an SVM's fit, which callbacks receive as `STEP_COUNT` subtasks.

A context variable holds the current scope: a part of the fit, with a share of its parent scope.
Pool tasks inherit it. It is None without callbacks and on Dask workers, and every function here
then does nothing. The number of hook calls does not depend on the number of scopes.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from stackcade.utils.callbacks import NULL_TASK, FitTask, report_fit

STEP_COUNT = 100
# A gap within `tol` may be that of an active set, or precede a solve in a higher precision.
_MAX_GAP_FRACTION = 0.95
_ROUNDING_TOLERANCE = 1e-9


class _StepReporter:
    """Converts the completed fraction of `task` to subtasks. Callers must hold `lock`."""

    def __init__(self, task: FitTask) -> None:
        self.lock = threading.Lock()
        self._task, self._step = task, task.begin_subtask("step")
        self._ended_count = 0
        self._error: BaseException | None = None

    def report_fraction(self, fraction: float) -> None:
        """End the steps up to `fraction`. If a hook has raised in any thread, raise that error."""
        if self._error is not None:
            raise self._error
        if fraction > 1 - _ROUNDING_TOLERANCE:
            return  # The root task is about to end, so a short fit skips the remaining steps.
        try:
            while self._ended_count < int(fraction * STEP_COUNT):
                self._ended_count += 1
                self._step.end_task()
                self._step = self._task.begin_subtask("step")
        except BaseException as error:
            self._error = error
            raise

    def end_last_step(self) -> None:
        self._step.end_task()


@dataclass
class _ProgressScope:
    """A part of a fit, which is the fraction `share` of `parent`. `completed` is from 0 to 1."""

    reporter: _StepReporter
    parent: _ProgressScope | None = None
    share: float = 1.0
    completed: float = 0.0

    def advance_to(self, fraction: float) -> None:
        """Raise `completed` to at least `fraction`, and add the increase to the parent scopes."""
        with self.reporter.lock:
            scope, increase = self, max(fraction - self.completed, 0.0)
            while True:
                increase = min(increase, 1 - scope.completed)
                scope.completed += increase
                if scope.parent is None:
                    return self.reporter.report_fraction(scope.completed)
                scope, increase = scope.parent, increase * scope.share


_scope: ContextVar[_ProgressScope | None] = ContextVar("progress_scope", default=None)


@contextmanager
def report_fit_progress(estimator: Any, X: Any, y: Any) -> Iterator[None]:
    """Report the progress within this context to the callbacks of `estimator`, and to no others."""
    with report_fit(estimator, X, y, STEP_COUNT) as task:
        reporter = None if task is NULL_TASK else _StepReporter(task)
        token = _scope.set(_ProgressScope(reporter) if reporter else None)
        try:
            yield
        finally:
            _scope.reset(token)
        if reporter:
            reporter.end_last_step()


@contextmanager
def allocate_progress(share: float) -> Iterator[None]:
    """Count the work within this context as the fraction `share` of the current scope."""
    if (parent := _scope.get()) is None:
        yield
        return
    token = _scope.set(scope := _ProgressScope(parent.reporter, parent, share))
    try:
        yield
    finally:
        _scope.reset(token)
    scope.advance_to(1.0)


def advance_progress(fraction: float) -> None:
    """Report that at least `fraction` of the current scope is complete."""
    if scope := _scope.get():
        scope.advance_to(fraction)


def create_gap_reporter(tol: float, share: float = 1.0) -> Callable[[float], None]:
    """Return a function that takes the KKT gap of a problem with `share` of the current scope.

    Progress is linear in the logarithm of the gap, from the largest gap so far to `tol`.
    """
    if (parent := _scope.get()) is None:
        return lambda kkt_gap: None
    scope, max_gap = _ProgressScope(parent.reporter, parent, share), tol

    def report_gap(kkt_gap: float) -> None:
        nonlocal max_gap
        fraction = 0.0
        if math.isfinite(kkt_gap):
            max_gap = max(max_gap, kkt_gap)
            if tol > 0 and (log_range := math.log(max_gap / tol)):
                fraction = math.log(max_gap / max(kkt_gap, tol)) / log_range
        scope.advance_to(_MAX_GAP_FRACTION * fraction)

    return report_gap
