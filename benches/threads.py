"""One thread against all, on the batch workloads.

The serial share is Amdahl's: the part of the one-thread time that, if it alone were not
shared, would explain the speed-up. Contention for memory and caches counts towards it.
"""

from functools import partial

import nearkin
import workloads
from harness import CORES, Report, best_time, parser, select


def main() -> None:
    args = parser(__doc__).parse_args()
    if CORES < 2:
        raise SystemExit("this benchmark needs at least 2 cores")
    report = Report("threads", partial=bool(args.names))
    for name in select(workloads.BATCHES, args.names):
        workload = workloads.BATCHES[name]
        X, Q, _ = workload.arrays()
        models = [
            nearkin.NearestNeighbors(n_neighbors=10, metric=workload.metric, n_jobs=n_jobs)
            for n_jobs in (1, CORES)
        ]
        row = {"workload": name}
        for step, method, rows in (("fit", "fit", X), ("query", "kneighbors", Q)):
            one, many = (best_time(partial(getattr(m, method), rows), 0.7) for m in models)
            row[f"{step} ms, 1 thread"] = one * 1e3
            row[f"{step} speed-up"] = one / many
            row[f"{step} serial %"] = 100 * max(CORES * many / one - 1, 0.0) / (CORES - 1)
        report.add(row)
    report.save(f"Speed-ups are for {CORES} threads; the target for queries on 2 is 1.8.")


if __name__ == "__main__":
    main()
