"""Noticing that a user changed a judge's code or settings after the judge was made."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from voirdire.judges.user_code import attributes_of, is_installed, members_of, parts_of

# This runs for every batch, so it does not look inside large tables or libraries' objects.
_MOST_ITEMS, _MOST_PLACES = 100, 2000
_Places = dict[tuple[int, object], object]


class Watch:
    """`edits` counts the changes to `source`. What it changes itself, such as a log, is none."""

    def __init__(self, source: object) -> None:
        self._source, self._edits = source, 0
        self._places = _places_in(source)
        self._its_own: set[tuple[int, object]] = set()

    @property
    def edits(self) -> int:
        self._edits += bool(self._changed() - self._its_own)
        return self._edits

    @contextmanager
    def running(self) -> Iterator[None]:
        before = self._places
        try:
            yield
        finally:
            changed = self._changed() | self._its_own
            self._its_own = {at for at in self._places if at in changed or at not in before}

    def _changed(self) -> set[tuple[int, object]]:
        old, self._places = self._places, _places_in(self._source)
        return {at for at, now in self._places.items() if not _is_same(old.get(at, now), now)}


def _is_same(old: Any, new: Any) -> bool:
    is_scalar = type(old) is type(new) and isinstance(old, str | int | float)
    return old is new or (is_scalar and old == new)


def _places_in(source: object) -> _Places:
    """Each value that the source reaches, by its holder's id and its place there."""
    places: _Places = {}
    waiting, seen = [source], set()
    for holder in waiting:
        if id(holder) not in seen and len(places) < _MOST_PLACES:
            seen.add(id(holder))
            held = _held_by(holder)
            places |= {(id(holder), at): value for at, value in held.items()}
            waiting += held.values()
    return places


def _held_by(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict | list | tuple | set):
        if len(value) > _MOST_ITEMS or isinstance(value, set):
            return {len: len(value)}
        return {len: len(value), **(value if isinstance(value, dict) else dict(enumerate(value)))}
    if isinstance(value, functools.partial):
        return {0: value.func, 1: value.args, 2: value.keywords}
    if inspect.ismethod(value):
        return {0: value.__func__, 1: value.__self__}
    if isinstance(value, FunctionType):
        parts = [] if is_installed(value) else parts_of(value, settings_only=True)
        return {**dict(enumerate(parts)), **attributes_of(value)}
    if isinstance(value, type):
        return dict(enumerate(members_of(value)))
    return {} if is_installed(type(value)) else {type: type(value), **attributes_of(value)}
