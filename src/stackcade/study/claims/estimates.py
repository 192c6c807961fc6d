"""Estimates with confidence intervals from a run's trials, paired by seed and by test row."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from stackcade.study.claims.decision_rules import DecisionRules
from stackcade.study.claims.published_values import PublishedValues
from stackcade.study.evaluation.critical_path import (
    compute_critical_path_seconds,
    count_critical_path_kernel_evaluations,
)
from stackcade.study.evaluation.intervals import (
    ConfidenceInterval,
    compute_clustered_mean_interval,
    compute_mean_interval,
    compute_ratio_interval,
)
from stackcade.study.results import Results, unpack

TRIALS_TABLE = "trials"


@dataclass(frozen=True)
class TrialSelector:
    """Selects the trials of one method over all seeds.

    The optional fields select an intermediate result: a stacked ELM's output at `module`, a
    cascade's at `layer`, or that of the cascade with KNN under the voting `rule`.
    """

    experiment: str
    dataset: str
    method: str
    size: int = 0
    module: int | None = None
    rule: str | None = None
    layer: int | None = None


@dataclass(frozen=True)
class TrialStatistics:
    """Cached queries and estimates on `results`, from which claims and the report are computed.

    The `estimate_*` methods return None if there are no matching trials.
    """

    results: Results
    published: PublishedValues
    rules: DecisionRules
    _selection_cache: dict[tuple, pd.DataFrame] = field(
        default_factory=dict, init=False, repr=False
    )
    _accuracy_difference_cache: dict[tuple, ConfidenceInterval | None] = field(
        default_factory=dict, init=False, repr=False
    )

    def select_rows(self, table: str, *experiments: str, **filters: object) -> pd.DataFrame:
        """Return the rows of `table` that belong to `experiments` and match `filters`.

        `table` is `TRIALS_TABLE` or the name of a side table. `filters` maps columns to required
        values, and a value of None is ignored.
        """
        key: tuple = (table, *experiments)
        if key not in self._selection_cache:
            all_rows = (
                self.results.trials if table == TRIALS_TABLE else self.results.get_table(table)
            )
            self._selection_cache[key] = all_rows[all_rows["experiment"].isin(experiments)]
        frame = self._selection_cache[key]
        for column, value in filters.items():
            if value is not None and len(frame):
                if (key := (*key, (column, value))) not in self._selection_cache:
                    self._selection_cache[key] = frame[frame[column] == value]
                frame = self._selection_cache[key]
        return frame.copy(deep=False)

    def select_trial_rows(self, selector: TrialSelector, table: str = TRIALS_TABLE) -> pd.DataFrame:
        """Return the rows of `table` that match every field of `selector` that is not None."""
        return self.select_rows(
            table, selector.experiment, **{**vars(selector), "experiment": None}
        )

    def get_values_by_seed(
        self, selector: TrialSelector, column: str, table: str = TRIALS_TABLE
    ) -> pd.Series:
        """Return the non-missing values of `column`, indexed by seed.

        The series is empty if the column does not exist, as in results of earlier versions.
        """
        rows = self.select_trial_rows(selector, table)
        if rows.empty or column not in rows:
            return pd.Series(dtype=float)
        return rows[column].set_axis(pd.Index(rows["seed"])).dropna()

    def estimate_mean(self, values: pd.Series) -> ConfidenceInterval | None:
        return compute_mean_interval(values, self.rules.confidence) if len(values) else None

    def estimate_ratio(
        self, numerator: pd.Series, denominator: pd.Series | float
    ) -> ConfidenceInterval | None:
        """Estimate the geometric mean ratio over the seeds where it is finite and positive."""
        ratios = (numerator / denominator).astype(float)
        ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
        return compute_ratio_interval(ratios, self.rules.confidence) if len(ratios) else None

    def estimate_accuracy(self, selector: TrialSelector) -> ConfidenceInterval | None:
        """Estimate the mean accuracy, accounting for the sampling of seeds and test rows."""
        return self._estimate_mean_score(self._build_correctness_matrix(selector))

    def estimate_accuracy_difference(
        self, selector: TrialSelector, baseline: TrialSelector
    ) -> ConfidenceInterval | None:
        """Estimate the accuracy of `selector` minus `baseline`, paired by seed and test row."""
        if (selector, baseline) not in self._accuracy_difference_cache:
            self._accuracy_difference_cache[selector, baseline] = self._estimate_mean_score(
                self._build_correctness_matrix(selector) - self._build_correctness_matrix(baseline)
            )
        return self._accuracy_difference_cache[selector, baseline]

    def compute_projected_seconds(self, selector: TrialSelector) -> pd.Series:
        """Return, by seed, a cascade's projected training time with one machine per node."""
        bytes_per_second = self.rules.gigabits_per_second * 1e9 / 8
        trials = self.select_trial_rows(selector, "work").groupby("seed")
        return pd.Series(
            {seed: compute_critical_path_seconds(tasks, bytes_per_second) for seed, tasks in trials}
        )

    def count_kernel_evaluations(self, selector: TrialSelector) -> pd.Series:
        """Return, by seed, the number of kernel evaluations on a cascade's critical path."""
        trials = self.select_trial_rows(selector, "work").groupby("seed")
        return pd.Series(
            {seed: count_critical_path_kernel_evaluations(tasks) for seed, tasks in trials}
        )

    def _estimate_mean_score(self, scores: pd.DataFrame) -> ConfidenceInterval | None:
        matrix = scores.to_numpy(dtype=float)
        matrix = matrix[~np.isnan(matrix).all(axis=1)]
        return (
            compute_clustered_mean_interval(matrix, self.rules.confidence) if len(matrix) else None
        )

    def _build_correctness_matrix(self, selector: TrialSelector) -> pd.DataFrame:
        """Return a (seed, data set row) frame: 1 if correct, 0 if wrong, NaN if not a test row."""
        filter_by_table = {
            "stages": selector.module,
            "ballot": selector.rule,
            "layers": selector.layer,
        }
        table = next(
            (name for name, value in filter_by_table.items() if value is not None), "correct"
        )
        packed_masks = self.get_values_by_seed(selector, "correct", table)
        if packed_masks.empty:
            return pd.DataFrame()
        trial_selector = TrialSelector(
            selector.experiment, selector.dataset, selector.method, selector.size
        )
        test_indices_by_seed = [
            self._test_indices_by_digest[digest]
            for digest in self.get_values_by_seed(trial_selector, "test_digest")[packed_masks.index]
        ]
        all_test_indices = np.unique(np.concatenate(test_indices_by_seed))
        scores = np.full((len(packed_masks), len(all_test_indices)), np.nan)
        for seed_scores, packed_mask, test_indices in zip(
            scores, packed_masks, test_indices_by_seed, strict=True
        ):
            seed_scores[np.searchsorted(all_test_indices, test_indices)] = unpack(
                packed_mask, len(test_indices)
            )
        return pd.DataFrame(scores, packed_masks.index, all_test_indices)

    @cached_property
    def _test_indices_by_digest(self) -> dict[str, np.ndarray]:
        return {
            split.test_digest: np.flatnonzero(unpack(split.tested, int(split.n_rows)))
            for split in self.results.get_table("test_rows").itertuples()
        }
