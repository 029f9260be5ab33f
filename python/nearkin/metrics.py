"""Scores that compare predictions with the truth.

The ``stacked_`` functions hold the arithmetic. They take checked arrays of shape
(..., rows, outputs), so that a grid scores many cells in one call with the same rounding.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, as_sample_weight, listed, warn
from ._base import check_choice, check_count, require
from ._labels import as_columns, as_labels, as_values, encode, kind_of

_AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)
_RATIOS = ("precision", "recall", "f1-score")
# Errors worked out at once: few enough to stay in the cache, enough to hide NumPy's cost per call.
_BLOCK_CELLS = 1 << 15
# More than the relative error of a mean of a billion numbers.
_MEAN_ROUNDING = 1e-6


def _read(y_true: Any, y_pred: Any, sample_weight: Any, reader: Any) -> tuple[Array, Array, Any]:
    true, pred = reader(y_true, "y_true"), reader(y_pred, "y_pred")
    if as_columns(true).shape != as_columns(pred).shape or not len(true):
        raise ValueError(
            f"y_true and y_pred must have one shape, with at least one row, got {true.shape} "
            f"and {pred.shape}."
        )
    true, pred = as_columns(true), as_columns(pred)
    for one, other in zip(true[0], pred[0], strict=True):
        if kind_of(type(one)) != kind_of(type(other)):
            raise ValueError(
                f"y_true and y_pred must hold labels of one type, got {listed([one, other])}."
            )
    weights = None if sample_weight is None else as_sample_weight(sample_weight, len(true))
    return true, pred, weights


def _as_floats(y: Any, name: str) -> Array:
    """`as_values`, without a float64 copy of a float32 array."""
    narrow = type(y) is np.ndarray and y.dtype == np.float32 and y.ndim in (1, 2) and y.size
    return y if narrow and np.isfinite(y).all() else as_values(y, name)


def stacked_accuracy(true: Array, pred: Array, weights: Array | None = None) -> Array:
    """The share of rows whose outputs are all right."""
    return np.average((true == pred).all(-1), -1, weights)


def stacked_error(true: Array, pred: Array, term: np.ufunc, weights: Array | None = None) -> Array:
    """Each output's mean of ``term(true - pred)``, in float64."""
    true, pred = (y.swapaxes(-1, -2) for y in np.broadcast_arrays(true, pred))
    outputs, n_rows = true.shape[-2:]
    step = max(_BLOCK_CELLS // outputs, 1)
    total: Any = 0
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        # NumPy adds pairwise along a contiguous axis, whatever else is stacked.
        lines = np.subtract(true[..., rows], pred[..., rows], dtype=np.float64, order="C")
        term(lines, out=lines)
        total = total + (lines if weights is None else lines * weights[rows]).sum(-1)
    return total / (n_rows if weights is None else weights.sum())


def stacked_variance(true: Array, weights: Array | None = None) -> Array:
    """The variance of each output of (rows, outputs). That of a constant is exactly 0."""
    each = np.ones(len(true)) if weights is None else weights
    mean = np.einsum("i,ij->j", each, true) / each.sum()
    variance = stacked_error(true, mean, np.square, weights)
    if (doubtful := np.sqrt(variance) <= _MEAN_ROUNDING * abs(mean)).any():
        variance[doubtful] *= (true[:, doubtful] != true[0, doubtful]).any(axis=0)
    return variance


def stacked_r2(error: Array, variance: Array, force_finite: bool = True) -> Array:
    """Each output's R², from its mean squared error and its variance."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = 1 - error / variance
    return np.where(variance == 0, error == 0, scores) if force_finite else scores


def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> float:
    """The fraction of rows predicted exactly or, without ``normalize``, their number.

    Examples
    --------
    >>> accuracy_score(["cat", "dog", "dog", "cat"], ["cat", "dog", "cat", "cat"])
    0.75
    """
    check_choice("normalize", normalize, (True, False))
    true, pred, weights = _read(y_true, y_pred, sample_weight, as_labels)
    if normalize:
        return float(stacked_accuracy(true, pred, weights))
    right = (true == pred).all(1)
    return float(np.sum(right if weights is None else weights[right]))


def _number(true: Array, pred: Array, labels: Any) -> tuple[Array, Array, Array]:
    """The labels of interest, and each row's place among them: one past the end if not there."""
    if true.shape[1] > 1:
        raise ValueError(f"This score takes one label a row, got {true.shape[1]} columns.")
    seen, codes = encode(np.concatenate([true[:, 0], pred[:, 0]]))
    if labels is not None:
        wanted = as_labels(labels, "labels")
        place = {label: at for at, label in enumerate(wanted.ravel().tolist())}
        require(0 < len(place) == len(wanted), "labels", "a list of distinct labels", labels)
        alike = kind_of(type(wanted.flat[0])) == kind_of(type(seen[0]))
        require(alike, "labels", f"of the type of those in y, such as {listed(seen[:1])}", labels)
        places = [place.get(label, len(place)) for label in seen.tolist()]
        seen, codes = wanted, np.array(places)[codes]
    return seen, codes[: len(true)], codes[len(true) :]


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
) -> Array:
    """Counts with a row for each true class and a column for each predicted class.

    Parameters
    ----------
    labels : list, optional
        The classes to count and their order. By default all that occur, sorted.
    normalize : {"true", "pred", "all"}, optional
        Divide by the sum of each row, of each column or of the whole.

    Examples
    --------
    >>> confusion_matrix(["cat", "dog", "dog"], ["cat", "dog", "cat"])
    array([[1, 0],
           [1, 1]])
    """
    check_choice("normalize", normalize, ("true", "pred", "all", None))
    true, pred, weights = _read(y_true, y_pred, sample_weight, as_labels)
    labels, true, pred = _number(true, pred, labels)
    side = len(labels)
    if true.min() == side:
        raise ValueError(f"At least one of labels must occur in y_true, got {listed(labels)}.")
    # Rows with a label that is not wanted go to one more cell, which is dropped.
    cells = np.where(np.maximum(true, pred) < side, true.astype(np.int64) * side + pred, side**2)
    counts = np.bincount(cells, weights, side**2)[: side**2].reshape(side, side)
    if normalize is None:
        whole = weights is None or np.asarray(sample_weight).dtype.kind in "iub"
        return counts.astype(np.int64 if whole else np.float64, copy=False)
    sums = counts.sum({"true": 1, "pred": 0, "all": None}[normalize], keepdims=True)
    return counts / np.where(sums == 0, 1, sums)


