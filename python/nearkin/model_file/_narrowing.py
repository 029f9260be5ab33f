"""Store numbers in fewer bytes, losing nothing."""

from __future__ import annotations

import numpy as np

from .._arrays import Array

_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.int32, np.float32)
_PROBE = 1024  # Values or rows tried first, so that most failures cost nothing.
_BAND = 1 << 16  # Values handled at once: few enough to stay in the cache.


def _same_bits(a: Array, b: Array) -> bool:
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


def narrowest(array: Array) -> Array:
    """The array in the smallest type from which it comes back bit for bit."""
    if array.dtype.kind not in "iuf" or array.size < 64:
        return array
    flat = array.reshape(-1)
    bands = [slice(_PROBE), *(slice(at, at + _BAND) for at in range(_PROBE, len(flat), _BAND))]
    with np.errstate(all="ignore"):
        for dtype in (dtype for dtype in _TYPES if np.dtype(dtype).itemsize < array.itemsize):
            narrow = np.empty(len(flat), dtype)
            for band in bands:
                narrow[band] = flat[band]
                if not _same_bits(narrow[band].astype(array.dtype), flat[band]):
                    break
            else:
                return narrow.reshape(array.shape)
    return array


def to_palette(table: Array) -> tuple[Array, Array, Array] | None:
    """Floats as codes, each column's distinct values in turn, and how many each column has.

    Scaling turns whole numbers, such as pixels, into fractions that need eight bytes, but there
    are no more of them than before. None where this would save little.
    """
    if table.ndim != 2 or table.dtype.kind != "f" or table.size < _PROBE:
        return None
    bits = table.view(f"u{table.itemsize}")  # So that -0.0 and NaN come back as they were.
    codes, palettes = np.empty(table.shape[::-1], np.uint16), []
    room = len(table)  # For distinct values: half of the cells so far, and one column's grace.
    for at in range(table.shape[1]):
        column = bits[:, at].copy()
        values = np.sort(column)  # np.unique would hash them, which is slower.
        palettes.append(values := values[np.append(True, values[1:] != values[:-1])])
        room += len(table) // 2 - len(values)
        if len(values) > 1 << 16 or room < 0:
            return None
        codes[at] = np.searchsorted(values, column)
    if room < len(table):
        return None
    return codes.T, np.concatenate(palettes).view(table.dtype), np.array(list(map(len, palettes)))


def from_palette(codes: Array, values: Array, sizes: Array) -> Array:
    """The table that `to_palette` took."""
    if codes.dtype.kind != "u" or (codes.max(axis=0) >= sizes).any():
        raise ValueError("a code is outside its palette")
    starts = np.cumsum(sizes, dtype=np.intp) - sizes
    table, step = np.empty(codes.shape, values.dtype), _BAND // codes.shape[1] + 1
    for at in range(0, len(codes), step):
        table[at : at + step] = values.take(codes[at : at + step] + starts)
    return table
