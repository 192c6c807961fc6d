"""The data sets of `config/datasets.yaml`, each derived from an original data set."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from stackcade.data.dataset import Dataset, SplitConfig


def _apply_gaussian_blur(X: np.ndarray, sigma: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter  # Slow to import, and only one variant needs it.

    side_length = math.isqrt(X.shape[1])
    images = X.reshape(-1, side_length, side_length).astype(np.float64)
    return gaussian_filter(images, sigma, axes=(1, 2)).reshape(X.shape)


# Each transform is row-wise, so none can leak information from test rows into training rows.
_FEATURE_TRANSFORMS: dict[str, Callable[[np.ndarray, Any], np.ndarray]] = {
    "first_columns": lambda X, count: X[:, :count],
    "blur": _apply_gaussian_blur,
    "binarize_above": lambda X, threshold: np.greater(X, threshold).astype(np.uint8),
    "repeat_columns": lambda X, repeat_count: np.tile(X, repeat_count),
}


def build_dataset_variant(original: Dataset, spec: Mapping[str, Any]) -> Dataset:
    """Return `original` transformed by `spec`, an entry of the config's `datasets`.

    If `original` is a missing data set, it is returned unchanged.
    """
    if original.origin.missing:
        return original
    X, y = np.asarray(original.X), original.y
    overrides = {
        field.name: spec[field.name] for field in fields(SplitConfig) if field.name in spec
    }
    split_config = replace(original.plan, **overrides)
    for name, transform in _FEATURE_TRANSFORMS.items():
        if name in spec:
            X = transform(X, spec[name])
    if "class_against_rest" in spec:
        y = (y == spec["class_against_rest"]).astype(y.dtype)
    if spec.get("drop_repeats"):
        unique_indices = np.sort(np.unique(np.column_stack([X, y]), axis=0, return_index=True)[1])
        test_row_count = int(np.sum(unique_indices >= len(y) - split_config.official_test_rows))
        X, y, split_config = (
            X[unique_indices],
            y[unique_indices],
            replace(split_config, official_test_rows=test_row_count),
        )
    return Dataset(original.origin, X, y, split_config)
