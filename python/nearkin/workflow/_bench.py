"""Time predictions on this machine."""

from __future__ import annotations

import time
from importlib.util import find_spec
from typing import Any

import numpy as np

from .. import _core
from .._base import check_count
from ..encoding.table import Table, array_columns, numbered
from ._examples import read_examples, split
from ._learning import fit_examples
from ._settings import Settings

_SECONDS = 0.3  # Spent on repeats of each timing: more is steadier and slower.


def bench(
    data: Any = None, *, rows: int | None = None, features: int | None = None, **options: Any
) -> dict[str, Any]:
    """Measure predictions a second on 1, 2, 4... threads, and scikit-learn's if it is installed.

    A tenth of the rows are the queries. Without ``data``, the table is ``rows`` (50,000) by
    ``features`` (32) of normal random numbers. Encoding and scaling are not timed.
    """
    settings = Settings(**options)
    if data is None:
        shape = check_count("rows", rows or 50_000), check_count("features", features or 32)
        X = np.random.default_rng(0).normal(size=shape)
        cells = [*array_columns(X), (X[:, 0] > 0).astype(int)]
        data = Table.of(numbered(len(cells)), cells, source="random numbers")
    elif rows or features:
        raise ValueError("--rows and --features shape the random table, so they take no data.")
    labels, train, test = read_examples(data, None, settings)
    if test is None:
        train, test = split(train, "regression", 0.1, 0)
    model = fit_examples(train, labels, settings)
    knn, queries = model[-1], model[:-1].transform(test.table)
    most = _core.thread_count(settings.n_jobs)
    counts = sorted({most, *(1 << power for power in range(most.bit_length()))})
    timings: list[dict[str, Any]] = []

    def measure(library: str, threads: int, estimator: Any) -> None:
        settings.progress("Timing", len(timings) / (len(counts) + 1))
        rate = throughput(estimator, queries)
        speed_up = rate / timings[0]["queries_per_second"] if timings else 1.0
        timings.append(
            {
                "library": library,
                "threads": threads,
                "queries_per_second": rate,
                "speed_up": speed_up,
            }
        )

    for threads in counts:
        measure("nearkin", threads, knn.set_params(n_jobs=threads))
    if find_spec("sklearn"):
        from sklearn import neighbors
        from threadpoolctl import threadpool_limits

        shared = {name: getattr(knn, name) for name in ("n_neighbors", "weights", "metric", "p")}
        peer = getattr(neighbors, type(knn).__name__)(**shared, n_jobs=most)
        with threadpool_limits(most):
            measure("scikit-learn", most, peer.fit(model[:-1].transform(train.table), train.y))
    return {
        "instruction_set": _core.instruction_sets()[-1],
        "train_rows": len(train.y),
        "queries": len(queries),
        "columns": queries.shape[1],
        "timings": timings,
    }


def throughput(estimator: Any, queries: Any) -> float:
    """Predictions a second, at the best of some repeats."""
    times: list[float] = []
    while sum(times) < _SECONDS:
        start = time.perf_counter()
        estimator.predict(queries)
        times.append(time.perf_counter() - start)
    return len(queries) / min(times)
