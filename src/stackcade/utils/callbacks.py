"""Reporting a fit's tasks to the callbacks of `sklearn.callback`.

Estimators list `CallbackSupportMixin` as their last base. That keeps `BaseEstimator`'s
`get_metadata_routing`, because the mixin's version routes metadata that `fit` does not accept.
"""

import copy
import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from stackcade.utils.sklearn_compat import (
    CALLBACK_STATE_ATTRIBUTES,
    callback_management_context,
    has_callbacks,
)


@dataclass(frozen=True)
class FitTask:
    """A task in the fit of `estimator` to X and y. Without a `CallbackContext`, it does nothing."""

    context: Any = None
    estimator: Any = None
    X: Any = None
    y: Any = None

    def begin_subtask(self, name: str, max_subtasks: int = 0) -> FitTask:
        """Create the next subtask, and call its `on_fit_task_begin` hooks."""
        if self.context is None:
            return self
        context = self.context.subcontext(task_name=name, max_subtasks=max_subtasks)
        context.call_on_fit_task_begin(estimator=self.estimator, X=self.X, y=self.y)
        return replace(self, context=context)

    def end_task(self, build_attributes: Callable[[], dict[str, Any]] | None = None) -> bool:
        """Call the `on_fit_task_end` hooks, and return whether one of them requests a stop.

        If a hook takes a `fitted_estimator`, it is a copy of `estimator` with the attributes that
        `build_attributes` returns.
        """
        return self.context is not None and self.context.call_on_fit_task_end(
            estimator=self.estimator, X=self.X, y=self.y, reconstruction_attributes=build_attributes
        )

    @contextmanager
    def delegate_subtask(self, name: str, sub_estimator: BaseEstimator) -> Iterator[None]:
        """Report the fit of `sub_estimator` within this context as the next subtask."""
        if self.context is None:
            yield
            return
        context = self.context.subcontext(task_name=name)
        with context.propagate_callback_context(sub_estimator):
            context.call_on_fit_task_begin(estimator=self.estimator, X=self.X, y=self.y)
            yield
            replace(self, context=context).end_task()


NULL_TASK = FitTask()


@contextmanager
def report_fit(estimator: Any, X: Any, y: Any, max_subtasks: int) -> Iterator[FitTask]:
    """Set up the callbacks of `estimator`, yield its root task, and tear them down on any exit.

    The root task ends only if no exception is raised, and `estimator` must then be fitted.
    """
    if not has_callbacks(estimator):
        yield NULL_TASK
        return
    y = y if get_tags(estimator).target_tags.required else None
    with callback_management_context(estimator):
        context = estimator._init_callback_context(max_subtasks=max_subtasks)
        context.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
        yield (task := FitTask(context, estimator, X, y))
        task.end_task(dict)


def exclude_callbacks[Estimator](estimator: Estimator) -> Estimator:
    """Return `estimator` if it has no callbacks, and otherwise a shallow copy without them."""
    if attributes := CALLBACK_STATE_ATTRIBUTES & set(vars(estimator)):
        estimator = copy.copy(estimator)
        for attribute in attributes:
            vars(estimator).pop(attribute, None)
    return estimator


def exclude_nested_callbacks(model: Any) -> Any:
    """Return a copy of `model` in which no estimator has callbacks. It shares `model`'s arrays."""
    buffers: list[pickle.PickleBuffer] = []
    _CallbackFreePickler(stream := io.BytesIO(), 5, buffer_callback=buffers.append).dump(model)
    return pickle.loads(stream.getbuffer(), buffers=buffers)


class _CallbackFreePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, BaseEstimator) or not CALLBACK_STATE_ATTRIBUTES & set(vars(value)):
            return NotImplemented
        constructor, arguments, state, *iterators = value.__reduce_ex__(5)
        state = {key: item for key, item in state.items() if key not in CALLBACK_STATE_ATTRIBUTES}
        return constructor, arguments, state, *iterators
