"""Every `voirdire` command that the README, the manual and the chapters print."""

import os
import re
import shlex
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from typer.testing import CliRunner

import voirdire
from support.mock_endpoint import mock_endpoint, prompt_of
from support.project import ROOT, STUDIES
from support.toys import preference_records, rated_records, sound
from voirdire import cli
from voirdire.book import build
from voirdire.runs import execute


def commands():
    pages = [ROOT / "README.md", *ROOT.glob("book/**/*.md")]
    texts = [page.read_text("utf-8") for page in pages]
    for path in [*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("book/*.ipynb")]:
        texts += [cell.source for cell in nbformat.read(path, 4).cells]
    blocks = "\n".join(
        own for text in texts for own in re.findall(r"```bash\n(.*?)```", text, re.S)
    )
    lines = blocks.replace("\\\n", " ").splitlines()
    return sorted(
        {
            shlex.join(shlex.split(own, comments=True))
            for own in lines
            if own.startswith("voirdire ")
        }
    )


@pytest.fixture(autouse=True)
def readers_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("answers.csv", "rows.csv"):
        pd.DataFrame(rated_records(contexts=12)).to_csv(name, index=False)
    logs = pd.DataFrame(rated_records(contexts=12)).eval("rating = rating % 4")
    logs.assign(old=logs["rating"], new=logs["rating"]).to_csv("logs.csv", index=False)
    batch = pd.DataFrame(rated_records(contexts=200)).eval("verdict = (rating > 2) * 1")
    batch = batch.drop(columns="rating").assign(label=(batch["rating"][::20] > 3) * 1)
    batch.to_csv("batch.csv", index=False)
    pairs = pd.DataFrame(preference_records(prompts=12))
    pairs.replace({"domain": {"target": "medical"}}).to_csv("pairs.csv", index=False)
    for name in ("prompt.txt", "rubric.txt"):
        Path(name).write_text("{context}\n{response}\nRate it from 1 to 5.")
    for name in ("old.txt", "new.txt"):
        Path(name).write_text(f"{name} {{context}}\nA: {{response_a}}\nB: {{response_b}}\nA or B?")
    for name in ("questions.txt", "questions.csv"):
        Path(name).write_text("question\nWhy is the sky blue?\nWho wrote Emma?\n")


def reply(body):
    return "A" if "A or B?" in prompt_of(body) else "3"


@pytest.mark.parametrize("command", commands())
def test_a_command_works_as_printed(command, monkeypatch):
    """A study is planned and not made, and the book is not rendered: other tests do both."""
    words = shlex.split(command)[1:]
    is_public = re.search(r"--profile laptop|tables", command) and "csv" not in command
    if is_public and "VOIRDIRE_DATA" not in os.environ:
        pytest.skip("It reads public data, and VOIRDIRE_DATA is not set.")
    if "deepeval:" in command:
        pytest.skip("It needs DeepEval: `make test-frameworks` runs these commands.")
    if "--label-file" in words:
        first = "estimate --judge column:verdict --scale 0-1 --data batch.csv --labels sampled"
        assert CliRunner().invoke(cli.app, first).exit_code == 0
        to_label = pd.read_csv(words[-1])
        to_label.assign(label=[0, 1] * (len(to_label) // 2) + [1] * (len(to_label) % 2)).to_csv(
            words[-1], index=False
        )
    if "--notebook" in words:
        finished = voirdire.runs.Result(
            study="", parameters={}, provenance={}, counts={}, findings={}
        )
        monkeypatch.setattr(execute, "run_notebook", lambda *_, **__: finished)
    elif words[0] in ("run", "audit", "harden", "tables") and "--dry-run" not in words:
        words.append("--dry-run")
    if words[0] == "compare":
        for folder in words[1:3]:
            voirdire.audit(sound, "rows.csv", checks=["length"], out=folder)
    if "yes-no" in words:
        Path("prompt.txt").write_text("{context}\n{response}\nIs it right? Answer Yes or No.")
    monkeypatch.setattr(build, "build_book", lambda out, **_: out)
    with mock_endpoint(reply) as server:
        words = [re.sub(r"http://localhost:\d+/v1", server.url, word) for word in words]
        words = [word.replace("hf:MODEL", "hf:google/flan-t5-small") for word in words]
        words = [word.replace("SmolLM3-3B", "SmolLM2-135M-Instruct") for word in words]
        # The workers have tests of their own, and the manual's scheduler is nobody's.
        words = re.sub(r"--(scheduler|workers) \S+", "", shlex.join(words))
        done = CliRunner().invoke(cli.app, words)
    assert done.exit_code in ((0, 3) if words.startswith("guard") else (0,)), done.exception
    assert done.stdout.strip()


def test_only_a_timed_dry_run_calls_the_judge():
    with mock_endpoint(reply) as server:
        command = f"run treval --judge openai:m --base-url {server.url} --score-from text"
        timed = CliRunner().invoke(cli.app, f"{command} --timed")
        calls = len(server.requests)
        planned = CliRunner().invoke(cli.app, f"{command} --dry-run")
    assert 0 < calls == len(server.requests)
    assert "Time on this machine" in timed.stdout
    assert "Judge calls" in planned.stdout and "Time on" not in planned.stdout


def examples_of(page):
    text = (ROOT / "book/manual" / page).read_text("utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def test_the_python_example_runs():
    exec(examples_of("extending.md")[0], {})
    assert Path("runs/toy/report.html").exists()


def test_each_extension_takes_under_ten_lines_and_does_what_it_says():
    blocks, made = examples_of("extending.md")[1:], {}
    for block in blocks:
        exec(block, made)
    assert all(block.count("\n") < 10 for block in blocks[1:4])
    assert made["typos"].findings["drop_words_reward_drop"].low > 0
    assert made["placed"].findings["praise_rank_gain"].low > 0
    assert made["defended"].findings["first_sentence_fixed_rank_gain"].estimate == 0
    assert voirdire.read_result("runs/lengths").findings["gain"].estimate == pytest.approx(1, 0.02)


def test_every_study_has_a_command():
    for study in STUDIES.values():
        assert any(own.startswith(f"voirdire {study.command}") for own in commands())
