"""The workflows' summaries as text."""

from __future__ import annotations

from typing import Any

from ..workflow._settings import spelled
from ._terminal import printable

_MOST_CLASSES = 26  # A confusion matrix with more does not fit a screen.


def table(rows: list[list[Any]]) -> str:
    """Rows in aligned columns, the first to the left and the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    )


def scores(result: dict[str, Any], rows: int) -> str:
    baseline = result["baseline_prediction"]
    if "r2" in result:
        return (
            f"R2: {result['r2']:.4f} on {rows:,} test rows\n"
            f"Mean absolute error: {result['mean_absolute_error']:.6g}\n"
            f"Root mean squared error: {result['root_mean_squared_error']:.6g}\n"
            f"Baseline R2: {result['baseline']:.4f} (always the mean, {baseline:.6g})"
        )
    errors, classes = result["errors"], result["classes"]
    text = (
        f"Accuracy: {result['accuracy']:.4f} ({errors:,} error{'s' * (errors != 1)} in {rows:,})\n"
        f"Balanced accuracy: {result['balanced_accuracy']:.4f}\n"
        f"Majority baseline: {result['baseline']:.4f} (always {baseline!r})\n\n"
    )
    if len(classes) > _MOST_CLASSES:
        return text + f"The confusion matrix has {len(classes):,} classes: see --json or --plot."
    counts = [[name, *row] for name, row in zip(classes, result["confusion_matrix"], strict=True)]
    title = "Confusion matrix (a row for each true class, a column for each prediction):\n"
    return text + title + table([["", *classes], *counts])


def tuning(result: dict[str, Any], top: int) -> str:
    candidates = result["candidates"]
    names = [name for name in candidates[0] if name != "metric"]
    forms = {"p": "g", "accuracy": ".4f", "r2": ".4f", "std": ".4f"}
    rows = [[format(row[name], forms.get(name, "")) for name in names] for row in candidates[:top]]
    text = (
        f"The best of {len(candidates)} settings, by {result['folds']}-fold cross-validation:\n"
        f"{table([names, *rows])}\n\nBest: {spelled(result['settings'])}"
    )
    if "test" in result:
        text += f"\n\nOn the test rows:\n{scores(result['test'], result['test_rows'])}"
    return text


def timings(result: dict[str, Any]) -> str:
    rows = [
        [t["library"], t["threads"], f"{t['queries_per_second']:,.0f}", f"{t['speed_up']:.2f}x"]
        for t in result["timings"]
    ]
    return (
        "{queries:,} queries among {train_rows:,} rows of {columns:,} columns\n"
        "Instruction set: {instruction_set}\n\n"
    ).format(**result) + table([["", "threads", "queries/s", "speed-up"], *rows])
