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

    Scaling turns whole numbers, such as pixels, into fractions that need eight bytes. But they are
    still evenly spaced, so rounding to a grid numbers them without sorting. None if that fails.
    """
    if table.ndim != 2 or table.dtype.kind != "f" or table.size < _PROBE:
        return None
    probe = np.sort(table[: 8 * _PROBE, :: table.shape[1] // 16 + 1], axis=0)
    distinct = np.count_nonzero(probe[1:] != probe[:-1], axis=0) + 1
    if distinct.mean() > len(probe) / 3:
        return None
    low, high = table.min(axis=0).astype(np.float64), table.max(axis=0)
    with np.errstate(all="ignore"):
        span = np.where(high > low, high - low, 1)
        if not np.isfinite([low, span, (1 << 16) / span]).all():
            return None
    for dtype in (np.uint8, np.uint16):
        levels = np.iinfo(dtype).max + 1
        fits = levels * table.shape[1] <= max(table.size, 1 << 22)  # Bounds the grid's memory.
        if fits and (parts := _on_grid(table, low, (levels - 1) / span, dtype)):
            return parts if sum(part.nbytes for part in parts) < table.nbytes else None
    return None


def _on_grid(
    table: Array, low: Array, scale: Array, dtype: type[np.unsignedinteger]
) -> tuple[Array, Array, Array] | None:
    width, levels = table.shape[1], np.iinfo(dtype).max + 1
    starts, step = np.arange(width) * levels, _BAND // width + 1
    grid = np.full(width * levels, np.nan, table.dtype)
    codes = np.empty(table.shape, dtype)
    bands = [slice(at, at + step) for at in range(0, len(table), step)]
    for band in bands:
        codes[band] = (table[band] - low) * scale + 0.5
        grid[codes[band] + starts] = table[band]
    used = ~np.isnan(grid).reshape(width, levels)
    ranks = (np.cumsum(used, axis=1) - 1).astype(dtype).ravel()
    for band in bands:
        cells = codes[band] + starts
        if not _same_bits(grid.take(cells), table[band]):
            return None
        codes[band] = ranks.take(cells)
    return codes, grid[used.ravel()], used.sum(axis=1)


def from_palette(codes: Array, values: Array, sizes: Array) -> Array:
    """The table that `to_palette` took."""
    if codes.dtype.kind != "u" or (codes.max(axis=0) >= sizes).any():
        raise ValueError("a code is outside its palette")
    starts = np.cumsum(sizes, dtype=np.intp) - sizes
    table, step = np.empty(codes.shape, values.dtype), _BAND // codes.shape[1] + 1
    for at in range(0, len(codes), step):
        table[at : at + step] = values.take(codes[at : at + step] + starts)
    return table
