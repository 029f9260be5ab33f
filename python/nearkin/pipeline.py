"""Chain transformers and a model, so that each step learns from the training rows alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import is_instance, listed
from ._base import Bunch, Estimator, estimator_type, method_if, require
from .neighbors._fitting import NeighborsBase

if TYPE_CHECKING:
    from typing_extensions import Self


def is_skipped(step: Any) -> bool:
    """Whether a step is None or "passthrough", which do nothing."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def fit_transform(step: Any, X: Any, y: Any, **params: Any) -> Any:
    """Fit a transformer, and return what it makes of its training rows."""
    if hasattr(step, "fit_transform"):
        return step.fit_transform(X, y, **params)
    return step.fit(X, y, **params).transform(X)


def _passed_on(name: str, predicts: bool = True) -> Any:
    def call(self: Pipeline, X: Any = None, *args: Any, **options: Any) -> Any:
        """Transform X, and call the last step's method of this name."""
        result = getattr(self[-1], name)(self._prepared(X, predicts), *args, **options)
        if name == "explain" and is_instance(X, "pandas", "DataFrame"):
            return replace(result, query_index=np.array(X.index))  # Transformers drop the index.
        return result

    return method_if(lambda self: getattr(self[-1], name), name, call)


def _if_all_transform(function: Any) -> Any:
    return method_if(lambda p: is_skipped(p[-1]) or p[-1].transform, function.__name__, function)


