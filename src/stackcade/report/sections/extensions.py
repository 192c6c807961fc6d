"""Tables of the methods and experiments that are in neither paper."""

from typing import Any

import pandas as pd

from stackcade.report.document.table import Table, TableCell
from stackcade.report.table_helpers import (
    PageElementIterator,
    aggregate_over_seeds,
    aggregate_training_times,
    build_pivot_table,
    format_accuracy_summary,
    format_significant_digits,
    format_training_time,
    require_rows,
)
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialStatistics


def iter_default_weight_tables(statistics: TrialStatistics) -> PageElementIterator:
    caption = "ELMs as in the paper, and with our data-driven weights and automatic C."
    yield _build_accuracy_and_time_table(
        statistics, "elm-default", caption, require_rows(statistics, TRIALS_TABLE, "elm-default")
    )


def iter_svm_scaling_tables(statistics: TrialStatistics) -> PageElementIterator:
    trials = require_rows(statistics, TRIALS_TABLE, "svm-scale", "svm-scale-large")
    yield _build_accuracy_and_time_table(
        statistics, "svm-scale", "Growing samples, at the paper's C and γ.", trials
    )


def iter_full_covertype_tables(statistics: TrialStatistics) -> PageElementIterator:
    caption = "One class of Covertype against the rest."
    yield _build_accuracy_and_time_table(
        statistics, "svm-record", caption, require_rows(statistics, TRIALS_TABLE, "svm-record")
    )


def iter_distributed_svm_tables(statistics: TrialStatistics) -> PageElementIterator:
    caption = (
        "The exact SVM distributed over Dask workers, beside the cascades on the same workers."
    )
    yield _build_accuracy_and_time_table(
        statistics, "svm-sharded", caption, require_rows(statistics, TRIALS_TABLE, "svm-sharded")
    )


def iter_learning_curve_tables(statistics: TrialStatistics) -> PageElementIterator:
    trials = require_rows(statistics, TRIALS_TABLE, "svm-block-choice")
    caption = "The paper's procedure for choosing the block size: one SVM on growing samples."
    yield _build_accuracy_and_time_table(statistics, "svm-block-choice", caption, trials)


def iter_pca_tables(statistics: TrialStatistics) -> PageElementIterator:
    trials = require_rows(statistics, TRIALS_TABLE, "svm-pca")
    caption = (
        "PCA before the SVMs. With PCA, the nodes of Cascade-KNN are threads of one process, so "
        "its times are not comparable with those without PCA."
    )
    yield _build_accuracy_and_time_table(statistics, "svm-pca", caption, trials)


def iter_second_dataset_tables(statistics: TrialStatistics) -> PageElementIterator:
    trials = require_rows(statistics, TRIALS_TABLE, "svm-mnist")
    caption = "The SVM paper's methods on MNIST, with C and γ tuned for the isolated SVM."
    yield _build_accuracy_and_time_table(statistics, "svm-mnist", caption, trials)


def _build_accuracy_and_time_table(
    statistics: TrialStatistics, name: str, caption: str, trials: pd.DataFrame
) -> Table:
    row_keys = ["dataset", "size"] if trials["size"].any() else ["dataset"]
    keys = [*row_keys, "method"]
    seconds = aggregate_training_times(statistics, trials, keys).join(
        trials.groupby(keys)["predict_seconds"].mean()
    )
    data = aggregate_over_seeds(trials, keys, "accuracy").join(seconds, keys)

    def build_cell(row: Any) -> TableCell:
        note = (
            f"train {format_training_time(row)}\npredict "
            f"{format_significant_digits(row.predict_seconds)} s"
        )
        return TableCell(format_accuracy_summary(row), note)

    caption += " Accuracy ± its standard deviation over seeds. A training time has its interval."
    return build_pivot_table(name, caption, data, row_keys, "method", build_cell)
