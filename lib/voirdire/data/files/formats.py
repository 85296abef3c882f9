"""A table from a file in any format, a DataFrame or a list of dicts."""

import csv
import gzip
import io
import json
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from voirdire.data.files.chat import is_chat
from voirdire.data.files.table import (
    HEADER_SEARCH_ROWS,
    JSON,
    LIMITS,
    Cell,
    Reading,
    Record,
    Table,
    check_limit,
    distinct,
    find_header,
    grid_table,
    listed,
    row_number,
    shown,
    to_cell,
)
from voirdire.data.files.xlsx import read_xlsx
from voirdire.errors import InputError, first_line

_FORMATS = "Save the rows as CSV, TSV, JSON, JSON Lines, Parquet or xlsx."
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    rb"%PDF-|\{\\rtf": "a document",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": "HTML or XML",
    rb"version https://git-lfs": "a Git LFS pointer (git lfs pull fetches the data)",
}
# Bytes that Western text in Windows-1252 does not have.
_NOT_WESTERN = re.compile(
    rb"[\xc2-\xc5\xce-\xd1][\x80-\xbf]|[\xe2-\xe8\xef][\x80-\xbf]{2}|\xf0[\x80-\xbf]{3}"  # UTF-8
    rb"|([\x80-\xff])(?!\1)[\x80-\xff]{4}"  # a whole word of another alphabet
    rb"|[a-z]{2}[\xb3\xb9][a-z]"  # a superscript inside a word, as from Polish
    rb"|[a-z]\xfe[klmt]"  # þ where Icelandic never has it, as from Turkish
)
_DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "vertical bars"}
_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")


def is_frame(source: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has a DataFrame has imported it
    return pandas is not None and isinstance(source, pandas.DataFrame)


def read_table(source: Any, reading: Reading) -> Table:
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source), reading)
    if is_frame(source):
        source = _frame_records(source)
    elif not isinstance(source, Iterable) or isinstance(source, Mapping | bytes):
        kind = type(source).__name__
        raise InputError(f"Got a {kind}. Give a path, a DataFrame or a list of dicts.")
    return Table([to_cell(record) for record in source], row_number, reading)


def _read_file(path: Path, reading: Reading) -> Table:
    """The content decides the format, since files are often misnamed."""
    data = read_bytes(path, reading)
    if data.startswith(b"PK\x03\x04"):
        with _refusing_damage("workbook or archive"):
            return _read_zip(data, reading)
    if data.startswith(b"PAR1"):
        with _refusing_damage("Parquet file"):
            return read_table(_parquet_records(data), reading)
    text = decode(data, reading)
    del data  # a large file need not be in memory twice
    if (fence := re.match(r"```\w*(?=\r?\n)", text)) and text.rstrip().endswith("\n```"):
        # What is left starts with the fence's line break, so that line numbers stay right.
        text = text.rstrip()[fence.end() : -len("```")]
        reading.notes.append("Left out the code fence round the text.")
    named_json = re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", path.name.lower())
    is_json = named_json or re.match(r'\s*(?:\{\s*"|\[\s*[{\[])', text)
    return _read_json(text, reading) if is_json else _read_delimited(text, reading)


