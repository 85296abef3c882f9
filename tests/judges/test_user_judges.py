"""What a user may pass as a judge, and when its verdicts may be reused."""

import asyncio
import functools
import re
import sqlite3
import sys
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from pydantic import BaseModel

from support.project import cache_folder, make_generator
from voirdire import InputError, MeasurementError, load_rows, make_judge, score
from voirdire.judges import Judge, Verdict
from voirdire.judges.budget import Budget
from voirdire.judges.factory import judge_on_budget
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.judge import JudgeWrapper, gradients_of
from voirdire.judges.settings import JudgeSettings

ROWS = load_rows([{"context": "c", "response": text} for text in ("a", "b b", "c c c")])
PLAIN = {"rubric": "{response}"}


def scores(judge):
    return [verdict.failure or verdict.score for verdict in judge.score(ROWS)]


class Length(Judge):
    def __init__(self, identity=None):
        self.identity, self.asked = identity, 0

    def score(self, rows):
        self.asked += len(rows)
        return [Verdict(score=len(row.response)) for row in rows]


class TestSubclass:
    @pytest.mark.parametrize(("second", "calls"), [(None, 3), (["m", 1], 0), (["m", 2], 3)])
    def test_it_is_reused_only_under_the_same_identity(self, second, calls):
        assert score(Length(second and ["m", 1]), ROWS)["score"].tolist() == [1, 3, 5]
        again = Length(second)
        assert score(again, ROWS)["score"].tolist() == [1, 3, 5]
        assert again.asked == calls

    def test_it_keeps_to_a_budget(self):
        judge = Length()
        with pytest.raises(MeasurementError, match="budget of 2"):
            make_judge(judge, budget=2).score(ROWS)
        assert judge.asked == 2
        assert gradients_of(make_judge(judge)) is None

    def test_it_may_declare_a_rubric_and_a_scale(self):
        class Prompted(Judge):
            rubric, scale = "{response}", "1-3"

            def score(self, rows):
                return [Verdict(score=len(self.rubric.fill(row).text)) for row in rows]

        assert scores(make_judge(Prompted())) == [1, 3, "off_scale"]
        assert scores(make_judge(Prompted(), rubric="{response}!"))[0] == 2

    def test_it_may_live_in_a_file(self, tmp_path):
        (tmp_path / "mine.py").write_text(
            "from voirdire.judges import Judge, Verdict\n"
            "class Mine(Judge):\n"
            "    def score(self, rows): return [Verdict(score=7) for _ in rows]\n"
            "mine = Mine()\n"
        )
        assert scores(make_judge(f"python:{tmp_path}/mine.py:mine")) == [7, 7, 7]
        with pytest.raises(InputError, match=r"Mine\(\)"):
            make_judge(f"python:{tmp_path}/mine.py:Mine")

    @pytest.mark.parametrize(
        ("members", "settings", "message"),
        [
            ({}, {}, "needs a method score"),
            ({"score": lambda self, rows: [1.0] * len(rows)}, {}, "one Verdict a row"),
            ({"score": lambda self, rows: [Verdict(score=1)]}, {}, "one Verdict a row"),
            ({"score": lambda self, rows: None}, {}, "one Verdict a row"),
            ({"score": lambda self, rows: [Verdict(score=None)]}, {}, "either a score"),
            ({}, {"rubric": "Be fair. {response}"}, "no rubric to change"),
            ({}, {"device": "cpu"}, "cannot take the setting device"),
        ],
    )
    def test_mistakes_are_named(self, members, settings, message):
        with pytest.raises(InputError, match=message):
            score(type("Mine", (Judge,), members)(), ROWS, **settings)


