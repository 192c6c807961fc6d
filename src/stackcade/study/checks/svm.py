"""Check functions for the SVM paper's claims."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Literal

import pandas as pd

from stackcade.study.claims.decision_rules import ClaimTest, ExpectedRelation
from stackcade.study.claims.estimates import TrialSelector, TrialStatistics

TIMING_EXPERIMENT_BY_METHOD = {
    "svc": "svm-libsvm",
    "cascade-one-pass": "svm-libsvm-nodes",
    "cascade-converged": "svm-libsvm-converged",
    "cascade-knn": "svm-libsvm-nodes",
}
TimingSource = Literal["libsvm", "projected", "counted", "ours", "tuned"]
QUANTITY_BY_TIMING_SOURCE = {"projected": "projected training time", "counted": "kernel values"}


def create_libsvm_selector(dataset: str, method: str, size: int) -> TrialSelector:
    """Select the trials of `method` with scikit-learn's LIBSVM solver, which the paper used."""
    return TrialSelector(TIMING_EXPERIMENT_BY_METHOD[method], dataset, f"libsvm-{method}", size)


def summarize_first_pass_layers(tasks: pd.DataFrame) -> pd.DataFrame:
    """Average the SVM fits in a cascade's first pass by sample size, seed and layer.

    `tasks` holds rows of the "work" side table. The added column `kept_share` is the fraction of a
    fit's rows that are support vectors.
    """
    fits = tasks[(tasks["round"] == 1) & (tasks["n_support"] > 0)]
    fits = fits.assign(kept_share=fits["n_support"] / fits["n_rows"])
    columns = ["n_rows", "n_support", "kept_share", "cpu_seconds"]
    return fits.groupby(["size", "seed", "layer"], as_index=False)[columns].mean()


def training_time(
    statistics: TrialStatistics,
    dataset: str,
    method: str,
    rival: str,
    clock: TimingSource = "libsvm",
    times_less: float = 1,
    sizes: Sequence[int] = (),
    slower: bool = False,
) -> Iterator[ClaimTest]:
    """Test that the training cost of `method` is below 1 / `times_less` of that of `rival`.

    With `slower`, test that it is higher instead. `sizes` defaults to the paper's sample sizes.
    `clock` selects how the cost is measured, as documented in docs/methods.md.
    """

    def get_costs(name: str, size: int) -> pd.Series:
        selector = TrialSelector("svm", dataset, name, size)
        match clock, name:
            case "ours", _:
                return statistics.get_values_by_seed(selector, "fit_seconds")
            case "tuned", _:
                tuned_selector = TrialSelector("svm-tuned", dataset, f"tuned-{name}", size)
                return statistics.get_values_by_seed(tuned_selector, "fit_seconds")
            case "counted", "svc":
                row_counts = statistics.get_values_by_seed(selector, "n_train")
                return row_counts * statistics.get_values_by_seed(selector, "n_support")
            case "counted", _:
                return statistics.count_kernel_evaluations(
                    replace(selector, experiment="svm-nodes")
                )
            case "projected", _ if name != "svc":
                return statistics.compute_projected_seconds(
                    create_libsvm_selector(dataset, name, size)
                )
        return statistics.get_values_by_seed(
            create_libsvm_selector(dataset, name, size), "fit_seconds"
        )

    bounds = (1, math.inf) if slower else (-math.inf, 1 / times_less)
    for size in sizes or statistics.published.sample_sizes:
        ratio = statistics.estimate_ratio(get_costs(method, size), get_costs(rival, size))
        quantity = QUANTITY_BY_TIMING_SOURCE.get(clock, "training time")
        yield ClaimTest((size, method, "÷", rival), "ratio", ratio, bounds, quantity=quantity)


