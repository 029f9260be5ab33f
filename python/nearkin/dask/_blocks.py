"""Dask collections as *blocks*, and each block's answer as ordinary Dask arrays again.

Blocks are a 1-D Dask array that has one Python object for each chunk of rows: a table, an index or
an answer. Arrays and frames then share one path, and a frame keeps its names and types.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._arrays import Array, as_table, check_table_shape, column_names, is_sparse

_OBJECTS = np.empty(0, object)


def as_collection(X: Any) -> Any:
    """A table as a Dask array, unless it is a frame, whose names must be kept."""
    if dask.is_dask_collection(X) or column_names(X):
        check_table_shape((1, *X.shape[1:]))  # A Dask frame has yet to count its rows.
        return X
    X = as_table(X)
    return da.from_array(X.tocsr() if is_sparse(X) else X, ("auto", -1), asarray=False)


def as_blocks(X: Any) -> da.Array:
    """A Dask array, frame or series as blocks of whole rows. Any other frame is one block."""
    if not dask.is_dask_collection(X):
        return da.from_delayed(dask.delayed(X, traverse=False), X.shape[:1], meta=_OBJECTS)
    if not isinstance(X, da.Array):
        return X.map_partitions(_whole, meta=_OBJECTS, enforce_metadata=False)
    if X.ndim == 2 and X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    return da.blockwise(_whole, "r", X, "rc"[: X.ndim], meta=_OBJECTS)


def _whole(block: Any) -> Any:
    return block[0] if isinstance(block, list) else block


def each_block(
    function: Callable[..., Any], blocks: da.Array, *args: Any, chunks: Any = None
) -> da.Array:
    """The blocks ``function(block, *args)``, where other blocks among ``args`` are paired up."""
    # Under a name that it has seen, Dask would reuse an earlier fit's shards of a changed file.
    name = f"{getattr(function, 'func', function).__name__}-{uuid.uuid4().hex}"
    return da.map_blocks(
        _call, function, blocks, *args, chunks=chunks or blocks.chunks, meta=_OBJECTS, name=name
    )


def _call(function: Callable[..., Any], *args: Any, block_id: tuple[int] = (0,)) -> Any:
    with in_chunk(block_id[0]):
        return function(*args)


@contextmanager
def in_chunk(number: int) -> Iterator[None]:
    """Add the chunk to an error, whose row numbers count from that chunk's start."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In chunk {number}, counting rows from its start: {error}") from error


def gathered(blocks: da.Array) -> list[Any]:
    """Compute the blocks, and bring them here."""
    return list(dask.compute(*blocks.to_delayed(optimize_graph=False)))


def as_arrays(answers: da.Array, blank: Any, part: int | None = None) -> Any:
    """Dask arrays of the answers, in the form of ``blank``, the answer to no queries."""
    if isinstance(blank, list | tuple):
        return type(blank)(as_arrays(answers, one, at) for at, one in enumerate(blank))
    chunks = (*answers.chunks, *((size,) for size in blank.shape[1:]))
    new_axis = list(range(1, blank.ndim))
    return answers.map_blocks(
        _as_array, part, blank.dtype, chunks=chunks, new_axis=new_axis, meta=blank
    )


def _as_array(answer: Any, part: int | None, dtype: np.dtype[Any]) -> Array:
    return np.asarray(answer if part is None else answer[part], dtype)


def no_neighbours(k: int, return_distance: bool = True) -> Any:
    """What ``kneighbors`` gives for no queries."""
    distances, rows = np.empty((0, k)), np.empty((0, k), np.int64)
    return (distances, rows) if return_distance else rows
