"""LIBSVM's model file: a header of `key value` lines, `SV`, and one row per support vector."""

import re
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import scipy.sparse as sp

from stackcade.svm.interop.estimator_factory import ESTIMATORS_BY_SVM_TYPE, build_indicator_matrix
from stackcade.svm.interop.libsvm_one_class import DENSITY_MARK_COUNT
from stackcade.svm.interop.rounding import select_model_precision
from stackcade.svm.interop.svmlight_format import (
    MAX_INTEGER,
    NUMBER_PATTERN,
    LibsvmFormatError,
    format_numbers,
    open_libsvm_file,
    quote_token,
    read_line,
    read_svmlight_rows,
    write_svmlight_rows,
)
from stackcade.svm.kernels import DEFINITIONS, LIBSVM_KERNELS, KernelSpec
from stackcade.svm.model import SVMModel
from stackcade.svm.one_vs_one import get_pair_indices_by_class
from stackcade.utils.atomic_write import use_atomic_path

MAX_CLASSES = 2_000
MAX_DEGREE = 1_000
CLASSIFIER_SVM_TYPES = "c_svc", "nu_svc"
REGRESSOR_SVM_TYPES = "epsilon_svr", "nu_svr"
# The parameters of LIBSVM's kernels, keyed by stackcade's names, in the order of its option -t.
KERNEL_PARAMETER_NAMES = {name: DEFINITIONS[name].parameters for name in LIBSVM_KERNELS}
_LIBSVM_KERNEL_NAMES = {name: name for name in KERNEL_PARAMETER_NAMES} | {"poly": "polynomial"}
_HEADER_KEY_PATTERN = re.compile(
    "svm_type|kernel_type|degree|gamma|coef0|nr_class|total_sv|rho|label|probA|probB|nr_sv"
    "|prob_density_marks"
)
_NUMBER_LIST_PATTERN = re.compile(rf"(?:{NUMBER_PATTERN}(?:[ \t]++|$))*+")
_INFINITY = re.compile(r"(?<!\S)([-+]?)inf(?!\S)")
_MAX_HEADER_LINES = 100


@dataclass(frozen=True)
class LibsvmModelFile:
    """The contents of a model file. `model` has sparse vectors, and classes in the file's order.

    The vectors' column indices are LIBSVM's feature indices or, under a precomputed kernel, the
    serial numbers of the training rows. So column 0 is usually empty.
    """

    svm_type: str  # A key of `ESTIMATORS_BY_SVM_TYPE`.
    model: SVMModel
    labels: np.ndarray | None = None  # (n_classes,)
    laplace_scale: float | None = None  # The Laplace scale parameter of a regressor's residuals.
    density_marks: np.ndarray | None = None  # For a one-class model's probabilities.


def write_model_file(model_file: LibsvmModelFile, path: str | Path) -> None:
    """Write `model_file` to `path`: atomically, unless `path` is a pipe or a device."""
    model = model_file.model
    labels = model_file.labels
    model.kernel.check_libsvm_support("LIBSVM")
    slopes, offsets = (model_file.laplace_scale, None) if model.sigmoids is None else model.sigmoids
    header_values = {
        **model.kernel.parameters,
        "nr_class": 2 if labels is None else len(labels),
        "total_sv": model.vectors.shape[0],
        "rho": -model.intercept,
        "label": labels,
        "probA": slopes,
        "probB": offsets,
        "prob_density_marks": model_file.density_marks,
        "nr_sv": None if labels is None else model.n_support,
    }
    is_stream = Path(path).exists() and not Path(path).is_file()
    with (
        nullcontext(Path(path)) if is_stream else use_atomic_path(path) as output_path,
        output_path.open("w", encoding="ascii", newline="\n") as file,
    ):
        file.write(f"svm_type {model_file.svm_type}\n")
        file.write(f"kernel_type {_LIBSVM_KERNEL_NAMES[model.kernel.name]}\n")
        for key, values in header_values.items():
            if values is not None:
                print(key, *format_numbers(np.atleast_1d(values)), file=file)
        file.write("SV\n")
        if model.coef.size:
            write_svmlight_rows(file, model.coef.T, _build_support_vector_entries(model))


