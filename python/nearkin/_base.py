"""scikit-learn's estimator protocol, without scikit-learn.

Only the methods that scikit-learn itself calls, or that configure it, import from it.
"""

from __future__ import annotations

import copy
import functools
import inspect
import numbers
import os
import reprlib
import sys
import threading
import weakref
from collections.abc import Callable, Collection
from types import MethodType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ._arrays import Array, Columns, is_instance, is_sparse, listed

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")


class NotFittedError(ValueError, AttributeError):
    """A model was used before ``fit``. Where scikit-learn is loaded, it is also that one's."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _not_fitted, self.args


@functools.cache
def _joint_error(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {"__module__": "nearkin"})


def _not_fitted(*args: Any) -> NotFittedError:
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", None)
    return (_joint_error(theirs) if theirs else NotFittedError)(*args)


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. Like scikit-learn's, it is both kinds of error."""


def require(holds: Any, name: str, rule: str, value: Any) -> None:
    """Raise "<name> must be <rule>, got <value>" unless the condition holds."""
    if not holds:
        raise ParameterError(f"{name} must be {rule}, got {listed([value])}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Require one of a few strings, booleans or None."""
    if not (isinstance(value, str | bool | np.bool_ | None) and value in choices):
        require(False, name, f"one of {listed(choices, len(choices))}", value)


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Require a whole number of at least ``least``."""
    if type(value) is int and value >= least:
        return value
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    require(whole and value >= least, name, f"an integer of at least {least}", value)
    return int(value)


_LOCKS: weakref.WeakKeyDictionary[Any, threading.Lock] = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOCKS.clear)  # Their holders do not exist in the child.


def exclusive(estimator: Any) -> threading.Lock:
    """The lock that makes fits of one estimator take turns, so that none loses another's rows.

    Queries never take it. It is kept outside the estimator, which must pickle and copy.
    """
    return _LOCKS.setdefault(estimator, threading.Lock())


def sklearn_setting(name: str, default: str) -> str:
    """A value from ``sklearn.set_config``, if scikit-learn is loaded."""
    get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
    return get_config().get(name, default) if get_config else default


def clone(estimator: T) -> T:
    """An unfitted estimator, ours or scikit-learn's, with copies of the same parameters."""
    given: Any = estimator
    if type(given) in (list, tuple):
        return type(given)(map(clone, given))
    if isinstance(given, type) or not hasattr(given, "get_params"):
        return copy.deepcopy(given)
    if hasattr(given, "__sklearn_clone__"):
        return given.__sklearn_clone__()
    fresh = type(given)(**{name: clone(v) for name, v in given.get_params(deep=False).items()})
    for setting in ("_sklearn_output_config", "_metadata_request"):
        if setting in vars(given):
            setattr(fresh, setting, vars(given)[setting])  # Never changed in place.
    return fresh


def estimator_type(estimator: Any) -> str | None:
    """What an estimator or pipeline, ours or scikit-learn's, says it is, such as "regressor"."""
    if hasattr(estimator, "_estimator_type") or not hasattr(estimator, "__sklearn_tags__"):
        return getattr(estimator, "_estimator_type", None)
    return estimator.__sklearn_tags__().estimator_type


def is_classifier(estimator: Any) -> bool:
    """Whether it predicts classes."""
    return estimator_type(estimator) == "classifier"


def method_if(check: Callable[[Any], object], name: str, function: Any) -> Any:
    """A method that ``hasattr`` finds only if ``check(self)`` raises no AttributeError."""
    function.__name__ = name  # Pickle and scikit-learn's scorers find a method by its name.

    def bind(self: Any) -> Any:
        check(self)
        return MethodType(function, self)

    return property(bind, doc=function.__doc__)


class Bunch(dict[str, Any]):
    """A dictionary whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"Nothing here is named {name!r}. The names are {listed(self)}.")
        return self[name]


def _is_learned(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


@functools.cache
def _defaults(cls: Any) -> dict[str, Any]:
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {p.name: p.default for p in sorted(named, key=lambda p: p.name)}


_SHORT = reprlib.Repr()
_SHORT.maxother = _SHORT.maxstring = 200


class Estimator:
    """Parameters are the arguments of ``__init__``; what is learned ends in an underscore."""

    n_features_in_: int
    feature_names_in_: Array

    @property
    def _estimator_type(self) -> str | None:
        """Either "classifier", "regressor" or None."""
        return None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with ``deep``, those of inner estimators as ``inner__name``."""
        params = {name: getattr(self, name) for name in _defaults(type(self))}  # type: ignore[arg-type]
        for name, value in list(params.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{key}": v for key, v in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of inner estimators as ``inner__name``, and return the model."""
        known = self.get_params(deep=False)
        for key in params:
            if key.partition("__")[0] not in known:
                raise ValueError(
                    f"Invalid parameter {key!r} for {type(self).__name__}, "
                    f"which takes {listed(known, len(known))}."
                )
        # Plain names go first, so that a new inner estimator receives its own parameters.
        for key in sorted(params, key=lambda key: key.count("__")):
            name, nested, rest = key.partition("__")
            if not nested:
                setattr(self, name, params[key])
            elif hasattr(getattr(self, name), "set_params"):
                getattr(self, name).set_params(**{rest: params[key]})
            else:
                raise ValueError(f"Invalid parameter {key!r}: {name} is not an estimator.")
        return self

    def __repr__(self) -> str:
        defaults = _defaults(type(self))  # type: ignore[arg-type]
        shown = {name: _SHORT.repr(v) for name, v in self.get_params(deep=False).items()}
        changed = (f"{k}={v}" for k, v in shown.items() if v != repr(defaults.get(k, ...)))
        return f"{type(self).__name__}({', '.join(changed)})"

    def _learn(self, columns: Columns, **learned: Any) -> None:
        """Publish all that a fit learned in one assignment, so no one sees half a model."""
        # Not dict.copy, after which Python 3.11 finds every attribute by its slow path.
        kept = dict(list(vars(self).items()))
        kept.pop("feature_names_in_", None)
        self.__dict__ = kept | columns.attributes() | learned

    def _columns(self) -> Columns:
        """The features seen in ``fit``."""
        self._check_fitted()
        names = getattr(self, "feature_names_in_", None)
        return Columns(self.n_features_in_, None if names is None else list(names))

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()

    def _not_fitted(self) -> NotFittedError:
        return _not_fitted(f"This {type(self).__name__} instance is not fitted yet: call fit.")

    def _get_state(self) -> dict[str, Any]:
        """What was learned, as plain values and arrays."""
        self._check_fitted()
        return {k: v for k, v in vars(self).items() if _is_learned(k)}

    def _set_state(self, state: dict[str, Any]) -> Self:
        """Become the fitted model that had this state and our parameters."""
        require(all(map(_is_learned, state)), "The state", "made of fitted attributes", list(state))
        self.__dict__ = vars(self) | state
        return self

    def __sklearn_is_fitted__(self) -> bool:
        state = vars(self)
        return "n_features_in_" in state or any(map(_is_learned, list(state)))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags, TransformerTags

        kind = self._estimator_type
        return Tags(
            estimator_type=kind,
            target_tags=TargetTags(required=kind is not None),
            classifier_tags=ClassifierTags() if kind == "classifier" else None,
            regressor_tags=RegressorTags() if kind == "regressor" else None,
            transformer_tags=TransformerTags() if hasattr(self, "transform") else None,
        )

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's routing which methods take a ``sample_weight``."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if "_metadata_request" in vars(self):
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("fit", "partial_fit", "score"):
            method = getattr(self, name, None)
            if method and "sample_weight" in inspect.signature(method).parameters:
                getattr(request, name).add_request(param="sample_weight", alias=None)
        return request

    def _request_weight(self, method: str, alias: bool | str | None) -> Self:
        request = self.get_metadata_routing()
        getattr(request, method).add_request(param="sample_weight", alias=alias)
        self._metadata_request: Any = request
        return self


class Transformer(Estimator):
    """An estimator whose ``transform`` ends with ``return self._output(result, X)``."""

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit on X, then transform it."""
        return self.fit(X, y, **fit_params).transform(X)  # type: ignore[attr-defined]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the output's columns."""
        width, names = self._columns()
        if input_features is not None:
            given = list(input_features)
            if names not in (None, given):
                raise ValueError(
                    f"input_features is not equal to feature_names_in_: got {listed(given)}."
                )
            if len(given) != width:
                raise ValueError(
                    f"input_features should have length equal to the {width} features seen in "
                    f"fit, got {len(given)}."
                )
            names = given
        return np.array(names or [f"x{at}" for at in range(width)], dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make ``transform`` return a "pandas" or "polars" frame, or the "default" array."""
        check_choice("transform", transform, ("default", "pandas", "polars", None))
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # The name that clone copies.
        return self

    def _output(self, result: Any, X: Any) -> Any:
        """The result of transforming X, in the container that the user chose."""
        chosen = vars(self).get("_sklearn_output_config")
        library = chosen["transform"] if chosen else sklearn_setting("transform_output", "default")
        if library == "default":
            return result
        if is_sparse(result):
            raise ValueError(
                f"A {library} frame cannot hold the sparse matrix that {type(self).__name__} "
                "outputs. Call set_output(transform='default')."
            )
        names = self.get_feature_names_out().tolist()
        if library == "polars":
            import polars

            return polars.DataFrame(result, schema=names, orient="row")
        import pandas

        index = X.index if is_instance(X, "pandas", "DataFrame") else None
        return pandas.DataFrame(result, index=index, columns=names, copy=False)
