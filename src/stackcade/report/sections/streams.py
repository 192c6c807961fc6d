"""Tables of incremental learning on streams, which the ELM paper left as future work."""

import pandas as pd

from stackcade.report.table_helpers import (
    PageElementIterator,
    aggregate_over_seeds,
    build_pivot_table,
    format_accuracy_summary,
    require_rows,
)
from stackcade.study.claims.estimates import TrialStatistics


def iter_stream_accuracy_tables(statistics: TrialStatistics) -> PageElementIterator:
    means = aggregate_over_seeds(
        aggregate_batch_accuracy(require_rows(statistics, "stream", "elm-stream")),
        ["method", "order"],
        "accuracy",
    )
    caption = (
        "Accuracy over a whole stream of Covertype's training rows, ± its deviation over seeds. "
        "The drifting stream keeps the order of the file. Each batch is scored before the model "
        "is updated with it."
    )
    yield build_pivot_table(
        "elm-stream", caption, means, ["method"], "order", format_accuracy_summary
    )


def aggregate_batch_accuracy(batches: pd.DataFrame, *by: str) -> pd.DataFrame:
    """Return the accuracy over `batches` per method, order, seed and the columns `by`.

    Batches are weighted by their row counts, because the last one may be smaller.
    """
    batches = batches.assign(correct=batches["accuracy"] * batches["rows"])
    totals = batches.groupby(["method", "order", "seed", *by], sort=False)[
        ["correct", "rows"]
    ].sum()
    return (totals["correct"] / totals["rows"]).reset_index(name="accuracy")
