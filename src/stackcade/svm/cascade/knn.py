"""The SVM paper's method (section 3): an early-stopped cascade, a vote, and KNN."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from stackcade.inputs.partitions import Matrix, Rows
from stackcade.inputs.validation import (
    TrainingSet,
    create_rng,
    hash_to_unit_interval,
    store_parameters,
)
from stackcade.parallel.scheduler import (
    compute_tasks,
    create_task,
    get_active_client,
    is_dask_collection,
    submit_values,
)
from stackcade.parallel.thread_pool import parallel_map
from stackcade.svm.base import DEFAULT_CACHE_SIZE, BaseSVMClassifier
from stackcade.svm.cascade.neighbours import KnnModel, count_votes
from stackcade.svm.cascade.tree import (
    CascadeTrainer,
    compute_class_margins,
    gather_cascade_results,
    partition_rows_randomly,
)
from stackcade.svm.docstrings import expand_docstring_entries
from stackcade.svm.model import SVMModel
from stackcade.svm.training import TrainingConfig
from stackcade.utils.sklearn_compat import Interval

# A smaller prediction runs locally, in less time than a cluster takes to start its tasks.
_MIN_CLUSTER_FLOPS = 1e9


@dataclass(frozen=True)
class VoteResult:
    """The details of a prediction by `CascadeKNNClassifier`.

    Attributes
    ----------
    votes : ndarray of shape (n_samples, n_nodes)
        The label that each SVM predicts.
    leader : ndarray of shape (n_samples,)
        The plurality label.
    vote_share : ndarray of shape (n_samples,)
        The fraction of the votes that `leader` received.
    deferred : ndarray of shape (n_samples,)
        Whether KNN was used, because `vote_share` is at most `vote_threshold`, or `margin` is
        below `margin_threshold`.
    knn_label : ndarray of shape (n_samples,)
        KNN's label where `deferred`, and `leader` elsewhere.
    label : ndarray of shape (n_samples,)
        The final prediction.
    margin : ndarray of shape (n_samples,) or None
        The smallest decision value of `leader` against another class, after averaging over the
        SVMs. It is None unless `margin_threshold` is set.
    """

    votes: np.ndarray
    leader: np.ndarray
    vote_share: np.ndarray
    deferred: np.ndarray
    knn_label: np.ndarray
    label: np.ndarray
    margin: np.ndarray | None = None


@expand_docstring_entries
class CascadeKNNClassifier(BaseSVMClassifier):
    """A majority vote of cascade SVMs, with a k-nearest-neighbours fallback.

    The cascade stops when `n_nodes` SVMs remain, and they vote. If the vote is undecided, KNN's
    label is used, provided that some SVM voted for it. Otherwise, KNN's label or one of the votes
    is chosen pseudorandomly. That choice depends on `random_state` and the sample's values, and not
    on the other samples in X. The fitted estimator keeps all training samples, which must fit in
    the memory of this process.

    Parameters
    ----------
    n_nodes : int, default=8
        Number of SVMs that vote: the paper's P.
    block_size : int, default=6000
        Maximum number of samples in a leaf. There are P·2ᵏ leaves, which are merged in pairs until
        P models remain.
    vote_threshold : float, default=0.5
        The paper's R. The vote decides if the fraction of votes for the plurality class is strictly
        greater. This parameter, `margin_threshold` and `n_neighbors` can be changed without
        refitting.
    margin_threshold : float or None, default=None
        If set, the distance to the hyperplane selects the samples for KNN, and `vote_threshold` is
        ignored. The SVMs' decision values are averaged, and the vote decides if the plurality class
        has at least this value against every other class. A value of 1 is the edge of an SVM's
        margin. This rule evaluates each SVM twice.
    n_neighbors : int, default=5
        Number of neighbours. Sample and class weights also apply to their votes.
    random_state : int, RandomState or None, default=None
        Controls the assignment of samples to leaves, and the pseudorandom tie-break.
    @ solver C built_in_kernel degree gamma coef0 tol cache_size class_weight verbose n_jobs

    Attributes
    ----------
    @ classes_ class_weight_ gamma_ n_parameters_ work_
    kkt_gap_ : float
        Maximum KKT gap of any voting SVM, over that SVM's training samples.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from stackcade import CascadeKNNClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> CascadeKNNClassifier(n_nodes=4, random_state=0).fit(X, y).explain(X).votes.shape
    (150, 4)
    """

    _constraints: ClassVar[dict[str, list]] = BaseSVMClassifier._constraints | {
        "margin_threshold": [Interval(Real, 0, np.inf, closed="both"), None]
    }

    n_nodes: int
    block_size: int
    vote_threshold: float
    margin_threshold: float | None
    n_neighbors: int
    solver: str

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        n_nodes: int = 8,
        block_size: int = 6000,
        vote_threshold: float = 0.5,
        margin_threshold: float | None = None,
        n_neighbors: int = 5,
        solver: str = "smo",
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def explain(self, X: Any) -> VoteResult:
        """Return the votes, KNN labels and predictions for X, which must be in memory."""
        check_is_fitted(self)
        if is_dask_collection(X):
            raise TypeError("explain needs X in memory, not a Dask collection. Call X.compute().")
        result = self._apply_prediction_method(self._compute_vote_result, X)
        fields = ("votes", "leader", "knn_label", "label")
        return replace(result, **{name: self.classes_[getattr(result, name)] for name in fields})

    @property
    def n_parameters_(self) -> int:
        knn_entry_count = self.neighbours_.X.size + self.neighbours_.y.size
        return knn_entry_count + sum(model.parameter_count for model in self.models_)

    def _fit_model(self, data: TrainingSet, config: TrainingConfig) -> None:
        leaf_count = node_count = min(self.n_nodes, len(data))
        while len(data) > leaf_count * self.block_size:
            leaf_count *= 2
        rng = create_rng(self.random_state)
        partitions = partition_rows_randomly(data, leaf_count, rng)
        trainer = CascadeTrainer(config, self.solver)
        voters = trainer.build_merge_tree(partitions, node_count, model_count=node_count)
        results, self.work_ = gather_cascade_results(voters)
        self.models_ = [result.model for result in results]
        rows = Rows.concatenate_rows(*data.partitions.gather_results(lambda rows: rows))
        self.neighbours_ = KnnModel(rows.X.copy(), rows.y, rows.weight)
        self.neighbours_.get_search_index()
        self._salt = int(rng.integers(2**62))
        self._record_kkt_gap(max(result.kkt_gap for result in results))

    def _predict_class_indices(self, X: Matrix) -> np.ndarray:
        return self._compute_vote_result(X).label

    def _estimate_flops_per_row(self) -> float:
        return sum(model.flops_per_row for model in self.models_)

    def _collect_votes(self, X: Matrix) -> np.ndarray:
        """Return the class index that each SVM predicts, of shape (n_rows, n_nodes)."""
        if get_active_client() and X.shape[0] * self._estimate_flops_per_row() > _MIN_CLUSTER_FLOPS:
            *model_tasks, X_task = submit_values([*self.models_, X])
            predict = SVMModel.predict_class_indices
            votes = compute_tasks([create_task(predict, model, X_task) for model in model_tasks])
        else:
            votes = parallel_map(lambda model: model.predict_class_indices(X), self.models_)
        return np.column_stack(votes)

    def _compute_margins(self, X: Matrix, class_indices: np.ndarray) -> np.ndarray:
        """Return each row's smallest mean decision value for its class in `class_indices`."""
        margin_sums = sum(compute_class_margins(model, X, class_indices) for model in self.models_)
        return np.min(margin_sums, axis=1) / len(self.models_)

    def _compute_vote_result(self, X: Matrix) -> VoteResult:
        """Like `explain`, with class indices in place of labels."""
        votes = self._collect_votes(X)
        voter_count, n_classes = votes.shape[1], len(self.classes_)
        vote_counts = count_votes(votes, 1, n_classes)
        plurality_labels = vote_counts.argmax(axis=1)
        vote_fractions = vote_counts.max(axis=1) / voter_count
        if self.margin_threshold is None:
            margins, uses_knn = None, vote_fractions <= self.vote_threshold
        else:
            margins = self._compute_margins(X, plurality_labels)
            uses_knn = margins < self.margin_threshold
        knn_labels = plurality_labels.copy()
        if uses_knn.any():
            knn_labels[uses_knn] = self.neighbours_.predict_labels(
                X[uses_knn], self.n_neighbors, n_classes
            )
        labels = knn_labels.copy()
        # The rows whose KNN label got no vote.
        disputed = np.flatnonzero(vote_counts[np.arange(len(labels)), knn_labels] == 0)
        if len(disputed):
            # A hash below 1/2 selects KNN's label. Any other selects one of the votes, uniformly.
            hashes = _hash_row_values(X[disputed], self._salt)
            voters = np.floor((2 * hashes - 1) * voter_count).astype(int)
            labels[disputed] = np.where(voters < 0, knn_labels[disputed], votes[disputed, voters])
        return VoteResult(
            votes, plurality_labels, vote_fractions, uses_knn, knn_labels, labels, margins
        )


def _hash_row_values(X: Matrix, salt: int) -> np.ndarray:
    """Hash each row's values to a number in [0, 1), the same for dense and sparse rows."""
    entries = sp.coo_array(X, dtype=np.float64)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    rows, columns = entries.coords
    keys = entries.data.view(np.uint64) ^ hash_to_unit_interval(columns, salt).view(np.uint64)
    totals = np.bincount(rows, hash_to_unit_interval(keys, salt), X.shape[0]).astype(np.float64)
    return hash_to_unit_interval(totals.view(np.uint64), salt)
