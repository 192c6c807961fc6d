"""Prequential evaluation: each batch of a stream is scored before it is used for training."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone


class OnePass(ClassifierMixin, BaseEstimator):
    """Passes the rows to a classifier's `partial_fit` once, in order, in batches.

    Attributes
    ----------
    estimator_ : the classifier after the last batch.
    batches_ : one record per batch after the first, with the count of earlier rows (`rows_seen`),
        its size (`rows`), and the `accuracy` on it before training.
    """

    def __init__(self, estimator: Any, batch_size: int = 1000) -> None:
        self.estimator, self.batch_size = estimator, batch_size

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, self.estimator_ = np.unique(y), clone(self.estimator)
        self.batches_: list[dict[str, Any]] = []
        for start in range(0, len(y), self.batch_size):
            X_batch, y_batch = (array[start : start + self.batch_size] for array in (X, y))
            if start:
                score = self.estimator_.score(X_batch, y_batch)
                self.batches_.append({"rows_seen": start, "rows": len(y_batch), "accuracy": score})
            self.estimator_.partial_fit(X_batch, y_batch, classes=self.classes_)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.estimator_.predict(X)
