"""Round trips through `save_model` and `load_model` for scikit-learn's meta-estimators."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import RandomizedSearchCV, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sklearn.utils import all_estimators

from stackcade import SVC, SVR, load_model, save_model
from stackcade.exceptions import InputError
from stackcade.persistence.serializable import DistributionPlaceholder

pytestmark = pytest.mark.filterwarnings("error:.*load_model")

X = np.random.default_rng(0).normal(size=(60, 3))
LABELS = (X[:, 0] + X[:, 1] > 0).astype(int)
META_ESTIMATORS = {
    name: cls
    for name, cls in all_estimators()
    if issubclass(cls, MetaEstimatorMixin)
    or {"estimator", "estimators", "regressor", "steps", "transformers", "transformer_list"}
    & inspect.signature(cls).parameters.keys()
}


def save_and_load(model, directory):
    save_model(model, directory / "model.skops")
    return load_model(directory / "model.skops")


def fit_meta_estimator(name):
    y = np.c_[LABELS, X[:, 2] > 0] if "MultiOutput" in name or "Chain" in name else LABELS
    base = SVC(kernel="linear", probability=name == "SelfTrainingClassifier", random_state=0)
    if "Regressor" in name or "Imputer" in name:
        base = SVR(kernel="linear")
    arguments = {
        "estimator": base.fit(X, y) if name == "FrozenEstimator" else base,
        "estimators": [("svm", base)],
        "regressor": base,
        "steps": [("svm", base)],
        "transformers": [("scaler", StandardScaler(), slice(0, 2))],
        "transformer_list": [("scaler", StandardScaler())],
        "param_grid": {"C": range(1, 3)},
        "param_distributions": {"C": scipy.stats.loguniform(1, 9)},
        "cv": 2,
        "n_estimators": 2,
        "n_iter": 2,
        "max_iter": 1,
        "min_samples": 30,
        "residual_threshold": 1,
        "sparse_output": False,
        "min_resources": 30,
        "thresholds": 5,
        "random_state": 0,
    }
    parameters = inspect.signature(META_ESTIMATORS[name]).parameters
    model = META_ESTIMATORS[name](**{key: arguments[key] for key in arguments.keys() & parameters})
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


@pytest.mark.parametrize("name", META_ESTIMATORS)
def test_meta_estimator_round_trip(name, tmp_path):
    model = fit_meta_estimator(name)
    loaded = save_and_load(model, tmp_path)
    methods = "predict", "predict_proba", "decision_function", "transform"
    available_methods = [method for method in methods if hasattr(model, method)]
    assert available_methods
    for method in available_methods:
        np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        TunedThresholdClassifierCV(SVC(), scoring="f1", cv=2, thresholds=5, store_cv_results=True),
        make_pipeline(SelectKBest(mutual_info_classif, k=2), SVC(kernel=laplacian_kernel)),
        make_pipeline(SplineTransformer(), MLPClassifier(2, max_iter=2)),
        make_pipeline(make_column_transformer((StandardScaler(), pd.Index(["c", "a"]))), SVC()),
        GaussianProcessClassifier(),
    ],
)
def test_components_of_scikit_learn_estimators_are_trusted(model, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    loaded = save_and_load(model.fit(frame, LABELS), tmp_path)
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))
    clone(loaded).fit(frame, LABELS)


def test_every_named_scorer_is_trusted(tmp_path):
    scorers = [get_scorer(name) for name in get_scorer_names()]
    assert repr(save_and_load(scorers, tmp_path)) == repr(scorers)


def test_loaded_distributions_sample_the_same_candidates(tmp_path):
    distributions = {"C": scipy.stats.expon(scale=5), "degree": scipy.stats.randint(1, 9)}
    search = RandomizedSearchCV(SVC(), distributions, n_iter=3, cv=2, random_state=0).fit(X, LABELS)
    refitted = clone(save_and_load(search, tmp_path)).fit(X, LABELS)
    assert refitted.cv_results_["params"] == search.cv_results_["params"]


def test_metadata_requests_are_preserved(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight="weight")
        requests = save_and_load(model, tmp_path).get_metadata_routing().fit.requests
    assert requests == {"sample_weight": "weight"}


def test_scipy_function_is_not_restored_as_a_distribution(tmp_path):
    with pytest.raises(ValueError, match="name='describe'"):
        save_model(DistributionPlaceholder("describe", ([1, 2],), {}), tmp_path / "model.skops")


def test_distribution_state_is_not_trusted(tmp_path):
    with pytest.warns(UserWarning, match="uniform_gen"):
        save_model(scipy.stats.uniform, tmp_path / "model.skops")
    with pytest.raises(InputError, match="not trusted"):
        load_model(tmp_path / "model.skops")


def test_model_that_cannot_be_loaded_is_not_saved(tmp_path):
    class LocalSVC(SVC):
        pass

    with pytest.raises(ValueError, match="LocalSVC"):
        save_model(LocalSVC(), tmp_path / "model.skops")
    assert not list(tmp_path.iterdir())
