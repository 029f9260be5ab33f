"""Turn what users pass as ``y`` into checked labels or numbers, and labels into class numbers."""

from __future__ import annotations

import enum
import numbers
from typing import Any

import numpy as np

from ._arrays import (
    Array,
    as_numbers,
    is_instance,
    is_missing,
    is_sparse,
    listed,
    refuse_cells,
    refuse_complex,
)

_BAND = 1 << 16  # Labels handled at once: they stay in the cache, and Ctrl-C is heard between.


def as_values(y: Any, name: str = "y") -> Array:
    """Finite float64 targets, 1-D or with a column for each output."""
    values = as_numbers(y.toarray() if is_sparse(y) else y, name).astype(np.float64, copy=False)
    _check_shape(values, name)
    refuse_cells(values, ~np.isfinite(values), f"{name} must be finite")
    return values


def as_labels(y: Any, name: str = "y") -> Array:
    """Class labels, 1-D or with a column for each output: none missing, one kind to a column."""
    if is_instance(y, "numpy.ma", "MaskedArray"):
        y = y.tolist()
    labels = np.asarray(y.toarray() if is_sparse(y) else y)
    _check_shape(labels, name)
    if labels.dtype.kind in "US" and not hasattr(y, "dtype"):
        # NumPy would have turned the 1 of ["a", 1] into text.
        given = np.array(y, dtype=object)
        if _check_objects(given, name) not in ({"text"}, {"bytes"}):
            return given
    elif labels.dtype.kind in "OT":
        labels = labels.astype(object, copy=False)
        if _check_objects(labels, name) == {"numbers"}:
            labels = np.array(labels.tolist())
    refuse_complex(labels, name)
    if labels.dtype.kind in "fmM":
        refuse_cells(labels, ~np.isfinite(labels), f"{name} must have no missing or infinite label")
    if labels.dtype.kind == "f":
        rule = f"Unknown label type: continuous. Numeric class labels in {name} must be whole"
        refuse_cells(labels, labels != np.floor(labels), rule)
        if getattr(y, "dtype", "O") == "O":  # NumPy chose floats, which may have merged integers.
            rule = f"Labels in {name} beyond 2**53 must be text, or an array of int64 or uint64"
            refuse_cells(labels, np.abs(labels) > 2**53, rule)
    return labels


def as_columns(y: Array) -> Array:
    """Targets as (rows, outputs)."""
    return y[:, None] if y.ndim == 1 else y


def _check_shape(y: Array, name: str) -> None:
    if y.ndim not in (1, 2) or y.shape[1:] == (0,):
        raise ValueError(
            f"{name} must be 1-D, or 2-D with a column for each output, got shape {y.shape}."
        )


def kind_of(label_type: type) -> str:
    """The family of a type of label. Labels of two families never mix."""
    if issubclass(label_type, enum.Enum):
        return label_type.__name__
    if issubclass(label_type, str | bytes):
        return "text" if issubclass(label_type, str) else "bytes"
    return "numbers" if issubclass(label_type, numbers.Real | np.bool_) else label_type.__name__


def _check_objects(labels: Array, name: str) -> set[str]:
    """Refuse missing and mixed labels, and return the kinds found."""
    found: set[str] = set()
    for column in as_columns(labels).T.tolist():
        kinds = set(map(kind_of, set(map(type, column))))
        found |= kinds
        if kinds == {"text"}:
            continue
        for row, label in enumerate(column):
            if is_missing(label):
                raise ValueError(f"{name} must have no missing label, got {label!r} at row {row}.")
        if len(kinds) > 1:
            first = kind_of(type(column[0]))
            row = next(at for at, label in enumerate(column) if kind_of(type(label)) != first)
            raise ValueError(
                f"The labels in {name} must be of one type, but they mix {column[0]!r} at row 0 "
                f"with {column[row]!r} at row {row}."
            )
    return found


def encode(labels: Array) -> tuple[Array, Array]:
    """The sorted distinct values of 1-D labels, and each label's int32 place among them."""
    if labels.dtype.kind in "OUS":
        # Hashing is several times faster than sorting every string.
        values = labels.tolist()
        try:
            distinct = list(set(values))
            by_name = all(isinstance(label, enum.Enum) for label in distinct)
            distinct.sort(key=(lambda label: label.name) if by_name else None)
        except TypeError as error:
            raise TypeError(
                f"Class labels must be hashable and sortable, got {listed(values[:3])}: {error}."
            ) from None
        place = {label: at for at, label in enumerate(distinct)}
        codes = np.fromiter(map(place.__getitem__, values), np.int32, len(values))
        return np.fromiter(distinct, labels.dtype, len(distinct)), codes
    if labels.dtype.kind in "iubf" and len(labels):
        # Whole numbers in a short range need no sorting: each has a slot in a table.
        low, high = labels.min().item(), labels.max().item()
        if -(2**31) < low <= high < min(low + len(labels), 2**31):
            codes, seen = np.empty(len(labels), np.int32), np.zeros(int(high) - int(low) + 1, bool)
            bands = [slice(at, at + _BAND) for at in range(0, len(labels), _BAND)]
            for band in bands:
                slots = labels[band].astype(np.intp, copy=False)
                if labels.dtype.kind == "f" and (slots != labels[band]).any():
                    break
                slots = slots - int(low) if low else slots
                codes[band], seen[slots] = slots, True
            else:
                places = seen.cumsum(dtype=np.int32) - np.int32(1)
                for band in bands if not seen.all() else ():
                    codes[band] = places.take(codes[band])
                return (seen.nonzero()[0] + int(low)).astype(labels.dtype), codes
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels).astype(np.int32)
