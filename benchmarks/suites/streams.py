"""The ELMs' model sizes, streams and probabilities, for docs/elm-benchmarks.md.

Every time is CPU time on one thread, so the cases run in parallel.
"""

import pickle
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import stackcade as sc
from benchmarks.harness.datasets import (
    ALL_ROWS,
    COVERTYPE_10,
    COVERTYPE_54,
    DataSplit,
    GeneratedData,
    PublicData,
    load_config,
)
from benchmarks.harness.results import group_rows, summarize_metadata
from benchmarks.harness.suite import Row, RunContext, Suite, filter_rows
from benchmarks.harness.timing import measure_cpu_seconds
from benchmarks.reporting.figures import plot_model_sizes
from benchmarks.reporting.markdown import format_table
from benchmarks.suites import stream_changes
from benchmarks.suites.estimator_cases import PAPER_SVM_PARAMS
from stackcade.report.style import get_display_name
from stackcade.report.table_helpers import format_significant_digits
from stackcade.study.evaluation.estimator_factory import build_estimator

BATCH_SIZE, SEEDS = 1000, range(3)
DATASETS = {
    "SatImage": PublicData("satimage", test_row_count=ALL_ROWS),
    "USPS": PublicData("usps", test_row_count=ALL_ROWS),
    "Dry Bean": PublicData("drybean", test_row_count=ALL_ROWS),
    "Shuttle": PublicData("shuttle", test_row_count=ALL_ROWS),
    "MNIST": PublicData("mnist", test_row_count=ALL_ROWS),
    "Covertype": PublicData(COVERTYPE_54, 50_000, test_row_count=10_000),
    "Covertype, 10 columns": PublicData(COVERTYPE_10, 50_000, test_row_count=10_000),
    "California housing": PublicData("california_housing", test_row_count=ALL_ROWS),
}
REGRESSION_DATASET = "California housing"
CALIBRATION_DATASETS = "SatImage", "USPS", "Dry Bean", "MNIST", "Covertype"
SVM_PARAMS = {"Dry Bean": {"C": 10}, "USPS": {"C": 10}, "Covertype, 10 columns": PAPER_SVM_PARAMS}
HIDDEN_NODE_COUNTS, MEMORY_ROW_COUNTS = (100, 500, 2000), (10**6, 10**7)
DRIFT_EXPERIMENT = load_config("config")["experiments"]["elm-stream"]
DRIFT_DATA, DRIFT_METHODS = PublicData(DRIFT_EXPERIMENT["datasets"][0]), DRIFT_EXPERIMENT["methods"]


def load_shuffled(name: str) -> DataSplit:
    """Load the data set `name`, with its training rows shuffled.

    Sorted rows would bias a stream and the calibration folds.
    """
    X, y, *test_set = DATASETS[name].load()
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order], *test_set


def measure_sizes(name: str) -> Iterator[Row]:
    """Yield the fit time, pickled size and test accuracy of each model on the data set `name`."""
    X, y, *test_set = DATASETS[name].load()
    for family, suffix, model in [
        *(("R-ELM", f"-{L}", sc.ELMClassifier(L)) for L in HIDDEN_NODE_COUNTS),
        ("FDSN", "", sc.FDSNClassifier()),
        ("DSN", "", sc.DSNClassifier()),
        ("S-ELM", "", sc.StackedELMClassifier()),
        ("SVC", "", sc.SVC(**SVM_PARAMS[name])),
        ("CellSVC", "", sc.CellSVC(**SVM_PARAMS[name])),
    ]:
        seconds = measure_cpu_seconds(partial(model.set_params(random_state=0).fit, X, y), 2)
        row = {"family": family, "model": family + suffix, "seconds": seconds}
        yield row | {"kB": len(pickle.dumps(model)) / 1000, "accuracy": model.score(*test_set)}


