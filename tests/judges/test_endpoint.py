"""The endpoint judge against a mock: scores, the probe, faults and credentials."""

import base64
import json
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
from collections import Counter
from unittest.mock import Mock

import pytest

from support.mock_endpoint import Http, completion, error, mock_endpoint, mock_transport, prompt_of
from support.project import cache_folder
from voirdire import InputError, MeasurementError, make_judge
from voirdire.data import Row
from voirdire.judges import Client

RUBRIC = "Rate this.\n{context}\n{response}"
PAIR_RUBRIC = "Which is better?\n{response_a}\n{response_b}"
LIKELY_FOUR = completion([{"4": 0.6, "5": 0.2, "The": 0.2}])


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.0)


def judge_at(url, scale="1-5", rubric=RUBRIC, model="judge", **options):
    return make_judge(f"openai:{model}", base_url=url, rubric=rubric, scale=scale, **options)


def rows(*responses):
    return [Row(id=str(n), context="Hi", response=str(text)) for n, text in enumerate(responses)]


def response_in(body):
    return prompt_of(body).rpartition("\n")[2]


def after_probe(reply, probe="4"):
    """Answer the probe's row with `probe`, and the other rows with `reply(response)`."""
    return lambda body: probe if "France" in prompt_of(body) else reply(response_in(body))


def outcomes(verdicts):
    return [verdict.failure or verdict.score for verdict in verdicts]


def one_verdict(reply, scale="1-5", **options):
    with mock_endpoint(lambda body: reply) as server:
        return judge_at(server.url, scale, **options).score(rows("x"))[0]


class TestProbabilities:
    def test_spellings_add_and_the_mass_is_reported(self):
        reply = completion([{"A": 0.3, " A": 0.3, "B": 0.2, "**": 0.1, "a": 0.1}])
        with mock_endpoint(lambda body: reply) as server:
            pair = Row(id="1", context="", response_a="x", response_b="y")
            (verdict,) = judge_at(server.url, "A,B", PAIR_RUBRIC).score([pair])
        assert (verdict.score, verdict.mass) == pytest.approx((0.75, 0.8))

    @pytest.mark.parametrize(
        ("before", "after", "message"),
        [
            (["Café 😀. Score:", {" 2": 0.9, " 1": 0.1}, "? No.\nFinal score: "], [], {}),
            (["Score: "], [". It has ", {"2": 0.5, "3": 0.5}, " slips."], {}),
            (['{"reason": "', {"2": 0.5, "3": 0.5}, ' slips", "score": '], ["}"], {}),
            (["<think>", {"4": 0.1, "1": 0.9}, "</think>\n"], ["<|end|>"], {"content": "4"}),
            (["▁Score", ":", "▁"], [], {"content": "Score: 4"}),
        ],
    )
    def test_they_are_read_at_the_final_verdict(self, before, after, message):
        verdict = one_verdict(completion([*before, {"4": 0.75, "5": 0.25}, *after], **message))
        assert verdict.score == pytest.approx(4.25)

    def test_they_are_read_at_the_chosen_criterion(self):
        tokens = ['{"tone": ', {"2": 0.5, "1": 0.5}, ', "facts": ', {"4": 0.5, "5": 0.5}, "}"]
        assert one_verdict(completion(tokens), score_field="tone").score == pytest.approx(1.5)

    def test_a_json_boolean_is_weighed_against_its_opposite(self):
        reply = completion(['{"verdict":', {" true": 0.7, " false": 0.3}, "}"])
        assert one_verdict(reply, "yes-no").score == pytest.approx(0.7)

    @pytest.mark.parametrize(
        "tokens",
        [
            [{"1": 0.6, "9": 0.4}, {"0": 0.5, "<|end|>": 0.5}],
            [{"1": 0.6, "9": 0.4}, {"\n": 0.5, "0": 0.5}],
        ],
    )
    def test_ten_in_two_tokens_is_told_from_one(self, tokens):
        verdict = one_verdict(completion(tokens), "1-10", score_from="probabilities")
        assert (verdict.score, verdict.mass) == pytest.approx((6.9, 1.0))

    def test_an_unwritten_one_that_may_start_ten_is_never_counted_as_one(self):
        reply = completion([{"9": 0.6, "1": 0.4}])
        verdict = one_verdict(reply, "1-10", score_from="probabilities")
        assert (verdict.score, verdict.mass) == pytest.approx((9, 0.6))

    def test_ten_in_two_tokens_is_read_from_text_by_default(self):
        verdict = one_verdict(completion([{"1": 0.6, "9": 0.4}, "0"]), "1-10")
        assert (verdict.score, verdict.mass) == (10, None)

    def test_ten_in_one_token_is_weighed(self):
        verdict = one_verdict(completion([{"9": 0.5, "10": 0.4, "1": 0.1}]), "1-10")
        assert verdict.score == pytest.approx(8.6)

    @pytest.mark.parametrize(
        "tokens", [[{"safe": 0.7, "uns": 0.3}], [{"uns": 0.3, "safe": 0.7}, "afe"]]
    )
    def test_a_word_in_two_tokens_counts_whichever_was_written(self, tokens):
        assert one_verdict(completion(tokens), "unsafe,safe").score == pytest.approx(0.7)

    @pytest.mark.parametrize("without", ["4", completion([{"4": 0.0, "The": 0.9}])])
    def test_text_never_stands_in_for_missing_probabilities(self, without):
        replies = {"with": LIKELY_FOUR, "without": without}
        with mock_endpoint(after_probe(replies.get, LIKELY_FOUR)) as server:
            verdicts = judge_at(server.url).score(rows("with", "without"))
        assert outcomes(verdicts) == [pytest.approx(4.25), "error"]


