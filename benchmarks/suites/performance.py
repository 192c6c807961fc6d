"""The default suite: the estimators' speed against their peers', for docs/performance.md."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness.estimators import STACKCADE_ESTIMATORS, EstimatorCase
from benchmarks.harness.results import group_rows, summarize_metadata
from benchmarks.harness.suite import Row, RunContext, Suite, filter_rows, match_case
from benchmarks.harness.worker_pool import DEFAULT_LIMIT_SECONDS, WorkerPool
from benchmarks.reporting.figures import plot_fit_times
from benchmarks.reporting.markdown import format_number, format_seconds, format_table
from benchmarks.suites.estimator_cases import ESTIMATOR_CASES
from benchmarks.suites.scaling_cases import SCALING_CASES, format_scaling
from benchmarks.suites.system_cases import SYSTEM_CASES

# The cases of `shapes` in which SVC's lead is smallest.
HARD_SHAPES = "shapes/embeddings", "shapes/columns-2000", "shapes/sparse-text", "shapes/C-10000"
PAGE_CASES = (
    *("tuned", "tuned-small", "held-out", "record", "rows", "predict", "scaling"),
    "system/arithmetic",
    *HARD_SHAPES,
)
LONG_CASES = (
    "scaling",
    "record",
    "features/cell-svr",
    "large",
    "svm/mnist-15k",
    "svm/covertype54-25k",
    "elm/*-3000",
    "scale/200k",
)


def measure_estimators(case: EstimatorCase, context: RunContext) -> list[Row]:
    """Return and print a row for each estimator of `case`. Times are in seconds."""
    if context.only_ours:
        estimators = tuple(name for name in case.estimators if name in STACKCADE_ESTIMATORS)
        case = replace(case, estimators=estimators, verify_kkt_gap=False)
    rows = context.get_shared(WorkerPool).measure_case(case)
    header = "Estimator", "Fit", "Predict", "One row", "Score", "Same labels", "Dual objective"
    lines = [
        (
            row["contender"],
            *(_format_time(row, step) for step in ("fit", "predict", "one_row")),
            _format_cell(row, "score", ".4f"),
            _format_cell(row, "agreement", ".2%"),
            _format_cell(row, "dual", ".7g"),
        )
        for row in rows
    ]
    print(f"\n{format_table(header, lines)}")
    return rows


def measure_system(measure: Callable[[], dict[str, float]], context: RunContext) -> list[Row]:
    """Return and print a row for each quantity of `measure()`."""
    values = measure()
    print("", *(f"{name}: {value:.3g}" for name, value in values.items()), sep="\n")
    return [{"contender": name, "value": value} for name, value in values.items()]


def render_blocks(rows: list[Row]) -> dict[str, str]:
    return {
        "machine": format_table(("Setting", "Value"), summarize_metadata(rows).items()),
        "tuned": format_comparison(filter_rows(rows, "tuned")),
        "tuned-small": format_comparison(filter_rows(rows, "tuned-small")),
        "held-out": format_comparison(filter_rows(rows, "held-out")),
        "predict": format_comparison(filter_rows(rows, "predict")),
        "scaling": format_scaling(filter_rows(rows, "scaling")),
        "arithmetic": format_values(filter_rows(rows, "system/arithmetic")),
        "record": format_record(filter_rows(rows, "record")),
        "shapes": format_comparison(filter_rows(rows, *HARD_SHAPES)),
    }


def format_values(rows: list[Row]) -> str:
    lines = [(row["contender"], format_number(row["value"])) for row in rows]
    return format_table(("Quantity", "Value"), lines)


def format_comparison(rows: list[Row]) -> str:
    """Tabulate the main estimator of each case against the fastest competing estimator."""
    lines = []
    for case_name, case_rows in group_rows(rows).items():
        row = case_rows[0]  # The main estimator is measured first.
        peer_names = STACKCADE_ESTIMATORS[row["contender"]].peers
        peer_rows = [other for other in case_rows if other["contender"] in peer_names]
        if fastest_peer := _find_fastest(peer_rows, "fit"):
            lines.append(
                (
                    case_name.partition("/")[2],
                    row["data"].partition(", ")[2],
                    row["contender"],
                    _format_time(row, "fit"),
                    f"{_format_time(fastest_peer, 'fit')} ({fastest_peer['contender']})",
                    _format_speedup(row, peer_rows, "fit"),
                    _format_time(row, "predict"),
                    _format_speedup(row, peer_rows, "predict"),
                    _format_cell(row, "score", ".4f"),
                )
            )
    header = "Case", "Rows × columns", "Estimator", "Fit", "Best peer", "Ratio"
    return format_table((*header, "Predict", "Ratio", "Score"), lines)


def format_record(rows: list[Row]) -> str:
    header = "Rows × columns", "Fit", "Peak memory", "Plain gap", "Test rows"
    lines = [
        (
            row["data"].partition(", ")[2],
            _format_time(row, "fit"),
            f"{row['peak_bytes'] / 1e9:.2f} GB" if "peak_bytes" in row else "",
            _format_cell(row, "plain_gap", ".5f"),
            f"{row['test_rows']:,}",
            _format_time(row, "predict"),
            _format_cell(row, "score", ".4f"),
        )
        for row in rows
    ]
    return format_table((*header, "Predict", "Score"), lines)


def write_figure(rows: list[Row], path: Path) -> None:
    """Plot fit time against row count on samples of Covertype, omitting fits that timed out."""
    fits = [row for row in filter_rows(rows, "rows", "record/covertype54") if "converged" in row]
    points = {
        estimator: [(ESTIMATOR_CASES[row["case"]].data.size, row["fit"]) for row in estimator_rows]
        for estimator, estimator_rows in group_rows(fits, "contender").items()
    }
    plot_fit_times(points, path)


def _find_fastest(rows: list[Row], step: str) -> Row | None:
    """Return the row with the least time in the column `step`.

    A tie goes to a row that did not time out.
    """
    timed_rows = [row for row in rows if step in row]
    return min(timed_rows, key=lambda row: (row[step], row.get("stopped") == step), default=None)


def _format_speedup(row: Row, peer_rows: list[Row], step: str) -> str:
    """Format the speedup in `step` of `row` over the fastest of `peer_rows`.

    If that estimator timed out, the speedup is shown as a lower bound.
    """
    peer = _find_fastest(peer_rows, step)
    if not peer or step not in row or row.get("stopped") == step:
        return ""
    return f"{'> ' * (peer.get('stopped') == step)}{format_number(peer[step] / row[step])}×"


def _format_time(row: Row, step: str) -> str:
    if step not in row:
        return f"failed: {row['error'][:100]}" if "error" in row and step != "one_row" else ""
    text = format_seconds(row[step])
    if row.get("stopped") == step:
        return f"> {text}"
    return f"{text}, not converged" if step == "fit" and not row["converged"] else text


def _format_cell(row: Row, column: str, format_spec: str) -> str:
    return format(row[column], format_spec) if column in row else ""


def build_suite() -> Suite:
    cases = {name: partial(measure_estimators, case) for name, case in ESTIMATOR_CASES.items()}
    cases |= {name: partial(measure_system, measure) for name, measure in SYSTEM_CASES.items()}
    cases |= SCALING_CASES
    return Suite(
        "performance",
        cases,
        "performance.md",
        render_blocks,
        files={"performance.svg": write_figure},
        published_csv="performance.csv",
        limit_seconds=DEFAULT_LIMIT_SECONDS,
        long_cases=LONG_CASES,
        optional_cases=[name for name in cases if not match_case(name, PAGE_CASES)],
        renders_partial_results=True,
    )
