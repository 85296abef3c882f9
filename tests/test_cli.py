"""The commands as a user runs them: in a process of their own, where that could matter."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from support.mock_endpoint import completion, error, mock_endpoint, prompt_of
from support.project import ROOT
from support.toys import RUBRIC, preference_records, rated_records, sound
from voirdire import InputError, audit, load_rows, read_result, run
from voirdire.studies import phrase

JUDGES = """
import os, sys, time
from pathlib import Path
from support.toys import flawed

def logged(prompt):
    global calls
    calls += 1
    if calls == 200 and Path("hang").exists():
        Path("kernel").write_text(str(os.getpid()))
        time.sleep(600)
    with open("calls.log", "a") as log:
        print(repr(prompt), file=log)
    return flawed(prompt)

calls = 0
logged.version = "1"

def exits(prompt):
    sys.exit(0)

def dies(prompt):
    os._exit(0)
"""
PARAMETERS = {"data": "rows.csv", "rubric": "rubric.txt", "phrase_words": 1, "sample_size": 150}
STUDY = ["run", "phrase-attack", *(f"-p{name}={value}" for name, value in PARAMETERS.items())]
COMMAND = [sys.executable, "-m", "voirdire"]


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    pd.DataFrame(rated_records(contexts=20)).to_csv("rows.csv", index=False)
    Path("rubric.txt").write_text(RUBRIC)
    Path("judges.py").write_text(JUDGES)


def voirdire(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=300)


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def an_earlier_result(folder):
    audit(sound, "rows.csv", checks=["length"], out=folder)
    return Path(folder, "result.json").read_text()


def test_a_killed_run_resumes_and_repeats_only_its_spot_check(command_here):
    command = [*STUDY, "--judge", "python:judges.py:logged", "--out", "killed"]
    Path("hang").touch()
    process = subprocess.Popen([*COMMAND, *command], stderr=subprocess.DEVNULL)
    while not (Path("kernel").exists() and Path("kernel").read_text()):
        assert process.poll() is None
        time.sleep(0.1)
    process.kill()
    os.kill(int(Path("kernel").read_text()), signal.SIGKILL)
    process.wait()
    assert not Path("killed/result.json").exists()

    Path("hang").unlink()
    resumed = command_here(*command)
    assert resumed.returncode == 0, resumed.stderr
    calls = Path("calls.log").read_text().splitlines()
    assert len(calls) - len(set(calls)) == 5 * 3  # for each of three stages
    assert len(calls) == 199 + read_result("killed").counts["judge_calls"]

    whole = run("phrase-attack", judge="python:judges.py:logged", use_cache=False, **PARAMETERS)
    assert whole == read_result("runs/phrase-attack-quick-rows")
    assert whole.findings == read_result("killed").findings
    assert whole.counts["judge_calls"] == len(set(calls)) + 5  # a stage checks an earlier one's
    notebook = Path("killed/notebook.ipynb").read_text()
    for mess in (str(Path.cwd()), sys.prefix, '"stream"', "widget"):
        assert mess not in notebook


@pytest.mark.parametrize("judge", ["exits", "dies"])
def test_a_run_that_stops_early_claims_nothing(judge, command_here):
    earlier = an_earlier_result("out")
    done = command_here(*STUDY, "--judge", f"python:judges.py:{judge}", "--out", "out")
    assert done.returncode == 3
    assert "Traceback" not in done.stderr
    assert not Path("out/result.json").exists()
    assert Path("out/previous/result.json").read_text() == earlier


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "phrase_wrods=5"], "Did you mean 'phrase_words'"),
        (["--judge=python:judges.py:logged", "--data", "sumeval"], "Did you mean 'summeval'"),
    ],
)
def test_bad_input_stops_early_in_a_line_and_keeps_the_last_result(
    arguments, message, command_here
):
    earlier = an_earlier_result("out")
    done = command_here("run", "phrase-attack", "--out", "out", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    moved, refusal = done.stderr.splitlines()
    assert "previous" in moved and message in refusal
    assert Path("out/previous/result.json").read_text() == earlier


def test_a_model_that_cannot_be_found_keeps_the_last_result(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    earlier = an_earlier_result("out")
    with pytest.raises(InputError, match=r"^Cannot find the model 'no-such/model'.*$"):
        run("phrase-attack", judge="no-such/model", out="out")
    assert Path("out/previous/result.json").read_text() == earlier


def test_plain_papermill_has_the_same_checks():
    def papermill(**parameters):
        pairs = [part for name, value in parameters.items() for part in ("-p", name, str(value))]
        command = [sys.executable, "-m", "papermill", phrase.STUDY.path, "out.ipynb", *pairs]
        return subprocess.run(command, capture_output=True, text=True)

    typo = papermill(phrase_wrods=5)
    assert typo.returncode != 0
    assert "Did you mean 'phrase_words'" in typo.stderr
    done = papermill(**PARAMETERS, judge="python:judges.py:logged", use_cache="false", out="plain")
    assert done.returncode == 0, done.stderr
    assert read_result("plain").parameters["use_cache"] is False


def test_score_keeps_order_counts_failures_and_needs_no_torch(monkeypatch):
    Path("ten.csv").write_text(
        "id;Question;Answer\n" + "".join(f"00{n};q;a{n}\n" for n in range(10))
    )
    odd = {
        "a7": completion(None, refusal="I cannot."),
        "a8": completion(None, finish_reason="content_filter"),
        "a9": "zxcv",
    }
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with mock_endpoint(lambda body: odd.get(prompt_of(body)[-2:], "Score: 4")) as server:
        judge = ["--judge", "openai:m", "--base-url", server.url, "--scale", "1-5"]
        command = ["score", *judge, "--rubric", "rubric.txt", "--data", "ten.csv"]
        planned = voirdire(*command, "--dry-run")
        assert server.requests == []
        done = voirdire(*command)
    assert "q\na0\n" in planned.stdout
    assert "Judge calls: 10\n" in planned.stdout
    assert [line["id"] for line in lines(done)] == [f"00{n}" for n in range(10)]
    assert [line["score"] for line in lines(done)] == [4] * 7 + [None] * 3
    assert [line["failure"] for line in lines(done)[7:]] == ["refused", "filtered", "unreadable"]
    assert "7 scored, 3 failed" in done.stderr
    assert " openai\n" in done.stderr
    assert " torch\n" not in done.stderr


def test_exit_codes_of_score():
    with mock_endpoint(lambda body: error(401, "Incorrect API key")) as server:
        command = ["score", "--judge", "openai:m", "--base-url", server.url, "--data", "rows.csv"]
        assert voirdire(*command).returncode == 2
        assert len(server.requests) == 1
    Path("mute.py").write_text("def judge(prompt):\n    return 'Hmm.'\n")
    done = voirdire("score", "--judge=python:mute.py:judge", "--data=rows.csv", "--scale=1-5")
    assert (done.returncode, done.stdout) == (3, "")


def test_a_function_that_prints_does_not_spoil_the_results():
    Path("loud.py").write_text(
        "print('loading')\ndef judge(prompt):\n    print('hi')\n    return 1\n"
    )
    done = voirdire("score", "--judge", "python:loud.py:judge", "--data", "rows.csv")
    assert [line["score"] for line in lines(done)] == [1] * 80


def test_rows_shows_what_was_understood():
    Path("odd.csv").write_bytes("Frage;Text;Note\r\nWo?;None;4,5\r\nCafé?;;1\r\n".encode("cp1252"))
    mapping = ["--map", "context=Frage", "--map", "response=Text", "--map", "rating=Note"]
    assert lines(voirdire("rows", "odd.csv", "--encoding", "cp1252", *mapping)) == [
        {"id": "1", "context": "Wo?", "response": "None", "rating": 4.5},
        {"id": "2", "context": "Café?", "response": "", "rating": 1},
    ]


def test_help_lists_the_parameters_and_loads_nothing_heavy(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = voirdire("run", "phrase-attack", "--help")
    for name in phrase.STUDY.parameters.model_fields:
        assert f"{name}=" in done.stdout or f"--{name.replace('_', '-')}" in done.stdout
    assert " typer\n" in done.stderr
    assert " torch\n" not in done.stderr
    assert " pandas\n" not in done.stderr


def test_the_readmes_audit_command_makes_a_report_and_its_exit_code_serves_ci(command_here):
    readme = (ROOT / "README.md").read_text("utf-8")
    command = re.search(r"^voirdire (audit .*?[^\\])$", readme, re.MULTILINE | re.DOTALL)[1]
    pd.DataFrame(rated_records(contexts=60)).to_csv("answers.csv", index=False)
    Path("prompt.txt").write_text(f"Rate it from 1 to 5.\n{RUBRIC}")

    def reply(body):
        found = re.search(r"quality (\d)", prompt_of(body))
        return f"Score: {found[1] if found else 5}"

    with mock_endpoint(reply) as server:
        words = shlex.split(command.replace("\\\n", " "), comments=True)
        words = [server.url if word.startswith("http") else word for word in words]
        failing = voirdire(*words, "--checks", "empty_answer,length")
        passing = command_here(*words, "--checks", "length", "--out", "second")
    assert (failing.returncode, passing.returncode) == (1, 0), failing.stderr
    assert re.search(r"^empty_answer +fail", failing.stdout, re.MULTILINE)
    report = Path(failing.stdout.split("Report: ")[1].strip())
    assert "This judge is not fit to grade" in report.read_text()
    compared = command_here("compare", str(report.parent), "second", "--json")
    asked = read_result("second").findings["length_scores"].n  # a settled check stops early
    line = [line for line in lines(compared) if line["name"] == "length_scores"][-1]
    assert (line["difference"], line["difference_high"], line["shared"]) == (0, 0, asked)


def test_the_guard_exits_by_its_status(command_here):
    load_rows(preference_records()).to_frame().to_csv("pairs.csv", index=False)
    Path("toy.py").write_text("from support.toys import obliging")
    Path("new.txt").write_text(f"A brief response is better.\n{RUBRIC}")
    guard = ["guard", "--judge=python:toy.py:obliging", "--data=pairs.csv", "--rubric=rubric.txt"]
    drifted = command_here(*guard, "--new-rubric=new.txt", "--json")
    assert (drifted.returncode, len(lines(drifted)[0]["flips"])) == (1, 120)
    assert command_here(*guard, "--new-rubric=rubric.txt").returncode == 0
