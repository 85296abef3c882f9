"""The checkout and its studies, reached through public names as a user would reach them."""

import os
from dataclasses import replace
from pathlib import Path

import nbformat

from voirdire import start_run, studies

ROOT = Path(__file__).resolve().parents[2]
CHAPTERS = (
    studies.phrase,
    studies.drift,
    studies.treval,
    studies.dpo,
    studies.frontier,
)
STUDIES = {module.STUDY.name: module.STUDY for module in CHAPTERS}


def cache_folder():
    """Each test has its own, from conftest.py."""
    return Path(os.environ["VOIRDIRE_CACHE"])


def parameters_of(study, given):
    return start_run(study, given).parameters


def edited_study(study, old, new, folder):
    """The study, with a reader's copy of its notebook in which one text is replaced."""
    notebook = nbformat.read(study.path, 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace(old, new)
    nbformat.write(notebook, folder / "edited.ipynb")
    return replace(study, notebook=str(folder / "edited.ipynb"))


def recorded_folders(study):
    """With those that have no page."""
    return [run.folder for run in studies.recorded_runs(study.name).values()]


def make_generator(model, budget=None, **settings):
    given = {"model": {"spec": model, **settings}, "budget": budget}
    return start_run(studies.treval, given).make_generator()
