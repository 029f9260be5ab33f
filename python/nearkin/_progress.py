"""The ``progress=`` keyword of long calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._base import require

Report = Callable[[int], object] | None
Progress = bool | Report


@contextmanager
def reporting(progress: Progress, total: int, unit: str = "queries") -> Iterator[Report]:
    """A function to call with the amount done so far, or None if nobody is listening.

    ``progress`` is such a function, True for a tqdm bar, or False or None for silence.
    """
    if progress is None or progress is False:
        yield None
    elif progress is True:
        from tqdm.auto import tqdm

        with tqdm(total=total, unit=f" {unit}") as bar:
            yield lambda done: bar.update(done - bar.n)
            bar.update(total - bar.n)
    else:
        require(callable(progress), "progress", "True, False, None or a function", progress)
        yield progress
        progress(total)
