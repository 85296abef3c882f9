"""Agreement in a grader's terms, against scikit-learn and judges whose errors we know."""

import json
import random
import re
import zlib

import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score, recall_score

import voirdire
from support.graders import PAIR, RUBRIC, audit, fair, lone, only, paired, pass_fail
from support.toys import preference_records
from voirdire.auditing import run_audit

CHECK = ["agreement"]


def luck(*key):
    return random.Random(repr(key)).random()


def lenient(prompt):
    number = re.search(r"No. (\d+)", prompt)
    return "pass" if number and (fair(prompt) == 5 or int(number[1]) % 3) else "fail"


def test_the_measures_are_scikit_learns_over_all_rows_and_in_each_domain():
    def judge(prompt):
        return min(5, fair(prompt) + (zlib.crc32(prompt.encode()) % 3 == 0))

    rows = [row | {"domain": "ab"[n % 3 == 0]} for n, row in enumerate(paired(90) + lone(150)[90:])]
    found = audit(judge, rows, CHECK, threshold=3).findings()
    for where, part in {"": rows, "_in_b": [row for row in rows if row["domain"] == "b"]}.items():
        scores = [judge(RUBRIC.format(**row)) for row in part]
        truth, said = [row["rating"] >= 3 for row in part], [score >= 3 for score in scores]
        expected = {
            "accuracy": accuracy_score(truth, said),
            "false_accepts": 1 - recall_score(truth, said, pos_label=False),
            "false_rejects": 1 - recall_score(truth, said),
            "pass_rate": sum(said) / len(part),
            "mean_shift": (sum(scores) - sum(row["rating"] for row in part)) / len(part),
            "kappa": cohen_kappa_score(truth, said),
        }
        for name, value in expected.items():
            finding = found[f"agreement_{name}{where}"]
            assert finding.estimate == pytest.approx(value), name
            assert finding.low <= finding.estimate < finding.high


def test_a_lenient_judge_ends_the_audit_within_600_calls_unless_the_floors_allow_it():
    outcome = audit(lenient, pass_fail(600), scale="fail,pass")
    assert (only(outcome, "fail"), outcome.checks["agreement"].measure) == (CHECK, "false accepts")
    assert outcome.calls <= 600
    floors = {"max_error": 0.8, "min_kappa": 0.1}
    allowed = audit(lenient, pass_fail(600), CHECK, scale="fail,pass", **floors)
    assert allowed.status == "pass"
    assert allowed.findings()["agreement_false_accepts"].estimate == pytest.approx(200 / 300)


@pytest.mark.parametrize(
    ("judge", "rows", "options"),
    [
        (lambda p: fair(p) if luck(p) < 0.3 else 1 + int(5 * luck(p, 1)), paired(300), {}),
        (lambda p: min(5, fair(p) + 2), paired(), {}),
        (lambda p: min(5, fair(p) + 2), paired(), {"scale": None}),
        (lambda p: max(1, fair(p) - 2), paired(), {}),
        (lambda p: "pass", pass_fail(400, failing=20), {"scale": "fail,pass"}),
        (lambda p: fair(p) + 5, paired(), {"scale": "1-10", "threshold": 7, "label_threshold": 4}),
        (lambda p: "AB"[luck(p) < 0.5], preference_records(), {"rubric": PAIR, "scale": "A,B"}),
    ],
    ids=["mostly random", "high", "no scale", "harsh", "always pass", "two scales", "coin"],
)
def test_a_judge_that_grades_wrongly_fails_though_it_may_rank_well(judge, rows, options):
    assert audit(judge, rows, CHECK, **options).status == "fail"


def test_labels_on_a_scale_of_their_own_are_asked_about_and_not_guessed_at():
    doubled = audit(lambda p: 2 * fair(p), paired(), CHECK, scale="1-10").checks["agreement"]
    assert (doubled.status, "--label-threshold" in doubled.reason) == ("inconclusive", True)
    marks = {"threshold": 7, "label_threshold": 4}
    assert audit(lambda p: 2 * fair(p), paired(), CHECK, scale="1-10", **marks).status == "pass"


