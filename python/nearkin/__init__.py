"""Exact k-nearest-neighbour classification, regression and search, on every core."""

import importlib
from types import ModuleType

from ._base import NotFittedError, clone
from ._core import __version__
from .metrics import (
    accuracy_score,
    balanced_accuracy_score,
    classification_report,
    confusion_matrix,
    f1_score,
    mean_absolute_error,
    mean_squared_error,
    precision_score,
    r2_score,
    recall_score,
)
from .splitting import KFold, LeaveOneOut, StratifiedKFold, train_test_split

__all__ = [
    "KFold",
    "LeaveOneOut",
    "NotFittedError",
    "StratifiedKFold",
    "__version__",
    "accuracy_score",
    "balanced_accuracy_score",
    "classification_report",
    "clone",
    "confusion_matrix",
    "f1_score",
    "mean_absolute_error",
    "mean_squared_error",
    "precision_score",
    "r2_score",
    "recall_score",
    "train_test_split",
]

# These load on first use, so that importing nearkin costs little more than importing NumPy.
_LAZY_MODULES = ("dask", "datasets", "plot")


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
