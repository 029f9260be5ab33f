"""Draw the README's chart from the results of headline.py."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from harness import RESULTS, Row

TITLES = {
    "fashion": "Fashion-MNIST pixels",
    "fashion-l1": "Fashion-MNIST, Manhattan",
    "glosses": "Sentence embeddings, cosine",
    "letter": "Letter recognition",
    "shuttle": "Shuttle sensors",
    "cities": "City coordinates",
    "uniform3": "Uniform points",
    "normal16": "Normal points",
    "normal128": "Normal points",
    "normal768": "Normal points",
    "one-digit": "One prediction, digits",
    "one-gloss": "One query, embeddings",
}
BLUE, GREY = "#0072b2", "#555555"
TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100)
# The axis reaches this many times past the longest bar.
ROOM_FOR_LABELS = 2


def title(row: Row) -> str:
    n_rows, n_features, _ = row["details"]["shape"]
    return f"{TITLES[row['workload']]} ({n_rows:,} \N{MULTIPLICATION SIGN} {n_features:,})"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--results", type=Path, default=RESULTS / "headline.json")
    options.add_argument("--output", type=Path, default=RESULTS.parents[1] / "docs/speed.svg")
    args = options.parse_args()
    results = json.loads(args.results.read_text())
    rows = results["rows"]
    ratios = [row["ratio"] for row in rows]

    figure = Figure(figsize=(8.5, 1.3 + 0.33 * len(rows)), layout="constrained")
    ax = figure.add_subplot()
    places = range(len(rows))
    bars = ax.barh(places, [ratio - 1 for ratio in ratios], left=1, height=0.65, color=BLUE)
    ax.bar_label(bars, [f"{ratio:.1f}\N{MULTIPLICATION SIGN}" for ratio in ratios], padding=4)
    ax.set_xscale("log")
    ax.set_xticks(TICKS, map(str, TICKS))
    ax.minorticks_off()
    ax.set_xlim(min(1, min(ratios) / 1.2), ROOM_FOR_LABELS * max(ratios))
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.set_yticks(places, map(title, rows))
    ax.tick_params(axis="y", length=0)
    peers = ax.secondary_yaxis("right")
    peers.set_yticks(places, [row["fastest peer"] for row in rows], color=GREY)
    peers.tick_params(length=0)
    peers.spines[:].set_visible(False)
    ax.spines[["top", "right"]].set_visible(False)
    note = f"Its query time over nearkin's, for k = 10 (log scale)\n{results['machine']}"
    ax.set_xlabel(note, color=GREY)
    figure.suptitle("How many times faster nearkin is than the fastest peer", weight="bold")
    # Fixed ids and no date, so that the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "nearkin"}):
        figure.savefig(args.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
