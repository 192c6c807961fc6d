"""Running batches of trials on Dask, one trial at a time.

Most batches take less time than importing scikit-learn and starting a cluster. On one machine, jobs
therefore run inside Snakemake's process and share one runner, which keeps its clusters open. Slow
imports are deferred until the first batch, so that a dry run stays fast.
"""

import json
import signal
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from contextvars import Context
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stackcade.data.dataset import DatasetProvenance
from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.execution.planning import TrialBatch
from stackcade.study.provenance import get_code_revision
from stackcade.utils.atomic_write import write_file_atomically

if TYPE_CHECKING:
    from distributed import Client

    from stackcade.study.evaluation.diagnostics import TableRecords

# The SVM paper's P. A distributed estimator's nodes share at most this many workers.
_MAX_CASCADE_WORKERS = 8


class TrialError(RuntimeError):
    """A trial failed. The message identifies the trial and its log file."""


class TrialRunner:
    """Runs trial batches on the cluster that `settings`, the config's `cluster`, describes.

    With `keep_open`, clusters stay up between batches until `close` is called.
    """

    def __init__(self, settings: Mapping[str, Any], keep_open: bool = False) -> None:
        self._settings = settings
        self._keep_open = keep_open
        self._clients: dict[tuple[int, int], Client] = {}
        self._cluster_exit_stack = ExitStack()
        self._context = Context()  # A client must be closed in the context that opened it.
        # Timed trials must not overlap, even if Snakemake runs jobs concurrently.
        self._execution_lock = threading.Lock()
        self._is_interrupted = False

    def run_trial_batch(
        self, batch: TrialBatch, dataset_path: str, output_path: str, log_path: str, core_count: int
    ) -> None:
        """Run the trials of `batch`, and write their result rows to `output_path`.

        If the data set is missing, no rows are written.
        """
        tables: dict[str, TableRecords] = defaultdict(list)
        with self._execution_lock, ExitStack() as stack:
            started = time.time()
            if not self._keep_open:
                stack.callback(self.close)
            log_file = stack.enter_context(Path(log_path).open("w", buffering=1, encoding="utf-8"))
            is_missing = DatasetProvenance.from_file(dataset_path).missing
            for seed in [] if is_missing else sorted(batch.measures):
                size_label = f" at size {batch.size}" if batch.size else ""
                description = (
                    f"method {batch.method} on data set {batch.dataset}{size_label}, seed {seed}"
                )
                print(f"Fitting {description}", file=log_file)
                try:
                    trial_tables = self._dispatch_trial(
                        batch, seed, Path(dataset_path).resolve(), core_count
                    )
                except Exception as error:
                    traceback.print_exc(file=log_file)
                    message = f"The trial of {description} failed: {error!r}. See {log_path}."
                    raise TrialError(message) from None
                key = {"dataset": batch.dataset, "size": batch.size, "method": batch.method}
                for table_name, rows in trial_tables.items():
                    tables[table_name] += [key | {"seed": seed} | row for row in rows]
        record = {
            "commit": get_code_revision(),
            "started": started,
            "ended": time.time(),
            "tables": tables,
        }
        # Snakemake marks a job as incomplete only after starting it, so it could accept a partial
        # file as finished output.
        write_file_atomically(output_path, json.dumps(record, default=_convert_to_json_value))

    def call_on_worker(
        self, core_count: int, function: Callable[..., object], *arguments: object
    ) -> None:
        """Call `function` on the Dask worker that runs the trials.

        That worker has already imported their libraries, and can be interrupted.
        """
        with self._execution_lock, ExitStack() as stack:
            if not self._keep_open:
                stack.callback(self.close)
            self._get_or_create_client(core_count, 1).submit(
                function, *arguments, pure=False
            ).result()

    def close(self) -> None:
        self._clients.clear()
        self._context.run(self._cluster_exit_stack.close)

    def install_interrupt_handler(self) -> None:
        """Make Ctrl-C abort the running batch. Snakemake cannot cancel a job in its own threads."""

        def handle_interrupt(*_: object) -> None:
            self._is_interrupted = True
            for client in list(self._clients.values()):
                client.close()
            raise KeyboardInterrupt

        # Snakemake imports Polars later, if it is installed. That import would replace the handler
        # with one that restarts system calls, so that the waiting main thread would never wake.
        with suppress(ImportError):
            import polars  # noqa: F401
        signal.signal(signal.SIGINT, handle_interrupt)

    def _dispatch_trial(
        self, batch: TrialBatch, seed: int, dataset_path: Path, core_count: int
    ) -> dict[str, TableRecords]:
        from stackcade.study.evaluation.evaluator import evaluate_trial

        if self._is_interrupted:
            raise InterruptedError("interrupted")
        if "partitions" in batch.estimator_spec or getattr(
            build_estimator(batch.estimator_spec, seed), "distributed", False
        ):
            # The estimator submits tasks itself. Run it here, to avoid nested task graphs.
            client = self._get_or_create_client(core_count, _MAX_CASCADE_WORKERS)
            with client.as_current():
                return evaluate_trial(batch, seed, dataset_path, client)
        return (
            self._get_or_create_client(core_count, 1)
            .submit(evaluate_trial, batch, seed, dataset_path, pure=False)
            .result()
        )

    def _get_or_create_client(self, core_count: int, node_count: int) -> Client:
        from stackcade.study.execution.cluster import open_cluster

        if (core_count, node_count) not in self._clients:
            cluster = open_cluster(self._settings, core_count, node_count)
            self._clients[core_count, node_count] = self._context.run(
                self._cluster_exit_stack.enter_context, cluster
            )
        return self._clients[core_count, node_count]


def _convert_to_json_value(value: Any) -> Any:
    """Convert a NumPy scalar to Python's, and any other value, such as a parameter, to a string."""
    return value.item() if hasattr(value, "item") else str(value)
