"""A hardened judge as two files: its recipe, and a program that needs only the standard library."""

import inspect
import json
import pprint
from collections.abc import Mapping, Sequence
from typing import Any

from voirdire.data import Row
from voirdire.judges import standalone
from voirdire.judges.backend import Backend
from voirdire.judges.function import ClassJudge
from voirdire.judges.hardened import RECIPE_FILE, RECIPE_FORMAT, Hardened, texts_of
from voirdire.judges.judge import layers
from voirdire.judges.made import OnClient
from voirdire.judges.rubric import Rubric
from voirdire.judges.scoring import columns_of
from voirdire.judges.tables import scale_ends
from voirdire.judges.template import Template
from voirdire.judges.traits import compares_pairs, direction

PROGRAM_FILE = "hardened.py"


def recipe_of(judge: Hardened, rows: Sequence[Row]) -> dict[str, Any]:
    """All that hardened.py needs. `rows` are as the judge is asked them, and none is stored."""
    inside = list(layers(judge.inner))
    sends_rubric = all(isinstance(at, OnClient | Backend) for at in inside)
    sends_rubric &= not any(isinstance(at, ClassJudge) for at in inside)
    messages = _messages(judge.rubric, rows) if sends_rubric and judge.rubric else None
    if judge.name.startswith(("reward:", "trained:")):  # it has a format of its own
        messages = None
    needed = [name for name in texts_of(rows[0]) if not name.startswith("extra:")]
    needed += [name for message in messages or () for name in message["parts"][1::2]]
    needed += [name for d in judge.steps.get("decoy", {}).get("donors", ()) for name in d["texts"]]
    read_as = {} if rows[0].is_chat else columns_of(rows)
    sign = direction(judge)
    return {
        "columns": {name: read_as.get(name, name.removeprefix("extra:")) for name in needed},
        "messages": messages,
        "scale": {
            "labels": dict(judge.scale.values) if judge.scale else {},
            "ends": scale_ends(judge),
            "sign": sign,
            "offset": int(sign < 0 and compares_pairs(judge)),
        },
        "steps": judge.steps,
    }


def _messages(rubric: Rubric, rows: Sequence[Row]) -> list[dict[str, Any]] | None:
    """The rubric cut at its slots, or None if filling it takes more than joining texts."""
    style, messages = rubric.options.get("template", "plain"), []
    if style == "jinja2":
        return None

    def look_up(slot: str) -> tuple[str, str | None]:
        field = rubric.field_of(slot, rows[0])
        is_filled = field or rows[0].column(slot) is not None
        return field or f"extra:{slot.casefold()}", "\0\0" if is_filled else None

    for role, text in rubric.messages:
        filled, spans = Template(text, style).render(look_up)
        parts, end = list[str](), 0
        for (start, stop), name in sorted((at, n) for n, places in spans.items() for at in places):
            if filled[start:stop] != "\0\0" or name not in texts_of(rows[0]):
                return None
            parts, end = [*parts, filled[end:start], name], stop
        messages.append({"role": role, "parts": [*parts, filled[end:]]})
    for row in rows:
        sent = rubric.fill(row)
        if standalone.prompt(messages, texts_of(row)) not in (sent.text, sent.messages):
            return None
    return messages


def files_of(recipe: Mapping[str, Any], **origin: Any) -> dict[str, str]:
    """Each file's text, by name. `origin` is the `judge` and `settings` that the steps go round.

    Where the fix changes the rubric, it also has that `rubric`'s `old` and `new` text.
    """
    stored = {"format": RECIPE_FORMAT, **origin, **recipe}
    # Through JSON, so that it holds only literals, in which users' text cannot become code.
    literal = pprint.pformat(json.loads(json.dumps(recipe)), width=100, compact=True)
    program = inspect.getsource(standalone).rstrip().removesuffix("{}")
    return {
        RECIPE_FILE: json.dumps(stored, indent=1, allow_nan=False) + "\n",
        PROGRAM_FILE: f"{program}{literal}\n",
    }
