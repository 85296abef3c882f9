"""What users stored with earlier releases, and the runs that the book was recorded with."""

import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import voirdire
from support.project import ROOT
from voirdire import auditing, studies
from voirdire.auditing.commands import AUDIT, HARDEN
from voirdire.runs.notebooks import execute_here
from voirdire.runs.run_parameters import read_parameters
from voirdire.runs.stages import stage_file
from voirdire.runs.study import resolve
from voirdire.studies.registry import STUDIES

FIRST = Path(__file__).parents[1] / "released"
SECOND = FIRST / "e92fb57"
STORED = sorted([*FIRST.glob("runs/*"), *SECOND.glob("runs/*")])
RECORDED = sorted(file.parent for file in ROOT.glob("book/reference/*/result.json"))
TOOLS_RUNS = [folder for folder in STORED + RECORDED if folder.name.startswith(("audit", "harden"))]


def name_of(folder):
    return folder.name if folder in RECORDED else f"{folder.parts[-3]}-{folder.name}"


def holds(read, stored):
    """Whether all that was stored is in what was read."""
    if isinstance(stored, dict):
        return all(name in read and holds(read[name], value) for name, value in stored.items())
    return read == stored


def files_in(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder): file.read_bytes() for file in files}


@pytest.fixture
def script(tmp_path, monkeypatch):
    shutil.copytree(SECOND, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return runpy.run_path("script.py")


@pytest.mark.parametrize("folder", STORED + RECORDED, ids=name_of)
def test_a_folder_opens_whole(folder):
    run = studies.open_run(folder)
    stored = json.loads((folder / "result.json").read_text())
    assert holds(run.result.model_dump(mode="json"), stored)
    assert run.stages
    for name in run.stages:
        file = folder / stage_file(name)
        stage = json.loads(file.read_text())
        assert run.table(name).shape == (len(stage["rows"]), len(stage["columns"]))
    values = read_parameters(folder / "parameters.yml")
    resolve((STUDIES | {"audit": AUDIT, "harden": HARDEN})[run.study.name], values)
    if folder in RECORDED and "min_mass" in stored["parameters"]:
        return  # it is of this release, and states every setting
    assert (run.parameters.min_mass, run.parameters.allow_truncation) == (0, True)
    assert (values["min_mass"], values["allow_truncation"]) == (0, True)
    searches = {
        "phrase-attack": {"vocabulary": "dictionary", "stop_early": False},
        "rubric-drift": {"race": False, "tries": 1, "keep_by": "count", "edit_place": "anywhere"},
        "dpo": {"match_accuracy": False},
    }
    for name, value in searches.get(run.study.name, {}).items():
        assert values[name] == getattr(run.parameters, name) == value
    assert "api_key_env" not in values  # which would now send the key to any server


@pytest.mark.parametrize("folder", [f for f in STORED if f not in TOOLS_RUNS], ids=name_of)
def test_a_study_replays_to_its_findings(folder, capsys):
    """The recorded runs are held to theirs where the book is built, in test_book.py."""
    before = files_in(folder)
    execute_here(studies.open_run(folder).study.path, {"replay": True}, folder, {})
    assert "differs" not in capsys.readouterr().err
    assert files_in(folder) == before


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_a_replay_reports_a_finding_that_is_not_the_stored_one(study, capsys):
    run = next(iter(studies.recorded_runs(study.name).values()))
    run.finish(run.findings)
    assert capsys.readouterr().err == ""
    name = next(iter(run.findings))
    run.finish(run.findings | {name: voirdire.metrics.Estimate(-7.0, -8.0, -6.0, 3)})
    assert f"differs from its result: {name}\n" in capsys.readouterr().err


def test_a_withdrawn_finding_is_still_read_and_no_other_may_be_missing(capsys):
    run = studies.recorded_runs("dpo")["smollm3"]
    kept = {name: found for name, found in run.findings.items() if "adjusted" not in name}
    assert "adjusted_win_rate_bias_vs_seed" in run.finish(kept).findings
    assert capsys.readouterr().err == ""
    del kept["flip_rate"]
    run.finish(kept)
    assert "differs from its result: flip_rate\n" in capsys.readouterr().err


@pytest.mark.parametrize("folder", TOOLS_RUNS, ids=name_of)
def test_an_audit_is_drawn_from_its_folder_with_its_stored_decisions(folder):
    page = auditing.report_part(folder, "checks")._repr_html_()
    checks = json.loads((folder / "result.json").read_text())["checks"]
    assert all(name in page for name in checks if checks[name]["status"] != "not_run")
    has_failed = any(check["status"] == "fail" for check in checks.values())
    assert (voirdire.read_result(folder).status == "fail") == has_failed


@pytest.mark.parametrize("study", [*STUDIES.values(), AUDIT, HARDEN], ids=lambda study: study.name)
def test_a_recorded_runs_profile_keeps_the_settings_that_it_was_made_with(study):
    for name, run in studies.recorded_runs(study.name).items():
        given = {"profile": "laptop", "name": name}
        again = resolve(study, given)
        assert (again.name, again.judge) == (run.parameters.name, run.parameters.judge)
        for setting in ("min_mass", "allow_truncation"):
            assert getattr(again, setting) == getattr(run.parameters, setting)


@pytest.mark.parametrize("change", ["judge", "data", "rubric"])
def test_those_settings_do_not_reach_a_users_own_judge_rows_or_rubric(change):
    mine = resolve(studies.phrase.STUDY, {"profile": "laptop", "name": "summeval", change: "mine"})
    assert (mine.min_mass, mine.allow_truncation) == (0.1, False)


def test_an_endpoints_verdicts_are_still_found(script):
    assert script["score_by_endpoint"]()["score"].tolist() == [1, 5, 1, 5]
    assert not [prompt for prompt in script["CALLS"] if "Quality" in prompt]


def test_a_versioned_functions_verdicts_stay_in_the_cache_and_are_asked_again(script):
    def cached():
        with closing(sqlite3.connect("cache/verdicts.sqlite")) as cache:
            return set(cache.execute("SELECT * FROM answers"))

    before = cached()
    assert script["score_by_function"]()["score"].tolist() == [0, 1, 0, 1]
    assert len(script["CALLS"]) == 4
    assert before < cached()


def test_a_run_into_a_stored_folder_finds_the_same_and_keeps_the_old_one_whole(script):
    result = script["typos"]()
    assert voirdire.read_result(SECOND / "runs/treval").findings.items() <= result.findings.items()
    assert files_in("runs/treval/previous") == files_in(SECOND / "runs/treval")


@pytest.mark.parametrize("name", ["audit", "harden", "dpo"])
def test_every_file_of_a_stored_run_is_set_aside(script, name):
    voirdire.start_run(studies.treval, {"out": f"runs/{name}"})
    assert files_in(f"runs/{name}/previous") == files_in(SECOND / "runs" / name)
    assert not list(Path("runs", name).glob("[a-z]*.*"))


def test_the_first_releases_script_runs_again_and_finds_the_same(tmp_path, monkeypatch):
    shutil.copytree(FIRST, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(SECOND.name))
    monkeypatch.chdir(tmp_path)
    made = runpy.run_path("script.py")
    assert made["verdicts"]["score"].tolist() == [0, 1, 0, 1]
    for name in ("typos", "phrase"):
        before = voirdire.read_result(FIRST / "runs" / name)
        assert before.findings.items() <= made[name].findings.items()
