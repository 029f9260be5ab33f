"""The regressors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._arrays import Array, warn
from .._progress import Progress
from ..metrics import r2_score
from ._targets import Targets
from ._voting import KPredictor, Predictor, RadiusPredictor, nobody_voted, present

if TYPE_CHECKING:
    from typing_extensions import Self


class Regressor(Predictor):
    """Neighbours' targets are averaged."""

    _estimator_type = "regressor"

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Append rows. Every answer is then that of one `fit` on all the rows so far."""
        return self._fit(X, y, append=True)

    def predict(self, X: Any, return_std: bool = False, *, progress: Progress = None) -> Any:
        """The weighted mean of the neighbours' targets, for each query and output.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (queries, features), or None
            If None, each training row is predicted from the others.
        return_std : bool
            Also return the weighted standard deviation of those targets about that mean.
        progress : bool or callable, optional
            True shows a tqdm bar. A function is called with the number of queries answered.
        """
        return self._vote(X, "spread" if return_std else "mean", progress)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance of ``y`` that the predictions explain."""
        return r2_score(y, self.predict(X), sample_weight=sample_weight)


class KNeighborsRegressor(KPredictor, Regressor):
    """Predict the mean target of the k nearest training rows.

    Parameters
    ----------
    n_neighbors, weights
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`, whose attributes this has too.

    Examples
    --------
    >>> model = KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90])
    >>> model.predict([[0.4]], return_std=True)
    (array([15.]), array([5.]))
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs


class RadiusNeighborsRegressor(RadiusPredictor, Regressor):
    """Predict the mean target of the training rows within a radius; NaN, with a warning, if none.

    Parameters
    ----------
    radius, weights
        As in `RadiusNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`, whose attributes this has too.

    Examples
    --------
    >>> RadiusNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0], [8]])
    array([15., 90.])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _finish(self, targets: Targets, kind: str, counted: Array) -> Any:
        if nobody_voted(targets, kind, counted).any():
            warn("One or more samples have no neighbors within specified radius; predicting NaN.")
        return present(targets, kind, counted)
