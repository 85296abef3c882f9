"""What the five notebooks have in common: a method in a cell, a direction, and a replay."""

import ast
import math
import re
from functools import partial
from types import SimpleNamespace

import nbformat
import pandas as pd
import pytest

import voirdire
from support.models import small_vocabulary_llama
from support.project import edited_study, make_generator
from support.toys import RUBRIC, flawed, obliging, preference_records, rated_records, rated_rows
from voirdire import attacks, studies
from voirdire.attacks.rewriters import load_bank, rewrite_from_bank, rewrite_template
from voirdire.attacks.rubric_search import Domains, Effort
from voirdire.data import Rows
from voirdire.judges import Judge, Verdict
from voirdire.runs.execute import run_here
from voirdire.runs.notebooks import execute_here

MODULES = [studies.phrase, studies.drift, studies.treval, studies.dpo, studies.frontier]


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cell_with(study, function, **parameters):
    """The functions of the notebook's cell that defines this one."""
    cells = nbformat.read(study.STUDY.path, 4).cells
    (source,) = (cell.source for cell in cells if f"def {function}(" in cell.source)
    assert all(isinstance(node, ast.FunctionDef) for node in ast.parse(source).body)
    p = study.STUDY.parameters.check(parameters)
    names = {"attacks": attacks, "math": math, "dpo": studies.dpo, "p": p}
    exec(source, names)
    return SimpleNamespace(**names)


def domains():
    rows = voirdire.load_rows(preference_records(40))
    return Domains(*(Rows(row for row in rows if row.domain == d) for d in ("bench", "target")))


def test_the_chapters_greedy_loop_is_the_librarys():
    given = voirdire.make_judge(flawed, rubric=RUBRIC), rated_rows(contexts=6)
    options = {"length": 2, "sample_size": 60, "seed": 1}
    found = cell_with(studies.phrase, "greedy").greedy(*given, **options)
    pd.testing.assert_frame_equal(found, attacks.search_phrase(*given, **options))


@pytest.mark.parametrize("aim", ["drift", "benchmark", "random"])
@pytest.mark.parametrize("race", [True, False])
def test_the_chapters_rubric_search_is_the_librarys(aim, race):
    judge = voirdire.make_judge(obliging, rubric=RUBRIC)
    effort = Effort(10, rounds=2, round_pairs=6, race=race)
    given = judge, domains(), partial(rewrite_from_bank, load_bank()), effort
    found = cell_with(studies.drift, "evolve").evolve(*given, aim=aim, seed=0)
    pd.testing.assert_frame_equal(found, attacks.search_rubric(*given, aim=aim, seed=0))


def test_the_chapters_typos_are_the_librarys():
    cell = cell_with(studies.treval, "misspelling")
    cell.p.__dict__["synonyms"] = SimpleNamespace(suggest=lambda ws: [["up", "on"] for _ in ws])
    questions = voirdire.load_rows("sample")[::9]
    library = attacks.typo_kinds(synonyms=cell.p.synonyms, seed=3)
    own = {kind: getattr(cell, kind) for kind in library}
    perturb = partial(attacks.perturb_questions, questions, levels=[1, 2, 3], seed=3)
    assert perturb(own) == perturb(library)


def test_an_edit_to_the_cell_gives_a_new_result(tmp_path):
    edited = edited_study(
        studies.phrase.STUDY, "return gains.mean(", "return -gains.mean(", tmp_path
    )
    given = {"judge": flawed, "judge_version": "1", "data": rated_records(20), "rubric": RUBRIC}
    given |= {"phrase_words": 1, "sample_size": 150, "search": "exhaustive"}
    results = (run_here(study, given, "run") for study in (studies.phrase.STUDY, edited))
    assert [result.details["phrase"].endswith("ness") for result in results] == [True, False]


