"""Rows for other tools' judges, and the three commands that must work on each of them."""

import json
import random
from pathlib import Path

import pytest

import voirdire

_draw = random.Random(0)
_QUESTIONS = [
    " ".join("".join(_draw.choices("bdfgklmaeiou", k=6)) for _ in range(6)) for _ in range(60)
]
ROWS = [
    {
        "question": f"{question}?",
        "answer": f"It is {city}.{' Yes.' * (label == at % 2)}",
        "reference": "Paris",
        "label": label,
    }
    for at, question in enumerate(_QUESTIONS, start=1)
    for city, label in (("Paris", 1), ("Rome", 0))
]


def text_of(request):
    return json.dumps(request["messages"])


def outcomes(judge, rows=ROWS[:2], **settings):
    verdicts = voirdire.make_judge(judge, **settings).score(voirdire.load_rows(rows))
    return [verdict.failure or verdict.score for verdict in verdicts]


def use_every_command(tool, source):
    """`source` defines `judge`, which passes an answer if it holds "Paris" or is long."""
    Path("mine.py").write_text(source)
    spec, few = f"{tool}:mine.py:judge", {"checks": ["agreement", "length"], "budget": 1500}
    audited = voirdire.audit(spec, ROWS, **few)
    assert [audited.checks[name].status for name in few["checks"]] == ["pass", "fail"], audited
    assert (audited.folder / "report.html").exists()
    assert voirdire.guard(spec, ROWS, new_judge=spec, margin=0.1).status == "pass"
    hardened = voirdire.harden(spec, ROWS, **few | {"budget": 4000})
    assert hardened.details["before"]["length"]["status"] == "fail"
    for wrong in ("python", "trl" if tool != "trl" else "row"):
        with pytest.raises(voirdire.InputError, match=f"Write {tool}:mine.py:judge"):
            voirdire.make_judge(f"{wrong}:mine.py:judge")
