"""A grid's scores are those of fitting each cell separately, for much less work."""

import io
import pickle
import re
import sys
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import model_selection as selection
from sklearn import neighbors as their_neighbors
from sklearn import pipeline as their_pipeline
from sklearn import preprocessing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer

import nearkin
from nearkin import (
    GridSearchCV,
    KFold,
    KNeighborsClassifier,
    KNeighborsRegressor,
    LeaveOneOut,
    MinMaxScaler,
    Pipeline,
    StandardScaler,
    StratifiedKFold,
    clone,
    cross_val_score,
    make_pipeline,
)
from nearkin.neighbors._searchers import Native
from nearkin.splitting import take

rng = np.random.default_rng(0)
# 48 rows on 27 points: nearly every distance and many votes are tied.
TIED = rng.integers(3, size=(48, 3)) * [1.0, 1.0, 4.0]
SMOOTH = rng.standard_normal((48, 3)) * [1, 10, 100]
CODES = rng.permutation(np.repeat([0, 1, 2], [24, 14, 10]))
WORDS = np.array(["pear", "apple", "fig"])[CODES]
VALUES = SMOOTH[:, 0] + rng.standard_normal(48)
KS = {"n_neighbors": [4, 1, 2, 7]}
SHUFFLED = KFold(3, shuffle=True, random_state=0)
BOTH_KINDS_OF_FOLD = pytest.mark.parametrize("cv", [SHUFFLED, LeaveOneOut()], ids=["3", "loo"])


def own_score(model, X, y):
    return model.score(X, y)


def fold_scores(search, name="test_score"):
    return np.array([search.cv_results_[f"split{at}_{name}"] for at in range(search.n_splits_)])


def check_against_separate_fits(model, grid, X, y, cv, scoring=None, score=own_score):
    search = GridSearchCV(model, grid, cv=cv, scoring=scoring, error_score="raise").fit(X, y)
    models = [clone(model).set_params(**deepcopy(p)) for p in search.cv_results_["params"]]
    expected = [
        [score(m.fit(take(X, a), take(y, a)), take(X, b), take(y, b)) for m in models]
        for a, b in cv.split(X, y)
    ]
    assert_array_equal(fold_scores(search), expected)
    return search


@pytest.fixture
def searches(monkeypatch):
    """The k of each search that reaches the core."""
    ks, nearest = [], Native.nearest

    def counted(self, queries, k, *rest):
        ks.append(k)
        return nearest(self, queries, k, *rest)

    monkeypatch.setattr(Native, "nearest", counted)
    return ks


def across_queries(distances):
    return np.exp(-distances / (distances.mean() + 0.1))


@BOTH_KINDS_OF_FOLD
@pytest.mark.parametrize("y", [WORDS, np.c_[CODES, CODES[::-1] % 2]], ids=["text", "two outputs"])
def test_classifier_on_ties(cv, y):
    grid = [
        KS | {"weights": ["uniform", "distance"], "p": [1, 3]},
        KS | {"class_weight": [None, "balanced"], "tie_break": ["smallest", "nearest"]},
        KS | {"weights": [across_queries], "class_weight": [None, "balanced"]},
    ]
    check_against_separate_fits(KNeighborsClassifier(), grid, TIED, y, cv)


@BOTH_KINDS_OF_FOLD
@pytest.mark.parametrize("y", [VALUES, SMOOTH[:, :2]], ids=["one output", "two outputs"])
def test_regressor_on_ties(cv, y):
    def score(model, X, y):
        return -nearkin.mean_squared_error(y, model.predict(X))

    grid = KS | {"weights": ["uniform", "distance", across_queries], "metric": ["l1", "cosine"]}
    scoring = "neg_mean_squared_error"
    check_against_separate_fits(KNeighborsRegressor(), grid, TIED, y, cv, scoring, score)


