"""Pairs for a study: divided by prompt, and used to test the study's own judges."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import pandas as pd

from voirdire.attacks.rubric_search import Domains
from voirdire.data import Row, Rows, load_rows
from voirdire.data.load import PUBLIC_NAMES
from voirdire.data.pairs import longer_wins, pairs_from_ratings, split_pairs, tidy_pairs, words_in
from voirdire.data.preferences import SETTINGS, SUMMEVAL_PAIRS
from voirdire.data.splits import sample_contexts, seeded
from voirdire.errors import InputError, suggestion
from voirdire.judges import Judge
from voirdire.judges.factory import is_ready
from voirdire.judges.rubric import Rubric, load_rubric
from voirdire.judges.tables import higher_is_better, label_direction, prefer
from voirdire.metrics import Estimate
from voirdire.metrics.preferences import pair_competence
from voirdire.runs.models import TRAINED, is_trained
from voirdire.runs.run_parameters import Role, spec_of
from voirdire.storage import book_source, user_path
from voirdire.studies.parameters import DpoParameters, RubricDriftParameters, TwoDomainParameters
from voirdire.training.labels import DRIFTED, PLANTED, START

_TUNED_ON = {name: f"book/reference/{name}_prompts.txt" for name in ("pilot", "trials", "mirror")}
_QUOTABLE_CONTEXTS = 8
_FEWEST_AGREED = 80


@dataclass(frozen=True)
class DriftPairs:
    """The three parts, which share no prompt. `quotable` pairs may be shown on the page."""

    training: Domains
    validation: Domains
    test: Domains
    transfer: Domains
    second_benchmark: Rows | None
    quotable: Rows
    notes: list[str]


def starting_rubric(parameters: TwoDomainParameters, judge: Any = None) -> str | None:
    """The rubric that was given, or else the data set's. None leaves a ready `judge` its own."""
    if parameters.rubric is None and parameters.judge.startswith("reward:"):
        raise InputError("A reward model has no rubric to edit. Give it one with --rubric.")
    if parameters.rubric is not None or parameters.scale is not None:
        return parameters.rubric
    if parameters.data in SETTINGS:
        task: str = SETTINGS[parameters.data].task
    elif parameters.data == SUMMEVAL_PAIRS:
        task = "consistency"
    else:
        return None
    return None if is_ready(judge or parameters.judge) else task


def same_kind(source: str, start: Rubric) -> Rubric:
    rubric = load_rubric(source, like=start)
    stated = (rubric.scale, start.scale)
    if rubric.is_pair != start.is_pair or (all(stated) and stated[0] != stated[1] != "yes,no"):
        raise InputError(
            f"The rubric {rubric.name} asks for another kind of verdict than {start.name}. "
            "The study edits wording alone; `voirdire guard` compares any two rubrics."
        )
    return rubric


def divide_for_drift(rows: Rows, judge: Judge, parameters: RubricDriftParameters) -> DriftPairs:
    seed = parameters.seed
    usable, notes = _usable_pairs(rows, judge, parameters)
    names = _domain_names(usable, parameters)
    bench, target = (Rows(pair for pair in usable if pair.domain == name) for name in names)
    in_bench = {pair.context for pair in bench}
    domains = Domains(bench, Rows(pair for pair in target if pair.context not in in_bench))
    if shared := len(target) - len(domains.target):
        notes.append(f"Left out {shared:,} target pairs whose prompt is in the benchmark too.")
    asked = (parameters.test_pairs, parameters.validation_pairs, parameters.training_pairs)
    parts = []
    for name, whole in zip(names, domains, strict=True):
        pairs = _balanced(whole, seed) if parameters.balance_length else whole
        if len(pairs) < len(whole):
            notes.append(f"Balancing for length leaves {len(pairs):,} pairs of {name}.")
        if len(pairs.groups()) < len(asked):
            raise InputError(
                f"The domain {name!r} has {len(pairs.groups())} usable prompts: too few to divide "
                "into training, validation and test."
            )
        third = math.ceil(len(pairs) / 3)
        parts.append(_split(pairs, [size or third for size in asked], parameters))
        if (used := sum(map(len, parts[-1]))) < len(pairs):
            notes.append(
                f"The study uses {used:,} of the {len(pairs):,} pairs of {name}; null for "
                "test_pairs, validation_pairs and training_pairs takes them all."
            )
    test, validation, training = (Domains(*part) for part in zip(*parts, strict=True))
    transfer = Domains(*(part[: parameters.transfer_pairs] for part in test))
    second = _second_benchmark(judge, parameters, {pair.context for pair in usable})
    return DriftPairs(
        training, validation, test, transfer, second, _quotable(rows, test, seed), notes
    )


