"""From one search to the scores of every k and every way of voting."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._arrays import Array, is_sparse
from .._base import is_classifier, require
from .._labels import encode
from ..neighbors._fitting import check_jobs
from ..neighbors._searchers import PIECE_CELLS, Neighbours
from ..neighbors._targets import Targets
from ._cells import PLAIN_VOTE
from ._scoring import Scorer


class Poll:
    """The neighbours that a fitted model ``found`` for some queries, whose targets are ``y``.

    Without ``queries``, they are the training rows, and each is a fold of its own. A ``voter`` is
    an unfitted estimator that differs from the model in k and in how it votes.
    """

    def __init__(self, model: Any, queries: Any, y: Any, found: tuple[Array, Array]) -> None:
        self.model, self.queries, self.y = model, queries, y
        self.distances, self.rows = found
        self.targets: Targets = model._fitted_targets()[1]
        self._truths: dict[Scorer, Array] = {}

    def scores(self, voter: Any, ks: list[int], scorer: Scorer) -> Array:
        """A score for each of the ascending ``ks``, or a line of them with one for each fold."""
        targets, classifies = self.targets, is_classifier(voter)
        if scorer.name is None:
            scorer = Scorer("accuracy" if classifies else "r2")
        require(classifies or not scorer.needs_proba, "scoring", "one for regression", scorer.name)
        kind = "proba" if scorer.needs_proba else voter._kind
        # These scores need only class numbers, which compare faster than text.
        by_number = classifies and (scorer.name == "accuracy" or scorer.needs_proba)
        if scorer not in self._truths:
            true = scorer.read(self.y)
            self._truths[scorer] = _class_numbers(true, targets) if by_number else true
        true = self._truths[scorer]
        width = sum(map(len, targets.classes)) if kind == "proba" else true.shape[1]
        step, scores = max(PIECE_CELLS // (len(true) * width), 1), []
        for start in range(0, len(ks), step):
            pred = self._counts(voter, kind, ks[start : start + step])
            if kind == "label" and not by_number:
                pred = targets.decode(pred.reshape(-1, width)).reshape(pred.shape)
            pair = (true[:, None], pred[:, :, None]) if self.queries is None else (true, pred)
            scores.append(scorer.stacked(*pair, np.arange(width)))
        return np.concatenate(scores)

    def _counts(self, voter: Any, kind: str, ks: list[int]) -> Array:
        """The core's counts, as (ks, queries, outputs or classes)."""
        picks, pieces = [], []
        for queries, targets in self._electorates(voter):
            distances, rows = self.distances[queries], self.rows[queries]
            if callable(voter.weights):
                piece = np.stack(
                    [voter._count(targets, kind, _first(distances, rows, k)) for k in ks]
                )
            else:
                ballot = voter._ballot(targets, kind)
                piece = ballot.count_each(distances, rows, ks, n_jobs=check_jobs(voter.n_jobs))
            picks.append(queries)
            pieces.append(piece)
        counts = pieces[0]
        if len(pieces) > 1:
            counts = np.concatenate(pieces, axis=1)[:, np.concatenate(picks).argsort()]
        if kind != "label" or counts.min() < 0:
            for counted in counts:
                voter._finish(self.targets, kind, counted)  # Refuses a query that has no vote.
        return counts

    def _electorates(self, voter: Any) -> Iterator[tuple[Any, Targets]]:
        """Queries that can be counted together, with the targets that their own fit would hold."""
        targets = self.targets
        balanced = isinstance(voter.class_weight, str)
        if self.queries is not None or not (balanced or callable(voter.weights)):
            yield slice(None), targets
            return
        # A row that is left out must not add to the size of its class, nor be seen by a weights
        # function on another row's behalf.
        alike = np.arange(len(targets.values))
        if not callable(voter.weights):
            alike = np.unique(targets.values, axis=0, return_inverse=True)[1].ravel()
        for queries in np.split(alike.argsort(), np.bincount(alike).cumsum()[:-1]):
            others = copy.copy(targets) if balanced else targets
            if balanced:
                own = zip(targets.counts, targets.values[queries[0]], strict=True)
                others.counts = [sizes - (np.arange(len(sizes)) == code) for sizes, code in own]
            yield queries, others

    def fitted(self, voter: Any) -> Any:
        """The voter as if fitted, for a user's scorer. It knows the neighbours of the queries."""
        plain = copy.copy(self.model)
        for name in ("n_neighbors", "algorithm", "leaf_size", *PLAIN_VOTE):
            setattr(plain, name, getattr(voter, name))

        def vote(X: Any, kind: str, progress: Any) -> Any:
            if not _same(X, self.queries):
                return plain._vote(X, kind, progress)
            found = _first(self.distances, self.rows, voter.n_neighbors)
            return plain._finish(self.targets, kind, plain._count(self.targets, kind, found))

        model = copy.copy(plain)
        model._vote = vote
        return model


def _first(distances: Array, rows: Array, k: int) -> Neighbours:
    return Neighbours(np.ascontiguousarray(distances[:, :k]), np.ascontiguousarray(rows[:, :k]))


def _same(X: Any, queries: Any) -> bool:
    if type(X) is not type(queries) or np.shape(X) != np.shape(queries):
        return False
    return (queries != X).nnz == 0 if is_sparse(X) else np.array_equal(X, queries)


def _class_numbers(labels: Array, targets: Targets) -> Array:
    """Each label's place among the classes, or -1 if no training row has it."""
    columns = []
    for column, classes in zip(labels.T, targets.classes, strict=True):
        seen, codes = encode(column)
        place = {label: at for at, label in enumerate(classes.tolist())}
        columns.append(np.array([place.get(label, -1) for label in seen.tolist()])[codes])
    return np.stack(columns, axis=1)
