"""A cell's value, which is what JSON could hold, and its text."""

import ast
import datetime
import json
import numbers
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TypeAlias, TypeVar

from voirdire.errors import InputError

LIMITS = {"bytes": 1_000_000_000, "cells": 50_000_000, "levels of nesting": 64}
Cell: TypeAlias = "str | bool | list[Cell] | dict[str, Cell] | None"
Record: TypeAlias = dict[str, Cell]
_In = TypeVar("_In")


class Number(str):
    """A stored number in its stored spelling, so that 1.50 in a text field stays 1.50."""

    __slots__ = ()


class Flawed(str):
    """A cell whose value is lost. It can stand in an extra column, but not in a field."""

    __slots__ = ()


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
            return Flawed(f"[{len(value)} bytes]")
    if hasattr(value, "model_dump"):  # a message of LangChain's, or of a provider's client
        return to_cell(value.model_dump(), depth + 1)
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


def items(cell: Cell) -> list[Cell]:
    return found if isinstance(found := unpacked(cell), list) else []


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
        raise InputError(
            f"The cell has no value, only {shown(cell)}. Correct it or clear it. A formula gets "
            "its value when a spreadsheet program saves the workbook."
        )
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


def kept_text(cell: Cell) -> str:
    """As `any_text`. A stored number or truth value stays a `Number`, for code that takes types."""
    return Number(any_text(cell)) if isinstance(cell, Number | bool) else any_text(cell)


def _as_json(cell: Cell, depth: int) -> str:
    """Like json.dumps, which would put quotes round a Number."""
    if not isinstance(cell, list | dict):
        return str(cell) if isinstance(cell, Number) else json.dumps(cell, ensure_ascii=False)
    check_limit(depth, "levels of nesting")
    if isinstance(cell, list):
        return f"[{', '.join(_as_json(item, depth + 1) for item in cell)}]"
    items = (f"{_as_json(name, 0)}: {_as_json(item, depth + 1)}" for name, item in cell.items())
    return f"{{{', '.join(items)}}}"


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, str) and (not cell or cell.isspace()))


def all_blank(cells: Iterable[Cell]) -> bool:
    return all(map(is_blank, cells))


def shown(text: str) -> str:
    """The user's text, quoted and short enough for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 30:,} more" if len(names) > 30 else ""
    return ", ".join(map(shown, names[:30])) + more
