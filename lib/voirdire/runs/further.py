"""A study's further notebooks: each is one more experiment over the first notebook's run.

    first notebook    set-up, the main experiment │ run_further │ the findings
    further notebook               first_notebook │ its cells   │ first.finish()

Whichever of the two the reader runs, the other supplies the rest.
"""

import re
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from nbformat import NotebookNode

from voirdire.report.display import send
from voirdire.report.pages import FURTHER
from voirdire.runs.notebooks import read_notebook, run_cell
from voirdire.runs.run import Replay, Run
from voirdire.runs.study import Study

_FIRST, _DONE = "_voirdire_first", "_voirdire_done"
_SETTING_UP = {"colab", "parameters"}


class FirstNotebook:
    """The variables of a study's first notebook, as attributes: `first.run`, `first.rows`."""

    def __init__(self, names: dict[str, Any], rest: Iterable[NotebookNode] = ()) -> None:
        self._names, self._rest = names, list(rest)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._names:
            raise AttributeError(f"The study's first notebook has no variable {name!r}.")
        return self._names[name]

    def finish(self) -> None:
        """Run the first notebook's last cells, which write the result."""
        for cell in self._rest:
            _run(cell, self._names)


def first_notebook(study: ModuleType, name: str, namespace: Mapping[str, Any]) -> FirstNotebook:
    """Run a study's main experiment, for the further notebook `name` to go on from.

    Args:
        study: One of `voirdire.studies`, such as `studies.phrase`.
        name: The further notebook's file name, so that it is not run a second time.
        namespace: Its `globals()`. Its parameters replace those of the first notebook.
    """
    if (first := namespace.get(_FIRST)) is not None:
        return FirstNotebook(first)
    cells = [cell for cell in read_notebook(study.STUDY.path).cells if cell.cell_type == "code"]
    names: dict[str, Any] = {"__name__": "__notebook__"}
    end = next(at for at, cell in enumerate(cells) if FURTHER in cell.metadata.tags)
    for cell in cells[:end]:
        if "colab" not in cell.metadata.tags:
            _run(cell, names)
        if "parameters" in cell.metadata.tags:
            names |= {key: value for key, value in namespace.items() if not key.startswith("__")}
            names[_DONE] = name
    return FirstNotebook(names, cells[end:])


def run_further(namespace: dict[str, Any]) -> None:
    """Run and show each further notebook whose parameter is set. `namespace` is `globals()`."""
    run: Run = namespace["run"]
    for name in further_notebooks(run.study, run.parameters):
        if name == namespace.get(_DONE):
            continue
        names = {"__name__": "__notebook__", _FIRST: namespace}
        for cell in read_notebook(run.study.path.with_name(name)).cells:
            tags = set(cell.metadata.tags)
            if tags & _SETTING_UP:
                continue
            if cell.cell_type == "code":
                outputs = _run(cell, names, run)
            else:  # one level down, under the first notebook's title
                text = re.sub(r"\A#", "##", cell.source)
                about = {FURTHER: True, "optional": "optional" in tags}
                outputs = [NotebookNode(data={"text/markdown": text}, metadata=about)]
            for output in outputs if "chapter" not in tags else ():
                send(output.get("data") or {"text/plain": output.text}, output.get("metadata", {}))


def further_notebooks(study: Study, parameters: Any) -> list[str]:
    """The file names of those that these parameters ask for. One that lists none always runs."""
    return [
        name
        for name, keys in study.further.items()
        if not keys or any(getattr(parameters, key) for key in keys)
    ]


def _run(cell: NotebookNode, names: dict[str, Any], run: Run | None = None) -> list[NotebookNode]:
    if "live" in cell.metadata.tags and isinstance(run or names.get("run"), Replay):
        return []
    return run_cell(cell, "<notebook>", names)
