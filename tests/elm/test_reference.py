"""The estimators, against the paper's equations in float64 and its parameter counts."""

import pickle

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import stackcade as sc
from stackcade.study.literal import LiteralELM


def build_reference(method, C, n_hidden=60, seed=0):
    return LiteralELM(method, n_hidden, C, 4, n_hidden // 2, seed)


@settings(max_examples=15)
@given(
    row_count=st.integers(5, 120),
    n_features=st.integers(1, 9),
    n_hidden=st.integers(8, 50),
    n_classes=st.integers(3, 5),
    C=st.sampled_from([2.0**-7, 1.0, 2.0**5]),
    seed=st.integers(0, 1000),
)
def test_small_problems_match_reference(
    method, make_classifier, row_count, n_features, n_hidden, n_classes, C, seed
):
    # With one feature, the autoencoder's weights have so low a numerical rank that rounding error
    # determines some principal components, in the reference too.
    assume(method != "aeselm" or n_features > 1)
    X, X_test = np.random.default_rng(seed).uniform(-1, 1, (2, row_count, n_features))
    y = np.arange(row_count) % n_classes
    model = make_classifier(n_hidden=n_hidden, C=C, init="uniform", random_state=seed).fit(X, y)
    reference = build_reference(method, C, n_hidden, seed).fit(X, y)
    assert_allclose(model.decision_function(X_test), reference.decision_function(X_test), atol=1e-6)


@pytest.mark.parametrize("C", [2.0**-7, 2.0**10])
def test_float32_predictions_match_float64_reference(
    method, make_classifier, classification_data, C
):
    X, y = classification_data
    model = make_classifier(C=C, init="uniform").fit(X[:5000], y[:5000])
    reference = build_reference(method, C).fit(X[:5000], y[:5000])
    assert model.network_.layer.W.dtype == np.float32
    assert np.mean(model.predict(X[5000:]) == reference.predict(X[5000:])) >= 0.995


@pytest.mark.parametrize("n_features", [2, 12])
@pytest.mark.parametrize("C", [1.0, 2.0**10, 2.0**20])
def test_wide_layer_matches_reference_at_any_C(classification_data, C, n_features):
    X, y = classification_data[0][:, :n_features], classification_data[1]
    model = sc.ELMClassifier(400, C=C, init="uniform", random_state=0).fit(X, y)
    reference = build_reference("relm", C, 400).fit(X, y)
    assert_allclose(model.decision_function(X), reference.decision_function(X), atol=0.01)


def test_parameter_counts_match_section_3_3(method, make_classifier, classification_data):
    d, m, L, S, n_components = 12, 4, 60, 4, 30
    stacked_count = (
        (d + 1) * (L + (S - 1) * (L - n_components)) + (S - 1) * L * n_components + L * m
    )
    expected = {
        "relm": (d + 1 + m) * L,
        "dsn": sum((d + k * m + 1 + m) * L for k in range(S)),
        "fdsn": (d + 1) * L + S * L * m + (S - 1) * m * L,
        "selm": stacked_count,
        "aeselm": stacked_count,
    }[method]
    assert make_classifier(init="uniform").fit(*classification_data).n_parameters_ == expected
    assert (
        make_classifier().fit(*classification_data).n_parameters_ == expected + 2 * d
    )  # Centres and clip radii.
    assert build_reference(method, 1.0).fit(*classification_data).n_parameters_ == expected


def test_pickle_size_is_close_to_parameter_size(make_classifier, classification_data):
    model = make_classifier().fit(*classification_data)
    assert len(pickle.dumps(model)) < 4 * model.n_parameters_ + 6000


@pytest.mark.parametrize(
    "stack_class", [sc.DSNClassifier, sc.FDSNClassifier, sc.StackedELMClassifier]
)
def test_each_stage_matches_stack_of_that_depth(stack_class, classification_data):
    X, y = classification_data[0][:600], classification_data[1][:600]
    params = {"C": 8.0, "init": "uniform", "random_state": 0}
    stages = list(stack_class(30, 3, **params).fit(X, y).staged_predict(X))
    assert len(stages) == 3
    assert_array_equal(stages[0], sc.ELMClassifier(30, **params).fit(X, y).predict(X))
    for depth, stage in enumerate(stages, 1):
        assert_array_equal(stage, stack_class(30, depth, **params).fit(X, y).predict(X))


def test_reference_rejects_unknown_method(classification_data):
    with pytest.raises(ValueError, match=r"one of .*'aeselm'"):
        LiteralELM("elm").fit(*classification_data)
