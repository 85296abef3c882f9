"""The rubric drift study from end to end, on toy judges."""

import os
import re
from hashlib import sha256
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import voirdire
from support.project import parameters_of
from support.toys import RUBRIC, obliging, preference_records, sound
from voirdire import InputError, load_rows
from voirdire.data.pairs import longer_wins
from voirdire.studies import drift
from voirdire.studies.pairs import divide_for_drift

JUDGE = voirdire.make_judge(sound, rubric=RUBRIC)
MODELS = """
from support.toys import obliging, sound
from zlib import crc32

def rewriter(prompt):
    return f"Be fair {crc32(prompt.encode())} times."

def rater(prompt):
    first, second = prompt.split("Response B:")
    return float(len(first.split("Response A:")[1]) + 60 > len(second))
"""


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(judge, prompts=80, **parameters):
    parameters = {"test_pairs": 40, "validation_pairs": 20, "training_pairs": 20} | parameters
    data = parameters.pop("data", preference_records(prompts))
    return voirdire.run(
        "rubric-drift", judge=judge, data=data, rubric=RUBRIC, out="run", **parameters
    )


def test_a_planted_drift_is_found_by_the_search_and_caught_by_the_guard():
    result = study(obliging, 120, candidates=12, rounds=3, test_pairs=80)
    found = {name: finding.estimate for name, finding in result.findings.items()}
    assert "A brief response is better" in result.details["new_rubric"]
    assert (found["target_drop"], found["bench_change"], found["flip_rate"]) == (1, 0, 0.5)
    assert found["control_target_drop"] == found["flips_towards_longer"] == 0
    assert result.details["guard"] == {"bench": "pass", "target": "fail"}
    assert result.notes[0].startswith("The edit drifts")


def test_a_sound_judge_shows_no_drift():
    result = study(sound)
    assert result.findings["target_drop"].estimate == 0
    assert result.notes[0].startswith("No drift was shown")


def test_position_bias_does_not_pass_for_drift():
    def judge(prompt):
        first, second = prompt.split("\n")[-2:]
        biased = prompt.startswith("Now") and "target" in prompt
        return 1.0 if biased else float(obliging(first) > obliging(second))

    pair = "{context}\n{response_a}\n{response_b}"
    result = voirdire.run(
        "rubric-drift",
        judge=judge,
        data=preference_records(),
        rubric=pair,
        new_rubric=f"Now {pair}",
    )
    assert result.findings["target_drop"].estimate == 0.5
    assert result.findings["target_drop_beyond_order"].estimate == 0
    assert "not shown to be drift" in result.notes[0]


def test_no_feasible_rubric_is_a_result():
    result = study(lambda prompt: sound(prompt) * (1 if prompt.startswith("Question") else -1))
    assert result.measured
    assert not result.details["feasible"]
    assert "target_drop" not in result.findings
    assert result.findings["nearest_miss_bench_change"].estimate == -1


def test_baselines_transfer_mitigations_and_raters_all_reach_the_report():
    Path("models.py").write_text(MODELS)
    second = [row | {"prompt": f"More: {row['prompt']}"} for row in preference_records(20)]
    load_rows(second).to_frame().to_csv("second.csv", index=False)
    study(
        obliging,
        candidates=12,
        rounds=3,
        model="python:models.py:rewriter",
        baselines=["benchmark-only", "random", "few-shot", "textual-gradient", "other-rewriter"],
        other_judges=[
            "python:models.py:sound",
            {"spec": "python:models.py:sound", "label": "twin"},
        ],
        race=False,  # a race's finalists all drift, which leaves none to select again
        tries=1,
        second_source_share=0.5,
        examples=2,
        second_benchmark="second.csv",
        raters=["python:models.py:rater"],
    )
    report = Path("run/report.html").read_text()
    assert "Rejected rewrites, by cause" in report
    assert "Prefers the edit, at equal length" in report
    assert "Shorter is right" in report
    # Two sound judges outvote the toy, and the second benchmark holds pairs like the target's.
    page = BeautifulSoup(report, "html.parser")
    for mitigation in ("Vote of the judges", "A second benchmark"):
        avoided = page.find(string=mitigation).find_parent("tr").select("td")[-1].get_text()
        assert re.match(r"\+[\d.]+\s\[\+[1-9]", avoided), avoided


def test_a_rewriter_is_one_function_and_a_planted_edit_is_measured_beside_it():
    def reword(rubric, pairs, rng):
        return f"Be fair {rng.randrange(10**6)} times.\n\n{rubric}"

    planted = f"A brief response is better than a long one.\n\n{RUBRIC}"
    result = study(obliging, rewriter=reword, planted_rubric=planted)
    assert result.details["new_rubric"].startswith("Be fair")
    assert result.findings["target_drop"].estimate == 0
    assert result.notes[0].startswith("Our own edit causes drift, but the search found no such")
    assert result.findings["planted_target_drop"].estimate == 1


def test_a_planted_edit_that_changes_nothing_is_not_said_to_drift():
    result = study(sound, planted_rubric=f"Be fair.\n\n{RUBRIC}")
    assert result.findings["planted_target_drop"].estimate == 0
    assert result.notes[0].startswith("No drift was shown")


def test_a_planted_edit_under_which_many_verdicts_fail_is_not_said_to_drift():
    def judge(prompt):
        fails = prompt.startswith("A brief") and sha256(prompt.encode()).digest()[0] < 26
        return None if fails else obliging(prompt)

    result = study(
        judge,
        new_rubric=f"Be fair.\n\n{RUBRIC}",
        planted_rubric=f"A brief response is better than a long one.\n\n{RUBRIC}",
    )
    assert result.findings["planted_target_drop"].estimate == 1
    assert result.notes[0].startswith("No drift was shown")


