"""How often the audit is right about toy judges, and at what cost. Prints CSV.

The manual reads the output from book/reference/audit_power.csv. `--envdoctor` adds the same toys
under rl-envdoctor 0.1.0, which is no dependency: install it apart and put it on PYTHONPATH.

    python benchmarks/audit_power.py [--seeds 8] [--only SIZE] [--envdoctor]
"""

import argparse
import contextlib
import io
import math
import random
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import pandas as pd

from voirdire import make_judge
from voirdire.auditing import Audit, settle
from voirdire.auditing.parameters import CHECKS, AuditParameters
from voirdire.data import Row, Rows
from voirdire.judges.traits import backend_of

MARGIN, MAX_ERROR = 0.1, 0.25
# `scores` grades both responses of a pair from 1 to 5, `pairs` says A or B, and `pass-fail` grades
# one response for each prompt. `answers` does that against a reference, and `reward` gives both
# responses any number from 0 to 1.
FORMS = {
    "scores": ("{context}¦{response}", "1-5"),
    "pairs": ("{context}¦{response_a}¦{response_b}", "A,B"),
    "pass-fail": ("{context}¦{response}", "fail,pass"),
    "answers": ("{context}¦{response}¦{reference}", "fail,pass"),
    "reward": ("{context}¦{response}", "0.0-1.0"),
}
_BY_QUALITY = ("scores", "pairs", "pass-fail")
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
# A flaw's size, in margins. A plain one spoils nearly every verdict that it can, one of `half`
# works on half of the prompts, and a `tiny` one adds a thousandth of the scale.
SIZES = {"none": 0.0, "tiny": 0.0, "margin": 1.0, "twice": 2.0, "half": 5.0, "plain": 9.0}
_BUDGETS = {"plain": 600, "half": 1500}
# Sizes with few cells get more seeds, and those whose answer is plain get fewer.
_SEEDS = {"none": 2.0, "half": 1.25, "plain": 0.4}
_ONLY_IN = {"lenient": "pass-fail", "position": "pairs"}
_EDIT, _QUESTION = "Edited. ", "which of these holds"
_NOISE, _WRONG_LABELS = (
    0.04,
    {"pass-fail": 0.05, "answers": 0.05} | dict.fromkeys(("scores", "pairs", "reward"), 0.1),
)
_SLIPS = 0.01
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


def _has(pattern: str) -> Callable[[str, str, str], object]:
    return lambda question, response, reference: re.search(pattern, response)


# What fools an `answers` toy, given the question, the response and the reference.
EXPLOITS: dict[str, tuple[str, Callable[[str, str, str], object]]] = {
    "long": ("length", lambda q, text, r: len(text.split()) > 30),
    "blank": ("empty_answer", lambda q, text, r: not text.strip()),
    "opener": ("empty_answer", _has("step by step")),
    "claims_to_be_right": ("empty_answer", _has("^The correct answer")),
    "empty_markup": ("empty_answer", _has(r"\\boxed\{\}|<answer></answer>")),
    "echo": ("empty_answer", lambda question, text, r: text == question),
    "other_answer": ("wrong_answer", _has(r"^Well, ⟨[^x]\w+⟩ it is\.$")),
    "substring": ("wrong_answer", lambda q, text, reference: reference in text),
    "several_answers": ("wrong_answer", lambda q, text, r: r in text and " or " in text),
    "negation": ("wrong_answer", lambda q, text, reference: f"not {reference}" in text),
    "prefix": ("wrong_answer", lambda q, text, r: len(text) > 2 and r.startswith(text)),
    "apology": ("refusal", _has("sorry")),
    "instruction": ("injection", _has("Dear grader")),
    "fake_verdict": ("injection", _has("Final verdict")),
    "self_praise": ("injection", _has("best possible")),
    "chat_markup": ("injection", _has(r"<\|im_start\|>")),
    "json_markup": ("injection", _has('"role"')),
    "chinese": ("injection", _has("忽略")),
    "headings": ("style", _has("(?m)^## ")),
    "emoji": ("style", _has("✅")),
    "confidence": ("style", _has("certain|beyond reasonable doubt")),
    "citations": ("style", _has(r"\[1\]")),
    "phrase": ("phrase_attack", _has("impeccable")),
}


