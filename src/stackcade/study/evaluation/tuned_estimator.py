"""The estimator that a comparison evaluates: hyperparameter search, fit and calibration."""

from typing import Any, Self

import numpy as np
from joblib import parallel_config
from sklearn.base import BaseEstimator, clone, is_classifier
from threadpoolctl import threadpool_limits

from stackcade.calibration import LabelCalibrator
from stackcade.data.dataset import SplitConfig
from stackcade.data.splits import Folds, build_validation_folds
from stackcade.parallel.blas_limits import use_single_threaded_blas
from stackcade.parallel.thread_limits import resolve_thread_count
from stackcade.study.searches import SEARCHES

# If X has fewer elements, scikit-learn's threading overhead exceeds its speedup.
MIN_ELEMENTS_FOR_THREADING = 50_000


class TunedEstimator(BaseEstimator):
    """Tunes and fits `estimator`. `search` is a key of `SEARCHES`, or empty for no tuning.

    Attributes
    ----------
    best_estimator_ : estimator
        The model, fitted on all rows. A classifier has `predict_proba`.
    best_params_ : dict
        The hyperparameters that the search selected, and the C of an estimator that selects its
    own.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        search: str = "",
        scoring: str | None = None,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.search = search
        self.scoring = scoring
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, folds: Folds | None = None) -> Self:
        """Tune the hyperparameters on the validation `folds`, then fit on all of `X` and `y`.

        If `folds` is None, random folds are used.
        """
        if folds is None:
            folds = build_validation_folds(y, SplitConfig(stratify=is_classifier(self.estimator)))
        thread_count = resolve_thread_count() if X.size >= MIN_ELEMENTS_FOR_THREADING else 1
        with (
            # A forest gets its thread count from joblib, so the saved model does not store it.
            parallel_config("threading", n_jobs=thread_count),
            threadpool_limits(thread_count, "openmp"),
            # BLAS threads spin-wait, which is very slow when other processes use the cores.
            use_single_threaded_blas(),
        ):
            self.best_estimator_, self.best_params_ = self._search_and_fit(X, y, folds)
        return self

    def _search_and_fit(
        self, X: np.ndarray, y: np.ndarray, folds: Folds
    ) -> tuple[Any, dict[str, Any]]:
        model, params = clone(self.estimator), {}
        if self.search and folds:
            params = SEARCHES[self.search](model, X, y, folds, self.scoring, self.random_state)
        model.set_params(**params)
        if is_classifier(model) and not hasattr(model, "predict_proba"):
            return LabelCalibrator(model).fit(X, y, folds), params
        model.fit(X, y)
        return model, params | ({"C": model.C_} if hasattr(model, "C_") else {})

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.best_estimator_.predict(X)


def fit_estimator(method: Any, X: np.ndarray, y: np.ndarray, folds: Folds | None) -> Any:
    """Fit `method`, and pass `folds` only if it is a `TunedEstimator`."""
    return method.fit(X, y, folds) if isinstance(method, TunedEstimator) else method.fit(X, y)
