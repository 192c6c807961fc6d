"""Check functions for the ELM paper's claims."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from stackcade.study.claims.decision_rules import ClaimTest, ExpectedRelation, select_worst_test
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector, TrialStatistics
from stackcade.study.claims.published_values import MIB_PER_PARAMETER
from stackcade.study.evaluation.intervals import compute_mean_interval, compute_proportion_interval

# Cost name -> (experiment, method name prefix, results table, column, published table).
# Time and memory come from `LiteralELM`, so that our optimizations affect no claim status.
COST_DATA_SOURCES = {
    "training time": ("elm-literal", "literal-", TRIALS_TABLE, "fit_seconds", "table4"),
    "size": ("elm", "", TRIALS_TABLE, "n_parameters", "table5"),
    "memory": ("elm-memory", "literal-", "memory", "traced_bytes", ""),
}


def accuracies_reproduce(statistics: TrialStatistics) -> Iterator[ClaimTest]:
    """Test each accuracy against the paper's Table 3."""
    published = statistics.published
    for key in product(published.datasets, published.elm_methods):
        published_value = published.get_cell_value("table3", *key)
        bounds = statistics.rules.compute_accuracy_bounds(
            published_value, published.get_cell_deviation("table3", *key)
        )
        yield ClaimTest(
            key,
            "value",
            statistics.estimate_accuracy(TrialSelector("elm", *key)),
            bounds,
            published_value,
        )


def sizes_reproduce(statistics: TrialStatistics) -> Iterator[ClaimTest]:
    """Test each model size, in MiB, against the paper's Table 5."""
    published = statistics.published
    for key in product(published.datasets, published.elm_methods):
        published_value = published.get_cell_value("table5", *key)
        estimate = statistics.estimate_mean(
            statistics.get_values_by_seed(TrialSelector("elm", *key), "n_parameters")
            * MIB_PER_PARAMETER
        )
        yield ClaimTest(
            key,
            "value",
            estimate,
            statistics.rules.compute_model_size_bounds(published_value),
            published_value,
            quantity="size",
            is_exact=True,
        )


def accuracy(
    statistics: TrialStatistics,
    methods: Sequence[str],
    rivals: Sequence[str],
    expect: ExpectedRelation,
    datasets: Sequence[str] = (),
) -> Iterator[ClaimTest]:
    """Test the accuracy of each of `methods` minus each of `rivals` for the relation `expect`.

    `datasets` defaults to all of the paper's data sets.
    """
    published = statistics.published
    for dataset, method, rival in product(datasets or published.datasets, methods, rivals):
        yield ClaimTest(
            (dataset, method, "−", rival),
            "difference",
            statistics.estimate_accuracy_difference(
                TrialSelector("elm", dataset, method), TrialSelector("elm", dataset, rival)
            ),
            statistics.rules.get_difference_bounds(expect),
            published.get_cell_value("table3", dataset, method)
            - published.get_cell_value("table3", dataset, rival),
        )


def cost(
    statistics: TrialStatistics,
    of: str,
    methods: Sequence[str],
    rivals: Sequence[str],
    times_less: float = 1,
) -> Iterator[ClaimTest]:
    """Test that each of `methods` costs less than 1 / `times_less` of each of `rivals`.

    `of` is a key of `COST_DATA_SOURCES`. A method must be cheaper than every rival, so only the
    test against its closest rival on each data set is yielded.
    """
    experiment, prefix, table, column, published_table = COST_DATA_SOURCES[of]
    published = statistics.published
    label_suffix = ["(closest rival)"] if len(rivals) > 1 else []

    def get_costs(dataset: str, method: str) -> pd.Series:
        return statistics.get_values_by_seed(
            TrialSelector(experiment, dataset, prefix + method), column, table
        )

    for dataset, method in product(published.datasets, methods):
        min_published_cost = min(
            published.get_cell_value(published_table, dataset, rival) for rival in rivals
        )
        tests = [
            ClaimTest(
                (dataset, method, "÷", rival, *label_suffix),
                "ratio",
                statistics.estimate_ratio(get_costs(dataset, method), get_costs(dataset, rival)),
                (-math.inf, 1 / times_less),
                published.get_cell_value(published_table, dataset, method) / min_published_cost,
                quantity=of,
                is_exact=of != "training time",
            )
            for rival in rivals
        ]
        yield select_worst_test(tests)


def further_modules(
    statistics: TrialStatistics,
    methods: Sequence[str],
    start: int,
    expect: ExpectedRelation,
    end: int | None = None,
) -> Iterator[ClaimTest]:
    """Test the accuracy that each of `methods` gains from module `start` to module `end`.

    The gain, on the Segment data set, must satisfy the relation `expect`. `end` defaults to the
    last module.
    """
    for method in methods:
        selector = TrialSelector("elm-depth", "segment", f"{method}-deep")
        stages = statistics.select_trial_rows(selector, "stages")
        has_later_modules = len(stages) and stages["module"].max() > start
        difference = statistics.estimate_accuracy_difference(
            replace(selector, module=end), replace(selector, module=start)
        )
        label = (method, f"({f'module {end}' if end else 'last module'} − module {start})")
        yield ClaimTest(
            label,
            "difference",
            difference if has_later_modules else None,
            statistics.rules.get_difference_bounds(expect),
        )


