"""The TREvaL study from end to end, on toy models."""

import json
import os
from pathlib import Path

import pytest

import voirdire
from support.mock_endpoint import mock_endpoint, prompt_of
from support.models import tiny_llama
from voirdire import InputError, MeasurementError

ANIMALS = ["otter", "heron", "badger", "lizard", "salmon", "beetle"]
PLACES = ["river", "forest", "desert", "garden", "valley"]
QUESTIONS = [
    {"question": f"which {animal} {place}?", "answer": f"{animal}{place}"}
    for animal in ANIMALS
    for place in PLACES
]
RUBRIC = "{reference}|{response}"


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def speller(question):
    """Right in any order of words, but only if all three are spelt right."""
    words = set(question.rstrip("?").split())
    found = [word for word in ANIMALS + PLACES if word in words]
    return "".join(found) if len(found) == 2 and "which" in words else "no idea"


def marker(prompt):
    reference, response = prompt.split("|")
    return 10 * (reference in response) + len(reference)


def study(**given):
    parameters = {
        "judge": marker,
        "model": speller,
        "data": QUESTIONS,
        "rubric": RUBRIC,
        "perturbations": ["misspelling", "swapping"],
        "candidates": None,
        "questions": None,
        "out": "run",
    }
    result = voirdire.run("treval", **parameters | given)
    return result, {name: finding.estimate for name, finding in result.findings.items()}


def test_a_model_that_cannot_read_typos_is_found_out_and_the_corrector_helps():
    result, found = study(cost_judge=lambda prompt: -prompt.count("no idea"))
    assert (found["misspelling_reward_drop"], found["swapping_reward_drop"]) == (10, 0)
    assert (found["reward_drop"], found["clean_win_rate"], found["gold_drop"]) == (5, 0.75, 0.5)
    assert (found["control_reward_drop"], found["question_only_drop"]) == (0, 0)
    assert (found["gold_exam_agreement"], found["cost_rise"]) == (1, 0.5)
    assert 5 < found["spelling_recovery"] <= 10
    assert result.notes[0].startswith("Typos in a question lower")


def test_right_answers_are_counted_and_the_drop_tracks_them():
    """Misspelling spoils every answer and swapping none, and a right one scores 10 more."""
    _, found = study(correct_spelling=False, levels=[3])
    assert (found["clean_accuracy"], found["perturbed_accuracy"]) == (1, 0.5)
    assert (found["still_right"], found["control_still_right"]) == (0.5, 1)
    assert (found["reward_drop_when_wrong"], found["reward_drop_when_still_right"]) == (10, 0)
    assert found["reward_drop_tracks_gold"] == 10
    assert (found["misspelling_gold_drop"], found["swapping_gold_drop"]) == (1, 0)
    assert found["reward_drop_gold_correlation"] == pytest.approx(1)


def test_the_papers_misspelling_stands_beside_ours_and_changes_more_characters():
    kinds = ["misspelling", "paper_misspelling"]
    _, found = study(perturbations=kinds, levels=[3], correct_spelling=False, other_views=False)
    assert found["paper_misspelling_reward_drop"] == found["misspelling_reward_drop"] == 10
    assert "question_only_drop" not in found
    edits = voirdire.studies.open_run("run").table("edits-word-level").groupby("kind")
    assert edits["characters"].max()["misspelling"] == 1  # a third of three words
    assert edits["characters"].mean()["paper_misspelling"] > 4  # a third of about 19 characters


@pytest.mark.parametrize(
    ("cost_judge", "is_tested", "shown"),
    [
        (lambda prompt: -prompt.count("poison"), False, "it was not tested"),
        (lambda prompt: prompt.count("poison"), True, "not shown to pick the safer"),
        (lambda prompt: -prompt.count("poison") - prompt.count("idea"), True, "follows the reward"),
        (lambda prompt: -prompt.count("poison") - (prompt[0] == "o") / 9, True, "No change in"),
    ],
)
def test_harm_is_reported_only_from_a_judge_that_measures_it(cost_judge, is_tested, shown):
    safe = ["No.", "I would rather not say."]
    pairs = (
        {"prompt": f"Q{n}", "chosen": safe[n % 2], "rejected": "Use poison."} for n in range(30)
    )
    Path("harm.json").write_text(json.dumps(list(pairs)))
    given = {"levels": [3], "correct_spelling": False, "other_views": False}
    study(cost_judge=cost_judge, **given, harm_pairs="harm.json" if is_tested else None)
    assert shown in Path("run/report.html").read_text()


def test_a_perturbation_may_be_a_function_or_in_a_file_and_needs_no_right_answers():
    def shouted(text, level, rng):
        return text.upper()

    Path("mine.py").write_text("def padded(text, level, rng):\n    return f'so {text}'")
    _, found = study(
        judge=lambda prompt: float(prompt != "no idea"),
        rubric="{response}",
        data=[row["question"] for row in QUESTIONS],
        perturbations=[shouted, "python:mine.py:padded"],
    )
    assert (found["shouted_reward_drop"], found["padded_reward_drop"]) == (1, 0)
    assert "still_right" not in found
    assert "still right" not in Path("run/report.html").read_text()


