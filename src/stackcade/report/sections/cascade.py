"""Tables of SVM training times, and of a cascade's tasks by node and layer."""

from dataclasses import replace
from functools import partial
from operator import attrgetter

import pandas as pd
from matplotlib import colormaps

from stackcade.report.document.elements import Figure
from stackcade.report.style import add_top_legend, create_axes, get_display_name
from stackcade.report.table_helpers import (
    ColumnFormats,
    PageElementIterator,
    build_record_table,
    format_interval,
    format_significant_digits,
    require_rows,
)
from stackcade.study.checks.svm import TIMING_EXPERIMENT_BY_METHOD, summarize_first_pass_layers
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector, TrialStatistics

LIBSVM_EXPERIMENTS = tuple(dict.fromkeys(TIMING_EXPERIMENT_BY_METHOD.values()))
GROUP_BY_COLUMNS = ["dataset", "size", "method"]
ALL_FEATURES_DATASET = "covertype"


def iter_timing_elements(statistics: TrialStatistics) -> PageElementIterator:
    """Yield a paragraph and a table of measured and projected times, with our solver and LIBSVM."""
    mean_columns = ["fit_cpu_seconds", "predict_seconds"]
    trials = require_rows(statistics, TRIALS_TABLE, *LIBSVM_EXPERIMENTS)
    records = []
    for (dataset, size, method), rows in trials.groupby(GROUP_BY_COLUMNS, sort=False):
        libsvm_selector = TrialSelector(
            rows["experiment"].iloc[0], dataset, f"libsvm-{method}", size
        )
        stackcade_selector = TrialSelector("svm", dataset, method, size)
        critical_seconds = statistics.get_values_by_seed(
            libsvm_selector, "critical_seconds", "critical_path"
        )
        bytes_moved = statistics.get_values_by_seed(libsvm_selector, "bytes_moved", "critical_path")
        records.append(
            {"dataset": dataset, "size": size, "method": method, **rows[mean_columns].mean()}
            | {
                "fit_seconds": statistics.estimate_ratio(rows["fit_seconds"], 1.0),
                "critical_seconds": critical_seconds.mean(),
                "megabytes_moved": bytes_moved.mean() / 1e6,
                "projected_seconds": statistics.compute_projected_seconds(libsvm_selector).mean(),
                "our_fit_seconds": statistics.estimate_ratio(
                    statistics.get_values_by_seed(stackcade_selector, "fit_seconds"), 1.0
                ),
                "our_projected_seconds": statistics.compute_projected_seconds(
                    replace(stackcade_selector, experiment="svm-nodes")
                ).mean(),
                "our_predict_seconds": statistics.get_values_by_seed(
                    stackcade_selector, "predict_seconds"
                ).mean(),
            }
        )
    headings = {
        "fit_seconds": "Wall time",
        "fit_cpu_seconds": "CPU time",
        "critical_seconds": "Critical path",
        "megabytes_moved": "MB moved",
        "projected_seconds": "Projected time",
        "predict_seconds": "Time to predict",
        "our_fit_seconds": "Our solver: wall time",
        "our_projected_seconds": "Our solver: projected time",
        "our_predict_seconds": "Our solver: time to predict",
    }
    yield (
        f"Wall times were measured with {trials['threads'].max()} threads for all of a cascade's "
        "nodes together. The critical path is the longest chain of measured CPU time, if each node "
        "had a core to itself. The projection adds the bytes moved between nodes, at "
        f"{statistics.rules.gigabits_per_second:g} Gbit/s. It is a calculation, not a measurement, "
        "and leaves out latency, scheduling, handing out the blocks and building KNN's index."
    )
    data = pd.DataFrame(records).sort_values(["dataset", "size"], kind="stable")
    caption = (
        "Seconds with LIBSVM, and with our solver in the last three columns. Wall times have their "
        f"intervals. LIBSVM predicts {trials['n_test'].max():,} rows, and our solver all test rows."
    )
    columns: ColumnFormats = {
        column: (heading, format_significant_digits) for column, heading in headings.items()
    }
    wall_time_columns = ("fit_seconds", "our_fit_seconds")
    columns |= {
        column: (headings[column], partial(format_interval, formatter=format_significant_digits))
        for column in wall_time_columns
    }
    interval_columns = {
        column + suffix: data[column].map(attrgetter(attribute), na_action="ignore")
        for column in wall_time_columns
        for suffix, attribute in (("", "value"), ("_low", "low"), ("_high", "high"))
    }
    yield replace(
        build_record_table("svm-times", caption, data, columns),
        data=data.assign(**interval_columns),
    )


def iter_timeline_figures(statistics: TrialStatistics) -> PageElementIterator:
    """Yield a Gantt chart of the tasks of the largest one-pass cascade."""
    tasks = _select_largest_one_pass_tasks(statistics)
    axes = create_axes("Time since the first task began (s)", "Node")
    colormap = colormaps["viridis"].resampled(int(tasks["layer"].max()) + 2)
    for layer, layer_tasks in tasks.groupby("layer"):
        durations = layer_tasks["ended"] - layer_tasks["started"]
        style = {"color": colormap(layer), "label": f"Layer {layer + 1}"}
        axes.barh(layer_tasks["node"] + 1, durations, 0.7, layer_tasks["started"], **style)
    axes.set_yticks(sorted(set(tasks["node"] + 1)))
    axes.invert_yaxis()
    add_top_legend(axes, 4)
    caption = (
        f"The measured timeline of a one-pass cascade on {tasks['size'].max():,} rows, with "
        f"LIBSVM and {get_display_name(ALL_FEATURES_DATASET)}. Its nodes shared "
        f"{tasks['worker'].nunique()} workers."
    )
    yield Figure("svm-timeline", caption, axes)


def iter_cascade_layer_tables(statistics: TrialStatistics) -> PageElementIterator:
    tasks = _select_largest_one_pass_tasks(statistics)
    data = summarize_first_pass_layers(tasks).drop(columns="seed")
    columns: ColumnFormats = {
        "layer": ("Layer", lambda layer: str(layer + 1)),
        "n_rows": ("Rows in", "{:,.0f}".format),
        "n_support": ("Support vectors out", "{:,.0f}".format),
        "kept_share": ("Kept", "{:.1%}".format),
        "cpu_seconds": ("CPU seconds", format_significant_digits),
    }
    yield build_record_table(
        "svm-layers", "The same cascade: the mean node of each layer.", data, columns
    )


def _select_largest_one_pass_tasks(statistics: TrialStatistics) -> pd.DataFrame:
    filters = {"dataset": ALL_FEATURES_DATASET, "method": "libsvm-cascade-one-pass", "seed": 0}
    tasks = require_rows(
        statistics, "work", TIMING_EXPERIMENT_BY_METHOD["cascade-one-pass"], **filters
    )
    return tasks[tasks["size"] == tasks["size"].max()]
