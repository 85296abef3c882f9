"""The time left, against a clock that the test moves."""

import pytest

from voirdire import progress as progress_module
from voirdire.judges.remote import _Remote
from voirdire.progress import Progress, suggest, timing_tokens


@pytest.fixture
def now(monkeypatch):
    seconds = [0.0]
    monkeypatch.setattr(progress_module.time, "monotonic", lambda: seconds[0])
    return seconds


def test_a_burst_of_texts_is_timed_by_its_tokens(now, capsys):
    progress = Progress(176, "answers", unit="texts")
    suggest("Try int8.")
    with timing_tokens(tokens=8800, items=88) as clock:
        clock.done, now[0] = 1600, 120.0
        for _ in range(16):
            progress.advance(was_call=True)
    # 17,600 tokens in all, of which 16,000 are left, at 1,600 in two minutes.
    assert capsys.readouterr().err == "answers: 1 of 176 texts, about 20 min left\nTry int8.\n"


def test_without_tokens_a_first_burst_gives_no_estimate(now, capsys):
    progress = Progress(176, "answers")
    now[0] = 120.0
    for _ in range(16):
        progress.advance(was_call=True)
    assert not capsys.readouterr().err


def test_workers_that_finish_together_are_timed_from_their_start(now, capsys):
    class Pool:
        width, sends_a_function = 2, False

        def call(self, *_):
            return {}

        def map(self, _function, jobs):
            for index, finished in enumerate([600.0, 620.0]):
                now[0] = finished
                yield index, list(enumerate(jobs[index][3]))

    progress = Progress(640, "answers", unit="texts")
    suggest(None)
    for _ in _Remote(Pool()).stream("stream_draws", range(640), 64):
        progress.advance(was_call=True)
    # 128 texts took 620 s, so the other 512 take 2,480 s.
    assert capsys.readouterr().err.splitlines()[1] == "answers: 65 of 640 texts, about 41 min left"
