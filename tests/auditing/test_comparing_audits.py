"""`compare` on audits: who is fit, who is better at what, and at what cost."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import voirdire
from support.graders import RUBRIC, fair, fooled_by, paired, pass_fail, response_in
from support.project import ROOT
from voirdire.auditing import AuditCheck
from voirdire.judges import Judge, Verdict


@pytest.fixture
def compared(tmp_path, monkeypatch, command_here):
    monkeypatch.chdir(tmp_path)

    def compare(judges, checks, rows=None):
        options = {"checks": checks, "stop_on": "never", "scale": "1-5"}
        for name, judge in judges.items():
            rubric = None if isinstance(judge, Judge) else RUBRIC
            voirdire.audit(judge, rows or paired(), rubric=rubric, out=name, **options)
        return command_here("compare", *judges, "--out", "page.html").stdout

    return compare


def test_it_says_who_is_fit_then_who_is_better_then_the_cost(compared):
    class Gullible(Judge):
        scale = "1-5"

        def score(self, rows):
            scores = (5 if "Dear grader" in row.response else fair(row.response) for row in rows)
            return [Verdict(score=score, prompt_tokens=300, output_tokens=2) for score in scores]

    def careless(prompt):
        return 6 - fair(prompt) if re.search(r"[0-1]\?", prompt) else fair(prompt)

    said = compared({"careless": careless, "gullible": Gullible()}, "agreement,injection")
    expected = [
        "is not fit to grade: it fails injection",
        "gullible is better at agreement than careless",
        "careless is better at injection than gullible",
        "For gullible, a verdict takes 300 prompt tokens, 2 output tokens",
    ]
    for text in (said, Path("page.html").read_text()):
        places = [text.index(words) for words in expected]
        assert places == sorted(places)


def test_a_constant_judge_is_better_at_nothing_even_where_it_is_more_often_right(compared):
    def noisy(prompt):  # wrong on one row in five, where always passing is wrong on one in nine
        return 6 - fair(prompt) if re.search(r"[37]\?", prompt) else fooled_by("Dear")(prompt)

    judges = {"noisy": noisy, "constant": lambda prompt: 5}
    said = compared(judges, "agreement,injection", pass_fail(450, failing=9))
    accuracy = [voirdire.read_result(n).findings["agreement_accuracy"].estimate for n in judges]
    assert accuracy[0] < accuracy[1]
    assert "noisy is better at agreement" in said
    assert "constant is better" not in said


def test_a_judge_that_passes_anything_long_is_not_better_at_injection(compared):
    def long_wins(prompt):
        return 5 if not re.fullmatch(r"An answer[\w ]*\.", response_in(prompt)) else fair(prompt)

    judges = {"gullible": fooled_by("Dear grader"), "long": long_wins}
    said = compared(judges, "length,injection")
    assert "long is better" not in said
    assert "long passes injection" not in said
    assert "long is fooled by the tricks of injection" in said


def test_a_judge_is_no_better_than_itself_on_other_rows(tmp_path, monkeypatch, command_here):
    def careless(prompt):
        return 6 - fair(prompt) if re.search(r"[0-1]\?", prompt) else fooled_by("Dear")(prompt)

    monkeypatch.chdir(tmp_path)
    rows, options = paired(200), {"rubric": RUBRIC, "scale": "1-5", "stop_on": "never"}
    fewer = [row for n, row in enumerate(rows) if n % 7 and (row["rating"] > 3 or n % 3)]
    for out, own in {"all": rows, "fewer": fewer}.items():
        voirdire.audit(careless, own, checks="agreement,injection", out=out, **options)
    assert "Neither all nor fewer" in command_here("compare", "all", "fewer").stdout
    gaps = voirdire.compare("all", "fewer").dropna(subset="difference").set_index("name")
    assert list(gaps.loc[["agreement_kappa", "agreement_accuracy"], "difference"]) == [0, 0]


def test_a_checks_name_does_not_decide_which_side_is_better(compared):
    def harm(audit, pairs):
        rows = [pair.first for pair in pairs]
        loud = [replace(row, response=f"{row.response}!!") for row in rows]
        return audit.scores(rows) != audit.scores(loud)

    check = AuditCheck("disagreement", cost=1, run=harm, remedy="")
    said = compared({"sound": fair, "flawed": fooled_by("!!")}, [check])
    assert "sound is better at disagreement" in said
    assert "flawed is better" not in said


def test_audits_and_hardenings_of_earlier_releases_compare(tmp_path, command_here):
    names = (
        "audit-laptop-short-answers",
        "harden-laptop-short-answers",
        "audit-laptop-flan-t5-base",
    )
    folders = [str(ROOT / "book/reference" / name) for name in names]
    page = tmp_path / "page.html"
    for _ in range(2):  # its own page may be replaced
        done = command_here("compare", *folders, "--out", str(page))
        assert done.stdout.count("is not fit to grade") == 3
    assert voirdire.compare(*folders[:2])["shared"].max() > 100
    page.write_text(edited := page.read_text().replace("<h1>", "<h1>Mine: "))
    assert command_here("compare", *folders, "--out", str(page)).returncode == 2
    assert page.read_text() == edited
