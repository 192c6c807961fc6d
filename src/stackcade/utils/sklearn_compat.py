"""The private helpers of scikit-learn that this package uses. Only this module imports them."""

from sklearn.callback._callback_support import callback_management_context
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import HasMethods, Hidden, Interval, Options, StrOptions

__all__ = [
    "CALLBACK_STATE_ATTRIBUTES",
    "HasMethods",
    "Hidden",
    "Interval",
    "Options",
    "StrOptions",
    "callback_management_context",
    "has_callbacks",
    "safe_indexing",
]

# The attributes that refer to an estimator's callbacks. All but the first exist only during a fit.
CALLBACK_STATE_ATTRIBUTES = frozenset(
    {"_skl_callbacks", "_skl_callbacks_to_teardown", "_callback_fit_ctx", "_parent_callback_ctx"}
)


def has_callbacks(estimator: object) -> bool:
    return bool(getattr(estimator, "_skl_callbacks", None))
