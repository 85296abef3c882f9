"""What tells one stage from another, and one run from another."""

import dis
import enum
import functools
import hashlib
import inspect
import opcode
import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sized
from contextlib import suppress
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

# These change what a run costs, and never what a verdict is.
_SAME_RUN = {"budget", "audit_budget", "use_cache", "api_key_env", "timeout"}
_SAME_RUN |= {"concurrency", "batch_size", "workers", "scheduler"}


class _UnknownError(Exception):
    """A value cannot say what it is, so its stage is never reused."""


def stage_key(function: object, *inputs: object) -> str:
    """A hash of its data, its function's source and the library's own. In doubt, it is new."""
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


def run_key(study: str, parameters: Mapping[str, Any], objects: Mapping[str, Any]) -> str:
    """Equal for two attempts at one run. It chooses a folder, and vouches for no verdict."""
    marks = {
        label: _rows_mark(value) if label == parameters.get("data") else _mark(value)
        for label, value in objects.items()
    }
    return digest([study, repr(_deciding(parameters)), repr(sorted(marks.items()))])


def _deciding(value: Any) -> Any:
    if isinstance(value, Mapping):
        return sorted((str(k), _deciding(v)) for k, v in value.items() if k not in _SAME_RUN)
    return [_deciding(item) for item in value] if isinstance(value, list) else value


def _rows_mark(rows: Any) -> object:
    if isinstance(rows, Rows):
        return rows.digest
    if isinstance(rows, pd.DataFrame | pd.Series):
        return digest(rows.to_csv())
    if isinstance(rows, Sized):  # an iterator can be read only once
        return digest(repr(rows if isinstance(rows, Mapping) else list(rows)))  # type: ignore[call-overload]
    return uuid.uuid4().hex


def _mark(value: Any, depth: int = 8) -> object:
    """An object's code and the constants that are bound to it, but not what it logs or counts."""
    if isinstance(value, str | bytes | int | float | Path | None):
        return value
    if isinstance(value, pd.DataFrame | Rows):
        return _rows_mark(value)
    if isinstance(value, CodeType):
        return _describe(value, set())
    name = getattr(value, "__qualname__", type(value).__qualname__)
    return [name, *(_mark(part, depth - 1) for part in (_bound_to(value) if depth else ()))]


def _bound_to(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, BaseModel):
        return [value.model_dump(exclude=_SAME_RUN)]
    if isinstance(value, FunctionType):
        code, named = value.__code__, _named_by(value)
        return [code, value.__defaults__, value.__kwdefaults__, *_constants(named | vars(value))]
    held = getattr(value, "__dict__", {})
    if not isinstance(value, Judge):
        is_opaque = isinstance(value, type | ModuleType) or _is_installed(type(value))
        return [] if is_opaque and not is_dataclass(value) else _constants(held)
    asked = [value.name, value.rubric and value.rubric.text, value.scale and value.scale.name]
    if not _is_installed(type(value)):
        return [*asked, value.identity, type(value).score, *_constants(held)]
    sources = (getattr(part, "source", part) for part in held.values())
    parts = [part for part in sources if isinstance(part, Judge | BaseModel) or callable(part)]
    return [*asked, value.change() if isinstance(value, Wrapper) else None, *parts]


def _named_by(function: FunctionType) -> dict[str, Any]:
    """The variables outside a function that it reads and never sets."""
    code, cells = function.__code__, function.__closure__ or ()
    outside = {} if _is_installed(function) else function.__globals__
    named = {name: outside[name] for name in code.co_names if name in outside}
    for name, cell in zip(code.co_freevars, cells, strict=True):
        with suppress(ValueError):  # it is not set yet
            named[name] = cell.cell_contents
    steps = dis.get_instructions(code)
    counted = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    return {name: value for name, value in named.items() if name not in counted}


def _constants(values: Mapping[str, Any]) -> list[Any]:
    kinds = (str, int, float, tuple, Path, pd.DataFrame, Judge, FunctionType)
    return [value for value in values.values() if isinstance(value, kinds)]
