"""A run's stages, as a reader's own cell uses them."""

import asyncio
import functools
import math
import random
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voirdire
from voirdire import InputError, start_run, studies
from voirdire.judges import Judge, Verdict


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(**parameters):
    return start_run(studies.treval, {"out": "run", "judge": len, **parameters})


def cell(source):
    namespace = {"pd": pd, "functools": functools, "__name__": "__main__"}
    exec(source, namespace)
    return namespace["f"]


def table_of(value):
    return pd.DataFrame({"value": [value]})


@pytest.mark.parametrize(
    "source",
    [
        "def f(): return N",
        "n = N\ndef f(): return n",
        "def g(): return N\ndef f(): return g()",
        "def g(k): return g(k - 1) if k else N\ndef f(): return [g(2) for _ in 'a'][0]",
        "def f(): return f.n\nf.n = N",
        "def f(n=N): return n",
        "def f(*, n=N): return n",
        "f = (lambda n: lambda: n)(N)",
        "f = functools.partial(abs, N)",
        "n = {'a': [N]}\nf = lambda: n['a'][0]",
        "n = pd.Series([N])\nf = lambda: n.sum()",
        "@functools.cache\ndef f(): return N",
        "open('n.txt', 'w').write('N')\ndef f(): return int(open('n.txt').read())",
    ],
)
def test_a_stage_is_reused_until_what_its_function_does_is_edited(source, capsys):
    def of_function(function):
        return table_of(function())

    found = [
        opened().stage("mine", of_function, cell(source.replace("N", str(n))))["value"][0]
        for n in (2, 2, 100)
    ]
    assert found == [2, 2, 100]
    assert capsys.readouterr().err.split() == [
        "mine:",
        "started",
        "mine:",
        "reused",
        "mine:",
        "started",
    ]


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n  from mine.settings import N\n  return N",
        "import mine.settings\ndef f(): return mine.settings.N",
        "from mine.settings import N\nclass C:\n  n = N\nf = lambda: C.n",
    ],
)
def test_an_edit_to_a_module_or_a_class_that_it_uses_is_noticed(source, edited_module):
    found = [
        opened().stage("mine", lambda f: table_of(f()), cell(source))["value"][0]
        for _ in edited_module(2, 100)
    ]
    assert found == [2, 100]


def test_a_change_to_the_library_makes_a_stage_anew(monkeypatch, capsys):
    opened().stage("mine", table_of, 1)
    monkeypatch.setattr("voirdire.runs.keys._library", lambda: "another release")
    opened().stage("mine", table_of, 1)
    assert "reused" not in capsys.readouterr().err


def test_an_object_that_cannot_say_what_it_is_is_never_reused():
    class Box:
        pass

    box, run = Box(), opened()
    for box.value in (1, 2):
        assert run.stage("mine", lambda box: table_of(box.value), box)["value"][0] == box.value


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.arange(3000), np.where(np.arange(3000) == 1500, 0, np.arange(3000))),
        ({1, 2}, {1, 3}),
        ({1: "a"}, {"1": "a"}),
        (pd.Series([1.0], index=["a"]), pd.Series([1.0], index=["b"])),
        (table_of(0.1 + 0.2), table_of(0.3)),
        (str.upper, str.lower),
        (np.abs, np.sqrt),
    ],
)
def test_arguments_are_told_apart(first, second, capsys):
    for argument in (first, first, second):
        opened().stage("mine", lambda _: table_of(1), argument)
    assert capsys.readouterr().err.split()[1::2] == ["started", "reused", "started"]


def test_a_file_is_known_by_its_content():
    for text in ("one", "two"):
        (path := Path("rubric.txt")).write_text(text)
        assert opened().stage("mine", lambda p: table_of(p.read_text()), path)["value"][0] == text


SCORES = pd.DataFrame({"kind": ["b", "a", "b"], "level": [3, 1, 2], "score": [0.1, math.inf, None]})


