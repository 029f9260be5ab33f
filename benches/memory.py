"""The index's size and the queries' working memory, on the batch workloads.

An index may hold 1.6 times its input, plus 32 bytes a row. Working memory is the peak above
the resting level and the output. It must not grow with the number of queries.
"""

from functools import partial

import numpy as np

import nearkin
import workloads
from harness import NOISE_MB, Report, Row, built, extra_memory, in_process, parser, select

GROWTH = 4
# Queries are repeated to at least this many numbers, so that they fill a batch of the search.
LEAST_NUMBERS = 1_500_000


def measure(name: str) -> Row:
    workload = workloads.BATCHES[name]
    X, Q, _ = workload.arrays()
    model = nearkin.NearestNeighbors(n_neighbors=10, metric=workload.metric)
    fit_mb, _ = extra_memory(lambda: built(model.fit(X)))
    model.kneighbors(Q)  # Starts the threads.
    working = []
    least = -(-LEAST_NUMBERS // Q.size)
    for copies in (least, GROWTH * least):
        peak, output = extra_memory(partial(model.kneighbors, np.tile(Q, (copies, 1))))
        beyond = max(peak - sum(array.nbytes for array in output) / 1e6, 0.0)
        working.append(round(beyond, 1))
    size, limit = model._fitted().searcher.index.nbytes, 1.6 * X.nbytes + 32 * len(X)
    return {
        "workload": name,
        "input MB": X.nbytes / 1e6,
        "index MB": size / 1e6,
        "limit MB": limit / 1e6,
        "within": size <= limit,
        "fit's peak MB": fit_mb,
        "queries": least * len(Q),
        "working MB": working[0],
        f"with {GROWTH}x the queries": working[1],
        "bounded": working[1] <= working[0] + NOISE_MB,
    }


def main() -> None:
    args = parser(__doc__).parse_args()
    report = Report("memory", partial=bool(args.names))
    for name in select(workloads.BATCHES, args.names):
        report.add(in_process(measure, name))
    report.save()


if __name__ == "__main__":
    main()
