"""Choosing between a stream's hidden layer and new ones, by leave-one-out error on sampled rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.stats import spearmanr

from stackcade.elm.calibration import (
    MAX_LEVERAGE,
    HeldOutScores,
    compute_calibrated_probabilities,
    fit_calibration_slopes,
)
from stackcade.elm.incremental.reservoir import RowSample
from stackcade.elm.incremental.state import IncrementalState
from stackcade.elm.layers import HiddenLayer, RowTile, concatenate_layers
from stackcade.elm.linalg.gcv import select_C_by_gcv
from stackcade.elm.linalg.ridge import GcvStatistics, NormalEquations, RidgeSolution
from stackcade.elm.networks import ELMNetwork
from stackcade.elm.prediction import compute_final_output, compute_module_outputs
from stackcade.elm.robust_scaling import ColumnClipping
from stackcade.elm.target_encoding import LabelEncoding
from stackcade.elm.training import NetworkTrainer
from stackcade.inputs.partitions import Matrix, Partitions, Rows
from stackcade.inputs.validation import hash_to_unit_interval

# A new layer must lower the error by this many standard errors, and by this fraction.
_Z_THRESHOLD, _MIN_RELATIVE_GAIN = 2.5, 0.02
# Discarding the rows before a change must lower the error after it by this fraction. With less,
# autocorrelated streams restart for gains that hold only within one window.
_MIN_RESTART_GAIN = 0.4
# Errors are winsorized at this quantile, so that a few outliers decide no comparison.
_ERROR_QUANTILE = 0.99
_MIN_ROW_COUNT, _CALIBRATION_ROWS, _VALIDATION_FRACTION = 50, 512, 0.3
# Rows count as sorted by their target if their class proportions overlap the whole sample's by
# less than the first value, or if a response's rank correlation with time exceeds the second.
_MIN_CLASS_OVERLAP, _MAX_RANK_CORRELATION = 0.75, 0.9
# A stack is compared with its first module on this many rows, and on all only if it loses there.
_SCREENING_ROWS = 128


@dataclass(frozen=True)
class LayerReplacement:
    """A new hidden layer, to be fitted on the stream's rows from `start_index` onwards."""

    layer: HiddenLayer
    start_index: int


