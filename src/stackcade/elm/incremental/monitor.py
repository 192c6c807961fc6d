"""A stream's row sample, and the schedule on which its hidden layer is validated."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stackcade.elm.incremental.drift import DistributionProfile
from stackcade.elm.incremental.reservoir import RowSample
from stackcade.inputs.partitions import Matrix
from stackcade.stored import register_component

# The distribution is tested each time that this many rows are new, on the latest of them.
WINDOW_ROWS = 500
# A change resets the backoff between validations only if it follows this many rows without one.
# Where changes are more frequent, the backoff stops at four windows.
_BACKOFF_RESET_ROWS, _MAX_COUNTED_REJECTIONS = 6 * WINDOW_ROWS, 3


@register_component("stream monitor")
@dataclass(frozen=True)
class DriftMonitor:
    """The state of change detection. Indices count the stream's rows.

    Attributes
    ----------
    reservoir, pending : a sample of the rows before `tested_index`, and the rows from there on.
    profile : the distribution of the rows at `change_index`, or else of the first rows. None
        if a stream from format 2 has not completed a window, which then counts as a change.
    tested_index : the end of the last window that was tested.
    change_index : the end of the last window that differed from the profile, or None.
    validated_index : the end of the last window after which the layer was validated.
    rejection_count : how many consecutive validations kept the layer. From the second on, each
        doubles the interval to the next.
    """

    reservoir: RowSample
    pending: RowSample
    profile: DistributionProfile | None
    tested_index: int
    change_index: int | None = None
    validated_index: int = 0
    rejection_count: int = 0

    @classmethod
    def from_sample(cls, sample: RowSample, end_index: int, is_regression: bool) -> Self:
        """Create a monitor whose reservoir and reference profile come from `sample`."""
        profile = DistributionProfile.from_rows(*_get_variables(sample, is_regression))
        return cls(sample.create_empty() + sample, sample.create_empty(), profile, end_index)

    def append_batch(self, batch: RowSample, decay: float) -> DriftMonitor:
        """Multiply the stored rows' weights by `decay`, and add `batch` to the pending rows."""
        reservoir, pending = (rows.scale_weights(decay) for rows in (self.reservoir, self.pending))
        return replace(self, reservoir=reservoir, pending=pending + batch)

    def test_window(self, end_index: int, is_regression: bool) -> tuple[DriftMonitor, int | None]:
        """Test the latest window of pending rows, which ends at `end_index`, for drift.

        Return the updated monitor, and the stream index from which rows have the latest
        distribution. The index is None unless the hidden layer is due to be validated.
        """
        monitor, start_index = replace(self, tested_index=end_index), self.change_index
        window = _get_variables(self.pending[-WINDOW_ROWS:], is_regression)
        if self.profile is None or self.profile.differs_from(*window):
            profile = DistributionProfile.from_rows(*window)
            is_repeated = end_index - (self.change_index or 0) < _BACKOFF_RESET_ROWS
            count = min(self.rejection_count, _MAX_COUNTED_REJECTIONS) if is_repeated else 0
            monitor = replace(
                monitor, profile=profile, change_index=end_index, rejection_count=count
            )
            # This may be a few rows early, so later validations start at `change_index`.
            start_index = _find_change(self.pending, profile, is_regression)
        interval = WINDOW_ROWS * 2 ** (monitor.rejection_count - 1)
        is_due = end_index - self.validated_index >= interval
        return monitor, start_index if is_due else None

    def record_validation(self, replaced_layer: bool) -> DriftMonitor:
        """Return the monitor after a validation of the hidden layer.

        The backoff between validations is reset if `replaced_layer`, and otherwise increased.
        """
        count = 0 if replaced_layer else self.rejection_count + 1
        return replace(self, validated_index=self.tested_index, rejection_count=count)

    def merge_pending(self, size: int, rng: np.random.Generator) -> DriftMonitor:
        """Move the pending rows into a reservoir of at most `size` rows."""
        reservoir = (self.reservoir + self.pending).subsample_rows(size, rng)
        return replace(self, reservoir=reservoir, pending=self.pending.create_empty())


def _find_change(rows: RowSample, profile: DistributionProfile, is_regression: bool) -> int:
    """Return the stream index from which `rows` match `profile`, to the nearest half window."""
    start = max(len(rows) - WINDOW_ROWS, 0)
    while start:
        earlier = max(start - WINDOW_ROWS // 2, 0)
        if profile.differs_from(*_get_variables(rows[earlier:start], is_regression)):
            break
        start = earlier
    return int(rows.index[start])


def _get_variables(rows: RowSample, is_regression: bool) -> tuple[Matrix, np.ndarray]:
    """Return the arrays that the drift test uses: `rows.X` and the responses, shape (n, m).

    A classifier has m = 0: labels are not tested, since their encoding needs no scale.
    """
    return rows.X, rows.y.reshape(len(rows), -1)[:, : None if is_regression else 0]
