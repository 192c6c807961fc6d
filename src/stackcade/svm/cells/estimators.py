"""Estimators with one SVM per Voronoi cell of the input space."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted

from stackcade.inputs.partitions import Matrix, Rows, split_indices_by_group
from stackcade.inputs.sharded_prediction import predict_with_model_shards
from stackcade.inputs.validation import (
    TrainingSet,
    concatenate_sample_rows,
    create_rng,
    store_parameters,
    validate_training_set,
)
from stackcade.parallel.scheduler import (
    compute_tasks_incrementally,
    create_task,
    get_worker_memory_limit,
    is_dask_collection,
)
from stackcade.svm.base import (
    DEFAULT_CACHE_SIZE,
    BaseSVM,
    BaseSVMRegressor,
    ProbabilisticClassifier,
)
from stackcade.svm.cells.partitioning import (
    SAMPLE_ROWS_PER_CELL,
    CellEnsemble,
    CellTrainer,
    CellTrainingResult,
    VoronoiPartition,
    estimate_model_bytes,
    find_rare_classes,
)
from stackcade.svm.docstrings import expand_docstring_entries
from stackcade.svm.model import SVMModel
from stackcade.svm.training import TrainingConfig
from stackcade.utils.callbacks import exclude_callbacks
from stackcade.utils.progress import allocate_progress

# A model larger than the first fraction of a worker's memory is sent in shards of the second.
_MAX_UNSHARDED_MEMORY_FRACTION, _MODEL_SHARD_MEMORY_FRACTION = 1 / 12, 1 / 48
# Many cells are shuffled in buckets, each of at most this fraction of a worker's memory.
_MAX_CELLS_PER_BUCKET, _MIN_BUCKET_COUNT, _BUCKET_MEMORY_FRACTION = 16, 32, 1 / 32


@dataclass(frozen=True)
class _SampledTrainingSet(TrainingSet):
    sample: Matrix  # The rows for k-means.
    seed: int  # For the cells that are split or subsampled.
    rng: np.random.Generator  # For the initial centres.


class CellSVM(BaseSVM):
    """The base class of `CellSVC` and `CellSVR`, whose fitted `cells_` is a `CellEnsemble`."""

    cell_size: int
    overlap: float
    random_state: Any

    @property
    def n_cells_(self) -> int:
        return len(self.cells_.get_leaf_models())

    @property
    def n_parameters_(self) -> int:
        return sum(
            leaf.parameter_count + self.n_features_in_ for leaf in self.cells_.get_leaf_models()
        )

    def _validate_training_set(self, X: Any, y: Any, sample_weight: Any) -> _SampledTrainingSet:
        """Validate the inputs, and draw the sample for k-means.

        The sample's indices depend on the row count, so the first pass reads only the targets. The
        second takes the sample, and computes the statistics of a Dask collection.
        """
        data = validate_training_set(self, X, y, sample_weight, use_libsvm_rules=True)
        rng = create_rng(self.random_state)
        seed, cell_count = int(rng.integers(2**62)), -(-len(data) // self.cell_size)
        compute_statistics = self._get_statistics_function() if is_dask_collection(X) else len
        statistics, samples = zip(
            *data.original_partitions.map_partitions(compute_statistics).gather_pairs(
                data.sample_partitions(SAMPLE_ROWS_PER_CELL * cell_count, rng)
            ),
            strict=True,
        )
        fields: dict[str, Any] = vars(data) | {"partition_statistics": statistics}
        sample = concatenate_sample_rows(samples).X
        return _SampledTrainingSet(**fields, sample=sample, seed=seed, rng=rng)

    def _fit_model(self, data: TrainingSet, config: TrainingConfig) -> None:
        assert isinstance(data, _SampledTrainingSet)
        rare_classes = find_rare_classes(data.class_sizes)
        trainer = CellTrainer(config, self.cell_size, self.overlap, data.seed, rare_classes)
        cell_count = trainer.count_cells(len(data))
        voronoi = VoronoiPartition.from_kmeans(data.sample, cell_count, self.overlap, data.rng)
        cell_bytes = (1 + self.overlap) * data.nbytes / len(voronoi)
        cells_in_memory = max(1, _BUCKET_MEMORY_FRACTION * get_worker_memory_limit() / cell_bytes)
        cells_per_bucket = int(
            min(_MAX_CELLS_PER_BUCKET, 1 + len(voronoi) // _MIN_BUCKET_COUNT, cells_in_memory)
        )
        assign_cells = partial(voronoi.assign_training_cells, rare_classes)
        cells = data.partitions.shuffle_into_groups(
            assign_cells, len(voronoi), groups_per_bucket=cells_per_bucket
        )
        fit_cell = partial(_fit_cell, trainer, 1 / len(cells))
        results = compute_tasks_incrementally([create_task(fit_cell, cell) for cell in cells])
        self.cells_ = CellEnsemble(voronoi, [result.model for result in results])
        self._record_kkt_gap(max(result.kkt_gap for result in results))

    def _estimate_flops_per_row(self) -> float:
        return self.cell_size * (10 + self.n_features_in_)

    def _build_sharded_predictor(self, method: Callable | None = None) -> Callable | None:
        """Split a large model into shards: copies of this estimator with subsets of its cells.

        Each row is routed to the shard of its nearest cell, which is also its nearest there.
        """
        check_is_fitted(self)
        model_bytes = np.array([estimate_model_bytes(model) for model in self.cells_.models])
        memory_limit = get_worker_memory_limit()
        if model_bytes.sum() <= _MAX_UNSHARDED_MEMORY_FRACTION * memory_limit:
            return None
        shard_bytes = _MODEL_SHARD_MEMORY_FRACTION * memory_limit
        _, shard_by_cell = np.unique(np.cumsum(model_bytes) // shard_bytes, return_inverse=True)
        default_name = "_predict_labels" if is_classifier(self) else "_predict_values"
        method_name = method.__name__ if method else default_name
        attributes = vars(exclude_callbacks(self))

        def build_shard_predictor(cell_indices: np.ndarray) -> Callable:
            shard: Any = object.__new__(type(self))
            vars(shard).update(attributes, cells_=self.cells_.select_cells(cell_indices))
            return partial(shard._call_with_thread_pool, getattr(shard, method_name))

        cells_by_shard = split_indices_by_group(
            np.arange(len(model_bytes)), shard_by_cell, shard_by_cell[-1] + 1
        )
        find_shards = partial(_find_model_shard_indices, self.cells_.regions, shard_by_cell)
        predictors = map(build_shard_predictor, cells_by_shard)
        return partial(predict_with_model_shards, find_shards, predictors)


def _fit_cell(trainer: CellTrainer, progress_share: float, rows: Rows) -> CellTrainingResult:
    with allocate_progress(progress_share):
        return trainer.fit_cell(rows)


def _find_model_shard_indices(
    voronoi: VoronoiPartition, shard_by_cell: np.ndarray, X: Matrix
) -> np.ndarray:
    assert_all_finite(X, input_name="X")
    return shard_by_cell[voronoi.find_nearest_cells(X)]


@expand_docstring_entries
class CellSVC(ProbabilisticClassifier, CellSVM):
    """Support vector classification with one local SVM per k-means cell.

    The accuracy is close to that of `SVC`, and the training time is nearly linear in the number of
    samples. k-means partitions the input space into cells. Each cell's SVM is trained on the
    samples in the cell and just outside its boundary, and predicts the samples in the cell. The
    cells are tasks on the active Dask client, or on local threads if there is none. With at most
    `cell_size` samples, the model is that of `SVC`. γ and the class weights are computed from all
    samples.

    Parameters
    ----------
    @ C built_in_kernel degree gamma coef0 cell_size overlap probability tol cache_size class_weight
    @ verbose n_jobs
    random_state : int, RandomState or None, default=None
        Controls the k-means initialization, and the cross-validation folds for `probability`.

    Attributes
    ----------
    @ classes_ class_weight_ n_cells_ gamma_ n_parameters_
    kkt_gap_ : float
        Maximum KKT gap of any cell, over that cell's training samples.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from stackcade import CellSVC
    >>> CellSVC(cell_size=50, random_state=0).fit(*load_iris(return_X_y=True)).n_cells_
    3
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        cell_size: int = 5000,
        overlap: float = 0.5,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def decision_function(self, X: Any) -> Any:
        """Return each sample's decision values from its cell's SVM, in `SVC`'s default shape."""
        return self._apply_prediction_method(self._compute_decision_scores, X)

    def _predict_class_indices(self, X: Matrix) -> np.ndarray:
        return self.cells_.apply_cell_models(SVMModel.predict_class_indices, X)

    def _compute_decision_scores(self, X: Matrix) -> np.ndarray:
        return self.cells_.apply_cell_models(SVMModel.compute_ovr_scores, X)

    def _predict_probabilities(self, X: Matrix) -> np.ndarray:
        return self.cells_.apply_cell_models(SVMModel.compute_probabilities, X)


@expand_docstring_entries
class CellSVR(BaseSVMRegressor, CellSVM):
    """Support vector regression with one local SVM per k-means cell.

    The regression counterpart of `CellSVC`. Predictions can be discontinuous at cell boundaries.
    With at most `cell_size` samples, the model is that of `SVR`.

    Parameters
    ----------
    @ C epsilon built_in_kernel degree gamma coef0 cell_size overlap tol cache_size verbose n_jobs
    random_state : int, RandomState or None, default=None
        Controls the k-means initialization.

    Attributes
    ----------
    @ n_cells_ gamma_ n_parameters_
    kkt_gap_ : float
        Maximum KKT gap of any cell, over that cell's training samples.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from stackcade import CellSVR
    >>> CellSVR(cell_size=250, random_state=0).fit(*load_diabetes(return_X_y=True)).n_cells_
    2
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        cell_size: int = 5000,
        overlap: float = 0.5,
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        verbose: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _predict_values(self, X: Matrix) -> np.ndarray:
        return self.cells_.apply_cell_models(SVMModel.compute_values, X)
