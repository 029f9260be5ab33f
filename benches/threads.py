"""One thread against all, on the batch workloads.

The serial share is the part of the work that no other thread shared. It is read from the time
that cores stood idle: with n threads, (n x wall time - CPU time) / (n - 1) is serial. Uneven last
pieces of work count towards it. By Amdahl's law, it caps the speed-up on any number of cores.
"""

import time
from collections.abc import Callable
from functools import partial

import nearkin
import workloads
from harness import CORES, Report, Row, best_time, built, identical, parser, select, timed

MUST = 0.9 * CORES
MANY_CORES = 64
BUDGET = 0.5


def shared(call: Callable[[], object]) -> tuple[float, float]:
    """The seconds and the serial share of the fastest call."""
    runs = []

    def run() -> None:
        start = time.process_time()
        runs.append((timed(call)[0], time.process_time() - start))

    best_time(run, BUDGET)
    wall, cpu = min(runs)
    return wall, min(max(CORES * wall - cpu, 0.0) / (CORES - 1) / cpu, 1.0)


def measure(name: str) -> Row:
    workload = workloads.BATCHES[name]
    X, Q, _ = workload.arrays()
    alone, together = (
        nearkin.NearestNeighbors(n_neighbors=10, metric=workload.metric, n_jobs=n_jobs)
        for n_jobs in (1, CORES)
    )
    steps = {"fit": lambda model: built(model.fit(X)), "query": lambda model: model.kneighbors(Q)}
    row: Row = {"workload": name}
    for step, run in steps.items():
        one = best_time(partial(run, alone), BUDGET)
        many, serial = shared(partial(run, together))
        row[f"{step} ms, 1 thread"] = one * 1e3
        row[f"{step} speed-up"] = one / many
        row[f"{step} serial %"] = 100 * serial
        row[f"{step} cap on {MANY_CORES} cores"] = 1 / (serial + (1 - serial) / MANY_CORES)
    row[f"queries at least {MUST:g}"] = row["query speed-up"] >= MUST
    row["exact"] = identical(alone.kneighbors(Q), together.kneighbors(Q))
    return row


def main() -> None:
    args = parser(__doc__).parse_args()
    if CORES < 2:
        raise SystemExit("this benchmark needs at least 2 cores")
    report = Report("threads", partial=bool(args.names))
    for name in select(workloads.BATCHES, args.names):
        report.add(measure(name))
    report.save(f"Speed-ups are for {CORES} threads. A fit includes building the index.")


if __name__ == "__main__":
    main()
