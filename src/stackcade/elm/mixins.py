"""The public methods of the ELM classifiers, regressors, stacks and incremental estimators."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from stackcade.elm.base import BaseELM
from stackcade.elm.calibration import compute_calibrated_probabilities
from stackcade.elm.incremental.partial_fit import IncrementalELM
from stackcade.elm.prediction import compute_module_outputs
from stackcade.elm.target_encoding import LabelEncoding
from stackcade.inputs.mixins import DaskClassifierMixin, DaskRegressorMixin
from stackcade.inputs.validation import validate_prediction_input


def _has_probability_enabled(classifier: BaseELMClassifier) -> bool:
    if not classifier.probability:
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


def _check_partial_fit_support(estimator: BaseELM) -> bool:
    if estimator.early_stopping:
        raise AttributeError(
            "partial_fit has no validation set, so it requires early_stopping=False."
        )
    return True


class BaseELMClassifier(DaskClassifierMixin, BaseELM):
    """Adds class predictions, decision scores and probabilities."""

    coding_: LabelEncoding
    class_weight: dict | str | None

    @property
    def classes_(self) -> np.ndarray:
        return self.coding_.classes

    def predict(self, X: Any) -> Any:
        """Return the class with the largest output, for each row of X."""
        check_is_fitted(self)
        return self._predict_outputs(X, self.coding_.decode_outputs)

    def decision_function(self, X: Any) -> Any:
        """Return T̂, of shape (n_samples, n_classes), or T̂[:, 1] − T̂[:, 0] for two classes."""
        check_is_fitted(self)
        return self._predict_outputs(X, self.coding_.compute_decision_scores)

    @available_if(_has_probability_enabled)
    def predict_proba(self, X: Any) -> Any:
        """Return calibrated probabilities, shape (n_samples, n_classes), in `classes_` order.

        The most probable class of each row is the one that `predict` returns.
        """
        check_is_fitted(self)
        if not hasattr(self, "slopes_"):
            raise NotFittedError(
                "This model was fitted with probability=False. Refit it with probability=True."
            )
        return self._predict_outputs(X, partial(compute_calibrated_probabilities, self.slopes_))

    @available_if(_has_probability_enabled)
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`, which is always finite."""
        return np.log(self.predict_proba(X))


class BaseELMRegressor(MultiOutputMixin, DaskRegressorMixin, BaseELM):
    """Adds predictions of one or several responses."""

    def predict(self, X: Any) -> Any:
        """Return the responses, with as many columns as y had."""
        check_is_fitted(self)
        return self._predict_outputs(X, self.coding_.decode_outputs)


class StagedPredictionMixin(BaseELM):
    """Adds `staged_predict` to the stacked networks."""

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the predictions after each module, for rows in memory."""
        check_is_fitted(self)
        stages = compute_module_outputs(
            self.network_, range(self.n_modules_), self.n_jobs, validate_prediction_input(self, X)
        )
        return map(self.coding_.decode_outputs, stages)


class IncrementalELMRegressor(BaseELMRegressor, IncrementalELM):
    """A regressor with `partial_fit`."""

    @available_if(_check_partial_fit_support)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Update the model with a batch of any size. The first call is equivalent to `fit`.

        Memory does not grow with the stream. The model keeps a bounded sample of the rows, from
        which it is refitted if their distribution changes.
        """
        return self._fit_batch(X, y, sample_weight)


class IncrementalELMClassifier(BaseELMClassifier, IncrementalELM):
    """A classifier with `partial_fit`."""

    @available_if(_check_partial_fit_support)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Update the model with a batch of any size. The first call is equivalent to `fit`.

        The first call must name all `classes`, though its batch may lack some. Memory does not
        grow with the stream. The model keeps a bounded sample of the rows, from which it is
        refitted if their distribution changes.
        """
        if self.class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" is not supported by partial_fit; pass a dict.'
            )
        if classes is None:
            classes = getattr(self, "classes_", getattr(self, "_declared_classes", None))
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if hasattr(self, "_stream") and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes} differs from the first call's {self.classes_}.")
        self._fit_batch(X, y, sample_weight, classes)
        if not hasattr(self, "classes_"):  # Every weight so far is zero, so there is no model yet.
            self._declared_classes = np.unique(classes)
        return self
