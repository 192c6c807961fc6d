"""The cascade SVM of Graf et al. (2004), as a task graph.

Leaves fit random partitions of the rows. Their support vectors are merged in pairs and refitted, up
to a root. Feedback passes then send the root the rows that violate its KKT conditions.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from stackcade.inputs.partitions import Matrix, Rows
from stackcade.inputs.validation import TrainingSet, hash_to_unit_interval
from stackcade.parallel.scheduler import (
    compute_tasks,
    create_task,
    get_worker_address,
    persist_tasks,
)
from stackcade.parallel.thread_pool import measure_cpu_time
from stackcade.stored import register_component
from stackcade.svm.cascade.libsvm_adapter import train_libsvm
from stackcade.svm.model import SVMModel
from stackcade.svm.one_vs_one import get_pair_indices_by_class
from stackcade.svm.training import TrainingConfig, TrainingResult, train_model
from stackcade.utils.progress import advance_progress, allocate_progress

SOLVERS = {"smo": train_model, "libsvm": train_libsvm}


@register_component("node work")
@dataclass(frozen=True)
class CascadeTaskRecord:
    """The position of one task in the cascade, and its cost.

    `after` names the tasks that it depends on. `round` is the pass, from 1, and `layer` is 0 for a
    leaf. `bytes_in` counts the bytes received from other nodes. For a violation scan, `n_support`
    counts the rows sent to the root. `started` and `ended` are in seconds since the epoch.
    """

    name: str
    after: tuple[str, ...]
    round: int
    layer: int
    node: int
    n_rows: int = 0
    n_support: int = 0
    cpu_seconds: float = 0.0
    started: float = 0.0
    ended: float = 0.0
    bytes_in: int = 0
    worker: str = ""


@dataclass(frozen=True)
class NodeMessage:
    """Rows, their coefficients, and the records of the tasks behind them, the sender's last."""

    rows: Rows
    coef: np.ndarray
    task_records: tuple[CascadeTaskRecord, ...]

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.coef.nbytes


@dataclass(frozen=True)
class NodeTrainingResult(NodeMessage):
    """The output of a node that has fitted its rows to the tolerance `tol`."""

    training_result: TrainingResult
    tol: float


@dataclass(frozen=True)
class ViolationScanResult(NodeMessage):
    """A partition's violating rows, and its KKT residuals, of shape (n_pairs, 2)."""

    kkt_residuals: np.ndarray


def partition_rows_randomly(
    data: TrainingSet, partition_count: int, rng: np.random.Generator
) -> list:
    """Return a task for each of `partition_count` random partitions of equal size.

    The result does not depend on how `data` is partitioned.
    """
    starts = (np.cumsum(data.partition_sizes) - data.partition_sizes).tolist()
    assign_rows = partial(_assign_rows_to_partitions, partition_count, int(rng.integers(2**62)))
    return data.partitions.shuffle_into_groups(assign_rows, partition_count, starts)


