"""Job state queries for the SLURM profile."""

import logging
import shlex
import subprocess
from contextlib import suppress


def select_status_command() -> str:
    """Return the program that Snakemake should poll for job states: sacct or squeue.

    squeue lists a finished job only briefly. sacct keeps it, but needs an accounting database, and
    Snakemake's plugin checks only that the program exists. A wrong choice makes Snakemake hang.
    """
    with suppress(OSError, subprocess.SubprocessError):
        subprocess.run(["sacct", "--starttime=now"], capture_output=True, check=True, timeout=60)
        return "sacct"
    return "squeue"


def patch_job_state_query() -> None:
    """Make Snakemake's SLURM plugin call `query_job_states`. The plugin has no hook for this."""
    import snakemake_executor_plugin_slurm as plugin  # Part of the optional `slurm` extra.

    plugin.query_job_status = query_job_states


async def query_job_states(
    command: str, logger: logging.Logger
) -> tuple[dict[str, str] | None, float | None]:
    """Run the plugin's status `command`. Return each job's state by ID, and the query's seconds.

    The plugin treats a state that is not in its list of failures as running. Two terminal states
    are missing from that list, and are returned as CANCELLED, so that the job is retried: sacct's
    `CANCELLED by <uid>`, and PREEMPTED if SLURM has not requeued the job.
    """
    from snakemake_executor_plugin_slurm import job_status_query

    states, seconds = await job_status_query.query_job_status(command, logger)
    if states is None:
        return None, None
    states = {job_id: state.partition(" ")[0] for job_id, state in states.items()}
    if preempted_ids := [job_id for job_id, state in states.items() if state == "PREEMPTED"]:
        # sacct can report a requeued job's previous run, so only the queue is conclusive.
        arguments = shlex.split(command)
        job_name = arguments[arguments.index("--name") + 1]
        queue_command = job_status_query.query_job_status_squeue(job_name)
        queue_states, _ = await job_status_query.query_job_status(queue_command, logger)
        for job_id in preempted_ids if queue_states is not None else []:
            if queue_states.get(job_id, "PREEMPTED") == "PREEMPTED":
                states[job_id] = "CANCELLED"
    return states, seconds
