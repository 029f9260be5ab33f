"""The cases of width.py. Each is written once, over a namespace that is ours or scikit-learn's.

A case's function does its set-up and returns the call to time.
"""

import importlib
import io
import os
import pickle
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

Call = Callable[[], object]
Build = Callable[[Any, "Inputs"], Call]

N_FEATURES = 20
MAX_QUERIES = 1_000
# The usual rows of a cheap operation, of a search, and of a search of every row.
CHEAP, SEARCH, ALL_PAIRS = 50_000, 10_000, 1_500
# Holds a few dozen rows of 100,000, and none of 500 for some queries.
RADIUS = 3.0


@dataclass(frozen=True)
class Case:
    """``needs`` is the least ratio. Without ``usual_rows``, the case has only one size.

    ``growth`` is the factor by which the job grows with ten times the rows.
    """

    build: Build
    usual_rows: int
    needs: int
    growth: int = 10


class Inputs:
    """Rows in 1,000 overlapping groups, which ``y`` merges into 10 classes, and queries."""

    def __init__(self, n_rows: int, seed: int) -> None:
        self.rng = rng = np.random.default_rng([seed, n_rows])
        groups = rng.integers(1_000, size=n_rows + min(n_rows // 4, MAX_QUERIES))
        rows = rng.standard_normal((1_000, N_FEATURES))[groups]
        rows += 0.6 * rng.standard_normal(rows.shape)
        self.X, self.Q = rows[:n_rows], rows[n_rows:]
        self.groups, self.y, self.yq = groups[:n_rows], groups[:n_rows] % 10, groups[n_rows:] % 10
        self.target = self.X[:, 0] + rng.standard_normal(n_rows)
        self.guess = np.where(rng.random(n_rows) < 0.8, self.y, rng.integers(10, size=n_rows))
        # Threads cost scikit-learn's trees and folds more than they save on a small input.
        self.n_jobs = -1 if n_rows > 1_000 else None

    @staticmethod
    @lru_cache(6)
    def of(n_rows: int, seed: int) -> "Inputs":
        return Inputs(n_rows, seed)

    @cached_property
    def table(self) -> Any:
        """A frame of numbers with gaps, and of categories."""
        numbers = np.where(self.rng.random((len(self.X), 4)) < 0.05, np.nan, self.X[:, :4])
        return _pandas(numbers).assign(kind=_words(self.y), guess=_words(self.guess))


@cache
def library(package: str) -> Any:
    """nearkin, or scikit-learn's equivalents under nearkin's names."""
    if package == "nearkin":
        return importlib.import_module(package)
    import joblib

    names = {"datasets": importlib.import_module("sklearn.datasets")}
    for module in ("base", "metrics", "model_selection", "neighbors", "pipeline", "preprocessing"):
        names.update(vars(importlib.import_module(f"sklearn.{module}")))
    names.update(__name__=package, save=joblib.dump, load=joblib.load)
    names.update(TableEncoder=_column_transformer, plot=_sklearn_plots())
    return SimpleNamespace(**names)


def _column_transformer() -> Any:
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        (one_hot, make_column_selector(dtype_exclude="number")),
    )


def _sklearn_plots() -> Any:
    from sklearn.inspection import DecisionBoundaryDisplay
    from sklearn.metrics import ConfusionMatrixDisplay

    def decision_regions(model: Any, X: Any, y: Any, resolution: int, ax: Any) -> None:
        DecisionBoundaryDisplay.from_estimator(
            model, X, grid_resolution=resolution, response_method="predict", ax=ax
        )
        ax.scatter(*X.T, c=y)

    matrix = ConfusionMatrixDisplay.from_predictions
    return SimpleNamespace(decision_regions=decision_regions, confusion_matrix=matrix)


def _words(codes: np.ndarray) -> np.ndarray:
    return np.array([f"class {code}" for code in range(codes.max() + 1)])[codes]


def _pandas(X: np.ndarray) -> Any:
    return importlib.import_module("pandas").DataFrame(X).add_prefix("x")


def _polars(X: np.ndarray) -> Any:
    return importlib.import_module("polars").from_numpy(X, orient="row")


def _same(X: Any) -> Any:
    return X


def _fit_and_ask(
    kind: str = "KNeighborsClassifier",
    method: str = "predict",
    *,
    rows: Callable[[np.ndarray], Any] = _same,
    labels: Callable[[Inputs], Any] = lambda d: d.y,
    queries: int | None = None,
    refit: bool = True,
    **params: Any,
) -> Build:
    def build(lib: Any, d: Inputs) -> Call:
        X, y, Q = rows(d.X), labels(d), rows(d.Q[:queries])
        model = getattr(lib, kind)(n_jobs=None if queries else d.n_jobs, **params).fit(X, y)
        ask = partial(getattr(model, method), Q, *[d.yq] * (method == "score"))
        return (lambda: (model.fit(X, y), ask())[1]) if refit else ask

    return build


def _fitted(lib: Any, d: Inputs) -> Any:
    return lib.KNeighborsClassifier().fit(d.X, d.y)


def _pipeline(lib: Any) -> Any:
    return lib.make_pipeline(lib.StandardScaler(), lib.KNeighborsClassifier())


def _precomputed(lib: Any, d: Inputs) -> Call:
    from scipy.spatial.distance import cdist

    model = lib.NearestNeighbors(metric="precomputed", n_jobs=d.n_jobs).fit(cdist(d.X, d.X))
    return partial(model.kneighbors, cdist(d.Q, d.X))


def _appends(lib: Any, d: Inputs) -> Call:
    def run() -> np.ndarray:
        model = lib.KNeighborsClassifier().fit(d.X[:-100], d.y[:-100])
        for stop in range(len(d.X) - 90, len(d.X) + 1, 10):
            if hasattr(model, "partial_fit"):
                model.partial_fit(d.X[stop - 10 : stop], d.y[stop - 10 : stop])
            else:
                model.fit(d.X[:stop], d.y[:stop])
            predicted = model.predict(d.Q[:10])
        return predicted

    return run


def _explain(lib: Any, d: Inputs) -> Call:
    model = _fitted(lib, d)
    if hasattr(model, "explain"):
        return lambda: model.explain(d.Q).distance
    return lambda: model.kneighbors(d.Q)[0]  # The search is all that scikit-learn offers.


def _scaler(kind: str, method: str, rows: Callable[[np.ndarray], Any] = _same) -> Build:
    def build(lib: Any, d: Inputs) -> Call:
        X = rows(d.X)
        return partial(getattr(getattr(lib, kind)().fit(X), method), X)

    return build


def _splitter(kind: str, **params: Any) -> Build:
    return lambda lib, d: lambda: deque(getattr(lib, kind)(**params).split(d.X, d.y), 1).pop()


def _score(name: str, labels: Callable[[np.ndarray], Any] = _same, **options: Any) -> Build:
    return lambda lib, d: partial(getattr(lib, name), labels(d.y), labels(d.guess), **options)


def _error(name: str) -> Build:
    return lambda lib, d: partial(getattr(lib, name), d.target, d.X[:, 0].copy())


def _grid(estimator: Callable[[Any], Any], grid: dict[str, Any]) -> Build:
    return lambda lib, d: partial(
        lib.GridSearchCV(estimator(lib), grid, cv=3, n_jobs=d.n_jobs).fit, d.X, d.y
    )


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _file(method: str, flush: bool = False) -> Build:
    def build(lib: Any, d: Inputs) -> Call:
        model, path = _fitted(lib, d), Path(_folder().name, "model")

        def save() -> None:
            lib.save(model, path)
            if flush and lib.__name__ != "nearkin":  # Ours always does.
                with open(path, "r+b") as file:
                    os.fsync(file.fileno())

        save()
        return save if method == "save" else partial(lib.load, path)

    return build


def _import(lib: Any, d: Inputs) -> Call:
    module = "nearkin" if lib.__name__ == "nearkin" else "sklearn.neighbors"
    code = f"from {module} import KNeighborsClassifier"
    # Bytecode must be kept, as it is for an installed package.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    return partial(subprocess.run, [sys.executable, "-c", code], check=True, env=env)


def _rendered(draw: Callable[..., object]) -> Call:
    from matplotlib.figure import Figure

    def run() -> None:
        figure = Figure()
        draw(ax=figure.add_subplot())
        figure.savefig(io.BytesIO(), format="png")

    return run


def _regions(lib: Any, d: Inputs) -> Call:
    X, y = d.X[:, :2], d.y % 3
    model = lib.KNeighborsClassifier(n_jobs=-1).fit(X, y)
    return _rendered(partial(lib.plot.decision_regions, model, X, y, resolution=300))


_ROWS: dict[str, Callable[[np.ndarray], Any]] = {
    "float32": lambda X: X.astype(np.float32),
    "int64": lambda X: np.rint(10 * X).astype(np.int64),
    "uint8": lambda X: np.clip(128 + 20 * X, 0, 255).astype(np.uint8),
    "Fortran": np.asfortranarray,
    "pandas": _pandas,
    "polars": _polars,
}
_LABELS: dict[str, Callable[[Inputs], Any]] = {
    "string labels": lambda d: _words(d.y),
    "object labels": lambda d: _words(d.y).astype(object),
    "1,000 classes": lambda d: d.groups,
    "two outputs": lambda d: np.column_stack([d.y, d.guess]),
}
_CLASSIFY, _REGRESS = "KNeighborsClassifier", "KNeighborsRegressor"
_METHODS = ("kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph")
_regressor = partial(_fit_and_ask, labels=lambda d: d.target)

# Each includes the fit, unless its name says "fitted".
_SEARCHES: dict[str, Build] = {
    f"{_CLASSIFY} float64": _fit_and_ask(),
    **{f"{_CLASSIFY} {name}": _fit_and_ask(rows=rows) for name, rows in _ROWS.items()},
    f"{_CLASSIFY} lists": _fit_and_ask(rows=np.ndarray.tolist),
    f"{_CLASSIFY} 3 features": _fit_and_ask(rows=lambda X: X[:, :3].copy()),
    **{f"{_CLASSIFY} {name}": _fit_and_ask(labels=labels) for name, labels in _LABELS.items()},
    f"{_CLASSIFY} distance weights": _fit_and_ask(weights="distance"),
    f"{_CLASSIFY} callable weights": _fit_and_ask(weights=lambda distances: 1 / (1 + distances)),
    f"{_CLASSIFY} k=100": _fit_and_ask(n_neighbors=100),
    f"{_CLASSIFY} score": _fit_and_ask(method="score"),
    f"{_CLASSIFY} predict_proba": _fit_and_ask(method="predict_proba"),
    f"{_CLASSIFY} predict_proba, 1,000 classes": _fit_and_ask(
        method="predict_proba", labels=lambda d: d.groups
    ),
    f"{_CLASSIFY} fit and 10 queries": _fit_and_ask(queries=10),
    f"{_CLASSIFY} fit and 10 queries, 3 features": _fit_and_ask(
        queries=10, rows=lambda X: X[:, :3].copy()
    ),
    f"{_CLASSIFY} fitted": _fit_and_ask(refit=False),
    f"{_CLASSIFY} fitted, one row": _fit_and_ask(queries=1, refit=False),
    f"{_CLASSIFY} fitted, one pandas row": _fit_and_ask(queries=1, refit=False, rows=_pandas),
    f"{_CLASSIFY} fitted, explain": _explain,
    f"{_CLASSIFY} partial_fit between queries": _appends,
    _REGRESS: _regressor(_REGRESS),
    f"{_REGRESS} distance weights": _regressor(_REGRESS, weights="distance"),
    "RadiusNeighborsClassifier": _fit_and_ask(
        "RadiusNeighborsClassifier", radius=RADIUS, outlier_label="most_frequent"
    ),
    "RadiusNeighborsRegressor": _regressor("RadiusNeighborsRegressor", radius=RADIUS),
    **{
        f"NearestNeighbors {method}": _fit_and_ask("NearestNeighbors", method, radius=RADIUS)
        for method in _METHODS
    },
    "KNeighborsTransformer": _fit_and_ask("KNeighborsTransformer", "transform"),
    "Pipeline": lambda lib, d: lambda: _pipeline(lib).fit(d.X, d.y).predict(d.Q),
    "Pipeline fitted, one row": lambda lib, d: partial(
        _pipeline(lib).fit(d.X, d.y).predict, d.Q[:1]
    ),
}
_ALL_PAIRS: dict[str, Build] = {
    "NearestNeighbors own rows": lambda lib, d: (
        lambda: lib.NearestNeighbors().fit(d.X).kneighbors()
    ),
    "cross_val_score": lambda lib, d: partial(
        lib.cross_val_score, lib.KNeighborsClassifier(), d.X, d.y, n_jobs=d.n_jobs
    ),
    "GridSearchCV": _grid(lambda lib: lib.KNeighborsClassifier(), {"n_neighbors": [3, 9]}),
    "GridSearchCV of a pipeline": _grid(_pipeline, {"kneighborsclassifier__n_neighbors": [3, 9]}),
}
_KEEPING: dict[str, Build] = {
    f"{_CLASSIFY} fit alone": lambda lib, d: partial(_fitted, lib, d),
    "pickle.dumps": lambda lib, d: partial(pickle.dumps, _fitted(lib, d)),
    "pickle.loads": lambda lib, d: partial(pickle.loads, pickle.dumps(_fitted(lib, d))),
    "save": _file("save"),
    "save, flushed to the disk": _file("save", flush=True),
    "load": _file("load"),
    "TableEncoder fit_transform": lambda lib, d: partial(lib.TableEncoder().fit_transform, d.table),
    "TableEncoder one row": lambda lib, d: partial(
        lib.TableEncoder().fit(d.table).transform, d.table[:1]
    ),
    "plot.decision_regions": _regions,
}
_SHUFFLE = {"shuffle": True, "random_state": 0}
_MACRO = ("precision_score", "recall_score", "f1_score")
_WHOLE = ("accuracy_score", "balanced_accuracy_score", "confusion_matrix", "classification_report")
_CHEAP: dict[str, Build] = {
    **{
        f"{kind} {name}": build
        for kind in ("StandardScaler", "MinMaxScaler")
        for name, build in {
            **{m: _scaler(kind, m) for m in ("fit", "transform", "inverse_transform")},
            **{r: _scaler(kind, "fit_transform", _ROWS[r]) for r in ("float32", "uint8", "pandas")},
        }.items()
    },
    "train_test_split": lambda lib, d: partial(lib.train_test_split, d.X, d.y, random_state=0),
    "train_test_split stratified": lambda lib, d: partial(
        lib.train_test_split, d.X, d.y, stratify=d.y, random_state=0
    ),
    "train_test_split pandas": lambda lib, d: partial(
        lib.train_test_split, d.table, d.y, random_state=0
    ),
    "KFold": _splitter("KFold", **_SHUFFLE),
    "StratifiedKFold": _splitter("StratifiedKFold", **_SHUFFLE),
    **{name: _score(name) for name in _WHOLE},
    **{name: _score(name, average="macro") for name in _MACRO},
    "f1_score two classes": _score("f1_score", lambda y: y % 2),
    **{name: _error(name) for name in ("mean_absolute_error", "mean_squared_error", "r2_score")},
}
_TEXT_SCORES = {f"{name} strings": _score(name, _words) for name in _WHOLE}
_ONE_SIZE: dict[str, Build] = {
    "import": _import,
    "make_pipeline": lambda lib, d: partial(_pipeline, lib),
    "clone": lambda lib, d: partial(lib.clone, _pipeline(lib)),
    "datasets.load_wine": lambda lib, d: lib.datasets.load_wine,
    "datasets.load_digits": lambda lib, d: lib.datasets.load_digits,
    "plot.confusion_matrix": lambda lib, d: _rendered(
        partial(lib.plot.confusion_matrix, d.y, d.guess)
    ),
}

CASES = {
    name: Case(build, *terms)
    for builds, *terms in [
        (_SEARCHES, SEARCH, 2),
        (_ALL_PAIRS, ALL_PAIRS, 2, 100),
        ({"NearestNeighbors fitted, precomputed": _precomputed}, 500, 2, 100),
        (_KEEPING | _TEXT_SCORES, SEARCH, 1),
        (_CHEAP, CHEAP, 1),
        ({"LeaveOneOut": _splitter("LeaveOneOut")}, ALL_PAIRS, 1, 100),
        (_ONE_SIZE, 0, 1),
    ]
    for name, build in builds.items()
}
