"""The planner's choice against our own plain scan, on data that defeats codes or trees.

A case is named KIND-FEATURES-METRIC. A slowdown is the time of "auto" over that of "brute".
"""

import itertools
from functools import partial

import numpy as np

import nearkin
import synthetic
from harness import Report, best_time, built, identical, parser, select

MAX_SLOWDOWN = 1.3


def times(model: nearkin.NearestNeighbors, X: np.ndarray, Q: np.ndarray) -> tuple[float, float]:
    """The seconds of the queries alone, and of a fit and the first queries."""
    total = best_time(lambda: model.fit(X).kneighbors(Q), 0.1)
    return best_time(partial(built(model).kneighbors, Q), 0.15), total


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=20_000)
    options.add_argument("--queries", type=int, default=500)
    options.add_argument("-k", type=int, default=10)
    options.add_argument("--seed", type=int, default=0, help="picks the data")
    args = options.parse_args()
    grid = itertools.product(synthetic.HARD, (3, 16, 128), ("euclidean", "manhattan", "cosine"))
    cases = {"-".join(map(str, case)): case for case in grid}
    report = Report("hard", partial=bool(args.names))
    for name in select(cases, args.names):
        kind, n_features, metric = cases[name]
        X, Q = synthetic.make(kind, args.rows, n_features, args.queries, args.seed)
        auto, scan = (
            nearkin.NearestNeighbors(n_neighbors=args.k, metric=metric, algorithm=algorithm)
            for algorithm in ("auto", "brute")
        )
        (auto_query, auto_total), (scan_query, scan_total) = times(auto, X, Q), times(scan, X, Q)
        report.add(
            {
                "case": name,
                "brute ms": scan_query * 1e3,
                "auto ms": auto_query * 1e3,
                "slowdown": auto_query / scan_query,
                f"within {MAX_SLOWDOWN}": auto_query <= MAX_SLOWDOWN * scan_query,
                "with fit": auto_total / scan_total,
                "exact": identical(auto.kneighbors(Q), scan.kneighbors(Q)),
                "plan": auto.plan_,
            }
        )
    worst = max(row["slowdown"] for row in report.rows)
    report.save(f"The worst slowdown is {worst:.2f}.", worst_first=lambda row: -row["slowdown"])


if __name__ == "__main__":
    main()