@contextmanager
def _refusing_damage(kind: str) -> Iterator[None]:
    """A damaged file can fail anywhere in the library that reads it, in any way."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The {kind} is damaged or cut off ({first_line(error)}). Copy or save it again."
        ) from None


def read_bytes(path: Path, reading: Reading) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    try:
        with path.expanduser().open("rb") as file:
            data = _within_limit(file)
    except IsADirectoryError:
        raise InputError("This is a folder. Name one file in it.") from None
    except OSError as error:
        raise InputError(f"It cannot be opened ({first_line(error)}). Check the path.") from None
    if data.startswith(b"\x1f\x8b"):
        with _refusing_damage("gzip file"):
            data = _within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)))
        reading.notes.append("Unpacked it with gzip.")
    for start, kind in _NOT_READ.items():
        if re.match(start, data):
            raise InputError(f"It is {kind}, which voirdire does not read. {_FORMATS}")
    return data


def _within_limit(file: io.BufferedIOBase) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(1 << 20):  # a pipe or a packed file does not tell its size
        check_limit(content.tell() + len(chunk), "bytes")
        content.write(chunk)
    return content.getvalue()


def decode(data: bytes, reading: Reading) -> str:
    """The text, in the encoding that the user names or that the file's start shows, else UTF-8.

    The one fallback, to Windows-1252 with a warning, keeps the files of the first release working.
    """
    encoding = reading.encoding or _unicode_form(data)
    try:
        text = data.decode(encoding or "UTF-8")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as cp1250.") from None
    except UnicodeError as error:
        text = data.decode("cp1252", "replace")
        if encoding or "\ufffd" in text or "\0" in text or _NOT_WESTERN.search(data):
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"Line {line} is not {encoding or 'UTF-8'} text. If it is a text file, name its "
                "encoding with --encoding (such as cp1250, cp1251 or cp932), or save it as UTF-8."
            ) from None
        examples = " ".join(sorted({sign for sign in text if not sign.isascii()})[:12])
        reading.notes.append(
            f"It is not UTF-8, so it was read as Windows-1252, which gives {examples}. If those "
            "characters are wrong, name the encoding with --encoding; cp1252 confirms this one."
        )
        warnings.warn(f"A file of rows: {reading.notes[-1]}", UnicodeWarning, stacklevel=1)
    if encoding not in (None, "UTF-8"):
        reading.notes.append(f"Read the text as {encoding}.")
    if "\0" in text:
        raise InputError(f"It has a zero byte, so it is not a text file. {_FORMATS}")
    return text.lstrip("\ufeff").removesuffix("\x1a")


def _unicode_form(data: bytes) -> str | None:
    """The encoding that a byte-order mark states, or the zero bytes of UTF-16 without one."""
    if (marked := json.detect_encoding(data)) != "utf-8":
        return marked.upper().removesuffix("-SIG")
    even, odd = data[0:400:2].count(0), data[1:400:2].count(0)
    if max(even, odd) > 3 * min(even, odd) + 3:
        return "UTF-16-LE" if odd > even else "UTF-16-BE"
    return None


def _read_zip(data: bytes, reading: Reading) -> Table:
    """A workbook, or a log of Inspect's: a JSON file for each sample, packed with zstd."""
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    archive = zipfile.ZipFile(io.BytesIO(data))
    check_limit(sum(member.file_size for member in archive.infolist()), "bytes")
    if any(re.fullmatch(r"xl/workbook\w*\.xml", name) for name in archive.namelist()):
        return grid_table(read_xlsx(data, archive.read, reading), row_number, reading, ragged=True)
    samples = {name for name in archive.namelist() if re.fullmatch(r"samples/.*\.json", name)}
    if not samples:
        raise InputError(f"It is a zip archive, but no workbook or Inspect log. {_FORMATS}")
    names = sorted(samples, key=lambda name: (len(name), name))
    records = [JSON.decode(archive.read(name).decode()) for name in names]
    return Table(records, names.__getitem__, reading)


def _parquet_records(data: bytes) -> Iterator[dict[str, object]]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
    distinct([(name, None) for name in file.schema_arrow.names])
    check_limit(file.metadata.num_rows * file.metadata.num_columns, "cells")
    size = 0
    for batch in file.iter_batches(128, use_threads=False):
        # A repeated value is stored once, so the file's size can be far below the real one.
        for column in batch.columns:
            size += (column.dictionary_decode() if hasattr(column, "indices") else column).nbytes
        check_limit(size, "bytes")
        yield from batch.to_pylist()


def _frame_records(frame: Any) -> Iterator[dict[str, object]]:
    # An unnamed index of integers is pandas' count, or what filtering left of it.
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        shadowed = any(name in frame.columns for name in frame.index.names)
        frame = frame.reset_index(drop=shadowed, allow_duplicates=True)
    columns = [
        ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    for row in frame.itertuples(index=False, name=None):
        yield distinct(list(zip(columns, row, strict=True)))


def _read_delimited(text: str, reading: Reading) -> Table:
    # The limit belongs to the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), LIMITS["bytes"]))
    declared = _SEP_LINE.match(text)
    text = text[declared.end() :] if declared else text
    delimiter, spaced = _find_dialect(text, [declared[1]] if declared else _DELIMITERS, reading)
    reading.notes.append(
        f"Split the cells at {_DELIMITERS.get(delimiter, repr(delimiter))}"
        f"{', without the spaces after them' if spaced else ''}."
    )
    check_limit(text.count(delimiter) + max(text.count("\n"), text.count("\r")), "cells")
    # A file with Windows or old Mac line ends has them inside its cells too.
    newline = None if re.match(r"[^\r\n]*\r", text) else ""
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline=newline).readlines()
    grid: list[list[str]] = []
    starts = [0]

    def place(index: int) -> str:
        row, line = index + 1, starts[index] + 1 + bool(declared)
        return f"row {row}" if row == line else f"row {row} (line {line})"

    def widths(start: int, stop: int) -> set[int]:
        return {line.count(delimiter) + 1 for line in lines[start:stop] if line.strip()}

    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    try:
        for row in reader:
            grid.append(row)
            starts.append(reader.line_num)
    except csv.Error:
        if delimiter != "\t" or len(widths(0, len(lines))) != 1:
            raise InputError(
                f"In {place(len(grid))}: A quoted cell is not closed where it ends. Close it, "
                'and write a quotation mark inside quotes as "".'
            ) from None
        # Many programs write TSV with no quoting at all.
        grid = [line.rstrip("\r\n").split(delimiter) for line in lines]
        starts = list(range(len(lines) + 1))
        reading.notes.append("Read quotation marks as plain text, since they do not enclose cells.")
    # Two stray quotation marks can make one valid cell out of several rows.
    spanning = (i for i, row in enumerate(grid) if starts[i + 1] - starts[i] > 1 and len(row) > 1)
    suspects = [i for i in spanning if widths(starts[i], starts[i + 1]) == {len(grid[i])}]
    warning = "A quoted cell spans lines that each look like a row; check its quotation marks"
    reading.note_at(warning, suspects, place)
    return grid_table(grid, place, reading)


