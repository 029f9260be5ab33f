"""Predict a file, a block of rows at a time."""

from __future__ import annotations

import contextlib
import copy
import itertools
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import IO, Any

import numpy as np

from .._arrays import Array, listed
from .._atomic import PathLike, atomic_write, check_output
from .._base import is_classifier, require
from ..datasets import iter_table
from ..encoding import Table, TableEncoder
from ..encoding.cells import is_id
from ..encoding.column import Column
from ..encoding.encoder import Encoded
from ..model_file import load
from ..pipeline import Pipeline
from . import _csv
from ._examples import gap_notes, line_notes, matching_note
from ._settings import quiet

_STEP_CELLS = 1_000_000  # Numbers in and out at once: more takes more memory, fewer more steps.
_OTHER_FORMATS = (".gz", ".json", ".npy", ".npz", ".parquet", ".xls", ".xlsx", ".zip")
_STEP_ROWS = 256  # The least, so that a search of wide rows still fills every core.


def predict(
    model: Any,
    data: PathLike,
    output: PathLike | IO[bytes],
    *,
    proba: bool = False,
    explain: bool = False,
    keep: Sequence[str | int] = (),
    n_jobs: int | None = None,
    read: Mapping[str, Any] | None = None,
    log: Callable[[str], object] = quiet,
    progress: Callable[[str, float], object] = quiet,
) -> int:
    """Write a CSV row for each row of a file, in order and in bounded memory. Return their number.

    Parameters
    ----------
    model : path, or a fitted estimator or pipeline
    output : path or binary file
        A path is replaced only once every row is written, and may not be an input.
    proba : bool
        Add each class's share of the vote.
    explain : bool
        Add each neighbour's place in the training data, its label and its distance.
    keep : list of str or int
        Columns to copy to the output, besides the id columns.
    n_jobs, read, log, progress
        As in `Settings`.
    """
    saved = model if isinstance(model, str | os.PathLike) else None
    with contextlib.ExitStack() as stack:
        if isinstance(output, str | os.PathLike):
            check_output(output, data, saved)
            other = os.fspath(output).lower().endswith(_OTHER_FORMATS)
            require(not other, "The output", "named as the CSV that it is", os.fspath(output))
            output = stack.enter_context(atomic_write(output))
        predictor = _Predictor(model if saved is None else load(saved), proba, explain, n_jobs)
        options = {"n_jobs": n_jobs, "progress": partial(progress, "Predicting"), **(read or {})}
        blocks = iter_table(
            data, like=predictor.names, known=predictor.known, verbatim=keep, **options
        )
        first = next(stack.enter_context(contextlib.closing(blocks)))
        ids = {at for at, name in enumerate(first.names) if is_id(name)}
        kept = sorted(ids | first.positions(keep))
        copied = [first.names[at] for at in kept]
        for note in (f"Reading {first.source}", *first.notes, *predictor.notes(first)):
            log(note)
        log(f"Copied to the output: {listed(copied) or 'no columns'}")

        rows = blank = joined = 0
        heading = _csv.header(copied + predictor.headings)
        for block in itertools.chain([first], blocks):
            blank, joined = blank + block.blank_rows, joined + block.joined_lines
            for start in range(0, len(block), predictor.step):
                part = block[start : start + predictor.step]
                text = _csv.lines([*(part.cells[at] for at in kept), *predictor.columns(part)])
                output.write((text if rows else heading + text).encode(errors="replace"))
                rows += len(part)
    for note in (
        f"Rows predicted: {rows:,}",
        *line_notes(blank, joined),
        *gap_notes(predictor.gaps, "rows"),
    ):
        log(note)
    return rows


