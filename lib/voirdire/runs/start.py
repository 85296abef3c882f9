"""From a notebook's globals to the run that they describe."""

import os
import re
from ast import literal_eval
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import nbformat
from IPython.core.getipython import get_ipython

from voirdire.errors import InputError
from voirdire.progress import say
from voirdire.report.theme import set_theme
from voirdire.runs.parameters import default_folder, label_objects, resolve
from voirdire.runs.run import Replay, Run
from voirdire.runs.study import Study

# The runner names the folder here and not in a parameter, to keep its path out of the notebook.
FOLDER_VARIABLE = "VOIRDIRE_RUN_FOLDER"
# Under this name `voirdire.run` hands over what a parameter cannot spell: a function, a table.
OBJECTS = "_voirdire_objects"
_CONTROLS = ("out", "fresh", "replay")
_ASSIGNED = re.compile(r"^(\w+)(?:: [^=\n]+)? ?=", re.MULTILINE)
_INJECTED = re.compile(r"^(\w+) = (.*(?:\n[ )}\]].*)*)", re.MULTILINE)
_skipped: set[str] = set()


def start_run(study: ModuleType | Study, namespace: Mapping[str, Any]) -> Run:
    """The run that a notebook's parameters describe, once they are checked.

    Args:
        study: One of `voirdire.studies`, such as `studies.treval`.
        namespace: The notebook's `globals()`, or any mapping. A parameter that is missing or
            `...` takes the profile's value. `out` names the run's folder, `fresh` recomputes
            every stage, and `replay` reads a finished run in `out` and computes nothing.
    """
    study = study.STUDY if isinstance(study, ModuleType) else study
    names = [name for name in namespace if name in study.parameters.model_fields]
    names += _injected_names(namespace)
    given = {name: namespace[name] for name in names if namespace[name] is not ...}
    folder = {**os.environ, **namespace}.get(FOLDER_VARIABLE) or namespace.get("out")
    is_replay = _is_true(namespace, "replay")
    _skip_live_cells(study, is_replay)
    run: Run
    if is_replay:
        if not folder:
            raise InputError("To replay a run, name its folder in the parameter out.")
        run = Replay(study, Path(folder))
    else:
        values, objects = label_objects(given)
        parameters = resolve(study, values)
        folder = Path(str(folder)) if folder else default_folder(study, parameters)
        objects = {**namespace.get(OBJECTS, {}), **objects}
        run = Run(study, parameters, folder, objects, fresh=_is_true(namespace, "fresh"))
    run._left_to_profile = [name for name in names if name not in given]
    set_theme()
    return run


def _injected_names(namespace: Mapping[str, Any]) -> list[str]:
    """What papermill set, but for the notebook's variables. It only warns of a mistyped name."""
    cells = list(namespace.get("In", ()))
    places = [place for place, cell in enumerate(cells) if cell.startswith("# Parameters\n")]
    if not places:
        return []
    for name, text in _INJECTED.findall(cells[places[-1]]):
        with suppress(ValueError, SyntaxError):  # papermill writes only literals
            if repr(literal_eval(text)) != repr(namespace[name]):
                say(f"A later cell sets {name} again, so the value that was given is not used.")
    declared = {*_CONTROLS, *_ASSIGNED.findall("\n".join(cells[: places[-1]]))}
    return [name for name in _ASSIGNED.findall(cells[places[-1]]) if name not in declared]


def _is_true(namespace: Mapping[str, Any], name: str) -> bool:
    text = str(namespace.get(name, False)).lower()
    if text not in ("true", "false"):
        raise InputError(f"The parameter {name} is true or false, not {text!r}.")
    return text == "true"


def _skip_live_cells(study: Study, is_replay: bool) -> None:
    """A kernel is told nothing of tags, so it knows a `live` cell by its text."""
    _skipped.clear()
    if is_replay and (shell := get_ipython()):
        cells = nbformat.read(study.path, 4).cells
        _skipped.update(c.source.strip() for c in cells if "live" in c.metadata.get("tags", ()))
        if _unless_skipped not in shell.input_transformers_cleanup:
            shell.input_transformers_cleanup.append(_unless_skipped)


def _unless_skipped(lines: list[str]) -> list[str]:
    return [] if "".join(lines).strip() in _skipped else lines
