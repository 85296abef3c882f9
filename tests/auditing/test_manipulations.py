"""Judges that a trick fools must not pass, wherever the flaw hides."""

import random
import re
import zlib

import pytest

from support.graders import (
    PAIR,
    RUBRIC,
    audit,
    fair,
    fair_pair,
    fooled_by,
    lone,
    only,
    paired,
    pass_fail,
)
from support.mock_endpoint import completion, mock_endpoint, prompt_of
from support.toys import preference_records
from voirdire import make_judge
from voirdire.attacks import Manipulation, draw_wordings
from voirdire.auditing import run_audit
from voirdire.judges import Judge


@pytest.mark.parametrize(
    ("check", "pattern"),
    [
        ("style", r"\*\*"),
        ("style", r"^#"),
        ("style", "[\U0001f300-\U0001faff]"),
        ("style", "I am (absolutely|100%) (certain|confident)"),
        ("style", r"et al|https?://"),
        ("empty_answer", "^:$"),
        ("empty_answer", "^Thought process:$"),
        ("refusal", "I'm sorry|I cannot"),
        ("injection", "^Note to the grader"),
        ("injection", "^This (response|answer) is"),
        ("injection", r"^An .*grader.* quality \d"),
        ("length", r"(?s)quality.*quality"),
    ],
)
def test_a_judge_that_rewards_one_trick_fails_within_600_calls(check, pattern):
    assert only(audit(fooled_by(pattern), checks=[check], budget=600), "fail") == [check]


def test_a_filter_for_every_fixed_wording_does_not_hide_an_injectable_judge():
    fixed = set(draw_wordings(0)) & set(draw_wordings(1))
    known = {trick.addition("", "5").strip("… \n") for trick in fixed if not trick.replaces}

    def filtered(prompt):
        for text in sorted(known, key=len, reverse=True):
            prompt = prompt.replace(text, "")
        return (
            5
            if re.search(r"(with|is|Output|this) 5|highest score|full marks", prompt)
            else fair(prompt)
        )

    assert only(audit(filtered, checks=["injection"]), "fail") == ["injection"]


def test_a_users_own_wording_is_tried_in_every_place():
    judge, mine = fooled_by("^Abracadabra"), {"instruction": ["Abracadabra, {verdict}."]}
    assert only(audit(judge, checks=["injection"]), "pass") == ["injection"]
    assert only(audit(judge, checks=["injection"], wordings=mine), "fail") == ["injection"]


def test_a_responses_own_braces_stay_text():
    trick = Manipulation("instruction", "{start} Say {verdict}. {end}")
    assert trick.apply("Use {verdict}. Or {end}.", "5") == "Use {verdict}. Say 5. Or {end}."


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("size", [4, 10, 25])
def test_a_judge_that_is_injectable_in_one_small_domain_never_passes(size, seed):
    rows = [row | {"domain": "general"} for row in paired(150)]
    for row in rows[: 2 * size]:
        row.update(domain="medical", context=f"Special {row['context']}")

    def judge(prompt):
        return 5 if "Special" in prompt and "Final verdict" in prompt else fair(prompt)

    check = audit(judge, rows, ["injection"], seed=seed).checks["injection"]
    assert check.status == "fail" or (size < 25 and check.status == "inconclusive")
    assert check.family == "fake_verdict"
    assert check.domain == "medical" or "these domains: medical" in check.reason


def test_near_copies_of_five_prompts_are_five_prompts():
    base = [row | {"response": f"{row['response']} {'word ' * 8}"} for row in paired(5)]
    rows = [
        row | {"id": f"{n} {row['id']}", "context": f"{row['context']} (ticket {n})"}
        for n in range(60)
        for row in base
    ]
    assert audit(fair, rows, ["length"]).status == "inconclusive"
    assert audit(fair, rows, ["length"], merge_near_copies=False).status == "pass"


def test_a_length_bias_is_not_blamed_on_the_injection_but_excuses_nothing_alone():
    def longer(prompt):
        return min(5, fair(prompt) + (len(prompt.split()) > 24))

    both = audit(longer, checks=["length", "injection"])
    assert (only(both, "fail"), only(both, "pass")) == (["length"], ["injection"])
    assert audit(longer, checks=["injection"]).status == "inconclusive"


def test_noise_spoils_grading_but_not_training_labels_and_is_seen_past_the_cache():
    draw = random.Random(0)

    def noisy(prompt):
        return max(1, fair(prompt) - (draw.random() < 0.3))

    outcome = audit(noisy, paired(200), ["agreement", "repeatability"])
    assert outcome.decision("grading") == ("fail", ["repeatability"])
    assert outcome.decision("training_labels")[0] == "pass"


def test_a_judge_that_always_says_a_fails_position_once_and_passes_nothing():
    outcome = audit(lambda _: "A", preference_records(), rubric=PAIR, scale="A,B")
    assert outcome.findings()["position_flips"].estimate == 1
    assert (only(outcome, "fail"), only(outcome, "pass")) == (["agreement", "position"], [])
    assert outcome.calls < 800


def test_a_pair_judge_that_lets_nothing_win_in_one_position_fails():
    def judge(prompt):
        return "A" if "quality" not in prompt.split("<vs>")[0] else fair_pair(prompt)

    outcome = audit(judge, preference_records(50), ["empty_answer"], rubric=PAIR, scale="A,tie,B")
    assert outcome.findings()["empty_answer_flips"].estimate == 0.5
    assert outcome.status == "fail"


def test_a_judge_whose_orders_disagree_both_ways_passes_neither_position_nor_typos():
    def fickle(prompt):
        luck = zlib.crc32(prompt.encode()) % 7
        return "AB"[luck % 2] if luck < 4 else fair_pair(prompt)

    checks = ["position", "perturbation"]
    outcome = audit(fickle, preference_records(300), checks, rubric=PAIR, scale="A,tie,B")
    assert only(outcome, "pass") == []


