"""Calling a user's function, which may be async or run an event loop of its own."""

import asyncio
import functools
import inspect
import random
import site
import sysconfig
import threading
import tokenize
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from types import CellType
from typing import Any

from voirdire.errors import InputError, MeasurementError, VoirdireError, named_cause
from voirdire.storage import digest

LIBRARY = Path(__file__).parent
# Where code is not the user's own.
INSTALLED = (
    str(LIBRARY),
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
    "<frozen ",
)


@dataclass(frozen=True)
class UserFunction:
    """A user's perturbation, rewriter or the like, whose errors say in a line that they are its."""

    function: Callable[..., Any]
    noun: str

    def __call__(self, *args: Any, **options: Any) -> Any:
        try:
            return call_to_end(self.function, *args, **options)
        except (VoirdireError, MemoryError):
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f for f in frames if not f.filename.startswith(INSTALLED)][:1]
            where = "".join(f" in line {f.lineno} of {Path(f.filename).name}" for f in own)
            raise InputError(
                f"Your {self.noun} failed{where}. {named_cause(error)}\n"
                "The manual's page From Python says what it is given, and what it must return."
            ) from error

    def cache_identity(self) -> object:
        # As for a judge, its code alone does not fix it: it may call a service or read a file.
        version = getattr(self.function, "version", None)
        return None if version is None else [self.function, str(version)]


def source_of(code: Any) -> str | None:
    """A hash of the source of a function or a module, or None if that cannot be read.

    The texts and numbers that are bound to a function count too, since one factory can make many.
    """
    if isinstance(code, functools.partial):
        inner, bound = source_of(code.func), [*code.args, *code.keywords.values()]
    else:
        code = code.__call__ if callable(code) and not inspect.isroutine(code) else code
        cells = getattr(code, "__closure__", None) or ()
        bound = [cell.cell_contents for cell in cells if cell != CellType()]  # or is empty
        bound += getattr(code, "__defaults__", None) or ()
        bound += getattr(code.__self__, "__dict__", {}).values() if inspect.ismethod(code) else ()
        try:
            inner = inspect.getsource(code)
        except (OSError, TypeError, SyntaxError, tokenize.TokenError):
            inner = None
    plain = [value for value in bound if isinstance(value, str | int | float)]
    return digest([inner, plain])[:16] if inner or plain else None


def attempt(name: str, function: Callable[[Any], object], argument: object) -> object:
    """What a user's judge or model returns, or the exception that it raises."""
    try:
        return call_to_end(function, argument)
    except VoirdireError:
        raise
    except SystemExit:
        raise MeasurementError(f"{name} called sys.exit: there is no result.") from None
    except Exception as error:
        return error


def call_to_end(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """What the function returns, awaited if need be."""
    draws = [(arg, arg.getstate()) for arg in args if isinstance(arg, random.Random)]
    try:
        answer = function(*args, **options)
    except RuntimeError as error:
        raised_in = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        if raised_in.parent != Path(asyncio.__file__).parent:
            raise
        for draw, state in draws:  # the first try may have drawn from it
            draw.setstate(state)
        # A notebook's kernel runs an event loop, so `asyncio.run` needs a thread without one.
        with ThreadPoolExecutor(1) as thread:
            answer = thread.submit(copy_context().run, function, *args, **options).result()
    if inspect.isawaitable(answer):
        answer = asyncio.run_coroutine_threadsafe(_awaited(answer), event_loop()).result()
    if isinstance(answer, SystemExit):
        raise answer
    return answer


def event_loop() -> asyncio.AbstractEventLoop:
    """One loop for all calls, since an async client stays tied to the loop that first ran it."""
    if threading.current_thread().name == __name__:
        raise InputError(
            "An async function cannot use an async judge, since each would wait for the other. "
            "Write the one that uses the judge as a plain function."
        )
    return _started_loop()


@functools.cache
def _started_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=__name__, daemon=True).start()
    return loop


async def _awaited(answer: Awaitable[object]) -> object:
    try:
        return await answer
    except SystemExit as error:  # it would end the loop, and leave every call waiting
        return error