class _Tally(NamedTuple):
    """For each label: how often it was predicted rightly, was predicted, and was true."""

    labels: Array
    right: Array
    predicted: Array
    actual: Array


def _tally(true: Array, pred: Array, weights: Any, labels: Any, by_row: bool = False) -> _Tally:
    if true.shape[1] == 1 and not by_row:
        labels, true, pred = _number(true, pred, labels)
        size = len(labels)
        marks = np.where(true == pred, true, size), pred, true
        return _Tally(labels, *(np.bincount(m, weights, size + 1)[:size] for m in marks))
    width = true.shape[1]
    if width == 1 or not all(((y == 0) | (y == 1)).all() for y in (true, pred)):
        raise ValueError(
            "With several columns or average='samples', this score needs a column of 0 and 1 for "
            f"each label, got rows such as {true[0].tolist()}."
        )
    columns = np.arange(width) if labels is None else np.asarray(labels)
    known = columns.dtype.kind in "iu" and np.isin(columns, range(width)).all()
    require(known, "labels", f"column numbers below {width}", labels)
    true, pred = true[:, columns] == 1, pred[:, columns] == 1
    if by_row:
        return _Tally(np.arange(len(true)), *(m.sum(1) for m in (true & pred, pred, true)))
    each = np.ones(len(true)) if weights is None else weights
    return _Tally(columns, *(each @ m for m in (true & pred, pred, true)))


