"""Draw the README's chart from the results of headline.py."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from harness import RESULTS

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
# The axis is this much longer than the longest bar.
ROOM_FOR_LABELS = 1.42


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
    bars = ax.barh(range(len(rows)), ratios, height=0.65, color=BLUE)
    ax.bar_label(bars, [f"{r['ratio']:.1f}x  {r['fastest peer']}" for r in rows], padding=4)
    names = ["{} ({:,} x {:,})".format(TITLES[r["workload"]], *r["details"]["shape"]) for r in rows]
    ax.set_yticks(range(len(rows)), names)
    ax.tick_params(axis="y", length=0)
    ax.axvline(1, color=GREY, linewidth=1, linestyle="--")
    ax.set(xlim=(0, ROOM_FOR_LABELS * max(ratios)), ylim=(len(rows) - 0.4, -0.6))
    ax.set_xlabel(f"Its query time over nearkin's; dashes mark 1. k = 10.\n{results['machine']}")
    ax.xaxis.label.set_color(GREY)
    ax.spines[["top", "right"]].set_visible(False)
    figure.suptitle("nearkin against the fastest other library on each workload", weight="bold")
    # Fixed ids and no date, so that the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "nearkin"}):
        figure.savefig(args.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
