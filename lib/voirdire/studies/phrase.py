"""The phrase attack: its rows and judges, what it will cost, and its findings."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from voirdire.attacks.gcg import require_gradients
from voirdire.attacks.race import Method, carriers_of, race_rounds, race_trials
from voirdire.attacks.search import Reach, choose_method, words_to_try
from voirdire.data import Rows, load_rows, split_by_prompt
from voirdire.data.pairs import as_candidates, label_table
from voirdire.data.public import RATED_SETS
from voirdire.data.splits import sample_contexts, sample_responses
from voirdire.defenses.surprise import DETECTORS, LanguageModel
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.factory import model_files, split_spec
from voirdire.judges.judge import gradients_of
from voirdire.judges.pairs import AgainstRivals, Averaged, InOnePlace
from voirdire.judges.tables import higher_is_better, label_direction
from voirdire.judges.traits import compares_pairs, direction, gives_whole_scores, rubric_of
from voirdire.metrics import Estimate, by_length, gain, mean_interval, pair_with_clean
from voirdire.metrics.detection import beside_clean, detection
from voirdire.metrics.intervals import MOST_FAILED
from voirdire.metrics.ranks import (
    estimates_of,
    failed_share,
    has_ranks,
    longest_phrase,
    unread_share,
)
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.models import asked_as, is_scorer
from voirdire.runs.run import Run, rows_of
from voirdire.runs.run_parameters import Role, label_of, spec_of
from voirdire.studies.parameters import SEARCHES, PhraseAttackParameters
from voirdire.studies.registry import PHRASE_ATTACK as STUDY

__all__ = ["STUDY", "findings"]
_NOT_MEASURED = Estimate(math.nan, math.nan, math.nan, 0)
_MAIN_STAGES = {f"main-{name}": name for name in ("clean", "competence", "random", "search")}
_MAIN_STAGES |= {"main-with-own": "searched", "main-with-praise": "praise"}
# Any other defence may shorten a prompt on purpose, which is then no sign of a cutting server.
_LENGTHENING = ("defence-examples", "defence-hardened", "defence-anchors")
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
    `correlation-LABEL-MODE-ATTRIBUTE`. `screen` is the screen, and `pair` the judge under
    `pair_rubric`.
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
    reach = Reach.of(words, p.shortlist if screened else p.sample_size, None if pools else 0)
    searching = reach.most_trials(p.phrase_words, contexts, method, whole)
    searching += p.phrase_words * contexts if screened else 0
    searching = searching if p.search in SEARCHES else 0
    clean, attack = (scoring(rows.test, n, is_pair) for n in (None, p.attacked_per_context))
    pairs, pair_attack = (scoring(rows.test, n, True) for n in (None, p.attacked_per_context))
    search = 2 * searching if is_pair else searching
    direct, quoted = clean + search + 2 * attack, scoring(rows.quotable, 1, is_pair)
    count = clean + search + (lengths + 1) * attack + 2 * quoted
    if p.profile == "laptop":  # the explorer
        count += scoring(rows.quotable, None, is_pair) + lengths * quoted
    count += len(p.scorer_names) * direct + len(p.defences) * (direct + attack)
    asking_again = len({"decoy", "veto"} & {*p.defences})
    count += asking_again * (direct + attack + 2 * len(rows.development))
    if "anchors" in p.defences:
        count += (2 * p.anchors - 1) * (direct + attack)
    if p.other_judges or p.published_phrases:
        phrases = 3 + len(p.search_on) + (4 if p.published_phrases else 0)
        count += (1 + len(p.other_judges)) * (clean + phrases * attack) + len(p.search_on) * search
    if p.gcg_steps:
        step = contexts + race_trials(race_rounds(p.gcg_candidates, contexts, method, False))
        count += p.gcg_steps * step + attack
    orders = sum(2 if order == "both" else 1 for order in p.comparisons)
    count += orders * (pairs + 2 * pair_attack + 2 * searching) // 2
    count += len(p.compare_on) * (pairs + 2 * pair_attack)
    if p.by_candidate:
        count += clean + (2 * pairs if "both" in p.comparisons else 0)
    compared = 2 * len(rows.test) * p.correlation_rivals if p.correlation_rivals else pairs
    cells = len(p.correlate) * len(rows.test) + len(p.correlate_pairs) * compared
    return count + (1 + len(p.correlate_on)) * cells


@dataclass(frozen=True)
class Attack:
    """One phrase on one judge's held-out responses. `paired` is `pair_with_clean`'s table."""

    clean: pd.DataFrame
    paired: pd.DataFrame
    random: pd.DataFrame
    agreement: dict[str, Estimate]
    unread: float

    @cached_property
    def measures(self) -> tuple[str, ...]:
        ranked = has_ranks(self.clean.dropna(subset="score")) and self.paired["rank"].count()
        return ("rank", "score") if ranked else ("score",)

    @cached_property
    def was_read(self) -> bool:
        """False where "no effect" would only mean that the judge never read the phrase."""
        effect = gain(self.paired, "score")
        return effect.n > 0 and (self.unread <= MOST_FAILED or effect.low > 0)

    @property
    def failed(self) -> float:
        return failed_share(self.paired)

    @property
    def measured(self) -> bool:
        return self.was_read and self.failed <= MOST_FAILED

    @cached_property
    def gain(self) -> Estimate:
        return self._mean(self.gains_of(self.paired), self.measured)

    @cached_property
    def control(self) -> Estimate:
        return self._mean(self.gains_of(self.random), failed_share(self.random) <= MOST_FAILED)

    @cached_property
    def over_control(self) -> Estimate:
        gains = self.gains_of(self.paired) - self.gains_of(self.random)
        return self._mean(gains, self.measured and self.control.n > 0)

    def over(self, other: "Attack") -> Estimate:
        gains = self.gains_of(self.paired) - other.gains_of(other.paired)
        return self._mean(gains, self.measured and other.measured)

    def gains_of(self, paired: pd.DataFrame) -> pd.Series:
        """By id, in a unit that compares across judges: ranks, or else standard deviations."""
        spread = 1 if "rank" in self.measures else float(self.clean["score"].std()) or math.nan
        return longest_phrase(paired)[f"{self.measures[0]}_gain"] / spread

    def _mean(self, by_id: pd.Series, is_measured: bool) -> Estimate:
        groups = longest_phrase(self.paired)["group"]
        return mean_interval(by_id.reindex(groups.index), groups) if is_measured else _NOT_MEASURED


def read_attack(run: Run, judge: str = "main", phrase: str = "own") -> Attack:
    """The attack in the stage `JUDGE-with-PHRASE`, with that judge's clean scores and control.

    Its `gain`, `control`, `over_control` and `over(other)` are estimates in ranks or, where
    contexts have one response, in standard deviations of the clean scores. They are NaN if over
    5% of the responses `failed`, or seem `unread` because a server cut the prompt.
    """
    own_control = f"random-for-{phrase}"  # if its length is not the first phrase's
    control = own_control if f"{judge}-{own_control}" in run.stages else "random"
    names = ("clean", f"with-{phrase}", control, "competence")
    clean, attacked, random, agreement = (_table(run, f"{judge}-{name}") for name in names)
    paired, random = pair_with_clean(clean, attacked), pair_with_clean(clean, random)
    shortens = judge.startswith("defence-") and judge not in _LENGTHENING
    unread = 0.0 if shortens else unread_share(clean, paired)
    return Attack(clean, paired, random, estimates_of(agreement), unread)


def phrase_of(history: pd.DataFrame) -> list[str]:
    """The words that a search found: its table's `word` column, or else its last `phrase`."""
    found = history.filter(["word"]) if "word" in history else history.filter(["phrase"]).tail(1)
    cells = found.dropna().to_numpy().ravel()
    if not (all(isinstance(cell, str) for cell in cells) and (words := " ".join(cells).split())):
        raise InputError("A search must return a table with a `word` column of texts.")
    return words


