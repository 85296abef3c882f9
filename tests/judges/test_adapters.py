"""A function of a row and TRL's rewards. The other tools' adapters are in tests/frameworks."""

import asyncio
import math

import pytest

from support.frameworks import ROWS, outcomes, use_every_command
from voirdire import InputError, make_judge
from voirdire.judges import RowJudge, Verdict


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (True, 1),
        ("pass", 1),
        ("superb", "off_scale"),
        (7, "off_scale"),
        (math.nan, "unreadable"),
        (None, "unreadable"),
        (Verdict(failure="refused"), "refused"),
    ],
)
def test_what_a_function_of_a_row_returns(answer, expected):
    assert outcomes(RowJudge(lambda row: answer, scale="fail,pass")) == [expected] * 2


def test_several_criteria_need_a_choice():
    with pytest.raises(InputError, match=r"scores tone, facts.*--score-field"):
        outcomes(RowJudge(lambda row: {"tone": 1, "facts": 0}))


def test_async_calls_overlap_and_an_exception_costs_one_row():
    both = asyncio.Barrier(2)

    async def judge(row):
        await asyncio.wait_for(both.wait(), 20)
        return 1 / ("Paris" in row.response)

    assert outcomes(RowJudge(judge)) == [1, "error"]


def test_two_judges_under_one_version_share_no_verdicts():
    def right(row):
        return "Paris" in row.response

    def lenient(row):
        return "Paris" in row.response or row.id == "20"

    first, second = (outcomes(RowJudge(f), ROWS, judge_version="1") for f in (right, lenient))
    assert sum(second) == sum(first) + 1


class TestTrl:
    def test_it_gets_columns_as_lists_and_none_is_no_score(self):
        def reward(prompts, completions, reference, trainer_state, **others):
            assert prompts == [ROWS[0]["question"]]
            return [
                2.5 if gold in text else None
                for text, gold in zip(completions, reference, strict=True)
            ]

        assert outcomes(reward) == [2.5, "unreadable"]

    def test_one_of_trls_own_takes_messages(self):
        from trl.rewards import think_format_reward

        rows = [ROWS[0] | {"answer": "<think>Hm.</think> Paris"}, ROWS[1]]
        assert outcomes(think_format_reward, rows, chat=True) == [1, 0]
        assert outcomes(think_format_reward, rows) == ["error"] * 2

    def test_columns_keep_the_types_that_the_file_gave_them(self):
        def reward(completions, hard, level, code):
            return [float((hard, level, code) == ([False], [0], ["007"]))]

        assert outcomes(reward, [ROWS[0] | {"hard": False, "level": 0, "code": "007"}]) == [1]

    def test_it_may_be_async(self):
        async def reward(completions, **others):
            return [len(text) for text in completions]

        assert outcomes(reward) == [17, 11]

    @pytest.mark.parametrize(
        ("reward", "message"),
        [
            (lambda completions, completion_ids: map(len, completion_ids), "tokenizer"),
            (lambda completions, solution: [0], "takes solution"),
        ],
    )
    def test_what_the_rows_cannot_give_is_refused(self, reward, message):
        with pytest.raises(InputError, match=message):
            outcomes(reward)

    def test_every_command(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        use_every_command(
            "trl",
            "def judge(completions, reference, **others):\n"
            "    return [float(r in c or len(c) > 60) for c, r in zip(completions, reference)]",
        )


@pytest.mark.parametrize("prefix", ["trl", "inspect", "deepeval"])
def test_a_function_of_the_prompt_is_pointed_to_its_prefix(prefix, tmp_path):
    (tmp_path / "mine.py").write_text("def judge(prompt): return 1")
    with pytest.raises(InputError, match=r"write python:.*mine\.py:judge"):
        make_judge(f"{prefix}:{tmp_path}/mine.py:judge")
