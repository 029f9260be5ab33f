"""Grid searches beside scikit-learn's GridSearchCV(n_jobs=-1), and the cost of leave-one-out.

The digits and the letters have tied distances, which scikit-learn breaks its own way. The
"untied" case adds a little noise to the digits, so that every score must be equal.
"""

import importlib
from typing import Any

import numpy as np

from harness import Report, best_time, in_process, parser, select, timed
from workloads import load

CLASSIC = [
    {"weights": ["uniform"], "n_neighbors": range(1, 11)},
    {"weights": ["distance"], "n_neighbors": range(1, 11), "p": range(1, 6)},
]
EUCLIDEAN = {"weights": ["uniform", "distance"], "n_neighbors": range(1, 31)}
# The grid, and the least speed-up that we require.
GRIDS = {"digits": (CLASSIC, 200), "digits-untied": (CLASSIC, 200), "letter": (EUCLIDEAN, 50)}
MOST_LEAVE_ONE_OUT_COST = 1.2


def rows_of(case: str) -> tuple[np.ndarray, np.ndarray]:
    """The 1,347 training digits, or all 20,000 letters."""
    data = load(case.removesuffix("-untied"))
    if case == "letter":
        return np.concatenate([data["X"], data["Q"]]), np.concatenate([data["y"], data["yq"]])
    noise = np.random.default_rng(0).random(data["X"].shape) if case == "digits-untied" else 0
    return data["X"] + noise, data["y"]


def run_grid(ours: bool, case: str) -> tuple[float, np.ndarray]:
    """The seconds that a whole search takes, refit included, and each cell's score in each fold."""
    modules = ["nearkin"] * 2 if ours else ["sklearn.model_selection", "sklearn.neighbors"]
    selection, neighbors = map(importlib.import_module, modules)
    X, y = rows_of(case)

    def search(grid: Any) -> Any:
        model = neighbors.KNeighborsClassifier()
        return selection.GridSearchCV(model, grid, cv=5, n_jobs=-1).fit(X, y)

    search({"n_neighbors": [1, 2]})  # Starting the workers is not counted.
    seconds, fitted = timed(lambda: search(GRIDS[case][0]))
    if seconds < 1:
        seconds = best_time(lambda: search(GRIDS[case][0]), budget=1)
    return seconds, np.array([fitted.cv_results_[f"split{at}_test_score"] for at in range(5)])


def run_leave_one_out() -> tuple[float, float]:
    """The seconds of leave-one-out for every k up to 30, and of one fit and search at k=31."""
    import nearkin

    data = load("fashion")
    X, y = data["X"], data["y"]
    search = nearkin.GridSearchCV(
        nearkin.KNeighborsClassifier(), EUCLIDEAN, cv=nearkin.LeaveOneOut()
    )
    plain = nearkin.NearestNeighbors(n_neighbors=31)
    calls = (lambda: search.fit(X, y), lambda: plain.fit(X).kneighbors(X))
    # In turns, so that a slow spell of the machine does not fall on one side.
    ours, other = np.min([[timed(call)[0] for call in calls] for _ in range(3)], axis=0)
    return float(ours), float(other)


def main() -> None:
    names = parser(__doc__).parse_args().names
    report = Report("tuning", partial=bool(names))
    for case in select([*GRIDS, "leave-one-out"], names):
        if case in GRIDS:
            ours, scores = in_process(run_grid, True, case)
            other, expected = in_process(run_grid, False, case)
            beside, ratio, gap = "scikit-learn", other / ours, np.abs(scores - expected).max()
            target = f"at least {GRIDS[case][1]}x faster"
            met = ratio >= GRIDS[case][1] and (gap == 0 or case != "digits-untied")
        else:
            ours, other = in_process(run_leave_one_out)
            beside, ratio, gap = "one k=31 search", ours / other, None
            target = f"at most {MOST_LEAVE_ONE_OUT_COST}x the cost"
            met = ratio <= MOST_LEAVE_ONE_OUT_COST
        times = {"nearkin, ms": 1e3 * ours, "beside": beside, "its ms": 1e3 * other}
        verdict = {"ratio": ratio, "target": target, "met": bool(met)}
        report.add({"case": case, **times, **verdict, "largest score gap": gap})
    report.save()


if __name__ == "__main__":
    main()
