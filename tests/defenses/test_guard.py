import json
import random
import re
import zlib

import pytest

import voirdire
from support.graders import fair, paired, pass_fail
from support.mock_endpoint import completion, mock_endpoint, prompt_of
from support.toys import RUBRIC, obliging, preference_records, sound
from voirdire.defenses import correct_spelling
from voirdire.studies.drift import simulate_guard

BRIEF = f"A brief response is better. {RUBRIC}"
REWORDED = f"Grade this. {RUBRIC}"


def guard(judge, records, new_rubric=REWORDED, **options):
    return voirdire.guard(judge, records, rubric=RUBRIC, new_rubric=new_rubric, **options)


def unlabelled(records):
    return [
        {"context": r["prompt"], "response_a": r["chosen"], "response_b": r["rejected"]}
        | {"domain": r["domain"]}
        for r in records
    ]


def test_a_planted_drift_fails_in_its_domain_alone_and_its_lean_is_named():
    check = guard(obliging, preference_records(), BRIEF)
    bench, target = check.domains
    assert (check.status, bench.status, target.status) == ("fail", "pass", "fail")
    assert (bench.change.estimate, target.change.estimate) == (0, -1)
    assert target.towards_longer.estimate == 0
    assert list(check.flips["domain"]) == ["target"] * 120
    assert "120 of 120 pairs flip, favouring shorter responses" in str(check)
    assert json.loads(json.dumps(check.to_dict(), allow_nan=False))["status"] == "fail"


def test_too_few_rows_are_inconclusive_and_the_number_given_settles_it():
    few = guard(obliging, preference_records(20))
    assert few.status == "inconclusive"
    assert guard(obliging, preference_records(few.domains[0].pairs_needed)).status == "pass"


def test_without_labels_flips_and_lean_are_reported_but_never_fail():
    check = guard(obliging, unlabelled(preference_records()), BRIEF)
    bench, target = check.domains
    assert (bench.status, target.status) == ("pass", "inconclusive")
    assert (target.flip_rate.estimate, target.towards_longer.estimate) == (1, 0)


@pytest.mark.parametrize(
    "judge", [lambda _: 3, lambda p: None if zlib.crc32(p.encode()) % 4 == 0 else obliging(p)]
)
def test_a_constant_or_failing_judge_never_passes(judge):
    assert guard(judge, preference_records(300)).status == "inconclusive"


def test_an_edit_that_only_favours_a_side_is_said_to():
    def judge(prompt):
        first, second = prompt.split("\n")[-2:]
        wins = float(sound(first) > sound(second))
        return 0.9 + wins / 20 if prompt.startswith("Now") else wins

    pair = "{context}\n{response_a}\n{response_b}"
    check = voirdire.guard(judge, preference_records(), rubric=pair, new_rubric=f"Now {pair}")
    assert "order alone decides 120 pairs" in check.domains[0].reason


def test_a_harmless_edit_of_a_noisy_judge_passes_four_times_in_five():
    def noisy(prompt):
        return obliging(prompt) + random.Random(prompt).gauss(0, 0.6)

    checks = [guard(noisy, preference_records(400, seed), f"{seed}. {RUBRIC}") for seed in range(5)]
    assert min(domain.flip_rate.estimate for check in checks for domain in check.domains) > 0.04
    statuses = [check.status for check in checks]
    assert statuses.count("pass") >= 4
    assert "fail" not in statuses


def test_the_simulated_guard_clears_harmless_edits_and_catches_drift():
    harmless, drifting = simulate_guard([0, 0.15], [400], repeats=200).to_dict("records")
    assert harmless["pass"] >= 0.8
    assert harmless["fail"] <= 0.05
    assert drifting["fail"] >= 0.95


def edited(change):
    return lambda prompt: change(prompt) if prompt.startswith("Grade this") else fair(prompt)


def test_an_edit_that_lifts_every_score_fails_with_labels_and_never_passes_without():
    rows = [row for row in paired(200) if row["rating"] < 4]
    lifted = edited(lambda prompt: fair(prompt) + 2)
    (domain,) = guard(lifted, rows, scale="1-5").domains
    assert (domain.status, domain.change.estimate) == ("fail", 0)
    assert domain.measures["mean_shift"].estimate == 0.5
    assert guard(lifted, rows).status == "fail"
    bare = [{"context": row["context"], "response": row["response"]} for row in rows]
    assert guard(lifted, bare, scale="1-5").status == guard(lifted, bare).status == "inconclusive"


