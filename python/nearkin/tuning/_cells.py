"""The cells of a grid, and what work they have in common."""

from __future__ import annotations

import copy
import io
import itertools
import pickle
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from .._base import Estimator, check_count, clone, require
from ..neighbors import KNeighborsClassifier, KNeighborsRegressor
from ..neighbors._fitting import NeighborsBase
from ..pipeline import Pipeline, is_skipped

# The parameters that change the count of the votes and not the search, at their plainest.
PLAIN_VOTE = {"weights": "uniform", "class_weight": None, "tie_break": "smallest"}
# Every algorithm takes these metrics, and gives one answer. With others, some are an error.
_ANY_ALGORITHM = ("euclidean", "manhattan", "chebyshev")


def expand(param_grid: Any) -> list[dict[str, Any]]:
    """Each combination of parameters, in scikit-learn's order."""
    grids = [param_grid] if isinstance(param_grid, Mapping) else param_grid
    valid = isinstance(grids, list | tuple) and all(isinstance(grid, Mapping) for grid in grids)
    require(valid and grids, "param_grid", "a dict of lists, or a list of such dicts", param_grid)
    combinations: list[dict[str, Any]] = []
    for grid in grids:
        for name, values in grid.items():
            require(isinstance(name, str), "A key of param_grid", "a parameter's name", name)
            is_list = isinstance(values, Sequence) and not isinstance(values, str)
            valid = is_list or (isinstance(values, np.ndarray) and values.ndim == 1)
            require(valid and len(values), f"param_grid[{name!r}]", "a list of values", values)
        names = sorted(grid)
        product = itertools.product(*(grid[name] for name in names))
        combinations += (dict(zip(names, values, strict=True)) for values in product)
    return combinations


def configured(estimator: Any, params: dict[str, Any]) -> Any:
    """An unfitted copy of the estimator, with copies of these parameters."""
    return clone(estimator).set_params(**{name: clone(value) for name, value in params.items()})


class _Fingerprinter(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        return id(value) if isinstance(value, type | FunctionType) else None  # Lambdas too.


def _fingerprint(value: Any) -> Hashable:
    """A key that two values share only if they are alike in all their state."""
    pickler = _Fingerprinter(file := io.BytesIO())
    pickler.fast = True  # Equal parts then give equal bytes, whether or not they are one object.
    try:
        pickler.dump(value)
    except Exception:
        return object()
    return file.getvalue()


def _is_chain(model: Any) -> bool:
    """Whether this is a pipeline that only runs its steps in turn, as a subclass may not."""
    theirs = getattr(sys.modules.get("sklearn.pipeline"), "Pipeline", None)
    return type(model) in (Pipeline, theirs) and not is_skipped(model.steps[-1][1])


def steps_of(model: Any) -> list[Any]:
    """The steps that do something, with those of inner pipelines; or the model itself."""
    if not _is_chain(model):
        return [] if is_skipped(model) else [model]
    return [inner for _, step in model.steps for inner in steps_of(step)]


def with_steps(model: Any, steps: Iterator[Any]) -> Any:
    """The model, with others in place of its `Cell.steps`."""
    if not _is_chain(model):
        return model if is_skipped(model) else next(steps)
    whole = copy.copy(model)
    whole.steps = [(name, with_steps(step, steps)) for name, step in model.steps]
    return whole


def _is_pairwise(step: Any) -> bool:
    if isinstance(step, Estimator) or not hasattr(step, "__sklearn_tags__"):
        return getattr(step, "metric", None) == "precomputed"
    return step.__sklearn_tags__().input_tags.pairwise


class Cell:
    """One model of a grid, as a list of unfitted ``steps``.

    Cells whose ``keys`` agree up to a step share the fits up to that step. If the last step is one
    of our k-neighbour predictors then ``k`` is not 0, its key stands for the search alone, and
    ``vote`` stands for the rest.
    """

    def __init__(self, number: int, model: Any, n_jobs: int | None, whole: bool) -> None:
        """A ``whole`` model is not taken apart."""
        steps = steps_of(model)
        self.searches = [step for step in steps if isinstance(step, NeighborsBase)]
        for step in self.searches if n_jobs is not None else ():
            step.n_jobs = n_jobs
        self.number, self.model, self.pairwise = number, model, _is_pairwise(steps[0])
        self.steps = [model] if whole else steps
        self.last = last = self.steps[-1]
        self.keys = [*map(_fingerprint, self.steps[:-1]), number]
        self.k, self.vote = 0, None
        # A subclass may predict in its own way.
        if type(last) in (KNeighborsClassifier, KNeighborsRegressor) and not whole:
            self.k = check_count("n_neighbors", last.n_neighbors)
            metric, layout = last._settings()
            algorithm = None if metric.name in _ANY_ALGORITHM else layout.algorithm
            self.keys[-1] = _fingerprint([type(last), *metric, algorithm, last.n_jobs])
            self.vote = _fingerprint([getattr(last, name) for name in PLAIN_VOTE])


def grouped(cells: Iterable[Cell], key: Callable[[Cell], Hashable]) -> list[list[Cell]]:
    """The cells that share a key, in their order."""
    groups: dict[Hashable, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(key(cell), []).append(cell)
    return list(groups.values())