def select_grid_accuracies(statistics: TrialStatistics) -> pd.DataFrame:
    """Return the accuracy by method, seed, width `L` and depth `S` for the paper's Figure 4."""
    stages = statistics.select_rows("stages", "elm-grid", dataset="satimage")
    if stages.empty:
        return stages
    widths = statistics.select_rows(TRIALS_TABLE, "elm-grid").groupby("method")["setting"].first()
    return stages.assign(
        L=stages["method"].map(widths),
        S=stages["module"],
        method=stages["method"].str.split("-grid").str[0],
    )


def grid_trends(
    statistics: TrialStatistics, along: str, at: Sequence[int] = (), best_of: Sequence[int] = ()
) -> Iterator[ClaimTest]:
    """Test that each accuracy curve of the paper's Figure 4 increases `along` "L" or "S".

    L is the module width and S the depth. `at` lists the values of the other axis to test, and
    defaults to all of them. With `best_of`, the increase is the gain from the curve's first point
    to the best of those points, with a Bonferroni-corrected interval. Otherwise it is the slope of
    each seed's least-squares line times the range of the axis.
    """
    if (stages := select_grid_accuracies(statistics)).empty:
        return
    fixed_axis = "S" if along == "L" else "L"
    if at:
        stages = stages[stages[fixed_axis].isin(at)]
    bounds = statistics.rules.get_difference_bounds("above")
    for (method, fixed_value), points in stages.groupby(["method", fixed_axis]):
        curves = points.pivot(index=along, columns="seed", values="accuracy")
        increase, description = None, f"trend over all {along}"
        gains = (curves - curves.iloc[0])[curves.index.isin(best_of)]
        if len(gains):
            confidence = 1 - (1 - statistics.rules.confidence) / len(gains)
            intervals = {x: compute_mean_interval(row, confidence) for x, row in gains.iterrows()}
            best_x = max(intervals, key=lambda x: intervals[x].value)
            increase = intervals[best_x]
            description = f"{along} = {best_x:,.0f} − {along} = {curves.index[0]:,.0f}"
        elif not best_of and len(x := curves.index.to_numpy(float)) > 1:
            increase = statistics.estimate_mean(pd.Series(np.polyfit(x, curves, 1)[0] * np.ptp(x)))
        label = (method, f"({fixed_axis} = {fixed_value:,.0f}, {description})")
        yield ClaimTest(label, "difference", increase, bounds)


def search_finds_c(statistics: TrialStatistics, or_as_good: bool = False) -> Iterator[ClaimTest]:
    """Test that most cross-validated searches select the published C, on each data set.

    With `or_as_good`, test instead that the published C's validation accuracy is not worse than
    that of the selected C.
    """
    rules = statistics.rules
    for dataset in statistics.published.datasets:
        published_c = 2 ** statistics.published.get_cell_value("table5", dataset, "log2_C")
        chosen_rows, published_c_rows = (
            statistics.select_rows("search", "elm-search", dataset=dataset, **filters)
            .reindex(columns=["seed", "C", "cv_accuracy"])
            .set_index("seed")
            for filters in ({"chosen": True}, {"C": published_c})
        )
        if or_as_good:
            difference = statistics.estimate_mean(
                (published_c_rows - chosen_rows)["cv_accuracy"].dropna()
            )
            label = (dataset, "(the paper's C − ours)")
            bounds = rules.get_difference_bounds("not worse")
            yield ClaimTest(label, "difference", difference, bounds, quantity="validation accuracy")
        else:
            match_count = int((chosen_rows["C"] == published_c).sum())
            proportion = (
                compute_proportion_interval(match_count, len(chosen_rows), rules.confidence)
                if len(chosen_rows)
                else None
            )
            yield ClaimTest(
                (dataset,), "share", proportion, (0.5, math.inf), quantity="share of searches"
            )


def no_directions(statistics: TrialStatistics) -> Iterator[ClaimTest]:
    """Test that S-ELM's PCA finds no principal direction when the model has one output."""
    for dataset in statistics.published.datasets:
        rows = statistics.select_rows("directions", "elm-directions", dataset=dataset, outputs=1)
        estimate = statistics.estimate_mean(rows["directions"]) if len(rows) else None
        yield ClaimTest(
            (dataset,), "value", estimate, (-math.inf, 1), quantity="directions", is_exact=True
        )


def binary_inputs(statistics: TrialStatistics) -> Iterator[ClaimTest]:
    """Test four predictions of the hypothesis that binary inputs make stacking fail on digits."""
    scaled_description = "(stacking should not help, even with smaller weights)"
    for key, baseline_key, description in [
        (
            ("satimage-binary", "fdsn"),
            ("satimage-binary", "relm-100"),
            "(stacking should stop helping)",
        ),
        (
            ("satimage", "fdsn"),
            ("satimage-repeated", "fdsn"),
            "(repeating columns should not hurt)",
        ),
        (("mnist", "fdsn-scaled"), ("mnist", "relm-100-scaled"), scaled_description),
        (("usps", "fdsn-scaled"), ("usps", "relm-100-scaled"), scaled_description),
    ]:
        difference = statistics.estimate_accuracy_difference(
            TrialSelector("elm-saturation", *key), TrialSelector("elm-saturation", *baseline_key)
        )
        yield ClaimTest(
            (key[0], description),
            "difference",
            difference,
            statistics.rules.get_difference_bounds("no better"),
        )
