"""The table that every format is read into, before its columns have a meaning."""

import ast
import copy
import datetime
import json
import numbers
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice, zip_longest
from typing import TypeAlias, TypeVar

from voirdire.errors import InputError

LIMITS = {"bytes": 1_000_000_000, "cells": 50_000_000, "levels of nesting": 64}
HEADER_SEARCH_ROWS = 100
_SCALE_HINT = re.compile(r"[(\[](?:\d+ ?(?:-|–|to) ?\d+|\w+(?:/\w+)+)[)\]]")


class Number(str):
    """A stored number in its stored spelling, so that 1.50 in a text field stays 1.50."""

    __slots__ = ()


class Flawed(str):
    """A cell whose value is lost. It can stand in an extra column, but not in a field."""

    problem: str

    def __new__(cls, text: str, problem: str) -> "Flawed":
        cell = super().__new__(cls, text)
        cell.problem = problem
        return cell


Cell: TypeAlias = "str | bool | list[Cell] | dict[str, Cell] | None"
Record: TypeAlias = dict[str, Cell]
Grid: TypeAlias = Sequence[Sequence[Cell]]
Place: TypeAlias = Callable[[int], str]
_In = TypeVar("_In")
_Out = TypeVar("_Out")


@dataclass
class Reading:
    """One reading of a file: the names that mark its header, its encoding, and the notes so far."""

    known: set[str]
    encoding: str | None = None
    notes: list[str] = field(default_factory=list)

    def count(self, cells: Iterable[Cell]) -> int:
        """How many of the cells are known names."""
        return len(self.known & {key(cell) for cell in cells if isinstance(cell, str)})

    def note_at(self, sentence: str, indices: Sequence[int], place: Place) -> None:
        if indices:
            first = f"{len(indices):,} rows, first in " if len(indices) > 1 else ""
            self.notes.append(f"{sentence} ({first}{place(indices[0])}).")


class Table:
    """Records without the empty ones. `place(index)` names a record as its owner sees it."""

    def __init__(self, values: Sequence[Cell], place: Place, reading: Reading) -> None:
        self.reading, self.notes, self.place = reading, reading.notes, place
        records = self.convert("", values, _record)
        kept = [index for index, record in enumerate(records) if not all_blank(record.values())]
        if not kept:
            raise InputError("It has no rows of data. Check that it is the right one, and saved.")
        if len(kept) < len(records):
            self.notes.append(f"Skipped {counted(len(records) - len(kept), 'empty row')}.")
        self.records = [records[index] for index in kept]
        self.place = lambda index: place(kept[index])
        self.columns = list(dict.fromkeys(name for record in self.records for name in record))

    def pick(self, indices: Sequence[int]) -> "Table":
        """The table with these records, which may repeat."""
        picked = copy.copy(self)
        picked.records = [self.records[index] for index in indices]
        picked.place = lambda index: self.place(indices[index])
        return picked

    def convert(
        self, column: str, cells: Iterable[_In], function: Callable[[_In], _Out]
    ) -> list[_Out]:
        """The function's result for one cell of each record. Its errors gain the row and column."""
        results: list[_Out] = []
        try:
            for cell in cells:
                results.append(function(cell))
        except InputError as error:
            raise self.error(len(results), column, str(error)) from None
        return results

    def error(self, index: int, column: str, message: str) -> InputError:
        where = f", column {shown(column)}" if column else ""
        return InputError(f"In {self.place(index)}{where}: {message}")

    def note_rows(self, sentence: str, flags: Iterable[object]) -> None:
        """Note something that holds for the flagged records, if there are any."""
        self.reading.note_at(sentence, [i for i, flag in enumerate(flags) if flag], self.place)


def _record(value: Cell) -> Record:
    if not isinstance(value, dict):
        raise InputError('This is not a row. Write each as {"context": "...", "response": "..."}.')
    return value


def find_header(grid: Grid, reading: Reading) -> tuple[int, int]:
    """The header's index in the grid, and how many known names it holds."""
    top = list(islice((i for i, row in enumerate(grid) if not all_blank(row)), HEADER_SEARCH_ROWS))
    if not top:
        return 0, 0
    header = max(top, key=lambda index: reading.count(grid[index]))
    if reading.count(grid[header]) < 2:
        # One known word may be chance. A title is narrower than the rows under it.
        widths = {index: sum(not is_blank(cell) for cell in grid[index]) for index in top}
        usual = Counter(widths.values()).most_common(1)[0][0]
        header = next(index for index in top if widths[index] >= usual)
    return header, reading.count(grid[header])


