"""What all six estimators share: fitting, appending rows, and reading queries."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .._arrays import Array, Columns, as_table, column_names
from .._base import Estimator, check_count, exclusive, require
from .._progress import Progress, Report, reporting
from ._distances import Metric, resolve
from ._model import Layout, Model, build_searcher, restore
from ._targets import Targets, extend_index, frame_index

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")

# The k that the planner assumes where the estimator names none.
_USUAL_K = 10
# The core's limit. It is checked here before any time or memory goes on converting X or y.
_MAX_ROWS = 2**31 - 1


def check_jobs(n_jobs: Any) -> int | None:
    """Require None or a whole number other than 0."""
    if n_jobs is None:
        return None
    valid = isinstance(n_jobs, numbers.Integral) and n_jobs != 0
    require(valid, "n_jobs", "None or an integer other than 0", n_jobs)
    return int(n_jobs)


def check_k(k: Any, n_rows: int, leave_one_out: bool = False) -> int:
    """Require a number of neighbours that the training rows can supply."""
    k = check_count("n_neighbors", k)
    if k > n_rows - leave_one_out:
        raise ValueError(
            f"Expected n_neighbors {'<' if leave_one_out else '<='} n_samples_fit, "
            f"but n_neighbors = {k}, n_samples_fit = {n_rows}."
            + (" With X=None, a row is not its own neighbour." if leave_one_out else "")
        )
    return k


def check_radii(radius: Any, n_queries: int = 1) -> Array:
    """Require one radius, or one for each query."""
    radii = np.asarray(radius)
    valid = radii.dtype.kind in "fiu" and radii.shape in ((), (1,), (n_queries,))
    rule = "a number of at least 0" + (f", or {n_queries} of them" if n_queries > 1 else "")
    require(valid and (radii >= 0).all(), "radius", rule, radius)
    return radii.astype(np.float64).reshape(-1)


class NeighborsBase(Estimator):
    """Holds a `Model`. Every query reads ``self._model`` once, and nothing else that is learned."""

    algorithm: str
    leaf_size: int
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    n_samples_fit_: int
    effective_metric_: Any
    effective_metric_params_: dict[str, Any]
    _model: Model | None = None

    @property
    def plan_(self) -> str:
        """The way of searching that the planner chose, such as "kd_tree". Reading it builds it."""
        return self._fitted().searcher.plan(check_jobs(self.n_jobs))

    def _fitted(self) -> Model:
        if self._model is None:
            raise self._not_fitted()
        return self._model

    def _settings(self) -> tuple[Metric, Layout]:
        """Check the parameters of the search."""
        k, radius = getattr(self, "n_neighbors", None), getattr(self, "radius", None)
        if radius is not None:
            check_radii(radius)
        layout = Layout(self.algorithm, self.leaf_size, _USUAL_K if k is None else k).checked()
        return resolve(self.metric, self.p, self.metric_params), layout

    def _read_targets(self, y: Any, n_rows: int) -> Targets | None:
        """Only the estimators that predict keep ``y``."""
        return None

    def _fit(self, X: Any, y: Any, append: bool = False, classes: Any = None) -> Self:
        (metric, layout), n_jobs = self._settings(), check_jobs(self.n_jobs)
        if isinstance(X, NeighborsBase) or hasattr(type(X), "query_radius"):
            X = _rows_inside(X, metric, layout)
        with exclusive(self):
            old = self._model if append else None
            table = self._queries(old, X) if old else self._searchable(as_table(X))
            targets = self._read_targets(y, table.shape[0])
            row_index = frame_index(X, y if targets else None)
            if targets and append:
                targets = targets.declared(classes)
            if old is None:
                columns = Columns(table.shape[1], column_names(X))
                index = extend_index(None, 0, row_index, table.shape[0])
                searcher = build_searcher(table, metric, layout, n_jobs)
                model = Model(searcher, layout, columns, targets, index, n_jobs)
            elif metric.same_as(old.searcher.metric):
                model = old.extended(table, targets, row_index, n_jobs)
            else:
                raise ValueError(
                    f"partial_fit must keep the fitted metric {tuple(old.searcher.metric)}, "
                    f"got {tuple(metric)}. Call fit to change it."
                )
            self._adopt(model)
        return self

    def _name_rows(self, X: Any) -> None:
        """Take the index of X, if it is a frame from which the training rows were made."""
        model, index = self._fitted(), frame_index(X)
        if index is not None and len(index) == model.searcher.n_rows:
            self._model = replace(model, row_index=extend_index(None, 0, index, len(index)))

    def _adopt(self, model: Model) -> None:
        self._learn(model.columns, _model=model, **self._attributes(model))

    def _attributes(self, model: Model) -> dict[str, Any]:
        """The fitted attributes that show a model. An error here keeps the earlier model."""
        return {
            "n_samples_fit_": model.searcher.n_rows,
            "effective_metric_": model.searcher.metric.name,
            "effective_metric_params_": dict(model.searcher.metric.params),
        }

    def _get_state(self) -> dict[str, Any]:
        return self._fitted().state()

    def _set_state(self, state: dict[str, Any]) -> Self:
        self._adopt(restore(state, check_jobs(self.n_jobs)))
        return self

    def _searchable(self, table: Any) -> Any:
        """A table within the limits, and as CSR if it is sparse."""
        if table.shape[0] > _MAX_ROWS:
            raise ValueError(
                f"X may have at most {_MAX_ROWS} rows, got {table.shape[0]}. "
                "nearkin.dask takes more, in chunks."
            )
        if isinstance(table, np.ndarray):
            return table
        if self.metric == "precomputed" and table.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(
                "A precomputed sparse matrix must be csr, csc, coo or lil, which keep the zeros "
                f"stored in them, got {table.format}."
            )
        return table.tocsr()

    def _queries(self, model: Model, X: Any) -> Any:
        """X as a checked table with the model's columns."""
        return self._searchable(model.columns.read(X, type(self).__name__))

    def _answer(
        self, model: Model, X: Any, progress: Progress, work: Callable[[Any, Report], T]
    ) -> T:
        """Run ``work(queries, report)`` on what the user passed as X and ``progress``."""
        queries = None if X is None else self._queries(model, X)
        try:
            if progress is None:
                return work(queries, None)
            with reporting(progress, count_queries(model, queries)) as report:
                return work(queries, report)
        except ValueError:
            # Work done in pieces numbers the rows of a piece, so find a bad value's true place.
            if queries is not None:
                model.searcher.check(queries)
            raise

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def _rows_inside(holder: Any, metric: Metric, layout: Layout) -> Any:
    """The rows of a fitted estimator, or of a scikit-learn tree, that measures by this metric."""
    if isinstance(holder, NeighborsBase):
        searcher = holder._fitted().searcher
        rows, agrees = searcher.rows(), metric.same_as(searcher.metric)
    else:
        # A tree does not tell its metric, so compare the distances from one row to all.
        rows = np.asarray(holder.data)
        ours = build_searcher(rows, metric, layout, 1).nearest(rows[:1], len(rows), 1, None)
        agrees = np.allclose(ours.distances, holder.query(rows[:1], len(rows))[0], 1e-9, 0)
    if not agrees:
        raise ValueError(
            f"The {type(holder).__name__} passed as X does not measure by {metric.name!r}. "
            "Set the same metric here, or pass the rows."
        )
    return rows


def count_queries(model: Model, queries: Any) -> int:
    """The number of queries, where None stands for the training rows."""
    return model.searcher.n_rows if queries is None else queries.shape[0]