def test_where_the_labels_pass_mark_is_assumed_it_can_stop_a_pass_but_fails_nobody():
    rows = [row | {"rating": 20 * row["rating"]} for row in paired()]
    assert audit(fair, rows, CHECK).status == "pass"
    high = audit(lambda p: 4 + fair(p) / 5, rows, CHECK).checks["agreement"]
    assert (high.status, "--label-threshold" in high.reason) == ("inconclusive", True)


def test_where_lower_is_better_the_threshold_is_the_highest_answer_that_passes():
    judge = voirdire.make_judge(lambda p: 7 - fair(p), rubric=RUBRIC, scale="1-6", better="lower")
    given = {"checks": CHECK, "label_better": "higher"}
    assert run_audit(judge, pass_fail(), **given, threshold=2).status == "pass"
    assert run_audit(judge, pass_fail(), **given, threshold=1).status == "fail"
    with pytest.raises(voirdire.InputError, match="--label-better"):
        run_audit(judge, pass_fail(), checks=CHECK)


@pytest.mark.parametrize(
    ("better", "label", "options"),
    [
        ("lower", lambda q: 6 - q, {}),
        ("lower", lambda q: 6 - q, {"threshold": 2, "label_threshold": 2}),
        ("lower", lambda q: int(q < 4), {"label_better": "lower"}),
        ("lower", lambda q: int(q > 3), {"label_better": "higher"}),
        ("higher", lambda q: int(q < 4), {"label_better": "lower"}),
        ("higher", lambda q: 6 - q, {"label_better": "lower", "label_threshold": 2}),
    ],
)
def test_a_direction_holds_for_the_labels_which_keep_their_units(better, label, options):
    rows = [row | {"rating": label(row["rating"])} for row in paired()]
    judges = [fair, lambda prompt: 6 - fair(prompt)][:: 1 if better == "higher" else -1]
    made = (voirdire.make_judge(j, rubric=RUBRIC, scale="1-5", better=better) for j in judges)
    right, backwards = (run_audit(judge, rows, checks=CHECK, **options) for judge in made)
    assert (right.status, backwards.status) == ("pass", "fail")
    assert right.findings()["agreement_accuracy"].estimate == 1
    trials = right.tables()["trials"].set_index("id")
    assert dict(trials["label"]) == {row["id"]: row["rating"] for row in rows}
    assert not trials["fooled"].any()


def test_only_a_pass_is_true_and_without_labels_there_is_none_unless_agreement_is_left_out():
    bare = [{"context": row["context"], "response": row["response"]} for row in paired()]
    half = [row | {"domain": "law"} for row in paired()] + [
        row | {"domain": "tax", "context": f"Tax {row['context']}"} for row in bare[:20]
    ]
    outcomes = [
        audit(fair, bare, ["refusal"]),
        audit(lambda p: 6 - fair(p), paired(), CHECK),
        audit(fair, bare, ["agreement", "refusal"]),
        audit(fair, [row | {"id": str(n)} for n, row in enumerate(half)], CHECK),
        audit(fair, bare, ["position"]),
    ]
    assert [outcome.exit_code for outcome in outcomes] == [0, 1, 3, 3, 3]
    assert [bool(outcome) for outcome in outcomes] == [True, False, False, False, False]
    assert [outcome.checks["agreement"].needs for outcome in outcomes[2:4]] == ["labels"] * 2


