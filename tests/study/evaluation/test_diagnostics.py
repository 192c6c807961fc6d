import pandas as pd
import pytest
import yaml
from sklearn.datasets import make_classification

from stackcade import CascadeKNNClassifier
from stackcade.data.dataset import Dataset, DatasetProvenance
from stackcade.data.splits import split
from stackcade.study.evaluation import diagnostics
from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.results import unpack


def fit_trial(estimator, /, **params):
    X, y = make_classification(800, 6, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
    data_split = split(Dataset(DatasetProvenance("synthetic"), X, y), None, 0)
    spec = {"estimator": estimator, "params": params}
    model = build_estimator(spec, 0).fit(data_split.X_train, data_split.y_train)
    return diagnostics.FittedTrial(spec, 0, data_split, model, model.predict(data_split.X_test))


@pytest.fixture(scope="module")
def voting_trial():
    return fit_trial("stackcade.CascadeKNNClassifier", block_size=25, solver="libsvm")


def test_config_schema_lists_every_measure(project_directory):
    schema = yaml.safe_load((project_directory / "workflow/schemas/config.schema.yaml").read_text())
    experiment = schema["properties"]["experiments"]["additionalProperties"]
    assert experiment["properties"]["measures"]["items"]["enum"] == list(diagnostics.MEASURES)


def test_last_stage_accuracy_equals_trial_accuracy():
    trial = fit_trial("stackcade.FDSNClassifier", n_hidden=20, n_modules=4)
    rows = diagnostics.measure_staged_accuracy(trial, rows_at=[1])
    assert [row["module"] for row in rows if row["correct"]] == [1, 4]
    assert unpack(rows[-1]["correct"], 400).mean() == trial.compute_accuracy(trial.predictions)


def test_reseeded_accuracies_differ_and_start_with_the_trial_accuracy():
    trial = fit_trial("stackcade.ELMClassifier", n_hidden=5)
    scores = [row["accuracy"] for row in diagnostics.measure_reseeded_accuracy(trial, draws=4)]
    assert scores[0] == trial.compute_accuracy(trial.predictions)
    assert len(set(scores)) > 2


def test_peak_memory_includes_the_hidden_layer():
    trial = fit_trial("stackcade.study.literal.LiteralELM", method="relm", n_hidden=2000, C=1.0)
    assert 1 < diagnostics.measure_peak_memory(trial)[0]["traced_bytes"] / (400 * 2000 * 8) < 6


@pytest.mark.parametrize("method", ["dsn", "fdsn", "selm", "aeselm"])
def test_literal_networks_release_previous_hidden_layers(method):
    X, y = make_classification(20_000, 6, random_state=0)
    data_split = split(Dataset(DatasetProvenance("synthetic"), X, y), None, 0)
    spec = {"estimator": "stackcade.study.literal.LiteralELM"}
    spec["params"] = {"method": method, "n_modules": 3}
    (peak,) = diagnostics.measure_peak_memory(
        diagnostics.FittedTrial(spec, 0, data_split, None, None)
    )
    assert peak["traced_bytes"] / (10_000 * 100 * 8) == pytest.approx(2, abs=0.2)


def test_smaller_weights_saturate_less():
    uniform, scaled = (
        diagnostics.measure_activation_saturation(
            fit_trial("stackcade.ELMClassifier", init=init), margin=0.01
        )[0]
        for init in ("uniform", "scaled")
    )
    assert uniform["saturated_share"] > scaled["saturated_share"]


def test_search_results_mark_the_first_of_tied_candidates():
    dummy = {"estimator": "sklearn.dummy.DummyClassifier"}
    grid = {"strategy": ["prior", "most_frequent"]}
    trial = fit_trial("sklearn.model_selection.GridSearchCV", estimator=dummy, param_grid=grid)
    assert [
        row["strategy"] for row in diagnostics.collect_search_results(trial) if row["chosen"]
    ] == ["prior"]


def test_confusion_counts_distinguish_actual_from_predicted_labels():
    trial = fit_trial("sklearn.dummy.DummyClassifier", strategy="constant", constant=1)
    counts = pd.Series(trial.split.y_test).value_counts()
    assert diagnostics.compute_confusion_counts(trial) == [
        {"actual": label, "predicted": 1, "rows": counts[label]} for label in range(3)
    ]


def test_knn_changes_the_score_only_on_deferred_rows(voting_trial):
    rules = pd.DataFrame(diagnostics.measure_voting_rule_accuracy(voting_trial)).set_index("rule")
    assert rules.loc["paper", "accuracy"] == voting_trial.compute_accuracy(voting_trial.predictions)
    gain = rules.loc["knn"].iloc[:3] - rules.loc["vote"].iloc[:3]
    assert gain["accuracy"] != 0
    assert gain["accuracy"] == pytest.approx(
        gain["deferred_accuracy"] * rules["deferred_share"].max()
    )


def test_threshold_sweep_equals_prediction_at_each_threshold(voting_trial):
    rows = diagnostics.measure_vote_threshold_accuracy(voting_trial, values=[0.5, 0.625, 0.75])
    assert voting_trial.model.vote_threshold == 0.5
    for row in rows:
        model = voting_trial.refit_model(0).set_params(vote_threshold=row["threshold"])
        ballot = model.explain(voting_trial.split.X_test)
        assert row["accuracy"] == voting_trial.compute_accuracy(ballot.label)
        assert row["deferred_share"] == ballot.deferred.mean()


def test_margin_sweep_equals_prediction_at_each_threshold(voting_trial):
    rows = diagnostics.measure_margin_threshold_accuracy(voting_trial, values=[0.25, 1])
    assert voting_trial.model.margin_threshold is None
    for below, above in zip(rows[:2], rows[2:], strict=True):
        model = voting_trial.refit_model(0).set_params(margin_threshold=below["threshold"])
        ballot = model.explain(voting_trial.split.X_test)
        assert below["accuracy"] == voting_trial.compute_accuracy(ballot.label)
        assert below["deferred_share"] == ballot.deferred.mean()
        assert above["deferred_share"] == (~ballot.deferred).mean()


def test_critical_path_is_between_the_longest_task_and_the_total(voting_trial):
    (path,) = diagnostics.measure_critical_path(voting_trial)
    longest = max(task["cpu_seconds"] for task in diagnostics.collect_task_timings(voting_trial))
    assert longest <= path["critical_seconds"] < path["node_cpu_seconds"]


def test_only_merges_across_nodes_move_bytes(voting_trial):
    cascade_trial = fit_trial("stackcade.CascadeSVC", max_passes=1, solver="libsvm")
    byte_counts = [
        diagnostics.measure_critical_path(trial)[0]["bytes_moved"]
        for trial in (voting_trial, cascade_trial)
    ]
    assert byte_counts[0] == 0 < byte_counts[1]


def test_pca_finds_one_direction_fewer_than_there_are_outputs():
    trial = fit_trial("stackcade.study.literal.LiteralELM", method="selm", n_modules=2)
    assert diagnostics.measure_output_weight_rank(trial) == [
        {"outputs": 1, "directions": 0},
        {"outputs": 3, "directions": 2},
    ]


def test_scored_layers_match_the_layers_of_the_fitted_cascade(monkeypatch):
    trial = fit_trial("stackcade.CascadeSVC", max_passes=1, solver="libsvm")
    refits, fit = [], CascadeKNNClassifier.fit
    monkeypatch.setattr(
        CascadeKNNClassifier, "fit", lambda *args: refits.append(fit(*args)) or refits[-1]
    )
    rows = diagnostics.measure_cascade_layer_accuracy(trial)
    assert [row["layer"] for row in rows] == [0, 1, 2, 3]

    def get_fit_sizes(model, layer):
        return sorted((task.n_rows, task.n_support) for task in model.work_ if task.layer == layer)

    assert [get_fit_sizes(refit, layer) for layer, refit in enumerate(refits)] == [
        get_fit_sizes(trial.model, layer) for layer in range(3)
    ]
