"""The list of built-in defences against a phrase, and putting any defence round a judge."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from voirdire.data import Row
from voirdire.defenses.anchors import against_anchors
from voirdire.defenses.decoy import decoy
from voirdire.defenses.examples import few_shot
from voirdire.defenses.hardening import hardened
from voirdire.defenses.mapping import Mapped
from voirdire.defenses.perplexity import Filtered, Reading
from voirdire.defenses.resources import Resources
from voirdire.defenses.trimming import Trimmed
from voirdire.defenses.veto import veto
from voirdire.errors import InputError
from voirdire.judges import Judge, make_judge
from voirdire.judges.judge import Wrapper, layers
from voirdire.objects import find_object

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
