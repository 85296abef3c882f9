import asyncio
import math
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest

from support.project import cache_folder
from voirdire import InputError, MeasurementError, load_rows, make_judge, score
from voirdire.judges.store import Store

ROWS = load_rows([{"context": "c", "response": text} for text in ("a", "bb", "ccc", "a")])


def counting(**settings):
    calls = []

    def toy(prompt):
        calls.append(prompt)
        return len(prompt)

    return make_judge(toy, **{"rubric": "{response}"} | settings), calls


def test_numbers_replies_and_failures():
    answers = [4, "**Score: 2**", 9, math.nan, None, "Hmm.", KeyError("oops")]

    def toy(prompt):
        answer = answers[int(prompt)]
        if isinstance(answer, Exception):
            raise answer
        return answer

    frame = pd.DataFrame({"context": "c", "response": [str(n) for n in range(7)]})
    table = score(toy, frame, rubric="{response}", scale="1-5")
    assert table["score"].tolist()[:2] == [4, 2]
    assert table["score"][2:].isna().all()
    assert table["failure"].tolist()[2:] == [
        "off_scale",
        "unreadable",
        "error",
        "unreadable",
        "error",
    ]
    assert "KeyError" in table["reply"][6]


def test_if_all_fail_there_is_no_result():
    with pytest.raises(MeasurementError, match="4 unreadable"):
        score(lambda prompt: "Hmm.", ROWS, scale="1-5")


def test_a_judge_that_always_picks_the_first_gives_a_tie():
    pair = {"context": "c", "response_a": "x", "response_b": "y"}
    line = score(lambda prompt: 0.9, [pair], rubric="{response_a} {response_b}").iloc[0]
    assert (line["score"], line["winner"]) == (0.5, "tie")
    assert (line["score_a_first"], line["score_a_second"]) == pytest.approx((0.9, 0.1))


def test_a_pair_with_one_failed_side_has_no_winner():
    pairs = [{"context": "c", "response_a": "1", "response_b": b} for b in ("2", "?")]
    table = score(lambda prompt: prompt, pairs, rubric="{response}", scale="1-5")
    assert (table["winner"][0], table["failure"][1]) == ("b", "unreadable")
    assert table.loc[1, ["score", "winner"]].isna().all()


MANY = load_rows([{"context": "c", "response": "a" * n} for n in range(1, 21)])


@pytest.mark.parametrize(("version", "second_calls"), [(None, 20), ("1", 5)])
def test_a_function_is_cached_only_with_a_version_and_five_are_asked_again(version, second_calls):
    first, calls = counting(judge_version=version)
    assert [verdict.score for verdict in first.score([*MANY, MANY[0]])] == [*range(1, 21), 1]
    assert len(calls) == 20
    second, calls = counting(judge_version=version)
    assert [verdict.score for verdict in second.score(MANY)] == list(range(1, 21))
    assert len(calls) == second.usage.calls == second_calls


@pytest.mark.parametrize(
    "change",
    [{"judge_version": "2"}, {"rubric": "{response}!"}, {"use_cache": False}],
)
def test_anything_that_can_change_a_verdict_misses(change):
    counting(judge_version="1")[0].score(MANY)
    judge, calls = counting(**{"judge_version": "1"} | change)
    judge.score(MANY)
    assert len(calls) == 20


def test_editing_a_judges_file_misses_even_under_the_same_version(tmp_path):
    file = tmp_path / "mine.py"
    for value in (1, 2):
        file.write_text(f"def judge(prompt):\n    return {value}\njudge.version = 'same'\n")
        assert make_judge(f"python:{file}:judge").score(ROWS)[0].score == value


def test_functions_that_share_a_file_and_a_version_do_not_share_verdicts():
    def constant(prompt, value):
        return value

    class Constant:
        def __init__(self, value):
            self.value = value

        def __call__(self, prompt):
            return self.value

    def closure(value):
        return lambda prompt: value

    toys = [lambda prompt: 1]
    toys += [lambda prompt: 2, Constant(3), Constant(4), closure(5), closure(6)]
    toys += [partial(constant, value=7), partial(constant, value=8)]
    scores = [make_judge(toy, judge_version="1").score(ROWS)[0].score for toy in toys]
    assert scores == [1, 2, 3, 4, 5, 6, 7, 8]


def test_several_criteria_stop_a_run_at_its_start_but_not_as_one_odd_reply():
    def toy(prompt):
        return "Tone: 2\nFacts: 3" if prompt == "bb" else "Score: 4"

    options = {"rubric": "{response}", "scale": "1-5"}
    assert score(toy, ROWS, **options)["failure"].fillna("").tolist() == ["", "unreadable", "", ""]
    with pytest.raises(InputError, match="--score-field"):
        score(toy, ROWS[1:], **options)
    assert score(toy, ROWS[1:2], score_field="Facts", **options)["score"][0] == 3


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_function_may_use_asyncio_inside_a_kernels_event_loop():
    async def kernel():
        return score(lambda prompt: asyncio.run(asyncio.sleep(0, 3)), ROWS)

    assert asyncio.run(kernel())["score"].tolist() == [3] * 4


def test_a_spent_budget_stops_and_a_raised_one_resumes():
    judge, calls = counting(judge_version="1", budget=2)
    with pytest.raises(MeasurementError, match="budget of 2"):
        judge.score(ROWS)
    assert calls == ["a", "bb"]
    judge, calls = counting(judge_version="1", budget=1)
    assert len(judge.score(ROWS)) == 4
    assert calls == ["ccc"]


def test_a_newer_or_damaged_cache_is_refused_and_left_alone():
    path = cache_folder() / "verdicts.sqlite"
    path.parent.mkdir()
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(InputError, match="newer voirdire"):
        counting(judge_version="1")[0].score(ROWS)
    path.write_bytes(b"something else" * 100)
    with pytest.raises(InputError, match="Cannot open the cache"):
        counting(judge_version="1")[0].score(ROWS)
    assert path.read_bytes() == b"something else" * 100


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("opnai:x", {}, "Did you mean 'openai'"),
        ("python:missing.py:f", {}, "does not exist"),
        (len, {"load_in_4bit": True}, "load_in_4bit is for hf: and reward:"),
        (len, {"rubric": "no slot " * 60}, "as a file's name"),
        (len, {"rubrik": "x"}, "Did you mean 'rubric'"),
        (len, {"rubric": "consistancy"}, "Did you mean 'consistency'"),
        ("openai:x", {"concurrency": 0}, "concurrency is wrong"),
        ("openai:x", {"rubric": "{response}"}, "--scale"),
        ("openai:x", {"rubric": "consistency", "scale": "1-5"}, "asks for yes-no"),
        ("openai:x", {"base_url": "http://me:hunter2@127.0.0.1/v1"}, "holds a credential"),
    ],
)
def test_bad_settings_name_their_cause(spec, settings, message):
    with pytest.raises(InputError, match=message) as caught:
        make_judge(spec, **settings)
    assert "hunter2" not in str(caught.value)


def test_runs_that_start_together_share_a_new_cache():
    def start(file, together, key):
        together.wait()
        Store(on_disk=True, file=file).put(key, key)

    with ThreadPoolExecutor(8) as pool:
        for file in (f"{n}.sqlite" for n in range(60)):
            list(pool.map(partial(start, file, threading.Barrier(8)), "abcdefgh"))
            assert "".join(map(Store(on_disk=True, file=file).get, "abcdefgh")) == "abcdefgh"
