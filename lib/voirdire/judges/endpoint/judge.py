"""A judge behind any server that speaks OpenAI's chat-completions protocol."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

from voirdire.data import Row
from voirdire.errors import InputError, MeasurementError
from voirdire.judges.backend import Backend
from voirdire.judges.endpoint.calls import Endpoint, ShortenedError
from voirdire.judges.endpoint.client import CallError, RefusedError
from voirdire.judges.endpoint.completion import Completion, label_masses, read_text
from voirdire.judges.endpoint.probe import (
    PROBE_ID,
    PROBE_VERSION,
    Plan,
    Probe,
    StoredProbe,
    probe_row,
)
from voirdire.judges.judge import Usage
from voirdire.judges.parsing.parse import PARSER_VERSION, SeveralCriteriaError
from voirdire.judges.parsing.replies import ReplyReader
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure, RawVerdict, Verdict
from voirdire.storage import digest


class _NoProbabilitiesError(CallError):
    """A reply lacks the probabilities that the run scores from. Its text must not stand in."""


class EndpointJudge(Backend):
    """Asks an endpoint for each verdict, several at a time.

    One probe fixes the request settings and the kind of score. Its outcome is stored, so a rerun
    whose verdicts are all cached makes no call.
    """

    scale: Scale

    def __init__(self, model: str, rubric: Rubric, scale: Scale, settings: JudgeSettings) -> None:
        self.name, self.rubric, self.scale = f"openai:{model}", rubric, scale
        self._endpoint = Endpoint(model, settings)
        self._connection, self._fixed = self._endpoint.connection, self._endpoint.fixed
        self._reader = ReplyReader(scale, settings.score_field, settings.reader)
        reads_text = self._reader.reads_text(settings.score_from)
        self._score_from = "text" if reads_text and settings.reader else settings.score_from
        self._max_output_tokens, self._probe_usage = settings.max_output_tokens, Usage()
        self._reader.require_labels(self._prompt)
        if not settings.use_cache:
            self._stored_probe.forget()

    @property
    def usage(self) -> Usage:
        return self._probe_usage

    def describe(self) -> dict[str, Any]:
        plan = self._plan
        extra = self._endpoint.request.get("extra_body") or {}
        sent = {**self._fixed, **plan.settings}
        return {
            "base_url": self._connection.url,
            "returned_model": plan.returned_model,
            "system_fingerprint": plan.system_fingerprint,
            "score_from": plan.score_from,
            **self._reader.describe(),
            "top_logprobs": plan.candidates,
            "request": {
                name: value
                for name, value in sent.items()
                if name not in extra and value is not None
            },
            "system": self._endpoint.system,
            # Names only: either may hold a credential.
            "extra_body": sorted(extra),
            "headers": sorted(self._endpoint.request.get("headers") or {}),
            "notes": list(plan.notes),
        }

    def cache_identity(self) -> dict[str, Any]:
        plan = self._plan
        # The fingerprint is left out, as it varies from call to call on one unchanged model.
        return self._asked_for() | {
            "parser": PARSER_VERSION,
            "settings": plan.settings,
            "score_from": plan.score_from,
            "candidates": plan.candidates,
            "verdict_first": plan.verdict_first,
            "whole_numbers": plan.whole_numbers,
            "returned_model": plan.returned_model,
        }

    def reply_identity(self) -> dict[str, Any]:
        plan = self._plan
        # Candidates are kept only for tokens that this scale could need.
        labels = sorted(self.scale.values) if plan.score_from == "probabilities" else None
        return self._sent() | {"plan": [plan.settings, plan.returned_model], "labels": labels}

    def with_rubric(self, rubric: Rubric) -> Self:
        # A new wording needs its own probe, but must not change the kind of score.
        twin = super().with_rubric(rubric)
        twin._score_from, twin._probe_usage = self._plan.score_from, Usage()
        for name in ("_plan", "_prompt"):
            twin.__dict__.pop(name, None)
        return twin

    @cached_property
    def _prompt(self) -> Rubric:
        """The rubric below the request's system message."""
        system = self._endpoint.system
        if system and self.rubric.has_system:
            raise InputError("Both the rubric and the request have a system message. Keep one.")
        return self.rubric.with_system(system) if system else self.rubric

    def row_key(self, row: Row) -> object:
        filled = self._prompt.fill(row)  # so that a slot with no column stops the run before a call
        is_as_written = filled.messages[0]["content"] == self._endpoint.system
        return self.rubric.fill(row).text if is_as_written else filled.text

    def count_tokens(self, row: Row) -> int:
        return len(self._prompt.fill(row).text) // 4 + 1

    def gives_whole_scores(self) -> bool:
        return self._plan.score_from == "text" and self.scale.kind != "decimal"

    def _sent(self) -> dict[str, Any]:
        """All that the user puts in a request, the row aside."""
        # As text, because the order of a schema's fields decides whether reasoning comes first.
        fixed = {name: json.dumps(value) for name, value in self._fixed.items()}
        return {
            "judge": self.name,
            "base_url": self._connection.url,
            "routing": self._connection.routing(),
            "request": digest([self._endpoint.system, fixed, self._max_output_tokens]),
            "rubric": digest(self.rubric.text),
        }

    def _asked_for(self) -> dict[str, Any]:
        scale = [self.scale.kind, self.scale.name]
        return self._sent() | self._reader.describe() | {"scale": scale, "probe": PROBE_VERSION}

    @property
    def _stored_probe(self) -> StoredProbe:
        plan_key = digest([self._asked_for(), self._score_from])
        return StoredProbe(plan_key, digest(self._sent()), self._connection)

    @cached_property
    def _plan(self) -> Plan:
        structured = self._fixed.get("response_format") or self._fixed.get("tools")
        probe = Probe(
            ask=self._ask_probe_row,
            url=self._connection.url,
            scale=self.scale,
            fixed=self._fixed,
            score_from=self._score_from,
            reader=self._reader,
            max_output_tokens=self._max_output_tokens,
            expects_prose=bool(structured) or self._prompt.asks_for_prose,
        )
        return self._stored_probe.plan(probe)

    def _ask(self, row: Row, settings: Mapping[str, Any], stop: threading.Event) -> Completion:
        messages = self._prompt.fill(row, lenient=row.id == PROBE_ID).messages
        return self._endpoint.complete(messages, {**self._fixed, **settings}, stop)

    def _ask_probe_row(self, settings: Mapping[str, Any]) -> Completion:
        self._probe_usage += Usage(calls=1)
        completion = self._ask(probe_row(self._prompt), settings, threading.Event())
        self._probe_usage += Usage(
            prompt_tokens=completion.count("prompt_tokens") or 0,
            output_tokens=completion.count("completion_tokens") or 0,
        )
        return completion

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        if not rows:
            return
        plan, stop = self._plan, threading.Event()
        fault, is_checked = None, False
        for index, outcome in self._endpoint.stream(
            lambda index, stop: self._judge(rows[index], plan, stop), len(rows), stop
        ):
            is_suspect = isinstance(outcome, RefusedError | _NoProbabilitiesError)
            if is_suspect and not is_checked and not stop.is_set():
                fault, is_checked = self._plan_fault(plan), True
                if fault:
                    stop.set()
            if isinstance(outcome, CallError):
                was_cut = isinstance(outcome, ShortenedError)
                outcome = Verdict(failure=outcome.failure, reply=str(outcome), truncated=was_cut)
            yield index, outcome
        if fault:
            raise fault

    def _plan_fault(self, plan: Plan) -> Exception | None:
        """Tell a row that the server dislikes from settings that it no longer accepts."""
        try:
            completion = self._ask_probe_row(plan.settings)
            if plan.score_from == "text" or completion.candidates_sent():
                return None
            cause = "it sends no probabilities"
        except RefusedError as error:
            cause = str(error)
        except CallError:
            return None
        except (InputError, MeasurementError) as error:
            return error
        self._stored_probe.forget()
        return MeasurementError(
            f"{self._connection.url} no longer accepts the settings found earlier ({cause}). "
            "They are now forgotten: run again to probe afresh."
        )

    def _judge(self, row: Row, plan: Plan, stop: threading.Event) -> Verdict:
        completion = self._ask(row, plan.settings, stop)
        returned = completion.label("model")
        if returned and plan.returned_model and returned != plan.returned_model:
            self._stored_probe.forget()
            raise MeasurementError(
                f"{self._connection.url} now answers as {returned!r}, not {plan.returned_model!r}. "
                "Verdicts of two models are never mixed: run again to start over with the new one."
            )
        mask = partial(self._connection.without_secrets, shortest=8)
        score, failure, mass = self._read(completion, row)
        if failure is Failure.ERROR:
            raise _NoProbabilitiesError("the reply has no probabilities at its verdict")
        weighed = self.scale if plan.score_from == "probabilities" else None
        return RawVerdict(
            score=score,
            failure=failure,
            mass=mass,
            reply=mask(completion.refusal or completion.text),
            prompt_tokens=completion.count("prompt_tokens"),
            output_tokens=completion.count("completion_tokens"),
            raw=completion.essentials(weighed, mask),
        )

    def reread(self, stored: Verdict, row: Row) -> Verdict:
        if isinstance(stored, RawVerdict):
            completion = Completion.restored(stored.reply, stored.raw)
        elif self._plan.score_from == "text" and not self._plan.verdict_first:
            if stored.failure in (Failure.FILTERED, Failure.REFUSED):
                return stored  # perhaps by a field of the completion, which was not kept
            completion = Completion.restored(stored.reply, {})
        else:
            return stored
        score, failure, mass = self._read(completion, row)
        return replace(stored, score=score, failure=failure, mass=mass)

    def _read(
        self, completion: Completion, row: Row
    ) -> tuple[float | None, str | None, float | None]:
        """The reply's score, its failure, and the probability on valid answers."""
        plan, texts = self._plan, [text for text in (*row.responses, row.context) if text]
        try:
            reading = read_text(completion, self._reader, texts, verdict_first=plan.verdict_first)
        except SeveralCriteriaError:
            if not plan.one_verdict:
                raise
            return None, Failure.UNREADABLE, None
        if plan.score_from == "text" or reading.failure or reading.span is None:
            return reading.score, reading.failure, None
        masses = label_masses(completion, reading, self.scale, whole_numbers=plan.whole_numbers)
        if not any(masses.values()):
            return None, Failure.ERROR, None
        score, mass = self.scale.expectation(masses)
        return score, None, min(mass, 1.0)