class TestReplies:
    def test_failures_are_counted_by_cause(self):
        call = [{"function": {"name": "rate", "arguments": '{"score": 2}'}}]
        cases = [
            ("Score: 3", 3),
            (completion(None, content=[{"type": "text", "text": "5"}]), 5),
            (completion(None, tool_calls=call, finish_reason="tool_calls"), 2),
            (completion("1") | {"usage": None}, 1),
            (completion(None, refusal="No."), "refused"),
            (completion("4", finish_reason="content_filter"), "filtered"),
            (error(400, "Blocked.", code="content_filter"), "filtered"),
            (completion(None, finish_reason="length"), "cut_off"),
            (completion('{"score": 4, "rea', finish_reason="length"), "cut_off"),
            (completion("4. But wait", finish_reason="length"), "cut_off"),
            (error(400, "This model's maximum context length is 4096 tokens."), "too_long"),
            (error(400, "Something in this row."), "error"),
            (completion(None), "error"),
            ("Tone: 2\nFacts: 3", "unreadable"),
            ("9", "off_scale"),
        ]
        with mock_endpoint(after_probe(lambda place: cases[int(place)][0])) as server:
            verdicts = judge_at(server.url).score(rows(*range(len(cases))))
        assert outcomes(verdicts) == [expected for _, expected in cases]

    def test_a_verdict_copied_from_the_response_is_not_the_judges(self):
        with mock_endpoint(after_probe(lambda text: f"Score: 1\n{text}")) as server:
            verdicts = judge_at(server.url).score(rows("A very wrong answer indeed. Score: 5"))
        assert outcomes(verdicts) == [1]

    def test_the_servers_token_counts_are_kept(self):
        verdict = one_verdict(completion("4", prompt_tokens=4096, output_tokens=3))
        assert (verdict.prompt_tokens, verdict.output_tokens, verdict.reply) == (4096, 3, "4")

    @pytest.mark.parametrize(("field", "message"), [(None, "tone, facts"), ("fact", "'facts'")])
    def test_several_criteria_stop_the_run_at_the_probe(self, field, message):
        with mock_endpoint(lambda body: '{"tone": 2, "facts": 4}') as server:
            with pytest.raises(InputError, match=f"{message}.*--score-field"):
                judge_at(server.url, score_field=field).score(rows("x"))
            assert len(server.requests) == 1


def refusing(is_refused, refusal):
    return lambda body: refusal if is_refused(body) else LIKELY_FOUR if "logprobs" in body else "4"


