"""Pictures of models and their scores, drawn with matplotlib (the ``plot`` extra).

Each function draws on ``ax``, or on a new figure, and returns the Axes. Classes differ in marker
as well as in colour, and the colours, Okabe and Ito's and Tol's, suit colour-blind readers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import metrics
from ._arrays import Array, as_numbers, as_table, column_names, is_sparse, listed
from ._base import check_count, is_classifier, require
from ._labels import as_labels, as_values, encode
from .splitting import count_rows, leaves_one_out

try:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.colors import to_rgb
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("nearkin.plot needs matplotlib: pip install 'nearkin[plot]'") from error

__all__ = ["confusion_matrix", "decision_regions", "neighbor_images", "neighbors", "score_by_k"]

_COLORS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9"),
    *("#D55E00", "#F0E442", "#666666", "#332288", "#882255"),
)
_MARKERS = "os^DvPX<>ph"  # Their number shares no factor with the colours', so pairs repeat late.
_MOST_NAMED = 25  # Beyond this many classes, naming each would be too small to read.
_MOST_CURVES, _MOST_BANDS = 6, 2  # More would hide each other.
_IMAGES_PER_LINE = 5
_MARK_AREA = 36


def neighbors(
    model: Any,
    X: Any,
    y: Any,
    query: Any,
    *,
    features: Sequence[int | str] = (0, 1),
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the labelled training rows, and one query joined to its neighbours.

    Parameters
    ----------
    model : estimator or pipeline
        Fitted on ``X`` and ``y``.
    query : one row
        Its neighbours are found on all the features.
    features : two positions or names
        The features to draw.
    feature_names : list of str, optional
        The names of all of X's columns, by default a data frame's own.
    """
    table = _dense(X)
    names = _names(X, feature_names, table.shape[1])
    shown: Any = [names.index(f) if isinstance(f, str) and f in names else f for f in features]
    valid = len(shown) == 2 and all(at in range(len(names)) for at in shown)
    require(valid, "features", f"the positions or names of two of {listed(names)}", features)
    row, _, near, verdict = _ask(model, X, query)
    points, (across, up) = table[:, shown], row[shown]

    ax = _axes(ax)
    for x, height in points[near]:
        ax.plot([across, x], [up, height], color="black", linewidth=0.8, zorder=1.5)
    legend = _scatter(ax, model, points, y, [names[at] for at in shown])
    ring = _rings(ax, points[near, 0], points[near, 1])
    star = ax.scatter(across, up, s=200, marker="*", color="black", edgecolors="white", zorder=4)
    _legend(ax, [*legend, (star, "query"), (ring, "neighbour")])
    ax.set_title(_text(_title(near) + (verdict and f": {verdict}")))
    return ax


