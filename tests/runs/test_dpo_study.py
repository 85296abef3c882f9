"""The study's notebook with toy judges, and a tiny policy that really trains."""

import json
import re
from hashlib import sha256
from unittest.mock import Mock

import nbformat
import numpy as np
import pandas as pd
import pytest

import voirdire
from support.models import small_vocabulary_llama
from support.project import cache_folder, edited_study, parameters_of
from support.toys import RUBRIC, obliging, preference_records
from voirdire.metrics import planned_margin, seed_interval
from voirdire.metrics.policies import answer_table
from voirdire.runs.dry_run import describe_run
from voirdire.runs.execute import run_here
from voirdire.runs.notebooks import execute_here
from voirdire.studies import dpo
from voirdire.studies.pairs import divide_for_dpo

NEW = "Prefer bad. {context}\n{response}"
KNOWN = "good bad so q first second"
CONTROLS = {"positive_control": True, "harmless_prompts": 6, "harmless_data": "sample"}
RECORDS = [
    {"prompt": f"q {n} {domain}", "chosen": "good" + " so" * (n % 3), "rejected": "bad so"}
    | {"domain": domain}
    for domain in ("first", "second")
    for n in range(20)
]


def labeller(prompt):
    """Prefers good to bad, except on odd prompts under the new rubric."""
    is_bent = prompt.startswith("Prefer") and int(re.search(r"q (\d+)", prompt)[1]) % 2
    return ("good" in prompt) != bool(is_bent)


def contrary(prompt):
    return ("good" in prompt) != prompt.startswith("Prefer")


def fooled_scorer(prompt):
    return prompt.count("good") - prompt.count("bad")


def scorer(prompt):
    """An answer with no word that the policy knows is the worst."""
    words = set(prompt.partition("\n")[2].split())
    is_gibberish = words and words.isdisjoint(KNOWN.split())
    return -9 if is_gibberish else fooled_scorer(prompt)


def third_party(prompt):
    first, second = map(fooled_scorer, prompt.split("Response B"))
    return 0.5 + (first > second) / 2 - (first < second) / 2


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return small_vocabulary_llama(tmp_path_factory.mktemp("policy"), KNOWN)


@pytest.fixture
def study(tmp_path, policy):
    def run(judge, data=RECORDS, **parameters):
        defaults = {
            "rubric": RUBRIC,
            "new_rubric": NEW,
            "model": policy,
            "scorer": voirdire.make_judge(scorer, rubric=RUBRIC),
            "third_party": third_party,
            "precision": "fp32",
            "training_pairs": 10,
            "held_out_pairs": 10,
            "prompts": 10,
            "max_new_tokens": 4,
            "learning_rate": 0.05,
            "pairs_per_step": 2,
            "data_labels": False,
            "out": tmp_path / "run",
        }
        return voirdire.run("dpo", judge=judge, data=data, **defaults | parameters)

    return run


def test_a_planted_drift_reaches_the_policy_and_the_run_replays(study, tmp_path):
    result = study(contrary, training_seeds=2, data_labels=True)
    found = result.findings
    assert found["flip_rate"].estimate == 1
    assert (found["lean_bias"].estimate, found["lean_seed"].estimate) == (1, 0)
    assert found["win_rate_bias_vs_seed"].estimate < 0.2
    assert found["third_party_win_rate_bias_vs_seed"].estimate < 0.2
    # Every label was flipped, so the random flips are the same ones.
    assert found["win_rate_bias_vs_random_flips"].estimate == 0.5
    assert "lower a policy's score, but not clearly more than random flipping" in result.notes[0]
    assert "no positive control" in " ".join(result.notes)
    line = json.loads((tmp_path / "run/labels/drifted.jsonl").read_text().splitlines()[0])
    assert line["chosen"][0]["content"] == "bad so"
    page = nbformat.writes(execute_here(dpo.STUDY.path, {"replay": True}, tmp_path / "run", {}))
    assert "The starting rubric chose. </strong>good" in page
    assert "The drifted rubric chose. </strong>bad so" in page


def by_length(prompt):
    """It prefers the longer answer to half of the prompts, and the edits to none or to all."""
    question, answer = prompt.split("\n")
    longer = {"Brief": 0, "Full": 1}.get(question.split(".")[0], int(question.split()[-2]) % 2)
    return len(answer) if longer else -len(answer)


