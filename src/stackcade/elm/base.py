"""The base class of the seven ELM estimators: validation, initialization and training."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from numbers import Integral, Real
from operator import add
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from stackcade.elm import memory, precision
from stackcade.elm.activations import ACTIVATIONS
from stackcade.elm.calibration import (
    HeldOutScores,
    compute_leave_one_out_scores,
    fit_calibration_slopes,
)
from stackcade.elm.duplicates import merge_duplicate_rows
from stackcade.elm.incremental.decay import apply_exponential_decay
from stackcade.elm.initializers import (
    INITIALIZATION_SAMPLE_SIZE,
    DataDrivenInitializer,
    UniformInitializer,
    WeightInitializer,
)
from stackcade.elm.layers import HiddenLayer, RowTile
from stackcade.elm.linalg.ridge import GcvStatistics
from stackcade.elm.networks import ELMNetwork, NetworkShape
from stackcade.elm.prediction import compute_final_hidden_output, compute_final_output
from stackcade.elm.target_encoding import TargetEncoding, fit_target_encoding
from stackcade.elm.training import NetworkTrainer, train_with_early_stopping
from stackcade.inputs.partitions import Matrix, Partitions, Rows
from stackcade.inputs.validation import (
    POSITIVE_INTEGER_CONSTRAINT,
    TrainingSet,
    concatenate_sample_rows,
    create_rng,
    hash_to_unit_interval,
    predict_by_partition,
    validate_prediction_input,
    validate_training_set,
)
from stackcade.parallel.scheduler import is_dask_collection
from stackcade.parallel.thread_pool import use_thread_pool
from stackcade.stored import StoredEstimator
from stackcade.utils.callbacks import NULL_TASK, FitTask, report_fit
from stackcade.utils.sklearn_compat import Interval, StrOptions

# Calibration uses one row per `_CALIBRATION_SAMPLE_STRIDE`, but at least `_MIN_CALIBRATION_ROWS`.
_CALIBRATION_SAMPLE_STRIDE, _MIN_CALIBRATION_ROWS = 40, 256


@dataclass(frozen=True)
class ELMTrainingResult:
    """The result of one fit.

    `validation_errors` is None without early stopping, and `held_out_scores` without `probability`.
    """

    target_encoding: TargetEncoding
    network: ELMNetwork
    C: float
    gcv_statistics: GcvStatistics
    validation_errors: np.ndarray | None
    held_out_scores: HeldOutScores | None


class BaseELM(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredEstimator, CallbackSupportMixin
):
    """Base class of the ELMs. Subclasses set `_network_class`, and store their parameters."""

    _network_class: ClassVar[type[ELMNetwork]] = ELMNetwork
    _supports_dask: ClassVar[bool] = True
    _parameter_constraints: ClassVar[dict[str, list]] = {
        "n_hidden": POSITIVE_INTEGER_CONSTRAINT,
        "n_modules": POSITIVE_INTEGER_CONSTRAINT,
        "n_components": [*POSITIVE_INTEGER_CONSTRAINT, None],
        "autoencoder": ["boolean"],
        "C": [Interval(Real, 0, None, closed="neither"), None],
        "init": [StrOptions({"data", "uniform", "scaled"})],
        "activation": [StrOptions(set(ACTIVATIONS))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "probability": ["boolean"],
        "forgetting_factor": [Interval(Real, 0, 1, closed="right")],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": POSITIVE_INTEGER_CONSTRAINT,
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }

    n_hidden: int
    C: float | None
    init: str
    activation: str
    n_jobs: int | None
    random_state: Any
    verbose: bool
    # Defaults for the estimators that lack these parameters.
    n_modules = 1
    autoencoder = False
    probability = False
    forgetting_factor = 1.0
    early_stopping = False
    validation_fraction: float
    n_iter_no_change: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on X of shape (n_samples, n_features). A weight of 2 acts as a repeated row."""
        self._validate_params()
        self._check_dask_support(X)
        for attribute in (
            "network_",
            "validation_errors_",
            "slopes_",
            "_stream",
            "_declared_classes",
        ):
            self.__dict__.pop(attribute, None)
        with report_fit(self, X, y, self.n_modules) as task:
            with use_thread_pool(self.n_jobs, np.inf if is_dask_collection(X) else 0):
                data = validate_training_set(self, X, y, sample_weight)
            with use_thread_pool(self.n_jobs, len(data) * self._estimate_flops_per_row()):
                result = self._train_network(
                    data, create_rng(self.random_state), None, task, data.target_partitions
                )
                if result.held_out_scores is not None:
                    self.slopes_ = fit_calibration_slopes(result.held_out_scores)
            if result.validation_errors is not None:
                self.validation_errors_ = result.validation_errors
            return self._set_fitted_attributes(result.target_encoding, result.network, result.C)

    def transform(self, X: Any) -> Any:
        """Return the last module's H, of shape (n_samples, n_hidden); in float32 if X is."""
        check_is_fitted(self)
        return self._apply_to_partitions(
            partial(compute_final_hidden_output, self.network_, self.n_jobs), X
        )

    def hidden_output(self, X: Any) -> np.ndarray:
        """Return the first module's H, of shape (n_samples, n_hidden)."""
        check_is_fitted(self)
        return self.network_.compute_hidden_output(RowTile(validate_prediction_input(self, X)), 0).T

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.network_.B[-1])

    def _train_network(
        self,
        data: TrainingSet,
        rng: np.random.Generator,
        layer: HiddenLayer | None = None,
        task: FitTask = NULL_TASK,
        target_rows: Partitions | None = None,
    ) -> ELMTrainingResult:
        """Initialize a network, with `layer` if passed, and fit it. `self` is not modified.

        `target_rows` has the targets and weights of `data`, and saves one read of its features.
        """
        self._log_message(f"fitting {len(data):,} rows")
        data = apply_exponential_decay(data, self.forgetting_factor)
        N, L = len(data), self.n_hidden
        is_held_out = self._build_validation_selector(rng)
        rows, held_out = self._split_validation_rows(data, is_held_out)
        if target_rows is None or is_held_out or self.forgetting_factor != 1:
            target_rows = rows
        encoding = fit_target_encoding(self, data.classes, target_rows)
        rows = rows.map_partitions(encoding.encode_targets)
        shape = self._build_network_shape(encoding)

        if self.init == "data":
            gcv_statistics, sample = _compute_statistics_and_sample(
                rows, data.sample_partitions(INITIALIZATION_SAMPLE_SIZE, rng.spawn(1)[0])
            )
        else:
            gcv_statistics, sample = rows.sum_results(GcvStatistics.from_rows), None
        network, initializer, centring_rows = self._initialize_network(
            data, shape, sample, rng, layer
        )
        calibration_count = max(_MIN_CALIBRATION_ROWS, N // _CALIBRATION_SAMPLE_STRIDE)
        if self.C is None or self.probability:
            if sample is None:
                # Duplicates bias the calibration only if the nodes can memorize them.
                size = (
                    INITIALIZATION_SAMPLE_SIZE if self.C is None else max(calibration_count, 4 * L)
                )
                sample = data.sample_rows(min(size, INITIALIZATION_SAMPLE_SIZE), rng.spawn(1)[0])
            if is_held_out and not (is_validation := is_held_out(sample.index)).all():
                sample = sample[~is_validation]
            sample, observation_weight, independent_fraction = merge_duplicate_rows(
                sample, gcv_statistics.n_rows
            )
            gcv_statistics = replace(
                gcv_statistics, copied_weight=(1 - independent_fraction) * gcv_statistics.weight
            )

        use_float64 = precision.should_accumulate_in_float64(self.C, N, L, self.n_features_in_)
        trainer = NetworkTrainer(rows, gcv_statistics, self.C, centring_rows, use_float64)
        if self.autoencoder:
            trainer.fit_autoencoder_weights(
                network, network.get_module_widths(shape), initializer, data.is_sparse
            )
        modules = self._iter_reported_modules(trainer, network, encoding, task)
        errors = None
        scores = None
        if held_out is None:
            list(modules)
        else:
            held_out = held_out.map_partitions(encoding.encode_targets)
            errors = train_with_early_stopping(modules, network, held_out, L, self.n_iter_no_change)
        if self.probability and sample is not None:
            count = min(len(sample), calibration_count)
            indices = np.arange(count) * len(sample) // count
            calibration_rows = encoding.encode_targets(sample[indices]), observation_weight[indices]
            scores = compute_leave_one_out_scores(
                network, *calibration_rows, trainer.compute_leverage
            )
        if centring_rows is not None and precision.has_excessive_rounding_error(
            network, centring_rows
        ):
            network.cast_weights(np.float64, data.is_sparse)
        assert trainer.C is not None
        return ELMTrainingResult(encoding, network, trainer.C, gcv_statistics, errors, scores)

    def _set_fitted_attributes(
        self, encoding: TargetEncoding, network: ELMNetwork, C: float
    ) -> Self:
        self.coding_, self.network_, self.C_, self.n_modules_ = encoding, network, C, len(network.B)
        self.n_parameters_ = network.parameter_count + encoding.parameter_count
        return self

    def _build_network_shape(self, encoding: TargetEncoding) -> NetworkShape:
        return NetworkShape(self.n_hidden, self.n_modules, 0, encoding.n_outputs)

    def _estimate_flops_per_row(self) -> float:
        return self.n_hidden * (self.n_hidden + 2 * self.n_features_in_)

    def _choose_preactivation_std(self) -> float:
        """Return the standard deviation of η for `init="data"`."""
        std = self._network_class.preactivation_std
        if self.n_features_in_ > self.n_hidden:
            std /= 2  # If L < d, nearly linear nodes lose less information about X.
        if self.activation in {"tanh", "sine"}:
            std /= 2  # These functions traverse their range twice as fast as the sigmoid.
        return std

    def _log_message(self, message: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {message}", flush=True)

    def _iter_reported_modules(
        self, trainer: NetworkTrainer, network: ELMNetwork, encoding: TargetEncoding, task: FitTask
    ) -> Iterator[int]:
        """Fit each module as a subtask of `task` and yield its index, until a callback stops it."""

        def build_attributes() -> dict[str, Any]:
            snapshot = replace(network, links=network.links.copy(), B=network.B.copy())
            snapshot.truncate_modules(len(snapshot.B))
            assert trainer.C is not None
            return copy.copy(self)._set_fitted_attributes(encoding, snapshot, trainer.C).__dict__

        modules = trainer.fit_modules(network, self.n_hidden)
        for _ in range(len(network.links) + 1):
            module_task = task.begin_subtask("module")
            k = next(modules)
            self._log_message(f"module {k + 1} of {self.n_modules} done")
            should_stop = module_task.end_task(build_attributes)
            yield k
            if should_stop:
                network.truncate_modules(k + 1)
                return

    def _check_dask_support(self, X: Any) -> None:
        if is_dask_collection(X) and not self._supports_dask:
            raise TypeError(
                f"{type(self).__name__} does not take Dask collections. Call X.compute() first, "
                "or use an ELM or FDSN estimator."
            )

    def _build_validation_selector(self, rng: np.random.Generator) -> Callable | None:
        """Return a function from row indices to a validation mask; None without early stopping."""
        if not self.early_stopping:
            return None
        return partial(
            _is_validation_row, self.validation_fraction, int(rng.spawn(1)[0].integers(2**62))
        )

    def _split_validation_rows(
        self, data: TrainingSet, is_held_out: Callable | None
    ) -> tuple[Partitions, Partitions | None]:
        """Return the training rows, and the validation rows or None."""
        if is_held_out is None:
            return data.partitions, None
        rows, held_out = (
            data.partitions.map_partitions(partial(_select_split_rows, is_held_out, is_validation))
            for is_validation in (0, 1)
        )
        if not rows.sum_results(len) or not held_out.sum_results(len):
            raise ValueError(
                f"{len(data)} rows are too few to hold out validation_fraction="
                f"{self.validation_fraction}; set early_stopping=False."
            )
        return rows, held_out

    def _initialize_network(
        self,
        data: TrainingSet,
        shape: NetworkShape,
        sample: Rows | None,
        rng: np.random.Generator,
        layer: HiddenLayer | None,
    ) -> tuple[ELMNetwork, WeightInitializer, Matrix]:
        """Return a network in the required dtype, its initializer, and its centring rows.

        The centring rows are None in float64.
        """
        N, L, d = len(data), self.n_hidden, self.n_features_in_
        use_float32 = not (
            precision.is_small_problem(N, L) or precision.is_weakly_regularized(self.C, N, L)
        )
        X = None if sample is None else sample.X
        width = memory.count_weights_per_node(d, None if self.autoencoder else X)
        node_count = sum(self._network_class.get_module_widths(shape))
        memory.check_fit_memory(shape, node_count, width, N, data.partitions.is_dask_backed)
        initializer: WeightInitializer
        if X is not None:
            initializer = DataDrivenInitializer(rng, X, self._choose_preactivation_std())
        else:
            initializer = UniformInitializer(rng, d, 1 / np.sqrt(d) if self.init == "scaled" else 1)
            X = (
                data.sample_feature_rows(precision.CENTRING_ROW_COUNT, rng.spawn(1)[0])
                if use_float32
                else None
            )
        network = self._network_class.from_initializer(initializer, shape, self.activation)
        network.layer = layer or network.layer
        if self.init == "data" and self.activation == "sine":
            # A sine never saturates, so the full feedback would wrap η around many times.
            network.links = [link / 4 for link in network.links]
        if use_float32 and X is not None:
            X = precision.select_centring_rows(X)
            use_float32 = precision.can_use_float32(network.layer[:L], X)
        network.cast_weights(np.float32 if use_float32 else np.float64, data.is_sparse)
        return network, initializer, X if use_float32 else None

    def _predict_outputs(self, X: Any, postprocess: Callable[[np.ndarray], np.ndarray]) -> Any:
        """Apply `postprocess` to the last module's T̂, of shape (n_samples, m)."""
        return self._apply_to_partitions(
            partial(compute_final_output, self.network_, postprocess, self.n_jobs), X
        )

    def _apply_to_partitions(self, function: Callable[[Matrix], np.ndarray], X: Any) -> Any:
        self._check_dask_support(X)
        return predict_by_partition(self, function, X)


def _compute_statistics_and_sample(
    rows: Partitions, sampled: Partitions
) -> tuple[GcvStatistics, Rows]:
    """Compute the statistics of `rows` and gather `sampled` in one pass over the Dask input."""
    pairs = rows.map_partitions(GcvStatistics.from_rows).gather_pairs(sampled)
    statistics, samples = zip(*pairs, strict=True)
    return reduce(add, statistics), concatenate_sample_rows(samples)


def _is_validation_row(fraction: float, salt: int, index: np.ndarray) -> np.ndarray:
    return hash_to_unit_interval(index, salt) < fraction


def _select_split_rows(is_held_out: Callable, is_validation: int, rows: Rows) -> Rows:
    return rows[is_held_out(rows.index) == is_validation]