def _ratio(name: str, tally: _Tally, average: str | None, zero_division: Any, weights: Any) -> Any:
    """Precision, recall or F1 from a tally. ``weights`` serves the average over rows."""
    allowed = zero_division in ("warn", 0, 1) or zero_division != zero_division
    require(allowed, "zero_division", "'warn', 0, 1 or NaN", zero_division)
    labels, right, predicted, actual = tally
    if average == "micro":
        right, predicted, actual = (counts.sum(keepdims=True) for counts in tally[1:])
    whole = {"precision": predicted, "recall": actual, "f1-score": (predicted + actual) / 2}[name]
    if zero_division == "warn" and not whole.all():
        lack = {"precision": "predicted", "recall": "true"}.get(name, "true or predicted")
        which = listed(labels if average == "micro" else labels[whole == 0])
        where = f"row {which} has no {lack} label" if average == "samples" else None
        warn(
            f"The {name} is undefined and counts as 0, as {where or f'{which} is never {lack}'}. "
            "Set zero_division to choose the value."
        )
    scores = np.full(len(whole), 0.0 if zero_division == "warn" else float(zero_division))
    np.divide(right, whole, out=scores, where=whole != 0)
    if average is None:
        return scores
    known = ~np.isnan(scores)
    shares = actual if average == "weighted" else weights if average == "samples" else None
    if shares is not None and shares[known].any():
        return float(np.average(scores[known], weights=shares[known]))
    return float(scores[known].mean()) if known.any() else np.nan


def _ratio_score(name: str, function_name: str, meaning: str) -> Any:
    """Make one of the three scores that differ only in their ratio."""

    def score(
        y_true: Any,
        y_pred: Any,
        *,
        labels: Any = None,
        pos_label: Any = 1,
        average: str | None = "binary",
        sample_weight: Any = None,
        zero_division: Any = "warn",
    ) -> Any:
        """{meaning}

        Parameters
        ----------
        labels : list, optional
            The classes to average over. By default all that occur.
        pos_label : label
            The class to score with ``average="binary"``.
        average : {{"binary", "micro", "macro", "weighted", "samples", None}}
            "macro" is the mean over classes, and "weighted" weighs them by their true rows.
            "micro" pools the counts, "samples" scores each multi-label row, and None gives an
            array with each class's score.
        zero_division : {{"warn", 0, 1, nan}}
            The score of a class with nothing to divide by. Averages leave NaN out.
        """
        check_choice("average", average, _AVERAGES)
        true, pred, weights = _read(y_true, y_pred, sample_weight, as_labels)
        if average == "binary":
            labels = _positive(true, pred, pos_label)
        elif pos_label not in (None, 1):
            warn(f"pos_label={pos_label!r} applies only to average='binary'. Use labels instead.")
        tally = _tally(true, pred, weights, labels, by_row=average == "samples")
        return _ratio(name, tally, average, zero_division, weights)

    score.__name__ = score.__qualname__ = function_name
    score.__doc__ = (score.__doc__ or "").format(meaning=meaning)
    return score


def _positive(true: Array, pred: Array, pos_label: Any) -> list[Any]:
    seen = _number(true, pred, None)[0].tolist() if true.shape[1] == 1 else None
    if seen is None or len(seen) > 2:
        raise ValueError(
            f"average='binary' needs two classes, got {len(seen or true[0])}. "
            "Choose 'macro', 'micro', 'weighted' or None."
        )
    require(len(seen) == 1 or pos_label in seen, "pos_label", f"one of {listed(seen)}", pos_label)
    return [pos_label]


precision_score = _ratio_score(
    "precision", "precision_score", "Of the rows predicted as a class, the fraction truly in it."
)
recall_score = _ratio_score(
    "recall", "recall_score", "Of the rows truly in a class, the fraction predicted as it."
)
f1_score = _ratio_score("f1-score", "f1_score", "The harmonic mean of precision and recall.")


