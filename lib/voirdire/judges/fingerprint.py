"""A hash of a value's content, code included, for the keys of stages and of cached verdicts."""

import enum
import functools
import hashlib
import inspect
import os
import re
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from voirdire.data import Rows
from voirdire.judges.user_code import (
    attributes_of,
    imported_names,
    is_installed,
    members_of,
    parts_of,
)
from voirdire.storage import digest

# How far the attributes of an object of unknown content are followed. A model's weights lie deeper.
_DEPTH = 5
# By id, a value that a function changed as it ran, such as its log: its hash after, and before.
_changed: dict[int, tuple[object, str, str]] = {}


def fingerprint(*inputs: object) -> str:
    """Equal only for equal inputs. With an object that cannot say what it is, it is never equal."""
    return digest(_Describer(is_versioned=False).describe(inputs))


def versioned_fingerprint(value: object) -> str:
    """For what the user gave a version: an unknown object is known by its attributes alone."""
    now = digest(_Describer(is_versioned=True).describe(value))[:16]
    _, after, before = _changed.get(id(value), (None, None, now))
    return before if now == after else now


def imported_fingerprints(value: object) -> dict[tuple[str, str], str]:
    """Of what its code uses from the user's modules, which another process would import anew."""
    describer = _Describer(is_versioned=True)
    describer.describe(value)
    reached = (each for _, each in describer.seen.values() if isinstance(each, FunctionType))
    names = {name for each in reached if not is_installed(each) for name in imported_names(each)}
    return {(m, name): versioned_fingerprint(getattr(sys.modules[m], name)) for m, name in names}


@contextmanager
def ignoring_changes(values: list[Any]) -> Iterator[None]:
    """What happens to the values meanwhile leaves their `versioned_fingerprint` as it is.

    Afterwards the list holds only those that did change, so that the rest are not hashed again.
    """
    before = [(value, versioned_fingerprint(value)) for value in values]
    try:
        yield
    finally:
        for value, mark in before:
            _changed.pop(id(value), None)
            if (after := versioned_fingerprint(value)) != mark:
                _changed[id(value)] = value, after, mark
        values[:] = [value for value in values if id(value) in _changed]


class _Describer:
    def __init__(self, *, is_versioned: bool) -> None:
        self._is_versioned = is_versioned
        self.seen: dict[int, tuple[int, object]] = {}

    def describe(self, value: Any, depth: float = np.inf) -> object:
        """The value as JSON holds it."""
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, str | os.PathLike):  # a judge may name a file only to log to it
            return [str(value), None if self._is_versioned else _contents(value)]
        if id(value) in self.seen:
            return ["seen", self.seen[id(value)][0]]
        if depth == 0:
            return type(value).__name__
        parts = self._parts(value)
        if parts is None and not self._is_versioned:
            return uuid.uuid4().hex
        is_code = isinstance(value, FunctionType | type)
        if is_code or parts is None or isinstance(value, list | dict):  # these can hold themselves
            self.seen[id(value)] = len(self.seen), value
        if parts is None:
            export = value.tolist() if hasattr(value, "tolist") else attributes_of(value)
            parts = [type(value), export or re.sub(r" at 0x\w+", "", repr(value))]
            depth = min(depth, _DEPTH + 1)
        depth = np.inf if is_code else depth - 1
        return [type(value).__name__, *(self.describe(part, depth) for part in parts)]

    def _parts(self, value: Any) -> list[Any] | None:
        """What the value is made of, or None if that cannot be known."""
        if isinstance(value, type):
            return [value.__qualname__, *members_of(value)]
        if isinstance(value, FunctionType):
            return parts_of(value, settings_only=self._is_versioned)
        if isinstance(value, set | frozenset):
            return sorted(map(versioned_fingerprint if self._is_versioned else fingerprint, value))
        if hasattr(type(value), "cache_identity"):  # a judge or another model
            identity, rubric = value.cache_identity(), getattr(value, "rubric", None)
            return [identity, rubric and rubric.preamble + rubric.text] if identity else None
        return _data_parts(value) if not callable(value) else _callable_parts(value)


def _data_parts(value: Any) -> list[Any] | None:
    pandas = sys.modules.get("pandas")  # whoever has a table has imported it
    if pandas and isinstance(value, pandas.DataFrame | pandas.Series | pandas.Index):
        table = pandas.DataFrame(value)
        cells = repr(table.to_dict("tight"))
        return None if " at 0x" in cells else [digest([cells, str(table.dtypes.tolist())])]
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == object:
            return [value.tolist()]
        return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, Rows):
        return [value.digest]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, bytes | range | enum.Enum | complex | slice | type(...)):
        return [repr(value)]
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, BaseModel):
        return [value.model_dump()]
    if is_dataclass(value):
        return [type(value), *(getattr(value, field.name) for field in fields(value))]
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    return list(value) if isinstance(value, list | tuple) else None


def _callable_parts(value: Any) -> list[Any] | None:
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isroutine(value) or isinstance(value, np.ufunc):
        hidden = (getattr(value, name, None) for name in ("__self__", "__wrapped__"))
        return [getattr(value, "__name__", None), *hidden]
    return _data_parts(value)


def _contents(path: str | os.PathLike[str]) -> object:
    """A hash of the file that this names, if it names one. For a folder, its files' times."""
    if os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a long text)
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    files = [] if isinstance(path, str) else sorted(Path(path).rglob("*"))
    return [[str(file), file.lstat().st_mtime_ns] for file in files]
