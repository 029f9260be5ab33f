"""Each picture shows what the model says."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin import GridSearchCV, KNeighborsClassifier, KNeighborsRegressor, plot

X = np.array([[0, 0], [1, 0], [0, 2], [8, 9], [9, 8], [9, 9]], float)
# Matplotlib would fail on the first as a formula, and leave the second out of a legend.
LABELS = np.repeat([r"$\oops$", "_b"], 3)
MODEL = KNeighborsClassifier(2).fit(X, LABELS)


@pytest.fixture
def ax():
    axes = Figure(figsize=(4, 3), dpi=40).add_subplot()
    yield axes
    axes.figure.savefig(io.BytesIO(), format="raw")


def texts(artists):
    return [artist.get_text().replace(r"\$", "$") for artist in artists]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_query_is_joined_to_its_neighbours(ax, frame):
    table = frame({"w": X[:, 0], "h": X[:, 1]})
    model = nearkin.make_pipeline(nearkin.MinMaxScaler(), KNeighborsClassifier(2))
    query = frame({"h": [7.0], "w": [9.0]})
    drawn = plot.neighbors(model.fit(table, LABELS), table, LABELS, query, features="hw", ax=ax)
    assert drawn is ax
    assert_array_equal([line.get_xydata() for line in ax.lines], [[[7, 9], [8, 9]], [[7, 9], X[5]]])
    assert texts(ax.get_legend().get_texts()) == [*LABELS[2:4], "query", "neighbour"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("h", "w")
    assert ax.get_title().endswith("predicted _b")
    first, second = (marks.get_paths()[0].vertices.shape for marks in ax.collections[:2])
    assert first != second  # Not by colour alone.


def test_regions_have_the_hue_of_their_class(ax):
    assert plot.decision_regions(MODEL, X, LABELS, resolution=20, ax=ax) is ax
    image = ax.images[0].get_array()
    for corner, marks in zip((image[0, 0], image[-1, -1]), ax.collections, strict=True):
        assert_allclose(corner, 0.7 + 0.3 * marks.get_facecolor()[0, :3])
    assert ax.get_xlim()[0] < 0 and ax.get_ylim()[1] > 9


def test_regions_of_a_regressor(ax):
    model = KNeighborsRegressor(1).fit(X, X[:, 0])
    plot.decision_regions(model, X, X[:, 0], resolution=20, ax=ax)
    image = ax.images[0].get_array()
    assert (image[0, 0], image[-1, -1]) == (0, 9)


@pytest.mark.parametrize(("cv", "shrink"), [(4, 1), (nearkin.LeaveOneOut(), 178**0.5)])
def test_score_by_k(ax, cv, shrink):
    grid = {"n_neighbors": [9, 1, 5], "p": [2, 1]}
    search = GridSearchCV(KNeighborsClassifier(), grid, cv=cv)
    results = search.fit(*nearkin.datasets.load_wine(return_X_y=True)).cv_results_
    assert plot.score_by_k(search, ax=ax) is ax
    mean, spread = (results[f"{name}_test_score"][[3, 5, 1]] for name in ("mean", "std"))
    assert_array_equal(ax.lines[0].get_xydata().T, [[1, 5, 9], mean])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((mean + spread / shrink).max())
    assert texts(ax.get_legend().get_texts())[:2] == ["p=1", "p=2"]
    assert ax.get_ylabel() == "accuracy"


def test_among_equal_scores_the_ring_is_on_the_searchs_choice(ax):
    grid = {"n_neighbors": [2, 1], "p": [2, 1], "weights": ["distance"]}
    search = GridSearchCV(KNeighborsClassifier(), grid, cv=3).fit(X, LABELS)
    plot.score_by_k(search, ax=ax)
    assert search.best_params_["n_neighbors"] == 2
    assert texts(ax.get_legend().get_texts()) == ["p=2", "p=1", "best: 1 at k=2"]


@pytest.mark.parametrize(
    ("chosen", "legend"),
    [(3, ["p=1", "p=2", "best: 1 at k=1"]), (4, ["p=2", "p=1", "best: 0.5 at k=4"])],
)
def test_the_ring_is_on_the_choice_of_a_refit_function(ax, chosen, legend):
    grid = {"n_neighbors": [2, 1, 4], "p": [2, 1]}
    search = GridSearchCV(KNeighborsClassifier(), grid, cv=3, refit=lambda results: chosen)
    plot.score_by_k(search.fit(X, LABELS), ax=ax)
    assert texts(ax.get_legend().get_texts()) == legend
    assert ax.collections[-1].get_offsets()[0, 0] == search.best_params_["n_neighbors"]


def test_confusion_matrix(ax):
    assert plot.confusion_matrix(LABELS, LABELS[[0, 0, 3, 3, 3, 3]], ax=ax) is ax
    assert_array_equal(ax.images[0].get_array(), [[2, 1], [0, 3]])
    assert texts(ax.texts) == ["2", "1", "0", "3"]
    assert texts(ax.get_yticklabels()) == list(LABELS[2:4])


def test_a_thousand_classes_are_not_all_named(ax):
    plot.confusion_matrix(range(1000), range(1000), ax=ax)
    assert len(ax.get_xticks()) == 25 and not ax.texts


def test_neighbor_images(ax):
    images, digits = nearkin.datasets.load_digits(return_X_y=True)
    model = KNeighborsClassifier(7).fit(images[1:], digits[1:])
    assert plot.neighbor_images(model, images[1:], digits[1:], images[0], ax=ax) is ax
    shown = images[[0, *model.kneighbors(images[:1])[1][0] + 1]]
    assert_array_equal([image.get_array().ravel() for image in ax.images], shown / 16)
    assert texts(ax.texts)[0] == "query\npredicted 0"


def test_a_figure_is_made_if_none_is_given():
    plt.switch_backend("agg")
    figure = plot.neighbors(MODEL, X, LABELS, [1, 1]).figure
    assert plt.gcf() is figure
    plt.close(figure)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.neighbors(MODEL, X, LABELS, X), "one row of 2 values"),
        (lambda: plot.neighbors(MODEL, X, LABELS, X[0], features=(0, 2)), "features must be"),
        (lambda: plot.neighbors(MODEL, X[:4], LABELS[:4], X[5]), "the rows that the model was"),
        (lambda: plot.decision_regions(MODEL, np.c_[X, X], LABELS), "must be 2, got 4"),
        (lambda: plot.neighbor_images(MODEL, X, LABELS, X[0]), "an image of 2 values"),
        (lambda: plot.score_by_k(GridSearchCV(MODEL, {})), "a fitted GridSearchCV"),
        (lambda: plot.score_by_k(GridSearchCV(MODEL, {}, cv=3).fit(X, LABELS)), "n_neighbors"),
    ],
)
def test_bad_input(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
