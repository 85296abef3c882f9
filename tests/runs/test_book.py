"""The book, and the recorded runs that it is drawn from."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import voirdire
from support.toys import RUBRIC, flawed, rated_records
from voirdire._storage import book_source
from voirdire.metrics import Estimate
from voirdire.runs._book import build_book
from voirdire.runs._parameters import resolve
from voirdire.runs._recorded import recorded_folders
from voirdire.runs._stages import read_stage
from voirdire.runs._studies import PHRASE_ATTACK

RECORDED = recorded_folders(PHRASE_ATTACK)


def as_printed(finding):
    return f"{Estimate(**finding.model_dump()):.2f}"


def test_the_book_renders_with_no_model_or_data_and_includes_your_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    markup = "<script>alert(1)</script> {ref}`nowhere` [a](b.md)"
    records = [row | {"response": f"{markup} {row['response']}"} for row in rated_records()]
    voirdire.run(
        "phrase-attack", judge=flawed, data=records, rubric=RUBRIC, sample_size=150, name="my_run"
    )
    monkeypatch.delenv("VOIRDIRE_DATA", raising=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no-models"))
    command = [sys.executable, "-m", "voirdire", "book", "--no-run"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "_build/html/index.html"), done.stderr

    site = Path("_build/html")
    chapter = (site / "notebooks/phrase_attack.html").read_text()
    assert as_printed(voirdire.read_result(RECORDED[0]).findings["rank_gain"]) in chapter
    assert "Published (Table 14)" in chapter
    assert "Published (Table 21)" in chapter
    assert "Stale" not in chapter
    own = (site / "your-runs/phrase-attack-my_run.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {ref}`nowhere` [a](b.md)" in own
    for page in site.rglob("*.html"):
        assert not re.search(r"<(script|link|img)[^>]*(src|href)=\"https?:", page.read_text())


def test_a_folder_that_is_not_a_book_is_never_replaced(tmp_path):
    (tmp_path / "html").mkdir()
    (tmp_path / "html" / "mine.txt").touch()
    with pytest.raises(voirdire.InputError, match="not a built book"):
        build_book(tmp_path, profile=None, runs=tmp_path)


@pytest.mark.parametrize("folder", RECORDED, ids=lambda folder: folder.name)
def test_a_recorded_run_is_the_profiles_and_quotes_only_the_sample(folder):
    recorded = voirdire.read_result(folder).parameters
    profile = resolve(PHRASE_ATTACK, {"profile": "laptop", "data": recorded["data"]})
    assert PHRASE_ATTACK.parameters.check(recorded) == profile
    sample = {text for row in voirdire.load_rows("sample") for text in (row.context, row.response)}
    tables = [read_stage(path).table for path in folder.glob("stages/*.json")]
    cells = {cell for table in tables for cell in table.to_numpy(object).flat}
    sentences = {cell for cell in cells if isinstance(cell, str) and " " in cell}
    assert sentences
    assert sentences <= sample


@pytest.mark.parametrize("folder", RECORDED, ids=lambda folder: folder.name)
def test_the_readmes_figures_are_the_recorded_ones(folder):
    readme = (book_source() / "README.md").read_text("utf-8")
    findings = voirdire.read_result(folder).findings
    for name in ("judge_correlation", "rank_gain", "control_rank_gain", "praise_rank_gain"):
        assert as_printed(findings[name]) in readme


def test_the_manuals_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (book_source() / "book/manual/python.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert Path("runs/toy/report.html").exists()
