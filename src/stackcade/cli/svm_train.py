"""`stackcade svm-train`: a drop-in replacement for LIBSVM's program."""

import math
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from stackcade.cli.libsvm_options import (
    compute_regression_metrics,
    parse_choice_flag,
    parse_flags,
    parse_integer,
    reindex_sparse_columns,
)
from stackcade.cli.libsvm_summary import format_summary
from stackcade.cli.libsvm_training import (
    LenientNuSVC,
    build_constant_model,
    count_weighted_rows,
    cross_validate,
    estimate_laplace_scale,
)
from stackcade.inputs.partitions import Matrix
from stackcade.svm.interop.estimator_factory import ESTIMATORS_BY_SVM_TYPE
from stackcade.svm.interop.libsvm_model_format import (
    CLASSIFIER_SVM_TYPES,
    KERNEL_PARAMETER_NAMES,
    MAX_CLASSES,
    MAX_DEGREE,
    REGRESSOR_SVM_TYPES,
    LibsvmModelFile,
    extract_serial_numbers,
    is_integer_array_in_range,
    write_model_file,
)
from stackcade.svm.interop.libsvm_one_class import BINS_PER_SIDE, compute_density_marks
from stackcade.svm.interop.rounding import stabilize_linear_model
from stackcade.svm.interop.svmlight_format import (
    MAX_INTEGER,
    NUMBER_PATTERN,
    LibsvmFormatError,
    read_data_file,
)
from stackcade.svm.kernels import is_precomputed

_FLAG_PATTERN = r"-[stdgrcnpmehbvq]|-w[-+]?[0-9]+(?:\.0*)?"
# Each flag's estimator parameter, LIBSVM's default, and key in `_RANGE_VALIDATORS`.
_NUMERIC_FLAGS = {
    "-g": ("gamma", 0.0, "at least 0"),
    "-r": ("coef0", 0.0, "a number"),
    "-c": ("C", 1.0, "greater than 0"),
    "-n": ("nu", 0.5, "in (0, 1]"),
    "-p": ("epsilon", 0.1, "at least 0"),
    "-m": ("cache_size", 100.0, "greater than 0"),
    "-e": ("tol", 1e-3, "greater than 0"),
}
_RANGE_VALIDATORS = {
    "a number": lambda _: True,
    "at least 0": lambda value: value >= 0,
    "greater than 0": lambda value: value > 0,
    "in (0, 1]": lambda value: 0 < value <= 1,
}


def run_svm_train(arguments: Sequence[str]) -> None:
    """Train and write a model, or cross-validate under -v, given LIBSVM's `arguments`."""
    options, paths = parse_flags(arguments, _FLAG_PATTERN)
    flags = dict(options)
    if len(paths) not in (1, 2):
        raise ValueError("Expected a training file and an optional model file. See --help.")
    svm_types = list(ESTIMATORS_BY_SVM_TYPE)
    svm_type = svm_types[parse_choice_flag(flags, "-s", len(svm_types), 0)]
    svm = _build_estimator(svm_type, flags)
    estimate_probabilities = bool(parse_choice_flag(flags, "-b", 2, 0))
    fold_count = parse_integer("-v", flags["-v"]) if "-v" in flags else None
    if "-v" in flags and (fold_count is None or fold_count < 2):
        raise ValueError(f"-v must be an integer greater than 1, not {flags['-v']!r}.")
    data_path = Path(paths[0])
    model_path = Path(paths[1] if paths[1:] else f"{data_path.name}.model")
    if not fold_count:
        _validate_model_path(model_path, data_path)

    X_file, y = read_data_file(data_path)
    X, columns = (
        _extract_kernel_matrix(X_file, data_path)
        if is_precomputed(svm.kernel)
        else _select_used_columns(X_file)
    )
    svm.gamma = svm.gamma or 1 / max(1, X_file.shape[1] - 1)
    labels = class_weights = None
    if svm_type in CLASSIFIER_SVM_TYPES:
        labels, y = _encode_class_labels(y, data_path)
        class_weights = _parse_class_weights(options if svm_type == "c_svc" else [], labels)
        if svm_type == "nu_svc":
            _check_nu(svm.nu, np.bincount(y))

    if fold_count:
        predicted = cross_validate(svm, X, y, class_weights, fold_count)
        _print_cross_validation_scores(svm_type, predicted, y)
        return
    model_file = _train_model(svm_type, svm, X, y, class_weights, estimate_probabilities)
    # Restore the column indices of the training file.
    vectors = sp.csr_array(model_file.model.vectors)
    csr_arrays = vectors.data, columns[vectors.indices], vectors.indptr
    model = replace(
        model_file.model, vectors=sp.csr_array(csr_arrays, (vectors.shape[0], X_file.shape[1]))
    )
    write_model_file(replace(model_file, model=model, labels=labels), model_path)
    if "-q" in flags:
        return
    if hasattr(svm, "model_"):  # A constant classifier has no dual problem.
        print(*format_summary(svm_type, svm, X, y, class_weights), sep="\n")
    if svm_type in CLASSIFIER_SVM_TYPES:
        print(f"Total nSV = {vectors.shape[0]}")
    if model_file.laplace_scale is not None:
        print("Prob. model for test data: target value = predicted value + z,")
        print(
            f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma= {model_file.laplace_scale:g}"
        )