class Pipeline(Estimator):
    """Transformers followed by a model, used as one estimator.

    Parameters
    ----------
    steps : list of (name, estimator)
        "passthrough" or None skips a step. In ``set_params`` and in a grid, ``name`` replaces a
        step and ``name__parameter`` sets one of its parameters.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier, MinMaxScaler
    >>> model = Pipeline([("scale", MinMaxScaler()), ("knn", KNeighborsClassifier(1))])
    >>> model.fit([[0, 100], [1, 900]], ["a", "b"]).predict([[0.9, 300]]).tolist()
    ['b']
    """

    def __init__(self, steps: list[tuple[str, Any]]) -> None:
        self.steps = steps

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit each step on the output of the one before. ``name__key`` goes to a step's ``fit``."""
        self._fit(X, y, params, transform=False)
        return self

    def _fit(self, X: Any, y: Any, params: dict[str, Any], transform: bool) -> Any:
        self._check_steps()
        given: dict[str, dict[str, Any]] = {name: {} for name, _ in self.steps}
        for key, value in params.items():
            name, _, rest = key.partition("__")
            require(rest and name in given, "A fit parameter", "named step__parameter", key)
            given[name][rest] = value
        before, given_rows = [(step, vars(step).copy()) for step in self._all_steps()], X
        try:
            for at, (name, step) in enumerate(self.steps, 1):
                if is_skipped(step):
                    continue
                if transform or at < len(self.steps):
                    X = fit_transform(step, X, y, **given[name])
                else:
                    step.fit(X, y, **given[name])
        except BaseException:
            # Otherwise a new scaler would stand before the old model, and predict nonsense.
            for step, state in before:
                step.__dict__ = state
            raise
        for step, _ in before[-1:]:
            if isinstance(step, NeighborsBase):
                step._name_rows(given_rows)  # Transformers drop a frame's index.
        return X

    def _check_steps(self) -> None:
        steps = self.steps
        pairs = isinstance(steps, list | tuple) and all(
            isinstance(step, list | tuple) and len(step) == 2 for step in steps
        )
        require(pairs and steps, "steps", "a list of (name, estimator) pairs", steps)
        names = [name for name, _ in steps]
        plain = all(isinstance(n, str) and "__" not in n and n != "steps" for n in names)
        rule = "distinct texts without '__', other than 'steps'"
        require(plain and len(set(names)) == len(names), "The names of steps", rule, names)
        for name, step in steps:
            needs = ["fit"] if name == names[-1] else ["fit", "transform"]
            able = all(hasattr(step, need) for need in needs) and not isinstance(step, type)
            rule = f"'passthrough' or an instance with {' and '.join(needs)}"
            require(able or is_skipped(step), f"Step {name!r}", rule, step)

    def _active(self) -> list[Any]:
        return [step for _, step in self.steps if not is_skipped(step)]

    def _all_steps(self) -> Iterator[Any]:
        for step in self._active():
            yield from step._all_steps() if isinstance(step, Pipeline) else [step]

    def _prepared(self, X: Any, predicts: bool) -> Any:
        """X as the last step sees it."""
        for name, step in self.steps[:-1]:
            if is_skipped(step):
                continue
            if X is not None:
                X = step.transform(X)
            elif predicts:
                raise ValueError(
                    f"X=None cannot leave each row out, as step {name!r} learned from them all. "
                    "cross_val_score(model, X, y, cv=LeaveOneOut()) fits it again for each row."
                )
        return X

    predict = _passed_on("predict")
    predict_proba = _passed_on("predict_proba")
    decision_function = _passed_on("decision_function")
    explain = _passed_on("explain")
    kneighbors = _passed_on("kneighbors", predicts=False)
    kneighbors_graph = _passed_on("kneighbors_graph", predicts=False)
    radius_neighbors = _passed_on("radius_neighbors", predicts=False)
    radius_neighbors_graph = _passed_on("radius_neighbors_graph", predicts=False)

    def _score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The last step's score, on transformed rows."""
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self[-1].score(self._prepared(X, predicts=True), y, **weighted)

    score = method_if(lambda self: self[-1].score, "score", _score)

    def _fit_predict(self, X: Any, y: Any = None) -> Any:
        """Fit the transformers, and return the last step's ``fit_predict``, as of a clusterer."""
        return self[-1].fit_predict(self[:-1].fit_transform(X, y) if len(self) > 1 else X, y)

    fit_predict = method_if(lambda self: self[-1].fit_predict, "fit_predict", _fit_predict)

    @_if_all_transform
    def transform(self, X: Any) -> Any:
        """Apply every step, if the last is a transformer too."""
        X = self._prepared(X, predicts=False)
        return X if is_skipped(self[-1]) else self[-1].transform(X)

    @_if_all_transform
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit and apply every step, if the last is a transformer too."""
        return self._fit(X, y, params, transform=True)

    def inverse_transform(self, X: Any) -> Any:
        """Undo the steps, last to first."""
        for step in reversed(self._active()):
            X = step.inverse_transform(X)
        return X

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns that ``transform`` gives."""
        for step in self._active():
            input_features = step.get_feature_names_out(input_features)
        return input_features

    def set_output(self, *, transform: str | None = None) -> Self:
        """Call ``set_output`` on each step that has it."""
        for step in self._active():
            if hasattr(step, "set_output"):
                step.set_output(transform=transform)
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The steps; with ``deep``, also each by its name, and its parameters."""
        params: dict[str, Any] = {"steps": self.steps}
        for name, step in self.steps if deep else ():
            inner = step.get_params() if hasattr(step, "get_params") else {}
            params |= {name: step} | {f"{name}__{key}": value for key, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Replace steps by name, set their parameters as ``name__parameter``, and return self."""
        self.steps = params.pop("steps", self.steps)
        for key in sorted(params, key=lambda key: key.count("__")):
            name, nested, rest = key.partition("__")
            if name not in (steps := self.named_steps):
                raise ValueError(f"Invalid parameter {key!r}: the steps are {listed(steps)}.")
            if not nested:
                self.steps = list((steps | {name: params[key]}).items())
            elif hasattr(steps[name], "set_params"):
                steps[name].set_params(**{rest: params[key]})
            else:
                raise ValueError(f"Invalid parameter {key!r}: step {name!r} is {steps[name]!r}.")
        return self

    @property
    def named_steps(self) -> dict[str, Any]:
        """The steps by name, as keys or attributes."""
        return Bunch(self.steps)

    @property
    def classes_(self) -> Any:
        """The last step's classes."""
        return self[-1].classes_

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        """The number of features that the first step takes."""
        return next(iter(self._active()), self[0]).n_features_in_

    @property
    def feature_names_in_(self) -> Any:  # type: ignore[override]
        """Their names, if it was fitted on a data frame."""
        return next(iter(self._active()), self[0]).feature_names_in_

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, at: int | str | slice) -> Any:
        """A step by position or name, or a slice of the steps as a pipeline."""
        if isinstance(at, slice):
            return type(self)(self.steps[at])
        return self.named_steps[at] if isinstance(at, str) else self.steps[at][1]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(steps={self.steps!r})"

    @property
    def _estimator_type(self) -> str | None:
        return estimator_type(self[-1])

    def __sklearn_is_fitted__(self) -> bool:
        return all(
            getattr(type(step), "__sklearn_is_fitted__", Estimator.__sklearn_is_fitted__)(step)
            for step in self._active()[-1:]
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = [s.__sklearn_tags__() for s in self._active() if hasattr(s, "__sklearn_tags__")]
        if inner:
            tags.input_tags = inner[0].input_tags
            tags.input_tags.sparse = all(step.input_tags.sparse for step in inner)
            tags.input_tags.allow_nan = all(step.input_tags.allow_nan for step in inner)
            tags.target_tags = inner[-1].target_tags
            tags.classifier_tags = inner[-1].classifier_tags
        return tags


def make_pipeline(*steps: Any) -> Pipeline:
    """A `Pipeline` whose steps are named by their classes, in lower case.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier, StandardScaler
    >>> list(make_pipeline(StandardScaler(), KNeighborsClassifier()).named_steps)
    ['standardscaler', 'kneighborsclassifier']
    """
    kinds = [step if isinstance(step, str) else type(step).__name__.lower() for step in steps]
    counts = Counter(kinds)
    names = [
        f"{kind}-{kinds[: at + 1].count(kind)}" if counts[kind] > 1 else kind
        for at, kind in enumerate(kinds)
    ]
    return Pipeline(list(zip(names, steps, strict=True)))
