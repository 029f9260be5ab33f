"""The outcome of a cross-validation: scores, times, and why some cells have no score."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from .._arrays import Array, warn
from .._base import require

T = TypeVar("T")

FIT, SCORE = 0, 1  # The two clocks.
_MOST_CAUSES, _MOST_NAMES = 10, 30  # How much a message about failed cells spells out.
_SPLITS = "splits"


class Sheet:
    """``scores`` holds a (cells, folds) array for each name such as "test_score".

    A score stays ``error_score`` until it is written. ``failures`` holds each cell's first error.
    """

    def __init__(
        self, params: list[dict[str, Any]], names: list[str], n_folds: int, error_score: Any
    ) -> None:
        self._raises = isinstance(error_score, str) and error_score == "raise"
        valid = self._raises or isinstance(error_score, numbers.Real)
        require(valid, "error_score", "'raise' or a number", error_score)
        self.params, self.n_folds = params, n_folds
        self._blank = np.nan if self._raises else float(error_score)
        self.scores = {name: np.full((len(params), n_folds), self._blank) for name in names}
        self.failures: dict[int, str] = {}
        self.any_scored = False
        self._seconds = np.zeros((2, len(params)))  # In the present fold.
        self._sums, self._squares = self._seconds.copy(), self._seconds.copy()

    def attempt(
        self,
        cells: Sequence[int],
        clock: int,
        work: Callable[[], T],
        blame: Sequence[int] | None = None,
    ) -> T | None:
        """Do work whose time the cells share. If it fails, so do they, or those in ``blame``."""
        start = perf_counter()
        try:
            return work()
        except Exception as error:
            blamed = cells if blame is None else blame
            if self._raises and blamed:
                raise
            for cell in blamed:
                self.failures.setdefault(cell, f"{type(error).__name__}: {error}")
            return None
        finally:
            self._seconds[clock, cells] += (perf_counter() - start) / len(cells)

    def write(self, name: str, cells: Sequence[int], folds: int | slice, scores: Any) -> None:
        """Enter the cells' scores on one fold, or on all."""
        self.scores[name][cells, folds] = scores
        self.any_scored = True

    def end_folds(self, count: int) -> None:
        """Share the time since the last call among ``count`` folds."""
        self._sums += self._seconds
        self._squares += self._seconds**2 / count
        self._seconds[:] = 0

    def report_failures(self) -> None:
        """Name the cells that lack a score: in a warning, or in an error if none has any."""
        for name, scores in self.scores.items():
            for cell in np.flatnonzero(np.isnan(scores.sum(axis=1))).tolist():
                self.failures.setdefault(cell, f"The {name} is NaN.")
        if not self.any_scored:
            raise ValueError(f"No model could be scored.{self.causes()}")
        if self.failures:
            count = f"{len(self.failures)} of {len(self.params)} models"
            warn(f"{count} failed on some folds, and score {self._blank} there.{self.causes()}")

    def causes(self) -> str:
        """A line for each error, with the cells that it stopped."""
        stopped: dict[str, list[dict[str, Any]]] = {}
        for cell, cause in sorted(self.failures.items()):
            stopped.setdefault(cause, []).append(self.params[cell])
        lines = [f"\n  {_named(cells)}{cause}" for cause, cells in stopped.items()]
        if others := list(stopped.values())[_MOST_CAUSES:]:
            rest = [params for cells in others for params in cells]
            lines[_MOST_CAUSES:] = [f"\n  {_named(rest)}{len(others)} more errors."]
        return "".join(lines)

    def results(self) -> dict[str, Any]:
        """``cv_results_``, but with the folds of each score in one array: see `by_fold`."""
        results: dict[str, Any] = {}
        means, squares = self._sums / self.n_folds, self._squares / self.n_folds
        for clock, name in ((FIT, "fit_time"), (SCORE, "score_time")):
            results[f"mean_{name}"] = means[clock]
            results[f"std_{name}"] = np.sqrt(np.maximum(squares[clock] - means[clock] ** 2, 0))
        for name in dict.fromkeys(name for params in self.params for name in params):
            results[f"param_{name}"] = _column(self.params, name)
        results["params"] = self.params
        for name, scores in self.scores.items():
            results[f"{_SPLITS}_{name}"] = scores
            results[f"mean_{name}"] = mean = scores.mean(axis=1)
            results[f"std_{name}"] = scores.std(axis=1)
            if name.startswith("test_"):
                # NaN sorts last, and equals share the better rank.
                results[f"rank_{name}"] = (np.sort(-mean).searchsorted(-mean) + 1).astype(np.int32)
        return results


def by_fold(results: dict[str, Any]) -> dict[str, Any]:
    """`Sheet.results` with scikit-learn's entry for each fold, which leave-one-out has many of."""
    table: dict[str, Any] = {}
    for key, values in results.items():
        kind, _, name = key.partition("_")
        if kind == _SPLITS:
            table.update((f"split{fold}_{name}", scores) for fold, scores in enumerate(values.T))
        else:
            table[key] = values
    return table


def _column(cells: list[dict[str, Any]], name: str) -> Array:
    """One parameter's values, masked where a cell does not set it."""
    given = [params[name] for params in cells if name in params]
    plain = all(isinstance(value, int | float | np.number) for value in given)
    values = np.array(given) if plain else np.fromiter(given, object, len(given))
    lacking = np.array([name not in params for params in cells])
    column = np.zeros(len(cells), values.dtype)
    column[~lacking] = values
    return np.ma.masked_array(column, lacking)


def _named(cells: list[dict[str, Any]]) -> str:
    """Such as "n_neighbors=90 or 99, p=1: "."""
    values: dict[str, dict[str, None]] = {}
    for params in cells:
        for name, value in params.items():
            shown = repr(value.item() if isinstance(value, np.generic) else value)
            values.setdefault(name, {})[shown] = None
    parts = []
    for name, distinct in values.items():
        texts = list(distinct)
        if len(texts) > _MOST_NAMES:
            texts[_MOST_NAMES - 1 : -1] = ["..."]
        parts.append(f"{name}={' or '.join(texts)}")
    return f"{', '.join(parts)}: " if parts else ""
