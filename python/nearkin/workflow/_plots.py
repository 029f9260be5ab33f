"""The picture of an evaluation or of a tuning, as a file."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from .._atomic import PathLike, atomic_write, check_output
from .._base import require
from ._learning import Evaluation, Tuning

_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_plot(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse a plot that could not be saved, before the work that it would show."""
    named = Path(path).suffix.lower() in _FORMATS
    require(named, "The plot's name", f"one that ends in {', '.join(_FORMATS)}", str(path))
    check_output(path, *inputs)
    if not find_spec("matplotlib"):
        raise ModuleNotFoundError("A plot needs matplotlib: pip install 'nearkin[plot]'")


def save_plot(result: Evaluation | Tuning, path: PathLike) -> None:
    """Draw a tuning's scores by k, or an evaluation's predictions against its labels."""
    check_plot(path)
    from matplotlib.figure import Figure

    from .. import plot

    figure = Figure((8, 6), layout="constrained")
    ax = figure.subplots()
    if isinstance(result, Tuning):
        plot.score_by_k(result.search, ax=ax)
    elif result.summary["task"] == "classification":
        plot.confusion_matrix(result.y_true, result.y_pred, ax=ax)
    else:
        ax.scatter(result.y_true, result.y_pred, s=12, alpha=0.6)
        ax.axline((result.y_true[0], result.y_true[0]), slope=1, color="grey", linewidth=1)
        ax.set_xlabel(f"true {result.summary['label']!r}", parse_math=False)
        ax.set_ylabel("predicted")
    with atomic_write(path) as file:
        figure.savefig(file, format=Path(path).suffix.lower()[1:])
