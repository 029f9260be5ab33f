"""Run every cell of a grid on every fold, doing once what cells have in common.

for each fold:
    for each distinct first step:      fit it, transform the rows
        ... and so on down the pipeline
            for each distance:         fit, and search at the largest k
                for each way to vote:  count and score every k
"""

from __future__ import annotations

import copy
import numbers
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, as_table, is_sparse, warn
from .._base import check_choice, clone, is_classifier, require
from ..neighbors._fitting import NeighborsBase, check_jobs
from ..pipeline import Pipeline, fit_transform
from ..splitting import KFold, LeaveOneOut, Split, StratifiedKFold, count_rows, leaves_one_out, take
from ._cells import PLAIN_VOTE, Cell, configured, grouped, steps_of, with_steps
from ._scoring import Scorer, scorers
from ._sheet import FIT, SCORE, Sheet
from ._status import Status
from ._votes import Poll


class _Fold(NamedTuple):
    """The training rows, and the ``parts`` to score, as the ``fitted`` steps have left them.

    With a slice as ``at`` it stands for all of leave-one-out, and its one part has no X.
    """

    at: int | slice
    X: Any
    y: Any
    parts: dict[str, tuple[Any, Any]]
    rows: dict[str, Array]
    fitted: tuple[Any, ...] = ()


def _splits(cv: Any, estimator: Any, X: Any, y: Any, groups: Any) -> tuple[Iterable[Split], int]:
    """Each fold's training and test rows, and the number of folds."""
    n_rows = count_rows(X, y, groups)
    if n_rows < 2:  # scikit-learn's checks look for the word "sample".
        raise ValueError(
            f"The number of rows must be at least 2 to cross-validate, got {n_rows} sample(s)."
        )
    if leaves_one_out(cv):
        return LeaveOneOut().split(X, y, groups), n_rows
    if cv is None or isinstance(cv, numbers.Integral):
        one_output = y is not None and np.shape(take(y, np.arange(1)))[1:] in ((), (1,))
        stratify = one_output and is_classifier(estimator)
        cv = (StratifiedKFold if stratify else KFold)(5 if cv is None else int(cv))
    valid = not isinstance(cv, str | type) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    require(valid, "cv", "a number of folds, a splitter or a list of (train, test) rows", cv)
    pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    splits = [(_positions(train, n_rows), _positions(test, n_rows)) for train, test in pairs]
    require(splits, "The number of folds in cv", "at least 1", 0)
    return splits, len(splits)


def _positions(given: Any, n_rows: int) -> Array:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    valid = rows.ndim == 1 and rows.dtype.kind in "iu" and len(rows)
    rule = f"a mask or some row numbers below {n_rows}"
    require(valid and -n_rows <= rows.min() <= rows.max() < n_rows, "A fold in cv", rule, given)
    return rows


