"""The lock-free work queue, with several threads and time slices."""

import numba
import numpy as np
import pytest

from stackcade.parallel import thread_team
from stackcade.parallel.thread_pool import use_thread_pool


@numba.njit(nogil=True)
def process_chunks(work_queue, records, job_index):
    """Job j has j % 7 + 1 chunks. Each records the previous job's count of completed chunks."""
    while True:
        chunk_index, chunk_count = thread_team.acquire_chunk(work_queue)
        if not chunk_count:
            return
        records[job_index[0], chunk_index] += (
            np.count_nonzero(records[job_index[0] - 1]) if job_index[0] else 1
        )
        if thread_team.complete_chunk(work_queue, 1e6):
            job_index[0] += 1
            if job_index[0] == len(records):
                thread_team.request_stop(work_queue)
            else:
                thread_team.publish_job(work_queue, job_index[0] % 7 + 1)


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_each_chunk_runs_once_after_previous_job_completes(n_jobs, monkeypatch):
    monkeypatch.setattr("stackcade.parallel.thread_limits.count_available_cores", lambda: n_jobs)
    work_queue = thread_team.create_work_queue()
    records, job_index = np.zeros((20_000, 7), int), np.zeros(1, int)
    slice_count, thread_counts = 0, set()

    def run_worker(thread_count):
        thread_counts.add(thread_count)
        process_chunks(work_queue, records, job_index)

    with use_thread_pool(n_jobs):
        while job_index[0] < len(records):
            thread_team.run_parallel_region(work_queue, run_worker, 8)
            slice_count += 1
    chunk_counts = np.arange(len(records)) % 7 + 1
    expected = (np.arange(7) < chunk_counts[:, None]) * np.append(1, chunk_counts[:-1])[:, None]
    np.testing.assert_array_equal(records, expected)
    assert slice_count > 1
    assert max(thread_counts) == n_jobs
