"""Making one run of a notebook: from parameters to a finished folder."""

import ast
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from voirdire.errors import InputError
from voirdire.report.pages import render_report
from voirdire.runs.folder import PAGES, PARAMETERS, RESULT, RunFolder, claim, files_named_in
from voirdire.runs.keys import run_key
from voirdire.runs.notebooks import execute_here, execute_in_kernel, read_notebook
from voirdire.runs.result import Result, read_result
from voirdire.runs.run_parameters import RunParameters, label_objects, refuse_secrets
from voirdire.runs.start import Handed, claim_for, explained, resolve_for, syntax_of
from voirdire.runs.study import Study


def run_here(
    study: Study,
    given: Mapping[str, Any],
    out: str | Path | None = None,
    *,
    fresh: bool = False,
    inputs: Iterable[str | Path] = (),
) -> Result:
    """The result of a run in this process, whose parameters may be objects."""
    values, objects = label_objects(given)
    parameters = resolve_for(study, values, out, inputs)
    with explained(), claim_for(study, parameters, objects, out, inputs, pages=PAGES) as folder:
        cell = parameters.model_dump() | {"fresh": fresh}
        notebook = execute_here(study.path, cell, _handed(folder, study.path), objects)
        return _write_pages(notebook, folder, f"{study.title}: {parameters.name}")


def run_in_kernel(
    study: Study,
    parameters: RunParameters,
    out: Path | None = None,
    *,
    fresh: bool = False,
    root: Path = Path("runs"),
    inputs: Iterable[str | Path] = (),
) -> Result:
    """The result of a run in a kernel of its own. Without `out`, its folder is in `root`."""
    refuse_secrets(parameters.model_dump())
    with claim_for(study, parameters, {}, out, inputs, root=root, pages=PAGES) as folder:
        cell = parameters.model_dump() | {"fresh": fresh}
        notebook = execute_in_kernel(study.path, cell, _handed(folder, study.path))
        return _write_pages(notebook, folder, f"{study.title}: {parameters.name}")


def run_notebook(
    path: Path,
    given: Mapping[str, Any],
    out: Path | None = None,
    *,
    inputs: Iterable[str | Path] = (),
) -> Result:
    """The result of any notebook that starts and finishes a run. `given` wins over its cell."""
    refuse_secrets(given)
    cells = read_notebook(path).cells
    typed = [cell.source for cell in cells if "parameters" in " ".join(cell.metadata.tags)]
    values = {name: value for name, value in given.items() if name != "fresh"}
    texts = [node.value for node in syntax_of(path) if isinstance(node, ast.Constant)]
    with claim(
        out,
        key=run_key(str(path.resolve()), values | {"cells": typed}, {}),
        writes=[PARAMETERS, RESULT, *PAGES],
        inputs=[path, *inputs, *files_named_in([values, texts])],
        default=Path("runs", path.stem),
    ) as folder:
        notebook = execute_in_kernel(path, given, _handed(folder, path, given))
        if not (folder.path / RESULT).exists():
            raise InputError(f"{path} wrote no result: it must call start_run and run.finish.")
        return _write_pages(notebook, folder, path.stem)


def _handed(folder: RunFolder, notebook: Path, given: Mapping[str, Any] | None = None) -> Handed:
    return Handed(
        folder=folder.path,
        notebook=notebook.resolve(),
        key=folder.key,
        inputs=list(folder.inputs),
        given=dict(given or {}),
    )


def _write_pages(notebook: NotebookNode, folder: RunFolder, title: str) -> Result:
    notebook.metadata["run_title"] = title
    folder.write("notebook.ipynb", nbformat.writes(notebook))
    folder.write("report.html", render_report(notebook, title))
    return read_result(folder.path)
