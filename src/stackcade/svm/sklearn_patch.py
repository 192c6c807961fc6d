"""Patching `sklearn.svm` with the exact estimators, for libraries that construct its SVMs."""

from contextlib import ExitStack

import sklearn.svm

import stackcade

# The original scikit-learn classes, saved at import so that `patch_sklearn` does not affect them.
SKLEARN_ESTIMATORS = {
    name: getattr(sklearn.svm, name) for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
}


def patch_sklearn() -> ExitStack:
    """Replace `SVC`, `NuSVC`, `SVR`, `NuSVR` and `OneClassSVM` in `sklearn.svm` with stackcade's.

    Call it before importing the code that uses them, because names that are already imported are
    not affected. To undo the patch, call `close` on the result, or use it as a context manager.

    Examples
    --------
    >>> import sklearn.svm
    >>> from stackcade import SVC, patch_sklearn
    >>> with patch_sklearn():
    ...     sklearn.svm.SVC is SVC
    True
    >>> sklearn.svm.SVC is SVC
    False
    """
    exit_stack = ExitStack()
    for name in SKLEARN_ESTIMATORS:
        replacement = getattr(stackcade, name)
        exit_stack.callback(setattr, sklearn.svm, name, getattr(sklearn.svm, name))
        setattr(sklearn.svm, name, replacement)
    return exit_stack
