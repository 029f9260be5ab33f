"""The estimators inside scikit-learn, joblib and imbalanced-learn."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import EditedNearestNeighbours
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, neighbors, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks, estimator_html_repr

import nearkin

rng = np.random.default_rng(0)
y = rng.choice(3, 120, p=[0.55, 0.3, 0.15])
X = rng.normal(size=(120, 4)) + y[:, None]
SCALERS = [nearkin.StandardScaler(), nearkin.MinMaxScaler()]
ESTIMATORS = [
    nearkin.KNeighborsClassifier(),
    nearkin.KNeighborsRegressor(),
    nearkin.RadiusNeighborsClassifier(),
    nearkin.RadiusNeighborsRegressor(),
    nearkin.NearestNeighbors(),
    nearkin.KNeighborsTransformer(),
    nearkin.StandardScaler(with_mean=False),
    *SCALERS,
    nearkin.GridSearchCV(nearkin.KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=2),
    nearkin.GridSearchCV(nearkin.KNeighborsRegressor(), {"n_neighbors": [1, 3]}, cv=2),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    estimator_checks.check_estimator(estimator)


@pytest.mark.filterwarnings("ignore")
def test_check_estimator_on_a_pipeline():
    model = nearkin.make_pipeline(nearkin.StandardScaler(), nearkin.KNeighborsClassifier())
    excused = {"check_estimators_overwrite_params": "Steps are fitted in place, as scikit-learn's."}
    estimator_checks.check_estimator(model, expected_failed_checks=excused)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("transformer", SCALERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
    ],
)
def test_output_checks(transformer, check):
    check(type(transformer).__name__, transformer)


def test_a_grid_search_over_a_pipeline():
    def search(scalers, models):
        steps = make_pipeline(scalers.StandardScaler(), models.KNeighborsClassifier())
        grid = {"kneighborsclassifier__n_neighbors": [1, 7], "kneighborsclassifier__p": [1, 2]}
        return GridSearchCV(steps, grid, cv=3, scoring="roc_auc_ovr").fit(X, y)

    ours, theirs = search(nearkin, nearkin), search(preprocessing, neighbors)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert "KNeighborsClassifier" in estimator_html_repr(ours)


@pytest.mark.parametrize(
    "build",
    [
        lambda lib: ensemble.VotingClassifier([("a", lib.KNeighborsClassifier())], voting="soft"),
        lambda lib: ensemble.StackingClassifier([("a", lib.KNeighborsClassifier())]),
        lambda lib: ensemble.BaggingRegressor(lib.KNeighborsRegressor(), 3, random_state=0),
        lambda lib: ensemble.BaggingClassifier(lib.KNeighborsClassifier(), 3, random_state=0),
        lambda lib: OneVsRestClassifier(lib.KNeighborsClassifier()),
        lambda lib: CalibratedClassifierCV(lib.KNeighborsClassifier(), cv=2),
        lambda lib: make_pipeline(
            lib.KNeighborsTransformer(), lib.KNeighborsClassifier(metric="precomputed")
        ),
    ],
)
def test_inside_other_estimators(build):
    ours, theirs = (build(lib).fit(X[:90], y[:90]).predict(X[90:]) for lib in (nearkin, neighbors))
    assert_allclose(ours, theirs)


def test_cross_validation_slices_precomputed_distances():
    model = nearkin.KNeighborsClassifier(metric="precomputed")
    scores = cross_val_score(model, sklearn.metrics.pairwise_distances(X), y)
    assert_array_equal(scores, cross_val_score(nearkin.KNeighborsClassifier(), X, y))


def test_metadata_routing():
    def scores(scalers, models):
        steps = make_pipeline(
            scalers.StandardScaler().set_fit_request(sample_weight=True),
            models.KNeighborsClassifier().set_score_request(sample_weight=True),
        )
        return cross_validate(steps, X, y, params={"sample_weight": y + 1})["test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(scores(nearkin, nearkin), scores(preprocessing, neighbors))


@pytest.mark.parametrize(("library", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output_in_a_column_transformer(library, frame):
    table = frame(dict(zip("abcd", X.T, strict=True)))
    steps = make_column_transformer((SCALERS[0], ["b"]), (SCALERS[1], ["a"]))
    result = sklearn.clone(steps).set_output(transform=library).fit_transform(table)
    assert isinstance(result, frame)
    assert list(result.columns) == ["standardscaler__b", "minmaxscaler__a"]


@pytest.mark.parametrize("clone", [nearkin.clone, sklearn.clone])
def test_a_clone_keeps_the_settings_and_forgets_the_fit(clone):
    fresh = clone(nearkin.MinMaxScaler(clip=True).set_output(transform="pandas").fit(X))
    with pytest.raises(NotFittedError):
        fresh.transform(X)
    assert fresh.clip
    assert isinstance(fresh.fit_transform(X), pd.DataFrame)


def test_graphs_follow_the_sparse_interface_setting():
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(nearkin.NearestNeighbors().fit(X).kneighbors_graph(), sparse.csr_array)


def test_joblib_files_map_and_grow(tmp_path):
    model = nearkin.KNeighborsClassifier().fit(X[:90], y[:90])
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r").partial_fit(X[90:], y[90:])
    assert_array_equal(loaded.predict(X), model.fit(X, y).predict(X))


@pytest.mark.parametrize(
    "build",
    [
        lambda search: SMOTE(k_neighbors=search, random_state=0),
        lambda search: EditedNearestNeighbours(n_neighbors=search),
    ],
)
def test_as_the_search_of_imbalanced_learn(build):
    ours, theirs = (
        build(lib.NearestNeighbors(n_neighbors=6)).fit_resample(X, y)[0]
        for lib in (nearkin, neighbors)
    )
    assert len(ours) != len(X)
    assert_allclose(ours, theirs)


@pytest.mark.filterwarnings("error")
def test_as_the_graph_of_dbscan():
    graph = nearkin.NearestNeighbors(radius=1).fit(X).radius_neighbors_graph(X, mode="distance")
    labels = DBSCAN(1, metric="precomputed").fit_predict(graph)
    assert labels.max() >= 0
    assert_array_equal(labels, DBSCAN(1).fit_predict(X))


def test_as_the_graph_of_tsne():
    def embed(library):
        tsne = TSNE(perplexity=3, metric="precomputed", init="random", max_iter=250, random_state=0)
        return make_pipeline(library.KNeighborsTransformer(n_neighbors=11), tsne).fit_transform(
            X[:30]
        )

    assert_allclose(embed(nearkin), embed(neighbors))