class _Predictor:
    """A model taken apart, so that each block is encoded and scaled once for all its outputs."""

    def __init__(self, model: Any, proba: bool, explain: bool, n_jobs: int | None) -> None:
        model = getattr(model, "best_estimator_", model)
        *self.steps, knn = model._all_steps() if isinstance(model, Pipeline) else [model]
        name = type(knn).__name__
        if not hasattr(knn, "explain") or knn._fitted_targets()[1].values.shape[1] > 1:
            raise ValueError(f"The model must predict one label for each row, got a {name}.")
        if proba and not is_classifier(knn):
            raise ValueError("--proba needs classes, but this model is a regression.")
        if explain and not hasattr(knn, "kneighbors"):
            raise ValueError(f"--explain needs a fixed number of neighbours, got a {name}.")
        self.knn: Any = copy.copy(knn)  # The caller's model keeps its own n_jobs.
        self.knn.n_jobs = n_jobs
        self.proba, self.explain = proba, explain
        self.entry = (self.steps or [knn])[0]
        self.encoder = self.steps.pop(0) if isinstance(self.entry, TableEncoder) else None
        self.names = list(getattr(self.entry, "feature_names_in_", ()))
        features = self.encoder.features_ if self.encoder else ()
        self.known = {key for feature in features for key in feature.get("categories", ())}
        self.gaps = Encoded(np.empty(0), Counter(), Counter())

        places: Any = getattr(self.encoder, "places_", None)  # Of no use once rows have been added.
        self.places = places if np.shape(places) == (knn.n_samples_fit_,) else None
        place = "row" if self.places is None else self.entry.place_unit_
        self.headings = ["prediction"]
        if proba:
            self.headings += [f"proba_{label}" for label in np.ravel(knn.classes_).tolist()]
        for rank in range(1, knn.n_neighbors + 1) if explain else ():
            self.headings += [f"neighbor_{rank}_{part}" for part in (place, "label", "distance")]
        self.step = max(_STEP_CELLS // (knn.n_features_in_ + 4 * len(self.headings)), _STEP_ROWS)

    def notes(self, table: Table) -> Iterator[str]:
        label = f" of {self.encoder.label_!r}" if self.encoder and self.encoder.label_ else ""
        task = "classification" if is_classifier(self.knn) else "regression"
        yield f"Task: {task}{label}, from {self.knn.n_samples_fit_:,} training rows"
        yield from matching_note(self.entry, table)
        used = set(self._positions(table))
        unused = [name for at, name in enumerate(table.names) if at not in used]
        yield f"Left out of the search: {listed(unused) or 'no columns'}"

    def _positions(self, table: Table) -> list[int]:
        if self.encoder:
            return self.encoder.match(table)
        if self.names and table.named:
            return [table.position(name) for name in self.names]
        used = [at for at, name in enumerate(table.names) if not is_id(name)]
        if len(used) != self.entry.n_features_in_:
            raise ValueError(
                f"{table.source} has {len(used)} columns besides ids, but the model, which "
                f"matches them by position, takes {self.entry.n_features_in_}."
            )
        return used

    def _numbers(self, table: Table) -> Array:
        if self.encoder:
            encoded = self.encoder.encode(table)
            self.gaps.filled.update(encoded.filled)
            self.gaps.unseen.update(encoded.unseen)
            return encoded.values
        columns = [Column(table, at) for at in self._positions(table)]
        values = [column.numbers() for column in columns]
        for column, gaps in zip(columns, map(np.isnan, values), strict=True):
            if gaps.any() and self.knn.metric != "nan_euclidean":
                column.refuse(gaps, "is missing, and the model has no TableEncoder to fill it.")
        return np.column_stack(values)

    def columns(self, table: Table) -> list[Array]:
        """The output for these rows, as `headings` names it."""
        X = self._numbers(table)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")  # We matched.
            for step in self.steps:
                X = step.transform(X)
            why = self.knn.explain(X) if self.explain else None
            columns = [np.ravel(self.knn.predict(X) if why is None else why.prediction)]
            if self.proba:
                columns += list(np.reshape(self.knn.predict_proba(X), (len(table), -1)).T)
        if why is not None:
            places = why.row if self.places is None else self.places[why.row]
            parts = [part.reshape(len(table), -1).T for part in (places, why.target, why.distance)]
            columns += itertools.chain.from_iterable(zip(*parts, strict=True))
        return columns