class Trials:
    """Scores the estimator with each of ``params``, by the settings of a `GridSearchCV`."""

    def __init__(
        self, settings: Any, params: list[dict[str, Any]], X: Any, y: Any, fit_params: Any
    ) -> None:
        estimator, n_jobs = settings.estimator, check_jobs(settings.n_jobs)
        able = hasattr(estimator, "fit") and hasattr(estimator, "get_params")
        require(able and not isinstance(estimator, type), "estimator", "a model", estimator)
        if isinstance(estimator, Pipeline):
            estimator._check_steps()
        check_choice("return_train_score", settings.return_train_score, (True, False))
        self.X, self.y, self.fit_params = X, y, dict(fit_params)
        groups = self.fit_params.pop("groups", None)
        self.splits, n_folds = _splits(settings.cv, estimator, X, y, groups)
        self.one_out = leaves_one_out(settings.cv)
        self.scorers = scorers(settings.scoring, estimator, y if self.one_out else None)
        self.parts = ["test", "train"] if settings.return_train_score else ["test"]
        names = [f"{part}_{key}" for key in self.scorers for part in self.parts]
        self.sheet = Sheet(params, names, n_folds, settings.error_score)
        cells = []
        for number, model in enumerate([configured(estimator, each) for each in params]):
            # Only the whole model knows which of its steps a parameter of ``fit`` is for.
            make = partial(Cell, number, model, n_jobs, whole=bool(self.fit_params))
            cells.append(self.sheet.attempt([number], FIT, make))
        self.cells = sorted(filter(None, cells), key=lambda cell: cell.k)
        if n_jobs not in (None, 1) and self.cells and not any(cell.searches for cell in self.cells):
            warn("n_jobs sets the threads of nearkin's searches, and this estimator has none.")
        if isinstance(X, list) and all(isinstance(c.steps[0], NeighborsBase) for c in self.cells):
            self.X = as_table(X)  # Once, and not in every fit.
        self._on_all_rows: dict[int, Any] = {}  # The latest fit of leave-one-out, by cell.
        self.status = Status(settings.verbose, max(len(self.cells), 1), n_folds)

    def run(self) -> Sheet:
        """Fill in the sheet."""
        # A fitted step would have learned from the row that is left out, and a user's scorer could
        # ask the model about it. Those cells are fitted again for each row.
        named = all(isinstance(scorer, Scorer) for scorer in self.scorers.values())
        one_search = self.one_out and named and self.parts == ["test"]
        at_once = [cell for cell in self.cells if one_search and cell.k and len(cell.steps) == 1]
        by_fold = grouped((c for c in self.cells if c not in at_once), lambda cell: cell.pairwise)
        with closing(self.status):
            self._branch(at_once, _Fold(slice(None), self.X, self.y, {"test": (None, self.y)}, {}))
            self.sheet.end_folds(self.sheet.n_folds)
            for at, (train, test) in enumerate(self.splits if by_fold else ()):
                for cells in by_fold:
                    self._branch(cells, self._fold(at, train, test, cells[0].pairwise))
                self.sheet.end_folds(1)
                if at == 0 and not self.sheet.any_scored:
                    # If the data is at fault, this names the place in it, and not in a fold.
                    clone(by_fold[0][0].model).fit(self.X, self.y, **self.fit_params)
        self.sheet.report_failures()
        return self.sheet

    def refit(self, number: int, model: Any) -> None:
        """Fit this cell's model on all the rows, which leave-one-out may have indexed already."""
        if fitted := self._on_all_rows.get(number):
            last = steps_of(model)[-1]
            if (last.algorithm, last.leaf_size) == (fitted.algorithm, fitted.leaf_size):
                own = {"layout": last._settings()[1], "built_with_jobs": last.n_jobs}
                return last._adopt(replace(fitted._fitted(), **own))
        model.fit(self.X, self.y, **self.fit_params)

    def _cut(self, rows: Array, train: Array, pairwise: bool) -> Any:
        """Some rows of X. Precomputed distances are cut to those to the training rows."""
        if not pairwise:
            return take(self.X, rows)
        X = self.X.tocsr() if is_sparse(self.X) else np.asarray(self.X)
        require(X.shape == (X.shape[0],) * 2, "Precomputed distances", "square", X.shape)
        return X[rows][:, train] if is_sparse(X) else X[np.ix_(rows, train)]

    def _fold(self, at: int, train: Array, test: Array, pairwise: bool) -> _Fold:
        def cut(rows: Array) -> tuple[Any, Any]:
            return self._cut(rows, train, pairwise), take(self.y, rows)

        rows = {"train": train, "test": test}
        return _Fold(at, *cut(train), {part: cut(rows[part]) for part in self.parts}, rows)

    def _branch(self, cells: list[Cell], fold: _Fold) -> None:
        """Take cells that have come this far together through their next steps."""
        depth = len(fold.fitted)
        groups = grouped(cells, lambda cell: cell.keys[depth])
        for group in groups:
            first, last = group[0], depth == len(group[0].steps) - 1
            own = fold
            if group is not groups[-1] and not (last and first.k):
                # Some steps change their input in place.
                own = fold._replace(X=copy.deepcopy(fold.X), parts=copy.deepcopy(fold.parts))
            if last:
                (self._search if first.k else self._fit_alone)(group, own)
            elif after := self.sheet.attempt(_numbers(group), FIT, partial(_through, first, own)):
                self._branch(group, after)
                continue
            self.status.advance(self._size(group, fold))

    def _size(self, cells: list[Cell], fold: _Fold) -> int:
        return len(cells) * (self.sheet.n_folds if isinstance(fold.at, slice) else 1)

    def _fit_alone(self, cells: list[Cell], fold: _Fold) -> None:
        """The way of any estimator."""
        [cell] = cells

        def fit() -> Any:
            model, params = clone(cell.last), dict(self.fit_params)
            for name, value in params.items():
                shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
                if shape[:1] == (count_rows(self.X),):
                    params[name] = take(value, fold.rows["train"])
            model.fit(fold.X, fold.y, **params)
            return model

        if (model := self.sheet.attempt([cell.number], FIT, fit)) is not None:
            for part in self.parts:
                for key in self.scorers:
                    self._score_alone(cell, model, fold, part, key)

    def _score_alone(self, cell: Cell, last: Any, fold: _Fold, part: str, key: str) -> None:
        def score() -> None:
            scorer, model, (X, y) = self.scorers[key], last, fold.parts[part]
            if cell.model is not cell.last and not isinstance(scorer, Scorer):
                model = with_steps(cell.model, iter([*fold.fitted, last]))
                X = self._cut(fold.rows[part], fold.rows["train"], cell.pairwise)
            value = scorer(model, X, y)
            require(isinstance(value, numbers.Real), "A score", "a number", value)
            self.sheet.write(f"{part}_{key}", [cell.number], fold.at, value)

        self.sheet.attempt([cell.number], SCORE, score)

    def _search(self, cells: list[Cell], fold: _Fold) -> None:
        """The way of cells, in order of k, that differ only in k and in how they vote."""
        model = copy.copy(cells[-1].last)
        vars(model).update(PLAIN_VOTE)  # One cell's bad weights must not stop the others.
        if self.sheet.attempt(_numbers(cells), FIT, partial(model.fit, fold.X, fold.y)) is None:
            return
        if isinstance(fold.at, slice):
            self._on_all_rows = dict.fromkeys(_numbers(cells), model)
        for part, (X, y) in fold.parts.items():
            share = self._size(cells, fold) / count_rows(y) if part == "test" else 0
            show = partial(lambda share, done: self.status.show(share * done), share)
            able, found = cells, None
            while able and found is None:
                k = able[-1].k
                smaller = [cell for cell in able if cell.k < k]
                search = partial(model.kneighbors, X, k, progress=self.status.listening and show)
                blame = _numbers(able[len(smaller) :])
                found = self.sheet.attempt(_numbers(able), SCORE, search, blame)
                able = able if found else smaller
            if found:
                poll = Poll(model, X, y, found)
                for voters in grouped(able, lambda cell: cell.vote):
                    for key in self.scorers:
                        self._vote(voters, poll, fold, part, key)

    def _vote(self, cells: list[Cell], poll: Poll, fold: _Fold, part: str, key: str) -> None:
        scorer, numbers = self.scorers[key], _numbers(cells)
        if not isinstance(scorer, Scorer):
            for cell in cells:
                self._score_alone(cell, poll.fitted(cell.last), fold, part, key)
            return
        ks = sorted({cell.k for cell in cells})
        score = partial(poll.scores, cells[0].last, ks, scorer)
        scores = self.sheet.attempt(numbers, SCORE, score, blame=numbers if len(ks) == 1 else [])
        if scores is not None:
            lines = np.searchsorted(ks, [cell.k for cell in cells])
            self.sheet.write(f"{part}_{key}", numbers, fold.at, scores[lines])
        elif len(ks) > 1:  # Find out which k is to blame.
            for same_k in grouped(cells, lambda cell: cell.k):
                self._vote(same_k, poll, fold, part, key)


def _numbers(cells: list[Cell]) -> list[int]:
    return [cell.number for cell in cells]


def _through(cell: Cell, fold: _Fold) -> _Fold:
    """The fold after the cell's next transformer, which learns from the training rows alone."""
    step = clone(cell.steps[len(fold.fitted)])
    X = fit_transform(step, fold.X, fold.y)
    parts = {part: (step.transform(rows), y) for part, (rows, y) in fold.parts.items()}
    return fold._replace(X=X, parts=parts, fitted=(*fold.fitted, step))
