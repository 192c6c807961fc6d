"""scikit-learn's callbacks on the SVMs, the searches and the ELMs."""

import pickle
import threading
import time
from collections import Counter
from zipfile import ZipFile

import dask.array as da
import numpy as np
import pytest
import sklearn
from dask.distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stackcade
from stackcade import (
    SVC,
    SVCCV,
    SVR,
    SVRCV,
    CascadeKNNClassifier,
    CascadeSVC,
    CellSVC,
    CellSVR,
    DSNClassifier,
    DSNRegressor,
    ELMRegressor,
    FDSNClassifier,
    MultiOutputSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    OneVsRestSVC,
    QuantileSVR,
    StackedELMClassifier,
)
from stackcade.utils.progress import (
    STEP_COUNT,
    allocate_progress,
    create_gap_reporter,
    report_fit_progress,
)

STACK_CLASSES = DSNClassifier, FDSNClassifier, StackedELMClassifier
ESTIMATORS = [
    SVC(probability=True, random_state=0),
    NuSVC(),
    SVR(),
    NuSVR(),
    QuantileSVR(),
    OneClassSVM(),
    OneVsRestSVC(probability=True, random_state=0),
    MultiOutputSVR(),
    CascadeSVC(n_nodes=3, random_state=0),
    CascadeKNNClassifier(n_nodes=3, random_state=0),
    CellSVC(cell_size=50, random_state=0),
    CellSVR(cell_size=50, random_state=0),
    SVCCV(Cs=[1, 4], gammas=0.3, cv=2, random_state=0),
    SVRCV(Cs=[1, 4], gammas=0.3, epsilons=0.1, cv=2, random_state=0),
    ELMRegressor(20, random_state=0),
    DSNRegressor(20, 3, early_stopping=True, random_state=0),
    *(cls(20, 3, random_state=0) for cls in STACK_CLASSES),
]


class RecordingCallback(FitCallback):
    """Records the hook calls, and returns `on_end(context)` at the end of each task."""

    def __init__(self, on_end=None):
        self.events, self.on_end = [], on_end

    def setup(self, estimator, context):
        self.events.append(("setup", context.task_name))

    def teardown(self, estimator, context):
        self.events.append(("teardown", context.task_name))

    def on_fit_task_begin(self, estimator, context):
        self.events.append(("begin", context.task_name))

    def on_fit_task_end(self, estimator, context):
        self.events.append(("end", context.task_name))
        return self.on_end and self.on_end(context)

    def count_ended_tasks(self, name):
        return self.events.count(("end", name))


class UnpicklableCallback(RecordingCallback):
    def __reduce__(self):
        raise AssertionError("The callback was pickled.")


def make_data(row_count=150, class_count=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 4))
    ranks = (X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=row_count)).argsort().argsort()
    return X, ranks * class_count // row_count


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_callbacks_receive_nested_tasks_and_do_not_change_the_model(estimator):
    X, y = make_data()
    model = clone(estimator).set_callbacks(callback := RecordingCallback()).fit(X, y)

    assert callback.events[:2] == [("setup", "fit"), ("begin", "fit")]
    assert callback.events[-2:] == [("end", "fit"), ("teardown", "fit")]
    open_tasks = []
    for hook, name in callback.events[1:-1]:
        if hook == "begin":
            open_tasks.append(name)
        else:
            assert (hook, name) == ("end", open_tasks.pop())
    assert len(callback.events) > 4
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    expected = getattr(clone(estimator).fit(X, y), method)(X)
    assert_array_equal(getattr(model, method)(X), expected)


def test_steps_follow_the_logarithm_of_the_kkt_gap_and_never_go_back():
    callback, step_counts = RecordingCallback(), []
    with report_fit_progress(SVC().set_callbacks(callback), None, None):
        report_gap = create_gap_reporter(tol=1e-4)
        for kkt_gap in np.inf, 1.0, 1e-1, 1e-2, 0.5, np.nan, 1e-3, -1.0:
            report_gap(kkt_gap)
            step_counts.append(callback.count_ended_tasks("step"))
    assert_allclose(step_counts, [0, 0, 23, 47, 47, 47, 71, 95], atol=1)


