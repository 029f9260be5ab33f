"""What one column means, and its cells in that meaning. Rules run once for each distinct cell."""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from .._arrays import Array
from . import cells
from .table import Table

_SAMPLE = 2000  # Cells that decide a column's kind: more is surer and slower.
_SHORT = reprlib.Repr()
_SHORT.maxstring = 60


def guess_kind(values: list[Any]) -> tuple[str, str]:
    """Whether cells are mostly "number", "date" or "text", or all "empty"; and the numbers' unit.

    "Mostly" counts either cells or distinct cells, so that neither many typing errors nor one
    common word turn numbers into categories.
    """
    counts = Counter(values)
    keys = {value: cells.key_of(value) for value in counts}
    filled = [value for value in counts if keys[value] not in cells.NO_VALUE]
    if not filled:
        return "empty" if cells.MISSING.issuperset(keys.values()) else "text", ""

    def mostly(some: list[Any]) -> bool:
        by_cells = 2 * sum(map(counts.__getitem__, some)) >= sum(map(counts.__getitem__, filled))
        return by_cells or 2 * len(some) > len(filled)

    numbers = {value: read for value in filled if (read := cells.as_number(value)).valid}
    unit, count = (Counter(read.unit for read in numbers.values()).most_common(1) or [("", 0)])[0]
    if count < 2 or 2 * count <= len(filled):
        unit = ""
    if mostly([value for value, read in numbers.items() if read.unit in ("", unit)]):
        return "number", unit
    dates = [value for value in filled if cells.as_date(value).valid]
    return "date" if mostly(dates) else "text", ""


class Column:
    """One column of a table. ``advice`` ends the message for a cell that does not fit."""

    def __init__(self, table: Table, at: int, advice: str = "Correct it.") -> None:
        self.table, self.at, self.advice = table, at, advice
        self.cells = table.cells[at]
        self.decimal = table.decimal  # Or, once `numbers` has run, what the cells showed.

    @cached_property
    def distinct(self) -> tuple[list[Any], Array]:
        """The distinct cells, and each row's index into them."""
        if self.cells.dtype.kind != "O":
            unique, codes = np.unique(self.cells, return_inverse=True)
            return list(unique), codes
        values = self.cells.tolist()
        try:
            place = {value: at for at, value in enumerate(dict.fromkeys(values))}
        except TypeError:
            nested = np.array([value.__hash__ is None for value in values])
            self.refuse(nested, f"is not a single value. {self.advice}")
        return list(place), np.fromiter(map(place.__getitem__, values), np.intp, len(values))

    @cached_property
    def keys(self) -> list[str]:
        """The category of each distinct cell, or "" if it is missing."""
        keys = map(cells.key_of, self.distinct[0])
        return ["" if key in cells.MISSING else key for key in keys]

    def categories(self) -> Counter[str]:
        """The number of rows in each category."""
        found: Counter[str] = Counter()
        for key, count in zip(self.keys, np.bincount(self.distinct[1]).tolist(), strict=True):
            found[key] += count
        del found[""]
        return found

    def kind(self) -> tuple[str, str]:
        """`guess_kind` for this column."""
        if (kind := self.cells.dtype.kind) != "O":
            empty = kind in "fM" and np.isnan(self.cells).all()
            return "empty" if empty else "date" if kind == "M" else "number", ""
        values, codes = self.distinct
        guess = guess_kind(self.cells[:: len(codes) // _SAMPLE + 1].tolist())
        # A sample of a column with few values can miss them all.
        return guess_kind(values[:_SAMPLE]) if guess[0] == "empty" else guess

    def numbers(self, unit: str = "", usual: str | None = None) -> Array:
        """The cells as numbers, NaN where missing. ``usual`` is the decimal mark, if none shows."""
        if self.cells.dtype.kind in "iu":
            return self.cells
        if self.cells.dtype.kind == "f":
            numbers = self.cells
        else:
            values, codes = self.distinct
            mark = self.table.decimal or usual
            # 50% beside a bare 0.5 could be one value or two; so could 1.500 between semicolons.
            doubt = unit == "%" or (not mark and self.table.sep == ";")
            plain = None if doubt else cells.plain_numbers(values, mark)
            numbers = (self._spelled_numbers(unit, usual) if plain is None else plain)[codes]
        if (infinite := np.isinf(numbers)).any():
            self.refuse(infinite, f"is not a finite number. {self.advice}")
        return numbers

    def _spelled_numbers(self, unit: str, usual: str | None) -> Array:
        def parse(value: Any) -> cells.Readings:
            read = cells.as_number(value)
            fits = read.unit == unit or (not read.unit and unit != "%")
            return read if fits else cells.Readings()

        readings, point, comma = self._read(parse, f"a number in {unit}" if unit else "a number")
        self.decimal = self.table.decimal or cells.decimal_mark(readings) or usual
        unsure = (abs(point) > abs(comma)) | ((abs(point) < abs(comma)) & (self.table.sep == ";"))
        if not self.decimal and unsure.any():
            self.refuse(
                unsure[self.distinct[1]],
                "may have a decimal mark or a mark between thousands. Name the decimal mark "
                "with --decimal (decimal= in read_table).",
            )
        chosen, other = (comma, point) if self.decimal == "," else (point, comma)
        return np.where(np.isnan(chosen), other, chosen)

    def dates(self, day_first: bool | None = None) -> tuple[Array, bool | None]:
        """The cells as days since 1970, NaN where missing; and whether the day came first."""
        if self.cells.dtype.kind == "M":
            return _days(self.cells), None
        values, codes = self.distinct
        if (stamps := cells.iso_dates(values)) is not None:
            return _days(stamps)[codes], None
        readings, by_month, by_day = self._read(cells.as_date, "a date")
        if self.table.day_first is not None:
            day_first = self.table.day_first
        elif day_first is None:
            day_first = cells.second_reading_fits(readings)
        chosen, other = (by_day, by_month) if day_first else (by_month, by_day)
        if day_first is None:
            bad, why = chosen != other, "leaves open whether the day or the month comes first"
        else:
            first = "day" if day_first else "month"
            bad, why = np.isnan(chosen), f"is not a date with the {first} first, as others are"
        if (bad := bad & ~(np.isnan(chosen) & np.isnan(other))).any():
            advice = "Say which with --day-first or --month-first (day_first= in read_table)."
            self.refuse(bad[codes], f"{why}. {advice}")
        return chosen[codes], day_first

    def _read(
        self, parse: Callable[[Any], cells.Readings], what: str
    ) -> tuple[list[cells.Readings], Array, Array]:
        """Both readings of each distinct cell. A cell that has neither must be missing."""
        values, codes = self.distinct
        readings = list(map(parse, values))
        first, second = (np.array([read[side] for read in readings]) for side in (0, 1))
        bad = np.isnan(first) & np.isnan(second)
        bad[bad] = [cells.key_of(values[at]) not in cells.NO_VALUE for at in np.flatnonzero(bad)]
        if bad.any():
            self.refuse(bad[codes], f"is not {what}, as others in its column are. {self.advice}")
        return readings, first, second

    def refuse(self, bad: Array, why: str) -> NoReturn:
        """Raise a ValueError about the first of the ``bad`` rows."""
        row = int(bad.argmax())
        value = _SHORT.repr(cells.text_of(self.cells[row : row + 1].tolist()[0]))
        raise ValueError(f"{self.table.where(row, self.at)}: {value} {why}")


def _days(stamps: Array) -> Array:
    ticks = stamps.astype("datetime64[us]").astype(np.int64)
    return np.where(np.isnat(stamps), np.nan, ticks / cells.MICROSECONDS_A_DAY)