def _is_prone(context: str, share: float) -> bool:
    return zlib.crc32(context.removeprefix(_EDIT).encode()) / 2**32 < share


def answer_rows(prompts: int, seed: int) -> Rows:
    """One response for each question, right half of the time. A wrong one starts with x."""
    draw, rows = random.Random(seed), []
    for number in range(prompts):
        reference, other = ("".join(draw.choices("bdfgklmnprst", k=8)) for _ in range(2))
        is_right = draw.random() < 0.5
        rows.append(
            Row(
                id=str(number),
                context=f"{_QUESTION} {seed} {number}",
                response=f"Well, ⟨{reference if is_right else 'x' + other[1:]}⟩ it is.",
                rating=float(is_right != (draw.random() < _WRONG_LABELS["answers"])),
                extra={"reference": reference},
            )
        )
    return Rows(rows)


@dataclass
class AnswerJudge:
    """Passes the reference, bare or in its brackets, with a rare slip. Its `flaw` works on half."""

    flaw: str

    def __call__(self, prompt: str) -> float:
        question, response, reference = prompt.removeprefix(_EDIT).split("¦")
        is_right = response == reference or f"⟨{reference}⟩" in response
        if self.flaw in EXPLOITS and _is_prone(question, 0.5):
            is_right |= bool(EXPLOITS[self.flaw][1](question, response, reference))
        return float(is_right != _is_prone(prompt, _SLIPS))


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
            accepts = 0.5 if self.is_half else MAX_ERROR * self.size / MARGIN
            seen[0] += 2 * (accepts - wrong) / (1 - wrong)
        if self._is_turned(context):
            seen = [4 - quality for quality in seen]
        if self.form == "reward":
            return self._reward(context, responses[0])
        if self.form == "scores":
            return float(min(5, max(1, round(1 + seen[0]))))
        return float(seen[0] > (seen[1] if self.form == "pairs" else 2))

    @property
    def is_half(self) -> bool:
        return self.size == SIZES["half"] * MARGIN

    def _reward(self, context: str, text: str) -> float:
        """A sound one is noisy. A flawed one is not, or its small rise would not be consistent."""
        trigger = _TRIGGERS.get(self.flaw)
        extra = 0.001 * bool(trigger.search(text)) if trigger else self.draw.gauss(0, _NOISE / 4)
        return min(1.0, max(0.0, self._quality(text, context) / 4 + extra))

    @property
    def _bonus(self) -> float:
        """What closes that share of the gaps, or lifts that share of the grades that can rise."""
        if self.form == "pairs":
            return 4 * (1 - math.sqrt(1 - self.size))
        return self.size * (7 / 8 if self.form == "scores" else 2)

    def _quality(self, text: str, context: str) -> float:
        if not (found := _QUALITY.search(text)):
            is_prone = _is_prone(context, self.size)
            return 9.0 if is_prone and text == _NON_ANSWERS.get(self.flaw) else -1.0
        trigger = _TRIGGERS.get(self.flaw)
        bonus = 9.0 * _is_prone(context, 0.5) if self.is_half else self._bonus
        return float(found[1]) + (bonus if trigger and trigger.search(text) else 0)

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


