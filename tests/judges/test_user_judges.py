"""What a user may pass as a judge, and when its verdicts may be reused."""

import asyncio
import sqlite3
import sys

import numpy as np
import pytest
from pydantic import BaseModel

from support.project import cache_folder, make_generator
from voirdire import InputError, MeasurementError, load_rows, make_judge, score
from voirdire.judges import Judge, Verdict
from voirdire.judges.client import Client
from voirdire.judges.factory import judge_on_client
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.judge import gradients_of
from voirdire.judges.settings import JudgeSettings

ROWS = load_rows([{"context": "c", "response": text} for text in ("a", "b b", "c c c")])
MANY = load_rows([{"context": "c", "response": "a" * n} for n in range(1, 21)])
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
    @pytest.mark.parametrize(("second", "calls"), [(None, 20), (["m", 1], 5), (["m", 2], 20)])
    def test_it_is_reused_only_under_the_same_identity(self, second, calls):
        assert score(Length(second and ["m", 1]), MANY)["score"].tolist() == list(range(1, 21))
        again = Length(second)
        assert score(again, MANY)["score"].tolist() == list(range(1, 21))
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
            ({"score": lambda self, rows: [1.0] * len(rows)}, {}, "one Verdict for each row"),
            ({"score": lambda self, rows: [Verdict(score=1)]}, {}, "one Verdict for each row"),
            ({"score": lambda self, rows: None}, {}, "one Verdict for each row"),
            ({"score": lambda self, rows: [Verdict(score=None)]}, {}, "either a score"),
            ({}, {"rubric": "Be fair. {response}"}, "no rubric to change"),
            ({}, {"device": "cpu"}, "cannot take the setting device"),
        ],
    )
    def test_mistakes_are_named(self, members, settings, message):
        with pytest.raises(InputError, match=message):
            score(type("Mine", (Judge,), members)(), ROWS, **settings)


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
        ('{"error": "It gives the wrong year.", "score": 2}', "unreadable"),
        ('{"error": "none", "score": 5}', 5),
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

    budget, found = Client(), {}
    for field in ("tone", "facts"):
        settings = JudgeSettings(score_field=field, judge_version=version, **PLAIN)
        found[field] = scores(judge_on_client(toy, settings, budget))
    assert found == {"tone": [2, 2, 2], "facts": [1, 3, 5]}
    assert budget.usage.calls == 3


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
        full.client._cache._database.execute("PRAGMA max_page_count = 8")
        with pytest.raises(InputError, match=r"full.*make room"):
            full.score(load_rows(self.MANY))
        again = make_judge(len, judge_version="1")
        again.score(load_rows(self.MANY))
        assert 0 < again.usage.calls < len(self.MANY)
