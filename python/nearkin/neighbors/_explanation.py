"""The result of ``explain``."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array
from .._base import check_choice

# How much printing shows; `to_frame` has everything.
_QUERIES_SHOWN, _NEIGHBOURS_SHOWN = 10, 20


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The neighbours behind some predictions. Print it, pick a query from it, or call `to_frame`.

    Attributes
    ----------
    query, query_index, prediction : arrays with an entry for each query
        Its position, its pandas index, and what ``predict`` returns for it.
    row, row_index, target, distance, share : arrays with an entry for each neighbour
        Its training row number, pandas index, target, distance and share of the vote. An index
        is None where there was none. Several outputs give ``target`` and ``share`` a column each.
    offsets : array
        Query ``i`` has the neighbours ``offsets[i]:offsets[i + 1]``, nearest first.
    """

    query: Array
    query_index: Array | None
    prediction: Array
    offsets: Array
    row: Array
    row_index: Array | None
    target: Array
    distance: Array
    share: Array

    def __len__(self) -> int:
        return len(self.query)

    def __getitem__(self, position: int) -> Explanation:
        at = range(len(self))[operator.index(position)]
        edges = self.offsets[at : at + 2]
        parts: dict[str, Any] = {"offsets": edges - edges[0]}
        for name, values in vars(self).items():
            part = slice(at, at + 1) if name.startswith(("query", "prediction")) else slice(*edges)
            parts.setdefault(name, None if values is None else values[part])
        return Explanation(**parts)

    def _columns(self, *names: str) -> dict[str, Array]:
        columns = {}
        for name in names:
            values = getattr(self, name)
            if values is not None and values.ndim == 1:
                columns[name] = values
            elif values is not None:
                columns.update({f"{name}_{at}": column for at, column in enumerate(values.T)})
        return columns

    def _neighbour_columns(self) -> dict[str, Array]:
        return self._columns("row", "row_index", "target", "distance", "share")

    def to_frame(self, library: str = "pandas") -> Any:
        """A "pandas" or "polars" data frame with a line for each neighbour of each query."""
        check_choice("library", library, ("pandas", "polars"))
        counts = np.diff(self.offsets)
        of_query = self._columns("query", "query_index", "prediction")
        columns = {name: np.repeat(values, counts) for name, values in of_query.items()}
        columns |= self._neighbour_columns()
        if library == "polars":
            import polars

            plain = {name: v.tolist() if v.dtype == object else v for name, v in columns.items()}
            return polars.DataFrame(plain, strict=False)
        import pandas

        return pandas.DataFrame(columns)

    def __repr__(self) -> str:
        blocks = [self[at]._table() for at in range(min(len(self), _QUERIES_SHOWN))]
        if len(self) > _QUERIES_SHOWN:
            blocks.append(f"... and {len(self) - _QUERIES_SHOWN} more queries")
        return "\n\n".join(blocks)

    def _table(self) -> str:
        """The first query as text."""
        name = self.query if self.query_index is None else self.query_index
        title = f"Query {_text(name[0])}: {', '.join(map(_text, np.ravel(self.prediction[:1])))}"
        if not len(self.row):
            return f"{title}\n  no neighbours"
        columns = []
        for heading, values in self._neighbour_columns().items():
            show = "{:.1%}".format if heading.startswith("share") else _text
            cells = [heading, *map(show, values[:_NEIGHBOURS_SHOWN])]
            width = max(map(len, cells)) + 2
            columns.append([cell.rjust(width) for cell in cells])
        lines = [title, *map("".join, zip(*columns, strict=True))]
        if len(self.row) > _NEIGHBOURS_SHOWN:
            lines.append(f"  ... and {len(self.row) - _NEIGHBOURS_SHOWN} more neighbours")
        return "\n".join(lines)


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        # A whole number may be a label or an id, so it keeps every digit.
        return f"{value:.16g}" if float(value).is_integer() else f"{value:.6g}"
    text = str(value)
    return text if text.isprintable() else repr(text)  # Control codes must not reach a terminal.