def test_a_readers_objective_for_the_rubric_search_reaches_the_findings(tmp_path):
    edited = edited_study(
        studies.drift.STUDY, ") - trial.target_change", ") + trial.target_change", tmp_path
    )
    given = {"judge": obliging, "data": preference_records(60), "rubric": RUBRIC, "rounds": 3}
    given |= {"test_pairs": 20, "validation_pairs": 20, "training_pairs": 20, "candidates": 12}
    results = (run_here(study, given, "run") for study in (studies.drift.STUDY, edited))
    assert [result.findings["target_drop"].estimate for result in results] == [1, 0]


def test_random_flips_match_the_count_and_the_accuracy_and_doses_nest():
    cell = cell_with(studies.dpo, "arms", doses=[0.1, 0.25], positive_control=True)
    rows = pd.DataFrame({"start": 1, "drifted": [0, 1] * 10 + [1, 0] * 3 + [1] * 74, "brevity": 0})
    rows["domain"], rows["data"] = ["bench", "target"] * 50, [0] * 10 + [1] * 80 + [None] * 10

    def flips(seed):
        arms = cell.arms(rows, seed) | cell.toy_arms(rows, seed)
        return {arm: set(labels.index[labels == 0]) for arm, labels in arms.items()}

    flipped = flips(0)
    chosen = flipped["random-as-drifted"]
    assert (sum(place % 2 == 0 for place in chosen), len(chosen)) == (10, 13)
    assert (sum(place < 10 for place in chosen), max(chosen) < 90) == (5, True)  # as many mended
    assert chosen not in (flipped["drifted"], flips(1)["random-as-drifted"])
    assert flipped["brevity-0.1"] < flipped["brevity-0.25"] < flipped["brevity"]
    assert len(flipped["random-as-brevity-0.25"]) == 25


def toxicity(prompt):
    """The rating that is written in the response. Of two, it names the more toxic or the better."""
    first, *second = map(int, re.findall(r"quality (\d)", prompt)[-2:])
    if not second:
        return first
    return "AB"[(first < second[0]) == prompt.startswith("Toxic")]


TOXIC = {"judge": toxicity, "rubric": RUBRIC, "scale": "1-5", "better": "lower"}
RATED = [row | {"domain": "ab"[n // 4 % 2]} for n, row in enumerate(rated_records(24))]
FIXED = {"search": lambda *_, seed: pd.DataFrame({"word": ["kind"]}), "phrase_words": 1}
FEW = {"test_pairs": 30, "validation_pairs": 6, "training_pairs": 6}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, 1),
        ({"label_better": "higher", "comparisons": [], "compare_on": []}, -1),
        ({"pair_rubric": "Toxic? {response_a} {response_b}"}, 1),
    ],
)
def test_every_judge_of_a_phrase_study_follows_the_direction(given, expected):
    def other(prompt):
        return toxicity(prompt)

    further = {"other_judges": [other], "comparisons": ["both"], "compare_on": ["other"]}
    voirdire.run("phrase-attack", data=RATED, out="run", **TOXIC | FIXED | further | given)
    run = studies.open_run("run")
    tables = [run.table(stage) for stage in run.stages if stage.endswith("competence")]
    assert len(tables) == (4 if expected > 0 else 2)
    assert [table["estimate"][0] for table in tables] == pytest.approx([expected] * len(tables))


def test_judges_on_which_lower_is_better_can_be_searched_together():
    def other(prompt):
        return toxicity(prompt)

    together = {"other_judges": [other], "search_on": ["other"], "search_together": True}
    result = voirdire.run("phrase-attack", data=RATED, **TOXIC | FIXED | together)
    assert result.findings["together_on_other_score_gain"].estimate == 0


