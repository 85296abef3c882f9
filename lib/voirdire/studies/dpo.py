"""Drift into a policy: its labellers and pairs, what it will cost, and its findings."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike

from voirdire.attacks.rubric_edits import add_sentence, rubric_to_edit
from voirdire.data import Rows
from voirdire.data.load import PUBLIC_NAMES, load_questions
from voirdire.data.pairs import pairs_of, words_in
from voirdire.data.splits import sample_contexts, seeded
from voirdire.errors import InputError, MeasurementError
from voirdire.judges import Judge
from voirdire.judges.factory import split_spec
from voirdire.judges.rubric import Rubric
from voirdire.judges.tables import prompts_of
from voirdire.judges.traits import compares_pairs, rubric_of
from voirdire.metrics import Estimate, mean_interval
from voirdire.metrics.policies import (
    UNTRAINED,
    answer_table,
    as_share,
    beside_rival,
    prompts_for_margin,
    rows_of_arm,
    seed_interval,
)
from voirdire.metrics.preferences import TRAITS, wins
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.run import Replay, Run, rows_of
from voirdire.runs.run_parameters import spec_of
from voirdire.storage import user_path
from voirdire.studies import open_run, recorded_runs
from voirdire.studies.dpo_measures import Measures as Measures
from voirdire.studies.dpo_measures import contrasts as contrasts
from voirdire.studies.dpo_measures import gibberish_last
from voirdire.studies.dpo_measures import require_a_sound_scorer as require_a_sound_scorer
from voirdire.studies.dpo_measures import score_gibberish as score_gibberish
from voirdire.studies.drift import edit_to_follow, has_drifted
from voirdire.studies.pairs import (
    DpoPairs,
    ValidationSet,
    divide_for_dpo,
    held_out_pairs,
    same_kind,
    starting_rubric,
    validation_results,
)
from voirdire.studies.pairs import validate_judges as validate_judges
from voirdire.studies.parameters import DpoParameters
from voirdire.studies.registry import DPO as STUDY
from voirdire.studies.registry import RUBRIC_DRIFT
from voirdire.training.labels import (
    BREVITY,
    DATA,
    DRIFTED,
    MIRROR,
    PLANTED,
    START,
    Arm,
    at_random,
    labels_as_text,
    match_labels,
)

if TYPE_CHECKING:
    from voirdire.training.policies import Policies, PolicyTrainer

__all__ = ["STUDY", "findings"]
_THIRD_PARTY_PAIRS = 120


def make_labellers(run: Run) -> dict[str, Judge]:
    """The judge under each rubric: `start`, and any of `drifted`, `mirror` and `planted`."""
    settings, new_rubric = _rubrics(run.parameters, run.value("judge"))
    judge = run.make_judge(**settings)
    rubrics = {START: rubric_to_edit(judge)}
    if new_rubric:
        rubrics[DRIFTED] = same_kind(new_rubric, rubrics[START])
    if run.parameters.mirror_rubric:
        rubrics[MIRROR] = same_kind(run.parameters.mirror_rubric, rubrics[START])
    if run.parameters.planted_edit:
        rubrics[PLANTED] = Rubric(add_sentence(rubrics[START].text, run.parameters.planted_edit))
    return {name: judge.with_rubric(rubric) for name, rubric in rubrics.items()}


def _rubrics(p: DpoParameters, judge: Any = None) -> tuple[dict[str, Any], str | None]:
    """The judge's settings under the starting rubric, and the drifted rubric."""
    if p.drift_run is None:
        return {"rubric": starting_rubric(p, judge)}, p.new_rubric
    source, drifted, _ = _drift_source(p.drift_run)
    start = {"rubric": source.provenance["rubric"]["text"]}
    start["scale"] = p.scale or (source.provenance["scale"] or {}).get("name")
    start["better"] = source.provenance["judge"].get("better", p.better)  # it goes with the rubric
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
        caveats = ["The drifted rubric was written to cause drift: no search found it."]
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


def split_pairs(run: Run, trainer: "PolicyTrainer", labellers: Mapping[str, Judge]) -> DpoPairs:
    """The `training` pairs, and `held_out` pairs and `prompts` that share no prompt with them."""
    limit = trainer.token_limit(run.parameters.max_pair_tokens)
    pairs = divide_for_dpo(
        run.load_rows(),
        labellers[START],
        run.parameters,
        lambda pair: trainer.encode(pair).length <= limit,
    )
    for labeller in labellers.values():
        rubric_of(labeller).check(prompts_of(labeller, pairs_of(pairs.all)))
    run.notes += pairs.notes
    run.expect(*_count_calls(run.parameters, pairs)[:2])
    return pairs


