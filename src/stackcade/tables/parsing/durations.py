"""Parse durations and times of day, such as `2h 50m`, `1:23:45`, `PT2H` and `2:30 PM`."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stackcade.tables.parsing.text import normalize_text

SECONDS_PER_DAY = 86_400
# The length in seconds and the spellings of each unit. A year has 365.25 days and 12 equal months.
_UNITS = {
    "nanoseconds": (1e-9, r"ns|nanoseconds?"),
    "microseconds": (1e-6, r"[uμ]s|microseconds?"),
    "milliseconds": (1e-3, r"ms|msecs?|milliseconds?"),
    "seconds": (1, r"s|se[ck]s?|seconds?"),
    "minutes": (60, r"m|mn|mins?|minutes?"),
    "hours": (3600, r"h|hrs?|std|hours?"),
    "days": (SECONDS_PER_DAY, r"d|days?"),
    "weeks": (7 * SECONDS_PER_DAY, r"w|wks?|weeks?"),
    "months": (365.25 / 12 * SECONDS_PER_DAY, r"mos?|mons?|mths?|months?"),
    "years": (365.25 * SECONDS_PER_DAY, r"y|yrs?|years?"),
}
_UNIT_NAME = re.compile("|".join(f"(?P<{name}>{pattern})" for name, (_, pattern) in _UNITS.items()))
_TERM = re.compile(r"(\d+(?:,\d{3})*(?:[.,]\d+)?) ?([a-zμ]+)\.?[ ,:]*(?:and )?")
_CLOCK = re.compile(
    r"\+?(?:(?P<days>\d+)[-.:](?=\d\d:\d\d:\d\d))?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r"(?: ?(?:z|utc|gmt|[a-z]{1,3}t|h|hrs?|uhr)|(?<=:\d\d:\d\d)[-+]\d\d:?\d\d)?"
)
_TWELVE_HOUR_CLOCK = re.compile(
    r"(0?\d|1[0-2])(?:[:.]([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)? ?([ap])\.? ?m\.?(?: [a-z]{2,4})?"
)
_ISO_8601 = re.compile(r"p((?:[\d.,]+[ymwd])*)(?:t((?:[\d.,]+[hms])+))?")
_ALIASES = {"noon": "12:00", "midnight": "0:00", "0": "0 years"}


def get_unit_seconds(unit: str) -> float | None:
    """Return the length of `unit` in seconds, or None if it is not a spelling of a time unit."""
    match = _UNIT_NAME.fullmatch(_normalize_text(unit).removesuffix("."))
    return _UNITS[str(match.lastgroup)][0] if match else None


def parse_seconds(cells: pd.Series, is_stopwatch: bool = False) -> np.ndarray:
    """Return each cell's duration or time since midnight in seconds, or NaN if it is neither.

    `12:30` is minutes and seconds if `is_stopwatch` is set, and otherwise hours and minutes.
    """
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy(float, na_value=np.nan)
    codes, distinct = normalize_text(cells).fillna("").factorize()
    parsed = (_parse_terms(_normalize_text(text), is_stopwatch) for text in distinct)
    return np.array([_sum_seconds(terms) for terms in parsed], float)[codes]


def infer_duration_format(sample: Sequence[str]) -> tuple[str, str] | None:
    """Return the notation and the smallest unit of `sample`, or None if it has no durations.

    The notation is "time" if every value can be a time of day, "stopwatch" if `12:30` is minutes
    and seconds, and otherwise "duration".
    """
    texts = [_normalize_text(text) for text in sample]
    is_stopwatch = _is_stopwatch(texts)
    parsed = {text: terms for text in texts if (terms := _parse_terms(text, is_stopwatch))}
    units = {unit for terms in parsed.values() for unit in terms}
    # In a column of `3m` and `1y`, the letter m is not minutes, and no single cell shows that.
    is_ambiguous = "years" in units and not units & {"hours", "seconds"}
    if not parsed.keys() - {"0"} or (is_ambiguous and "minutes" in units):
        return None
    is_time = all(
        (":" in text or _TWELVE_HOUR_CLOCK.fullmatch(text) or text in _ALIASES)
        and 0 <= _sum_seconds(terms) <= SECONDS_PER_DAY
        for text, terms in parsed.items()
    )
    notation = "stopwatch" if is_stopwatch else "time" if is_time else "duration"
    return notation, next(unit for unit in _UNITS if unit in units)


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().replace("−", "-")


def _sum_seconds(terms: dict[str, float]) -> float:
    return sum(value * _UNITS[unit][0] for unit, value in terms.items()) if terms else np.nan


def _is_stopwatch(texts: Sequence[str]) -> bool:
    """Return whether values with one colon are minutes and seconds, as in `59:30` and `1:02:10`."""
    clocks = [clock for clock in map(_CLOCK.fullmatch, texts) if clock]
    two_field_leads = [int(clock["hours"]) for clock in clocks if not clock["seconds"]]
    three_field_leads = [int(clock["hours"]) for clock in clocks if clock["seconds"]]
    if any(clock["fraction"] and not clock["seconds"] for clock in clocks):
        return True
    return bool(
        two_field_leads and three_field_leads and max(three_field_leads) < max(two_field_leads) < 60
    ) and (max(three_field_leads) < 10 or max(two_field_leads) > 24)


def _parse_terms(text: str, is_stopwatch: bool) -> dict[str, float]:
    """Return the quantity of each time unit in the duration `text`, or {} if it does not parse."""
    text = _ALIASES.get(text, text)
    if clock := _TWELVE_HOUR_CLOCK.fullmatch(text):
        hours = int(clock[1]) % 12 + 12 * (clock[4] == "p")
        text = ":".join(filter(None, [str(hours), clock[2] or "00", clock[3]]))
        is_stopwatch = False
    sign = -1 if text.startswith("-") else 1
    text = text.removeprefix("-")
    if iso := _ISO_8601.fullmatch(text):
        text = iso[1].replace("m", "mo") + (iso[2] or "")
    text = re.sub(r"(\dh ?[0-5]\d)$", r"\1m", text)  # `2h50`

    terms: dict[str, float] = {}
    position = 0
    while term := _TERM.match(text, position):
        name = "mo" if term[2] == "m" and terms.keys() == {"years"} else term[2]
        if not (unit := _UNIT_NAME.fullmatch(name)) or unit.lastgroup in terms:
            return {}
        number = re.sub(r",(?=\d{3})", "", term[1]).replace(",", ".")
        terms[str(unit.lastgroup)] = sign * float(number)
        position = term.end()
    if position == len(text):
        return terms
    clock = _CLOCK.fullmatch(text, position)
    if not clock or terms.keys() & {"hours", "minutes", "seconds"}:
        return {}
    fields = [float(clock[name]) for name in ("hours", "minutes", "seconds") if clock[name]]
    fields[-1] += float((clock["fraction"] or "0").replace(",", "."))
    has_hours = clock["seconds"] or terms or not is_stopwatch
    # Python and pandas write minus one hour as `-1 day, 23:00:00`: only the days are negative.
    clock_sign = 1 if terms else sign
    if clock["days"]:
        terms["days"] = sign * float(clock["days"])
    units = ["hours", "minutes", "seconds"][0 if has_hours else 1 :]
    return terms | {unit: clock_sign * value for unit, value in zip(units, fields, strict=False)}
