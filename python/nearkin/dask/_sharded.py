"""Many training rows: estimators whose rows stay on the workers, with an index for each chunk.

    queries x shards -> candidates -> merged, a few shards at a time -> neighbours or votes

Parameters are checked, and votes counted, by the estimator of the same name for one machine.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from .. import neighbors
from .._arrays import Array, Columns, check_table_shape, column_names
from .._base import Estimator, require
from .._labels import as_labels, as_values
from ..metrics import accuracy_score, r2_score
from ..neighbors._fitting import check_jobs, check_k
from ..neighbors._targets import Targets
from . import _shards
from ._blocks import as_arrays, as_blocks, as_collection, each_block, gathered, no_neighbours
from ._shards import Recipe

if TYPE_CHECKING:
    from typing_extensions import Self

# Shards merged in one task: more means fewer tasks, and more candidates in memory at once.
_MERGED_AT_ONCE = 8


class _Fitted(NamedTuple):
    """All that the client knows of a model. ``header`` is the targets' classes and counts."""

    shards: da.Array
    sizes: tuple[int, ...]
    recipe: Recipe
    columns: Columns
    header: Targets | None

    def starts(self) -> da.Array:
        """Blocks with the number of each shard's first row."""
        return da.from_array(np.cumsum([0, *self.sizes[:-1]]), chunks=1)


class Sharded(Estimator):
    """What the three estimators share: fitting, and the search."""

    _twin: Any
    n_neighbors: int
    n_jobs: int | None
    n_samples_fit_: int
    _model: _Fitted | None = None

    def _local(self) -> Any:
        """An unfitted estimator for one machine, with our present parameters."""
        return self._twin(**self.get_params(deep=False))

    def _fitted(self) -> _Fitted:
        if self._model is None:
            raise self._not_fitted()
        return self._model

    def _fit(self, X: Any, y: Any) -> Self:
        local, X = self._local(), as_collection(X)
        metric, layout = local._settings()
        require(metric.name != "precomputed", "metric", "a distance between rows", metric.name)
        columns, blocks = Columns(X.shape[1], column_names(X)), as_blocks(X)
        first = np.zeros((1, columns.width))
        if metric.name == "mahalanobis":  # Every shard must measure from the same row.
            heads = each_block(_shards.first_row, blocks)
            found = (gathered(heads.blocks[at])[0] for at in range(heads.npartitions))
            first = next((row for row in found if row is not None), first)
        recipe = Recipe(metric, layout, check_jobs(self.n_jobs), first)
        paired = None if y is None else _paired(y, blocks, self._estimator_type == "classifier")
        build = functools.partial(_shards.build, local=local, recipe=recipe)
        shards = each_block(build, blocks, paired).persist()
        sizes, parts = zip(*gathered(each_block(_shards.summary, shards)), strict=True)
        check_table_shape((sum(sizes), columns.width))
        header = None if y is None else _header([part for part in parts if part], local)
        self._learn(
            columns,
            _model=_Fitted(shards, sizes, recipe, columns, header),
            n_samples_fit_=sum(sizes),
            effective_metric_=metric.name,
            effective_metric_params_=dict(metric.params),
            **(header.attributes() if header else {}),
        )
        return self

    def _candidates(self, model: _Fitted, X: Any, k: int, header: Targets | None) -> da.Array:
        """Blocks with the k best candidates of each query."""
        if X is None:
            queries = each_block(_shards.rows_of, model.shards, chunks=(model.sizes,))
        else:
            read = functools.partial(_shards.read, local=self._local(), columns=model.columns)
            queries = each_block(read, as_blocks(as_collection(X)))
        wanted, n_jobs = k + (X is None), check_jobs(self.n_jobs)
        meta = np.empty((0, 0), _shards.candidate_type(header))
        grid = da.blockwise(
            functools.partial(_shards.search, k=wanted, header=header, n_jobs=n_jobs),
            "qs",
            *(queries, "q", da.arange(queries.npartitions, chunks=1), "q"),
            *(model.shards, "s", model.starts(), "s"),
            adjust_chunks={"q": queries.chunks[0], "s": wanted},
            align_arrays=False,
            meta=meta,
        )
        merged = da.reduction(
            grid,
            chunk=lambda candidates, **_: candidates,
            aggregate=functools.partial(_shards.merge, k=wanted, n_jobs=n_jobs),
            axis=1,
            keepdims=True,
            dtype=meta.dtype,
            split_every=_MERGED_AT_ONCE,
            output_size=wanted,
            meta=meta,
        )
        best = as_blocks(merged)
        return each_block(_shards.without_own, best, model.starts()) if X is None else best

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Each query's nearest training rows, lazily, as Dask arrays of distances and row numbers.

        Rows are numbered across all chunks. With ``X=None``, each training row is a query and
        leaves itself out. Compute both arrays in one ``dask.compute``, so that they share the work.
        """
        model = self._fitted()
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        k = check_k(k, sum(model.sizes), X is None)
        blank = no_neighbours(k, return_distance)
        answer = functools.partial(_shards.neighbours, recipe=model.recipe, blank=blank)
        return as_arrays(each_block(answer, self._candidates(model, X, k, None)), blank)


def _paired(y: Any, blocks: da.Array, classify: bool) -> da.Array:
    """The targets as blocks with the same rows as those of X."""
    if not dask.is_dask_collection(y):
        y = da.from_array(as_labels(y) if classify else as_values(y), chunks=-1)
    ours, sizes = as_blocks(y), blocks.chunks[0]
    if ours.npartitions == blocks.npartitions and np.isnan([sizes, *ours.chunks]).any():
        return ours  # Cut from one frame, as a rule. Each shard checks its own lengths.
    if np.isnan(sizes).any():
        sizes = tuple(gathered(each_block(lambda block: block.shape[0], blocks)))
    y = y if isinstance(y, da.Array) else y.to_dask_array()
    y = y.copy().compute_chunk_sizes() if np.isnan(y.shape[0]) else y
    if len(y) != sum(sizes):
        raise ValueError(f"X and y must have equally many rows, got {sum(sizes)} and {len(y)}.")
    return as_blocks(y.rechunk({0: sizes}))


def _header(parts: list[Targets], local: Any) -> Targets:
    """The classes and counts of all the shards together."""
    joined = functools.reduce(Targets.extended, parts)
    header = Targets(joined.values, joined.classes, joined.outputs_2d, counts=joined.counts)
    local._ballot(header, local._kind)  # Checks the voting parameters.
    return header


class NearestNeighbors(Sharded):
    """`nearkin.NearestNeighbors`, by count, for training rows that are spread over Dask's workers.

    The parameters are the same, but for ``radius``. ``n_jobs`` counts the threads of one task.

    Examples
    --------
    >>> X = da.from_array([[0], [1], [5], [9]], chunks=2)
    >>> dask.compute(*NearestNeighbors(n_neighbors=2).fit(X).kneighbors([[4]]))
    (array([[1., 3.]]), array([[2, 1]]))
    """

    _twin = neighbors.NearestNeighbors

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index each chunk of a Dask array or frame on a worker, and wait. ``y`` is unused."""
        return self._fit(X, None)


