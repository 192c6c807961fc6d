"""`cache_size` limits the kernel caches of all concurrent fits together."""

import numpy as np
import pytest

from stackcade import CascadeKNNClassifier, CellSVC
from stackcade.svm.backends.cpu import backend


@pytest.fixture
def buffer_sizes(monkeypatch):
    """A list that records the size in bytes of each array that a solver gets for kernel values."""
    sizes = []

    class RecordingBuffer(backend.CacheBuffer):
        def get_array(self, size, dtype):
            array = super().get_array(size, dtype)
            sizes.append(array.nbytes)
            return array

    monkeypatch.setattr(backend, "CacheBuffer", RecordingBuffer)
    return sizes


@pytest.mark.parametrize(
    "model",
    [CellSVC(cell_size=1500, random_state=0), CascadeKNNClassifier(n_nodes=2, random_state=0)],
    ids=lambda model: type(model).__name__,
)
def test_cache_size_is_divided_among_threads(model, buffer_sizes):
    X = np.random.default_rng(0).normal(size=(4400, 400))
    X[:, 0] *= 10

    def measure_max_buffer_bytes(cache_size):
        buffer_sizes.clear()
        model.set_params(cache_size=cache_size, n_jobs=2).fit(X, X[:, 1] > 0)
        return max(buffer_sizes)

    # A solver with no cache still needs a buffer for its working set's kernel block.
    cache_bytes = measure_max_buffer_bytes(12) - measure_max_buffer_bytes(1e-6)
    assert 2**20 < cache_bytes <= 6 * 2**20
