"""Saved models come back the same, and a file that is not sound is refused."""

import datetime
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import nearkin as nk
from nearkin import _core
from nearkin.model_file import _container

X, y = nk.datasets.load_wine(return_X_y=True)
FRAME = pd.DataFrame(X).add_prefix("x")
MIXED = FRAME.assign(hue=np.array(["red", "rosé", None])[y], id=range(len(y)))
VERSION_1 = Path(__file__).parent / "data" / "version-1.nearkin"
posix = pytest.mark.skipif(os.name != "posix", reason="needs resource limits and file modes")


def scaled(model):
    return nk.make_pipeline(nk.TableEncoder(), nk.MinMaxScaler(), model)


GRID = {
    "kneighborsclassifier__n_neighbors": range(1, 4),
    "minmaxscaler": [nk.StandardScaler(), None],
}
MODELS = {
    "classifier": (nk.KNeighborsClassifier(3, class_weight={0: 2.0}), FRAME, y, "predict_proba"),
    "text labels": (nk.KNeighborsClassifier(p=np.inf), X, np.array(["a", "é", "大"])[y], "predict"),
    "date labels": (
        nk.KNeighborsClassifier(),
        X,
        [datetime.date(2024, 1, n + 1) for n in y],
        "predict",
    ),
    "two outputs": (nk.KNeighborsRegressor(weights="distance"), X, X[:, :2], "predict"),
    "radius": (nk.RadiusNeighborsClassifier(30, outlier_label=0), X, y == 1, "predict_proba"),
    "radius mean": (nk.RadiusNeighborsRegressor(30), X.astype(np.float32), y, "predict"),
    "mahalanobis": (
        nk.NearestNeighbors(metric="mahalanobis", metric_params={"V": np.cov(X.T)}),
        *(X, None, "kneighbors"),
    ),
    "sparse": (
        nk.NearestNeighbors(metric="cosine"),
        scipy.sparse.csr_matrix(X),
        None,
        "kneighbors",
    ),
    "graph": (nk.KNeighborsTransformer(), X, None, "transform"),
    "standard": (nk.StandardScaler().set_output(transform="pandas"), FRAME, None, "transform"),
    "min-max": (nk.MinMaxScaler((-1, 1)), X, None, "transform"),
    "encoder": (nk.TableEncoder(ignore=["x0"]), MIXED, None, "transform"),
    "pipeline": (scaled(nk.KNeighborsClassifier()), MIXED, y, "predict"),
    "grid": (
        nk.GridSearchCV(scaled(nk.KNeighborsClassifier()), GRID, cv=nk.KFold(2)),
        MIXED,
        y,
        "predict",
    ),
}


