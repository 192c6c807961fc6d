"""Speed and accuracy of `SVCCV` and `SVRCV` against a grid, for docs/tuning-benchmarks.md."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import stackcade
from benchmarks.harness.datasets import COVERTYPE_10, DataSource, PublicData
from benchmarks.harness.estimators import CACHE_SIZE_MB
from benchmarks.harness.results import group_rows, summarize_metadata
from benchmarks.harness.suite import Row, RunContext, Suite, filter_rows
from benchmarks.harness.timing import measure_best_seconds
from benchmarks.reporting.figures import plot_search_stages
from benchmarks.reporting.markdown import format_shape, format_table

# The search's constants were chosen on other data sets: see docs/tuning-benchmarks.md.
DATASETS = {
    "Covertype, continuous columns": PublicData(COVERTYPE_10, 8000),
    "Dry Bean": PublicData("drybean", 8000),
    "MNIST": PublicData("mnist", 3500),
    "SatImage": PublicData("satimage"),
    "Segment": PublicData("segment"),
    "Shuttle": PublicData("shuttle", 10_000),
    "USPS": PublicData("usps", 5000),
    "California housing": PublicData("california_housing", 8000),
    "Concrete": PublicData("concrete"),
}
REGRESSION_DATASETS = "california_housing", "concrete"
# The data, and the values of `time_budget` in seconds.
TIME_BUDGETS = {
    "Covertype, continuous columns": (PublicData(COVERTYPE_10, 50_000), (0.3, 1, 3)),
    "MNIST": (PublicData("mnist", 14_000), (0.5, 2)),
    "California housing": (PublicData("california_housing"), (0.1, 0.3)),
}
FIGURE_DATA = PublicData(COVERTYPE_10, 22_222)
SEEDS, FOLD_COUNT = range(5), 5
PEERS = {
    "scikit-learn": ("sklearn", np.float64),
    "intelex float32": ("sklearnex", np.float32),
    "intelex float64": ("sklearnex", np.float64),
}


def build_grid(library: str, data: DataSource, X: np.ndarray, y: np.ndarray) -> GridSearchCV:
    """Return a 6 × 5 grid search over C and γ for the SVM of `library`.

    The grid has steps of 4×, around the default values scaled to the units of the data.
    """
    if data.name in REGRESSION_DATASETS:
        unit, splitter = y.std(), KFold
        model = resolve_name(f"{library}.svm.SVR")(epsilon=0.1 * unit, tol=1e-3 * unit)
    else:
        unit, splitter, model = 1, StratifiedKFold, resolve_name(f"{library}.svm.SVC")()
    values = {"C": unit * 4.0 ** np.arange(-1, 5), "gamma": 4.0 ** np.arange(-2, 3)}
    values["gamma"] /= X.var(axis=0).sum()
    folds = list(splitter(FOLD_COUNT, shuffle=True, random_state=0).split(X, y))
    return GridSearchCV(model.set_params(cache_size=CACHE_SIZE_MB), values, cv=folds)


def build_search(data: DataSource, random_state: int = 0, **params: Any) -> Any:
    search_class = stackcade.SVRCV if data.name in REGRESSION_DATASETS else stackcade.SVCCV
    return search_class(random_state=random_state, **params)


def measure_search(data: DataSource, context: RunContext) -> Iterator[Row]:
    """Yield the fit time and test score of stackcade's hyperparameter search, for each seed."""
    X, y, *test_set = data.load()
    build_search(data).fit(X, y)  # Loads or compiles the Numba functions.
    for seed in SEEDS:
        search = build_search(data, seed)
        seconds = measure_best_seconds(partial(search.fit, X, y))
        score = search.score(*test_set)
        yield {"shape": format_shape(X.shape), "seed": seed, "seconds": seconds, "score": score}


def measure_grid_search(data: DataSource, context: RunContext) -> Iterator[Row]:
    """Yield the fit time and test score of an exhaustive grid search over stackcade's SVM."""
    X, y, *test_set = data.load()
    grid = build_grid("stackcade", data, X, y)
    grid.estimator.fit(X, y)
    yield {"seconds": measure_best_seconds(partial(grid.fit, X, y)), "score": grid.score(*test_set)}


