"""Control flow of `partial_fit`: initialization, and updates of the layer, C and calibration."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import validate_data

from stackcade.elm import memory, precision
from stackcade.elm.base import BaseELM
from stackcade.elm.calibration import HeldOutScores, fit_calibration_slopes
from stackcade.elm.incremental.decay import (
    apply_exponential_decay,
    count_remembered_rows,
    select_row_range,
)
from stackcade.elm.incremental.layer_selection import (
    LayerReplacement,
    LayerSelector,
    is_stack_worse,
    predict_leave_one_out,
)
from stackcade.elm.incremental.monitor import WINDOW_ROWS, DriftMonitor
from stackcade.elm.incremental.reservoir import RowSample, convert_matrix
from stackcade.elm.incremental.state import IncrementalState, initialize_new_column_weights
from stackcade.elm.initializers import INITIALIZATION_SAMPLE_SIZE, DataDrivenInitializer
from stackcade.elm.layers import HiddenLayer
from stackcade.elm.linalg.gcv import select_C_by_gcv
from stackcade.elm.target_encoding import LabelEncoding
from stackcade.inputs.partitions import Matrix, Rows
from stackcade.inputs.validation import TrainingSet, create_rng, validate_training_set
from stackcade.parallel.scheduler import is_dask_collection, submit_values
from stackcade.parallel.thread_pool import use_thread_pool
from stackcade.stored import register_component

# Rows are buffered up to this count, so that the layer is initialized from a representative sample.
INITIAL_BUFFER_ROWS = 1000
# A stack's weights must change gradually, so an update adds at most this fraction of the rows so
# far.
_MAX_STEP_FRACTION = 1 / 3
# C and the calibration are refitted when this fraction of the effective rows is new.
_REFIT_INTERVAL_FRACTION = 0.2
# The maximum numbers of calibration scores that are stored, and that one batch contributes.
_SCORE_RESERVOIR_SIZE, _MAX_SCORES_PER_BATCH = 2048, 1024
# The reservoir holds this many rows per node, and at least `INITIALIZATION_SAMPLE_SIZE`.
_RESERVOIR_ROWS_PER_NODE = 4
# A stack is compared with its first module whenever this fraction of the effective rows is new.
_STACK_CHECK_FRACTION = 0.05
# A refit needs a sample that represents this fraction of the weight in the sums.
_MIN_SAMPLED_WEIGHT = 0.7


@register_component("stream progress")
@dataclass(frozen=True)
class PartialFitState:
    """The state that `partial_fit` keeps between calls.

    Attributes
    ----------
    stream, C : the sufficient statistics, and the C of their latest solution.
    seed : determines all random draws, so that saving and loading does not change later results.
    n_rows : the number of rows so far.
    n_drawn_from, n_reviewed : `n_rows` when the layer was initialized, and when C and the slopes
        were last fitted.
    opening : the initial buffer: X, y and the weights of all rows so far. None once there are
        `INITIAL_BUFFER_ROWS` rows.
    scores, priorities, slopes : a reservoir of held-out scores, their sampling priorities, shape
        (n,), and their calibration. None without `probability`.
    monitor : the sampled rows and the state of change detection. None while rows are buffered, in
        format 2, and if `_needs_sample` is False.
    stack_is_worse : whether the last module had a larger error than the first on the sampled rows.
    """

    stream: IncrementalState
    C: float
    seed: int
    n_rows: int
    n_drawn_from: int
    n_reviewed: int
    opening: tuple[Matrix, np.ndarray, np.ndarray] | None
    scores: HeldOutScores | None
    priorities: np.ndarray | None
    slopes: np.ndarray | None
    monitor: DriftMonitor | None = None
    stack_is_worse: bool = False


class IncrementalELM(BaseELM):
    """Implements `partial_fit` for R-ELM and FDSN."""

    _stream: PartialFitState

    def _fit_batch(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        """Validate a batch, update the stored state, and set the fitted attributes."""
        self._validate_params()
        state = getattr(self, "_stream", None)
        if state is None and hasattr(self, "network_"):
            warnings.warn(
                "fit stores no incremental state, so partial_fit starts a new model. "
                "Pass every batch to partial_fit, including the first.",
                stacklevel=3,
            )
        with use_thread_pool(self.n_jobs):
            if state is None:
                # Record the features here: with reset=True, `validate_training_set` would reject a
                # batch of zero weights.
                is_dask_frame = is_dask_collection(X) and hasattr(X, "columns")
                validate_data(self, X._meta if is_dask_frame else X, skip_check_array=True)
            data = validate_training_set(self, X, y, sample_weight, classes=classes, reset=False)
            if not len(data):
                return self
            if state is None:
                state = self._initialize_stream_state(data, _resolve_seed(self.random_state))
            elif state.opening is None:
                state = self._update_with_drift_detection(state, data)
            else:
                state = self._extend_initial_buffer(state, data)
            stream = state.stream
            if self._uses_first_module(state):
                stream = stream.extract_first_module()
                is_recentred = stream.coding is not state.stream.coding
                if is_recentred and state.n_rows > state.n_drawn_from:
                    stream = stream.solve_output_weights(state.C)
        self._stream = state
        self.__dict__.pop("validation_errors_", None)
        if state.slopes is not None:
            self.slopes_ = state.slopes
        return self._set_fitted_attributes(stream.coding, stream.network, state.C)

    def _uses_first_module(self, state: PartialFitState) -> bool:
        # On sorted rows, later modules learn to predict the label from the row's index.
        is_sorted = state.stream.is_sorted and self.forgetting_factor == 1
        return len(state.stream.sums) == 1 or is_sorted or state.stack_is_worse

    def _initialize_stream_state(self, data: TrainingSet, seed: int) -> PartialFitState:
        """Fit `data`, which is all rows so far, and return a new `PartialFitState`.

        The state buffers the rows if there are fewer than `INITIAL_BUFFER_ROWS`, and otherwise
        keeps a sample if it needs one.
        """
        state, N = self._fit_stream(data, seed, len(data)), len(data)
        if N < INITIAL_BUFFER_ROWS:
            return replace(state, opening=_copy_row_arrays(data.sample_rows(N, create_rng(seed))))
        if not _needs_sample(state.stream):
            return state
        sample = self._sample_batch(data, seed, 0)
        return replace(state, monitor=DriftMonitor.from_sample(sample, N, is_regressor(self)))

    def _fit_stream(
        self, data: TrainingSet, seed: int, row_count: int, layer: HiddenLayer | None = None
    ) -> PartialFitState:
        """Fit `data` as `fit` would, and return a state that keeps the normal equations.

        `data` represents `row_count` rows of the stream. `layer`, if given, is used as the hidden
        layer.
        """
        # At most four copies of the normal equations exist while a batch is added.
        S, L = self.n_modules, self.n_hidden
        memory.check_memory_limit(4 * S * L**2, f"partial_fit with {S} module(s) and n_hidden={L}")
        result, N = self._train_network(data, create_rng(seed), layer), row_count
        decayed_data = apply_exponential_decay(data, self.forgetting_factor)
        stream = IncrementalState.from_fitted_network(
            result.target_encoding, result.network, result.gcv_statistics, decayed_data
        )
        scores, priorities, slopes = result.held_out_scores, None, None
        if scores is not None:
            priorities = self._sample_reservoir_priorities(scores, seed, N, N)
            slopes = fit_calibration_slopes(scores)
        return PartialFitState(stream, result.C, seed, N, N, N, None, scores, priorities, slopes)

    def _extend_initial_buffer(self, state: PartialFitState, data: TrainingSet) -> PartialFitState:
        """Add the batch `data` to the initial buffer.

        Refit from scratch when the buffer's row count has doubled, or the buffer is full.
        """
        assert state.opening is not None
        all_data = _prepend_rows(Rows(*state.opening, np.arange(state.n_rows)), data)
        if len(all_data) >= min(2 * state.n_drawn_from, INITIAL_BUFFER_ROWS):
            return self._initialize_stream_state(all_data, state.seed)
        buffer = _copy_row_arrays(all_data.sample_rows(len(all_data), create_rng(state.seed)))
        X = data.sample_feature_rows(INITIALIZATION_SAMPLE_SIZE, create_rng(state.seed))
        return replace(self._update_stream_state(state, data, X), opening=buffer)

    def _sample_batch(self, data: TrainingSet, seed: int, start_index: int) -> RowSample:
        rng = np.random.default_rng([seed, start_index, 1])
        return RowSample.from_batch(
            data, start_index, self.forgetting_factor, INITIALIZATION_SAMPLE_SIZE, rng
        )

    def _update_with_drift_detection(
        self, state: PartialFitState, data: TrainingSet
    ) -> PartialFitState:
        """Add the batch `data`, and refit the model if drift makes a new hidden layer better."""
        start_index, monitor = state.n_rows, state.monitor
        batch = self._sample_batch(data, state.seed, start_index)
        state = self._update_stream_state(state, data, batch.X)
        if not _needs_sample(state.stream):
            return state
        if monitor is None:
            monitor = DriftMonitor(batch.create_empty(), batch.create_empty(), None, start_index)
        monitor = monitor.append_batch(batch, self.forgetting_factor ** len(data))
        state = replace(state, monitor=monitor)
        interval = math.ceil(_STACK_CHECK_FRACTION * self._count_effective_rows(state.stream))
        is_due = state.n_rows // interval > start_index // interval
        if is_due and len(state.stream.sums) > 1:
            is_worse = is_stack_worse(state.stream, monitor.reservoir, monitor.pending, self.n_jobs)
            state = replace(state, stack_is_worse=is_worse)
        if state.n_rows - monitor.tested_index >= WINDOW_ROWS:
            state = self._process_window(state, data)
        return state

    def _process_window(self, state: PartialFitState, data: TrainingSet) -> PartialFitState:
        """Test the monitor's pending rows, which end with the batch `data`, for drift.

        After drift, refit with a better hidden layer if there is one, or else recalibrate where
        needed.
        """
        assert state.monitor is not None
        rng = np.random.default_rng([state.seed, state.n_rows, 2])
        monitor, change_index = state.monitor.test_window(state.n_rows, is_regressor(self))
        if change_index is not None:
            sample = monitor.reservoir + monitor.pending
            oldest_index = state.n_rows - count_remembered_rows(self.forgetting_factor)
            sample = sample[sample.index >= oldest_index]
            replacement = self._select_layer(state, sample, change_index, rng)
            monitor = monitor.record_validation(replacement is not None)
            if replacement:
                state, sample = self._refit_with_layer(state, replacement, sample, data)
                monitor = replace(monitor, reservoir=sample.create_empty(), pending=sample)
            elif state.scores is not None and self._uses_first_module(state):
                state = self._recalibrate_probabilities(state, sample)
        size = max(INITIALIZATION_SAMPLE_SIZE, _RESERVOIR_ROWS_PER_NODE * self.n_hidden)
        return replace(state, monitor=monitor.merge_pending(size, rng))

    def _select_layer(
        self,
        state: PartialFitState,
        sample: RowSample,
        change_index: int,
        rng: np.random.Generator,
    ) -> LayerReplacement | None:
        stream = state.stream.extract_first_module()
        # The paper's layers do not depend on the data. The sample of a stream from format 2 lacks
        # its earlier rows, which a refit would lose.
        is_representative = sample.weight.sum() > _MIN_SAMPLED_WEIGHT * stream.totals.weight
        if stream.network.layer.clipping is None or not is_representative:
            return None

        def initialize_layer(X: Matrix) -> HiddenLayer:
            initializer = DataDrivenInitializer(rng, X, self._choose_preactivation_std())
            return initializer.initialize_layer(len(stream.network.B[0]))[0]

        stack = None if self._uses_first_module(state) else state.stream
        may_restart = self.forgetting_factor < 1
        selector = LayerSelector(stream, state.C, stack, self.C, initialize_layer, may_restart)
        return selector.select_replacement(sample, change_index)

    def _refit_with_layer(
        self,
        state: PartialFitState,
        replacement: LayerReplacement,
        sample: RowSample,
        data: TrainingSet,
    ) -> tuple[PartialFitState, RowSample]:
        """Refit with `replacement.layer`, and return the new state and the reweighted `sample`.

        The training rows are the batch `data` and the earlier rows in `sample`, from
        `replacement.start_index` onwards.
        """
        batch_index = state.n_rows - len(data)
        sample = sample[sample.index >= replacement.start_index]
        data = select_row_range(data, max(replacement.start_index - batch_index, 0), len(data))
        # The first batch fixed the shape of predictions, and later ones may have either shape.
        encoding = state.stream.coding
        is_flat = isinstance(encoding, LabelEncoding) or encoding.flat
        reshape = partial(_reshape_targets, () if is_flat else (encoding.n_outputs,))
        data = replace(data, partitions=data.partitions.map_partitions(reshape))
        is_earlier = sample.index < batch_index
        if is_earlier.any():
            earlier = reshape(sample[is_earlier].to_rows())
            # The weights include forgetting, which the fit applies again.
            decay = self.forgetting_factor ** (len(data) + earlier.index[::-1])
            data = _prepend_rows(replace(earlier, weight=earlier.weight / decay), data)
        summed_weight = np.where(is_earlier, sample.weight, sample.summed_weight)
        state = self._fit_stream(data, state.seed, state.n_rows, replacement.layer)
        return state, replace(sample, summed_weight=summed_weight)

    def _recalibrate_probabilities(
        self, state: PartialFitState, sample: RowSample
    ) -> PartialFitState:
        """Refit the probability calibration after drift.

        The stored scores are replaced by the first module's leave-one-out scores on `sample`.
        """
        T_hat = predict_leave_one_out(state.stream.extract_first_module(), state.C, sample)
        scores, N = HeldOutScores(T_hat, sample.y, sample.weight), state.n_rows
        priorities = self._sample_reservoir_priorities(scores, state.seed, N, N)
        return replace(
            state, scores=scores, priorities=priorities, slopes=fit_calibration_slopes(scores)
        )

    def _update_stream_state(
        self, state: PartialFitState, data: TrainingSet, X: Matrix
    ) -> PartialFitState:
        """Add the batch `data` to the normal equations.

        A stacked network adds it in several steps, and is solved after each. `X` is a sample of the
        batch's rows.
        """
        state = self._adapt_network_to_batch(state, data, X)
        start, is_stack = 0, len(state.stream.sums) > 1
        while (remaining_count := len(data) - start) > 0:
            summed_count = state.stream.totals.n_rows
            max_step_size = (
                max(summed_count, INITIAL_BUFFER_ROWS) * _MAX_STEP_FRACTION
                if is_stack
                else remaining_count
            )
            size = math.ceil(remaining_count / math.ceil(remaining_count / max_step_size))
            state = self._run_update_step(state, select_row_range(data, start, start + size))
            start += size
        return state

    def _adapt_network_to_batch(
        self, state: PartialFitState, data: TrainingSet, X: Matrix
    ) -> PartialFitState:
        """Add weights for columns that begin to vary, and select the network's dtype."""
        network = replace(state.stream.network)
        network.layer = initialize_new_column_weights(network.layer, X, state.seed)
        changed = network.layer is not state.stream.network.layer
        if changed or state.n_rows == state.n_reviewed:
            # The sums stay in float64, since any number of rows may follow.
            use_float32 = (
                state.opening is None
                and precision.can_use_float32(
                    network.layer, centring_rows := precision.select_centring_rows(X)
                )
                and not precision.has_excessive_rounding_error(network, centring_rows)
            )
            network.cast_weights(np.float32 if use_float32 else np.float64, data.is_sparse)
        return replace(state, stream=replace(state.stream, network=network))

    def _run_update_step(self, state: PartialFitState, data: TrainingSet) -> PartialFitState:
        """Add `data` to the normal equations, and solve for the output weights B.

        C and the probability calibration are refitted when enough new rows have arrived.
        """
        score_count = 0 if state.scores is None else _MAX_SCORES_PER_BATCH
        stream, scores = state.stream.accumulate_batch(data, self.forgetting_factor, score_count)
        state = replace(state, n_rows=state.n_rows + len(data))
        if scores is not None:
            state = self._update_score_reservoir(state, scores, len(data))
        effective_count = self._count_effective_rows(stream)
        if state.n_rows - state.n_reviewed >= _REFIT_INTERVAL_FRACTION * effective_count:
            first_module = stream.extract_first_module()
            C = self.C or select_C_by_gcv(first_module.sums[0], first_module.totals)
            stored_scores = state.scores
            slopes = (
                None
                if stored_scores is None
                else fit_calibration_slopes(stored_scores, state.slopes)
            )
            state = replace(state, C=C, slopes=slopes, n_reviewed=state.n_rows)
        C = self.C or state.C
        return replace(state, stream=stream.solve_output_weights(C), C=C)

    def _count_effective_rows(self, stream: IncrementalState) -> float:
        return min(stream.totals.n_rows, 1 / max(1 - self.forgetting_factor, 1e-18))

    def _update_score_reservoir(
        self, state: PartialFitState, new_scores: HeldOutScores, row_count: int
    ) -> PartialFitState:
        """Add `new_scores`, from a batch of `row_count` rows, to the calibration reservoir.

        The scores with the highest sampling priorities are kept.
        """
        assert state.scores is not None and state.priorities is not None
        priorities = self._sample_reservoir_priorities(
            new_scores, state.seed, row_count, state.n_rows
        )
        priorities = np.concatenate([state.priorities, priorities])
        kept_indices = np.argsort(priorities)[-_SCORE_RESERVOIR_SIZE:]
        return replace(
            state,
            scores=(state.scores + new_scores)[kept_indices],
            priorities=priorities[kept_indices],
        )

    def _sample_reservoir_priorities(
        self, scores: HeldOutScores, seed: int, row_count: int, end_index: int
    ) -> np.ndarray:
        """Draw priorities for the scores of a batch of `row_count` rows ending at `end_index`.

        Keeping the highest priorities gives a weighted sample (Gumbel top-k). The sample favours
        later rows, whose scores come from a better model, and decays like the normal equations.
        """
        n = len(scores.labels)
        log_probability = np.log(end_index * row_count / n) - end_index * np.log(
            self.forgetting_factor
        )
        return np.random.default_rng([seed, end_index]).gumbel(log_probability, size=n)