def _find_dialect(text: str, delimiters: Iterable[str], reading: Reading) -> tuple[str, bool]:
    """The delimiter that gives the best header, and whether a space follows each one.

    Counting delimiters, as csv.Sniffer does, goes wrong on prose that is full of commas.
    """
    headers: dict[str, list[str]] = {}
    for delimiter in delimiters:
        sample = io.StringIO(text[:100_000], newline="")
        grid = list(islice(csv.reader(sample, delimiter=delimiter), HEADER_SEARCH_ROWS)) or [[]]
        headers[delimiter] = grid[find_header(grid, reading)[0]]
    best = max(headers, key=lambda mark: (reading.count(headers[mark]), len(headers[mark])))
    later = [cell for cell in headers[best][1:] if cell]
    return best, bool(later) and all(cell.startswith(" ") for cell in later)


def _read_json(text: str, reading: Reading) -> Table:
    """JSON is JSON Lines with one value, which may hold the rows."""
    check_limit(text.count(","), "cells")
    values: list[Cell] = []
    lines: list[int] = []
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"In line {error.lineno}, character {error.colno}, of the value that starts on "
                f"line {line}: This is not valid JSON ({error.msg.removesuffix(' at')}). "
                "Look for a comment, a stray comma or a cut-off end, or export it again."
            ) from None
        except RecursionError:
            raise InputError(f"From line {line}: Its values are nested too deep.") from None
        except InputError as error:
            raise InputError(f"From line {line}: {error}") from None
        values.append(value)
        lines.append(line)
    top = values[0] if len(values) == 1 else None
    rows = _rows_inside(top, reading) if isinstance(top, dict) else top
    if not isinstance(rows, list):
        return Table(values, lambda index: f"line {lines[index]}", reading)
    grid = [row for row in rows if isinstance(row, list)]
    if all(map(is_chat, rows)):
        rows = [{"messages": chat} for chat in rows]
    elif len(grid) == len(rows):
        return grid_table(grid, row_number, reading)
    return Table(rows, lambda index: f"record {index + 1}", reading)


def _rows_inside(top: Record, reading: Reading) -> list[Cell] | None:
    """The rows in a wrapper or one of pandas' layouts, or None if the object is itself a row."""
    header, data = top.get("columns"), top.get("data")
    if isinstance(header, list) and isinstance(data, list) and data and isinstance(data[0], list):
        return [header, *data]
    known = reading.count(top)
    found = {path: (rows, reading.count(first)) for path, rows, first in _object_lists(top)}
    best = max((count for _, count in found.values()), default=-1)
    if best >= min(known, 2):  # a list's objects look at least as much like rows as the wrapper
        paths = [path for path, (_, count) in found.items() if count >= min(best, 2)]
        if len(paths) > 1:
            raise InputError(
                f"It holds several lists that could be the rows: {listed(paths)}. "
                "Save the one you mean as a file of its own."
            )
        reading.notes.append(f"Read the rows under {shown(paths[0])}.")
        return found[paths[0]][0]
    rows = {name: value for name, value in top.items() if isinstance(value, dict)}
    lists = {name: value for name, value in top.items() if isinstance(value, list)}
    if top and len(lists) == len(top) and not any(map(is_chat, lists.values())):
        if len({len(cells) for cells in lists.values()}) > 1:
            raise InputError(f"Its columns {listed(list(lists))} differ in length.")
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if not top or len(rows) < len(top):
        return None
    if reading.count(next(iter(rows.values()))) <= known:  # the keys are columns, not rows
        columns, rows = rows, {}
        for column, cells in columns.items():
            for name, cell in cells.items():
                rows.setdefault(name, {})[column] = cell
        if reading.count(rows):
            return None
    is_count = list(rows) == [str(number) for number in range(len(rows))]  # pandas' count is no id
    return [row if is_count else {"index": name, **row} for name, row in rows.items()]


def _object_lists(top: Record, depth: int = 1) -> Iterator[tuple[str, list[Cell], Record]]:
    for name, value in top.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and not is_chat(value):
            yield name, value, value[0]
        elif isinstance(value, dict) and depth < 3:
            for path, rows, first in _object_lists(value, depth + 1):
                yield f"{name}.{path}", rows, first
