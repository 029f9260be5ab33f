"""A line on stderr that says how far a cross-validation has come.

It does without tqdm, so that scikit-learn's ``verbose=1`` works where only NumPy is installed.
"""

from __future__ import annotations

import numbers
import sys
from time import perf_counter
from typing import Any

from .._base import require

# Seconds: before a run counts as long, between updates on a terminal, and between lines in a log.
LONG_RUN, _ON_TERMINAL, _IN_LOG = 2.0, 0.2, 10.0


class Status:
    """Counts cells times folds. ``verbose`` is that of `GridSearchCV`."""

    def __init__(self, verbose: Any, n_cells: int, n_folds: int) -> None:
        require(isinstance(verbose, numbers.Integral), "verbose", "an integer", verbose)
        self._terminal = sys.stderr is not None and sys.stderr.isatty()
        self._asked = verbose > 0
        self.listening = self._asked or (verbose == 0 and self._terminal)
        self._title = f"{n_cells:,} model{'s' * (n_cells > 1)} on {n_folds:,} folds"
        self._total, self._done, self._width = n_cells * n_folds, 0, 0
        self._start = perf_counter()
        self._due = self._start + (0 if self._asked else LONG_RUN)
        self.show()

    def advance(self, amount: int) -> None:
        """Count finished work."""
        self._done += amount
        self.show()

    def show(self, under_way: float = 0) -> None:
        """Update the line, if that is due."""
        if self.listening and (now := perf_counter()) >= self._due:
            self._due = now + (_ON_TERMINAL if self._terminal else _IN_LOG)
            share = (self._done + under_way) / self._total
            left = f", {(now - self._start) * (1 - share) / share:,.0f} s left" if share else ""
            self._write(f"{self._title}: {share:.0%}{left}", "" if self._terminal else "\n")

    def close(self) -> None:
        """End with a summary if one was asked for, and otherwise leave no trace."""
        if self._asked:
            share, seconds = self._done / self._total, perf_counter() - self._start
            self._write(f"{self._title}: {share:.0%} in {seconds:,.1f} s", "\n")
        elif self._width:
            self._write("", "\r")

    def _write(self, line: str, end: str) -> None:
        text = f"\r{line:{self._width}}" if self._terminal else line
        self._width = len(line)
        print(text, end=end, file=sys.stderr, flush=True)
