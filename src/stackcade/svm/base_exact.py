"""The base classes of estimators that fit one SVM and have scikit-learn's SVM attributes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags, assert_all_finite, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from stackcade.inputs.partitions import Matrix, stack_rows
from stackcade.inputs.validation import TrainingSet
from stackcade.parallel.scheduler import is_dask_collection
from stackcade.parallel.thread_pool import parallel_for, use_thread_pool
from stackcade.svm.backends import callable_kernel
from stackcade.svm.backends.callable_kernel import CallableKernelMatrix
from stackcade.svm.base import BaseSVM, BaseSVMClassifier
from stackcade.svm.distributed.training import train_distributed
from stackcade.svm.interop.sklearn_export import export_to_sklearn
from stackcade.svm.kernels import (
    BUILT_IN_KERNELS,
    PRECOMPUTED,
    PRECOMPUTED_KERNEL,
    KernelSpec,
    is_built_in,
    is_precomputed,
)
from stackcade.svm.solver.solver import exceeds_tol
from stackcade.svm.targets import transform_targets
from stackcade.svm.training import TrainingConfig, TrainingResult, train_model
from stackcade.utils.sklearn_compat import StrOptions


class SingleSVM(BaseSVM):
    """An estimator whose fitted state is one `SVMModel`, in `model_`."""

    def to_sklearn(self) -> Any:
        """Return the same fitted model as a plain estimator of `sklearn.svm`."""
        return export_to_sklearn(self)

    @property
    def support_vectors_(self) -> Matrix:
        return np.empty((0, 0)) if self.model_.kernel.is_precomputed else self.model_.vectors

    @property
    def n_support_(self) -> np.ndarray:
        return self.model_.n_support.astype(np.int32)

    @property
    def dual_coef_(self) -> Matrix:
        coef, vectors = self._sklearn_sign * self.model_.coef, self.support_vectors_
        return type(vectors)(coef) if sp.issparse(vectors) else coef

    @property
    def intercept_(self) -> np.ndarray:
        return self._sklearn_sign * self.model_.intercept

    @property
    def coef_(self) -> Matrix:
        if not self.model_.kernel.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel.")
        coef = self._sklearn_sign * self.model_.primal_weights
        # This is a copy, so writing to it would not change the model.
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    @property
    def n_parameters_(self) -> int:
        return self.model_.parameter_count

    @property
    def _sklearn_sign(self) -> int:
        """The factor from LIBSVM's sign to scikit-learn's, which is opposite for two classes."""
        return -1 if len(self.model_.n_support) == 2 else 1

    def _set_fitted_attributes(self, result: TrainingResult) -> None:
        self.model_ = result.model
        self.support_ = result.support.index
        self._record_kkt_gap(result.kkt_gap)

    def _estimate_flops_per_row(self) -> float:
        return self.model_.flops_per_row


class SingleClassifier(BaseSVMClassifier, SingleSVM):
    """A classifier that predicts by the one-vs-one vote of one `SVMModel`."""

    # Defaults for subclasses that do not have these parameters.
    decision_function_shape = "ovr"
    break_ties = False
    # Set for a model loaded from a LIBSVM file: indices into `classes_`, by priority in a tie.
    _tie_order: np.ndarray | None = None

    def predict(self, X: Any) -> Any:
        """Return class labels of shape (n_samples,). For a Dask collection, the result is lazy."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        return super().predict(X)

    def decision_function(self, X: Any) -> Any:
        """Return decision values of shape (n_samples, n_classes), or (n_samples,) for two classes.

        With `decision_function_shape="ovo"`, there is one column per pair of classes.
        """
        return self._apply_prediction_method(self._compute_decision_scores, X)

    def _compute_decision_scores(self, X: Matrix) -> np.ndarray:
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            return self.model_.compute_pairwise_decisions(X)
        return self.model_.compute_ovr_scores(X)

    def _predict_class_indices(self, X: Matrix) -> np.ndarray:
        if self.break_ties and len(self.classes_) > 2:
            return self.model_.compute_ovr_scores(X).argmax(axis=1)
        if (order := self._tie_order) is not None and len(order) > 2:
            return order[np.rint(self.model_.compute_ovr_scores(X))[:, order].argmax(axis=1)]
        return self.model_.predict_class_indices(X)


