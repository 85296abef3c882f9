"""A run's folder: how it is chosen and locked, and how nothing in it is ever lost.

A hidden record lists the files that runs wrote there, each with its hash. Any other file, and any
of those that was edited since, is the user's.
"""

import hashlib
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from filelock import Timeout
from pydantic import BaseModel, ValidationError

from voirdire.errors import InputError
from voirdire.progress import say
from voirdire.runs.result import Result, read_result
from voirdire.storage import lock_for, refusing_unwritable, user_path, write_atomically

PARAMETERS, RESULT = "parameters.yml", "result.json"
PAGES = ("notebook.ipynb", "report.html")
_RECORD = ".voirdire-run.json"
_of_notebooks: "WeakValueDictionary[Path, RunFolder]" = WeakValueDictionary()


class _Record(BaseModel):
    """`key` says which run it is.

    A file has two hashes, its last and its next, so that a kill between two writes disowns nothing.
    """

    key: str | None = None
    files: dict[str, list[str]] = {}


class RunFolder:
    """The folder of the run that `key` names. `claim` makes one. `inputs` are never changed."""

    def __init__(self, path: Path, key: str, inputs: Iterable[str | Path] = ()) -> None:
        self.path, self.key = path, key
        self.inputs = {Path(file).resolve() for file in inputs}
        self._lock = lock_for(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def lock(self) -> bool:
        """False if another run has the folder. The lock dies with its process."""
        if abandoned := _of_notebooks.pop(self.path.resolve(), None):
            abandoned.release()
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()

    def for_a_notebook(self) -> Self:
        """In place of a `with`: locked until `finish`, or until its start cell is run again."""
        _of_notebooks[self.path.resolve()] = self
        return self

    def finish(self) -> None:
        if _of_notebooks.get(self.path.resolve()) is self:
            self.release()

    @property
    def earlier(self) -> Result | None:
        """The result of the last run that finished here."""
        kept = [*self.path.glob(f"previous/{RESULT}"), *self.path.glob(f"previous/*/{RESULT}")]
        for file in sorted(kept, key=lambda file: -file.stat().st_mtime_ns):
            with suppress(InputError):
                return read_result(file)
        return None

    def write(self, name: str, text: str) -> Path:
        """Write one of the run's files. One of the user's under that name is refused."""
        file, record = self.path / name, _record_of(self.path)
        if name == PARAMETERS and self._is_input(file):  # which says what this would
            return file
        if obstacle := self.obstacle([name]):
            raise InputError(obstacle)
        last = [_hash(file)] if file.exists() else []
        record.key, record.files[name] = self.key, [*last, _hash(text.encode())]
        write_atomically(self.path / _RECORD, record.model_dump_json())
        write_atomically(file, text)
        return file

    def obstacle(self, patterns: Iterable[str]) -> str | None:
        """Why the run cannot write files of these names here, if it cannot."""
        record = _record_of(self.path)
        if self.path.resolve() in self.inputs:
            return f"{self.path} is an input of this run. Choose another --out."
        for pattern in patterns:
            for file in self.path.glob(pattern) if "*" in pattern else [self.path / pattern]:
                if self._is_input(file):
                    why = "is an input of this run"
                elif os.path.lexists(file) and not _is_as_written(self.path, file, record):
                    why = "is not as a run wrote it"
                else:
                    continue
                return f"{file} {why}, and would be replaced. Move it, or choose another --out."
        return None

    def set_aside(self) -> None:
        """Move an earlier run to `previous/`, unless it is this same run, which had stopped."""
        record = _record_of(self.path)
        names = [name for name in record.files if (self.path / name).is_file()]
        if all(map(_is_stage, names)) or (record.key == self.key and RESULT not in names):
            return
        place = self._room()
        staying = [name for name in names if not self._may_move(self.path, name, record)]
        # Moved before anything is copied: on a full disk, the old result must still be gone.
        _move(self.path, place, [name for name in [*names, _RECORD] if name not in staying])
        stages = [name for name in names if _is_stage(name) and name not in staying]
        files = {name: record.files[name] for name in [*staying, *stages]}
        record = _Record(key=self.key, files=files)
        write_atomically(self.path / _RECORD, record.model_dump_json())
        for name in staying:
            write_atomically(place / name, (self.path / name).read_bytes())
        for name in stages:  # so that this run can reuse them
            write_atomically(self.path / name, (place / name).read_bytes())
        say(f"The last run in {self.path} is kept in {place}.")

    def discard(self) -> None:
        """Remove a new folder, whose run found nothing."""
        for name in [*_record_of(self.path).files, _RECORD]:
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def _room(self) -> Path:
        """`previous/`, once the run in it has a number. If that may not move, a number."""
        previous = self.path / "previous"
        numbered = next(at for n in itertools.count(1) if not (at := previous / str(n)).exists())
        record = _record_of(previous)
        tops = (top for top in previous.glob("*") if not (top.name.isdigit() and top.is_dir()))
        files = (file for top in tops for file in (top, *top.rglob("*")) if not file.is_dir())
        names = [file.relative_to(previous).as_posix() for file in files]
        if not all(name == _RECORD or self._may_move(previous, name, record) for name in names):
            return numbered
        _move(previous, numbered, names)
        return previous

    def _may_move(self, folder: Path, name: str, record: _Record) -> bool:
        return _is_as_written(folder, folder / name, record) and not self._is_input(folder / name)

    def _is_input(self, file: Path) -> bool:
        return file.resolve() in self.inputs


def claim(
    out: str | Path | None,
    *,
    key: str,
    writes: Collection[str],
    inputs: Iterable[str | Path] = (),
    default: Path = Path("runs/run"),
) -> RunFolder:
    """A locked folder, with any earlier run in it set aside. Use it in a `with`.

    Args:
        out: The folder that the user named. Without it, `default` serves if no run with another
            key is there, and otherwise a folder beside it.
        key: What tells this run from others.
        writes: The names of the files that it will write, in which `*` stands for anything.
        inputs: The files that it reads.
    """
    inputs = list(inputs)
    with refusing_unwritable():
        for path in [user_path(out)] if out else _candidates(default, key):
            folder = RunFolder(path, key, inputs)
            is_locked, record = folder.lock(), _record_of(path)
            if not is_locked and (out or record.key == key):
                raise InputError(f"Another run is using {path}. Wait, or choose another --out.")
            obstacle, is_anothers = folder.obstacle(writes), record.files and record.key != key
            if is_locked and not obstacle and (out or not is_anothers):
                folder.set_aside()
                return folder
            folder.release()
    withdraw(out, inputs)
    raise InputError(obstacle)


def withdraw(out: str | Path | None, inputs: Iterable[str | Path]) -> None:
    """For a run that is refused: the last result in its folder must not pass for its own."""
    if not out:
        return
    with suppress(OSError, InputError), RunFolder(user_path(out), "", inputs) as folder:
        is_finished = any((folder.path / name).exists() for name in (RESULT, *PAGES))
        if is_finished and folder.path.resolve() not in folder.inputs and folder.lock():
            folder.set_aside()


def _candidates(default: Path, key: str) -> Iterator[Path]:
    own = default.with_name(f"{default.name}-{key[:6]}")
    if not own.exists():
        yield default
    yield own
    yield from (own.with_name(f"{own.name}-{number}") for number in itertools.count(2))


def files_named_in(value: Any) -> Iterator[Path]:
    """Each file that a text in these values names, alone or in a spec."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from files_named_in(item)
    elif isinstance(value, str | os.PathLike):
        target = str(value).partition(":")[2]
        for text in (str(value), target, target.rpartition(":")[0]):
            with suppress(InputError):
                if text and (path := user_path(text)).is_file():
                    yield path


def _record_of(folder: Path) -> _Record:
    with suppress(OSError, ValidationError):
        return _Record.model_validate_json((folder / _RECORD).read_bytes())
    # A folder may have no record, as in the book, so its files are known by their names.
    patterns = [PARAMETERS, "stages/*.json", "labels/*.jsonl"]
    try:
        result = read_result(folder / RESULT)
        patterns += [RESULT, *PAGES, *(("summary.md", "cases.csv") if result.checks else ())]
        patterns += {"rubric.txt", "rubric.json"} & {str(result.details.get("file"))}
    except InputError:
        stopped = folder / PARAMETERS
        has_stages = (folder / "stages").is_dir() and stopped.is_file()
        if not has_stages or not stopped.read_bytes().startswith(b"format:"):
            return _Record()
    files = (file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
    return _Record(files={file.relative_to(folder).as_posix(): [_hash(file)] for file in files})


def _is_as_written(folder: Path, file: Path, record: _Record) -> bool:
    name = file.relative_to(folder).as_posix()
    if name not in record.files or file.is_symlink() or not file.is_file():
        return False
    return _is_stage(name) or _hash(file) in record.files[name]  # a damaged stage is made again


def _is_stage(name: str) -> bool:
    return name.startswith("stages/")


def _hash(content: Path | bytes) -> str:
    content = content.read_bytes() if isinstance(content, Path) else content
    return hashlib.sha256(content).hexdigest()[:16]


def _move(source: Path, target: Path, names: Iterable[str]) -> None:
    for name in names:
        if (source / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).rename(target / name)
