"""The floating-point types and formulas in which kernel values can be computed."""

from typing import Literal, get_args

# From the lowest precision to the highest. "float32" and "float64" use dot products. A
# translation-invariant kernel can also use squared differences, which do not cancel: of centred
# low-dimensional rows in float32, and of the original rows in float64. Models store these values.
PrecisionMode = Literal["float32", "float32 differences", "float64", "differences"]
PRECISION_MODES: tuple[PrecisionMode, ...] = get_args(PrecisionMode)


def get_highest_precision(*modes: PrecisionMode) -> PrecisionMode:
    return max(modes, key=PRECISION_MODES.index)


def get_unit_roundoff(mode: PrecisionMode) -> float:
    """Return the largest relative error of one floating-point operation in `mode`."""
    return 2.0**-24 if mode.startswith("float32") else 2.0**-53
