"""Accuracy and peak memory of a 5-neighbour classifier on Fashion-MNIST.

The peak is the whole process's, Python included, less the input arrays. It must stay within 150 MB
on raw pixels. On standardised pixels, the data set's paper reports 0.852 (p = 2) and 0.854 (p = 1).
"""

import nearkin
import workloads
from harness import Report, Row, extra_memory, in_process, memory_mb, parser, select, timed

MAX_EXTRA_MB = 150
TOLERANCE = 0.001

# The type of the pixels (None to standardise them), the parameters and the accuracy to expect.
CASES = {
    "raw-uint8": ("uint8", {}, 0.855),
    "raw-float32": ("float32", {}, 0.855),
    "raw-float64": ("float64", {}, 0.855),
    "standardised-p2": (None, {"weights": "distance", "p": 2}, 0.853),
    "standardised-p1": (None, {"weights": "distance", "p": 1}, 0.862),
}


def measure(name: str) -> Row:
    dtype, params, expected = CASES[name]
    data = workloads.load("fashion")
    X, Q = (data.pop(key).astype(dtype or "float64") for key in "XQ")
    if dtype is None:
        X, Q = map(nearkin.StandardScaler().fit(X).transform, (X, Q))
    model = nearkin.KNeighborsClassifier(5, **params)

    def run() -> tuple[float, float, float]:
        fit, _ = timed(lambda: model.fit(X, data["y"]))
        return fit, *timed(lambda: model.score(Q, data["yq"]))

    _, (fit, query, accuracy) = extra_memory(run)
    extra = memory_mb() - (X.nbytes + Q.nbytes) / 1e6
    return {
        "case": name,
        "accuracy": f"{accuracy:.4f}",
        "expected": expected,
        "agrees": bool(abs(accuracy - expected) <= TOLERANCE),
        "fit ms": fit * 1e3,
        "query ms": query * 1e3,
        "peak MB over inputs": extra,
        f"within {MAX_EXTRA_MB}": extra <= MAX_EXTRA_MB if dtype else None,
        "plan": model.plan_,
    }


def main() -> None:
    args = parser(__doc__).parse_args()
    report = Report("fashion", partial=bool(args.names))
    for name in select(CASES, args.names):
        report.add(in_process(measure, name))
    report.save()


if __name__ == "__main__":
    main()
