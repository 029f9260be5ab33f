"""Every native distance, radius search, the graphs and sparse text, against scikit-learn.

scikit-learn runs on all cores, with whichever of its algorithms is the fastest in a heat.
A ratio is its time over ours. Memory is the peak during the queries, their output included.
"""

import importlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

import synthetic
import workloads
from harness import Report, Worker, best_time, built, estimate, extra_memory, parser, select, timed

MUST = 3
K = 10


@dataclass(frozen=True)
class Case:
    """A method of ``NearestNeighbors``. Slow distances get fewer queries."""

    data: str
    n_queries: int
    params: dict[str, Any]
    method: str = "kneighbors"
    options: dict[str, Any] = field(default_factory=dict)
    # Gives the ``metric_params`` for the training rows.
    learn: Callable[[np.ndarray], dict[str, Any]] | None = None


def _weights(X: np.ndarray) -> dict[str, Any]:
    return {"w": np.linspace(0.5, 2, X.shape[1])}


def _variances(X: np.ndarray) -> dict[str, Any]:
    return {"V": X.var(axis=0, ddof=1)}


def _inverse_covariance(X: np.ndarray) -> dict[str, Any]:
    return {"VI": np.linalg.inv(np.cov(X, rowvar=False))}


def _metrics(data: str, n_queries: int, names: str, prefix: str = "") -> dict[str, Case]:
    return {prefix + name: Case(data, n_queries, {"metric": name}) for name in names.split()}


_NEAR = {"metric": "haversine", "radius": 0.002}
_EDGES = {"mode": "distance"}
CASES = {
    **_metrics("table", 4_000, "euclidean sqeuclidean"),
    **_metrics("table", 2_000, "manhattan chebyshev cosine correlation canberra braycurtis"),
    "minkowski-3": Case("table", 400, {"p": 3}),
    "minkowski-1.5": Case("table", 400, {"p": 1.5}),
    "minkowski-0.5": Case("table", 200, {"p": 0.5}),
    "minkowski-weighted": Case("table", 400, {"p": 2}, learn=_weights),
    "seuclidean": Case("table", 2_000, {"metric": "seuclidean"}, learn=_variances),
    "mahalanobis": Case("table", 200, {"metric": "mahalanobis"}, learn=_inverse_covariance),
    **_metrics("gaps", 1_000, "nan_euclidean"),
    **_metrics("cities", 10_000, "haversine"),
    **_metrics("categories", 2_000, "hamming"),
    "hamming-bits": Case("bits", 200, {"metric": "hamming"}),
    **_metrics("bits", 200, "jaccard dice rogerstanimoto russellrao"),
    **_metrics("bits", 200, "sokalmichener sokalsneath yule"),
    "radius": Case("table", 4_000, {"radius": 4.5}, "radius_neighbors"),
    "radius-manhattan": Case("table", 2_000, {"radius": 20, "p": 1}, "radius_neighbors"),
    "radius-2d": Case("cities", 50_000, {"radius": 0.002}, "radius_neighbors"),
    "radius-haversine": Case("cities", 10_000, _NEAR, "radius_neighbors"),
    "graph": Case("table", 4_000, {}, "kneighbors_graph", _EDGES),
    "graph-2d": Case("cities", 50_000, {}, "kneighbors_graph", _EDGES),
    "graph-radius": Case("table", 4_000, {"radius": 4.5}, "radius_neighbors_graph", _EDGES),
    "graph-radius-2d": Case("cities", 50_000, {"radius": 0.002}, "radius_neighbors_graph", _EDGES),
    **_metrics("text", 2_000, "cosine", "sparse-"),
    **_metrics("text", 500, "euclidean manhattan", "sparse-"),
}


