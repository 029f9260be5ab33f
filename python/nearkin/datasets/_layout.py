"""Find the table in the first rows of a text file: any title, any header, then the data."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from ..encoding import cells
from ..encoding.column import guess_kind
from ..encoding.table import check_width, numbered
from ._options import Options

Row = list[str]

_TITLE_ROWS = 50  # How far down the header may be.
_TYPICAL_ROWS = 30  # Rows that show what data looks like: more is surer and slower.
_VOTING_COLUMNS = 200  # Columns that tell a header from data, likewise.
_LABEL_NAMES = frozenset({"label", "class", "target"})


class Layout(NamedTuple):
    """The columns' names, how many rows come before the header, and whether there is one."""

    names: list[str]
    title_rows: int
    named: bool


def find_layout(rows: list[Row], options: Options, source: str) -> Layout:
    """Lay out the first non-blank rows."""
    header, body = options.header, rows[len(rows) // 2 :]
    lengths = Counter(map(len, body))
    length = max(lengths, key=lambda n: (lengths[n], sum(len(row) == n for row in rows), n))
    check_width(length, source)
    body = [row for row in body if len(row) == length]
    top = [list(map(cells.text_of, row)) for row in rows[:_TITLE_ROWS]]
    width = max(_used(row) for row in rows if len(row) == length)
    profile = _Profile(body[-_TYPICAL_ROWS:], rows, width, options)

    # A title is a row that fills half of the columns at most, and the header is the first of the
    # fullest rows above the data: a row of group names or of units repeats itself or has gaps.
    start = next((at for at, row in enumerate(top) if profile.is_data(row)), len(top))
    best, most = None, 0
    for at, row in enumerate(top[: start + 1] if header is not False else []):
        wide = len(row) >= width - 1 and (2 * _filled(row) > width or row[0] == "")
        if wide and (at < start or profile.is_header(row)) and len(set(row) - {""}) > most:
            if header or profile.is_header(row):
                best, most = at, len(set(row) - {""})
            if not profile.numeric and most >= width:
                break
    if best is None:
        titles = 0
        while titles < min(start, len(top) - 1) and profile.is_title(top[titles]):
            titles += 1
        if not header:
            return Layout(numbered(width), titles, named=False)
        best = titles

    names = top[best][: max(width, _used(top[best]))]
    if len(names) < width:
        raise ValueError(
            f"{source}: the header names {len(names)} columns, but the rows have {width}. "
            "Name every column, and put quotes around any value that holds the separator."
        )
    names[0] = names[0].removeprefix("# ") or "Unnamed: 0"  # As NumPy and pandas write them.
    spare = numbered(len(names))
    return Layout([name or spare[at] for at, name in enumerate(names)], best, named=True)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _used(row: Row) -> int:
    """The length of a row without its trailing separators."""
    return next((at + 1 for at in reversed(range(len(row))) if row[at].strip()), 0)


class _Profile:
    """What the rows of data look like."""

    def __init__(self, body: list[Row], rows: list[Row], width: int, options: Options) -> None:
        self.rows, self.width = rows, width
        self.expected, self.known = set(map(cells.fold, options.like)), set(options.known)
        self.columns = [list(column) for column in zip(*body, strict=True)][:width]
        self.numeric = [at for at, column in enumerate(self.columns) if _is_numeric(column)]

    def _votes(self, row: Row) -> tuple[int, int]:
        """How many cells look like their column's data, and how many do not."""
        if self.numeric:
            found = [row[at] for at in self.numeric[:_VOTING_COLUMNS] if at < len(row)]
            found = [cell for cell in found if cell.casefold() not in cells.NO_VALUE]
            like = [cells.as_number(cell).valid or cells.as_date(cell).valid for cell in found]
        else:  # Among words, a value comes again in its column and a name does not.
            like = []
            for at, cell in enumerate(row[: self.width]):
                counts = Counter(cells.fold(other[at]) for other in self.rows if at < len(other))
                if cell and len(counts) < len(self.rows):
                    like.append(counts[cells.fold(cell)] > 1)
        return sum(like), len(like) - sum(like)

    def is_data(self, row: Row) -> bool:
        if not self.numeric and (self.expected or self.known):
            return 2 * _filled(row) > self.width
        like, unlike = self._votes(row)
        return like > unlike and 2 * _filled(row) > self.width

    def is_title(self, row: Row) -> bool:
        if row[0].startswith("#") and not row[0].upper().startswith("#N/A"):
            return True
        again = bool(row[0]) and sum(other[0].strip() == row[0] for other in self.rows) > 1
        words = not cells.as_number(row[0]).valid and row[0].casefold() not in cells.NO_VALUE
        return words and not again and 2 * _filled(row) <= self.width and not self._votes(row)[0]

    def is_header(self, row: Row) -> bool:
        names = set(map(cells.fold, row)) - {""}
        if 2 * len(names & self.expected) >= min(len(names), len(self.expected)) > 0:
            return True
        if not self.numeric and self.expected:
            return False
        if not self.numeric and self.known:
            return self.known.isdisjoint(map(cells.key_of, row))
        like, unlike = self._votes(row)
        if unlike > like or not (like or self.numeric):
            return True
        # Columns may be named by numbers, such as years or pandas' 0, 1, 2.
        for name, column in zip(row, self.columns, strict=False):
            usual_heading = cells.is_id(name) or cells.fold(name) in _LABEL_NAMES
            if usual_heading and _stands_out(name, column):
                return True
        return self._counts_up(row)

    def _counts_up(self, row: Row) -> bool:
        names = [row[at] for at in self.numeric if at < len(row) and row[at].isdecimal()]
        if len(names) < max(3, len(self.numeric) - 1) or max(map(len, names)) > 4:
            return False
        steps = all(int(b) - int(a) == 1 for a, b in pairwise(names))
        fractions = any(re.search(r"[.,]\d", "".join(self.columns[at])) for at in self.numeric)
        return steps and (fractions or len(names) > 10)


def _stands_out(name: str, column: list[str]) -> bool:
    """Whether a word such as "id" or "class" heads its column, and is not one of its values."""
    word = cells.fold(name)
    if word in ("no", "#") or word in map(cells.fold, column):
        return False
    return word in _LABEL_NAMES or word == "id" or _is_numeric(column)


def _is_numeric(column: list[str]) -> bool:
    if any(column) and cells.plain_numbers(column, None) is not None:
        return any(cell.strip().casefold() not in cells.MISSING for cell in column)
    return guess_kind(column)[0] in ("number", "date")


def find_conventions(columns: list[list[str]]) -> tuple[str | None, bool | None]:
    """The decimal mark, and whether the day comes first, where the first rows agree on them."""
    numbers: list[cells.Readings] = []
    dates: list[cells.Readings] = []
    for column in columns:
        if cells.plain_numbers(column, None) is not None:
            # One cell such as 0.5 or 12.75 settles the mark, and 1.234 does not.
            point = re.search(r"(?m)^\s*[-+]?(0?\.\d|\d+\.(\d\d?|\d{4,})\s*$)", "\n".join(column))
            numbers += [cells.as_number("0.5")] * bool(point)
        elif (kind := guess_kind(column[:_TYPICAL_ROWS])[0]) == "number":
            numbers += map(cells.as_number, set(column))
        elif kind == "date":
            dates += map(cells.as_date, set(column))
    return cells.decimal_mark(numbers), cells.second_reading_fits(dates)
