"""What a user's function is made of: its source, and the values that it names or is bound to."""

import dis
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from voirdire.calling import INSTALLED
from voirdire.storage import digest

_SECRET = re.compile(r"api_?key|secret|passw", re.IGNORECASE)
_PLAIN = (str, int, float, list, tuple, dict, set, frozenset, re.Pattern, ModuleType, type)


def source_hash(function: Any) -> str | None:
    """A hash of the defining file, the code, and the strings and numbers bound to it.

    Cache keys hold it, so it must not change. `bound_values` covers what it misses.
    """
    if isinstance(function, functools.partial):
        bound = [*function.args, *function.keywords.values()]
        return digest([source_hash(function.func), _scalars(bound), list(function.keywords)])[:16]
    owner, routine = _owner_and_routine(function)
    if (code := getattr(routine, "__code__", None)) is None:
        return None
    values = [*code.co_consts, *code.co_names, *(routine.__defaults__ or ())]
    values += inspect.getclosurevars(routine).nonlocals.values()
    values += getattr(owner, "__dict__", {}).values()
    file = Path(code.co_filename)
    source = file.read_text("utf-8", errors="replace") if file.is_file() else ""
    return digest([source, code.co_code.hex(), _scalars(values)])[:16]


def bound_values(function: Any) -> list[Any]:
    """Its code, defaults, closure and attributes, and the settings among the globals it names."""
    if isinstance(function, functools.partial):
        return [*bound_values(function.func), *function.args, *function.keywords.values()]
    owner, routine = _owner_and_routine(function)
    if not isinstance(routine := getattr(routine, "__func__", routine), FunctionType):
        return [function]
    held = [*attributes_of(routine).values(), *attributes_of(owner).values()]
    return [type(owner), *parts_of(routine, settings_only=True), *held]


def parts_of(function: FunctionType, *, settings_only: bool) -> list[Any]:
    """Its code, defaults and closure, and for the user's function the globals that it names.

    `settings_only` leaves out secrets and what it assigns itself. In a file, whose source is hashed
    too, it also leaves out libraries' objects, such as a logger, which differ in each process.
    """
    parts = [function.__code__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            parts.append(cell.cell_contents)
    if is_installed(function):  # its helpers change with the study's `method`
        return parts
    parts += [] if settings_only else vars(function).values()
    steps = _instructions(function.__code__)
    skipped = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
    names = list(dict.fromkeys(step.argval for step in steps))
    if settings_only:
        names = [name for name in names if name not in skipped and not _SECRET.search(name)]
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    named += _user_modules(step.argval for step in steps if step.opname == "IMPORT_NAME")
    held = (*parts, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    named += [each for each in held if isinstance(each, ModuleType) and not is_installed(each)]
    for value in named:  # which grows, as `package.module.SETTING` is followed
        if isinstance(value, ModuleType) and not is_installed(value):
            inside = (vars(value)[name] for name in names if name in vars(value))
            named += [each for each in inside if not any(each is known for known in named)]
    if settings_only and function.__module__ != "__main__":
        named = list(filter(_is_setting_or_code, named))
    return parts + named


def imported_names(function: FunctionType) -> Iterator[tuple[str, str]]:
    """The settings and code that it names in the user's modules, as (module, name)."""
    modules = [v for v in parts_of(function, settings_only=True) if isinstance(v, ModuleType)]
    if "<" not in function.__qualname__:  # a lambda or an inner function is copied, not imported
        modules.append(sys.modules.get(function.__module__, sys))
    names = {step.argval for step in _instructions(function.__code__)}
    for module in modules:
        if module.__name__ != "__main__" and not is_installed(module):
            for name, value in attributes_of(module).items():
                if value is function or (name in names and _is_setting_or_code(value)):
                    yield module.__name__, name


def members_of(kind: type) -> list[Any]:
    """The bases, methods and attributes of the user's class."""
    members = [
        member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc"))
    ]
    return [] if is_installed(kind) else [*kind.__bases__, *members]


def attributes_of(value: object) -> dict[str, Any]:
    found = getattr(value, "__dict__", {})
    return {name: item for name, item in found.items() if not _SECRET.search(name)}


def is_installed(value: Any) -> bool:
    """Whether it is part of Python, of a package or of voirdire, and not the user's code."""
    if isinstance(value, FunctionType):
        return value.__code__.co_filename.startswith(INSTALLED)
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name in sys.builtin_module_names or (name != "__main__" and file.startswith(INSTALLED))


def _is_setting_or_code(value: Any) -> bool:
    is_function = inspect.isroutine(value) or isinstance(value, functools.partial)
    return isinstance(value, _PLAIN) or is_function or not is_installed(type(value))


@functools.lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    """Those that name something, in its inner functions too."""
    inner = (_instructions(each) for each in code.co_consts if isinstance(each, CodeType))
    own = [step for step in dis.get_instructions(code) if step.opcode in dis.hasname]
    return own + [step for steps in inner for step in steps]


def _user_modules(names: Iterator[str]) -> Iterator[ModuleType]:
    """Imported now, because the function would import them only once it runs."""
    for name in names:
        with suppress(ImportError, ValueError):
            spec = find_spec(name.partition(".")[0])
            if spec and spec.has_location and not str(spec.origin).startswith(INSTALLED):
                yield import_module(name)


def _owner_and_routine(function: Any) -> tuple[Any, Any]:
    if inspect.isroutine(function):
        return getattr(function, "__self__", None), function
    return function, type(function).__call__


def _scalars(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, str | int | float)]
