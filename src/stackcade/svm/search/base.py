"""The base class of `SVCCV` and `SVRCV`: validation, the search, and the refit."""

import sys
import time
import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer_names
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.validation import check_is_fitted, validate_data

from stackcade.inputs.partitions import Rows
from stackcade.inputs.validation import (
    TrainingSet,
    create_rng,
    get_column_metadata,
    validate_training_set,
)
from stackcade.parallel.scheduler import is_dask_collection, release_futures_on_exit
from stackcade.parallel.thread_pool import use_thread_pool
from stackcade.stored import StoredEstimator
from stackcade.svm.classifiers import SVC
from stackcade.svm.kernels import BUILT_IN_KERNELS, KernelSpec, requires_non_negative_input
from stackcade.svm.search.folds import build_search_folds
from stackcade.svm.search.pattern_search import count_planned_stages, run_pattern_search
from stackcade.svm.search.racing import RacingStage, SearchContext
from stackcade.svm.search.results import build_cv_results
from stackcade.svm.search.sampling import sample_dask_rows
from stackcade.svm.search.scoring import build_fold_scorer
from stackcade.svm.search.space import ParameterAxis, SearchSpace, estimate_gamma_scale
from stackcade.svm.search.targets import (
    TargetProfile,
)
from stackcade.utils.callbacks import NULL_TASK, FitTask, report_fit
from stackcade.utils.sklearn_compat import Interval, StrOptions

VALUE_LIST_CONSTRAINT = ["array-like", Real, None]
SEARCH_PARAMETER_CONSTRAINTS: dict[str, list] = {
    "Cs": VALUE_LIST_CONSTRAINT,
    "gammas": VALUE_LIST_CONSTRAINT,
    "kernel": [StrOptions(set(BUILT_IN_KERNELS))],
    "cv": ["cv_object"],
    "scoring": [StrOptions(set(get_scorer_names())), callable, None],
    "time_budget": [Interval(Real, 0, None, closed="right"), None],
    **{
        name: SVC._parameter_constraints[name]
        for name in ("degree", "coef0", "tol", "cache_size", "verbose", "random_state", "n_jobs")
    },
}


