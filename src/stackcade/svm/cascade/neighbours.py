"""The k-nearest-neighbours classifier that labels the rows on which the vote is undecided."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import row_norms

from stackcade.inputs.nearest_neighbors import RELATIVE_DISTANCE_ERROR, BruteForceIndex
from stackcade.inputs.partitions import Matrix
from stackcade.stored import register_component

# A result of scikit-learn's index is accepted if the range of the neighbours' squared distances is
# this many times their rounding error.
_MIN_DISTANCE_TO_ERROR_RATIO = 100


def count_votes(votes: np.ndarray, weights: Any, n_classes: int) -> np.ndarray:
    """Sum `weights` by the class indices in each row of `votes`, into (n_rows, n_classes)."""
    totals = np.zeros((len(votes), n_classes))
    np.add.at(totals, (np.arange(len(votes))[:, None], votes), weights)
    return totals


@register_component("neighbours")
@dataclass(frozen=True)
class KnnModel:
    """The training rows of a KNN classifier. Each neighbour's vote is multiplied by its weight."""

    X: Matrix
    y: np.ndarray
    weight: np.ndarray

    def get_search_index(self) -> NearestNeighbors:
        """Return scikit-learn's index of the centred rows, which is built on first use."""
        if "_index" not in vars(self):
            centred = self._brute_force_index.centre_rows(self.X)
            vars(self)["_index"] = NearestNeighbors().fit(centred)
        return vars(self)["_index"]

    def predict_labels(self, X: Matrix, n_neighbors: int, n_classes: int) -> np.ndarray:
        """Return the class index that wins the weighted vote of each row's `n_neighbors`."""
        k = min(n_neighbors, len(self.y))
        centred = self._brute_force_index.centre_rows(X)
        distances, nearest = self.get_search_index().kneighbors(centred, k)
        # The index may use dot products. Their rounding error hides distances that are small
        # relative to the row's norm, and the differences between the distances of an outlier.
        error = RELATIVE_DISTANCE_ERROR * row_norms(centred, squared=True)
        spread = distances[:, -1] ** 2 - distances[:, 0] ** 2 * (k > 1)
        inexact = np.flatnonzero(spread < _MIN_DISTANCE_TO_ERROR_RATIO * error)
        if len(inexact):
            nearest[inexact] = self._brute_force_index.find_nearest_neighbors(X[inexact], k)[0]
        return count_votes(self.y[nearest], self.weight[nearest], n_classes).argmax(axis=1)

    @cached_property
    def _brute_force_index(self) -> BruteForceIndex:
        return BruteForceIndex(self.X)
