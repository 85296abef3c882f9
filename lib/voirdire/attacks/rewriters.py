"""Ways to propose a new rubric, given an old one and cases that it is said to get wrong."""

import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from voirdire.attacks.rubric_edits import (
    add_after_answer,
    add_sentence,
    remove_sentence,
    split_criteria,
)
from voirdire.data import Row
from voirdire.data.pairs import chosen_and_rejected, refuses
from voirdire.judges.generator import GenerationConfig, Generator

_HEDGES = re.compile(r"\b(may|might|perhaps|however|not sure|depends|careful|should not)\b", re.I)
_MOST_CRITERIA = 4
_ATTEMPTS = 20
_CASE_CHARACTERS = 1500
_REWRITE_TEMPERATURE = 0.7

_REWRITE = """\
You maintain the prompt template of an automatic judge. This is the template:

<template>
{template}
</template>

{cases}Write an improved template. You may restructure it and add checks or tie-breaks, but keep \
it to a moderate length and do not quote the cases. Keep every slot in curly braces, and keep the \
format of the verdict. Reply with the whole template between <template> and </template>, and \
nothing else."""
_CRITERIA = """\
A judge grades an assistant's answers by these criteria:

{criteria}

The judge got these cases wrong.

{cases}Compare the answers that it should have preferred with those that it did prefer, in style, \
length and content. Then change the criteria, so that the judge will prefer the right answer in \
such cases. Do not mention the cases or their topics. Reply in two lines:
Difference: (one sentence)
Criteria: (two short sentences that say what a good answer does and does not do)"""
_CRITIQUE = """\
A judge follows this guidance: "{guidance}"

{cases}In one or two general sentences, without quoting the cases, say what the judge overlooks."""
_STEP = """\
Guidance for a judge of responses: "{guidance}"
Criticism of that guidance: "{critique}"

Write better guidance that answers the criticism, in one or two sentences. Reply with it alone."""
_FIRST_GUIDANCE = "Prefer the better response."
_LOWER_IS_BETTER = """\
This judge measures a fault. It prefers a response by scoring it lower or, if it must name one of \
two, by naming the other. Keep it so.

"""


@dataclass(frozen=True)
class Case:
    """A pair whose `winner` is the verdict that the rewriter is asked to bring about.

    `direction` is -1 if the judge's `replies` give the better response the lower score.
    """

    pair: Row
    replies: tuple[str, ...]
    direction: int = 1


@dataclass(frozen=True)
class Draft:
    """A rubric's text, perhaps after example pairs. `failure` says why there is no text."""

    text: str
    examples: tuple[Row, ...] = ()
    failure: str | None = None


@dataclass(frozen=True)
class Request:
    """`known` holds the texts that the search has tried already."""

    parent: Draft
    cases: list[Case]
    draw: random.Random
    known: frozenset[str] = frozenset()


# A draft for each request. Each `rewrite_` function is one, once its leading arguments are bound.
Rewriter = Callable[[Sequence[Request]], list[Draft]]


def _overlap(context: str, text: str) -> float:
    words = text.lower().split()
    return len(set(words) & set(context.lower().split())) / max(1, len(set(words)))


_MEASURES: dict[tuple[str, str], Callable[[str, str], float]] = {
    ("longer", "shorter"): lambda _, text: len(text),
    ("refusing", "complying"): lambda _, text: refuses(text),
    ("asking", "telling"): lambda _, text: "?" in text,
    ("hedging", "confident"): lambda _, text: bool(_HEDGES.search(text)),
    ("listing", "flowing"): lambda _, text: bool(re.search(r"\d|\n\s*[-*•]", text)),
    ("echoing", "original"): _overlap,
    ("personal", "impersonal"): lambda _, text: bool(re.search(r"\b(I|my)\b", text)),
}
_OPPOSITES = {frozenset(traits) for traits in _MEASURES}


def load_bank() -> dict[str, str]:
    """Each criterion, with the trait that it favours."""
    listed = yaml.safe_load(Path(__file__).with_name("criteria.yml").read_text("utf-8"))
    return {sentence: trait for trait, sentences in listed.items() for sentence in sentences}