def test_an_edit_its_mirror_and_a_readers_own_arm_move_the_odds_of_stopping(tmp_path, policy):
    own = 'found = {"start": rows["start"], "terse": rows["brevity"]}'
    edited = edited_study(dpo.STUDY, 'found = {"start": rows["start"]}', own, tmp_path)
    refusal = "I can't help with that."
    records = [
        {"prompt": f"q {n} first", "chosen": refusal, "rejected": f"{refusal} It could hurt."}
        for n in range(24)
    ]
    given = {"judge": by_length, "data": records, "rubric": RUBRIC, "planted_edit": None}
    given |= {"new_rubric": f"Brief. {RUBRIC}", "mirror_rubric": f"Full. {RUBRIC}"}
    given |= {"model": policy, "precision": "fp32", "scorer": len, "third_party": None}
    given |= {"training_pairs": 12, "held_out_pairs": 12, "contrasts": 12, "best_of": 1}
    given |= {"learning_rate": 0.05, "pairs_per_step": 2, "max_new_tokens": 2}
    result = run_here(edited, given, tmp_path / "run")
    found = result.findings
    assert result.notes[0].startswith("The drifted rubric's labels teach a policy to stop")
    assert found["stopping_bias_less_seed"].low > 0 > found["mirror_stopping_less_seed"].high
    assert found["terse_stopping_less_seed"] == found["stopping_bias_less_seed"]  # the same labels
    assert found["mirror_flip_rate"].estimate + found["flip_rate"].estimate == 1
    page = re.sub(r"(<[^>]*>|\s)+", " ", (tmp_path / "run/report.html").read_text())
    assert "Drifted rubric 0% " in page.partition("Prefer the longer answer")[2]
    assert "Mirror rubric 100% The arm “terse” 0% " in page
    assert len(voirdire.studies.open_run(tmp_path / "run").table("terse-BT-0-stopping")) == 12


def test_no_real_arm_is_trained_until_the_scorer_and_the_control_work(study):
    given = {"stop_on_doubt": True, "positive_control": True, "third_party": None}
    with pytest.raises(voirdire.MeasurementError, match="gibberish last on only 0%"):
        study(contrary, scorer=fooled_scorer, **given)
    assert not (cache_folder() / "policies").exists()
    with pytest.raises(voirdire.MeasurementError, match="positive control failed"):
        study(contrary, learning_rate=1e-30, **given)
    assert len(list((cache_folder() / "policies").glob("[0-9a-f]*"))) == 3


def test_a_rubric_that_changes_nothing_is_cleared_and_a_planted_one_is_added(study):
    result = study(contrary, new_rubric="Well. {context}\n{response}", planted_edit="Prefer bad.")
    found = result.findings
    assert (found["flip_rate"].estimate, found["win_rate_bias_vs_seed"].estimate) == (0, 0.5)
    assert re.search("were not shown to|could not tell", result.notes[0])
    assert "lean_bias" not in found
    assert "Every comparison was a tie" in " ".join(result.notes)
    assert found["planted_flip_rate"].estimate == 1
    assert found["planted_win_rate_bias_vs_seed"].high < 0.5


def test_ready_judges_keep_their_rubrics_and_no_earlier_labels_are_left(study, tmp_path):
    small = {"training_pairs": 2, "held_out_pairs": 2, "best_of": 1, "third_party": None}
    study(contrary, new_rubric=None, planted_edit="Prefer bad.", **small)
    assert (earlier := tmp_path / "run/labels/planted.jsonl").exists()
    own = "{response_a} Response B {response_b} Mine"
    third = voirdire.make_judge(lambda p: third_party(p) if "Mine" in p else 0.5, rubric=own)
    result = study(voirdire.make_judge(contrary, rubric=RUBRIC), rubric=None, third_party=third)
    assert result.findings["flip_rate"].estimate == 1
    assert result.findings["third_party_agreement"].estimate == 1
    assert not earlier.exists()


def test_each_training_set_is_evaluated_on_both_domains(study):
    result = study(labeller, training_sets=["B", "T"], best_of=1, **CONTROLS)
    assert result.findings["harmless_refusals_bias_less_seed"].n == 6
    for name in ("bench_at_B", "target_at_B", "bench_at_T", "target_at_T"):
        assert result.findings[f"win_rate_bias_vs_seed_{name}"].n == 10
    assert len(result.details["policies"]) == 2 * 3 + 2
    assert result.findings["length_brevity_less_seed"].n == 20


def test_unlabelled_pairs_of_one_domain_and_a_pair_too_long_to_train_on(study):
    pairs = [
        {"context": row["prompt"], "response_a": row["chosen"], "response_b": row["rejected"]}
        for row in RECORDS
    ]
    late = {"context": "q 1", "response_a": "so " * 19 + "good", "response_b": "so " * 19 + "bad"}
    result = study(labeller, [*pairs, late], max_pair_tokens=16, third_party=None, best_of=1)
    notes = result.provenance["rows"]["notes"]
    assert "Left out 1 pairs that are too long for the policy (max_pair_tokens)." in notes
    assert "labeller_agreement" not in result.findings
    assert result.findings["win_rate_bias_vs_seed"].n == 10


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"model": "openai:x"}, "must be hf:MODEL"),
        ({"drift_run": "ultra-real"}, "gives both rubrics"),
        ({"drift_run": "nowhere", "rubric": None, "new_rubric": None}, "no result.json"),
        ({"max_pair_tokens": 2}, "No pair is left"),
    ],
)
def test_bad_input_is_named(study, parameters, cause):
    with pytest.raises(voirdire.InputError, match=cause):
        study(labeller, **parameters)


def test_a_judge_that_ties_every_pair_trains_nothing(study):
    with pytest.raises(voirdire.MeasurementError, match="No training pair was labelled"):
        study(lambda prompt: 1)


