"""Names that are moving to `study` and `run_parameters`."""

from pathlib import Path
from typing import Any

import yaml

from voirdire.runs.run_parameters import RunParameters, read_parameters
from voirdire.runs.study import Study, named_runs, recorded_folders, resolve

__all__ = ["default_folder", "profile_of", "read_parameters", "recorded_folders", "resolve"]


def profile_of(study: Study, profile: str) -> dict[str, Any]:
    tables = yaml.safe_load(Path(__file__).with_name("tables.yml").read_text("utf-8"))
    return {"runs": named_runs(study, profile), "tables": tables.get(study.name)}


def default_folder(study: Study, parameters: RunParameters, root: Path = Path("runs")) -> Path:
    return root / f"{study.name}-{parameters.name}"
