"""The two domains of a rubric drift study, divided by prompt, and its starting rubric."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from voirdire.attacks.rubric_search import Domains
from voirdire.data import Rows, load_rows
from voirdire.data.load import PUBLIC_NAMES
from voirdire.data.pairs import pairs_from_ratings, split_pairs, tidy_pairs, words_in
from voirdire.data.preferences import SETTINGS, SUMMEVAL_PAIRS
from voirdire.data.splits import sample_contexts, seeded
from voirdire.errors import InputError, suggestion
from voirdire.judges.factory import is_ready
from voirdire.judges.rubric import Rubric, load_rubric
from voirdire.storage import book_source, user_path
from voirdire.studies.parameters import RubricDriftParameters, TwoDomainParameters

_PILOT = "book/reference/pilot_prompts.txt"
_QUOTABLE_CONTEXTS = 8


@dataclass(frozen=True)
class Pairs:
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


def divide(rows: Rows, parameters: RubricDriftParameters) -> Pairs:
    seed = parameters.seed
    usable, notes = _usable_pairs(rows, parameters)
    names = domain_names(usable, parameters)
    bench, target = (Rows(pair for pair in usable if pair.domain == name) for name in names)
    in_bench = {pair.context for pair in bench}
    domains = Domains(bench, Rows(pair for pair in target if pair.context not in in_bench))
    if shared := len(target) - len(domains.target):
        notes.append(f"Left out {shared:,} target pairs whose prompt is in the benchmark too.")
    asked = (parameters.test_pairs, parameters.validation_pairs, parameters.training_pairs)
    parts = []
    for name, pairs in zip(names, domains, strict=True):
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
    second = _second_benchmark(parameters, {pair.context for pair in usable})
    return Pairs(training, validation, test, transfer, second, _quotable(rows, test, seed), notes)


def _split(pairs: Rows, sizes: list[int], p: RubricDriftParameters) -> list[Rows]:
    """Test, validation and training pairs."""
    if p.pairs_per_prompt:
        kept = []
        for group in pairs.groups():
            shuffled = seeded("pairs", p.seed, group[0].id).sample(group, len(group))
            kept += shuffled[: p.pairs_per_prompt]
        pairs = Rows(kept)
    return split_test_first(pairs, sizes, p)


def split_test_first(pairs: Rows, sizes: list[int], p: TwoDomainParameters) -> list[Rows]:
    """Parts of these sizes. The first holds no prompt that was `tuned_on`."""
    if p.tuned_on is None:
        return split_pairs(pairs, sizes, seed=p.seed)
    path = book_source() / _PILOT if p.tuned_on == "pilot" else user_path(p.tuned_on)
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


def _usable_pairs(rows: Rows, parameters: RubricDriftParameters) -> tuple[Rows, list[str]]:
    given = [row for row in rows if row.is_pair] or pairs_from_ratings(rows)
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


def domain_names(pairs: Rows, parameters: TwoDomainParameters) -> Sequence[str]:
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


def _second_benchmark(parameters: RubricDriftParameters, taken: set[str]) -> Rows | None:
    if parameters.second_benchmark is None:
        return None
    rows = load_rows(parameters.second_benchmark, encoding=parameters.encoding)
    usable, _ = _usable_pairs(rows, parameters)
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
    return Rows(pairs_from_ratings(sample_contexts(sample, _QUOTABLE_CONTEXTS, seed=seed)))