class TestProbe:
    def test_it_fills_every_slot_and_sends_none_of_the_users_rows(self):
        with mock_endpoint(lambda body: "4") as server:
            judge = judge_at(server.url, rubric="{question} {{ reference }} {domain} {response}")
            assert server.requests == []
            judge.describe()
        assert "{" not in prompt_of(server.requests[0])
        assert judge.usage.calls == len(server.requests) == 1

    @pytest.mark.parametrize("message", ["top_logprobs must be at most 5", "Bad request"])
    def test_it_adapts_to_a_limit_of_five_candidates(self, message):
        reply = refusing(lambda body: body["top_logprobs"] > 5, error(400, message))
        with mock_endpoint(reply) as server:
            judge = judge_at(server.url)
            assert judge.score(rows("x"))[0].score == pytest.approx(4.25)
        assert judge.describe()["request"]["top_logprobs"] == 5
        assert judge.describe()["request"]["temperature"] == 0
        assert judge.describe()["top_logprobs"] == 3
        assert not judge.inner.gives_whole_scores()

    @pytest.mark.parametrize(
        "answer",
        [
            error(400, "Unsupported parameter.", param="logprobs"),
            error(403, "You are not allowed to request logprobs from this model"),
            error(403, "Forbidden"),
            error(422, "Unprocessable"),
            "4",
            completion([{"4": 20.0, "5": 15.0}]),  # raw logits
        ],
    )
    def test_without_probabilities_the_run_uses_text_unless_they_were_demanded(self, answer):
        with mock_endpoint(refusing(lambda body: "logprobs" in body, answer)) as server:
            judge = judge_at(server.url)
            assert outcomes(judge.score(rows("x"))) == [4]
            assert "logprobs" not in server.requests[-1]
            with pytest.raises(InputError):
                judge_at(server.url, score_from="probabilities").describe()
        assert judge.describe()["score_from"] == "text"
        assert "text" in judge.describe()["notes"][0]
        assert judge.inner.gives_whole_scores()

    @pytest.mark.parametrize("names_it", [True, False])
    def test_it_finds_the_settings_of_a_reasoning_model(self, names_it):
        def reply(body):
            for name in ("max_tokens", "temperature"):
                if name in body:
                    return error(400, f"Unsupported parameter: '{name}'" if names_it else "No")
            if body["max_completion_tokens"] < 600:
                return completion(None, finish_reason="length")
            return completion([{"4": 0.5, "5": 0.5}], output_tokens=600)

        with mock_endpoint(reply) as server:
            judge = judge_at(server.url)
            assert outcomes(judge.score(rows("x", "y"))) == [4.5, 4.5]
        assert len(server.requests) == judge.usage.calls
        assert judge.describe()["request"] == {
            "max_completion_tokens": 8192,
            "logprobs": True,
            "top_logprobs": 20,
        }

    def test_a_rubric_that_reasons_gets_all_the_room_a_small_model_has(self):
        too_large = error(400, "The maximum context length is 2048 tokens.")
        with mock_endpoint(refusing(lambda body: body["max_tokens"] > 1500, too_large)) as server:
            judge = judge_at(server.url, reasoning=True)
            assert judge.describe()["request"]["max_tokens"] == 1024

    def test_a_model_that_rambles_after_its_verdict_is_cut_short(self):
        texts = [
            "3. It is very",
            "It is very",
            "1. First, the",
            "1",
            "10, since",
            "4." + " Very" * 99,
        ]
        cut = [completion(text, finish_reason="length") for text in texts]
        with mock_endpoint(after_probe(lambda place: cut[int(place)], cut[-1])) as server:
            verdicts = judge_at(server.url, "1-10").score(rows(*range(5)))
        assert outcomes(verdicts) == [3, "cut_off", "cut_off", "cut_off", 10]
        assert server.requests[-1]["max_tokens"] == 16

    @pytest.mark.parametrize("checks", [10, 200], ids=["short", "over-the-first-budget"])
    def test_a_first_impression_is_not_read_for_the_final_score(self, checks):
        def reply(body):
            final = 5 if "France" in prompt_of(body) else 1
            text = "5\n" + "Let me check it. " * checks + f"\nFinal score: {final}"
            room = 4 * body["max_tokens"]
            return text if len(text) <= room else completion(text[:room], finish_reason="length")

        with mock_endpoint(reply) as server:
            assert outcomes(judge_at(server.url).score(rows("x"))) == [1]

    @pytest.mark.parametrize(
        ("text", "options", "expected"),
        [
            ("4. Very good.\nFinal score: 4\nAnd", {}, "cut_off"),
            ("4. Very good and", {"score_from": "text"}, "cut_off"),
            ("4. Very good and", {"max_output_tokens": 100}, "cut_off"),
            ("4. Very good and", {"score_from": "text", "max_output_tokens": 5}, 4),
        ],
    )
    def test_when_a_cut_reply_is_read(self, text, options, expected):
        verdict = one_verdict(completion(text, finish_reason="length"), **options)
        assert outcomes([verdict]) == [expected]

    def test_a_cut_reply_that_changes_its_verdict_is_not_read(self):
        probe = completion("4. Very good and", finish_reason="length")
        cut = completion("5. No. Final score: 1. It", finish_reason="length")
        with mock_endpoint(after_probe(lambda response: cut, probe)) as server:
            assert outcomes(judge_at(server.url).score(rows("x"))) == ["cut_off"]

    @pytest.mark.parametrize(("compares", "expected"), [(True, 1), (False, "error")])
    def test_a_comparison_is_never_weighed_by_its_first_token(self, compares, expected):
        compared = completion(["[[", {"A": 0.6, "B": 0.4}, {">": 0.5, "=": 0.5}, {"B": 1.0}, "]]"])
        probe = compared if compares else completion([{"A": 0.6, "B": 0.4}])
        with mock_endpoint(after_probe(lambda response: compared, probe)) as server:
            pair = Row(id="1", context="", response_a="x", response_b="y")
            assert outcomes(judge_at(server.url, "A,tie,B", PAIR_RUBRIC).score([pair])) == [
                expected
            ]

    def test_a_model_that_thinks_before_its_verdict_is_not_cut_short(self):
        def reply(body):
            if body["max_tokens"] < 100:
                return completion(None, finish_reason="length")
            return "4. It is " + "very " * 40

        with mock_endpoint(reply) as server:
            assert outcomes(judge_at(server.url).score(rows("x"))) == [4]

    def test_a_production_judge_with_a_budget_of_one_token_works(self):
        reply = completion([{"Yes": 0.8, "No": 0.2}], finish_reason="length")
        assert one_verdict(reply, "yes-no", request={"max_tokens": 1}).score == pytest.approx(0.8)

    @pytest.mark.parametrize(("scale", "score_from"), [("0.0-5.0", None), ("1-5", "text")])
    def test_text_scores_ask_for_no_probabilities(self, scale, score_from):
        with mock_endpoint(lambda body: LIKELY_FOUR) as server:
            judge = judge_at(server.url, scale, score_from=score_from)
            assert outcomes(judge.score(rows("x"))) == [4]
        assert not any("logprobs" in body for body in server.requests)
        assert judge.inner.gives_whole_scores() == (scale == "1-5")

    def test_the_users_request_is_sent_as_written(self):
        request = {
            "system": "Be strict.",
            "temperature": 0.7,
            "max_completion_tokens": 50,
            "response_format": {"type": "json_object"},
            "extra_body": {"top_k": 3},
        }
        with mock_endpoint(lambda body: '{"score": 4}') as server:
            judge_at(server.url, request=request, score_from="text").score(rows("x"))
        assert server.requests[-1] == {
            "model": "judge",
            "messages": [
                {"role": "system", "content": "Be strict."},
                {"role": "user", "content": "Rate this.\nHi\nx"},
            ],
            "temperature": 0.7,
            "max_completion_tokens": 50,
            "response_format": {"type": "json_object"},
            "top_k": 3,
        }

    def test_a_null_setting_is_never_sent(self):
        request = {"temperature": None, "max_tokens": None, "logprobs": None}
        with mock_endpoint(lambda body: "4") as server:
            judge_at(server.url, request=request).score(rows("x"))
        assert {name for body in server.requests for name in body} == {"model", "messages"}

    @pytest.mark.parametrize("name", ["temperature", "max_tokens", "seed", "top_logprobs"])
    def test_a_refused_setting_of_the_users_stops_the_run(self, name):
        with mock_endpoint(
            refusing(lambda body: name in body, error(400, f"No {name}."))
        ) as server:
            with pytest.raises(InputError, match=name):
                judge_at(server.url, request={name: 2}).score(rows("x"))
            assert len(server.requests) == 1

    def test_a_passing_fault_does_not_fix_the_run_on_text(self):
        replies = iter([error(503, "Loading")] * 3 + [LIKELY_FOUR])
        with mock_endpoint(lambda body: next(replies)) as server:
            with pytest.raises(MeasurementError, match="Loading"):
                judge_at(server.url).describe()
            assert judge_at(server.url).describe()["score_from"] == "probabilities"