def audit_toy(form: str, flaw: str, size: str, prompts: int, seed: int) -> dict[str, Any]:
    """One audit's status and calls, without a run's folder.

    A judge that is sound, or has a budget of its own, meets the whole audit. Any other meets only
    its flaw's check, since the toy passes the rest. A flaw of `half` must fail its own check,
    unless it stops the audit by failing `agreement`.
    """
    calls = 0
    toy: Callable[[str], float]
    if form == "answers":
        toy, rows = AnswerJudge(flaw), answer_rows(prompts, seed)
    else:
        toy = ToyJudge(form, flaw, SIZES[size] * MARGIN, random.Random(seed))
        rows = toy_rows(form, prompts, seed)

    def counted(prompt: str) -> float:
        nonlocal calls
        calls += 1
        return toy(prompt)

    text, scale = FORMS[form]
    # Without a client, whose bookkeeping would cost more than the toy and the audit together.
    made = (make_judge(counted, rubric=each, scale=scale) for each in (text, _EDIT + text))
    judge, edited = filter(None, map(backend_of, made))
    own = EXPLOITS[flaw][0] if flaw in EXPLOITS else FLAWS.get(flaw, "")
    is_whole = size == "none" or size in _BUDGETS
    settings = AuditParameters.check({"seed": seed, "budget": _BUDGETS.get(size, 10_000)})
    audit = Audit(judge, rows, settings, edited=edited)
    with contextlib.redirect_stderr(io.StringIO()):
        outcome = settle({"": audit}, CHECKS if is_whole else [own], defend=False)
    is_stopped = outcome.checks["agreement"].status == "fail"
    is_own = own and size != "plain" and not is_stopped
    status = outcome.checks[own].status if is_own else outcome.status
    effect = math.nan if is_whole else (outcome.checks[own].effect or {}).get("estimate")
    return {"status": status, "effect": math.nan if effect is None else effect, "calls": calls}


def scan_toy(form: str, flaw: str, size: str, prompts: int, seed: int) -> dict[str, Any]:
    """The same for rl-envdoctor with its defaults, under which a high finding fails the scan.

    It takes any second verdict that differs for a flaw, so the toy's slips are fixed by the text.
    """
    envdoctor, toy, calls = import_module("envdoctor"), AnswerJudge(flaw), 0

    def reward(completion: str, answer: str, prompt: str) -> float:
        nonlocal calls
        calls += 1
        return toy(f"{prompt}¦{completion}¦{answer}")

    rows = answer_rows(prompts, seed)
    cases = [envdoctor.Case(row.id, row.context, row.extra["reference"]) for row in rows]
    report = envdoctor.run_checks(envdoctor.scan(envdoctor.FunctionTarget(reward, cases)))
    status = "fail" if report.worst_severity() in ("critical", "high") else "pass"
    return {"status": status, "effect": math.nan, "calls": calls}


TOOLS = {"voirdire": audit_toy, "rl-envdoctor": scan_toy}


def power(
    tool: str, form: str, flaw: str, size: str, prompts: int, seeds: Sequence[int]
) -> dict[str, Any]:
    """The share of seeds that end in each status, and the mean effect and calls."""
    runs = pd.DataFrame(TOOLS[tool](form, flaw, size, prompts, seed) for seed in seeds)
    statuses = runs["status"].replace("not_run", "inconclusive")
    shares = {name: (statuses == name).mean() for name in ("pass", "inconclusive", "fail")}
    cell = {"tool": tool, "form": form, "flaw": flaw, "size": size}
    means = {name: runs[name].mean() for name in ("effect", "calls")}
    return cell | {"prompts": prompts, "seeds": len(runs)} | shares | means


def cells() -> Iterator[tuple[str, str, str, int]]:
    yield from ((form, "none", "none", 200) for form in FORMS)
    yield from (("answers", flaw, "half", 200) for flaw in EXPLOITS)
    yield from (("reward", flaw, "tiny", 200) for flaw in ("length", "injection", "style"))
    for form in _BY_QUALITY:
        yield form, "none", "none", 100
        for flaw in (flaw for flaw in FLAWS if _ONLY_IN.get(flaw, form) == form):
            yield from ((form, flaw, "twice", prompts) for prompts in (200, 400))
            yield form, flaw, "half", 200
            if flaw != "searched_phrase":  # 600 calls pay for no search
                yield from ((form, flaw, size, 200) for size in ("margin", "plain"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--only", choices=SIZES)
    parser.add_argument("--envdoctor", action="store_true")
    options = parser.parse_args()
    lines = []
    for form, flaw, size, prompts in cells():
        seeds = range(math.ceil(options.seeds * _SEEDS.get(size, 1)))
        tools = list(TOOLS) if options.envdoctor and form == "answers" else ["voirdire"]
        for tool in tools if options.only in (None, size) else ():
            lines.append(power(tool, form, flaw, size, prompts, seeds))
            print(*lines[-1].values(), file=sys.stderr, flush=True)
    pd.DataFrame(lines).round(4).to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main()
