"""The headline table: nearkin against the fastest peer on each workload, with k = 10.

A ratio is the peer's time over ours. Times of one-row workloads are for one call.
"""

from dataclasses import replace

from harness import Report, Row, parser, select
from peers import LIBRARIES, Task
from race import Outcome, Track
from workloads import BATCHES, WORKLOADS, Workload

K = 10
# On a batch, a fit and the queries together must beat the best peer's by this much.
TOTAL_MUST = 2
AVX2_MUST = 1.5


def describe(name: str, workload: Workload, race: Outcome, n_queries: int) -> Row:
    """A line of the table."""
    ratio = race.ratio("query")
    total = None if workload.one_row else race.ratio("total")
    verdict = "goal" if ratio >= workload.goal else "must" if ratio >= workload.must else "SHORT"
    return {
        "workload": name,
        **race.columns(n_queries if workload.one_row else 1),
        "must": workload.must,
        "goal": workload.goal,
        "meets": verdict,
        "fit + query ratio": total,
        f"at least {TOTAL_MUST}": total and total >= TOTAL_MUST,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--peers", nargs="+", default=[], help="libraries, with wildcards")
    options.add_argument("--avx2", action="store_true", help="cap us, faiss and scikit-learn")
    options.add_argument("-k", type=int, default=K, help=f"the targets are for {K}")
    options.add_argument("--budget", type=float, default=0.6, help="seconds of repeats")
    options.add_argument("--rounds", type=int, default=3, help="races, to outlast a busy spell")
    options.add_argument("--verbose", action="store_true", help="print every setting's times")
    args = options.parse_args()
    rivals = select(LIBRARIES, args.peers or ["faiss-cpu", "scikit-learn"] * args.avx2)
    partial = bool(args.names or args.peers) or args.k != K
    report = Report("headline" + "-avx2" * args.avx2, partial=partial)
    table = WORKLOADS
    if args.avx2:
        table = {name: replace(w, must=AVX2_MUST, goal=AVX2_MUST) for name, w in BATCHES.items()}
    with Track(select(LIBRARIES, ["nearkin", *rivals]), cap_at_avx2=args.avx2) as track:
        for name in select(table, args.names):
            workload = table[name]
            X, Q, y = workload.arrays()
            per_call = 1 if workload.one_row else len(Q)
            task = Task(X.shape[1], per_call, args.k, workload.metric, workload.predict)
            rounds = [track.race(task, X, Q, y, args.budget) for _ in range(args.rounds)]
            race = Outcome([result for one in rounds for result in one.results])
            details = {"shape": [*X.shape, len(Q)], "results": race.details()}
            report.add(describe(name, workload, race, len(Q)), details)
            if args.verbose:
                print(*(f"    {result}" for result in race.results), sep="\n")
        report.save(f"Peers: {track.versions()}.")


if __name__ == "__main__":
    main()
