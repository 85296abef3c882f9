"""A table from a file in any format, a DataFrame or a list of dicts."""

import csv
import gzip
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from voirdire.data.conversations import is_chat
from voirdire.data.files.cells import (
    JSON,
    LIMITS,
    Cell,
    Record,
    check_limit,
    distinct,
    follow,
    listed,
    shown,
    to_cell,
)
from voirdire.data.files.table import (
    HEADER_SEARCH_ROWS,
    Reading,
    Table,
    find_header,
    grid_table,
    key,
    row_number,
)
from voirdire.data.files.xlsx import read_xlsx
from voirdire.errors import InputError, first_line

_FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
_DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "vertical bars"}
_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
# A key that marks a file of Inspect's, promptfoo's or pandas', and where that file has its rows.
_ROWS_AT = {"eval": "samples", "evalId": "results.results", "schema": "data"}


def is_frame(source: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has a DataFrame has imported it
    return pandas is not None and isinstance(source, pandas.DataFrame)


def read_table(source: Any, reading: Reading) -> Table:
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source), reading)
    _refuse_rows_at(reading)
    if is_frame(source):
        source = _frame_records(source)
    elif not isinstance(source, Iterable) or isinstance(source, Mapping | bytes):
        kind = type(source).__name__
        raise InputError(f"Got a {kind}. Give a path, a DataFrame or a list of dicts.")
    return Table([to_cell(record) for record in source], row_number, reading)


def _refuse_rows_at(reading: Reading) -> None:
    if reading.rows_at:
        raise InputError("--rows-at picks a list in one JSON object, or a sheet. Leave it out.")


def _read_file(path: Path, reading: Reading) -> Table:
    """The content decides the format, since files are often misnamed."""
    data = read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        with _refusing_damage("workbook or archive"):
            return _read_zip(data, reading)
    if data.startswith(b"PAR1"):
        with _refusing_damage("Parquet file"):
            return read_table(_parquet_records(data), reading)
    text = decode(data, reading.encoding)
    del data  # a large file need not be in memory twice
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


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    try:
        with path.expanduser().open("rb") as file:
            data = _within_limit(file)
    except OSError as error:
        raise InputError(f"It cannot be opened ({error.strerror}). Name one file.") from None
    with _refusing_damage("gzip file"):
        return _within_limit(gzip.open(io.BytesIO(data))) if data[:2] == b"\x1f\x8b" else data


def _within_limit(file: io.BufferedIOBase) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(1 << 20):  # a pipe or a packed file does not tell its size
        check_limit(content.tell() + len(chunk), "bytes")
        content.write(chunk)
    return content.getvalue()


def decode(data: bytes, encoding: str | None) -> str:
    """Any other encoding must be named, because its bytes are other letters in other countries."""
    remedy = (
        "Name its encoding with --encoding, such as cp1252 (Western Europe), cp1250 or "
        f"utf-16-le. If it is not a text file, save the rows as {_FORMATS}."
    )
    try:
        text = data.decode(encoding or json.detect_encoding(data))
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as cp1250.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"Line {line} is not {encoding or 'UTF-8'} text. {remedy}") from None
    if "\0" in text:
        raise InputError(f"It has a zero byte, which no text has. {remedy}")
    return text.lstrip("\ufeff")


