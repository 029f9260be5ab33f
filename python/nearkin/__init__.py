"""Exact k-nearest-neighbour classification, regression and search, on every core."""

import importlib
from types import ModuleType

from ._base import NotFittedError, clone
from ._core import __version__
from ._threads import join_threadpoolctl as _join_threadpoolctl
from .encoding import TableEncoder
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
from .model_file import load, save
from .neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from .pipeline import Pipeline, make_pipeline
from .scalers import MinMaxScaler, StandardScaler
from .splitting import KFold, LeaveOneOut, StratifiedKFold, train_test_split
from .tuning import GridSearchCV, cross_val_score

__all__ = [
    "GridSearchCV",
    "KFold",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LeaveOneOut",
    "MinMaxScaler",
    "NearestNeighbors",
    "NotFittedError",
    "Pipeline",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "StandardScaler",
    "StratifiedKFold",
    "TableEncoder",
    "__version__",
    "accuracy_score",
    "balanced_accuracy_score",
    "classification_report",
    "clone",
    "confusion_matrix",
    "cross_val_score",
    "f1_score",
    "load",
    "make_pipeline",
    "mean_absolute_error",
    "mean_squared_error",
    "precision_score",
    "r2_score",
    "recall_score",
    "save",
    "train_test_split",
]

_join_threadpoolctl()

# These load on first use, so that importing nearkin costs little more than importing NumPy.
_LAZY_MODULES = ("dask", "datasets", "plot", "workflow")


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
