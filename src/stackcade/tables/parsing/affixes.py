"""Currencies, units and magnitudes before or after a number, as in `R$ 5`, `5 kg` and `1.2M`.

The patterns are valid in both Python's `re` and RE2, which pandas uses for Arrow strings.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

# U+20A0 to U+20CF is the Currency Symbols block, with code points that are yet to be assigned.
_CURRENCY_SIGNS = "\u20a0-\u20cf" + "".join(
    character for character in map(chr, range(0x20000)) if unicodedata.category(character) == "Sc"
)
_ISO_4217_CODES = (
    "AED|AFN|ALL|AMD|AOA|ARS|AUD|AZN|BAM|BDT|BGN|BHD|BOB|BRL|BWP|BYN|CAD|CDF|CHF|CLP|CNY|COP|CRC|"
    "CZK|DKK|DOP|DZD|EGP|ETB|EUR|FJD|GBP|GEL|GHS|GTQ|HKD|HNL|HRK|HUF|IDR|ILS|INR|IQD|IRR|ISK|JMD|"
    "JOD|JPY|KES|KGS|KHR|KRW|KWD|KZT|LAK|LBP|LKR|LYD|MAD|MDL|MGA|MKD|MMK|MNT|MOP|MUR|MVR|MWK|MXN|"
    "MYR|MZN|NAD|NGN|NIO|NOK|NPR|NZD|OMR|PAB|PEN|PGK|PHP|PKR|PLN|PYG|QAR|RON|RSD|RUB|RWF|SAR|SDG|"
    "SEK|SGD|SYP|THB|TJS|TND|TRY|TTD|TWD|TZS|UAH|UGX|USD|UYU|UZS|VES|VND|XAF|XCD|XOF|XPF|YER|ZAR|ZMW"
)
_CURRENCY_ABBREVIATIONS = (
    r"(?:R[sSp]|rs|[kK]r|S?Fr|K[sS]h|Tk|Dhs?|Bs|S/|zł|Kč|Ft|lei|лв|руб|грн)\.?"
    r"|RMB?|TL|usd|eur|gbp|inr|円|元|원"
)
# A sign may have a country's letters, as in `R$`, `US $` and `$U`. `R` alone is the rand.
CURRENCY = (
    rf"(?:(?:{_ISO_4217_CODES}|Mex|[A-Z]{{1,3}}) ?)?[{_CURRENCY_SIGNS}]U?"
    rf"|{_ISO_4217_CODES}|{_CURRENCY_ABBREVIATIONS}|R\s"
)
MAGNITUDES = {"k": 1e3, "thousand": 1e3, "lakh": 1e5, "lakhs": 1e5, "cr": 1e7, "crore": 1e7}
MAGNITUDES |= {"m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}

_NUMBER = r"[-+−]?(?:[\d.,'’]|\d\s\d)*\d"
# Without a space, `R` is a currency only before cents, because `R1` and `R2` are usually codes.
_PREFIXED_NUMBER = re.compile(
    rf"[-+−(]?({CURRENCY}|R(?=[\d ,.]+[.,]\d\d$)|\(\D{{1,10}}\))\s?({_NUMBER}.*)"
)
_SUFFIXED_NUMBER = re.compile(rf"({_NUMBER})\s?((?:[^\d\s.,)-]\D{{0,11}}|c?m[23]|ft[23])?)")
_TRAILING_CURRENCY = re.compile(rf"\d\s?({CURRENCY})$")


def strip_affixes(text: pd.Series, unit: str, has_magnitudes: bool) -> tuple[pd.Series, np.ndarray]:
    """Return `text` without `unit` and currencies, and each value's multiplier.

    The multipliers are 1 unless `has_magnitudes` is set, which also removes suffixes such as `K`.
    """
    text = text.str.replace("[\u00a0\u2009\u202f]", " ", regex=True)
    if unit.isalpha() and len(unit) > 1:
        singular = unit.removesuffix("s") if len(unit) > 2 else unit
        text = text.str.replace(rf"{singular}s?\.?$", "", regex=True)
    text = text.str.removeprefix(unit).str.strip()
    # Cents are a hundredth of the other values, so their sign is valid only as the column's unit.
    text = text.mask(text.str.contains("[¢￠]"))
    text = text.str.replace(rf"^([-+−(]?) ?(?:{CURRENCY})", r"\1", regex=True)
    text = text.str.replace(rf"(?:{CURRENCY})(\)?)$", r"\1", regex=True).str.strip()
    # `200.-`, `200,–` and `200/-` are whole amounts, not negative ones.
    text = text.str.replace(r"(\d)[.,/][-–—]+$", r"\1", regex=True)
    if not has_magnitudes:
        return text, np.ones(len(text))
    multipliers = text.str.replace(r"^.*\d ?", "", regex=True).str.lower().map(MAGNITUDES)
    text = text.where(multipliers.isna(), text.str.replace(r"\D+$", "", regex=True))
    return text, multipliers.to_numpy(float, na_value=1.0)


def infer_affixes(sample: Sequence[str]) -> tuple[str, bool]:
    """Return the unit of most values in `sample` or "", and whether they have magnitude suffixes.

    A suffix takes precedence over a prefix, so the unit of `$12/hr` is `/hr`.
    """
    prefixes, suffixes = Counter[str](), Counter[str]()
    for text in sample:
        if prefixed := _PREFIXED_NUMBER.fullmatch(text):
            prefixes[prefixed[1].strip()] += 1
        suffixed = _SUFFIXED_NUMBER.fullmatch(prefixed[2] if prefixed else text)
        if suffixed and text != "0":
            suffixes[suffixed[2]] += 1
    # Without a currency, `5 m` is a length, and a column with only `300 K` is a temperature.
    magnitudes = [
        suffix
        for suffix in suffixes
        if suffix.lower() in MAGNITUDES and (prefixes or suffix != "m")
    ]
    magnitude_count = sum(suffixes[suffix] for suffix in magnitudes)
    has_magnitudes = bool(magnitude_count and prefixes) or (
        magnitude_count > 2 and len(suffixes) > 1
    )
    for suffix in ["", *(magnitudes if has_magnitudes else [])]:
        del suffixes[suffix]
    candidates = [*suffixes.most_common(1), *prefixes.most_common(1)]
    units = (unit for unit, count in candidates if count > max(2, len(sample) / 2))
    return next(units, ""), has_magnitudes


def find_currencies(sample: Sequence[str]) -> list[str]:
    """Return the distinct currencies of the values in `sample`, in order of appearance."""
    matches = (_PREFIXED_NUMBER.match(text) or _TRAILING_CURRENCY.search(text) for text in sample)
    return list(dict.fromkeys(match[1].strip() for match in matches if match))
