"""Load a user's table as a `Dataset`, with a validated target, groups and optional test rows."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from stackcade.comparison.leakage import build_leakage_warnings
from stackcade.data.dataset import Dataset, DatasetProvenance, SplitConfig
from stackcade.data.splits import compute_split_indices
from stackcade.exceptions import InputError, format_value_list
from stackcade.tables.column_lookup import resolve_column_names
from stackcade.tables.encoder import TableEncoder
from stackcade.tables.missing_values import (
    NumbersByColumn,
    check_target_sentinels,
    describe_feature_sentinels,
    parse_number_options,
)
from stackcade.tables.parsing.affixes import find_currencies
from stackcade.tables.parsing.conversion import parse_columns
from stackcade.tables.parsing.quantities import mask_missing_values, sample_distinct_text
from stackcade.tables.parsing.text import convert_to_raw_text, drop_missing_values, normalize_text
from stackcade.tables.readers.dispatch import read_table, read_table_with_schema
from stackcade.tables.readers.types import FileLayout, RawTable
from stackcade.tables.schema import ColumnSpec, Schema, parse_column_type
from stackcade.tables.schema_inference import infer_schema
from stackcade.tables.targets import (
    AMBIGUOUS_MISSING_TOKENS,
    infer_task,
    match_labels,
    parse_labels,
    validate_class_labels,
)

MIN_ROW_COUNT = 20
MIN_GROUP_COUNT = 3
TEST_FRACTION = 0.25
FINAL_HOLDOUT_FRACTION = 0.2
TASK_BY_COLUMN_TYPE = {"category": "classification", "number": "regression"}


@dataclass(frozen=True)
class UserTable:
    """A loaded table, and the messages about it.

    `warnings` give reasons that the scores may be optimistic, and `notes` describe how the file was
    parsed. `task_note` states whether the task is classification or regression, and why.
    """

    dataset: Dataset
    target: str
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    task_note: str


def load_table(
    table: str | Path,
    target: str | None = None,
    drop: Sequence[str] = (),
    group: str | None = None,
    test: str | Path | None = None,
    types: Mapping[str, str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    task: str | None = None,
    time: str | None = None,
    missing_values: Sequence[str | float] = (),
    real_values: Sequence[str | float] = (),
) -> UserTable:
    """Read, parse and validate the file `table`. Raise `InputError` if it is unusable.

    The parameters are the keys of a table's entry in the config's `datasets`, and correspond to the
    options of `stackcade compare`. The rows of the file `test` are appended as the test set.
    """
    raw_table = read_table(Path(table), FileLayout(separator, header))
    names = list(raw_table.cells.columns)
    if len(names) == 1:
        raise InputError(
            f"The table has only one column, {format_value_list(names)}, and therefore no "
            "features. If it should have more, specify the field separator with --separator."
        )
    target = names[-1] if target is None else resolve_column_names(names, [target])[0]
    types = dict(zip(resolve_column_names(names, types or {}), (types or {}).values(), strict=True))
    drop_reasons = dict.fromkeys(resolve_column_names(names, drop), "dropped on request")
    if group is not None and time is not None:
        raise InputError("Rows can be split by --group or by --time, but not by both.")
    if group is not None:
        [group] = resolve_column_names(names, [group])
        drop_reasons[group] = "names the groups, each of which stays on one side of a split"
    if time is not None:
        [time] = resolve_column_names(names, [time])
        drop_reasons[time] = "orders the rows: each split tests on later rows than it trains on"
    if target in drop_reasons:
        raise InputError(
            f"The target {target!r} cannot also be used for --drop, --group or --time."
        )
    if len(drop_reasons) + 1 == len(names):
        raise InputError(f"The table has no feature column besides the target {target!r}.")

    missing_numbers = parse_number_options(missing_values, names, "--missing-value")
    real_numbers = parse_number_options(real_values, names, "--real-value")

    target_type = parse_column_type(types.get(target, ""))[0]
    explicit_task = task or TASK_BY_COLUMN_TYPE.get(target_type)
    if task := explicit_task:
        task_note = f"The task is {task}, as specified by the options."
    else:
        task, task_note = infer_task(
            _mask_labels(raw_table.cells[target], missing_numbers[target]), target
        )
    parse_target = (
        _parse_classification_target if task == "classification" else _parse_regression_target
    )
    y, schema, notes = parse_target(
        raw_table, target, types, decimal, drop_reasons, missing_numbers
    )
    notes = [*raw_table.notes, *notes]
    raw_table = replace(raw_table, cells=raw_table.cells.loc[y.index])

    X = parse_columns(raw_table.cells, schema.feature_specs)
    # Fit now, to raise once any error that every trial would raise.
    encoder = TableEncoder().fit_values(X, schema)
    notes += [
        f"In column {spec.name!r}, values that are not {spec.kind}s are treated as missing, "
        f"{spec.note}."
        for spec in schema.feature_specs
        if spec.note
    ]
    notes += [
        *describe_feature_sentinels(X, real_numbers),
        *_describe_currencies(raw_table, schema),
    ]
    warnings = build_leakage_warnings(X[[spec.name for spec in schema.feature_specs]], y.to_numpy())
    groups = None if group is None else _encode_groups(raw_table.cells[group], group)
    if time is not None:
        groups = _compute_time_ranks(raw_table, time, types.get(time, ""), decimal)

    split_config = SplitConfig(
        test_share=TEST_FRACTION, stratify=task == "classification", chronological=time is not None
    )
    if test is not None:
        X_test, y_test, test_notes = _load_test_rows(Path(test), encoder, X, y, target)
        X = pd.concat([X, X_test])
        y = pd.concat([y, y_test])
        notes += test_notes
        split_config = replace(split_config, official_test_rows=len(y_test))
        if groups is not None:  # Each test row is a separate group.
            groups = np.r_[groups, -1 - np.arange(len(y_test))]
    if explicit_task != "classification":
        check_target_sentinels(y, target, real_numbers[target])

    row_hashes = pd.util.hash_pandas_object(X.assign(**{target: y.to_numpy()}), index=False)
    digest = hashlib.sha256(repr((schema, split_config)).encode())
    digest.update(row_hashes.to_numpy().tobytes() + (b"" if groups is None else groups.tobytes()))
    provenance = DatasetProvenance(Path(table).name, source="table", digest=digest.hexdigest())
    codes, distinct = y.factorize()  # All rows of a class reference one string object.
    targets = distinct.to_numpy(dtype=object if task == "classification" else float)[codes]
    dataset = Dataset(
        provenance, X.reset_index(drop=True), targets, split_config, groups, schema, task
    )
    return UserTable(dataset, target, tuple(warnings), tuple(notes), task_note)


def split_final_holdout(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """Return the data set for model selection, and the one for the final evaluation.

    The first excludes the holdout rows. The second has all rows, with the holdout as its test set.
    """
    X = pd.DataFrame(dataset.X)
    holdout_config = replace(dataset.plan, test_share=FINAL_HOLDOUT_FRACTION)
    selection_indices, holdout_indices = map(
        np.sort, compute_split_indices(replace(dataset, plan=holdout_config), 0)
    )
    if dataset.groups is not None and len(np.unique(dataset.groups[selection_indices])) < 2:
        raise InputError(
            "One value of --group or --time covers nearly all rows, so they cannot be split."
        )

    def select_rows(indices: np.ndarray, test_row_count: int) -> Dataset:
        return replace(
            dataset,
            X=X.iloc[indices],
            y=dataset.y[indices],
            plan=replace(dataset.plan, official_test_rows=test_row_count),
            groups=None if dataset.groups is None else dataset.groups[indices],
        )

    all_indices = np.r_[selection_indices, holdout_indices]
    return select_rows(selection_indices, 0), select_rows(all_indices, len(holdout_indices))


def _parse_classification_target(
    raw_table: RawTable,
    target: str,
    types: dict[str, str],
    decimal: str | None,
    drop_reasons: dict[str, str],
    missing_numbers: NumbersByColumn,
) -> tuple[pd.Series, Schema, list[str]]:
    """Return the class labels of the rows that have a `target`, the table's schema, and notes."""
    cells = raw_table.cells[target]
    is_verbatim = types.get(target) == "category"
    labels, notes = parse_labels(
        _mask_labels(cells, missing_numbers[target]),
        _find_missing_value_tokens(raw_table.cells, target),
        is_verbatim,
    )
    y = _validate_target(labels.dropna(), target)
    notes += [*_format_unlabelled_row_notes(cells, labels), *validate_class_labels(y, target)]
    labelled_table = replace(raw_table, cells=raw_table.cells[labels.notna()])
    schema = infer_schema(labelled_table, types, decimal, drop_reasons, target)
    return y, schema.with_missing_values(missing_numbers), notes