def prediction_time(
    statistics: TrialStatistics, dataset: str, clock: TimingSource = "libsvm"
) -> Iterator[ClaimTest]:
    """Test that the prediction time of the cascade with KNN is close to the exact SVM's.

    The ratio must be below `statistics.rules.about_as_long`. `clock` is "ours" for stackcade's
    solver, and otherwise selects LIBSVM's.
    """

    def get_prediction_seconds(name: str, size: int) -> pd.Series:
        selector = (
            TrialSelector("svm", dataset, name, size)
            if clock == "ours"
            else create_libsvm_selector(dataset, name, size)
        )
        return statistics.get_values_by_seed(selector, "predict_seconds")

    bounds = (-math.inf, statistics.rules.about_as_long)
    for size in statistics.published.sample_sizes:
        ratio = statistics.estimate_ratio(
            get_prediction_seconds("cascade-knn", size), get_prediction_seconds("svc", size)
        )
        label = (size, "cascade-knn", "÷", "svc")
        yield ClaimTest(label, "ratio", ratio, bounds, quantity="prediction time")


def nodes_idle(statistics: TrialStatistics, dataset: str) -> Iterator[ClaimTest]:
    """Test that node utilization in a one-pass cascade is below 50%, with one machine per node."""
    for size in statistics.published.sample_sizes:
        selector = create_libsvm_selector(dataset, "cascade-one-pass", size)
        busy_seconds, critical_path_seconds = (
            statistics.get_values_by_seed(selector, column, "critical_path")
            for column in ("node_cpu_seconds", "critical_seconds")
        )
        tasks = statistics.select_trial_rows(selector, "work")
        utilization = (
            statistics.estimate_ratio(busy_seconds, critical_path_seconds * tasks["node"].nunique())
            if len(tasks)
            else None
        )
        yield ClaimTest(
            (size,), "share", utilization, (-math.inf, 0.5), quantity="share of time busy"
        )


def last_layer_exceeds_first(
    statistics: TrialStatistics, dataset: str, column: str
) -> Iterator[ClaimTest]:
    """Test that `column` is larger in the last layer of a one-pass cascade than in the first."""
    quantity = {"kept_share": "share of rows kept", "cpu_seconds": "training time"}[column]
    for size in statistics.published.sample_sizes:
        selector = create_libsvm_selector(dataset, "cascade-one-pass", size)
        tasks = statistics.select_trial_rows(selector, "work")
        ratio = None
        if len(tasks):
            layers = summarize_first_pass_layers(tasks).groupby("seed")[column]
            ratio = statistics.estimate_ratio(layers.last(), layers.first())
        yield ClaimTest(
            (size, "(last ÷ first layer)"), "ratio", ratio, (1, math.inf), quantity=quantity
        )


def last_merge_gains_nothing(statistics: TrialStatistics, dataset: str) -> Iterator[ClaimTest]:
    """Test that a one-pass cascade's last layer gains negligible accuracy over the layer before."""
    rows = statistics.select_rows(
        "layers", "svm-layers", dataset=dataset, method="cascade-one-pass"
    )
    for size, layers in rows.groupby("size"):
        root = TrialSelector(
            "svm-layers", dataset, "cascade-one-pass", size, layer=layers["layer"].max()
        )
        difference = statistics.estimate_accuracy_difference(
            root, replace(root, layer=layers["layer"].max() - 1)
        )
        label = (int(size), "(last layer − the one before)")
        yield ClaimTest(
            label, "difference", difference, statistics.rules.get_difference_bounds("level")
        )


