"""Save small models in the current format, with their outputs, as fixtures for later versions.

Run `python tests/study/stored_models/make.py` when a new format is final. Never regenerate the
files of a released format: they represent the models that users have.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import stackcade
from stackcade.comparison.candidates import CANDIDATE_METHODS
from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.saved_model import FORMAT_VERSION, save_model
from stackcade.study.winner import fit_pipeline

MODELS_DIRECTORY = Path(__file__).parent
TRAINING_ROW_COUNT = 150
# Sizes that keep the files small, for the methods of `compare` and for the estimators.
SMALL_SIZES = {
    "max_iter": 3,
    "n_estimators": 3,
    "n_hidden": 20,
    "n_modules": 3,
    "n_nodes": 3,
    "cell_size": 50,
}
COMPARISON_TASKS = [
    ("classification", "balanced_accuracy", "label"),
    ("regression", "r2", "amount"),
]
# Parameters that change what is stored. Each is (estimator, parameters, target).
VARIANTS = {
    "SVC-linear": ("SVC", {"kernel": "linear"}, "two classes"),
    "SVC-poly": ("SVC", {"kernel": "poly", "coef0": 1, "decision_function_shape": "ovo"}, "label"),
    "SVC-sigmoid": ("SVC", {"kernel": "sigmoid", "class_weight": {"other": 2}}, "label"),
    "CascadeKNNClassifier-libsvm": ("CascadeKNNClassifier", {"solver": "libsvm"}, "label"),
    "CellSVC-binary": ("CellSVC", {"cell_size": 30}, "two classes"),
    "ELMClassifier-float32": ("ELMClassifier", {"n_hidden": 20, "C": 0.1}, "repeated"),
    "ELMRegressor-uniform": ("ELMRegressor", {"init": "uniform", "activation": "tanh"}, "amount"),
    "FDSNRegressor-two-outputs": ("FDSNRegressor", {}, "two amounts"),
    "DSNClassifier-stopped": ("DSNClassifier", {"early_stopping": True}, "two classes"),
    "StackedELMClassifier-autoencoder": ("StackedELMClassifier", {"autoencoder": True}, "label"),
}


def add_small_sizes(estimator, params):
    """Return `params` plus the `SMALL_SIZES` that apply. An SVM's `max_iter=-1` is not a size."""
    defaults = build_estimator({"estimator": estimator}, 0).get_params()
    return {key: size for key, size in SMALL_SIZES.items() if defaults.get(key, -1) != -1} | params


def generate_estimator_specs():
    """Yield each fixture's file name, estimator specification and target name."""
    for name, candidate in CANDIDATE_METHODS.items():
        for task, metric, target in COMPARISON_TASKS:
            if candidate.is_task_supported(task):
                spec = candidate.build_estimator_spec(metric)
                model = spec["params"]["estimator"]
                model["params"] = add_small_sizes(model["estimator"], model["params"])
                if candidate.search == "boosting":  # Its search would override `max_iter`.
                    spec["params"]["search"] = ""
                yield f"compare-{name}-{task}", spec, target
    default_variants = {
        f"{name}-default": (name, {}, "label" if is_classifier(estimator_class()) else "amount")
        for name in stackcade.__all__
        if hasattr(estimator_class := getattr(stackcade, name), "predict")
    }
    for name, (estimator, params, target) in (default_variants | VARIANTS).items():
        path = f"stackcade.{estimator}"
        yield name, {"estimator": path, "params": add_small_sizes(path, params)}, target


def main():
    rows = pd.read_csv(MODELS_DIRECTORY / "table.csv", sep=";", dtype=str)
    label = rows.pop("label").to_numpy(dtype=str)
    amount = rows.pop("amount").to_numpy(dtype=float)
    targets = {
        "label": label,
        "repeated": label,
        "two classes": np.where(label == "007", "007", "other"),
        "amount": amount,
        "two amounts": np.column_stack([amount, np.sqrt(amount)]),
    }
    output_directory = MODELS_DIRECTORY / f"format-{FORMAT_VERSION}" / "table"
    output_directory.mkdir(parents=True)
    outputs = {}
    for name, spec, target in generate_estimator_specs():
        # With enough rows, an ELM trains in float32.
        training_indices = np.tile(np.arange(TRAINING_ROW_COUNT), 50 if target == "repeated" else 1)
        X = rows.iloc[training_indices].drop(columns="id" if target == "repeated" else [])
        model = fit_pipeline(spec, X, targets[target][training_indices])
        save_model(model, output_directory / f"{name}.skops")
        for method in "predict", "decision_function", "predict_proba":
            if hasattr(model, method):
                outputs[f"{name}.{method}"] = getattr(model, method)(rows)
    np.savez_compressed(output_directory / "answers.npz", allow_pickle=False, **outputs)


if __name__ == "__main__":
    main()