@pytest.fixture
def path(tmp_path):
    nk.save(nk.KNeighborsClassifier().fit(X, y), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change=lambda manifest: None, **replaced):
    """Change a file, and give it right checksums."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(manifest := json.loads(members["nearkin.json"]))
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"nearkin.json": json.dumps(manifest)} | replaced).items():
            archive.writestr(name, data)


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(tmp_path, name):
    model, rows, labels, method = MODELS[name]
    model = nk.clone(model).fit(rows, labels)
    nk.save(model, tmp_path / "a")
    loaded = nk.load(tmp_path / "a")
    expected, found = (getattr(m, method)(rows) for m in (model, loaded))
    assert type(found) is type(expected)
    if scipy.sparse.issparse(found):
        expected, found = expected.toarray(), found.toarray()
    assert_array_equal(found, expected, strict=True)
    assert repr(loaded) == repr(model)
    assert_array_equal(*(getattr(m, "feature_names_in_", []) for m in (model, loaded)))
    nk.save(loaded, tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_loaded_model_can_grow(path):
    assert nk.load(path).partial_fit(-X, y + 3).predict(-X[:1]).tolist() == [3]


def test_loaded_attributes_can_be_edited(tmp_path):
    nk.save(nk.StandardScaler().fit(X), tmp_path / "m")
    scaler = nk.load(tmp_path / "m")
    scaler.mean_[:] = 0
    assert_array_equal(scaler.transform(X), X / scaler.scale_)


@pytest.mark.parametrize(
    ("rows", "skipped", "kept"),
    [(X, 0, True), (X.astype(np.float32), 0, True), (X.round(), 0, False), (X, 1, False)],
    ids=["float64", "float32", "a narrower type fits", "a part"],
)
def test_an_index_keeps_memory_that_holds_just_its_rows(rows, skipped, kept):
    memory = rows.tobytes()
    before = sys.getrefcount(memory)
    view = np.ndarray(rows.shape, rows.dtype, memory)[skipped:]
    index = _core.Index(view, _core.Distance("minkowski"), memory=memory)
    del view
    assert sys.getrefcount(memory) == before + kept
    assert_array_equal(index.rows(), rows[skipped:])
    del index
    assert sys.getrefcount(memory) == before


def test_a_version_1_file_still_loads():
    # Fitted on the even rows of the bundled wines, with a column of text added.
    model, wine = nk.load(VERSION_1), nk.datasets.load_wine(as_frame=True)
    table = wine.data.assign(shade=np.where(wine.data["hue"] > 1, "light", "dark"))
    fresh = nk.clone(model).fit(table[::2], wine.target_names[y[::2]])
    assert model[-1].n_neighbors == 3
    assert model.predict(table.iloc[[1, 101, 171]]).tolist() == ["class_0", "class_1", "class_2"]
    assert_array_equal(model.kneighbors(table), fresh.kneighbors(table))


@pytest.mark.parametrize("scaler", [None, nk.MinMaxScaler(), nk.StandardScaler()])
def test_whole_numbers_take_a_byte_each_even_when_scaled(tmp_path, scaler):
    pixels, digits = nk.datasets.load_digits(return_X_y=True)
    model = nk.make_pipeline(scaler, nk.KNeighborsClassifier()).fit(pixels, digits)
    nk.save(model, tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 1.15 * pixels.size
    assert_array_equal(
        nk.load(tmp_path / "m").kneighbors(pixels[:50]), model.kneighbors(pixels[:50])
    )


def test_what_cannot_be_saved_leaves_the_old_file(path):
    from sklearn.decomposition import PCA

    old = path.read_bytes()
    with pytest.raises(TypeError, match="weights: it holds a function"):
        nk.save(nk.KNeighborsClassifier(weights=np.exp).fit(X, y), path)
    with pytest.raises(TypeError, match="PCA"):
        nk.save(nk.make_pipeline(PCA(), nk.KNeighborsClassifier()).fit(X, y), path)
    with pytest.raises(nk.NotFittedError):
        nk.save(nk.KNeighborsClassifier(), path)
    assert path.read_bytes() == old


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: pickle.dumps(X), "not a nearkin model"),
        (lambda data: data[:-30], "damaged"),
        (lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:], "damaged: Bad CRC"),
    ],
)
def test_damage_is_named(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        nk.load(path)


def test_a_newer_file_is_named(path):
    rewrite(path, lambda manifest: manifest.update(version=2))
    with pytest.raises(ValueError, match="version 2, and needs a newer nearkin"):
        nk.load(path)


@pytest.mark.parametrize("limit", ["MAX_MANIFEST_BYTES", "MAX_ARRAY_BYTES"])
def test_an_oversized_model_is_neither_read_nor_written(path, monkeypatch, limit):
    model = nk.load(path)
    monkeypatch.setattr(_container, limit, 100)
    with pytest.raises(ValueError, match="too large"):
        nk.load(path)
    with pytest.raises(ValueError, match="too large"):
        nk.save(model, path)


def test_a_file_can_name_only_our_estimators(path):
    rewrite(path, lambda manifest: manifest["model"]["estimator"].update({"class": "save"}))
    with pytest.raises(ValueError, match="unknown class 'save'"):
        nk.load(path)


@pytest.mark.parametrize(("descr", "shape"), [("|O", ()), ("<f8", (10**12,)), ("<U0", (10**12,))])
def test_an_array_holds_no_objects_and_no_more_than_its_bytes(path, descr, shape):
    header = io.BytesIO()
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    rewrite(path, **{"0.npy": header.getvalue() + bytes(8 * (descr == "|O"))})
    with pytest.raises(ValueError, match="not the array that its header describes"):
        nk.load(path)


@posix
@pytest.mark.parametrize("fault", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "kill"])
def test_a_fault_in_mid_write_leaves_the_old_file_whole(path, fault):
    # At the size limit the kernel either fails the write, as a full disk does, or kills outright.
    script = f"""
import resource, signal, sys, nearkin as nk
model = nk.KNeighborsClassifier().fit(*nk.datasets.load_digits(return_X_y=True))
signal.signal(signal.SIGXFSZ, signal.{fault})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
nk.save(model, sys.argv[1])
"""
    old = path.read_bytes()
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert path.read_bytes() == old
    if fault == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert f"File too large: '{path}'" in done.stderr
        assert os.listdir(path.parent) == ["model"]


@posix
def test_saving_keeps_the_mode_and_follows_a_link(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    nk.save(nk.MinMaxScaler().fit(X), link)
    assert isinstance(nk.load(path), nk.MinMaxScaler)
    assert path.stat().st_mode & 0o777 == 0o600
