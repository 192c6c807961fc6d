"""The public behaviour of `SVCCV` and `SVRCV`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import stackcade
from stackcade import SVC, SVCCV, SVR, SVRCV

X, y = make_classification(300, 5, n_informative=4, n_redundant=0, flip_y=0.03, random_state=0)
X_regression, y_regression = make_friedman1(200, 5, noise=0.5, random_state=0)
for_each_estimator = pytest.mark.parametrize(
    ("cls", "X", "y"), [(SVCCV, X, y), (SVRCV, X_regression, y_regression)], ids=["SVCCV", "SVRCV"]
)


def build_recording_scorer(records):
    """Return a scorer that appends column 0 of the support vectors and of X to `records`."""

    def record_and_score(model, X, y):
        records.append((model.support_vectors_[:, 0], X[:, 0]))
        return model.score(X, y)

    return record_and_score


@pytest.mark.parametrize(
    "model", [SVCCV(Cs=[1, 10], gammas=[0.1, 1], cv=2), SVRCV(Cs=10, epsilons=0.1, cv=2)], ids=str
)
def test_estimator_passes_sklearn_checks(model):
    expected = {
        f"check_sample_weight_equivalence_on_{kind}_data": "Repeated rows fall in other folds"
        for kind in ("dense", "sparse")
    }
    check_estimator(model, expected_failed_checks=expected, on_skip=None)


@for_each_estimator
def test_best_estimator_is_exact_refit_of_best_result(cls, X, y):
    model = cls(random_state=0).fit(X, y)
    best = pd.DataFrame(model.cv_results_).iloc[model.best_index_]
    assert (best.params, best.mean_test_score) == (model.best_params_, model.best_score_)
    assert (best.rank_test_score, best.n_folds, best.n_rows) == (1, 5, 0.8 * len(y))
    assert model.cv_results_["n_folds"].min() < 5
    reference = (SVC if cls is SVCCV else SVR)(**model.best_params_, tol=model.best_estimator_.tol)
    np.testing.assert_array_equal(model.predict(X), reference.fit(X, y).predict(X))


@for_each_estimator
def test_best_score_matches_cross_validation(cls, X, y):
    model = cls(cv=TimeSeriesSplit(3), random_state=0).fit(X, y)
    expected = cross_val_score(model.best_estimator_, X, y, cv=TimeSeriesSplit(3))
    actual = [model.cv_results_[f"split{i}_test_score"][model.best_index_] for i in range(3)]
    assert actual == pytest.approx(expected, abs=0.015)
    assert model.best_score_ == pytest.approx(np.mean(actual))


def test_staged_search_keeps_rare_class_and_beats_defaults():
    rows = np.random.default_rng(0).uniform(size=(5000, 2))
    labels = (6 * rows).astype(int).sum(axis=1) % 2
    labels[:3] = 2
    model = SVCCV(random_state=0).fit(rows[:4000], labels[:4000])
    assert np.unique(model.cv_results_["n_rows"]).tolist() == [800, 3200]
    assert model.classes_.tolist() == [0, 1, 2]
    default = SVC().fit(rows[:4000], labels[:4000])
    test = rows[4000:], labels[4000:]
    assert default.score(*test) < 0.8 < 0.93 < model.score(*test)


@for_each_estimator
def test_expired_time_budget_selects_initial_candidate(cls, X, y):
    model = cls(time_budget=1e-9).fit(X, y)
    assert model.cv_results_["n_folds"].tolist() == [1]
    assert model.score(X, y) > 0.8


def test_seeded_result_is_independent_of_thread_count(classification_data):
    serial, parallel = (
        SVCCV(random_state=1, n_jobs=n).fit(*classification_data).cv_results_ for n in (1, 2)
    )
    assert serial["params"] == parallel["params"]
    np.testing.assert_array_equal(serial["mean_test_score"], parallel["mean_test_score"])


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e15, 0), (1, 1e9)])
def test_predictions_are_invariant_to_units_of_y(factor, offset):
    expected = SVRCV(random_state=0).fit(X_regression, y_regression).predict(X_regression)
    actual = (
        SVRCV(random_state=0)
        .fit(X_regression, y_regression * factor + offset)
        .predict(X_regression)
    )
    assert np.std((actual - offset) / factor - expected) < 0.05 * y_regression.std()


def test_score_is_invariant_to_scale_offset_sparsity_and_outlier_in_x():
    expected = SVCCV(random_state=0).fit(X, y).best_score_
    X_with_outlier = X.copy()
    X_with_outlier[7, 2] = 1e12
    for rows in X * 1e-6, X + 1e6, sp.csr_array(X), X_with_outlier:
        assert SVCCV(random_state=0).fit(rows, y).best_score_ == pytest.approx(expected, abs=0.02)


def test_wide_sparse_rows_stay_sparse():
    columns = np.column_stack([y, np.random.default_rng(0).integers(2, 10**6, len(y))])
    wide = sp.csr_array((np.ones(600), columns.ravel(), np.arange(0, 601, 2)), (300, 10**6))
    model = SVCCV(Cs=1, cv=2, random_state=0).fit(wide, y)
    assert sp.issparse(model.best_estimator_.support_vectors_)
    assert model.best_score_ == 1


def test_only_listed_values_are_tried():
    value_lists = {"Cs": [100, 1, 10], "gammas": 0.5, "epsilons": np.array([0, 0.3])}
    results = SVRCV(**value_lists, random_state=0).fit(X_regression, y_regression).cv_results_
    for name, values in value_lists.items():
        assert set(results[f"param_{name[:-1]}"]) <= set(np.atleast_1d(values))
    assert len(results["params"]) > 2


@pytest.mark.parametrize("values", [[], [1, -1], [0], ["scale"], [np.nan]])
def test_invalid_value_list_raises(values):
    with pytest.raises(ValueError, match="gammas must be one or more finite numbers"):
        SVCCV(gammas=values).fit(X, y)


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
def test_no_group_is_in_both_training_and_validation_rows(cv):
    records, groups = [], np.arange(len(y)) % 12
    SVCCV(cv=cv, scoring=build_recording_scorer(records)).fit(
        np.column_stack([groups, X]), y, groups=groups
    )
    assert records
    assert not any(set(fitted) & set(scored) for fitted, scored in records)


def test_time_series_is_validated_on_later_rows():
    records, rows = [], np.column_stack([np.linspace(0, 1, len(y_regression)), X_regression])
    SVRCV(cv=TimeSeriesSplit(3), scoring=build_recording_scorer(records)).fit(rows, y_regression)
    assert len({scored.min() for _, scored in records}) == 3
    assert all(fitted.max(initial=0) < scored.min() for fitted, scored in records)


def test_scorers_receive_probabilities_and_original_labels():
    labels = np.array(["no", "yes"])[y]
    options = {"Cs": [1, 10], "gammas": 0.2, "random_state": 0}
    assert -0.5 < SVCCV(scoring="neg_log_loss", **options).fit(X, labels).best_score_ < 0
    f1 = make_scorer(f1_score, pos_label="yes")
    model = SVCCV(scoring=f1, probability=True, **options).fit(X, labels)
    assert model.best_score_ > 0.8
    assert np.mean(model.classes_[model.predict_proba(X).argmax(axis=1)] == labels) > 0.8


def test_always_undefined_score_raises():
    with pytest.raises(ValueError, match="undefined on every fold"):
        SVCCV(scoring=lambda *_: np.nan).fit(X, y)


@for_each_estimator
def test_search_ignores_zero_weight_rows_and_weight_scale(cls, X, y):
    has_weight = np.arange(len(y)) % 3 > 0
    expected = cls(random_state=0).fit(X[has_weight], y[has_weight])
    actual = cls(random_state=0).fit(X, y, 1024.0 * has_weight)
    assert actual.best_score_ == pytest.approx(expected.best_score_, abs=1e-3)
    assert actual.best_params_["C"] == pytest.approx(expected.best_params_["C"] / 1024)


def test_balanced_weights_are_searched_by_balanced_accuracy():
    X, y = make_classification(400, 5, weights=[0.95], flip_y=0, random_state=0)
    default, explicit = (
        SVCCV(class_weight="balanced", scoring=scoring, random_state=0).fit(X, y)
        for scoring in (None, "balanced_accuracy")
    )
    assert default.best_score_ == pytest.approx(explicit.best_score_, abs=0.02)
    assert default.best_estimator_.class_weight == "balanced"


def test_degenerate_data_is_fitted():
    y_with_singleton = np.append(np.sort(y[:-1]), 2)
    assert SVCCV().fit(X, y_with_singleton).classes_.tolist() == [0, 1, 2]
    assert SVCCV().fit([[0], [1]], ["a", "b"]).predict([[0.1]]) == ["a"]
    assert np.isfinite(SVCCV().fit(np.ones((20, 2)), y[:20]).decision_function(X[:, :2])).all()
    np.testing.assert_allclose(SVRCV().fit(X[:20], np.full(20, 7.0)).predict(X), 7)


@for_each_estimator
def test_saved_model_keeps_cv_results(cls, X, y, tmp_path):
    model = cls(cv=KFold(2), random_state=0).fit(X, y)
    stackcade.save_model(model, tmp_path / "model.skops")
    loaded = stackcade.load_model(tmp_path / "model.skops")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    pd.testing.assert_frame_equal(
        *(pd.DataFrame(estimator.cv_results_) for estimator in (loaded, model))
    )


def test_verbose_prints_a_line_for_each_candidate(capsys):
    model = SVCCV(verbose=True, random_state=0).fit(X, y)
    assert capsys.readouterr().err.count(" scores ") == len(model.cv_results_["params"])


@pytest.mark.parametrize("cls", [SVCCV, SVRCV])
def test_docstring_describes_every_parameter(cls):
    entries = [line.partition(" : ")[0] for line in cls.__doc__.splitlines() if " : " in line]
    assert set(cls().get_params()) <= set(", ".join(entries).split(", "))
