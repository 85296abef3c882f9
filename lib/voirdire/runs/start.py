"""Starting a run: from a notebook's globals, or from the arguments of a plain function."""

import ast
import linecache
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

import nbformat
from IPython.core.getipython import get_ipython
from IPython.core.inputtransformer2 import TransformerManager
from pydantic import BaseModel

from voirdire.errors import InputError, VoirdireError, exhausted, suggestion
from voirdire.judges.judge import Usage
from voirdire.progress import say
from voirdire.runs.folder import PARAMETERS, RESULT, RunFolder, claim, files_named_in, withdraw
from voirdire.runs.keys import run_key
from voirdire.runs.run import Replay, Run
from voirdire.runs.run_parameters import (
    RunParameters,
    as_it_was_made,
    label_objects,
    read_parameters,
)
from voirdire.runs.study import Study, named, named_runs, profile_folder, resolve
from voirdire.storage import user_path

# A variable and not a parameter, to keep paths out of the executed notebook.
HANDED = "VOIRDIRE_HANDED"
# Under this name `voirdire.run` hands over what a parameter cannot spell: a function, a table.
OBJECTS = "_voirdire_objects"
CONTROLS = ("out", "fresh", "replay", "format")
_LITERALS = (str, int, float, list, tuple, dict, type(None))
_skipped: set[str] = set()


class Handed(BaseModel):
    """What the runner tells a notebook: the folder that it has claimed, and the values it gave."""

    folder: Path
    notebook: Path
    key: str = ""
    inputs: list[Path] = []
    given: dict[str, Any] = {}


def start_run(study: ModuleType | Study, namespace: Mapping[str, Any]) -> Run:
    """The run that a notebook's parameters describe, once they are checked.

    Args:
        study: One of `voirdire.studies`, such as `studies.treval`.
        namespace: The notebook's `globals()`, or a mapping of parameters, in which a missing one
            takes the profile's value. `out` names the run's folder, `fresh` recomputes every
            stage, and `replay` reads a finished run in `out` and computes nothing.
    """
    from voirdire.report.theme import set_theme  # which a plain function has no use for

    study = study.STUDY if isinstance(study, ModuleType) else study
    is_globals = "__builtins__" in namespace
    text = namespace.get(HANDED) or (is_globals and os.environ.get(HANDED))
    handed = Handed.model_validate_json(text) if text else None
    out, is_replay = handed.folder if handed else namespace.get("out"), _is(namespace, "replay")
    _skip_live_cells(handed.notebook if handed else study.path, is_replay)
    set_theme()
    if is_replay:
        if not out:
            raise InputError("To replay a run, name its folder in the parameter out.")
        return Replay(study, user_path(str(out)))
    given = {name: value for name, value in namespace.items() if name not in CONTROLS}
    if is_globals:
        _refuse_mistyped(study, namespace, handed)
        given = {name: given[name] for name in study.parameters.model_fields if name in given}
    values, objects = label_objects(
        as_it_was_made(given) if namespace.get("format") == 1 else given
    )
    is_notebook = is_globals and "__file__" not in namespace
    parameters = _of_cells(study, values, handed) if is_notebook else resolve(study, values)
    objects = {**namespace.get(OBJECTS, {}), **objects}
    if handed and handed.key:
        folder = RunFolder(handed.folder, handed.key, handed.inputs)
    else:
        folder = claim_for(study, parameters, objects, str(out) if out else None).for_a_notebook()
    return Run(study, parameters, folder, objects, _is(namespace, "fresh"))


@contextmanager
def running(
    study: Study,
    given: Mapping[str, Any],
    *,
    out: str | Path | None = None,
    fresh: bool = False,
    inputs: Iterable[str | Path] = (),
) -> Iterator[Run]:
    """A run with no notebook. Its folder is locked while this lasts."""
    values, objects = label_objects(given)
    parameters = resolve_for(study, values, out, inputs)
    with explained(), claim_for(study, parameters, objects, out, inputs) as folder:
        run = Run(study, parameters, folder, objects, fresh)
        run.models.client.is_kept = False  # no cell can edit a judge between two calls
        is_new = not out and not folder.path.exists()
        try:
            yield run
        except InputError:
            # Or the corrected command would find its usual folder taken by the mistaken one.
            if is_new and not run.stages and run.models.client.usage == Usage():
                folder.discard()
            raise


def resolve_for(
    study: Study, values: Mapping[str, Any], out: str | Path | None, inputs: Iterable[str | Path]
) -> RunParameters:
    """As `resolve`. A mistake leaves no earlier result in `out`."""
    try:
        return resolve(study, values)
    except InputError:
        withdraw(out, _inputs_of(values, inputs))
        raise


def _inputs_of(values: Mapping[str, Any], others: Iterable[str | Path]) -> list[Path]:
    runs = [str(value) for name, value in values.items() if name.endswith("_run") and value]
    specs = (value for value in values.values() if isinstance(value, str))
    runs += [spec.removeprefix("hardened:") for spec in specs if spec.startswith("hardened:")]
    return [*map(Path, [*others, *runs]), *files_named_in(values)]


