"""Stackcade's estimators, their peers, and the cases that compare them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness.datasets import DataSource

CACHE_SIZE_MB = 4000


@dataclass(frozen=True)
class EstimatorCase:
    """A data set, and the estimators that are fitted on it with `params`."""

    name: str
    data: DataSource
    estimators: tuple[str, ...]
    params: dict[str, Any] = field(default_factory=dict)
    input_type: str = "numpy"  # Or "pandas", "dask", "precomputed", or "search" for GridSearchCV.
    svm_class: str = "SVC"  # The class that the SVM peers import from their libraries.
    compare_predictions: bool = False  # With the reference estimator's, which isn't stopped early.
    compare_objectives: bool = False  # Of the dual. The cost is quadratic in the support vectors.
    verify_kkt_gap: bool = False  # Of a two-class SVC, over all rows, in NumPy.
    measure_memory: bool = False  # In a new process for each stackcade estimator.
    unlimited_estimators: tuple[str, ...] = ()  # Those whose fit has no timeout.
    repeat_seconds: float = 1.0  # The time budget for repeating a fit.

    @property
    def group(self) -> str:
        return self.name.partition("/")[0]


@dataclass(frozen=True)
class EstimatorSpec:
    """An estimator to measure, which `build` creates from a case's parameters.

    Estimators of one `library` share a process. `peers` names the estimators with which its times
    are compared, and `reference` the one with which its predictions are compared.
    """

    library: str
    build: Callable[..., Any]
    peers: tuple[str, ...] = ()
    reference: str = ""
    uses_float32: bool = False


class Hpelm(BaseEstimator):
    """hpelm behind scikit-learn's interface, on the same 0/1 targets as stackcade's ELMs."""

    def __init__(self, n_hidden: int = 500, C: float = 1.0, is_classifier: bool = True) -> None:
        self.n_hidden, self.C, self.is_classifier = n_hidden, C, is_classifier

    def fit(self, X: Any, y: np.ndarray) -> Self:
        X, T = np.asarray(X), y[:, None]
        if self.is_classifier:
            self.classes_ = np.unique(y)
            T = self.classes_ == T
        elm = resolve_name("hpelm.ELM")
        self.elm_ = elm(X.shape[1], T.shape[1], precision=X.dtype.type, norm=1 / self.C)
        self.elm_.add_neurons(self.n_hidden, "sigm")
        self.elm_.train(X, T.astype(X.dtype))
        return self

    def predict(self, X: Any) -> np.ndarray:
        T = self.elm_.predict(np.asarray(X))
        return self.classes_[T.argmax(axis=1)] if self.is_classifier else T[:, 0]


def _import_lazily(path: str, **fixed_params: Any) -> Callable[..., Any]:
    """Return a factory that imports `path` when called, so a worker loads only its library."""
    return lambda **params: resolve_name(path)(**(fixed_params | params))


def _build_elm_baseline(
    build: Callable[..., Any], init: str = "", probability: bool = False, **params: Any
) -> Any:
    """Call `build` without the parameters `init` and `probability`, which baseline ELMs lack."""
    return build(**params)


def _build_svm_peer(module: str, estimator: str = "SVC", **params: Any) -> Any:
    return resolve_name(f"{module}.{estimator}")(**({"cache_size": CACHE_SIZE_MB} | params))


def _build_nystroem(ridge: type) -> Any:
    return make_pipeline(Nystroem(n_components=500, random_state=0), ridge(np.logspace(-6, 2, 9)))


def _build_mlp_regressor() -> Any:
    return TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())


def _define_stackcade(
    name: str, peers: tuple[str, ...], reference: str = "", **fixed_params: Any
) -> EstimatorSpec:
    return EstimatorSpec(
        "stackcade",
        _import_lazily(f"stackcade.{name}", random_state=0, **fixed_params),
        peers,
        reference,
    )


def _define_hpelm(bit_count: int, is_classifier: bool) -> EstimatorSpec:
    build = partial(_build_elm_baseline, Hpelm, is_classifier=is_classifier)
    return EstimatorSpec("hpelm", build, uses_float32=bit_count == 32)


def _define_reference(method: str) -> EstimatorSpec:
    build = _import_lazily(
        "stackcade.study.literal.LiteralELM", method=method, n_hidden=100, random_state=0
    )
    return EstimatorSpec("numpy", partial(_build_elm_baseline, build))


SVC_PEERS = ("intelex float32", "intelex float64", "scikit-learn")
HPELM_CLASSIFIERS = ("hpelm float32", "hpelm float64")
HPELM_REGRESSORS = ("hpelm regressor float32", "hpelm regressor float64")
CLASSIFIER_PEERS = ("Nystroem + RidgeClassifierCV", "MLPClassifier")
REGRESSOR_PEERS = ("Nystroem + RidgeCV", "MLPRegressor")


def _define_stack(name: str, method: str, **fixed_params: Any) -> EstimatorSpec:
    return _define_stackcade(
        name, (f"literal {method}", *CLASSIFIER_PEERS), f"literal {method}", **fixed_params
    )


STACKCADE_ESTIMATORS = {
    "SVC": _define_stackcade("SVC", SVC_PEERS, "scikit-learn", cache_size=CACHE_SIZE_MB),
    **{
        name: EstimatorSpec(
            "stackcade",
            _import_lazily(f"stackcade.{name}", cache_size=CACHE_SIZE_MB),
            SVC_PEERS,
            "scikit-learn",
        )
        for name in ("SVR", "NuSVR", "NuSVC", "OneClassSVM")
    },
    "SVC with probabilities": _define_stackcade(
        "SVC", ("scikit-learn with probabilities",), probability=True
    ),
    "CellSVR": _define_stackcade("CellSVR", ("SVR",)),
    "CascadeSVC": _define_stackcade("CascadeSVC", ("CascadeSVC on LIBSVM",), "SVC"),
    "CascadeKNNClassifier": _define_stackcade(
        "CascadeKNNClassifier", ("CascadeKNNClassifier on LIBSVM",)
    ),
    "CellSVC": _define_stackcade("CellSVC", SVC_PEERS, "SVC"),
    "ELMClassifier": _define_stackcade(
        "ELMClassifier", (*HPELM_CLASSIFIERS, "literal relm", *CLASSIFIER_PEERS), "literal relm"
    ),
    "DSNClassifier": _define_stack("DSNClassifier", "dsn"),
    "FDSNClassifier": _define_stack("FDSNClassifier", "fdsn"),
    "S-ELM": _define_stack("StackedELMClassifier", "selm"),
    "AE-S-ELM": _define_stack("StackedELMClassifier", "aeselm", autoencoder=True),
    "ELMRegressor": _define_stackcade("ELMRegressor", (*HPELM_REGRESSORS, *REGRESSOR_PEERS)),
    "DSNRegressor": _define_stackcade("DSNRegressor", REGRESSOR_PEERS),
    "FDSNRegressor": _define_stackcade("FDSNRegressor", REGRESSOR_PEERS),
}

_build_intelex = partial(_build_svm_peer, "sklearnex.svm")
ESTIMATORS = {
    **STACKCADE_ESTIMATORS,
    "intelex float32": EstimatorSpec("intelex", _build_intelex, uses_float32=True),
    "intelex float64": EstimatorSpec("intelex", _build_intelex),
    "scikit-learn": EstimatorSpec("sklearn", partial(_build_svm_peer, "sklearn.svm")),
    "scikit-learn with probabilities": EstimatorSpec(
        "sklearn", partial(_build_svm_peer, "sklearn.svm", probability=True, random_state=0)
    ),
    **{
        f"{name} on LIBSVM": _define_stackcade(name, (), solver="libsvm")
        for name in ("CascadeSVC", "CascadeKNNClassifier")
    },
    **{
        f"hpelm float{bit_count}": _define_hpelm(bit_count, is_classifier=True)
        for bit_count in (32, 64)
    },
    **{
        f"hpelm regressor float{bit_count}": _define_hpelm(bit_count, is_classifier=False)
        for bit_count in (32, 64)
    },
    **{
        f"literal {method}": _define_reference(method)
        for method in ("relm", "dsn", "fdsn", "selm", "aeselm")
    },
    "Nystroem + RidgeClassifierCV": EstimatorSpec(
        "sklearn", partial(_build_nystroem, RidgeClassifierCV)
    ),
    "Nystroem + RidgeCV": EstimatorSpec("sklearn", partial(_build_nystroem, RidgeCV)),
    "MLPClassifier": EstimatorSpec("sklearn", partial(MLPClassifier, random_state=0)),
    "MLPRegressor": EstimatorSpec("sklearn", _build_mlp_regressor),
}
