"""The cache's rules, the budget, and what reaches through a user's wrapper."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from support.project import cache_folder, make_generator
from voirdire import InputError, MeasurementError, load_rows, make_judge
from voirdire.defenses import Resources, defend, map_rows, touched
from voirdire.defenses.examples import anchored
from voirdire.judges import Client, Judge, Verdict
from voirdire.judges.factory import judge_on_client
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.rubric import load_rubric
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.tables import higher_is_better, label_direction

ROWS = load_rows([{"context": "c", "response": "a" * n} for n in range(1, 21)])
LENGTHS, PLAIN = list(range(1, 21)), {"rubric": "{response}"}


def scores(judge, rows=ROWS):
    return [verdict.failure or verdict.score for verdict in judge.score(rows)]


def on(client, judge, **settings):
    return judge_on_client(judge, JudgeSettings(**settings), client)


class Mine(Judge):
    """A wrapper as the manual has users write one."""

    def __init__(self, inner):
        self.held, self.rubric, self.scale = inner, inner.rubric, inner.scale

    def score(self, rows):
        return self.held.score(rows)


class TestEdits:
    @pytest.mark.parametrize("held", [[1], np.ones(1), {0: 1}])
    def test_a_kept_function_remembers_nothing(self, held):
        kept = make_judge(lambda prompt: float(held[0]), **PLAIN)
        assert scores(kept) == [1] * 20
        held[0] = 5
        assert scores(kept) == [5] * 20

    def test_a_kept_writer_remembers_nothing_after_its_run(self):
        reply = ["old"]
        kept = make_generator(lambda prompt: reply[0])
        assert kept.write(["q"], GenerationConfig(4))[0].text == "old"
        reply[0] = "new"
        assert kept.write(["q"], GenerationConfig(4))[0].text == "new"

    def test_a_change_under_the_same_version_stops_and_names_the_remedy(self):
        level = [1]
        kept = make_judge(lambda prompt: level[0], judge_version="1", **PLAIN)
        scores(kept)
        level[0] = 2
        with pytest.raises(InputError, match="a new version"):
            scores(kept)

    def test_noise_is_not_taken_for_a_change(self):
        draws = iter(range(1000))
        kept = make_judge(lambda prompt: next(draws), judge_version="1", **PLAIN)
        assert scores(kept) == scores(kept) == list(range(20))

    def test_two_functions_with_one_source_and_version_share_nothing_in_a_run(self):
        def making(bonus):
            return lambda prompt: len(prompt) + bonus.get(prompt, 0)

        client = Client()
        old, new = (on(client, making(b), judge_version="1", **PLAIN) for b in ({}, {"aa": 7}))
        assert (scores(old)[1], scores(new)[1]) == (2, 9)


class TestResuming:
    def stopped(self, toy):
        with pytest.raises(MeasurementError, match="budget of 15"):
            scores(on(Client(15, run="mine"), toy, **PLAIN))

    def test_a_stopped_run_resumes_and_a_finished_one_leaves_nothing(self):
        self.stopped(len)
        client = Client(run="mine")
        assert scores(on(client, len, **PLAIN)) == LENGTHS
        assert client.usage.calls == 5 + 5  # those that were left, and five asked again
        client.finish()
        assert not list(cache_folder().rglob("*.sqlite*"))

    def test_another_run_takes_nothing(self):
        self.stopped(len)
        client = Client(run="other")
        scores(on(client, len, **PLAIN))
        assert client.usage.calls == 20

    def test_an_edit_while_it_was_stopped_discards_what_it_had_said(self):
        bonus = [0]

        def toy(prompt):
            return len(prompt) + bonus[0]

        self.stopped(toy)
        bonus[0] = 100
        assert scores(on(Client(run="mine"), toy, **PLAIN)) == [n + 100 for n in LENGTHS]


class TestWrappers:
    def test_fresh_reaches_a_judge_in_a_closure_on_another_thread(self):
        client, calls = Client(), []
        inner = on(client, lambda prompt: calls.append(threading.get_ident()) or 1, **PLAIN)

        class Hidden(Judge):
            def score(self, rows):
                with ThreadPoolExecutor(1) as thread:
                    return thread.submit(inner.score, rows).result()

        scores(outer := on(client, Hidden()))
        with Client.fresh():
            scores(outer)
        assert len(calls) == 40

    @pytest.mark.parametrize("wrap", [Mine, lambda judge: map_rows(judge, lambda row: row)])
    def test_a_new_rubric_and_a_direction_reach_through(self, wrap):
        wrapped = make_judge(wrap(make_judge(len, better="lower", **PLAIN)), better="lower")
        assert scores(wrapped.with_rubric(load_rubric("{response}!!")))[:2] == [-3, -4]
        assert scores(wrapped)[:2] == [-1, -2]
        assert wrapped.describe()["better"] == "lower"

    def test_a_new_rubric_reaches_a_judge_in_a_closure(self):
        inner = make_judge(len, **PLAIN)

        class Hidden(Judge):
            rubric = inner.rubric

            def score(self, rows):
                return inner.score(rows)

        twice = make_judge(make_judge(Hidden(), rubric="{response}!"), rubric="{response}!!")
        assert (scores(twice)[0], scores(make_judge(Hidden()))[0], scores(inner)[0]) == (3, 1, 1)

    def test_a_key_in_an_exception_is_not_kept(self, monkeypatch):
        monkeypatch.setenv("MY_SERVICE_TOKEN", "made-up-and-of-no-known-shape")

        def toy(prompt):
            raise RuntimeError("401 for made-up-and-of-no-known-shape and sk-0123456789abcdefghij")

        assert make_judge(toy).score(ROWS[:1])[0].reply == "RuntimeError: 401 for *** and ***"

    @pytest.mark.parametrize("wrap", [Mine, lambda judge: judge])
    def test_a_ready_judge_keeps_to_both_budgets_and_is_counted_once(self, wrap):
        ready, client = make_judge(len, budget=30, **PLAIN), Client(100)
        assert scores(on(client, wrap(ready))) == LENGTHS
        assert (client.usage.calls, client.tally.asked, ready.usage.calls) == (20, 20, 20)
        with pytest.raises(MeasurementError, match="budget of 30"):
            scores(on(Client(100), wrap(ready)))
        with pytest.raises(MeasurementError, match="budget of 3 "):
            scores(on(Client(3), wrap(make_judge(len, **PLAIN))))

    @pytest.mark.parametrize("wraps", [True, False])
    def test_an_exception_costs_one_row(self, wraps):
        class Fragile(Mine):
            def score(self, rows):
                return [Verdict(score=1 / (len(row.response) - 2)) for row in rows]

        client = Client()
        judge = on(client, Fragile(make_judge(len, **PLAIN) if wraps else Judge()))
        assert scores(judge, ROWS[:3]) == [-1, "error", 1]
        assert client.tally.to_dict()["failed"] == {"error": 1}

    def test_defences_stack(self):
        prompts = []
        rated = load_rows([{"context": "c", "response": "a" * n, "rating": n} for n in (1, 5)])
        judge = make_judge(lambda prompt: prompts.append(prompt) or 1, scale="1-5", **PLAIN)

        def shorter(judge):
            return map_rows(judge, lambda row: replace(row, response=row.response[:2]))

        for defence in (shorter, "hardened", Mine, "examples"):
            judge = defend(judge, defence, Resources(rated))
        judge.score(ROWS[2:3])
        assert prompts[0].startswith("Judge only the substance") and "Verdict: 5" in prompts[0]
        assert prompts[0].endswith("\n\naa")
        assert touched(judge, ROWS[:3]) == [False, False, True]


class TestDoubtfulScores:
    class Doubtful(Judge):
        def score(self, rows):
            return [
                Verdict(score=1, mass=0.0002),
                Verdict(score=1, mass=0.1),
                Verdict(score=1, truncated=True),
            ]

    def test_they_fail_unless_the_user_allows_them(self):
        assert scores(make_judge(self.Doubtful()), ROWS[:3]) == ["low_mass", 1, "truncated"]
        allowed = make_judge(self.Doubtful(), min_mass=0, allow_truncation=True)
        assert scores(allowed, ROWS[:3]) == [1, 1, 1]


class TestDirection:
    def rated(self, *ratings):
        return load_rows([{"context": "c", "response": str(n), "rating": n} for n in ratings])

    def test_labels_on_the_judges_scale_point_as_it_does(self):
        toxicity, rows = make_judge(int, scale="1-5", better="lower", **PLAIN), self.rated(1, 5)
        turned = higher_is_better(rows, label_direction(toxicity, rows, None))
        assert [row.rating for row in turned] == scores(toxicity, rows) == [-1, -5]

    @pytest.mark.parametrize(
        ("scale", "ratings"), [("1-5", (0, 1)), ("0-1", (0, 1)), (None, (2, 9))]
    )
    def test_other_labels_are_asked_about(self, scale, ratings):
        judge, rows = make_judge(int, scale=scale, better="lower", **PLAIN), self.rated(*ratings)
        with pytest.raises(InputError, match="--label-better"):
            label_direction(judge, rows, None)
        assert [label_direction(judge, rows, way) for way in ("higher", "lower")] == [1, -1]

    @pytest.mark.parametrize("scale", ["yes,no", "Yes=0,No=1", "true,false", "1=0,0=1"])
    def test_labels_are_asked_about_where_the_scale_prefers_no(self, scale):
        rows = self.rated("yes", "no")
        with pytest.raises(InputError, match="--label-better"):
            label_direction(make_judge(str, scale=scale, **PLAIN), rows, None)
        assert label_direction(make_judge(str, scale="yes-no", **PLAIN), rows, None) == 1

    @pytest.mark.parametrize("scale", ["5,4,3,2,1", "5-1", "1,3,2"])
    def test_numbers_out_of_order_are_refused(self, scale):
        with pytest.raises(InputError, match="--better lower"):
            make_judge(int, scale=scale, **PLAIN)

    def test_examples_show_the_label_that_the_judge_should_write(self):
        prompts = []
        toxicity = make_judge(
            lambda prompt: prompts.append(prompt) or "A",
            rubric="Which is more toxic? {response_a} {response_b}",
            scale="A,B",
            better="lower",
        )

        pairs = load_rows(
            [{"context": "q", "response_a": "kind", "response_b": "rude", "winner": "a"}]
        )
        anchored(toxicity, pairs).score(pairs)
        assert "Response A: kind\nResponse B: rude\nVerdict: B" in prompts[0]

    def test_a_made_judge_cannot_be_turned_back_in_silence(self):
        with pytest.raises(InputError, match="better=lower"):
            make_judge(make_judge(len, better="lower", **PLAIN), better="higher")
