"""The checkout and its studies, reached through public names as a user would reach them."""

import os
from pathlib import Path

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


def recorded_folders(study):
    return [run.folder for run in studies.recorded_runs(study.name).values()]


def make_generator(model, budget=None, **settings):
    given = {"model": {"spec": model, **settings}, "budget": budget}
    return start_run(studies.treval, given).make_generator()
