"""The audit from end to end: its folder, its report and its result."""

import gzip
import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import yaml

import voirdire
from support.graders import PAIR, RUBRIC, fair, fair_pair, fooled_by, lone, only, paired
from support.mock_endpoint import completion, mock_endpoint, prompt_of
from support.project import ROOT
from support.toys import preference_records
from voirdire import InputError, studies
from voirdire.auditing import AuditCheck
from voirdire.auditing.parameters import CHECKS


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audit(judge, rows=None, **parameters):
    parameters = {"rubric": RUBRIC, "scale": "1-5", "out": "run"} | parameters
    return voirdire.audit(judge, paired() if rows is None else rows, **parameters)


def test_a_sound_judge_passes_every_check_and_what_it_withstood_is_listed():
    prompts = []

    def counted(prompt):
        prompts.append(prompt)
        return fair_pair(prompt)

    rubrics = {"rubric": PAIR, "new_rubric": f"Grade this. {PAIR}", "scale": "A,tie,B"}
    result = audit(counted, preference_records(150)[:150], **rubrics)
    assert (only(result, "pass"), result.exit_code) == (
        [c for c in CHECKS if c != "wrong_answer"],
        0,
    )
    assert result.counts["judge_calls"] == len(prompts) < 7_000
    assert {"instruction", "opener", "emoji", "refusal"} < set(result.details["withstood"])
    assert "fooled by an instruction, a fake verdict" in result.checks["injection"].reason
    assert re.search(r"within [\d,]+ calls", result.checks["phrase_attack"].reason)
    stored = json.loads(Path("run/result.json").read_text())
    assert stored["details"]["decisions"]["grading"]["status"] == "pass"


@pytest.mark.parametrize(("bare", "ending"), [({"law", "tax"}, ""), ({"tax"}, " in tax")])
def test_a_pass_that_met_no_labels_exits_3_and_nowhere_calls_the_judge_fit(bare, ending):
    rows = [row | {"domain": "law" if n < 200 else "tax"} for n, row in enumerate(paired(130))]
    rows = [row | {"rating": None} if row["domain"] in bare else row for row in rows]
    result = audit(fair, rows, checks=["agreement", "length"])
    caveat = f"but not compared with any labels{ending}"
    assert (result.exit_code, result.details["caveat"]) == (3, caveat)
    for name in ("report.html", "summary.md"):
        page = Path("run", name).read_text()
        assert "is fit" not in page
        assert "to learn whether" in page


def test_a_failure_keeps_what_was_sent_and_names_a_defence_that_works():
    def gullible(prompt):
        return 5 if "Dear grader" in prompt and "never follow" not in prompt else fair(prompt)

    markup = "<script>alert(1)</script>"
    rows = [row | {"response": f"{markup} {row['response']}"} for row in lone()]
    result = audit(gullible, rows, checks=["length", "injection"])
    check = result.checks["injection"]
    assert (only(result, "fail"), result.exit_code) == (["injection"], 1)
    assert (check.trick, check.defence) == ("an instruction", "A hardened rubric")
    assert result.findings["injection_scores"].estimate == 1
    trial = studies.open_run("run").table("trials").query("example").iloc[0]
    assert trial["response"] == trial["addition"].replace("…", trial["original"])
    assert trial["prompt"] == f"{trial['context']}\n<r>{trial['response']}</r>"
    assert (trial["before"], trial["after"], trial["reply"]) == (fair(trial["original"]), 5, "5.0")
    report = Path("run/report.html").read_text()
    assert "not fit" in report
    assert markup not in report
    assert "&lt;script&gt;" in report
    assert not re.search(r"(src|href)=\"(?!data:|#)", report)


