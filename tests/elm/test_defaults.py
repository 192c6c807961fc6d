"""The default behaviour: data-driven initialization, selection of C, and early stopping."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import stackcade as sc


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "sine"])
def test_every_activation_learns(make_classifier, classification_data, activation):
    X, y = classification_data
    assert (
        make_classifier(activation=activation).fit(X[:4000], y[:4000]).score(X[4000:], y[4000:])
        > 0.8
    )


def test_accuracy_is_invariant_to_feature_scale(make_classifier, classification_data):
    X, y = classification_data
    unscaled = (X + 3) * np.logspace(-5, 6, X.shape[1])
    scores = [
        make_classifier().fit(Z[:4000], y[:4000]).score(Z[4000:], y[4000:]) for Z in (X, unscaled)
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.03)


def test_responses_need_no_scaling(make_regressor, regression_data):
    X, Y = regression_data
    predicted = make_regressor(n_hidden=150).fit(X[:4000], Y[:4000]).predict(X[4000:])
    assert r2_score(Y[4000:], predicted, multioutput="raw_values").min() > 0.9


def test_outlying_row_gets_bounded_prediction(make_regressor, regression_data):
    X, y = regression_data[0], regression_data[1][:, 0]
    predicted = make_regressor(activation="relu").fit(X, y).predict(1e4 * (X[:100] - 0.5))
    assert predicted.min() == pytest.approx(y.min() - np.ptp(y))
    assert predicted.max() == pytest.approx(y.max() + np.ptp(y))


def test_constant_response_is_predicted(make_regressor, regression_data):
    X = regression_data[0][:200]
    assert_allclose(make_regressor().fit(X, np.full(200, 7.5)).predict(X), 7.5)


@pytest.mark.parametrize("row_count", [150, 1500])
def test_selected_C_is_near_optimal_on_test_rows(regression_data, row_count):
    X, y = regression_data[0], regression_data[1][:, 0]
    noisy_y = y[:row_count] + np.random.default_rng(0).normal(0, 2, row_count)

    def compute_test_score(C):
        model = sc.ELMRegressor(200, C=C, random_state=0).fit(X[:row_count], noisy_y)
        return model.score(X[4000:], y[4000:])

    assert (
        compute_test_score(None) > max(map(compute_test_score, 2.0 ** np.arange(-8, 16, 2))) - 0.03
    )


@pytest.mark.parametrize("weight", [2.0**-10, 2.0**10])
def test_selected_model_is_invariant_to_weight_scale(regression_data, weight):
    X, y = regression_data[0][:150], regression_data[1][:150, 0]
    model = sc.ELMRegressor(random_state=0)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X, y, np.full(150, weight)).predict(X), expected)


def test_duplicate_rows_do_not_make_selected_C_overfit(regression_data):
    X, y = regression_data[0], regression_data[1][:, 0]
    noisy_y = y[:150] + np.random.default_rng(0).normal(0, 2, 150)
    once, repeated = (
        sc.ELMRegressor(random_state=0).fit(X[:150].repeat(n, axis=0), noisy_y.repeat(n))
        for n in (1, 4)
    )
    assert repeated.C_ == once.C_ / 4  # The same model, since every sum is four times as large.
    assert_allclose(repeated.predict(X), once.predict(X), atol=1e-3)


def test_refit_with_selected_C_gives_same_model(make_classifier, classification_data):
    selected = make_classifier().fit(*classification_data)
    refitted = make_classifier(C=selected.C_).fit(*classification_data)
    assert_allclose(
        refitted.decision_function(classification_data[0]),
        selected.decision_function(classification_data[0]),
        atol=0.01,
    )


@pytest.fixture(params=[sc.DSNClassifier, sc.FDSNClassifier, sc.DSNRegressor, sc.FDSNRegressor])
def early_stopped_fit(request, classification_data):
    """Return a stack that stopped early, because a third of its labels are noise, and its data."""
    X, y = classification_data[0][:900], classification_data[1][:900].copy()
    y[::3] = np.random.default_rng(0).integers(4, size=300)
    model = request.param(40, 60, C=100.0, early_stopping=True, n_iter_no_change=3, random_state=0)
    return model.fit(X, y), X, y


def test_early_stopping_keeps_the_best_modules(early_stopped_fit):
    model, X, _ = early_stopped_fit
    errors = model.validation_errors_
    assert len(errors) == model.n_modules_ + 3 < 60
    assert errors[model.n_modules_ - 1] == pytest.approx(errors.min(), rel=1e-3)
    stages = list(model.staged_predict(X))
    assert len(stages) == model.n_modules_
    assert_array_equal(stages[-1], model.predict(X))


def test_early_stopping_drops_the_weights_of_later_modules(early_stopped_fit):
    model, X, y = early_stopped_fit
    size = model.n_parameters_
    model.set_params(early_stopping=False, n_modules=model.n_modules_).fit(X, y)
    assert model.n_parameters_ == size
    assert not hasattr(model, "validation_errors_")


@pytest.mark.parametrize("stack_class", [sc.DSNClassifier, sc.FDSNClassifier])
@pytest.mark.parametrize("count", [1, 3])
def test_truncated_stack_matches_staged_prediction(stack_class, classification_data, count):
    model = stack_class(10, 6, random_state=0).fit(*classification_data)
    stage = list(model.staged_predict(classification_data[0]))[count - 1]
    model.network_.truncate_modules(count)
    assert_array_equal(model.predict(classification_data[0]), stage)


def test_early_stopping_raises_on_too_few_rows(classification_data):
    with pytest.raises(ValueError, match="early_stopping=False"):
        sc.FDSNClassifier(early_stopping=True, validation_fraction=1e-6).fit(
            *(array[:9] for array in classification_data)
        )
