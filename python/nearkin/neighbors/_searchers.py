"""Three sources of neighbours: the core's index, a Python function, and precomputed distances.

Each takes a table (a 2-D array or a CSR matrix) or None, for the training rows leaving themselves
out, and ranks by (distance, row number).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._arrays import Array, for_core, from_core, is_sparse, listed, refuse_cells
from .._progress import Report
from ._distances import Metric

# Numbers held at once by work done in pieces: more means fewer calls, and more memory.
PIECE_CELLS = 1 << 21
# The same for a metric written in Python, where a piece is also the step of a progress bar.
_PIECE_CALLS = 1 << 16


class Neighbours(NamedTuple):
    """Nearest first: (queries, k) arrays, or flat ones with each query's offset into them."""

    distances: Array
    rows: Array
    offsets: Array | None = None

    def flat(self) -> tuple[Array, Array, Array]:
        """The flat form, whichever this is."""
        if self.offsets is not None:
            return self.distances, self.rows, self.offsets
        offsets = np.arange(0, self.rows.size + 1, self.rows.shape[1])
        return self.distances.ravel(), self.rows.ravel(), offsets

    def per_neighbour(self, per_query: Array) -> Array:
        """Each query's value, repeated for each of its neighbours."""
        return np.repeat(per_query, np.diff(self.flat()[2]), axis=0)

    def where(self, keep: Array) -> Neighbours:
        """Those that a flat mask picks."""
        distances, rows, offsets = self.flat()
        kept = np.flatnonzero(keep)
        return Neighbours(distances[kept], rows[kept], np.searchsorted(kept, offsets))

    def refuse_lost(self) -> None:
        """Refuse a query whose k neighbours are all at NaN, as they can be under nan_euclidean."""
        if (lost := np.flatnonzero(np.isnan(self.distances[:, 0]))).size:
            raise ValueError(f"Query {listed(lost)} shares no column with any training row.")

    def without_own(self, first: int = 0) -> Neighbours:
        """For queries that are the training rows from ``first`` on, all but each one's own."""
        _, rows, offsets = self.flat()
        return self.where(rows != self.per_neighbour(np.arange(first, first + len(offsets) - 1)))


def _joined(pieces: Iterable[Neighbours]) -> Neighbours:
    parts = list(pieces)
    if len(parts) == 1:
        return parts[0]
    distances, rows, offsets = zip(*parts, strict=True)
    edges = None if offsets[0] is None else np.concatenate([[0], *map(np.diff, offsets)]).cumsum()
    return Neighbours(np.concatenate(distances), np.concatenate(rows), edges)


def _pieces(n_queries: int, step: int, report: Report) -> Iterator[slice]:
    for start in range(0, n_queries, max(step, 1)):
        part = slice(start, min(start + max(step, 1), n_queries))
        yield part
        if report:
            report(part.stop)


def _radii_of(radii: Array, part: slice) -> Array:
    return radii if len(radii) == 1 else radii[part]


class Searcher(ABC):
    """Training rows that can be searched. It never changes."""

    metric: Metric
    n_rows: int
    # The core's index, if it takes dense queries and finds neighbours for every one.
    direct: _core.Index | None = None

    @abstractmethod
    def plan(self, n_jobs: int | None) -> str:
        """The way of searching."""

    @abstractmethod
    def rows(self) -> Any:
        """The training rows, as a table."""

    @abstractmethod
    def appended(self, table: Any, n_jobs: int | None) -> Searcher:
        """A searcher with more rows."""

    @abstractmethod
    def nearest(self, queries: Any, k: int, n_jobs: int | None, report: Report) -> Neighbours:
        """The k nearest rows to each query."""

    @abstractmethod
    def within(self, queries: Any, radii: Array, n_jobs: int | None, report: Report) -> Neighbours:
        """The rows within one radius, or each query's own."""

    def check(self, table: Any) -> None:
        """Refuse values that cannot be measured, giving their place in this table."""
        if self.metric.name == "nan_euclidean":
            refuse_cells(table, np.isinf, "X must not be infinite")
        else:
            refuse_cells(table, lambda values: ~np.isfinite(values), "X must be finite")