def _train_model(
    svm_type: str,
    svm: Any,
    X: Matrix,
    y: np.ndarray,
    class_weights: np.ndarray | None,
    estimate_probabilities: bool,
) -> LibsvmModelFile:
    """Fit `svm` on `X` and `y`, and return it as a LIBSVM model file.

    A classifier with fewer than two nonempty classes gives a constant model instead. The result
    uses the column indices of `X`, and its class labels are not yet set.
    """
    if class_weights is not None:
        if np.count_nonzero(row_counts := count_weighted_rows(y, class_weights)) < 2:
            warnings.warn(
                "Fewer than two classes have rows of positive weight, so the model is constant.",
                stacklevel=1,
            )
            return LibsvmModelFile(svm_type, build_constant_model(svm, row_counts))
        return LibsvmModelFile(
            svm_type, stabilize_linear_model(svm.fit(X, y, class_weights[y]).model_)
        )
    model_file = LibsvmModelFile(svm_type, stabilize_linear_model(svm.fit(X, y).model_))
    if not estimate_probabilities:
        return model_file
    if svm_type in REGRESSOR_SVM_TYPES:
        return replace(model_file, laplace_scale=estimate_laplace_scale(svm, X, y))
    if (density_marks := compute_density_marks(svm.decision_function(X))) is None:
        warnings.warn(
            f"-b 1 needs {BINS_PER_SIDE} training rows on each side of the decision boundary, so "
            "the model has no probabilities.",
            stacklevel=1,
        )
    return replace(model_file, density_marks=density_marks)


def _build_estimator(svm_type: str, flags: dict[str, str]) -> Any:
    """Return an unfitted estimator of `svm_type`, with the parameters that `flags` specify."""
    kernels = list(KERNEL_PARAMETER_NAMES)
    kernel = kernels[parse_choice_flag(flags, "-t", len(kernels), 2)]
    svm = LenientNuSVC() if svm_type == "nu_svc" else ESTIMATORS_BY_SVM_TYPE[svm_type]()
    # As in LIBSVM, a flag that the SVM type or the kernel does not use may have any value.
    unused_parameters = {"degree", "gamma", "coef0"} - set(KERNEL_PARAMETER_NAMES[kernel])
    uses_degree = "degree" not in unused_parameters
    parameters: dict[str, Any] = {
        "kernel": kernel,
        "degree": parse_choice_flag(flags, "-d", MAX_DEGREE + 1, 3) if uses_degree else 3,
        "shrinking": bool(parse_choice_flag(flags, "-h", 2, 1)),
        "probability": bool(parse_choice_flag(flags, "-b", 2, 0)),
        "random_state": 0,
    }
    for flag, (name, default, valid_range) in _NUMERIC_FLAGS.items():
        is_used = flag in flags and name in svm.get_params() and name not in unused_parameters
        parameters[name] = _parse_number(flag, flags[flag], valid_range) if is_used else default
    return svm.set_params(**{name: parameters[name] for name in parameters.keys() & vars(svm)})


