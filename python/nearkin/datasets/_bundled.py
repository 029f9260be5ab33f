"""The two small data sets that ship with the package. data/CREDITS.md names their makers."""

from pathlib import Path
from typing import Any

import numpy as np

from .._base import Bunch

_FOLDER = Path(__file__).parent / "data"


def load_wine(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load 178 Italian wines: 13 chemical measurements each, from 3 growers.

    The data is UCI's Wine set, by M. Forina and others.

    Parameters
    ----------
    return_X_y : bool
        Return ``(data, target)`` alone.
    as_frame : bool
        Give ``data``, ``target`` and ``frame`` as pandas objects.

    Returns
    -------
    Bunch or tuple
        ``data``, ``target``, ``feature_names``, ``target_names``, ``frame`` and ``DESCR``.

    Examples
    --------
    >>> X, y = load_wine(return_X_y=True)
    >>> X.shape
    (178, 13)
    """
    wine = _load("wine.csv", 3, as_frame)
    wine["target_names"] = np.array(["class_0", "class_1", "class_2"])
    wine["DESCR"] = (
        "Chemical analyses of wines from three growers in one region of Italy. "
        "By M. Forina and others (PARVUS), from the UCI Machine Learning Repository."
    )
    return (wine.data, wine.target) if return_X_y else wine


def load_digits(*, n_class: int = 10, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load 1,797 handwritten digits of 8 x 8 pixels, each pixel from 0 to 16.

    The data is UCI's Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak.

    Parameters
    ----------
    n_class : int
        Keep the digits below this one.
    return_X_y, as_frame : bool
        As in `load_wine`.

    Returns
    -------
    Bunch or tuple
        What `load_wine` gives, and ``images`` of shape (rows, 8, 8).
    """
    if not 1 <= n_class <= 10:
        raise ValueError(f"n_class must be from 1 to 10, got {n_class!r}")
    digits = _load("digits.csv.gz", n_class, as_frame)
    digits["target_names"] = np.arange(10)
    digits["images"] = np.asarray(digits.data).reshape(-1, 8, 8)
    digits["DESCR"] = (
        "Handwritten digits, reduced to 8 x 8 counts of inked pixels. "
        "By E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository."
    )
    return (digits.data, digits.target) if return_X_y else digits


def _load(file: str, n_classes: int, as_frame: bool) -> Bunch:
    path = _FOLDER / file
    names = np.loadtxt(path, dtype=str, delimiter=",", max_rows=1, encoding="ascii")[:-1].tolist()
    table = np.loadtxt(path, delimiter=",", skiprows=1, encoding="ascii")
    table = table[table[:, -1] < n_classes]
    data, target = np.ascontiguousarray(table[:, :-1]), table[:, -1].astype(np.int64)
    if not as_frame:
        return Bunch(data=data, target=target, frame=None, feature_names=names)
    import pandas as pd

    frame = pd.DataFrame(data, columns=names).assign(target=target)
    return Bunch(data=frame[names], target=frame["target"], frame=frame, feature_names=names)
