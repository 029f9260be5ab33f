"""The classifiers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays import Array, listed, warn
from .._base import require
from .._progress import Progress
from ..metrics import accuracy_score
from ._model import Model
from ._targets import Targets
from ._voting import KPredictor, Predictor, RadiusPredictor, by_output, nobody_voted, present

if TYPE_CHECKING:
    from typing_extensions import Self


class Classifier(Predictor):
    """Neighbours vote for their classes."""

    _estimator_type = "classifier"
    classes_: Any
    outputs_2d_: bool

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Append rows. Every answer is then that of one `fit` on all the rows so far.

        New labels may appear at any time. ``classes`` adds some before they have rows, which
        keeps the columns of `predict_proba` in place.
        """
        return self._fit(X, y, append=True, classes=classes)

    def predict(self, X: Any, *, progress: Progress = None) -> Array:
        """The class with the most votes, for each query and output.

        With ``X=None``, each training row is predicted from the others. ``progress`` is True for
        a tqdm bar, or a function that is called with the number of queries answered.
        """
        return self._vote(X, "label", progress)

    def predict_proba(self, X: Any, *, progress: Progress = None) -> Any:
        """Each class's share of the vote, ordered as `classes_`; a list for several outputs."""
        return self._vote(X, "proba", progress)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fraction of queries for which every output is predicted correctly."""
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(KPredictor, Classifier):
    """Classify by the vote of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int
        How many rows vote.
    weights : {"uniform", "distance"} or callable
        With "distance", a vote weighs 1 / distance, and if there are exact matches only they
        vote. A function turns an array of distances into weights of the same shape.
    class_weight : "balanced" or mapping, optional
        Multiplies each class's votes. "balanced" is inverse to the size of the class; a class
        that a mapping leaves out has 1. Several outputs take a list of mappings.
    tie_break : {"smallest", "nearest"}
        Among classes with equal votes, choose the first in `classes_` or the one that has the
        nearest neighbour.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array, or a list of them if ``outputs_2d_``
        The sorted labels. The other attributes are those of `NearestNeighbors`.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [8], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [7]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        tie_break: str = "smallest",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.class_weight = class_weight
        self.tie_break = tie_break


class RadiusNeighborsClassifier(RadiusPredictor, Classifier):
    """Classify by the vote of the training rows within a radius.

    Parameters
    ----------
    radius : float
        How far a voter may be, the boundary included.
    outlier_label : label, list with one for each output, or "most_frequent", optional
        The prediction for a query on which no neighbour votes. By default, it is an error.
    weights, tie_break
        As in `KNeighborsClassifier`. A ``weights`` function gets an array for each query.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    outlier_label_ : list or None
        The label for each output. The other attributes are those of `KNeighborsClassifier`.

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(2, outlier_label="?").fit([[0], [9]], ["low", "high"])
    >>> model.predict([[1], [5]]).tolist()
    ['low', '?']
    """

    outlier_label_: list[Any] | None

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "smallest",
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.outlier_label = outlier_label
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.tie_break = tie_break

    def _attributes(self, model: Model) -> dict[str, Any]:
        shown = super()._attributes(model)
        assert model.targets is not None
        return shown | {"outlier_label_": self._outlier_labels(model.targets)}

    def _outlier_labels(self, targets: Targets) -> list[Any] | None:
        given, outputs = self.outlier_label, len(targets.classes)
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [c[n.argmax()] for c, n in zip(targets.classes, targets.counts, strict=True)]
        labels = list(given) if isinstance(given, list | tuple | np.ndarray) else [given] * outputs
        require(len(labels) == outputs, "outlier_label", f"one label or a list of {outputs}", given)
        for label, classes in zip(labels, targets.classes, strict=True):
            kind = classes.dtype.kind
            alike = {"i": "iub", "u": "iub", "b": "iub", "f": "fiub"}.get(kind, kind)
            valid = np.ndim(label) == 0 and (kind == "O" or np.asarray(label).dtype.kind in alike)
            require(valid, "outlier_label", f"a label of the type of {listed(classes)}", label)
        return labels

    def _empty_answer(self, targets: Targets, kind: str) -> Any:
        labels = self._outlier_labels(targets)
        if labels is None or kind != "label":
            return super()._empty_answer(targets, kind)
        return targets.decode(targets.values[:0], list(map(_with_label, targets.classes, labels)))

    def _finish(self, targets: Targets, kind: str, counted: Array) -> Any:
        outliers = nobody_voted(targets, kind, counted)
        if not outliers.any():
            return present(targets, kind, counted)
        labels = self._outlier_labels(targets)
        if labels is None:
            raise ValueError(
                f"No neighbors found for query {listed(np.flatnonzero(outliers.any(axis=1)))} "
                f"within radius {self.radius}. Use a larger radius, or set outlier_label."
            )
        pairs = list(zip(targets.classes, labels, strict=True))
        for classes, label in pairs:
            if label not in classes:  # scikit-learn's tests expect this of ``predict`` too.
                warn(
                    f"Outlier label {label} is not in training classes, so an outlier has "
                    "probability 0 of every class."
                )
        if kind == "label":
            # An outlier's class number is -1, which picks the last label.
            return targets.decode(counted, [_with_label(*pair) for pair in pairs])
        for at, shares in enumerate(by_output(targets, counted)):
            shares[outliers[:, at]] = targets.classes[at] == labels[at]
        return present(targets, kind, counted)


def _with_label(classes: Array, label: Any) -> Array:
    """The classes and then the label, in the classes' own type if that holds it."""
    joined = np.append(classes, np.array(label, object if classes.dtype == object else None))
    narrow = joined.astype(classes.dtype)
    return narrow if narrow[-1] == joined[-1] else joined
