"""Running a study, an audit or a hardening by its name."""

from importlib import import_module
from pathlib import Path
from typing import Any, cast

from voirdire.auditing.commands import AUDIT, HARDEN
from voirdire.runs.execute import run_here
from voirdire.runs.result import Result
from voirdire.studies.registry import find_study

_TOOLS = {tool.name: tool for tool in (AUDIT, HARDEN)}


def run(
    study: str, *, out: str | Path | None = None, fresh: bool = False, **parameters: Any
) -> Result:
    """The result of a study, which runs in this process and writes its folder.

    Args:
        study: The study's name, such as `phrase-attack`.
        out: The run's folder; by default `runs/STUDY-NAME`.
        fresh: Recompute every stage, even one whose inputs have not changed.
        **parameters: What `voirdire run STUDY --help` lists. Here a judge, model,
            perturbation or defence may be a function or an object, `data` a DataFrame, a list of
            dictionaries or rows, and `request` a dictionary.
    """
    if study in _TOOLS:
        conduct = import_module(f"voirdire.{_TOOLS[study].planner}").conduct
        return cast(Result, conduct(parameters, out))
    return run_here(find_study(study), parameters, out, fresh=fresh)