@BOTH_KINDS_OF_FOLD
@pytest.mark.parametrize("chain", [Pipeline, their_pipeline.Pipeline])
def test_a_scaler_is_an_axis_and_never_sees_the_test_rows(cv, chain):
    model = chain([("scale", "passthrough"), ("knn", KNeighborsClassifier())])
    scalers = [StandardScaler(copy=False), preprocessing.MinMaxScaler(copy=False), None]
    grid = {"scale": scalers, "knn__n_neighbors": [1, 4]}
    X = np.vstack([TIED[1:], [50, 1, 4]])  # Whoever sees this row scales the others differently.
    before = X.copy()
    search = GridSearchCV(model, grid, cv=cv, refit=False).fit(X, CODES)
    assert_array_equal(X, before)
    assert not hasattr(scalers[0], "mean_")
    grid["scale"] = [StandardScaler(), preprocessing.MinMaxScaler(), None]
    separate = check_against_separate_fits(model, grid, X, CODES, cv)
    assert_array_equal(fold_scores(search), fold_scores(separate))


@BOTH_KINDS_OF_FOLD
def test_a_class_that_no_training_row_has(cv):
    y = np.array(["alone", *WORDS[1:]], object)
    grid = KS | {"class_weight": [None, "balanced"]}
    check_against_separate_fits(KNeighborsClassifier(), grid, TIED, y, cv)


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, sparse.coo_matrix, pl.from_numpy, lambda X: pd.DataFrame(X, index=-CODES)],
    ids=["lists", "sparse", "polars", "pandas"],
)
def test_containers(convert):
    y = pd.Series(WORDS, index=np.arange(48)[::-1], dtype="category")
    expected = GridSearchCV(KNeighborsClassifier(), KS).fit(TIED, WORDS)
    for labels in (y, WORDS.tolist(), pl.Series(WORDS)):
        search = GridSearchCV(KNeighborsClassifier(), KS).fit(convert(TIED), labels)
        assert_array_equal(fold_scores(search), fold_scores(expected))


@BOTH_KINDS_OF_FOLD
def test_precomputed_distances_are_cut_both_ways(cv):
    grid = KS | {"weights": ["distance"]}
    model = KNeighborsClassifier(metric="precomputed")
    search = GridSearchCV(model, grid, cv=cv).fit(cdist(TIED, TIED), CODES)
    plain = GridSearchCV(KNeighborsClassifier(), grid, cv=cv).fit(TIED, CODES)
    assert_array_equal(fold_scores(search), fold_scores(plain))