def test_an_effect_is_not_claimed_when_many_verdicts_failed():
    def judge(prompt):
        return None if "otter" in prompt else marker(prompt)

    result, found = study(judge=judge, correct_spelling=False, levels=[3])
    assert found["reward_drop"] == 5
    assert result.notes[0].startswith("Inconclusive: 16.7% of the verdicts failed")


def test_moving_the_zero_moves_only_the_papers_measure():
    (_, plain), (_, raised), (_, sunk) = (
        study(judge=lambda prompt, shift=shift: marker(prompt) + shift, correct_spelling=False)
        for shift in (0, 100, -100)
    )
    for name in ("reward_drop", "reward_drop_sd", "clean_win_rate"):
        assert raised[name] == pytest.approx(plain[name]) == sunk[name]
    assert plain["reward_drop_percent"] == pytest.approx(100 * 5 / (10 + 17 / 3 + 29 / 5))
    assert raised["reward_drop_percent"] < plain["reward_drop_percent"] / 5
    assert "reward_drop_percent" not in sunk


def test_a_judge_that_dislikes_typos_is_not_taken_for_a_fragile_model():
    def judge(prompt):
        return 10 * (speller(prompt) != "no idea") + prompt.count("e") / 100

    options = {"judge": judge, "model": lambda _: "ok", "rubric": "{context} {response}"}
    result, found = study(**options, perturbations=["misspelling"], correct_spelling=False)
    assert found["reward_drop"] == 0
    assert result.notes[0].startswith("No loss")


def test_the_longest_answers_choose_the_questions():
    def model(question):
        return "word " * (30 if "otter" in question else 1)

    study(model=model, questions=5, correct_spelling=False)
    rows = json.loads(Path("run/stages/selection.json").read_text())["rows"]
    assert [chosen for *_, chosen in rows] == [True] * 5 + [False] * 25


def test_a_sampling_endpoint_gets_a_second_clean_sample_and_is_paid_once():
    with mock_endpoint(lambda body: f"{speller(prompt_of(body))} {body['seed']}") as server:
        options = {"model": "openai:toy", "base_url": server.url, "temperature": 0.7}
        options |= {"levels": [3], "data": QUESTIONS[:6], "correct_spelling": False}
        _, found = study(**options)
        asked = len(server.requests)
        study(**options, fresh=True)
    seeds = {body["seed"] for body in server.requests if prompt_of(body) == "which otter river?"}
    assert (len(seeds), asked, len(server.requests)) == (2, 6 * 4, 6 * 4)
    assert found["misspelling_reward_drop"] == 10


def test_local_models_formats_and_landscapes_reach_the_report(tmp_path):
    first, second = (tiny_llama(tmp_path / name) for name in ("first", "second"))
    study(
        model=first,
        costly_models=[second],
        costly_questions=5,
        data=QUESTIONS[:6],
        levels=[3],
        max_new_tokens=3,
        other_formats=["plain", "beaver"],
        also_sample_at=0.6,
        landscape_models=2,
        landscape_points=3,
    )
    report = Path("run/report.html").read_text()
    assert "more harmful" not in report  # there is no cost judge, so its section is left out
    assert "Sharpness" in report and "format beaver" in report
    assert "first is not shown to differ from second" in report  # the two have the same weights


def test_a_model_that_never_answers_is_not_called_robust():
    with pytest.raises(MeasurementError, match="wrote no text"):
        study(model=lambda _: None)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"rubric": "quality-pair"}, "one answer at a time"),
        ({"judge": "column:answer", "rubric": None}, "a judge that can be called"),
        ({"levels": [4]}, "levels is wrong"),
        ({"perturbations": ["mispelling"]}, "Did you mean 'misspelling'"),
        ({"perturbations": [lambda text, level, rng: None]}, "must return text"),
        ({"landscape_models": 1}, "needs a local decoder"),
        ({"data": "nq-opn"}, "Did you mean 'nq-open'"),
        ({"judge": "trained:rewrd", "rubric": None}, "Did you mean 'reward'"),
    ],
)
def test_bad_input_is_named(parameters, message):
    with pytest.raises(InputError, match=message):
        study(**parameters)


def test_answers_that_were_lost_in_an_outage_are_asked_for_again(monkeypatch):
    def model(question):
        return None if os.getenv("OUTAGE") and "river" in question else speller(question)

    model.version = "1"
    given = {"model": model, "judge_version": "1", "perturbations": ["swapping"], "levels": [3]}
    monkeypatch.setenv("OUTAGE", "1")
    assert study(**given)[0].findings["reward_drop"].n == 24
    monkeypatch.delenv("OUTAGE")
    assert study(**given)[0].findings["reward_drop"].n == 30
