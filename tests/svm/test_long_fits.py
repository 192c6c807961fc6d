"""Progress output and interruption of a long fit."""

import signal
import subprocess
import sys

import pytest

# Fitting random labels with a large C would take hours.
LONG_FIT_SCRIPT = """
import signal, threading, numpy as np, stackcade
signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
X, y = rng.normal(size=(60_000, 5)), rng.integers(3, size=60_000)
try:
    stackcade.{name}(C=1e6, verbose=True).fit(X, y)
except KeyboardInterrupt:
    print(threading.active_count(), len(stackcade.{name}().fit(X[:500], y[:500]).classes_))
"""


@pytest.mark.end_to_end
@pytest.mark.parametrize("name", ["SVC", "CascadeSVC"])
def test_verbose_fit_logs_progress_and_sigint_stops_all_threads(name):
    command = [sys.executable, "-c", LONG_FIT_SCRIPT.format(name=name)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert "iterations, KKT gap" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[0].split() == ["1", "3"]
        finally:
            process.kill()
