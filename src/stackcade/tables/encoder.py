"""Encode a table's columns as a feature matrix, using statistics of the training rows."""

import copy
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from stackcade.exceptions import EmptyColumnError, InputError, format_value_list
from stackcade.parallel.blas_limits import use_single_threaded_blas
from stackcade.stored import StoredEstimator, register_component
from stackcade.tables.calendar_features import (
    FEATURE_GROUPS,
    MAX_ROW_COUNT,
    compute_calendar_features,
    compute_responses,
    convert_to_days,
    has_trend,
    select_feature_groups,
)
from stackcade.tables.column_lookup import resolve_column_names, select_columns
from stackcade.tables.frames import convert_to_frame
from stackcade.tables.parsing.conversion import parse_columns
from stackcade.tables.parsing.durations import SECONDS_PER_DAY, get_unit_seconds
from stackcade.tables.parsing.quantities import mask_missing_values
from stackcade.tables.parsing.text import (
    BOOLEAN_TOKEN_VALUES,
    drop_missing_values,
    is_boolean_column,
    normalize_text,
)
from stackcade.tables.readers import limits
from stackcade.tables.readers.types import RawTable
from stackcade.tables.schema import ColumnSpec, Schema
from stackcade.tables.schema_inference import infer_schema

MAX_CATEGORIES = 32
# Z-scores are clipped to this, so that a kernel can square an outlier without float32 overflow.
MAX_Z_SCORE = 1e6
# An outlier lies outside the 5% to 95% quantile range by more than this multiple of that range.
OUTLIER_RANGE_FACTOR = 50
# A column with at least this many unknown values, and no known value, is an error: it is probably
# not the column that was used in training.
MIN_UNKNOWN_VALUE_COUNT = 3


@register_component("column")
@dataclass(frozen=True)
class ColumnEncoding:
    """The fitted mapping from one column to its features.

    A number or a date becomes (value − `centre`) / `scale`, clipped to ±`bound`, and a
    missing-value indicator if `marks_missing`. A category is one-hot encoded over `categories`.
    `is_flag` is set for numbers that are always 0 or 1. A date or a time of day also gets the
    features of each key of `FEATURE_GROUPS` in `calendar_groups`, and omits its scaled value if
    `is_periodic_only`. `note` describes the column in the report.
    """

    name: str
    kind: str
    note: str
    centre: float = 0.0
    scale: float = 1.0
    marks_missing: bool = False
    categories: tuple[str, ...] = ()
    bound: float = MAX_Z_SCORE
    is_flag: bool = False
    calendar_groups: tuple[str, ...] = ()
    is_periodic_only: bool = False

    @property
    def feature_count(self) -> int:
        return len(self.feature_suffixes)

    @property
    def feature_suffixes(self) -> list[str]:
        """The text that follows the column's name in the name of each of its features."""
        if self.kind == "dropped":
            return []
        if self.kind == "category":
            return [f"_{category or 'missing'}" for category in self.categories]
        suffixes = [""] * (not self.is_periodic_only) + ["_missing"] * self.marks_missing
        return suffixes + [
            f"_{suffix}"
            for name in self.calendar_groups
            for suffix in FEATURE_GROUPS[name].suffixes
        ]

    def compute_unseen_missing_fraction(self, values: pd.Series) -> float:
        """Return the fraction of `values` that are missing.

        Return 0 if this column also had missing values in training.
        """
        if self.marks_missing or "" in self.categories or values.empty:
            return 0.0
        return float((values == "" if self.kind == "category" else values.isna()).mean())


