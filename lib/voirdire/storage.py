"""Where files live, how they are written safely, and how content is fingerprinted."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from voirdire.errors import InputError, exhausted


def cache_folder() -> Path:
    """The folder for cached verdicts and downloads; `VOIRDIRE_CACHE` moves it."""
    chosen = os.environ.get("VOIRDIRE_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("voirdire")


def user_path(text: str | Path) -> Path:
    """A path as a user typed it, with `~` expanded. Text that cannot be a path is refused."""
    try:
        path = Path(text).expanduser()
        path.exists()
    except (OSError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot use {str(text)[:80]!r} as a file's name: {cause}") from None
    return path


def book_source() -> Path:
    """The folder that holds `notebooks/` and `book/`: inside the wheel, or the checkout."""
    package = Path(__file__).resolve().parent
    bundled = package / "_bundled"
    return bundled if bundled.is_dir() else package.parents[1]


def lock_for(path: Path) -> FileLock:
    """A lock that this user's processes share. It is local, since a mounted drive may have none."""
    name = f"voirdire-{digest([str(path.resolve()), str(Path.home())])[:16]}.lock"
    return FileLock(Path(tempfile.gettempdir(), name), thread_local=False)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write so that a killed process leaves the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise _unwritable(path, error) from None


@contextmanager
def refusing_unwritable() -> Iterator[None]:
    """A place that the user chose and that cannot be written to is bad input, not a bug."""
    try:
        yield
    except OSError as error:
        raise _unwritable(error.filename2 or error.filename or "the disk", error) from None


def _unwritable(place: object, error: OSError) -> InputError:
    remedy = " Make room, and run again: what was finished is cached." if exhausted(error) else ""
    return InputError(f"Cannot write to {place}: {error.strerror}.{remedy}")


def digest(value: object) -> str:
    """The sha256 of a JSON-compatible value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
