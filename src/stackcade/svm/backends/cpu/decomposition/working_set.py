"""Working set selection, and the test that decides which variables shrinking keeps."""

from typing import NamedTuple

import numpy as np

from stackcade.jit.decorators import jit_inline, jit_internal
from stackcade.svm.solver import kkt
from stackcade.svm.solver.kkt import BETA, GRADIENT, LOWER, UPPER, DualState, ProblemStructure
from stackcade.utils.arrays import allocate_aligned_array

# The two directions: of the largest right derivative, and of the smallest left derivative.
UP, LOW = range(2)


class WorkingSet(NamedTuple):
    """The variables of one subproblem, and the scratch for selecting them."""

    indices: np.ndarray  # (capacity,) variable indices
    state: DualState  # (4, capacity) a copy of their state, which SMO modifies
    kkt_bounds: np.ndarray  # (2, 2) each constraint's (max_up, min_low) at the last selection
    # Scratch for `select_working_set`.
    is_selected: np.ndarray  # (n_variables,) all False between calls
    retained: np.ndarray  # (capacity,) the variables that are kept from the previous working set
    derivatives: np.ndarray  # (2, capacity) each bucket's max_up and min_low
    bucket_offsets: np.ndarray  # (2, capacity) their variable indices, minus the bucket's index

    @classmethod
    def allocate_empty(cls, capacity: int, variable_count: int) -> WorkingSet:
        floats = allocate_aligned_array((6, capacity), np.float64)
        integers = np.empty((4, capacity), np.intp)
        return cls(
            indices=integers[0],
            state=floats[:4],
            kkt_bounds=np.zeros((2, 2)),
            is_selected=np.zeros(variable_count, bool),
            retained=integers[1],
            derivatives=floats[4:],
            bucket_offsets=integers[2:],
        )


@jit_internal
def select_working_set(
    working_set: WorkingSet,
    state: DualState,
    active_count: int,
    structure: ProblemStructure,
    previous_size: int,
    max_size: int,
) -> tuple[int, float]:
    """Select up to `max_size` of the first `active_count` variables, into `working_set.indices`.

    Return the number selected, and the KKT gap of the active variables.

    Up to half are free variables of the previous working set, newest first, which prevents
    zigzagging. The rest are the worst violator in each direction from each of many interleaved
    buckets, which approximates the worst violators overall in one vectorized pass.
    """
    indices, retained = working_set.indices, working_set.retained
    is_selected = working_set.is_selected
    retained_count = count = 0
    for i in range(previous_size):
        t = indices[i]
        is_free = kkt.is_free(state[BETA, t], state[LOWER, t], state[UPPER, t])
        if is_free and retained_count < max_size // 2:
            retained[retained_count], is_selected[t], retained_count = t, True, retained_count + 1

    kkt_gap, bucket_count = -np.inf, (max_size - retained_count) // (2 * structure.constraint_count)
    max_ups, min_lows = working_set.derivatives[UP], working_set.derivatives[LOW]
    for constraint in range(structure.constraint_count):
        max_up, min_low = _search_buckets(
            working_set, state, active_count, structure, constraint, bucket_count
        )
        working_set.kkt_bounds[constraint, UP] = max_up
        working_set.kkt_bounds[constraint, LOW] = min_low
        kkt_gap = max(kkt_gap, max_up - min_low)
        for bucket in range(bucket_count):
            for direction in range(2):
                t = working_set.bucket_offsets[direction, bucket] + bucket
                if (
                    max_ups[bucket] > min_low if direction == UP else min_lows[bucket] < max_up
                ) and not is_selected[t]:
                    indices[count], is_selected[t], count = t, True, count + 1
    for i in range(retained_count):
        indices[count + i] = retained[i]
    for i in range(count + retained_count):
        is_selected[indices[i]] = False
    return count + retained_count, kkt_gap


@jit_inline
def _search_buckets(
    working_set: WorkingSet,
    state: DualState,
    active_count: int,
    structure: ProblemStructure,
    constraint: int,
    bucket_count: int,
) -> tuple[float, float]:
    """Find max_up and min_low of `constraint` in each bucket, and return those of all buckets.

    Bucket b has the variables b, b + bucket_count, b + 2·bucket_count, and so on.
    """
    max_ups, min_lows = working_set.derivatives[UP], working_set.derivatives[LOW]
    penalty = structure.l1_penalty
    up_offsets, low_offsets = working_set.bucket_offsets[UP], working_set.bucket_offsets[LOW]
    for b in range(bucket_count):
        max_ups[b], min_lows[b] = -np.inf, np.inf
    for start in range(0, active_count, bucket_count):
        gradient, beta = state[GRADIENT, start:active_count], state[BETA, start:]
        lower, upper = state[LOWER, start:], state[UPPER, start:]
        for b in range(min(bucket_count, len(gradient))):
            derivative = kkt.compute_right_derivative(gradient[b], beta[b], upper[b], penalty)
            is_member = kkt.is_in_second_constraint(lower[b], structure) == (constraint > 0)
            is_larger = is_member & (derivative > max_ups[b])
            max_ups[b] = derivative if is_larger else max_ups[b]
            up_offsets[b] = start if is_larger else up_offsets[b]
        for b in range(min(bucket_count, len(gradient))):
            derivative = kkt.compute_left_derivative(gradient[b], beta[b], lower[b], penalty)
            is_member = kkt.is_in_second_constraint(lower[b], structure) == (constraint > 0)
            is_smaller = is_member & (derivative < min_lows[b])
            min_lows[b] = derivative if is_smaller else min_lows[b]
            low_offsets[b] = start if is_smaller else low_offsets[b]
    max_up, min_low = -np.inf, np.inf
    for b in range(bucket_count):
        max_up, min_low = max(max_up, max_ups[b]), min(min_low, min_lows[b])
    return max_up, min_low


@jit_internal
def mark_candidates(
    state: DualState,
    active_count: int,
    structure: ProblemStructure,
    kkt_bounds: np.ndarray,
    is_candidate: np.ndarray,
) -> int:
    """Mark in `is_candidate` the active variables that may be in a violating pair. Count them."""
    gradient, beta, lower, upper = state[0], state[1], state[2], state[3]
    max_up, min_low = kkt_bounds[0, 0], kkt_bounds[0, 1]
    second_max_up, second_min_low = kkt_bounds[1, 0], kkt_bounds[1, 1]
    count = 0
    for t in range(active_count):
        is_second = kkt.is_in_second_constraint(lower[t], structure)
        right = kkt.compute_right_derivative(gradient[t], beta[t], upper[t], structure.l1_penalty)
        left = kkt.compute_left_derivative(gradient[t], beta[t], lower[t], structure.l1_penalty)
        may_increase = right >= (second_min_low if is_second else min_low)
        is_candidate[t] = may_increase | (left <= (second_max_up if is_second else max_up))
        count += is_candidate[t]
    return count
