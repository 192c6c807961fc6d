"""The base classes of all SVM estimators: input validation, resolution of γ, and prediction."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from stackcade.inputs.mixins import DaskClassifierMixin, DaskRegressorMixin
from stackcade.inputs.partitions import Matrix, Rows
from stackcade.inputs.validation import (
    POSITIVE_INTEGER_CONSTRAINT,
    TrainingSet,
    create_rng,
    predict_by_partition,
    validate_training_set,
)
from stackcade.parallel.scheduler import is_dask_collection, release_futures_on_exit
from stackcade.parallel.thread_pool import parallel_map, use_thread_pool
from stackcade.stored import StoredEstimator
from stackcade.svm.formulations import CClassification, EpsilonRegression, Formulation
from stackcade.svm.kernels import BUILT_IN_KERNELS, KernelSpec, Metric, requires_non_negative_input
from stackcade.svm.solver.interfaces import SolverOptions
from stackcade.svm.solver.solver import exceeds_tol
from stackcade.svm.training import TrainingConfig
from stackcade.utils.arrays import sum_duplicate_entries
from stackcade.utils.callbacks import exclude_callbacks
from stackcade.utils.progress import report_fit_progress
from stackcade.utils.sklearn_compat import Hidden, Interval, StrOptions, has_callbacks

DEFAULT_CACHE_SIZE = 1000

_POSITIVE_REAL_CONSTRAINT = [Interval(Real, 0, None, closed="neither")]
_ENTRIES_PER_CHUNK = 2**18


class BaseSVM(StoredEstimator, CallbackSupportMixin):
    """The base class of all SVM estimators.

    A subclass stores its parameters, and implements `_build_formulation`, `_fit_model` and
    `_estimate_flops_per_row`.
    """

    # Whether `fit` runs as a task graph even when X is in memory.
    distributed: ClassVar[bool] = True
    _uses_class_weight: ClassVar[bool] = True
    # Constraints on the parameters of all SVMs. Each subclass selects those of its constructor.
    _constraints: ClassVar[dict[str, list]] = {
        "C": [Interval(Real, 0, None, closed="right")],
        "nu": [Interval(Real, 0, 1, closed="right")],
        "quantile": [Interval(Real, 0, 1, closed="neither")],
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "kernel": [StrOptions(set(BUILT_IN_KERNELS))],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "tol": _POSITIVE_REAL_CONSTRAINT,
        "cache_size": _POSITIVE_REAL_CONSTRAINT,
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
        "cell_size": POSITIVE_INTEGER_CONSTRAINT,
        "overlap": [Interval(Real, 0, 3, closed="both")],
        "n_nodes": POSITIVE_INTEGER_CONSTRAINT,
        "max_passes": [*POSITIVE_INTEGER_CONSTRAINT, None],
        "block_size": POSITIVE_INTEGER_CONSTRAINT,
        "vote_threshold": [Interval(Real, 0, 1, closed="both")],
        "n_neighbors": POSITIVE_INTEGER_CONSTRAINT,
        "solver": [StrOptions({"smo", "libsvm"})],
    }

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    cache_size: float
    verbose: bool
    n_jobs: int | None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_parameter_constraints" not in vars(cls) and cls.__module__.startswith("stackcade."):
            cls._parameter_constraints = {
                name: cls._constraints[name] for name in cls._get_param_names()
            }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to X of shape (n_samples, n_features) and y of shape (n_samples,).

        `sample_weight`, of shape (n_samples,), multiplies C for each sample.
        """
        self._validate_params()
        # If a refit fails, the estimator must be unfitted, and not a mix of two models.
        for attribute in "gamma_", "classes_":
            self.__dict__.pop(attribute, None)
        with report_fit_progress(self, X, y), release_futures_on_exit():
            self._validate_and_fit(X, y, sample_weight)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "gamma_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = requires_non_negative_input(self.kernel)
        return tags

    def _build_formulation(self) -> Formulation:
        raise NotImplementedError

    def _fit_model(self, data: TrainingSet, config: TrainingConfig) -> None:
        """Train on validated `data`, and set the fitted attributes that hold the model."""
        raise NotImplementedError

    def _estimate_flops_per_row(self) -> float:
        """Return the cost of predicting one row, which determines the thread count."""
        raise NotImplementedError

    def _generate_calibration_seed(self) -> int | None:
        """Return the seed of the calibration folds, or None to fit no probabilities."""
        return None

    def _validate_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        """Validate the inputs, and compute the statistics of a Dask collection in the same pass."""
        return validate_training_set(
            self,
            X,
            y,
            sample_weight,
            use_libsvm_rules=True,
            apply_class_weight=self._uses_class_weight,
            compute_statistics=self._get_statistics_function() if is_dask_collection(X) else None,
        )

    def _validate_and_fit(
        self, X: Any, y: Any, sample_weight: Any, kernel_matrix: Any = None
    ) -> None:
        """Validate the inputs and call `_fit_model`. See `TrainingConfig` for `kernel_matrix`."""
        with use_thread_pool(self.n_jobs, np.inf if is_dask_collection(X) else 0):
            data = self._validate_training_set(X, y, sample_weight)
        n_classes = len(data.classes) if is_classifier(self) else 0
        if n_classes == 1:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        flops = np.inf if is_dask_collection(X) else len(data) ** 2 * (10 + self.n_features_in_)
        with use_thread_pool(self.n_jobs, flops):
            kernel = self._build_kernel(data)
            options = SolverOptions(
                tol=float(self.tol),
                cache_size=float(self.cache_size),
                verbose=bool(self.verbose),
                max_iter=int(getattr(self, "max_iter", -1)),
                shrinking=bool(getattr(self, "shrinking", True)),
            )
            seed = self._generate_calibration_seed()
            formulation = self._build_formulation()
            config = TrainingConfig(kernel, formulation, n_classes, options, seed, kernel_matrix)
            self._fit_model(data, config)
        if n_classes:
            self.classes_, self.class_weight_ = data.classes, data.class_weight
        self.gamma_ = kernel.gamma

    def _apply_prediction_method(self, method: Callable, X: Any) -> Any:
        """Validate X and return `method(X)`, lazily and per partition for a Dask collection."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if has_callbacks(self) and is_dask_collection(X):
            # The workers receive the estimator, but must not receive its callbacks.
            estimator = exclude_callbacks(self)
            return estimator._apply_prediction_method(getattr(estimator, method.__name__), X)
        sharded_predictor = self._build_sharded_predictor(method) if is_dask_collection(X) else None
        return predict_by_partition(
            self, partial(self._call_with_thread_pool, method), X, sharded_predictor
        )

    def _build_sharded_predictor(self, method: Callable | None = None) -> Callable | None:
        """Return `predict_with_model_shards` bound to `method`, by default that of `predict`.

        Return None if the model is small enough to send to each worker.
        """
        return None

    def _call_with_thread_pool(self, method: Callable, X: Matrix) -> Any:
        with use_thread_pool(self.n_jobs, X.shape[0] * self._estimate_flops_per_row()):
            return method(X)

    def _build_kernel(self, data: TrainingSet) -> KernelSpec:
        kernel = KernelSpec(self.kernel, 1.0, int(self.degree), float(self.coef0))
        return replace(kernel, gamma=self._resolve_gamma(data, kernel.metric))

    def _get_statistics_function(self) -> Callable[[Rows], Any]:
        """Return the function that checks a partition, and computes its moments if γ needs them."""
        return _compute_chunk_moments if self.gamma == "scale" else _check_finite

    def _resolve_gamma(self, data: TrainingSet, metric: Metric) -> float:
        """Return γ as a number. As in scikit-learn, "scale" ignores the sample weights.

        Under "scale", multiplying X by a constant does not change the values of any kernel.
        """
        statistics = (
            data.partition_statistics
            if data.original_partitions.is_dask_backed
            else data.original_partitions.gather_results(self._get_statistics_function())
        )
        if self.gamma != "scale":
            return 1 / self.n_features_in_ if self.gamma == "auto" else float(self.gamma)
        counts, means, variances = np.concatenate(statistics).T
        sum_of_squares = counts @ (variances + (means - counts @ means / counts.sum()) ** 2)
        if not np.isfinite(sum_of_squares):
            raise ValueError("gamma='scale' is undefined: the variance of X overflows. Scale X.")
        if not sum_of_squares:
            return 1.0
        total = sum_of_squares
        if metric is Metric.MANHATTAN_DISTANCE:
            total = counts.sum() * np.sqrt(sum_of_squares / counts.sum())
        elif metric is Metric.CHI2_DISTANCE:
            total = counts @ np.abs(means) or 1.0  # The kernel itself rejects negative values.
        return float(counts.sum() / (total * self.n_features_in_))

    def _record_kkt_gap(self, kkt_gap: float) -> None:
        """Set `kkt_gap_`, and warn if it exceeds `tol`."""
        self.kkt_gap_ = kkt_gap
        if exceeds_tol(kkt_gap, self.tol):
            warnings.warn(
                f"Solver terminated early, with a KKT gap of {kkt_gap:.3g}, above "
                f"tol={self.tol:g}. Scale X, lower C, or raise tol or max_iter.",
                ConvergenceWarning,
                stacklevel=5,
            )


class BaseSVMClassifier(DaskClassifierMixin, BaseSVM):
    """The base class of SVM classifiers. A subclass implements `_predict_class_indices`."""

    C: float
    random_state: Any

    def predict(self, X: Any) -> Any:
        """Return class labels of shape (n_samples,). For a Dask collection, the result is lazy."""
        return self._apply_prediction_method(self._predict_labels, X)

    def _build_formulation(self) -> Formulation:
        return CClassification(float(self.C))

    def _predict_class_indices(self, X: Matrix) -> np.ndarray:
        """Return the index in `classes_` of each row's predicted class."""
        raise NotImplementedError

    def _predict_labels(self, X: Matrix) -> np.ndarray:
        return self.classes_[self._predict_class_indices(X)]