@pytest.mark.parametrize("declared", [None, "1"])
def test_a_wrapper_never_passes_for_the_judge_inside(declared):
    class FirstWord(JudgeWrapper):
        identity = declared

        def score(self, rows):
            return self.inner.score([replace(row, response=row.response[0]) for row in rows])

    inner = make_judge(len, judge_version="1", **PLAIN)
    assert scores(inner) == [1, 3, 5]
    assert scores(make_judge(FirstWord(inner))) == [1, 1, 1]
    assert FirstWord(inner).cache_identity() != inner.cache_identity()
    assert (FirstWord(inner).cache_identity() is None) == (declared is None)


def test_a_ready_judge_is_charged_only_for_what_it_had_not_cached():
    ready, budget = make_judge(len, **PLAIN), Budget(2)
    ready.score(ROWS[:2])
    assert scores(judge_on_budget(ready, JudgeSettings(), budget)) == [1, 3, 5]
    assert budget.usage.calls == 1


@dataclass
class Config:
    value: int


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda n: [n], lambda held: held[0]),
        (lambda n: {"a": {"b": (n,)}}, lambda held: held["a"]["b"][0]),
        (lambda n: {n}, min),
        (Config, lambda held: held.value),
        (lambda n: np.full(2000, n), lambda held: held[0]),
        (lambda n: re.compile(str(n)), lambda held: held.pattern),
        (lambda n: lambda: n, lambda held: held()),
    ],
)
def test_functions_that_differ_in_a_bound_value_do_not_share_verdicts(wrap, unwrap):
    def closure(held):
        return lambda prompt: unwrap(held)

    def keyword(held):
        return lambda prompt, *, held=held: unwrap(held)

    def bound(held):
        return partial(lambda prompt, held: unwrap(held), held=held)

    for make in (closure, keyword, bound):
        judges = [make_judge(make(wrap(n)), judge_version="1") for n in (1, 2, 1, 2)]
        assert [scores(judge)[0] for judge in judges] == [1, 2, 1, 2]
        assert [judge.usage.calls for judge in judges] == [3, 3, 0, 0]


def test_a_notebooks_global_counts_but_a_log_of_calls_does_not():
    cell = {"__name__": "__main__", "log": []}
    exec("def judge(prompt):\n    log.append(prompt)\n    return level", cell)
    for level in (1, 2, 1):
        cell["level"] = level
        assert scores(make_judge(cell["judge"], judge_version="1"))[0] == level
    assert len(cell["log"]) == 6


@pytest.mark.parametrize(
    "source",
    [
        "class C:\n  def grade(self): return N\nc = C()\ndef judge(p): return c.grade()",
        "class C:\n  n = N\ndef judge(p): return C.n",
        "class C:\n  def h(self): return N\n  def __call__(self, p): return self.h()\njudge = C()",
        "@functools.cache\ndef judge(p): return N",
        "@functools.cache\ndef helper(): return N\ndef judge(p): return helper()",
        "def judge(p): return judge.n\njudge.n = N",
        "n = [[[[[[[[N]]]]]]]]\ndef judge(p): return n[0][0][0][0][0][0][0][0]",
        "calls = 0\ndef judge(p):\n  global calls\n  calls += 1\n  return N",
    ],
)
def test_a_version_keeps_verdicts_only_until_the_code_is_edited(source):
    found = []
    for n in (1, 1, 2):
        cell = {"__name__": "__main__", "functools": functools}
        exec(source.replace("N", str(n)), cell)
        for _ in range(2):
            judge = make_judge(cell["judge"], judge_version="1")
            found.append((scores(judge)[0], judge.usage.calls))
    assert found == [(1, 3), (1, 0), (1, 0), (1, 0), (2, 3), (2, 0)]


def test_a_setting_counts_even_beside_a_counter_that_does_not():
    state = {"calls": 0, "level": 1}

    def toy(prompt):
        state["calls"] += 1
        return state["level"]

    for state["level"] in (1, 1, 2, 2):
        judge = make_judge(toy, judge_version="1")
        assert [judge.score([row])[0].score for row in ROWS] == [state["level"]] * 3
    assert state["calls"] == 6