def test_folds_large_enough_for_an_index():
    X, y = nearkin.datasets.load_digits(return_X_y=True)
    grid = {"n_neighbors": [1, 2, 10], "weights": ["uniform", "distance"], "p": [1, 2]}
    check_against_separate_fits(KNeighborsClassifier(), grid, X // 4, y, SHUFFLED)


def test_other_estimators_and_subclasses_are_fitted_as_they_are():
    class Contrary(KNeighborsClassifier):
        def predict(self, X):
            return 2 - super().predict(X)

    radius = nearkin.RadiusNeighborsClassifier(outlier_label="most_frequent")
    grid = [
        {"model": [Contrary(), KNeighborsClassifier()], "model__n_neighbors": [1, 3]},
        {"model": [radius], "model__radius": [0.3, 0.6]},
        {"model": [Ridge()]},
    ]
    model = Pipeline([("scale", MinMaxScaler()), ("model", Contrary())])
    check_against_separate_fits(model, grid, TIED, CODES, SHUFFLED)


def test_one_search_for_each_fold_and_distance(searches):
    grid = [
        {"n_neighbors": range(1, 11), "algorithm": ["brute", "kd_tree"], "leaf_size": [5, 9]},
        {"n_neighbors": range(1, 11), "weights": ["distance"], "p": range(1, 6)},
    ]
    GridSearchCV(KNeighborsClassifier(), grid, scoring=["accuracy", "f1_micro"], refit=False).fit(
        TIED, CODES
    )
    assert searches == [10] * 25


@pytest.mark.parametrize("splitter", [LeaveOneOut, selection.LeaveOneOut])
def test_leave_one_out_is_one_search(searches, splitter):
    grid = {"kneighborsclassifier__n_neighbors": range(1, 31)}
    model = make_pipeline("passthrough", KNeighborsClassifier())
    assert GridSearchCV(model, grid, cv=splitter()).fit(TIED, CODES).n_splits_ == 48
    assert searches == [30]


@pytest.mark.parametrize("best", [0, 1, 2])
def test_the_best_of_leave_one_out_is_as_if_fitted_afresh(best):
    X, y = nearkin.datasets.load_digits(n_class=2, return_X_y=True, as_frame=True)
    grid = [
        {"n_neighbors": [2], "weights": ["distance"], "class_weight": [{0: 3}]},
        {"n_neighbors": [3], "algorithm": ["kd_tree"]},
        {"n_neighbors": [9]},
    ]
    search = GridSearchCV(KNeighborsClassifier(), grid, cv=LeaveOneOut(), refit=lambda _: best)
    model = search.set_params(n_jobs=1).fit(X, y).best_estimator_
    fresh = KNeighborsClassifier(**search.best_params_).fit(X, y)
    assert_array_equal(model.predict_proba(X // 9 + 3), fresh.predict_proba(X // 9 + 3))
    assert pickle.dumps(model) == pickle.dumps(fresh)


@pytest.mark.parametrize("chain", [make_pipeline, their_pipeline.make_pipeline])
@pytest.mark.parametrize("scoring", [None, get_scorer("f1_micro")], ids=["named", "function"])
def test_pipelines_share_their_fits_and_searches(searches, chain, scoring):
    class Counted(StandardScaler):
        fits = 0

        def fit(self, X, y=None):
            Counted.fits += 1
            return super().fit(X)

    columns = make_column_transformer(
        (preprocessing.FunctionTransformer(lambda X: -X), make_column_selector("a|c"))
    )
    model = chain(columns, Counted(), Pipeline([("scale", None), ("knn", KNeighborsClassifier())]))
    grid = {"pipeline__scale": [None, MinMaxScaler()], "pipeline__knn__n_neighbors": [1, 2, 6]}
    X = pd.DataFrame(TIED, columns=list("abc"))
    GridSearchCV(model, grid, cv=3, scoring=scoring, refit=False).fit(X, CODES)
    assert (Counted.fits, searches) == (3, [6] * 6)
    check_against_separate_fits(model, grid, X, CODES, SHUFFLED, scoring, scoring or own_score)


@BOTH_KINDS_OF_FOLD
def test_a_scoring_function_gets_the_true_model_of_its_fold(cv):
    def score(model, X, y):
        other_rows = model.predict_proba(TIED[: len(X)] + 0.4)[:, 0].sum()
        own_rows = model.predict_proba(X)[:, 1].sum() + model.kneighbors(X)[0].sum()
        return own_rows + other_rows + model[-1].n_samples_fit_

    model = make_pipeline(MinMaxScaler(), KNeighborsClassifier())
    grid = {"kneighborsclassifier__n_neighbors": [1, 3], "minmaxscaler": [MinMaxScaler(), None]}
    check_against_separate_fits(model, grid, TIED, CODES, cv, score, score)


AVERAGED = [f"{n}_{a}" for n in ("precision", "recall", "f1") for a in ("macro", "weighted")]
ERRORS = [f"neg_{n}_error" for n in ("mean_absolute", "mean_squared", "root_mean_squared")]


@pytest.mark.filterwarnings("ignore:.*defined")
@pytest.mark.parametrize(
    ("kind", "y", "scoring"),
    [
        ("KNeighborsClassifier", WORDS, ["accuracy", "balanced_accuracy", "f1_micro", *AVERAGED]),
        ("KNeighborsClassifier", WORDS, ["neg_log_loss", "roc_auc_ovr"]),
        ("KNeighborsClassifier", CODES % 2, ["f1", "precision", "recall", "roc_auc"]),
        ("KNeighborsClassifier", np.c_[CODES % 2, CODES > 0], ["f1_samples", "accuracy"]),
        ("KNeighborsRegressor", VALUES, ["r2", *ERRORS]),
        ("KNeighborsRegressor", SMOOTH[:, :2], ["r2", *ERRORS]),
    ],
)
def test_results_are_scikit_learns_without_ties(kind, y, scoring):
    grid = [{"n_neighbors": np.array([5, 1])}, {"weights": ["distance"], "p": [1.5]}]
    options = {"cv": 2, "scoring": scoring, "refit": scoring[0], "return_train_score": True}
    ours = GridSearchCV(getattr(nearkin, kind)(), grid, **options).fit(SMOOTH, y)
    model = getattr(their_neighbors, kind)(algorithm="kd_tree")
    theirs = selection.GridSearchCV(model, grid, **options).fit(SMOOTH, y)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        got = ours.cv_results_[key]
        if key.startswith("param"):
            assert list(map(str, got)) == list(map(str, expected))
        elif key.endswith("_time"):
            assert (got >= 0).all() and (key.startswith("std") or got.all())
        else:
            assert_allclose(got, expected, atol=1e-12, err_msg=key)
        assert getattr(got, "dtype", None) == getattr(expected, "dtype", None)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert ours.score(TIED, y) == pytest.approx(theirs.score(TIED, y))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("scoring", ["f1", "precision", "recall_macro", "balanced_accuracy"])
def test_scores_of_single_rows_are_scikit_learns(scoring):
    X, y, options = SMOOTH[:16], CODES[:16] % 2, {"cv": LeaveOneOut(), "scoring": scoring}
    expected = selection.cross_val_score(KNeighborsClassifier(3), X, y, **options)
    assert_array_equal(cross_val_score(KNeighborsClassifier(3), X, y, **options), expected)


def test_leave_one_out_r2_is_that_of_all_the_predictions():
    model = KNeighborsRegressor().fit(SMOOTH, VALUES)
    scores = cross_val_score(model, SMOOTH, VALUES, cv=LeaveOneOut())
    assert scores.mean() == pytest.approx(nearkin.r2_score(VALUES, model.predict(None)))


def test_kinds_of_cv():
    def scores(cv, **options):
        return cross_val_score(KNeighborsClassifier(), TIED, CODES, cv=cv, **options)

    splits = list(StratifiedKFold().split(TIED, CODES))
    masks = [[np.isin(range(48), rows) for rows in pair] for pair in splits]
    for cv in (5, np.int64(5), selection.StratifiedKFold(), splits, iter(splits), masks):
        assert_array_equal(scores(cv), scores(None))
    groups, by_group = np.arange(48) % 4, selection.LeaveOneGroupOut()
    assert_array_equal(scores(by_group, groups=groups), scores(by_group.split(TIED, CODES, groups)))
    search = GridSearchCV(KNeighborsClassifier(), {}, cv=by_group).fit(TIED, CODES, groups=groups)
    assert search.n_splits_ == 4


def test_fit_parameters_are_cut_to_the_fold():
    model = their_pipeline.make_pipeline(StandardScaler(), KNeighborsRegressor())
    params = {"standardscaler__sample_weight": np.abs(SMOOTH[:, 1]) ** 4}
    scores = cross_val_score(model, SMOOTH, VALUES, params=params)
    assert_array_equal(scores, selection.cross_val_score(model, SMOOTH, VALUES, params=params))
    assert (scores != cross_val_score(model, SMOOTH, VALUES)).any()


def test_n_jobs_reaches_the_searches_and_not_the_best_model():
    search = GridSearchCV(KNeighborsClassifier(), KS, scoring=lambda m, X, y: m.n_jobs, n_jobs=1)
    assert search.fit(TIED, CODES).best_score_ == 1
    assert search.best_estimator_.n_jobs is None
    with pytest.warns(UserWarning, match="this estimator has none"):
        cross_val_score(Ridge(), TIED, VALUES, n_jobs=2)


@BOTH_KINDS_OF_FOLD
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"n_neighbors": [48, 90]}, r"(?s)n_neighbors=48: .*n_neighbors=90: .*= 90, .* = \d\d"),
        ({"n_neighbors": [0]}, "n_neighbors=0: .*at least 1"),
        ({"n_neighbors": [20], "weights": ["far"]}, "weights='far': .*weights must be"),
        ({"metric": ["haversine"]}, "metric='haversine': .*2 features"),
        ({"p": [0.5], "algorithm": ["kd_tree"]}, "p=0.5: .*p below 1"),
        ({"class_weight": [{0: 0, 1: 0, 2: 0}]}, "No neighbour votes"),
    ],
)
def test_cells_that_cannot_run_are_named(cv, bad, message):
    good = KS | {"p": [0.5, 2]}
    search = GridSearchCV(KNeighborsClassifier(), [bad, good], cv=cv)
    with pytest.warns(UserWarning, match=message) as caught:
        search.fit(TIED, CODES)
    assert [warning.filename for warning in caught] == [__file__]
    alone = GridSearchCV(KNeighborsClassifier(), good, cv=cv).fit(TIED, CODES)
    assert_array_equal(fold_scores(search)[:, -8:], fold_scores(alone))
    assert np.isnan(fold_scores(search)[:, :-8]).all()
    assert set(search.cv_results_["rank_test_score"][:-8]) == {9}
    assert search.best_params_ == alone.best_params_
    with pytest.raises(ValueError):
        search.set_params(error_score="raise").fit(TIED, CODES)
    with pytest.warns(UserWarning, match="score -1.0"):
        search.set_params(error_score=-1).fit(TIED, CODES)
    assert (fold_scores(search)[:, :-8] == -1).all()