@contextmanager
def explained() -> Iterator[None]:
    """A full disk or memory is no bug, whichever library meets it."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, VoirdireError) and (full := exhausted(error)):
            raise full from error
        raise


def claim_for(
    study: Study,
    parameters: RunParameters,
    objects: Mapping[str, Any],
    out: str | Path | None,
    inputs: Iterable[str | Path] = (),
    *,
    root: Path = Path("runs"),
    pages: Iterable[str] = (),
) -> RunFolder:
    """The run's folder. `inputs` are the files that it reads and that no parameter names."""
    values, inputs = parameters.model_dump(), [Path(file) for file in inputs]
    writes = [PARAMETERS, RESULT, *pages, *study.writes]
    default = root / f"{study.name}-{parameters.name}"
    # A run may be repeated in place from its own file, which then needs no change.
    for file in (file for file in inputs if file.name == PARAMETERS):
        with suppress(InputError):
            stored = resolve(study, read_parameters(file)).model_dump()
            if run_key(study.name, stored, {}) == run_key(study.name, values, {}):
                writes.remove(PARAMETERS)
                break
    key = run_key(study.name, values, objects)
    return claim(out, key=key, writes=writes, inputs=_inputs_of(values, inputs), default=default)


def _of_cells(study: Study, values: dict[str, Any], handed: Handed | None) -> RunParameters:
    """A notebook's values stand. Only the runner's `--profile` can replace its defaults."""
    parameters, given = study.parameters.check(values), handed.given if handed else {}
    for name, value in given.items():
        if values.get(name, value) != value:
            say(f"A later cell sets {name} again, so the value that was given is not used.")
    is_a_name = parameters.name in (None, *named_runs(study, parameters.profile))
    if is_a_name and "profile" in given:
        kept = {*given, *parameters.model_dump(exclude_defaults=True)}
        return resolve(study, {name: values[name] for name in values.keys() & kept})
    if is_a_name and parameters.profile != "quick":
        raise InputError(
            "In a notebook, `profile` changes no value. Give papermill a profile's file with -f, "
            f"from {profile_folder(study, parameters.profile)}, or use `voirdire run --profile`."
        )
    return resolve(study, values) if is_a_name else named(parameters)


def _refuse_mistyped(study: Study, namespace: Mapping[str, Any], handed: Handed | None) -> None:
    """A value that is no parameter, and that nothing is known to use, would be silently ignored."""
    known = [*study.parameters.model_fields, *CONTROLS]
    own = handed.notebook if handed else namespace.get("__file__")
    names = [node for node in syntax_of(Path(own or study.path)) if isinstance(node, ast.Name)]
    # The study's own notebook sets nothing by mistake. In the user's code a name must be read.
    used = {name.id for name in names if not own or isinstance(name.ctx, ast.Load)}
    # Once the notebook has run, it also holds whatever its reader has looked at since.
    has_run = any(isinstance(value, Run) for value in namespace.values())
    for value in namespace.values():
        used |= set(getattr(getattr(value, "__code__", None), "co_names", ()))
    values = [namespace[name] for name in known if name in namespace]
    values += [item for value in values if isinstance(value, list | tuple) for item in value]
    passed = {id(value) for value in values if not isinstance(value, int | None)}
    for name, value in namespace.items():
        is_defined = isinstance(value, ModuleType) or getattr(value, "__name__", None) == name
        if name in (*known, *used) or name[0] == "_" or not name.islower() or is_defined:
            continue
        is_suspect = isinstance(value, _LITERALS) and not has_run
        if id(value) not in passed and (is_suspect or get_close_matches(name, known, cutoff=0.8)):
            raise InputError(
                f"There is no parameter {name!r}.{suggestion(name, known)} In a live kernel, "
                f"`del {name}` too. A variable of your own goes in capitals, or below start_run."
            )


def syntax_of(file: Path) -> Iterator[ast.AST]:
    """Every node of the code in a notebook or a script."""
    if file.suffix == ".ipynb":
        sources = [c.source for c in nbformat.read(file, 4).cells if c.cell_type == "code"]
    else:
        sources = ["".join(linecache.getlines(str(file)))]
    for source in sources:
        with suppress(SyntaxError):  # which running it will report
            yield from ast.walk(ast.parse(TransformerManager().transform_cell(source)))


def _is(namespace: Mapping[str, Any], name: str) -> bool:
    text = str(namespace.get(name, False)).lower()
    if text not in ("true", "false"):
        raise InputError(f"The parameter {name} is true or false, not {text!r}.")
    return text == "true"


def _skip_live_cells(notebook: Path, is_replay: bool) -> None:
    """A kernel is told nothing of tags, so it knows a `live` cell by its text."""
    _skipped.clear()
    if is_replay and (shell := get_ipython()):
        cells = nbformat.read(notebook, 4).cells
        _skipped.update(c.source.strip() for c in cells if "live" in c.metadata.get("tags", ()))
        if _unless_skipped not in shell.input_transformers_cleanup:
            shell.input_transformers_cleanup.append(_unless_skipped)


def _unless_skipped(lines: list[str]) -> list[str]:
    return [] if "".join(lines).strip() in _skipped else lines
