"""The scores that ``scoring`` can name, each able to judge a whole stack of predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .. import metrics
from .._arrays import Array, listed
from .._base import is_classifier, require
from .._labels import as_columns, as_labels, as_values


def _one_by_one(function: Callable[[Array, Array], float], true: Array, pred: Array) -> Array:
    true = np.broadcast_to(true, pred.shape)
    scores = [function(true[at], pred[at]) for at in np.ndindex(pred.shape[:-2])]
    return np.reshape(scores, pred.shape[:-2])


def _by_class(function: Any, average: str | None, true: Array, pred: Array) -> Array:
    if pred.shape[-2:] != (1, 1):
        return _one_by_one(partial(function, average=average) if average else function, true, pred)
    # On the one row of a leave-one-out fold, each of these scores is simply right or wrong.
    right = metrics.stacked_accuracy(true, pred)
    return right * (true == 1)[..., 0, 0] if average == "binary" else right


def _area_under_roc(marks: Array, proba: Array) -> float:
    """The chance that a row of a class outscores a row outside it, averaged over the columns."""
    areas = []
    for inside, scores in zip(marks.T, proba.T, strict=True):
        if inside.all() or not inside.any():
            raise ValueError("The area under the ROC curve needs every class in each test fold.")
        outside = np.sort(scores[~inside])
        below, up_to = (outside.searchsorted(scores[inside], side) for side in ("left", "right"))  # type: ignore[call-overload]
        areas.append((below + up_to).mean() / (2 * len(outside)))
    return float(np.mean(areas))


def _binary_area(marks: Array, proba: Array) -> Array:
    require(proba.shape[-1] == 2, "The number of classes", "2 for 'roc_auc'", proba.shape[-1])
    return _one_by_one(_area_under_roc, marks[..., 1:], proba[..., 1:])


def _log_likelihood(marks: Array, proba: Array) -> Array:
    tiny = np.finfo(np.float64).eps
    return np.log(np.clip(proba.sum(-1, where=marks), tiny, 1 - tiny)).mean(-1)


_RATIOS = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}
_ON_LABELS: dict[str, Any] = {
    "accuracy": metrics.stacked_accuracy,
    "balanced_accuracy": partial(_by_class, metrics.balanced_accuracy_score, None),
    **{
        f"{name}_{average}".removesuffix("_binary"): partial(_by_class, function, average)
        for name, function in _RATIOS.items()
        for average in ("binary", "macro", "micro", "weighted", "samples")
    },
}
_ON_PROBA: dict[str, Any] = {
    "roc_auc": _binary_area,
    "roc_auc_ovr": partial(_one_by_one, _area_under_roc),
    "neg_log_loss": _log_likelihood,
}
# What is averaged over the errors.
_ON_VALUES: dict[str, np.ufunc] = {
    "r2": np.square,
    "neg_mean_absolute_error": np.abs,
    "neg_mean_squared_error": np.square,
    "neg_root_mean_squared_error": np.square,
}


@dataclass(frozen=True)
class Scorer:
    """A named score, called as ``scorer(model, X, y)``. With no name, it is ``model.score``.

    R² measures against ``variance``, by default that of the rows being scored.
    """

    name: str | None
    variance: Array | None = field(default=None, compare=False)

    @property
    def needs_proba(self) -> bool:
        return self.name in _ON_PROBA

    def __call__(self, model: Any, X: Any, y: Any = None) -> float:
        if self.name is None:
            return model.score(X, y)
        predicted = np.asarray(model.predict_proba(X) if self.needs_proba else model.predict(X))
        true, stack = self.read(y), as_columns(predicted)
        return float(self.stacked(true, stack, getattr(model, "classes_", None)))

    def read(self, y: Any) -> Array:
        """Checked targets, as (rows, outputs)."""
        return as_columns(as_values(y) if self.name in _ON_VALUES else as_labels(y))

    def stacked(self, true: Array, pred: Array, classes: Any) -> Array:
        """The scores of predictions shaped (..., rows, outputs) or (..., rows, classes)."""
        if self.name in _ON_PROBA:
            require(true.shape[-1] == 1, "The number of outputs", f"1 for {self.name}", true.shape)
            return _ON_PROBA[self.name](true == classes, pred)
        if self.name in _ON_LABELS:
            if pred.dtype.kind == "f" and (pred != np.floor(pred)).any():
                raise ValueError(f"{self.name!r} scores classes, but the model predicts numbers.")
            return _ON_LABELS[self.name](true, pred)
        term = _ON_VALUES[str(self.name)]
        error = metrics.stacked_error(true, pred.astype(np.float64, copy=False), term)
        if self.name != "r2":
            return -(np.sqrt(error) if "root" in str(self.name) else error).mean(-1)
        if self.variance is not None:
            return metrics.stacked_r2(error, self.variance).mean(-1)
        require(true.shape[-2] > 1, "The number of test rows", "at least 2 for R²", 1)
        return metrics.stacked_r2(error, metrics.stacked_variance(true)).mean(-1)


def is_several(scoring: Any) -> bool:
    """Whether ``scoring`` is a collection of scores."""
    return isinstance(scoring, list | tuple | set | dict)


def scorers(scoring: Any, estimator: Any, y: Any = None) -> dict[str, Any]:
    """The scorers that ``scoring`` asks for, under the names that ``cv_results_`` gives them.

    Given ``y``, they are for folds that hold one of its rows each.
    """
    if isinstance(scoring, list | tuple | set):
        require(all(isinstance(n, str) for n in scoring), "A list of scores", "names", scoring)
        scoring = {name: name for name in scoring}
    wanted = scoring if isinstance(scoring, dict) else {"score": scoring}
    require(wanted, "scoring", "at least one score", scoring)
    found: dict[str, Any] = {}
    for key, name in wanted.items():
        if callable(name):
            found[key] = _checked(name)
            continue
        known = [*_ON_LABELS, *_ON_PROBA, *_ON_VALUES]
        rule = (
            "a function of (model, X, y), such as sklearn.metrics.get_scorer returns, or one of "
            + listed(known, len(known))
        )
        require(name is None or name in known, "scoring", rule, name)
        found[key] = Scorer(name)
        if y is not None:
            if name == "r2" or (name is None and not is_classifier(estimator)):
                # One row has no variance. Against that of all rows, the mean of the folds' scores
                # is the R² of all the held-out predictions.
                found[key] = Scorer("r2", metrics.stacked_variance(Scorer("r2").read(y)))
            elif name in _RATIOS:
                _RATIOS[name](y, y)  # No single row could show that the classes are not binary.
    return found


def _checked(scorer: Any) -> Any:
    is_metric = getattr(scorer, "__module__", None) == metrics.__name__
    require(not is_metric, "scoring", "a name or a function of (model, X, y)", scorer)
    return scorer