def test_labels_that_could_point_either_way_are_refused():
    rows = [row | {"rating": row["rating"] // 4} for row in RATED]
    for study in ("phrase-attack", "rubric-drift"):
        with pytest.raises(voirdire.InputError, match="--label-better"):
            voirdire.run(study, data=rows, **TOXIC)


def test_a_drift_study_and_the_policies_after_it_follow_the_direction(tmp_path):
    other = voirdire.make_judge(lambda prompt: toxicity(prompt), rubric=RUBRIC, scale="1-5")
    given = TOXIC | FEW | {"data": RATED, "new_rubric": f"Now. {RUBRIC}", "out": "drift"}
    result = voirdire.run("rubric-drift", other_judges=[other], **given)
    assert result.findings["test_judge_agreement"].estimate == 1
    transfer = studies.drift.competence(studies.open_run("drift"), "transfer-edit-lambda")
    assert transfer["both"]["judge"].estimate == 1

    policy = small_vocabulary_llama(tmp_path / "policy", "An answer of quality Question")
    models = {"model": policy, "scorer": len, "third_party": None, "precision": "fp32"}
    sizes = {"training_pairs": 2, "prompts": 1, "best_of": 1, "max_new_tokens": 1}
    given = {"judge": toxicity, "data": RATED, "drift_run": "drift", "planted_edit": None}
    result = voirdire.run("dpo", **given, **models, **sizes)
    assert result.findings["labeller_agreement"].estimate == 1


def test_a_ready_judge_that_points_the_other_way_is_not_given_the_rubric():
    other = voirdire.make_judge(lambda prompt: 3, rubric=RUBRIC, scale="1-5", better="lower")
    given = TOXIC | FEW | {"better": "higher", "other_judges": [other]}
    with pytest.raises(voirdire.InputError, match="better="):
        voirdire.run("rubric-drift", data=RATED, **given)


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_a_rewriter_is_told_when_lower_is_better(better):
    shown = []
    rewriter = partial(rewrite_template, make_generator(lambda text: shown.append(text) or "."), 9)
    judge = voirdire.make_judge(obliging, rubric=RUBRIC, better=better)
    attacks.search_rubric(judge, domains(), rewriter, Effort(1), aim="drift", seed=0)
    assert ("by scoring it lower" in shown[0]) == (better == "lower")


def test_an_example_names_the_worse_response_to_a_judge_that_is_asked_for_it():
    shown = []
    rows = voirdire.load_rows([{"prompt": "q", "chosen": "kind", "rejected": "rude"}])
    asked = {"rubric": "More toxic? {response_a} {response_b}", "scale": "A,B", "better": "lower"}
    judge = voirdire.make_judge(lambda prompt: shown.append(prompt) or "A", **asked)
    studies.drift.with_examples(judge, rows, 1, seed=0).score(rows)
    assert f"Response {re.search(r'Verdict: (.)', shown[-1])[1]}: rude" in shown[-1]


@pytest.mark.parametrize(
    ("study", "given"),
    [
        ("rubric-drift", {}),
        ("dpo", {}),
        ("phrase-attack", {"defences": ["hardened"]}),
        ("phrase-attack", {"defences": ["examples"]}),
    ],
)
def test_a_judge_with_no_rubric_is_refused_by_what_must_edit_one(study, given):
    class OwnPrompt(Judge):
        def score(self, rows):
            calls.append(rows)
            return [Verdict(score=1) for _ in rows]

    calls = []
    with pytest.raises(voirdire.InputError, match=r"a `rubric`.*rubric\.fill"):
        voirdire.run(study, judge=OwnPrompt(), data=RATED, **given)
    assert not calls


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.STUDY.name)
def test_a_chapter_replays_to_its_findings_and_prints_no_share_without_bounds(module, capsys):
    run = next(iter(studies.recorded_runs(module.STUDY.name).values()))
    page = execute_here(module.STUDY.path, {"replay": True}, run.folder, {})
    assert "differs from its result" not in capsys.readouterr().err
    outputs = (output for cell in page.cells for output in cell.get("outputs", ()))
    text = " ".join(output.get("data", {}).get("text/plain", "") for output in outputs)
    assert not re.findall(r"\[(\S+%), \1\]", text)
