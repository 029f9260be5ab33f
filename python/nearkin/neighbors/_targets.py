"""What a model knows of each training row besides its features: its target and its frame index."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Array, is_instance, listed, warn
from .._base import require
from .._labels import as_columns, as_labels, as_values, encode, kind_of


class Growing:
    """An array that never changes, yet is extended in time proportional to what is added."""

    def __init__(self, values: Array, room: Array | None = None) -> None:
        self.values = values
        self._room = [] if room is None else [room]

    def __reduce__(self) -> tuple[Any, ...]:
        return Growing, (self.values,)

    def extended(self, more: Array) -> Growing:
        """These values, then ``more`` of the same type."""
        size, total = len(self.values), len(self.values) + len(more)
        try:
            room = self._room.pop()  # Only one successor may write after our last row.
        except IndexError:
            room = self.values
        if len(room) < total:
            room = np.empty((total + total // 2, *more.shape[1:]), self.values.dtype)
            room[:size] = self.values
        room[size:total] = more
        return Growing(room[:total], room)


def frame_index(*candidates: Any) -> Array | None:
    """A copy of the index of the first pandas object given."""
    for given in candidates:
        if is_instance(given, "pandas", "DataFrame") or is_instance(given, "pandas", "Series"):
            return np.array(given.index)
    return None


def extend_index(
    index: Growing | None, size: int, more: Array | None, added: int
) -> Growing | None:
    """The index of ``size`` rows and ``added`` more. None stands for the row numbers."""
    if index is None and more is None:
        return None
    row_numbers = np.arange(size, size + added)
    more = row_numbers if more is None else more
    if index is None:
        if more.dtype.kind in "iu" and np.array_equal(more, row_numbers):
            return None
        index = Growing(np.arange(size) if size else more[:0])
    if index.values.dtype not in (more.dtype, object):
        alike = index.values.dtype.kind == more.dtype.kind
        index = Growing(
            index.values.astype(np.result_type(index.values, more) if alike else object)
        )
    return index.extended(more)


class Targets:
    """The training targets as the core's ballots take them. It never changes.

    ``values`` is (rows, outputs): float64 for a regressor; for a classifier, int32 places in each
    output's sorted ``classes``, which ``counts`` counts. ``outputs_2d`` is the shape of ``y``, and
    ``growing`` says that more rows, and so more classes, may come.
    """

    def __init__(
        self,
        values: Array | Growing,
        classes: list[Array] | None,
        outputs_2d: bool,
        growing: bool = False,
        counts: list[Array] | None = None,
    ) -> None:
        self._store = values if isinstance(values, Growing) else Growing(values)
        self.values, self.classes = self._store.values, classes or []
        self.outputs_2d, self.growing = outputs_2d, growing
        if counts:
            self.counts = counts
        self.shortcuts: dict[str, Any] = {}  # The cache of KPredictor._vote.

    @cached_property
    def counts(self) -> list[Array]:
        """The rows of each class, for each output."""
        pairs = zip(self.values.T, self.classes, strict=False)
        return [np.bincount(codes, minlength=len(labels)) for codes, labels in pairs]

    def __reduce__(self) -> tuple[Any, ...]:
        return Targets, (self.values, self.classes, self.outputs_2d, self.growing, self.counts)

    @classmethod
    def read(cls, y: Any, classify: bool) -> Targets:
        """Check and copy what the user passed as ``y``."""
        if not classify:
            values = as_values(y)
            return cls(np.array(as_columns(values), order="C"), None, values.ndim == 2)
        labels = as_labels(y)
        if labels.shape[1:] == (1,):
            exceptions = sys.modules.get("sklearn.exceptions")
            warn(
                "A column-vector y was passed when a 1d array was expected, so it was flattened.",
                getattr(exceptions, "DataConversionWarning", UserWarning),
            )
        classes, codes = zip(*map(encode, as_columns(labels).T), strict=True)
        values = np.stack(codes, axis=1) if len(codes) > 1 else codes[0].reshape(-1, 1)
        return cls(values, list(classes), len(codes) > 1)

    def holding(self, values: Array) -> Targets:
        """Other rows of targets, under these classes and counts."""
        return Targets(values, self.classes, self.outputs_2d, self.growing, self.counts)

    def attributes(self) -> dict[str, Any]:
        """The fitted attributes that show the classes, if there are any."""
        if not self.classes:
            return {}
        classes = [labels.copy() for labels in self.classes]
        return {
            "classes_": classes if self.outputs_2d else classes[0],
            "outputs_2d_": self.outputs_2d,
        }

    def declared(self, classes: Any) -> Targets:
        """These targets, open to more rows, and knowing of ``classes`` that have no row yet."""
        if classes is None:
            return Targets(self._store, self.classes, self.outputs_2d, True, self.counts)
        named = [as_labels(c, "classes") for c in (classes if self.outputs_2d else [classes])]
        flat = all(c.ndim == 1 for c in named) and len(named) == len(self.classes)
        require(flat, "classes", "a list of labels, or one such list for each output", classes)
        return self.extended(Targets(self.values[:0], named, self.outputs_2d))

    def extended(self, more: Targets) -> Targets:
        """These targets and then more, whose classes may be new."""
        if more.values.shape[1] != self.values.shape[1]:
            raise ValueError(
                f"y must have the {self.values.shape[1]} output(s) seen so far, "
                f"got {more.values.shape[1]}."
            )
        store, added, classes, counts = self._store, more.values.copy(), [], []
        for output, (known, new) in enumerate(zip(self.classes, more.classes, strict=True)):
            if len(new) and kind_of(type(known[0])) != kind_of(type(new[0])):
                raise ValueError(
                    f"The labels must be of one type, but they mix {listed(known[:1])}, seen "
                    f"before, with {listed(new[:1])}."
                )
            merged, places = encode(np.concatenate([known, new]) if len(new) else known)
            old_places, new_places = places[: len(known)], places[len(known) :]
            if old_places[-1] != len(known) - 1:  # A new class sorts before an old one.
                store = Growing(store.values.copy())
                store.values[:, output] = old_places.take(store.values[:, output])
            added[:, output] = new_places.take(added[:, output])
            count = np.zeros(len(merged), np.int64)
            count[old_places] = self.counts[output]
            count[new_places] += more.counts[output]
            classes.append(merged)
            counts.append(count)
        return Targets(store.extended(added), classes, self.outputs_2d, True, counts)

    def decode(self, table: Array, classes: list[Array] | None = None) -> Array:
        """A (rows, outputs) table of class numbers or values, shaped and typed like ``y``."""
        classes = classes or self.classes
        if not self.outputs_2d:
            return classes[0][table.ravel()] if classes else table.ravel()
        if not classes:
            return table
        return np.stack([labels[table[:, at]] for at, labels in enumerate(classes)], axis=1)

    def factors(self, class_weight: Any) -> Array | None:
        """What each class's votes are multiplied by, the outputs side by side."""
        if class_weight is None:
            return None
        if isinstance(class_weight, str) and class_weight == "balanced":
            return np.concatenate(
                [n.sum() / (np.count_nonzero(n) * np.maximum(n, 1)) for n in self.counts]
            )
        mappings = class_weight if isinstance(class_weight, list | tuple) else [class_weight]
        valid = len(mappings) == len(self.classes) and all(isinstance(m, Mapping) for m in mappings)
        form = f"a list of {len(self.classes)} mappings" if self.outputs_2d else "a mapping"
        require(valid, "class_weight", f"None, 'balanced' or {form}", class_weight)
        return np.concatenate(list(map(self._factors_of, mappings, self.classes)))

    def _factors_of(self, mapping: Mapping[Any, Any], classes: Array) -> Array:
        for label, factor in mapping.items():
            valid = isinstance(factor, numbers.Real) and 0 <= float(factor) < np.inf
            require(valid, f"class_weight[{label!r}]", "finite and not negative", factor)
        labels = list(classes)
        known, kind = set(labels), kind_of(type(labels[0]))
        unknown = [label for label in mapping if label not in known]
        if self.growing:
            unknown = [label for label in unknown if kind_of(type(label)) != kind]
        # Spare keys are harmless where every class has its own; otherwise they may be misspelt.
        if unknown and not known <= mapping.keys():
            raise ValueError(
                f"class_weight names {listed(unknown)}, but the classes are {listed(labels)}."
            )
        return np.array([mapping.get(label, 1.0) for label in labels], np.float64)
