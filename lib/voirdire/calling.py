"""A user's own code: finding it, and calling it, also when it is async or runs many at once."""

import asyncio
import functools
import importlib.util
import inspect
import linecache
import random
import site
import sys
import sysconfig
import threading
import tokenize
import traceback
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from types import CellType
from typing import Any, TypeVar

from voirdire.errors import InputError, MeasurementError, VoirdireError, named_cause, suggestion
from voirdire.storage import digest, user_path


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


Result = TypeVar("Result")


def dispatch(
    call: Callable[[int], Result],
    count: int,
    *,
    may_start: Callable[[int], bool],
    stop: threading.Event,
) -> Iterator[tuple[int, Result]]:
    """Yield (index, `call(index)`) as each is finished, in any order.

    `may_start` is given the number of calls in flight. Once `stop` is set or a call raises, no
    more start, but those in flight are still yielded, since they are paid for.
    """
    finished: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()

    def work(index: int) -> None:
        try:
            finished.put((index, call(index)))
        except BaseException as error:
            stop.set()
            finished.put(error)

    sent = received = 0
    fatal = None
    try:
        while True:
            while sent < count and may_start(sent - received) and not stop.is_set():
                # Not a pool: Ctrl-C would wait for a pool's threads until they time out.
                threading.Thread(target=work, args=(sent,), daemon=True).start()
                sent += 1
            if received == sent:
                break
            outcome = finished.get()
            received += 1
            if isinstance(outcome, BaseException):
                fatal = fatal or outcome
            else:
                yield outcome
    finally:
        stop.set()
    if fatal:
        raise fatal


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