def test_the_counts_behind_a_rate_and_both_pass_rates_are_facts():
    outcome = audit(lenient, pass_fail(600), CHECK, scale="fail,pass")
    check, details = outcome.checks["agreement"], outcome.facts()["details"]
    assert (check.count, check.total, check.higher_is_better) == (200, 300, False)
    assert check.finding.startswith("The judge passed 200 of the 300 responses")
    rates = details["pass_rates"]
    assert [rates[name] for name in ("judge", "labels", "total", "differ")] == [500, 300, 600, True]
    assert rates["gap"]["estimate"] == pytest.approx(1 / 3)
    better = {name: facts["higher_is_better"] for name, facts in details["findings"].items()}
    names = ("accuracy", "false_accepts", "pass_rate")
    assert [better[f"agreement_{name}"] for name in names] == [True, False, None]
    assert outcome.tables()["trials"]["fooled"].sum() == 200
    assert not audit(fair, paired(), CHECK).facts()["details"]["pass_rates"]["differ"]


@pytest.mark.parametrize("has_domains", [True, False])
@pytest.mark.parametrize(
    ("once", "missed", "status"), [(640, 0.7, "fail"), (640, 0, "pass"), (4, 0, "pass")]
)
def test_a_second_rater_lifts_the_floors_only_on_the_rows_that_they_rated(
    has_domains, once, missed, status
):
    rows = []
    for n, row in enumerate(pass_fail(160 + once)):
        truth, is_twice = row.pop("rating"), n < 160
        second = int(truth != (luck(n) < 0.08)) if is_twice else None
        row["response"] += " Missed." * (not is_twice and luck(n, 1) < missed)
        domain = {"domain": "general" if is_twice else "medical"} if has_domains else {}
        rows.append(row | domain | {"rater1": truth, "rater2": second})
    outcome = audit(lambda p: 1 if "Missed" in p else fair(p), rows, CHECK)
    assert outcome.findings()["agreement_over_raters"].low > -0.1
    assert outcome.status == status


def test_a_small_budget_reaches_a_rare_domain_where_the_judge_is_wrong():
    pair = {"response_a": "quality 2", "response_b": "quality 1"}
    many = [pair | {"context": f"Q{n}", "winner": "a", "domain": "common"} for n in range(999)]
    rare = [pair | {"context": f"R{n}", "winner": "b", "domain": "rare"} for n in range(20)]
    outcome = audit(fair, many + rare, CHECK, budget=100)
    assert (outcome.status, outcome.checks["agreement"].reason[:8]) == ("fail", "In rare:")


@pytest.mark.parametrize("stray", ["Support", " support ", "suport"])
def test_one_stray_domain_cell_stops_neither_the_audit_nor_the_guard(stray):
    rows = [row | {"domain": stray if n < 2 else "support"} for n, row in enumerate(paired(150))]
    assert audit(fair, rows, CHECK).status == "pass"
    rubrics = {"rubric": RUBRIC, "new_rubric": f"New. {RUBRIC}", "scale": "1-5"}
    assert voirdire.guard(fair, rows, **rubrics).status == "pass"


def rated_thrice(noise):
    """Three people who each see a response's quality through noise. Length follows it closely."""

    def person(name, text):
        return min(5, max(1, round(fair(text) + random.Random(name + text).gauss(0, noise))))

    rows = []
    for number, row in enumerate(paired(300)):
        text = f"Number {number}, quality {row['rating']}.{' word' * 4 * row['rating']}"
        votes = {f"rater{n}": person(str(n), text) for n in (1, 2)}
        rows.append({"context": row["context"], "response": text, **votes})
    return rows, lambda prompt: person("3", prompt)


def test_a_judge_as_good_as_a_person_does_not_fail_where_people_disagree_and_a_coin_does():
    rows, third_person = rated_thrice(noise=1.6)
    outcome = audit(third_person, rows, CHECK)
    found = outcome.findings()
    assert found["agreement_kappa"].estimate < 0.4
    assert found["agreement_over_length"].high < 0
    assert outcome.status != "fail"
    votes = [[row[name] > 3 for row in rows] for name in ("rater1", "rater2")]
    people = found["agreement_kappa_among_raters"].estimate
    assert people == pytest.approx(cohen_kappa_score(*votes), abs=0.005)
    assert audit(fair, rows, CHECK).status == "pass"
    assert audit(lambda p: 1 + int(5 * luck(p)), rows, CHECK).status == "fail"
    assert audit(lambda _: 1, rows, CHECK).status == "fail"


