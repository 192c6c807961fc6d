"""The cascade SVM."""

from dataclasses import replace
from typing import Any

import numpy as np

from stackcade.inputs.validation import TrainingSet, create_rng, store_parameters
from stackcade.parallel.scheduler import persist_tasks
from stackcade.svm.base import DEFAULT_CACHE_SIZE
from stackcade.svm.base_exact import SingleClassifier
from stackcade.svm.cascade.memory_check import check_node_memory
from stackcade.svm.cascade.tree import (
    CascadeTrainer,
    gather_cascade_results,
    partition_rows_randomly,
)
from stackcade.svm.docstrings import expand_docstring_entries
from stackcade.svm.training import TrainingConfig

# Feedback makes the result exact, so the tree only needs to find likely support vectors. With
# solver="libsvm", which reproduces the paper's cascade, neither optimization is used.
_TREE_TOL, _VIOLATION_SLACK = 0.6, 0.3


@expand_docstring_entries
class CascadeSVC(SingleClassifier):
    """Cascade SVM classifier, which converges to the exact SVM solution through feedback.

    Each node fits a random partition of the samples, and the support vectors are merged in pairs up
    to a root (Graf et al., 2004). In each later pass, the nodes send the root the samples that
    violate its KKT conditions, or with `solver="smo"` nearly violate them. The nodes are tasks on
    the active Dask client, or on local threads if there is none.

    Parameters
    ----------
    n_nodes : int, default=8
        Number of partitions.
    max_passes : int or None, default=None
        Maximum number of passes. None runs until convergence, and 1 is the one-pass cascade.
    random_state : int, RandomState or None, default=None
        Controls the assignment of samples to partitions.
    @ solver C built_in_kernel degree gamma coef0 tol cache_size class_weight verbose n_jobs

    Attributes
    ----------
    @ classes_ class_weight_ support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_
    @ gamma_ n_parameters_ work_
    kkt_gap_ : float
        Maximum violation of the KKT optimality conditions over all training samples. NaN if
        `max_passes` was reached before a pass found no violation, or with `solver="libsvm"`.
    n_passes_ : int
        Number of passes: one through the tree, plus the feedback passes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from stackcade import CascadeSVC
    >>> model = CascadeSVC(n_nodes=4, random_state=0).fit(*load_iris(return_X_y=True))
    >>> model.kkt_gap_ <= model.tol
    True
    """

    n_nodes: int
    max_passes: int | None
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
        max_passes: int | None = None,
        solver: str = "smo",
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _fit_model(self, data: TrainingSet, config: TrainingConfig) -> None:
        has_feedback = self.max_passes != 1
        # Feedback bounds the KKT gap over all rows by twice its tolerance.
        node_tol = self.tol / 2 if has_feedback else self.tol
        tree = feedback = CascadeTrainer(config.replace_tol(node_tol), self.solver)
        if has_feedback and self.solver == "smo":
            tree = CascadeTrainer(config.replace_tol(max(self.tol, _TREE_TOL)), self.solver)
            feedback = replace(feedback, slack=_VIOLATION_SLACK)
        node_count = min(self.n_nodes, len(data))
        check_node_memory(data, node_count, config)
        rng = create_rng(self.random_state)
        partitions = persist_tasks(partition_rows_randomly(data, node_count, rng))
        (root,) = tree.build_merge_tree(
            partitions, len(partitions), model_count=1, keep_root_rows=has_feedback
        )
        root = feedback.run_feedback_passes(partitions, root, self.max_passes or np.inf)
        (result,), self.work_ = gather_cascade_results([root])
        self.n_passes_ = max(record.round for record in self.work_)
        self._set_fitted_attributes(result)