class BaseSVMSearch(StoredEstimator, CallbackSupportMixin):
    """Base class of the searches. Subclasses set `_estimator_class` and store their parameters."""

    _estimator_class: ClassVar[type]
    # The candidates' tolerance, in units of `TargetProfile.unit`. It only needs to preserve their
    # ranking.
    _search_tol: ClassVar[float]

    Cs: Any
    gammas: Any
    kernel: str
    degree: int
    coef0: float
    cv: Any
    scoring: Any
    time_budget: float | None
    tol: float
    cache_size: float
    verbose: bool
    random_state: Any
    n_jobs: int | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and refit the best parameters on all of X, of shape (n_samples, n_features).

        `sample_weight` multiplies each row's C and its contribution to the score. `groups`, of
        shape (n_samples,), is passed to `cv`: no group is in both the training and validation rows
        of a fold. After a `KeyboardInterrupt` there is no model, but `cv_results_`, `best_params_`,
        `best_score_` and `best_index_` describe the search so far.

        For a Dask collection, the search runs in this process on a sample of about 125,000 rows at
        most, and the refit is sharded over the workers.
        """
        start_time = time.monotonic()
        self._validate_params()
        for name in [name for name in vars(self) if name.endswith("_")]:
            # A failed or interrupted fit must not keep the previous fit's attributes.
            delattr(self, name)
        # The template resolves `class_weight`, which has more options here than in `SVC`.
        model = self._estimator_class(
            **self._get_kernel_parameters(), **self._get_refit_parameters()
        )
        search_inputs, has_weight = (X, y, sample_weight), sample_weight is not None
        if is_dask_collection(X):
            rng = create_rng(self.random_state)
            # "balanced" divides by the sample's class sizes, which already cancels sampling rates.
            is_balanced = getattr(model, "class_weight", None) == "balanced"
            should_reweight = not (is_balanced or self._should_search_class_weight())
            with use_thread_pool(self.n_jobs), release_futures_on_exit():
                X_sample, y_sample, weight, groups = sample_dask_rows(
                    model, X, y, sample_weight, groups, self.cv, rng, should_reweight
                )
            search_inputs = X_sample, y_sample, weight
            # A callable scorer need not accept the weights that sampling adds.
            has_weight |= weight is not None and not callable(self.scoring)
            start_time = time.monotonic()  # `time_budget` excludes reading the collection.
        data = validate_training_set(model, *search_inputs, use_libsvm_rules=True)
        columns = get_column_metadata(X) if is_dask_collection(X) else X
        validate_data(self, columns, skip_check_array=True)
        (rows,), (original_rows,) = data.partitions.items, data.original_partitions.items
        assert_all_finite(original_rows.X, input_name="X")
        if is_classifier(self) and not np.ptp(rows.y):
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        with report_fit(self, X, y, max_subtasks=2) as task:
            with use_thread_pool(self.n_jobs, 10 * len(rows) ** 2 * (10 + self.n_features_in_)):
                profile = self._profile_targets(rows, data)
                self._run_search(data, has_weight, groups, profile, start_time, task)

            if self.verbose:
                rows_label = "the rows" if is_dask_collection(X) else f"{len(rows):,} rows"
                print(f"Fitting {self.best_params_} on all {rows_label}", file=sys.stderr)
            shared_parameters = {
                name: getattr(self, name) for name in ("cache_size", "verbose", "n_jobs")
            }
            model.set_params(**self.best_params_, tol=self.tol * profile.unit, **shared_parameters)
            with task.delegate_subtask("refit", model):
                y = y if is_dask_collection(X) else original_rows.y
                self.best_estimator_ = model.fit(X, y, sample_weight)
            self.refit_time_ = time.monotonic() - start_time - self.search_time_
        return self

    def predict(self, X: Any) -> Any:
        """Return `best_estimator_`'s prediction for each row."""
        return self._get_best_estimator().predict(X)

    def to_sklearn(self) -> Any:
        """Return `best_estimator_` converted to the equivalent `sklearn.svm` estimator."""
        return self._get_best_estimator().to_sklearn()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = requires_non_negative_input(self.kernel)
        return tags

    def _get_kernel_parameters(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "degree": self.degree, "coef0": self.coef0}

    def _get_best_estimator(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _run_search(
        self,
        data: TrainingSet,
        has_sample_weight: bool,
        groups: Any,
        profile: TargetProfile,
        start_time: float,
        fit_task: FitTask,
    ) -> None:
        """Run the search as a subtask of `fit_task`. Store its results even if interrupted."""
        (rows,), (original_rows,) = data.partitions.items, data.original_partitions.items
        rng = create_rng(self.random_state)
        is_classification = is_classifier(self)
        unit = profile.unit
        kernel = KernelSpec(self.kernel, 1.0, int(self.degree), float(self.coef0))
        kernel.check_domain(original_rows.X)
        gamma_unit = estimate_gamma_scale(kernel, rows.X, rng)
        # The linear kernel has no γ to absorb the scale of X, so C does.
        C_unit = profile.magnitude / rows.weight.mean() * (gamma_unit if kernel.is_linear else 1)
        axes = (
            ParameterAxis.from_parameter("C", C_unit, self.Cs),
            ParameterAxis.from_kernel(kernel, gamma_unit, self.gammas),
        )
        space = SearchSpace(axes + self._build_extra_axes(rows, unit))
        folds = build_search_folds(
            self.cv, groups, original_rows, rows, profile, is_classification, rng
        )
        search_task = fit_task.begin_subtask("search", count_planned_stages(folds) if folds else 0)
        if not folds:
            self._store_results([], space, start_time)
            search_task.end_task()
            return

        # A scorer may refer to a label, so candidates are fitted on the original labels.
        rows = replace(
            rows, y=data.classes[rows.y] if is_classification else rows.y.astype(np.float64)
        )
        scorer = build_fold_scorer(
            self.scoring,
            profile,
            original_rows.weight if has_sample_weight else None,
            is_classification,
        )
        # With a rare class, decision values can vary by less than a loose tolerance, and so rank
        # the rows differently from the refit's.
        use_loose_tol = not is_classification or self.scoring in (
            None,
            "accuracy",
            "balanced_accuracy",
        )
        tol = max(self.tol, self._search_tol * use_loose_tol)
        fixed_parameters = self._get_kernel_parameters()
        fixed_parameters |= {"tol": tol * unit, "cache_size": self.cache_size}
        if is_classification:
            fixed_parameters["random_state"] = int(rng.integers(2**31))
        deadline = start_time + (self.time_budget or np.inf)
        context = SearchContext(
            estimator_class=self._estimator_class,
            fixed_parameters=fixed_parameters,
            kernel=kernel,
            space=space,
            rows=rows,
            scorer=scorer,
            deadline=deadline,
            verbose=bool(self.verbose),
            rarity=profile.rarity,
        )
        use_all_folds = self.cv is not None or groups is not None
        stages: list[RacingStage] = []
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                stage_task = NULL_TASK
                # A stage is yielded before it runs, which is when the previous one has ended.
                for stage in run_pattern_search(context, folds, use_all_folds):
                    if stage_task.end_task():
                        break
                    stage_task = search_task.begin_subtask("stage")
                    stages.append(stage)
                else:
                    stage_task.end_task()
        finally:
            self._store_results(stages, space, start_time)
        if np.isnan(stages[-1].get_fold_scores(stages[-1].best_candidate)).all():
            raise ValueError(
                f"scoring={self.scoring!r} is undefined on every fold. Use another scorer, or a "
                "cv whose folds have enough rows and contain every class."
            )
        search_task.end_task()

    def _store_results(
        self, stages: list[RacingStage], space: SearchSpace, start_time: float
    ) -> None:
        self.cv_results_ = build_cv_results(stages, space)
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.search_time_ = time.monotonic() - start_time

    def _should_search_class_weight(self) -> bool:
        return False

    def _profile_targets(self, rows: Rows, data: TrainingSet) -> TargetProfile:
        raise NotImplementedError

    def _build_extra_axes(self, rows: Rows, unit: float) -> tuple[ParameterAxis, ...]:
        """Return the search axes that follow C and γ. `unit` is the scale of y."""
        return ()

    def _get_refit_parameters(self) -> dict[str, Any]:
        """Return the refit's parameters that are not searched."""
        return {}
