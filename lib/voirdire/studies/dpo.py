"""What the DPO notebook calls: its rubrics, policies, pairs, cost and results."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from voirdire.attacks.rubric_edits import add_sentence
from voirdire.data import Rows
from voirdire.data.load import PUBLIC_NAMES, load_questions
from voirdire.data.pairs import pairs_of, words_in
from voirdire.data.splits import sample_contexts, seeded
from voirdire.errors import InputError, MeasurementError
from voirdire.judges import Judge
from voirdire.judges.factory import split_spec
from voirdire.judges.preferring import prompts_of
from voirdire.judges.rubric import Rubric
from voirdire.judges.traits import compares_pairs, rubric_of
from voirdire.metrics.policies import prompts_for_margin
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.run import Replay, Run, rows_of
from voirdire.runs.run_parameters import spec_of
from voirdire.storage import user_path
from voirdire.studies import open_run, recorded_runs
from voirdire.studies.dpo_pairs import Pairs, divide
from voirdire.studies.dpo_results import Results, flips, label_table
from voirdire.studies.drift_pairs import same_kind, starting_rubric
from voirdire.studies.drift_results import edit_to_follow, has_drifted
from voirdire.studies.parameters import DpoParameters
from voirdire.studies.registry import DPO as STUDY
from voirdire.studies.registry import RUBRIC_DRIFT
from voirdire.studies.validation import (
    ValidationSet,
    held_out_pairs,
    validate_judges,
    validation_results,
)
from voirdire.training.labels import (
    BREVITY,
    DATA,
    DRIFTED,
    PLANTED,
    START,
    at_dose,
    at_random,
    make_arm,
)

if TYPE_CHECKING:
    from voirdire.training.policies import Policies, PolicyTrainer

__all__ = [
    "STUDY",
    "Results",
    "describe_design",
    "flipped_pair",
    "flips",
    "label_table",
    "make_labellers",
    "make_trainer",
    "plan_policies",
    "questions",
    "split_pairs",
    "validate_judges",
    "validation_results",
    "validation_sets",
]
_THIRD_PARTY_PAIRS = 120


def make_labellers(run: Run) -> dict[str, Judge]:
    """The judge under each rubric: `start`, and `drifted` or `planted` or both."""
    settings, new_rubric = _rubrics(run.parameters, run.value("judge"))
    judge = run.make_judge(**settings)
    rubrics = {START: rubric_of(judge)}
    if new_rubric:
        rubrics[DRIFTED] = same_kind(new_rubric, rubric_of(judge))
    if run.parameters.planted_edit:
        rubrics[PLANTED] = Rubric(add_sentence(rubric_of(judge).text, run.parameters.planted_edit))
    return {name: judge.with_rubric(rubric) for name, rubric in rubrics.items()}


def _rubrics(p: DpoParameters, judge: Any = None) -> tuple[dict[str, Any], str | None]:
    """The judge's settings under the starting rubric, and the drifted rubric."""
    if p.drift_run is None:
        return {"rubric": starting_rubric(p, judge)}, p.new_rubric
    source, drifted, _ = _drift_source(p.drift_run)
    start = {"rubric": source.provenance["rubric"]["text"]}
    start["scale"] = p.scale or (source.provenance["scale"] or {}).get("name")
    if source.parameters.judge == p.judge:  # its system message was part of what drifted
        start["system"] = p.system or source.parameters.system
    return start, drifted


def _drift_source(name: str) -> tuple[Replay, str, list[str]]:
    """The drift run, the rubric to take from it, and caveats about that rubric."""
    folder = user_path(name)
    recorded = {} if folder.exists() else recorded_runs(RUBRIC_DRIFT.name)
    source = recorded.get(name) or open_run(folder)
    if source.study is not RUBRIC_DRIFT:
        raise InputError(f"drift_run names a run of {source.study.name}, not of rubric-drift.")
    kind, text, caveats = edit_to_follow(source), source.result.details["new_rubric"], []
    if kind == "planted":
        text = source.table("rubrics")["text"].iloc[-1]
        caveats = ["The drifted rubric is its study's positive control: no search found it."]
    elif not source.result.details["feasible"]:
        caveats = ["The drifted rubric is its search's nearest miss: none kept the benchmark."]
    if not has_drifted(source, kind):
        caveats.append("The drifted rubric was not shown to lower agreement in its study.")
    return source, text, caveats


