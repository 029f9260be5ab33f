"""What the readers share: the caller's options, and optional packages."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from .._base import check_choice, require


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`, which describes them."""

    sep: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    like: Sequence[str] = ()
    known: Collection[str] = ()
    verbatim: Sequence[str | int] = ()
    n_jobs: int | None = None
    progress: Callable[[float], object] = lambda done: None

    def __post_init__(self) -> None:
        usable = self.sep is None or (len(self.sep) == 1 and self.sep not in '"\r\n\0')
        require(usable, "sep", "one character other than a quote or a line end", self.sep)
        check_choice("header", self.header, (True, False, None))
        check_choice("decimal", self.decimal, (".", ",", None))
        check_choice("day_first", self.day_first, (True, False, None))


def optional(module: str) -> Any:
    """Import a package of the ``cli`` extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"Reading this file needs {error.name}: pip install 'nearkin[cli]'", name=error.name
        ) from None
