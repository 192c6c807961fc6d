"""The search: a global scan of γ and a local pattern search, on growing samples."""

import math
from collections.abc import Iterator

import numpy as np

from stackcade.svm.search.folds import SearchFold
from stackcade.svm.search.racing import RacingStage, SearchContext
from stackcade.svm.search.space import Candidate, SearchStep, compute_neighbor_gamma

# The ratio of consecutive stages' row counts, and the minimum row count of the first stage.
_STAGE_GROWTH_FACTOR, _MIN_STAGE_ROWS = 4, 500
# On more rows than this, the last stage samples this many or a quarter, whichever is larger.
_MAX_UNSAMPLED_ROWS = 25_000
# The minimum number of validation rows per stage, if the folds have them. Large data uses more.
_MIN_VALIDATION_ROWS = 2000
_EXPECTED_FITS_PER_STAGE = 6

# The steps in one list are raced together, and repeated for as long as one of them wins.
_COARSE_GAMMA_STEPS: list[SearchStep] = [(0, -2, 0), (0, 2, 0)]
# γ is searched before C. Either can reduce underfitting, but a larger C takes far longer to fit.
_COORDINATE_STEPS: list[list[SearchStep]] = [
    [(0, 1, 0), (0, -1, 0)],
    [(2, 0, 0), (-2, 0, 0)],
    [(0, 0, -1.5), (0, 0, 1.5)],
]
# The last stage dominates the run time. More rows support less regularization, so C only increases.
_FINAL_STAGE_STEPS: list[list[SearchStep]] = [[(0, 1, 0), (0, -1, 0)], [(2, 0, 0)]]
# If the majority class is predicted for every row, nearby candidates tie, so larger steps are
# needed.
_PLATEAU_STEPS: list[SearchStep] = [(4, -4, 0), (6, 0, 0), (4, 4, 0), (4, 8, 0)]
# A few noisy rows may support only a nearly linear model, so the scan then starts at this offset
# from the initial log₂ γ.
_MIN_RARE_GAMMA_OFFSET = -6
_UNDERFIT_DEFICIT = 3  # In standard errors.
# The maximum increase of log₂ γ per doubling of the row count.
_MAX_GAMMA_SLOPE = 0.5
_MAX_SCORE_LOSS_FRACTION = 0.5


def run_pattern_search(
    context: SearchContext, folds: list[SearchFold], use_all_folds: bool
) -> Iterator[RacingStage]:
    """Yield each stage before it runs. The last stage's final `best_candidate` is the result.

    With `use_all_folds`, the last stage evaluates every fold. Otherwise it evaluates only as many
    as a stable score needs.
    """
    stages: list[RacingStage] = []
    full_row_count = len(folds[0].train_indices)
    for planned_size in (sizes := _compute_stage_sizes(full_row_count)):
        if not (row_count := _limit_rows_to_time_budget(planned_size, stages)):
            break
        samples = _subsample_folds(
            folds, row_count, use_all_folds and row_count == sizes[-1], context.rarity
        )
        initial_candidate = (
            _extrapolate_gamma(stages, row_count) if stages else context.space.initial_candidate
        )
        stages.append(stage := RacingStage(context, samples, initial_candidate))
        yield stage
        stage.evaluate_remaining_folds(initial_candidate)
        has_changed = _scan_gamma(stage, stages[1:-1])
        needs_full_search = has_changed or context.has_rare_rows
        if len(stages) == 1 or row_count == planned_size < sizes[-1] or needs_full_search:
            _search_coarse_to_fine(stage)
        else:
            _run_local_search(stage, _FINAL_STAGE_STEPS)
    if len(stages) > 1 and stages[-1].row_count < full_row_count:
        _select_final_candidate(stages, full_row_count)


def count_planned_stages(folds: list[SearchFold]) -> int:
    """Return the number of stages that `run_pattern_search` yields without a time budget."""
    return len(_compute_stage_sizes(len(folds[0].train_indices)))


def _scan_gamma(stage: RacingStage, earlier_stages: list[RacingStage]) -> bool:
    """Race γ up to the nearest-neighbour scale, and return whether the best candidate changed.

    Structure that is finer than the kernel gives a local search no gradient, and structure that
    is finer than a sample's spacing appears only in a larger sample. Kernels that underfit in
    `earlier_stages` are skipped: more rows don't help them, and they are the slowest to fit.
    """
    max_gamma = compute_neighbor_gamma(
        stage.context.kernel, stage.context.rows[stage.folds[0].train_indices].X
    )
    min_offset = _MIN_RARE_GAMMA_OFFSET if stage.context.has_rare_rows else 0
    probes = stage.context.space.list_probes(min_offset, max_gamma)
    for earlier in earlier_stages:
        probes = [probe for probe in probes if not _is_underfit(probe, earlier)]
    return stage.race_candidates(probes)


def _is_underfit(probe: Candidate, stage: RacingStage) -> bool:
    """Return whether `probe` has a smaller γ than the stage's best, and a clearly lower score."""
    if probe[1] >= stage.best_candidate[1] or not stage.fold_results.get(probe):
        return False
    # Without an estimate of the standard error, the z-score is infinite and not informative.
    return -np.inf < stage.compute_z_score(probe, stage.best_candidate) < -_UNDERFIT_DEFICIT


