# Every use of Snakemake's undocumented internals is in this file.

import heapq

# The directory that contains config/ and workflow/: a checkout, or the installed package.
PROJECT = Path(workflow.current_basedir.get_path_or_uri(secret_free=True)).parents[1]
IS_MAIN_PROCESS = workflow.is_main_process


def is_local_execution():
    return workflow.local_exec and not workflow.remote_exec


def disable_job_rate_limit():
    """Remove the limit on job submissions per second, in a local run.

    With a limit, each finished job leaves a timer that wakes the scheduler every second until the
    run ends. Hundreds of them would compete with the timed trials in this process.
    """
    if workflow.local_exec:
        workflow.scheduler.job_rate_limiter = None


def patch_scheduler_subsampling():
    """Make `scheduler-subsample` select the ready jobs of highest priority, not random ones.

    The scheduler scores every candidate whenever a job ends, so all jobs would take minutes.
    """
    scheduler = workflow.scheduler
    if workflow.local_exec and (job_count := scheduler.subsample):
        get_ready_jobs = type(scheduler).open_jobs.fget
        type(scheduler).open_jobs = property(
            lambda self: heapq.nlargest(
                job_count, get_ready_jobs(self), lambda job: job.priority
            )
        )
