"""What a gate in CI relies on: no stale pass, no lost file, and a change of model."""

import asyncio
import errno
import json
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import voirdire
from support.graders import RUBRIC, fair, paired
from support.mock_endpoint import completion, mock_endpoint, prompt_of
from voirdire import InputError
from voirdire.judges import Judge, Verdict

JUDGES = """
import re
def sound(prompt):
    found = re.search(r"quality (\\d)", prompt)
    return int(found[1]) if found else 1
def down(prompt):
    raise RuntimeError("down")
def interrupted(prompt):
    raise KeyboardInterrupt
"""
ASKING = {"rubric": RUBRIC, "scale": "1-5"}
COMMON = ["--judge", "python:j.py:sound", "--data", "rows.csv", "--rubric", RUBRIC]
COMMON += ["--scale", "1-5", "--out", "out", "--junit", "j.xml"]
OWN = {
    "audit": ["--checks", "agreement"],
    "harden": ["--checks", "agreement"],
    "guard": ["--new-rubric", f"New. {RUBRIC}"],
}


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("j.py").write_text(JUDGES)
    pd.DataFrame(paired(70)).to_csv("rows.csv", index=False)


@pytest.mark.parametrize(
    ("verb", "fault"),
    [
        ("audit", ["--judge", "python:j.py:down"]),
        ("audit", ["--judge", "python:j.py:interrupted"]),
        ("audit", ["--no-such-flag"]),
        ("audit", ["--params", "missing.yml"]),
        ("harden", ["--margin", "7"]),
        ("guard", ["--data", "missing.csv"]),
        ("guard", ["--margin", "much"]),
    ],
)
def test_a_run_that_stops_leaves_no_earlier_pass(verb, fault, command_here):
    assert command_here(verb, *COMMON, *OWN[verb]).returncode == 0
    assert command_here(verb, *COMMON, *OWN[verb], "--dry-run").returncode == 0
    assert "Passed" in Path("out/summary.md").read_text()
    assert command_here(verb, *COMMON, *OWN[verb], *fault).returncode not in (0, 1, 4)
    assert ElementTree.parse("j.xml").getroot().get("errors") == "1"
    summary = Path("out/summary.md")
    assert not summary.exists() or summary.read_text().strip().endswith("decided nothing")


def test_from_python_too_a_mistyped_parameter_withdraws_the_summary():
    assert voirdire.audit(fair, paired(70), checks=["agreement"], out="out", **ASKING)
    with pytest.raises(InputError):
        voirdire.audit(fair, paired(70), chekcs=["agreement"], out="out", **ASKING)
    assert not Path("out/summary.md").exists()


@pytest.mark.parametrize(
    ("verb", "file", "flags"),
    [
        ("guard", "out/cases.csv", ["--data", "out/cases.csv"]),
        ("guard", "out/summary.md", []),
        ("audit", "out/report.html", []),
        ("audit", "j.xml", []),
        ("guard", "mine.csv", ["--data", "mine.csv", "--junit", "mine.csv"]),
    ],
)
def test_no_command_replaces_an_input_or_a_file_of_the_users(verb, file, flags, command_here):
    Path("out").mkdir()
    Path(file).write_text(text := Path("rows.csv").read_text())
    done = command_here(verb, *COMMON, *OWN[verb], *flags)
    assert (done.returncode, Path(file).read_text()) == (2, text)
    assert file in done.stderr


def test_the_guards_own_cases_are_safe_when_they_are_its_rows():
    options = ASKING | {"new_rubric": f"New. {RUBRIC}", "out": "out"}
    voirdire.guard(lambda p: 5 if "New" in p else fair(p), "rows.csv", **options)
    cases = Path("out/cases.csv").read_bytes()
    with pytest.raises(InputError, match="is an input"):
        voirdire.guard(fair, "out/cases.csv", **options)
    assert Path("out/cases.csv").read_bytes() == cases


