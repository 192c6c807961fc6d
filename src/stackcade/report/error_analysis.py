"""Error analysis of a comparison's best model: errors by class, or regression residuals."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from stackcade.report import style
from stackcade.report.document.elements import Figure
from stackcade.report.document.table import Table, TableCell

RESIDUAL_QUANTILES = (0.5, 0.8, 0.95)


def format_target_value(value: float, magnitude: float) -> str:
    """Format `value` with the number of decimals that gives `magnitude` four significant digits."""
    decimals = 3 - int(np.floor(np.log10(abs(magnitude)))) if magnitude else 0
    return f"{value:z,.{max(0, decimals)}f}"


def build_classification_error_report(confusion_counts: pd.DataFrame) -> list[Table | Figure]:
    """Return a table of precision and recall by class, and the confusion matrix.

    `confusion_counts` has the number of `rows` for each pair of `actual` and `predicted` labels.
    """
    labels = sorted({*confusion_counts["actual"], *confusion_counts["predicted"]})
    counts = confusion_counts.pivot(index="actual", columns="predicted", values="rows")
    counts = counts.reindex(index=labels, columns=labels).fillna(0).astype(int)
    return [_build_precision_recall_table(counts), _build_confusion_table(counts)]


def build_regression_error_report(residuals: pd.DataFrame) -> list[Table | Figure]:
    """Return a table of absolute-error quantiles, and a plot of residuals against predictions.

    `residuals` has each row's `prediction` and its `residual`, the actual minus the predicted
    value.
    """
    axes = style.create_axes("Predicted", "Actual minus predicted", size=(6.4, 4.0))
    axes.axhline(0, color="#1c1c1c", linewidth=0.8)
    axes.plot(
        "prediction",
        "residual",
        ".",
        data=residuals,
        color=style.get_method_color("dsn"),
        alpha=0.4,
    )
    caption = (
        f"Residuals of {len(residuals):,} final test rows. A horizontal band around zero is "
        "ideal. A curve or a second band indicates a pattern that the model misses."
    )
    bounds = residuals["residual"].abs().quantile(list(RESIDUAL_QUANTILES))
    data = pd.DataFrame({"share": bounds.index, "within": bounds.to_numpy()})
    display_frame = pd.DataFrame(
        {
            "Share of predictions": data["share"].map("{:.0%}".format),
            "Are within": [f"±{format_target_value(bound, bounds.max())}" for bound in bounds],
        }
    )
    table = Table(
        "errors",
        "Quantiles of the absolute error on the final test rows, in the target's units.",
        display_frame,
        data,
    )
    return [table, Figure("residuals", caption, axes)]


def _build_precision_recall_table(counts: pd.DataFrame) -> Table:
    correct_counts = np.diag(counts)
    actual_counts = counts.sum(axis=1)
    data = pd.DataFrame(
        {
            "Rows": actual_counts,
            "Precision": correct_counts / counts.sum(axis=0),
            "Recall": correct_counts / actual_counts,
        }
    )
    data = data.rename_axis("Class").reset_index()
    percentages = data[["Precision", "Recall"]].map("{:.1%}".format, na_action="ignore")
    caption = (
        "The final test rows by class. Precision is the fraction of a class's predictions that "
        "are correct. Recall is the fraction of its rows that are predicted correctly."
    )
    display_frame = data.assign(Rows=data["Rows"].map("{:,}".format), **percentages)
    return Table("classes", caption, display_frame, data)


def _build_confusion_table(counts: pd.DataFrame) -> Table:
    data = counts.rename_axis("Actual").reset_index(allow_duplicates=True)
    display_frame = data.astype(object)
    for (row, column), count in np.ndenumerate(counts.to_numpy()):
        tone = "muted" if not count else "good" if row == column else "bad"
        display_frame.iat[row, column + 1] = TableCell(f"{count:,}", tone=tone)
    caption = (
        "The confusion matrix of the final test rows: actual classes in rows, predicted classes "
        "in columns."
    )
    return Table("confusion", caption, display_frame, data)


# Keyed by the name of the measure that each function reports.
ERROR_REPORT_BUILDERS: dict[str, Callable[[pd.DataFrame], list[Table | Figure]]] = {
    "confusion": build_classification_error_report,
    "residuals": build_regression_error_report,
}
