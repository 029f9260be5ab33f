"""Make a mixed table numeric."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._arrays import Array, Columns, listed
from .._base import Transformer
from .cells import fold, is_id
from .column import Column
from .table import Table, to_table

if TYPE_CHECKING:
    from typing_extensions import Self

MAX_CATEGORIES = 1000  # Each is a column of the output, so more cost memory and search time.
_ADVICE = "Correct it, or name the column under --categorical or --ignore."


class Encoded(NamedTuple):
    """Numeric rows, and for each source column the cells that were missing or never seen."""

    values: Array
    filled: Counter[str]
    unseen: Counter[str]


class TableEncoder(Transformer):
    """Turn a table of numbers, categories and dates, with gaps, into numbers.

    Categories become one column each, and one that ``fit`` never saw matches none. Dates become
    days since 1970. A missing cell takes the training rows' median, or their commonest category.
    Id columns, free text and empty columns are left out. Later columns are matched by name.

    X is a pandas, polars or Arrow frame, a `Table` from `nearkin.datasets.read_table`, a
    dictionary of columns, a list of rows or of dictionaries, or an array.

    Parameters
    ----------
    ignore : list of str or int
        Columns to leave out, by name or by position from 1.
    categorical : list of str or int
        Columns to take as categories, whatever they look like.
    label : str or int, optional
        The column of X that holds the label. It is left out, and later tables need not have it.

    Attributes
    ----------
    features_ : list of dict
        Each column used: its ``name``, its ``kind`` ("number", "date" or "category"), the ``fill``
        for missing cells, how many were ``missing`` in ``fit``, and any ``categories``.
    left_out_ : dict
        Why each other column is not used.
    columns_ : list of str
        The names of all the columns seen in ``fit``.
    label_ : str or None
        The name of the label's column.
    places_ : ndarray or None
        Each training row's line, row or file in its source, if X was a `Table`.

    Examples
    --------
    >>> table = {"id": [1, 2, 3], "size": ["2", "?", "4"], "hue": ["red", "Red", "blue"]}
    >>> TableEncoder().fit_transform(table).tolist()
    [[2.0, 0.0, 1.0], [3.0, 0.0, 1.0], [4.0, 1.0, 0.0]]
    """

    features_: list[dict[str, Any]]
    left_out_: dict[str, str]
    columns_: list[str]
    label_: str | None
    places_: Array | None
    place_unit_: str

    def __init__(
        self,
        *,
        ignore: Sequence[str | int] = (),
        categorical: Sequence[str | int] = (),
        label: str | int | None = None,
    ) -> None:
        self.ignore = ignore
        self.categorical = categorical
        self.label = label

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decide what each column means, and learn its categories and its fill."""
        table = to_table(X)
        ignored, forced = table.positions(self.ignore), table.positions(self.categorical)
        label = None if self.label is None else table.position(self.label)
        features, left_out = [], {}
        for at, name in enumerate(table.names):
            if at in ignored or at == label:
                learned: dict[str, Any] | str = "the label" if at == label else "ignored"
            elif at not in forced and table.named and _is_id(name, table.cells[at]):
                learned = "an id"
            else:
                learned = _learn(Column(table, at, _ADVICE), forced=at in forced)
            if isinstance(learned, str):
                left_out[name] = learned
            else:
                features.append({"name": name, "position": at, **learned})
        if not features:
            raise ValueError(f"{table.source} has no column to learn from: {_reasons(left_out)}.")
        self._learn(
            Columns(len(table.names), table.names if table.named else None),
            features_=features,
            left_out_=left_out,
            columns_=list(table.names),
            label_=None if label is None else table.names[label],
            places_=table.places.copy() if table is X else None,
            place_unit_=table.unit,
        )
        return self

    def transform(self, X: Any) -> Any:
        """The rows as float64, with the columns of `get_feature_names_out`."""
        return self._output(self.encode(X).values, X)

    def encode(self, X: Any) -> Encoded:
        """`transform`, with counts of the cells that were filled and of unseen categories."""
        self._check_fitted()
        table = to_table(X)
        widths = [len(feature.get("categories", "1")) for feature in self.features_]
        result = Encoded(np.zeros((len(table), sum(widths)), order="F"), Counter(), Counter())
        start = 0
        for feature, at, width in zip(self.features_, self.match(table), widths, strict=True):
            out, column = result.values[:, start : start + width], Column(table, at)
            start += width
            if feature["kind"] == "category":
                missing, unseen = _one_hot(column, feature, out)
                if unseen:
                    result.unseen[feature["name"]] = unseen
            else:
                if feature["kind"] == "date":
                    out[:, 0] = column.dates(feature["day_first"])[0]
                else:
                    out[:, 0] = column.numbers(feature["unit"], feature.get("decimal"))
                if missing := int(np.count_nonzero(gaps := np.isnan(out))):
                    out[gaps] = feature["fill"]
            if missing:
                result.filled[feature["name"]] = missing
        return result

    def match(self, table: Table) -> list[int]:
        """Where each feature is in a later table: by name if both have names, else by order."""
        if table.named and hasattr(self, "feature_names_in_"):
            names = [feature["name"] for feature in self.features_]
            found = list(map(table.find, names))
            # A column "X" does not stand in for a missing "x" when both are features.
            taken = Counter(found)
            if lacking := [
                name
                for name, at in zip(names, found, strict=True)
                if at is None or (taken[at] > 1 and table.names[at] != name)
            ]:
                raise ValueError(
                    f"{table.source} lacks the column {listed(lacking, 4)}, which the model uses. "
                    f"It has {listed(table.names, 4 if len(table.names) > 40 else 12)}."
                )
            return [at for at in found if at is not None]
        return self._match_by_order(table)

    def _match_by_order(self, table: Table) -> list[int]:
        positions = [feature["position"] for feature in self.features_]
        layouts = {len(positions): list(range(len(positions)))}
        if self.label_ is not None:
            label = self.columns_.index(self.label_)
            layouts[len(self.columns_) - 1] = [at - (at > label) for at in positions]
        layouts[len(self.columns_)] = positions
        ids = [at for at, name in enumerate(table.names) if _is_id(name, table.cells[at])]
        places = [at for at in range(len(table.names)) if at not in ids]
        if len(table.names) in layouts or len(places) not in layouts:
            places = list(range(len(table.names)))
        found = [places[at] for at in layouts.get(len(places), ())]
        longer = (
            layouts.get(len(places) + 1, found) if table.trailing and not table.named else found
        )
        if longer != found:
            why = "cannot tell if each row's last separator starts a cell. Remove it, or add a ?"
        elif clash := [table.names[at] for at in found if at in ids]:
            why = f"would take the id {clash[0]!r} for a feature. Remove it, or fit with a header"
        elif not found:
            why = f"takes {' or '.join(map(str, sorted(layouts)))}"
        else:
            return found
        raise ValueError(
            f"{table.source} has {len(table.names)} columns, but the model, which matches them by "
            f"position, {why}."
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the output's columns, such as "size" and "hue=red"."""
        given = super().get_feature_names_out(input_features)
        names = self.columns_ if input_features is None else given
        return np.array(
            [
                names[feature["position"]] + ("" if category is None else f"={category}")
                for feature in self.features_
                for category in feature.get("categories", [None])
            ],
            dtype=object,
        )

    def describe(self) -> list[str]:
        """What ``fit`` decided, as lines of text."""
        self._check_fitted()
        groups: dict[str, list[str]] = {}
        for feature in self.features_:
            kind = {"number": "Numbers", "date": "Dates", "category": "Categories"}[feature["kind"]]
            unit = f" in {feature['unit']}" if feature.get("unit") else ""
            groups.setdefault(kind + unit, []).append(feature["name"])
        lines = [
            f"{kind}: {listed(names, 3 if len(names) > 12 and kind == 'Numbers' else 12)}"
            for kind, names in groups.items()
        ]
        left_out = {name: why for name, why in self.left_out_.items() if name != self.label_}
        filled = {feature["name"]: feature["missing"] for feature in self.features_}
        return [
            *lines,
            f"Left out: {_reasons(left_out) or 'no columns'}",
            f"Missing cells filled in the training rows: {tally(filled)}",
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def tally(counts: dict[str, int]) -> str:
    """Counts by column, for a report: "3 (2 in 'a', 1 in 'b')"."""
    parts = [f"{count:,} in {name!r}" for name, count in counts.items() if count]
    shown = ", ".join(parts[:8] + ["..."] * (len(parts) > 8))
    return f"{sum(counts.values()):,} ({shown})" if parts else "none"


def _reasons(left_out: dict[str, str]) -> str:
    return ", ".join(f"{name!r} ({why})" for name, why in left_out.items())


def _is_id(name: str, cells: Array) -> bool:
    """`is_id`, but a "NO" or an "Index" with fractions is a measurement."""
    if fold(name) in ("no", "index"):
        return not re.search(r"\d[.,]\d*[1-9]", " ".join(map(str, cells[:1000])))
    return is_id(name)


def _learn(column: Column, forced: bool) -> dict[str, Any] | str:
    """What to remember of a column, or the reason to leave it out."""
    kind, unit = column.kind()
    declared = forced or column.table.names[column.at] in column.table.categorical
    if kind == "empty":
        return "empty"
    if kind == "text" or declared:
        # Spellings merge, but never ten to one; this spares reading a million names.
        if not forced and len(column.distinct[0]) > 10 * MAX_CATEGORIES:
            return "free text"
        counts = column.categories()
        if not declared and _is_free_text(counts):
            return "free text"
        if not forced and len(counts) > MAX_CATEGORIES:
            return f"over {MAX_CATEGORIES:,} categories"
        categories = sorted(counts)
        return {
            "kind": "category",
            "categories": categories,
            "fill": max(categories, key=counts.__getitem__),
            "missing": len(column.cells) - counts.total(),
        }
    values, day_first = column.dates() if kind == "date" else (column.numbers(unit), None)
    known = values[~np.isnan(values)]
    middle = [(len(known) - 1) // 2, len(known) // 2]
    low, high = map(float, np.sort(known, kind="stable" if known.itemsize < 3 else None)[middle])
    return {
        "kind": kind,
        **({"day_first": day_first} if kind == "date" else {"unit": unit}),
        **({"decimal": column.decimal} if kind == "number" and column.decimal else {}),
        "fill": low / 2 + high / 2,  # The median, without overflow.
        "missing": len(values) - len(known),
    }


def _is_free_text(counts: Counter[str]) -> bool:
    """Whether values repeat too seldom to be categories. A few rows cannot show that."""
    if len(counts) == counts.total():
        return len(counts) > 5 or any(key.count(" ") > 3 for key in counts)
    return len(counts) > max(20, counts.total() / 2)


def _one_hot(column: Column, feature: dict[str, Any], out: Array) -> tuple[int, int]:
    """Set the ones in ``out``, and count the missing and the unseen cells."""
    place = {key: at for at, key in enumerate(feature["categories"])}
    codes = column.distinct[1]
    slots = np.array([place.get(key or feature["fill"], -1) for key in column.keys], int)[codes]
    seen = np.flatnonzero(slots >= 0)
    out[seen, slots[seen]] = 1.0
    missing = np.array([not key for key in column.keys], bool)[codes]
    return int(missing.sum()), len(codes) - len(seen)
