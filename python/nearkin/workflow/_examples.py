"""Read labelled rows, and say what was read."""

from __future__ import annotations

import contextlib
import os
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, listed
from ..datasets import read_table
from ..encoding import Labels, Table, TableEncoder, read_labels
from ..encoding.cells import is_id, key_of
from ..encoding.encoder import Encoded, tally
from ..encoding.table import to_table
from ..splitting import train_test_split
from ._settings import Settings


class Examples(NamedTuple):
    """Rows, with their labels ``y``."""

    table: Table
    y: Array

    def take(self, rows: Array) -> Examples:
        return Examples(self.table[rows], self.y[rows])


def read_examples(
    data: Any, test: Any, settings: Settings
) -> tuple[Labels, Examples, Examples | None]:
    """The labels' meaning, the training rows, and any test rows: ``test``, or a part of data."""
    table = _read(data, settings)
    label = _last_column(table, settings) if settings.label is None else settings.label
    if table.unit == "file" and not any(table["label"]):
        raise ValueError(
            f"{table.source} has no labels. Name each file LABEL_..., or give each label a folder."
        )
    labels = read_labels(table, label, settings.task)
    guessed = settings.label is None and table.unit != "file"
    settings.log(
        f"Label: {labels.name!r}" + " (the last column; --label chooses another)" * guessed
    )
    if labels.task == "classification":
        classes = sorted(set(labels.y.tolist()))
        if len(classes) == 1:
            raise ValueError(
                f"{table.source}: every label in {labels.name!r} is {classes[0]!r}, so there is "
                "nothing to tell apart. Choose another column with --label."
            )
        settings.log(f"Task: classification, with {len(classes):,} classes: {listed(classes, 10)}")
    else:
        settings.log(f"Task: regression, from {labels.y.min():g} to {labels.y.max():g}")
        if settings.label is None and settings.task is None:
            _suggest_classes(table, settings)
    train, held_out = _labelled(table, labels, settings), None
    if (is_test := train.table.is_test) is not None:
        if is_test.all():
            raise ValueError(f"{table.source} has no labels in its training part.")
        settings.log(f"Its own parts: {(~is_test).sum():,} to train, {is_test.sum():,} to test")
        train, held_out = train.take(~is_test), train.take(is_test) if is_test.any() else None
    if test is not None:
        words = (cells[:1000] for cells in table.cells if cells.dtype == object and not table.named)
        known = {key_of(word) for column in words for word in column}
        other = _read(test, settings, like=table.names if table.named else (), known=known)
        if other.is_test is not None:
            other = other[other.is_test]
            settings.log(f"Only its test part is used: {len(other):,} rows")
        label = labels.name if table.named and other.named else table.position(labels.name) + 1
        if isinstance(label, int) and len(other.names) != len(table.names):
            raise ValueError(
                f"{other.source} has {len(other.names)} columns, but with no header to match them "
                f"by, it needs the {len(table.names)} of {table.source}."
            )
        held_out = _labelled(other, read_labels(other, label, like=labels), settings)
    return labels, train, held_out


def _read(data: Any, settings: Settings, **options: Any) -> Table:
    if isinstance(data, str | os.PathLike):
        options |= {"n_jobs": settings.n_jobs, "progress": partial(settings.progress, "Reading")}
        data = read_table(data, **options, **settings.read)
    table = to_table(data)
    settings.log(f"Read {table.source}: {len(table):,} rows, {len(table.names):,} columns")
    for note in (*table.notes, *line_notes(table.blank_rows, table.joined_lines)):
        settings.log(note)
    return table


def _last_column(table: Table, settings: Settings) -> str:
    used = set(range(len(table.names))) - table.positions(settings.ignore)
    name = table.names[max(used, default=-1)]
    if is_id(name):
        raise ValueError(f"{table.source} ends with the id {name!r}. Name the label with --label.")
    return name


def _suggest_classes(table: Table, settings: Settings) -> None:
    """Many tables have their classes first, or right after an id."""
    at = int(is_id(table.names[0]))
    with contextlib.suppress(ValueError):
        if read_labels(table, at + 1).task == "classification":
            settings.log(f"Hint: {table.names[at]!r} looks like classes; for it, --label {at + 1}")


def _labelled(table: Table, labels: Labels, settings: Settings) -> Examples:
    for note in labels.notes:
        settings.log(note)
    return Examples(table if len(labels.rows) == len(table) else table[labels.rows], labels.y)


def line_notes(blank: int, joined: int) -> list[str]:
    """What to report of a file's lines that made no row."""
    counts = {"Blank rows skipped": blank, "Lines that continue a cell in quotes": joined}
    return [f"{what}: {count:,}" for what, count in counts.items() if count]


def matching_note(encoder: TableEncoder, table: Table) -> list[str]:
    """The line, if any, that warns of columns matched without their names."""
    one_sided = table.named != hasattr(encoder, "feature_names_in_")
    return ["Only one table has a header, so columns are matched by position"] * one_sided


def gap_notes(encoded: Encoded, rows: str) -> list[str]:
    """The lines that report filled cells and unseen categories."""
    unseen = [f"Categories not seen in training: {tally(encoded.unseen)}"] * bool(encoded.unseen)
    return [f"Missing cells filled in the {rows}: {tally(encoded.filled)}", *unseen]


def split(examples: Examples, task: str, test_size: float, seed: int) -> tuple[Examples, Examples]:
    """A seeded split, stratified for classes. Each part keeps the order of the source."""
    stratify = examples.y if task == "classification" else None
    rows = np.arange(len(examples.y))
    train, test = train_test_split(rows, test_size=test_size, random_state=seed, stratify=stratify)
    return examples.take(np.sort(train)), examples.take(np.sort(test))