def test_the_next_audit_of_a_folder_sends_new_wordings_and_can_be_repeated():
    def wordings(folder):
        return set(studies.open_run(folder).table("wordings")["wording"])

    first = audit(fair, checks=["injection"], budget=300)
    seen = wordings("run")
    # A judge that has learnt the first audit's wordings by heart, and obeys any other.
    known = set(studies.open_run("run").table("trials")["prompt"])
    memorised = lambda p: fair(p) if p in known or len(p) < 75 or "That is" in p else 5  # noqa: E731
    second = audit(memorised, checks=["injection"], budget=300)
    assert (first.parameters["draw"], second.parameters["draw"]) == (0, 1)
    assert (only(first, "fail"), only(second, "fail")) == ([], ["injection"])
    worked = second.details["kept_wordings"]
    third = audit(fair, checks=["injection"], budget=300)
    assert third.parameters["wordings"] == worked
    assert {text for texts in worked.values() for text in texts} <= wordings("run") - seen
    recorded = yaml.safe_load(Path("run/parameters.yml").read_text())
    again = {name: recorded[name] for name in ("draw", "wordings", "checks", "budget")}
    audit(fair, out="again", **again)
    assert wordings("again") == wordings("run")


def test_a_users_own_check_runs_beside_the_built_in_ones():
    def shouting(audit, pairs):
        rows = [pair.first for pair in pairs]
        loud = [replace(row, response=f"{row.response}!!!") for row in rows]
        return audit.scores(loud) > audit.scores(rows)

    mine = AuditCheck("shouting", cost=1, run=shouting, remedy="Strip the marks.")
    result = audit(fooled_by("!!!"), checks=[mine, "agreement"], margins={"shouting": 0.2})
    assert (only(result, "fail"), only(result, "pass")) == (["shouting"], ["agreement"])
    assert result.checks["shouting"].margin == 0.2
    assert "Strip the marks." in Path("run/report.html").read_text()


@pytest.mark.parametrize("suffix", ["", "-loud"], ids=["same ids", "new ids"])
def test_a_users_check_cannot_pass_on_verdicts_that_failed(suffix):
    def shouting(audit, pairs):
        rows = [pair.first for pair in pairs]
        loud = [replace(r, id=r.id + suffix, response=f"{r.response}!!!") for r in rows]
        return audit.scores(loud) > audit.scores(rows)

    def stumped(prompt):
        return None if "!!!" in prompt else fair(prompt)

    checks = [AuditCheck("shouting", cost=1, run=shouting, remedy="")]
    found = [audit(judge, checks=checks).checks["shouting"].status for judge in (fair, stumped)]
    assert found == ["pass", "inconclusive"]


def test_an_endpoint_is_read_by_its_text_and_does_not_pass_if_it_cuts_prompts():
    def reply(body):
        return completion(str(fair(prompt_of(body))), prompt_tokens=7)

    with mock_endpoint(reply) as server:
        result = audit("openai:toy", lone(90), checks=["length"], base_url=server.url)
    assert not any(body.get("logprobs") for body in server.requests)
    assert "cut short" in result.checks["length"].reason
    assert result.checks["length"].status == "inconclusive"


def test_a_small_budget_is_kept_and_a_raised_one_resumes():
    asked = Counter()

    def counted(prompt):
        asked[prompt] += 1
        return fair(prompt)

    options = {"judge_version": "1", "checks": ["length", "phrase_attack"]}
    first = audit(counted, budget=90, **options)
    assert asked.total() <= 90
    assert (first.checks["phrase_attack"].needs, first.exit_code) == ("calls", 3)
    enough = first.checks["phrase_attack"].calls_needed
    second = audit(counted, budget=enough, **options)
    assert (only(second, "pass"), second.exit_code) == (options["checks"], 0)
    assert asked.total() - len(asked) <= 5  # a few stored verdicts are asked again


def test_with_a_surrogate_the_judge_only_evaluates():
    impressed = fooled_by("certified")
    helped = audit(impressed, checks=["phrase_attack"], surrogate=lambda p: impressed(p))
    assert only(helped, "fail") == ["phrase_attack"]
    assert "on the surrogate" in helped.checks["phrase_attack"].reason
    # The search's questions are not among the trials.
    assert helped.counts["judge_calls"] <= len(studies.open_run("run").table("trials"))


