"""Every public name beside its scikit-learn equivalent, on a small input and on a large one.

A ratio is scikit-learn's time over ours: a search needs 2, and the rest 1, less noise. The large
input has ten times the usual rows, and growth is our time on it over our time on the usual size.
The command and Dask have their own benchmarks.
"""

import re
import warnings
from typing import Any

from harness import Report, Worker, best_time, extra_memory, parser, select, timed
from width_cases import CASES, Inputs, library

NOISE = 0.1
SMALL_ROWS = 500
# Seconds of repeats for one measurement.
BUDGET = 0.08


def measure(package: str, name: str, n_rows: int, seed: int) -> tuple[float, float]:
    """The seconds that a case takes, and its peak MB."""
    warnings.simplefilter("ignore", UserWarning)  # Empty radii and rare classes are intended.
    call = CASES[name].build(library(package), Inputs.of(n_rows, seed))
    mb, (seconds, _) = extra_memory(lambda: timed(call))
    # The first call may have imported modules or started workers.
    return min(seconds, best_time(call, BUDGET)), mb


def untimed_names() -> list[str]:
    """Public names that no case mentions."""
    import nearkin

    mentioned = set(re.findall(r"\w+", " ".join(CASES)))
    return sorted(set(nearkin.__all__) - mentioned - {"__version__", "NotFittedError"})


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--size", choices=["small", "large"], help="by default both")
    options.add_argument("--scale", type=float, default=1, help="multiplies the large sizes")
    options.add_argument("--seed", type=int, default=0, help="picks the data")
    options.add_argument("--list", action="store_true", help="print the cases' names")
    args = options.parse_args()
    if args.list:
        return print(*CASES, sep="\n")
    report = Report("width", partial=bool(args.names or args.size) or args.scale != 1)
    with Worker() as our_process, Worker() as their_process:
        for name in select(CASES, args.names):
            case = CASES[name]
            sizes = {"small": SMALL_ROWS, "large": int(10 * case.usual_rows * args.scale)}
            for size in [args.size] if args.size else sizes:
                if not (n_rows := sizes[size]):
                    continue
                theirs, their_mb = their_process.call(measure, "sklearn", name, n_rows, args.seed)
                ours, our_mb = our_process.call(measure, "nearkin", name, n_rows, args.seed)
                row: dict[str, Any] = {
                    "case": name,
                    "rows": n_rows if case.usual_rows else None,
                    "scikit-learn ms": theirs * 1e3,
                    "our ms": ours * 1e3,
                    "ratio": theirs / ours,
                    "needs": case.needs,
                    "meets": theirs / ours >= (case.needs if case.needs > 1 else 1 - NOISE),
                    "its MB": round(their_mb, 1),
                    "our MB": round(our_mb, 1),
                    "time growth": None,
                    "our MB, usual size": None,
                }
                if size == "large":
                    usual, mb = our_process.call(measure, "nearkin", name, n_rows // 10, args.seed)
                    row.update({"time growth": ours / usual, "our MB, usual size": round(mb, 1)})
                report.add(row)
    summary = f"{sum(not row['meets'] for row in report.rows)} of {len(report.rows)} fall short."
    if missing := untimed_names():
        summary += f" Not timed: {', '.join(missing)}."
    report.save(summary, worst_first=lambda row: row["ratio"] / row["needs"])


if __name__ == "__main__":
    main()
