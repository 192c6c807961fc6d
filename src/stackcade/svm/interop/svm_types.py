"""LIBSVM's `svm_type` of each estimator. `base_exact` depends on this: import no estimator here."""

from sklearn.base import BaseEstimator
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

from stackcade.stored import is_public_estimator

# In the order of LIBSVM's option -s. These are bound on import, before `patch_sklearn` can run,
# so they are always scikit-learn's classes.
SKLEARN_CLASSES_BY_SVM_TYPE: dict[str, type[BaseEstimator]] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}


_SVM_TYPE_BY_NAME = {
    cls.__name__: svm_type for svm_type, cls in SKLEARN_CLASSES_BY_SVM_TYPE.items()
}
# These are trained differently, but have the same decision function.
_SVM_TYPE_BY_NAME |= {"CascadeSVC": "c_svc", "QuantileSVR": "epsilon_svr"}


def get_svm_type(svm: BaseEstimator) -> str:
    """Return the `svm_type` of a `SingleSVM`, from the public estimator that it is or extends."""
    for cls in type(svm).__mro__:
        if is_public_estimator(cls) and cls.__name__ in _SVM_TYPE_BY_NAME:
            return _SVM_TYPE_BY_NAME[cls.__name__]
    raise TypeError(
        f"{type(svm).__name__} has no equivalent in LIBSVM or sklearn.svm. Use `to_onnx`."
    )