def read_model_file(path: str | Path) -> LibsvmModelFile:
    """Parse and validate the model file at `path`, or raise `ValueError`.

    No array is allocated from a count in the header alone, so memory is proportional to file size.
    """
    with open_libsvm_file(path) as file:
        header = _ModelFileHeader(file)
        svm_type = header.parse_choice("svm_type", {name: name for name in ESTIMATORS_BY_SVM_TYPE})
        kernel = header.parse_kernel()
        class_range = (1, MAX_CLASSES) if svm_type in CLASSIFIER_SVM_TYPES else (2, 2)
        n_classes = header.parse_integer("nr_class", *class_range)
        vector_count = header.parse_integer("total_sv")
        pair_count = n_classes * (n_classes - 1) // 2
        rho, is_infinite = header.parse_rho(pair_count)
        n_support = np.array([vector_count])
        labels = sigmoids = laplace_scale = density_marks = None
        if svm_type in CLASSIFIER_SVM_TYPES:
            labels = header.parse_integers("label", n_classes, -MAX_INTEGER - 1)
            n_support = header.parse_integers("nr_sv", n_classes)
            if len(set(labels)) < n_classes:
                raise LibsvmFormatError("its label line has a duplicate class")
            if n_support.sum() != vector_count:
                raise LibsvmFormatError(
                    f"nr_sv sums to {n_support.sum():,}, but total_sv is {vector_count:,}"
                )
            if header.lines.keys() & {"probA", "probB"}:
                sigmoids = np.array(
                    [header.parse_floats(key, pair_count) for key in ("probA", "probB")]
                )
        elif header.lines.keys() & {"label", "nr_sv"}:
            raise LibsvmFormatError(f"it has a label or nr_sv line, but its svm_type is {svm_type}")
        elif svm_type in REGRESSOR_SVM_TYPES and "probA" in header.lines:
            laplace_scale = header.parse_floats("probA", 1).item()
        elif svm_type == "one_class" and "prob_density_marks" in header.lines:
            density_marks = header.parse_floats("prob_density_marks", DENSITY_MARK_COUNT)
            if (np.diff(density_marks) < 0).any():
                raise LibsvmFormatError("its prob_density_marks are not sorted")

        rows = read_svmlight_rows(file, max(1, n_classes - 1), header.line_count + 1, vector_count)
        if (row_count := len(rows.leading_values)) < vector_count:
            raise LibsvmFormatError(
                f"it is truncated: total_sv is {vector_count:,}, but {row_count:,} rows follow"
            )
        if not rows.has_final_newline:
            raise LibsvmFormatError(
                "its last line has no newline, so it may be truncated. If not, add one"
            )
        vectors = rows.X
        if kernel.is_precomputed:
            serial_numbers = extract_serial_numbers(rows.X, MAX_INTEGER)
            vectors = build_indicator_matrix(
                serial_numbers, max(rows.X.shape[1], serial_numbers.max(initial=0) + 1)
            )
        coef = np.ascontiguousarray(rows.leading_values.T)
        model = SVMModel(kernel, vectors, n_support, coef, -rho, "float64", sigmoids)
        if is_infinite.any():  # Such a decision is constant, which an intercept of ±1 reproduces.
            if svm_type not in CLASSIFIER_SVM_TYPES:
                raise LibsvmFormatError("its rho line must have finite numbers")
            coef[is_infinite[get_pair_indices_by_class(n_classes).repeat(n_support, axis=0).T]] = 0
        try:
            model = select_model_precision(model)
            return LibsvmModelFile(svm_type, model, labels, laplace_scale, density_marks)
        except ValueError:
            raise LibsvmFormatError(
                "its numbers are so large that its decision values overflow"
            ) from None


def extract_serial_numbers(X: sp.csr_array, max_value: int) -> np.ndarray:
    """Return column 0 of a precomputed kernel's X: each training row's number, starting at 1."""
    serial_numbers = X[:, :1].toarray()[:, 0]
    if not is_integer_array_in_range(serial_numbers, 1, max_value):
        raise LibsvmFormatError(
            f"a precomputed kernel needs 0:N first in each row, with N from 1 to {max_value:,}"
        )
    return serial_numbers.astype(np.int64)


def is_integer_array_in_range(
    numbers: np.ndarray, min_value: int, max_value: int = MAX_INTEGER
) -> bool:
    return bool(np.all((numbers >= min_value) & (numbers <= max_value) & (numbers % 1 == 0)))


