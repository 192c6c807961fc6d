"""The parameter and attribute descriptions that the SVM estimators' docstrings share."""

from stackcade.utils.docstrings import expand_docstring, parse_docstring_entries

_ENTRIES = parse_docstring_entries("""
C : float
    Regularization parameter: the penalty on training errors. A larger C regularizes less, and
    takes longer to fit.
kernel : str or callable
    "rbf" is exp(−γ‖x − y‖²), "linear" x·y, "poly" (γ x·y + coef0)^degree, and "sigmoid"
    tanh(γ x·y + coef0). "laplacian" is exp(−γ‖x − y‖₁), "chi2" exp(−γ Σ (xₖ − yₖ)² / (xₖ + yₖ)) for
    non-negative X, "cosine" x·y / (‖x‖‖y‖), and "tanimoto" x·y / (‖x‖² + ‖y‖² − x·y). With
    "precomputed", X holds the kernel values between each sample and all training samples. A
    callable takes two collections of samples, which may be any objects, and returns their kernel
    matrix. It is evaluated in blocks, within `cache_size`.
degree : int
    Degree of the "poly" kernel.
gamma : {"scale", "auto"} or float
    Kernel coefficient γ. "auto" uses 1 / n_features. "scale" uses 1 / (n_features · X.var()), with
    X.std() in place of X.var() for "laplacian", and X.mean() for "chi2".
coef0 : float
    Constant term of the "poly" and "sigmoid" kernels.
epsilon : float
    Half-width of the ε-tube, in the units of y. Smaller errors are not penalized.
shrinking : bool
    Whether to use the shrinking heuristic, which temporarily excludes variables that are likely to
    stay at a bound. It affects only the speed.
probability : bool
    Whether to enable `predict_proba`, which is calibrated by 5-fold cross-validation in `fit`.
tol : float
    Stopping tolerance: the maximum violation of the KKT optimality conditions.
cache_size : float
    Size of the kernel cache in MiB, in total over all threads. Low-dimensional data uses no cache.
class_weight : dict or "balanced"
    Multiplier of C for each class. "balanced" uses n_samples / (n_classes · np.bincount(y)).
verbose : bool
    Whether to print progress to standard error every second.
max_iter : int
    Maximum number of SMO iterations per problem, such as a pair of classes. -1 allows 10,000 per
    sample, and at least 10⁷.
decision_function_shape : {"ovr", "ovo"}
    Whether `decision_function` returns a column per class (one-vs-rest) or per pair of classes
    (one-vs-one).
break_ties : bool
    Whether `predict` breaks a tied vote by the decision values. Otherwise it returns the first of
    the tied classes.
random_state : int, RandomState or None
    Controls the cross-validation folds for `probability`. The solver is deterministic.
n_jobs : int or None
    Number of threads. None uses all cores available to the process. It does not affect the model.
cell_size : int
    Average number of samples per cell, excluding the overlap. A cell with three times as many is
    partitioned again.
overlap : float
    Number of samples that a cell takes from neighboring cells, per sample inside it. From 0 to 3.
solver : {"smo", "libsvm"}
    The solver on each node. "libsvm" trains and predicts with scikit-learn's SVC.
classes_ : ndarray of shape (n_classes,)
    The class labels, sorted.
class_weight_ : ndarray of shape (n_classes,)
    Multiplier of C for each class, computed from `class_weight`.
support_ : ndarray of shape (n_support,)
    Indices of the support vectors in X.
support_vectors_ : array or sparse matrix of shape (n_support, n_features)
    The support vectors. Empty for a precomputed or callable kernel.
n_support_ : ndarray of shape (n_classes,) for a classifier, or (1,)
    Number of support vectors of each class.
dual_coef_ : array or sparse matrix of shape (n_classes - 1, n_support), or (1, n_support)
    Dual coefficients of each support vector against each other class, in scikit-learn's layout.
intercept_ : ndarray of shape (n_pairs,) for a classifier, or (1,)
    Constant term of each decision function.
coef_ : array or sparse matrix of shape (n_pairs, n_features), or (1, n_features)
    Feature weights. Available only for the linear kernel.
probA_, probB_ : ndarray of shape (n_pairs,)
    Platt scaling parameters of each pair of classes, multiplied by an inverse temperature that is
    common to all pairs. Empty if `probability=False`.
kkt_gap_ : float
    Maximum violation of the KKT optimality conditions over all training samples, verified against
    a float64 reference kernel.
n_iter_ : ndarray of shape (n_pairs,) for a classifier, or int
    Number of SMO iterations.
rounds_ : dict of ndarray
    Statistics of each communication round: its pair of classes, kind, KKT gap, SMO iterations,
    bytes transferred and CPU seconds. `critical_bytes` and `critical_seconds` are those of its
    critical path. Defined only after a fit on a Dask collection, which is sharded over the active
    client's workers.
fit_status_ : int
    0 if the solver converged, and 1 otherwise.
gamma_ : float
    The value of γ that was used.
n_parameters_ : int
    Number of model parameters that `predict` uses.
n_cells_ : int
    Number of cells, each of which has one SVM.
work_ : tuple of CascadeTaskRecord
    The row count, support vector count, CPU time and bytes received of each task.
""")
# For the estimators that accept no precomputed or callable kernel.
_ENTRIES["built_in_kernel"] = """kernel : str
    "rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "cosine" or "tanimoto", as in `SVC`."""


# For the estimators that have an independent SVM for each output.
_ENTRIES |= {
    "shared_cache_size": """cache_size : float
    Size of the kernel cache in MiB. The outputs share their kernel values if it holds the whole
    matrix, of 4·n_samples² bytes.""",
    "output_dual_coef_": """dual_coef_ : ndarray of shape (n_outputs, n_support)
    Dual coefficients of each output.""",
    "output_intercept_": """intercept_ : ndarray of shape (n_outputs,)
    Constant term of each output.""",
    "output_coef_": """coef_ : array or sparse matrix of shape (n_outputs, n_features)
    Feature weights. Available only for the linear kernel.""",
    "output_n_iter_": """n_iter_ : ndarray of shape (n_outputs,)
    Number of SMO iterations.""",
}


def expand_docstring_entries[Estimator: type](cls: Estimator) -> Estimator:
    """Replace each line such as `@ C gamma tol` in the docstring of `cls` with those entries."""
    return expand_docstring(cls, _ENTRIES)
