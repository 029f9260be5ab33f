"""Queries against the fastest peer, on a seeded sample of shapes and kinds of data.

A cell is named KIND-ROWS-FEATURES-K-QUERIES-DTYPE. A ratio is the peer's time over ours.
"""

import itertools
import random

import synthetic
from harness import Report, parser, select
from peers import LIBRARIES, Task
from race import Track

AXES = (
    tuple(synthetic.ORDINARY),
    (1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000),
    (2, 3, 5, 8, 12, 16, 24, 32, 64, 128, 384, 768, 1_536),
    (1, 10, 100),
    (1, 100, 10_000),
    ("float32", "float64"),
)
# Cells past these limits are left out, since the peers would take many seconds on each.
MAX_NUMBERS = 3.2e7
MAX_PRODUCTS = 6e10
# Up to here the peers' trees answer quickly, whatever the number of products.
TREE_FEATURES = 5
# A cell of one query is the mean of this many calls, since a tree's time depends on the query.
SINGLE_CALLS = 16

Cell = tuple[str, int, int, int, int, str]


def sample(count: int, seed: int, stretch: float) -> dict[str, Cell]:
    """Cells by name, drawn from those within the limits."""

    def affordable(cell: Cell) -> bool:
        _, rows, features, _, queries, _ = cell
        # Selecting costs a scan about as much as 16 more features.
        products = 0 if features <= TREE_FEATURES else rows * queries * (features + 16)
        return max(rows * features / MAX_NUMBERS, products / MAX_PRODUCTS) <= stretch

    rng, pool = random.Random(seed), list(filter(affordable, itertools.product(*AXES)))
    # Taking widths and batch sizes in turn keeps the limits from favouring small ones.
    strata = itertools.islice(zip(*map(itertools.cycle, (AXES[2], AXES[4])), strict=False), count)
    cells = [rng.choice([cell for cell in pool if cell[2::2] == stratum]) for stratum in strata]
    return {"-".join(map(str, cell)): cell for cell in cells}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=0, help="picks the cells and their data")
    options.add_argument("--cells", type=int, default=50)
    options.add_argument("--stretch", type=float, default=1, help="multiplies the size limits")
    args = options.parse_args()
    cells = sample(args.cells, args.seed, args.stretch)
    report = Report(f"sweep-{args.seed}", partial=bool(args.names))
    with Track(list(LIBRARIES)) as track:
        for name in select(cells, args.names):
            kind, rows, features, k, queries, dtype = cells[name]
            calls = SINGLE_CALLS if queries == 1 else 1
            data = synthetic.make(kind, rows, features, queries * calls, args.seed)
            X, Q = (array.astype(dtype) for array in data)
            race = track.race(Task(features, queries, k), X, Q, None, budget=0.15)
            report.add({"cell": name, **race.columns(calls)}, race.details())
    ratios = [row["ratio"] for row in report.rows]
    report.save(
        f"Of {len(ratios)} cells, {sum(ratio >= 2 for ratio in ratios)} reach 2x (target: 9 in 10)"
        f" and a peer is faster in {sum(ratio < 1 for ratio in ratios)} (target: none).",
        worst_first=lambda row: row["ratio"],
    )


if __name__ == "__main__":
    main()
