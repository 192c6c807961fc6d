"""`OneVsRestSVC` and `MultiOutputSVR`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, log_expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array
from sklearn.utils.multiclass import is_multilabel

from stackcade.inputs.partitions import Matrix, Partitions
from stackcade.inputs.validation import TrainingSet, store_parameters, validate_training_set
from stackcade.parallel.scheduler import is_dask_collection
from stackcade.svm.base import DEFAULT_CACHE_SIZE, BaseSVMRegressor, ProbabilisticClassifier
from stackcade.svm.base_exact import ExactSVM
from stackcade.svm.docstrings import expand_docstring_entries
from stackcade.svm.multi_output.training import train_labels, train_targets
from stackcade.svm.training import TrainingConfig, TrainingResult


class MultiOutputSVM(ExactSVM):
    """The base class of the SVMs whose model has a row of coefficients for each output."""

    @property
    def dual_coef_(self) -> np.ndarray:
        return self.model_.output_coef.toarray()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _validate_and_fit(
        self, X: Any, y: Any, sample_weight: Any, kernel_matrix: Any = None
    ) -> None:
        if is_dask_collection(X):
            raise TypeError(
                f"{type(self).__name__} needs X in memory, not a Dask collection. "
                "Call X.compute(), or fit an SVC or SVR for each output."
            )
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        super()._validate_and_fit(X, y, sample_weight)

    def _validate_with_target_matrix(self, X: Any, Y: Matrix, sample_weight: Any) -> TrainingSet:
        """Validate X and `sample_weight`, and return a training set whose y is the rows of Y."""
        data = validate_training_set(
            self, X, np.zeros(Y.shape[0]), sample_weight, use_libsvm_rules=True
        )
        (rows,), (original_rows,) = data.partitions.items, data.original_partitions.items
        return replace(
            data,
            partitions=Partitions([replace(rows, y=Y[rows.index])]),
            original_partitions=Partitions([replace(original_rows, y=Y)]),
        )

    def _set_fitted_attributes(self, result: TrainingResult) -> None:
        super()._set_fitted_attributes(result)
        self.n_iter_ = result.iteration_counts


@expand_docstring_entries
class OneVsRestSVC(ProbabilisticClassifier, MultiOutputSVM):
    """One binary `SVC` for each class or label, with shared kernel values and support vectors.

    It predicts what `OneVsRestClassifier(SVC())` does. y is a vector of classes, or a dense or
    sparse multilabel indicator matrix of shape (n_samples, n_labels). Two classes need one SVM.

    Parameters
    ----------
    class_weight : dict or "balanced", default=None
        "balanced" balances each class or label against the rest. A dict, which needs a vector of
        classes, multiplies C for the samples of each class.
    @ C kernel degree gamma coef0 shrinking probability tol shared_cache_size verbose max_iter
    @ random_state n_jobs

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted, or the column indices of a multilabel y.
    multilabel_ : bool
        Whether y was an indicator matrix.
    @ support_ support_vectors_ output_dual_coef_ output_intercept_ output_coef_ output_n_iter_
    @ kkt_gap_ fit_status_ gamma_ n_parameters_

    Examples
    --------
    >>> from stackcade import OneVsRestSVC
    >>> X, Y = [[0, 0], [0, 1], [1, 0], [1, 1]], [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> OneVsRestSVC().fit(X, Y).predict([[0.9, 0.1]]).tolist()
    [[1, 0]]
    """

    class_weight: dict | str | None

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def decision_function(self, X: Any) -> Any:
        """Return scores of shape (n_samples, n_classes), or (n_samples,) for two classes."""
        return self._apply_prediction_method(self._compute_decision_scores, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = False
        return tags

    def _validate_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        y = y.toarray() if sp.issparse(y) and y.shape[-1] == 1 else y
        self.multilabel_, self._has_sparse_labels = is_multilabel(y), sp.issparse(y)
        is_dict = isinstance(self.class_weight, dict)
        if not self.multilabel_:
            return validate_training_set(
                self, X, y, sample_weight, use_libsvm_rules=True, apply_class_weight=is_dict
            )
        if is_dict:
            raise ValueError(
                f"class_weight must be None or 'balanced' for a multilabel y; "
                f"got {self.class_weight}."
            )
        Y = sp.csr_array(check_array(y, accept_sparse="csr", input_name="y"), dtype=np.float64)
        if len(invalid_values := np.setdiff1d(Y.data, [0, 1])):
            raise ValueError(f"A multilabel y must hold 0 and 1; got {invalid_values[0]:g}.")
        data = self._validate_with_target_matrix(X, Y, sample_weight)
        return replace(data, classes=np.arange(Y.shape[1]), class_weight=np.ones(Y.shape[1]))

    def _train_in_memory(self, data: TrainingSet, config: TrainingConfig) -> TrainingResult:
        (rows,), Y = data.partitions.items, data.original_partitions.items[0].y
        if not self.multilabel_:
            first_column = 1 if config.n_classes == 2 else 0
            identity = sp.eye_array(config.n_classes, format="csr")
            Y = identity[:, first_column:][np.searchsorted(data.classes, Y)]
        # As in `SVC`, "balanced" counts the rows of zero weight too.
        frequencies = Y.mean(axis=0) if self.class_weight == "balanced" else None
        rows = replace(rows, y=Y[rows.index])
        return train_labels(rows, config, frequencies, are_exclusive=not self.multilabel_)

    def _compute_decision_scores(self, X: Matrix) -> np.ndarray:
        return self.model_.map_decisions(
            X, lambda decisions, _: decisions[0] if len(decisions) == 1 else decisions.T
        )

    def _predict_labels(self, X: Matrix) -> Any:
        if not self.multilabel_:
            return super()._predict_labels(X)
        convert = sp.csr_array if self._has_sparse_labels else np.asarray
        return self.model_.map_decisions(
            X, lambda decisions, _: convert((decisions.T > 0).astype(int))
        )

    def _predict_class_indices(self, X: Matrix) -> np.ndarray:
        def select_classes(decisions: np.ndarray, _: slice) -> np.ndarray:
            return (decisions[0] > 0).astype(int) if len(decisions) == 1 else decisions.argmax(0)

        return self.model_.map_decisions(X, select_classes)

    def _predict_probabilities(self, X: Matrix) -> np.ndarray:
        """Return each label's probability, normalized to a sum of 1 unless y was multilabel."""
        if (sigmoids := self.model_.sigmoids) is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )

        def compute_probabilities(decisions: np.ndarray, _: slice) -> np.ndarray:
            logits = -(sigmoids[0] * decisions.T + sigmoids[1])
            if self.multilabel_:
                return expit(logits)
            return softmax(log_expit(logits * [-1, 1] if len(decisions) == 1 else logits), axis=1)

        return self.model_.map_decisions(X, compute_probabilities)