def _parse_regression_target(
    raw_table: RawTable,
    target: str,
    types: dict[str, str],
    decimal: str | None,
    drop_reasons: dict[str, str],
    missing_numbers: NumbersByColumn,
) -> tuple[pd.Series, Schema, list[str]]:
    """Return the numeric targets of the rows that have one, the table's schema, and notes.

    The target is inferred as a numeric feature, so that other columns can determine its decimal
    separator.
    """
    cells = raw_table.cells[target]
    non_missing = _validate_target(drop_missing_values(cells), target)
    labelled_table = replace(raw_table, cells=raw_table.cells.loc[non_missing.index])
    schema = infer_schema(labelled_table, types | {target: "number"}, decimal, drop_reasons)
    specs = [
        replace(spec, kind="target") if spec.name == target else spec for spec in schema.readings
    ]
    schema = replace(schema, readings=tuple(specs)).with_missing_values(missing_numbers)
    targets = _parse_target_values(cells, schema)
    notes = _format_unlabelled_row_notes(cells, targets)
    if unit := schema.target.unit:
        notes.append(f"Predictions and errors are plain numbers, in the target's unit {unit!r}.")
    return _validate_target(targets.dropna(), target), schema, notes


def _describe_currencies(raw_table: RawTable, schema: Schema) -> list[str]:
    """Return a note for each numeric column whose text has more than one currency."""
    return [
        f"Column {spec.name!r} has several currencies, which are not converted: "
        f"{format_value_list(currencies)}."
        for spec in schema.readings
        if spec.notation in ("amount", "magnitude")
        and len(currencies := find_currencies(sample_distinct_text(raw_table.cells[spec.name]))) > 1
    ]


