import time

import numpy as np
from distributed import Client

from stackcade.study.evaluation.resource_monitor import measure_resource_usage


def consume_cpu_time():
    end = time.process_time() + 0.2
    while time.process_time() < end:
        pass


def test_peak_memory_is_relative_to_the_start_of_each_call():
    arrays = []
    assert measure_resource_usage(lambda: arrays.append(np.ones(10**7))).peak_bytes > 6e7
    assert measure_resource_usage(arrays.clear).peak_bytes < 2e7


def test_in_process_worker_is_counted_once():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **options) as client:
        before = time.process_time()
        usage = measure_resource_usage(lambda: client.submit(consume_cpu_time).result(), client)
        assert 0.2 <= usage.cpu_seconds <= time.process_time() - before
