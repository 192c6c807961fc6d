"""Starting or connecting to the Dask cluster that runs a job's trials."""

import asyncio
import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import dask
from distributed import Client, LocalCluster, Worker, WorkerPlugin
from distributed.deploy import SpecCluster

from stackcade.parallel.thread_limits import count_available_cores, set_process_thread_limit
from stackcade.study import tls

CONNECT_TIMEOUT_SECONDS = 15
_WORKER_LOG_DIRECTORY = "logs/dask"

# Dask's status pages use plain HTTP even with TLS, so all their routes are disabled.
_DISABLED_HTTP_ROUTES_CONFIG = {
    f"distributed.{role}.http.routes": () for role in ("scheduler", "worker")
}
# Dask's profiler would add overhead to the timed trials.
_DISABLED_PROFILER_CONFIG = {"distributed.worker.profile.enabled": False}


@dataclass(frozen=True)
class ClusterSettings:
    """The config's `cluster` section, which docs/slurm.md explains."""

    kind: Literal["local", "address", "slurm"] = "local"
    address: str | None = None
    interface: str | None = None
    tls: bool = True
    worker_cores: int = 1
    worker_memory: str = "4GB"
    worker_minutes: int = 60
    wait_seconds: int = 1800

    def __post_init__(self) -> None:
        if self.kind == "address" and not self.address:
            raise ValueError("cluster.kind='address' requires cluster.address.")
        if self.kind == "slurm" and not self.interface:
            raise ValueError(
                "cluster.kind='slurm' requires cluster.interface: the network interface by "
                "which compute nodes reach each other, such as ib0 or eth0."
            )


@contextmanager
def open_cluster(
    cluster_config: Mapping[str, Any], core_count: int, node_count: int = 1
) -> Iterator[Client]:
    """Yield a Dask client for up to `node_count` concurrent tasks.

    On exit, stop any cluster that this call started. `cluster_config` holds the fields of
    `ClusterSettings`. `core_count` is the job's allocation, and becomes this process's thread
    limit, also after exit. Each worker started here runs one task at a time, so that timed tasks
    never compete for cores.
    """
    settings = ClusterSettings(**cluster_config)
    core_count = min(core_count, count_available_cores())
    set_process_thread_limit(core_count)
    tls.dask_setup()
    with ExitStack() as stack:
        if settings.kind == "address":
            client = stack.enter_context(_connect_to_scheduler(settings))
            client.wait_for_workers(1, timeout=settings.wait_seconds)
        else:
            stack.enter_context(
                dask.config.set(_DISABLED_HTTP_ROUTES_CONFIG | _DISABLED_PROFILER_CONFIG)
            )
            if settings.kind == "local":
                worker_count = min(node_count, core_count)
                thread_count = core_count // worker_count
                scratch_directory = stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="stackcade-")
                )
                cluster = _create_local_cluster(settings, worker_count, scratch_directory)
            else:
                worker_count, thread_count = node_count, settings.worker_cores
                cluster = _create_slurm_cluster(settings, worker_count)
            stack.enter_context(cluster)
            stack.callback(_close_in_process_workers, cluster)
            client = stack.enter_context(Client(cluster))
            client.wait_for_workers(worker_count, timeout=settings.wait_seconds)
            client.register_plugin(_WorkerSetupPlugin(thread_count))
        yield client


def _close_in_process_workers(cluster: SpecCluster) -> None:
    """Close the in-process workers of `cluster` immediately.

    A normal shutdown would wait 30 s for an interrupted fit.
    """
    for worker in cluster.workers.values():
        if isinstance(worker, Worker):
            cluster.sync(worker.close, executor_wait=False)


def _connect_to_scheduler(settings: ClusterSettings) -> Client:
    """Connect to the Dask scheduler in `settings`, with any credentials in Dask's configuration."""
    try:
        return Client(settings.address, timeout=CONNECT_TIMEOUT_SECONDS)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler responded at {settings.address} "
            f"within {CONNECT_TIMEOUT_SECONDS} s. "
            "Check cluster.address, and the TLS credentials in Dask's configuration."
        ) from error


def _get_transport_options(settings: ClusterSettings) -> dict[str, Any]:
    """Return the protocol options. With TLS, each cluster gets temporary credentials.

    Anyone who can connect to an unauthenticated Dask port can execute code.
    """
    return {"protocol": "tls://", "security": True} if settings.tls else {"protocol": "tcp://"}


def _create_local_cluster(
    settings: ClusterSettings, worker_count: int, scratch_directory: str
) -> SpecCluster:
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        # A single worker runs in the job's process, which saves seconds of imports per job.
        processes=worker_count > 1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=scratch_directory,
        preload=[tls.__name__],
        memory_limit=0,  # The default divides the host's memory, not the job's allocation.
        silence_logs=logging.ERROR,
        **_get_transport_options(settings),
    )


def _create_slurm_cluster(settings: ClusterSettings, worker_count: int) -> SpecCluster:
    from dask_jobqueue import SLURMCluster  # Part of the optional `slurm` extra.

    Path(_WORKER_LOG_DIRECTORY).mkdir(parents=True, exist_ok=True)
    preload_options = f"--preload={tls.__name__}", f"--preload-nanny={tls.__name__}"
    cluster = SLURMCluster(
        job_name="stackcade-worker",
        cores=1,
        processes=1,
        job_cpu=settings.worker_cores,
        memory=settings.worker_memory,
        walltime=str(settings.worker_minutes),
        interface=settings.interface,
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address=127.0.0.1:0", *preload_options],
        log_directory=_WORKER_LOG_DIRECTORY,
        # Workers read their credentials from owner-only files in this directory.
        shared_temp_directory=_WORKER_LOG_DIRECTORY,
        **_get_transport_options(settings),
    )
    # A fixed size would not replace a worker whose job is cancelled or reaches its time limit.
    cluster.adapt(minimum=worker_count, maximum=worker_count)
    return cluster


@dataclass
class _WorkerSetupPlugin(WorkerPlugin):
    """Sets a worker's thread limit whenever it starts or restarts."""

    thread_count: int

    async def setup(self, worker: Worker) -> None:
        # OpenMP's limit is thread-local, so it must be set on the thread that runs tasks.
        await asyncio.wrap_future(
            worker.executor.submit(set_process_thread_limit, self.thread_count)
        )
