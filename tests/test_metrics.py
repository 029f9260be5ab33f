import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as theirs

import nearkin

RATIOS = ["precision_score", "recall_score", "f1_score"]


def labels(seed, classes):
    rng = np.random.default_rng(seed)
    n = rng.integers(4, 40)
    weights = rng.integers(1, 4, n) / 2 if seed % 2 else None
    return rng.choice(classes, n), rng.choice(classes[seed % 3 == 0 :], n), weights


def assert_same(name, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours = getattr(nearkin, name)(*args, **options)
        expected = getattr(theirs, name)(*args, **options)
    if isinstance(expected, str):
        assert ours == expected
    elif isinstance(expected, dict):
        assert list(ours) == list(expected)
        for key, row in expected.items():
            assert ours[key] == pytest.approx(row)
    else:
        assert np.asarray(ours).dtype == np.asarray(expected).dtype
        np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("classes", [[0, 1, 2, 7], ["b", "a", "cc"], [-1.0, 1.0, 3.0]])
@pytest.mark.parametrize("seed", range(4))
def test_class_scores_equal_scikit_learns(classes, seed):
    true, pred, weights = labels(seed, classes)
    given = {"sample_weight": weights}
    for flag in (True, False):
        assert_same("accuracy_score", true, pred, normalize=flag, **given)
        assert_same("balanced_accuracy_score", true, pred, adjusted=flag, **given)
    for chosen in (None, [true[0], classes[0] * 9 + classes[1] * 5]):
        given["labels"] = chosen
        for normalize in (None, "true", "pred", "all"):
            assert_same("confusion_matrix", true, pred, normalize=normalize, **given)
        for name in RATIOS:
            for average in (None, "micro", "macro", "weighted"):
                zero = ["warn", 0, 1, np.nan][seed]
                assert_same(name, true, pred, average=average, zero_division=zero, **given)
        assert_same("classification_report", true, pred, output_dict=True, **given)
        assert_same("classification_report", true, pred, digits=3, **given)


@pytest.mark.parametrize("name", RATIOS)
def test_binary_and_multilabel_scores_equal_scikit_learns(name):
    assert_same(name, *labels(1, [0, 1])[:2])
    assert_same(name, *labels(2, [False, True])[:2])
    assert_same(name, *labels(2, ["no", "yes"])[:2], pos_label="yes")
    assert_same(name, [0, 0], [0, 0])
    rng = np.random.default_rng(0)
    true, pred = rng.integers(0, 2, (2, 30, 3))
    for given in ({}, {"sample_weight": rng.integers(1, 5, 30) / 2, "labels": [2, 0]}):
        for average in (None, "micro", "macro", "weighted", "samples"):
            assert_same(name, true, pred, average=average, **given)
        assert_same("classification_report", true, pred, output_dict=True, **given)
    assert_same("accuracy_score", true, pred)


@pytest.mark.parametrize("name", ["mean_absolute_error", "mean_squared_error", "r2_score"])
def test_regression_scores_equal_scikit_learns(name):
    rng = np.random.default_rng(0)
    true, pred = rng.normal(size=(2, 50, 3))
    true[:, 1] = 4
    for weights in (None, rng.integers(0, 3, 50)):
        assert_same(name, true[:, 0], pred[:, :1], sample_weight=weights)
        extra = ["variance_weighted"] * (name == "r2_score")
        for outputs in ["uniform_average", "raw_values", [1, 2, 3], *extra]:
            assert_same(name, true, pred, sample_weight=weights, multioutput=outputs)
    assert_same(name, np.uint8([1, 2, 3]), np.uint8([3, 2, 1]))


def test_r2_of_constant_or_single_targets():
    assert nearkin.r2_score([2, 2], [2, 2]) == 1
    assert nearkin.r2_score([2, 2], [2, 3]) == 0
    assert nearkin.r2_score([2, 2], [2, 3], force_finite=False) == -np.inf
    with pytest.warns(UserWarning, match="single row"):
        assert np.isnan(nearkin.r2_score([1], [1]))


def test_labels_come_in_any_container():
    true = pd.Series(["a", "b", "b"], index=[5, 1, 0], dtype="category")
    assert nearkin.accuracy_score(true, ("a", "b", "a")) == 2 / 3
    assert nearkin.confusion_matrix(true, [["a"], ["b"], ["a"]]).tolist() == [[1, 0], [1, 1]]


def test_an_undefined_score_names_its_class():
    with pytest.warns(UserWarning, match="'b' is never predicted"):
        assert nearkin.precision_score(["a", "b"], ["a", "a"], average="macro") == 0.25


def test_report_keeps_control_characters_off_the_terminal():
    report = nearkin.classification_report(["\x1b[2J", "{a}"], ["\x1b[2J", "{a}"])
    assert "\x1b" not in report
    assert "{a}" in report


@pytest.mark.parametrize(
    ("name", "true", "pred", "options", "message"),
    [
        ("accuracy_score", [1, 2], [1], {}, r"\(2,\) and \(1,\)"),
        ("accuracy_score", [], [], {}, "at least one row"),
        ("accuracy_score", [1, 2], ["1", "2"], {}, "one type, got 1, '1'"),
        ("accuracy_score", [0.5, 1], [1, 1], {}, "continuous"),
        ("accuracy_score", [1, 1], [1, 1], {"sample_weight": [1]}, "sample_weight"),
        ("f1_score", [0, 1, 2], [0, 1, 2], {}, "two classes, got 3"),
        ("f1_score", ["a", "b"], ["a", "b"], {}, "pos_label must be one of 'a', 'b'"),
        ("f1_score", [0, 1], [0, 1], {"average": "mean"}, "average must be"),
        ("f1_score", [0, 1], [0, 1], {"average": "samples"}, "0 and 1"),
        ("f1_score", [0, 1], [0, 1], {"zero_division": 2}, "zero_division"),
        ("confusion_matrix", [0, 1], [0, 1], {"labels": [5]}, "must occur in y_true"),
        ("confusion_matrix", [0, 1], [0, 1], {"labels": [1, 1]}, "distinct"),
        ("confusion_matrix", [[0, 1]], [[0, 1]], {}, "one label a row"),
        ("classification_report", [0, 1], [0, 1], {"target_names": ["a"]}, "2 names"),
        ("r2_score", [0, np.nan], [0, 1], {}, "NaN at row 1"),
        ("mean_squared_error", [0, 1], [0, 1], {"multioutput": [1, 2]}, "1 weights"),
    ],
)
def test_bad_input_is_named(name, true, pred, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(nearkin, name)(true, pred, **options)


@pytest.mark.parametrize("name", ["mean_absolute_error", "mean_squared_error", "r2_score"])
def test_long_float32_targets_are_scored_in_float64(name):
    true, pred = np.random.default_rng(0).random((2, 40_000, 3), np.float32) + np.float32(1000)
    options = {"sample_weight": np.arange(40_000), "multioutput": "raw_values"}
    expected = getattr(theirs, name)(true.astype(float), pred.astype(float), **options)
    np.testing.assert_allclose(getattr(nearkin, name)(true, pred, **options), expected, rtol=1e-10)
    pred[7, 1] = np.nan
    with pytest.raises(ValueError, match="y_pred must be finite, got NaN at row 7, column 1"):
        getattr(nearkin, name)(true, pred)


def test_a_constant_target_has_no_variance():
    assert nearkin.r2_score([0.1] * 3, [0.2] * 3) == 0