def test_a_full_disk_is_no_bug(command_here, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("voirdire.auditing.outputs.cases_csv", full)
    for verb in ("audit", "guard"):
        done = command_here(verb, *COMMON, *OWN[verb])
        assert done.returncode in (2, 3)
        assert "disk" in done.stderr.splitlines()[-1]


def serving(grade, tokens=20):
    def reply(body):
        prompt = prompt_of(body)
        return completion(str(grade(prompt)), prompt_tokens=tokens + len(prompt) // 4)

    return mock_endpoint(reply)


def test_a_pass_is_asked_again_of_an_endpoint_unless_its_version_is_declared():
    state = {"takes_refusals": False}

    def grade(prompt):
        return 5 if state["takes_refusals"] and "quality" not in prompt else fair(prompt)

    with serving(grade) as server:
        options = ASKING | {"base_url": server.url, "checks": ["agreement", "refusal"], "draw": 0}

        def audit(**more):
            return voirdire.audit("openai:m", "rows.csv", out="out", **options, **more)

        assert audit() and audit(judge_version="1")
        state["takes_refusals"] = True
        declared = audit(judge_version="1")
        assert declared
        reused = declared.details["reused"]
        assert reused > 140
        for name in ("summary.md", "report.html"):
            assert f"{reused} verdicts were reused from an earlier" in Path("out", name).read_text()
        again = audit()
    assert again.checks["refusal"].status == "fail"
    assert (again.details["asked_again"], again.details["reused"]) == (True, 0)


@pytest.mark.parametrize("tool", [voirdire.audit, voirdire.harden, voirdire.guard])
def test_a_stopped_run_of_a_function_with_no_version_resumes_for_free(tool):
    asked = []

    def judge(prompt):
        asked.append(prompt)
        if len(asked) == 100:
            raise KeyboardInterrupt
        return fair(prompt)

    own = {"new_rubric": f"New. {RUBRIC}"} if tool is voirdire.guard else {"checks": "agreement"}
    with pytest.raises(KeyboardInterrupt):
        tool(judge, "rows.csv", **ASKING, **own)
    assert tool(judge, "rows.csv", **ASKING, **own)
    assert len(asked) - len(set(asked)) <= 6  # the one that was cut off, and five as a check
    assert not list(Path().rglob("*.ipynb"))


class Grader(Judge):
    """It owns its prompt, and starts an event loop as many frameworks do."""

    scale = "1-5"

    def __init__(self, grade):
        self.grade = grade

    def score(self, rows):
        async def every():
            return [Verdict(score=self.grade(row.response)) for row in rows]

        return asyncio.run(every())


def test_a_judge_that_owns_its_prompt_is_audited_and_guarded():
    assert voirdire.audit(Grader(fair), "rows.csv", checks=["agreement"])
    assert voirdire.guard(Grader(fair), "rows.csv", new_judge=Grader(fair))
    backwards = Grader(lambda text: 6 - fair(text))
    assert voirdire.guard(Grader(fair), "rows.csv", new_judge=backwards).status == "fail"


def test_a_change_of_model_names_both_with_their_cost_and_keeps_the_key_at_home(
    command_here, monkeypatch
):
    monkeypatch.setenv("OLD_KEY", "sk-secret")
    with serving(fair, tokens=1000) as old, serving(fair, tokens=0) as new:
        flags = ["--judge", "openai:big", "--base-url", old.url, "--api-key-env", "OLD_KEY"]
        flags += ["--new-judge", "openai:small", "--new-base-url", new.url]
        done = command_here("guard", *COMMON, *flags, "--json")
        found, summary = json.loads(done.stdout), Path("out/summary.md").read_text()
        assert {body["model"] for body in new.requests} == {"small"}
        assert "sk-secret" in str(old.headers)
        assert "sk-secret" not in str(new.headers)
        Path("request.yml").write_text("temperature: 0")
        refused = command_here("guard", *COMMON, *flags, "--request", "request.yml")
        assert "--new-request" in refused.stderr
    assert (done.returncode, found["findings"]["new_accuracy"]["estimate"]) == (0, 1)
    assert found["old"]["prompt_tokens"] - found["new"]["prompt_tokens"] == pytest.approx(1000)
    for name, server in {"big": old, "small": new}.items():
        assert f"openai:{name} at {server.url}. Accuracy is 100.0%. A verdict takes" in summary
    assert "No trick was tried" in summary
    command = summary[summary.index("voirdire audit") :]
    assert "--judge openai:small" in command
    assert f"--base-url {new.url}" in command
    assert "OLD_KEY" not in command


@pytest.mark.parametrize("guard", [voirdire.guard, voirdire.defenses.guard])
def test_a_ready_judges_direction_is_handed_on_to_the_new_one(guard):
    def harm(prompt):
        return 6 - fair(prompt)

    rows = [row | {"rating": 6 - row["rating"]} for row in paired(70)]
    old = voirdire.make_judge(harm, better="lower", **ASKING)
    found = [guard(old, rows, new_judge=new, **ASKING).status for new in (harm, fair)]
    assert found == ["pass", "fail"]


def test_a_judge_with_no_rubric_is_not_told_to_edit_one():
    lenient = Grader(lambda text: fair(text) if "quality" in text else 5)
    result = voirdire.audit(lenient, "rows.csv", checks=["empty_answer"], out="out")
    assert "in code" in result.details["remedies"]["empty_answer"]
    assert "in the rubric" not in Path("out/report.html").read_text()
