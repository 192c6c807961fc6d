import dask.array as da
import pytest
from sklearn.base import clone

from stackcade.svm.distributed import kernel_matrix


@pytest.fixture
def small_working_set(monkeypatch):
    """Shrink the working set, so that a few hundred rows need as many rounds as large data."""
    monkeypatch.setattr(kernel_matrix, "_BASE_WORKING_SET_SIZES", (1, 96))
    monkeypatch.setattr(kernel_matrix, "_MAX_SUBPROBLEM_FACTOR", 1)


@pytest.fixture(scope="session")
def fit_sharded():
    """Return a function that fits a clone of `model` on `shard_count` shards, in this process."""

    def fit_model(model, shard_count, X, y, sample_weight=None):
        model = clone(model)
        model._n_shards = shard_count
        return model.fit(da.from_array(X, chunks=(1 + X.shape[0] // 3, -1)), y, sample_weight)

    return fit_model