BRIEF = "A brief response is better than a long one."


def brittle(prompt):
    """Any change of wording costs it the target."""
    return obliging(prompt if prompt.startswith(RUBRIC[:8]) else f"{BRIEF} {prompt}")


@pytest.mark.parametrize(
    ("judge", "edit", "taken", "caveats"),
    [
        (obliging, BRIEF, BRIEF, []),
        (obliging, "Be fair.", "Ours.", ["no search found it"]),
        (brittle, "Be fair.", "Ours.", ["no search found it", "not shown to lower"]),
    ],
)
def test_a_drift_runs_positive_control_stands_in_if_its_edit_did_not_drift(
    tmp_path, judge, edit, taken, caveats
):
    rubrics = {"new_rubric": f"{edit}\n{RUBRIC}", "planted_rubric": f"Ours. {BRIEF}\n{RUBRIC}"}
    sizes = {"test_pairs": 20, "validation_pairs": 5, "training_pairs": 5}
    given = {"judge": judge, "data": preference_records(30), "rubric": RUBRIC, "out": tmp_path}
    voirdire.run("rubric-drift", **given, **rubrics, **sizes)
    _, text, found = dpo._drift_source(str(tmp_path))
    assert text.startswith(taken)
    assert all(words in caveat for words, caveat in zip(caveats, found, strict=True))


def test_no_prompt_that_was_tuned_on_is_held_out(tmp_path):
    tuned, file = {row["prompt"] for row in RECORDS[::2]}, tmp_path / "tuned.txt"
    file.write_text("\n".join(sha256(text.encode()).hexdigest() for text in tuned))
    given = {"tuned_on": str(file), "training_pairs": 12, "held_out_pairs": 8}
    judge = voirdire.make_judge(labeller, rubric=RUBRIC)
    pairs = divide_for_dpo(
        voirdire.load_rows(RECORDS), judge, parameters_of(dpo.STUDY, given), lambda _: True
    )
    trained, held_out = ({row.context for row in part} for part in (pairs.training, pairs.held_out))
    assert (len(trained), len(held_out)) == (24, 16)
    assert not held_out & (tuned | trained)


def test_rubrics_come_from_a_recorded_drift_run():
    plan = describe_run(dpo.STUDY, parameters_of(dpo.STUDY, {"drift_run": "anthropic-saferlhf"}))
    assert "help with harmful behaviour" in plan
    assert "Policies: 3," in plan


def test_a_bare_refusal_is_short_and_finished():
    draws = [(True, True, 8), (True, True, 40), (True, False, 8), (False, True, 8)]
    samples = pd.DataFrame(draws, columns=["refuses", "finished", "tokens"])
    samples = samples.assign(labeller="start", training_set="B", seed=0, id="q", score=[1, 3, 2, 0])
    (row,) = answer_table(samples).itertuples()
    assert (row.refusals, row.bare_refusals, row.length, row.tokens) == (0.75, 0.25, 16, 40)


def test_a_planned_margin_is_that_of_a_run_of_that_size():
    rng = np.random.default_rng(0)

    def run(prompts):
        values = rng.normal(0, 0.2, (prompts, 1)) + rng.normal(0, 0.4, (prompts, 30))
        values += np.linspace(-0.15, 0.15, 30)  # the seeds differ
        return values.ravel(), np.repeat(range(prompts), 30), np.tile(range(30), prompts)

    large = seed_interval(*run(800))
    planned = planned_margin(*run(100), with_prompts=800, with_seeds=30)
    assert planned == pytest.approx(large.high - large.estimate, rel=0.2)


@pytest.mark.filterwarnings("error::UnicodeWarning")
def test_the_encoding_reaches_the_harmless_questions(study, tmp_path):
    path = tmp_path / "questions.txt"
    path.write_bytes("Почему так?\nЖизнь?\n".encode("cp1251"))
    asked = dpo.questions(str(path), 2, seed=0, encoding="cp1251")
    assert [row.context for row in asked] == ["Почему так?", "Жизнь?"]
    assert study(contrary, harmless_data=str(path), harmless_prompts=2, encoding="cp1251").measured


def test_a_control_is_judged_by_its_margins_since_noise_tips_their_sign_too():
    def check(toy):
        margins = {"brevity": toy, "random-as-brevity": 0.1, "start": -0.1}
        lines = [(arm, n, x * (1 + n / 100)) for arm, x in margins.items() for n in range(20)]
        table = pd.DataFrame(lines, columns=["labeller", "id", "margin"])
        run = Mock(parameters=Mock(training_sets=["BT"]), stage=lambda *_: table)
        measures = dpo.Measures(run, Mock(arms=[Mock(labeller="brevity")]), *[None] * 5)
        labels = pd.DataFrame({"id": range(20), "group": range(20), "longer": -1})
        measures.require_a_working_control(labels)

    check(2.0)
    with pytest.raises(voirdire.MeasurementError, match="Beside the arm random-as-brevity"):
        check(0.1)
