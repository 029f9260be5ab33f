"""One search, raced: heats pick each library's best settings, then the contenders run it all.

A heat times a few queries and scales up, so a hopeless peer costs a fraction of a second.
Every finalist's answers are checked against float64 on sampled queries.
"""

import math
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

import peers
from harness import Row, Worker, best_time, built, estimate, timed
from peers import Setting, Task

# A peer whose heat is within this factor of the best reaches the final. Heats err by less.
CONTENDER = 1.7
CHECKED_QUERIES = 32


@dataclass
class Result:
    """Seconds that a library took. ``total`` is a fit and the first queries after it.

    Where the first queries build the index, ``fit`` includes that and ``query`` does not.
    """

    library: str
    setting: str
    fit: float
    query: float
    total: float
    # The share of checked answers that are right; None for an estimate from a heat.
    right: float | None = None
    runs: int = 0
    plan: str | None = None


@dataclass
class Outcome:
    """The finals of a race, and the estimates of the settings that fell in the heats."""

    results: list[Result]

    @property
    def ours(self) -> Result:
        """Our best time of each kind, and our worst share of right answers."""
        own = [result for result in self.results if result.library == "nearkin"]
        fields = ("fit", "query", "total", "right")
        return replace(own[0], **{name: min(getattr(r, name) for r in own) for name in fields})

    def best_peer(self, by: str) -> Result:
        """The finalist with the least "query" or "total" time."""
        finalists = (r for r in self.results if r.library != "nearkin" and r.right is not None)
        return min(finalists, key=attrgetter(by))

    def ratio(self, by: str) -> float:
        """The best peer's "query" or "total" time over ours."""
        return getattr(self.best_peer(by), by) / getattr(self.ours, by)

    def columns(self, calls: int) -> Row:
        """A table's columns on the queries, with the times for one of the ``calls``."""
        peer = self.best_peer("query")
        return {
            "fastest peer": peer.library,
            "its recall": peer.right,
            "its ms": peer.query * 1e3 / calls,
            "our ms": self.ours.query * 1e3 / calls,
            "ratio": self.ratio("query"),
            "exact": self.ours.right == 1,
            "plan": self.ours.plan,
            "our fit ms": self.ours.fit * 1e3,
        }

    def details(self) -> list[Row]:
        return list(map(asdict, self.results))


class Track(ExitStack):
    """A process for each library, kept from one race to the next."""

    def __init__(self, libraries: list[str], *, cap_at_avx2: bool = False) -> None:
        super().__init__()
        peers.choose_kernels(cap_at_avx2)
        self._workers = {name: self.enter_context(Worker()) for name in libraries}
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def race(
        self, task: Task, X: np.ndarray, Q: np.ndarray, y: np.ndarray | None, budget: float
    ) -> Outcome:
        """Time every library, repeating each finalist for about ``budget`` seconds."""
        y = y if task.predict else np.empty(0)
        for name, array in {"X": X, "Q": Q, "y": y}.items():
            np.save(self._folder / f"{name}.npy", array)
        heats: list[Result] = []
        for library, worker in self._workers.items():
            if library != "nearkin":
                best = min((result.total for result in heats), default=math.inf)
                heats += worker.call(_heats, library, task, self._folder, best)
        if not heats:
            raise SystemExit(f"none of the chosen peers can do {task}")
        entries = [("nearkin", "auto")] * ("nearkin" in self._workers) + _contenders(heats)
        sample = np.unique(np.linspace(0, len(Q) - 1, CHECKED_QUERIES).astype(int))
        keys = reference_keys(X, Q[sample], task.metric)

        def final(library: str, setting: str) -> Result:
            worker = self._workers[library]
            result, answers = worker.call(_final, library, setting, task, self._folder, budget)
            strict = library == "nearkin"
            result.right = min(_share_right(a[sample], keys, task, y, strict) for a in answers)
            return result

        finals = [final(*entry) for entry in entries]
        outcome = Outcome(finals + [r for r in heats if (r.library, r.setting) not in entries])
        # The peer that we are measured against never has just one try.
        if (winner := outcome.best_peer("query")).runs == 1:
            outcome.results.append(final(winner.library, winner.setting))
        return outcome

    def versions(self) -> str:
        """Each peer's version, and the BLAS kernels that its process has loaded."""
        described = (w.call(_describe, n) for n, w in self._workers.items() if n != "nearkin")
        return ", ".join(described)