@dataclass(frozen=True)
class LayerSelector:
    """Selects a hidden layer after drift, by comparing candidates as R-ELMs and then as stacks.

    Attributes
    ----------
    stream, C : the current model, reduced to its first module, and its regularization.
    stack : the model with all its modules, or None if it predicts from the first.
    fixed_C : the estimator's `C`. If None, generalized cross-validation chooses it for each layer.
    initialize_layer : initializes a layer from rows of X.
    may_restart : whether the rows before a change may be discarded.
    """

    stream: IncrementalState
    C: float
    stack: IncrementalState | None
    fixed_C: float | None
    initialize_layer: Callable[[Matrix], HiddenLayer]
    may_restart: bool

    def select_replacement(self, sample: RowSample, change_index: int) -> LayerReplacement | None:
        """Return a hidden layer that is significantly better than the current one, or None.

        `change_index` is the stream index at which the distribution changed. The current layer has
        the advantage of being fitted on all rows so far, and the candidates only on `sample`.
        """
        is_new = sample.index >= change_index
        if is_new.sum() < _MIN_ROW_COUNT:
            return None
        rows = self.stream.coding.encode_targets(sample.to_rows())
        errors = self._compute_errors(predict_leave_one_out(self.stream, self.C, sample), rows)
        old_layer, new_layer = self.stream.network.layer, self.initialize_layer(rows.X[is_new])
        is_sorted, replacement = self._is_stream_sorted(rows, is_new), None

        weight = rows.weight / rows.weight.sum()
        if not is_sorted:  # Later rows are likely to resemble the new ones, so those count more.
            weight += is_new * rows.weight / rows.weight[is_new].sum()
        layers = self.initialize_layer(rows.X), new_layer, _mix_layers(old_layer, new_layer)
        candidate_errors = [self._cross_validate(layer, rows) for layer in layers]
        gains = [_measure_gain(errors, layer_errors, weight) for layer_errors in candidate_errors]
        if gains[best := np.argmax(gains)] > _MIN_RELATIVE_GAIN:
            errors, replacement = candidate_errors[best], LayerReplacement(layers[best], 0)

        if self.may_restart and not is_new.all() and not is_sorted:
            new_errors = self._cross_validate(new_layer, rows[is_new])
            if _measure_gain(errors[is_new], new_errors, rows.weight[is_new]) > _MIN_RESTART_GAIN:
                return LayerReplacement(new_layer, change_index)
        if replacement is None and self.stack is not None and not is_sorted:
            # One narrow module can fit too little to show what a better layer gives the stack.
            layer = layers[np.argmin(np.array(candidate_errors) @ weight)]
            if self._measure_stack_gain(self.stack, layer, sample, weight) > _MIN_RELATIVE_GAIN:
                return LayerReplacement(layer, 0)
        return replacement

    def _measure_stack_gain(
        self, stack: IncrementalState, layer: HiddenLayer, sample: RowSample, weight: np.ndarray
    ) -> float:
        """Return the relative decrease in error if `stack` is refitted with `layer` on `sample`.

        The errors are measured on rows of `sample` that the refit holds out.
        """
        rows = stack.coding.encode_targets(sample.to_rows())
        is_held_out = hash_to_unit_interval(sample.index, 0) < _VALIDATION_FRACTION
        training, validation = rows[~is_held_out], rows[is_held_out]
        network = replace(stack.network, layer=layer, B=[])
        network.cast_weights(np.float64, sp.issparse(rows.X))
        trainer = NetworkTrainer(
            Partitions([training]), GcvStatistics.from_rows(training), self.fixed_C, None, True
        )
        list(trainer.fit_modules(network, len(layer.bias)))
        errors, new_errors = (
            self._compute_errors(
                compute_final_output(candidate, np.asarray, 1, validation.X), validation
            )
            for candidate in (stack.network, network)
        )
        return _measure_gain(errors, new_errors, weight[is_held_out])

    def _cross_validate(self, layer: HiddenLayer, rows: Rows) -> np.ndarray:
        """Fit an R-ELM with `layer` to `rows`, and return their leave-one-out errors.

        `rows.y` holds the encoded targets T.
        """
        if not isinstance(self.stream.coding, LabelEncoding):
            rows = replace(rows, y=rows.y - np.average(rows.y, axis=0, weights=rows.weight))
        tile = RowTile(rows.X, rows.y, rows.weight)
        H = ELMNetwork(layer, self.stream.network.activation).compute_hidden_output(tile, 0)
        sums = NormalEquations.from_tile(H, tile, np.zeros(len(H)))
        solution = sums.solve_ridge(
            self.fixed_C or select_C_by_gcv(sums, GcvStatistics.from_rows(rows))
        )
        return self._compute_errors(
            _compute_leave_one_out_outputs(solution, H, rows.y, rows.weight), rows
        )

    def _compute_errors(self, T_hat: np.ndarray, rows: Rows) -> np.ndarray:
        """Return each row's squared error, or for a classifier its Brier score.

        The Brier score follows accuracy more closely than the squared error of uncalibrated scores
        does.
        """
        if isinstance(self.stream.coding, LabelEncoding):
            scores = HeldOutScores(T_hat, rows.y.argmax(axis=1), rows.weight)
            T_hat = compute_calibrated_probabilities(
                fit_calibration_slopes(scores[:: -(-len(rows) // _CALIBRATION_ROWS)]), T_hat
            )
        return _sum_squares(T_hat - rows.y)

    def _is_stream_sorted(self, rows: Rows, is_new: np.ndarray) -> bool:
        """Return whether the rows in the mask `is_new` appear to be sorted by their target.

        They then cover only part of the classes or responses, and cannot replace the earlier rows.
        """
        if isinstance(self.stream.coding, LabelEncoding):
            proportions = [
                np.average(subset.y, axis=0, weights=subset.weight)
                for subset in (rows, rows[is_new])
            ]
            return np.minimum(*proportions).sum() < _MIN_CLASS_OVERLAP
        varying = [y for y in rows.y[is_new].T if np.ptp(y)]
        correlations = [abs(spearmanr(y, range(len(y))).statistic) for y in varying]
        return max(correlations, default=1) > _MAX_RANK_CORRELATION


def predict_leave_one_out(stream: IncrementalState, C: float, sample: RowSample) -> np.ndarray:
    """Return the leave-one-out outputs T̂, shape (n, m), for the rows in `sample`.

    `stream` must have one module, and have been trained on those rows.
    """
    H = stream.network.compute_hidden_output(RowTile(sample.X), 0).astype(np.float64)
    T = stream.coding.encode_targets(sample.to_rows()).y
    return _compute_leave_one_out_outputs(stream.sums[0].solve_ridge(C), H, T, sample.summed_weight)


def is_stack_worse(
    stream: IncrementalState, reservoir: RowSample, pending: RowSample, n_jobs: int | None
) -> bool:
    """Return whether the first module of `stream` is significantly more accurate than the last.

    The squared errors are compared on the sampled rows in `reservoir` and `pending`.
    """

    def compute_errors(sample: RowSample) -> list[np.ndarray]:
        T_hat = compute_module_outputs(stream.network, range(len(stream.sums)), n_jobs, sample.X)
        T = stream.coding.encode_targets(sample.to_rows()).y
        return [_sum_squares(T_hat[k] - T) for k in (-1, 0)]

    stride = -(-(len(reservoir) + len(pending)) // _SCREENING_ROWS)
    sample = reservoir[::stride] + pending[::stride]
    last_errors, first_errors = compute_errors(sample)
    if sample.weight @ (last_errors - first_errors) <= 0:
        return False
    sample = reservoir + pending
    last_errors, first_errors = compute_errors(sample)
    return bool(_measure_gain(last_errors, first_errors, sample.weight) > 0)


def _compute_leave_one_out_outputs(
    solution: RidgeSolution, H: np.ndarray, T: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return the leave-one-out T̂, shape (n, m), for Hᵀ (L, n) and T (n, m)."""
    leverage = (weight * solution.compute_leverage(H)).clip(0, MAX_LEVERAGE)
    return T - (T - H.T @ solution.B) / (1 - leverage[:, None])


def _sum_squares(residuals: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", residuals, residuals)


def _measure_gain(errors: np.ndarray, new_errors: np.ndarray, weight: np.ndarray) -> float:
    """Return the relative decrease in the weighted mean from `errors` to `new_errors`.

    Return 0 unless a paired z-test finds the decrease significant.
    """
    limit = np.quantile(np.maximum(errors, new_errors), _ERROR_QUANTILE)
    errors, new_errors = np.minimum([errors, new_errors], limit)
    weight = weight / weight.sum()
    gain = weight @ (errors - new_errors)
    standard_error = np.linalg.norm(weight * (errors - new_errors - gain))
    return gain / (weight @ errors) if gain > _Z_THRESHOLD * standard_error else 0.0


def _mix_layers(old: HiddenLayer, new: HiddenLayer) -> HiddenLayer:
    """Return a hidden layer with half of the nodes of `old` and half of those of `new`.

    Its input clipping range covers the ranges of both. If the two data distributions are far apart,
    each half of the nodes responds to one distribution and saturates on the other.
    """
    assert old.clipping is not None and new.clipping is not None
    shift = new.clipping.centre - old.clipping.centre
    clip_radius = np.maximum(new.clipping.reach, abs(shift) + old.clipping.reach)
    # Every second node is kept, so that earlier mixtures keep their proportions.
    kept = HiddenLayer(old.W[::2].astype(np.float64), old.bias[::2] + old.W[::2] @ shift)
    layer = concatenate_layers([kept, new[1::2]])
    return replace(layer, clipping=ColumnClipping(new.clipping.centre, clip_radius))
