"""Folders and zips of text bitmaps and images."""

import re
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from nearkin import TableEncoder, workflow
from nearkin.datasets import _images, read_table

BAR, DASH = "010\n010\n010\n", "000\n111\n000\n"
PIXELS = [[0, 1, 0] * 3, [0, 0, 0, 1, 1, 1, 0, 0, 0]]


def write(folder, files):
    for name, content in files.items():
        (path := folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Image.Image):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "data"


def pixels(table):
    return TableEncoder(label="label").fit_transform(table)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("names", [("a_1.txt", "b_1.txt"), ("a/x_1.txt", "b/x_1.txt")])
def test_labels_come_from_names_or_folders(tmp_path, names, zipped):
    clutter = {"README.txt": "Shapes", ".DS_Store": "", "__MACOSX/._a_1.txt": ""}
    path = write(tmp_path, {names[0]: BAR, names[1]: DASH, **clutter})
    table = read_table(shutil.make_archive(path, "zip", tmp_path, "data") if zipped else path)
    assert table["label"].tolist() == ["a", "b"]
    assert pixels(table).tolist() == PIXELS
    assert "README.txt" in table.notes[-1]


def test_training_and_test_folders_are_the_split(tmp_path):
    train = {"trainingSet/1_0.txt": BAR, "trainingSet/2_0.txt": DASH}
    path = write(tmp_path, train | {"testSet/1_0.txt": "010\n010\n000", "testSet/2_0.txt": BAR})
    whole = workflow.evaluate(shutil.make_archive(path, "zip", path), k=1)
    apart = workflow.evaluate(path / "trainingSet", path / "testSet", k=1)
    assert whole.summary == apart.summary
    assert whole.summary["confusion_matrix"] == [[1, 0], [1, 0]]
    assert workflow.fit(path, k=1)[-1].n_samples_fit_ == 2


@pytest.mark.parametrize(
    "content",
    [BAR.replace("\n", "\r\n"), BAR.strip(), f"\n{BAR}\n", "0 1 0 \n" * 3]
    + [BAR.encode(code) for code in ("utf-8-sig", "utf-16")],
)
def test_bitmaps_as_editors_save_them(tmp_path, content):
    assert pixels(read_table(write(tmp_path, {"a_1.txt": content}))).tolist() == PIXELS[:1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a_2.txt": "010\n01\n010"}, "a_2.txt, line 2: this row has 2 pixels"),
        ({"a_2.txt": "010\n010\n0x0"}, "a_2.txt, line 3: a bitmap holds 0 and 1, not 'x'"),
        ({"a_2.txt": ""}, "a_2.txt is empty"),
        ({"a_2.txt": "0" * 9}, "a_2.txt is a 9x1 bitmap and a_1.txt is a 3x3 bitmap"),
        ({"a_2.txt": ("0" * 300 + "\n") * 300}, "the limit is 65,536"),
        ({"a_2.png": Image.new("L", (300, 300))}, "the limit is 65,536"),
        ({"a_2.png": "text"}, "a_2.png is not a readable image"),
    ],
)
def test_a_bad_file_is_named(tmp_path, files, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read_table(write(tmp_path, {"a_1.txt": BAR} | files))


def test_a_huge_member_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(_images, "MAX_FILE_BYTES", 1 << 20)
    path = write(tmp_path, {"a_1.txt": "0" * (2 << 20)})
    with pytest.raises(ValueError, match="over the limit of 1 MB"):
        read_table(shutil.make_archive(path, "zip", path))


def test_grey_images_agree_in_any_mode(tmp_path):
    grey = np.array([[0, 100], [200, 255]], np.uint8)
    image, ink = Image.fromarray(grey), Image.new("RGBA", (2, 2))
    ink.putalpha(Image.fromarray(255 - grey))
    deep = Image.fromarray(grey.astype(np.uint16) * 257)
    files = {"a_1.png": image, "a_2.BMP": image.convert("RGB"), "a_3.png": ink, "a_4.png": deep}
    assert_array_equal(pixels(read_table(write(tmp_path, files))), [grey.ravel()] * 4)


def test_a_colour_model_takes_grey_images_and_refuses_another_size(tmp_path):
    colours = {f"{name}_1.png": Image.new("RGB", (2, 2), name) for name in ("red", "silver")}
    model = workflow.fit(write(tmp_path, colours), k=1)
    Image.new("L", (2, 2), 200).save(tmp_path / "q.png")
    workflow.predict(model, tmp_path / "q.png", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "file,prediction\nq.png,silver\n"
    Image.new("L", (4, 1)).save(tmp_path / "q.png")
    with pytest.raises(ValueError, match=r"2x2 image.*4x1 image"):
        workflow.predict(model, tmp_path / "q.png", tmp_path / "out.csv")


def test_files_without_labels_cannot_train(tmp_path):
    with pytest.raises(ValueError, match="Name each file LABEL_"):
        workflow.fit(write(tmp_path, {"1.txt": BAR}))
