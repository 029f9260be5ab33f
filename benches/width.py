"""Every public name beside its scikit-learn equivalent, on a small input and on a large one.

A ratio is scikit-learn's time over ours: a search needs 2, and the rest 1, less noise. The large
input has ten times the usual rows, and growth is our time on it over our time on the usual size.
"Same" is the share of our answer that equals scikit-learn's, where a call has one to compare.
The command and Dask have their own benchmarks.
"""

import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from harness import NOISE_MB, Report, Row, Worker, best_time, extra_memory, parser, select, timed
from width_cases import CASES, Inputs, library

NOISE = 0.1
SMALL_ROWS = 500
# Seconds of repeats for one measurement.
BUDGET = 0.08
COMPARED_VALUES = 5_000
# Less than all, since scikit-learn breaks ties its own way.
LEAST_SAME = 0.95
# Leaving the caches makes time grow this much faster than the job.
GROWTH_SLACK = 3


class Reading(NamedTuple):
    seconds: float
    mb: float
    answer: list[np.ndarray]


def measure(package: str, name: str, n_rows: int, seed: int) -> Reading:
    warnings.simplefilter("ignore", UserWarning)  # Empty radii and rare classes are intended.
    call = CASES[name].build(library(package), Inputs.of(n_rows, seed))
    mb, (seconds, result) = extra_memory(lambda: timed(call))
    answer = [a.flat[:: 1 + a.size // COMPARED_VALUES] for a in arrays(result) if a.size]
    del result
    # The first call may have imported modules or started workers.
    return Reading(min(seconds, best_time(call, BUDGET)), mb, answer)


def arrays(result: Any) -> Iterator[np.ndarray]:
    """The values in a call's result, in an order that both libraries share."""
    if isinstance(result, tuple | list):
        for part in result:
            yield from arrays(part)
    elif hasattr(result, "nnz"):
        matrix = result.sorted_indices()
        yield from (matrix.indices, matrix.data)
    elif hasattr(result, "cv_results_"):
        yield result.cv_results_["mean_test_score"]
    elif hasattr(result, "scale_"):
        yield result.scale_
    elif isinstance(result, np.ndarray) and isinstance(result.flat[0], np.ndarray):
        yield np.concatenate([np.sort(line) for line in result])
    elif isinstance(result, np.ndarray | float | str):
        yield np.atleast_1d(result)


def share_same(ours: list[np.ndarray], theirs: list[np.ndarray]) -> float | None:
    """The least share of equal values among the arrays of two answers."""
    if not theirs:
        return None
    if [a.shape for a in ours] != [a.shape for a in theirs]:
        return 0.0
    return min(
        float(
            np.mean(np.isclose(a, b, 1e-4, 1e-5, equal_nan=True) if b.dtype.kind == "f" else a == b)
        )
        for a, b in zip(ours, theirs, strict=True)
    )


def describe(name: str, n_rows: int, ours: Reading, theirs: Reading, usual: Reading | None) -> Row:
    """A line of the table. ``usual`` is our reading on a tenth of the rows."""
    case, ratio = CASES[name], theirs.seconds / ours.seconds
    same, limit = share_same(ours.answer, theirs.answer), GROWTH_SLACK * case.growth
    return {
        "case": name,
        "rows": n_rows if case.usual_rows else None,
        "scikit-learn ms": theirs.seconds * 1e3,
        "our ms": ours.seconds * 1e3,
        "ratio": ratio,
        "needs": case.needs,
        "meets": ratio >= (case.needs if case.needs > 1 else 1 - NOISE),
        "same": same,
        "right": None if same is None else same >= LEAST_SAME,
        "its MB": round(theirs.mb, 1),
        "our MB": round(ours.mb, 1),
        "time growth": usual and ours.seconds / usual.seconds,
        "grows with its job": usual
        and ours.seconds <= limit * usual.seconds
        and ours.mb <= limit * (usual.mb + NOISE_MB),
    }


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
                theirs = their_process.call(measure, "sklearn", name, n_rows, args.seed)
                ours = our_process.call(measure, "nearkin", name, n_rows, args.seed)
                usual = None
                if size == "large":
                    usual = our_process.call(measure, "nearkin", name, n_rows // 10, args.seed)
                report.add(describe(name, n_rows, ours, theirs, usual))
    summary = f"{sum(not row['meets'] for row in report.rows)} of {len(report.rows)} fall short."
    if missing := untimed_names():
        summary += f" Not timed: {', '.join(missing)}."
    report.save(summary, worst_first=lambda row: row["ratio"] / row["needs"])


if __name__ == "__main__":
    main()