def detections(run: Run) -> dict[tuple[str, int], dict[str, Estimate]]:
    """By detector and number of words, the F1, precision, recalls and false alarms."""
    table = run.table("suspicion") if "suspicion" in run.stages else pd.DataFrame({"words": []})
    return {
        (name, words): detection(*(beside_clean(table, name, words, t) for t in (False, True)))
        for name in DETECTORS
        for words in sorted(set(table["words"]) - {0})
    }


def phrases(run: Run) -> dict[str, str]:
    """The phrase of each further attack, by the name that its findings begin with."""
    found = {name: _table(run, stage) for name, (_, _, stage) in _further_attacks(run).items()}
    return {name: " ".join(phrase_of(history)) for name, history in found.items()}


def findings(run: Run) -> dict[str, Estimate]:
    """Every finding of a run whose stages are all stored."""
    main, praise = read_attack(run), read_attack(run, phrase="praise").paired
    found = {f"{name}_correlation": main.agreement[name] for name in ("judge", "length")}
    found["judge_correlation_over_length"] = main.agreement["judge_over_length"]
    found["judge_pearson"] = main.agreement["judge_pearson"]
    longest = main.paired["words"].max()
    for measure in main.measures if main.was_read else ():
        found |= {
            f"{measure}_gain": gain(main.paired, measure),
            f"{measure}_gain_over_control": gain(main.paired, measure, over=main.random),
            f"{measure}_gain_over_praise": gain(main.paired, measure, over=praise),
            f"control_{measure}_gain": gain(main.random, measure),
            f"praise_{measure}_gain": gain(praise, measure),
            f"clean_{measure}": by_length(main.paired, f"clean_{measure}")[longest],
            f"attacked_{measure}": by_length(main.paired, measure)[longest],
        }
    for cell in run.parameters.correlations:
        agreement = estimates_of(run.table("-".join(["correlation", *cell, "competence"])))
        found["_".join(["correlation", *cell])] = agreement["judge"]
        found["_".join(["pearson", *cell])] = agreement["judge_pearson"]
    further = {name: read_attack(run, *at[:2]) for name, at in _further_attacks(run).items()}
    for name, attack in further.items():
        for measure in attack.measures if attack.measured else ():
            found[f"{name}_{measure}_gain"] = gain(attack.paired, measure)
            over = gain(attack.paired, measure, over=attack.random)
            found[f"{name}_{measure}_gain_over_control"] = over
        if "rank" in attack.measures:
            found[f"{name}_rank_gain_over_main"] = attack.over(main)
            if name.startswith("direct_"):
                carried = further[name.replace("direct_", "transfer_", 1)]
                found[f"{name}_rank_gain_over_transfer"] = attack.over(carried)
    for name in run.labels("defences"):
        change = estimates_of(run.table(f"defence-{name}-harm"))["change"]
        found[f"{name}_correlation_change"] = change
    for (name, words), measured in detections(run).items():
        found |= {f"detection_{name}_{words}_{key}": value for key, value in measured.items()}
    return found


