"""Save and load fitted models, in the format that docs/model-files.md describes."""

from __future__ import annotations

import os
from typing import Any

from .._atomic import PathLike, atomic_write


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator, scaler, encoder, pipeline or grid search to a file.

    If the write fails or is killed, any earlier file at ``path`` stays whole. A model that holds
    a function, or another library's estimator, is refused with a TypeError.

    Examples
    --------
    >>> import tempfile
    >>> from nearkin import KNeighborsClassifier
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"]), f"{folder}/m.nearkin")
    ...     load(f"{folder}/m.nearkin").predict([[2]]).tolist()
    ['low']
    """
    from . import _container, _values  # zipfile and json would slow `import nearkin`.

    if not hasattr(model, "_check_fitted"):
        raise TypeError(f"save(model, path) takes a nearkin model, got {type(model).__name__}.")
    model._check_fitted()
    writer = _values.Writer()
    tree = writer.encode(model, type(model).__name__)
    with atomic_write(path) as file:
        _container.write(file, tree, writer.arrays)


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, is too large, or needs a newer nearkin.
    """
    from . import _container, _values

    with open(path, "rb") as file, _container.read(file, os.fspath(path)) as (tree, array):
        if "estimator" not in tree:
            raise ValueError("it holds no estimator")
        return _values.Reader(array).decode(tree)
