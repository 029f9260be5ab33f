"""From neighbours to predictions: what the classifiers and regressors share.

A prediction is ``_finish(_count(neighbours))``. Those steps take the targets as an argument and
read only the voting parameters, so they also serve for neighbours that were found elsewhere.
Their ``kind`` is what is asked for: "label", "proba", "mean", or "spread" for a mean with its
standard deviation.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from copy import deepcopy
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from .. import _core
from .._arrays import Array, for_core, is_sparse, listed
from .._base import check_choice, require
from .._progress import Progress, Report
from ._explanation import Explanation
from ._fitting import NeighborsBase, check_jobs, check_k
from ._model import Model
from ._search import KSearch, RadiusSearch
from ._searchers import PIECE_CELLS, Native, Neighbours
from ._targets import Targets, frame_index

if TYPE_CHECKING:
    from typing_extensions import Self

# Queries in a piece whose neighbours are held for voting: enough to occupy every core, yet few
# enough that an unexpectedly crowded piece fits in memory.
_FEWEST_QUERIES, _MOST_QUERIES = 64, 16_384


class Predictor(NeighborsBase):
    """An estimator whose neighbours vote."""

    weights: Any
    # Parameters of some estimators only; the others vote as these values say.
    class_weight: Any = None
    tie_break: str = "smallest"

    @property
    def _kind(self) -> str:
        """The kind of ballot that `predict` holds."""
        return "label" if self._estimator_type == "classifier" else "mean"

    def fit(self, X: Any, y: Any) -> Self:
        """Copy and index the training rows, and keep their targets.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (rows, features)
        y : array-like of shape (rows,) or (rows, outputs)
        """
        return self._fit(X, y)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing passes ``sample_weight`` to `score`."""
        return self._request_weight("score", sample_weight)

    def explain(self, X: Any) -> Explanation:
        """Show the neighbours that decide each query's prediction, and their shares of the vote.

        Examples
        --------
        >>> from nearkin import KNeighborsClassifier
        >>> model = KNeighborsClassifier(2, weights="distance").fit([[0], [4], [9]], list("abb"))
        >>> print(model.explain([[1]]))
        Query 0: a
          row  target  distance  share
            0       a         1  75.0%
            1       b         3  25.0%
        """
        model, targets = self._fitted_targets()
        found = self._answer(model, X, None, lambda queries, _: self._search(model, queries, None))
        ballot, weights = self._ballot(targets, self._kind), self._custom_weights(found)
        votes: Any = {"offsets": found.offsets, "weights": weights}
        counted = ballot.count(found.distances, found.rows, n_jobs=check_jobs(self.n_jobs), **votes)
        shares = ballot.shares(found.distances, found.rows, **votes)
        if weights is not None and self._kind == "label":
            # Negative weights can sum below zero, and would then turn the shares upside down.
            shares = np.copysign(shares, weights.reshape(-1, 1))
        distances, rows, offsets = found.flat()
        index = model.row_index.values if model.row_index else None
        return Explanation(
            query=np.arange(len(offsets) - 1),
            query_index=index if X is None else frame_index(X),
            prediction=self._finish(targets, self._kind, counted),
            offsets=offsets,
            row=rows,
            row_index=None if index is None else index[rows],
            target=targets.decode(targets.values[rows]),
            distance=distances,
            share=shares if targets.outputs_2d else shares.ravel(),
        )

    def _read_targets(self, y: Any, n_rows: int) -> Targets:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        targets = Targets.read(y, self._estimator_type == "classifier")
        if len(targets.values) != n_rows:
            raise ValueError(
                f"X and y must have equally many rows, got {n_rows} and {len(targets.values)}."
            )
        return targets

    def _attributes(self, model: Model) -> dict[str, Any]:
        if model.targets is None or bool(model.targets.classes) != (self._kind == "label"):
            raise ValueError(f"The targets are not those of a {type(self).__name__}.")
        self._ballot(model.targets, self._kind)  # Checks the voting parameters.
        return super()._attributes(model) | model.targets.attributes()

    def _fitted_targets(self) -> tuple[Model, Targets]:
        model = self._fitted()
        assert model.targets is not None
        return model, model.targets

    def _ballot(self, targets: Targets, kind: Any) -> _core.Ballot:
        """Check the voting parameters, and hand them to the core."""
        if not callable(self.weights):
            known = isinstance(self.weights, str | None)
            valid = known and self.weights in ("uniform", "distance", None)
            require(valid, "weights", "'uniform', 'distance' or a function", self.weights)
        check_choice("tie_break", self.tie_break, ("smallest", "nearest"))
        return _core.Ballot(
            kind,
            targets.values,
            n_classes=[len(labels) for labels in targets.classes],
            by_distance=self.weights == "distance",
            class_weight=targets.factors(self.class_weight),
            nearest_breaks_ties=self.tie_break == "nearest",
        )

    def _custom_weights(self, found: Neighbours) -> Array | None:
        """What a ``weights`` function makes of these distances, shaped like them."""
        if not callable(self.weights):
            return None
        distances, _, offsets = found.flat()
        if found.offsets is None:
            weights = np.array(self.weights(found.distances.copy()), np.float64, order="C")
            wanted, got = found.distances.shape, weights.shape
        else:
            each = _core.split(distances.copy(), offsets)
            parts = [np.ravel(part) for part in self.weights(each)]
            weights = np.concatenate([[], *parts]).astype(np.float64)
            wanted, got = tuple(np.diff(offsets).tolist()), tuple(map(len, parts))
        if got != wanted:
            raise ValueError(
                "weights must return one weight for each distance: "
                f"sizes {listed(wanted)}, got {listed(got)}."
            )
        flat = weights.reshape(-1)
        flat[np.isnan(distances)] = 0
        if np.isnan(flat).any() or (flat == -np.inf).any():
            raise ValueError(f"weights must return numbers, got {flat.min()}.")
        if (infinite := np.isinf(flat)).any():
            # As with 1 / distance at an exact match, only the infinite weights count.
            decided = found.per_neighbour(np.diff(found.where(infinite).flat()[2]) > 0)
            flat[decided] = infinite[decided]
        return weights

    def _count(self, targets: Targets, kind: str, found: Neighbours) -> Array:
        """The core's count of these neighbours' votes, a line for each query."""
        return self._ballot(targets, kind).count(
            found.distances,
            found.rows,
            offsets=found.offsets,
            weights=self._custom_weights(found),
            n_jobs=check_jobs(self.n_jobs),
        )

    def _finish(self, targets: Targets, kind: str, counted: Array) -> Any:
        """A count as the user sees it. It is an error if nobody voted on some query."""
        if (silent := np.flatnonzero(nobody_voted(targets, kind, counted).any(axis=1))).size:
            raise ValueError(
                f"No neighbour votes on query {listed(silent)}: all have zero weights, or share "
                "no column with the query under nan_euclidean."
            )
        return present(targets, kind, counted)

    def _empty_answer(self, targets: Targets, kind: str) -> Any:
        """The answer to no queries, in a type that holds every answer."""
        outputs: int = targets.values.shape[1]
        widths = {"proba": sum(map(len, targets.classes)), "spread": 2 * outputs}
        counted = np.empty((0, widths.get(kind, outputs)), int if kind == "label" else float)
        return present(targets, kind, counted)

    @abstractmethod
    def _search(self, model: Model, queries: Any, report: Report) -> Neighbours:
        """The neighbours that vote."""

    def _searches(self, model: Model, queries: Any, report: Report) -> Iterator[Neighbours]:
        """`_search` of a few queries at a time, so that memory does not grow with their number."""
        if queries is None or callable(self.weights):  # A function may look across queries.
            yield self._search(model, queries, report)
            return
        start, step = 0, PIECE_CELLS // model.searcher.n_rows
        while start < queries.shape[0]:
            step = min(max(step, _FEWEST_QUERIES), _MOST_QUERIES)
            piece = queries[start : start + step]
            found = self._search(model, piece, None)
            yield found
            start += piece.shape[0]
            step = min(8 * step, step * PIECE_CELLS // (found.rows.size + 1))
            if report:
                report(start)

    def _tally(self, model: Model, targets: Any, kind: str, queries: Any, report: Report) -> Array:
        searches = self._searches(model, queries, report)
        return np.concatenate([self._count(targets, kind, found) for found in searches])

    def _vote(self, X: Any, kind: str, progress: Progress) -> Any:
        model, targets = self._fitted_targets()
        counted = self._answer(
            model, X, progress, lambda q, report: self._tally(model, targets, kind, q, report)
        )
        return self._finish(targets, kind, counted)


def nobody_voted(targets: Targets, kind: str, counted: Array) -> Array:
    """A (queries, outputs) mask of the counts that have no vote."""
    if kind == "label":
        return counted < 0
    if kind == "proba":
        return np.stack([~shares.any(axis=1) for shares in by_output(targets, counted)], axis=1)
    return np.isnan(counted[:, : targets.values.shape[1]])


def by_output(targets: Targets, shares: Array) -> list[Array]:
    """Views of each output's part of a "proba" count."""
    return np.hsplit(shares, np.cumsum([len(labels) for labels in targets.classes[:-1]], dtype=int))


def present(targets: Targets, kind: str, counted: Array) -> Any:
    """A count as labels, probabilities, means, or means and standard deviations."""
    if kind == "proba":
        return by_output(targets, counted) if targets.outputs_2d else counted
    if kind == "spread":
        return tuple(targets.decode(half.copy()) for half in np.hsplit(counted, 2))
    return targets.decode(counted)


# The parameters that a prediction reads, besides those that were fixed in ``fit``.
_live_params = attrgetter("n_neighbors", "weights", "class_weight", "tie_break", "n_jobs")
_NO_SHORTCUT = (None,) * 5


class KPredictor(KSearch, Predictor):
    """A fixed number of neighbours vote."""

    _search = KSearch._nearest

    def _vote(self, X: Any, kind: str, progress: Progress) -> Any:
        # A server asks for one row at a time, and the checks cost more than that search. So their
        # outcome is kept for later dense queries, for as long as the parameters stay the same.
        model: Any = self._model
        if model is None or progress is not None:
            return super()._vote(X, kind, progress)
        targets = model.targets
        params, index, k, ballot, n_jobs = targets.shortcuts.get(kind, _NO_SHORTCUT)
        if params != _live_params(self):
            return super()._vote(X, kind, None)
        if type(X) is ndarray and model.direct is not None:
            try:
                if len(X):
                    return present(targets, kind, index.predict(X, k, ballot, n_jobs))
            except TypeError:
                pass  # A type that the core does not read is converted or refused below.
            except ValueError:
                self._queries(model, X)  # Words a wrong shape as scikit-learn does.
                raise
        if X is None or is_sparse(X):
            return super()._vote(X, kind, None)
        X = for_core(self._queries(model, X))
        return present(targets, kind, index.predict(X, k, ballot, n_jobs))

    def _tally(self, model: Model, targets: Any, kind: str, queries: Any, report: Report) -> Array:
        searcher, params = model.searcher, _live_params(self)
        if callable(self.weights) or not (isinstance(searcher, Native) and searcher.takes(queries)):
            return super()._tally(model, targets, kind, queries, report)
        k = check_k(self.n_neighbors, searcher.n_rows, queries is None)
        ballot, n_jobs = self._ballot(targets, kind), check_jobs(self.n_jobs)
        factors = targets.factors(self.class_weight)
        if searcher.direct is not None and (factors is None or factors.all()):  # All will vote.
            kept = params if factors is None else deepcopy(params)  # A mapping can be edited.
            targets.shortcuts[kind] = kept, searcher.index, k, ballot, n_jobs
        rows = searcher.prepared(queries)
        return searcher.index.predict(rows, k, ballot, n_jobs=n_jobs, progress=report)


class RadiusPredictor(RadiusSearch, Predictor):
    """All neighbours within a radius vote."""

    _search = RadiusSearch._within

    def _searches(self, model: Model, queries: Any, report: Report) -> Iterator[Neighbours]:
        if queries is not None:
            yield from super()._searches(model, queries, report)
            return
        # As plain queries the training rows can be taken a few at a time.
        first = 0
        for found in super()._searches(model, model.searcher.rows(), report):
            yield found.without_own(first)
            first += len(found.flat()[2]) - 1
