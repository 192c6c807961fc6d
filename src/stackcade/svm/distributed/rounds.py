"""The log of a fit's communication rounds, which becomes the estimator's `rounds_`."""

import math
import sys
import threading
import time
from dataclasses import dataclass, fields
from itertools import groupby

import numpy as np

from stackcade.svm.distributed.executors import TaskResult, count_bytes
from stackcade.svm.solver.interfaces import SolverOptions


@dataclass
class CommunicationRound:
    """One row of `rounds_`. The fields are its documented columns."""

    pair: int  # The index of the pair of classes, or −1 for a round that serves all pairs.
    kind: str  # "partition", "start", "local", "joint", "update", "check" or "collect"
    gap: float  # The KKT gap of the active set after the round.
    n_steps: int  # SMO iterations
    bytes_moved: int
    cpu_seconds: float
    # The same two costs along the critical path: the client's, and the largest of each stage.
    critical_bytes: int
    critical_seconds: float


class _ThreadState(threading.local):
    """The problem that a client thread is solving, and its last round."""

    pair, gap = -1, math.nan
    last_round: CommunicationRound | None = None
    # The thread's CPU time at the end of that round, and what it has used since then.
    round_end_time: float | None = None
    client_seconds = 0.0


class RoundLog:
    """Collects the rounds of all client threads, and reports them under `verbose`."""

    def __init__(self, options: SolverOptions) -> None:
        self._options, self._rounds = options, list[CommunicationRound]()
        self._thread, self._start_time = _ThreadState(), time.monotonic()

    def begin_problem(self, pair_index: int) -> None:
        """Assign this thread's next rounds to `pair_index`."""
        self._thread.pair, self._thread.gap, self._thread.last_round = pair_index, math.nan, None

    def record_gap(self, kkt_gap: float) -> None:
        self._thread.gap = kkt_gap
        if self._thread.last_round:
            self._thread.last_round.gap = kkt_gap

    def record_iterations(self, iteration_count: int) -> None:
        assert self._thread.last_round
        self._thread.last_round.n_steps = iteration_count

    def begin_round(self) -> None:
        """Count this thread's CPU time since its last round towards the next one."""
        if (end_time := self._thread.round_end_time) is not None:
            self._thread.client_seconds = time.thread_time() - end_time

    def end_round(
        self, kind: str, results: list[TaskResult], sent_bytes: int
    ) -> CommunicationRound:
        """Record a round in which the client sent `sent_bytes`, and fetched `results`."""
        thread = self._thread
        costs = {task: cost for result in results for task, cost in result.costs.items()}
        stages = [
            np.array([costs[task] for task in tasks])
            for _, tasks in groupby(sorted(costs), key=lambda task: task[0])
        ]
        client_bytes = sent_bytes + count_bytes([result.value for result in results])
        client_costs = np.array([thread.client_seconds, client_bytes])
        total = client_costs + sum(stage.sum(axis=0) for stage in stages)
        critical = client_costs + sum(stage.max(axis=0) for stage in stages)
        pair, gap = (
            (-1, math.nan) if kind in ("partition", "collect") else (thread.pair, thread.gap)
        )
        record = CommunicationRound(
            pair, kind, gap, 0, int(total[1]), total[0], int(critical[1]), critical[0]
        )
        self._rounds.append(record)
        thread.last_round, thread.round_end_time = record, time.thread_time()
        thread.client_seconds = 0.0
        return record

    def log_totals(self, kkt_gap: float) -> None:
        byte_count = sum(record.bytes_moved for record in self._rounds)
        self.log_message(
            f"{len(self._rounds):,} rounds, KKT gap {kkt_gap:.2g} (tol {self._options.tol:g}), "
            f"{byte_count / 1e6:,.1f} MB transferred"
        )

    def log_message(self, message: str) -> None:
        if self._options.verbose:
            print(f"{time.monotonic() - self._start_time:.0f} s: {message}", file=sys.stderr)

    def to_columns(self) -> dict[str, np.ndarray]:
        return {
            field.name: np.array([getattr(record, field.name) for record in self._rounds])
            for field in fields(CommunicationRound)
        }
