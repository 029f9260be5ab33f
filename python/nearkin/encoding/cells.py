"""What one cell can mean: missing, a number, a date or a category.

"1,234" and "01/02/2024" each have two readings. The parsers here give both, NaN for one that is
impossible, and the column chooses between them.
"""

from __future__ import annotations

import datetime
import decimal
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, is_missing

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"})
# Among numbers or dates these mean "missing" too. Among words they are categories.
NO_VALUE = MISSING | {"none", "missing", "n.a", "-", "--", "\u2013", "\u2014", "."}
MICROSECONDS_A_DAY = 86_400_000_000

_LONGEST = 64  # No number or date is longer, and the patterns below backtrack.
AS_NAN = {spell(mark): "nan" for mark in MISSING for spell in (str.lower, str.upper)}
# Full-width forms, the minus sign and no-break spaces. NFKC would also turn 10² into 102.
_TO_ASCII = {0xFF01 + i: 0x21 + i for i in range(94)} | {0x2212: 45, 0xA0: 32, 0x202F: 32}
_INVISIBLE = dict.fromkeys([0, 0xAD, 0x200B, 0x200E, 0x200F, 0xFEFF])

_AMOUNT = re.compile(
    r"([-+]?)([A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF|JPY|)"
    r" ?([-+]?[\d.,' ]*?\d\.?(?:[eE][-+]?\d+)?) ?"
    r"((?!st$|nd$|rd$|th$)(?:[^\W\d_]|[%°$€£¥₹℃])[^\d\s]{0,11})?"
)
_WITH_POINT = re.compile(r"[-+]?([1-9]\d{0,2}([, ']\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?([1-9]\d{0,2}([. ']\d{3})+|\d*)(,\d+)?([eE][-+]?\d+)?")
_FROM_POINT = str.maketrans("", "", ", '")
_FROM_COMMA = str.maketrans(",", ".", ". '")

_MONTHS = "january february march april may june july august september october november december"
_DATES = (
    r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
    r"(?P<y>\d{4})-(?P<m>\d\d)",
    r"(?P<d>\d\d?)([-/])(?P<m>\d\d?)\2(?P<y>\d{4}|\d\d)(?P<either>)",
    r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})",
    r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
    r"(?P<d>\d\d?)[-. ]+(?P<m>[a-z]{3,9})[-., ]+(?P<y>\d{4}|\d\d)",
    r"(?P<m>[a-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})",
    r"(?P<m>[a-z]{3,9})[-. ]+(?P<y>\d{4})",
)
_TIME = (
    r"(?:[t, ]+(?P<h>[01]?\d|2[0-3]):(?P<min>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))? ?"
    r"(?P<half>[ap]m)? ?(?:z|utc|(?P<sign>[-+])(?P<zh>\d\d):?(?P<zmin>\d\d)?)?)?"
)
_ISO = r"(?!0000)\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?"

_ID = (
    r"((.* )?(id|uuid|guid)|id .*|identifier|index|idx|row( ?(no|number|names?))?|no|"
    r"unnamed 0|index level \d+|file ?(name)?|(account|case|client|customer|emp|employee|image|"
    r"item|member|order|passenger|patient|person|product|record|row|sample|student|subject|"
    r"transaction|user)id)"
)


class Readings(NamedTuple):
    """A cell with a decimal point or the month first, and with a decimal comma or the day first."""

    first: float = math.nan
    second: float = math.nan
    unit: str = ""

    @property
    def valid(self) -> bool:
        return not (math.isnan(self.first) and math.isnan(self.second))


def is_real(value: Any) -> bool:
    """Whether a cell holds a number as such, not as text."""
    return isinstance(value, numbers.Real | decimal.Decimal) and not isinstance(value, bool)


def text_of(value: Any) -> str:
    """A cell as trimmed text, which is empty if the cell is None or NaN."""
    if not isinstance(value, str):
        if is_missing(value):
            return ""
        value = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", value.translate(_INVISIBLE).strip())


def fold(text: str) -> str:
    """Text without its letter case, its width and its extra spaces."""
    return " ".join(unicodedata.normalize("NFKC", text_of(text)).casefold().split())


