"""Detect sentinels: numbers such as −200, −9999 or 1e20 that encode a missing value."""

import re
from collections.abc import Collection

import numpy as np

# Repeated nines, eights or sevens; negative round numbers; the limits of integer types.
_CONVENTIONAL_CODE = re.compile(
    r"-?9+[6-9](\.9+)?|-?(7{3,}|8{3,})|-9\.9+|-[1-9]0*|-?3276[78]|65535|-?214748364[78]|4294967295"
)
# Fill values such as 1e20 and netCDF's 9.97e36 are at least this large.
MIN_FILL_VALUE = 1e15
MAX_SENTINELS_PER_TAIL = 3
# A candidate's distance from the data is compared with the span of this many nearest values.
NEIGHBOR_COUNT = 10
# The distance, in such spans, beyond which a candidate is a sentinel. The larger limit applies if
# it occurs once, or if the data has too few distinct values to show its own spacing.
MIN_DISTANCE, MIN_DISTANCE_WITH_WEAK_EVIDENCE = 2, 10
# Any repeated number is a sentinel if it is this many times the data's range away from it.
MIN_RANGES_FOR_ANY_VALUE = 100


def find_sentinels(values: np.ndarray, real_values: Collection[float] = ()) -> dict[float, int]:
    """Return the row count of each suspected sentinel in `values`, other than `real_values`.

    A sentinel is a missing-value code such as −999: an extreme value that is isolated from the
    data. A value at which the data was clipped is adjacent to the data, so it is not a sentinel.
    Zero never is.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    sentinels: dict[float, int] = {}
    for tail, tail_counts in ((distinct, counts), (distinct[::-1], counts[::-1])):
        for size in range(min(MAX_SENTINELS_PER_TAIL, len(tail) - 2), 0, -1):
            if all(_is_sentinel(tail[i], tail_counts[i], tail[size:]) for i in range(size)):
                sentinels |= dict(zip(tail[:size].tolist(), tail_counts.tolist(), strict=False))
                break
    return {
        value: count for value, count in sentinels.items() if not match_values(value, real_values)
    }


def match_values(values: np.ndarray | float, expected: Collection[float]) -> np.ndarray:
    """Return a mask of the `values` that equal one of `expected` in double or single precision."""
    with np.errstate(over="ignore"):
        return np.isin(values, [*expected, *np.array(list(expected), np.float32).tolist()])


def format_number(value: float) -> str:
    """Return the shortest text for `value` that parses to a match under `match_values`."""
    if value % 1 == 0 and abs(value) < MIN_FILL_VALUE:
        return str(int(value))
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return str(single) if float(single) == value else str(float(value))


def _is_sentinel(value: float, count: int, data: np.ndarray) -> bool:
    """Return whether `value`, which occurs `count` times, is isolated enough to be a sentinel.

    `data` has the remaining distinct values, ordered by their distance from `value`.
    """
    distance = abs(value - data[0])
    neighbor_span = np.ptp(data[:NEIGHBOR_COUNT])
    has_strong_evidence = count > 1 and len(data) > NEIGHBOR_COUNT
    if abs(value) < MIN_FILL_VALUE and not _CONVENTIONAL_CODE.fullmatch(format_number(value)):
        is_outlier = distance > MIN_RANGES_FOR_ANY_VALUE * np.ptp(data)
        return bool(value and has_strong_evidence and is_outlier)
    if not has_strong_evidence:
        return bool(distance > MIN_DISTANCE_WITH_WEAK_EVIDENCE * neighbor_span)
    if value < 0 <= data[0]:
        # The only negative value, unless it continues a grid such as 0, 1, 2.
        return bool(distance > MIN_DISTANCE * np.abs(np.diff(data)).min())
    return bool(distance > MIN_DISTANCE * neighbor_span)