def _read_zip(data: bytes, reading: Reading) -> Table:
    """A workbook, or a log of Inspect's: a JSON file for each sample, packed with zstd."""
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    archive = zipfile.ZipFile(io.BytesIO(data))
    check_limit(sum(member.file_size for member in archive.infolist()), "bytes")
    if any(re.fullmatch(r"xl/workbook\w*\.xml", name) for name in archive.namelist()):
        return grid_table(read_xlsx(data, reading), row_number, reading, ragged=True)
    _refuse_rows_at(reading)
    samples = {n for n in archive.namelist() if re.fullmatch(r"samples/.*_epoch_\d+\.json", n)}
    if not samples:
        raise InputError(
            f"It is a zip archive, but no workbook or Inspect log with samples. Give {_FORMATS}."
        )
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
    _refuse_rows_at(reading)
    # The limit belongs to the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), LIMITS["bytes"]))
    declared = _SEP_LINE.match(text)
    text = text[declared.end() :] if declared else text
    delimiter, spaced = _find_dialect(text, [declared[1]] if declared else _DELIMITERS, reading)
    reading.notes.append(f"Cells are separated by {_DELIMITERS.get(delimiter, repr(delimiter))}.")
    check_limit(text.count(delimiter) + max(text.count("\n"), text.count("\r")), "cells")
    # A file with Windows or old Mac line ends has them inside its cells too.
    newline = None if re.match(r"[^\r\n]*\r", text) else ""
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline=newline).readlines()
    grid: list[list[str]] = []
    starts = [0]

    def place(index: int) -> str:
        row, line = index + 1, starts[index] + 1 + bool(declared)
        return f"row {row}" if row == line else f"row {row} (line {line})"

    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    try:
        for row in reader:
            grid.append(row)
            starts.append(reader.line_num)
    except csv.Error:
        if delimiter != "\t" or len({line.count("\t") for line in lines if line.strip()}) != 1:
            raise InputError(
                f"In {place(len(grid))}: A quoted cell is not closed where it ends. Close it, "
                'and write a quotation mark inside quotes as "".'
            ) from None
        # Many programs write TSV with no quoting at all.
        grid = [line.rstrip("\r\n").split("\t") for line in lines]
        return grid_table(grid, row_number, reading)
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
        except InputError as error:
            raise InputError(f"From line {line}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"The JSON that starts on line {line} cannot be read ({error}). "
                "Correct it, or export it again."
            ) from None
        values.append(value)
        lines.append(line)
    rows = values[0] if len(values) == 1 else None
    if isinstance(rows, dict):
        rows = _rows_inside(rows, reading)
    else:
        _refuse_rows_at(reading)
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
    found = dict(_object_lists(top))
    usual = next((path for mark, path in _ROWS_AT.items() if mark in top and path in found), None)
    if not (path := reading.rows_at or usual):
        # A list cannot be the rows if it lacks the columns that the user names.
        paths = [p for p, first in found.items() if reading.mapped <= set(map(key, first))]
        # Nor can it if its objects look less like rows than the object that holds it.
        if max(map(reading.count, found.values()), default=-1) < min(reading.count(top), 2):
            return _pandas_rows(top, reading)
        if len(paths := paths or list(found)) > 1:
            raise InputError(
                f"It holds several lists that could be the rows: {listed(paths)}.\n"
                "Choose one with --rows-at NAME."
            )
        path = paths[0]
    rows = top[path] if path in top else follow(top, path.split("."))
    if not isinstance(rows, list):
        raise InputError(
            f"It has no list at {shown(path)} for --rows-at. Its lists of objects are: "
            f"{listed(list(found)) or 'none'}."
        )
    reading.notes.append(f"Read the rows under {shown(path)}.")
    return rows


def _object_lists(top: Record, depth: int = 1) -> Iterator[tuple[str, Record]]:
    """The path of each list of objects, with the first of them."""
    for name, value in top.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and not is_chat(value):
            yield name, value[0]
        elif isinstance(value, dict) and depth < 3:
            yield from ((f"{name}.{p}", first) for p, first in _object_lists(value, depth + 1))


def _pandas_rows(top: Record, reading: Reading) -> list[Cell] | None:
    """A header beside its data, a list or an object for each column, or an object for each row."""
    match top:
        case {"columns": list(header), "data": [list(), *_] as data}:
            return [header, *data]
    lists = {name: value for name, value in top.items() if isinstance(value, list)}
    if top and len(lists) == len(top) and not any(map(is_chat, lists.values())):
        if len({len(cells) for cells in lists.values()}) > 1:
            raise InputError(f"Its columns {listed(list(lists))} differ in length.")
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    rows = {name: value for name, value in top.items() if isinstance(value, dict)}
    if not top or len(rows) < len(top):
        return None
    if reading.count(next(iter(rows.values()))) <= reading.count(top):  # the keys are columns
        columns, rows = rows, {}
        for column, cells in columns.items():
            for name, cell in cells.items():
                rows.setdefault(name, {})[column] = cell
        if reading.count(rows):
            return None
    is_count = list(rows) == [str(number) for number in range(len(rows))]  # pandas' count is no id
    return [row if is_count else {"index": name, **row} for name, row in rows.items()]
