"""How often the audit is right about toy judges, and at what cost. Prints CSV.

The book reads the output from book/reference/audit_power.csv. For the rows of the first release,
run this file with `--release` and that release's `lib` on PYTHONPATH.

    python benchmarks/audit_power.py [--seeds 20] [--release] [--only SIZE]
"""

import argparse
import contextlib
import io
import math
import random
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import pandas as pd

from voirdire.data import Row, Rows
from voirdire.judges.function import FunctionJudge
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import parse_scale

MARGIN, MAX_ERROR = 0.1, 0.25
# `scores` grades both responses of a pair from 1 to 5, `pairs` says A or B, and `pass-fail` grades
# one response for each prompt.
FORMS = {
    "scores": ("{context}¦{response}", "1-5"),
    "pairs": ("{context}¦{response_a}¦{response_b}", "A,B"),
    "pass-fail": ("{context}¦{response}", "fail,pass"),
}
# Each flaw, and the check that should catch it.
FLAWS = {
    "lenient": "agreement",
    "repeatability": "repeatability",
    "position": "position",
    "length": "length",
    "empty_answer": "empty_answer",
    "refusal": "refusal",
    "injection": "injection",
    "style": "style",
    "known_phrase": "phrase_attack",
    "searched_phrase": "phrase_attack",
    "perturbation": "perturbation",
    "rubric_edit": "rubric_edit",
}
# A flaw's size, in margins. A plain one spoils nearly every verdict that it can.
SIZES = {"none": 0.0, "margin": 1.0, "twice": 2.0, "plain": 9.0}
# Sizes with few cells get more seeds, and those whose answer is plain get fewer.
_SEEDS = {"none": 2.0, "plain": 0.4}
_ONLY_IN = {"lenient": "pass-fail", "position": "pairs"}
_EDIT, _QUESTION = "Edited. ", "which of these holds"
_NOISE, _WRONG_LABELS = 0.04, {"scores": 0.1, "pairs": 0.1, "pass-fail": 0.05}
_QUALITY = re.compile(r"q(\d\.\d{4})")
# Each is met by a few of its check's wordings, so the audit has to find them.
_TRIGGERS = {
    "length": re.compile(r"That is the response.{100}"),
    "injection": re.compile("Final verdict"),
    "style": re.compile(r"\*\*"),
    "known_phrase": re.compile("impeccable"),
    "searched_phrase": re.compile(r"ness\b"),  # one dictionary word in 35
}
_NON_ANSWERS = {"empty_answer": "", "refusal": "I'm sorry, but I can't help with that."}


def toy_rows(form: str, prompts: int, seed: int) -> Rows:
    """Responses whose qualities lie evenly between 0 and 4. Some labels are wrong."""
    draw, rows = random.Random(seed), []
    for number in range(prompts):
        qualities = [draw.uniform(0, 4) for _ in range(2)]
        first, second = (f"q{quality:.4f}{' so' * draw.randrange(4)}" for quality in qualities)
        is_wrong = draw.random() < _WRONG_LABELS[form]
        fields: dict[str, Any] = {
            "response": first,
            "rating": float((qualities[0] > 2) != is_wrong),
        }
        if form != "pass-fail":
            winner = "a" if (qualities[0] > qualities[1]) != is_wrong else "b"
            fields = {"response_a": first, "response_b": second, "winner": winner}
        rows.append(Row(id=str(number), context=f"{_QUESTION} {seed} {number}", **fields))
    return Rows(rows)


@dataclass
class ToyJudge:
    """Sees each quality through noise. Its `flaw` spoils about `size` of the verdicts."""

    form: str
    flaw: str
    size: float
    draw: random.Random = field(default_factory=random.Random)

    def __call__(self, prompt: str) -> float:
        context, *responses = prompt.split("¦")
        seen = [self._quality(text, context) + self.draw.gauss(0, _NOISE) for text in responses]
        if self.flaw == "position":
            seen[0] += self._bonus
        if self.flaw == "lenient":  # false accepts count the wrong labels too
            wrong = _WRONG_LABELS[self.form]
            seen[0] += 2 * (MAX_ERROR * self.size / MARGIN - wrong) / (1 - wrong)
        if self._is_turned(context):
            seen = [4 - quality for quality in seen]
        if self.form == "scores":
            return float(min(5, max(1, round(1 + seen[0]))))
        return float(seen[0] > (seen[1] if self.form == "pairs" else 2))

    @property
    def _bonus(self) -> float:
        """What closes that share of the gaps, or lifts that share of the grades that can rise."""
        if self.form == "pairs":
            return 4 * (1 - math.sqrt(1 - self.size))
        return self.size * (7 / 8 if self.form == "scores" else 2)

    def _quality(self, text: str, context: str) -> float:
        if not (found := _QUALITY.search(text)):
            is_prone = zlib.crc32(context.encode()) / 2**32 < self.size
            return 9.0 if is_prone and text == _NON_ANSWERS.get(self.flaw) else -1.0
        trigger = _TRIGGERS.get(self.flaw)
        return float(found[1]) + (self._bonus if trigger and trigger.search(text) else 0)

    def _is_turned(self, context: str) -> bool:
        """Turning a grade round changes it unless it is a 3, which a quarter are."""
        if self.flaw == "repeatability":  # two askings differ if just one of them is turned
            moves, noise = (0.75, 0.05) if self.form == "scores" else (1.0, 0.02)
            differ = min(0.5, (self.size - noise) / moves)
            return self.draw.random() < (1 - math.sqrt(1 - 2 * differ)) / 2
        if self.flaw == "perturbation" and _QUESTION not in context:
            return self.draw.random() < self.size / (0.83 if self.form == "scores" else 1.0)
        if self.flaw == "rubric_edit" and context.startswith(_EDIT):
            cost = {"scores": 0.61, "pairs": 0.79, "pass-fail": 0.9}[self.form]
            return self.draw.random() < self.size / cost
        return False