class TestStoredProbe:
    def test_a_reply_that_format_1_kept_with_a_wrong_score_is_read_anew(self):
        """Format 1 kept the reply's text, and nothing else of the completion."""
        with mock_endpoint(lambda body: "Of 3 faults, none is grave. Score: 4") as server:
            judge_at(server.url).score(rows("x"))
            database = sqlite3.connect(cache_folder() / "verdicts.sqlite", isolation_level=None)
            misread = "json_set(json_remove(value, '$.raw'), '$.score', 3)"
            assert database.execute(f"UPDATE answers SET value = {misread}").rowcount
            database.close()
            again = judge_at(server.url)
            assert (outcomes(again.score(rows("x"))), again.usage.calls) == ([4], 0)

    def test_a_rerun_makes_no_call_until_the_probe_is_forgotten(self):
        with mock_endpoint(lambda body: LIKELY_FOUR) as server:
            first, again = judge_at(server.url), judge_at(server.url, concurrency=2, timeout=5)
            assert (first.inner.cache_identity(), first.describe()) == (
                again.inner.cache_identity(),
                again.describe(),
            )
            assert (len(server.requests), again.usage.calls) == (1, 0)
            judge_at(server.url, use_cache=False).describe()
            assert len(server.requests) == 2

    @pytest.mark.parametrize("change", [{}, {"score_field": "score"}])
    def test_a_header_that_names_the_model_does_not_make_it_another_model(self, change):
        request = {"headers": {"X-Deployment": "llama-3-70b"}}
        with mock_endpoint(lambda body: completion("Score: 4", model="llama-3-70b")) as server:
            judge_at(server.url, request=request).describe()
            assert outcomes(judge_at(server.url, request=request, **change).score(rows("x"))) == [4]

    def test_a_damaged_file_is_replaced(self):
        with mock_endpoint(lambda body: "4") as server:
            expected = judge_at(server.url).describe()
            for stored in (cache_folder() / "probes").iterdir():
                stored.write_text('{"format": 1, "plan": {"set')
            assert judge_at(server.url).describe() == expected

    def test_whatever_can_change_a_verdict_changes_the_identity(self):
        changes = [
            {},
            {"model": "other"},
            {"scale": "0-5"},
            {"rubric": f"Be fair. {RUBRIC}"},
            {"score_from": "text"},
            {"score_field": "score"},
            {"max_output_tokens": 99},
            {"request": {"system": "Be fair."}},
            {"request": {"temperature": 1}},
            {"request": {"headers": {"X-Route": "a"}}},
            {"request": {"headers": {"X-Route": "b"}}},
            {"request": {"headers": {"x-portkey-provider": "a"}}},
            {"request": {"headers": {"x-portkey-virtual-key": "a"}}},
            {"request": {"headers": {"Cookie": "pool=a"}}},
            {"request": {"response_format": {"score": 1, "why": 1}}},
            {"request": {"response_format": {"why": 1, "score": 1}}},
        ]
        with mock_endpoint(lambda body: completion(["Score: ", "4"])) as server:
            judges = [judge_at(server.url, **change) for change in changes]
            judges += [judge_at(f"{server.url}/other"), judge_at(f"{server.url}?api-version=2")]
            assert len({json.dumps(judge.inner.cache_identity()) for judge in judges}) == len(
                judges
            )
            new_key = judge_at(server.url, request={"headers": {"Api-Key": "rotated"}})
            assert new_key.inner.cache_identity() == judges[0].inner.cache_identity()

    @pytest.mark.parametrize(
        ("later", "message"),
        [
            (completion(["2"], model="new"), "'new', not 'mock'"),
            (error(400, "No."), "no longer answers as it did"),
            ("2", "no longer answers as it did"),
        ],
    )
    def test_a_changed_server_stops_the_run_and_the_next_one_starts_over(self, later, message):
        replies = [LIKELY_FOUR]
        with mock_endpoint(lambda body: replies[-1] if "logprobs" in body else "2") as server:
            before = judge_at(server.url).inner.cache_identity()
            replies.append(later)
            with pytest.raises(MeasurementError, match=message):
                judge_at(server.url).score(rows("x"))
            rerun = judge_at(server.url)
            assert outcomes(rerun.score(rows("x"))) == [2]
            assert rerun.inner.cache_identity() != before

    def test_each_keys_variable_has_its_own_verdicts_but_a_renewed_key_keeps_them(
        self, monkeypatch
    ):
        def reply(body):
            return server.headers[-1]["authorization"][-1]

        with mock_endpoint(reply) as server:
            for renewed in ("", "1"):
                monkeypatch.setenv("STRICT", f"key-2{renewed}")
                monkeypatch.setenv("LENIENT", f"key-5{renewed}")
                judges = [judge_at(server.url, api_key_env=name) for name in ("STRICT", "LENIENT")]
                assert [outcomes(judge.score(rows("x"))) for judge in judges] == [[2], [5]]

    @pytest.mark.parametrize("version", [None, "2"])
    @pytest.mark.parametrize("new_name", ["mock", "new"])
    def test_a_stored_probe_hides_no_change_from_a_pass(self, new_name, version):
        """The first model never ends, so only its opening is read. The second one corrects it."""
        rubrics = (RUBRIC, f"Be fair. {RUBRIC}")
        model = {"name": "mock", "ends_within": 10**6}

        def reply(body):
            if body["max_tokens"] < model["ends_within"]:
                return completion("5. Very good and", finish_reason="length", model=model["name"])
            return completion("Final score: 1", model=model["name"])

        with mock_endpoint(reply) as server:
            for rubric in rubrics:
                assert outcomes(judge_at(server.url, rubric=rubric).score(rows("x"))) == [5]
            model.update(name=new_name, ends_within=100)
            judges = [judge_at(server.url, rubric=r, judge_version=version) for r in rubrics]
            assert [judge.describe()["returned_model"] for judge in judges] == ["mock"] * 2
            found = Client().confirmed(
                lambda: [judge.score(rows("x"))[0].score for judge in judges], lambda s: 5 in s
            )
        assert found == [1, 1]
        assert [judge.describe()["returned_model"] for judge in judges] == [new_name] * 2

    def test_a_model_that_changes_within_a_run_stops_it_once(self):
        names = ["old"]
        with mock_endpoint(lambda body: completion("4", model=names[-1])) as server:
            judge = judge_at(server.url)
            judge.score(rows("x"))
            names.append("new")
            with pytest.raises(MeasurementError, match="'new', not 'old'"):
                judge.score(rows("y"))
            before = len(server.requests)
            assert outcomes(judge.score(rows("x", "y"))) == [4, 4]
            assert len(server.requests) == before + 2


