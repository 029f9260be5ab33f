"""Exact k-nearest-neighbour classification, regression and search, on every core."""

import importlib
from types import ModuleType

from ._base import NotFittedError, clone
from ._core import __version__

__all__ = [
    "NotFittedError",
    "__version__",
    "clone",
]

# These load on first use, so that importing nearkin costs little more than importing NumPy.
_LAZY_MODULES = ("dask", "datasets", "plot")


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
