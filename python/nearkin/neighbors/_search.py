"""Searches by count and by radius, their graphs, and the two estimators that only search."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from .._arrays import Array
from .._base import Transformer, check_choice, check_count, sklearn_setting
from .._core import split
from .._progress import Progress, Report
from ._fitting import NeighborsBase, check_jobs, check_k, check_radii, count_queries
from ._model import Model
from ._searchers import Neighbours

if TYPE_CHECKING:
    from typing_extensions import Self

_MODES = ("connectivity", "distance")


def _graph(found: Neighbours, n_rows: int, mode: str) -> Any:
    from scipy import sparse

    distances, rows, offsets = found.flat()
    if mode == "connectivity":
        distances.fill(1)
    # SciPy's graph routines want 32-bit indices wherever those suffice.
    if max(len(rows), n_rows) < 2**31:
        rows, offsets = rows.astype(np.int32), offsets.astype(np.int32)
    as_array = sklearn_setting("sparse_interface", "spmatrix") == "sparray"
    container = sparse.csr_array if as_array else sparse.csr_matrix
    return container((distances, rows, offsets), shape=(len(offsets) - 1, n_rows))


class KSearch(NeighborsBase):
    """Searches for a number of neighbours."""

    n_neighbors: int

    def _nearest(self, model: Model, queries: Any, report: Report, k: Any = None) -> Neighbours:
        searcher = model.searcher
        k = check_k(self.n_neighbors if k is None else k, searcher.n_rows, queries is None)
        return searcher.nearest(queries, k, check_jobs(self.n_jobs), report)

    def _kneighbors(self, model: Model, X: Any, k: Any, progress: Progress) -> Neighbours:
        found = self._answer(model, X, progress, lambda q, to: self._nearest(model, q, to, k))
        if model.searcher.metric.name == "nan_euclidean":
            found.refuse_lost()
        return found

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        progress: Progress = None,
    ) -> Any:
        """Find each query's nearest training rows, ranked by distance and then by row number.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (queries, features), optional
            If None, each training row is a query and leaves itself out.
        n_neighbors : int, optional
            By default, the estimator's own.
        return_distance : bool
            If False, return the row numbers alone.
        progress : bool or callable, optional
            True shows a tqdm bar. A function is called with the number of queries answered.

        Returns
        -------
        distances, rows : arrays of shape (queries, n_neighbors)
        """
        model, n_jobs = self._model or self._fitted(), self.n_jobs
        k, index = self.n_neighbors if n_neighbors is None else n_neighbors, model.direct
        # For one row the checks would cost more than the search. The core makes its own, so a plain
        # array goes straight there, and ours only word the refusal.
        usual = type(k) is int and progress is None and n_jobs != 0
        found: Any = None
        if usual and type(X) is ndarray and index is not None:
            try:
                found = len(X) and index.nearest(X, k, n_jobs)
            except (TypeError, OverflowError):
                pass  # A type that the core does not read is converted or refused below.
            except ValueError:
                model.searcher.check(self._queries(model, X))
                check_k(k, model.searcher.n_rows)
                raise
        found = found or self._kneighbors(model, X, n_neighbors, progress)[:2]
        return found if return_distance else found[1]

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        progress: Progress = None,
    ) -> Any:
        """`kneighbors` as a SciPy CSR matrix of ones or, with ``mode="distance"``, distances."""
        model = self._fitted()
        check_choice("mode", mode, _MODES)
        found = self._kneighbors(model, X, n_neighbors, progress)
        return _graph(found, model.searcher.n_rows, mode)


class RadiusSearch(NeighborsBase):
    """Searches for all neighbours within a distance."""

    radius: float

    def _within(self, model: Model, queries: Any, report: Report, radius: Any = None) -> Neighbours:
        if radius is None:
            radii = check_radii(self.radius)
        else:
            radii = check_radii(radius, count_queries(model, queries))
        return model.searcher.within(queries, radii, check_jobs(self.n_jobs), report)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        progress: Progress = None,
    ) -> Any:
        """Find the training rows within a radius of each query, the boundary included.

        Parameters
        ----------
        X, return_distance, progress
            As in `NearestNeighbors.kneighbors`.
        radius : float or array-like of shape (queries,), optional
            By default, the estimator's own.
        sort_results : bool
            Asks for the nearest first, which is the order in any case.

        Returns
        -------
        distances, rows : object arrays of shape (queries,), with an array for each query
        """
        model = self._fitted()
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        found = self._answer(model, X, progress, lambda q, to: self._within(model, q, to, radius))
        distances, rows, offsets = found.flat()
        if return_distance:
            return split(distances, offsets), split(rows, offsets)
        return split(rows, offsets)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        progress: Progress = None,
    ) -> Any:
        """`radius_neighbors` as a SciPy CSR matrix of ones or, by ``mode``, of distances."""
        model = self._fitted()
        check_choice("mode", mode, _MODES)
        found = self._answer(model, X, progress, lambda q, to: self._within(model, q, to, radius))
        return _graph(found, model.searcher.n_rows, mode)


class _Unsupervised(NeighborsBase):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy and index the training rows. ``y`` is there for pipelines, and unused."""
        return self._fit(X, None)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Append rows. Every answer is then that of one `fit` on all the rows so far."""
        return self._fit(X, None, append=True)


class NearestNeighbors(KSearch, RadiusSearch, _Unsupervised):
    """Exact search for neighbours, by count or by radius.

    Parameters
    ----------
    n_neighbors : int
        How many rows `kneighbors` finds by default.
    radius : float
        How far `radius_neighbors` looks by default.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}
        Changes the speed, and never the answer.
    leaf_size : int
        The rows in a leaf of a tree.
    metric : str or callable
        A distance by scikit-learn's name for it, "precomputed", or a function of two rows.
    p : float
        The power of the "minkowski" metric: 1 is Manhattan, 2 Euclidean and inf Chebyshev.
    metric_params : dict, optional
        ``w`` for "minkowski", ``V`` for "seuclidean", ``VI`` or ``V`` for "mahalanobis", or the
        keywords of a function.
    n_jobs : int, optional
        Threads. None or -1 is every core that the process may use, and -2 all but one.

    Attributes
    ----------
    plan_ : str
        The way of searching that the planner chose.
    n_samples_fit_, n_features_in_, feature_names_in_, effective_metric_, effective_metric_params_
        As in scikit-learn.

    Examples
    --------
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
    >>> search.kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs


class KNeighborsTransformer(KSearch, _Unsupervised, Transformer):
    """Turn rows into a sparse graph of their neighbours, for ``metric="precomputed"``.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        Store distances or ones. "distance" stores one more neighbour than ``n_neighbors``,
        since a training row finds itself first.
    n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _attributes(self, model: Model) -> dict[str, Any]:
        check_choice("mode", self.mode, _MODES)
        return super()._attributes(model)

    def transform(self, X: Any) -> Any:
        """The graph from each row of X to its nearest training rows, as a CSR matrix."""
        k = check_count("n_neighbors", self.n_neighbors) + (self.mode == "distance")
        return self._output(self.kneighbors_graph(X, k, self.mode), X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each training row, since those are the graph's columns."""
        super().get_feature_names_out(input_features)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{row}" for row in range(self.n_samples_fit_)], dtype=object)