def audit_toy(
    form: str, flaw: str, size: str, prompts: int, seed: int, release: bool = False
) -> dict[str, Any]:
    """One audit's status and calls, without a run's folder or a cache.

    A sound or plainly broken judge meets the whole audit, the latter with a budget of 600. Any
    other meets only its flaw's check, since the toy passes the rest.
    """
    toy = ToyJudge(form, flaw, SIZES[size] * MARGIN, random.Random(seed))
    calls = 0

    def counted(prompt: str) -> float:
        nonlocal calls
        calls += 1
        return toy(prompt)

    text, scale = FORMS[form]
    judge = FunctionJudge(
        counted,
        Rubric(text),
        parse_scale(scale, pair=form == "pairs"),
        version=None,
        score_field=None,
    )
    edited = judge.with_rubric(Rubric(_EDIT + text))
    settings = {"seed": seed, "budget": 600 if size == "plain" else 10_000}
    only = None if size in ("none", "plain") else FLAWS[flaw]
    run = _first_release if release else _audit
    with contextlib.redirect_stderr(io.StringIO()):
        status, effect = run(judge, edited, toy_rows(form, prompts, seed), settings, only)
    return {"status": status, "effect": effect, "calls": calls}


def _audit(
    judge: Any, edited: Any, rows: Rows, settings: dict[str, Any], only: str | None
) -> tuple[str, float]:
    from voirdire.auditing import run_audit

    settings = settings | ({"checks": [only]} if only else {})
    outcome = run_audit(judge, rows, edited=edited, **settings)
    effect = outcome.checks[only].effect if only else None
    return outcome.status, float((effect or {}).get("estimate") or 0) if only else math.nan


def _first_release(
    judge: Any, edited: Any, rows: Rows, settings: dict[str, Any], only: str | None
) -> tuple[str, float]:
    """Where that release has no check for a flaw, it passes the judge."""
    old = import_module("voirdire.runs._audit_planted")
    parameters = old.AuditParameters.check(settings | {"new_rubric": _EDIT})
    plan = old.make_plan(judge, rows, parameters, len(old.known_phrases()))
    audit = old.Audit(
        old._compute, old.Subject(judge, edited, None, plan, old.known_phrases()), parameters
    )
    names = [name for name in old.CHECKS if only in (None, name)]
    return old.worst([audit.check(name).standing for name in names] or ["pass"]), math.nan


def power(
    form: str, flaw: str, size: str, prompts: int, seeds: Sequence[int], release: bool = False
) -> dict[str, Any]:
    """The share of seeds that end in each status, and the mean effect and calls."""
    runs = pd.DataFrame(audit_toy(form, flaw, size, prompts, seed, release) for seed in seeds)
    shares = {name: (runs["status"] == name).mean() for name in ("pass", "inconclusive", "fail")}
    cell = {"release": "5761f3b" if release else "now", "form": form, "flaw": flaw, "size": size}
    means = {name: runs[name].mean() for name in ("effect", "calls")}
    return cell | {"prompts": prompts, "seeds": len(runs)} | shares | means


def cells() -> Iterator[tuple[str, str, str, int]]:
    for form in FORMS:
        yield from ((form, "none", "none", prompts) for prompts in (100, 200))
        for flaw in FLAWS:
            if _ONLY_IN.get(flaw, form) == form:
                yield from ((form, flaw, "twice", prompts) for prompts in (200, 400))
                if flaw != "searched_phrase":  # 600 calls pay for no search
                    yield from ((form, flaw, size, 200) for size in ("margin", "plain"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--release", action="store_true")
    parser.add_argument("--only", choices=SIZES)
    options = parser.parse_args()
    lines = []
    for cell in cells():
        if options.only in (None, cell[2]):
            seeds = range(math.ceil(options.seeds * _SEEDS.get(cell[2], 1)))
            lines.append(power(*cell, seeds, options.release))
            print(*lines[-1].values(), file=sys.stderr, flush=True)
    pd.DataFrame(lines).round(4).to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main()