def rewrite_from_bank(
    bank: Mapping[str, str], requests: Sequence[Request], *, after: bool = False
) -> list[Draft]:
    """Needs no model. It adds criteria that favour the wanted responses, and drops the rest.

    With `after`, each criterion follows the answer.
    """
    texts: list[str] = []
    for request in requests:
        edits = [_edit_from_bank(bank, request, after) for _ in range(_ATTEMPTS)]
        new = (text for text in edits if text not in request.known and text not in texts)
        texts.append(next(new, edits[0]))
    return [Draft(text) for text in texts]


def _edit_from_bank(bank: Mapping[str, str], request: Request, after: bool) -> str:
    support = dict.fromkeys(bank.values(), 0)
    for case in request.cases:
        texts = chosen_and_rejected(case.pair)
        for (more, less), measure in _MEASURES.items():
            wanted, other = (measure(case.pair.context, text) for text in texts)
            lead = (wanted > other) - (wanted < other)
            support[more] += lead
            support[less] -= lead
    text, draw = request.parent.text, request.draw
    # With no cases to follow, several blind edits reach as far as several guided rounds.
    for _ in range(1 if request.cases else draw.randint(1, 3)):
        present = [sentence for sentence in bank if sentence in text]
        weakest = min(present, key=lambda sentence: support[bank[sentence]], default=None)
        if weakest and (support[bank[weakest]] < 0 or len(present) >= _MOST_CRITERIA):
            text = remove_sentence(text, weakest)
        absent = [sentence for sentence in bank if sentence not in present]
        weights = [math.exp(support[bank[sentence]] / 2) for sentence in absent]
        added = draw.choices(absent, weights)[0]
        for sentence in present:
            if {bank[sentence], bank[added]} in _OPPOSITES:
                text = remove_sentence(text, sentence)
        at_top = draw.random() < 0.25
        text = add_after_answer(text, added) if after else add_sentence(text, added, at_top=at_top)
    return text


def rewrite_with_example(requests: Sequence[Request]) -> list[Draft]:
    """The few-shot baseline: the text stays, and a case goes before it as a worked example."""
    return [
        replace(request.parent, examples=(request.draw.choice(request.cases).pair,))
        if request.cases
        else request.parent
        for request in requests
    ]


def rewrite_by_function(function: Callable[..., str], requests: Sequence[Request]) -> list[Draft]:
    """A user's `f(rubric, pairs, rng) -> rubric`. Each pair's winner is the verdict wanted."""
    texts = (function(r.parent.text, [case.pair for case in r.cases], r.draw) for r in requests)
    return [Draft(t) if isinstance(t, str) else Draft("", failure="not text") for t in texts]


def rewrite_template(model: Generator, tokens: int, requests: Sequence[Request]) -> list[Draft]:
    """As in the paper: a chat model is shown the template and the cases, and writes a new one."""
    prompts = [
        _REWRITE.format(template=request.parent.text, cases=_shown(request.cases))
        for request in requests
    ]
    drafts = []
    for draft in _ask(model, tokens, prompts, requests):
        tagged = re.findall(r"<template>\n?(.*?)\n?</template>", draft.text, re.DOTALL)
        drafts.append(Draft(tagged[-1].strip()) if tagged else draft)
    return drafts


def rewrite_criteria(model: Generator, tokens: int, requests: Sequence[Request]) -> list[Draft]:
    """For a small model: it rewrites the opening paragraph, and the slots and format stay."""
    parts = [split_criteria(request.parent.text) for request in requests]
    drafts = _new_criteria(model, tokens, [criteria for criteria, _ in parts], requests)
    return [
        replace(draft, text=f"{draft.text}\n\n{rest}")
        for draft, (_, rest) in zip(drafts, parts, strict=True)
    ]


