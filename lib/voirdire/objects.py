"""Finding what a parameter names: a built-in, the user's object, or one in the user's file."""

import importlib.util
import linecache
import sys
from collections.abc import Collection, Mapping
from typing import Any

from voirdire.errors import InputError, named_cause, suggestion
from voirdire.storage import user_path


def check_choice(choice: str, built_in: Collection[str], noun: str) -> str:
    """The choice, if it is a built-in's name, `python:FILE.py:NAME` or an object's `<label>`."""
    if choice in built_in or choice.startswith(("python:", "<")):
        return choice
    raise InputError(
        f"There is no {noun} {choice!r}.{suggestion(choice, built_in)} Give one of "
        f"{', '.join(built_in)}, or your own as python:FILE.py:NAME."
    )


def find_object(choice: Any, built_in: Mapping[str, Any], noun: str) -> Any:
    """The built-in of that name, what `python:FILE.py:NAME` names, or the object itself."""
    if not isinstance(choice, str):
        return choice
    if check_choice(choice, built_in, noun).startswith("<"):
        raise InputError(f"The {noun} {choice} was an object in an earlier run: pass it again.")
    return built_in[choice] if choice in built_in else load_object(choice.removeprefix("python:"))


def load_object(target: str) -> Any:
    """The object named by `FILE.py:NAME`."""
    file, _, name = target.rpartition(":")
    path = user_path(file)
    if not file.endswith(".py") or not name:
        raise InputError(f"Cannot read python:{target}. Write python:FILE.py:FUNCTION.")
    spec = importlib.util.spec_from_file_location(f"_voirdire_judge_{path.stem}", path)
    if not path.is_file() or spec is None:
        raise InputError(f"The file {file} does not exist.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.resolve().parent) not in sys.path:
        sys.path.append(str(path.resolve().parent))  # so that it can import its neighbours
    linecache.cache.pop(str(path), None)  # so that a function's source is read anew too
    try:
        # Not through the loader, whose bytecode cache can miss an edit made within a second.
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{file} failed while it was imported. {named_cause(error)}") from error
    if isinstance(found := getattr(module, name, None), str | int | float | None):
        raise InputError(f"{file} has no function {name!r}.{suggestion(name, vars(module))}")
    return found
