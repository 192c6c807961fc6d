"""Running exported graphs in ONNX Runtime. If it has no build, the importing module is skipped."""

import sys

import numpy as np
import onnx
import pytest
from libsvm_tools import assert_same_predictions, compute_decision_values
from sklearn.base import is_classifier

from stackcade import to_onnx

if sys.version_info >= (3, 15):
    pytest.importorskip("onnxruntime", reason="onnxruntime has no build for this Python")
import onnxruntime


def run_onnx(exported, **inputs):
    """Validate the graph `exported`, and return its outputs for `inputs`."""
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        exported.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return session.run(None, inputs)


def assert_runtime_matches(model, X, tolerance=5e-4, **arguments):
    """Export `model`, and assert that the graph reproduces its predictions and scores on X."""
    options = {"zipmap": False} if is_classifier(model) else None
    predictions, *score_outputs = run_onnx(to_onnx(model, X[:1], options=options, **arguments), X=X)
    expected = model.predict(X)
    assert_same_predictions(
        predictions.reshape(expected.shape), expected, "" if score_outputs else "SVR", tolerance
    )
    for actual in score_outputs:
        scores = (
            model.predict_proba(X)
            if hasattr(model, "predict_proba")
            else compute_decision_values(model, X)
        )
        if scores.ndim == 1:
            scores = np.c_[-scores, scores] if is_classifier(model) else scores[:, None]
        # A decision value within rounding error of 0 can flip a vote, which changes a score by 1.
        assert np.mean(np.abs(actual - scores).max(axis=1) <= tolerance) >= 0.999
