"""Read delimited text, a block of lines at a time.

DuckDB splits a large block and converts its numbers. Where it finds anything irregular, and for
small blocks, the csv module splits the block, since it can name the line. Both give the same table.
"""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import gzip
import io
import itertools
import re
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._arrays import Array
from .._core import thread_count
from ..encoding import cells
from ..encoding.table import Table
from ._duck import Duck, connect, literal, optional
from ._layout import Row, find_conventions, find_layout
from ._options import Options

MAX_ROW_CHARACTERS = 16_000_000

_BLOCK = 4_000_000  # Characters in a block: more takes more memory, fewer takes more queries.
_BLOCKS_AHEAD = 4  # The most that are split at once, each on a thread of its own.
_HEAD = 100_000  # Characters that decide the layout: more is surer and slower.
_DUCKDB_ROWS = 1000  # With fewer rows, planning a query takes longer than splitting them.
# Guessing among every code page turns "Größe" into nonsense. Earlier ones win ties.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_ENCODINGS += ["cp1252", "cp1251", "cp1250", "cp932", "gb18030", "cp949"]
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_TOTALS = frozenset({"total", "totals", "grand total", "subtotal", "sum", "average", "mean"})


def read_delimited(path: Path, options: Options) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    with path.open("rb") as raw, connect(options.n_jobs) as duck:
        stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        size = path.stat().st_size
        try:
            encoding = options.encoding or _guess_encoding(stream, path)
            stream.seek(0)
            blocks = _blocks(io.TextIOWrapper(stream, encoding), path)
            splitter, first = _begin(next(blocks, (1, ""))[1], path, options, duck, encoding)
            threads = min(thread_count(options.n_jobs), _BLOCKS_AHEAD)
            with ThreadPoolExecutor(threads) as pool:
                ahead: deque[Future[Table]] = deque()
                for block in itertools.chain([first], blocks):
                    ahead.append(pool.submit(splitter.split, *block))
                    if len(ahead) > threads:
                        yield ahead.popleft().result()
                        options.progress(raw.tell() / size)
                splitter.refuse_totals(*block)
                while ahead:
                    yield ahead.popleft().result()
        except UnicodeError as error:
            raise ValueError(f"{path}: {error}. Name the encoding with --encoding.") from None
        except LookupError as error:
            if type(error) is not LookupError:
                raise
            raise ValueError(f"{options.encoding!r} is not a text encoding.") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path} is a damaged gzip file: {error}.") from None


def _guess_encoding(stream: IO[bytes], path: Path) -> str:
    # ASCII reads the same in every encoding, so the sample is the first piece that is not.
    pieces = iter(lambda: stream.read(1 << 20), b"")
    sample = next((piece for piece in pieces if not piece.isascii() or b"\0" in piece), b"")
    for more in itertools.islice(iter(lambda: stream.read(4), b""), 1 << 16):
        sample += more
        if more.isascii():  # The sample must not end inside a character.
            break
    guesses = optional("charset_normalizer").from_bytes(sample, cp_isolation=_ENCODINGS)
    if not guesses:
        raise ValueError(
            f"{path} is not text in a known encoding, Parquet, .npy, .npz, an image or a zip file. "
            "If it is text, name its encoding with --encoding."
        )
    ranks = (
        (not name.startswith("utf"), guess.chaos, _ENCODINGS.index(name))
        for guess in guesses
        for name in guess.could_be_from_charset
    )
    return _ENCODINGS[min(ranks)[2]]


def _blocks(text: IO[str], path: Path) -> Iterator[tuple[int, str]]:
    """Pieces of text that end where a row ends, each with the number of its first line."""
    line = 1
    while block := text.read(_BLOCK):
        lines, size = [block], 0
        quotes = block.count('"') if '"' in block else 0
        while more := text.readline(MAX_ROW_CHARACTERS):
            lines.append(more)
            if len(more) == MAX_ROW_CHARACTERS:
                at = line + "".join(lines).count("\n")
                raise ValueError(
                    f"{path}, line {at}: a row may have at most {MAX_ROW_CHARACTERS:,} characters."
                )
            quotes, size = quotes + more.count('"'), size + len(more)
            # An odd count that lasts comes from a quote that opens nothing, as in 5" disk.
            if quotes % 2 == 0 or size > _BLOCK // 4:
                break
        block = "".join(lines)
        yield line, block.removeprefix("\ufeff") if line == 1 else block
        line += block.count("\n")


