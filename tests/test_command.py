"""The nearkin command, and the workflows behind it."""

import csv
import io
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearkin as nk
from nearkin import workflow
from nearkin.cli import main
from nearkin.datasets import _delimited

WINE = nk.datasets.load_wine(as_frame=True)
PETS = (
    "id,size,coat,kind\n007,1,short,cat\n008,2,?,cat\n009,8,long,dog\n010,9,long,dog\n011,5,long,\n"
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WINE.frame.to_csv("wine.csv", index_label="id")
    Path("pets.csv").write_text(PETS)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def test_the_demo_as_a_process():
    done = subprocess.run([sys.executable, "-m", "nearkin", "demo"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    scores = [float(line.split()[1]) for line in done.stdout.splitlines() if "Accuracy" in line]
    assert len(scores) == 2
    assert min(scores) > 0.9
    assert done.stdout.count("predictions a second") == 2


def test_without_the_extra_there_is_a_hint():
    script = "import sys; sys.modules['click'] = None; import nearkin.cli; nearkin.cli.main()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "The nearkin command needs its extra: pip install 'nearkin[cli]'\n"


@pytest.mark.parametrize(
    ("options", "scaler", "params"),
    [
        ("", nk.MinMaxScaler(), {}),
        ("-k 9 -p 1 --scale none --jobs 1", None, {"n_neighbors": 9, "p": 1}),
        (
            "--scale standard --metric cosine --weights distance",
            nk.StandardScaler(),
            {"metric": "cosine", "weights": "distance"},
        ),
    ],
)
def test_evaluate_is_the_library_on_a_stratified_split(run, options, scaler, params):
    result = json.loads(run(f"evaluate wine.csv --json --seed 4 {options}").out)
    split = nk.train_test_split(WINE.data, WINE.target, random_state=4, stratify=WINE.target)
    model = nk.make_pipeline(scaler, nk.KNeighborsClassifier(**params)).fit(split[0], split[2])
    predicted = model.predict(split[1])
    assert result["accuracy"] == nk.accuracy_score(split[3], predicted)
    assert result["confusion_matrix"] == nk.confusion_matrix(split[3], predicted).tolist()
    assert (result["rows"], result["label"], result["task"]) == (178, "target", "classification")
    assert result["features"] == WINE.feature_names
    assert result["baseline"] == np.mean(split[3] == 1)


def test_evaluate_says_what_it_decided_before_the_scores(run):
    Path("test.csv").write_text("KIND,Coat,Size\nCAT,curly,1\ndog,long,\nfox,long,9\n")
    out = run("evaluate pets.csv --test test.csv -k 1").out
    said = [
        "pets.csv: 5 rows",
        "Label: 'kind'",
        "Task: classification",
        "Rows left out for having no label: 1 (line 6)",
        "Left out: 'id' (an id)",
        "training rows: 1 (1 in 'coat')",
        "test rows: 1 (1 in 'size')",
        "not seen in training: 1 (1 in 'coat')",
        "Accuracy: 0.3333 (2 errors in 3)",
        "Majority baseline: 0.3333 (always 'cat')",
        "fox    0    1    0",
    ]
    assert sorted(said, key=out.index) == said


def test_regression(run):
    result = json.loads(run("evaluate wine.csv --label 2 --ignore ash,target --json").out)
    assert (result["label"], result["task"]) == ("alcohol", "regression")
    assert result["left_out"] == {"id": "an id", "ash": "ignored", "target": "ignored"}
    assert result["baseline"] <= 0 < result["r2"]


def test_classes_in_the_first_column_are_pointed_out(run):
    WINE.frame.iloc[:, ::-1].to_csv("first.csv", header=False, index=False)
    assert "looks like classes; for it, --label 1" in run("evaluate first.csv").out


@pytest.mark.parametrize("line", ["evaluate", "evaluate --label ash", "tune -p 2 --scale none"])
def test_plots(run, line):
    run(f"{line} wine.csv --plot a.svg")
    assert "<svg" in Path("a.svg").read_text()


def test_tune_scores_as_separate_fits_do_and_saves_the_winner(run):
    result = json.loads(run("tune wine.csv --weights uniform --folds 3 -o m --json").out)
    scores = [candidate["accuracy"] for candidate in result["candidates"]]
    assert len(scores) == 10 * 2 * 3
    assert result["settings"].items() <= result["candidates"][0].items()
    model, cv = nk.load("m"), nk.StratifiedKFold(3, shuffle=True, random_state=0)
    table = nk.datasets.read_table("wine.csv")
    assert nk.cross_val_score(model, table, WINE.target, cv=cv).mean() == scores[0] == max(scores)
    assert model[-1].n_samples_fit_ == 178


def test_tune_on_few_rows_and_with_a_test_set(run):
    out = run("tune pets.csv --folds 2 --test pets.csv --metric manhattan --top 2").out
    assert "Best: -k 1 --weights uniform --metric manhattan --scale none" in out
    assert "Accuracy: 1.0000" in out


def test_predict(run):
    run("fit pets.csv -o m -k 2 --ignore coat --scale none")
    Path("new.csv").write_text("note;SIZE;id\na b;1,5;01\n;;\nc;5,25;02\nd;;03\n")
    printed = run("predict m new.csv --proba --explain --keep note")
    heading, *rows = printed.out.splitlines()
    assert heading.startswith("note,id,prediction,proba_cat,proba_dog,neighbor_1_line,")
    assert rows == [
        "a b,01,cat,1,0,2,cat,0.5,3,cat,0.5",
        "c,02,cat,0.5,0.5,4,dog,2.75,3,cat,3.25",
        "d,03,cat,0.5,0.5,3,cat,3,4,dog,3",
    ]
    assert "Blank rows skipped: 1\nMissing cells filled in the rows: 1" in printed.err
    assert run("predict m new.csv -o out.csv").out == ""
    assert Path("out.csv").read_text() == "id,prediction\n01,cat\n02,cat\n03,cat\n"


@pytest.mark.parametrize("X", [WINE.data, WINE.data.to_numpy()], ids=["frame", "array"])
def test_predict_with_a_model_from_the_library(run, X):
    model = nk.make_pipeline(nk.StandardScaler(), nk.KNeighborsRegressor()).fit(X, WINE.target / 7)
    nk.save(model, "m")
    WINE.data.to_csv("new.csv")
    out = run("predict m new.csv").out
    assert [float(row[1]) for row in list(csv.reader(out.split("\n")[1:-1]))] == list(
        model.predict(X)
    )
    WINE.data.assign(ash=np.nan).to_csv("new.csv")
    assert "line 2, column 'ash'" in run("predict m new.csv", 1).err


def test_text_stays_text(run):
    labels = ["=1+1", "@a", "-b", "+1+c", 'd,"e"', "f\ng", "-5", "\x1b[2Jh"]
    pd.DataFrame({"=id": labels, "x": range(8), "y": labels}).to_csv("odd.csv", index=False)
    assert "\x1b" not in run("evaluate odd.csv --test odd.csv -k 1").out
    run("fit odd.csv -o m -k 1")
    heading, *rows = csv.reader(io.StringIO(run("predict m odd.csv").out))
    assert heading[0] == "'=id"
    assert [row[0] for row in rows] == [f"'{text}" for text in labels[:4]] + labels[4:]
    assert [row[1] for row in rows[:4]] == [row[0] for row in rows[:4]]


def test_predict_keeps_order_in_flat_memory(monkeypatch):
    monkeypatch.setattr(_delimited, "_BLOCK", 50_000)
    model, peaks = workflow.fit("pets.csv", k=1, ignore="coat"), []
    for rows in (5_000, 30_000, 120_000):
        Path("big.csv").write_text("id,size\n" + "".join(f"{i},{i % 2 * 9}\n" for i in range(rows)))
        tracemalloc.start()
        assert workflow.predict(model, "big.csv", "out.csv", n_jobs=2) == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
    expected = [f"{i},{'dog' if i % 2 else 'cat'}" for i in range(rows)]
    assert Path("out.csv").read_text().splitlines()[1:] == expected


def test_a_late_error_leaves_the_old_predictions(run, monkeypatch):
    monkeypatch.setattr(_delimited, "_BLOCK", 1000)
    run("fit pets.csv -o m -k 1")
    Path("new.csv").write_text("size,coat\n" + "1,long\n" * 2000 + "big,long\n")
    Path("out.csv").write_text("old")
    assert "new.csv, line 2002, column 'size': 'big'" in run("predict m new.csv -o out.csv", 1).err
    assert Path("out.csv").read_text() == "old"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate absent.csv", "absent.csv: No such file"),
        ("evaluate wine.csv --label colour", "has no column 'colour'. Give one of 'id', 'alcohol'"),
        ("evaluate wine.csv --label 0", "a position from 1 to 15"),
        ("evaluate wine.csv -k 500", "500"),
        ("evaluate wine.csv --metric near", "'near'"),
        ("evaluate wine.csv --metric cosine -p 1", "'minkowski' where p is given"),
        ("evaluate wine.csv --metric haversine", "'none' for haversine"),
        ("evaluate wine.csv --jobs 0", "n_jobs"),
        ("evaluate wine.csv --test-size 2.5", "test_size"),
        ("evaluate wine.csv --test wine.csv --seed 1", "no split"),
        ("evaluate wine.csv --test pets.csv", "pets.csv has no column 'target'"),
        ("evaluate wine.csv --plot a.csv", ".png"),
        ("evaluate wine.csv --encoding no", "not a text encoding"),
        ("evaluate pets.csv --task regression", "'cat' is not a number"),
        ("evaluate pets.csv --ignore 2,3,4", "ends with the id"),
        ("evaluate m", "is a model, not data"),
        ("fit wine.csv -o ./wine.csv", "would overwrite the input"),
        ("fit wine.csv -o absent/m", "folder does not exist"),
        ("tune wine.csv --test pets.csv -o pets.csv", "would overwrite the input"),
        ("predict m wine.csv -o m", "would overwrite the input"),
        ("predict m wine.csv -o wine.csv", "would overwrite the input"),
        ("predict m wine.csv --proba", "needs classes"),
        ("predict m pets.csv", "lacks the column"),
        ("predict wine.csv m", "not a nearkin model"),
        ("bench wine.csv --rows 100", "take no data"),
    ],
)
def test_errors_are_one_line(run, line, message):
    run("fit wine.csv -o m --label ash")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    last = run(line, 1).err.splitlines()[-1]
    assert last.startswith("Error: ")
    assert message in last
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_usage_errors_are_one_line(run):
    assert run("evaluate wine.csv -k 0", 2).err.count("\n") == 1
    assert "evaluate" in run("").out


def test_progress_shows_on_a_terminal_alone(run, monkeypatch):
    monkeypatch.setattr("nearkin.cli._terminal._BAR_DELAY", 0)
    assert run("evaluate wine.csv").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Predicting" in run("evaluate wine.csv").err


def test_bench(run, monkeypatch):
    monkeypatch.setattr("nearkin.workflow._bench._SECONDS", 1e-9)
    result = json.loads(run("bench --rows 500 --features 3 --jobs 1 --json").out)
    assert (result["train_rows"], result["queries"], result["columns"]) == (450, 50, 3)
    assert [timing["library"] for timing in result["timings"]] == ["nearkin", "scikit-learn"]
    assert f"Instruction set: {nk._core.instruction_sets()[-1]}" in run("bench wine.csv").out


def predictions(run, training, queries, status=0):
    Path("train.csv").write_text(training)
    Path("new.csv").write_text(queries)
    run("fit train.csv -k 1 -o model.nearkin")
    printed = run("predict model.nearkin new.csv", status)
    return printed.err if status else [row.split(",")[-1] for row in printed.out.split()[1:]]


def test_an_id_is_no_feature_when_columns_are_matched_by_position(run):
    training = "1,1,low\n2,1,low\n90,8,high\n91,9,high\n"
    assert predictions(run, training, "id,a,b,y\n90,1,1,?\n1,90,9,?\n") == ["low", "high"]
    assert "the id 'id'" in predictions(run, training, "id,a,b\n90,1,1\n", status=1)


def test_a_last_separator_that_may_start_a_cell_is_refused(run):
    Path("train.csv").write_text("1,1,1\n1,2,1\n2,8,9\n2,9,9\n")
    Path("new.csv").write_text("2,1,\n")
    run("fit train.csv -k 1 --label 1 -o model.nearkin")
    assert "last separator" in run("predict model.nearkin new.csv", 1).err


@pytest.mark.parametrize("sep", [";", "\t"])
def test_the_training_table_settles_the_decimal_mark(run, sep):
    training = "price;area;y\n1.200,50;3;dear\n1.500;4;dear\n2,50;3;cheap\n3;4;cheap\n"
    queries = "price;area\n1.500;4\n".replace(";", sep)
    assert predictions(run, training.replace(";", sep), queries) == ["dear"]


def test_a_point_that_may_mark_thousands_is_refused_between_semicolons(run):
    Path("train.csv").write_text("price;y\n1.234;a\n12.500;b\n999;a\n")
    assert "--decimal" in run("fit train.csv -k 1 -o model.nearkin", 1).err
    run("fit train.csv -k 1 -o model.nearkin --decimal ,")


def test_known_words_are_no_header(run):
    training = "high,y,good\nlow,x,bad\n" * 5
    assert predictions(run, training, "low,x\nhigh,y\n") == ["bad", "good"]
    assert predictions(run, training, "low,x\n") == ["bad"]
    assert predictions(run, training, "price,make\nlow,x\n") == ["bad"]
    Path("test.csv").write_text("low,x,bad\nhigh,y,good\n")
    assert json.loads(run("evaluate train.csv --test test.csv --json").out)["test_rows"] == 2


def test_lines_inside_quotes_are_reported(run):
    Path("train.csv").write_text('item,size,y\n"big,1,b\ndisk,2,a\n5",4,a\ndisk,5,b\ndisk,6,a\n')
    assert "continue a cell in quotes: 2" in run("fit train.csv -k 1 -o model.nearkin").out


def test_json_is_strict_and_a_test_size_may_count_rows(run):
    printed = run("evaluate wine.csv -p inf --test-size 30 --json").out
    assert json.loads(printed, parse_constant=pytest.fail)["test_rows"] == 30


def test_csv_is_not_written_under_the_name_of_another_format(run):
    run("fit wine.csv -o model.nearkin")
    assert "CSV" in run("predict model.nearkin wine.csv -o out.parquet", 1).err
    assert not Path("out.parquet").exists()
