"""Making one run: from parameters to a finished folder."""

import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import nbformat
from filelock import FileLock, Timeout
from nbformat import NotebookNode

from voirdire.errors import InputError
from voirdire.report.pages import render_report
from voirdire.runs.notebooks import execute_here, execute_in_kernel
from voirdire.runs.parameters import default_folder, label_objects, resolve
from voirdire.runs.result import Result, read_result
from voirdire.runs.run_parameters import RunParameters
from voirdire.runs.study import Study
from voirdire.storage import digest, write_atomically


def run_here(
    study: Study, given: Mapping[str, Any], out: str | Path | None, *, fresh: bool
) -> Result:
    """The result of a run in this process, whose parameters may be objects."""
    values, objects = label_objects(given)
    parameters = resolve(study, values)
    folder = Path(out) if out else default_folder(study, parameters)
    with _alone_in(folder):
        cell = parameters.model_dump() | {"fresh": fresh}
        notebook = execute_here(study.path, cell, folder, objects)
        return _write_pages(notebook, folder, f"{study.title}: {parameters.name}")


def run_in_kernel(study: Study, parameters: RunParameters, folder: Path, *, fresh: bool) -> Result:
    cell = parameters.model_dump() | {"fresh": fresh}
    return run_notebook(study.path, cell, folder, f"{study.title}: {parameters.name}")


def run_notebook(path: Path, given: Mapping[str, Any], folder: Path, title: str) -> Result:
    """The result of any notebook that starts and finishes a run. `given` wins over its cell."""
    if isinstance(given.get("request"), Mapping):
        raise InputError("Give the request as a file, so that no header is saved with the run.")
    with _alone_in(folder):
        earlier = _result_times(folder)
        notebook = execute_in_kernel(path, given, folder)
        if _result_times(folder) in ([], earlier):
            raise InputError(f"{path} wrote no result: it must call start_run and run.finish.")
        return _write_pages(notebook, folder, title)


def _result_times(folder: Path) -> list[int]:
    return [file.stat().st_mtime_ns for file in folder.glob("result.json")]


def _alone_in(folder: Path) -> AbstractContextManager[object]:
    """Two runs in one folder would mix their stages. The lock dies with its process."""
    name = f"voirdire-{digest([str(folder.resolve()), str(Path.home())])[:16]}.lock"
    try:
        return FileLock(Path(tempfile.gettempdir(), name)).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is using {folder}. Wait, or choose another --out.") from None


def _write_pages(notebook: NotebookNode, folder: Path, title: str) -> Result:
    notebook.metadata["run_title"] = title
    write_atomically(folder / "notebook.ipynb", nbformat.writes(notebook))
    write_atomically(folder / "report.html", render_report(notebook, title))
    return read_result(folder)
