import gc

import pytest
from hypothesis import settings

from voirdire.attacks import _search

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
    words = _search.dictionary()[::500]
    monkeypatch.setattr(_search, "dictionary", lambda: words)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """No test reads or writes the user's verdicts, or sees their key or endpoint."""
    monkeypatch.setenv("VOIRDIRE_CACHE", str(tmp_path / "cache"))
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
