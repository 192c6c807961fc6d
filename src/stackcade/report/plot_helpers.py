"""Plot primitives and axis configuration shared by the study's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator, StrMethodFormatter

from stackcade.report.style import (
    FOREGROUND_COLOR,
    get_display_name,
    get_method_color,
    get_method_marker,
)
from stackcade.report.table_helpers import aggregate_over_seeds
from stackcade.study.evaluation.intervals import ConfidenceInterval


def plot_accuracy_bands(
    axes: Axes, rows: pd.DataFrame, x_column: str, markers: bool = True
) -> None:
    """Plot each method's mean accuracy in percent against `x_column`.

    The band is ± 1 standard deviation over seeds.
    """
    rows = rows.assign(percent=100 * rows["accuracy"])
    curves = aggregate_over_seeds(rows, ["method", x_column], "percent").groupby(
        "method", sort=False
    )
    for method, curve in curves:
        curve, color = curve.sort_values(x_column), get_method_color(method)
        marker = get_method_marker(method) if markers else None
        axes.plot(
            curve[x_column],
            curve["mean"],
            color=color,
            marker=marker,
            ms=4,
            label=get_display_name(method),
        )
        low, high = curve["mean"] - curve["deviation"], curve["mean"] + curve["deviation"]
        axes.fill_between(curve[x_column], low, high, color=color, alpha=0.15, linewidth=0)


def plot_error_bars(
    axes: Axes,
    estimates: Mapping[Any, ConfidenceInterval | None],
    horizontal: bool = False,
    scale: float = 1,
    **style: Any,
) -> None:
    """Plot `estimates` times `scale` with their confidence intervals, skipping None.

    The keys are x coordinates or, if `horizontal`, y coordinates.
    """
    if not (
        intervals := {
            key: (estimate.value, estimate.low, estimate.high)
            for key, estimate in estimates.items()
            if estimate
        }
    ):
        return
    values, lows, highs = scale * np.array(list(intervals.values())).T
    errors = np.abs([values - lows, highs - values])
    options: dict[str, Any] = {"marker": "o", "ms": 4, "elinewidth": 1} | style
    if horizontal:
        axes.errorbar(values, list(intervals), xerr=errors, ls="none", **options)
    else:
        axes.errorbar(list(intervals), values, yerr=errors, **options)


def draw_reference_line(
    axes: Axes, value: float, horizontal: bool = False, line_style: str = "-"
) -> None:
    """Draw a line at y = `value`, or at x = `value` for a plot with `horizontal` error bars."""
    (axes.axvline if horizontal else axes.axhline)(
        value, color=FOREGROUND_COLOR, lw=0.8, ls=line_style, zorder=1
    )


def set_row_labels(axes: Axes, names: Sequence[str]) -> None:
    """Label the y axis with `names` at 0, 1, 2 and so on, with the first at the top."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)


def configure_sample_size_axis(axes: Axes) -> None:
    """Make the x axis logarithmic, with SI prefixes in its labels (10k, 100k)."""
    set_log_scale(axes, "x")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def set_log_scale(axes: Axes, axis_name: str) -> None:
    """Make the axis `axis_name` ("x" or "y") logarithmic, with decimal tick labels."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis = getattr(axes, f"{axis_name}axis")
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(StrMethodFormatter("{x:,.7g}"))
    axis.set_minor_locator(NullLocator())
