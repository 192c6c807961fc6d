"""Problems on which a local search over C and γ alone returns a poor model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import stackcade
from stackcade import SVC, SVCCV, SVR, SVRCV


def generate_rare_class(row_count):
    """Return X, a noisy class of about 5%, and the best possible ranking."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(row_count, 8))
    signal = X[:, :3].sum(axis=1)
    return X, signal + 1.5 * rng.logistic(size=row_count) > 5.3, signal


@pytest.mark.parametrize("copy_count", [1, 2])
def test_short_period_on_trend_is_fitted(copy_count):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.uniform(0, 10, (1200 // copy_count, 1)), copy_count, axis=0)
    y = X[:, 0] / 3 + np.cos(30 * X[:, 0]) + 0.1 * rng.normal(size=len(X))
    assert SVRCV(random_state=0).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.97


def test_checkerboard_finer_than_first_sample_is_fitted():
    X = np.random.default_rng(0).uniform(0, 16, (5000, 2))
    y = X.astype(int).sum(axis=1) % 2
    expected = SVC(C=10, gamma=4).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
    actual = SVCCV(random_state=0).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
    assert actual > expected - 0.02 > 0.8


def test_noisy_rare_class_is_ranked_with_balanced_weights():
    X, y, signal = generate_rare_class(5000)
    model = SVCCV(scoring="roc_auc", random_state=0).fit(X[:1000], y[:1000])
    actual = roc_auc_score(y[1000:], model.decision_function(X[1000:]))
    assert actual > roc_auc_score(y[1000:], signal[1000:]) - 0.03
    assert model.best_params_["class_weight"] == model.best_estimator_.class_weight == "balanced"


def test_auto_chooses_no_weights_where_they_score_higher():
    X, y, _ = generate_rare_class(300)
    model = SVCCV(class_weight="auto", Cs=1, gammas=0.05, random_state=0).fit(X, y)
    assert model.best_params_ == {"C": 1, "gamma": 0.05, "class_weight": None}
    assert model.best_estimator_.class_weight is None


@pytest.mark.parametrize(
    ("options", "is_searched"),
    [
        ({}, False),
        ({"scoring": "accuracy"}, False),
        ({"scoring": "recall"}, False),
        ({"scoring": "roc_auc", "class_weight": None}, False),
        ({"scoring": "roc_auc", "class_weight": {True: 3}}, False),
        ({"scoring": "average_precision"}, True),
        ({"scoring": "balanced_accuracy"}, True),
        ({"scoring": "f1"}, True),
        ({"scoring": lambda model, X, y: model.score(X, y)}, True),
    ],
)
def test_scoring_and_class_weight_decide_whether_weighting_is_searched(options, is_searched):
    X, y, _ = generate_rare_class(200)
    model = SVCCV(Cs=1, gammas=0.1, cv=2, random_state=0, **options).fit(X, y)
    if is_searched:
        assert set(model.cv_results_["param_class_weight"]) == {None, "balanced"}
    else:
        assert set(model.best_params_) == {"C", "gamma"}
        assert model.best_estimator_.class_weight == options.get("class_weight")


def test_searched_weighting_is_printed_saved_and_pickled(tmp_path, capsys):
    X, y, _ = generate_rare_class(200)
    model = SVCCV(scoring="roc_auc", Cs=1, gammas=0.1, cv=2, verbose=True, random_state=0).fit(X, y)
    assert "class_weight=balanced scores" in capsys.readouterr().err
    stackcade.save_model(model, tmp_path / "model.skops")
    for loaded in stackcade.load_model(tmp_path / "model.skops"), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(
            pd.DataFrame(loaded.cv_results_), pd.DataFrame(model.cv_results_)
        )


@pytest.mark.parametrize("noise", [0, 1e-6])
@pytest.mark.filterwarnings("error")
def test_rare_large_targets_are_fitted(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    y = np.where(X[:, 0] > 2.4, 500 * X[:, 0], noise * rng.normal(size=len(X)))
    train, test = (X[:1000], y[:1000]), (X[1000:], y[1000:])
    expected = SVR(C=1e4, gamma=1, epsilon=10).fit(*train).score(*test)
    assert SVRCV(random_state=0).fit(*train).score(*test) > expected - 0.1 > 0.5


@pytest.mark.parametrize(("fill_value", "fill_count"), [(1e20, 1), (-9999, 5)])
def test_fill_values_are_reported_and_do_not_stop_search(fill_value, fill_count):
    X = np.random.default_rng(0).uniform(size=(300, 1))
    y = np.sin(40 * X[:, 0])
    y[:fill_count] = fill_value
    with pytest.warns(UserWarning, match=f"y has {fill_count} extreme"):
        model = SVRCV(random_state=0).fit(X, y)
    assert model.score(X[fill_count:], y[fill_count:]) > 0.98


@pytest.mark.parametrize("score_count", [0, 1, 12])
def test_keyboard_interrupt_keeps_results_so_far(score_count):
    X, y, _ = generate_rare_class(200)
    model, scores = SVCCV(Cs=1, gammas=7, cv=2, n_jobs=1, random_state=0).fit(X, y), []

    def score_until_interrupt(estimator, X, y):
        if len(scores) == score_count:
            raise KeyboardInterrupt
        scores.append(estimator.score(X, y))
        return scores[-1]

    with pytest.raises(KeyboardInterrupt):
        model.set_params(gammas=None, scoring=score_until_interrupt).fit(X, y)
    best = pd.DataFrame(model.cv_results_).iloc[model.best_index_]
    assert model.best_params_ == best.params
    assert model.best_params_["gamma"] != 7
    assert score_count - 8 <= model.cv_results_["n_folds"].sum() <= score_count
    assert np.isfinite(model.best_score_) == (score_count > 0)
    with pytest.raises(NotFittedError):
        model.predict(X)
