"""`SVCCV` and `SVRCV`: SVMs that select their hyperparameters by cross-validation."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.metaestimators import available_if

from stackcade.inputs.mixins import DaskClassifierMixin, DaskRegressorMixin
from stackcade.inputs.partitions import Rows
from stackcade.inputs.validation import (
    TrainingSet,
    store_parameters,
)
from stackcade.svm.base import DEFAULT_CACHE_SIZE
from stackcade.svm.classifiers import SVC
from stackcade.svm.regressors import SVR
from stackcade.svm.search.base import (
    SEARCH_PARAMETER_CONSTRAINTS,
    VALUE_LIST_CONSTRAINT,
    BaseSVMSearch,
)
from stackcade.svm.search.docstrings import expand_search_docstring
from stackcade.svm.search.scoring import is_class_sensitive
from stackcade.svm.search.space import ParameterAxis
from stackcade.svm.search.targets import (
    TargetProfile,
    profile_class_labels,
    profile_regression_targets,
)
from stackcade.utils.sklearn_compat import StrOptions


def _has_probabilities(classifier: SVCCV) -> bool:
    if not classifier.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@expand_search_docstring
class SVCCV(DaskClassifierMixin, BaseSVMSearch):
    """An `SVC` that selects C and γ by cross-validation, and then refits.

    It scans γ up to the scale of the nearest-neighbour distance and then searches locally, first
    on a small sample and then on larger ones. A candidate is eliminated as soon as its validation
    score is clearly worse than the best. Features are not scaled.

    Parameters
    ----------
    Cs, gammas : float, list of floats or None, default=None
        The values to search. None searches from a data-dependent initial value for as long as the
        score improves. A single number fixes the parameter.
        A kernel that has no γ ignores `gammas`.
    scoring : str, callable or None, default=None
        One of scikit-learn's scorers, or `scorer(estimator, X, y)`, which must also take
        `sample_weight` if `fit` does. None is accuracy, with rows weighted as in the fit: so it
        is balanced accuracy under `class_weight="balanced"`. `score` is always plain accuracy.
    class_weight : dict, "balanced", "auto", "by_scoring" or None, default="by_scoring"
        A dict, "balanced" and None are as in `SVC`. "auto" searches between None and "balanced",
        and adds its choice to `best_params_`. "by_scoring" is "auto" for a callable `scoring` and
        for a ranking, balanced or probability score, such as "roc_auc" or "f1". It is None for
        accuracy, plain precision and recall, and micro averages.
    probability : bool, default=False
        Whether to enable `predict_proba`, by a 5-fold cross-validation within the refit.
    tol : float, default=1e-3
        The refit's tolerance. Candidates use a looser tolerance.
    @ built_in_kernel degree coef0 cv time_budget cache_size verbose random_state n_jobs

    Attributes
    ----------
    best_estimator_ : SVC
        The model, fitted on all the rows.
    @ best_params_ best_score_ best_index_ cv_results_ search_time_ n_features_in_
    @ classes_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from stackcade import SVCCV
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SVCCV(random_state=0).fit(X, y)
    >>> sorted(model.best_params_), model.best_score_ > 0.95
    (['C', 'gamma'], True)
    """

    _estimator_class, _search_tol = SVC, 0.1
    _parameter_constraints: ClassVar[dict[str, list]] = SEARCH_PARAMETER_CONSTRAINTS | {
        "class_weight": [StrOptions({"balanced", "auto", "by_scoring"}), dict, None],
        "probability": ["boolean"],
    }
    class_weight: dict | str | None
    probability: bool

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        scoring: Any = None,
        class_weight: dict | str | None = "by_scoring",
        probability: bool = False,
        tol: float = 1e-3,
        cv: Any = None,
        time_budget: float | None = None,
        cache_size: float = DEFAULT_CACHE_SIZE,
        verbose: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def classes_(self) -> np.ndarray:
        return self._get_best_estimator().classes_

    def decision_function(self, X: Any) -> Any:
        """Return scores of shape (n_samples, n_classes), or (n_samples,) for two classes."""
        return self._get_best_estimator().decision_function(X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """Return probabilities of shape (n_samples, n_classes). It needs `probability=True`.

        As in `SVC`, the most probable class can differ from `predict`'s, often with class weights.
        """
        return self._get_best_estimator().predict_proba(X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`."""
        return self._get_best_estimator().predict_log_proba(X)

    def _should_search_class_weight(self) -> bool:
        if self.class_weight == "by_scoring":
            return is_class_sensitive(self.scoring)
        return self.class_weight == "auto"

    def _profile_targets(self, rows: Rows, data: TrainingSet) -> TargetProfile:
        if is_class_sensitive(self.scoring):
            return profile_class_labels(rows.y, None)
        is_weighted = self.scoring is None
        return profile_class_labels(
            rows.y, data.class_weight if is_weighted else np.ones(len(data.classes))
        )

    def _build_extra_axes(self, rows: Rows, unit: float) -> tuple[ParameterAxis, ...]:
        if not self._should_search_class_weight():
            return ()
        return (ParameterAxis.from_class_counts(np.bincount(rows.y)),)

    def _get_refit_parameters(self) -> dict[str, Any]:
        is_fixed = self.class_weight not in ("auto", "by_scoring")
        return {
            "class_weight": self.class_weight if is_fixed else None,
            "probability": self.probability,
            "random_state": self.random_state,
        }