def key_of(value: Any) -> str:
    """The category of a cell: one for "Red", "red." and " red", and one for 7, "7.0" and "07"."""
    key = fold(text_of(value))
    if re.fullmatch(r"[-+]?\d{0,15}(\d|\.\d+|\d\.)(e[-+]?\d\d?)?", key) and abs(float(key)) < 1e15:
        return repr(float(key) + 0.0).removesuffix(".0")
    return key.removesuffix(".") or key


def is_id(name: str) -> bool:
    """Whether a header says that its column tells rows apart rather than describes them."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", name.strip()))
    return name == "#" or bool(re.fullmatch(_ID, fold(words)))


def plain_numbers(cells: list[Any], decimal_mark: str | None) -> Array | None:
    """Text cells as float64 at C speed, if each is missing or a bare number. Otherwise None."""
    try:
        text = "\0".join(cells)
        if "_" in text or (decimal_mark == "," and "." in text):
            return None
        if decimal_mark == ",":
            cells = [cell.replace(",", ".") for cell in cells]
        spelled: Iterable[Any] = map(AS_NAN.get, cells, cells)
        return np.fromiter(map(float, spelled), np.float64, len(cells))
    except (TypeError, ValueError):
        return None


def as_number(value: Any) -> Readings:
    """The readings of a number, with any separators of thousands and any unit beside it."""
    if is_real(value):
        try:
            return Readings(float(value), float(value))
        except OverflowError:
            return Readings(math.inf, math.inf)
    text = text_of(value).translate(_TO_ASCII)
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return Readings(math.inf, math.inf)
    if len(text) > _LONGEST or not (match := _AMOUNT.fullmatch(text)):
        return Readings()
    sign, currency, digits, unit = match.groups("")
    digits = sign + digits
    return Readings(
        float(digits.translate(_FROM_POINT)) if _WITH_POINT.fullmatch(digits) else math.nan,
        float(digits.translate(_FROM_COMMA)) if _WITH_COMMA.fullmatch(digits) else math.nan,
        currency + unit,
    )


def iso_dates(cells: list[Any]) -> Array | None:
    """Text cells as datetime64 at C speed, if each is empty or like 2024-01-31 12:00. Else None."""
    try:
        if all(map(re.compile(f"({_ISO})?").fullmatch, cells)):
            return np.array([cell.removesuffix("Z") for cell in cells], "datetime64[us]")
    except (TypeError, ValueError):
        pass
    return None


def as_date(value: Any) -> Readings:
    """The readings of a date, in days since 1970. A time with no zone counts as UTC."""
    text = fold(text_of(value))
    if len(text) > _LONGEST or not text[-1:].isalnum() or not re.search(r"\d\d", text):
        return Readings()
    match = next(filter(None, (re.fullmatch(date + _TIME, text) for date in _DATES)), None)
    if not match:
        return Readings()
    part = match.groupdict()
    year, day = int(part["y"]), int(part.get("d", 1))
    if len(part["y"]) == 2:
        year += 2000 if year < 69 else 1900  # As POSIX has it.
    names = enumerate(_MONTHS.split(), 1)
    month = next((at for at, name in names if name.startswith(part["m"])), 0)
    month = int(part["m"]) if part["m"].isdigit() else month

    hour = int(part["h"] or 0)
    if part["half"]:
        hour = hour % 12 + 12 * (part["half"] == "pm")
    zone = (int(part["zh"] or 0) * 60 + int(part["zmin"] or 0)) * int(f"{part['sign'] or ''}1")
    minutes = hour * 60 + int(part["min"] or 0) - zone
    time = minutes * 60_000_000 + round(float(part["s"] or 0) * 1e6)

    def days(month: int, day: int) -> float:
        try:
            whole = (datetime.date(year, month, day) - datetime.date(1970, 1, 1)).days
        except ValueError:
            return math.nan
        return float(whole * MICROSECONDS_A_DAY + time) / MICROSECONDS_A_DAY

    return Readings(days(day, month) if "either" in part else days(month, day), days(month, day))


def second_reading_fits(readings: Iterable[Readings]) -> bool | None:
    """Whether the cells that have one reading only all have the second; None if they do not say."""
    votes = {math.isnan(a) for a, b, _ in readings if math.isnan(a) != math.isnan(b)}
    return votes.pop() if len(votes) == 1 else None


def decimal_mark(readings: Iterable[Readings]) -> str | None:
    """The decimal mark that these numbers show, if they agree on one."""
    return {True: ",", False: ".", None: None}[second_reading_fits(readings)]