class _Predictor(Sharded):
    def fit(self, X: Any, y: Any) -> Self:
        """Index each chunk of a Dask array or frame on a worker, with its targets, and wait."""
        if y is None:
            self._local()._read_targets(y, 0)  # Says that they are needed.
        return self._fit(X, y)

    def _vote(self, X: Any, kind: str) -> Any:
        model, local = self._fitted(), self._local()
        k, header = check_k(self.n_neighbors, sum(model.sizes), X is None), model.header
        assert header is not None
        local._ballot(header, kind)  # Checks the voting parameters.
        vote = functools.partial(
            _shards.vote, recipe=model.recipe, local=local, header=header, kind=kind
        )
        votes = each_block(vote, self._candidates(model, X, k, header))
        return as_arrays(votes, local._empty_answer(header, kind))


class KNeighborsClassifier(_Predictor):
    """`nearkin.KNeighborsClassifier` for training rows that are spread over Dask's workers.

    The parameters are the same. ``n_jobs`` counts the threads of one task.

    Examples
    --------
    >>> X, y = da.from_array([[0], [1], [8], [9]], chunks=2), da.from_array([0, 0, 1, 1], chunks=2)
    >>> KNeighborsClassifier(3).fit(X, y).predict([[2], [7]]).compute()
    array([0, 1])
    """

    _estimator_type = "classifier"
    _twin = neighbors.KNeighborsClassifier
    __init__ = neighbors.KNeighborsClassifier.__init__

    def predict(self, X: Any) -> da.Array:
        """The class with most votes, lazily. With None, each training row leaves itself out."""
        return self._vote(X, "label")

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, lazily; a list of arrays for several outputs."""
        return self._vote(X, "proba")

    def score(self, X: Any, y: Any, sample_weight: Array | None = None) -> float:
        """The accuracy. It brings ``y`` and the predictions to this process."""
        y, predicted, weights = dask.compute(y, self.predict(X), sample_weight, traverse=False)
        return accuracy_score(y, predicted, sample_weight=weights)


class KNeighborsRegressor(_Predictor):
    """`nearkin.KNeighborsRegressor` for training rows that are spread over Dask's workers.

    The parameters are the same. ``n_jobs`` counts the threads of one task.
    """

    _estimator_type = "regressor"
    _twin = neighbors.KNeighborsRegressor
    __init__ = neighbors.KNeighborsRegressor.__init__

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The neighbours' mean target, lazily, and on request their standard deviation."""
        return self._vote(X, "spread" if return_std else "mean")

    def score(self, X: Any, y: Any, sample_weight: Array | None = None) -> float:
        """R². It brings ``y`` and the predictions to this process."""
        y, predicted, weights = dask.compute(y, self.predict(X), sample_weight, traverse=False)
        return r2_score(y, predicted, sample_weight=weights)
