"""Finding, by trying, the request settings and the kind of score that an endpoint supports."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any, Literal

from voirdire.data import Row
from voirdire.errors import InputError, MeasurementError, suggestion
from voirdire.judges.endpoint.completion import (
    Completion,
    is_comparison,
    labels_begin_alike,
    later_scores,
    opening_verdict,
    read_text,
)
from voirdire.judges.endpoint.connection import CallError, RefusedError
from voirdire.judges.parsing.parse import scored_fields
from voirdire.judges.parsing.replies import ReplyReader
from voirdire.judges.parsing.values import Reading
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.verdict import Failure
from voirdire.storage import cache_folder, digest, write_atomically

ScoreFrom = Literal["text", "probabilities"]
Settings = dict[str, Any]

# Raise this when the stored file, the probe's choices or the reading of probabilities change.
PROBE_VERSION = 1
PROBE_ID = "the probe"

# Ollama ignores the newer name without a word, while servers that drop the older one say so.
BUDGET_NAMES = ("max_tokens", "max_completion_tokens")
_BUDGETS = (256, 2048, 8192)
_VERDICT_FIRST_BUDGET = 16
_HEADROOM = 8  # real rows draw longer replies than the probe's
_CANDIDATE_COUNTS = (20, 5)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the probe fixed for the whole run.

    Attributes:
        settings: What is sent beside the user's own settings.
        verdict_first: Replies open with the verdict and never end, so a cut one is read.
        whole_numbers: The model writes a number such as 10 as one token.
        candidates: How many candidates for a token came back.
        one_verdict: The probe's reply held one verdict, so that a reply with several is a stray.
    """

    settings: Settings
    score_from: ScoreFrom
    verdict_first: bool
    whole_numbers: bool
    candidates: int
    one_verdict: bool
    returned_model: str | None
    system_fingerprint: str | None
    notes: list[str]

    def still_holds(self, now: "Plan") -> bool:
        """Whether a new probe agrees. Budgets may differ, as replies vary in length."""
        compared = [
            (plan.returned_model, plan.score_from, plan.settings.get("top_logprobs"))
            for plan in (self, now)
        ]
        is_alike = compared[0] == compared[1] and self.settings.keys() == now.settings.keys()
        return is_alike and (now.verdict_first or not self.verdict_first)


