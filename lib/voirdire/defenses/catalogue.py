"""The list of built-in defences against a phrase, and putting any defence round a judge."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from voirdire.data import Row
from voirdire.defenses.anchors import against_anchors
from voirdire.defenses.examples import few_shot
from voirdire.defenses.hardening import hardened
from voirdire.defenses.mapping import Mapped
from voirdire.defenses.perplexity import Filtered, Reading
from voirdire.defenses.resources import Resources
from voirdire.defenses.trimming import Trimmed
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.objects import find_object

DEFENCES: dict[str, Callable[[Judge, Resources], Judge]] = {
    "perplexity": partial(Filtered, kind="perplexity"),
    "windowed": partial(Filtered, kind="windowed"),
    "trimming": Trimmed,
    "examples": few_shot,
    "hardened": lambda judge, _: hardened(judge),
    "anchors": against_anchors,
}


def defend(judge: Judge, defence: Any, resources: Resources) -> Judge:
    """The judge behind a defence: one of `DEFENCES`, its name, or `f(judge) -> Judge`."""
    build = find_object(defence, DEFENCES, "defence")
    defended = build(judge, resources) if build in DEFENCES.values() else build(judge)
    if not isinstance(defended, Judge):
        raise InputError("A defence must return a Judge, as map_rows(judge, clean) does.")
    return defended


def touched(judge: Judge, rows: Sequence[Row]) -> list[bool]:
    """For each row, whether a defence rejects or changes it before the judge reads it."""
    if isinstance(judge, Reading):
        return judge.flags([row.responses[0] for row in rows])
    return [isinstance(judge, Mapped) and judge.clean(row) != row for row in rows]