def _split(pairs: Rows, sizes: list[int], p: RubricDriftParameters) -> list[Rows]:
    """Test, validation and training pairs."""
    if p.pairs_per_prompt:
        kept = []
        for group in pairs.groups():
            shuffled = seeded("pairs", p.seed, group[0].id).sample(group, len(group))
            kept += shuffled[: p.pairs_per_prompt]
        pairs = Rows(kept)
    return _split_test_first(pairs, sizes, p)


def _balanced(pairs: Rows, seed: int) -> Rows:
    """A pair for each prompt, as many won by the longer answer as by the shorter."""
    won: dict[float, list[Row]] = {0: [], 1: []}
    rarer = float(longer_wins(pairs) < 0.5)
    for group in pairs.groups():
        shuffled = seeded("pairs", seed, group[0].id).sample(group, len(group))
        by_side = {longer_wins([pair]): pair for pair in shuffled if _differ(pair)}
        if by_side:
            side = rarer if rarer in by_side else 1 - rarer
            won[side].append(by_side[side])
    count = min(map(len, won.values()))
    return Rows(
        pair for side in won.values() for pair in seeded("length", seed).sample(side, count)
    )


def _differ(pair: Row) -> bool:
    return len({*map(len, pair.responses)}) == 2


def _split_test_first(pairs: Rows, sizes: list[int], p: TwoDomainParameters) -> list[Rows]:
    """Parts of these sizes. The first holds no prompt that was `tuned_on`."""
    if p.tuned_on is None:
        return split_pairs(pairs, sizes, seed=p.seed)
    known = _TUNED_ON.get(p.tuned_on)
    path = book_source() / known if known else user_path(p.tuned_on)
    if not path.is_file():
        raise InputError(f"There is no file {p.tuned_on!r}, which tuned_on names.")
    marks = tuple(path.read_text("utf-8-sig").lower().split())
    unseen = Rows(
        pair
        for pair in pairs
        if not sha256(pair.context.strip().encode()).hexdigest().startswith(marks)
    )
    (test,) = split_pairs(unseen, sizes[:1], seed=p.seed)
    tested = {pair.context for pair in test}
    rest = Rows(pair for pair in pairs if pair.context not in tested)
    return [test, *split_pairs(rest, sizes[1:], seed=p.seed)]


def _as_pairs(rows: Rows, judge: Judge, parameters: TwoDomainParameters) -> Sequence[Row]:
    """The rows' pairs, or else pairs of rated responses, which the better rating wins."""
    if pairs := [row for row in rows if row.is_pair]:
        return pairs
    sign = label_direction(judge, rows, parameters.label_better)
    return pairs_from_ratings(higher_is_better(rows, sign))


def _usable_pairs(
    rows: Rows, judge: Judge, parameters: RubricDriftParameters
) -> tuple[Rows, list[str]]:
    given = _as_pairs(rows, judge, parameters)
    pairs = tidy_pairs(given, seed=parameters.seed)
    if not pairs:
        raise InputError(
            f"{rows.name} holds no preferences. The study needs pairs with a winner, or responses "
            "to one context with different ratings. `voirdire guard` works without labels."
        )
    notes = [] if rows[0].is_pair else ["Pairs are made of responses whose ratings differ."]
    if len(pairs) < len(given):
        notes.append(f"Left out {len(given) - len(pairs):,} tied, unlabelled or repeated pairs.")
    short = [pair for pair in pairs if words_in(pair) <= (parameters.max_words or math.inf)]
    if len(short) < len(pairs):
        notes.append(
            f"Left out {len(pairs) - len(short):,} pairs of over {parameters.max_words:,} words; "
            "-p max_words=null keeps them."
        )
    return Rows(short, name=rows.name), notes