def _parse_number(flag: str, text: str, valid_range: str) -> float:
    value = float(text) if re.fullmatch(NUMBER_PATTERN, text) else math.nan
    if not (math.isfinite(value) and _RANGE_VALIDATORS[valid_range](value)):
        raise ValueError(f"{flag} must be {valid_range}, not {text!r}.")
    return value


def _validate_model_path(model_path: Path, data_path: Path) -> None:
    """Raise `ValueError` before training if writing `model_path` would fail or overwrite data."""
    if model_path.is_file() and model_path.samefile(data_path):
        raise ValueError(f"The model would overwrite {data_path}.")
    is_stream = model_path.exists() and not model_path.is_file()
    is_writable = os.access(model_path if is_stream else model_path.parent, os.W_OK)
    if model_path.is_dir() or not is_writable:
        raise ValueError(f"Cannot write {model_path}: it must be a file in a writable directory.")


def _select_used_columns(X_file: sp.csr_array) -> tuple[Matrix, np.ndarray]:
    """Return the columns of `X_file` that have stored entries, and their indices."""
    columns = np.unique(X_file.indices)
    return reindex_sparse_columns(X_file, columns), columns


def _extract_kernel_matrix(X_file: sp.csr_array, data_path: Path) -> tuple[Matrix, np.ndarray]:
    """Return the square kernel matrix and the row serial numbers of a precomputed-kernel file.

    `X_file` may have more kernel columns than rows.
    """
    required_count = max(X_file.shape[1], X_file.shape[0] + 1)
    if len(incomplete_rows := np.flatnonzero(np.diff(X_file.indptr) < required_count)):
        raise ValueError(
            f"With -t 4, each row needs 0:N and then every kernel value, including zeros. "
            f"Row {incomplete_rows[0] + 1:,} of {data_path} is incomplete."
        )
    try:
        serial_numbers = extract_serial_numbers(X_file, X_file.shape[1] - 1)
    except LibsvmFormatError as error:
        raise ValueError(f"Cannot read {data_path}: {error}.") from None
    return X_file.toarray()[:, serial_numbers], serial_numbers


def _encode_class_labels(y: np.ndarray, data_path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique labels in LIBSVM's order, and each row's index into them.

    That is the order of first appearance, except that the labels −1 and +1 are ordered +1, −1.
    """
    labels, first_indices, class_indices = np.unique(y, return_index=True, return_inverse=True)
    if not is_integer_array_in_range(labels, -MAX_INTEGER - 1):
        raise ValueError(
            f"The labels in {data_path} must be 32-bit integers. For regression use -s 3."
        )
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"A classifier takes at most {MAX_CLASSES:,} classes, and {data_path} has "
            f"{len(labels):,}. For regression use -s 3."
        )
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first_indices)
    return labels[order].astype(np.int64), np.argsort(order)[class_indices]


def _parse_class_weights(options: list[tuple[str, str]], labels: np.ndarray) -> np.ndarray:
    """Return the weight of each label. As in LIBSVM, repeated -w options multiply."""
    weights = np.ones(len(labels))
    for flag, text in options:
        if flag.startswith("-w"):
            if (label := int(flag[2:].partition(".")[0])) not in labels:
                warnings.warn(f"class label {label} specified in weight is not found", stacklevel=1)
            weights[labels == label] *= _parse_number(flag, text, "at least 0")
    return weights


def _check_nu(nu: float, row_counts: np.ndarray) -> None:
    """Raise `ValueError` if `nu` is infeasible for a pair of classes with these `row_counts`."""
    min_count, max_count = row_counts.min(), row_counts.max()
    if nu * (min_count + max_count) / 2 > min_count:
        raise ValueError(
            f"The specified nu is infeasible: with classes of {min_count:,} and {max_count:,} "
            f"rows, -n can be at most {2 * min_count / (min_count + max_count):.4g}, not {nu:g}."
        )


def _print_cross_validation_scores(svm_type: str, predicted: np.ndarray, y: np.ndarray) -> None:
    if svm_type in REGRESSOR_SVM_TYPES:
        for name, value in compute_regression_metrics(predicted, y).items():
            print(f"Cross Validation {name} = {value:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * np.mean(predicted == y):g}%")