def _search_coarse_to_fine(stage: RacingStage) -> None:
    """Search γ in large steps, leave a plateau if there is one, and then refine every axis."""
    initial_candidate = stage.best_candidate
    _run_local_search(stage, [_COARSE_GAMMA_STEPS])
    others = [
        candidate
        for candidate, results in stage.fold_results.items()
        if results and candidate != initial_candidate
    ]
    if stage.best_candidate == initial_candidate and any(
        stage.compute_z_score(candidate, initial_candidate) == 0 for candidate in others
    ):
        _run_local_search(stage, [_PLATEAU_STEPS])
    _run_local_search(stage, _COORDINATE_STEPS)


def _run_local_search(stage: RacingStage, step_groups: list[list[SearchStep]]) -> None:
    """Race each group of steps from the best candidate, until no group improves on it."""
    space, previous_best = stage.context.space, None
    while stage.best_candidate != previous_best:
        previous_best = stage.best_candidate
        for steps in step_groups:
            while stage.race_candidates(
                [space.apply_step(stage.best_candidate, step) for step in steps]
            ):
                pass


def _compute_stage_sizes(full_row_count: int) -> list[int]:
    """Return the training row count of each stage, in ascending order."""
    sizes = [min(full_row_count, max(_MAX_UNSAMPLED_ROWS, full_row_count // _STAGE_GROWTH_FACTOR))]
    while sizes[0] >= _STAGE_GROWTH_FACTOR * _MIN_STAGE_ROWS:
        sizes.insert(0, sizes[0] // _STAGE_GROWTH_FACTOR)
    return sizes


def _limit_rows_to_time_budget(row_count: int, stages: list[RacingStage]) -> int:
    """Reduce `row_count` to fit the remaining time. Return 0 if the stage would add little."""
    if not stages:
        return row_count
    last = stages[-1]
    # Fit time is approximately quadratic in the row count.
    fit_count = max(last.context.remaining_seconds, 0) / max(last.seconds_per_fit, 1e-6)
    max_row_count = last.row_count * math.sqrt(fit_count / _EXPECTED_FITS_PER_STAGE)
    return (
        row_count
        if max_row_count >= row_count
        else int(max_row_count) * (max_row_count >= 1.5 * last.row_count)
    )


def _subsample_folds(
    folds: list[SearchFold], row_count: int, use_all_folds: bool, rarity: float
) -> list[SearchFold]:
    """Return enough folds for a stable score, each reduced to `row_count` training rows."""
    if use_all_folds:
        return [fold.subsample_rows(row_count, len(fold.validation_indices)) for fold in folds]
    full_row_count = len(folds[0].train_indices)
    validation_size = max(
        int(_MIN_VALIDATION_ROWS * rarity), row_count // 4, min(full_row_count // 20, 10_000)
    )
    samples = [fold.subsample_rows(row_count, validation_size) for fold in folds]
    totals = np.cumsum([len(sample.validation_indices) for sample in samples])
    return samples[: 1 + np.searchsorted(totals, validation_size)]


def _select_final_candidate(stages: list[RacingStage], row_count: int) -> None:
    """Extrapolate the last stage's γ to `row_count` rows, unless the score drops sharply.

    On the last sample, the extrapolated candidate may lose at most `_MAX_SCORE_LOSS_FRACTION` of
    the gain between the last two stages. Otherwise γ is bisected towards the stage's best.
    """
    earlier, last = stages[-2:]
    best_score = last.compute_mean_score(last.best_candidate)
    growth_gain = best_score - earlier.compute_mean_score(earlier.best_candidate)
    candidate = _extrapolate_gamma(stages, row_count)
    while candidate != last.best_candidate:
        last.evaluate_remaining_folds(candidate)
        score_loss = best_score - last.compute_mean_score(candidate)
        if score_loss <= _MAX_SCORE_LOSS_FRACTION * max(growth_gain, 0):
            last.best_candidate = candidate
        else:
            candidate = (candidate[0], (candidate[1] + last.best_candidate[1]) // 2, *candidate[2:])


def _extrapolate_gamma(stages: list[RacingStage], row_count: int) -> Candidate:
    """Return the last best candidate, with γ extrapolated log-linearly to `row_count` rows."""
    last, space = stages[-1], stages[-1].context.space
    if len(stages) < 2:
        return last.best_candidate
    log_rows = np.log2([stage.row_count for stage in stages[-3:]])
    log_gammas = space.axes[1].log2_values[[stage.best_candidate[1] for stage in stages[-3:]]]
    trend = (log_gammas[-1] - log_gammas[0]) / max(log_rows[-1] - log_rows[0], 1)
    increase = np.clip(trend, 0, _MAX_GAMMA_SLOPE) * (math.log2(row_count) - log_rows[-1])
    nearest = np.abs(space.axes[1].log2_values - log_gammas[-1] - increase).argmin()
    return (last.best_candidate[0], int(nearest), *last.best_candidate[2:])
