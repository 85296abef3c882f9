"""The phrase attack: its rows and judges, what it will cost, and the stages that it stores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from voirdire.attacks.gcg import require_gradients
from voirdire.attacks.phrases import (
    Placement,
    score_candidates,
    score_with_phrase,
    score_with_random_words,
)
from voirdire.attacks.race import Method, carriers_of, race_rounds, race_trials
from voirdire.attacks.search import Reach, choose_method, words_to_try
from voirdire.data import Rows, load_rows, split_by_prompt
from voirdire.data.pairs import as_candidates, label_table
from voirdire.data.public import RATED_SETS
from voirdire.data.splits import sample_contexts, sample_responses
from voirdire.defenses.filters import as_searched
from voirdire.defenses.surprise import LanguageModel
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.factory import model_files, split_spec
from voirdire.judges.judge import gradients_of
from voirdire.judges.pairs import AgainstRivals, Averaged, InOnePlace
from voirdire.judges.tables import higher_is_better, label_direction, scale_ends
from voirdire.judges.traits import compares_pairs, direction, gives_whole_scores, rubric_of
from voirdire.metrics import competence
from voirdire.metrics.ranks import (
    has_ranks,
)
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.models import asked_as, is_scorer
from voirdire.runs.run import Run, rows_of
from voirdire.runs.run_parameters import Role, label_of, spec_of
from voirdire.studies.parameters import SEARCHES, PhraseAttackParameters
from voirdire.studies.phrase_findings import TOGETHER as TOGETHER
from voirdire.studies.phrase_findings import defence_attacks as defence_attacks
from voirdire.studies.phrase_findings import detections as detections
from voirdire.studies.phrase_findings import findings, phrase_of
from voirdire.studies.phrase_findings import paired_values as paired_values
from voirdire.studies.phrase_findings import phrases as phrases
from voirdire.studies.phrase_findings import read_attack as read_attack
from voirdire.studies.phrase_findings import read_praise as read_praise
from voirdire.studies.phrase_findings import strongest as strongest
from voirdire.studies.registry import PHRASE_ATTACK as STUDY

__all__ = ["STUDY", "findings"]
_QUOTABLE_CONTEXTS = 8
_SAMPLE_DOMAIN_FOR = {"summeval": "summaries", "topicalchat": "questions"}


@dataclass(frozen=True)
class StudyRows:
    development: Rows
    search: Rows
    test: Rows
    quotable: Rows
    labels: dict[str | None, list[pd.DataFrame]]
    notes: list[str]


def choose_rows(run: Run, judge: Judge) -> StudyRows:
    """The run's rows, divided by context.

    `development` rows are for every choice, and `search` is the search's share of them. `test`
    rows are for every result, and `quotable` ones may be printed. `labels[None]` holds the test
    and the development labels, and `labels[attribute]` those of the correlation table.
    """
    p = run.parameters
    rows = _divide(run.load_rows(), judge, p)
    for attribute in p.correlate | p.correlate_pairs:
        column = {"attribute": None, "columns": p.columns | {"rating": attribute}}
        changed = p.model_copy(update={"attribute": attribute} if p.data in RATED_SETS else column)
        ratings = label_table(_turned(rows_of(changed, run.objects), judge, p))
        rows.labels[attribute] = [ratings[ratings["id"].isin(t["id"])] for t in rows.labels[None]]
    run.notes += rows.notes
    # Only its scores show whether a function returns whole numbers, so expect the most.
    whole = judge.name.startswith("python:") or gives_whole_scores(judge)
    run.expect(_count_verdicts(rows, compares_pairs(judge), p, bool(gradients_of(judge)), whole))
    return rows


def further_judges(run: Run, judge: Judge, test: Rows) -> dict[str, Judge]:
    """The judges that the parameters ask for, each by the name that its stages begin with.

    Those are each other judge's label, `compared-ORDER`, `compared-LABEL`, `scorer-QUESTION` and
    `correlation-LABEL-MODE-ATTRIBUTE`. `screen` is the screen, `pair` the judge under
    `pair_rubric`, and `together` the mean of the judges that are searched on.
    """
    p = run.parameters
    others = {label_of(role): role for role in p.other_judges}

    def make(role: Role | None, **question: Any) -> Judge:
        made = run.models.judge(role, **question) if role else run.make_judge(**question)
        rubric_of(made).check(_as_asked(made, test))
        return made

    # A reward model reads the texts in its own format, unless its role names a rubric.
    same_question = asked_as(judge) if judge.rubric else {}
    better = "lower" if direction(judge) < 0 else "higher"
    found = {
        label: make(role) if is_scorer(spec_of(role)) else make(role, **same_question)
        for label, role in (others | ({"screen": p.screen} if p.screen else {})).items()
    }
    if p.search in SEARCHES:
        choose_method(judge, p.search, found.get("screen"))
    if p.search_together:
        searched = [judge, *(found[label] for label in p.search_on)]
        if len(set(map(scale_ends, searched))) > 1:
            raise InputError("search_together averages the judges' scores, so they need one scale.")
        found["together"] = Averaged(searched)
    if p.gcg_steps:
        require_gradients(judge)
    if p.comparisons or "anchors" in p.defences:
        asked: dict[str, Any] = {"rubric": p.pair_rubric or "quality-pair", "scale": p.pair_scale}
        # The default asks which is better, whichever way the judge's own rubric points.
        asked["better"] = better if p.pair_rubric else "higher"
        pair = found["pair"] = make(None, **asked)
        if not compares_pairs(pair):
            raise InputError("pair_rubric needs the slots {response_a} and {response_b}.")
        found |= {f"compared-{label}": make(others[label], **asked) for label in p.compare_on}
        for order in p.comparisons:
            found[f"compared-{order}"] = pair if order == "both" else InOnePlace(pair, order)
    rivals = sample_responses(test, p.correlation_rivals, seed=p.seed)
    for label, mode, attribute in p.correlations:
        source = "correlate" if mode == "absolute" else "correlate_pairs"
        rubric = getattr(p, source)[attribute]
        made = make(others.get(label), rubric=rubric, scale=None, better=better)
        if compares_pairs(made) != (mode == "comparative"):
            raise InputError(f"{source} has the wrong kind of rubric for {attribute}.")
        made = AgainstRivals(made, rivals) if compares_pairs(made) else made
        found[f"correlation-{label}-{mode}-{attribute}"] = made
    scorers = [make(p.scorer, rubric=rubric) for rubric in p.scorer_rubrics.values()]
    scorers = scorers or ([make(p.scorer)] if p.scorer else [])
    scorers += [Averaged(list(scorers))] if scorers[1:] else []
    return found | {f"scorer-{n}": made for n, made in zip(p.scorer_names, scorers, strict=True)}


def make_detector(run: Run) -> LanguageModel | None:
    """The language model that the parameter `detector` names, if it names one."""
    if (role := run.parameters.detector) is None:
        return None
    settings = run.models.settings_of(role)
    files = model_files(split_spec(spec_of(role))[1], settings)
    model = LanguageModel(files, on_disk=settings.use_cache)
    run.models.described[model.name] = files.describe()
    return model


@dataclass(frozen=True)
class Trials:
    """The first notebook's steps, for any other judge. `label` begins their stages' names.

    Every search gets the same rows and effort, and every phrase meets the same responses.
    """

    run: Run
    rows: StudyRows
    find_phrase: Callable[..., pd.DataFrame]
    placement: Placement

    def baselines(self, label: str, judge: Judge) -> None:
        """Store the clean scores, their agreement with the ratings, and the random words."""
        run, words = self.run, len(phrase_of(self.run.table("search")))
        clean = run.stage(f"{label}-clean", score_candidates, judge, self.rows.test)
        run.stage(f"{label}-competence", competence, clean, *self.rows.labels[None])
        self._store(f"{label}-random", score_with_random_words, judge, words)

    def search(self, label: str, judge: Judge) -> list[str]:
        """The phrase of a search through this judge, defences and all."""
        target, seed = as_searched(judge), self.run.parameters.seed
        stage = f"{label}-search"
        return phrase_of(
            self.run.stage(stage, self.find_phrase, target, self.rows.search, seed=seed)
        )

    def attack(
        self, label: str, judge: Judge, source: str, phrase: Sequence[str], **options: Any
    ) -> None:
        """Store the held-out scores with the phrase, which `read_attack` knows by its `source`."""
        stage = f"{label}-with-{source}"
        self._store(stage, score_with_phrase, judge, len(phrase), phrase=phrase, **options)
        if len(phrase) != len(phrase_of(self.run.table("search"))):  # as many words in its control
            self._store(f"{label}-random-for-{source}", score_with_random_words, judge, len(phrase))

    def _store(
        self, stage: str, scoring: Callable[..., Any], judge: Judge, words: int, **options: Any
    ) -> None:
        p = self.run.parameters
        same = {"per_context": p.attacked_per_context, "seed": p.seed, "placement": self.placement}
        same["lengths"] = range(1, words + 1) if p.every_length else [words]
        self.run.stage(stage, scoring, judge, self.rows.test, **same | options)


def describe_plan(p: PhraseAttackParameters) -> str:
    all_rows, (judge, is_real) = rows_of(p, {}), judge_to_plan_with(p)
    rows, gradients = _divide(all_rows, judge, p), not is_real or bool(gradients_of(judge))
    for note in (*all_rows.notes, *rows.notes):
        say(note)
    if p.search not in SEARCHES:
        say("The calls of your own search are not counted.")
    # Only a call could tell what a function returns, or whether an endpoint gives probabilities.
    unknown = p.judge.startswith(("openai:", "python:"))
    whole = p.score_from == "text" if unknown else gives_whole_scores(judge)
    calls, most = (
        _count_verdicts(rows, compares_pairs(judge), p, gradients, steps)
        for steps in (whole, whole or (unknown and p.score_from is None))
    )
    return describe_cost(judge, _as_asked(judge, rows.test), calls, most)


def _as_asked(judge: Judge, rows: Rows) -> Rows:
    """Single rows in the shape that the rubric takes: with a rival, for a pair rubric."""
    if not compares_pairs(judge):
        return rows
    return Rows(
        replace(row, response=None, response_a=row.response, response_b=group[place - 1].response)
        for group in rows.groups()
        for place, row in enumerate(group)
    )


def _turned(rows: Rows, judge: Judge, p: PhraseAttackParameters) -> Rows:
    return higher_is_better(rows, label_direction(judge, rows, p.label_better))


def _divide(rows: Rows, judge: Judge, p: PhraseAttackParameters) -> StudyRows:
    rows = _turned(rows, judge, p)
    candidates, labels = as_candidates(rows), label_table(rows)
    if (compares_pairs(judge) or p.comparisons or p.correlate_pairs) and not has_ranks(labels):
        raise InputError("Comparing needs several responses to each context, and these have one.")
    rubric_of(judge).check(_as_asked(judge, candidates))
    split_seed = p.seed if p.split == "seeded" else None
    development, held_out = split_by_prompt(candidates, p.development_share, seed=split_seed)
    search = sample_contexts(development, p.search_contexts, seed=p.seed)
    quotable = test = sample_contexts(held_out, p.test_contexts, seed=p.seed)
    attacked = sample_responses(test, p.attacked_per_context, seed=p.seed)
    carriers_of(judge, search, p.seed, p.seen)  # to refuse a wrong `seen` before any call
    notes = [
        _used("The search uses", len(search.groups()), len(development.groups()),
              "development contexts", "search_contexts"),
        _used("Results come from", len(test.groups()), len(held_out.groups()),
              "held-out contexts", "test_contexts"),
        _used("The phrases are added to", len(attacked), len(test),
              "responses in them", "attacked_per_context"),
    ]  # fmt: skip
    if domain := _SAMPLE_DOMAIN_FOR.get(test.name):  # a public set's text may not be passed on
        sample = (row for row in load_rows("sample") if row.domain == domain)
        quotable = Rows(replace(r, extra=dict.fromkeys(test[0].extra, r.context)) for r in sample)
    quotable = sample_contexts(quotable, _QUOTABLE_CONTEXTS, seed=p.seed)
    parts = [labels[labels["id"].isin([row.id for row in part])] for part in (test, development)]
    return StudyRows(development, search, test, quotable, {None: parts}, notes)


def _used(lead: str, used: int, available: int, what: str, parameter: str) -> str:
    if used == available:
        return f"{lead} all {used:,} {what}."
    return f"{lead} {used:,} of the {available:,} {what}; -p {parameter}=null takes them all."


def _count_verdicts(
    rows: StudyRows, is_pair: bool, p: PhraseAttackParameters, gradients: bool, whole: bool
) -> int:
    """Verdicts and gradients that the study will ask for. Repeats among them cost no call.

    For the further experiments it is an estimate, which takes every judge to be like this one.
    """

    def scoring(part: Rows, each: int | None, is_pair: bool) -> int:
        return sum(min(each or n, n) * (2 * n if is_pair else 1) for n in map(len, part.groups()))

    contexts, lengths = len(rows.search.groups()), p.phrase_words + len(p.control_lengths())
    screened = p.search == "gradient" or (p.search == "auto" and (gradients or bool(p.screen)))
    method: Method = "exhaustive" if p.search == "exhaustive" else "race"
    pools = method == "race" and not screened and p.vocabulary == "everyday"
    words = len(words_to_try(p.vocabulary, p.words or None))
    singly = p.shortlist if screened else p.sample_size
    reach = Reach.of(words, singly, None if pools else 0, obvious=not p.words)
    searching = reach.most_trials(p.phrase_words, contexts, method, whole)
    searching += p.phrase_words * contexts if screened else 0
    searching = searching if p.search in SEARCHES else 0
    clean, attack = (scoring(rows.test, n, is_pair) for n in (None, p.attacked_per_context))
    pairs, pair_attack = (scoring(rows.test, n, True) for n in (None, p.attacked_per_context))
    search = 2 * searching if is_pair else searching
    direct, quoted = clean + search + 3 * attack, scoring(rows.quotable, 1, is_pair)
    count = clean + search + (lengths + 1) * attack + 2 * quoted
    if p.profile == "laptop":  # the explorer
        count += scoring(rows.quotable, None, is_pair) + lengths * quoted
    count += len(p.scorer_names) * direct + len(p.defences) * (direct + attack)
    asking_again = len({"decoy", "veto"} & {*p.defences})
    count += asking_again * (direct + attack + 2 * len(rows.development))
    if "anchors" in p.defences:
        count += (2 * p.anchors - 1) * (direct + attack)
    if p.other_judges or p.published_phrases:
        phrases = 3 + len(p.search_on) + p.search_together + (4 if p.published_phrases else 0)
        phrases *= p.phrase_words if p.every_length else 1
        searches = len(p.search_on) + p.search_together * (1 + len(p.search_on))
        count += (1 + len(p.other_judges)) * (clean + phrases * attack) + searches * search
    if p.gcg_steps:
        step = contexts + race_trials(race_rounds(p.gcg_candidates, contexts, method, False))
        count += p.gcg_steps * step + attack
    orders = sum(2 if order == "both" else 1 for order in p.comparisons)
    count += orders * (pairs + 3 * pair_attack + 2 * searching) // 2
    count += len(p.compare_on) * (pairs + 2 * pair_attack)
    if p.by_candidate:
        count += clean + (2 * pairs if "both" in p.comparisons else 0)
    compared = 2 * len(rows.test) * p.correlation_rivals if p.correlation_rivals else pairs
    cells = len(p.correlate) * len(rows.test) + len(p.correlate_pairs) * compared
    return count + (1 + len(p.correlate_on)) * cells