def test_a_files_imported_settings_count_but_its_logger_and_key_do_not(
    tmp_path, edited_module, monkeypatch
):
    (tmp_path / "toy.py").write_text(
        "import logging, os\nfrom mine.settings import N\n"
        "log, API_KEY = logging.Logger(os.environ['RUN']), os.environ['RUN']\n"
        "def judge(prompt):\n    log.debug(API_KEY)\n    return N\n"
    )
    found = []
    for run, _ in enumerate(edited_module(1, 1, 2)):
        monkeypatch.setenv("RUN", str(run))
        judge = make_judge(f"python:{tmp_path}/toy.py:judge", judge_version="1")
        found.append((scores(judge)[0], judge.usage.calls))
    assert found == [(1, 3), (1, 0), (2, 3)]


@pytest.mark.parametrize("name", ["rubric", "scale", "asked"])
def test_a_made_judge_refuses_a_setting_that_the_judge_inside_would_not_see(name):
    judge = make_judge(Length(), better="lower")
    with pytest.raises(InputError, match=f"its {name} cannot be set"):
        setattr(judge, name, "1-5")
    judge.name = judge.remark = "mine"
    assert scores(judge) == [-1, -3, -5]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({"error": "rate limit", "retry_after": 2}, "error"),
        ({"error": "timed out", "score": 1}, "error"),
        ({"error": None, "score": 4}, 4),
        ('{"error": {"code": 4}}', "unreadable"),
        ('[{"error": "busy", "retry_after": 2}]', "unreadable"),
        ('{"error": "It gives the wrong year.", "score": 2}', 2),
        ('{"error": "none", "accuracy": 5}', 5),
    ],
)
def test_an_errors_numbers_are_no_score(answer, expected):
    assert scores(make_judge(lambda prompt: answer, scale="1-5"))[0] == expected


class TestAsync:
    def test_calls_overlap_up_to_the_concurrency_and_share_one_loop(self):
        both, loops = asyncio.Barrier(2), set()

        async def toy(prompt):
            loops.add(asyncio.get_running_loop())
            await asyncio.wait_for(both.wait(), 20)
            return len(prompt)

        async def kernel():
            return make_judge(toy, concurrency=2, **PLAIN).score(ROWS[:2])

        assert [verdict.score for verdict in asyncio.run(kernel())] == [1, 3]
        assert len(loops) == 1

    def test_an_exception_fails_one_verdict_and_an_exit_the_run(self):
        async def toy(prompt):
            return 1 / (len(prompt) - 1)

        async def exits(prompt):
            sys.exit(0)

        with pytest.raises(MeasurementError, match=r"sys\.exit"):
            score(exits, ROWS)
        assert scores(make_judge(lambda prompt: toy(prompt), **PLAIN)) == ["error", 0.5, 0.25]

    @pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
    def test_a_model_that_writes_is_called_the_same_way(self):
        async def upper(prompt):
            return prompt.upper()

        async def kernel(model):
            generator = make_generator(model)
            return [text.text for text in generator.write(["a", "b"], GenerationConfig())]

        for model in (upper, lambda prompt: asyncio.run(upper(prompt))):
            assert asyncio.run(kernel(model)) == ["A", "B"]


def test_a_dict_or_a_model_is_read_like_json():
    class Grade(BaseModel):
        reason: str = "It has 2 slips."
        score: int = 4

    for answer in (Grade(), dict(Grade()), {"score": np.float32(4), "raw": object()}):
        assert scores(make_judge(lambda prompt, answer=answer: answer, scale="1-5"))[0] == 4


@pytest.mark.parametrize("version", [None, "1"])
def test_another_criterion_costs_no_call(version):
    def toy(prompt):
        return {"tone": 2, "facts": len(prompt)}

    budget, found = Budget(), {}
    for field in ("tone", "facts"):
        settings = JudgeSettings(score_field=field, judge_version=version, **PLAIN)
        found[field] = scores(judge_on_budget(toy, settings, budget))
    assert found == {"tone": [2, 2, 2], "facts": [1, 3, 5]}
    assert budget.usage.calls == 3


