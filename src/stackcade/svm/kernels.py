"""The definition of each kernel. No other module compares kernel names.

A kernel is a scalar function of a pairwise metric. To add one:

1. Give it an entry in `DEFINITIONS`, and any new `Metric` or `ScalarFunction` its cases in
   `KernelSpec`.
2. Write its formula in the CPU backend's `microkernel`, with its cost in `kernel_operator`, and
   list it in `feature_transform`, which raises until then.
3. For a new distance, define `gamma="scale"` in `base`, and the distance in `search.space`.

Exports reject by name a kernel that they do not implement.

Backends evaluate a kernel on rows x̃ = scale·x. A row's *norm* is Σ|x̃ₖ|^norm_order, and determines
its *offset*. A dot product and a squared distance are then both x̃·ỹ + offset(x̃) + offset(ỹ), so
that one matrix product serves both.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite
from sklearn.utils.extmath import row_norms

from stackcade.inputs.partitions import Matrix
from stackcade.stored import register_component
from stackcade.utils.arrays import sum_duplicate_entries

# A Tanimoto row whose nonzero norm is outside this range could underflow or overflow in float32.
# It gets an error amplification that selects float64.
_MIN_FLOAT32_NORM, _MAX_FLOAT32_NORM, _OUT_OF_RANGE_AMPLIFICATION = 1e-25, 1e30, 1e35


class Metric(Enum):
    """The quantity that is computed from a pair of rows x and y."""

    DOT_PRODUCT = auto()  # x·y
    COSINE_SIMILARITY = auto()  # x·y / (‖x‖‖y‖), and 0 if either row is zero
    TANIMOTO_SIMILARITY = auto()  # x·y / (‖x‖² + ‖y‖² − x·y), and 1 if both rows are zero
    SQUARED_DISTANCE = auto()  # Σ (xₖ − yₖ)²
    MANHATTAN_DISTANCE = auto()  # Σ |xₖ − yₖ|
    CHI2_DISTANCE = auto()  # Σ (xₖ − yₖ)² / (xₖ + yₖ), for non-negative rows
    PRECOMPUTED = auto()  # The caller supplies the kernel values.


class ScalarFunction(Enum):
    """The function that maps the metric m to a kernel value."""

    IDENTITY = auto()  # m
    EXPONENTIAL = auto()  # exp(−gamma·m), of a distance
    POWER = auto()  # (gamma·m + coef0)^degree, of a dot product
    TANH = auto()  # tanh(gamma·m + coef0), of a dot product


@dataclass(frozen=True)
class KernelDefinition:
    """`parameters` names the fields of `KernelSpec` that the kernel uses, in LIBSVM's order."""

    metric: Metric
    function: ScalarFunction
    parameters: tuple[str, ...] = ()


PRECOMPUTED = "precomputed"
DEFINITIONS = {
    "linear": KernelDefinition(Metric.DOT_PRODUCT, ScalarFunction.IDENTITY),
    "poly": KernelDefinition(
        Metric.DOT_PRODUCT, ScalarFunction.POWER, ("degree", "gamma", "coef0")
    ),
    "rbf": KernelDefinition(Metric.SQUARED_DISTANCE, ScalarFunction.EXPONENTIAL, ("gamma",)),
    "sigmoid": KernelDefinition(Metric.DOT_PRODUCT, ScalarFunction.TANH, ("gamma", "coef0")),
    "laplacian": KernelDefinition(
        Metric.MANHATTAN_DISTANCE, ScalarFunction.EXPONENTIAL, ("gamma",)
    ),
    "chi2": KernelDefinition(Metric.CHI2_DISTANCE, ScalarFunction.EXPONENTIAL, ("gamma",)),
    "cosine": KernelDefinition(Metric.COSINE_SIMILARITY, ScalarFunction.IDENTITY),
    "tanimoto": KernelDefinition(Metric.TANIMOTO_SIMILARITY, ScalarFunction.IDENTITY),
    PRECOMPUTED: KernelDefinition(Metric.PRECOMPUTED, ScalarFunction.IDENTITY),
}
BUILT_IN_KERNELS = tuple(name for name in DEFINITIONS if name != PRECOMPUTED)
# The kernels that LIBSVM and `sklearn.svm` have too, in the order of LIBSVM's option -t.
LIBSVM_KERNELS = "linear", "poly", "rbf", "sigmoid", PRECOMPUTED


def is_built_in(kernel: object) -> bool:
    """Return whether an estimator's `kernel` parameter names a kernel that is computed from X."""
    return kernel in BUILT_IN_KERNELS


def is_precomputed(kernel: object) -> bool:
    """Return whether an estimator's `kernel` parameter means that X is the kernel matrix."""
    return kernel == PRECOMPUTED


def requires_non_negative_input(kernel: object) -> bool:
    """Return whether an estimator's `kernel` parameter is undefined for negative values of X."""
    return is_built_in(kernel) and DEFINITIONS[str(kernel)].metric is Metric.CHI2_DISTANCE


def compute_inverse_lengths(X: Matrix) -> np.ndarray:
    """Return 1 / ‖x‖ for each row of X in float64, and 0 for a zero row."""
    if sp.issparse(X):
        X = sum_duplicate_entries(X)
    with np.errstate(over="ignore", invalid="ignore"):
        squared_lengths = row_norms(X.astype(np.float64, copy=False), squared=True)
    check_finite_norms(squared_lengths, X)
    return invert_squared_lengths(squared_lengths)


def invert_squared_lengths(squared_lengths: np.ndarray) -> np.ndarray:
    """Return 1 / √`squared_lengths`, with 0 in place of a division by zero."""
    return 1 / np.sqrt(np.where(squared_lengths > 0, squared_lengths, np.inf))