def reference_keys(X: np.ndarray, Q: np.ndarray, metric: str) -> np.ndarray:
    """The float64 quantity that ranks each row for each query."""
    from scipy.spatial.distance import cdist

    def prepared(A: np.ndarray) -> np.ndarray:
        A = A.astype(np.float64)
        return A / np.linalg.norm(A, axis=1, keepdims=True) if metric == "cosine" else A

    kind = "cityblock" if metric == "manhattan" else "sqeuclidean"
    blocks = np.array_split(X, 1 + X.size // 100_000)  # Each stays in the cache.
    Q = prepared(Q)
    return np.hstack([cdist(Q, prepared(block), kind) for block in blocks])


def _share_right(
    answers: np.ndarray, keys: np.ndarray, task: Task, y: np.ndarray, strict: bool
) -> float:
    """A peer may break ties as it likes. With ``strict``, the order must be the reference's."""
    shares = []
    for answer, line in zip(answers, keys, strict=True):
        limit = np.partition(line, task.k - 1)[task.k - 1]
        near = np.flatnonzero(line <= limit)
        expected = near[np.argsort(line[near], kind="stable")[: task.k]]
        if task.predict:
            shares.append(answer == np.bincount(y[expected]).argmax())
        elif strict:
            shares.append(np.mean(answer == expected))
        else:
            shares.append(np.isin(np.unique(answer), near).sum() / task.k)
    return float(np.mean(shares))


def _contenders(heats: list[Result]) -> list[tuple[str, str]]:
    """Each library's best setting for queries and for the total, if it is near the best of all."""
    entries = {}
    for seconds in (attrgetter("query"), attrgetter("total")):
        ranked = sorted(heats, key=seconds)
        best: dict[str, str] = {}
        for result in ranked:
            if seconds(result) <= CONTENDER * seconds(ranked[0]):
                best.setdefault(result.library, result.setting)
        entries.update(dict.fromkeys(best.items()))
    return list(entries)


def _inputs(setting: Setting, folder: Path) -> list[np.ndarray]:
    X, Q = (np.array(np.load(folder / f"{name}.npy", "r"), setting.dtype) for name in "XQ")
    return [X, Q, np.load(folder / "y.npy")]


def _asker(setting: Setting, task: Task, model: Any) -> Callable[[np.ndarray], Any]:
    ask = partial(setting.ask, model)
    return (lambda Q: [ask(row) for row in Q[:, None]]) if task.queries_per_call == 1 else ask


def _heats(library: str, task: Task, folder: Path, best: float) -> list[Result]:
    results = []
    for setting in peers.settings(library, task):
        X, Q, y = _inputs(setting, folder)
        fit, model = timed(partial(setting.fit, X, y if task.predict else None))
        is_product = setting.blocked and task.queries_per_call > 1 and task.n_features > 32
        start = 256 if is_product else 8
        query = estimate(_asker(setting, task, model), Q, start=start, rival=best)
        best = min(best, fit + query)
        results.append(Result(library, setting.name, fit, query, fit + query))
    return results


def _final(
    library: str, name: str, task: Task, folder: Path, budget: float
) -> tuple[Result, list[np.ndarray]]:
    (setting,) = (s for s in peers.settings(library, task) if s.name == name)
    X, Q, y = _inputs(setting, folder)
    fit = partial(setting.fit, X, y if task.predict else None)
    result = Result(library, name, math.inf, math.inf, math.inf)
    spent = 0.0
    while spent < budget / 2:
        model = ask = None  # Freed off the clock.
        fitting, model = timed(fit)
        ask = partial(_asker(setting, task, model), Q)
        query, answer = timed(ask)
        result.fit, result.query = min(result.fit, fitting), min(result.query, query)
        result.total = min(result.total, fitting + query)
        spent += fitting + query
        result.runs += 1
    answers = [answer]
    if library == "nearkin":
        result.fit, model = timed(lambda: built(fit()))
        ask = partial(_asker(setting, task, model), Q)
        result.query, answer = timed(ask)
        result.plan = model.plan_
        answers.append(answer)
    if result.query < budget * 2:
        result.query = min(result.query, best_time(ask, budget / 2))
        result.runs += 1
    return result, [np.reshape(a, len(Q) if task.predict else (len(Q), task.k)) for a in answers]


def _describe(library: str) -> str:
    from threadpoolctl import threadpool_info

    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    uses_blas = library in ("faiss-cpu", "scikit-learn")
    return f"{library} {version(library)}" + f" ({'/'.join(sorted(kernels))} BLAS)" * uses_blas
