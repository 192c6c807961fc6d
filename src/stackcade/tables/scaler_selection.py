"""Choose between a scale for each numeric column and one common scale, by validation loss.

Columns with different units need separate scales. Separate scales harm columns with one unit, such
as pixels, because they amplify the noise in low-variance columns. A file does not record which case
applies, so both are evaluated. The proxy model is RBF kernel ridge regression: it depends on
distances, like every scale-sensitive method, and supports both classification and regression.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.linalg import solve
from sklearn.metrics.pairwise import euclidean_distances

from stackcade.parallel.blas_limits import use_single_threaded_blas
from stackcade.tables.encoder import TableEncoder
from stackcade.tables.schema import Schema

MAX_SAMPLE_ROWS = 1500
# The candidate γ are these factors divided by the mean squared distance between rows.
GAMMA_FACTORS = (0.25, 1, 4)
RIDGE_PENALTY = 0.1


def select_encoder(
    values: pd.DataFrame,
    y: np.ndarray,
    schema: Schema,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
) -> TableEncoder:
    """Return an encoder fitted on `values`, with either per-column scales or a common scale.

    The common scale is selected if it lowers the mean validation loss over `folds` by more than one
    standard error. `y` has floats for regression, and class labels otherwise.
    """
    per_column_encoder = TableEncoder().fit_values(values, schema, y)
    common_scale_encoder = per_column_encoder.with_one_scale()
    if not folds or common_scale_encoder.columns_ == per_column_encoder.columns_:
        return per_column_encoder
    sampled_folds = [(train[:MAX_SAMPLE_ROWS], valid[:MAX_SAMPLE_ROWS]) for train, valid in folds]
    # BLAS threads spin-wait, which is very slow if another process occupies a core.
    with use_single_threaded_blas():
        gains = _compute_validation_losses(per_column_encoder, values, y, sampled_folds)
        gains -= _compute_validation_losses(common_scale_encoder, values, y, sampled_folds)
    standard_error = gains.std() / np.sqrt(len(gains))
    return common_scale_encoder if gains.mean() > standard_error else per_column_encoder


def _compute_validation_losses(
    encoder: TableEncoder,
    values: pd.DataFrame,
    y: np.ndarray,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Return each validation row's squared error under RBF kernel ridge regression.

    The features come from `encoder`. The model uses the γ with the lowest mean error over `folds`.
    """
    losses_by_fold = []
    for train, valid in folds:
        row_indices = np.r_[train, valid]
        train_count = len(train)
        X = encoder.encode_values(values.iloc[row_indices]).astype(float)
        T = (
            y[row_indices, None]
            if y.dtype.kind == "f"
            else pd.get_dummies(y[row_indices]).to_numpy(float)
        )
        T = T - T[:train_count].mean(axis=0)
        distances = euclidean_distances(X, X[:train_count], squared=True)
        distances /= distances[:train_count].mean() or 1
        losses_by_gamma = []
        for factor in GAMMA_FACTORS:
            K = np.exp(-factor * distances)
            weights = solve(
                K[:train_count] + RIDGE_PENALTY * np.eye(train_count),
                T[:train_count],
                assume_a="pos",
            )
            losses_by_gamma.append(
                np.square(K[train_count:] @ weights - T[train_count:]).sum(axis=1)
            )
        losses_by_fold.append(losses_by_gamma)
    losses = np.hstack(losses_by_fold)
    return losses[losses.mean(axis=1).argmin()]
