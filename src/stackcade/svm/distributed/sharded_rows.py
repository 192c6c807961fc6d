"""The training rows on the workers: sharding, running rounds, and resharding."""

import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from itertools import batched

import numpy as np

from stackcade.inputs.partitions import DaskPartitions, Rows, split_indices_by_group
from stackcade.inputs.validation import TrainingSet, concatenate_sample_rows
from stackcade.svm.backends.cpu.feature_transform import FeatureTransform, is_low_dimensional_rbf
from stackcade.svm.distributed import partitioning, shard
from stackcade.svm.distributed.executors import (
    LocalExecutor,
    ResultFuture,
    WorkerLostError,
    count_bytes,
    create_executor,
)
from stackcade.svm.distributed.rounds import RoundLog
from stackcade.svm.training import TrainingConfig

# Consecutive restarts with no completed round, after which a fit raises.
_MAX_STALLED_RESTARTS = 5
# Sharding reads all the rows again, so it needs a worker count of `_MIN_GROWTH_FACTOR` times
# the current one.
_MIN_GROWTH_FACTOR = 1.25
# A worker's memory use, as multiples of its rows' size and of `Shard.nbytes`. The larger applies.
_ROWS_MEMORY_FACTOR, _SHARD_MEMORY_FACTOR = 7, 2
_CENTRE_SAMPLE_SIZE = 256


@dataclass
class Round:
    """Submits the tasks of one communication round, to the shards that exist at its start."""

    executor: LocalExecutor
    shards: list[ResultFuture]
    shard_by_row: np.ndarray  # (n_rows,)
    local_indices: np.ndarray  # (n_rows,) each row's index within its shard
    sent_bytes: int = 0
    _id: uuid.UUID = field(default_factory=uuid.uuid4)

    def group_by_shard(self, row_indices: np.ndarray) -> list[np.ndarray]:
        """Return the indices into `row_indices` of each shard's rows."""
        indices = np.arange(len(row_indices))
        return split_indices_by_group(indices, self.shard_by_row[row_indices], len(self.shards))

    def submit_task(
        self, shard_index: int, function: partial, *inputs: ResultFuture
    ) -> ResultFuture:
        """Call `function` on the results of `inputs`, on the worker of shard `shard_index`."""
        self.sent_bytes += count_bytes(function.args)
        return self.executor.submit_task(self._id, shard_index, function, *inputs)

    def submit_to_shards(
        self,
        function: partial,
        row_indices: np.ndarray,
        *columns: np.ndarray,
        inputs: Sequence[ResultFuture] = (),
    ) -> tuple[list[ResultFuture], np.ndarray]:
        """Call `function(local_indices, *local_columns, shard, *inputs)` on each shard.

        Each call gets its own rows among `row_indices`, and their entries of `columns`. Return the
        futures, and each row's index in the concatenation of the shards' rows.
        """
        groups, futures = self.group_by_shard(row_indices), []
        for index, group in enumerate(groups):
            if len(group):
                arrays = self.local_indices[row_indices[group]], *(c[group] for c in columns)
                task = partial(function, *arrays)
                futures.append(self.submit_task(index, task, self.shards[index], *inputs))
        inverse_permutation = np.empty(len(row_indices), np.intp)
        inverse_permutation[np.concatenate(groups)] = np.arange(len(row_indices))
        return futures, inverse_permutation