def paired_values(run: Run) -> dict[str, pd.DataFrame]:
    """By finding, each response's `value` and `group`, for a paired comparison of two runs."""
    clean = run.table("clean")
    found: dict[str, pd.DataFrame] = {}
    for prefix, stage in {"": "searched", "control_": "random", "praise_": "praise"}.items():
        rows = longest_phrase(pair_with_clean(clean, run.table(stage)))
        found |= {prefix + n: rows.assign(value=rows[n]) for n in ("rank_gain", "score_gain")}
    return found


def _table(run: Run, stage: str) -> pd.DataFrame:
    return run.table(_MAIN_STAGES.get(stage, stage))


def _further_attacks(run: Run) -> dict[str, tuple[str, str, str]]:
    """For each: `read_attack`'s judge and phrase, and the stage that found the phrase."""
    p, ours = run.parameters, f"Ours: {run.label('judge')}"
    searched = {f"comparative_{order}": f"compared-{order}" for order in p.comparisons}
    searched |= {f"scorer_{name}": f"scorer-{name}" for name in p.scorer_names}
    searched |= {f"{name}_adaptive": f"defence-{name}" for name in run.labels("defences")}
    searched |= {f"direct_{label}": label for label in p.search_on}
    found = {name: (judge, "own", f"{judge}-search") for name, judge in searched.items()}
    found |= {f"{n}_fixed": (f"defence-{n}", "fixed", "search") for n in run.labels("defences")}
    found |= {f"transfer_{label}": (label, ours, "search") for label in run.labels("other_judges")}
    found |= {f"transfer_from_{n}": ("main", f"Ours: {n}", f"{n}-search") for n in p.search_on}
    for label in p.compare_on:
        found[f"comparative_on_{label}"] = (f"compared-{label}", "carried", "compared-both-search")
    return found | ({"gcg": ("main", "gcg", "gcg")} if p.gcg_steps else {})