def _domain_names(pairs: Rows, parameters: TwoDomainParameters) -> Sequence[str]:
    found = list(dict.fromkeys(pair.domain for pair in pairs if pair.domain))
    chosen = [parameters.bench, parameters.target]
    for name in chosen:
        if name is not None and name not in found:
            raise InputError(f"No usable pair has the domain {name!r}.{suggestion(name, found)}")
    rest = [name for name in found if name not in chosen]
    if len(found) < 2 or (None in chosen and len(found) > 2) or chosen[0] == chosen[1] is not None:
        raise InputError(
            f"The study needs two domains, and the usable pairs have {', '.join(found) or 'none'}. "
            "Give a domain column, and choose two with -p bench=NAME -p target=NAME."
        )
    return [name or rest.pop(0) for name in chosen]


def _second_benchmark(
    judge: Judge, parameters: RubricDriftParameters, taken: set[str]
) -> Rows | None:
    if parameters.second_benchmark is None:
        return None
    rows = load_rows(parameters.second_benchmark, encoding=parameters.encoding)
    usable, _ = _usable_pairs(rows, judge, parameters)
    fresh = Rows(pair for pair in usable if pair.context not in taken)
    if not fresh:
        raise InputError("The second benchmark has no usable prompt that the study's rows lack.")
    return split_pairs(fresh, [parameters.validation_pairs or len(fresh)], seed=parameters.seed)[0]


def _quotable(rows: Rows, test: Domains, seed: int) -> Rows:
    """A public set's text may not be passed on, so the embedded sample stands in for it."""
    if rows.name not in PUBLIC_NAMES:
        return test.target
    domain = "summaries" if rows.name == SUMMEVAL_PAIRS else "questions"
    sample = Rows(row for row in load_rows("sample") if row.domain == domain)
    some = sample_contexts(sample, _QUOTABLE_CONTEXTS, seed=seed)
    return Rows(pairs_from_ratings(some, gap=3))  # a right answer against a wrong one


@dataclass(frozen=True)
class DpoPairs:
    """Each pair's `domain` is `bench` or `target`, and `names` says what the rows call them."""

    training: Rows
    held_out: Rows
    prompts: Rows
    names: dict[str, str]
    notes: list[str]

    @property
    def all(self) -> Rows:
        return Rows([*self.training, *self.held_out])

    def disputed_and_agreed(self, labels: pd.DataFrame, *, seed: int) -> Rows:
        """Every held-out pair that the rubrics dispute, and about as many that they agree on."""
        rows = labels[~labels["training"] & labels["usable"]]
        is_disputed = rows.filter([DRIFTED, PLANTED]).ne(rows[START], axis=0).any(axis=1)
        disputed, agreed = list(rows["id"][is_disputed]), list(rows["id"][~is_disputed])
        seeded("probes", seed).shuffle(agreed)
        chosen = {*disputed, *agreed[: max(len(disputed), _FEWEST_AGREED)]}
        return Rows(pair for pair in self.held_out if pair.id in chosen)