@cache
def data(name: str) -> tuple[Any, Any]:
    """Training rows and queries."""
    rng = np.random.default_rng(0)
    if name == "cities":
        cities = workloads.load("cities")
        return np.radians(cities["X"]), np.radians(cities["Q"])
    if name == "bits":  # Fashion-MNIST in black and white, at half the resolution.
        images = workloads.load("fashion")["X"].reshape(-1, 28, 28)[:, ::2, ::2]
        rows = images.reshape(len(images), -1) > 60
        rows = rows[rows.any(axis=1)]
    elif name == "text":
        from sklearn.feature_extraction.text import TfidfVectorizer

        rows = TfidfVectorizer().fit_transform(rng.permutation(workloads.definitions()))
        rows.sort_indices()  # Without this, scikit-learn's Manhattan distances are wrong.
        return rows[:50_000], rows[50_000:]
    elif name == "categories":
        rows = np.vstack(synthetic.make("small-integer", 20_000, 32, 4_000)) // 4
    else:  # Positive, as Canberra and Bray-Curtis expect, with groups that overlap.
        rows = synthetic.clusters(rng, (24_000, 32), spread=0.7) + 10
        if name == "gaps":
            rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows[:20_000], rows[20_000:]


def algorithms(case: Case, X: Any) -> list[str]:
    """Those of scikit-learn's that can run the case."""
    from sklearn.neighbors import VALID_METRICS

    if hasattr(X, "nnz") or case.params.get("p", 2) < 1:
        return ["brute"]
    if case.learn is _weights:
        return ["brute", "ball_tree"]
    metric = case.params.get("metric", "minkowski")
    return [algorithm for algorithm, metrics in VALID_METRICS.items() if metric in metrics]


def measure(module: str, case: Case, X: Any, Q: Any) -> dict[str, Any]:
    """Time the case in this process, and keep the distances found."""
    warnings.filterwarnings("ignore", "Mind that for 0 < p < 1")
    kind = importlib.import_module(module).NearestNeighbors
    params = {**case.params, "metric_params": case.learn(X) if case.learn else None}

    def ask(model: Any, queries: Any) -> Any:
        return getattr(model, case.method)(queries, **case.options)

    def enter(algorithm: str) -> tuple[float, str, float, Any]:
        model = kind(n_neighbors=K, algorithm=algorithm, n_jobs=-1, **params)
        fit = best_time(lambda: built(model.fit(X)), 0.02)
        return estimate(partial(ask, model), Q, start=32), algorithm, fit, model

    entrants = ["auto"] if module == "nearkin" else algorithms(case, X)
    _, algorithm, fit, model = min(map(enter, entrants))
    mb, (query, answer) = extra_memory(partial(timed, partial(ask, model, Q)))
    query = min(query, best_time(partial(ask, model, Q), 0.3))
    found = answer.data if hasattr(answer, "nnz") else np.concatenate(answer[0])
    plan = getattr(model, "plan_", algorithm)
    return {"fit": fit, "query": query, "mb": mb, "found": np.sort(found), "plan": plan}


def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether the distances match, allowing for the digits that scikit-learn's scan loses."""
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-7, atol=1e-6)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--scale", type=float, default=1, help="a fraction of the queries")
    args = options.parse_args()
    report = Report("distances", partial=bool(args.names) or args.scale != 1)
    with Worker() as our_process, Worker() as their_process:
        for name in select(CASES, args.names):
            case = CASES[name]
            X, Q = data(case.data)
            Q = Q[: max(int(case.n_queries * args.scale), 1)]
            theirs = their_process.call(measure, "sklearn.neighbors", case, X, Q)
            ours = our_process.call(measure, "nearkin", case, X, Q)
            ratio = theirs["query"] / ours["query"]
            row = {
                "case": name,
                "rows x features; queries": f"{X.shape[0]:,} x {X.shape[1]:,}; {Q.shape[0]:,}",
                "scikit-learn's best": theirs["plan"],
                "its ms": theirs["query"] * 1e3,
                "our ms": ours["query"] * 1e3,
                "ratio": ratio,
                f"at least {MUST}": ratio >= MUST,
                "its fit ms": theirs["fit"] * 1e3,
                "our fit ms": ours["fit"] * 1e3,
                "its MB": round(theirs["mb"], 1),
                "our MB": round(ours["mb"], 1),
                "right": agree(ours["found"], theirs["found"]),
                "plan": ours["plan"],
            }
            report.add(row)
    short = sum(row["ratio"] < MUST for row in report.rows)
    summary = f"{short} of {len(report.rows)} cases are below {MUST}x."
    report.save(summary, worst_first=lambda row: row["ratio"])


if __name__ == "__main__":
    main()