def grid_table(grid: Grid, place: Place, reading: Reading, *, ragged: bool = False) -> Table:
    """The rows under the header. Unless the format is `ragged`, one of another width is broken."""
    start, known = find_header(grid, reading)
    header = [any_text(cell) for cell in grid[start]] if grid else []
    if titles := sum(not all_blank(row) for row in grid[:start]):
        skipped = counted(titles, "title row")
        reading.notes.append(f"Skipped {skipped}: the header is {place(start)}.")
    body = range(start + 1, len(grid))
    reading.note_at("Skipped a repeat of the header", [i for i in body if grid[i] == header], place)
    indices = [index for index in body if grid[index] != header]
    if known and not ragged:  # with no known name, the list of columns is the more useful error
        named = max(position for position, cell in enumerate(header, 1) if not is_blank(cell))
        for index in indices:
            row = grid[index]
            if not all_blank(row if len(row) < named else row[len(header) :]):
                raise InputError(
                    f"In {place(index)}: It has {counted(len(row), 'cell')} where the header has "
                    f"{named}. Give every row a cell for each column, and put double quotes round "
                    "text that holds a delimiter or a line break."
                )
    width = max(map(len, grid), default=0)
    check_limit(width * len(indices), "cells")
    columns = [name.strip() for name in header] + [""] * (width - len(header))
    uses = Counter(columns)
    for position, name in enumerate(columns):
        if not name:
            used = [i for i in indices if not all_blank(grid[i][position : position + 1])]
            reading.note_at(f"Column {position + 1} has values but no name", used, place)
            columns[position] = f"column {position + 1}" if used else ""
        elif uses[name] > 1:
            if reading.count([name]):
                raise InputError(f"{uses[name]} columns are named {shown(name)}. Rename them.")
            columns[position] = f"{name} column {position + 1}"
    rows = (zip_longest(columns, grid[index], fillvalue="") for index in indices)
    records: list[Cell] = [{name: cell for name, cell in row if name} for row in rows]
    return Table(records, lambda index: place(indices[index]), reading)


def check_limit(size: int, unit: str) -> None:
    if size > LIMITS[unit]:
        raise InputError(
            f"It has more than {LIMITS[unit]:,} {unit}, which is the limit. Save a part of it."
        )


def distinct(pairs: Sequence[tuple[str, _In]]) -> dict[str, _In]:
    """The pairs as a dict. A repeated name is refused, since one of its values would be lost."""
    record = dict(pairs)
    if len(record) < len(pairs):
        repeated = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise InputError(f"It has the name {shown(repeated)} twice. Remove or rename one.")
    return record


JSON = json.JSONDecoder(
    object_pairs_hook=distinct,
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda name: None if name == "NaN" else Number(name),
)


def to_cell(value: object, depth: int = 0) -> Cell:
    """A Python, NumPy or pandas value as the cell that JSON would hold."""
    if value is None or isinstance(value, str | bool):
        return value
    check_limit(depth, "levels of nesting")
    if isinstance(value, Mapping):
        return {str(name): to_cell(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_cell(item, depth + 1) for item in value]
    if isinstance(value, numbers.Real | Decimal):
        return None if value != value else Number(value)
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return Flawed(f"[{len(value)} bytes]", "It holds binary data. Store it as text.")
    return to_cell(value.tolist(), depth + 1) if hasattr(value, "tolist") else str(value)


def unpacked(cell: Cell) -> Cell:
    """The list or object that a cell holds as JSON or as pandas writes it; else the cell itself."""
    if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{"):
        for parse in (JSON.decode, ast.literal_eval):
            try:
                with warnings.catch_warnings(action="ignore"):  # of unknown escapes such as \d
                    return to_cell(parse(cell))
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return cell


def follow(cell: Cell, path: Iterable[str]) -> Cell:
    """The value at a path of keys and list positions, or None if there is none."""
    for step in path:
        cell = unpacked(cell)
        if isinstance(cell, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
            cell = cell[int(step)] if -len(cell) <= int(step) < len(cell) else None
        else:
            cell = cell.get(step) if isinstance(cell, dict) else None
    return cell


def field_text(cell: Cell) -> str:
    """The text of a cell that must hold a single value."""
    if isinstance(cell, Flawed):
        raise InputError(cell.problem)
    if isinstance(cell, list | dict):
        parts = list(cell) if isinstance(cell, dict) else [str(i) for i in range(len(cell))]
        raise InputError(
            f"It holds {'an object' if isinstance(cell, dict) else 'a list'}, not one value. "
            f"Pick a part with --map FIELD=COLUMN.PART; the parts are {listed(parts) or 'none'}."
        )
    return any_text(cell)


def any_text(cell: Cell) -> str:
    """The text of any cell: empty for a missing value, JSON for a nested one."""
    text = str(cell) if isinstance(cell, str) else "" if cell is None else _as_json(cell, 1)
    if text.isascii():
        return text
    # Half of an emoji becomes U+FFFD, since no file or tokenizer would accept it.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _as_json(cell: Cell, depth: int) -> str:
    """Like json.dumps, which would put quotes round a Number."""
    if not isinstance(cell, list | dict):
        return str(cell) if isinstance(cell, Number) else json.dumps(cell, ensure_ascii=False)
    check_limit(depth, "levels of nesting")
    if isinstance(cell, list):
        return f"[{', '.join(_as_json(item, depth + 1) for item in cell)}]"
    items = (f"{_as_json(name, 0)}: {_as_json(item, depth + 1)}" for name, item in cell.items())
    return f"{{{', '.join(items)}}}"


def key(name: str) -> str:
    """A name without case, spacing, punctuation or a hint such as "(1-5)"."""
    return re.sub(r"[\W_]", "", _SCALE_HINT.sub("", name[:200])).casefold()


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, str) and (not cell or cell.isspace()))


def all_blank(cells: Iterable[Cell]) -> bool:
    return all(map(is_blank, cells))


def row_number(index: int) -> str:
    return f"row {index + 1}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(text: str) -> str:
    """The user's text, quoted and short enough for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 30:,} more" if len(names) > 30 else ""
    return ", ".join(map(shown, names[:30])) + more