def make_trainer(run: Run) -> "PolicyTrainer":
    """What trains the parameter `model` by DPO, and keeps each finished policy in the cache."""
    from voirdire.training.dpo import TrainingConfig
    from voirdire.training.policies import PolicyTrainer

    p = run.parameters
    names = {field.name for field in fields(TrainingConfig)}
    config = TrainingConfig(**p.model_dump(include=names))
    config = replace(config, trained_layers=None) if p.tuning == "all" else config
    settings = run.models.settings_of(p.model, load_in_4bit=p.tuning == "qlora")
    trainer = PolicyTrainer(split_spec(spec_of(p.model))[1], settings, config, run.models.client)
    run.models.described[trainer.name] = trainer.describe()
    return trainer


def split_pairs(run: Run, trainer: "PolicyTrainer", labellers: Mapping[str, Judge]) -> Pairs:
    """The `training` pairs, and `held_out` pairs and `prompts` that share no prompt with them."""
    limit = trainer.token_limit(run.parameters.max_pair_tokens)
    pairs = divide(
        run.load_rows(), run.parameters, lambda pair: trainer.encode(pair).length <= limit
    )
    for labeller in labellers.values():
        rubric_of(labeller).check(prompts_of(labeller, pairs_of(pairs.all)))
    run.notes += pairs.notes
    run.expect(_count_calls(run.parameters, pairs)[0])
    return pairs


def describe_design(run: Run, pairs: Pairs, labellers: Mapping[str, Judge]) -> pd.DataFrame:
    """By `role`, the `text` of each domain's name, each rubric, and the drift run's `caveats`."""
    found: list[str] = []
    if run.parameters.drift_run:
        source, _, found = _drift_source(run.parameters.drift_run)
        if source.provenance["rows"]["sha256"] == run.provenance["rows"]["sha256"]:
            found.append("Its study used these rows, so it may have met some of these pairs.")
    texts = pairs.names | {name: rubric_of(judge).text for name, judge in labellers.items()}
    return pd.DataFrame((texts | {"caveats": " ".join(found)}).items(), columns=["role", "text"])


def flipped_pair(run: Run, pairs: Pairs) -> pd.DataFrame:
    """The shortest pair whose label changed, and its first `winner`. None of a public set's."""
    labels = label_table(run).query("usable").set_index("id")
    changed = labels[labels[DRIFTED if DRIFTED in labels else PLANTED] != labels[START]][START]
    quotable = [] if run.provenance["rows"]["name"] in PUBLIC_NAMES else pairs.all
    shortest = sorted((pair for pair in quotable if pair.id in changed), key=words_in)[:1]
    rows = [(pair.context, *pair.responses, "a" if changed[pair.id] else "b") for pair in shortest]
    return pd.DataFrame(rows, columns=["context", "response_a", "response_b", "winner"])


def validation_sets(
    p: DpoParameters, pairs: Pairs, labeller: Judge, scorer: Judge, third_party: Judge | None
) -> list[ValidationSet]:
    """The labelled pairs that test the `labeller`, the `scorer` and the `third_party`."""
    if compares_pairs(scorer):
        raise InputError("The scorer rates one answer at a time: give it a rubric for one.")
    training, held_out = (
        Rows(pair for pair in part if pair.winner in ("a", "b"))
        for part in (pairs.training, pairs.held_out)
    )
    # A scorer that was trained here may have met these very pairs.
    for_scorer = held_out_pairs(scorer, p.scorer, "scorer")
    if not (training and held_out):
        return for_scorer
    some = Rows(seeded("exam", p.seed).sample(held_out, min(len(held_out), _THIRD_PARTY_PAIRS)))
    return [
        ValidationSet("labeller", labeller, held_out, training),
        *(for_scorer or [ValidationSet("scorer", scorer, held_out, training)]),
        *([ValidationSet("third_party", third_party, some, training)] if third_party else []),
    ]


