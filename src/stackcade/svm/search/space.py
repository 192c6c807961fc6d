"""The search space: the values of C, γ and ε, and the initial candidate."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp

from stackcade.inputs.nearest_neighbors import BruteForceIndex
from stackcade.inputs.partitions import Matrix
from stackcade.svm.kernels import KernelSpec, Metric

# An index on each axis: C, γ, and then a regressor's ε or a classifier's class weighting.
Candidate = tuple[int, ...]
# The change of each parameter's log₂ value, in the same order.
SearchStep = tuple[float, ...]

# The minimum, initial and maximum of log₂(value / unit) for each parameter.
_LOG2_PARAMETER_RANGES = {"C": (-10, 2, 14), "gamma": (-20, 0, 30), "epsilon": (-9, -3, 0)}
_DISTANCE_SAMPLE_SIZE = 256
# A distance below this, or above its inverse, would put γ beyond the range of float64.
_MIN_DISTANCE = 1e-290
_NEIGHBOR_QUERY_COUNT = 64
# The spacing of the scan in log₂ γ. Peaks of the score are wider than this.
_PROBE_SPACING = 2
# The ratio of the largest class to the smallest, below which weighting changes too little.
_MIN_IMBALANCE = 1.25


@dataclass(frozen=True)
class ParameterAxis:
    """One parameter's values in ascending order, with log₂(value / unit) of each."""

    name: str
    values: np.ndarray
    log2_values: np.ndarray
    initial_index: int
    is_parameter: bool = True  # False for the single-valued γ axis of a kernel that has no γ.

    @classmethod
    def from_kernel(cls, kernel: KernelSpec, unit: float, requested_values: Any) -> ParameterAxis:
        """Return the axis of γ, which is as in `from_parameter` if `kernel` has that parameter."""
        if "gamma" in kernel.parameters:
            return cls.from_parameter("gamma", unit, requested_values)
        return cls("gamma", np.ones(1), np.zeros(1), 0, is_parameter=False)

    @classmethod
    def from_parameter(cls, name: str, unit: float, requested_values: Any) -> ParameterAxis:
        """Use `requested_values`, or if that is None, a wide geometric grid with ratio √2."""
        minimum, initial, maximum = _LOG2_PARAMETER_RANGES[name]
        if requested_values is None:
            log2_values = np.arange(2 * minimum, 2 * maximum + 1) / 2
            values = unit * 2**log2_values
        else:
            values = _validate_parameter_values(name, requested_values)
            log2_values = np.log2(np.where(values > 0, values / unit, 2.0**-50))
        return cls(name, values, log2_values, int(np.abs(log2_values - initial).argmin()))

    @classmethod
    def from_class_counts(cls, class_counts: np.ndarray) -> ParameterAxis:
        """Return the axis of no weights and balanced weights, unless the two are nearly equal."""
        is_imbalanced = class_counts.max() > _MIN_IMBALANCE * class_counts[class_counts > 0].min()
        values = np.array([None, "balanced"] if is_imbalanced else [None], object)
        return cls("class_weight", values, np.arange(len(values)), len(values) - 1)

    def shift_index(self, index: int, log2_step: float) -> int:
        """Return the index whose log₂ value is nearest to `log2_values[index] + log2_step`.

        A nonzero step moves by at least one index, except at the ends of the axis.
        """
        nearest = int(np.abs(self.log2_values - self.log2_values[index] - log2_step).argmin())
        if nearest == index:
            nearest += int(np.sign(log2_step))
        return min(max(nearest, 0), len(self.log2_values) - 1)