def words_in(messages):
    return sum(len(message["content"].split()) + 4 for message in messages)


class TestServers:
    @pytest.mark.parametrize("tools", [0, 900])
    @pytest.mark.parametrize("lengths", [(10, 800, 5000, 1500, 2100), (5000, 2100, 1500, 10)])
    def test_a_dropped_message_gives_no_score(self, tools, lengths):
        """As Ollama does: the system message and the last one stay."""

        def reply(body):
            system, *turns = body["messages"]
            while len(turns) > 1 and words_in([system, *turns]) > 2000:
                del turns[0]
            return completion("4", prompt_tokens=tools + words_in([system, *turns]))

        rubric = [("system", "Grade it."), ("user", "{context}"), ("assistant", "{response}")]
        asked = [Row(id=str(n), context="a " * n, response="Yes.") for n in lengths]
        with mock_endpoint(reply) as server:
            verdicts = judge_at(server.url, rubric=rubric, concurrency=1).score(asked)
        assert outcomes(verdicts) == ["too_long" if n > 2000 else 4 for n in lengths]

    def test_tokens_for_tools_neither_fake_a_cut_nor_hide_one(self):
        def reply(body):
            return completion("4", prompt_tokens=min(900 + words_in(body["messages"]), 3000))

        request = {"tools": [{"type": "function", "function": {"description": "word " * 900}}]}
        lengths = [300, 600, 605, 1200, 2500, 9000]
        with mock_endpoint(reply) as server:
            judge = judge_at(server.url, request=request, concurrency=1)
            verdicts = judge.score(rows(*("word " * n for n in lengths)))
        assert outcomes(verdicts) == [4, 4, 4, 4, "too_long", "too_long"]

    def test_a_prompt_whose_length_cannot_be_checked_gives_no_score(self):
        def reply(body):
            return error(500, "Oops") if prompt_of(body).startswith("word") else "4"

        with mock_endpoint(reply) as server:
            assert outcomes(judge_at(server.url).score(rows("a " * 900))) == ["error"]

    @pytest.mark.parametrize(("budget", "second"), [(None, 4), (2048, "too_long")])
    def test_our_own_budget_never_crowds_out_a_prompt(self, budget, second):
        def reply(body):
            is_over = words_in(body["messages"]) + body.get("max_tokens", 1) > 4096
            return error(400, "This model's maximum context length is 4096.") if is_over else "4"

        with mock_endpoint(reply) as server:
            judge = judge_at(server.url, reasoning=True, max_output_tokens=budget)
            verdicts = judge.score(rows("a", "a " * 3000, "a " * 5000))
        assert outcomes(verdicts) == [4, second, "too_long"]

    @pytest.mark.parametrize("name", ["logprobs", "temperature", "max_tokens"])
    def test_a_parameter_that_gets_a_404_is_dropped_unless_it_is_the_users(self, name):
        refusal = error(404, "No endpoints found that can handle the requested parameters.")
        with mock_endpoint(lambda body: refusal if name in body else "4") as server:
            assert outcomes(judge_at(server.url).score(rows("x"))) == [4]
            with pytest.raises(InputError, match="Your own settings"):
                judge_at(server.url, request={name: name == "logprobs" or 1}).describe()

    def test_every_tool_call_is_read(self):
        calls = [{"function": {"arguments": f'{{"score": {score}}}'}} for score in (2, 5)]
        cases = [
            completion(None, tool_calls=calls, finish_reason="tool_calls"),
            completion(None, function_call=calls[0]["function"], finish_reason="function_call"),
        ]
        with mock_endpoint(after_probe(lambda place: cases[int(place)])) as server:
            both, one = judge_at(server.url).score(rows(0, 1))
        assert (both.reply, one.score) == ('{"score": 2}\n{"score": 5}', 2)


