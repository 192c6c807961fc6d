from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support

from stackcade.report.error_analysis import (
    build_classification_error_report,
    build_regression_error_report,
    format_target_value,
)
from stackcade.study.results import KEY_COLUMNS
from stackcade.study.winner import rank_methods


def test_precision_and_recall_match_scikit_learn():
    confusion_counts = pd.DataFrame(
        {"actual": [*"aabbc"], "predicted": [*"ababa"], "rows": [81, 9, 5, 4, 1]}
    )
    rows = confusion_counts.loc[confusion_counts.index.repeat(confusion_counts["rows"])]
    precision, recall, _, support = precision_recall_fscore_support(
        rows["actual"], rows["predicted"], zero_division=np.nan, average=None
    )
    actual = build_classification_error_report(confusion_counts)[0].data[
        ["Precision", "Recall", "Rows"]
    ]
    np.testing.assert_allclose(actual, np.c_[precision, recall, support])


def test_regression_report_lists_absolute_error_quantiles():
    residuals = pd.DataFrame(
        {"prediction": 1.0, "residual": np.arange(101) * (-1) ** np.arange(101)}
    )
    table = build_regression_error_report(residuals)[0]
    assert table.display_frame["Are within"].tolist() == ["±50.00", "±80.00", "±95.00"]


@pytest.mark.parametrize(
    ("value", "text"), [(123456.7, "123,457"), (0.00012346, "0.0001235"), (0, "0")]
)
def test_target_value_has_at_least_four_significant_digits(value, text):
    assert format_target_value(value, value) == text


@pytest.mark.parametrize(
    ("metric", "scores", "expected"),
    [
        ("accuracy", {"Majority": 0.9, "KNN": 0.9, "SVC": 0.9}, ["KNN", "SVC", "Majority"]),
        ("accuracy", {"Majority": 0.9, "KNN": 0.8}, ["Majority", "KNN"]),
        ("mae", {"Mean": 2.0, "KNN": 3.0, "Linear": 2.0}, ["Linear", "Mean", "KNN"]),
    ],
)
def test_baseline_loses_ties(metric, scores, expected):
    trials = pd.DataFrame(
        dict.fromkeys(KEY_COLUMNS, 0) | {"method": scores.keys(), metric: scores.values()}
    )
    results = SimpleNamespace(
        config={"compare": {"metric": metric}}, trials=trials, get_table=lambda _: trials
    )
    assert rank_methods(results).index.tolist() == expected