class ShardedRows:
    """The rows of `data`, numbered from 0 in their original order, with a shard on each worker.

    The workers keep nothing else between rounds. So if workers leave or join, the rows are sharded
    again, and only the rounds in progress are repeated. Any client thread may run rounds.

    `tree` is None unless the kernel is the RBF on few columns. `metadata` has all the rows, but its
    X has only their principal components, or without a tree, no columns.
    """

    def __init__(
        self, data: TrainingSet, config: TrainingConfig, n_jobs: int | None, shard_count: int | None
    ) -> None:
        self.data, self.config, self.log = data, config, RoundLog(config.options)
        self._n_jobs, self._fixed_shard_count = n_jobs, shard_count
        self._lock, self._shards = threading.Lock(), list[ResultFuture]()
        operator_bytes = shard.OPERATOR_BYTES_PER_VALUE * len(data) * data.n_features
        self._required_bytes = max(
            _ROWS_MEMORY_FACTOR * data.nbytes,
            0 if data.is_sparse else _SHARD_MEMORY_FACTOR * (data.nbytes + operator_bytes),
        )
        self._executor, self._is_closed = create_executor(n_jobs, self._required_bytes), False
        self._stalled_restart_count, self._min_worker_count = 0, len(self._executor)
        self._executor_error: Exception | None = None
        self._checksum: int | None = None
        self.tree: partitioning.CellTree | None = None
        self.centre: np.ndarray | None = None
        kernel, rng = config.kernel, np.random.default_rng(0)
        if kernel.is_linear and config.formulation.sums_to_zero and not data.is_sparse:
            X = data.sample_feature_rows(_CENTRE_SAMPLE_SIZE, rng)
            transform = FeatureTransform.from_rows(kernel, X, sums_to_zero=True)
            self.centre = transform.get_origin(data.n_features)

    @property
    def shard_count(self) -> int:
        return min(self._fixed_shard_count or len(self._executor), len(self.data))

    def run_round[Result](
        self, kind: str, submit_tasks: Callable[[Round], tuple[list[ResultFuture], Result]]
    ) -> tuple[list, Result]:
        """Call `submit_tasks`, and return its result with the futures replaced by their values.

        If a worker is lost, call it again on new shards.
        """
        self.log.begin_round()
        while True:
            executor = self._executor
            try:
                with self._lock:
                    if self._is_closed:
                        raise CancelledError
                    if executor is self._executor and self._has_cluster_grown():
                        self._replace_executor(1)
                    executor = self._executor
                    if not self._shards:
                        self._create_shards()
                    round_ = Round(executor, self._shards, self._shard_by_row, self._local_indices)
                futures, result = submit_tasks(round_)
                results = executor.gather_results(futures)
            except Exception:
                if not self._recover_workers(executor):
                    raise
            else:
                self._stalled_restart_count = 0
                self.log.end_round(kind, results, round_.sent_bytes)
                return [item.value for item in results], result

    def close(self) -> None:
        """Cancel all tasks, and free the workers' memory. Rounds on other threads then raise."""
        self._is_closed = True
        self._executor.close()

    def _has_cluster_grown(self) -> bool:
        worker_count = self._executor.count_available_workers()
        return worker_count >= _MIN_GROWTH_FACTOR * len(self._executor)

    def _recover_workers(self, executor: LocalExecutor) -> bool:
        """Return whether to repeat a failed round. Replace `executor` if it has lost a worker."""
        with self._lock:
            if self._is_closed or executor is not self._executor:
                executor.close()  # This thread may have submitted tasks since it was closed.
                return not self._is_closed
            try:
                executor.check_workers()
            except WorkerLostError as error:
                self.log.log_message(message := f"{error}")
                is_retirement = error.is_retirement
            else:
                return False
            # A failed worker is usually restarted, whereas a retired one may have no replacement.
            self._replace_executor(1 if is_retirement else len(executor))
            # A restart counts as stalled unless it is a retirement that leaves fewer workers than
            # ever before. That can happen only finitely often, so scaling down never ends a fit.
            is_scaling_down = is_retirement and len(self._executor) < self._min_worker_count
            self._stalled_restart_count += not is_scaling_down
            self._min_worker_count = min(self._min_worker_count, len(self._executor))
            if self._stalled_restart_count >= _MAX_STALLED_RESTARTS:
                message = f"{message} {_describe_stall(is_retirement)}"
                raise WorkerLostError(message, is_retirement) from None
            return True

    def _replace_executor(self, expected_worker_count: int) -> None:
        if self._executor_error:  # Another thread has already waited for workers until the timeout.
            raise self._executor_error
        self._executor.close()
        try:
            executor = create_executor(self._n_jobs, self._required_bytes, expected_worker_count)
        except Exception as error:
            self._executor_error = error
            raise
        self._shards, self._executor = [], executor

    def _update_tree(self) -> partitioning.CellTree | None:
        """Build `tree` if the kernel needs one, or rebuild it if it has too few cells per shard."""
        if not is_low_dimensional_rbf(self.config.kernel, np.empty((0, self.data.n_features))):
            return None
        if not self.tree or self.tree.needs_more_cells(self.shard_count, len(self.data)):
            sample_size = partitioning.count_sample_rows(self.shard_count)
            tasks = self.data.sample_partitions(sample_size, np.random.default_rng(0)).items
            chunks: list = self._executor.gather_results(self._executor.submit_graph(tasks))
            self.tree = partitioning.CellTree.from_sample(concatenate_sample_rows(chunks).X)
        return self.tree

    def _create_shards(self) -> None:
        """Move the rows to their shards, and fetch their metadata."""
        data, executor, shard_count = self.data, self._executor, self.shard_count
        tree = self._update_tree()
        self.log.log_message(f"partitioning {len(data):,} rows into {shard_count} shards")
        shard_by_cell = tree.distribute_cells(shard_count) if tree else None
        assign_shards = partial(partitioning.assign_shards, shard_count, tree, shard_by_cell)
        row_offsets = (np.cumsum(data.partition_sizes) - data.partition_sizes).tolist()
        assert isinstance(data.partitions, DaskPartitions)
        groups = data.partitions.split_into_groups(assign_shards, shard_count, row_offsets)
        chunks = executor.submit_graph([task for group in groups for task in group])
        create_shard = partial(shard.create_shard, self.config, self.centre, tree)
        shards = [
            executor.submit_task("partition", index, create_shard, *shard_chunks)
            for index, shard_chunks in enumerate(batched(chunks, len(groups[0]), strict=True))
        ]
        del groups, chunks  # Release the futures, so that the workers can free their results.
        get_metadata = partial(shard.get_row_metadata, tree)
        results = executor.gather_results(
            [
                executor.submit_task("partition", index, get_metadata, item)
                for index, item in enumerate(shards)
            ]
        )
        # Sharding transfers nearly every row, and each shard receives an equal fraction.
        record = self.log.end_round("partition", results, 0)
        record.bytes_moved += data.nbytes
        record.critical_bytes += data.nbytes // shard_count

        shard_metadata, checksums = zip(*(result.value for result in results), strict=True)
        checksum = sum(checksums) % 2**64
        if self._checksum not in (None, checksum):
            raise ValueError(
                "The Dask collection returned different rows, or a different row order, when it "
                "was read again after the cluster's workers changed. Its order must be "
                "reproducible: write the result of a shuffle, merge or unseeded sample to files, "
                "and fit on those."
            )
        self._checksum, metadata = checksum, Rows.concatenate_rows(*shard_metadata)
        order, sizes = np.argsort(metadata.index), list(map(len, shard_metadata))
        self.metadata, self._shards = metadata[order], shards
        # NumPy sorts 16-bit integers in linear time.
        self._shard_by_row = np.repeat(np.arange(shard_count, dtype=np.uint16), sizes)[order]
        self._local_indices = np.concatenate([np.arange(size) for size in sizes])[order]


def _describe_stall(is_retirement: bool) -> str:
    remedy = (
        "Dask retires workers under adapt() and at the end of their lifetime. Raise adapt()'s "
        "minimum or the lifetime, or use scale()."
        if is_retirement
        else "See the worker's log. If it ran out of memory, use more or larger workers, or lower "
        "cache_size. If its job reached a time limit, raise the limit."
    )
    return f"The fit made no progress in {_MAX_STALLED_RESTARTS} consecutive restarts. {remedy}"
