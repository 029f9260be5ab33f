"""What every benchmark shares: clocks, memory readings, processes and reports."""

import argparse
import ctypes
import fnmatch
import functools
import json
import math
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Row = dict[str, Any]

CORES = len(os.sched_getaffinity(0))
RESULTS = Path(__file__).parent / "results"
# A heat adds queries until it lasts this long: longer is more accurate, and slower.
HEAT_SECONDS = 0.04
# It ends sooner when it is this many times slower than its rival.
HOPELESS = 8
# The allocator and huge pages move a peak of memory by this much.
NOISE_MB = 4
# Idle OpenMP and BLAS threads spin for about this long, and would slow whoever runs next.
SETTLE_SECONDS = 0.03


def timed(call: Callable[[], T]) -> tuple[float, T]:
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call: Callable[[], object], budget: float = 0.5) -> float:
    """The seconds of the fastest call, among as many as start within ``budget`` seconds."""
    deadline = time.perf_counter() + budget
    best = timed(call)[0]
    while time.perf_counter() < deadline:
        best = min(best, timed(call)[0])
    return best


def estimate(
    ask: Callable[[Any], object], Q: Any, *, start: int = 8, rival: float = math.inf
) -> float:
    """The seconds that ``ask(Q)`` would take, from a heat on ``start`` queries or more.

    ``rival`` is the time to beat.
    """
    n_queries = Q.shape[0]
    # What a call costs whatever its size must not be scaled up. The first one starts the threads.
    fixed = min(timed(lambda: ask(Q[:1]))[0] for _ in range(2))
    count = min(start, n_queries)
    while True:
        seconds = best_time(functools.partial(ask, Q[:count]), HEAT_SECONDS / 10)
        whole = seconds + max(seconds - fixed, 0) * (n_queries - count) / max(count - 1, 1)
        enough = HEAT_SECONDS / (HOPELESS if whole > HOPELESS * rival else 1)
        if count == n_queries or seconds >= max(enough, 2 * fixed):
            return whole
        count = min(4 * count, n_queries)


def built(model: T) -> T:
    """The fitted model with its index, which nearkin would put off until queries repay it."""
    getattr(model, "plan_", None)
    return model


def identical(first: Iterable[np.ndarray], second: Iterable[np.ndarray]) -> bool:
    """Whether two searches gave the same distances and rows."""
    return all(map(np.array_equal, first, second))


def memory_mb(field: str = "VmHWM") -> float:
    """This process's peak resident memory, or with "VmRSS" its present one. Linux only."""
    return int(_proc_field("self/status", field).split()[0]) * 1024 / 1e6


def extra_memory(call: Callable[[], T]) -> tuple[float, T]:
    """The MB by which resident memory peaks above its level before the call, and the result."""
    # Freed memory that malloc keeps would hide the call's own; then the kernel forgets the peak.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = memory_mb("VmRSS")
    result = call()
    return max(memory_mb() - before, 0.0), result


class Worker(ProcessPoolExecutor):
    """One fresh process, since the thread pools of libraries that share one disturb each other."""

    def __init__(self) -> None:
        super().__init__(1, get_context("spawn"))

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Run a module-level function there, and return once its threads are at rest."""
        result = self.submit(function, *args).result()
        time.sleep(SETTLE_SECONDS)
        return result

    def __exit__(self, *error: Any) -> None:
        self.submit(_stop_joblib)
        self.shutdown()


def _stop_joblib() -> None:
    """Its idle processes would keep their parent from ending for five minutes."""
    if loky := sys.modules.get("joblib.externals.loky"):
        loky.get_reusable_executor(reuse=True).shutdown()


def in_process(function: Callable[..., T], *args: Any) -> T:
    """Run a module-level function in a process of its own."""
    with Worker() as worker:
        return worker.call(function, *args)


def cpu_flags() -> list[str]:
    """The features of an x86 CPU, as Linux names them."""
    return _proc_field("cpuinfo", "flags").split()


def machine() -> str:
    """The hardware, in one line."""
    name = _proc_field("cpuinfo", "model name") or platform.machine()
    flags = cpu_flags()
    simd = [flag for flag in ("avx512_vnni", "avx512f", "avx2") if flag in flags][:1]
    return ", ".join([name, f"{CORES} cores", *simd])


def _proc_field(file: str, field: str) -> str:
    match = re.search(rf"^{field}\s*:\s*(.*)", Path("/proc", file).read_text(), re.MULTILINE)
    return match[1] if match else ""


def parser(description: str | None) -> argparse.ArgumentParser:
    """A command line whose positional arguments are for `select`."""
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("names", nargs="*", help="cases to run, with wildcards; by default all")
    return result


def select(names: Iterable[str], patterns: list[str]) -> list[str]:
    """The names that match any of the shell patterns, or all if there are none."""
    names = list(names)
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise SystemExit(f"{pattern!r} matches none of: {', '.join(names)}")
    return [n for n in names if any(fnmatch.fnmatch(n, p) for p in patterns or ["*"])]


class Report:
    """A table that prints its rows as they come, and is saved as Markdown and JSON.

    A ``partial`` run, of chosen cases, has its own files and so leaves a whole run's in place.
    """

    def __init__(self, name: str, *, partial: bool = False) -> None:
        self._name = f"{name}-partial" if partial else name
        self._records: list[Row] = []
        self.rows: list[Row] = []

    def add(self, row: Row, details: Any = None) -> None:
        """Print and keep a row. ``details`` goes to the JSON file alone."""
        print(_line(row.values()) if self.rows else markdown([row]), flush=True)
        self.rows.append(row)
        self._records.append({**row, "details": details})

    def save(self, summary: str = "", *, worst_first: Callable[[Row], float] | None = None) -> None:
        """Write ``results/NAME.json`` and ``results/NAME.md``; fail on a wrong answer."""
        rows = sorted(self.rows, key=worst_first) if worst_first else self.rows
        footer = f"{summary} Measured on {machine()}.".lstrip()
        content = {"machine": machine(), "summary": summary, "rows": self._records}
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / f"{self._name}.json").write_text(json.dumps(content, indent=1))
        (RESULTS / f"{self._name}.md").write_text(f"{markdown(rows)}\n\n{footer}\n")
        if worst_first:
            print(f"\nThe worst:\n{markdown(rows[:10])}")
        print(f"\n{footer}")
        if any(row.get(check) is False for row in rows for check in ("exact", "right")):
            raise SystemExit("some of nearkin's answers are wrong")


def markdown(rows: list[Row]) -> str:
    """A Markdown table of rows that have the same keys."""
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(map(_line, lines))


def _line(cells: Iterable[Any]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)
