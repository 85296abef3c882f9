"""Excel workbooks, where a cell is not always what it shows."""

import datetime
import io
import re
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from voirdire.data.files.table import (
    HEADER_SEARCH_ROWS,
    Cell,
    Flawed,
    Number,
    Reading,
    check_limit,
    find_header,
    listed,
    shown,
    to_cell,
)

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")


def read_xlsx(data: bytes, member: Callable[[str], bytes], reading: Reading) -> list[list[Cell]]:
    """The cells of the first visible sheet that has a header, so a cover sheet is passed over."""
    import openpyxl

    def merit(sheet: Any) -> tuple[bool, int, bool]:
        top = [list(map(_value, row)) for row in islice(_rows(sheet), HEADER_SEARCH_ROWS)]
        filled = any(map(any, top))
        return sheet.sheet_state == "visible", min(find_header(top, reading)[1], 2), filled

    with warnings.catch_warnings(action="ignore"):  # of styles that openpyxl cannot keep
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
        sheet: Any = max(sheets, key=merit)
        markup = member(sheet._worksheet_path)  # the streaming mode does not report merged cells
        grid = [list(map(_value, row)) for row in _rows(sheet)]
        if _FORMULA.search(markup):
            written = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[sheet.title]
            _mark_unsaved(grid, sheet, written)
    for row in grid:  # formatting alone can reach to the sheet's last column and row
        while row and row[-1] == "":
            row.pop()
    while grid and not grid[-1]:
        grid.pop()
    _fill_merged(grid, _MERGED.findall(markup))
    others = [other.title for other in sheets if other is not sheet]
    unread = f", and not {listed(others)}; to read another, move it to the front" if others else ""
    reading.notes += [
        f"Read the sheet {shown(sheet.title)}{unread}.",
        "Hidden rows are read too, a merged cell in each of its rows, formulas as their saved "
        "results, dates in ISO form, and numbers as they are stored, so 50% is 0.5.",
    ]
    return grid


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
    cells = 0
    for row in sheet.iter_rows():
        cells += len(row) + 1
        check_limit(cells, "cells")
        yield row


def _value(stored: Any) -> Cell:
    value = stored.value
    if stored.data_type == "e":
        return Flawed(str(value), f"The cell shows the error {value!r}. Correct it or clear it.")
    if value is None or isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value or "")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return to_cell(value)
    if re.fullmatch("0+", stored.number_format) and value == int(value):
        return Number(f"{int(value):0{len(stored.number_format)}d}")
    # Excel keeps 15 digits; those after them are noise from binary fractions.
    return Number(f"{value:.15g}" if isinstance(value, float) else value)


def _mark_unsaved(grid: list[list[Cell]], results: Any, formulas: Any) -> None:
    """A formula that no spreadsheet program has worked out would pass for an empty cell."""
    for row, stored_row, written_row in zip(grid, _rows(results), _rows(formulas), strict=True):
        for position, (stored, written) in enumerate(zip(stored_row, written_row, strict=True)):
            # The type "str" without a value is a result of "".
            if written.data_type == "f" and stored.value is None and stored.data_type != "str":
                formula = str(getattr(written.value, "text", written.value))
                row[position] = Flawed(
                    formula,
                    f"The formula {shown(formula)} has no saved result. Open the workbook in a "
                    "spreadsheet program and save it, or store the cell as text.",
                )


def _fill_merged(grid: list[list[Cell]], ranges: list[bytes]) -> None:
    """A context merged down beside its responses is stored only in the first of their rows."""
    from openpyxl.worksheet.cell_range import CellRange

    for merged in (CellRange(reference.decode()) for reference in ranges):
        top, position = merged.min_row - 1, merged.min_col - 1
        if top < len(grid) and position < len(grid[top]):
            check_limit(len(grid) * position, "cells")
            for row in filter(None, grid[top + 1 : merged.max_row]):
                row += [""] * (position + 1 - len(row))
                row[position] = grid[top][position]