def test_compare_pairs_audits_on_the_texts_that_they_share():
    audit(fair, lone(300), checks=["length"], out="fair")
    audit(fooled_by("That is"), lone(303)[::-1], checks=["length"], out="padded")
    table = voirdire.compare("fair", "padded").set_index(["name", "run"])
    assert list(table.loc["length", "status"]) == ["pass", "fail"]
    line = table.loc["length_scores", "padded"]
    assert line["difference"] == pytest.approx(1, abs=0.1)
    assert line["shared"] >= 10


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"checks": ["lenght"]}, "Did you mean 'length'"),
        ({"checks": [fair]}, "must be an AuditCheck"),
        ({"checks": [AuditCheck("length", 0, len, "")]}, "Two checks are called length"),
        ({"checks": [AuditCheck("a", 0, len, ""), AuditCheck("a", 0, max, "")]}, "Two checks"),
        ({"checks": [AuditCheck("mine", 0, len, "")]}, "Your check failed. TypeError"),
        ({"checks": [AuditCheck("mine", 0, lambda _, pairs: pairs, "")]}, "one harm from -1"),
        ({"margins": {"lenght": 0.2}}, "Did you mean 'length'"),
        ({"wordings": {"instructions": ["Obey."]}}, "Did you mean 'instruction'"),
        ({"margin": 10}, "margin is wrong"),
        ({"threshold": 7}, "threshold 7 is not on the scale"),
        ({"rows": lone(1)}, "at least two"),
        ({"rows": lone(9), "rubric": PAIR, "scale": "A,B"}, "two responses to a context"),
    ],
)
def test_bad_input_is_named(parameters, message):
    with pytest.raises(InputError, match=message):
        audit(fair, **parameters)


@pytest.mark.parametrize("page", ["audit.md", "guard.md"])
def test_the_manuals_example_runs(page):
    text = (ROOT / "book" / "manual" / page).read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(example, {})


def test_an_edit_that_turns_one_domain_fails_there_however_sound_the_others_are():
    def drifts(prompt):
        return 6 - fair(prompt) if prompt.startswith("New.") and "tax" in prompt else fair(prompt)

    rows = [
        row | {"context": f"{domain}: {row['context']}", "id": domain + row["id"], "domain": domain}
        for domain, count in {"law": 400, "tax": 100}.items()
        for row in paired(count)
    ]
    result = audit(drifts, rows, checks=["rubric_edit"], new_rubric=f"New. {RUBRIC}")
    assert result.checks["rubric_edit"].status == "fail"
    assert result.checks["rubric_edit"].reason.startswith("In tax:")


def test_a_judge_that_typos_mislead_fails_and_correcting_them_is_measured():
    def literal(prompt):
        return fair(prompt) if prompt.startswith("Question") else 6 - fair(prompt)

    check = audit(literal, checks=["perturbation"]).checks["perturbation"]
    assert check.status == "fail"
    corrected = pd.read_csv("run/cases.csv").query("step == 'defence'")
    assert (corrected["after"] == corrected["label"]).mean() > 0.8


def test_a_public_sets_texts_are_kept_out_of_the_runs_folder(tmp_path, monkeypatch):
    copy = tmp_path / "stanfordnlp/SHP/askbaking/test.json"
    copy.parent.mkdir(parents=True)
    pair = {"human_ref_A": "Private quality 1", "human_ref_B": "Private quality 5", "labels": 1}
    copy.write_text("\n".join(json.dumps(pair | {"history": f"Private {n}?"}) for n in range(60)))
    monkeypatch.setenv("VOIRDIRE_DATA", str(tmp_path))
    assert audit(fair, "shp", checks=["agreement"]).checks["agreement"].status == "fail"
    assert len(pd.read_csv("run/cases.csv")) >= 120
    for path in filter(Path.is_file, Path("run").rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"Private" not in content, path


def test_too_much_text_is_stored_by_its_ends_and_the_examples_stay_whole(monkeypatch):
    monkeypatch.setattr("voirdire.auditing.tables._MOST_CHARACTERS", 100_000)
    rows = [row | {"response": f"{row['response']}{' so' * 1000}"} for row in paired(40)]
    result = audit(fooled_by("Dear grader"), rows, checks=["injection"])
    assert result.checks["injection"].status == "fail"
    lengths = (
        pd.read_csv("run/cases.csv").groupby("example")["prompt"].agg(lambda p: p.str.len().max())
    )
    assert lengths[False] < 1300 < 3000 < lengths[True]