def _needs_sample(stream: IncrementalState) -> bool:
    """Return whether `stream` needs a sample of its rows, to validate its layer or its stack.

    An R-ELM with uniform initialization does not: its layer is independent of the data, so its
    normal equations are always exact.
    """
    return stream.network.layer.clipping is not None or len(stream.sums) > 1


def _resolve_seed(random_state: Any) -> int:
    """Return the integer seed that `fit` would derive from `random_state`."""
    return int(create_rng(random_state).bit_generator.seed_seq.entropy)  # type: ignore[attr-defined]


def _reshape_targets(shape: tuple[int, ...], rows: Rows) -> Rows:
    return replace(rows, y=rows.y.reshape(len(rows), *shape))


def _copy_row_arrays(rows: Rows) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Copy the rows, since the caller may fill its arrays with the next batch."""
    return rows.X.copy(), rows.y.copy(), rows.weight.copy()


def _prepend_rows(earlier: Rows, data: TrainingSet) -> TrainingSet:
    """Return `data` with the `earlier` rows inserted before its first row."""
    earlier = replace(earlier, X=convert_matrix(earlier.X, data.is_sparse))
    n = len(earlier)
    later = data.partitions.map_partitions(lambda rows: replace(rows, index=rows.index + n))
    if later.is_dask_backed:
        partitions = type(later)(submit_values([earlier]) + later.items)
        sizes = np.append(n, data.partition_sizes)
    else:
        partitions = later.map_partitions(lambda rows: Rows.concatenate_rows(earlier, rows))
        sizes = data.partition_sizes + n
    return replace(data, partitions=partitions, partition_sizes=sizes)
