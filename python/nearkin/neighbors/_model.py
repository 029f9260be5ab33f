"""A fitted model as one value that never changes: how it is built, extended, saved and restored."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._arrays import Array, Columns, for_core, is_sparse, warn
from .._base import check_choice, check_count, require
from .._labels import encode
from ._distances import SPARSE_METRICS, TREELESS_METRICS, Metric, resolve
from ._searchers import Custom, Native, Precomputed, Searcher
from ._targets import Growing, Targets, extend_index


class Layout(NamedTuple):
    """How to arrange the rows. It changes the speed of a search, and never its answer."""

    algorithm: Any
    leaf_size: int
    k: int

    def checked(self) -> Layout:
        """The same, with plain values, if they are valid."""
        check_choice("algorithm", self.algorithm, ("auto", "brute", "kd_tree", "ball_tree"))
        leaf_size, k = check_count("leaf_size", self.leaf_size), check_count("n_neighbors", self.k)
        return Layout(self.algorithm, leaf_size, k)


def build_searcher(
    table: Any,
    metric: Metric,
    layout: Layout,
    n_jobs: int | None,
    first: Any = None,
    defer: bool = False,
    survey: int | None = None,
) -> Searcher:
    """Copy the training rows into the searcher that suits the metric.

    With ``defer`` the table is ours to keep. For a shard of a larger set, ``first`` is a table
    that starts with the first row of that set.
    """
    algorithm, wants_tree = layout.algorithm, layout.algorithm.endswith("tree")
    if not isinstance(metric.name, str):
        # A ball tree takes any metric, and a scan gives its answer without trusting the function.
        suits = algorithm != "kd_tree" or not callable(metric.name)
        require(suits, "algorithm", "'auto' or 'brute' for a function", algorithm)
        return Custom(table, metric)
    if metric.name == "precomputed":
        require(not wants_tree, "algorithm", "'auto' or 'brute' with 'precomputed'", algorithm)
        return Precomputed(table, metric)
    if metric.params.get("p", 1) < 1:
        require(not wants_tree, "algorithm", "'auto' or 'brute' for p below 1", algorithm)
    if metric.name in TREELESS_METRICS and wants_tree:
        # Code written for scikit-learn asks for its ball tree here. A scan has the same answer.
        rule = f"'auto' or 'brute' for {metric.name}"
        require(algorithm == "ball_tree", "algorithm", rule, algorithm)
        algorithm = "auto"
    if is_sparse(table):
        if metric.name not in SPARSE_METRICS:
            raise ValueError(
                f"Metric {metric.name!r} not valid for sparse input, which takes a function or "
                f"one of {', '.join(SPARSE_METRICS)}. Convert X with toarray() for another."
            )
        if wants_tree:
            warn(f"Sparse input is searched by brute force: {algorithm} needs dense rows.")
            algorithm = "brute"
    # A user's array is always copied: one that NumPy unpickled lies over bytes, yet is writable.
    n_rows, memory = table.shape[0], defer and getattr(table, "base", None)
    index = _core.Index(
        for_core(table),
        metric.distance(table if first is None else first),
        algorithm=algorithm,
        leaf_size=min(layout.leaf_size, n_rows),
        k=min(layout.k, n_rows),
        defer=defer,
        n_jobs=n_jobs,
        memory=memory if type(memory) is bytes else None,
        survey=survey,
    )
    return Native(index, metric, is_sparse(table))


@dataclass(frozen=True, slots=True)
class Model:
    """All that queries read. An estimator swaps it in one assignment, so each sees a whole one."""

    searcher: Searcher
    layout: Layout
    columns: Columns
    targets: Targets | None
    row_index: Growing | None
    built_with_jobs: int | None
    # The core's index, if a plain array needs none of our checks on its way there.
    direct: _core.Index | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "direct", None if self.columns.names else self.searcher.direct)

    def extended(
        self, table: Any, targets: Targets | None, row_index: Array | None, n_jobs: int | None
    ) -> Model:
        """This model with more rows."""
        return replace(
            self,
            targets=self.targets and targets and self.targets.extended(targets),
            row_index=extend_index(self.row_index, self.searcher.n_rows, row_index, table.shape[0]),
            searcher=self.searcher.appended(table, n_jobs),
        )

    def state(self) -> dict[str, Any]:
        """Plain values and arrays, from which `restore` rebuilds this model."""
        metric, targets = self.searcher.metric, self.targets
        return {
            "rows": self.searcher.rows(),
            "metric": metric.name,
            "metric_params": metric.params,
            **self.layout._asdict(),
            "names": self.columns.names,
            "row_index": self.row_index and self.row_index.values,
            "targets": targets and targets.values,
            "classes": targets and targets.classes,
            "outputs_2d": targets and targets.outputs_2d,
            "growing": targets and targets.growing,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        searcher = self.searcher
        if not isinstance(searcher, Native) or searcher.sparse:
            return restore, (self.state(), self.built_with_jobs)
        rows = (searcher.n_rows, self.columns.width), *searcher.index.packed()
        settings = tuple(searcher.metric), tuple(self.layout), self.columns.names
        return unpickle, (rows, *settings, self.targets, self.row_index, self.built_with_jobs)


def unpickle(
    rows: tuple[tuple[int, int], bytes, str, int],
    metric: Any,
    layout: Any,
    names: list[str] | None,
    targets: Targets | None,
    row_index: Growing | None,
    n_jobs: int | None,
) -> Model:
    """A model of dense rows. A pickle is trusted, so they are neither checked nor copied."""
    (shape, memory, dtype, survey), layout = rows, Layout(*layout)
    table = np.ndarray(shape, dtype, memory)
    searcher = build_searcher(table, Metric(*metric), layout, n_jobs, defer=True, survey=survey)
    return Model(searcher, layout, Columns(shape[1], names), targets, row_index, n_jobs)


def restore(state: dict[str, Any], n_jobs: int | None) -> Model:
    """The model that had this state. It may come from a file, so it is checked."""
    table, names, row_index = state["rows"], state["names"], state["row_index"]
    n_rows, width = table.shape
    require(names is None or len(names) == width, "names", f"{width} column names", names)
    require(row_index is None or len(row_index) == n_rows, "row_index", "one a row", row_index)
    metric = resolve(state["metric"], None, state["metric_params"])
    layout = Layout(*(state[name] for name in Layout._fields)).checked()
    if is_sparse(table) and layout.algorithm.endswith("tree"):
        layout = layout._replace(algorithm="brute")  # The user was told when fitting.
    targets = None if state["targets"] is None else _restore_targets(state, n_rows)
    searcher = build_searcher(table, metric, layout, n_jobs, defer=True)
    index = None if row_index is None else Growing(row_index)
    return Model(searcher, layout, Columns(width, names), targets, index, n_jobs)


def _restore_targets(state: dict[str, Any], n_rows: int) -> Targets:
    classes = list(state["classes"])
    values = np.require(state["targets"], np.int32 if classes else np.float64, ["C", "A"])
    outputs = len(classes) or values.shape[-1]
    whole = values.shape == (n_rows, outputs) and (state["outputs_2d"] or outputs == 1)
    require(whole, "The shape of the targets", f"{n_rows} rows by outputs", values.shape)
    for codes, labels in zip(values.T, classes, strict=False):
        ordered = np.array_equal(encode(labels)[0], labels)
        valid = ordered and 0 <= codes.min() <= codes.max() < len(labels)
        require(valid, "The classes", "sorted, and cover every target", labels)
    return Targets(values, classes, bool(state["outputs_2d"]), bool(state["growing"]))
