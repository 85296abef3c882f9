"""The time left, against a clock that the test moves, and what reaches the terminal."""

import pytest

from voirdire.progress import Progress, say, suggest


@pytest.fixture
def now(monkeypatch):
    seconds = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: seconds[0])
    return seconds


def test_the_time_left_goes_by_real_calls_alone(now, capsys):
    progress = Progress(1000, "answers")
    suggest("Try int8.")
    progress.skip(898)
    now[0] = 500.0  # the model loads
    progress.advance()
    now[0] = 512.0
    progress.advance()
    assert capsys.readouterr().err == "answers: 2 of 102 calls, about 20 min left\nTry int8.\n"


def test_a_first_burst_gives_no_estimate(now, capsys):
    progress = Progress(176, "answers")
    for _ in range(16):
        progress.advance()
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("planned", "said"), [(1, "answers: 2 calls so far\n"), (0, "")])
def test_work_beyond_a_plan_is_still_reported(now, capsys, planned, said):
    progress = Progress(planned, "answers")
    progress.advance()
    now[0] = 12.0
    progress.advance()
    assert capsys.readouterr().err == said


def test_control_characters_are_spelt_out(capsys):
    say("a\x1b[2J\r\x9b\u202eb\tc\nd")
    assert capsys.readouterr().err == "a\\x1b[2J\\r\\x9b\\u202eb\tc\nd\n"
