"""The figures of the performance, tuning and ELM pages."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from stackcade.report.plot_helpers import set_log_scale
from stackcade.report.style import PALETTE
from stackcade.utils.atomic_write import use_atomic_path

# The label, colour and marker of each estimator.
LINE_STYLES = {
    "scikit-learn": ("scikit-learn", "#E69F00", "s"),
    "intelex float64": ("intelex, float64", "#56B4E9", "v"),
    "intelex float32": ("intelex, float32", "#009E73", "^"),
    "SVC": ("stackcade", "#332288", "o"),
}


def save_figure(figure: Figure, path: Path) -> None:
    """Save `figure` to `path` with no date or random IDs, so equal results give identical files."""
    with use_atomic_path(path) as temporary_path, rc_context({"svg.hashsalt": "stackcade"}):
        figure.savefig(temporary_path, format=path.suffix[1:], metadata={"Date": None})


def plot_fit_times(points: dict[str, list[tuple[int, float]]], path: Path) -> None:
    """Plot the (training row count, seconds) pairs of each estimator in `points`."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Training rows", ylabel="Seconds to fit")
    for estimator, (label, colour, marker) in LINE_STYLES.items():
        if line := sorted(points.get(estimator, ())):
            axes.plot(*zip(*line, strict=True), marker=marker, color=colour, label=label)
    for axis in "xy":
        set_log_scale(axes, axis)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")
    axes.legend(frameon=False, loc="lower right")
    save_figure(figure, path)


def plot_search_stages(cv_results: pd.DataFrame, path: Path) -> None:
    """Plot a panel for each sample size, with each candidate's score at its C and γ."""
    stages = cv_results.groupby("n_rows")
    figure = Figure(figsize=(3.1 * len(stages), 4), layout="constrained")
    panels = figure.subplots(1, len(stages), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (row_count, candidates) in zip(panels, stages, strict=True):
        axes.set(xscale="log", yscale="log", xlabel="C", title=f"Fitted on {row_count:,} rows")
        axes.spines[["top", "right"]].set_visible(False)
        axes.scatter(candidates.param_C, candidates.param_gamma, s=0)
        axes.margins(0.15, 0.08)
        for index, candidate in enumerate(candidates.itertuples()):
            is_best = candidate.rank_test_score == 1
            background = "#332288" if is_best else "#eeeeee" if index else "#bbe4f5"
            axes.annotate(
                f"{100 * candidate.mean_test_score:.1f}",
                (candidate.param_C, candidate.param_gamma),
                ha="center",
                va="center",
                color="white" if is_best else "black",
                bbox={"boxstyle": "round", "facecolor": background, "linewidth": 0},
            )
    panels[0].set_ylabel("γ")
    save_figure(figure, path)


def plot_model_sizes(results: pd.DataFrame, path: Path) -> None:
    """Plot accuracy against model size and against fit time, with a column for each data set."""
    datasets = results.groupby("name", sort=False)
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    grid = figure.subplots(2, len(datasets), sharey="col", squeeze=False)
    styles = zip("oDs^Pv", (PALETTE[i] for i in (0, 3, 2, 4, 6, 8)), strict=True)
    style_by_family = dict(zip(results["family"].unique(), styles, strict=True))
    x_labels = {"kB": "Pickled model (kB)", "seconds": "CPU time to fit (s)"}
    for panels, (name, rows) in zip(grid.T, datasets, strict=True):
        for axes, (x, x_label) in zip(panels, x_labels.items(), strict=True):
            for family, points in rows.groupby("family", sort=False):
                marker, colour = style_by_family[family]
                axes.plot(points[x], points["accuracy"], marker=marker, color=colour, label=family)
            axes.set(xlabel=x_label, ylabel="Test accuracy" if axes in grid[:, 0] else "")
            axes.spines[["top", "right"]].set_visible(False)
            set_log_scale(axes, "x")
            axes.set_xlim(10 ** np.floor(np.log10(rows[x].min() / 1.2)), 2 * rows[x].max())
            axes.xaxis.get_major_locator().set_params(subs=(1,))
        low, high = panels[0].get_ylim()  # A narrow range would make noise look like a result.
        panels[0].set(title=name, ylim=(min(low, high - 0.05), high + 0.005))
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=len(style_by_family), frameon=False)
    save_figure(figure, path)
