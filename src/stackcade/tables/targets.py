"""Interpret a target column: infer its task, and parse and validate its class labels."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from stackcade.exceptions import InputError, format_value_list
from stackcade.tables.parsing.quantities import infer_quantities
from stackcade.tables.parsing.text import (
    MISSING_VALUE_TOKENS,
    convert_to_raw_text,
    drop_missing_values,
)
from stackcade.tables.schema_inference import is_row_counter

MAX_CLASSES = 100
# A target with more distinct numbers is continuous, unless they are codes that count from 0 or 1.
MAX_NUMERIC_CLASSES = 30
# The same limit for numbers with a unit. A few such values can be classes, as in "1 star".
MAX_CLASSES_WITH_UNIT = 5
RARE_CLASS_ROW_THRESHOLD = 5
# Missing-value tokens that can also be class labels: "NA" may mean North America.
AMBIGUOUS_MISSING_TOKENS = ["NA", "N/A", "n/a", "NULL", "null"]
PLAIN_NUMBER_PATTERN = r"[-+]?(\d{1,15}([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?"


def infer_task(cells: pd.Series, target: str) -> tuple[str, str]:
    """Return "classification" or "regression" for the target `cells`, and the reason as a note."""
    non_missing = drop_missing_values(cells)
    distinct_text = non_missing.drop_duplicates()
    spec, parsed = infer_quantities(target, distinct_text)
    numbers = pd.Series(parsed.resolve_values(".")).dropna()
    if len(numbers) <= len(distinct_text) / 2:
        return "classification", f"The task is classification, since {target!r} is not numeric."
    has_unit = bool(spec.unit) or spec.notation == "magnitude"
    is_fully_parsed = len(numbers) == len(distinct_text)
    numbers = numbers.drop_duplicates()
    if has_unit:
        max_class_count = MAX_CLASSES_WITH_UNIT if is_fully_parsed else MAX_NUMERIC_CLASSES
        is_continuous = len(numbers) > max_class_count or len(numbers) > len(non_missing) / 2
    elif len(numbers) > len(non_missing) / 2:
        is_continuous = not is_row_counter(numbers.to_numpy())
    else:
        are_class_codes = (
            len(numbers) <= MAX_CLASSES and numbers.isin(range(len(numbers) + 1)).all()
        )
        is_continuous = len(numbers) > MAX_NUMERIC_CLASSES and not are_class_codes
    task = "regression" if is_continuous else "classification"
    other_task = "classification" if is_continuous else "regression"
    reason = f"The task is {task}, since {target!r} has {len(numbers):,} distinct numeric values."
    if 2 < len(numbers) <= MAX_CLASSES:
        reason += f" Use --task {other_task} to override this."
    return task, reason


def parse_labels(
    cells: pd.Series, missing_tokens: Collection[str] = (), is_verbatim: bool = False
) -> tuple[pd.Series, list[str]]:
    """Return the class label of each cell (null if missing), and notes for the user.

    Equivalent labels, such as "1" and "+1", are merged into the most frequent one. `missing_tokens`
    are the tokens that denote missing values in the file's other columns. If `is_verbatim`, each
    distinct text is a class, and only an empty cell is missing.
    """
    text = convert_to_raw_text(cells).str.strip().fillna("")
    counts = text[text != ""].value_counts()
    if is_verbatim:
        return text.where(text != ""), []
    raw_labels = counts.index.to_series()
    non_missing_labels = drop_missing_values(raw_labels)
    if len(non_missing_labels) > 1 and non_missing_labels.str.fullmatch(PLAIN_NUMBER_PATTERN).all():
        classes, token_classes = non_missing_labels, []
    else:
        has_two_letter_codes = non_missing_labels.str.fullmatch("[A-Z]{2}").any()
        token_classes = [
            token
            for token in raw_labels[raw_labels.isin(AMBIGUOUS_MISSING_TOKENS)]
            if (has_two_letter_codes and token == "NA")
            or (counts[token] >= RARE_CLASS_ROW_THRESHOLD and token not in missing_tokens)
        ]
        classes = raw_labels[
            ~raw_labels.isin([*MISSING_VALUE_TOKENS, "<NA>", r"\N"])
            | raw_labels.isin(token_classes)
        ]
    canonical_labels = classes.groupby(_canonicalize_labels(classes, classes)).transform("first")
    notes = [
        f"{token!r} is read as a class label. If it denotes a missing label, empty those cells."
        for token in token_classes
    ]
    if len(merged := classes[classes != canonical_labels]):
        pairs = ", ".join(f"{label!r} as {canonical_labels[label]!r}" for label in merged.iloc[:3])
        notes.append(f"Labels with equal values were merged into one class: {pairs}.")
    return text.map(canonical_labels).astype("str"), notes


def match_labels(cells: pd.Series, classes: pd.Series) -> pd.Series:
    """Return the labels in `cells`, with each replaced by its equivalent in `classes`, if any.

    Missing-value tokens that match no class become null.
    """
    text = convert_to_raw_text(cells).str.strip()
    classes_by_key = dict(zip(_canonicalize_labels(classes, classes), classes, strict=True))
    matched = _canonicalize_labels(text.fillna(""), classes).map(classes_by_key).astype("str")
    return text.where(
        text.isin(classes), matched.fillna(text.mask(text.isin(MISSING_VALUE_TOKENS)))
    )


def validate_class_labels(labels: pd.Series, target: str) -> list[str]:
    """Raise `InputError` if `labels` cannot be classes. Return notes on rare or similar classes."""
    counts = labels.value_counts()
    row_count, n_classes = len(labels), len(counts)
    subject = f"The target {target!r}"
    if target in counts:
        raise InputError(
            f"{subject} contains its column name as a label, so the header row is repeated or "
            "missing. Remove the repeated header rows, or pass --no-header."
        )
    if n_classes > row_count / 2:
        raise InputError(
            f"{subject} looks like an identifier: it has {n_classes:,} distinct values in "
            f"{row_count:,} rows. Select another column with --target, or pass --task regression."
        )
    if n_classes > MAX_CLASSES:
        raise InputError(f"{subject} has {n_classes:,} classes, and the limit is {MAX_CLASSES}.")
    rare_note = f"Classes with fewer than {RARE_CLASS_ROW_THRESHOLD} rows cannot be scored reliably"
    case_note = "Labels that differ only in case are separate classes"
    masks_by_note = {
        rare_note: counts < RARE_CLASS_ROW_THRESHOLD,
        case_note: counts.index.str.lower().duplicated(keep=False),
    }
    return [
        f"{note}: {format_value_list(counts.index[mask])}."
        for note, mask in masks_by_note.items()
        if np.any(mask)
    ]


def _canonicalize_labels(labels: pd.Series, classes: pd.Series) -> pd.Series:
    """Return a key for each of `labels` that is equal for equivalent labels.

    The key is the numeric value if all `classes` are numbers, and otherwise the normalized text.
    """
    text = labels.str.normalize("NFKC").str.replace(r"\s+", " ", regex=True)
    text = text.str.replace(r"([^\d.])\.$", r"\1", regex=True)  # Remove a period after a word.
    if not classes.str.fullmatch(PLAIN_NUMBER_PATTERN).all():
        return text
    numbers = (
        text.where(text.str.fullmatch(PLAIN_NUMBER_PATTERN)).str.replace(",", ".").astype(float)
    )
    return (numbers + 0.0).astype("str").fillna(text)  # Adding 0.0 converts −0.0 to 0.0.
