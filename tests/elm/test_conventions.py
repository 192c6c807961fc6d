"""scikit-learn's estimator checks, mostly on small networks, and its other conventions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import stackcade as sc
from stackcade import elm

ESTIMATORS = [
    sc.ELMClassifier(),
    sc.ELMRegressor(40),
    sc.FDSNClassifier(40, 2),
    sc.FDSNRegressor(40, 2),
    sc.DSNClassifier(40, 2),
    sc.DSNRegressor(40, 2),
    sc.StackedELMClassifier(40, 2),
    sc.StackedELMClassifier(40, 2, autoencoder=True),
]


@parametrize_with_checks(ESTIMATORS)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", elm.__all__)
def test_docstring_describes_every_parameter(name):
    estimator = getattr(elm, name)
    assert estimator is getattr(sc, name)
    for parameter, default in estimator().get_params().items():
        (line,) = (
            line for line in estimator.__doc__.splitlines() if line.startswith(f"{parameter} : ")
        )
        assert line.endswith(f"default={default!r}")


def test_transform_returns_last_hidden_output(make_classifier, classification_data):
    model = make_classifier().fit(*classification_data)
    H = model.transform(classification_data[0])
    np.testing.assert_allclose(
        H @ model.network_.B[-1], model.decision_function(classification_data[0]), atol=2e-3
    )


def test_transform_follows_set_output(make_regressor, regression_data):
    frame = pd.DataFrame(regression_data[0][:50], index=range(100, 150)).add_prefix("x")
    model = make_regressor().set_output(transform="pandas")
    H = model.fit_transform(frame, regression_data[1][:50])
    assert H.index.equals(frame.index)
    assert H.columns.tolist() == [f"{type(model).__name__.lower()}{i}" for i in range(60)]
