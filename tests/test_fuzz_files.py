"""Seeded fuzzing of what reads files. NEARKIN_FUZZ_ROUNDS makes it longer."""

import contextlib
import copy
import io
import json
import os
import random
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearkin as nk
from nearkin.datasets import _delimited, read_labels, read_table
from nearkin.datasets._images import parse_bitmap

ROUNDS = int(os.environ.get("NEARKIN_FUZZ_ROUNDS", "200"))
TABLE = {"x": [i % 7 / 3 for i in range(600)], "hue": ["red", "blue", ""] * 200}
QUERIES = {name: cells[:20] for name, cells in TABLE.items()}
JSON_VALUES = [None, True, -1, 0, 1, 2, 2**31, 2**70, 0.5, "", "auto", "<f8", "O", [], [[]], {}]
JSON_VALUES += [{"float": "nan"}, {"range": [0, 10**12, 1]}, {"array": [0, "int8"]}, {"fields": {}}]
CELLS = [
    *(
        "",
        " ",
        "?",
        "NA",
        "-",
        "1",
        "2.5",
        "-0",
        "007",
        "1,5",
        "1,234",
        "1.234,5",
        "1e308",
        "1e999",
    ),
    *(
        "-1e308",
        "9" * 400,
        "1_0",
        "²",
        "٣",
        "$5",
        "5%",
        "5 kg",
        "nan",
        "inf",
        "0x1",
        ".",
        "e",
        "1 2",
    ),
    *("2024-01-31", "2024-13-01", "01/02/03", "31.1.2024", "0000-01-01", "9999-12-31 23:59+14:00"),
    *(
        "a",
        "A.",
        "İ",
        "ß",
        "id",
        "Total",
        "=1",
        "\0",
        "\x1b",
        "\ufeff",
        "\u2028",
        "'",
        "a b",
        "a;b",
    ),
    *('"', '"a"', '"a,b"', ' "a"', '"a" ', '"a\nb"', '""', 'a"b', '"a"b', "nan(1)", "\t1", "+.5"),
]


def seeds():
    return map(random.Random, range(ROUNDS))


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        # The two ends of a zip file hold its structure.
        at = rng.choice([rng.randrange(len(data) + 1), rng.randrange(99), -rng.randrange(1, 400)])
        at %= len(data) + 1
        new = rng.choice([rng.randbytes(1), rng.randbytes(1), b"\xff" * 4, b"\0\0", b"", b"\n"])
        data[at : at + rng.choice([len(new), len(new), 0, 1, 9999])] = new
    return bytes(data)


@pytest.fixture
def saved(tmp_path):
    model = nk.make_pipeline(nk.TableEncoder(), nk.MinMaxScaler(), nk.KNeighborsClassifier())
    nk.save(model.fit(TABLE, list("abcde") * 120), tmp_path / "model")
    return tmp_path / "model", model.predict(QUERIES)


def test_a_damaged_model_is_refused_or_unchanged(saved):
    path, expected = saved
    data = path.read_bytes()
    for rng in seeds():
        path.write_bytes(mutated(data, rng))
        try:
            model = nk.load(path)
        except ValueError as error:
            assert str(error).startswith(f"{path} ")
        else:
            assert_array_equal(model.predict(QUERIES), expected)


def slots(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from slots(tree[key])


@pytest.mark.filterwarnings("ignore")
def test_a_model_with_right_checksums_and_wrong_content_does_no_harm(saved):
    path, _ = saved
    with zipfile.ZipFile(path) as archive:
        original = {name: archive.read(name) for name in archive.namelist()}
    for rng in seeds():
        manifest, members = json.loads(original["nearkin.json"]), dict(original)
        (parent, key), (donor, its_key) = rng.sample(list(slots(manifest)), 2)
        if (choice := rng.random()) < 0.2:
            name = rng.choice(list(members)[1:])
            members[name] = mutated(members[name], rng)
        elif choice < 0.35:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(donor[its_key] if choice < 0.6 else rng.choice(JSON_VALUES))
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (members | {"nearkin.json": json.dumps(manifest)}).items():
                archive.writestr(name, data)
        try:
            model = nk.load(path)
        except ValueError as error:
            assert str(error).startswith(f"{path} ")
            continue
        # It may be a model that cannot answer, but the core must not panic or hang on it.
        with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError, OverflowError):
            assert len(model.predict(QUERIES)) == 20


def test_a_bitmap_is_refused_or_has_exactly_its_digits():
    for rng in seeds():
        width = rng.randint(1, 9)
        rows = ("".join(rng.choices("01", k=width)) for _ in range(rng.randint(1, 9)))
        data = mutated(rng.choice(["\n", "\r\n", " \n\n"]).join(rows).encode(), rng)
        try:
            pixels = parse_bitmap(data, "a.txt")
        except ValueError as error:
            assert str(error).startswith("a.txt")
        else:
            assert pixels.ravel().tolist() == [byte - 48 for byte in data if byte in b"01"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_zip_of_bitmaps_is_refused_or_has_true_rows(tmp_path, method):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for at in range(3):
            archive.writestr(zipfile.ZipInfo(f"a_{at}.txt"), "010\n111\n", method)
    for rng in seeds():
        (path := tmp_path / "a.zip").write_bytes(mutated(buffer.getvalue(), rng))
        try:
            table = read_table(path)
        except ValueError as error:
            assert str(error).startswith(str(path))
        else:
            assert np.transpose(table.cells[1:-1]).tolist() == [[0, 1, 0, 1, 1, 1]] * len(table)


def messy_columns(rng, rows):
    usual = [rng.choice([["1", "2.5", "30"], ["a", "b"], rng.sample(CELLS, 3)]) for _ in range(3)]
    return [[rng.choice(CELLS if rng.random() < 0.04 else u) for _ in range(rows)] for u in usual]


def test_columns_are_refused_or_become_finite_whatever_their_order():
    for rng in seeds():
        columns = dict(zip("abc", messy_columns(rng, rng.randint(1, 30)), strict=True))
        if rng.random() < 0.2:
            columns["a"][0] = rng.choice([None, 1, 10**400, np.nan, True, b"1", [1], np.float32(2)])
        outcomes = []
        for step in (1, -1):
            try:
                table = {name: cells[::step] for name, cells in columns.items()}
                outcomes.append(nk.TableEncoder().fit_transform(table)[::step].tolist())
                assert np.isfinite(outcomes[-1]).all()
            except ValueError as error:
                assert str(error).startswith("X")
                outcomes.append(None)
        assert outcomes[0] == outcomes[1], columns


def test_both_splitters_read_messy_text_alike(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"

    def outcome(arrow_rows):
        monkeypatch.setattr(_delimited, "_ARROW_ROWS", arrow_rows)
        try:
            table = read_table(path)
            numbers = nk.TableEncoder().fit_transform(table).tolist()
            return table.places.tolist(), numbers, read_labels(table).y.tolist()
        except ValueError as error:
            assert str(error).startswith(str(path))
            return None

    for rng in seeds():
        rows = [["x", "y", "z"]] * rng.randint(0, 1)
        rows += zip(*messy_columns(rng, rng.randint(1, 20)), strict=True)
        data = "\n".join(map(rng.choice(",;\t ").join, rows)).encode()
        path.write_bytes(data := mutated(data, rng) if rng.random() < 0.3 else data)
        assert outcome(1) == outcome(10**9), data
