"""What users made with the first release, and the runs that the book was recorded with."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

import voirdire
from support.project import STUDIES, recorded_folders
from voirdire import studies
from voirdire.runs.notebooks import execute_here

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="A function's key holds its bytecode.")
def test_a_script_runs_again_in_its_folders_and_repeats_no_call(users_folder):
    paid = Path("calls.log").read_text().split()
    Path("calls.log").write_text("")
    made = runpy.run_path("script.py")
    assert set(paid).isdisjoint(Path("calls.log").read_text().split())
    assert made["verdicts"]["score"].tolist() == [0, 1, 0, 1]
    for name in ("typos", "phrase"):
        before = voirdire.read_result(RELEASED / "runs" / name)
        assert before.findings.items() <= made[name].findings.items()
    spent = voirdire.read_result(RELEASED / "runs/typos").counts
    cost = made["typos"].counts["from_empty_cache"]
    assert cost["calls"] == cost["untimed_calls"] == spent["judge_calls"] + spent["generations"]


@pytest.mark.parametrize("name", ["typos", "phrase"])
def test_a_run_folder_opens_and_replays(name, capsys):
    run = studies.open_run(RELEASED / "runs" / name)
    assert all(len(run.table(stage)) for stage in run.stages)
    execute_here(run.study.path, {"replay": True}, run.folder, {})
    assert "differs" not in capsys.readouterr().err


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_a_replay_reports_a_finding_that_is_not_the_stored_one(study, capsys):
    """The book's test relies on this to hold every recorded run to its `result.json`."""
    run = studies.open_run(recorded_folders(study)[0])
    run.finish(run.findings)
    assert capsys.readouterr().err == ""
    name = next(iter(run.findings))
    run.finish(run.findings | {name: voirdire.metrics.Estimate(-7.0, -8.0, -6.0, 3)})
    assert f"differs from its result: {name}\n" in capsys.readouterr().err