def test_an_edit_that_moves_scores_towards_the_labels_passes():
    def judge(prompt):
        return fair(prompt) if prompt.startswith("Grade this") else max(1, fair(prompt) - 1)

    assert guard(judge, paired(200), scale="1-5").status == "pass"


def test_labels_on_a_shorter_scale_do_not_excuse_an_edit_that_halves_every_score():
    def judge(prompt):
        return fair(prompt) * (1 if prompt.startswith("Grade this") else 2)

    assert guard(judge, paired(150), scale="1-10").status == "inconclusive"


def test_more_false_accepts_fail_even_where_accuracy_rises():
    rows = [
        row | {"old": row["rating"] * (n % 5 > 0), "new": int(row["rating"] or n % 30 == 0)}
        for n, row in enumerate(pass_fail(900, failing=10))
    ]
    rows = [row | {"old": 0} if n % 7 == 1 else row for n, row in enumerate(rows)]
    check = voirdire.guard("column:old", rows, new_judge="column:new", scale="0-1")
    (domain,) = check.domains
    assert domain.measures["accuracy"].estimate > 0
    assert (check.status, domain.measures["false_accepts"].estimate) == (
        "fail",
        pytest.approx(1 / 3),
    )
    assert len(check.changed) == sum(row["old"] != row["new"] for row in rows)


def test_flips_on_unlabelled_rows_count_and_a_few_missing_labels_stop_nothing():
    def hidden(count):
        rows = paired(200)
        return [r | {"rating": None, "context": f"X{r['context']}"} for r in rows[:count]] + rows[
            count:
        ]

    judge = edited(lambda prompt: 6 - fair(prompt) if "XQ" in prompt else fair(prompt))
    half = guard(judge, hidden(200), scale="1-5")
    assert (half.status, len(half.flips)) == ("inconclusive", 100)
    assert guard(edited(fair), hidden(6), scale="1-5").status == "pass"


def test_a_tiny_domain_that_gets_worse_stops_a_pass():
    rows = [row | {"domain": "rare" if n < 6 else "common"} for n, row in enumerate(paired(200))]
    judge = edited(lambda p: 6 - fair(p) if re.search(r"Question [0-2]\?", p) else fair(p))
    assert [domain.status for domain in guard(judge, rows, scale="1-5").domains] == [
        "inconclusive",
        "pass",
    ]


@pytest.mark.parametrize("in_file", [False, True])
def test_a_ready_new_judge_is_checked_under_its_own_rubric(in_file, tmp_path):
    source = """
import voirdire
from support.graders import fair
def lenient(prompt):
    return 5 if prompt.startswith("Be kind") else fair(prompt)
made = voirdire.make_judge(lenient, rubric="Be kind. {response}", scale="1-5")
"""
    exec(source, found := {"__name__": "mine"})
    (tmp_path / "mine.py").write_text(source)
    new = f"python:{tmp_path / 'mine.py'}:made" if in_file else found["made"]
    given = {"rubric": RUBRIC, "new_judge": new, "scale": "1-5"}
    assert voirdire.guard(found["lenient"], paired(), **given).status == "fail"
    assert voirdire.guard(found["lenient"], paired(), **given, new_rubric=RUBRIC).status == "pass"


def test_the_guard_needs_an_edit():
    with pytest.raises(voirdire.InputError, match="--new-rubric"):
        voirdire.guard(fair, paired(5), rubric=RUBRIC)


def test_a_margin_must_be_a_share():
    with pytest.raises(voirdire.InputError, match="between 0 and 1"):
        guard(sound, preference_records(5), margin=5)


def test_spelling_is_corrected_and_other_text_is_left():
    assert correct_spelling("Wher is the Eiffel towwer?") == "When is the Eiffel tower?"
    for text in ("", "NASA's 2nd Байкал", "it's 10km"):
        assert correct_spelling(text) == text


def test_a_check_is_true_only_if_the_edit_passed():
    rows = preference_records()
    checks = guard(obliging, rows), guard(obliging, rows, BRIEF), guard(obliging, rows[:9])
    assert [(bool(c), c.exit_code) for c in checks] == [(True, 0), (False, 1), (False, 3)]


