import numpy as np
import pytest
from sklearn.datasets import make_classification

from stackcade import SVC, SVCCV
from stackcade.data.dataset import Dataset, DatasetProvenance
from stackcade.data.splits import split
from stackcade.study.evaluation import evaluator
from stackcade.study.execution.planning import TrialBatch
from stackcade.study.results import unpack

DATASET = Dataset(
    DatasetProvenance("synthetic"), *make_classification(600, 6, flip_y=0.1, random_state=0)
)
SPLIT = split(DATASET, None, 0)


@pytest.fixture
def run_trial(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluator, "compile_all", lambda: None)
    DATASET.write(tmp_path / "synthetic.npz")

    def run(*measures, **spec_overrides):
        spec = {"estimator": "stackcade.SVC", "params": {"gamma": 50.0}} | spec_overrides
        batch = TrialBatch("synthetic", 0, "svc", spec, {0: {name: {} for name in measures}})
        return evaluator.evaluate_trial(batch, 0, tmp_path / "synthetic.npz")

    return run


def test_tuned_method_uses_the_parameters_selected_on_its_training_rows(run_trial):
    (trial,) = run_trial(tune={"estimator": "stackcade.SVCCV"})["trials"]
    best_params = SVCCV(random_state=0).fit(SPLIT.X_train, SPLIT.y_train).best_params_
    assert {name: trial[name] for name in ("C", "gamma")} == best_params
    model = SVC(**best_params).fit(SPLIT.X_train, SPLIT.y_train)
    assert trial["accuracy"] == model.score(SPLIT.X_test, SPLIT.y_test)


def test_max_test_rows_keeps_correctness_aligned_with_row_indices(run_trial):
    def get_correctness_by_row(tables):
        test_indices = np.flatnonzero(unpack(tables["test_rows"][0]["tested"], 600))
        return set(
            zip(
                test_indices,
                unpack(tables["correct"][0]["correct"], len(test_indices)),
                strict=True,
            )
        )

    subset = get_correctness_by_row(run_trial(max_test_rows=40))
    assert len(subset) == 40
    assert subset < get_correctness_by_row(run_trial())


def test_partitions_select_a_distributed_fit_with_the_same_predictions(run_trial):
    in_memory, distributed = (
        run_trial("rounds", params={}, **spec_overrides)
        for spec_overrides in ({}, {"partitions": 3})
    )
    assert not in_memory["rounds"]
    assert {"partition", "collect"} < {row["kind"] for row in distributed["rounds"]}
    assert distributed["correct"] == in_memory["correct"]
