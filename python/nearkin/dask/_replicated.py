"""Many queries: every worker answers its chunks with its own copy of one fitted model."""

from __future__ import annotations

import hashlib
import pickle
import threading
from typing import Any

import cloudpickle
import dask
import numpy as np

from .._arrays import Array
from .._base import check_choice, require
from ..neighbors._fitting import NeighborsBase, check_k
from ._blocks import as_arrays, as_blocks, as_collection, each_block, no_neighbours
from ._sharded import Sharded

# The model that this worker opened last, by its digest. Dask may drop a parcel between tasks and
# fetch it again, and the next job often brings the same model.
_LATEST: dict[str, Any] = {}


class _Parcel:
    """A pickled model, which a worker opens on first use.

    Dask unpickles a graph on the scheduler too, so the model stays wrapped until a task needs it.
    The bytes are an array, which Dask sends without copying.
    """

    def __init__(self, pickled: Array, digest: str, travelled: bool = False) -> None:
        self._pickled, self._digest, self._travelled = pickled, digest, travelled
        self._model, self._lock = None, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._pickled, self._digest, True)

    def __sizeof__(self) -> int:
        return len(self._pickled)

    def opened(self) -> Any:
        with self._lock:
            if self._model is None:
                self._model = _LATEST.get(self._digest)
            if self._model is None:
                _LATEST.clear()
                self._model = pickle.loads(self._pickled.data)
                if self._travelled:  # The caller's own process has the model already.
                    _LATEST[self._digest] = self._model
            return self._model


def predict(model: Any, X: Any, *, method: str = "predict") -> Any:
    """Query a fitted model with a Dask array or frame, lazily.

    Parameters
    ----------
    model : a fitted neighbour estimator, or a pipeline or grid search that ends in one
        It is copied now, sent to each worker once, and indexed there once.
    X : Dask array or data frame of shape (queries, features)
    method : {"predict", "predict_proba", "kneighbors"}

    Returns
    -------
    What the method returns, with Dask arrays that have the chunks of X for NumPy's.

    Examples
    --------
    >>> import dask.array as da, nearkin
    >>> model = nearkin.KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"])
    >>> predict(model, da.from_array([[1], [8], [2]], chunks=2)).compute().tolist()
    ['low', 'high', 'low']
    """
    check_choice("method", method, ("predict", "predict_proba", "kneighbors"))
    last: Any = model if isinstance(model, Sharded) else _last_step(model)
    require(hasattr(model, method), "method", f"one that {type(model).__name__} has", method)
    if isinstance(model, Sharded):  # It is on the workers already.
        return getattr(model, method)(X)
    if method == "kneighbors":
        blank = no_neighbours(check_k(last.n_neighbors, last._fitted().searcher.n_rows))
    else:
        kind = last._kind if method == "predict" else "proba"
        blank = last._empty_answer(last._fitted_targets()[1], kind)
    pickled = np.frombuffer(cloudpickle.dumps(model), np.uint8)
    digest = hashlib.sha256(pickled.data).hexdigest()
    parcel = dask.delayed(_Parcel(pickled, digest), pure=False, traverse=False)
    return as_arrays(each_block(_answer, as_blocks(as_collection(X)), parcel, method, blank), blank)


def _last_step(model: Any) -> Any:
    """The estimator that searches, which knows the shape and type of its answers."""
    if isinstance(model, NeighborsBase):
        return model
    if hasattr(model, "steps"):
        return _last_step(model.steps[-1][1])
    rule = "a fitted neighbour estimator of nearkin, or a pipeline or search that ends in one"
    require(hasattr(model, "best_estimator_"), "model", rule, model)
    return _last_step(model.best_estimator_)


def _answer(block: Any, parcel: _Parcel, method: str, blank: Any) -> Any:
    return getattr(parcel.opened(), method)(block) if block.shape[0] else blank