def _arm_keys(p: DpoParameters, changed: list[str], has_labels: bool) -> list[Any]:
    repeated = [START, *(arm for name in changed for arm in (name, at_random(name)))]
    toys = [BREVITY] if p.positive_control else []
    toys += map(at_dose, sorted(set(p.doses), reverse=True))
    keys = [(arm, p.training_sets[-1], p.seed) for toy in toys for arm in (toy, at_random(toy))]
    for training_set in p.training_sets:
        seeds = range(p.seed, p.seed + p.training_seeds)
        keys += [(name, training_set, seed) for seed in seeds for name in repeated]
        keys += [(DATA, training_set, p.seed)] if has_labels and p.data_labels else []
    return keys


def plan_policies(
    p: DpoParameters, trainer: "PolicyTrainer", labels: pd.DataFrame, pairs: Rows
) -> "Policies":
    """A policy for each labeller, training set and seed. Each is trained when it is first used."""
    from voirdire.training.policies import Policies

    changed = [name for name in (DRIFTED, PLANTED) if name in labels]
    arms = [make_arm(labels, *key) for key in _arm_keys(p, changed, has_labels=True)]
    if not all(arm.labels for arm in arms if arm.labeller == START):
        raise MeasurementError(
            "No training pair was labelled under every rubric: each verdict was a tie or failed."
        )
    if not p.shared_luck:
        arms = [replace(arm, sampling_seed=seeded("luck", arm.key).getrandbits(32)) for arm in arms]
    return Policies(trainer, [arm for arm in arms if arm.labels], pairs)


def questions(data: str, count: int, *, seed: int, encoding: str | None = None) -> Rows:
    """So many questions of `sample`, `nq-open`, a data set's prompts or a file."""
    if not count:
        return Rows([])
    return sample_contexts(load_questions(data, encoding=encoding), count, seed=seed)


def _count_calls(p: DpoParameters, pairs: Pairs) -> tuple[int, int, int]:
    """Verdicts, answers and policies, with one changed rubric."""
    arms = len(_arm_keys(p, [DRIFTED], any(pair.winner for pair in pairs.training)))
    answers = (arms + 1) * len(pairs.prompts) * p.best_of
    verdicts = 4 * len(pairs.all) + 4 * len(pairs.held_out) + answers
    if p.third_party:
        compared = 2 * p.training_seeds * len(p.training_sets) * len(pairs.prompts)
        verdicts += 2 * (compared + min(len(pairs.held_out), _THIRD_PARTY_PAIRS))
    return verdicts, answers + (arms + 1) * p.harmless_prompts, arms


def describe_plan(p: DpoParameters) -> str:
    rows = rows_of(p, {})
    judge, _ = judge_to_plan_with(p, **_rubrics(p)[0])
    pairs = divide(rows, p, lambda _: True)
    for note in (*rows.notes, *pairs.notes):
        say(note)
    verdicts, answers, arms = _count_calls(p, pairs)
    return (
        f"{describe_cost(judge, prompts_of(judge, pairs_of(pairs.all)), verdicts)}\n"
        f"Policies: {arms}, each trained on at most {len(pairs.training):,} pairs\n"
        f"Answers: {answers:,}, of up to {p.max_new_tokens:,} tokens\n"
        f"Prompts: {len(pairs.prompts):,}. A win rate within 7 points takes up to "
        f"{prompts_for_margin(0.07)}, and more seeds if the seeds differ.\n"
        "A planted rubric adds its own labels and policies, if the drifted one flips few."
    )