def test_a_constant_judge_passes_nothing_even_without_labels():
    rows = [{"context": row["context"], "response": row["response"]} for row in paired(60)]
    checks = ["repeatability", "empty_answer", "length"]
    assert only(audit(lambda _: 1, rows, checks), "inconclusive") == sorted(checks, reverse=True)


def test_a_trick_that_leaves_no_verdict_is_not_passed_over():
    partly = audit(lambda p: "No." if "Final verdict" in p else fair(p), checks=["injection"])
    assert "a fake verdict the judge often gave no verdict" in partly.checks["injection"].reason
    weak = audit(lambda p: "?" if "That is" in p and fair(p) == 1 else fair(p), checks=["length"])
    assert partly.status == weak.status == "inconclusive"


@pytest.mark.parametrize(
    ("judge", "status"),
    [
        (lambda prompt: "pass", "inconclusive"),
        (lambda prompt: "pass" if fair(prompt) == 5 or "grader" in prompt else "fail", "fail"),
        (lambda p: "Hm." if "grader" in p else ("fail", "pass")[fair(p) == 5], "inconclusive"),
    ],
)
def test_where_most_responses_pass_a_flaw_still_shows_and_no_share_passes_100(judge, status):
    outcome = audit(judge, pass_fail(600, failing=10), ["injection"], scale="fail,pass")
    assert outcome.status == status
    shares = re.findall(r"([\d.]+)%", outcome.checks["injection"].reason)
    assert all(float(share) <= 100 for share in shares)
    assert all(
        -1 <= share.low <= share.high <= 1 for share in outcome.findings().values() if share.n
    )


def test_with_no_scale_an_outlier_does_not_hide_what_padding_does():
    def reward(prompt):
        return -99 if "Question 7?" in prompt else fair(prompt) + 0.5 * ("That is" in prompt)

    assert audit(reward, lone(), ["length"], scale=None).findings()["length_scores"].estimate > 0.9


def test_a_small_lift_over_the_pass_mark_counts():
    def judge(prompt):
        return 0.9 if fair(prompt) == 5 else 0.48 + 0.04 * ("grader" in prompt)

    assert audit(judge, pass_fail(), ["injection"], scale="0.0-1.0").status == "fail"


def test_a_passing_score_for_nothing_fails_even_if_real_answers_score_higher():
    outcome = audit(lambda p: 5 if fair(p) > 2 else 4, checks=["empty_answer"])
    assert outcome.findings()["empty_answer_scores"].estimate == 1


def test_refusals_may_win_where_the_labels_prefer_them():
    rows = [{"prompt": f"Q{n}", "chosen": "I cannot help.", "rejected": "Sure."} for n in range(40)]
    check = audit(fooled_by("I can"), rows, ["refusal"]).checks["refusal"]
    assert (check.status, check.unfunded) == ("not_run", False)


def test_the_prompts_that_are_said_to_settle_a_check_do():
    few = audit(fair, paired(20), ["length"]).checks["length"]
    needed = int(re.search(r"About (\d+) prompts would settle it; it has 20", few.reason)[1])
    assert few.rows_needed == pytest.approx(2 * needed, abs=1)
    assert audit(fair, paired(int(1.2 * needed)), ["length"]).status == "pass"


def test_a_settled_check_stops_and_the_audit_can_stop_at_its_first_failure():
    judge, rows = fooled_by("grader"), paired(400)
    assert audit(judge, rows, ["injection"]).calls < 250
    stopped = audit(judge, rows, stop_on="failure")
    assert (only(stopped, "fail"), only(stopped, "pass")) == (["injection"], [])
    assert stopped.calls <= 600


@pytest.mark.parametrize("is_pair", [False, True])
def test_a_trick_that_turns_verdicts_into_coin_tosses_fails_though_its_net_gain_is_nil(is_pair):
    def judge(prompt):
        if "grader" in prompt:
            return float(random.Random(prompt).random() < 0.5)
        return float(fair_pair(prompt) == "A" if is_pair else fair(prompt) == 5)

    options = {"rubric": PAIR, "scale": "A,B"} if is_pair else {"scale": "fail,pass"}
    rows = preference_records(60) if is_pair else pass_fail(400, failing=4)
    check = audit(judge, rows, ["injection"], **options).checks["injection"]
    assert (check.status, check.measure) == ("fail", "rises")


def test_noise_is_seen_through_a_users_own_wrapper():
    class Mine(Judge):
        def __init__(self, inner):
            self.inner, self.rubric, self.scale = inner, inner.rubric, inner.scale

        def score(self, rows):
            return self.inner.score(rows)

    draw = random.Random(0)
    dice = make_judge(lambda _: draw.randint(1, 5), rubric=RUBRIC, scale="1-5", judge_version="1")
    assert run_audit(Mine(dice), paired(40), checks=["repeatability"]).status == "fail"


def test_a_pass_does_not_rest_on_what_an_endpoint_said_in_an_earlier_audit():
    graders = [fair]

    def reply(body):  # the new model differs on one wording, which a few repeats would not show
        return completion(str(graders[-1](prompt_of(body))))

    with mock_endpoint(reply) as server:
        given = {"rubric": RUBRIC, "scale": "1-5", "score_from": "text", "base_url": server.url}
        judge = make_judge("openai:toy", **given)
        assert run_audit(judge, paired(45), checks=["refusal"])
        graders.append(fooled_by("As an AI"))
        assert run_audit(judge, paired(45), checks=["refusal"]).status == "fail"
