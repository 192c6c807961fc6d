"""The parameter and attribute descriptions that the ELM estimators' docstrings share."""

from stackcade.utils.docstrings import expand_docstring, parse_docstring_entries

_ENTRIES = parse_docstring_entries("""
n_hidden : int
    Number of hidden nodes per module, L. The fit time grows with L².
n_modules : int
    Number of modules, S. All modules use the C of the first.
n_components : int or None
    Number of principal components that a module passes to the next, L′. It must be less than
    `n_hidden`. None means half of `n_hidden`.
autoencoder : bool
    Whether an ELM autoencoder computes the weights of new nodes (AE-S-ELM).
C : float or None
    Inverse of the ridge penalty. None selects a power of two by generalized cross-validation.
init : {"data", "uniform", "scaled"}
    "data" initializes the weights from differences of training rows, clips outliers in X, and
    needs no scaling of X or y. "uniform" is the paper's initialization, for X in [−1, 1]. "scaled"
    divides those weights by √d, for d features.
activation : {"sigmoid", "tanh", "relu", "sine"}
    Activation function of the hidden nodes.
class_weight : dict, "balanced" or None
    Multiplies the sample weights of each class. "balanced" gives all classes the same total
    weight. Probabilities are calibrated for the weighted rows.
probability : bool
    Whether to calibrate `predict_proba` during the fit, on leave-one-out scores of a sample of the
    rows. It does not change predictions. False saves that time, and disables `predict_proba`.
forgetting_factor : float in (0, 1]
    Each row multiplies the weights of all earlier rows by this factor, in `fit` and `partial_fit`.
    0.9999 gives an effective window of about 10,000 rows, and 1 disables the decay.
early_stopping : bool
    Whether to hold out validation rows, and keep only the modules up to the one with the lowest
    squared error on them.
validation_fraction : float
    Fraction of the rows that early stopping holds out.
n_iter_no_change : int
    Early stopping ends training after this many modules without improvement.
n_jobs : int or None
    Number of threads. None uses all that are available to the process. It does not affect the
    model.
random_state : int, RandomState or None
    Seed of the random weights.
verbose : bool
    Whether to print a line at the start of a fit and after each module.
classes_ : ndarray of shape (n_classes,)
    The class labels, sorted.
C_ : float
    The value of C that was used.
n_modules_ : int
    Number of modules that `predict` uses.
validation_errors_ : ndarray of shape (n_modules_trained,)
    With early stopping, the squared error on the validation rows after each module.
n_parameters_ : int
    Number of model parameters that `predict` uses.
n_features_in_ : int
    Number of features of X.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The feature names, if X had any.
""")


def expand_docstring_entries[Estimator: type](cls: Estimator) -> Estimator:
    """Replace each line such as `@ C_ n_modules_` in the docstring of `cls` with those entries."""
    return expand_docstring(cls, _ENTRIES)