class TableEncoder(TransformerMixin, StoredEstimator):
    """Encode a table of numbers, dates and text as a float32 matrix.

    `X` is a pandas or Polars DataFrame, an Arrow table, a list of dictionaries, a dictionary of
    columns, or a 2-D array.

    Numbers and dates are standardized, and missing values are imputed with the training mean.
    The most frequent categories of each column are one-hot encoded. Constants, identifiers and
    free text are dropped. Dates and times of day also get those weekday, month and hour features
    on which `y` depends.

    Attributes
    ----------
    schema_ : Schema
        How each column is parsed.
    columns_ : tuple of ColumnEncoding
        The features of each column, or the reason that it was dropped.
    one_scale_ : bool
        Whether all numeric columns use one common scale.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the training columns, including dropped ones.
    n_features_in_ : int
        The number of training columns.
    """

    one_scale_ = False

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Infer the schema of `X` and fit the encodings. `y` only selects calendar features.

        Warn about each dropped column whose values vary.
        """
        X = convert_to_frame(X)
        schema = infer_schema(RawTable(X))
        self.fit_values(parse_columns(X, schema.feature_specs), schema, y)
        for spec in schema.readings:
            if spec.kind == "dropped" and spec.note not in ("constant", "empty"):
                warnings.warn(
                    f"Column {spec.name!r} is dropped, because it is {spec.note}. Remove it, or "
                    "encode it with another transformer in a ColumnTransformer.",
                    stacklevel=2,
                )
        return self

    def fit_values(self, values: pd.DataFrame, schema: Schema, y: ArrayLike | None = None) -> Self:
        """Fit on `values` that `parse_columns` has parsed with `schema`.

        `values` may be a subset of the rows from which `schema` was inferred.
        """
        self.schema_ = schema
        self.columns_ = tuple(
            _fit_column_encoding(spec, values) for spec in schema.readings if spec.kind != "target"
        )
        if not self.width_:
            reasons = "; ".join(f"{column.name!r} is {column.note}" for column in self.columns_[:5])
            raise InputError(f"The table has no usable feature column: {reasons}.")
        self._add_calendar_features(values, y)
        if len(values) * self.width_ > limits.MAX_CELLS:
            raise InputError(
                f"{len(values):,} rows with {self.width_:,} encoded features exceed the limit of "
                f"{limits.MAX_CELLS:,} cells. Remove some rows or columns."
            )
        return self

    def _add_calendar_features(self, values: pd.DataFrame, y: ArrayLike | None) -> None:
        """Select calendar features for each date or time column, on a random sample of rows."""
        specs = [
            spec
            for spec in self.schema_.feature_specs
            if spec.kind == "date" or spec.notation == "time"
        ]
        if not specs:
            return
        row_limit = min(MAX_ROW_COUNT, limits.MAX_CELLS // self.width_)
        row_indices = np.sort(np.random.RandomState(0).permutation(len(values))[:row_limit])
        sample = values.iloc[row_indices]
        columns = {column.name: column for column in self.columns_}
        # A model may need the difference of two dates, even if neither has a trend of its own.
        has_single_date = sum(spec.kind == "date" for spec in specs) == 1
        X = self.encode_values(sample)
        feature_columns = np.repeat([*columns], [column.feature_count for column in self.columns_])
        for spec in specs:
            covariates = X[:, feature_columns != spec.name]
            with use_single_threaded_blas():
                responses = [] if y is None else compute_responses(y, row_indices, covariates)
                columns[spec.name] = _fit_calendar_groups(
                    columns[spec.name],
                    _get_local_times(spec, sample),
                    responses,
                    can_omit_trend=has_single_date and spec.kind == "date",
                )
        self.columns_ = tuple(columns.values())

    def with_one_scale(self) -> Self:
        """Return a copy that uses one scale for all numeric columns other than 0/1 flags.

        The common scale is the root mean square of those columns' scales.
        """
        scales = {
            column: column.scale
            for column in self.columns_
            if column.kind == "number" and not column.is_flag
        }
        encoder = copy.copy(self)
        if len(scales) > 1:
            scale = float(np.hypot.reduce(list(scales.values())) / np.sqrt(len(scales)))
            encoder.columns_ = tuple(
                _replace_column_scale(column, scale) if column in scales else column
                for column in self.columns_
            )
            encoder.one_scale_ = True
        return encoder

    @property
    def width_(self) -> int:
        """The number of output features."""
        return sum(column.feature_count for column in self.columns_)

    @property
    def required_(self) -> list[str]:
        """The names of the columns that `transform` needs."""
        return [column.name for column in self.columns_ if column.feature_count]

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array([column.name for column in self.columns_], dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """Return unique names such as `size`, `size_missing`, `color_red` and `day_weekday_1`.

        `input_features` replaces the names in `feature_names_in_`.
        """
        check_is_fitted(self)
        column_names = self.feature_names_in_ if input_features is None else input_features
        if len(column_names) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to the number of training columns "
                f"({self.n_features_in_}), got {len(column_names)}."
            )
        names, counts = [], Counter[str]()
        for column_name, column in zip(column_names, self.columns_, strict=True):
            for name in (f"{column_name}{suffix}" for suffix in column.feature_suffixes):
                counts[name] += 1
                names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
        return np.array(names, dtype=object)

    def transform(self, X: Any) -> np.ndarray:
        """Return the features of `X`, as float32 with shape (n_samples, `width_`)."""
        return self.encode_values(self.read(X))

    def read(
        self,
        X: Any,
        decimal: str | None = None,
        types: Mapping[str, str] | None = None,
        allowed_empty: Collection[str] | None = None,
    ) -> pd.DataFrame:
        """Parse the columns of `X` with the training schema, and report unknown or missing values.

        `decimal` overrides the decimal separator, and `types` the date order of the named columns.
        An empty column that was complete in training gives a warning if `allowed_empty` is None.
        Otherwise it is an error, unless `allowed_empty` names the column.
        """
        check_is_fitted(self)
        X = select_columns(convert_to_frame(X), self.required_).reset_index(drop=True)
        types = types or {}
        typed_names = resolve_column_names([spec.name for spec in self.schema_.readings], types)
        specs = self.schema_.apply_format_overrides(
            decimal, dict(zip(typed_names, types.values(), strict=True))
        ).feature_specs
        overridden_names = {
            spec.name
            for spec in specs
            if (decimal if spec.kind == "number" else spec.name in typed_names)
        }
        values = parse_columns(X, specs, validated_names=set(self.required_) - overridden_names)
        columns = {column.name: column for column in self.columns_}
        for spec in specs:
            name = spec.name
            _check_unknown_values(columns[name], mask_missing_values(X[name], spec), values[name])
            _check_missing_values(columns[name], values[name], allowed_empty)
        return values

    def encode_values(self, values: pd.DataFrame) -> np.ndarray:
        """Return the features of parsed `values`, as float32 with shape (n_samples, `width_`)."""
        used_columns = [column for column in self.columns_ if column.feature_count]
        end_offsets = np.cumsum([column.feature_count for column in used_columns])
        features = np.zeros((end_offsets[-1], len(values)), dtype=np.float32)
        specs = {spec.name: spec for spec in self.schema_.readings}
        for column, column_features in zip(
            used_columns, np.split(features, end_offsets[:-1]), strict=True
        ):
            if column.kind == "category":
                category_indices = _find_category_indices(column, values[column.name])
                known_rows = np.flatnonzero(category_indices >= 0)
                column_features[category_indices[known_rows], known_rows] = 1
            else:
                z_scores = (_convert_to_floats(values[column.name]) - column.centre) / column.scale
                scaled = np.nan_to_num(z_scores).clip(-column.bound, column.bound)
                blocks = [] if column.is_periodic_only else [scaled]
                blocks += [np.isnan(z_scores)] * column.marks_missing
                for name in column.calendar_groups:
                    times = _get_local_times(specs[column.name], values)
                    blocks.append(compute_calendar_features(name, times).T)
                column_features[:] = np.vstack(blocks)
        return np.ascontiguousarray(features.T)


def _convert_to_floats(values: pd.Series) -> np.ndarray:
    """Return numeric `values` unchanged, and dates as days since 1970."""
    if values.dtype.kind == "M":
        return convert_to_days(values.to_numpy())
    return values.to_numpy()


def _get_local_times(spec: ColumnSpec, values: pd.DataFrame) -> np.ndarray:
    """Return the local timestamps of the column `spec` in `values`.

    A time of day without a date is placed on 1 January 1970.
    """
    if spec.kind == "date":
        return values[spec.local_time_key].to_numpy()
    seconds = values[spec.name] * get_unit_seconds(spec.unit) % SECONDS_PER_DAY
    return pd.to_datetime(seconds, unit="s").to_numpy("M8[us]")


def _fit_column_encoding(spec: ColumnSpec, values: pd.DataFrame) -> ColumnEncoding:
    if spec.kind == "dropped":
        return ColumnEncoding(spec.name, "dropped", spec.note)
    if spec.kind == "category":
        return _fit_categorical_encoding(spec, values[spec.name])
    return _fit_numeric_encoding(spec, values[spec.name])


def _fit_categorical_encoding(spec: ColumnSpec, values: pd.Series) -> ColumnEncoding:
    """Return a one-hot encoding of the `MAX_CATEGORIES` most frequent `values`."""
    counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    categories = counts.index.to_series()
    # Of equivalent values, such as "true" and "yes", only the most frequent is a category.
    keys = (
        categories.map(BOOLEAN_TOKEN_VALUES)
        if is_boolean_column(categories)
        else categories.str.removesuffix(".")
    )
    categories = categories[~keys.duplicated()]
    frequent_categories = categories.iloc[:MAX_CATEGORIES]
    note = format_value_list((value or "(missing)" for value in frequent_categories), 4)
    if len(categories) > len(frequent_categories):
        note += f"; {len(categories) - len(frequent_categories):,} rarer values count as one"
    return ColumnEncoding(spec.name, "category", note, categories=tuple(frequent_categories))


def _fit_numeric_encoding(spec: ColumnSpec, values: pd.Series) -> ColumnEncoding:
    """Return a standardization of `values` whose mean and scale exclude outliers."""
    name, numbers = spec.name, _convert_to_floats(values)
    observed = numbers[~np.isnan(numbers)]
    if not len(observed):
        return ColumnEncoding(name, spec.kind, "empty", marks_missing=True)
    low, high = observed.min(), observed.max()
    # A sentinel such as −9999 must not set the scale, or the real values would be nearly equal.
    quantiles = np.quantile(observed, [0.05, 0.95])
    outlier_margin = OUTLIER_RANGE_FACTOR * np.ptp(quantiles) or np.inf
    inliers = observed[
        (observed >= quantiles[0] - outlier_margin) & (observed <= quantiles[1] + outlier_margin)
    ]
    # A binary column is scaled by its range: a rare 0/1 flag would dominate all distances if it
    # were standardized.
    is_binary = ((inliers == inliers.min()) | (inliers == inliers.max())).all()
    with np.errstate(over="ignore"):
        scale = float(np.ptp(inliers) if is_binary else inliers.std(ddof=1)) or 1.0
    if not np.isfinite(scale):
        raise InputError(f"Column {name!r} has values too large to scale, up to {high:g}.")

    is_date = spec.kind == "date"
    limit_labels = [
        np.datetime64(int(limit // 1), "D") if is_date else f"{limit:.6g}" for limit in (low, high)
    ]
    note = "from {} to {} {}".format(*limit_labels, spec.unit).strip()
    if missing_count := len(numbers) - len(observed):
        note += f"; {missing_count:,} missing" + (f", {spec.note}" if spec.note else "")
    bound = MAX_Z_SCORE
    if outlier_count := len(observed) - len(inliers):
        note += f"; {outlier_count:,} far out, which do not set the scale"
        bound = min(bound, float(outlier_margin + np.ptp(quantiles)) / scale)
    centre = float(inliers.mean())
    is_flag = bool(is_binary and (inliers.min(), inliers.max()) == (0, 1))
    return ColumnEncoding(
        name,
        spec.kind,
        note,
        centre,
        scale,
        marks_missing=missing_count > 0,
        bound=bound,
        is_flag=is_flag,
    )


def _fit_calendar_groups(
    column: ColumnEncoding, times: np.ndarray, responses: list[np.ndarray], can_omit_trend: bool
) -> ColumnEncoding:
    """Return `column` with the calendar features that `responses` depend on."""
    groups = select_feature_groups(times, column.kind == "date", responses)
    if not groups:
        return column
    # Later rows have unseen day counts, at which a kernel model loses the periodic effects too.
    is_periodic_only = bool(
        can_omit_trend and responses and not has_trend(times, groups, responses)
    )
    note = f"{column.note}; {'only' if is_periodic_only else 'also'} by {', '.join(groups)}"
    return replace(column, note=note, calendar_groups=groups, is_periodic_only=is_periodic_only)


def _replace_column_scale(column: ColumnEncoding, scale: float) -> ColumnEncoding:
    """Return `column` with `scale`, and with its clipping bound converted to that scale.

    The bound is at least `OUTLIER_RANGE_FACTOR`, because an outlier of a low-variance column may be
    an ordinary value on the common scale.
    """
    bound = np.clip(column.bound * column.scale / scale, OUTLIER_RANGE_FACTOR, MAX_Z_SCORE)
    return replace(column, scale=scale, bound=float(bound))


def _find_category_indices(column: ColumnEncoding, values: pd.Series) -> np.ndarray:
    """Return the index of each of `values` in `column.categories`, or −1 if it is unknown."""
    codes, distinct = values.factorize()
    categories = pd.Series(column.categories)
    indices = pd.Index(categories).get_indexer(distinct)
    # A value without an exact match may be equivalent to a category, as "yes" is to "true".
    if (indices < 0).any():
        get_key = (
            BOOLEAN_TOKEN_VALUES.get if is_boolean_column(categories) else _canonicalize_category
        )
        indices_by_key = {
            get_key(value): index for index, value in reversed(list(enumerate(categories)))
        }
        indices_by_key.pop(None, None)
        indices = np.where(
            indices < 0, [indices_by_key.get(get_key(value), -1) for value in distinct], indices
        )
    return indices[codes]


def _canonicalize_category(text: str) -> str:
    """Return `text` without a trailing period or, for an integer, leading zeros and ".0".

    Spreadsheets and pandas rewrite a code such as "007" as "7" or "7.0".
    """
    digits = text.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else text.removesuffix(".")


def _check_missing_values(
    column: ColumnEncoding, values: pd.Series, allowed_empty: Collection[str] | None
) -> None:
    """Warn or raise if `column` was complete in training, but `values` are mostly missing.

    An entirely empty column raises unless `allowed_empty` is None. Columns in `allowed_empty` are
    not checked.
    """
    if column.name in (allowed_empty or ()):
        return
    missing_fraction = column.compute_unseen_missing_fraction(values)
    if missing_fraction == 1 and allowed_empty is not None:
        raise EmptyColumnError(
            f"Column {column.name!r} is empty, but it was complete in training. Supply its values."
        )
    if missing_fraction > 0.5:
        warnings.warn(
            f"Column {column.name!r} was complete in training, but {missing_fraction:.0%} of its "
            "values are missing. They are imputed, which biases the predictions.",
            stacklevel=3,
        )


def _check_unknown_values(column: ColumnEncoding, cells: pd.Series, values: pd.Series) -> None:
    """Warn about `cells` that are unseen categories or do not parse. `values` are the parsed cells.

    Raise `InputError` instead if no value is known, and the unknown values either number at least
    `MIN_UNKNOWN_VALUE_COUNT` or start with an abbreviation of a category, such as "M" for "Male".
    Repeats of a single new category only warn, unless it is such an abbreviation.
    """
    if column.kind == "category":
        is_known = _find_category_indices(column, values) >= 0
        unknown = normalize_text(cells[~is_known]).dropna()
        if unknown.empty or len(column.categories) == MAX_CATEGORIES:
            return  # They may be training categories that were too rare to get an indicator.
        is_known &= (values != "").to_numpy(bool)
        expected = format_value_list(filter(None, column.categories), 4)
        effect = "are unseen categories, and are encoded as zeros"
        has_other_format = any(
            category.startswith(unknown.iloc[0].lower()) for category in column.categories
        ) or (len(unknown) >= MIN_UNKNOWN_VALUE_COUNT and unknown.str.lower().nunique() > 1)
    else:
        is_known = values.notna().to_numpy()
        if is_known.all() or (unknown := drop_missing_values(cells[~is_known])).empty:
            return
        expected = f"{column.kind}s"
        effect = f"are not {column.kind}s, and are treated as missing"
        has_other_format = len(unknown) >= MIN_UNKNOWN_VALUE_COUNT
        if all(repr(token) in column.note for token in unknown.unique()):
            return  # These tokens were treated as missing in training too.
    examples = format_value_list(unknown.unique(), 3)
    if not is_known.any() and has_other_format:
        raise InputError(
            f"Column {column.name!r} has no known value. It contains {examples}, but the training "
            f"data had {expected}. Use the same format as in training."
        )
    warnings.warn(
        f"In column {column.name!r}, {len(unknown):,} of {len(cells):,} values {effect}: "
        f"{examples}.",
        stacklevel=3,
    )
