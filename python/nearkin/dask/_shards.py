"""What runs on the workers for a sharded model: index a chunk, search it, and merge the finds.

A *candidate* is a record of a key (the distance before its root), a row number in the whole
training set, and that row's target. Each query's candidates are sorted by (key, row), and shards
are merged in the order of their rows, so a tie between keys always goes to the earlier place.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._arrays import Array, Columns, as_table, is_sparse
from ..neighbors._distances import Metric
from ..neighbors._model import Layout, build_searcher
from ..neighbors._searchers import Native, Neighbours
from ..neighbors._targets import Targets
from ._blocks import in_chunk


class Recipe(NamedTuple):
    """How every shard is built. ``first`` is the whole set's first row, if the metric needs it."""

    metric: Metric
    layout: Layout
    n_jobs: int | None
    first: Array


class Shard:
    """One chunk of the training rows, indexed, with its targets."""

    def __init__(self, table: Any, targets: Targets | None, recipe: Recipe) -> None:
        self.searcher, self.targets, self.recipe = build_searcher(table, *recipe), targets, recipe

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.searcher.rows(), self.targets, self.recipe)

    def __sizeof__(self) -> int:
        # By this Dask knows to bring the queries to the shard.
        searcher = self.searcher
        return (
            searcher.index.nbytes if isinstance(searcher, Native) else searcher.rows().data.nbytes
        )

    def keys(self, queries: Any, k: int, n_jobs: int | None) -> Neighbours:
        """Up to k neighbours, with their keys for distances."""
        searcher, k = self.searcher, min(k, self.searcher.n_rows)
        if isinstance(searcher, Native):
            return searcher.nearest(queries, k, n_jobs, None, root=False)
        return searcher.nearest(queries, k, n_jobs, None)


def first_row(block: Any) -> Any:
    """A table of the block's first row, or None if it has none."""
    return np.array(as_table(block)[:1]) if block.shape[0] and not is_sparse(block) else None


def build(block: Any, y: Any, local: Any, recipe: Recipe) -> Shard | None:
    """The shard of a block, or None if it is empty. ``local`` is an unfitted estimator."""
    if not block.shape[0] and (y is None or not len(y)):
        return None
    targets = local._read_targets(y, block.shape[0])
    shard = Shard(local._searchable(as_table(block)), targets, recipe)
    shard.searcher.plan(recipe.n_jobs)  # Built now, so that Dask learns its true size.
    return shard


def summary(shard: Shard | None) -> tuple[int, Targets | None]:
    """The number of rows, and the targets' classes and counts without the targets themselves."""
    if shard is None:
        return 0, None
    return shard.searcher.n_rows, shard.targets and shard.targets.holding(shard.targets.values[:0])


def rows_of(shard: Shard | None) -> Any:
    """The training rows as queries."""
    return shard and shard.searcher.rows()


def read(block: Any, local: Any, columns: Columns) -> Any:
    """The block as queries, or None if it is empty."""
    return local._searchable(columns.read(block, type(local).__name__)) if block.shape[0] else None


def candidate_type(header: Targets | None) -> np.dtype[Any]:
    """The record of a candidate. ``header`` describes the targets, if they are to travel along."""
    target = [("target", header.values.dtype, header.values.shape[1:])] if header else []
    return np.dtype([("key", np.float64), ("row", np.int64), *target])


def search(
    queries: Any,
    chunk: Array,
    shard: Shard | None,
    start: Array,
    k: int,
    header: Targets | None,
    n_jobs: int | None,
) -> Array:
    """The (queries, up to k) candidates of the shard whose first row is ``start``."""
    if queries is None or shard is None:
        return np.empty((0 if queries is None else queries.shape[0], 0), candidate_type(header))
    with in_chunk(chunk[0]):
        keys, rows, _ = shard.keys(queries, k, n_jobs)
    found = np.empty(keys.shape, candidate_type(header))
    found["key"], found["row"] = keys, rows + start[0]
    if header and shard.targets:
        own = shard.targets.holding(shard.targets.values[rows.ravel()])
        # The shard numbers only its own classes, and the header those of all.
        found["target"] = header.extended(own).values.reshape(found["target"].shape)
    return found


def merge(candidates: Array, k: int, n_jobs: int | None, **_: Any) -> Array:
    """The best k of several shards' candidates, which lie side by side."""
    if not candidates.size:
        return candidates
    keys = np.ascontiguousarray(candidates["key"])
    places = _core.smallest(keys, min(k, keys.shape[1]), n_jobs=n_jobs)[1]
    return np.take_along_axis(candidates, places, axis=1)


def without_own(candidates: Array, start: Array) -> Array:
    """For queries that are the training rows from ``start`` on, one candidate fewer for each."""
    if not candidates.size:
        return candidates
    drop = candidates["row"] == start[0] + np.arange(len(candidates))[:, None]
    drop[:, -1] |= ~drop.any(axis=1)  # Enough earlier twins crowd a row itself out.
    return candidates[~drop].reshape(len(candidates), -1)


def _distances(candidates: Array, recipe: Recipe) -> Array:
    keys = np.ascontiguousarray(candidates["key"])
    native = isinstance(recipe.metric.name, str)
    return recipe.metric.distance(recipe.first).root(keys) if native else keys


def neighbours(candidates: Array, recipe: Recipe, blank: Any) -> Any:
    """The answer of ``kneighbors``, in the form of ``blank``."""
    if not len(candidates):
        return blank
    found = Neighbours(_distances(candidates, recipe), candidates["row"].copy())
    found.refuse_lost()
    return found[:2] if isinstance(blank, tuple) else found.rows


def vote(candidates: Array, recipe: Recipe, local: Any, header: Targets, kind: str) -> Any:
    """What the ``local`` estimator predicts, as though the candidates were its training rows."""
    if not len(candidates):
        return local._empty_answer(header, kind)
    targets = header.holding(candidates["target"].reshape(candidates.size, -1).copy())
    places = np.arange(candidates.size, dtype=np.int64).reshape(candidates.shape)
    found = Neighbours(_distances(candidates, recipe), places)
    return local._finish(targets, kind, local._count(targets, kind, found))
