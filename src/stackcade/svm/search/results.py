"""Construction of `cv_results_`, in the layout of scikit-learn's searches."""

from typing import Any

import numpy as np

from stackcade.svm.search.racing import RacingStage, average_defined_scores
from stackcade.svm.search.space import SearchSpace


def build_cv_results(stages: list[RacingStage], space: SearchSpace) -> dict[str, Any]:
    """Return one row per candidate and stage. The selected candidate has rank 1.

    If there are no stages, as when the rows are too few for a fold, the only row is the initial
    candidate.
    """
    # A `KeyboardInterrupt` can leave a stage without results.
    stages = [stage for stage in stages if stage.fold_results[stage.best_candidate]]
    records: list[tuple] = [
        (
            stage.row_count,
            candidate,
            stage.get_fold_scores(candidate),
            np.mean([result.seconds for result in results]),
        )
        for stage in stages
        for candidate, results in stage.fold_results.items()
        if results
    ] or [(0, space.initial_candidate, np.empty(0), np.nan)]
    row_counts, candidates, scores, seconds = zip(*records, strict=True)
    params = [space.get_parameters(candidate) for candidate in candidates]
    fold_counts = np.array([len(fold_scores) for fold_scores in scores])
    means = np.array([average_defined_scores(fold_scores) for fold_scores in scores])
    # All stages evaluate the folds in the same order.
    split_indices = max(
        ([fold.split_index for fold in stage.folds] for stage in stages), key=len, default=[]
    )
    split_scores = np.full((max(split_indices, default=-1) + 1, len(records)), np.nan)
    for column, fold_scores in zip(split_scores.T, scores, strict=True):
        column[split_indices[: len(fold_scores)]] = fold_scores

    best_candidate = stages[-1].best_candidate if stages else space.initial_candidate
    is_not_best = np.arange(len(records)) != max(
        i for i, candidate in enumerate(candidates) if candidate == best_candidate
    )
    order = np.lexsort((-means, -fold_counts, -np.array(row_counts), is_not_best))
    with np.errstate(invalid="ignore", over="ignore"):
        variances = [
            average_defined_scores((fold_scores - mean) ** 2)
            for fold_scores, mean in zip(scores, means, strict=True)
        ]
    return {
        "params": params,
        **{
            f"param_{axis.name}": np.array(
                [values[axis.name] for values in params], axis.values.dtype
            )
            for axis in space.axes
            if axis.is_parameter
        },
        "n_rows": np.array(row_counts),
        "n_folds": fold_counts,
        **{f"split{i}_test_score": row for i, row in enumerate(split_scores)},
        "mean_test_score": means,
        "std_test_score": np.sqrt(variances),
        "rank_test_score": np.argsort(order) + 1,
        "mean_fit_time": np.array(seconds),
    }
