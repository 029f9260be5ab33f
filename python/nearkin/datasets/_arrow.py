"""Arrow's columns as a table's cells. Its own ``to_numpy`` would spend a second on pandas."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arrays import Array
from ..encoding.table import as_cells
from ._options import optional


def arrow_cells(column: Any, verbatim: bool = False) -> Array:
    """Numbers with NaN, dates with NaT, or else text with "" for a null."""
    arrow = optional("pyarrow")
    kind, types = column.type, arrow.types
    if types.is_null(kind):
        return np.full(len(column), "", object)
    if types.is_dictionary(kind):
        return arrow_cells(column.dictionary_decode(), verbatim)
    if verbatim and types.is_primitive(kind):
        return arrow_cells(column.cast("string"))
    if types.is_timestamp(kind) or types.is_date(kind):
        stamps = column.cast(arrow.timestamp("us", getattr(kind, "tz", None)), safe=False)
        return _fixed_width(stamps, "datetime64[us]", np.datetime64("NaT"))
    if types.is_duration(kind):
        return as_cells(_fixed_width(column, f"m8[{kind.unit}]", np.timedelta64("NaT")))
    if types.is_integer(kind) or types.is_floating(kind):
        letter = "f" if types.is_floating(kind) else str(kind)[0]
        return _fixed_width(column, f"{letter}{kind.bit_width // 8}", np.nan)
    values = column.to_pylist()
    if column.null_count:
        values = ["" if value is None else value for value in values]
    return np.fromiter(values, object, len(values))


def _fixed_width(column: Any, dtype: str, missing: Any) -> Array:
    valid, data = column.buffers()
    rows = slice(column.offset, column.offset + len(column))
    values = np.frombuffer(data, dtype, rows.stop)[rows]
    if not column.null_count:
        return values
    known = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")[rows]
    return np.where(known, values, missing)
