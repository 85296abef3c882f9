"""A judge behind any server that speaks OpenAI's chat-completions protocol."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from voirdire.data import Row
from voirdire.errors import InputError, MeasurementError
from voirdire.judges.backend import Backend
from voirdire.judges.client import ModelChangedError
from voirdire.judges.endpoint.completion import Completion, label_masses, read_text
from voirdire.judges.endpoint.connection import CallError
from voirdire.judges.endpoint.probe import (
    BUDGET_NAMES,
    PROBE_ID,
    PROBE_VERSION,
    Plan,
    Probe,
    StoredProbe,
    probe_row,
)
from voirdire.judges.endpoint.server import Server, ShortenedError
from voirdire.judges.judge import Usage
from voirdire.judges.parsing.parse import PARSER_VERSION, SeveralCriteriaError
from voirdire.judges.parsing.replies import ReplyReader
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure, RawVerdict, Verdict
from voirdire.storage import digest


class ServerChangedError(MeasurementError, ModelChangedError):
    """The server is no longer the one that the plan was made for."""


class EndpointJudge(Backend):
    """Asks an endpoint for each verdict, several at a time.

    One probe fixes the request settings and the kind of score. Its outcome is stored, so a rerun
    whose verdicts are all cached makes no call. Before any new verdict, the server is probed again.
    """

    scale: Scale

    def __init__(self, model: str, rubric: Rubric, scale: Scale, settings: JudgeSettings) -> None:
        self.name, self.rubric, self.scale = f"openai:{model}", rubric, scale
        self._server, self._settings = Server(model, settings), settings
        self._address, self._fixed = self._server.address, self._server.fixed
        self._reader = ReplyReader(scale, settings.score_field, settings.reader)
        reads_text = self._reader.reads_text(settings.score_from)
        self._score_from = "text" if reads_text and settings.reader else settings.score_from
        self._probe_usage, self._is_probed = Usage(), False
        self._reader.require_labels(self._prompt)

    @property
    def usage(self) -> Usage:
        return self._probe_usage

    def describe(self) -> dict[str, Any]:
        plan = self._plan
        extra = self._server.request.get("extra_body") or {}
        sent = {**self._fixed, **plan.settings}
        shown = {name: value for name, value in sent.items() if name not in extra}
        shown = {name: value for name, value in shown.items() if value is not None}
        return {
            "base_url": self._address.url,
            "returned_model": plan.returned_model,
            "system_fingerprint": plan.system_fingerprint,
            "score_from": plan.score_from,
            **self._reader.describe(),
            "top_logprobs": plan.candidates,
            "request": _masked(shown, self._address.mask),
            "system": _masked(self._server.system, self._address.mask),
            # Names only: either may hold a credential.
            "extra_body": sorted(extra),
            "headers": sorted(self._server.request.get("headers") or {}),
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
        fresh = {"_probe_usage": Usage(), "_is_probed": False}
        vars(twin).update(fresh, _score_from=self._plan.score_from)
        for name in ("_plan", "_prompt"):
            vars(twin).pop(name, None)
        return twin

    @cached_property
    def _prompt(self) -> Rubric:
        """The rubric below the request's system message."""
        system = self._server.system
        if system and self.rubric.has_system:
            raise InputError("Both the rubric and the request have a system message. Keep one.")
        return self.rubric.with_system(system) if system else self.rubric

    def row_key(self, row: Row) -> object:
        filled = self._prompt.fill(row)  # so that a slot with no column stops the run before a call
        is_as_written = filled.messages[0]["content"] == self._server.system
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
            "base_url": self._address.target,  # only ever hashed
            "routing": self._address.routing(),
            "request": digest([self._server.system, fixed, self._settings.max_output_tokens]),
            "rubric": digest(self.rubric.text),
        }

    def _asked_for(self) -> dict[str, Any]:
        scale = [self.scale.kind, self.scale.name]
        return self._sent() | self._reader.describe() | {"scale": scale, "probe": PROBE_VERSION}

    @property
    def _stored_probe(self) -> StoredProbe:
        reasons = ["reasoning"] if self._settings.reasoning else []
        plan_key = digest([self._asked_for(), self._score_from, *reasons])
        return StoredProbe(plan_key, digest(self._sent()), self._address.mask)

    @property
    def _probe(self) -> Probe:
        structured = self._fixed.get("response_format") or self._fixed.get("tools")
        return Probe(
            ask=self._ask_probe_row,
            url=self._address.url,
            scale=self.scale,
            fixed=self._fixed,
            score_from=self._score_from,
            reader=self._reader,
            max_output_tokens=self._settings.max_output_tokens,
            writes_first=bool(structured or self.rubric.reasoning),
        )

    @cached_property
    def _plan(self) -> Plan:
        stored = self._stored_probe.load(self._probe) if self._settings.use_cache else None
        plan = stored or self._stored_probe.renew(self._probe, None)
        self._is_probed = stored is None
        return plan

    def renew(self) -> None:
        earlier = self._plan
        if not self._is_probed:
            self._plan, self._is_probed = self._stored_probe.renew(self._probe, earlier), True
            if not earlier.still_holds(self._plan):
                raise self._changed(self._plan.returned_model, earlier)

    def _changed(self, model: str | None, earlier: Plan) -> ServerChangedError:
        change = "no longer answers as it did when it was last probed"
        if model != earlier.returned_model:
            change = f"now answers as {model!r}, not {earlier.returned_model!r}"
        return ServerChangedError(
            f"{self._address.url} {change}. Verdicts of two models are never mixed: run again to "
            "start over with the new one."
        )

    def _ask(self, row: Row, settings: Mapping[str, Any]) -> Completion:
        messages = self._prompt.fill(row, lenient=row.id == PROBE_ID).messages
        return self._server.complete(messages, {**self._fixed, **settings})

    def _ask_probe_row(self, settings: Mapping[str, Any]) -> Completion:
        self._probe_usage += Usage(calls=1)
        completion = self._ask(probe_row(self._prompt), settings)
        self._probe_usage += Usage(
            prompt_tokens=completion.count("prompt_tokens") or 0,
            output_tokens=completion.count("completion_tokens") or 0,
        )
        return completion

    def _ask_with_room(self, row: Row, plan: Plan) -> Completion:
        """vLLM refuses a prompt that fits if the budget does not. With none, it uses the rest."""
        try:
            return self._ask(row, plan.settings)
        except CallError as error:
            is_users = self._settings.max_output_tokens or self._fixed.keys() & BUDGET_NAMES
            if is_users or error.failure != Failure.TOO_LONG or isinstance(error, ShortenedError):
                raise
        return self._ask(row, plan.settings | dict.fromkeys(BUDGET_NAMES))

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        if not rows:
            return
        plan = self._plan
        try:
            for at, outcome in self._server.stream(lambda n: self._judge(rows[n], plan), len(rows)):
                if isinstance(outcome, CallError):
                    cut = isinstance(outcome, ShortenedError)
                    outcome = Verdict(failure=outcome.failure, reply=str(outcome), truncated=cut)
                yield at, outcome
        except ServerChangedError:
            self._is_probed = False
            self.renew()  # so that the next run finds the new plan
            raise

    def _judge(self, row: Row, plan: Plan) -> Verdict:
        completion, mask = self._ask_with_room(row, plan), self._address.mask
        returned = completion.label("model")
        if returned and plan.returned_model and returned != plan.returned_model:
            raise self._changed(returned, plan)
        score, failure, mass = self._read(completion, row)
        if failure is Failure.ERROR:  # its text must not stand in
            raise CallError("the reply has no probabilities at its verdict")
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
        elif not stored.reply.strip() and stored.failure == Failure.UNREADABLE:
            return replace(stored, failure=Failure.ERROR)  # so that it is asked again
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


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _masked(item, mask) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value