def measure_peer_grid(data: DataSource, context: RunContext) -> Iterator[Row]:
    """Yield the time of a grid search over the fastest third-party SVM in `PEERS`.

    The fastest is chosen at the grid's centre. If the time limit is reached, the time is
    extrapolated from the completed folds.
    """
    X, y, *_ = data.load()

    def time_central_fit(peer: str) -> float:
        library, dtype = PEERS[peer]
        grid, X_peer = build_grid(library, data, X, y), X.astype(dtype)
        centre = {name: [values[len(values) // 2]] for name, values in grid.param_grid.items()}
        grid.set_params(param_grid=centre, cv=grid.cv[:1], refit=False)
        return measure_best_seconds(partial(grid.fit, X_peer, y), 2)

    peer = min((peer for peer in PEERS if find_spec(PEERS[peer][0])), key=time_central_fit)
    library, dtype = PEERS[peer]
    grid = build_grid(library, data, X, y).set_params(refit=False)
    X_peer, times = X.astype(dtype), []
    for fold in grid.cv:
        times.append(measure_best_seconds(partial(grid.set_params(cv=[fold]).fit, X_peer, y)))
        if sum(times) + times[-1] > context.limit_seconds:
            break
    yield {"peer": peer, "seconds": FOLD_COUNT * np.mean(times), "fold_count": len(times)}


def measure_budget(data: DataSource, budget: float, context: RunContext) -> Iterator[Row]:
    """Yield the time, the largest sample and the test score of a search with `time_budget`."""
    X, y, *test_set = data.load()
    build_search(data).fit(X[:3000], y[:3000])
    search = build_search(data, time_budget=budget).fit(X, y)
    yield {
        "shape": format_shape(X.shape),
        "seconds": search.search_time_,
        "max_sample_size": int(search.cv_results_["n_rows"].max()),
        "score": search.score(*test_set),
    }


def record_candidates(context: RunContext) -> list[Row]:
    """Return a row for each candidate that the search evaluates on `FIGURE_DATA`."""
    cv_results = build_search(FIGURE_DATA).fit(*FIGURE_DATA.load()[:2]).cv_results_
    columns = "n_rows", "param_C", "param_gamma", "mean_test_score", "rank_test_score"
    return pd.DataFrame({name: cv_results[name].tolist() for name in columns}).to_dict("records")


def render_blocks(rows: list[Row]) -> dict[str, str]:
    rows_by_case, metadata = group_rows(rows), summarize_metadata(rows)
    machine = f"Measured on {metadata['Processor']}, at commit {metadata['Commit']}."
    sections = format_speed(rows_by_case), format_budgets(rows_by_case), machine
    return {"results": "\n\n".join(sections)}


def format_speed(rows_by_case: dict[str, list[Row]]) -> str:
    """Return a table and a summary of the times and scores of the search and the grid search.

    Third-party SVMs are included only if they were measured on every data set.
    """
    has_peers = all(f"search/peer/{name}" in rows_by_case for name in DATASETS)
    lines, speedups, peer_speedups, accuracy_differences, r2_differences = [], [], [], [], []
    for name, data in DATASETS.items():
        runs = pd.DataFrame(rows_by_case[f"search/stackcade/{name}"])
        (grid,) = rows_by_case[f"search/grid/{name}"]
        seconds, scores, peer_cell = runs["seconds"].mean(), runs["score"], ""
        speedups.append(grid["seconds"] / seconds)
        differences = r2_differences if data.name in REGRESSION_DATASETS else accuracy_differences
        differences.extend(scores - grid["score"])
        if has_peers:
            (peer,) = rows_by_case[f"search/peer/{name}"]
            peer_speedups.append(peer["seconds"] / seconds)
            peer_cell = "≈ " * (peer["fold_count"] < FOLD_COUNT)
            peer_cell += f"{peer['seconds']:.0f} s ({peer_speedups[-1]:.0f}×), {peer['peer']}"
        lines.append(
            (
                name,
                runs["shape"][0],
                f"{seconds:.2f} s",
                f"{grid['seconds']:.1f} s ({speedups[-1]:.1f}×)",
                peer_cell,
                f"{_format_score(scores.mean(), data)} ({_format_score(scores.min(), data)})",
                _format_score(grid["score"], data),
            )
        )
    header = "Data", "Training rows", "Search", "Grid", "Grid on the best peer"
    table = format_table((*header, "Search's test score (worst seed)", "Grid's test score"), lines)
    speed = f"In geometric mean, the search is {gmean(speedups):.1f} times as fast as the grid"
    if has_peers:
        speed += f", and {gmean(peer_speedups):.0f} times as fast as the grid on the best peer"
    points, r2 = 100 * np.array(accuracy_differences), np.array(r2_differences)
    return (
        f"{table}\n\n{speed}.\n"
        f"Its test accuracy differs from the grid's by {points.mean():+.2f} points on average, and "
        f"by {points.min():+.2f} in the worst run.\n"
        f"Its R² differs by {r2.mean():+.4f} on average, and by {r2.min():+.4f} in the worst run."
    )


def format_budgets(rows_by_case: dict[str, list[Row]]) -> str:
    lines = [
        (
            name,
            row["shape"],
            f"{budget:g} s",
            f"{row['seconds']:.2f} s ({row['seconds'] / budget:.0%})",
            f"{row['max_sample_size']:,}",
            _format_score(row["score"], data),
        )
        for name, (data, budgets) in TIME_BUDGETS.items()
        for budget in budgets
        for row in rows_by_case[f"search/budget/{name}/{budget}"]
    ]
    header = "Data", "Training rows", "`time_budget`", "Search", "Largest sample", "Test score"
    return format_table(header, lines)


def _format_score(score: float, data: DataSource) -> str:
    return f"R² {score:.3f}" if data.name in REGRESSION_DATASETS else f"{score:.2%}"


def write_figure(rows: list[Row], path: Path) -> None:
    plot_search_stages(pd.DataFrame(filter_rows(rows, "search/figure")), path)


def build_suite() -> Suite:
    cases = {}
    for name, data in DATASETS.items():
        cases[f"search/stackcade/{name}"] = partial(measure_search, data)
        cases[f"search/grid/{name}"] = partial(measure_grid_search, data)
    for name, (data, budgets) in TIME_BUDGETS.items():
        for budget in budgets:
            cases[f"search/budget/{name}/{budget}"] = partial(measure_budget, data, budget)
    cases["search/figure"] = record_candidates
    # The peers run last, so that their idle threads don't slow down stackcade's fits.
    for name, data in DATASETS.items():
        cases[f"search/peer/{name}"] = partial(measure_peer_grid, data)
    return Suite(
        "search",
        cases,
        "tuning-benchmarks.md",
        render_blocks,
        files={"tuning.svg": write_figure},
        limit_seconds=15,
        optional_cases=["search/peer"],
    )
