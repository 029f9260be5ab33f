"""Columns as CSV text that a spreadsheet shows and never runs."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from .._arrays import Array
from ..encoding.cells import text_of

# A signed number, or a sign alone, is no formula.
_FORMULA = re.compile(r"(?![-+](\d*\.?\d+([eE][-+]?\d+)?)?\Z)(\s*[-+=@\uff0b\uff0d\uff1d\uff20])")
_QUOTED = re.compile(r'[",;\t\r\n]')
_SUSPECT = re.compile(r'[",;\t\r\n]|\0[\s\-+=@\uff0b\uff0d\uff1d\uff20]')


def _cell(text: str) -> str:
    text = f"'{text}" if _FORMULA.match(text) or text.startswith(("\t", "\r")) else text
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text


def cells(values: Array) -> list[str]:
    """A column's values as cells. A float reads back exactly."""
    if values.dtype.kind in "iuf":
        distinct, codes = np.unique(values, return_inverse=True)
        texts = ["" if v != v else repr(v).removesuffix(".0") for v in distinct.tolist()]
        return np.array(texts, object)[codes].tolist()
    texts = values.tolist()
    try:
        joined = "\0" + "\0".join(texts)
    except TypeError:
        return cells(np.array(list(map(text_of, values)), object))
    if not _SUSPECT.search(joined):
        return texts
    safe = {text: _cell(text) for text in set(texts)}
    return list(map(safe.__getitem__, texts))


def header(names: Sequence[str]) -> str:
    """The line of names."""
    return ",".join(map(_cell, names)) + "\n"


def lines(columns: Sequence[Array]) -> str:
    """A line for each row."""
    texts = list(map(cells, columns))
    rows = texts[0] if len(texts) == 1 else map(",".join, zip(*texts, strict=True))
    return "\n".join(rows) + "\n"
