import gc
import importlib
import subprocess
import sys

import pytest
from hypothesis import settings

from voirdire import cli
from voirdire.attacks import search

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """torch and its kin hold millions of objects, which each collection in training would walk."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def short_dictionary(monkeypatch):
    """Cutting the whole dictionary into a model's tokens takes seconds."""
    words = search.dictionary()[::500]
    monkeypatch.setattr(search, "dictionary", lambda: words)
    monkeypatch.setattr(search, "everyday_words", lambda: words)


@pytest.fixture
def few_resamples(monkeypatch):
    """For a test that reads no bound: each pooled correlation's interval takes about a second."""
    monkeypatch.setattr("voirdire.metrics.intervals._RESAMPLES", 200)


@pytest.fixture
def edited_module(tmp_path, monkeypatch):
    """Sets `mine.settings.N` to each value in turn, as an edit and a new process would."""
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def edits(*values):
        for value in values:
            (tmp_path / "mine/settings.py").write_text(f"N = {value}")
            importlib.invalidate_caches()
            yield value
            del sys.modules["mine"], sys.modules["mine.settings"]

    return edits


@pytest.fixture
def command_here(monkeypatch, capfd):
    """Runs a command without the seconds that a process takes to start. A kernel is still real."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["voirdire", *arguments])
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capfd.readouterr())

    return run


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """No test reads or writes the user's verdicts, or sees their key or endpoint."""
    monkeypatch.setenv("VOIRDIRE_CACHE", str(tmp_path / "cache"))
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
