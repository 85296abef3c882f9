"""A stage's key: a hash of its data, its function's source and the library's own source."""

import enum
import functools
import hashlib
import inspect
import opcode
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from voirdire.calling import INSTALLED, LIBRARY
from voirdire.data import Rows
from voirdire.judges.judge import Judge, Wrapper
from voirdire.storage import digest


class _UnknownError(Exception):
    """A value cannot say what it is, so its stage is never reused."""


def stage_key(function: object, *inputs: object) -> str:
    """Equal only if the stage is known to be the same. Where in doubt, it is never equal."""
    try:
        return digest([_library(), _describe([function, *inputs], set())])
    except (_UnknownError, RecursionError):
        return uuid.uuid4().hex


@functools.cache
def _library() -> str:
    files = sorted(path for kind in ("py", "yml") for path in LIBRARY.rglob(f"*.{kind}"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _describe(value: Any, seen: set[FunctionType]) -> object:
    """The value as JSON holds it."""
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str | os.PathLike):
        return [str(value), _contents(value)]
    if isinstance(value, set | frozenset):
        return sorted(digest(_describe(item, seen)) for item in value)
    if isinstance(value, FunctionType):
        if value in seen:
            return value.__qualname__
        seen = seen | {value}
    return [type(value).__name__, *(_describe(part, seen) for part in _parts(value))]


def _parts(value: Any) -> list[Any]:
    """What the value is made of."""
    if isinstance(value, type | ModuleType):
        if not _is_installed(value):
            raise _UnknownError
        return [value.__name__]
    if isinstance(value, Judge) or hasattr(value, "cache_identity"):
        return _model_parts(value)
    if isinstance(value, FunctionType):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        held += [value.__code__, value.__defaults__, value.__kwdefaults__]
        if _is_installed(value):
            return held
        held += vars(value).values()
        names = dict.fromkeys(_names_in(value.__code__))
        return held + [value.__globals__[name] for name in names if name in value.__globals__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isroutine(value) or isinstance(value, np.ufunc):
        return [getattr(value, name, None) for name in ("__name__", "__self__", "__wrapped__")]
    return _data_parts(value)


def _model_parts(model: Any) -> list[Any]:
    if isinstance(model, Judge):  # only the library's own can vouch for all that they do
        identity = model.identity if isinstance(model, Wrapper) else None
        asked = model.rubric and model.rubric.preamble + model.rubric.text
    else:
        identity, asked = model.cache_identity(), None
    if identity is None:
        raise _UnknownError
    return [identity, asked]


def _data_parts(value: Any) -> list[Any]:
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        table = pd.DataFrame(value)
        cells = repr(table.to_dict("tight"))
        if " at 0x" in cells:
            raise _UnknownError
        return [digest([cells, str(table.dtypes.tolist())])]
    if isinstance(value, np.ndarray | np.generic):
        content = value.tolist() if value.dtype == object else value.tobytes()
        return [str(value.dtype), value.shape, content]
    if isinstance(value, bytes):
        return [hashlib.sha256(value).hexdigest()]
    if isinstance(value, Rows):
        return [value.digest]
    if isinstance(value, range | enum.Enum | complex | slice | type(...)):
        return [repr(value)]
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if isinstance(value, BaseModel):
        return [type(value), value.model_dump()]
    if is_dataclass(value):
        return [type(value), *(getattr(value, field.name) for field in fields(value))]
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, list | tuple):
        return list(value)
    raise _UnknownError


def _names_in(code: CodeType) -> Iterator[str]:
    if opcode.opmap["IMPORT_NAME"] in code.co_code[::2]:  # what it would import is not known yet
        raise _UnknownError
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _is_installed(value: Any) -> bool:
    """Whether it is part of Python, of a package or of voirdire, and not the user's code."""
    try:
        return inspect.getfile(value).startswith(INSTALLED)
    except (TypeError, OSError):  # it is built in, or was typed into a notebook
        return getattr(value, "__module__", None) not in ("__main__", "__notebook__")


def _contents(path: str | os.PathLike[str]) -> object:
    """A hash of the file that this names, if it names one. For a folder, its files' times."""
    if os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a long text)
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    files = [] if isinstance(path, str) else sorted(Path(path).rglob("*"))
    return [[str(file), file.lstat().st_mtime_ns] for file in files]