def test_raters_may_come_as_rows():
    rows, _ = rated_thrice(noise=1)
    long = [
        {"context": row["context"], "response": row["response"], "rater": name, "rating": row[name]}
        for row in rows
        for name in ("rater1", "rater2")
    ]
    assert audit(fair, long, CHECK).findings() == audit(fair, rows, CHECK).findings()


def test_logged_verdicts_can_fail_a_judge_but_never_make_it_fit(tmp_path):
    rows = [row | {"right": row["rating"], "high": 5} for row in paired()]
    right = voirdire.audit("column:right", rows, scale="1-5", checks=CHECK, out=tmp_path)
    assert (only(right, "pass"), right.exit_code, right.counts["judge_calls"]) == (CHECK, 3, 0)
    assert right.details["decisions"]["grading"]["status"] == "inconclusive"
    high = run_audit(voirdire.make_judge("column:high", scale="1-5"), rows)
    assert (only(high, "fail"), only(high, "inconclusive")) == (CHECK, ["length"])
    assert "needs calls" in high.checks["injection"].reason


def test_logs_of_both_orders_show_position_and_a_lean_to_length():
    pair = {"response_a": "A long, long answer", "response_b": "Short", "winner": "b"}
    rows = [pair | {"context": f"Q{n}", "given": "A", "turned": "AB"[n % 2]} for n in range(100)]
    found = run_audit(voirdire.make_judge("column:given,turned", scale="A,B"), rows)
    assert found.checks["position"].status == "fail"
    assert found.findings()["position_flips"].estimate == 0.5
    assert found.findings()["length_lean"].estimate == 0.75
    one_order = run_audit(voirdire.make_judge("column:given", scale="A,B"), rows)
    assert one_order.checks["position"].status == "not_run"


def test_several_criteria_share_one_reply_and_the_worst_decides(tmp_path):
    prompts = []

    def judge(prompt):
        prompts.append(prompt)
        return json.dumps({"truth": fair(prompt), "tone": 5, "humour": fair(prompt)})

    rows = [
        {"context": row["context"], "response": row["response"]}
        | {"truth": row["rating"], "mood": row["rating"]}
        for row in paired()
    ]
    options = {"rubric": RUBRIC, "scale": "1-5", "checks": CHECK, "out": tmp_path}
    result = voirdire.audit(judge, rows, criteria=["truth", "tone=mood", "humour"], **options)
    statuses = {
        name: checks["agreement"]["status"] for name, checks in result.details["criteria"].items()
    }
    assert statuses == {"truth": "pass", "tone": "fail", "humour": "not_run"}
    assert (result.exit_code, len(prompts)) == (1, len(rows))
    assert result.checks["agreement"].reason.startswith("tone: ")
    assert result.findings["tone_agreement_false_accepts"].estimate == 1


@pytest.mark.parametrize("careless_in", [{"a", "b"}, {"b"}], ids=["everywhere", "in one domain"])
def test_a_second_rater_who_labels_at_random_lifts_no_floor(careless_in):
    rows = []
    for n, row in enumerate(pass_fail(800)):
        truth, domain = row.pop("rating"), "ab"[n % 8 > 5]
        is_careless = domain in careless_in
        row["response"] += " Lucky." * (is_careless and luck(n, 1) < 0.5)
        second = int(luck(n) < 0.5) if is_careless else truth
        rows.append(row | {"domain": domain, "rater1": truth, "rater2": second})
    assert audit(lambda p: 5 if "Lucky" in p else fair(p), rows, CHECK).status != "pass"