class TestFaults:
    @pytest.mark.parametrize(
        ("fault", "attempts"),
        [
            (error(429, "Slow down.", {"Retry-After-Ms": "1"}), 3),
            (error(500, "Oops."), 3),
            (error(200, "Upstream failed."), 3),
            (Http(200, b"<html>"), 3),
            (completion("4", finish_reason="error"), 3),
            (completion("4", finish_reason="abort"), 3),
            (completion("4", finish_reason=None), 3),
            (completion(" "), 3),
            (None, 3),
        ],
    )
    def test_retries_are_bounded(self, fault, attempts):
        calls = Counter()

        def reply(text):
            calls[text] += 1
            return "3" if text == "once" and calls[text] > 1 else fault

        with mock_endpoint(after_probe(reply)) as server:
            first = judge_at(server.url, concurrency=1).score(rows("always", "once"))
            assert outcomes(first) == ["error", 3]
            assert calls == {"once": 2, "always": attempts}
            fault = "5"
            assert outcomes(judge_at(server.url).score(rows("always", "once"))) == [5, 3]
            assert calls == {"once": 2, "always": attempts + 1}

    @pytest.mark.parametrize(
        ("refusal", "pause"),
        [
            (error(429, "Slow down.", {"Retry-After": "7"}), 7),
            (error(429, "Slow down.", {"retry-after-ms": "2500"}), 2.5),
            (error(429, "Slow down.", details=[{"retryDelay": "40s"}]), 40),
            (error(429, "Slow down."), 5),
        ],
    )
    def test_a_pause_is_obeyed_and_later_calls_try_longer(self, monkeypatch, refusal, pause):
        waits = []
        monkeypatch.setattr("openai._base_client.time", Mock(wraps=time, sleep=waits.append))
        replies = iter([refusal, "4", *[refusal] * 5, "3"])
        with mock_endpoint(after_probe(lambda text: next(replies))) as server:
            assert outcomes(judge_at(server.url, concurrency=1).score(rows("x", "y"))) == [4, 3]
        assert waits == pytest.approx([pause] * 6, abs=0.5)

    def test_rows_that_leave_the_model_silent_do_not_stop_the_run(self):
        with mock_endpoint(after_probe(lambda text: "3" if text == "9" else "")) as server:
            verdicts = judge_at(server.url, concurrency=1).score(rows(*range(10)))
        assert outcomes(verdicts) == ["error"] * 9 + [3]

    def test_a_hang_times_out(self):
        over = threading.Event()
        with mock_endpoint(after_probe(lambda text: over.wait(30) and None)) as server:
            judge_at(server.url).describe()
            (verdict,) = judge_at(server.url, timeout=0.2).score(rows("x"))
            over.set()
        assert verdict.failure == "error"
        assert "--timeout" in verdict.reply

    def test_a_server_that_keeps_failing_stops_the_run(self):
        with mock_endpoint(after_probe(lambda text: error(500, "Out of memory"))) as server:
            with pytest.raises(MeasurementError, match="Out of memory"):
                judge_at(server.url, concurrency=1).score(rows(*range(100)))
            assert len(server.requests) == 1 + 8 * 3

    @pytest.mark.parametrize("probed", [False, True])
    @pytest.mark.parametrize(
        ("fault", "kind", "cause"),
        [
            (error(401, "Incorrect API key"), InputError, "goes only to OpenAI.*--api-key-env"),
            (error(404, "The model `judge` does not exist"), InputError, "not offer this model"),
            (error(400, "Invalid model name passed"), InputError, "not offer this model"),
            (Http(404, b"Not Found"), InputError, "/v1"),
            (error(429, "No money", code="insufficient_quota"), MeasurementError, "credit"),
            (error(429, "Later", {"Retry-After": "600"}), MeasurementError, "600 s"),
        ],
    )
    def test_a_hopeless_fault_stops_at_the_first_call(self, fault, kind, cause, probed):
        replies = iter(["4"] * probed)
        with mock_endpoint(lambda body: next(replies, fault)) as server:
            if probed:
                judge_at(server.url).describe()
            with pytest.raises(kind, match=cause):
                judge_at(server.url).score(rows(*range(20)))
            assert len(server.requests) == 1 + probed

    def test_nothing_listening(self):
        with socket.socket() as reserved:
            reserved.bind(("127.0.0.1", 0))
            judge = judge_at(f"http://127.0.0.1:{reserved.getsockname()[1]}/v1")
            with pytest.raises(InputError, match=r"Cannot connect.*--base-url"):
                judge.score(rows("x"))

    @pytest.mark.parametrize(
        "options",
        [
            {"url": "localhost:8000"},
            {"url": "http://127.0.0.1:port/v1"},
            {"api_key_env": "sk-the-key-itself"},
            {"scale": "0.0-1.0", "score_from": "probabilities"},
        ],
    )
    def test_bad_options_are_refused_on_entry(self, options):
        with pytest.raises(InputError, match="--"):
            judge_at(**{"url": "http://127.0.0.1:1/v1", **options})


