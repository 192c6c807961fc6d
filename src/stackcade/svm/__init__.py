"""Kernel support vector machines: drop-in replacements for `sklearn.svm`, cascades and cells."""

from stackcade.svm.cascade.knn import CascadeKNNClassifier
from stackcade.svm.cascade.svc import CascadeSVC
from stackcade.svm.cells.estimators import CellSVC, CellSVR
from stackcade.svm.classifiers import SVC, NuSVC
from stackcade.svm.interop.libsvm import load_libsvm, save_libsvm
from stackcade.svm.interop.scikit_learn import from_sklearn
from stackcade.svm.multi_output.estimators import MultiOutputSVR, OneVsRestSVC
from stackcade.svm.one_class import OneClassSVM
from stackcade.svm.regressors import SVR, NuSVR, QuantileSVR
from stackcade.svm.search.estimators import SVCCV, SVRCV
from stackcade.svm.sklearn_patch import patch_sklearn

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "CascadeKNNClassifier",
    "CascadeSVC",
    "CellSVC",
    "CellSVR",
    "MultiOutputSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "OneVsRestSVC",
    "QuantileSVR",
    "from_sklearn",
    "load_libsvm",
    "patch_sklearn",
    "save_libsvm",
]
