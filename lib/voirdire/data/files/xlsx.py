"""Excel workbooks, where a cell is not always what it shows."""

import datetime
import io
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

from voirdire.data.files.cells import Cell, Flawed, Number, check_limit, listed, shown, to_cell
from voirdire.data.files.table import HEADER_SEARCH_ROWS, Reading, find_header
from voirdire.errors import InputError

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")


def read_xlsx(data: bytes, reading: Reading) -> list[list[Cell]]:
    """The cells of the chosen sheet, or of the first visible one that has a header."""
    import openpyxl
    from openpyxl.reader.excel import ExcelReader

    def merit(sheet: Any) -> tuple[bool, int, bool]:
        top = [list(map(_value, row)) for row in islice(_rows(sheet), HEADER_SEARCH_ROWS)]
        filled = any(map(any, top))
        return sheet.sheet_state == "visible", min(find_header(top, reading)[1], 2), filled

    with warnings.catch_warnings(action="ignore"):  # of styles that openpyxl cannot keep
        reader: Any = ExcelReader(io.BytesIO(data), read_only=True, data_only=True)
        reader.read()
        sheets = reader.wb.worksheets
        titles = [sheet.title for sheet in sheets]
        if reading.rows_at not in (None, *titles):
            raise InputError(f"--rows-at names no sheet. The sheets are {listed(titles)}.")
        sheet: Any = max((s for s in sheets if reading.rows_at in (None, s.title)), key=merit)
        # The streaming mode does not report merged cells.
        paths = {entry.name: link.target for entry, link in reader.parser.find_sheets()}
        markup = reader.archive.read(paths[sheet.title])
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
    others = [title for title in titles if title != sheet.title]
    unread = f", and not {listed(others)}; --rows-at chooses another" if others else ""
    reading.notes.append(f"Read the sheet {shown(sheet.title)}{unread}.")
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
        return Flawed(value)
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
                row[position] = Flawed(getattr(written.value, "text", written.value))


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