def test_one_binary_problem_reports_steps():
    callback = RecordingCallback()
    # A lazily evaluated kernel reports each iteration. Built-in ones report at time intervals.
    SVC(C=10, kernel=rbf_kernel, cache_size=2).set_callbacks(callback).fit(*make_data(700, 2))
    assert callback.count_ended_tasks("step") > 10


def test_hook_call_count_is_bounded_for_many_problems():
    callback, problem_count = RecordingCallback(), 20_000
    with report_fit_progress(SVC().set_callbacks(callback), None, None):
        for _ in range(problem_count):
            with allocate_progress(1 / problem_count):
                pass
    assert callback.count_ended_tasks("step") == STEP_COUNT


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(probability=True),
        OneVsRestSVC(),
        CellSVC(cell_size=100, random_state=0),
        CascadeKNNClassifier(random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_concurrent_problems_report_steps_in_order_and_one_at_a_time(estimator):
    lock, step_ids = threading.Lock(), []

    def record_step(context):
        assert lock.acquire(blocking=False)
        time.sleep(1e-4)
        step_ids.append(context.task_id)
        lock.release()

    model = clone(estimator).set_params(n_jobs=2).set_callbacks(RecordingCallback(record_step))
    model.fit(*make_data(1500, 6))
    assert 70 < len(step_ids[:-1]) <= STEP_COUNT
    assert step_ids[:-1] == list(range(len(step_ids) - 1))


def test_inner_fit_reports_nothing_to_the_outer_fit():
    callback = RecordingCallback()
    with report_fit_progress(SVC().set_callbacks(callback), None, None):
        OneVsRestSVC().fit(*make_data())
        assert callback.count_ended_tasks("step") == 0


@pytest.mark.parametrize("error_class", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize(
    "estimator",
    [OneVsRestSVC(n_jobs=2), SVCCV(Cs=1, gammas=0.3, cv=2), FDSNClassifier(20, 3)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_error_in_a_hook_ends_the_fit(estimator, error_class):
    def raise_error(context):
        raise error_class("from the hook")

    X, y = make_data(1500, 6)
    model = clone(estimator).set_callbacks(callback := RecordingCallback(raise_error))
    with pytest.raises(error_class, match="from the hook"):
        model.fit(X, y)

    hook_counts = Counter(hook for hook, _ in callback.events)
    assert hook_counts["end"] == hook_counts["teardown"] == 1
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert model.set_callbacks().fit(*make_data()).predict(X).shape == y.shape


def test_svm_ignores_a_request_to_stop():
    X, y = make_data()
    model = OneVsRestSVC().set_callbacks(RecordingCallback(lambda context: True)).fit(X, y)
    assert_array_equal(model.decision_function(X), OneVsRestSVC().fit(X, y).decision_function(X))


@pytest.mark.parametrize(("should_stop", "stage_count"), [(False, 2), (True, 1)])
def test_search_reports_stages_and_refits_after_a_stop(should_stop, stage_count):
    X, y = make_data(2600, 2)
    callback = RecordingCallback(lambda context: should_stop)
    model = SVCCV(Cs=[1, 4], gammas=0.3, random_state=0).set_callbacks(callback).fit(X, y)

    ended_tasks = [name for hook, name in callback.events if hook == "end"]
    assert ended_tasks == ["stage"] * stage_count + ["search", "refit", "fit"]
    assert len(set(model.cv_results_["n_rows"])) == stage_count
    assert model.best_estimator_.shape_fit_ == X.shape
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("module_count", [1, 3])
@pytest.mark.parametrize("cls", STACK_CLASSES)
def test_stack_stops_after_the_requested_module(cls, module_count):
    X, y = make_data()
    callback = RecordingCallback(lambda context: context.task_id == module_count - 1)
    model = cls(20, 5, random_state=0).set_callbacks(callback).fit(X, y)

    stages = list(cls(20, 5, random_state=0).fit(X, y).staged_predict(X))
    assert model.n_modules_ == callback.count_ended_tasks("module") == module_count
    assert model.n_parameters_ == cls(20, module_count, random_state=0).fit(X, y).n_parameters_
    assert_array_equal(model.predict(X), stages[module_count - 1])
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("cls", STACK_CLASSES)
def test_scoring_monitor_scores_each_module(cls):
    X, y = make_data()
    is_version_1_9 = sklearn.__version__.startswith("1.9.")
    monitor = ScoringMonitor(**{"scoring" if is_version_1_9 else "scoring_train": "accuracy"})
    model = cls(20, 4, random_state=0).set_callbacks(monitor).fit(X, y)

    rows = getattr(monitor.get_logs(), "data" if is_version_1_9 else "train_scores")
    scores = [row["accuracy"] for row in rows if row["task_name"] == "module"]
    assert scores == [accuracy_score(y, predicted) for predicted in model.staged_predict(X)]


def test_progress_bar_is_propagated_by_meta_estimators(capsys):
    pytest.importorskip("rich")
    pipeline = make_pipeline(StandardScaler(), SVCCV(Cs=1, gammas=0.3, cv=2))
    search = GridSearchCV(pipeline, {"svccv__tol": [0.01]}, cv=2)
    search.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(*make_data())

    output = capsys.readouterr().out
    assert output.count("SVCCV - search") == 3
    assert all("100%" in line for line in output.splitlines() if "%" in line)


def test_clone_and_pickle_keep_the_callbacks():
    X, y = make_data()
    model = SVC().set_callbacks(callback := RecordingCallback()).fit(X, y)
    clone(model).fit(X, y)
    assert callback.count_ended_tasks("fit") == 2

    restored, restored_callback = pickle.loads(pickle.dumps((model, callback)))
    assert_array_equal(restored.predict(X), model.predict(X))
    restored.fit(X, y)
    assert restored_callback.count_ended_tasks("fit") == 3


def test_saved_model_holds_no_callback(tmp_path):
    pytest.importorskip("skops")
    X, y = make_data()
    callback = UnpicklableCallback()
    pipeline = make_pipeline(
        FDSNClassifier(20, 2).set_callbacks(callback), SVC().set_callbacks(callback)
    )
    search = GridSearchCV(pipeline, {"svc__C": [1.0]}, cv=2).set_callbacks(callback).fit(X, y)

    stackcade.save_model(search, path := tmp_path / "model.skops")
    with ZipFile(path) as archive:
        assert b"callback" not in archive.read("schema.json").lower()
    assert_array_equal(stackcade.load_model(path).predict(X), search.predict(X))
    callback.events.clear()
    search.best_estimator_.fit(X, y)
    assert callback.count_ended_tasks("fit") == 2


@pytest.mark.parametrize("cls", [SVC, SVCCV, FDSNClassifier])
def test_sample_weight_is_routed_to_an_estimator_with_callbacks(cls):
    X, y = make_data()
    weights = 1.0 + 5 * (y == 0)
    expected = cls(random_state=0).fit(X, y, weights).decision_function(X)
    with sklearn.config_context(enable_metadata_routing=True):
        model = cls(random_state=0).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(model.set_callbacks(callback := RecordingCallback()))
        pipeline.fit(X, y, sample_weight=weights)
    assert_array_equal(pipeline.decision_function(X), expected)
    assert callback.count_ended_tasks("fit") == 1


@pytest.mark.parametrize(
    "estimator",
    [SVC(), CascadeSVC(n_nodes=2), CellSVC(cell_size=80), FDSNClassifier(20, 2)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_callbacks_are_not_sent_to_dask_workers(estimator, cluster):
    X, y = make_data(class_count=2)
    X_dask, y_dask = da.from_array(X, (75, -1)), da.from_array(y, 75)
    model = clone(estimator).set_callbacks(callback := UnpicklableCallback())
    with Client(cluster):
        predicted = model.fit(X_dask, y_dask).predict(X_dask).compute()
    assert callback.count_ended_tasks("fit") == 1
    assert_array_equal(predicted, model.predict(X))
