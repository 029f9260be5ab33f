"""Read delimited text, a block of lines at a time.

Arrow splits a large block and converts its numbers. Where it finds anything irregular, and for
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

from .._core import thread_count
from ..encoding import cells
from ..encoding.table import Table
from ._arrow import arrow_cells
from ._layout import Row, find_conventions, find_layout
from ._options import Options, optional

MAX_ROW_CHARACTERS = 16_000_000

_BLOCK = 2_000_000  # Characters in a block: more takes more memory, fewer takes more steps.
_BLOCKS_AHEAD = 4  # The most that are split at once, each on a thread of its own.
_HEAD = 100_000  # Characters that decide the layout: more is surer and slower.
_ARROW_ROWS = 2000  # With fewer rows, importing Arrow takes longer than splitting them.
# A guess among every code page turns "Größe" into nonsense, so the others must be named.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_TOTALS = frozenset({"total", "totals", "grand total", "subtotal", "sum", "average", "mean"})


def read_delimited(path: Path, options: Options) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    with path.open("rb") as raw:
        stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        size = path.stat().st_size
        try:
            encoding = options.encoding or _guess_encoding(stream, path)
            stream.seek(0)
            blocks = _blocks(io.TextIOWrapper(stream, encoding), path)
            splitter, first = _begin(next(blocks, (1, ""))[1], path, options, encoding)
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
            f"{path} is not text in Unicode or Windows-1252, nor another known format. "
            "If it is text, name its encoding with --encoding, such as cp1251 or gbk."
        )
    return min((guess.encoding for guess in guesses), key=_ENCODINGS.index)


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


def _guess_separator(text: str) -> str:
    # Separators inside quotes would mislead the sniffer, and quotes make it very slow.
    whole_lines = text[: text.find("\n", _HEAD) + 1 or None]
    lines = list(filter(str.strip, re.sub(r"\"[^\"]*\"|[\"']", "x", whole_lines).split("\n")))[:200]
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;|,")  # Where both are regular, the comma is a decimal mark.
    with contextlib.suppress(csv.Error):
        return sniffer.sniff("\n".join(lines), "\t;|,").delimiter
    # It gives up on a short table under a title, and on a ragged one, whose bad line we can name.
    counts = {sep: sum(sep in line.strip(" ") for line in lines) for sep in "\t;|, "}
    return next((sep for sep, count in counts.items() if 2 * count > len(lines)), ",")


def _records(text: str, first_line: int, sep: str, source: str) -> Iterator[tuple[int, int, Row]]:
    """Each row but for empty lines, after its first line's number and the next row's."""
    if '" ' in text and sep != " ":  # Strict quoting forbids a space after the closing quote.
        text = re.sub(rf'" +(?=[{re.escape(sep)}\n]|$)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for row in reader:
            start, line = line, first_line + reader.line_num
            if row:
                yield start, line, row
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line}: a value opens with a quote but does not end with one "
            f'({error}). Inside quotes, write a quote as "".'
        ) from None


def _begin(
    text: str, path: Path, options: Options, encoding: str
) -> tuple[_Splitter, tuple[int, str]]:
    """Work out the layout from the first block, and cut that block down to its data."""
    source = str(path)
    sep = options.sep or _guess_separator(text)
    head, size = [], 0
    for record in _records(text, 1, sep, source):
        if not any(map(str.strip, record[2])):
            continue
        head.append(record)
        size += sum(map(len, record[2])) + len(record[2])
        if size > _HEAD and len(head) >= 10:
            break
    if not head:
        raise ValueError(f"{path} is empty.")
    layout = find_layout([row for *_, row in head], options, source)
    data = head[layout.title_rows + layout.named :]
    width = len(layout.names)
    columns = [[row[at] for *_, row in data if at < len(row)] for at in range(width)]
    decimal, day_first = find_conventions(columns)

    form = f"Text with {_SEPARATORS.get(sep, repr(sep))} between cells"
    form += ", under a header" if layout.named else ", with no header"
    form += ", with decimal commas" if (options.decimal or decimal) == "," else ""
    notes = [form + ("" if encoding.startswith("utf") else f", in the {encoding} encoding")]
    if trailing := max(min((len(row) for *_, row in data), default=0) - width, 0):
        notes.append("Each row ends with a separator, which is taken to start no column")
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
        sep=sep,
        trailing=trailing,
        notes=tuple(notes),
    )
    verbatim = template.positions(options.verbatim)
    numeric = {
        at
        for at, (name, column) in enumerate(zip(layout.names, columns, strict=True))
        if at not in verbatim and not cells.is_id(name) and _is_plain(column, template)
    }
    above = head[: layout.title_rows + layout.named]
    start = above[-1][1] if above else 1
    rest = text.split("\n", start - 1)
    below = rest[-1] if len(rest) == start else ""
    return _Splitter(template, sep, numeric), (start, below)


def _is_plain(column: list[str], table: Table) -> bool:
    """Whether a column is bare numbers, unlike codes such as 007, or a 1.500 that may be 1500."""
    doubtful = r"|[-+]?[1-9]\d{0,2}\.\d{3}" * (table.decimal is None and table.sep != ",")
    code = re.search(rf"(?m)^ *(0\d+|-?\d{{16,}}{doubtful}) *$", "\n".join(column))
    return not code and cells.plain_numbers(column, table.decimal) is not None


@dataclasses.dataclass
class _Splitter:
    """Turns blocks of text into tables like ``template``, converting the ``numeric`` columns."""

    template: Table
    sep: str
    numeric: set[int]

    def split(self, line: int, text: str) -> Table:
        fields = self._with_arrow(line, text) or self._with_csv(line, text)
        return dataclasses.replace(self.template, **fields)

    def _with_csv(self, line: int, text: str) -> dict[str, Any]:
        source, width = self.template.source, len(self.template.names)
        lines, flat, blank, joined = [], [], 0, 0
        for start, end, row in _records(text, line, self.sep, source):
            joined += end - start - 1
            if not any(map(str.strip, row)):
                blank += 1
                continue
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
            plain = (
                cells.plain_numbers(column, self.template.decimal) if at in self.numeric else None
            )
            columns.append(np.array(column, object) if plain is None else plain)
        places = np.array(lines, np.int64)
        return {"cells": columns, "places": places, "blank_rows": blank, "joined_lines": joined}

    def _with_arrow(self, line: int, text: str) -> dict[str, Any] | None:
        data = text.encode(errors="replace").rstrip(b"\n")
        count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) + 1
        if (count < _ARROW_ROWS and len(data) < _BLOCK // 2) or not self._is_regular(text):
            return None
        arrow, arrow_csv = optional("pyarrow"), optional("pyarrow.csv")
        width = len(self.template.names)
        types = {
            str(at): "double" if at in self.numeric else "string"
            for at in range(width + self.template.trailing)
        }
        try:
            found = arrow_csv.read_csv(
                arrow.BufferReader(data),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=list(types)
                ),
                arrow_csv.ParseOptions(delimiter=self.sep),
                arrow_csv.ConvertOptions(
                    column_types=types,
                    null_values=list(cells.AS_NAN),
                    decimal_point=self.template.decimal or ".",
                ),
            )
        except ValueError:
            return None
        lines = np.arange(line, line + count)
        if len(found) != count:
            lines = lines[[bool(row) for row in data.split(b"\n")]]
        if len(found) != len(lines) or not len(found):  # A cell spans lines.
            return None
        columns = [arrow_cells(column.combine_chunks()) for column in found.columns]
        if any(map(any, columns[width:])):
            return None
        columns, blank = columns[:width], np.arange(len(lines))
        for column in sorted(columns, key=lambda column: column.dtype == object):
            some = column[blank]
            empty = [not c.strip() for c in some] if some.dtype == object else np.isnan(some)
            blank = blank[np.asarray(empty, bool)]
        # A row of NaN may be bare separators, which is no row, or marks for missing values.
        return None if len(blank) else {"cells": columns, "places": lines}

    def _is_regular(self, text: str) -> bool:
        """False where Arrow would see an empty cell between spaces, or misread a quote."""
        if self.sep == " " and ("  " in text or "\n " in text or text.startswith(" ")):
            return False
        spaced = ' "' in text and re.search(f'(?m)(^|{re.escape(self.sep)}) +"', text)
        return not spaced and text.count('"') % 2 == 0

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