class ExactSVM(SingleSVM):
    """The base class of the drop-in replacements for `sklearn.svm`.

    It solves the full dual problem, in memory or sharded over Dask workers. In memory, it also
    accepts a precomputed or callable kernel.
    """

    distributed = False
    # The shard count for a Dask collection. None means one shard per worker.
    _n_shards: int | None = None
    # Whether a callable kernel may be evaluated on subsets of `_training_rows`.
    _is_kernel_pairwise = False
    _constraints: ClassVar[dict[str, list]] = BaseSVM._constraints | {
        "kernel": [StrOptions({*BUILT_IN_KERNELS, PRECOMPUTED}), callable]
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.sparse = not is_precomputed(self.kernel)
        return tags

    def _validate_and_fit(
        self, X: Any, y: Any, sample_weight: Any, kernel_matrix: Any = None
    ) -> None:
        if is_dask_collection(X) and not is_built_in(self.kernel):
            raise TypeError(
                "A precomputed or callable kernel needs X in memory, not a Dask collection. "
                "Use a built-in kernel, or call X.compute()."
            )
        for attribute in "_training_rows", "_is_kernel_pairwise", "_tie_order", "rounds_":
            self.__dict__.pop(attribute, None)
        if is_built_in(self.kernel):
            return super()._validate_and_fit(X, y, sample_weight)
        K = (
            self._build_callable_matrix(X)
            if callable(self.kernel)
            else self._validate_precomputed(X)
        )
        # Each row of the identity matrix is the indicator of one row of K.
        super()._validate_and_fit(sp.eye_array(len(K), format="csr"), y, sample_weight, K)
        if callable(self.kernel):
            self._training_rows, self.shape_fit_ = X, getattr(X, "shape", (len(K),))
            del self.n_features_in_
        else:
            validate_data(self, X, skip_check_array=True)  # Sets `feature_names_in_`.
        return None

    def _build_callable_matrix(self, X: Any) -> np.ndarray | CallableKernelMatrix:
        """Return the callable kernel's matrix on X: whole if it fits the cache, or else lazily."""
        self._is_kernel_pairwise = callable_kernel.is_pairwise(self.kernel, X)
        if not self._is_kernel_pairwise:
            return callable_kernel.evaluate_kernel(self.kernel, X, X)
        if 8 * callable_kernel.count_rows(X) ** 2 <= (cache_bytes := self.cache_size * 2**20):
            return callable_kernel.compute_symmetric_matrix(self.kernel, X)
        return CallableKernelMatrix(self.kernel, X, cache_bytes)

    def _validate_precomputed(self, X: Any) -> np.ndarray:
        """Return X as a finite, square kernel matrix."""
        if sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Call X.toarray().")
        K = check_array(X, input_name="X", **callable_kernel.KERNEL_MATRIX_VALIDATION_OPTIONS)

        def check_finite_rows(start: int, stop: int) -> None:
            assert_all_finite(K[start:stop], input_name="X")

        flops = 100 * K.size
        with use_thread_pool(self.n_jobs, flops):
            parallel_for(check_finite_rows, len(K), flops)
        if K.shape[0] != K.shape[1]:
            raise ValueError(f"A precomputed matrix must be a square matrix; got shape {K.shape}.")
        return K

    def _build_kernel(self, data: TrainingSet) -> KernelSpec:
        return super()._build_kernel(data) if is_built_in(self.kernel) else PRECOMPUTED_KERNEL

    def _fit_model(self, data: TrainingSet, config: TrainingConfig) -> None:
        if data.partitions.is_dask_backed:
            result, self.rounds_ = self._train_sharded(data, config)
        else:
            result = self._train_in_memory(data, config)
        self.n_iter_ = (
            result.iteration_counts if config.n_classes else int(result.iteration_counts[0])
        )
        self._set_fitted_attributes(result)
        index_dtype = np.int32 if data.original_row_count < 2**31 else np.int64
        self.support_ = self.support_.astype(index_dtype)
        self.shape_fit_ = data.original_row_count, data.n_features
        self.fit_status_ = int(exceeds_tol(result.kkt_gap, self.tol))

    def _train_in_memory(self, data: TrainingSet, config: TrainingConfig) -> TrainingResult:
        return train_model(data.partitions.items[0], config)

    def _train_sharded(
        self, data: TrainingSet, config: TrainingConfig
    ) -> tuple[TrainingResult, dict[str, np.ndarray]]:
        """Return the result and the per-round statistics of training on a Dask collection."""
        partitions, offset = transform_targets(
            data.partitions, config.formulation, config.kernel, config.options.tol
        )
        data = replace(data, partitions=partitions)
        result, rounds = train_distributed(data, config, self.n_jobs, self._n_shards)
        result.model.intercept[:] += offset
        return result, rounds

    def _apply_prediction_method(self, method: Callable, X: Any) -> Any:
        if not hasattr(self, "_training_rows"):
            return super()._apply_prediction_method(method, X)
        check_is_fitted(self)
        if not self._is_kernel_pairwise:
            K = callable_kernel.evaluate_kernel(self.kernel, X, self._training_rows)
            return self._call_with_thread_pool(method, K)
        blocks = callable_kernel.iter_support_blocks(
            self.kernel, X, self._training_rows, self.support_
        )
        return stack_rows([self._call_with_thread_pool(method, K) for K in blocks])
