"""The table that every format is read into, before its columns have a meaning."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import TypeAlias, TypeVar

from voirdire.data.files.cells import (
    Cell,
    Record,
    all_blank,
    any_text,
    check_limit,
    is_blank,
    shown,
)
from voirdire.errors import InputError

HEADER_SEARCH_ROWS = 100
# A scale such as "(1-5)" or "[yes/no]", and the position that tells apart two equal names.
_ASIDE = re.compile(r"[(\[](?:\d+ ?(?:-|–|to) ?\d+|\w+(?:/\w+)+)[)\]]| column \d+$")

Grid: TypeAlias = Sequence[Sequence[Cell]]
Place: TypeAlias = Callable[[int], str]
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def key(name: str) -> str:
    """A name without case, spacing, punctuation or an aside such as "(1-5)"."""
    return re.sub(r"[\W_]", "", _ASIDE.sub("", name[:200])).casefold()


def row_number(index: int) -> str:
    return f"row {index + 1}"


@dataclass
class Reading:
    """One reading of a file: what the user said of it, and the notes so far."""

    known: set[str]  # the names that mark its header
    mapped: set[str]  # those of them that the user gave
    encoding: str | None = None
    rows_at: str | None = None
    notes: list[str] = field(default_factory=list)

    def count(self, cells: Iterable[Cell]) -> int:
        """How many of the cells are known names."""
        return len(self.known & {key(cell) for cell in cells if isinstance(cell, str)})

    def note_rows(self, sentence: str, flags: Iterable[object], place: Place) -> None:
        """Note something that holds for the flagged rows, if there are any."""
        if flagged := [index for index, flag in enumerate(flags) if flag]:
            first = f"{len(flagged):,} rows, first in " if len(flagged) > 1 else ""
            self.notes.append(f"{sentence} ({first}{place(flagged[0])}).")


class Table:
    """Records without the empty ones. `place(index)` names a record as its owner sees it."""

    def __init__(self, values: Sequence[Cell], place: Place, reading: Reading) -> None:
        self.reading, self.notes, self.place = reading, reading.notes, place
        records = self.convert("", values, _record)
        blank = [all_blank(record.values()) for record in records]
        kept = [index for index, is_empty in enumerate(blank) if not is_empty]
        if not kept:
            raise InputError("It has no rows of data. Check that it is the right one, and saved.")
        self.note_rows("Skipped an empty row", blank)
        self.records = [records[index] for index in kept]
        self.place = lambda index: place(kept[index])
        self.columns = list(dict.fromkeys(name for record in self.records for name in record))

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
        self.reading.note_rows(sentence, flags, self.place)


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
    reading.note_rows("Skipped a title", (not all_blank(row) for row in grid[:start]), place)
    repeats = [index > start and row == header for index, row in enumerate(grid)]
    reading.note_rows("Skipped a repeat of the header", repeats, place)
    body = [index for index in range(start + 1, len(grid)) if not repeats[index]]
    if known and not ragged:  # with no known name, the list of columns is the more useful error
        named = max(position for position, cell in enumerate(header, 1) if not is_blank(cell))
        for index in body:
            row = grid[index]
            if not all_blank(row if len(row) < named else row[len(header) :]):
                raise InputError(
                    f"In {place(index)}: The header has {named} cells, and this row {len(row)}. "
                    "Give every row a cell for each column, and put double quotes round text "
                    "that holds a delimiter or a line break."
                )
    width = max(map(len, grid), default=0)
    check_limit(width * len(body), "cells")
    columns = [name.strip() for name in header] + [""] * (width - len(header))
    uses = Counter(columns)
    for at, name in enumerate(columns):
        if uses[name] > 1 if name else any(not all_blank(grid[i][at : at + 1]) for i in body):
            columns[at] = f"{name} column {at + 1}".lstrip()
    rows = (zip_longest(columns, grid[index], fillvalue="") for index in body)
    records: list[Cell] = [{name: cell for name, cell in row if name} for row in rows]
    return Table(records, lambda index: place(body[index]), reading)
