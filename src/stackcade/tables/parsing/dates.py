"""Parse dates and timestamps in common numeric and English formats."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stackcade.tables.parsing.text import normalize_text

DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTH_ABBREVIATIONS = [
    "jan",
    "feb",
    "mar",
    "apr",
    "may",
    "jun",
    "jul",
    "aug",
    "sep",
    "oct",
    "nov",
    "dec",
]
MONTH_NUMBERS = {name: number for number, name in enumerate(_MONTH_ABBREVIATIONS, 1)}
# UTC offsets by zone abbreviation. Other abbreviations are ambiguous, and are treated as UTC.
UTC_OFFSET_HOURS = {
    "est": -5,
    "edt": -4,
    "cst": -6,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
}
UTC_OFFSET_HOURS |= {
    "bst": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "jst": 9,
    "aest": 10,
    "aedt": 11,
}

# These patterns use RE2 syntax, and are matched against lower-case text.
_MONTH_PATTERN = rf"(?:{'|'.join(MONTH_NUMBERS)})[a-z]*"
_WEEKDAY_PATTERN = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[,. ]+)?"
_DATE_SEPARATOR_PATTERN = r"(?:st|nd|rd|th|年|月)?[-/., ]+(?:of )?|[年月]"
_DATE_PATTERN = (
    rf"(?P<first>\d{{4}}|\d\d?|{_MONTH_PATTERN})(?:{_DATE_SEPARATOR_PATTERN})"
    rf"(?P<second>\d\d?|{_MONTH_PATTERN})(?:{_DATE_SEPARATOR_PATTERN})"
    r"(?P<third>\d{4}|\d\d?)日?"
)
_TIME_PATTERN = (
    r"(?P<hour>\d\d?)(?:[:.h-](?P<minute>\d\d)(?:[:.-](?P<seconds>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>[a-z]{1,5}(?:[a-z]*/[a-z_/]+)?)? ?"
    r"(?:(?P<sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?(?: ?[\[(].*[\])]| [a-z]+)?"
)
# Up to five non-digits may separate the date from the time, such as "T", "_", ", " or " at ".
TIMESTAMP_PATTERN = rf"^{_WEEKDAY_PATTERN}{_DATE_PATTERN}(?:\D{{1,5}}?{_TIME_PATTERN}|z|\.)?$"
DATE_REWRITE_RULES = {
    r"^(\d{4})(\d\d)(\d\d)$": r"\1-\2-\3",
    # The format of `date` and C's ctime.
    r"^(.*) (\d\d:\d\d:\d\d(?: [a-z]+)?) (\d{4})$": r"\1 \3 \2",
}


@dataclass(frozen=True)
class ParsedDates:
    """The date and time fields of a column's distinct cells.

    `codes` maps each row to its distinct cell. `components` has shape (3, distinct_count): the
    three numbers of each date in written order, or NaN if the cell is not a date. `order` is the
    field order if the cell itself determines it, and otherwise "". `seconds` is the time since
    midnight UTC, and `utc_offsets` is the zone's offset in seconds.
    """

    codes: np.ndarray
    components: np.ndarray
    order: np.ndarray
    has_two_digit_year: np.ndarray
    seconds: np.ndarray
    utc_offsets: np.ndarray

    @classmethod
    def from_column(cls, column: pd.Series) -> Self:
        codes, distinct = column.factorize(use_na_sentinel=False)
        text = normalize_text(pd.Series(distinct)).str.normalize("NFKC").str.lower()
        for pattern, replacement in DATE_REWRITE_RULES.items():
            text = text.str.replace(pattern, replacement, regex=True)
        matches = pc.extract_regex(pa.array(text, pa.large_string()), TIMESTAMP_PATTERN)
        fields = (
            pa.table(matches.flatten(), [field.name for field in matches.type])
            .to_pandas()
            .fillna("")
        )
        tokens = [fields[name] for name in ("first", "second", "third")]
        month_numbers = [token.str[:3].map(MONTH_NUMBERS).to_numpy(float) for token in tokens]
        components = np.where(
            np.isnan(month_numbers),
            [_parse_digits(token, np.nan) for token in tokens],
            month_numbers,
        )
        is_year_first, is_year_last = (tokens[index].str.fullmatch(r"\d{4}") for index in (0, 2))
        order_conditions = [is_year_first, ~np.isnan(month_numbers[0]), ~np.isnan(month_numbers[1])]
        order = np.select(order_conditions, ["ymd", "mdy", "dmy"], "")
        has_two_digit_year = ~(is_year_first | is_year_last).to_numpy()
        seconds, utc_offsets = _compute_utc_seconds(fields)
        return cls(codes, components, order, has_two_digit_year, seconds, utc_offsets)

    def resolve_timestamps(self, order: str, last_year: int) -> np.ndarray:
        """Return the UTC timestamp of each row, or NaT.

        `order` is the field order of an ambiguous date such as 01/02/03, which is NaT if `order` is
        "". A two-digit year is the latest matching year that is not after `last_year`.
        """
        year, month, day = (self._select_component(letter, order) for letter in "ymd")
        year = np.where(self.has_two_digit_year, last_year - (last_year - year) % 100, year)
        is_valid = (month >= 1) & (month <= 12) & (day >= 1) & np.isfinite(year + self.seconds)
        months = np.where(is_valid, (year - 1970) * 12 + month - 1, 0).astype(int).astype("M8[M]")
        days = months.astype("M8[D]") + np.where(is_valid, day - 1, 0).astype(int)
        is_valid &= days.astype("M8[M]") == months
        time_of_day = (
            np.where(is_valid, self.seconds * 1e6, 0).round().astype(np.int64).astype("m8[us]")
        )
        return np.where(is_valid, days + time_of_day, np.datetime64("NaT", "us"))[self.codes]

    def convert_to_local(self, timestamps: np.ndarray) -> np.ndarray:
        """Return the UTC `timestamps` of `resolve_timestamps` as local times in each row's zone."""
        return timestamps + self.utc_offsets[self.codes].round().astype(np.int64).astype("m8[s]")

    def infer_pivot_year(self, order: str) -> int:
        """Return the latest year that a two-digit year of this column can denote.

        This is 15 years from now, to allow for due dates. If some years would be 16 to 30 years
        ahead, they more likely belong to the previous century, as birth dates do, and then the
        limit excludes all future years.
        """
        current_year = date.today().year
        years_ahead = (
            self._select_component("y", order)[self.has_two_digit_year] - current_year
        ) % 100
        return (
            current_year if ((years_ahead > 15) & (years_ahead <= 30)).any() else current_year + 15
        )

    def _select_component(self, letter: str, order: str) -> np.ndarray:
        """Return the year, month or day (`letter` "y", "m" or "d") of each distinct cell."""
        orders = np.where(self.order == "", order, self.order)
        choices = [self.components[name.index(letter)] for name in DATE_ORDERS]
        return np.select([orders == name for name in DATE_ORDERS], choices, np.nan)


def _parse_digits(digits: pd.Series, default: float = 0) -> np.ndarray:
    number = digits.str.replace(",", ".").where(digits.str.match(r"\d"))
    return number.astype("float64[pyarrow]").to_numpy(float, na_value=default)


def _compute_utc_seconds(fields: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return seconds from midnight UTC, with NaN for an invalid time, and the UTC offsets."""
    hour, minute, seconds = (_parse_digits(fields[name]) for name in ("hour", "minute", "seconds"))
    is_valid = (hour <= 24) & (minute < 60) & (seconds < 61)
    hour = np.where(fields["half"] == "", hour, hour % 12 + 12 * (fields["half"] == "p"))
    numeric_offset = (
        _parse_digits(fields["zone_hours"]) + _parse_digits(fields["zone_minutes"]) / 60
    )
    zone_offset = fields["zone"].map(UTC_OFFSET_HOURS).fillna(0).to_numpy(float)
    offset_hours = np.select(
        [fields["sign"] == "+", fields["sign"] == "-"],
        [numeric_offset, -numeric_offset],
        zone_offset,
    )
    utc_seconds = (hour - offset_hours) * 3600 + minute * 60 + seconds
    return np.where(is_valid, utc_seconds, np.nan), offset_hours * 3600