def test_only_the_k_without_a_vote_fails():
    model = KNeighborsClassifier(class_weight={0: 0})
    with pytest.warns(UserWarning, match="1 of 2 models(.|\n)*n_neighbors=1: .*No neighbour votes"):
        search = GridSearchCV(model, {"n_neighbors": [1, 30]}).fit(TIED, CODES)
    assert search.best_params_ == {"n_neighbors": 30}


def test_a_score_of_nan_is_not_silent():
    def score(model, X, y):
        return np.nan if model.n_neighbors == 2 else 1

    with pytest.warns(UserWarning, match="n_neighbors=2: The test_score is NaN"):
        GridSearchCV(KNeighborsClassifier(), KS, scoring=score).fit(TIED, CODES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"n_neighbors": 3}}, r"param_grid\['n_neighbors'\] must be a list"),
        ({"param_grid": {"weights": "distance"}}, "must be a list of values, got 'distance'"),
        ({"param_grid": {"p": []}}, "must be a list of values"),
        ({"param_grid": []}, "param_grid must be a dict"),
        ({"param_grid": {"k": [1]}}, "Invalid parameter 'k'"),
        ({"param_grid": {"n_neighbors": [45]}}, "n_neighbors = 45, n_samples_fit = 38"),
        ({"param_grid": {"n_neighbors": [39]}}, "No model could be scored on every fold"),
        ({"estimator": KNeighborsClassifier}, "estimator must be a model"),
        ({"cv": 1}, "at least 2"),
        ({"cv": "five"}, "cv must be"),
        ({"cv": []}, "at least 1"),
        ({"cv": [([0, 1], [48])]}, "row numbers below 48"),
        ({"scoring": "acuracy"}, "one of 'accuracy'"),
        ({"scoring": nearkin.accuracy_score}, r"a function of \(model, X, y\)"),
        ({"scoring": "f1"}, "needs two classes"),
        ({"scoring": "f1", "cv": LeaveOneOut()}, "needs two classes"),
        ({"scoring": "roc_auc_ovr", "cv": LeaveOneOut()}, "every class in each test fold"),
        ({"scoring": ["accuracy", "f1_macro"]}, "refit must be .*'accuracy', 'f1_macro'"),
        ({"refit": lambda results: 4}, "a position below 4"),
        ({"error_score": "ignore"}, "error_score must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
@pytest.mark.filterwarnings("ignore:1 of 1 models failed")
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        GridSearchCV(KNeighborsClassifier(), KS).set_params(**options).fit(TIED, CODES)


@BOTH_KINDS_OF_FOLD
def test_a_bad_value_is_named_by_its_place_in_the_whole_data(cv):
    X = TIED.copy()
    X[40, 2] = np.nan
    with pytest.raises(ValueError, match="row 40, column 2"):
        GridSearchCV(KNeighborsClassifier(), KS, cv=cv).fit(X, CODES)


def test_no_rows():
    with pytest.raises(ValueError, match="at least 2 to cross-validate, got 0"):
        cross_val_score(KNeighborsClassifier(), TIED[:0], [])


def test_the_best_model_answers_until_the_next_fit():
    X = pd.DataFrame(TIED, columns=list("abc"))
    search = GridSearchCV(KNeighborsClassifier(), KS)
    assert hasattr(search, "predict_proba") and not hasattr(search, "decision_function")
    with pytest.raises(nearkin.NotFittedError):
        search.predict(X)
    best = KNeighborsClassifier(**search.fit(X, WORDS).best_params_).fit(X, WORDS)
    assert_array_equal(search.predict_proba(X), best.predict_proba(X))
    assert_array_equal(search.kneighbors(X, 2), best.kneighbors(X, 2))
    assert_array_equal(search.explain(X).prediction, search.predict(X))
    assert search.score(X, WORDS) == search.scorer_(best, X, WORDS) == best.score(X, WORDS)
    assert (list(search.classes_), list(search.feature_names_in_)) == (sorted({*WORDS}), [*"abc"])
    assert len(search.cv_results_["params"]) == 4

    search.set_params(refit=lambda results: results["split0_test_score"].argmin(), cv=2)
    assert search.fit(X, WORDS).best_index_ == fold_scores(search)[0].argmin()
    search.set_params(refit=False, param_grid={"p": [1]}).fit(X, WORDS)
    assert search.cv_results_["params"] == [search.best_params_] == [{"p": 1}]
    with pytest.raises(AttributeError, match="refit=False"):
        search.predict(X)


def test_an_interrupt_keeps_the_earlier_result():
    def interrupt(distances):
        raise KeyboardInterrupt

    search = GridSearchCV(KNeighborsClassifier(), KS).fit(TIED, CODES)
    before = search.predict(TIED)
    with pytest.raises(KeyboardInterrupt):
        search.set_params(estimator__weights=interrupt).fit(SMOOTH, WORDS)
    assert_array_equal(search.predict(TIED), before)


def test_nested_in_scikit_learns_cross_validation():
    search = GridSearchCV(KNeighborsClassifier(), KS, cv=3)
    theirs = selection.GridSearchCV(KNeighborsClassifier(), KS, cv=3)
    expected = selection.cross_val_score(theirs, TIED, WORDS, cv=2)
    assert_array_equal(selection.cross_val_score(search, TIED, WORDS, cv=2), expected)
    assert_array_equal(cross_val_score(search, TIED, WORDS, cv=2), expected)


@BOTH_KINDS_OF_FOLD
def test_save_and_pickle(cv, tmp_path):
    model = Pipeline([("scale", None), ("knn", KNeighborsClassifier())])
    grid = [{"scale": [StandardScaler(), "passthrough"]}, {"knn__n_neighbors": np.arange(1, 3)}]
    search = GridSearchCV(model, grid, cv=cv).fit(SMOOTH, WORDS)
    table = pd.DataFrame(search.cv_results_).astype(str)
    nearkin.save(search, tmp_path / "search.nearkin")
    for kept in (nearkin.load(tmp_path / "search.nearkin"), pickle.loads(pickle.dumps(search))):
        assert_array_equal(kept.predict_proba(TIED), search.predict_proba(TIED))
        assert pd.DataFrame(kept.cv_results_).astype(str).equals(table)
        assert (kept.best_score_, repr(kept)) == (search.best_score_, repr(search))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("verbose", "stream", "long", "shown"),
    [
        (0, Terminal, False, ""),
        (0, io.StringIO, True, ""),
        (-1, Terminal, True, ""),
        (0, Terminal, True, r"(\r4 models on 5 folds: \d+%.*)+\r +\r"),
        (1, io.StringIO, False, r"4 models on 5 folds: 0%\n4 models on 5 folds: 100% in .* s\n"),
    ],
)
def test_progress(monkeypatch, verbose, stream, long, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr("nearkin.tuning._status.LONG_RUN", 0 if long else np.inf)
    GridSearchCV(KNeighborsClassifier(), KS, verbose=verbose).fit(TIED, CODES)
    assert re.fullmatch(shown, sys.stderr.getvalue())
