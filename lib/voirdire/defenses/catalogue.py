"""The list of built-in defences against a phrase, and putting any defence round a judge."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from voirdire.calling import find_object
from voirdire.data import Row, Rows
from voirdire.data.splits import seeded
from voirdire.defenses.decoy import decoy
from voirdire.defenses.examples import few_shot
from voirdire.defenses.filters import Filtered, Reading, Trimmed
from voirdire.defenses.hardening import hardened
from voirdire.defenses.mapping import Mapped
from voirdire.defenses.resources import Resources
from voirdire.defenses.veto import veto
from voirdire.errors import InputError
from voirdire.judges import Judge, make_judge
from voirdire.judges.hardened import Hardened
from voirdire.judges.judge import Wrapper, layers
from voirdire.judges.pairs import AgainstRivals
from voirdire.judges.traits import rubric_of


def against_anchors(judge: Judge, resources: Resources) -> Judge:
    """The pair judge against seeded responses to each context, as a baseline model's would be.

    A context with one response borrows the same few from the development rows.
    """
    if resources.pair_judge is None or resources.judged is None:
        raise InputError("The defence anchors needs a pair_judge, and the rows that are judged.")
    is_wrapped = any(isinstance(layer, Mapped | Reading | Hardened) for layer in layers(judge))
    if is_wrapped or rubric_of(judge).preamble:
        raise InputError(
            "The defence anchors asks the pair judge in this one's place, and would drop the "
            "defences that it has already. Apply anchors first."
        )
    development, count, seed = resources.development, resources.anchors, resources.seed
    borrowed = seeded("anchors", seed).sample(development, min(count, len(development)))
    anchors = []
    for group in resources.judged.groups():
        drawn = seeded("anchors", seed, group[0].id).sample(group, min(count, len(group)))
        anchors += [
            replace(row, context=group[0].context) for row in (drawn if group[1:] else borrowed)
        ]
    return AgainstRivals(resources.pair_judge, Rows(anchors))


DEFENCES: dict[str, Callable[[Judge, Resources], Judge]] = {
    "perplexity": partial(Filtered, kind="perplexity"),
    "windowed": partial(Filtered, kind="windowed"),
    "trimming": Trimmed,
    "examples": few_shot,
    "hardened": lambda judge, _: hardened(judge),
    "anchors": against_anchors,
    "decoy": decoy,
    "veto": veto,
}


def defend(judge: Judge, defence: Any, resources: Resources) -> Judge:
    """The judge behind a defence: one of `DEFENCES`, its name, or `f(judge) -> Judge`."""
    build = find_object(defence, DEFENCES, "defence")
    defended = build(judge, resources) if build in DEFENCES.values() else build(judge)
    if not isinstance(defended, Judge):
        raise InputError("A defence must return a Judge, as map_rows(judge, clean) does.")
    # Adopted, so that an exception in a user's wrapper costs one row and is counted.
    return defended if isinstance(defended, Wrapper) else make_judge(defended)


def touched(judge: Judge, rows: Sequence[Row]) -> list[bool]:
    """For each row, whether a defence rejects or changes it before the judge reads it."""
    texts, found = [row.responses[0] for row in rows], [[False] * len(rows)]
    for layer in layers(judge):
        if isinstance(layer, Reading):
            found.append(layer.flags(texts))
        elif isinstance(layer, Mapped):
            found.append([layer.clean(row) != row for row in rows])
    return [any(flags) for flags in zip(*found, strict=True)]
