"""Option parsing and helpers that `svm-train` and `svm-predict` share."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from stackcade.svm.interop.svmlight_format import NUMBER_PATTERN


def parse_flags(
    arguments: Sequence[str], flag_pattern: str
) -> tuple[list[tuple[str, str]], list[str]]:
    """Split `arguments` into the leading (flag, value) options and the file paths that follow.

    Every flag must match the regular expression `flag_pattern`, and all except -q take a value.
    """
    options = []
    remaining = list(arguments)
    while remaining and remaining[0].startswith("-"):
        if not re.fullmatch(flag_pattern, flag := remaining.pop(0)):
            raise ValueError(f"Unknown option {flag}. See --help.")
        if flag != "-q" and not remaining:
            raise ValueError(f"{flag} needs a value.")
        options.append((flag, "" if flag == "-q" else remaining.pop(0).strip()))
    if misplaced_flags := [argument for argument in remaining if argument.startswith("-")]:
        raise ValueError(f"Options such as {misplaced_flags[0]} must come before the files.")
    return options, remaining


def parse_integer(flag: str, text: str) -> int | None:
    """Return the leading integer of the number `text`, as C's `atoi` does.

    Return None if `text` is not a number, and warn if the integer differs from its value.
    """
    if not re.fullmatch(NUMBER_PATTERN, text) or not (digits := re.match(r"[-+]?[0-9]+", text)):
        return None
    if (value := int(digits[0])) != float(text):
        warnings.warn(f"{flag} {text} is read as {value}, as in LIBSVM.", stacklevel=1)
    return value


def parse_choice_flag(flags: dict[str, str], flag: str, choice_count: int, default: int) -> int:
    """Return the value of `flag`, or `default` if it is unset.

    The value must be in `range(choice_count)`.
    """
    value = parse_integer(flag, text := flags.get(flag, str(default)))
    if value is None or not 0 <= value < choice_count:
        raise ValueError(f"{flag} must be an integer from 0 to {choice_count - 1}, not {text!r}.")
    return value


def reindex_sparse_columns(X: sp.csr_array, columns: np.ndarray) -> sp.csr_array:
    """Return `X[:, columns]`, at a cost that does not depend on the highest column index.

    `columns` must be sorted, and include every column in which X has a stored entry.
    """
    csr_arrays = X.data, np.searchsorted(columns, X.indices), X.indptr
    return sp.csr_array(csr_arrays, (X.shape[0], max(1, len(columns))))


def compute_regression_metrics(predicted: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Return LIBSVM's regression metrics, keyed by the names that it prints."""
    centred_predicted = predicted - predicted.mean()
    centred_y = y - y.mean()
    with np.errstate(all="ignore"):
        return {
            "Mean squared error": np.mean((predicted - y) ** 2),
            "Squared correlation coefficient": (centred_predicted @ centred_y) ** 2
            / (centred_predicted @ centred_predicted)
            / (centred_y @ centred_y),
        }
