"""Verdicts that commit e92fb57 cached are still found, unless the server had given no answer."""

import json
import shutil
from pathlib import Path

import pytest

from released_cache import write
from support.mock_endpoint import completion, mock_transport, prompt_of
from voirdire import make_judge

FIXTURE = Path(write.__file__).parent
SCORES = json.loads((FIXTURE / "scores.json").read_text())


@pytest.fixture(autouse=True)
def released_cache(tmp_path, monkeypatch):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    write.date_the_models(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("K", "a renewed key")


@pytest.mark.parametrize("name", write.JUDGES)
def test_they_are_found_with_no_call(name):
    spec, settings = write.JUDGES[name]
    judge = make_judge(spec, **settings)
    with mock_transport(lambda body: "1") as sent:
        scores = [verdict.score for verdict in judge.score(write.ROWS[:2])]
    assert None not in scores
    assert scores == pytest.approx(SCORES[name][:2])
    assert (judge.usage.calls, sent) == (0, [])


@pytest.mark.parametrize("name", ["endpoint", "endpoint, reasons first"])
def test_an_empty_or_aborted_reply_is_asked_again(name):
    spec, settings = write.JUDGES[name]
    with mock_transport(lambda body: completion([{"1": 0.5, "2": 0.5}])) as sent:
        scores = [verdict.score for verdict in make_judge(spec, **settings).score(write.ROWS)]
    assert scores == pytest.approx([2.25, 4.25, 1.5, 1.5])
    asked = {prompt_of(json.loads(request.content)).split()[-1] for request in sent}
    assert asked == {"Paris.", "empty", "aborted"}
