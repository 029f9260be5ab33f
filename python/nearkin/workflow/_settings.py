"""The choices that the workflows share, and the pipeline that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._base import check_choice, check_count, require
from ..encoding import Labels, TableEncoder
from ..neighbors import KNeighborsClassifier, KNeighborsRegressor
from ..pipeline import Pipeline
from ..scalers import MinMaxScaler, StandardScaler

SCALERS: dict[str, Callable[[], Any]] = {
    "minmax": MinMaxScaler,
    "standard": StandardScaler,
    "none": lambda: "passthrough",
}


def quiet(*_: object) -> None:
    """Listen to nothing."""


@dataclass(frozen=True)
class Settings:
    """How to read a table and learn from it.

    Parameters
    ----------
    k, weights, p, scale : optional
        By default 5, "uniform", 2 and "minmax"; `tune` searches those that are not given.
        ``scale`` may also be "standard" or "none".
    metric, n_jobs
        As in `nearkin.NearestNeighbors`.
    label : str or int, optional
        A name, or a position from 1. By default the last column that is not ignored.
    task : {"classification", "regression"}, optional
        By default text, or a few distinct whole numbers, as label means classification.
    ignore, categorical
        As in `nearkin.TableEncoder`.
    read : dict
        Keywords for `nearkin.datasets.read_table`.
    log : callable
        Receives each line of text that says what was read and decided.
    progress : callable
        Receives the name of a long step and the fraction of it that is done.
    """

    k: int | None = None
    weights: str | None = None
    p: float | None = None
    scale: str | None = None
    metric: str = "minkowski"
    n_jobs: int | None = None
    label: str | int | None = None
    task: str | None = None
    ignore: Sequence[str | int] = ()
    categorical: Sequence[str | int] = ()
    read: Mapping[str, Any] = field(default_factory=dict)
    log: Callable[[str], object] = quiet
    progress: Callable[[str, float], object] = quiet

    def __post_init__(self) -> None:
        check_count("k", 1 if self.k is None else self.k)
        check_choice("scale", self.scale, (*SCALERS, None))
        used = self.p is None or self.metric == "minkowski"
        require(used, "metric", "'minkowski' where p is given", self.metric)
        plain = self.metric not in ("mahalanobis", "seuclidean", "precomputed")
        require(plain, "metric", "one that needs no matrix or variances", self.metric)
        angles = self.metric != "haversine" or self.scale == "none"
        require(angles, "scale", "'none' for haversine, which takes radians", self.scale)

    def pipeline(self, labels: Labels) -> Pipeline:
        """The unfitted steps "encode", "scale" and "knn" for a table with these labels."""
        kind = KNeighborsClassifier if labels.task == "classification" else KNeighborsRegressor
        encoder = TableEncoder(ignore=self.ignore, categorical=self.categorical, label=labels.name)
        knn = kind(
            self.k or 5,
            weights=self.weights or "uniform",
            p=2 if self.p is None else self.p,
            metric=self.metric,
            n_jobs=self.n_jobs,
        )
        scaler = SCALERS[self.scale or "minmax"]()
        return Pipeline([("encode", encoder), ("scale", scaler), ("knn", knn)])


def settings_of(params: Mapping[str, Any]) -> dict[str, Any]:
    """The `Settings` keywords that give a pipeline these parameters."""
    scale = next(name for name, make in SCALERS.items() if type(make()) is type(params["scale"]))
    found = {"k": params["knn__n_neighbors"], "weights": params["knn__weights"]}
    power = {"p": params["knn__p"]} if params["knn__metric"] == "minkowski" else {}
    return found | {"metric": params["knn__metric"], **power, "scale": scale}


def spelled(settings: Mapping[str, Any]) -> str:
    """`settings_of` as the command's options."""
    return " ".join(
        f"{'-' if len(name) == 1 else '--'}{name} {value:{'g' if name == 'p' else ''}}"
        for name, value in settings.items()
        if (name, value) != ("metric", "minkowski")
    )
