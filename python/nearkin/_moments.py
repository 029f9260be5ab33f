"""Means, variances and ranges of columns. They ignore NaN, and lose no digits to an offset."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._arrays import Array

# Numbers handled at once: few enough to stay in the cache, enough to hide NumPy's cost per call.
_BLOCK_CELLS = 1 << 16
# Tables narrower than this are summed column by column, since short rows make slow NumPy loops.
_NARROW = 32
# A guess at the mean whose squared error is this many variances costs two digits of sixteen.
_FAR_OFF = 100
# Below this, a float64 variance has lost digits.
_LEAST_VARIANCE = 1e-300


def row_blocks(table: Array) -> Iterator[slice]:
    """Runs of rows that fit in the cache."""
    step = max(_BLOCK_CELLS // table.shape[1], 8)
    return (slice(start, start + step) for start in range(0, len(table), step))


def _dense_sums(table: Array, weights: Array | None, centre: Array) -> Array:
    """Each column's weighted sums of 1, of x - centre and of its square."""
    sums = np.zeros((3, table.shape[1]))
    for rows in row_blocks(table):
        # The layout depends on the shape alone, so frames and arrays round alike.
        block = np.array(table[rows], np.float64, order="F" if table.shape[1] < _NARROW else "C")
        block -= centre
        count = len(block) if weights is None else weights[rows].sum()
        weighted = block if weights is None else block * weights[rows, None]
        total = weighted.sum(axis=0)
        if np.isnan(total).any():
            missing = np.isnan(table[rows])
            block[missing] = weighted[missing] = 0
            count = (~missing if weights is None else ~missing * weights[rows, None]).sum(axis=0)
            total = weighted.sum(axis=0)
        sums[0] += count
        sums[1] += total
        sums[2] += np.einsum("ij,ij->j", weighted, block)
    return sums


def _sparse_sums(table: Any, weights: Array | None, centre: Array) -> Array:
    """The same for a CSR matrix, in which the cells that are not stored are zeros."""
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    weights = np.ones(table.shape[0]) if weights is None else weights
    cells = table.T  # Shares the table's pattern, and holds each kind of term in turn.

    def summed(terms: Array) -> Array:
        cells.data = terms.astype(np.float64, copy=False)
        return cells @ weights

    values, count = table.data.astype(np.float64), np.full(table.shape[1], weights.sum())
    zeros: Any = 0
    if centre.any():
        values -= centre.take(table.indices)
        # Summed in the order of the stored cells, so that a full column has exactly no zeros.
        zeros = weights.cumsum()[-1] - summed(np.ones(len(values)))
    if (missing := np.isnan(table.data)).any():
        count -= summed(missing)
        values[missing] = 0
    total = summed(values) - zeros * centre
    values *= values
    return np.array([count, total, summed(values) + zeros * centre * centre])


def moments(table: Any, weights: Array | None) -> tuple[Array, Array, Array]:
    """Each column's count, mean and variance. The variance is not finite if float64 lost it."""
    dense = isinstance(table, np.ndarray)
    mean = np.nan_to_num(table[0].astype(np.float64)) if dense else np.zeros(table.shape[1])
    # One pass from a guess at the mean does, unless the guess was far off.
    for _ in range(2):
        count, total, squares = (_dense_sums if dense else _sparse_sums)(table, weights, mean)
        shift = total / count
        mean, variance = mean + shift, np.maximum(squares / count - shift**2, 0)
        if (shift**2 <= _FAR_OFF * variance).all():
            break
    if dense and table.dtype == np.float64 and (tiny := variance < _LEAST_VARIANCE).any():
        low, high = extremes(table[:, tiny])
        variance[tiny] = np.where(low < high, np.nan, 0)
    return count, mean, variance


def extremes(table: Array) -> tuple[Array, Array]:
    """Each column's least and greatest number."""
    fold = _BLOCK_CELLS // 16 // table.shape[1]
    if table.flags.c_contiguous and table.size > _BLOCK_CELLS and fold > 1:
        # Many short rows are first read as fewer long ones.
        whole = len(table) // fold * fold
        long_rows = table[:whole].reshape(whole // fold, -1)
        ends = [
            end.reshape(fold, -1) for end in (np.fmin.reduce(long_rows), np.fmax.reduce(long_rows))
        ]
        table = np.vstack([*ends, table[whole:]])
    return np.fmin.reduce(table), np.fmax.reduce(table)


def pooled(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Array, Array, Array]:
    """The count, mean and variance of two batches together."""
    (n1, mean1, var1), (n2, mean2, var2) = first, second
    share, gap = n2 / (n1 + n2), mean2 - mean1
    mean, variance = mean1 + share * gap, (1 - share) * (var1 + share * gap**2) + share * var2
    empty = [np.broadcast_to(n1 == 0, gap.shape), n2 == 0]
    return n1 + n2, np.select(empty, [mean2, mean1], mean), np.select(empty, [var2, var1], variance)