def _build_support_vector_entries(model: SVMModel) -> sp.csr_array:
    """Return the `index:value` pairs of the support vectors, as a sparse matrix.

    The format has no feature count, so the highest index is written with any value, even 0.
    """
    vectors = model.vectors.tocoo()
    rows, indices = vectors.coords
    values = vectors.data
    last_index = vectors.shape[1] - 1
    needs_last_index = vectors.shape[0] and last_index not in indices
    if model.kernel.is_precomputed:
        # Each row is `0:<serial number>`.
        indices, values = 0 * indices, indices.astype(float)
    if needs_last_index:
        rows = np.append(rows, 0)
        indices = np.append(indices, last_index)
        values = np.append(values, 0)
    return sp.csr_array((values, (rows, indices)), vectors.shape)


class _ModelFileHeader:
    """The lines before `SV`. `lines` maps each line's first token to the rest of the line."""

    def __init__(self, file: TextIO) -> None:
        self.lines: dict[str, str] = {}
        for line_number in count(1):
            self.line_count = line_number
            line = read_line(file, line_number)
            key, *rest = line.strip().split(maxsplit=1) or [""]
            if key == "SV" and not rest:
                return
            if not line or line_number > _MAX_HEADER_LINES:
                raise LibsvmFormatError("it has no `SV` line, so it is truncated or is not a model")
            if key in self.lines or (key and not _HEADER_KEY_PATTERN.fullmatch(key)):
                raise LibsvmFormatError(
                    f"line {line_number} starts with {quote_token(key)}, which is "
                    + ("a duplicate key" if key in self.lines else "not a LIBSVM header key")
                )
            if key:
                self.lines[key] = "".join(rest)

    def parse_kernel(self) -> KernelSpec:
        name = self.parse_choice(
            "kernel_type",
            {libsvm_name: kernel_name for kernel_name, libsvm_name in _LIBSVM_KERNEL_NAMES.items()},
        )
        degree = (
            self.parse_integer("degree", 0, MAX_DEGREE)
            if "degree" in KERNEL_PARAMETER_NAMES[name]
            else 3
        )
        gamma, coef0 = (
            self.parse_floats(key, 1).item() if key in KERNEL_PARAMETER_NAMES[name] else 0.0
            for key in ("gamma", "coef0")
        )
        if gamma < 0:
            raise LibsvmFormatError("its gamma is negative")
        return KernelSpec(name, gamma, degree, coef0)

    def parse_choice(self, key: str, choices: dict[str, Any]) -> Any:
        """Return the value in `choices` for the text of the line `key`."""
        if (token := self._get_field_text(key)) not in choices:
            raise LibsvmFormatError(
                f"its {key} is {quote_token(token)}, not one of {', '.join(choices)}"
            )
        return choices[token]

    def parse_rho(self, expected_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return rho with ±1 in place of ±inf, and a mask of those entries.

        LIBSVM writes an infinite rho for a pair in which one class has a weight of 0.
        """
        text = self._get_field_text("rho")
        is_infinite = np.array([bool(_INFINITY.search(token)) for token in text.split()])
        return self._parse_numbers(
            "rho", _INFINITY.sub(r"\g<1>1", text), expected_count
        ), is_infinite

    def parse_floats(self, key: str, expected_count: int) -> np.ndarray:
        return self._parse_numbers(key, self._get_field_text(key), expected_count)

    @staticmethod
    def _parse_numbers(key: str, text: str, expected_count: int) -> np.ndarray:
        if (
            not _NUMBER_LIST_PATTERN.fullmatch(text)
            or np.isinf(numbers := np.fromstring(text, sep=" ")).any()
        ):
            raise LibsvmFormatError(
                f"its {key} line must have finite numbers, not {quote_token(text)}"
            )
        if len(numbers) != expected_count:
            raise LibsvmFormatError(
                f"its {key} line has {len(numbers):,} numbers, not {expected_count:,}"
            )
        return numbers

    def parse_integers(
        self, key: str, expected_count: int, min_value: int = 0, max_value: int = MAX_INTEGER
    ) -> np.ndarray:
        if not is_integer_array_in_range(
            numbers := self.parse_floats(key, expected_count), min_value, max_value
        ):
            raise LibsvmFormatError(
                f"its {key} line must have integers from {min_value:,} to {max_value:,}, "
                f"not {quote_token(self.lines[key])}"
            )
        return numbers.astype(np.int64)

    def parse_integer(self, key: str, min_value: int = 0, max_value: int = MAX_INTEGER) -> int:
        return self.parse_integers(key, 1, min_value, max_value).item()

    def _get_field_text(self, key: str) -> str:
        if key not in self.lines:
            raise LibsvmFormatError(f"it has no {key} line")
        return self.lines[key]