def _parse_target_values(
    cells: pd.Series, schema: Schema, validate_format: bool = False
) -> pd.Series:
    spec = replace(schema.target, kind="number")
    names = [spec.name] if validate_format else []
    return parse_columns(cells.to_frame(), [spec], names)[spec.name]


def _mask_labels(cells: pd.Series, missing_values: tuple[float, ...]) -> pd.Series:
    """Return the target `cells` with null for the numbers in `missing_values`."""
    return mask_missing_values(
        cells, ColumnSpec(str(cells.name), "target", missing_values=missing_values)
    )


def _find_missing_value_tokens(cells: pd.DataFrame, target: str) -> set[str]:
    """Return the ambiguous labels, such as "NA", that also occur in other columns.

    Such a token denotes a missing value in this file, and not a class.
    """
    tokens = set(convert_to_raw_text(cells[target])) & set(AMBIGUOUS_MISSING_TOKENS)
    feature_cells = cells.drop(columns=target)
    return {token for token in tokens if feature_cells.isin([token]).any(axis=None)}


def _format_unlabelled_row_notes(cells: pd.Series, labels: pd.Series) -> list[str]:
    raw_text = convert_to_raw_text(cells[labels.isna()]).fillna("")
    note = (
        f"Rows with no label ({format_value_list(raw_text.unique())}) were dropped: "
        f"{len(raw_text):,}."
    )
    return [note] if len(raw_text) else []


