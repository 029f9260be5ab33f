"""Size and endurance: ten million rows, Dask's efficiency, a million calls, and Ctrl-C's delay.

It needs Linux, 5 GB of memory and the dask extra.
"""

import contextlib
import gc
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import nearkin
from harness import Report, Row, extra_memory, in_process, memory_mb, parser, select, timed

# A Dask job is sized to take about this long in one process.
JOB_SECONDS = 14
rng = np.random.default_rng(0)


def row(case: str, measure: str, value: float, target: str = "", exact: bool = True) -> Row:
    return {"case": case, "measure": measure, "value": value, "target": target, "exact": exact}


def ten_million() -> list[Row]:
    X, y = rng.standard_normal((10_000_000, 16)), rng.integers(0, 10, 10_000_000)
    queries, model = rng.standard_normal((2000, 16)), nearkin.KNeighborsClassifier(10)
    extra, (fit, answer) = extra_memory(
        lambda: (timed(lambda: model.fit(X, y).plan_)[0], timed(lambda: model.predict(queries))[0])
    )
    squares = sum((X[:, j] - queries[0, j]) ** 2 for j in range(16))
    exact = set(model.kneighbors(queries[:1])[1][0]) == set(np.argpartition(squares, 10)[:10])
    case = f"10,000,000 x 16, {model.plan_}"
    return [
        row(case, "extra memory / data", extra * 1e6 / X.nbytes, "at most 2", exact),
        row(case, "fit and index, s", fit),
        row(case, "2,000 predictions, s", answer),
    ]


def on_dask() -> list[Row]:
    import dask.array as da
    from distributed import Client, wait

    import nearkin.dask

    def normal(rows: int, chunks: int, seed: int) -> Any:
        return da.random.default_rng(seed).standard_normal(
            (rows, 64), chunks=(-(-rows // chunks), -1)
        )

    X = normal(400_000, 2, seed=1)
    y = (X[:, 0] * 2).astype(int)
    model = nearkin.KNeighborsClassifier(10, n_jobs=2).fit(X.compute(), y.compute())
    trial = min(timed(partial(model.predict, rng.standard_normal((4000, 64))))[0] for _ in range(3))
    queries = normal(int(4000 * JOB_SECONDS / trial), 32, seed=2)
    here = queries.compute()

    address = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **address):
        wait(queries := queries.persist())
        sharded = nearkin.dask.KNeighborsClassifier(10, n_jobs=1).fit(X, y)
        calls = {
            "alone": lambda: model.set_params(n_jobs=2).predict(here),
            "predict": lambda: nearkin.dask.predict(model.set_params(n_jobs=1), queries).compute(),
            "sharded": lambda: sharded.predict(queries).compute(),
        }
        best, answers = dict.fromkeys(calls, np.inf), {}
        # In turns, so that a slow spell of the machine does not fall on one side.
        for turn in range(3):
            # To the workers this is a new model, so "predict" always pays to send and index it.
            model.set_params(leaf_size=30 + turn)
            for name, call in calls.items():
                seconds, answers[name] = timed(call)
                best[name] = min(best[name], seconds)
    alone = best.pop("alone")
    rows = [row("one process, 2 threads", f"{len(here):,} predictions, s", alone, "10 or more")]
    for name, seconds in best.items():
        case, exact = (
            f"2 one-thread workers, {name}",
            np.array_equal(answers[name], answers["alone"]),
        )
        rows.append(row(case, "% of one process", 100 * alone / seconds, "70 or more", exact))
    return rows


def leaks() -> list[Row]:
    X, y = rng.random((200, 8)), rng.integers(0, 3, 200)
    model = nearkin.KNeighborsClassifier().fit(X, y)
    search, spoiled = nearkin.NearestNeighbors().fit(X), np.full((1, 8), np.nan)

    def refused() -> None:
        with contextlib.suppress(ValueError):
            model.predict(spoiled)

    def repeat(call: Callable[[], object], times: int) -> float:
        for _ in range(times):
            call()
        gc.collect()
        return memory_mb("VmRSS")

    rows = []
    for name, call, times in [
        ("predict", partial(model.predict, X[:1]), 1_000_000),
        ("kneighbors", partial(search.kneighbors, X[:1]), 1_000_000),
        ("radius_neighbors", partial(search.radius_neighbors, X[:1]), 100_000),
        ("refused predict", refused, 100_000),
        ("fit", partial(model.fit, X, y), 50_000),
    ]:
        before = repeat(call, 2000)
        rows.append(row(f"{name} x {times:,}", "growth, MB", repeat(call, times) - before, "0"))
    return rows


def longest_silence(call: Callable[[], object], stop_after: float = np.inf) -> float:
    """The longest that a signal waits during the call, or that the call takes to stop for one."""
    heard = [time.perf_counter()]

    def listen(*_: object) -> None:
        heard.append(time.perf_counter())
        if heard[-1] - heard[0] > stop_after:
            signal.setitimer(signal.ITIMER_REAL, 0)
            heard[-1] = heard[-2]  # Ctrl-C at that moment waits until the call has ended.
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, listen)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    with contextlib.suppress(KeyboardInterrupt):
        call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return float(np.diff([*heard, time.perf_counter()]).max())


def _documents(rows: int, words: int) -> Any:
    from scipy import sparse

    columns = (rng.zipf(1.3, rows * 30) % words).astype(np.int32)
    offsets = np.arange(0, len(columns) + 1, 30)
    table = sparse.csr_array((rng.random(len(columns)), columns, offsets), shape=(rows, words))
    table.sum_duplicates()
    return table


def _single(*shape: int) -> Any:
    return rng.random(shape, np.float32)


# Training rows and parameters that lead to each way of searching.
PLANS: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
    "low": (lambda: rng.random((20_000_000, 3)), {}),
    "middle": (lambda: rng.standard_normal((10_000_000, 16)), {}),
    "wide": (lambda: _single(500_000, 768), {"metric": "cosine"}),
    "low-rank": (lambda: _single(300_000, 20) @ _single(20, 784), {}),
    "manhattan": (lambda: _single(1_000_000, 128), {"p": 1}),
    "canberra": (lambda: _single(2_000_000, 64), {"metric": "canberra"}),
    "power": (lambda: _single(2_000_000, 64), {"p": 0.7}),
    "binary": (lambda: _single(1_000_000, 256) < 0.3, {"metric": "jaccard"}),
    "sparse": (lambda: _documents(1_000_000, 100_000), {"metric": "cosine"}),
}


def ctrl_c(name: str) -> list[Row]:
    make, params = PLANS[name]
    X, model = make(), nearkin.KNeighborsClassifier(10, **params)
    y = rng.integers(0, 10, X.shape[0])
    delays = {
        "fit": longest_silence(lambda: model.fit(X, y).plan_),
        "predict": longest_silence(partial(model.predict, X), 1.5),
    }
    case = f"{X.shape[0]:,} x {X.shape[1]:,}, {model.effective_metric_}, {model.plan_}"
    return [row(case, f"Ctrl-C in {call}, s", s, "at most 0.5") for call, s in delays.items()]


CASES: dict[str, Callable[[], list[Row]]] = {
    "ten-million": partial(in_process, ten_million),
    "dask": on_dask,
    "leaks": partial(in_process, leaks),
    **{f"ctrl-c-{name}": partial(in_process, ctrl_c, name) for name in PLANS},
}


def main() -> None:
    args = parser(__doc__).parse_args()
    report = Report("scale", partial=bool(args.names))
    for name in select(CASES, args.names):
        for result in CASES[name]():
            report.add(result)
    report.save()


if __name__ == "__main__":
    main()
