"""Named columns of cells as they came, from a file or a data frame, before any has a meaning."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Array, check_table_shape, column_names, is_instance, is_sparse, listed
from .cells import fold

MAX_COLUMNS = 200_000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Columns of cells that remember where they came from. `TableEncoder` makes them numeric.

    ``table["name"]`` is a column, and ``table[rows]`` a table of those rows.

    Attributes
    ----------
    names : list of str
        "column 1", "column 2" and so on where ``named`` is False.
    cells : list of ndarray
        Each column as numbers, dates or objects.
    source, unit, places
        Row ``i`` is ``unit`` ("line", "row" or "file") ``places[i]`` of ``source``.
    decimal, day_first
        How to read "1,234" and "01/02/2024", where that is known.
    categorical : frozenset of str
        Columns that their source declares to be categories.
    is_test : ndarray of bool, or None
        The test rows, where the source has a training part and a test part.
    sep, trailing
        The separator of a text file, and how many of them end each row.
    blank_rows, joined_lines : int
        Rows of bare separators that the reader skipped, and lines that continue a quoted cell.
    notes : tuple of str
        What the reader decided.
    """

    names: list[str]
    cells: list[Array]
    places: Array
    named: bool = True
    source: str = "X"
    unit: str = "row"
    decimal: str | None = None
    day_first: bool | None = None
    categorical: frozenset[str] = frozenset()
    is_test: Array | None = None
    sep: str | None = None
    trailing: int = 0
    blank_rows: int = 0
    joined_lines: int = 0
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: list[str], cells: list[Array], first: int = 1, **fields: Any) -> Table:
        """A table whose rows are numbered from ``first``."""
        return cls(names, cells, np.arange(len(cells[0]) if cells else 0) + first, **fields)

    def __post_init__(self) -> None:
        check_width(len(self.names), self.source)
        if len(set(self.names)) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(f"{self.source}: several columns are named {listed(repeated)}.")

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self.places), len(self.names)

    def __len__(self) -> int:
        return len(self.places)

    def __repr__(self) -> str:
        return f"<Table of {len(self)} rows from {self.source}: {listed(self.names)}>"

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.cells[self.position(key)]
        rows = np.atleast_1d(key) if not isinstance(key, slice) else key
        return dataclasses.replace(
            self,
            cells=[column[rows] for column in self.cells],
            places=self.places[rows],
            is_test=None if self.is_test is None else self.is_test[rows],
        )

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for at, name in enumerate(map(fold, self.names)):
            found[name] = None if name in found else at
        return found

    def find(self, name: str) -> int | None:
        """The index of the column with this name, or of the only one that has it in any case."""
        return self._exact[name] if name in self._exact else self._folded.get(fold(name))

    def position(self, column: str | int) -> int:
        """The index of a column given by name, or as a user counts them: from 1."""
        if isinstance(column, str) and (at := self.find(column)) is not None:
            return at
        if str(column).isdecimal() and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        known = f"one of {listed(self.names, 12)}, or " if self.named else ""
        raise ValueError(
            f"{self.source} has no column {column!r}. "
            f"Give {known}a position from 1 to {len(self.names)}."
        )

    def positions(self, columns: Iterable[str | int] | str | int) -> set[int]:
        """`position` of each column. Text that names none may list several, as in "2,age"."""
        found: set[int] = set()
        for column in [columns] if isinstance(columns, str | int) else columns:
            several = isinstance(column, str) and self.find(column) is None
            found.update(map(self.position, str(column).split(",") if several else [column]))
        return found

    def where(self, row: int, column: int) -> str:
        """A cell's place, for a message."""
        name = f"column {self.names[column]!r}" if self.named else self.names[column]
        return f"{self.source}, {self.unit} {self.places[row]}, {name}"


def check_width(width: int, source: str) -> None:
    """Refuse more columns than a table may have."""
    if width > MAX_COLUMNS:
        raise ValueError(f"{source} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")


def numbered(width: int) -> list[str]:
    """Names for columns that have none."""
    return [f"column {at + 1}" for at in range(width)]


def concatenate(blocks: Sequence[Table]) -> Table:
    """One table from the blocks of one source."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    cells = [np.concatenate(parts) for parts in zip(*(b.cells for b in blocks), strict=True)]
    tests = [block.is_test for block in blocks if block.is_test is not None]
    return dataclasses.replace(
        first,
        cells=cells,
        places=np.concatenate([block.places for block in blocks]),
        is_test=np.concatenate(tests) if tests else None,
        blank_rows=sum(block.blank_rows for block in blocks),
        joined_lines=sum(block.joined_lines for block in blocks),
    )


def as_cells(values: Array) -> Array:
    """A column as numbers, dates or objects."""
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    return values if values.dtype.kind in "fiuMO" else values.astype(object)


def array_columns(array: Array) -> list[Array]:
    """The columns of a 2-D array, each contiguous."""
    array = array.view(np.uint8) if array.dtype == np.bool_ else array
    columns = np.empty(array.shape[::-1], array.dtype)
    for start in range(0, len(array), 256):  # Bands that fit in the cache transpose faster.
        columns[:, start : start + 256] = array[start : start + 256].T
    return list(map(as_cells, columns))


def to_table(X: Any) -> Table:
    """A table from a data frame, a mapping of columns, a list of rows or records, or an array."""
    if isinstance(X, Table):
        return X
    if is_sparse(X):
        raise TypeError("TableEncoder takes a table, got a sparse matrix, which needs no encoding.")
    if isinstance(X, list | tuple) and X and all(isinstance(row, dict) for row in X):
        X = {name: [row.get(name) for row in X] for name in {k: 0 for row in X for k in row}}
    elif isinstance(X, np.ndarray) and X.dtype.names:
        X = {name: X[name] for name in X.dtype.names}
    names = list(map(str, X)) if isinstance(X, dict) else column_names(X)
    if isinstance(X, dict):
        series = list(X.values())
    elif is_instance(X, "pandas", "DataFrame"):
        series = [column for _, column in X.items()]
    elif names is not None:
        series = [X[name] for name in names]
    else:
        array = np.asarray(X, None if hasattr(X, "dtype") else object)
        check_table_shape(array.shape)
        series = array_columns(array)
    cells = list(map(_series_cells, series))
    if len(shapes := {column.shape for column in cells}) > 1:
        raise ValueError(f"The columns of X must have one length, got shapes {listed(shapes)}.")
    check_table_shape((*shapes.pop(), len(cells)) if cells else (0, 0))
    kinds = (str(getattr(column, "dtype", "")).lower() for column in series)
    declared = (n for n, k in zip(names or (), kinds, strict=False) if k.startswith("categor"))
    return Table(
        names or numbered(len(cells)),
        cells,
        np.arange(len(cells[0])),
        named=names is not None,
        categorical=frozenset(declared),
    )


def _series_cells(series: Any) -> Array:
    if not hasattr(series, "__array__"):
        plain = isinstance(series, list | tuple)  # A list inside a cell must stay one cell.
        return np.fromiter(series, object, len(series)) if plain else np.array(series, object)
    if is_instance(series, "pandas", "Series") and series.dtype.kind == "M":
        return series.to_numpy("datetime64[us]")  # With a time zone it would be objects.
    return as_cells(np.asarray(series))
