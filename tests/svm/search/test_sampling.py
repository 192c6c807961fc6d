"""`SVCCV` and `SVRCV` on Dask collections."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

from stackcade import SVC, SVCCV, SVRCV
from stackcade.svm.search import sampling

X = np.random.default_rng(0).normal(size=(600, 3))
TARGETS = X[:, 0] + X[:, 1] ** 2
GRID = {"Cs": [1, 10], "gammas": 0.5, "random_state": 0}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVCCV(**GRID, class_weight="balanced"), np.where(TARGETS > 1, "high", "low")),
        (SVRCV(**GRID, epsilons=0.1), TARGETS),
    ],
    ids=["SVCCV", "SVRCV"],
)
def test_search_on_small_dask_frame_matches_in_memory_search(model, y):
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, weight=1 + np.arange(600) % 2)[:200]
    features, dask_table = ["x0", "x1", "x2"], dd.from_pandas(table, npartitions=3)
    fitted = clone(model).fit(dask_table[features], dask_table["y"], dask_table["weight"])
    expected = clone(model).fit(table[features], table["y"], table["weight"])
    assert fitted.best_params_ == expected.best_params_
    assert fitted.best_score_ == pytest.approx(expected.best_score_)
    assert fitted.feature_names_in_.tolist() == features
    assert fitted.score(dask_table[features], dask_table["y"]) == pytest.approx(
        expected.score(table[features], table["y"]), abs=0.01
    )


def test_search_samples_every_class_and_refits_on_all_rows(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 100)
    y = np.where(np.arange(600) < 3, 2, TARGETS > 1)
    model = SVCCV(**GRID).fit(da.from_array(X, (250, -1)), y, groups=np.arange(600) % 7)
    assert 50 < model.cv_results_["n_rows"].max() < 120
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.best_estimator_.shape_fit_ == X.shape
    assert "partition" in model.best_estimator_.rounds_["kind"]


@pytest.mark.parametrize("cv", [[([0, 1], [2, 3])], PredefinedSplit(np.arange(600) % 2)])
def test_cv_with_row_indices_raises(cv):
    with pytest.raises(ValueError, match="cv cannot list row indices"):
        SVRCV(cv=cv).fit(da.from_array(X), TARGETS)


def sample_rows(X, y):
    arguments = da.from_array(X), y, None, None, None, np.random.default_rng(0)
    return sampling.sample_dask_rows(SVC(), *arguments, should_reweight=True)


@pytest.mark.parametrize("class_count", [2, 100])
def test_sample_in_float64_is_near_byte_limit(class_count, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_SAMPLE_BYTES", 400_000)
    X_sample, *_ = sample_rows(np.ones((4000, 100), np.uint8), np.arange(4000) % class_count)
    assert X_sample.nbytes == pytest.approx(400_000, rel=0.15)


def test_sample_weights_restore_frequency_of_rare_class(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 500)
    _, y, weight, _ = sample_rows(np.ones((4000, 1)), np.arange(4000) < 20)
    assert y.sum() == 20
    assert np.average(y, weights=weight) == pytest.approx(20 / 4000, rel=0.15)