@dataclass(frozen=True)
class SearchSpace:
    """The Cartesian product of the parameter axes."""

    axes: tuple[ParameterAxis, ...]

    @property
    def initial_candidate(self) -> Candidate:
        return tuple(axis.initial_index for axis in self.axes)

    def apply_step(self, candidate: Candidate, step: SearchStep) -> Candidate:
        axis_steps = zip(self.axes, candidate, step, strict=False)
        return tuple(axis.shift_index(index, log2_step) for axis, index, log2_step in axis_steps)

    def get_parameters(self, candidate: Candidate) -> dict[str, Any]:
        axis_indices = zip(self.axes, candidate, strict=True)
        return {axis.name: axis.values.item(i) for axis, i in axis_indices if axis.is_parameter}

    def list_probes(self, min_offset: float, max_gamma: float) -> list[Candidate]:
        """Return the candidates of a scan of γ up to `max_gamma`, under each class weighting.

        The scan starts at `min_offset` from the initial log₂ γ. It uses the initial C and ε,
        because a search on a plateau drifts towards a constant model.
        """
        gamma_axis, choices = self.axes[1], [[index] for index in self.initial_candidate]
        span = np.log2(max_gamma) - np.log2(gamma_axis.values[gamma_axis.initial_index])
        offsets = np.arange(
            min_offset, np.clip(span, 0, _LOG2_PARAMETER_RANGES["gamma"][2]) + 1, _PROBE_SPACING
        )
        choices[1] = [
            gamma_axis.shift_index(gamma_axis.initial_index, offset) for offset in offsets
        ]
        if self.axes[-1].name == "class_weight":
            choices[-1] = list(range(len(self.axes[-1].values)))
        return list(product(*choices))


def estimate_gamma_scale(kernel: KernelSpec, X: Matrix, rng: np.random.Generator) -> float:
    """Return 2 over the median distance between two rows, at which γ a kernel value is exp(−2).

    On standardized features that is near `gamma="scale"`, but it is robust to offsets and outliers.
    A function of the dot product depends on the offset, so there it is 1 over the median ‖x‖².
    """
    first, second = (X[rng.integers(X.shape[0], size=_DISTANCE_SAMPLE_SIZE)] for _ in range(2))
    if kernel.decays_with_distance or kernel.is_linear:
        distances = _compute_paired_distances(kernel, first, second)
    else:
        distances = 2 * _compute_paired_distances(kernel, first, 0 * second)
    return 2 / float(np.median(distances)) if len(distances) else 1.0


def compute_neighbor_gamma(kernel: KernelSpec, X: Matrix) -> float:
    """Return the γ at which a row and its nearest distinct row have a kernel value of exp(−1/4).

    The distance is the lower quartile, so that dense regions count. If there is none, or `kernel`
    does not decay with distance, γ is tiny.
    """
    if not kernel.decays_with_distance:
        return _MIN_DISTANCE
    with np.errstate(over="ignore", invalid="ignore"):
        # A random projection identifies duplicates, in sparse rows too.
        projections = X @ np.random.default_rng(0).normal(size=X.shape[1])
        X = X[np.sort(np.unique(projections, return_index=True)[1])]
        queries = X[:: 1 + X.shape[0] // _NEIGHBOR_QUERY_COUNT]
        indices, _ = BruteForceIndex(X).find_nearest_neighbors(queries, min(2, X.shape[0]))
    distances = _compute_paired_distances(kernel, queries, X[indices[:, -1]])
    return 1 / (4 * float(np.quantile(distances, 0.25))) if len(distances) else _MIN_DISTANCE


def _compute_paired_distances(kernel: KernelSpec, first: Matrix, second: Matrix) -> np.ndarray:
    """Return the distances between corresponding rows, without those that cannot set a finite γ.

    The distance is the metric of `kernel` if that is one, and otherwise the squared Euclidean.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        first, second = (sp.csr_array(rows.astype(np.float64)) for rows in (first, second))
        terms = abs(first - second)
        if kernel.metric is not Metric.MANHATTAN_DISTANCE:
            terms = terms * terms
        if kernel.metric is Metric.CHI2_DISTANCE:
            inverse_sums = first + second
            inverse_sums.data = 1 / inverse_sums.data
            terms = terms * inverse_sums
        distances = terms.sum(axis=1)
    return distances[(distances > _MIN_DISTANCE) & (distances < 1 / _MIN_DISTANCE)]


def _validate_parameter_values(name: str, requested_values: Any) -> np.ndarray:
    bound = "at least 0" if name == "epsilon" else "above 0"
    message = f"{name}s must be one or more finite numbers, each {bound}. Got {requested_values!r}."
    try:
        values = np.unique(np.asarray(requested_values, np.float64))
    except TypeError, ValueError:
        raise ValueError(message) from None
    is_valid = np.isfinite(values) & (values >= 0 if name == "epsilon" else values > 0)
    if not len(values) or not is_valid.all():
        raise ValueError(message)
    return values