def _assign_rows_to_partitions(
    partition_count: int, salt: int, rows: Rows, start: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of `rows`, whose first is row `start` of the data, and their partitions.

    This is a round-robin assignment, with a pseudorandom rotation in each cycle.
    """
    row_indices = np.arange(len(rows))
    cycle, offset = np.divmod(start + row_indices, partition_count)
    rotation = (hash_to_unit_interval(cycle, salt) * partition_count).astype(int)
    return row_indices, (offset + rotation) % partition_count


@dataclass(frozen=True)
class CascadeTrainer:
    """Builds the tasks of a cascade. `solver` is a key of `SOLVERS`.

    A scan also sends the rows that are within `slack` of violating, which can save entire passes.
    `progress_share` is each node's share of the fit's progress.
    """

    config: TrainingConfig
    solver: str
    slack: float = 0.0
    progress_share: float = 0.0

    def build_merge_tree(
        self, partitions: list, node_count: int, model_count: int, *, keep_root_rows: bool = False
    ) -> list:
        """Return `model_count` tasks, which fit `partitions` and merge the results in pairs.

        With `keep_root_rows`, the root keeps its non-support rows too, for `run_feedback_passes`.
        """
        # Feedback passes account for the second half of the progress.
        tree_share, task_count = 0.5 if keep_root_rows else 1.0, 2 * len(partitions) - model_count
        trainer = replace(self, progress_share=tree_share / task_count)
        nodes = [index * node_count // len(partitions) for index in range(len(partitions))]
        tasks = []
        for index, partition in enumerate(partitions):
            record = CascadeTaskRecord(f"fit-0-{index}", (), round=1, layer=0, node=nodes[index])
            keep_all = keep_root_rows and len(partitions) == 1
            tasks.append(create_task(partial(trainer._fit_leaf, record, keep_all), partition))
        layer = 0
        while len(tasks) > model_count:
            layer, merged = layer + 1, []
            for left in range(0, len(tasks) - 1, 2):
                name = f"fit-{layer}-{left // 2}"
                record = CascadeTaskRecord(name, (), round=1, layer=layer, node=nodes[left])
                merge = partial(
                    trainer._merge_and_refit, record, keep_root_rows and len(tasks) == 2
                )
                merged.append(create_task(merge, *tasks[left : left + 2]))
            tasks, nodes = merged + tasks[2 * len(merged) :], nodes[::2]
        return tasks

    def run_feedback_passes(self, partitions: list, root: Any, max_passes: float) -> Any:
        """Refit `root` with the violators in `partitions` until there are none. Return its task.

        On convergence, every row's KKT residual is at most `tol`, whether or not the root has that
        row. So the KKT gap over all rows is at most 2·`tol`. The tree counts as the first of
        `max_passes`. If that limit is reached first, the gap is NaN.
        """
        pass_index = 1
        while pass_index < max_passes:
            pass_index += 1
            (root,) = persist_tasks([root])
            broadcast = create_task(_build_root_broadcast, root)
            scans = []
            for node, partition in enumerate(partitions):
                name = f"scan-{pass_index}-{node}"
                record = CascadeTaskRecord(name, (), round=pass_index, layer=0, node=node)
                scan = partial(self._find_violators, record)
                scans.append(create_task(scan, partition, broadcast))
            name = f"refit-{pass_index}"
            record = CascadeTaskRecord(name, (), round=pass_index, layer=1, node=0)
            # The number of passes is unknown, so each takes half of the remaining progress.
            trainer = replace(self, progress_share=0.5**pass_index)
            root, optimality_check = persist_tasks(
                [
                    create_task(partial(trainer._update_root, record), root, *scans),
                    create_task(self._is_optimal, root, *scans),
                ]
            )
            (is_optimal,) = compute_tasks([optimality_check])
            advance_progress(1 - trainer.progress_share)
            if self.config.options.verbose:
                print(
                    f"pass {pass_index}: {'optimal' if is_optimal else 'refitted'}", file=sys.stderr
                )
            if is_optimal:
                return root
        return create_task(_invalidate_kkt_gap, root)

    def _fit_leaf(
        self, record: CascadeTaskRecord, keep_all: bool, rows: Rows
    ) -> NodeTrainingResult:
        return self._fit_node(record, (), rows, None, keep_all)

    def _merge_and_refit(
        self, record: CascadeTaskRecord, keep_all: bool, *messages: NodeMessage
    ) -> NodeTrainingResult:
        """Fit the union of the rows of `messages`, warm-started from their coefficients."""
        rows = Rows.concatenate_rows(*(message.rows for message in messages))
        initial_coef = np.hstack([message.coef for message in messages])
        return self._fit_node(record, messages, rows, initial_coef, keep_all)

    def _fit_node(
        self,
        record: CascadeTaskRecord,
        messages: tuple[NodeMessage, ...],
        rows: Rows,
        initial_coef: np.ndarray | None,
        keep_all: bool,
    ) -> NodeTrainingResult:
        """Fit `rows`. The result has all of them if `keep_all`, or else the support vectors."""
        train = partial(SOLVERS[self.solver], rows, self.config, initial_coef)
        with allocate_progress(self.progress_share):
            result, record = _run_and_record_task(record, train)
        remote = [message for message in messages if message.task_records[-1].node != record.node]
        record = replace(
            record,
            after=tuple(message.task_records[-1].name for message in messages),
            n_rows=len(rows),
            n_support=len(result.support),
            bytes_in=sum(message.nbytes for message in remote),
        )
        records = (*chain.from_iterable(message.task_records for message in messages), record)
        tol = self.config.options.tol
        # Rows of a single class have no support vectors, but a later node may need any of them.
        if len(result.support) and not keep_all:
            return NodeTrainingResult(result.support, result.model.coef, records, result, tol)
        order = np.argsort(rows.index)
        support_columns = order[np.searchsorted(rows.index[order], result.support.index)]
        coef = np.zeros((len(result.model.coef), len(rows)))
        coef[:, support_columns] = result.model.coef
        return NodeTrainingResult(rows, coef, records, result, tol)

    def _find_violators(
        self, record: CascadeTaskRecord, partition: Rows, broadcast: _RootBroadcast
    ) -> ViolationScanResult:
        """Check the KKT conditions of the rows of `partition` that the root does not have."""
        rows = partition[~np.isin(partition.index, broadcast.root_row_indices)]
        violations, record = _run_and_record_task(
            record, lambda: 1 - compute_class_margins(broadcast.model, rows.X, rows.y)
        )
        violators = rows[violations.max(axis=1) > self.config.options.tol - self.slack]
        kkt_residuals = np.full((len(broadcast.model.intercept), 2), -np.inf)
        for label in np.unique(rows.y):
            pair_indices = get_pair_indices_by_class(self.config.n_classes)[label]
            is_second_class = np.arange(len(pair_indices)) < label
            max_violations = violations[rows.y == label].max(axis=0)
            kkt_residuals[pair_indices, is_second_class.astype(int)] = max_violations
        record = replace(
            record,
            after=(broadcast.sender,),
            n_rows=len(rows),
            n_support=len(violators),
            bytes_in=broadcast.nbytes if record.node else 0,  # The root is on node 0.
        )
        coef = np.zeros((violations.shape[1], len(violators)))
        return ViolationScanResult(violators, coef, (record,), kkt_residuals)

    def _is_optimal(self, root: NodeTrainingResult, *scans: ViolationScanResult) -> bool:
        tol = self.config.options.tol
        return root.tol <= tol and all(scan.kkt_residuals.max() <= tol for scan in scans)

    def _update_root(
        self, record: CascadeTaskRecord, root: NodeTrainingResult, *scans: ViolationScanResult
    ) -> NodeTrainingResult:
        """Refit `root` with the violators, or if it is optimal, merge the residuals of `scans`."""
        if not self._is_optimal(root, *scans):
            return self._merge_and_refit(record, True, root, *scans)
        result = root.training_result
        residuals = np.max([result.kkt_residuals, *(scan.kkt_residuals for scan in scans)], axis=0)
        records = (*root.task_records, *(scan.task_records[-1] for scan in scans))
        result = replace(result, kkt_residuals=residuals)
        return replace(root, training_result=result, task_records=records)


@dataclass(frozen=True)
class _RootBroadcast:
    """What the root sends to every node: its model, and the indices of the rows that it has."""

    model: SVMModel
    root_row_indices: np.ndarray
    sender: str
    nbytes: int


def _build_root_broadcast(root: NodeTrainingResult) -> _RootBroadcast:
    result = root.training_result
    nbytes = result.support.nbytes + result.model.coef.nbytes + root.rows.index.nbytes
    return _RootBroadcast(result.model, root.rows.index, root.task_records[-1].name, nbytes)


def compute_class_margins(model: SVMModel, X: Matrix, y: np.ndarray) -> np.ndarray:
    """Return the decision value of each row's class index `y` against each other class.

    The shape is (n_rows, n_classes − 1). A positive value favours `y`.
    """
    other_count = len(model.coef)
    if not len(y):
        return np.empty((0, other_count))

    def select_margins(decisions: np.ndarray, chunk: slice) -> np.ndarray:
        labels = y[chunk]
        pair_indices = get_pair_indices_by_class(other_count + 1)[labels]
        row_decisions = np.take_along_axis(decisions.T, pair_indices, axis=1)
        is_second_class = np.arange(other_count) < labels[:, None]
        return np.where(is_second_class, -row_decisions, row_decisions)

    return model.map_decisions(X, select_margins)


def _run_and_record_task(
    record: CascadeTaskRecord, function: Callable[[], Any]
) -> tuple[Any, CascadeTaskRecord]:
    """Return `function()`, and `record` with the times and the worker of that call."""
    started = time.time()
    result, seconds = measure_cpu_time(function)
    worker = get_worker_address() or "local"
    record = replace(record, cpu_seconds=seconds, started=started, ended=time.time(), worker=worker)
    return result, record


def _invalidate_kkt_gap(root: NodeTrainingResult) -> NodeTrainingResult:
    """Return `root` with a KKT gap of NaN, because no scan has measured it over all rows."""
    result = root.training_result
    result = replace(result, kkt_residuals=result.kkt_residuals * np.nan)
    return replace(root, training_result=result)


def gather_cascade_results(
    tasks: list,
) -> tuple[list[TrainingResult], tuple[CascadeTaskRecord, ...]]:
    """Return the results and the task records of `tasks`, without fetching non-support rows."""

    def drop_rows(node_result: NodeTrainingResult) -> tuple:
        return node_result.training_result, node_result.task_records

    outputs = compute_tasks([create_task(drop_rows, task) for task in tasks])
    results = [result for result, _ in outputs]
    return results, tuple(chain.from_iterable(records for _, records in outputs))