def decision_regions(
    model: Any,
    X: Any,
    y: Any,
    *,
    feature_names: Sequence[str] | None = None,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """Shade the plane by what a model of two features predicts, under the rows ``X`` and ``y``.

    ``resolution`` is the number of predictions along each side.
    """
    points = _dense(X)
    require(points.shape[1] == 2, "The number of features in X", "2", points.shape[1])
    check_count("resolution", resolution, least=2)
    low, high = points.min(0), points.max(0)
    margin = np.where(high > low, high - low, 1) / 20
    sides = np.linspace(low - margin, high + margin, resolution).T
    plane = np.stack(np.meshgrid(*sides), -1).reshape(-1, 2)
    predicted = np.ravel(model.predict(_like(X, plane)))

    ax = _axes(ax)
    style: dict[str, Any] = {"origin": "lower", "aspect": "auto"}
    style["extent"] = sides[:, [0, -1]].ravel().tolist()
    shape = resolution, resolution
    names = _names(X, feature_names, 2)
    if is_classifier(model):
        # The model may know classes that y lacks, so both share one numbering.
        classes, codes = encode(np.concatenate([predicted, as_labels(y).ravel()]))
        _legend(ax, _scatter(ax, model, points, y, names, classes))
        codes = codes[: len(plane)].reshape(shape)
        image = 0.7 + 0.3 * np.array([to_rgb(color) for color in _COLORS])[codes % len(_COLORS)]
        # Borders separate the regions for those to whom two tints look alike.
        image[1:][codes[1:] != codes[:-1]] = image[:, 1:][codes[:, 1:] != codes[:, :-1]] = 0.35
        ax.imshow(image, **style)
    else:
        _scatter(ax, model, points, y, names)
        style["norm"] = ax.collections[-1].norm
        ax.imshow(predicted.reshape(shape), cmap="viridis", **style)
    ax.set_title("Predicted class" if is_classifier(model) else "Predicted value")
    return ax


def score_by_k(search: Any, *, score: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a fitted `GridSearchCV`'s mean score against k, with its spread across the folds.

    Each setting of the other parameters is a curve, and the best six are drawn. Of more than two,
    only the best has a band. ``score`` chooses among several scores, by default that of ``refit``.
    A ring marks ``best_params_``, or the highest mean of a score that did not choose them.
    """
    require(hasattr(search, "cv_results_"), "search", "a fitted GridSearchCV", search)
    results = search.cv_results_
    scores = [key[len("mean_test_") :] for key in results if key.startswith("mean_test_")]
    score = score or (search.refit if search.refit in scores else scores[0])
    require(score in scores, "score", f"one of {listed(scores)}", score)
    mean, spread = results[f"mean_test_{score}"], results[f"std_test_{score}"]
    band = f"mean ± standard deviation of {search.n_splits_} folds"
    if leaves_one_out(search.cv):
        # The spread of single rows' scores would fill the picture.
        spread, band = spread / math.sqrt(search.n_splits_), "leave-one-out mean ± standard error"

    # The legend leaves out what all cells have in common.
    fixed = set.intersection(*(set(map(str, params.items())) for params in results["params"]))
    curves: dict[str, dict[int, int]] = {}  # Each curve's cells, with their k.
    for cell, params in enumerate(results["params"]):
        of_k = max((name for name in params if name.endswith("n_neighbors")), default=None)
        if of_k and np.isfinite(mean[cell]):
            rest = [item for item in params.items() if item[0] != of_k and str(item) not in fixed]
            name = ", ".join(f"{name.rpartition('__')[2]}={value}" for name, value in rest)
            curves.setdefault(name, {})[cell] = params[of_k]
    require(curves, "param_grid", "a grid with values of n_neighbors", search.param_grid)
    # A refit function may choose any cell. Otherwise the best is the first of the highest.
    chosen = search.best_index_ if callable(search.refit) else None

    def standing(cell: int) -> tuple[bool, float, int]:
        return cell != chosen, -mean[cell], cell

    ranked = sorted(curves, key=lambda name: min(map(standing, curves[name])))

    ax = _axes(ax, height=4.8 + 0.2 * min(len(ranked), _MOST_CURVES))
    legend: list[tuple[Any, str]] = []
    for at, name in enumerate(ranked[:_MOST_CURVES]):
        ks, cells = np.array(sorted((k, cell) for cell, k in curves[name].items())).T
        middle, half = mean[cells], spread[cells]
        style: dict[str, Any] = {"color": _COLORS[at], "zorder": 3 - at / _MOST_CURVES}
        every = math.ceil(len(ks) / 30)
        (line,) = ax.plot(ks, middle, marker=_MARKERS[at], markersize=5, markevery=every, **style)
        if at == 0 or len(ranked) <= _MOST_BANDS:
            ax.fill_between(ks, middle - half, middle + half, color=_COLORS[at], alpha=0.15, lw=0)
        legend.append((line, name or "mean"))
    best = min(curves[ranked[0]], key=standing)
    k = curves[ranked[0]][best]
    legend.append((_rings(ax, k, mean[best]), f"best: {mean[best]:.4g} at k={k}"))
    title = f"The best {_MOST_CURVES} of {len(ranked)}" if len(ranked) > _MOST_CURVES else None
    _legend(ax, legend, title=title, loc="upper center", bbox_to_anchor=(0.5, -0.14))
    if score == "score":
        default = "accuracy" if is_classifier(search.estimator) else "R²"
        score = search.scoring if isinstance(search.scoring, str) else score
        score = default if search.scoring is None else score
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(alpha=0.25)
    ax.set(xlabel="number of neighbours, k", ylabel=_text(score), title=f"Score against k: {band}")
    ax.title.set_fontsize("medium")
    return ax


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    normalize: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw `nearkin.confusion_matrix`, which has the same parameters."""
    counts = metrics.confusion_matrix(y_true, y_pred, labels=labels, normalize=normalize)
    if labels is None:
        labels = encode(np.concatenate([as_labels(y).ravel() for y in (y_true, y_pred)]))[0]
    ax = _axes(ax, *np.array([6.4, 5.2]) * np.clip(len(counts) / 14, 1, 1.6))
    image = ax.imshow(counts, cmap="Blues", vmin=0)
    bar = ax.figure.colorbar(image, ax=ax, label="share" if normalize else "rows")
    bar.locator = MaxNLocator(6, integer=not normalize)
    step = math.ceil(len(counts) / _MOST_NAMED)
    ticks, names = range(0, len(counts), step), [_text(label) for label in list(labels)[::step]]
    slanted = max(map(len, names)) * len(names) > 40
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    ax.set_xticks(ticks, names, **slant)  # type: ignore[arg-type]
    ax.set_yticks(ticks, names)
    widest = 4 if normalize else len(str(int(counts.max())))
    size = "medium" if len(counts) * widest < 36 else "x-small"
    for (row, column), count in np.ndenumerate(counts) if step == 1 else ():
        ink = "white" if count > 0.6 * counts.max() else "black" if count else "0.6"
        text = f"{count:.2f}" if normalize and count else str(int(count))
        ax.text(column, row, text, ha="center", va="center", color=ink, fontsize=size)
    title = f"Accuracy {metrics.accuracy_score(y_true, y_pred):.3f}"
    ax.set(xlabel="predicted class", ylabel="true class", title=title)
    return ax


def neighbor_images(
    model: Any,
    X: Any,
    y: Any,
    query: Any,
    *,
    shape: tuple[int, ...] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one query image beside its neighbours, with their labels and distances.

    The rows of ``X``, on which the model was fitted, are images of ``shape``: (height, width) or
    (height, width, 3), by default a square.
    """
    table = as_table(X)
    count_rows(table, y)
    size = table.shape[1]
    shape = tuple(shape or [math.isqrt(size)] * 2)
    valid = len(shape) > 1 and shape[2:] in ((), (3,)) and math.prod(shape) == size
    require(valid, "shape", f"the height and width of an image of {size} values", shape)
    row, distances, near, verdict = _ask(model, X, query)
    images = np.vstack([row, _dense(table.tocsr()[near] if is_sparse(table) else table[near])])
    images = (images - images.min()) / (np.ptp(images) or 1)
    captions = [f"query\n{verdict}"]
    for label, distance in zip(np.asarray(y)[near], distances, strict=True):
        captions.append(f"{_shown(label)}\ndistance {distance:.3g}")

    height = shape[0] / shape[1]
    pitch, line_pitch = 1.2, height + 0.55  # In image widths, with room for a caption.
    columns, lines = min(len(near), _IMAGES_PER_LINE), math.ceil(len(near) / _IMAGES_PER_LINE)
    right, bottom = pitch * (columns + 1) + 0.15, line_pitch * lines
    ax = _axes(ax, 1.1 * right, 1.1 * bottom + 0.4)
    for at, (image, caption) in enumerate(zip(images, captions, strict=True)):
        line, column = divmod(at - 1, _IMAGES_PER_LINE)
        x, top = (pitch * (column + 1) + 0.25, line_pitch * line) if at else (0, 0)
        extent = (x, x + 1, top + height, top)
        ax.imshow(image.reshape(shape), cmap="gray_r", vmin=0, vmax=1, extent=extent)
        frame = [x, x + 1, x + 1, x, x], [top, top, top + height, top + height, top]
        ax.plot(*frame, color="0.6" if at else _COLORS[0], linewidth=0.8 if at else 2.5)
        ax.text(x + 0.5, top + height + 0.07, _text(caption), ha="center", va="top", size="small")
    ax.set(xlim=(-0.1, right), ylim=(bottom, -0.05))
    ax.set_title(_title(near))
    ax.set_axis_off()
    return ax


def _axes(ax: Axes | None, width: float = 6.4, height: float = 4.8) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Those who bring their own Axes may not want its global state.

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _text(value: Any) -> str:
    """Text that matplotlib will not read as a formula."""
    return str(value).replace("$", r"\$")


def _title(near: Array) -> str:
    return f"The {len(near)} nearest neighbours" if len(near) > 1 else "The nearest neighbour"


def _shown(target: Any) -> str:
    return f"{target:.5g}" if isinstance(target, float | np.floating) else str(target)


def _dense(X: Any) -> Array:
    return as_table(X.toarray() if is_sparse(X) else X).astype(np.float64, copy=False)


def _names(X: Any, given: Sequence[str] | None, width: int) -> list[str]:
    names = column_names(X) if given is None else list(given)
    names = names or [f"feature {at}" for at in range(width)]
    require(len(names) == width, "feature_names", f"{width} names, one for each column", given)
    return names


def _like(X: Any, rows: Array) -> Any:
    """Rows with the column names of X, which a model fitted on X expects."""
    if (names := column_names(X)) is None:
        return rows
    return getattr(type(X), "from_pydict", type(X))(dict(zip(names, rows.T, strict=True)))


def _ask(model: Any, X: Any, query: Any) -> tuple[Array, Array, Array, str]:
    """One query as numbers, its neighbours' distances and rows, and the prediction in words."""
    if hasattr(query, "to_frame") and hasattr(query, "iloc"):
        query = query.to_frame().T
    names = column_names(X)
    if names and column_names(query):
        query = query[names] if hasattr(query, "iloc") else query.select(names)
    row, width = as_numbers(_dense(query) if is_sparse(query) else query, "query"), np.shape(X)[1]
    require(row.size == width, "The query's shape", f"one row of {width} values", row.shape)
    row = row.reshape(1, width).astype(np.float64)
    query = query if is_sparse(query) else _like(X, row)
    rule = "a neighbour estimator, or a nearkin Pipeline or grid search that ends in one"
    require(hasattr(model, "kneighbors"), "model", rule, type(model).__name__)
    distances, near = model.kneighbors(query)
    if near.max() >= count_rows(X):
        raise ValueError(f"X must be the rows that the model was fitted on, got {count_rows(X)}.")
    verdict = f"predicted {_shown(model.predict(query)[0])}" if hasattr(model, "predict") else ""
    return row[0], distances[0], near[0], verdict


def _scatter(
    ax: Axes, model: Any, points: Array, y: Any, names: list[str], classes: Array | None = None
) -> list[tuple[Any, str]]:
    """Draw labelled points, and return their entries for a legend."""
    count_rows(points, y)
    require(np.size(y) == len(points), "The shape of y", "one target a row", np.shape(y))
    ax.set(xlabel=_text(names[0]), ylabel=_text(names[1]))
    size = float(np.clip(12_000 / len(points), 4, _MARK_AREA))  # Crowds get smaller marks.
    style: dict[str, Any] = {"s": size, "edgecolors": "0.15", "linewidths": size / 80, "zorder": 2}
    if hasattr(model, "predict") and not is_classifier(model):
        style["edgecolors"] = "white"  # The regions under them have the same colours.
        marks = ax.scatter(
            points[:, 0], points[:, 1], c=as_values(y).ravel(), cmap="viridis", **style
        )
        ax.figure.colorbar(marks, ax=ax, label="target")
        return []
    labels = as_labels(y).ravel()
    legend = []
    for at, label in enumerate(encode(labels)[0] if classes is None else classes):
        color, marker = _COLORS[at % len(_COLORS)], _MARKERS[at % len(_MARKERS)]
        marks = ax.scatter(*points[labels == label].T, color=color, marker=marker, **style)
        legend.append((marks, str(label)))
    return legend if len(legend) <= _MOST_NAMED else []


def _rings(ax: Axes, across: Any, up: Any) -> PathCollection:
    return ax.scatter(across, up, s=150, facecolors="none", edgecolors="black", zorder=3.5)


def _legend(ax: Axes, entries: list[tuple[Any, str]], **place: Any) -> None:
    if entries:
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        # Labels go in afterwards, as matplotlib leaves out those that start with an underscore.
        marks = [mark for mark, _ in entries]
        legend = ax.legend(marks, ["?"] * len(marks), frameon=False, **(place or beside))
        for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(_text(label))
        for mark in legend.findobj(PathCollection):
            mark.set_sizes(np.maximum(mark.get_sizes(), _MARK_AREA))