def _load_test_rows(
    path: Path, encoder: TableEncoder, X: pd.DataFrame, y: pd.Series, target: str
) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """Return the features, targets and notes of the test file, parsed with the training schema.

    `X` and `y` are the training rows.
    """
    raw_table = read_table_with_schema(path, encoder.schema_)
    try:
        cells = raw_table.get_columns([target])[target]
        if y.dtype.kind == "f":
            labels = _parse_target_values(cells, encoder.schema_, validate_format=True)
        else:
            masked = mask_missing_values(cells, encoder.schema_.target)
            labels = match_labels(masked, y.drop_duplicates())
        X_test = encoder.read(
            raw_table.get_columns(encoder.required_)[labels.notna()], allowed_empty=()
        )
    except InputError as error:
        raise InputError(f"In the test file: {error}") from error
    y_test = labels.dropna()
    notes = [*raw_table.notes, *_format_unlabelled_row_notes(cells, labels)]
    if y_test.empty:
        raise InputError(f"No row of the test file has a value of {target!r}.")
    is_known = y_test.isin(y.unique()) | (y.dtype.kind == "f")
    if not is_known.any():
        raise InputError(
            f"No row of the test file has one of the labels {format_value_list(y.unique())}."
        )
    if not is_known.all():
        notes.append(
            "Labels unseen in training count as errors: "
            f"{format_value_list(y_test[~is_known].unique())}."
        )
    train_hashes, test_hashes = (
        pd.util.hash_pandas_object(rows, index=False) for rows in (X, X_test)
    )
    if duplicate_count := int(test_hashes.isin(train_hashes).sum()):
        notes.append(
            f"Rows that duplicate a training row may inflate the final score: {duplicate_count:,}."
        )
    return X_test, y_test, [f"In the test file: {note}" for note in notes]


def _validate_target(y: pd.Series, target: str) -> pd.Series:
    """Return `y`. Raise `InputError` if it is constant or has fewer than `MIN_ROW_COUNT` rows."""
    if y.nunique() < 2:
        description = f"only one value, {format_value_list(y[:1])}" if len(y) else "no labels"
        raise InputError(
            f"The target {target!r} has {description}, so there is nothing to predict."
        )
    if len(y) < MIN_ROW_COUNT:
        raise InputError(
            f"A comparison needs at least {MIN_ROW_COUNT} labelled rows, got {len(y)}."
        )
    return y


def _compute_time_ranks(
    raw_table: RawTable, name: str, column_type: str, decimal: str | None
) -> np.ndarray:
    """Return each row's dense rank in the date or numeric column `name`. Ties have equal ranks."""
    column = replace(raw_table, cells=raw_table.cells[[name]])
    [spec] = infer_schema(column, {name: column_type} if column_type else {}, decimal).readings
    if spec.kind != "date":
        [spec] = infer_schema(column, {name: "number"}, decimal).readings
    if spec.kind == "dropped":
        raise InputError(f"Column {name!r} is {spec.note}, so it cannot order the rows.")
    ranks, distinct_times = parse_columns(column.cells, [spec])[name].factorize(sort=True)
    if len(unparsed_cells := column.cells[name][ranks < 0]):
        examples = format_value_list(convert_to_raw_text(unparsed_cells).fillna("").unique(), 3)
        raise InputError(
            f"Column {name!r} has no valid time in {len(unparsed_cells):,} rows, which contain "
            f"{examples}. Fix or remove those rows."
        )
    if len(distinct_times) < MIN_GROUP_COUNT:
        raise InputError(
            f"Column {name!r} has {len(distinct_times)} distinct times, but --time needs at least "
            f"{MIN_GROUP_COUNT}: for training, model selection and testing."
        )
    return ranks


def _encode_groups(cells: pd.Series, name: str) -> np.ndarray:
    """Return an integer group code for each cell. Each missing value is a separate group."""
    codes, distinct = normalize_text(cells).factorize()
    codes[codes < 0] = len(distinct) + np.arange((codes < 0).sum())
    if codes.max() + 1 < MIN_GROUP_COUNT:
        raise InputError(
            f"Column {name!r} has {codes.max() + 1} groups, but --group needs at least "
            f"{MIN_GROUP_COUNT}: for training, model selection and testing."
        )
    return codes
