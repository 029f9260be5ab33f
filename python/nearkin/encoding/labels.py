"""What a label column means: classes to tell apart, or a quantity to estimate."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from .._arrays import Array, listed
from .._base import check_choice
from .cells import key_of, text_of
from .column import Column
from .table import Table

MAX_NUMBERED_CLASSES = 20  # Whole numbers with more distinct values are taken as a quantity.


class Labels(NamedTuple):
    """The labels ``y`` of the table's ``rows`` that have one, and what was decided about them."""

    name: str
    task: str
    y: Array
    rows: Array
    notes: list[str]


def read_labels(
    table: Table,
    label: str | int | None = None,
    task: str | None = None,
    like: Labels | None = None,
) -> Labels:
    """Read a table's label column.

    Parameters
    ----------
    label : str or int, optional
        A name, or a position from 1. By default the last column.
    task : {"classification", "regression"}, optional
        By default text, or a few distinct whole numbers, means classification.
    like : Labels, optional
        Training labels, whose task and spellings these test labels take.
    """
    check_choice("task", task, ("classification", "regression", None))
    at = len(table.names) - 1 if label is None else table.position(label)
    name, task = table.names[at], like.task if like else task
    column = Column(table, at, "Correct it, or give --task classification if these are classes.")
    kind, unit = column.kind()
    if kind == "empty":
        raise ValueError(f"{table.source} has no labels in {name!r}. Choose a column with --label.")

    if task is None and kind == "number":
        numbers = column.numbers(unit)
        task = "classification" if _few_and_whole(numbers[~np.isnan(numbers)]) else "regression"
    if task == "regression":
        column.advice = "Regression needs numbers."
        numbers = column.numbers(unit).astype(np.float64)
        rows, notes = np.flatnonzero(~np.isnan(numbers)), list[str]()
        y = numbers[rows]
    else:
        y, rows, notes = _classes(column, kind == "number" and not unit, like)
        if task is None and (count := len(set(y.tolist()))) > max(20, len(y) * 0.9):
            raise ValueError(
                f"{table.source}: the label {name!r} has {count:,} different values in {len(y):,} "
                "rows. Choose another column with --label, or give --task classification."
            )
    if len(rows) < len(table):
        places = np.delete(table.places, rows)
        notes.append(
            f"Rows left out for having no label: {len(places):,} ({table.unit} {listed(places)})"
        )
    return Labels(name, task or "classification", y, rows, notes)


def _few_and_whole(numbers: Array) -> bool:
    distinct = np.unique(numbers)
    few = len(distinct) <= min(MAX_NUMBERED_CLASSES, max(2, 0.75 * len(numbers)))
    return few and bool((distinct == np.floor(distinct)).all())


def _classes(column: Column, numeric: bool, like: Labels | None) -> tuple[Array, Array, list[str]]:
    """Each class in its commonest spelling, or as an integer where that loses nothing."""
    values, codes = column.distinct
    keys = column.keys
    if numeric:
        try:
            numbers = np.empty(len(values))
            numbers[codes] = column.numbers()
        except ValueError:
            numeric = False  # The caller asked for classes, so "3+" is one.
        else:
            # Where float64 is too coarse to tell codes apart, their text does.
            pairs = zip(numbers.tolist(), keys, strict=True)
            keys = [key if abs(number) >= 1e15 else key_of(number) for number, key in pairs]

    spellings: dict[str, Counter[str]] = {}
    for value, key, count in zip(values, keys, np.bincount(codes).tolist(), strict=True):
        if key:
            text = text_of(value)
            text = key if numeric and not re.match(r"0\d", text) else " ".join(text.split())
            spellings.setdefault(key, Counter())[text] += count
    shown = {key: counts.most_common(1)[0][0] for key, counts in spellings.items()}
    merged = [" = ".join(map(repr, counts)) for counts in spellings.values() if len(counts) > 1]
    notes = [f"Taken as one class: {'; '.join(merged[:8])}"] if merged else []
    if like:
        shown |= {key_of(name): str(name) for name in set(like.y.tolist())}

    names = np.array([shown.get(key, "0") for key in keys], object)
    whole = np.array([bool(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name)) for name in names])
    if like.y.dtype.kind == "i" if like else whole.all():
        if not whole.all():
            column.refuse(~whole[codes], "is not a whole number, as the training labels are.")
        names = names.astype(np.int64)
    rows = np.flatnonzero(np.array(list(map(bool, keys)))[codes])
    return names[codes[rows]], rows, notes