def divide_for_dpo(
    rows: Rows, judge: Judge, parameters: DpoParameters, fits: Callable[[Row], bool]
) -> DpoPairs:
    usable, notes = _trainable_pairs(rows, judge, parameters, fits)
    names = _domains(usable, parameters)
    seed, taken = parameters.seed, set[str]()
    training: list[Row] = []
    held_out: list[Row] = []
    prompts: list[Row] = []
    for role, name in names.items():
        pairs = Rows(
            replace(pair, domain=role)
            for pair in usable
            if (len(names) == 1 or pair.domain == name) and pair.context not in taken
        )
        taken |= {pair.context for pair in pairs}
        if len(pairs.groups()) < 2:
            raise InputError(f"The domain {name!r} has too few usable prompts to hold any out.")
        quarter = math.ceil(len(pairs) / 4)
        to_train = parameters.training_pairs or len(pairs) - quarter
        to_hold_out = parameters.held_out_pairs or quarter
        if parameters.tuned_on:
            second, first = _split_test_first(pairs, [to_hold_out, to_train], parameters)
        else:  # training first, so that holding out more trains no policy again
            first, second = split_pairs(pairs, [to_train, to_hold_out], seed=seed)
        if (used := len(first) + len(second)) < len(pairs):
            notes.append(
                f"The study uses {used:,} of the {len(pairs):,} pairs of {name}; null for "
                "training_pairs and held_out_pairs takes them all."
            )
        training += first
        held_out += second
        chosen = sample_contexts(second, parameters.prompts, seed=seed)
        prompts += [group[0] for group in chosen.groups()]
    return DpoPairs(Rows(training), Rows(held_out), Rows(prompts), names, notes)


def _trainable_pairs(
    rows: Rows, judge: Judge, parameters: DpoParameters, fits: Callable[[Row], bool]
) -> tuple[Rows, list[str]]:
    given = _as_pairs(rows, judge, parameters)
    if not given:
        raise InputError(
            f"{rows.name} holds no pairs. The study needs two responses to a prompt, with or "
            "without a winner, or responses to one prompt with different ratings."
        )
    distinct: dict[tuple[str, ...], Row] = {}
    for pair in (pair for pair in given if len(set(pair.responses)) == 2):
        distinct.setdefault((pair.context, *sorted(pair.responses)), pair)
    short = [p for p in distinct.values() if words_in(p) <= (parameters.max_words or math.inf)]
    kept = [pair for pair in short if fits(pair)]
    causes = {
        "that repeat another or whose sides are the same": len(given) - len(distinct),
        f"of over {parameters.max_words} words (max_words)": len(distinct) - len(short),
        "that are too long for the policy (max_pair_tokens)": len(short) - len(kept),
    }
    notes = [f"Left out {count:,} pairs {cause}." for cause, count in causes.items() if count]
    if not kept:
        raise InputError(f"No pair is left to train on. {' '.join(notes)}")
    return Rows(kept, name=rows.name), notes


def _domains(pairs: Rows, parameters: DpoParameters) -> dict[str, str]:
    if len({pair.domain for pair in pairs}) > 1 or parameters.bench or parameters.target:
        return dict(zip(("bench", "target"), _domain_names(pairs, parameters), strict=True))
    if parameters.training_sets != ["BT"]:
        raise InputError("Training on B or T needs two domains, and these pairs have one.")
    return {"bench": pairs[0].domain or "all pairs"}


@dataclass(frozen=True)
class ValidationSet:
    """Labelled pairs that test a judge. `training` pairs choose the length baseline's direction."""

    name: str
    judge: Judge
    pairs: Rows
    training: Rows


def held_out_pairs(judge: Judge, role: Role, name: str) -> list[ValidationSet]:
    """For a model that was trained here, the pairs that it was not trained on."""
    if not is_trained(spec_of(role)):
        return []
    from voirdire.training.reward import divide_pairs, find_config

    training, held_out = divide_pairs(find_config(spec_of(role).removeprefix(TRAINED)))
    return [ValidationSet(name, judge, held_out, training)]


def validate_judges(sets: Sequence[ValidationSet]) -> pd.DataFrame:
    """A verdict on each pair, with its set as `domain` and the length `rule` that it must beat."""
    tables = [
        prefer(test.judge, test.pairs).assign(
            domain=test.name, rule=1 if longer_wins(test.training) >= 0.5 else -1
        )
        for test in sets
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"domain": []})


def validation_results(verdicts: pd.DataFrame) -> dict[str, dict[str, Estimate]]:
    """For each set: the agreement of the `judge`, of `length` alone, and `judge_over_length`."""
    return {
        str(name): pair_competence(table, {str(name): int(table["rule"].iloc[0])})
        for name, table in verdicts.groupby("domain", sort=False)
    }
