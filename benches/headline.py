"""The headline table: nearkin against the fastest peer on each workload, with k = 10.

A ratio is the peer's time over ours. Times of one-row workloads are for one call.
"""

from dataclasses import asdict, replace

from harness import Report, Row, parser, select
from peers import LIBRARIES, Task
from race import Outcome, Track
from workloads import BATCHES, WORKLOADS, Workload

# On a batch, a fit and the queries together must beat the best peer's by this much.
TOTAL_MUST = 2
AVX2_MUST = 1.5


def describe(name: str, workload: Workload, race: Outcome, n_queries: int) -> Row:
    """A line of the table."""
    peer, ratio = race.best_peer("query"), race.ratio("query")
    to_ms = 1e3 / n_queries if workload.one_row else 1e3
    total = None if workload.one_row else race.ratio("total")
    verdict = "goal" if ratio >= workload.goal else "must" if ratio >= workload.must else "SHORT"
    return {
        "workload": name,
        "fastest peer": peer.library,
        "peer ms": peer.query * to_ms,
        "our ms": race.ours.query * to_ms,
        "ratio": ratio,
        "must": workload.must,
        "goal": workload.goal,
        "meets": verdict,
        "our fit ms": race.ours.fit * 1e3,
        "fit + query ratio": total,
        f"at least {TOTAL_MUST}": total and total >= TOTAL_MUST,
        "peer's recall": peer.right,
        "exact": race.ours.right == 1,
        "plan": race.ours.plan,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--peers", nargs="+", default=[], help="libraries, with wildcards")
    options.add_argument("--avx2", action="store_true", help="cap us, faiss and scikit-learn")
    options.add_argument("--budget", type=float, default=1.0, help="seconds of repeats")
    options.add_argument("--verbose", action="store_true", help="print every setting's times")
    args = options.parse_args()
    rivals = select(LIBRARIES, args.peers or ["faiss-cpu", "scikit-learn"] * args.avx2)
    report = Report("headline" + "-avx2" * args.avx2, partial=bool(args.names or args.peers))
    table = WORKLOADS
    if args.avx2:
        table = {name: replace(w, must=AVX2_MUST, goal=AVX2_MUST) for name, w in BATCHES.items()}
    with Track(sorted({"nearkin", *rivals}), cap_at_avx2=args.avx2) as track:
        for name in select(table, args.names):
            workload = table[name]
            X, Q, y = workload.arrays()
            per_call = 1 if workload.one_row else len(Q)
            task = Task(X.shape[1], per_call, 10, workload.metric, workload.predict)
            race = track.race(task, X, Q, y, args.budget)
            details = {"shape": [*X.shape, len(Q)], "results": [asdict(r) for r in race.results]}
            report.add(describe(name, workload, race, len(Q)), details)
            if args.verbose:
                print(*(f"    {result}" for result in race.results), sep="\n")
        report.save(f"Peers: {track.versions()}.")


if __name__ == "__main__":
    main()
