"""Map scikit-learn's ``metric``, ``p`` and ``metric_params`` to the core's distances."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._arrays import Array, as_numbers, listed, refuse_cells, warn
from .._base import require

_POWER = {
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1.0),
    **dict.fromkeys(["euclidean", "l2"], 2.0),
    **dict.fromkeys(["chebyshev", "infinity"], math.inf),
}
_NAME_OF_POWER = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
# These are no sum of powers of differences, so no tree bounds them.
TREELESS_METRICS = (
    *("canberra", "braycurtis", "hamming", "nan_euclidean", "jaccard", "dice", "rogerstanimoto"),
    *("russellrao", "sokalmichener", "sokalsneath", "yule"),
)
_SAME_NAME_IN_CORE = ("sqeuclidean", "cosine", "correlation", "haversine", *TREELESS_METRICS)
_PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys([*_POWER, *_SAME_NAME_IN_CORE, "precomputed"], ()),
    "minkowski": ("p", "w"),
    "seuclidean": ("V",),
    "mahalanobis": ("VI", "V"),
}
SPARSE_METRICS = ("euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "cosine")


class Metric(NamedTuple):
    """A checked metric: scikit-learn's ``effective_metric_`` and ``effective_metric_params_``."""

    name: Any
    params: dict[str, Any]

    def same_as(self, other: Metric) -> bool:
        """Whether both measure the same distance."""
        return (
            self.name == other.name
            and self.params.keys() == other.params.keys()
            and all(
                value is other.params[key] or np.array_equal(value, other.params[key])
                for key, value in self.params.items()
            )
        )

    def distance(self, rows: Any) -> _core.Distance:
        """The core's distance for these training rows, of which only the first matters."""
        name, width = self.name, rows.shape[1]
        if name in _POWER:
            return _core.Distance("minkowski", p=_POWER[name])
        if name == "minkowski":
            weights = None if self.params["w"] is None else self._array("w", (width,))
            if weights is not None:
                refuse_cells(weights, weights < 0, "metric_params['w'] must not be negative")
            return _core.Distance("minkowski", p=float(self.params["p"]), weights=weights)
        if name == "seuclidean":
            variances = self._array("V", (width,))
            refuse_cells(variances, variances <= 0, "metric_params['V'] must be above zero")
            return _core.Distance("minkowski", weights=1 / variances)
        if name == "mahalanobis":
            # Measuring from a training row keeps the digits of data with a large offset.
            origin = np.array(rows[:1], np.float64)
            refuse_cells(origin, ~np.isfinite(origin), "X must be finite")
            if "V" in self.params:
                self._array("V", (width, width))
            return _core.Distance(name, matrix=self._array("VI", (width, width)), origin=origin[0])
        if name == "haversine" and width != 2:
            raise ValueError(
                f"haversine needs 2 features, latitude and longitude in radians, got {width}."
            )
        return _core.Distance(name)

    def _array(self, key: str, shape: tuple[int, ...]) -> Array:
        name, values = f"metric_params[{key!r}]", self.params[key]
        if values.shape != shape:
            raise ValueError(f"{name} must have shape {shape} to match X, got {values.shape}.")
        refuse_cells(values, ~np.isfinite(values), f"{name} must be finite")
        return values


def _inverse(covariance: Array) -> Array:
    refuse_cells(covariance, ~np.isfinite(covariance), "metric_params['V'] must be finite")
    try:
        return np.ascontiguousarray(np.linalg.inv(covariance))
    except np.linalg.LinAlgError:
        raise ValueError(
            "metric_params['V'] must be a square matrix that is not singular, "
            f"got one of shape {covariance.shape}."
        ) from None


def resolve(metric: Any, p: Any, metric_params: Any) -> Metric:
    """Check the three parameters, and reduce them to one name and its own parameters."""
    is_dict = metric_params is None or isinstance(metric_params, dict)
    require(is_dict, "metric_params", "a dict or None", metric_params)
    params = dict(metric_params or {})
    if p is not None:
        _check_power(p)
    if isinstance(metric, str) and metric == "pyfunc":
        metric = params.pop("func", None)
        require(callable(metric), "metric_params['func']", "a function", metric)
    if callable(metric):
        return Metric(metric, params)
    if hasattr(metric, "pairwise"):  # One of scikit-learn's DistanceMetric objects.
        require(not params, "metric_params", "empty when metric is an object", metric_params)
        return Metric(metric, params)

    name = "minkowski" if isinstance(metric, str) and metric == "p" else metric
    if not (isinstance(name, str) and name in _PARAMETERS):
        require(False, "metric", f"a function or one of {', '.join(sorted(_PARAMETERS))}", metric)
    params = {key: value for key, value in params.items() if value is not None}
    if unknown := [key for key in params if key not in _PARAMETERS[name]]:
        takes = listed(_PARAMETERS[name]) or "nothing"
        raise ValueError(f"metric={name!r} takes {takes} in metric_params, got {listed(unknown)}.")
    for key in params.keys() - {"p"}:
        params[key] = np.array(as_numbers(params[key], key), np.float64, order="C")
    if name in ("seuclidean", "mahalanobis") and not params:
        example = "X.var(axis=0, ddof=1)" if name == "seuclidean" else "numpy.cov(X, rowvar=False)"
        raise ValueError(f"metric={name!r} needs metric_params, such as {{'V': {example}}}.")
    if name == "mahalanobis" and "VI" not in params:
        # Inverted once, since another machine that gets the model could round differently.
        params["VI"] = _inverse(params["V"])
    if name != "minkowski":
        return Metric(name, params)

    if "p" in params and p is not None:
        warn("Parameter p is found in metric_params, which overrides p itself.", SyntaxWarning)
    power = _check_power(params.get("p", p))
    if "w" not in params and power in _NAME_OF_POWER:
        return Metric(_NAME_OF_POWER[power], {})
    return Metric(name, {"p": power, "w": params.get("w")})


def _check_power(p: Any) -> float:
    require(isinstance(p, numbers.Real) and float(p) > 0, "p", "a number above 0", p)
    return float(p)