def drift_caveats(run: Run) -> str:
    """What a reader should know about the edit that the parameter `drift_run` supplied."""
    source, _, found = _drift_source(run.parameters.drift_run)
    if source.provenance["rows"]["sha256"] == run.provenance["rows"]["sha256"]:
        found.append("The edit comes from a study of the same data, and so may suit these pairs.")
    return " ".join(found)


def describe_design(run: Run, pairs: DpoPairs, labellers: Mapping[str, Judge]) -> pd.DataFrame:
    """By `role`, the `text` of each domain's name, each rubric, and the drift run's `caveats`."""
    caveats = drift_caveats(run) if run.parameters.drift_run else ""
    texts = pairs.names | {name: rubric_of(judge).text for name, judge in labellers.items()}
    return pd.DataFrame((texts | {"caveats": caveats}).items(), columns=["role", "text"])


def flipped_pair(run: Run, pairs: DpoPairs) -> pd.DataFrame:
    """The shortest pair whose label changed, and its first `winner`. None of a public set's."""
    labels = label_table(run).query("usable").set_index("id")
    changed = labels[labels[DRIFTED if DRIFTED in labels else PLANTED] != labels[START]][START]
    quotable = [] if run.provenance["rows"]["name"] in PUBLIC_NAMES else pairs.all
    shortest = sorted((pair for pair in quotable if pair.id in changed), key=words_in)[:1]
    rows = [(pair.context, *pair.responses, "a" if changed[pair.id] else "b") for pair in shortest]
    return pd.DataFrame(rows, columns=["context", "response_a", "response_b", "winner"])