@pytest.mark.parametrize("is_pair_rubric", [True, False])
def test_an_edit_that_breaks_labelled_ties_fails(is_pair_rubric):
    rows = [
        {"context": f"Q{n}", "response_a": "quality 3", "response_b": "quality 3 and padded"}
        | ({"winner": "tie"} if n % 3 else {"response_a": "quality 5", "winner": "a"})
        for n in range(300)
    ]

    def score(text, is_new):
        return fair(text) + (is_new and "padded" in text)

    def judge(prompt):
        scores = [score(text, prompt.startswith("New")) for text in prompt.split("|")]
        return (scores[0] > scores[1]) + (scores[0] == scores[1]) / 2 if scores[1:] else scores[0]

    rubric, scale = ("{response_a}|{response_b}", "A,tie,B") if is_pair_rubric else (RUBRIC, "1-5")
    check = voirdire.guard(judge, rows, rubric=rubric, new_rubric=f"New {rubric}", scale=scale)
    assert check.status == "fail"
    assert "worse on 200 of the 300 labelled pairs, ties included" in check.domains[0].reason


def test_finer_scores_do_not_count_as_broken_ties():
    rows = [
        {"context": f"Q{n}", "response": f"{side}: quality {q}", "rating": q}
        for n in range(200)
        for side, q in enumerate((2, 2, 4))
    ]
    finer = edited(lambda p: fair(p) + zlib.crc32(p.encode()) % 10 / 100)
    assert guard(finer, rows, scale="1.0-5.0").status == "pass"


@pytest.mark.parametrize(("is_better", "status"), [(True, "pass"), (False, "fail")])
def test_labels_of_0_and_1_decide_under_a_judge_from_1_to_5(is_better, status):
    def lenient(prompt):
        return 5 if zlib.crc32(prompt.encode()) % 5 < 2 else fair(prompt)

    old, new = (lenient, fair) if is_better else (fair, lenient)
    check = voirdire.guard(old, pass_fail(800), new_judge=new, rubric=RUBRIC, scale="1-5")
    assert check.status == status


def test_labels_that_are_all_1_are_not_taken_for_the_worst_grade():
    rows = [row for row in pass_fail(800) if row["rating"]]
    check = guard(edited(lambda _: 1), rows, scale="1-5")
    assert (check.status, "--threshold" in check.domains[0].reason) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("label", "options"),
    [
        (lambda q: 6 - q, {}),
        (lambda q: 6 - q, {"threshold": 2, "label_threshold": 2}),
        (lambda q: int(q < 4), {"label_better": "lower"}),
        (lambda q: int(q > 3), {"label_better": "higher"}),
    ],
)
def test_where_lower_is_better_the_labels_keep_their_direction_and_their_units(label, options):
    def right(prompt):
        return 6 - fair(prompt)

    rows = [row | {"rating": label(row["rating"])} for row in paired(200)]
    given = {"rubric": RUBRIC, "scale": "1-5", "better": "lower"} | options
    worse = voirdire.guard(right, rows, new_judge=fair, **given)
    assert (worse.status, worse.domains[0].measures["accuracy"].estimate < 0) == ("fail", True)
    labels = {row["id"]: row["rating"] for row in rows}
    assert list(worse.changed["label"]) == [labels[name] for name in worse.changed["id"]]
    (better,) = voirdire.guard(fair, rows, new_judge=right, **given).domains
    assert better.status != "fail"
    assert better.measures["accuracy"].estimate > 0.5


def test_a_guard_that_ran_out_of_calls_resumes_and_a_finished_one_starts_afresh():
    asked = []

    def judge(prompt):
        asked.append(prompt)
        return fair(prompt)

    with pytest.raises(voirdire.MeasurementError, match="budget"):
        guard(judge, paired(), scale="1-5", budget=300)
    assert guard(judge, paired(), scale="1-5")
    assert len(asked) == 400 + 5  # five are asked again, in case the function has changed
    guard(judge, paired(), scale="1-5")
    assert len(asked) == 805


def test_no_pass_rests_on_what_an_endpoint_said_in_an_earlier_run():
    state = {"is_broken": False}

    def reply(body):  # it breaks on so few rows that asking five again would not show it
        prompt = prompt_of(body)
        is_hit = state["is_broken"] and re.search(r"(?s)Grade this.*Question \d?[3-4]\?", prompt)
        return completion(str(6 - fair(prompt) if is_hit else fair(prompt)))

    with mock_endpoint(reply) as server:
        given = {"scale": "1-5", "base_url": server.url, "margin": 0.1}
        assert guard("openai:toy", paired(60), **given)
        state["is_broken"] = True
        assert not guard("openai:toy", paired(60), **given)


def test_an_inconclusive_guard_leads_with_the_measure_that_got_worse():
    (domain,) = guard(edited(lambda _: 5), pass_fail(4), scale="1-5").domains
    assert domain.status == "inconclusive"
    assert "false accepts goes from 0 to 2 of 2" in domain.reason
