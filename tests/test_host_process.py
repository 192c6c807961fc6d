"""A fit must not alter the host process's global state, and must be safe around `fork`."""

import faulthandler
import gc
import json
import os
import platform
import signal
import subprocess
import sys
import threading

import pytest
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_info

from stackcade import SVC, ELMClassifier
from stackcade.jit.intrinsics import compiler_lock
from stackcade.parallel.thread_limits import resolve_thread_count
from stackcade.parallel.thread_pool import parallel_map, use_thread_pool

PROCESS_STATE_SCRIPT = """
import ctypes, gc, json, numpy as np, threadpoolctl
from numba.core import event
from stackcade import SVC
from stackcade.jit.decorators import jit_cached

class MallInfo2(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]

def count_mmap_blocks():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallInfo2
    return mallinfo().counts[3]

allocations = []
def get_state():
    before = count_mmap_blocks()
    allocations.append(np.empty(2**24, np.uint8))  # Freeing it would raise the mmap threshold.
    listeners = {kind: len(items) for kind, items in event._registered.items() if items}
    limits = [library["num_threads"] for library in threadpoolctl.threadpool_info()]
    return [count_mmap_blocks() - before, gc.isenabled(), gc.get_threshold(), listeners, limits]

X = np.random.default_rng(0).normal(size=(600, 5))
initial_state = get_state()
SVC().fit(X, X[:, 0] > 0).predict(X)
jit_cached(lambda: 1)()
print(json.dumps([initial_state, get_state()]))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's mallinfo2")
@pytest.mark.end_to_end
def test_fit_preserves_allocator_gc_listener_and_thread_settings():
    before, after = json.loads(
        subprocess.check_output([sys.executable, "-c", PROCESS_STATE_SCRIPT])
    )
    assert after == before
    assert before[:4] == [1, True, list(gc.get_threshold()), {}]


def check_in_forked_child(check):
    """Return whether `check()` is true in a forked child, which is killed after 20 s."""
    if not (pid := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            faulthandler.register(signal.SIGALRM, sys.__stderr__, chain=True)
            signal.alarm(20)
            os._exit(0 if check() else 1)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


@pytest.mark.parametrize("estimator_class", [SVC, ELMClassifier])
def test_child_forked_during_concurrent_prediction_can_predict(estimator_class):
    X, y = make_classification(100, random_state=0)
    model, stop_event = estimator_class().fit(X, y), threading.Event()

    def get_state():
        limits = [library["num_threads"] for library in threadpool_info()]
        return model.predict(X).tolist(), resolve_thread_count(), limits

    def predict_until_stopped():
        while not stop_event.is_set():
            model.predict(X[:1])

    expected, thread = get_state(), threading.Thread(target=predict_until_stopped)
    thread.start()
    try:
        assert all(check_in_forked_child(lambda: get_state() == expected) for _ in range(10))
    finally:
        stop_event.set()
        thread.join()


def test_fork_waits_for_the_compiler_lock():
    lock_acquired = threading.Event()

    def hold_compiler_lock():
        with compiler_lock:
            lock_acquired.set()
            threading.Event().wait(0.2)

    threading.Thread(target=hold_compiler_lock).start()
    lock_acquired.wait()
    assert check_in_forked_child(lambda: compiler_lock.acquire() is None)


def test_child_forked_inside_a_thread_pool_can_run_parallel_map():
    with use_thread_pool(2):
        parallel_map(abs, range(9))
        assert check_in_forked_child(lambda: parallel_map(abs, [-1, -2]) == [1, 2])
