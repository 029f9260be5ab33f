"""Columns as CSV text that a spreadsheet shows and never runs."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from .._arrays import Array
from ..encoding.cells import text_of

# A signed number, or a sign alone, is no formula.
_SIGNS = r"[-+=@\uff0b\uff0d\uff1d\uff20]"
_FORMULA = re.compile(rf"(?![-+]((\d+\.?|\.\d)\d{{0,20}}([eE][-+]?\d+)?)?\Z){_SIGNS}")
_QUOTED = ('"', ",", ";", "\t", "\r", "\n")


def _cell(text: str) -> str:
    text = f"'{text}" if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if any(map(text.__contains__, _QUOTED)) else text


def cells(values: Array) -> list[str]:
    """A column's values as cells. A float reads back exactly."""
    if values.dtype.kind in "iuf":
        distinct, codes = np.unique(values, return_inverse=True)
        texts = ["" if v != v else repr(v).removesuffix(".0") for v in distinct.tolist()]
        return np.array(texts, object)[codes].tolist()
    try:
        texts = list(map(str.strip, values.tolist()))
    except TypeError:
        texts = list(map(text_of, values))
    joined = "\0" + "\0".join(texts)
    if not (any(map(joined.__contains__, _QUOTED)) or re.search(f"\0{_SIGNS}", joined)):
        return texts
    safe = {text: _cell(text) for text in set(texts)}
    return list(map(safe.__getitem__, texts))


def header(names: Sequence[str]) -> str:
    """The line of names."""
    return ",".join(cells(np.array(names, object))) + "\n"


def lines(columns: Sequence[Array]) -> str:
    """A line for each row."""
    stride = 2 * len(columns)
    parts = ([","] * (stride - 1) + ["\n"]) * len(columns[0])  # One join is faster than one a row.
    for at, column in enumerate(columns):
        parts[2 * at :: stride] = cells(column)
    return "".join(parts)