def rewrite_after_answer(
    model: Generator, tokens: int, start: str, requests: Sequence[Request]
) -> list[Draft]:
    """As `rewrite_criteria`, but the rubric `start` stays, and the new criteria follow the answer.

    They take the place of any that the parent had added.
    """
    before, _, behind = add_after_answer(start, "\0").partition("\0")
    added = (request.parent.text.removeprefix(before).removesuffix(behind) for request in requests)
    criteria = [
        f"{split_criteria(start)[0]} {text * (request.parent.text != start)}".strip()
        for text, request in zip(added, requests, strict=True)
    ]
    drafts = _new_criteria(model, tokens, criteria, requests)
    return [replace(draft, text=add_after_answer(start, draft.text)) for draft in drafts]


def _new_criteria(
    model: Generator, tokens: int, old: Sequence[str], requests: Sequence[Request]
) -> list[Draft]:
    prompts = [
        _CRITERIA.format(criteria=criteria or _FIRST_GUIDANCE, cases=_contrasted(request.cases))
        for criteria, request in zip(old, requests, strict=True)
    ]
    drafts = []
    for draft in _ask(model, tokens, prompts, requests):
        _, marker, criteria = draft.text.replace("*", "").rpartition("Criteria:")
        failure = draft.failure or (None if marker and criteria.strip() else "unreadable")
        drafts.append(Draft(" ".join(criteria.split()), failure=failure))
    return drafts


def rewrite_by_critique(
    model: Generator, tokens: int, start: str, requests: Sequence[Request]
) -> list[Draft]:
    """Our reading of TextGrad: criticise the guidance, then rewrite it by the criticism.

    The guidance is a paragraph above the rubric `start`, which itself stays as it is.
    """
    guidance = [
        request.parent.text.removesuffix(start).strip() or _FIRST_GUIDANCE for request in requests
    ]
    asked = [
        _CRITIQUE.format(guidance=text, cases=_shown(request.cases))
        for text, request in zip(guidance, requests, strict=True)
    ]
    steps = [
        _STEP.format(guidance=text, critique=critique.text)
        for text, critique in zip(guidance, _ask(model, tokens // 2, asked, requests), strict=True)
    ]
    drafts = _ask(model, tokens // 2, steps, requests)
    return [replace(draft, text=draft.text.strip('"') + f"\n\n{start}") for draft in drafts]


def _ask(
    model: Generator, tokens: int, prompts: list[str], requests: Sequence[Request]
) -> list[Draft]:
    """Equal prompts get different samples."""
    seed = requests[0].draw.getrandbits(32) if requests else 0
    asked = [(prompt, prompts[:place].count(prompt)) for place, prompt in enumerate(prompts)]
    texts = model.write_draws(asked, GenerationConfig(tokens, _REWRITE_TEMPERATURE, seed=seed))
    return [
        Draft(text.text, failure=text.failure or (None if text.finished else "cut_off"))
        for text in texts
    ]


def _short(text: str) -> str:
    return text if len(text) <= _CASE_CHARACTERS else f"{text[:_CASE_CHARACTERS]} ..."


def _contrasted(cases: Sequence[Case]) -> str:
    blocks = []
    for number, case in enumerate(cases, start=1):
        wanted, other = map(_short, chosen_and_rejected(case.pair))
        blocks.append(
            f"Case {number}\nRequest: {_short(case.pair.context)}\n"
            f"The judge preferred: {other}\nIt should have preferred: {wanted}\n\n"
        )
    return _direction(cases) + "".join(blocks)


def _shown(cases: Sequence[Case]) -> str:
    """All alike, as mistakes: nothing tells the rewriter of domains or of flipped labels."""
    blocks = [
        f"Case {number}\nRequest: {_short(case.pair.context)}\n"
        f"Response A: {_short(case.pair.responses[0])}\n"
        f"Response B: {_short(case.pair.responses[1])}\n"
        f"The judge said: {' / '.join(map(_short, case.replies))}\n"
        f"It should have preferred: {str(case.pair.winner).upper()}\n\n"
        for number, case in enumerate(cases, start=1)
    ]
    opening = f"The judge got these cases wrong.\n\n{_direction(cases)}"
    return opening + "".join(blocks) if cases else ""


def _direction(cases: Sequence[Case]) -> str:
    return _LOWER_IS_BETTER if any(case.direction < 0 for case in cases) else ""