@expand_search_docstring
class SVRCV(DaskRegressorMixin, BaseSVMSearch):
    """An `SVR` that selects C, γ and ε by cross-validation, and then refits.

    It searches as `SVCCV` does. y may be in any units, but it does not scale the columns of X.
    Extreme targets that X does not predict, such as fill values, are fitted but not scored, with
    a warning.

    Parameters
    ----------
    Cs, gammas, epsilons : float, list of floats or None, default=None
        The values to search, with C and ε in the units of y. None searches from a data-dependent
        initial value for as long as the score improves. A single number fixes the parameter.
        A kernel that has no γ ignores `gammas`.
    scoring : str, callable or None, default=None
        One of scikit-learn's scorers, or `scorer(estimator, X, y)`, which must also take
        `sample_weight` if `fit` does. None is R², which `score` always is.
    tol : float, default=1e-3
        The refit's tolerance, in standard deviations of y. Candidates use a looser tolerance.
    @ built_in_kernel degree coef0 cv time_budget cache_size verbose random_state n_jobs

    Attributes
    ----------
    best_estimator_ : SVR
        The model, fitted on all the rows.
    @ best_params_ best_score_ best_index_ cv_results_ search_time_ n_features_in_

    Examples
    --------
    >>> import numpy as np
    >>> from stackcade import SVRCV
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> model = SVRCV(random_state=0).fit(X, 5000 * np.sin(X[:, 0]))
    >>> sorted(model.best_params_), model.best_score_ > 0.99
    (['C', 'epsilon', 'gamma'], True)
    """

    _estimator_class, _search_tol = SVR, 0.03
    _parameter_constraints: ClassVar[dict[str, list]] = SEARCH_PARAMETER_CONSTRAINTS | {
        "epsilons": VALUE_LIST_CONSTRAINT
    }
    epsilons: Any

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        epsilons: Any = None,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        scoring: Any = None,
        tol: float = 1e-3,
        cv: Any = None,
        time_budget: float | None = None,
        cache_size: float = DEFAULT_CACHE_SIZE,
        verbose: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _profile_targets(self, rows: Rows, data: TrainingSet) -> TargetProfile:
        profile = profile_regression_targets(rows.X, rows.y)
        if len(outliers := rows.y[profile.is_outlier]):
            warnings.warn(
                f"y has {len(outliers):,} extreme value(s) that X does not predict, from "
                f"{outliers.min():g} to {outliers.max():g}. They are fitted, but excluded from "
                "the search's scores and from best_score_. Remove them if they are fill values.",
                stacklevel=3,
            )
        return profile

    def _build_extra_axes(self, rows: Rows, unit: float) -> tuple[ParameterAxis, ...]:
        return (ParameterAxis.from_parameter("epsilon", unit, self.epsilons),)