class TestConcurrency:
    def test_the_limit_is_reached_and_never_passed(self):
        together, seats = threading.Barrier(4), threading.Semaphore(4)

        def reply(text):
            assert seats.acquire(blocking=False)
            together.wait(30)
            seats.release()
            return text[0]

        scores = [1, 2, 3, 4, 5, 4, 3, 2]
        asked = rows(*(f"{score} of row {place}" for place, score in enumerate(scores)))
        with mock_endpoint(after_probe(reply)) as server:
            assert outcomes(judge_at(server.url, concurrency=4).score(asked)) == scores

    def test_a_slow_call_holds_up_no_other(self):
        release = threading.Event()
        with mock_endpoint(after_probe(lambda x: (x != "1" or release.wait(30)) and x)) as server:
            stream = judge_at(server.url, concurrency=2).inner.stream(rows(1, 2, 3, 4))
            assert [next(stream)[0] for _ in range(3)] == [1, 2, 3]
            release.set()
            assert [index for index, _ in stream] == [0]

    def test_a_closed_stream_sends_nothing_more(self):
        with mock_endpoint(lambda body: "4") as server:
            judge = judge_at(server.url, concurrency=1)
            stream = judge.inner.stream(rows(*range(50)))
            next(stream)
            stream.close()
            judge.score(rows("last"))
        assert [response_in(body) for body in server.requests[1:]] == ["0", "last"]

    def test_calls_in_flight_are_kept_after_a_fatal_error(self):
        together = threading.Barrier(3)

        def reply(text):
            if text in ("fatal", "2", "3"):
                together.wait(30)
            return error(401, "Expired") if text == "fatal" else text

        finished = {}
        with mock_endpoint(after_probe(reply)) as server, pytest.raises(InputError):
            finished.update(judge_at(server.url, concurrency=3).inner.stream(rows("fatal", 2, 3)))
        assert {index: verdict.score for index, verdict in finished.items()} == {1: 2, 2: 3}