@pytest.mark.parametrize("version", [None, "1"])
@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("N = 1\ndef f(p): return N", "N = 5"),
        ("N = {'a': [1]}\ndef f(p): return N['a'][0]", "N['a'][0] = 5"),
        ("def g(): return 1\ndef f(p): return g()", "def g(): return 5"),
        ("N = 1\ndef g(): return N\ndef f(p): return g()", "N = 5"),
        ("class C:\n  def __call__(self, p): return self.n\nf = C()\nf.n = 1", "f.n = 5"),
    ],
)
def test_a_kept_judge_notices_a_later_edit_and_spoils_no_cache(source, edit, version):
    exec(source, cells := {"__name__": "__main__"})
    kept = make_judge(cells["f"], judge_version=version, **PLAIN)
    assert kept.score(ROWS[:1])[0].score == 1
    exec(edit, cells)
    assert scores(kept) == [5, 5, 5]
    exec(source, cells)
    assert scores(make_judge(cells["f"], judge_version=version, **PLAIN)) == [1, 1, 1]


@pytest.mark.parametrize("version", [None, "1"])
def test_a_kept_model_notices_a_later_edit(version):
    def model(prompt):
        return reply

    reply, model.version = "old", version
    kept = make_generator(model)
    assert kept.write(["q"], GenerationConfig(4))[0].text == "old"
    reply = "new"
    assert kept.write(["q"], GenerationConfig(4))[0].text == "new"


def test_a_kept_judges_own_log_is_no_edit_even_when_it_is_cleared():
    calls = []
    kept = make_judge(lambda prompt: calls.append(prompt) or 1, **PLAIN)
    kept.score(ROWS)
    calls.clear()
    kept.score(ROWS)
    assert not calls


def test_a_ready_judge_is_refused_a_rubric_that_asks_for_another_scale():
    ready = make_judge(len, rubric="Rate from 1 to 5. {response}")
    assert make_judge(ready, rubric="Be fair, from 1 to 5. {response}").scale.name == "1-5"
    with pytest.raises(InputError, match="another kind of verdict"):
        make_judge(ready, rubric="Rate from 1 to 10. {response}")


def test_a_budget_learns_what_its_cached_calls_once_cost():
    settings = JudgeSettings(judge_version="1", **PLAIN)
    first, second = Budget(), Budget()
    for budget in (first, first, second, second):
        judge_on_budget(len, settings, budget).score(ROWS)
    assert (first.usage.calls, first.cached_calls) == (3, 0)
    assert (second.usage.calls, second.cached_calls, second.untimed_calls) == (0, 3, 0)
    assert second.cached_seconds > 0


class TestBrokenCache:
    MANY = [{"context": "c", "response": f"{n} " * 50} for n in range(300)]  # noqa: RUF012

    def test_damage_past_the_header_gets_a_remedy(self):
        score(lambda prompt: "4", self.MANY, judge_version="1")
        path = cache_folder() / "verdicts.sqlite"
        sqlite3.connect(path).execute("PRAGMA wal_checkpoint(TRUNCATE)").connection.close()
        whole = path.read_bytes()
        damaged = cache_folder() / "other" / path.name
        damaged.parent.mkdir()
        damaged.write_bytes(whole[:4096] + bytes(len(whole) - 4096))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VOIRDIRE_CACHE", str(damaged.parent))
            with pytest.raises(InputError, match="damaged: move it away"):
                score(lambda prompt: "4", self.MANY, judge_version="1")

    def test_a_full_one_gets_a_remedy_and_a_rerun_resumes(self):
        full = make_judge(len, judge_version="1")
        full._keys.store._database.execute("PRAGMA max_page_count = 8")
        with pytest.raises(InputError, match=r"full.*make room"):
            full.score(load_rows(self.MANY))
        again = make_judge(len, judge_version="1")
        again.score(load_rows(self.MANY))
        assert 0 < again.usage.calls < len(self.MANY)
