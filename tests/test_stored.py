"""The serialized state of estimators, and pickles written by released versions."""

import copy
import pickle
import pickletools
from dataclasses import fields

import numpy as np
import pytest
from pickle_fixtures import MODELS_DIRECTORY, OUTPUTS_FILENAME, load_dataset
from sklearn.datasets import load_iris

import stackcade
from stackcade import SVC, ELMClassifier
from stackcade.stored import COMPONENT_CLASSES, VERSION_KEY, blank_estimator

X, y = load_iris(return_X_y=True)
ESTIMATOR_NAMES = [
    name for name in stackcade.__all__ if hasattr(getattr(stackcade, name), "predict")
]

# Each component's tag and fields, as in users' files. Changing a released one needs a new format.
PINNED = {
    # SVMs
    "cells": "regions models",
    "kernel": "name gamma degree coef0",
    "libsvm model": "kernel vectors n_support coef intercept arithmetic sigmoids estimator solved",
    "neighbours": "X y weight",
    "node work": "name after round layer node n_rows n_support cpu_seconds started ended bytes_in "
    "worker",
    "regions": "centres reach",
    "svm model": "kernel vectors n_support coef intercept arithmetic sigmoids",
    # ELMs
    "class coding": "classes",
    "column clipping": "centre reach",
    "dsn network": "layer activation links B",
    "elm network": "layer activation links B",
    "fdsn network": "layer activation links B",
    "held-out scores": "T_hat labels weight",
    "layer": "W bias clipping",
    "response coding": "mean unit flat extent",
    "ridge sums": "gram cross",
    "row totals": "n_rows weight squared_weight n_not_counts energy copied_weight",
    "stacked elm network": "layer activation links B",
    "stream": "coding network sums totals order",
    "stream order": "recent_mean squared_distance",
    "distribution profile": "tested_columns known_columns quantiles fractions row_count",
    "row sample": "X y weight summed_weight index",
    "stream monitor": "reservoir pending profile tested_index change_index validated_index "
    "rejection_count",
    "stream progress": "stream C seed n_rows n_drawn_from n_reviewed opening scores priorities "
    "slopes monitor stack_is_worse",
    # Tables
    "column": "name kind note centre scale marks_missing categories bound is_flag calendar_groups "
    "is_periodic_only",
    "reading": "name kind note decimal unit date_order last_year notation missing_values",
    "schema": "readings separator header",
}


class PlainSubclass(SVC):
    pass


class SubclassWithGetstate(SVC):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "log"}


def test_component_tags_and_fields_are_unchanged():
    assert stackcade.TableEncoder  # Importing an estimator registers its components.
    actual = {
        tag: " ".join(field.name for field in fields(cls)) for tag, cls in COMPONENT_CLASSES.items()
    }
    assert actual == PINNED


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_pickle_references_only_stored_module(name):
    model = getattr(stackcade, name)().fit(X, y)
    expected = model.predict(X)
    pickled = pickle.dumps(model)
    strings = {
        argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)
    }
    assert {argument for argument in strings if argument.startswith("stackcade")} == {
        "stackcade.stored"
    }
    np.testing.assert_array_equal(pickle.loads(pickled).predict(X), expected)


def test_state_shares_arrays_and_excludes_caches():
    model = SVC().fit(X, y)
    size_before_predict = len(pickle.dumps(model))
    model.predict(X)
    assert len(pickle.dumps(model)) == size_before_predict
    assert copy.copy(model).support_vectors_ is model.support_vectors_


def test_partial_fit_resumes_after_unpickling():
    model = ELMClassifier(random_state=0).partial_fit(X[::2], y[::2], classes=[0, 1, 2])
    loaded = pickle.loads(pickle.dumps(model))
    scores = [
        estimator.partial_fit(X[1::2], y[1::2]).decision_function(X)
        for estimator in (model, loaded)
    ]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("subclass", [PlainSubclass, SubclassWithGetstate])
def test_pickled_subclass_preserves_type_and_attributes(subclass):
    model = subclass(C=3).fit(X, y)
    model.note = {"by": ("me", 1)}
    loaded = pickle.loads(pickle.dumps(model))
    assert (type(loaded), loaded.C, loaded.note) == (subclass, 3, model.note)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_parameter_missing_from_state_gets_default():
    state = SVC(C=3).__getstate__()
    del state["tol"]
    model = blank_estimator("SVC")
    model.__setstate__(state)
    assert model.get_params() == SVC(C=3).get_params()


def test_unsupported_pickle_format_raises():
    with pytest.raises(ValueError, match="pickled in format 99"):
        blank_estimator("SVC").__setstate__(SVC().__getstate__() | {VERSION_KEY: 99})


def test_format_2_has_seven_pickle_fixtures():
    assert len(list(MODELS_DIRECTORY.glob("format-2/pickles/*.pkl"))) == 7


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "path",
    sorted(MODELS_DIRECTORY.glob("format-*/pickles/*.pkl")),
    ids=lambda path: f"{path.parts[-3]}-{path.stem}",
)
def test_released_pickle_reproduces_recorded_outputs(path):
    model = pickle.loads(path.read_bytes())
    X_test, _ = load_dataset(path.stem)
    with np.load(path.with_name(OUTPUTS_FILENAME)) as outputs:
        expected_outputs = {
            key.partition(".")[2]: outputs[key]
            for key in outputs
            if key.startswith(f"{path.stem}.")
        }
    assert "predict" in expected_outputs
    for method, expected in expected_outputs.items():
        # Float32 rounding depends on the SIMD width. Integer labels must still be equal.
        np.testing.assert_allclose(getattr(model, method)(X_test), expected, rtol=1e-5, atol=2e-5)
