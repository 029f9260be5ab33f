"""The nearkin command against the equivalent pandas and scikit-learn script.

Each is a whole process, start-up included. "predict" is iris's model on 1,000,000 rows, and
"predict-wide" one of 1,000 training rows with 12 features. "predict-10x" has ten times the rows of
"predict", to show that memory stays flat; the script is not run on it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Report, in_process, parser, select, timed

NEARKIN = [sys.executable, "-m", "nearkin"]
ROWS = 1_000_000

EVALUATE = """
import sys
import pandas as pd
from sklearn.metrics import accuracy_score, confusion_matrix
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

table = pd.read_csv(sys.argv[1])
X, y = table.iloc[:, :-1], table.iloc[:, -1]
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
model = make_pipeline(MinMaxScaler(), KNeighborsClassifier())
predicted = model.fit(X_train, y_train).predict(X_test)
print(accuracy_score(y_test, predicted), confusion_matrix(y_test, predicted))
"""
PREDICT = """
import pickle, sys
import pandas as pd

model = pickle.load(open(sys.argv[1], "rb"))
table = pd.read_csv(sys.argv[2])
table["prediction"] = model.predict(table.drop(columns="id"))
table[["id", "prediction"]].to_csv(sys.argv[3], index=False)
"""


def write_files(folder: Path, wide: bool, millions: int) -> None:
    """train.csv, the script's model of it, and queries.csv."""
    import pickle

    import numpy as np
    import polars as pl
    from sklearn.datasets import load_iris, make_classification
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler

    X, y = make_classification(1_000, 12, random_state=0) if wide else load_iris(return_X_y=True)
    names = [f"x{at}" for at in range(X.shape[1])]
    train = pl.DataFrame(X.round(4), names).with_columns(kind=np.char.add("class ", y.astype(str)))
    train.write_csv(folder / "train.csv")
    model = make_pipeline(MinMaxScaler(), KNeighborsClassifier(n_jobs=-1))
    model.fit(train[names].to_pandas(), train["kind"].to_numpy())
    (folder / "model.pickle").write_bytes(pickle.dumps(model))
    random = np.random.default_rng(0)
    with open(folder / "queries.csv", "wb") as file:
        for part in range(millions):
            rows = random.choice(X, ROWS) + random.normal(0, 0.2, (ROWS, len(names)))
            table = pl.DataFrame(rows.round(4), names).with_row_index("id", part * ROWS)
            table.write_csv(file, include_header=part == 0)


def run(command: list[str], folder: Path, repeats: int = 1) -> tuple[float, float]:
    """The best seconds, and the peak MB."""

    def once() -> float:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            raise SystemExit(f"failed: {command}")
        return usage.ru_maxrss * 1024 / 1e6

    return min(timed(once) for _ in range(repeats))


def agreement(folder: Path) -> str:
    """The share of equal lines. The two may rank equally distant rows differently."""
    with open(folder / "ours.csv") as ours, open(folder / "theirs.csv") as theirs:
        same = [a == b for a, b in zip(ours, theirs, strict=True)]
    return f"{sum(same) / len(same):.4%}"


def measure(name: str, folder: Path) -> dict[str, object]:
    millions = {"evaluate": 0, "predict-10x": 10}.get(name, 1)
    in_process(write_files, folder, name == "predict-wide", millions)
    if name == "evaluate":
        ours = run([*NEARKIN, "evaluate", "train.csv"], folder, 3)
        theirs = run([sys.executable, "-c", EVALUATE, "train.csv"], folder, 3)
    else:
        run([*NEARKIN, "fit", "train.csv", "-o", "model"], folder)
        repeats = 2 if name == "predict" else 1
        ours = run([*NEARKIN, "predict", "model", "queries.csv", "-o", "ours.csv"], folder, repeats)
        script = [sys.executable, "-c", PREDICT, "model.pickle", "queries.csv", "theirs.csv"]
        theirs = run(script, folder, repeats) if millions == 1 else None
    return {
        "case": name,
        "nearkin, s": ours[0],
        "script, s": theirs and theirs[0],
        "ratio": theirs and theirs[0] / ours[0],
        "nearkin, MB": ours[1],
        "script, MB": theirs and theirs[1],
        "same predictions": agreement(folder) if millions == 1 else None,
    }


def main() -> None:
    names = parser(__doc__).parse_args().names
    report = Report("command", partial=bool(names))
    for name in select(["evaluate", "predict", "predict-wide", "predict-10x"], names):
        with tempfile.TemporaryDirectory() as folder:
            report.add(measure(name, Path(folder)))
    report.save()


if __name__ == "__main__":
    main()