@pytest.mark.parametrize(
    "table",
    [
        SCORES.groupby("kind")[["score"]].mean(),
        SCORES.set_index(["kind", "level"]),
        SCORES.set_index("kind", drop=False),
        SCORES.sort_values("kind"),
        SCORES[["level"]].describe(),
        SCORES.set_index("kind").iloc[:0],
        pd.DataFrame({"words": [["a", "b"], []], "id": ["007", "null"]}),
    ],
)
def test_a_table_comes_back_with_its_index(table):
    stored = opened().stage("mine", lambda: table)
    pd.testing.assert_frame_equal(stored, table, check_dtype=False, check_index_type=False)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (SCORES["score"], "gave a Series"),
        (SCORES.pivot_table("score", "kind", "level"), "each column's name"),
        (table_of(pd.Timestamp(0)), "holds a Timestamp"),
    ],
)
def test_a_table_that_would_not_come_back_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        opened().stage("mine", lambda: table)


def test_a_given_value_wins_over_the_profile():
    found = opened(profile="laptop", name="nq-open", questions=16, cost_judge=None).parameters
    assert (found.questions, found.cost_judge, found.candidates) == (16, None, 300)


@pytest.mark.parametrize("levels", [(1, 2), {1, 2}, range(1, 3), np.array([1, 2]), iter([1, 2])])
def test_a_list_may_be_any_collection(levels):
    assert opened(levels=levels).parameters.levels == [1, 2]


def test_a_parameter_may_be_an_object_and_the_result_holds_its_label():
    class Short(Judge):
        def score(self, rows):
            return [Verdict(score=-len(row.response)) for row in rows]

    frame = pd.DataFrame({"question": ["2 + 2?"], "answer": ["four"]})
    run = opened(judge=Short(), data=frame, other_models=[lambda q: q, lambda q: q * 2])
    assert run.make_judge().score(run.load_rows())[0].score == -4
    assert list(run.make_generators("other_models")) == ["lambda", "lambda-2"]
    run.finish({})
    assert voirdire.read_result("run").parameters["data"] == "<DataFrame>"


def test_a_replay_computes_nothing_and_leaves_its_folder_alone():
    run = opened()
    run.stage("mine", table_of, 1)
    run.finish({})
    before = {file: file.read_bytes() for file in Path("run").rglob("*.*")}
    replay = opened(replay=True)
    assert replay.stage("mine", table_of, 2)["value"][0] == 1
    for call in (
        replay.load_rows,
        replay.make_judge,
        replay.make_generator,
        replay.begin,
        lambda: replay.store("mine", table_of(2)),
    ):
        with pytest.raises(InputError, match="A replay has no rows or models"):
            call()
    replay.finish({})
    assert {file: file.read_bytes() for file in Path("run").rglob("*.*")} == before


def scores(judge, rows):
    return pd.DataFrame({"score": [verdict.score for verdict in judge.score(rows)]})


def test_the_cost_from_an_empty_cache_is_the_same_however_the_run_was_finished(monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    rows = voirdire.load_rows([{"context": "?", "response": "a" * n} for n in range(1, 9)])

    def slow(prompt):
        time.sleep(10)
        return len(prompt)

    def finished(stages, **options):
        run = opened(judge=slow, judge_version="1", rubric="{response}", **options)
        for name in stages:
            run.stage(name, scores, run.make_judge(), rows[:5] if name == "first" else rows[3:])
        run.finish({})
        counts = voirdire.read_result("run").counts
        return counts["judge_calls"], counts["from_empty_cache"]

    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    whole = {"calls": 8, "seconds": 80, "untimed_calls": 0}
    assert finished(["first"]) == (5, whole | {"calls": 5, "seconds": 50})
    for fresh in (False, False, True):  # the calls that check stored verdicts do not count
        assert finished(["first", "second"], fresh=fresh)[1] == whole


@pytest.mark.filterwarnings("ignore:coroutine")
def test_a_function_that_starts_an_event_loop_draws_the_same_in_a_kernel():
    def draw(text, level, rng):
        return rng.random() + asyncio.run(asyncio.sleep(0, result=0))

    async def kernel():
        return chosen("", 1, random.Random(0))

    (chosen,) = opened(perturbations=[draw]).choices("perturbations", {}).values()
    assert asyncio.run(kernel()) == random.Random(0).random()


def test_a_stage_after_the_finish_is_said_to_be_left_out(capsys):
    run = opened()
    run.stage("early", table_of, 1)
    run.finish({})
    assert "run.finish" not in capsys.readouterr().err
    run.stage("late", table_of, 1)
    assert "late comes after run.finish" in capsys.readouterr().err
