"""A pipeline is its steps, run in turn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import base, model_selection, pipeline
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import nearkin
from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    MinMaxScaler,
    Pipeline,
    StandardScaler,
    make_pipeline,
)

X, Q, y, yq = nearkin.train_test_split(
    *nearkin.datasets.load_wine(return_X_y=True, as_frame=True), random_state=0
)


def scaled_classifier():
    return make_pipeline(StandardScaler(), "passthrough", KNeighborsClassifier())


def test_every_question_goes_through_the_steps():
    model, scaler = scaled_classifier().fit(X, y), StandardScaler().fit(X)
    last, rows = KNeighborsClassifier().fit(scaler.transform(X), y), scaler.transform(Q)
    assert_array_equal(model.predict(Q[Q.columns[::-1]]), last.predict(rows))
    assert_array_equal(model.predict_proba(Q), last.predict_proba(rows))
    assert_array_equal(model.kneighbors(Q, n_neighbors=2), last.kneighbors(rows, 2))
    assert_array_equal(model.kneighbors(), last.kneighbors())
    assert_array_equal(model.explain(Q).share, last.explain(rows).share)
    assert model.score(Q, yq, sample_weight=yq) == last.score(rows, yq, yq)
    assert (list(model.classes_), model.n_features_in_) == ([0, 1, 2], 13)
    assert list(model.feature_names_in_) == list(X.columns)


def test_explain_keeps_the_index_of_frames():
    why = scaled_classifier().fit(X, y).explain(Q)
    assert_array_equal(why.query_index, Q.index)
    assert_array_equal(why.row_index, X.index[why.row])


def test_it_has_only_the_methods_of_its_last_step():
    model = make_pipeline(StandardScaler(), KNeighborsRegressor())
    assert hasattr(model, "explain")
    assert not any(hasattr(model, name) for name in ("predict_proba", "transform", "classes_"))
    assert base.is_regressor(model) and base.is_classifier(scaled_classifier())
    assert not hasattr(model[:1], "predict")


def test_a_clusterer_does_not_pass_for_a_regressor():
    model = make_pipeline(StandardScaler(), KMeans())
    assert base.is_clusterer(model) and base.is_clusterer(nearkin.GridSearchCV(model, {}))


def test_a_row_cannot_be_left_out_of_a_fitted_step():
    with pytest.raises(ValueError, match="'standardscaler' learned from them all"):
        scaled_classifier().fit(X, y).predict(None)
    assert len(make_pipeline(None, KNeighborsClassifier()).fit(X, y).predict(None)) == len(X)


def test_transformers_alone():
    model = make_pipeline(StandardScaler(), MinMaxScaler(), None).set_output(transform="pandas")
    scaled = model.fit_transform(X)
    assert scaled.equals(model.transform(X)) and scaled.index.equals(X.index)
    assert_allclose(scaled, MinMaxScaler().fit_transform(X), atol=1e-14)
    assert_allclose(model.inverse_transform(scaled), X)
    assert list(model.get_feature_names_out()) == list(X.columns)


def test_names_and_parameters_are_scikit_learns():
    steps = [StandardScaler(), "passthrough", StandardScaler(), KNeighborsClassifier()]
    ours, theirs = make_pipeline(*steps), pipeline.make_pipeline(*steps)
    assert ours.steps == theirs.steps
    assert set(ours.get_params()) <= set(theirs.get_params())
    ours.set_params(passthrough__clip=True, passthrough=MinMaxScaler())
    assert ours[1] is ours["passthrough"] is ours.named_steps.passthrough
    assert ours[1].clip and len(ours[1:]) == 3
    with pytest.raises(ValueError, match="Invalid parameter 'n_neighbors': the steps are"):
        ours.set_params(n_neighbors=3)


def test_with_scikit_learns_steps_and_search():
    steps = StandardScaler(), PCA(3), LogisticRegression()
    grid, options = {"pca__n_components": [1, 2]}, {"scoring": "roc_auc_ovr", "cv": 2}
    ours, theirs = (
        model_selection.GridSearchCV(chain(*steps), grid, **options).fit(X, y)
        for chain in (make_pipeline, pipeline.make_pipeline)
    )
    assert ours.best_score_ == theirs.best_score_
    assert_array_equal(ours.decision_function(Q), theirs.decision_function(Q))


def test_fit_parameters_go_to_their_step():
    model = scaled_classifier().fit(X, y, standardscaler__sample_weight=y)
    assert_allclose(model[0].mean_, np.average(X, axis=0, weights=y))
    with pytest.raises(ValueError, match="named step__parameter, got 'sample_weight'"):
        model.fit(X, y, sample_weight=y)


def test_a_failed_fit_keeps_the_earlier_model():
    model = make_pipeline(make_pipeline(StandardScaler()), KNeighborsClassifier()).fit(X, y)
    before = model.predict(Q)
    with pytest.raises(ValueError, match="equally many rows"):
        model.fit(X * 100, y[1:])
    assert_array_equal(model.predict(Q), before)


def test_before_fit():
    for model in (scaled_classifier(), nearkin.clone(scaled_classifier().fit(X, y))):
        with pytest.raises(nearkin.NotFittedError):
            model.predict(Q)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([], "a list of .name, estimator. pairs"),
        ([StandardScaler(), KNeighborsClassifier()], "a list of .name, estimator. pairs"),
        ([("a", None), ("a", KNeighborsClassifier())], "distinct"),
        ([("a__b", KNeighborsClassifier())], "without '__'"),
        ([("a", KNeighborsClassifier()), ("b", None)], "'a' must be .* fit and transform"),
        ([("a", StandardScaler), ("b", None)], "an instance"),
    ],
)
def test_bad_steps(steps, message):
    with pytest.raises(ValueError, match=message):
        Pipeline(steps).fit(X, y)
    with pytest.raises(ValueError, match=message):
        nearkin.cross_val_score(Pipeline(steps), X, y)


def test_save_and_pickle(tmp_path):
    table = pd.DataFrame({"acid": X["malic_acid"], "strong": (X["alcohol"] > 13).astype(str)})
    model = make_pipeline(nearkin.TableEncoder(), scaled_classifier()).fit(table, y)
    nearkin.save(model, tmp_path / "model.nearkin")
    for kept in (nearkin.load(tmp_path / "model.nearkin"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(kept.kneighbors(table), model.kneighbors(table))
        assert_array_equal(kept.predict(table), model.predict(table))
    assert_array_equal(pickle.loads(pickle.dumps(model.predict))(table), model.predict(table))


@pytest.mark.parametrize("first", [StandardScaler, nearkin.TableEncoder])
def test_explain_names_the_training_rows_of_a_frame(first):
    frame = pd.DataFrame({"w": [0.0, 1, 5], "h": [0.0, 1, 9]}, index=["ann", "bob", "cy"])
    model = Pipeline([("first", first()), ("knn", KNeighborsClassifier(1))]).fit(frame, [0, 0, 1])
    assert model.explain(frame[::-1]).row_index.tolist() == ["cy", "bob", "ann"]


def test_fit_predict_of_a_clusterer():
    steps = [("scale", StandardScaler()), ("means", KMeans(2, random_state=0))]
    assert_array_equal(Pipeline(steps).fit_predict(X), pipeline.Pipeline(steps).fit_predict(X))
    assert not hasattr(scaled_classifier(), "fit_predict")