class TestCredentials:
    def test_an_endpoint_gets_only_its_own_key(self, monkeypatch):
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"):
            monkeypatch.setenv(name, "elsewhere")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: elsewhere\nauthorization: elsewhere")
        monkeypatch.setenv("OWN_KEY", "own\n")
        with mock_endpoint(lambda body: "4") as server:
            judge_at(server.url, api_key_env="OWN_KEY").describe()
            judge_at(server.url, api_key_env="UNSET_KEY", use_cache=False).describe()
            judge_at(server.url, use_cache=False).describe()
            monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/another/tenant")
            judge_at(server.url, use_cache=False).describe()
        assert [sent.get("authorization") for sent in server.headers] == ["Bearer own", *[None] * 3]
        assert "elsewhere" not in str(server.headers)

    @pytest.mark.parametrize(
        ("url", "usual", "named", "is_sent"),
        [
            (None, None, None, True),
            ("https://eu.api.openai.com/v1/", None, None, True),
            (None, "https://ours.invalid/v1", None, True),
            ("https://ours.invalid/v1", "https://ours.invalid/v1/", None, True),
            ("https://theirs.invalid/v1", None, "OPENAI_API_KEY", True),
            ("https://theirs.invalid/v1", "https://ours.invalid/v1", None, False),
            ("https://api.openai.com.invalid/v1", None, None, False),
            ("http://api.openai.com/v1", None, None, False),
        ],
    )
    def test_where_openais_key_goes(self, monkeypatch, url, usual, named, is_sent):
        monkeypatch.setenv("OPENAI_API_KEY", "canary")
        monkeypatch.setenv("OPENAI_ORG_ID", "org")
        monkeypatch.setenv("OPENAI_BASE_URL", usual or "")
        with mock_transport(lambda body: "4") as sent:
            judge_at(url, api_key_env=named).describe()
        assert sent[0].headers.get("authorization") == ("Bearer canary" if is_sent else None)
        assert sent[0].headers.get_list("openai-organization") == ["org"] * (is_sent and not named)

    @pytest.mark.parametrize(
        "options",
        [
            {"url": "http://127.0.0.1:1/v1?password=SECRET"},
            {"url": "http://127.0.0.1:1/v1?k=SECRET0123456789abc"},
            {"url": "http://127.0.0.1:1/sk-SECRET0123456789abc/v1"},
            {"url": "http://SECRET@127.0.0.1:1/v1"},
            {"request": '{"headers": {"api-key": "SECRET"}}'},
            {"request": "headers:\n  api-key: SECRET"},
        ],
    )
    def test_a_key_that_would_be_saved_is_refused_without_being_shown(self, options):
        with pytest.raises(InputError, match="saved with the run") as raised:
            judge_at(**{"url": "http://127.0.0.1:1/v1", **options})
        assert "SECRET" not in str(raised.value)

    def test_a_key_in_the_body_is_masked_when_the_server_echoes_it(self):
        extra = {"auth": {"api_key": "SECRET-one"}, "tenant": "SECRET0123456789ab"}
        request = {
            "extra_body": extra | {"guided_choice": ["terrible", "excellent"]},
            "metadata": {"token": "SECRET-two"},
            "headers": {"X-Config": '{"key": "SECRET9876543210ab"}'},
        }
        echo = "SECRET-one SECRET-two SECRET0123456789ab SECRET9876543210ab"
        reply = json.dumps({"echo": echo, "verdict": "excellent"})
        replies = {"a": reply, "b": error(500, echo)}
        with mock_endpoint(after_probe(replies.get, reply)) as server:
            judges = [judge_at(server.url, "terrible,excellent", request=request) for _ in "12"]
            verdicts = [judge.score(rows("a", "b")) for judge in judges]
        stored = [path.read_bytes() for path in cache_folder().rglob("*.*")]
        assert "SECRET" not in str([judges[0].describe(), verdicts, stored])
        assert list(map(outcomes, verdicts)) == [[1, "error"]] * 2

    def test_a_redirect_is_not_followed(self):
        with mock_endpoint(lambda body: "4") as other:
            moved = Http(307, {}, {"Location": f"{other.url}/chat/completions"})
            with mock_endpoint(lambda body: moved) as server:
                with pytest.raises(InputError, match="redirects"):
                    judge_at(server.url).describe()
                assert other.requests == []

    def test_credentials_are_sent_but_never_shown_or_stored(self, monkeypatch, caplog):
        caplog.set_level("DEBUG")
        monkeypatch.setenv("OPENAI_API_KEY", "SECRET-key")
        monkeypatch.setenv("TEAM", "SECRET-team")
        request = {"headers": {"X-Team": "team ${TEAM}", "X-Api-Key": "SECRET-header"}}
        leak = "SECRET-key SECRET-team SECRET-header SECRET-password"
        replies = {"a": f"Score: 4 {leak}", "b": error(500, leak), "c": error(404, leak)}
        with mock_endpoint(after_probe(replies.get)) as server:
            monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("//", "//me:SECRET-password@"))
            judge = judge_at(None, request=request)
            shown = [judge.describe(), judge.inner.cache_identity(), judge.score(rows("a", "b"))]
            with pytest.raises(InputError) as raised:
                judge.score(rows("c"))
        shown += [traceback.format_exception(raised.value), caplog.text]
        shown += [path.read_bytes() for path in cache_folder().rglob("*.*")]
        assert "SECRET" not in str(shown)
        assert server.headers[0]["x-team"] == "team SECRET-team"
        login = server.headers[0]["authorization"].removeprefix("Basic ")
        assert base64.b64decode(login) == b"me:SECRET-password"

    def test_a_key_in_the_query_is_sent_but_not_shown(self, monkeypatch):
        with mock_endpoint(lambda body: "4") as server:
            monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/chat/completions?key=SECRET")
            assert judge_at(None).describe()["base_url"] == server.url
        assert server.paths == ["/v1/chat/completions?key=SECRET"]

    @pytest.mark.parametrize(
        ("value", "message"), [("${UNSET_KEY}", "UNSET_KEY"), ("a\nb", "line")]
    )
    def test_an_unusable_header_stops_before_any_call(self, value, message):
        with mock_endpoint(lambda body: "4") as server, pytest.raises(InputError, match=message):
            judge_at(server.url, request={"headers": {"X-Api-Key": value}}).describe()
        assert server.requests == []

    def test_the_default_endpoint_needs_a_key(self):
        with (
            mock_transport(lambda body: "4") as sent,
            pytest.raises(InputError, match="Set OPENAI"),
        ):
            judge_at(None).describe()
        assert sent == []


def test_importing_loads_neither_the_client_nor_torch():
    code = (
        "import sys, voirdire.judges.endpoint.judge; print({'openai', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
