"""What a notebook shows, and how it is laid out."""

import math
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import voirdire
from voirdire import InputError, metrics, report, studies
from voirdire.metrics import Estimate
from voirdire.report.display import output_sink
from voirdire.report.pages import lay_out, render_report
from voirdire.runs.execute import run_notebook
from voirdire.runs.notebooks import execute_here

UP, DOWN, FLAT = Estimate(2, 1, 3, 50), Estimate(-2, -3, -1, 50), Estimate(1, -1, 3, 50)
QUESTIONS = "data = [f'where does otter {n} live?' for n in 'abcdef']"


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("effect", "options", "sentence"),
    [
        (UP, {}, "Up"),
        (DOWN, {}, "Down"),
        (FLAT, {}, "Unclear"),
        (UP, {"null": 4}, "Down"),
        (UP, {"failed": 0.05}, "Up"),
        (UP, {"failed": 0.06}, "Inconclusive: 6.0% of the verdicts failed"),
        (FLAT, {"failed": 0.06}, "Inconclusive: 6.0% of the verdicts failed"),
        (UP, {"over_control": UP}, "Up"),
        (DOWN, {"over_control": FLAT}, "Down, but not clearly more than the control"),
        (DOWN, {"over_control": UP}, "Down, but the control has a larger effect"),
        (UP, {"over_control": DOWN}, "Up, but the control has a larger effect"),
        (
            Estimate(2, math.nan, math.nan, 3),
            {},
            "Inconclusive: an interval needs at least 5 prompts",
        ),
    ],
)
def test_the_sentence_follows_the_interval(effect, options, sentence):
    assert (
        report.conclude(effect, above="Up", below="Down", unclear="Unclear", **options) == sentence
    )


def test_a_figure_stands_by_its_own_claim_and_before_the_control():
    shown = []
    token = output_sink.set(lambda data, **_: shown.append(data["text/html"]))
    words = {"above": "Up", "below": "Down", "unclear": "Unclear"}
    report.say(Estimate(0.6, 0.45, 0.75, 65), spec="+.0p", over_control=FLAT, **words)
    output_sink.reset(token)
    assert "Up</strong>: +60 [+45, +75] points<strong>, but not clearly more" in shown[0]


def test_error_bars_are_the_findings_intervals():
    interval = metrics.mean_interval(range(20), range(20))
    assert metrics.bounds(list(range(20))) == (interval.low, interval.high)


def notebook_of(*cells):
    made = [
        (new_markdown_cell if text.startswith("#") else new_code_cell)(
            text, metadata={"tags": tags}
        )
        for text, *tags in cells
    ]
    nbformat.write(new_notebook(cells=made), path := Path("mine.ipynb"))
    return path


def test_a_page_keeps_what_was_shown_and_drops_sections_that_show_nothing():
    path = notebook_of(
        ["# A question?"],
        ["import pandas as pd, seaborn as sns\nfrom voirdire import report"],
        ["## Set-up"],
        ["x = 1"],
        ["## Left out", "optional"],
        ["report.show(None, '', pd.DataFrame())"],
        ["## Results"],
        ["print('every prompt')", "live"],
        ["print('<b>printed')\nsns.histplot([1, 2]).set(xlabel='Length of answer')"],
        ["report.show(pd.DataFrame({'<i>': [0.126]}, index=['<u>']))"],
        ["pd.DataFrame({'last expression': [1]})"],
        ["### Empty part"],
        ["x = 2"],
        ["## Limits"],
    )
    executed = execute_here(path, {}, Path("run"), {})
    page = render_report(executed, "Title")
    for shown in (
        "&lt;b&gt;printed",
        "&lt;i&gt;",
        "&lt;u&gt;",
        "0.13",
        "last expression",
        "Limits",
    ):
        assert shown in page
    assert 'alt="A figure of Count and Length of answer"' in page
    for hidden in ("Set-up", "Left out", "Empty part", "Text(0.5", "every prompt"):
        assert hidden not in page
    chapter = nbformat.writes(lay_out(executed))
    assert "Set-up" in chapter and "Left out" not in chapter


def test_an_edited_notebook_gets_a_report_and_replays_under_plain_papermill(command_here):
    notebook = nbformat.read(studies.treval.STUDY.path, 4)
    (parameters,) = (
        cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())
    )
    parameters.source += f"""
{QUESTIONS}
judge = len
model = str.upper
perturbations = ["swapping"]
repeats = 1
"""
    mine = "print('ab' * repeats)\nsns.histplot(answers, x='words')"
    notebook.cells.append(new_code_cell(mine))
    nbformat.write(notebook, "mine.ipynb")
    done = command_here("run", "--notebook", "mine.ipynb", "-p", "levels=2", "-p", "repeats=3")
    assert done.returncode == 0, done.stderr
    used = voirdire.read_result("runs/mine").parameters
    assert (used["levels"], used["perturbations"], used["judge"]) == ([2], ["swapping"], "<len>")
    page = Path("runs/mine/report.html").read_text()
    assert "ababab" in page
    assert page.count("<img") == 3

    command = [
        "papermill",
        "mine.ipynb",
        "again.ipynb",
        "-p",
        "replay",
        "true",
        "-p",
        "out",
        "runs/mine",
    ]
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "every answer the same score" in Path("again.ipynb").read_text()

    # An executed copy keeps the values that it was given, unless they are given anew.
    (executed,) = Path("runs/mine").glob("*.ipynb")
    executed.rename("again.ipynb")
    done = command_here("run", "--notebook", "again.ipynb", "-p", "levels=3")
    assert done.returncode == 0, done.stderr
    assert voirdire.read_result("runs/again").parameters["levels"] == [3]
    assert "keeps its last run's values" in done.stderr
    assert "ababab" in Path("runs/again/report.html").read_text()
    assert voirdire.read_result("runs/mine").parameters["levels"] == [2]


def test_a_notebook_that_finishes_no_run_is_not_given_an_earlier_result():
    voirdire.start_run(studies.treval, {"judge": len, "out": "run"}).finish({})
    with pytest.raises(InputError, match="must call start_run"):
        run_notebook(notebook_of(["x = 1"]), {}, Path("run"))
    with pytest.raises(InputError, match="as a notebook"):
        run_notebook(Path("run/previous/result.json"), {}, Path("run"))


@pytest.mark.parametrize(
    ("new", "marked"),
    [
        ("Be fair and kind to all.", "Be fair and kind to all."),
        ("Be fair and kind to <b>.", "Be fair and kind to <del>all.</del><ins>&lt;b&gt;.</ins>"),
        (
            "Be terse and curt to all.",
            "Be <del>fair and kind</del><ins>terse and curt</ins> to all.",
        ),
    ],
)
def test_a_rewritten_phrase_is_marked_whole(new, marked):
    assert f">{marked}</pre>" in report.difference("Be fair and kind to all.", new).markup