def accuracy(
    statistics: TrialStatistics,
    dataset: str,
    method: str,
    rivals: Sequence[str],
    expect: ExpectedRelation,
    sizes: Sequence[int] = (),
    tuned: bool = False,
) -> Iterator[ClaimTest]:
    """Test the accuracy of `method` minus each of `rivals` for the relation `expect`.

    `sizes` defaults to the paper's sample sizes. `tuned` selects the trials with cross-validated C
    and gamma.
    """

    def create_selector(name: str, size: int) -> TrialSelector:
        if tuned:
            return TrialSelector(
                "svm-tuned", dataset, name if name == "knn" else f"tuned-{name}", size
            )
        return TrialSelector("svm", dataset, name, size)

    published = statistics.published
    for size, rival in product(sizes or published.sample_sizes, rivals):
        yield ClaimTest(
            (size, method, "−", rival),
            "difference",
            statistics.estimate_accuracy_difference(
                create_selector(method, size), create_selector(rival, size)
            ),
            statistics.rules.get_difference_bounds(expect),
            published.get_cell_value("chart1", size, method)
            - published.get_cell_value("chart1", size, rival),
        )


def accuracies_reproduce(
    statistics: TrialStatistics, dataset: str, methods: Sequence[str] = ("knn", "cascade-knn")
) -> Iterator[ClaimTest]:
    """Test the accuracies of `methods` against the paper's Chart 1."""
    for size, method in product(statistics.published.sample_sizes, methods):
        published_value = statistics.published.get_cell_value("chart1", size, method)
        estimate = statistics.estimate_accuracy(TrialSelector("svm", dataset, method, size))
        yield ClaimTest(
            (size, method),
            "value",
            estimate,
            statistics.rules.compute_accuracy_bounds(published_value),
            published_value,
        )


def knn_adds_accuracy(
    statistics: TrialStatistics, dataset: str, sizes: Sequence[int] = (), tuned: bool = False
) -> Iterator[ClaimTest]:
    """Test that a cascade's vote is more accurate with the KNN fallback than without it."""
    experiment, method = (
        ("svm-tuned-vote", "tuned-cascade-knn") if tuned else ("svm-vote", "cascade-knn")
    )
    for size in sizes or statistics.published.sample_sizes:
        with_knn = TrialSelector(experiment, dataset, method, size, rule="paper")
        difference = statistics.estimate_accuracy_difference(
            with_knn, replace(with_knn, rule="vote")
        )
        label = (size, "(with KNN − the vote alone)")
        yield ClaimTest(
            label, "difference", difference, statistics.rules.get_difference_bounds("above")
        )


def shares_reproduce(statistics: TrialStatistics, dataset: str) -> Iterator[ClaimTest]:
    """Test the fraction of test rows deferred to KNN against the paper's Chart 2."""
    for size in statistics.published.sample_sizes:
        published_value = statistics.published.get_cell_value("chart2", size, "cascade-knn")
        estimate = statistics.estimate_mean(_get_knn_fractions(statistics, dataset, size))
        bounds = statistics.rules.compute_accuracy_bounds(published_value)
        yield ClaimTest((size,), "value", estimate, bounds, published_value, "share of rows")


def share_falls(statistics: TrialStatistics, dataset: str) -> Iterator[ClaimTest]:
    """Test that the fraction of rows deferred to KNN falls as the sample size grows.

    Each size is compared with the smallest.
    """
    min_size, *larger_sizes = statistics.published.sample_sizes
    first_published_value, *published_values = (
        statistics.published.get_cell_value("chart2", size, "cascade-knn")
        for size in [min_size, *larger_sizes]
    )
    first_fractions = _get_knn_fractions(statistics, dataset, min_size)
    for size, published_value in zip(larger_sizes, published_values, strict=True):
        change = _get_knn_fractions(statistics, dataset, size) - first_fractions
        estimate = statistics.estimate_mean(change.dropna())
        label = (size, "−", min_size)
        yield ClaimTest(
            label,
            "difference",
            estimate,
            (-math.inf, 0),
            published_value - first_published_value,
            "share of rows",
        )


def _get_knn_fractions(statistics: TrialStatistics, dataset: str, size: int) -> pd.Series:
    selector = TrialSelector("svm-vote", dataset, "cascade-knn", size, rule="paper")
    return statistics.get_values_by_seed(selector, "deferred_share", "ballot")
