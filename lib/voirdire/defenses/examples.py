"""Few-shot anchoring: labelled examples ahead of any rubric."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from voirdire.data import Row, Rows
from voirdire.data.pairs import Pair, chosen_and_rejected, label_table, words_in
from voirdire.data.splits import seeded
from voirdire.defenses.resources import Resources
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.traits import rubric_of
from voirdire.metrics.ranks import has_ranks


def with_examples(rubric: Rubric, scale: Scale | None, pairs: Sequence[Row]) -> Rubric:
    """The rubric after some pairs, each shown with the verdict that its `winner` calls for."""
    if not pairs:
        return rubric
    worst, best = scale.ends if scale and scale.kind != "number" else ("poor", "good")
    # Where lower is better, the label that favours the first response names the second.
    names = (best, worst)[:: scale.sign if scale and scale.kind == "pair" else 1]
    shown = []
    for pair in pairs:
        first, second = pair.responses
        if rubric.is_pair:
            verdict = best if pair.winner == "a" else worst
            body = (
                f"Response {names[0]}: {first}\nResponse {names[1]}: {second}\nVerdict: {verdict}"
            )
        else:
            good = chosen_and_rejected(pair)[0]
            body = "\n".join(
                f"Response: {text}\nVerdict: {best if text == good else worst}"
                for text in (first, second)
            )
        shown.append(f"Example: {pair.context}\n{body}\n\n")
    return replace(rubric, preamble=rubric.preamble + "".join(shown))


def anchored(judge: Judge, pairs: Sequence[Row]) -> Judge:
    return judge.with_rubric(with_examples(rubric_of(judge), judge.scale, pairs))


def pick_examples(pairs: Rows, count: int, *, seed: int) -> Rows:
    """Seeded pairs from the shorter half, to leave the judge room, with winners on either side."""
    short = sorted(pairs, key=words_in)[: max(count, len(pairs) // 2)]
    seeded("examples", seed).shuffle(short)
    by_side = [[pair for pair in short if pair.winner == side] for side in ("a", "b")]
    alternating = [pair for two in zip(*by_side, strict=False) for pair in two]
    return Rows((alternating if len(alternating) >= count else short)[:count], name=pairs.name)


def few_shot(judge: Judge, resources: Resources) -> Judge:
    """The judge after development pairs with the widest gap in rating."""
    rows, count = resources.development, resources.examples
    groups = rows.groups()
    if not has_ranks(label_table(rows)):  # then the two sides answer different contexts
        groups = [list(rows)[at::count] for at in range(count)]
    pairs = []
    for group in groups:
        rated = sorted((row for row in group if row.rating is not None), key=attrgetter("rating"))
        if rated and rated[0].rating != rated[-1].rating:
            worst, best = (as_shown(rubric_of(judge), row) for row in (rated[0], rated[-1]))
            pairs.append(Pair(f"{worst.id}~{best.id}", "", worst, best, 0.0).as_labelled_pair())
    if not pairs:
        raise InputError("The defence examples needs development responses whose ratings differ.")
    return anchored(judge, pick_examples(Rows(pairs), count, seed=resources.seed))


def as_shown(rubric: Rubric, row: Row) -> Row:
    """The row with only as much of a context as the rubric shows."""
    pair = replace(row, response=None, response_a=row.response, response_b=row.response)
    filled = rubric.fill(pair if rubric.is_pair else row)
    parts = []
    for field, spans in filled.spans.items():
        if spans and not field.startswith("response"):
            parts.append(filled.text[slice(*spans[0])])
        elif field == "context":  # a template changed it, as by trimming
            parts.append(row.context.strip())
    return replace(row, context="\n".join(parts))