@expand_docstring_entries
class MultiOutputSVR(BaseSVMRegressor, MultiOutputSVM):
    """One `SVR` for each column of y, with shared kernel values and support vectors.

    It predicts what `MultiOutputRegressor(SVR())` does. All columns share C, `epsilon` and `tol`,
    which are in the units of y, so the columns should have similar scales.

    Parameters
    ----------
    @ kernel degree gamma coef0 tol C epsilon shrinking shared_cache_size verbose max_iter n_jobs

    Attributes
    ----------
    @ support_ support_vectors_ output_dual_coef_ output_intercept_ output_coef_ output_n_iter_
    @ kkt_gap_ fit_status_ gamma_ n_parameters_

    Examples
    --------
    >>> from stackcade import MultiOutputSVR
    >>> model = MultiOutputSVR(kernel="linear", epsilon=0).fit([[0], [2]], [[0, 1], [1, 3]])
    >>> model.predict([[1]]).round(3).tolist()
    [[0.5, 2.0]]
    """

    def __init__(
        self,
        *,
        kernel: str | Callable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = DEFAULT_CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _validate_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        y = y.toarray() if sp.issparse(y) else y
        Y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self._has_target_vector = Y.ndim == 1
        return self._validate_with_target_matrix(X, Y.reshape(len(Y), -1), sample_weight)

    def _train_in_memory(self, data: TrainingSet, config: TrainingConfig) -> TrainingResult:
        return train_targets(data.partitions.items[0], config)

    def _predict_values(self, X: Matrix) -> np.ndarray:
        values = self.model_.map_decisions(X, lambda decisions, _: decisions.T)
        return values[:, 0] if self._has_target_vector else values