def _is_probability_enabled(classifier: ProbabilisticClassifier) -> bool:
    return bool(classifier.probability) and classifier.probability != "deprecated"


def _has_probabilities(classifier: ProbabilisticClassifier) -> bool:
    if not _is_probability_enabled(classifier):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class ProbabilisticClassifier(BaseSVMClassifier):
    """A classifier with the parameter `probability`, and a `_predict_probabilities` method."""

    probability: bool | str

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """Return class probabilities of shape (n_samples, n_classes). Requires `probability=True`.

        As in scikit-learn, they are calibrated to the unweighted class frequencies of the training
        set. The most probable class can therefore differ from the result of `predict`. With
        `class_weight="balanced"`, it does for nearly all samples predicted to be in a rare class.
        """
        return self._apply_prediction_method(self._predict_probabilities, X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        """Return the natural logarithm of `predict_proba(X)`."""
        return np.log(self.predict_proba(X))

    def _predict_probabilities(self, X: Matrix) -> np.ndarray:
        raise NotImplementedError

    def _generate_calibration_seed(self) -> int | None:
        if not _is_probability_enabled(self):
            return None
        return int(create_rng(self.random_state).integers(2**62))


class BaseSVMRegressor(DaskRegressorMixin, BaseSVM):
    """The base class of SVM regressors. A subclass implements `_predict_values`."""

    C: float
    epsilon: float

    def predict(self, X: Any) -> Any:
        """Return predictions of shape (n_samples,). For a Dask collection, the result is lazy."""
        return self._apply_prediction_method(self._predict_values, X)

    def _build_formulation(self) -> Formulation:
        return EpsilonRegression(float(self.C), float(self.epsilon))

    def _predict_values(self, X: Matrix) -> np.ndarray:
        raise NotImplementedError


def _check_finite(rows: Rows) -> None:
    assert_all_finite(rows.X, input_name="X")


def _compute_chunk_moments(rows: Rows) -> np.ndarray:
    """Return the count, mean and variance of each chunk of X's entries, of shape (n_chunks, 3).

    Chunking avoids a float64 copy of all of X. A sparse matrix's implicit zeros form one chunk.
    """
    X, moments = rows.X, []
    if sp.issparse(X):
        X = sum_duplicate_entries(X)
        moments.append((X.shape[0] * X.shape[1] - X.nnz, 0.0, 0.0))
        X = X.data[:, None]
    chunk_rows = 1 + _ENTRIES_PER_CHUNK // X.shape[1]

    def compute_moments(start: int) -> tuple[int, float, float]:
        chunk = X[start : start + chunk_rows].astype(np.float64).ravel("K")
        assert_all_finite(chunk, input_name="X")
        mean = chunk.mean()
        chunk -= mean
        return len(chunk), mean, chunk @ chunk / len(chunk)

    return np.reshape(
        [*moments, *parallel_map(compute_moments, range(0, len(X), chunk_rows))], (-1, 3)
    )