def check_finite_norms(norms: np.ndarray, X: Matrix) -> None:
    """Raise a ValueError that names the cause unless the `norms` of X's rows are finite."""
    if not np.isfinite(norms).all():
        assert_all_finite(X, input_name="X")
        raise ValueError("X has values so large that their squares overflow. Scale X.")


@register_component("kernel")
@dataclass(frozen=True)
class KernelSpec:
    """A kernel and its parameters. `name` is a key of `DEFINITIONS`."""

    name: str
    gamma: float
    degree: int
    coef0: float

    def __post_init__(self) -> None:
        if self.name not in DEFINITIONS:
            raise ValueError(f"kernel must be one of {', '.join(DEFINITIONS)}; got {self.name!r}.")

    @property
    def metric(self) -> Metric:
        return DEFINITIONS[self.name].metric

    @property
    def function(self) -> ScalarFunction:
        return DEFINITIONS[self.name].function

    @property
    def parameters(self) -> dict[str, float]:
        """The parameters that affect this kernel's values, by name."""
        return {name: getattr(self, name) for name in DEFINITIONS[self.name].parameters}

    @property
    def is_precomputed(self) -> bool:
        return self.metric is Metric.PRECOMPUTED

    @property
    def is_linear(self) -> bool:
        """Whether k(x, y) = x·y."""
        return self.metric is Metric.DOT_PRODUCT and self.function is ScalarFunction.IDENTITY

    @property
    def normalizes_rows(self) -> bool:
        """Whether the metric is the dot product of rows that are scaled to unit length."""
        return self.metric is Metric.COSINE_SIMILARITY

    @property
    def has_primal_weights(self) -> bool:
        """Whether one weighted sum of the (normalized) rows can replace them in a kernel sum."""
        return self.is_linear or self.normalizes_rows

    @property
    def is_nonlinear(self) -> bool:
        """Whether a prediction must evaluate the kernel at each support vector."""
        return not self.has_primal_weights and not self.is_precomputed

    @property
    def is_translation_invariant(self) -> bool:
        """Whether the values depend only on x − y, so that the rows may be centred."""
        return self.metric in (Metric.SQUARED_DISTANCE, Metric.MANHATTAN_DISTANCE)

    @property
    def decays_with_distance(self) -> bool:
        """Whether the metric is a distance, so that the values of distant rows can underflow."""
        return self.function is ScalarFunction.EXPONENTIAL

    @property
    def has_cutoff(self) -> bool:
        """Whether the values decay with the Euclidean distance."""
        return self.metric is Metric.SQUARED_DISTANCE and self.gamma > 0

    @property
    def is_bounded(self) -> bool:
        """Whether |k(x, y)| ≤ 1 for all rows."""
        is_unbounded_metric = self.metric in (Metric.DOT_PRODUCT, Metric.PRECOMPUTED)
        return not is_unbounded_metric or self.function is ScalarFunction.TANH

    @property
    def power(self) -> int:
        """The exponent of `ScalarFunction.POWER`, and 1 for other functions."""
        return self.degree if self.function is ScalarFunction.POWER else 1

    @property
    def norm_order(self) -> int:
        """The exponent p of a row's norm Σ|x̃ₖ|ᵖ. A distance is homogeneous of this degree."""
        return 1 if self.metric in (Metric.MANHATTAN_DISTANCE, Metric.CHI2_DISTANCE) else 2

    @property
    def scale(self) -> float:
        """The factor from x to x̃. It turns the exponential into 2^(−distance(x̃, ỹ)/norm_order)."""
        if self.function is ScalarFunction.EXPONENTIAL:
            factor = self.norm_order * self.gamma / math.log(2)
            return math.sqrt(factor) if self.norm_order == 2 else factor
        return 1.0 if self.function is ScalarFunction.IDENTITY else math.sqrt(self.gamma)

    def check_domain(self, X: Matrix) -> None:
        """Raise ValueError if the kernel is undefined on the rows of X."""
        if not requires_non_negative_input(self.name):
            return
        if (minimum := (X.data if sp.issparse(X) else X).min(initial=0)) < 0:
            raise ValueError(
                f"Negative values in data: kernel={self.name!r} needs non-negative X, such as "
                f"counts or histograms, but its minimum is {minimum:g}."
            )

    def check_libsvm_support(self, library_name: str) -> None:
        """Raise a ValueError that names `library_name` unless LIBSVM has this kernel."""
        if self.name not in LIBSVM_KERNELS:
            raise ValueError(f"{library_name} does not support kernel={self.name!r}.")

    def compute_offsets(self, norms: np.ndarray) -> np.ndarray:
        """Return offset(x̃) for rows with these `norms`."""
        if self.decays_with_distance:
            return -norms / self.norm_order
        if self.metric is Metric.TANIMOTO_SIMILARITY:
            return -norms
        return np.full(len(norms), 0.0 if self.has_primal_weights else self.coef0 / 2)

    def estimate_error_amplification(self, norms: np.ndarray) -> np.ndarray:
        """Return the rounding error of the kernel values of rows with these `norms`.

        It is in units of the roundoff, for evaluation on the scaled rows x̃.
        """
        if self.function is ScalarFunction.POWER:
            with np.errstate(over="ignore"):
                return 1 + self.degree * (norms + abs(self.coef0)) ** self.degree
        if self.metric is Metric.TANIMOTO_SIMILARITY:
            is_in_range = (norms == 0) | ((norms > _MIN_FLOAT32_NORM) & (norms < _MAX_FLOAT32_NORM))
            return np.where(is_in_range, 4.0, _OUT_OF_RANGE_AMPLIFICATION)
        return norms if self.has_primal_weights else 1 + norms


PRECOMPUTED_KERNEL = KernelSpec(PRECOMPUTED, 0.0, 0, 0)