def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes in ``y_true``. If ``adjusted``, guessing scores 0."""
    true, pred, weights = _read(y_true, y_pred, sample_weight, as_labels)
    require(true.shape[1] == 1, "y_true", "one label a row", true[0].tolist())
    _, right, _, actual = _tally(true, pred, weights, None)
    recalls = right[actual > 0] / actual[actual > 0]
    chance = 1 / len(recalls) if adjusted else 0
    return float((recalls.mean() - chance) / (1 - chance))


def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """A table of each class's precision, recall, F1 and true rows, and their averages.

    ``target_names`` replaces the labels in it. It is text, or a dict if ``output_dict``.
    """
    check_count("digits", digits, least=0)
    true, pred, weights = _read(y_true, y_pred, sample_weight, as_labels)
    tally = _tally(true, pred, weights, labels)
    names = [str(name) for name in (tally.labels if target_names is None else target_names)]
    rule = f"{len(tally.labels)} names, one for each class"
    require(len(names) == len(tally.labels), "target_names", rule, target_names)

    each = [_ratio(ratio, tally, None, zero_division, None) for ratio in _RATIOS]
    classes = list(zip(names, np.transpose([*each, tally.actual]).tolist(), strict=True))
    tallies = dict.fromkeys(["micro", "macro", "weighted"], tally)
    if true.shape[1] > 1:
        tallies["samples"] = _tally(true, pred, weights, labels, by_row=True)
    quietly = 0 if zero_division == "warn" else zero_division
    averages: list[tuple[str, list[Any]]] = []
    for average, counts in tallies.items():
        ratios = [_ratio(ratio, counts, average, quietly, weights) for ratio in _RATIOS]
        averages.append((f"{average} avg", [*ratios, float(tally.actual.sum())]))
    if true.shape[1] == 1 and np.concatenate(_number(true, pred, labels)[1:]).max() < len(names):
        # With every class counted, the three micro averages are all the accuracy.
        averages[0] = "accuracy", [None, None, *averages[0][1][2:]]

    if not output_dict:
        return _report_text(classes, averages, digits, weighted=weights is not None)
    return {
        name: row[2] if row[0] is None else dict(zip((*_RATIOS, "support"), row, strict=True))
        for name, row in classes + averages
    }


def _report_text(classes: list[Any], averages: list[Any], digits: int, weighted: bool) -> str:
    def cells(name: str, row: list[Any]) -> list[str]:
        ratios = ["" if ratio is None else f"{ratio:.{digits}f}" for ratio in row[:3]]
        text = name if name.isprintable() else repr(name)  # A label must not drive the terminal.
        return [text, *ratios, str(row[3] if weighted else int(row[3]))]

    parts = [[["", *_RATIOS, "support"]], *([cells(*r) for r in p] for p in (classes, averages))]
    width = max(digits, *(len(line[0]) for part in parts for line in part))
    layout = f"{{:>{width}}} " + " {:>9}" * 4 + "\n"
    return "\n".join("".join(layout.format(*line) for line in part) for part in parts)


def _over_outputs(scores: Array, multioutput: Any, variance: Array | None = None) -> Any:
    if not isinstance(multioutput, str):
        weights = as_values(multioutput, "multioutput")
        rule = f"{len(scores)} weights, one for each output"
        require(weights.shape == scores.shape and weights.sum(), "multioutput", rule, multioutput)
        return float(np.average(scores, weights=weights))
    extra = [] if variance is None else ["variance_weighted"]
    check_choice("multioutput", multioutput, ["raw_values", "uniform_average", *extra])
    if multioutput == "variance_weighted" and np.any(variance):
        return float(np.average(scores, weights=variance))
    return scores if multioutput == "raw_values" else float(scores.mean())


def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean size of the errors.

    ``multioutput`` is "uniform_average", "raw_values" for an array, or a weight for each output.
    """
    true, pred, weights = _read(y_true, y_pred, sample_weight, _as_floats)
    return _over_outputs(stacked_error(true, pred, np.abs, weights), multioutput)


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean square of the errors. The parameters are those of `mean_absolute_error`."""
    true, pred, weights = _read(y_true, y_pred, sample_weight, _as_floats)
    return _over_outputs(stacked_error(true, pred, np.square, weights), multioutput)


def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """The share of the variance that is explained: 1 is perfect, and the mean scores 0.

    ``multioutput`` is as in `mean_absolute_error`, or "variance_weighted". With ``force_finite``,
    a constant ``y_true`` scores 1 if it is predicted exactly and 0 if not.

    Examples
    --------
    >>> r2_score([1, 2, 3], [1, 2, 4])
    0.5
    """
    true, pred, weights = _read(y_true, y_pred, sample_weight, _as_floats)
    if len(true) < 2:
        warn("R² is undefined for a single row.")
        return np.nan
    variance = stacked_variance(true, weights)
    scores = stacked_r2(stacked_error(true, pred, np.square, weights), variance, force_finite)
    return _over_outputs(scores, multioutput, variance)