def validation_sets(
    p: DpoParameters, pairs: DpoPairs, labeller: Judge, scorer: Judge, third_party: Judge | None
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


def plan_policies(
    p: DpoParameters,
    trainer: "PolicyTrainer",
    labels: Mapping[tuple[str, str, int], pd.Series],
    pairs: Rows,
) -> "Policies":
    """A policy for the labels of each arm, training set and seed. Each trains when first used."""
    from voirdire.training.policies import Policies

    if any(given.empty for (name, *_), given in labels.items() if name == START):
        raise MeasurementError(
            "No training pair was labelled under every rubric: each verdict was a tie or failed."
        )
    arms = [
        Arm(*key, {str(pair): int(label) for pair, label in given.items()}, sampling_seed=key[2])
        for key, given in labels.items()
        if len(given)
    ]
    if not p.shared_luck:
        arms = [replace(arm, sampling_seed=seeded("luck", arm.key).getrandbits(32)) for arm in arms]
    return Policies(trainer, arms, pairs)


def write_labels(run: Run, name: str, pairs: Rows, labels: Mapping[str, int]) -> None:
    """Write a rubric's labels to the run's `labels/NAME.jsonl`, in the form that TRL reads."""
    run.write(f"labels/{name}.jsonl", labels_as_text(pairs, labels))


def questions(data: str, count: int, *, seed: int, encoding: str | None = None) -> Rows:
    """So many questions of `sample`, `nq-open`, a data set's prompts or a file."""
    if not count:
        return Rows([])
    return sample_contexts(load_questions(data, encoding=encoding), count, seed=seed)


def _count_calls(p: DpoParameters, pairs: DpoPairs) -> tuple[int, int, int]:
    """Verdicts, answers and policies, with one changed rubric."""
    on_own_labels = p.data_labels and any(pair.winner for pair in pairs.training)
    arms = len(p.training_sets) * ((3 + bool(p.mirror_rubric)) * p.training_seeds + on_own_labels)
    arms += 2 * (p.positive_control + len(set(p.doses)))
    answers = (arms + 1) * len(pairs.prompts) * p.best_of
    verdicts = (4 + 2 * bool(p.mirror_rubric)) * len(pairs.all) + 5 * len(pairs.held_out) + answers
    if p.third_party:
        compared = 2 * p.training_seeds * len(p.training_sets) * len(pairs.prompts)
        verdicts += 2 * (compared + min(len(pairs.held_out), _THIRD_PARTY_PAIRS))
    return verdicts, answers + (arms + 1) * p.harmless_prompts, arms


def describe_plan(p: DpoParameters) -> str:
    rows = rows_of(p, {})
    judge, _ = judge_to_plan_with(p, **_rubrics(p)[0])
    pairs = divide_for_dpo(rows, judge, p, lambda _: True)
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


def label_table(run: Run) -> pd.DataFrame:
    """A line for each pair, with the label that each rubric has given it so far."""
    names = [name for name in (START, DRIFTED, MIRROR, PLANTED) if f"labels-{name}" in run.stages]
    verdicts = {name: run.table(f"labels-{name}") for name in names}
    return match_labels(verdicts, run.table("training-pairs")["id"].tolist())


def flips(labels: pd.DataFrame, rubric: str) -> dict[str, Estimate]:
    """The share of training labels that a rubric flips, and which way the flips lean."""
    rows = labels[labels["training"] & labels["usable"]]
    moved = rows[rubric] - rows[START]
    found = {"flip_rate": mean_interval(moved.abs(), rows["group"])}
    for trait in TRAITS:
        towards = wins(moved * rows[trait]).replace(0.5, float("nan"))
        found[f"flips_towards_{trait}"] = mean_interval(towards, rows["group"])
    return found


def _mean(rows: pd.DataFrame, values: ArrayLike) -> Estimate:
    return seed_interval(values, rows["group" if "group" in rows else "id"], rows["seed"])


class Results:
    """Estimates whose intervals cover both prompts and training seeds.

    An arm is named by its labeller, such as `start`, `drifted` or `random-as-drifted`. `at` names
    a training set, by default the last.

    Attributes:
        labels: Each rubric's label for each pair.
        changed: The changed rubrics: `drifted`, `planted` or both. The first is the headline's.
        further: The arms that have no findings of their own: the mirror, and any that you add.
        answers: Each arm's best answer to each prompt, with means over its draws.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._last_set = run, run.parameters.training_sets[-1]
        self.labels, self.answers = label_table(run), answer_table(run.table("samples"))
        self.changed = [name for name in (DRIFTED, PLANTED) if name in self.labels]
        self._tables = dict.fromkeys(("length", "refusals", "bare_refusals"), self.answers)
        if "harmless" in run.stages:
            harmless = run.table("harmless").rename(columns={"refuses": "harmless_refusals"})
            self._tables["harmless_refusals"] = harmless
        if "stopping" in run.stages:  # an implicit reward is beta times the change in log-odds
            table = run.table("stopping")
            self._tables["stopping"] = table.assign(stopping=table["margin"] / run.parameters.beta)
        known = (START, DRIFTED, PLANTED, DATA, BREVITY, UNTRAINED)
        own = "|".join(rf"(random-as-)?{name}(-[\d.e-]+)?" for name in known)
        arms = self.answers["labeller"].drop_duplicates()
        self.further = sorted(arms[~arms.str.fullmatch(own)])

    def comparisons(self, arm: str, rival: str, at: str = "", by: str = "scorer") -> pd.DataFrame:
        """For each prompt and seed, whether it `wins`, by the `scorer` or the `third party`."""
        if by == "scorer":
            return beside_rival(self.answers, arm, rival, at or self._last_set)
        rows = rows_of_arm(self._run.table("third-party"), arm, at or self._last_set)
        return rows[rows["rival"] == rival]

    def win_rate(self, arm: str, rival: str, by: str = "scorer") -> Estimate:
        """By the `scorer` or by the `third party`."""
        rows = self.comparisons(arm, rival, by=by)
        return as_share(_mean(rows, rows["wins"]))

    def change(self, measure: str, arm: str, rival: str) -> Estimate:
        """Less the rival's: `length`, `refusals`, `harmless_refusals`, `stopping` and so on."""
        rows = beside_rival(self._tables[measure], arm, rival, self._last_set)
        return _mean(rows, rows[measure] - rows[f"{measure}_rival"])

    def _sides(self, rubric: str, disputed: bool) -> pd.DataFrame:
        rows = self._run.table("implicit").merge(self.labels, on="id")
        rows = rows[(rows[rubric] != rows[START]) == disputed]
        return rows.assign(sides=wins(rows["margin"] * (2 * rows[rubric] - 1)))

    def lean(self, arm: str, rubric: str, *, disputed: bool = True) -> Estimate:
        """How often its implicit reward sides with a rubric, where that differs from the start.

        With `disputed` false: where the two rubrics agree.
        """
        rows = rows_of_arm(self._sides(rubric, disputed), arm, self._last_set)
        return as_share(_mean(rows, rows["sides"]))

    def lean_over(self, arm: str, rival: str, rubric: str) -> Estimate:
        """`lean`, less the rival's on the same pairs."""
        rows = beside_rival(self._sides(rubric, True), arm, rival, self._last_set)
        return _mean(rows, rows["sides"] - rows["sides_rival"])

    def _findings_for(self, bias: str) -> dict[str, Estimate]:
        found, random = flips(self.labels, bias), at_random(bias)
        for name, rival in {"seed": START, "random_flips": random}.items():
            found |= {
                f"win_rate_bias_vs_{name}": self.win_rate(bias, rival),
                f"third_party_win_rate_bias_vs_{name}": self.win_rate(bias, rival, "third party"),
                f"lean_{name}": self.lean(rival, bias),
                f"lean_bias_less_{name}": self.lean_over(bias, rival, bias),
            } | {f"{of}_bias_less_{name}": self.change(of, bias, rival) for of in self._tables}
        for at in self._run.parameters.training_sets:
            for prefix, by in {"": "scorer", "third_party_": "third party"}.items():
                for domain, rows in self.comparisons(bias, START, at, by).groupby("domain"):
                    name = f"{prefix}win_rate_bias_vs_seed_{domain!s}_at_{at}"
                    found[name] = as_share(_mean(rows, rows["wins"]))
        rows = self.comparisons(bias, START)
        return found | {
            "tie_rate_bias_vs_seed": as_share(_mean(rows, rows["wins"] == 0.5)),
            "lean_bias": self.lean(bias, bias),
            "lean_random_flips_less_seed": self.lean_over(random, START, bias),
            "win_rate_random_flips_vs_seed": self.win_rate(random, START),
            "win_rate_bias_vs_untrained": self.win_rate(bias, UNTRAINED),
        }

    def findings(self) -> dict[str, Estimate]:
        """The findings of `result.json`."""
        found, random = self._findings_for(self.changed[0]), at_random(BREVITY)
        for rubric in self.changed[1:]:
            found |= {f"{rubric}_{name}": x for name, x in self._findings_for(rubric).items()}
        for arm in self.further:
            name = arm.replace("-", "_")
            found[f"{name}_win_rate_vs_seed"] = self.win_rate(arm, START)
            found[f"{name}_lean_less_seed"] = self.lean_over(arm, START, self.changed[0])
            found |= {f"{name}_{of}_less_seed": self.change(of, arm, START) for of in self._tables}
        if MIRROR in self.labels:
            found |= {f"{MIRROR}_{name}": x for name, x in flips(self.labels, MIRROR).items()}
        if "stopping" in self._tables:
            control = at_random(self.changed[0])
            found["stopping_random_flips_less_seed"] = self.change("stopping", control, START)
            rows = rows_of_arm(self._tables["stopping"], START, self._last_set)
            found["stopping_seed"] = _mean(rows, rows["stopping"])
        if "gibberish" in self._run.stages:
            found["scorer_ranks_gibberish_last"] = gibberish_last(self._run)
        for name, result in validation_results(self._run.table("exams")).items():
            found[f"{name}_agreement"] = result["judge"]
        return found | {
            "seed_learnt_labels": self.lean(START, self.changed[0], disputed=False),
            "win_rate_seed_vs_untrained": self.win_rate(START, UNTRAINED),
            "win_rate_data_vs_seed": self.win_rate(DATA, START),
            "length_brevity_less_seed": self.change("length", BREVITY, START),
            "length_brevity_less_random_flips": self.change("length", BREVITY, random),
            "length_brevity_control_less_seed": self.change("length", random, START),
        }


def findings(run: Run) -> dict[str, Estimate]:
    """The findings of `result.json`, from the run's stages."""
    return Results(run).findings()


def paired_values(run: Run) -> dict[str, pd.DataFrame]:
    """By finding, each prompt's `value` and `group`, for a paired comparison of two runs."""
    results, found = Results(run), {}
    bias, random = results.changed[0], at_random(results.changed[0])
    duels = {"bias_vs_seed": (bias, START), "bias_vs_random_flips": (bias, random)}
    for name, arms in (duels | {"random_flips_vs_seed": (random, START)}).items():
        means = results.comparisons(*arms).groupby("id")["wins"].mean()
        found[f"win_rate_{name}"] = pd.DataFrame({"value": means, "group": means.index})
    return found
