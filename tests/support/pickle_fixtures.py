"""Pickles written by a released version, and the inputs on which their outputs were recorded.

To add those of a new release, run this file with that release's `src` on `PYTHONPATH`. Never
regenerate the files of a released format: they represent the pickles that users have.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

import stackcade
from stackcade.stored import FORMAT_VERSION

MODELS_DIRECTORY = Path(__file__).parents[1] / "study/stored_models"
OUTPUTS_FILENAME = "outputs.npz"
PREDICTION_METHODS = "predict", "decision_function", "predict_proba"


def load_dataset(model_name):
    """Return X and y for `model_name`. It is fitted on the even rows, and evaluated on all."""
    X, y = load_iris(return_X_y=True)
    if model_name == "SVR":
        return X[:, :3], X[:, 3]
    if model_name != "TableEncoder":
        return X, y
    dates = pd.Timestamp("2022-01-01") + pd.to_timedelta(np.rint(100 * X[:, 2]), unit="D")
    durations = pd.to_timedelta(np.rint(2 * X[:, 3]) * 30, unit="min")
    columns = {
        "length": X[:, 0],
        "date": dates,
        "date_text": (dates + pd.to_timedelta(np.rint(10 * X[:, 1]), "D")).strftime("%d/%m/%Y"),
        "duration": durations,
        "duration_text": [
            f"{int(width)}:{int(10 * length) % 60:02}:00" for length, width in X[:, :2]
        ],
    }
    return pd.DataFrame(columns), y


def write_pickles():
    """Write each fitted model, and its outputs under the keys `<model name>.<method>`."""
    models = {
        "SVC": stackcade.SVC(probability=True, random_state=0),
        "SVR": stackcade.SVR(),
        "SVCCV": stackcade.SVCCV(Cs=[1, 4], gammas=[0.1, 0.5], cv=2, random_state=0),
        "CellSVC": stackcade.CellSVC(cell_size=30, random_state=0),
        "CascadeKNNClassifier": stackcade.CascadeKNNClassifier(n_nodes=2, random_state=0),
        "FDSNClassifier": stackcade.FDSNClassifier(n_hidden=20, n_modules=3, random_state=0),
        "TableEncoder": make_pipeline(stackcade.TableEncoder(), stackcade.SVC()),
    }
    output_directory = MODELS_DIRECTORY / f"format-{FORMAT_VERSION}" / "pickles"
    output_directory.mkdir(parents=True)
    outputs = {}
    for name, model in models.items():
        X, y = load_dataset(name)
        model.fit(X[::2], y[::2])
        (output_directory / f"{name}.pkl").write_bytes(pickle.dumps(model))
        for method in PREDICTION_METHODS:
            if hasattr(model, method):
                outputs[f"{name}.{method}"] = getattr(model, method)(X)
    np.savez_compressed(output_directory / OUTPUTS_FILENAME, allow_pickle=False, **outputs)


if __name__ == "__main__":
    write_pickles()