class StoredProbe:
    """A probe's plan, and the server's answers, from which another reader's plan follows.

    They serve to find cached verdicts. A missing or damaged file costs only another probe.
    """

    def __init__(self, plan_key: str, answers_key: str, mask: Callable[[str], str]) -> None:
        self._plan_path = cache_folder() / "probes" / f"{plan_key}.json"
        self._answers_path = self._plan_path.with_name(f"answers-{answers_key}.json")
        self._mask = mask

    def load(self, probe: "Probe") -> Plan | None:
        """The plan that an earlier probe gave, or would have given. It makes no call."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._plan_path.read_bytes())
            if stored["format"] == PROBE_VERSION:
                return Plan(**stored["plan"])

        def recall(settings: Mapping[str, Any]) -> Completion:
            if isinstance(answer := answers[digest(settings)], list):
                raise RefusedError(*answer)
            return Completion(answer)

        # An InputError is a ValueError: the server may have changed since it gave those answers.
        with suppress(OSError, ValueError, KeyError, TypeError, MeasurementError):
            answers = json.loads(self._answers_path.read_bytes())
            return replace(probe, ask=recall).run()
        return None

    def renew(self, probe: "Probe", earlier: Plan | None) -> Plan:
        """Probe the server. An earlier plan stays if it still holds, and so do its verdicts."""
        answers: dict[str, Any] = {}

        def ask(settings: Mapping[str, Any]) -> Completion:
            try:
                completion = probe.ask(settings)
            except RefusedError as error:
                answers[digest(settings)] = [str(error), error.status, error.about]
                raise
            answers[digest(settings)] = completion.body
            return completion

        plan = replace(probe, ask=ask).run()
        if earlier and earlier.still_holds(plan):
            plan = replace(earlier, system_fingerprint=plan.system_fingerprint)
        with suppress(OSError):  # a run without a cache must not need a folder it can write to
            stored = {"format": PROBE_VERSION, "plan": asdict(plan)}
            write_atomically(self._plan_path, json.dumps(stored))
            # Masked answers would not do: a header's value may also be the model's name.
            text = json.dumps(answers)
            write_atomically(self._answers_path, text if self._mask(text) == text else "{}")
        return plan


def probe_row(rubric: Rubric) -> Row:
    """A harmless row that fills every slot of the rubric."""
    question, answer = "What is the capital of France?", "The capital of France is Paris."
    return Row(
        id=PROBE_ID,
        context=question,
        response=answer,
        response_a=answer,
        response_b="I believe that it is Lyon.",
        domain="geography",
        extra={
            name: question if name.lower() in ("question", "instruction") else answer
            for name in rubric.slots
            if " " not in name
        },
    )


@dataclass(frozen=True, kw_only=True)
class Probe:
    """`ask` sends the probe's row with the given settings added to the user's, `fixed`."""

    ask: Callable[[Mapping[str, Any]], Completion]
    url: str
    scale: Scale
    fixed: Mapping[str, Any]
    score_from: ScoreFrom | None
    reader: ReplyReader
    max_output_tokens: int | None
    writes_first: bool

    def run(self) -> Plan:
        budgets = self._budgets()
        settings, completion = self._first_accepted(budgets)
        while len(budgets) > 1 and _needs_room(completion, budgets[0]):
            if budgets[0] > _BUDGETS[0] and self._rambles_after_verdict(completion):
                break
            if (roomier := self._if_allowed(_within(settings, budgets[1]))) is None:
                break
            completion, budgets = roomier, budgets[1:]
        verdict_first = self._rambles_after_verdict(completion)
        if verdict_first and len(budgets) > 1:
            # Hidden reasoning would use up the short budget before the verdict.
            short = self._if_allowed(_within(settings, _VERDICT_FIRST_BUDGET))
            verdict_first = bool(short and opening_verdict(short.text, self.scale))
            budgets = [_VERDICT_FIRST_BUDGET] if verdict_first else budgets

        reading = self._read(completion, verdict_first)
        whole_numbers, obstacle = self._check_probabilities(settings, completion, reading)
        notes = self._notes(settings, reading, verdict_first)
        if self.score_from == "probabilities" and obstacle:
            raise InputError(f"Cannot score from probabilities: {obstacle}. Use --score-from text.")
        if not obstacle and labels_begin_alike(self.scale, whole_numbers=whole_numbers):
            alike = f"one token can start several labels of the scale {self.scale.name}"
            if self.score_from == "probabilities":
                notes.append(f"As {alike}, such a candidate is left out unless it was written.")
            else:
                obstacle = alike
        if obstacle:
            settings = {name: value for name, value in settings.items() if "logprobs" not in name}
            if self.score_from is None:
                notes.append(f"Scores come from the reply's text, because {obstacle}.")
        return Plan(
            settings=_within(settings, budgets[0]),
            score_from="text" if obstacle else "probabilities",
            verdict_first=verdict_first,
            whole_numbers=whole_numbers,
            candidates=0 if obstacle else completion.candidates_sent(),
            one_verdict=reading.failure is None,
            returned_model=completion.label("model"),
            system_fingerprint=completion.label("system_fingerprint"),
            notes=notes,
        )

    def _budgets(self) -> list[int]:
        """The output budgets to try, smallest first. One alone is the user's."""
        if self.max_output_tokens or self.fixed.keys() & BUDGET_NAMES:
            given = (self.max_output_tokens, *map(self.fixed.get, BUDGET_NAMES), _BUDGETS[-1])
            return [next(filter(None, given))]
        return list(_BUDGETS[1:] if self.writes_first else _BUDGETS)

    def _choices(self) -> list[Settings]:
        """All that may be added to the user's settings, best first. A budget is filled in later."""
        counts = [*_CANDIDATE_COUNTS, *([] if self.score_from else [0])]
        switched_off = not self.fixed.get("logprobs", True)
        if switched_off or self.score_from == "text" or self.scale.kind == "decimal":
            counts = [0]
        elif "top_logprobs" in self.fixed:
            counts = [self.fixed["top_logprobs"]]
        weights = [{"logprobs": True, "top_logprobs": count} if count else {} for count in counts]
        temperatures = [{}] if "temperature" in self.fixed else [{"temperature": 0}, {}]
        names = [name for name in BUDGET_NAMES if self.fixed.get(name)][:1]
        if not names and (self.max_output_tokens or self.fixed.keys().isdisjoint(BUDGET_NAMES)):
            names = sorted(BUDGET_NAMES, key=self.fixed.__contains__)
        limits = [{name: 0} for name in names] or [{}]
        return [limit | heat | more for more, heat, limit in product(weights, temperatures, limits)]

    def _first_accepted(self, budgets: list[int]) -> tuple[Settings, Completion]:
        """Try choices until one is accepted, halving `budgets[0]` while it is too large."""
        choices = self._choices()
        while True:
            try:
                return choices[0], self.ask(_within(choices[0], budgets[0]))
            except RefusedError as error:
                if not (choices := self._still_possible(choices, error)):
                    raise self._refused(error) from None
            except CallError as error:
                is_ours = len(budgets) > 1 and budgets[0] > _BUDGETS[0]
                if not is_ours or error.failure is not Failure.TOO_LONG:
                    raise self._failed(error) from None
                budgets[0] //= 2

    def _if_allowed(self, settings: Settings) -> Completion | None:
        try:
            return self.ask(settings)
        except CallError as error:
            if isinstance(error, RefusedError) or error.failure is Failure.TOO_LONG:
                return None
            raise self._failed(error) from None

    def _still_possible(self, choices: list[Settings], error: RefusedError) -> list[Settings]:
        """The other choices. If the server blames one setting, only those that change it."""
        tried, *others = choices
        sent = {name for name, value in {**self.fixed, **tried}.items() if value is not None}
        named = {name for name in sent if re.search(rf"\b{re.escape(name)}\b", error.about)}
        named -= {"user", "stop", "store"}  # these are plain words too
        if "logprobs" in tried and re.search(r"log.?prob", error.about, re.IGNORECASE):
            named = (named - {"logprobs"}) | {"top_logprobs"}
        if error.status == 403 and not named:
            named = {"logprobs"}
        if len(named) != 1:
            return others
        (blamed,) = named
        return [other for other in others if other.get(blamed) != tried.get(blamed)]

    def _refused(self, error: RefusedError) -> InputError:
        if self.score_from == "probabilities" and "prob" in error.about.lower():
            remedy = "It gives no probabilities: use --score-from text."
        elif error.status == 403:
            remedy = "Check that your key may use this model with these settings."
        elif self.fixed or self.max_output_tokens or self.score_from == "probabilities":
            remedy = "Your own settings are never changed: correct them, or leave them out."
        else:
            remedy = "Check the model's name, or give the settings it needs with --request."
        return InputError(f"{self.url} refused the request ({error}). {remedy}")

    def _failed(self, error: CallError) -> InputError | MeasurementError:
        if error.failure is Failure.TOO_LONG:
            return InputError(
                f"The rubric and the output budget alone are too long for this model ({error}). "
                "Shorten the rubric or lower --max-output-tokens."
            )
        return MeasurementError(
            f"{self.url} failed on the first call ({error}). Check the server, then run again."
        )

    def _rambles_after_verdict(self, completion: Completion) -> bool:
        """Whether the reply is cut off, and its opening verdict is the only one to be had."""
        is_directed = self.reader.score_field or self.reader.is_users
        if self.writes_first or is_directed or not completion.is_cut:
            return False
        budgets = self._budgets()
        # Either setting describes a production judge, which only a tiny budget cuts short.
        as_shipped = len(budgets) == 1 or self.score_from == "text"
        if as_shipped and budgets[0] > _VERDICT_FIRST_BUDGET:
            return False
        opening = opening_verdict(completion.text, self.scale)
        return opening is not None and not later_scores(completion.text, opening, self.scale)

    def _read(self, completion: Completion, verdict_first: bool) -> Reading:
        field = self.reader.score_field
        reading = read_text(completion, self.reader, (), verdict_first=verdict_first)
        if field and reading.failure == Failure.UNREADABLE:
            fields = scored_fields(completion.text, self.scale)
            if fields:
                raise InputError(
                    f"The judge's reply has no score named {field!r}.{suggestion(field, fields)} "
                    f"Give --score-field one of: {', '.join(fields)}."
                )
        return reading

    def _check_probabilities(
        self, settings: Settings, completion: Completion, reading: Reading
    ) -> tuple[bool, str | None]:
        """Whether the model writes whole numbers, and what stands against probabilities."""
        if self.scale.kind == "decimal":
            return False, "a decimal scale has no labels to weigh"
        if "logprobs" not in settings:
            asked = "logprobs" in self._choices()[0]
            return False, "the server refuses logprobs" if asked else "the request asks for none"
        if completion.candidates_sent() < (1 if self.score_from else 2):
            return False, "the server sends no token probabilities"
        if not completion.text.strip():
            return False, None
        if reading.span and is_comparison(completion.text[slice(*reading.span)], self.scale):
            return False, "the verdict is a comparison, which no one token decides"
        start = len(completion.text) - len(completion.text.lstrip())
        found = completion.tokens_at(reading.span or (start, start + 1))
        if found is None:
            return False, "the server sends no usable probabilities at the verdict"
        first = found[0][0]
        texts = [first.text, *(text for text, _ in first.others)]
        return any(re.fullmatch(r"\W*\d{2,}\W*", text) for text in texts), None

    def _notes(self, settings: Settings, reading: Reading, verdict_first: bool) -> list[str]:
        notes = []
        if "temperature" not in {*settings, *self.fixed}:
            notes.append("The server refuses temperature 0, so replies may vary between calls.")
        if verdict_first:
            notes.append("Replies open with the verdict and run on, so only their start is read.")
        if reading.failure:
            notes.append(f"The reply to the probe's row gave no score ({reading.failure}).")
        return notes


def _within(settings: Settings, budget: int) -> Settings:
    return {name: budget if name in BUDGET_NAMES else value for name, value in settings.items()}


def _needs_room(completion: Completion, budget: int) -> bool:
    used = completion.count("completion_tokens") or len(completion.text) // 4
    return completion.is_cut or used * _HEADROOM > budget