def _guess_separator(text: str, duck: Duck) -> str:
    # The sniffer takes decimal commas for separators, and is misled by titles and by quotes.
    whole_lines = text[: text.find("\n", _HEAD) + 1 or None]
    lines = [line for line in re.sub(r'"[^"]*"|"', "x", whole_lines).split("\n") if line.strip()]
    lines = lines[min(len(lines) // 2, max(len(lines) - 3, 0)) :][-50:]
    sample = "\n".join(lines) + "\n"
    if sum(";" in line or "\t" in line or "|" in line for line in lines) > 0.8 * len(lines):
        sample = re.sub(r"(?<=\d),(?=\d)", ".", sample)
    with duck.scratch() as (path, name):
        path.write_bytes(sample.encode(errors="replace"))
        for leniency in ("ignore_errors", "null_padding"):
            with contextlib.suppress(duck.Error):
                [(separator, width)] = duck.rows(
                    f"select Delimiter, len(Columns) from sniff_csv({name}, all_varchar = true, "
                    f"quote = '', escape = '', comment = '', header = false, {leniency} = true, "
                    f"max_line_size = {4 * MAX_ROW_CHARACTERS})"
                )
                if width > 1:
                    return separator
    return " " if any(len(line.split()) > 1 for line in lines) else ","


def _records(text: str, first_line: int, sep: str, source: str) -> Iterator[tuple[int, int, Row]]:
    """Each row that is not blank, after its first line's number and the next row's."""
    if '" ' in text and sep != " ":  # Strict quoting forbids a space after the closing quote.
        text = re.sub(rf'" +(?=[{re.escape(sep)}\n]|$)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for row in reader:
            start, line = line, first_line + reader.line_num
            if any(map(str.strip, row)):
                yield start, line, row
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line}: a value opens with a quote but does not end with one "
            f'({error}). Inside quotes, write a quote as "".'
        ) from None


def _begin(
    text: str, path: Path, options: Options, duck: Duck, encoding: str
) -> tuple[_Splitter, tuple[int, str]]:
    """Work out the layout from the first block, and cut that block down to its data."""
    source = str(path)
    sep = options.sep or _guess_separator(text, duck)
    head, size = [], 0
    for record in _records(text, 1, sep, source):
        head.append(record)
        size += sum(map(len, record[2])) + len(record[2])
        if size > _HEAD and len(head) >= 10:
            break
    if not head:
        raise ValueError(f"{path} is empty.")
    layout = find_layout([row for *_, row in head], options.header, options.like, source)
    data = head[layout.title_rows + layout.named :]
    width = len(layout.names)
    columns = [[row[at] for *_, row in data if at < len(row)] for at in range(width)]
    decimal, day_first = find_conventions(columns)

    form = f"Text with {_SEPARATORS.get(sep, repr(sep))} between cells"
    form += ", under a header" if layout.named else ", with no header"
    form += ", with decimal commas" if (options.decimal or decimal) == "," else ""
    notes = [form + ("" if encoding.startswith("utf") else f", in the {encoding} encoding")]
    if layout.title_rows:
        title = sep.join(head[0][2]).strip(sep)[:60]
        notes.append(f"Rows skipped above the table: {layout.title_rows}, from {title!r}")
    template = Table(
        layout.names,
        [],
        np.empty(0, np.int64),
        named=layout.named,
        source=source,
        unit="line",
        decimal=options.decimal or decimal,
        day_first=day_first if options.day_first is None else options.day_first,
        notes=tuple(notes),
    )
    verbatim = template.positions(options.verbatim)
    numeric = {
        at
        for at, (name, column) in enumerate(zip(layout.names, columns, strict=True))
        if at not in verbatim and not cells.is_id(name) and _is_plain(column, template.decimal)
    }
    start = data[0][0] if data else head[-1][1]
    rest = text.split("\n", start - 1)
    return _Splitter(template, sep, numeric, duck), (start, rest[-1] if len(rest) == start else "")


def _is_plain(column: list[str], decimal: str | None) -> bool:
    """Whether a column is bare numbers that float64 keeps whole, unlike codes such as 007."""
    code = re.search(r"(?m)^ *(0\d+|-?\d{16,}) *$", "\n".join(column))
    return not code and cells.plain_numbers(column, decimal) is not None


@dataclasses.dataclass
class _Splitter:
    """Turns blocks of text into tables like ``template``, converting the ``numeric`` columns."""

    template: Table
    sep: str
    numeric: set[int]
    duck: Duck

    def split(self, line: int, text: str) -> Table:
        columns, lines = self._with_duckdb(line, text) or self._with_csv(line, text)
        return dataclasses.replace(self.template, cells=columns, places=lines)

    def _with_csv(self, line: int, text: str) -> tuple[list[Array], Array]:
        source, width = self.template.source, len(self.template.names)
        lines, flat = [], []
        for start, _, row in _records(text, line, self.sep, source):
            if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
                raise ValueError(
                    f"{source}, line {start}: each row must have {width} cells, but this one has "
                    f"{len(row)}: {self.sep.join(row)[:60]!r}."
                )
            lines.append(start)
            flat += row[:width]
        columns = []
        for at in range(width):
            column = flat[at::width]
            plain = cells.plain_numbers(column, self.template.decimal) if at in self.numeric else None
            columns.append(np.array(column, object) if plain is None else plain)
        return columns, np.array(lines, np.int64)

    def _with_duckdb(self, line: int, text: str) -> tuple[list[Array], Array] | None:
        data = text.encode(errors="replace").rstrip(b"\n")
        count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) + 1
        # DuckDB takes a quote after several spaces for text, and two spaces for an empty cell.
        if count < _DUCKDB_ROWS or (b'"' in data and b'  "' in data):
            return None
        if self.sep == " " and (b"  " in data or b"\n " in data or data.startswith(b" ")):
            return None
        with self.duck.scratch() as (path, name):
            path.write_bytes(data)
            try:
                columns = self.duck.columns(self._query(name, underscores=b"_" in data))
            except self.duck.Error:
                return None
        lines = np.arange(line, line + count)
        if len(columns[0]) != count:
            lines = lines[[bool(row) for row in data.split(b"\n")]]
        if len(columns[0]) != len(lines):  # A cell spans lines.
            return None
        blank = np.arange(len(lines))
        for column in sorted(columns, key=lambda column: column.dtype == object):
            some = column[blank]
            empty = [not c.strip() for c in some] if some.dtype == object else np.isnan(some)
            blank = blank[np.asarray(empty, bool)]
        # A row of NaN may be bare separators, which is no row, or marks for missing values.
        return None if len(blank) else (columns, lines)

    def _query(self, file: str, underscores: bool) -> str:
        names = [f"c{at}" for at in range(len(self.template.names))]
        marks = ", ".join(map(literal, sorted(cells.MISSING)))
        digits = "translate({0}, ',.', '.x')" if self.template.decimal == "," else "{0}"
        if underscores:  # DuckDB would read 1_5 as 15.
            digits = f"case when not contains({{0}}, '_') then {digits} end"
        number = (
            f"coalesce(try_cast({digits} as double), case when {{0}} is null "
            f"or lower(trim({{0}})) in ({marks}) then 'nan'::double else error('text') end) as {{0}}"
        )
        chosen = (number.format(n) if at in self.numeric else n for at, n in enumerate(names))
        return (
            f"select {', '.join(chosen)} from read_csv({file}, auto_detect = false, "
            f"header = false, delim = {literal(self.sep)}, quote = '\"', escape = '\"', "
            "new_line = '\\n', strict_mode = true, hive_partitioning = false, parallel = false, "
            f"columns = {dict.fromkeys(names, 'varchar')})"
        )

    def refuse_totals(self, line: int, text: str) -> None:
        """Stop at a last row of sums, which would otherwise pass for data."""
        above, _, last = text.rstrip(f" \t\n{self.sep}").rpartition("\n")
        first = last.lstrip(f' "{self.sep}').split(self.sep)[0].strip(' ":')
        if above and first.casefold() in _TOTALS and above.count(first) < 2:
            at = line + above.count("\n") + 1
            raise ValueError(
                f"{self.template.source}, line {at}: the last row starts with {first!r}, "
                "so it seems to sum up the others. Delete it."
            )