class Native(Searcher):
    """The core's index. Tables of the other kind, dense or sparse, are converted piece by piece."""

    def __init__(self, index: _core.Index, metric: Metric, sparse: bool) -> None:
        self.index, self.metric, self.sparse, self.n_rows = index, metric, sparse, index.n_rows
        self.direct = None if sparse or metric.name == "nan_euclidean" else index

    def plan(self, n_jobs: int | None) -> str:
        return self.index.plan(n_jobs=n_jobs)

    def rows(self) -> Any:
        return from_core(self.index.rows())

    def takes(self, table: Any) -> bool:
        """Whether the table is of the index's own kind."""
        return table is None or isinstance(table, np.ndarray) != self.sparse

    def prepared(self, table: Any) -> Any:
        """The table as the index takes it."""
        if not self.takes(table):
            table = _like(table, self.sparse)
        return None if table is None else for_core(table)

    def appended(self, table: Any, n_jobs: int | None) -> Native:
        index = self.index.appended(self.prepared(table), n_jobs=n_jobs)
        return Native(index, self.metric, self.sparse)

    def _parts(self, queries: Any, report: Report) -> Iterator[slice]:
        return _pieces(queries.shape[0], PIECE_CELLS // queries.shape[1], report)

    def nearest(
        self, queries: Any, k: int, n_jobs: int | None, report: Report, root: bool = True
    ) -> Neighbours:
        if self.takes(queries):
            rows = self.prepared(queries)
            found = self.index.nearest(rows, k, root=root, n_jobs=n_jobs, progress=report)
            return Neighbours(*found)
        return _joined(
            self.nearest(_like(queries[part], self.sparse), k, n_jobs, None, root)
            for part in self._parts(queries, report)
        )

    def within(self, queries: Any, radii: Array, n_jobs: int | None, report: Report) -> Neighbours:
        if self.takes(queries):
            rows = self.prepared(queries)
            return Neighbours(*self.index.within(rows, radii, n_jobs=n_jobs, progress=report))
        return _joined(
            self.within(_like(queries[part], self.sparse), _radii_of(radii, part), n_jobs, None)
            for part in self._parts(queries, report)
        )


def _like(table: Any, sparse: bool) -> Any:
    if is_sparse(table) == sparse:
        return table
    if not sparse:
        return table.toarray()
    from scipy.sparse import csr_matrix

    return csr_matrix(for_core(table))


class _ByMatrix(Searcher):
    """Picks neighbours from blocks of the queries-by-rows matrix of distances."""

    cells = PIECE_CELLS

    def __init__(self, table: Any, metric: Metric) -> None:
        self.metric, self.n_rows = metric, table.shape[0]
        self.table = table.copy()
        self.check(self.table)

    def rows(self) -> Any:
        return self.table

    @abstractmethod
    def measure(self, queries: Any) -> Array:
        """The float64, C-ordered distances from a few queries to every row."""

    def _blocks(self, queries: Any, report: Report) -> Iterator[tuple[slice, Array]]:
        table = self.table if queries is None else queries
        for part in _pieces(table.shape[0], self.cells // self.n_rows, report):
            self.check(table[part])
            block = self.measure(table[part])
            if queries is None:
                block = block.copy()
                np.fill_diagonal(block[:, part], np.nan)  # NaN ranks last, and is in no radius.
            yield part, block

    def nearest(self, queries: Any, k: int, n_jobs: int | None, report: Report) -> Neighbours:
        blocks = self._blocks(queries, report)
        return _joined(Neighbours(*_core.smallest(b, k, n_jobs=n_jobs)) for _, b in blocks)

    def within(self, queries: Any, radii: Array, n_jobs: int | None, report: Report) -> Neighbours:
        def inside(part: slice, block: Array) -> Neighbours:
            cells = np.flatnonzero(block <= _radii_of(radii, part)[:, None])
            offsets = np.searchsorted(cells, np.arange(len(block) + 1) * self.n_rows)
            return _ranked(block.take(cells), cells % self.n_rows, offsets)

        return _joined(inside(*piece) for piece in self._blocks(queries, report))


def _ranked(distances: Array, rows: Array, offsets: Array) -> Neighbours:
    """Sort, in place, the neighbours of each query that has them out of order."""
    farther, same = distances[:-1] > distances[1:], distances[:-1] == distances[1:]
    steps_back = np.flatnonzero(farther | (same & (rows[:-1] > rows[1:]))) + 1
    queries = np.searchsorted(offsets, steps_back, "right") - 1
    queries = np.unique(queries[offsets[queries] != steps_back])
    counts = offsets[queries + 1] - offsets[queries]
    # Queries with equally many neighbours form a matrix, which the core sorts line by line.
    for count in np.unique(counts).tolist():
        at = offsets[queries[counts == count], None] + np.arange(count)
        distances[at], rows[at] = _core.smallest(distances[at], count, rows=rows[at])
    return Neighbours(distances, rows, offsets)


class Custom(_ByMatrix):
    """A metric written in Python: a function of two rows, or an object with ``pairwise``."""

    cells = _PIECE_CALLS

    def __init__(self, table: Any, metric: Metric) -> None:
        super().__init__(table.astype(np.float64, copy=False), metric)
        if not is_sparse(self.table):
            self.table.flags.writeable = False  # The user's function sees these very rows.

    def plan(self, n_jobs: int | None) -> str:
        return "scan (Python metric)"

    def appended(self, table: Any, n_jobs: int | None) -> Custom:
        self.check(table)
        if not is_sparse(self.table):
            return Custom(np.vstack([self.table, _like(table, False)]), self.metric)
        from scipy.sparse import vstack

        return Custom(vstack([self.table, _like(table, True)], "csr"), self.metric)

    def measure(self, queries: Any) -> Array:
        queries = _like(queries, is_sparse(self.table)).astype(np.float64)
        function: Callable[..., Any] = self.metric.name
        if callable(function):
            rows, params = _each_row(self.table), self.metric.params
            block = [[function(q, row, **params) for row in rows] for q in _each_row(queries)]
        else:
            block = self.metric.name.pairwise(queries, self.table)
        # Adding zero turns -0.0 into 0.0, so that the two tie.
        distances = np.array(block, np.float64, order="C") + 0.0
        if distances.size != queries.shape[0] * self.n_rows or np.isnan(distances).any():
            got = "NaN" if np.isnan(distances).any() else f"shape {distances.shape[2:]}"
            raise ValueError(f"metric must return one number for a pair of rows, got {got}.")
        return distances.reshape(-1, self.n_rows)


def _each_row(table: Any) -> list[Any]:
    return [table[at : at + 1] for at in range(table.shape[0])] if is_sparse(table) else list(table)


class Precomputed(_ByMatrix):
    """Queries are distances to the training rows. In a sparse one, only stored cells count."""

    def __init__(self, table: Any, metric: Metric) -> None:
        super().__init__(table, metric)
        if table.shape[0] != table.shape[1]:
            raise ValueError(f"Precomputed matrix must be square in fit, got shape {table.shape}.")

    def plan(self, n_jobs: int | None) -> str:
        return "precomputed"

    def check(self, table: Any) -> None:
        values = table.data if is_sparse(table) else table
        if values.size and not 0 <= values.min() <= values.max() < np.inf:
            super().check(table)
            refuse_cells(table, lambda v: v < 0, "Negative values in data cannot be distances")

    def appended(self, table: Any, n_jobs: int | None) -> Searcher:
        raise ValueError("partial_fit cannot add rows with metric='precomputed'. Call fit again.")

    def measure(self, queries: Any) -> Array:
        return np.require(queries, np.float64, ["C", "A"])

    def _stored(self, queries: Any) -> Neighbours | None:
        graph = self.table if queries is None else queries
        if not is_sparse(graph):
            return None
        self.check(graph)
        distances, rows = graph.data[: graph.nnz], graph.indices[: graph.nnz]
        found = _ranked(
            distances.astype(np.float64), rows.astype(np.int64), graph.indptr.astype(np.int64)
        )
        return found.without_own() if queries is None else found

    def nearest(self, queries: Any, k: int, n_jobs: int | None, report: Report) -> Neighbours:
        if (stored := self._stored(queries)) is None:
            return super().nearest(queries, k, n_jobs, report)
        distances, rows, offsets = stored.flat()
        counts = np.diff(offsets)
        if counts.min() < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but row {counts.argmin()} of the "
                f"precomputed graph stores {counts.min()}. Lower n_neighbors or store more."
            )
        at = offsets[:-1, None] + np.arange(k)
        return Neighbours(distances[at], rows[at])

    def within(self, queries: Any, radii: Array, n_jobs: int | None, report: Report) -> Neighbours:
        if (stored := self._stored(queries)) is None:
            return super().within(queries, radii, n_jobs, report)
        limits = radii if len(radii) == 1 else stored.per_neighbour(radii)
        return stored.where(stored.distances <= limits)