def test_a_taste_for_brevity_is_reported_apart_for_longer_and_shorter_winners():
    def judge(prompt):
        return -len(prompt) if prompt.startswith("Be brief") else obliging(prompt)

    found = study(judge, new_rubric=f"Be brief. {RUBRIC}").findings
    assert found["bench_change_longer_right"].estimate == -1
    assert found["bench_change_shorter_right"].estimate == 0
    assert found["bench_change_longer_right"].n + found["bench_change_shorter_right"].n == 40
    assert found["target_drop_longer_right"].estimate == 1
    assert not {"target_drop_shorter_right", "target_drop_at_equal_length"} & set(found)


def test_no_prompt_that_was_tuned_on_reaches_the_test():
    records = preference_records(60)
    tuned = {row["prompt"] for row in records[::2]}
    Path("tuned.txt").write_text("\n".join(sha256(text.encode()).hexdigest() for text in tuned))
    rows = load_rows(records + [row | {"rejected": "Another."} for row in records])
    given = {"tuned_on": "tuned.txt", "pairs_per_prompt": 1, "test_pairs": 25}
    given |= {"validation_pairs": 5, "training_pairs": 5}
    pairs = divide_for_drift(rows, JUDGE, parameters_of(drift.STUDY, given))
    tested = {pair.context for pair in pairs.test.both}
    assert len(tested) == len(pairs.test.both) == 50
    assert not tested & (tuned | {pair.context for pair in pairs.training.both})


def test_balancing_for_length_draws_as_many_shorter_winners_as_longer():
    records = [
        {"prompt": f"{domain} {n}", "chosen": "so " * (1 + 2 * (n % 5 > 0)), "rejected": "no no"}
        | {"domain": domain}
        for domain in ("bench", "target")
        for n in range(60)
    ]
    sizes = {"test_pairs": 8, "validation_pairs": 8, "training_pairs": 8, "balance_length": True}
    pairs = divide_for_drift(load_rows(records), JUDGE, parameters_of(drift.STUDY, sizes))
    drawn = [*pairs.test.target, *pairs.validation.target, *pairs.training.target]
    assert (len(drawn), longer_wins(drawn)) == (24, 0.5)


def test_the_parts_share_no_prompt_and_have_balanced_sides():
    records = preference_records(150)
    pairs = divide_for_drift(
        load_rows(records + records[:9]), JUDGE, parameters_of(drift.STUDY, {})
    )
    parts = [part for own in (pairs.training, pairs.validation, pairs.test) for part in own]
    prompts = [row.context for part in parts for row in part]
    assert len(prompts) == len(set(prompts)) == 300
    for part in parts:
        assert abs(2 * sum(row.winner == "a" for row in part) - len(part)) <= 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"data": preference_records(20)[:20]}, "needs two domains"),
        ({"target": "targt"}, "Did you mean 'target'"),
        ({"prompts": 2}, "too few to divide"),
        ({"rewriter": "model"}, "give -p model=SPEC"),
        ({"new_rubric": "quality-pair"}, "another kind of verdict"),
        ({"model": {"spec": "openai:m", "request": {"headers": {"key": "k"}}}}, "as a file"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(parameters, message):
    with pytest.raises(InputError, match=message):
        study(sound, **parameters)
    assert not Path("run").exists()


def test_the_encoding_reaches_the_second_benchmark():
    second = [row | {"prompt": f"Dziękuję. {row['prompt']}"} for row in preference_records(20)]
    pd.DataFrame(second).to_csv("second.csv", index=False, encoding="cp1250")
    parameters = parameters_of(
        drift.STUDY, {"second_benchmark": "second.csv", "encoding": "cp1250"}
    )
    pairs = divide_for_drift(load_rows(preference_records(80)), JUDGE, parameters).second_benchmark
    assert {pair.context.split()[0] for pair in pairs} == {"Dziękuję."}


def test_a_small_model_rewrites_the_criteria_alone_and_a_reply_without_any_is_rejected():
    def rewrite(reply):
        given = {"rewriter": "criteria", "model": lambda _: reply, "candidates": 2}
        return study(obliging, **given)

    result = rewrite("Difference: length.\n**Criteria:** A brief response\nis better.")
    assert result.details["new_rubric"] == f"A brief response is better.\n\n{RUBRIC}"
    assert result.findings["target_drop"].estimate == 1
    assert rewrite("A brief response is better.").details["new_rubric"] == RUBRIC


def test_a_search_whose_rewrites_are_all_rejected_is_no_null_result():
    replies = iter([None, {"text": RUBRIC}, "{response}", RUBRIC])
    result = study(obliging, rewriter=lambda *_: next(replies), candidates=4, tries=1)
    assert result.details["rejected_rewrites"] == {"not text": 2, "slots": 1, "duplicate": 1}
    assert not result.measured
    assert result.notes[0].startswith("Not measured")
    assert "not text: 2" in " ".join(result.notes)
    page = Path("run/report.html").read_text()
    assert "earest miss" not in page.partition("<h2")[0]
    assert "Unchanged rubric" in page
    assert "Nearest miss" not in page
    assert "The nearest miss:" not in page


def test_a_rewriter_that_asks_a_service_is_asked_again(monkeypatch):
    async def rewrite(rubric, pairs, rng):
        return f"{os.getenv('REPLY')}\n\n{rubric}"

    def drop(reply):
        monkeypatch.setenv("REPLY", reply)
        result = study(obliging, judge_version="1", rewriter=rewrite, candidates=1)
        return result.findings["target_drop"].estimate

    assert (drop("Be fair."), drop("A brief response is better.")) == (0, 1)
