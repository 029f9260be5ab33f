"""Fit, evaluate and tune a pipeline on a table."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .. import metrics
from .._arrays import Array
from .._base import check_count, require
from ..encoding import Labels
from ..pipeline import Pipeline
from ..splitting import KFold, StratifiedKFold
from ..tuning import GridSearchCV
from ._examples import Examples, gap_notes, matching_note, read_examples, split
from ._settings import SCALERS, Settings, settings_of, spelled

_KS = (1, 3, 5, 7, 9, 11, 15, 21, 31, 45)


class Evaluation(NamedTuple):
    """The model, the test rows' labels and predictions, and a ``summary`` of plain values."""

    model: Pipeline
    y_true: Array
    y_pred: Array
    summary: dict[str, Any]


class Tuning(NamedTuple):
    """The winner fitted on all training rows, the grid search, and a plain ``summary``."""

    model: Pipeline
    search: GridSearchCV
    summary: dict[str, Any]


def fit(data: Any, **options: Any) -> Pipeline:
    """Fit a pipeline on the labelled rows, or on the training part if the source has one.

    Examples
    --------
    >>> model = fit({"size": [1, 2, 8, 9], "kind": ["cat", "cat", "dog", "dog"]}, k=1)
    >>> model.predict({"size": [7]}).tolist()
    ['dog']
    """
    settings = Settings(**options)
    labels, train, _ = read_examples(data, None, settings)
    return fit_examples(train, labels, settings)


def fit_examples(train: Examples, labels: Labels, settings: Settings) -> Pipeline:
    model = settings.pipeline(labels).fit(*train)
    for line in model[0].describe():
        settings.log(line)
    settings.log(f"Model: {spelled(settings_of(model.get_params()))}")
    return model


def evaluate(
    data: Any,
    test: Any = None,
    *,
    test_size: float | None = None,
    seed: int | None = None,
    **options: Any,
) -> Evaluation:
    """Fit a pipeline, and score it on rows that it has not seen.

    Those are ``test``, or the source's own test part, or else ``test_size`` (0.25) of the rows,
    drawn with ``seed`` (0) and stratified by class.
    """
    settings = Settings(**options)
    labels, train, held_out = read_examples(data, test, settings)
    if held_out is None:
        size, seed = 0.25 if test_size is None else test_size, seed or 0
        size = int(size) if size > 1 and size % 1 == 0 else size  # A number of rows.
        train, held_out = split(train, labels.task, size, seed)
        settings.log(f"Split: {len(train.y):,} to train, {len(held_out.y):,} to test, seed {seed}")
    elif (test_size, seed) != (None, None):
        raise ValueError("The test rows are given, so there is no split for a test size or a seed.")
    model = fit_examples(train, labels, settings)
    predicted, scores = _test(model, labels, train, held_out, settings)
    summary = _summary(model, labels, train, held_out) | scores
    return Evaluation(model, held_out.y, predicted, summary)


def _summary(
    model: Pipeline, labels: Labels, train: Examples, test: Examples | None
) -> dict[str, Any]:
    n_train, n_test = len(train.y), len(test.y) if test else 0
    return {
        "rows": n_train + n_test,
        "train_rows": n_train,
        "test_rows": n_test,
        "label": labels.name,
        "task": labels.task,
        "features": [feature["name"] for feature in model[0].features_],
        "left_out": {name: why for name, why in model[0].left_out_.items() if name != labels.name},
        "settings": settings_of(model.get_params()),
    }


def _test(
    model: Pipeline, labels: Labels, train: Examples, test: Examples, settings: Settings
) -> tuple[Array, dict[str, Any]]:
    """The predictions for the test rows, and their scores."""
    encoded, true = model[0].encode(test.table), test.y
    for note in matching_note(model[0], test.table) + gap_notes(encoded, "test rows"):
        settings.log(note)
    predicted = model[1:].predict(
        encoded.values, progress=lambda done: settings.progress("Predicting", done / len(true))
    )
    if labels.task == "regression":
        require(len(true) > 1, "The number of test rows", "at least 2 for R²", len(true))
        return predicted, {
            "r2": metrics.r2_score(true, predicted),
            "mean_absolute_error": metrics.mean_absolute_error(true, predicted),
            "root_mean_squared_error": metrics.mean_squared_error(true, predicted) ** 0.5,
            "baseline": metrics.r2_score(true, np.full(len(true), mean := float(train.y.mean()))),
            "baseline_prediction": mean,
        }
    known, counts = np.unique(train.y, return_counts=True)
    majority = known.tolist()[counts.argmax()]
    classes = sorted({*true.tolist(), *predicted.tolist()})
    return predicted, {
        "accuracy": metrics.accuracy_score(true, predicted),
        "errors": int(np.count_nonzero(true != predicted)),
        "balanced_accuracy": metrics.balanced_accuracy_score(true, predicted),
        "baseline": float(np.mean(true == majority)),
        "baseline_prediction": majority,
        "classes": classes,
        "confusion_matrix": metrics.confusion_matrix(true, predicted, labels=classes).tolist(),
    }


def tune(data: Any, test: Any = None, *, folds: int = 5, seed: int = 0, **options: Any) -> Tuning:
    """Cross-validate k, weights, p and scaling, holding fixed those that are given.

    ``summary["candidates"]`` lists every setting, the best first. The winner is also scored on
    ``test``, or on the source's own test part, which take no part in the search.
    """
    settings = Settings(**options)
    labels, train, held_out = read_examples(data, test, settings)
    pipeline = settings.pipeline(labels)
    for line in pipeline[0].fit(train.table).describe():
        settings.log(line)
    rows = len(train.y)
    require(check_count("folds", folds, 2) <= rows, "folds", f"at most the {rows} rows", folds)
    fewest = rows - math.ceil(rows / folds)  # That any fold trains on.
    grid: dict[str, list[Any]] = {
        "knn__n_neighbors": [settings.k] if settings.k else [k for k in _KS if k <= fewest],
        "knn__weights": [settings.weights] if settings.weights else ["uniform", "distance"],
        "scale": [make() for name, make in SCALERS.items() if settings.scale in (None, name)],
    }
    if settings.metric == "minkowski":
        grid["knn__p"] = [2, 1] if settings.p is None else [settings.p]
    splitter = StratifiedKFold if labels.task == "classification" else KFold
    cv = splitter(folds, shuffle=True, random_state=seed)
    search = GridSearchCV(pipeline, grid, cv=cv, error_score="raise").fit(*train)
    results, model = search.cv_results_, search.best_estimator_
    score = "accuracy" if labels.task == "classification" else "r2"
    summary = _summary(model, labels, train, held_out) | {"folds": folds}
    summary["candidates"] = [
        settings_of({"knn__metric": settings.metric} | results["params"][at])
        | {
            score: float(results["mean_test_score"][at]),
            "std": float(results["std_test_score"][at]),
        }
        for at in np.argsort(results["rank_test_score"], kind="stable")
    ]
    if held_out:
        summary["test"] = _test(model, labels, train, held_out, settings)[1]
    return Tuning(model, search, summary)
