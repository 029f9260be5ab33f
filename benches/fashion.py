"""Accuracy, speed and peak memory of a 5-neighbour classifier on Fashion-MNIST.

The ratio is the time in which the fastest peer finds the neighbours, without voting, over ours.
The peak is the whole process's, Python included, less the input arrays. It must stay within 150 MB
on raw pixels. On standardised pixels, the data set's paper reports 0.852 (p = 2) and 0.854 (p = 1).
"""

import nearkin
import workloads
from harness import Report, Row, built, extra_memory, in_process, memory_mb, parser, select, timed
from peers import LIBRARIES, Task
from race import Result, Track

K = 5
MUST = 3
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


def fastest_peer() -> Result:
    """The winner among the peers, on raw pixels."""
    X, Q, _ = workloads.WORKLOADS["fashion"].arrays()
    with Track([library for library in LIBRARIES if library != "nearkin"]) as track:
        return track.race(Task(X.shape[1], len(Q), K), X, Q, None, budget=1).best_peer("query")


def measure(name: str, peer: Result | None) -> Row:
    dtype, params, expected = CASES[name]
    data = workloads.load("fashion")
    X, Q = (data.pop(key).astype(dtype or "float64") for key in "XQ")
    if dtype is None:
        X, Q = map(nearkin.StandardScaler().fit(X).transform, (X, Q))
    model = nearkin.KNeighborsClassifier(K, **params)

    def run() -> tuple[float, float, float]:
        fit, _ = timed(lambda: built(model.fit(X, data["y"])))
        return fit, *timed(lambda: model.score(Q, data["yq"]))

    _, (fit, query, accuracy) = extra_memory(run)
    extra = memory_mb() - (X.nbytes + Q.nbytes) / 1e6
    ratio = peer.query / query if peer and dtype else None
    return {
        "case": name,
        "accuracy": f"{accuracy:.4f}",
        "expected": expected,
        "right": bool(abs(accuracy - expected) <= TOLERANCE),
        "fit ms": fit * 1e3,
        "query ms": query * 1e3,
        "ratio": ratio,
        f"at least {MUST}": ratio and ratio >= MUST,
        "peak MB over inputs": extra,
        f"within {MAX_EXTRA_MB}": extra <= MAX_EXTRA_MB if dtype else None,
        "plan": model.plan_,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--alone", action="store_true", help="skip the peers")
    args = options.parse_args()
    peer = None if args.alone else fastest_peer()
    report = Report("fashion", partial=bool(args.names) or args.alone)
    for name in select(CASES, args.names):
        report.add(in_process(measure, name, peer))
    report.save(f"The fastest peer is {peer.library}, at {peer.query:.2f} s." if peer else "")


if __name__ == "__main__":
    main()