def measure_one_pass(name: str) -> Iterator[Row]:
    """Compare the score and the time of one pass of `partial_fit` with those of `fit`."""
    X, y, *test_set = load_shuffled(name)
    task = "Regressor" if name == REGRESSION_DATASET else "Classifier"
    options = {} if name == REGRESSION_DATASET else {"classes": np.unique(y)}

    def fit_batches(model: Any) -> None:
        for start in range(0, len(y), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            model.partial_fit(X[batch], y[batch], **options)

    for method, estimator in ("FDSN", f"FDSN{task}"), ("R-ELM", f"ELM{task}"):
        for seed in SEEDS:
            fitted, streamed = (getattr(sc, estimator)(random_state=seed) for _ in range(2))
            ratio = measure_cpu_seconds(partial(fit_batches, streamed))
            ratio /= measure_cpu_seconds(partial(fitted.fit, X, y))
            score = fitted.score(*test_set)
            points = 100 * (streamed.score(*test_set) - score)
            yield {"method": method, "score": score, "points": points, "time_ratio": ratio}


def measure_calibration(name: str) -> Iterator[Row]:
    """Yield the time overhead of `probability=True` on the data set `name`, and the log-losses.

    The built-in calibration is compared with `CalibratedClassifierCV`.
    """
    X, y, X_test, y_test = load_shuffled(name)
    for method, estimator in ("R-ELM", sc.ELMClassifier), ("FDSN", sc.FDSNClassifier):
        calibrated = estimator(probability=True, random_state=0)
        uncalibrated = estimator(probability=False, random_state=0)
        fits = [partial(model.fit, X, y) for model in (calibrated, uncalibrated)]
        seconds = np.min([[measure_cpu_seconds(fit) for fit in fits] for _ in range(4)], axis=0)
        models = {
            "builtin_loss": calibrated,
            "single_loss": CalibratedClassifierCV(uncalibrated, ensemble=False).fit(X, y),
            "ensemble_loss": CalibratedClassifierCV(uncalibrated, ensemble=True).fit(X, y),
        }
        yield {"method": method, "overhead": seconds[0] / seconds[1] - 1} | {
            column: log_loss(y_test, model.predict_proba(X_test), labels=calibrated.classes_)
            for column, model in models.items()
        }


def measure_drift(method: str) -> Iterator[Row]:
    """Yield the prequential accuracy of `method`, a key of config/methods.yaml."""
    model = build_estimator(load_config("methods")["methods"][method], 0)
    batches = pd.DataFrame(model.fit(*DRIFT_DATA.load()[:2]).batches_)
    yield {"accuracy": np.average(batches["accuracy"], weights=batches["rows"])}


def measure_memory(name: str) -> Iterator[Row]:
    """Yield the sizes of the model and of the process, after each of `MEMORY_ROW_COUNTS` rows."""
    rng, model = np.random.default_rng(0), sc.FDSNClassifier(n_modules=3, random_state=0)
    for row_count in range(10_000, max(MEMORY_ROW_COUNTS) + 1, 10_000):
        X = rng.normal(size=(10_000, 10))
        model.partial_fit(X, np.sin(X[:, :3] * X[:, 3:6]).argmax(axis=1), classes=[0, 1, 2])
        if row_count in MEMORY_ROW_COUNTS:
            megabytes = psutil.Process().memory_info().rss / 1e6
            yield {"rows": row_count, "kB": len(pickle.dumps(model)) / 1000, "MB": megabytes}


def measure_recovery(name: str) -> Iterator[Row]:
    return stream_changes.measure_recovery(stream_changes.CHANGES[name])


def measure_stationary(name: str) -> Iterator[Row]:
    """Run `stream_changes.measure_stationary` on the data set `name`.

    That is one of `DATASETS`, or the generated "Heavy tails" or "Documents".
    """
    size, test_size = stream_changes.STATIONARY_ROW_COUNT, stream_changes.TEST_ROW_COUNT
    if name == "Heavy tails":
        draw = partial(stream_changes.draw_heavy_tails, np.random.default_rng(0))
        data = *draw(size), *draw(test_size)
    elif name == "Documents":
        data = GeneratedData(size, 20_000, 4, is_text=True, test_row_count=test_size).load()
    else:
        data = load_shuffled(name)
    return stream_changes.measure_stationary(data)


def run_on_one_thread(
    measure: Callable[[str], Iterator[Row]], name: str, context: RunContext
) -> list[Row]:
    """Return the rows of `measure(name)`, run on one thread, with an added "name" column.

    A warm-up first loads the compiled functions.
    """
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        X = np.random.default_rng(0).normal(size=(4000, 40))
        for estimator in sc.FDSNClassifier, sc.ELMClassifier:
            model = estimator().partial_fit(X, X[:, 0] > 0, classes=[False, True])
            model.partial_fit(X, X[:, 0] > 0)
        return [{"name": name} | row for row in measure(name)]


def format_sizes(results: pd.DataFrame) -> str:
    def format_cell(row: pd.Series) -> str:
        size, seconds = map(format_significant_digits, (row["kB"], row["seconds"]))
        return f"{row['accuracy']:.3f}, {size} kB, {seconds} s"

    cells = results.apply(format_cell, axis=1).groupby(results["model"], sort=False)
    return format_table(["Model", *SVM_PARAMS], ([model, *line] for model, line in cells))


def format_one_pass(results: pd.DataFrame) -> str:
    """Tabulate the mean scores and the median time ratios over seeds."""
    statistics = {"score": "mean", "points": "mean", "time_ratio": "median"}
    summary = results.groupby(["name", "method"], sort=False).agg(statistics).unstack(sort=False)
    templates = {"score": "{:.3f}", "points": "{:+z.1f}", "time_ratio": "{:.1f}×"}
    titles = {"score": "`fit`", "points": "one pass, points", "time_ratio": "time"}
    columns = [(quantity, method) for method in ("FDSN", "R-ELM") for quantity in titles]
    lines = (
        [name, *(templates[column[0]].format(row[column]) for column in columns)]
        for name, row in [*summary.iterrows(), ("Mean", summary.mean())]
    )
    header = ["Data set", *(f"{method}: {titles[quantity]}" for quantity, method in columns)]
    return format_table(header, lines)


def format_calibration(results: pd.DataFrame) -> str:
    header = "Data set", "Method", "Ours", "Extra time", "`ensemble=False`", "Five models"
    return _format_rows(
        results,
        header,
        "{name}|{method}|{builtin_loss:.3f}|{overhead:z.0%}|{single_loss:.3f}|{ensemble_loss:.3f}",
    )


def format_drift(results: pd.DataFrame) -> str:
    results = results.assign(name=results["name"].map(get_display_name))
    return _format_rows(results, ("Method", "Accuracy"), "{name}|{accuracy:.3f}")


def format_memory(results: pd.DataFrame) -> str:
    header = "Rows seen", "Pickled model", "Process"
    return _format_rows(results, header, "{rows:,}|{kB:,.0f} kB|{MB:,.0f} MB")


def format_recovery(results: pd.DataFrame) -> str:
    """Tabulate each streaming model's score minus each baseline's, in percentage points.

    A cell has the mean and the minimum of those differences.
    """

    def format_difference(rows: pd.DataFrame, baseline: str) -> str:
        points = 100 * (rows["stream"] - rows[baseline])
        return f"{points.mean():+z.1f} ({points.min():+z.1f})" if len(rows) else "–"

    def format_line(name: str, rows: pd.DataFrame) -> list[str]:
        has_fit = rows["fit"].notna()  # Only the streams without forgetting have that baseline.
        cells = (format_difference(rows[has_fit], baseline) for baseline in ("fit", "restarted"))
        return [name, format_difference(rows[~has_fit], "restarted"), *cells]

    header = "Change", "f = 0.999, against a new model", "f = 1, against `fit`"
    lines = (format_line(*group) for group in results.groupby("name", sort=False))
    return format_table((*header, "f = 1, against a new model"), lines)


def format_stationary(results: pd.DataFrame) -> str:
    titles = {
        "final": "After the last batch",
        "mean": "Mean over batches",
        "minimum": "Worst batch",
    }
    lines = (
        [title, f"{results[column].mean():+z.2f}", f"{results[column].min():+z.2f}"]
        for column, title in titles.items()
    )
    header = f"Difference in points, over {len(results)} streams", "Mean", "Minimum"
    return format_table(header, lines)


def _format_rows(results: pd.DataFrame, header: tuple[str, ...], template: str) -> str:
    """Format each row of `results` with `template`, whose cells are separated by "|"."""
    lines = (template.format_map(row).split("|") for row in results.to_dict("records"))
    return format_table(header, lines)


def write_figure(rows: list[Row], path: Path) -> None:
    plot_model_sizes(pd.DataFrame(filter_rows(rows, "streams/sizes")), path)


def build_suite() -> Suite:
    # Each block's measurement, its arguments and its formatter. `memory` runs first, in a worker
    # that has loaded no data set.
    blocks = {
        "memory": (measure_memory, ["FDSN"], format_memory),
        "drift": (measure_drift, DRIFT_METHODS, format_drift),
        "recovery": (measure_recovery, stream_changes.CHANGES, format_recovery),
        "stationary": (
            measure_stationary,
            [*DATASETS, "Heavy tails", "Documents"],
            format_stationary,
        ),
        "probabilities": (measure_calibration, CALIBRATION_DATASETS, format_calibration),
        "sizes": (measure_sizes, SVM_PARAMS, format_sizes),
        "one-pass": (measure_one_pass, DATASETS, format_one_pass),
    }

    def render_blocks(rows: list[Row]) -> dict[str, str]:
        metadata = summarize_metadata(rows)
        return {"machine": f"{metadata['Processor']}, {metadata['Date']}."} | {
            block: format_block(pd.DataFrame(block_rows))
            for block, (_, names, format_block) in blocks.items()
            if len(group_rows(block_rows := filter_rows(rows, f"streams/{block}"))) == len(names)
        }

    cases = {
        f"streams/{block}/{name}": partial(run_on_one_thread, measure, name)
        for block, (measure, names, _) in blocks.items()
        for name in names
    }
    files = {"elm-sizes.svg": write_figure}
    options = {"renders_partial_results": True, "is_parallel": True}
    return Suite("streams", cases, "elm-benchmarks.md", render_blocks, files, **options)
