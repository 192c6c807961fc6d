"""Partitioning the input space into overlapping k-means cells, and fitting an SVM in each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite

from stackcade.inputs.nearest_neighbors import BruteForceIndex
from stackcade.inputs.partitions import Matrix, Rows, split_indices_by_group
from stackcade.parallel.thread_pool import parallel_map
from stackcade.stored import register_component
from stackcade.svm.model import SVMModel
from stackcade.svm.training import TrainingConfig, train_model
from stackcade.utils.progress import allocate_progress

SAMPLE_ROWS_PER_CELL = 100
_LLOYD_ITERATION_COUNT = 8
# A row is an outlier if its squared distance to its centre is this many times the upper quartile.
_OUTLIER_DISTANCE_FACTOR = 1e3
# The maximum number of neighbouring cells in whose training sets a row is also included.
_MAX_NEIGHBOR_CELLS = 3
# A class is rare if it has less than this fraction of the largest class's rows. A cell needs such
# rows from further away, so their overlap margin is multiplied by this factor.
_RARE_CLASS_FRACTION, _RARE_CLASS_MARGIN_FACTOR = 0.1, 3
# A cell with this many times its intended rows is partitioned recursively, up to this depth.
_MAX_CELL_SIZE_FACTOR, _MAX_DEPTH = 3, 4


@register_component("regions")
@dataclass(frozen=True)
class VoronoiPartition:
    """The Voronoi cells of `centres`, which overlap for training.

    `reach` is the overlap margin. A row is in the training set of its nearest cell, and of those
    whose centre's squared distance exceeds the nearest one's by less than `reach`.
    """

    centres: Matrix
    reach: float = 0.0

    @classmethod
    def from_kmeans(
        cls, sample: Matrix, cell_count: int, overlap: float, rng: np.random.Generator
    ) -> VoronoiPartition:
        """Run k-means on `sample`, and set `reach` to give a row `overlap` extra cells on average.

        Initializing with random rows places the centres in dense regions, whereas k-means++ would
        favor outliers.
        """
        row_count = sample.shape[0]
        voronoi = cls(sample[rng.choice(row_count, min(cell_count, row_count), replace=False)])
        if cell_count == 1:
            return voronoi
        for _ in range(_LLOYD_ITERATION_COUNT):
            voronoi = cls(voronoi._compute_robust_centroids(sample))
        voronoi = cls(voronoi.centres[np.unique(voronoi.find_nearest_cells(sample))])
        distances = np.sort(voronoi._find_neighboring_cells(sample)[1][:, 1:], axis=None)
        rank = min(int(overlap * row_count), len(distances) - 1)
        return replace(voronoi, reach=float(distances[rank]) if rank > 0 else 0.0)

    def __len__(self) -> int:
        return self.centres.shape[0]

    def find_nearest_cells(self, X: Matrix) -> np.ndarray:
        """Return the index of each row's nearest centre."""
        if len(self) == 1:
            return np.zeros(X.shape[0], np.intp)
        return self._centre_index.find_nearest_neighbors(X, 1)[0][:, 0]

    def assign_training_cells(
        self, rare_classes: np.ndarray, rows: Rows
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the row index and the cell index of each pair in which the row trains the cell."""
        if not len(rows) or len(self) == 1:
            return np.arange(len(rows)), np.zeros(len(rows), np.intp)
        cells, extra_distances = self._find_neighboring_cells(rows.X)
        extra_distances[:, 0] = -np.inf  # The nearest cell is included even if the margin is 0.
        margins = self.reach * np.where(np.isin(rows.y, rare_classes), _RARE_CLASS_MARGIN_FACTOR, 1)
        row_indices, ranks = np.nonzero(extra_distances < margins[:, None])
        return row_indices, cells[row_indices, ranks]

    @cached_property
    def _centre_index(self) -> BruteForceIndex:
        return BruteForceIndex(self.centres)

    def _find_neighboring_cells(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's nearest cells, and their squared distances minus the smallest."""
        neighbor_count = min(1 + _MAX_NEIGHBOR_CELLS, len(self))
        cells, distances = self._centre_index.find_nearest_neighbors(X, neighbor_count)
        return cells, distances - distances[:, :1]

    def _compute_robust_centroids(self, X: Matrix) -> Matrix:
        """Return the mean of each nonempty cell's rows, excluding outliers that would shift it."""
        cells, distances = map(np.ravel, self._centre_index.find_nearest_neighbors(X, 1))
        nonzero_distances = distances[distances > 0]
        if len(nonzero_distances):
            is_outlier = distances > _OUTLIER_DISTANCE_FACTOR * np.quantile(nonzero_distances, 0.75)
            inliers = np.flatnonzero(~is_outlier)
            X, cells = X[inliers], cells[inliers]
        _, first_rows, cell_indices, cell_sizes = np.unique_all(cells)
        weights = 1 / cell_sizes[cell_indices]
        averaging_matrix = sp.csr_array((weights, (cell_indices, np.arange(len(cell_indices)))))
        # Averaging differences from the cell's first row keeps a large common value exact.
        return X[first_rows] + averaging_matrix @ (X - X[first_rows[cell_indices]])


@register_component("cells")
@dataclass(frozen=True)
class CellEnsemble:
    """One model per cell of `regions`: an SVM, or a nested ensemble if the cell was split."""

    regions: VoronoiPartition
    models: list[SVMModel | CellEnsemble]

    def get_leaf_models(self) -> list[SVMModel]:
        return [
            leaf
            for model in self.models
            for leaf in (model.get_leaf_models() if isinstance(model, CellEnsemble) else [model])
        ]

    def select_cells(self, cell_indices: np.ndarray) -> CellEnsemble:
        """Return the ensemble of only these cells, for prediction."""
        voronoi = VoronoiPartition(self.regions.centres[cell_indices])
        return CellEnsemble(voronoi, [self.models[index] for index in cell_indices])

    def apply_cell_models(
        self, method: Callable[[SVMModel, Matrix], np.ndarray], X: Matrix
    ) -> np.ndarray:
        """Apply a method of `SVMModel` to each row of X, with the model of its nearest cell."""
        assert_all_finite(X, input_name="X")
        rows_by_cell = split_indices_by_group(
            np.arange(X.shape[0]), self.regions.find_nearest_cells(X), len(self.models)
        )

        def predict_cell(cell_index: int) -> np.ndarray:
            model, X_cell = self.models[cell_index], X[rows_by_cell[cell_index]]
            if isinstance(model, CellEnsemble):
                return model.apply_cell_models(method, X_cell)
            return method(model, X_cell)

        nonempty_cells = [index for index, rows in enumerate(rows_by_cell) if len(rows)]
        predictions = parallel_map(predict_cell, nonempty_cells)
        return np.concatenate(predictions)[np.argsort(np.concatenate(rows_by_cell))]


def estimate_model_bytes(model: SVMModel | CellEnsemble) -> int:
    leaves = model.get_leaf_models() if isinstance(model, CellEnsemble) else [model]
    return 8 * sum(leaf.parameter_count for leaf in leaves)


@dataclass(frozen=True)
class CellTrainingResult:
    """A cell's model, and the largest KKT gap of its SVMs."""

    model: SVMModel | CellEnsemble
    kkt_gap: float

    def __sizeof__(self) -> int:
        """Return the size by which Dask workers decide what to spill to disk."""
        return estimate_model_bytes(self.model)


@dataclass(frozen=True)
class CellTrainer:
    """Fits the model of one cell. `cell_size` and `overlap` are the estimator's parameters."""

    config: TrainingConfig
    cell_size: int
    overlap: float
    seed: int
    rare_classes: np.ndarray

    def fit_cell(self, rows: Rows, depth: int = 1) -> CellTrainingResult:
        """Fit `rows`. An oversized cell is split or subsampled, which bounds each SVM's rows."""
        max_rows = int(_MAX_CELL_SIZE_FACTOR * (1 + self.overlap) * self.cell_size)
        rng = np.random.default_rng([self.seed, depth])
        if len(rows) > max_rows and depth <= _MAX_DEPTH:
            cell_count = self.count_cells(len(rows))
            sample = _subsample_weighted_rows(rows, SAMPLE_ROWS_PER_CELL * cell_count, rng)
            # `rows` already includes the overlap of the enclosing cells, so add less.
            overlap = self.overlap / (1 + depth)
            X_sample = sample.X.astype(np.float64)
            voronoi = VoronoiPartition.from_kmeans(X_sample, cell_count, overlap, rng)
            if len(voronoi) > 1:
                row_indices, cell_indices = voronoi.assign_training_cells(self.rare_classes, rows)
                rows_by_cell = split_indices_by_group(row_indices, cell_indices, len(voronoi))
                results = parallel_map(partial(self._fit_subcell, rows, depth + 1), rows_by_cell)
                cells = CellEnsemble(voronoi, [result.model for result in results])
                return CellTrainingResult(cells, max(result.kkt_gap for result in results))
        # A cell that cannot be split has mostly duplicate rows, which a sample represents well.
        result = train_model(_subsample_weighted_rows(rows, max_rows, rng), self.config)
        return CellTrainingResult(result.model, result.kkt_gap)

    def count_cells(self, row_count: int) -> int:
        return -(-row_count // self.cell_size)

    def _fit_subcell(self, rows: Rows, depth: int, row_indices: np.ndarray) -> CellTrainingResult:
        with allocate_progress(len(row_indices) / len(rows)):
            return self.fit_cell(rows[row_indices], depth)


def find_rare_classes(class_sizes: np.ndarray) -> np.ndarray:
    """Return the indices of the classes that get a wider overlap margin."""
    return np.flatnonzero(class_sizes < _RARE_CLASS_FRACTION * class_sizes.max())


def _subsample_weighted_rows(rows: Rows, max_rows: int, rng: np.random.Generator) -> Rows:
    """Return at most `max_rows` random rows, reweighted to keep the total weight."""
    if len(rows) <= max_rows:
        return rows
    sample = rows[np.sort(rng.choice(len(rows), max_rows, replace=False))]
    return replace(sample, weight=sample.weight * rows.weight.sum() / sample.weight.sum())
