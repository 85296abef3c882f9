"""What `make_judge` returns: a back end behind a client, with its scores turned the right way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from voirdire.data import Row
from voirdire.judges.backend import Backend, Identity
from voirdire.judges.client import Client, Model, ModelChangedError, Trust
from voirdire.judges.column import ColumnJudge
from voirdire.judges.function import ClassJudge, guarded_scores
from voirdire.judges.judge import Differentiable, Judge, Usage, Vector, Wrapper, rubric_asked_for
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import ANY_NUMBER
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.traits import compares_pairs, direction
from voirdire.judges.verdict import Failure, RawVerdict, Tally, Verdict
from voirdire.storage import digest


class OnClient(Wrapper):
    """A judge whose calls go through `client`, and whose higher score is the better one."""

    client: Client

    def __init__(self, inner: Judge, client: Client, settings: JudgeSettings) -> None:
        super().__init__(inner)
        self._settings = settings
        self._turns = settings.better == "lower" and direction(inner) > 0
        scale = (inner.scale or ANY_NUMBER).reversed() if self._turns else inner.scale
        vars(self).update(client=client, scale=scale)

    @property
    def usage(self) -> Usage:
        return self.client.usage

    def describe(self) -> dict[str, Any]:
        return self.inner.describe() | ({"better": "lower"} if direction(self) < 0 else {})

    def _turned(self, verdict: Verdict) -> Verdict:
        """Under a pair rubric, the response that the judge picks loses."""
        if not self._turns or verdict.score is None:
            return verdict
        return replace(verdict, score=float(compares_pairs(self)) - verdict.score)

    def _turned_gradient(self, gradient: Vector | None) -> Vector | None:
        return -gradient if self._turns and gradient is not None else gradient


class Adopted(OnClient):
    """A judge that was made elsewhere, or a wrapper round one. Its own budget still holds."""

    def change(self) -> object:
        # What a user's wrapper does is in its code, so its `identity` cannot speak for all of it.
        return self._turns if isinstance(self.inner, Wrapper) else None

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        with self.client.lent():
            if isinstance(self.inner, Wrapper):
                return list(map(self._turned, self.inner.score(rows)))
            asking = self.client.in_charge()
            earlier = asking.tally + Tally()
            verdicts = dict(guarded_scores(self.inner, rows))
        asking.tally = earlier  # what counts is what the wrapper made of the verdicts inside it
        return asking.tally.count([self._turned(verdicts[at]) for at in range(len(rows))])

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        with self.client.lent():
            return self._turned_gradient(super().gradient(row, marked, word))


class MadeJudge(OnClient):
    """A back end behind a client."""

    inner: Backend

    def __init__(
        self, backend: Backend, client: Client, settings: JudgeSettings, trust: Trust, source: Any
    ) -> None:
        super().__init__(backend, client, settings)
        self._model = _Verdicts(backend, settings, trust, source)
        self._twins: dict[Rubric, Judge] = {}
        if isinstance(backend, ClassJudge):
            vars(self).update(rubric=backend.judge.rubric)

    @property
    def identity(self) -> object:  # type: ignore[override]
        s = self._settings
        # A stage would keep what a cache only lends: it is never asked again, or read anew.
        is_users = self._model.trust in (Trust.DECLARED, Trust.NONE)
        if is_users or callable(s.reader) or str(s.reader).startswith("python:"):
            return None
        return [self._model.verdicts, self._turns, s.min_mass, s.may_shorten]

    @property
    def usage(self) -> Usage:
        self.client.usage += self._model.overhead()
        return self.client.usage

    def with_rubric(self, rubric: Rubric) -> Self:
        twin = super().with_rubric(rubric)
        vars(twin)["_model"] = replace(self._model, backend=twin.inner)
        return twin

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        if self.rubric and (wanted := rubric_asked_for(self.rubric)) != self.rubric:
            if wanted not in self._twins:
                self._twins[wanted] = self.with_rubric(wanted)
            return self._twins[wanted].score(rows)
        self.inner.rubric.check(rows)
        client = self.client.in_charge()
        if isinstance(self.inner, ColumnJudge):
            verdicts = self.inner.score(rows)
        else:
            verdicts = client.ask(self._model, rows, self.client)
        return client.tally.count([self._turned(self._vetted(verdict)) for verdict in verdicts])

    def _vetted(self, verdict: Verdict) -> Verdict:
        """After the cache, so that allowing more costs no call."""
        verdict = verdict.plain() if isinstance(verdict, RawVerdict) else verdict
        if verdict.score is None:
            return verdict
        if verdict.truncated and not self._settings.may_shorten:
            return replace(verdict, score=None, failure=Failure.TRUNCATED)
        if verdict.mass is not None and verdict.mass < self._settings.min_mass:
            return replace(verdict, score=None, failure=Failure.LOW_MASS)
        return verdict

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        asked = _Gradients(self._model, self._turns)
        (found,) = self.client.in_charge().ask(asked, [(row, marked, word)], self.client)
        if found.failure:
            return None
        return self._turned_gradient(np.array(found.values, dtype=np.float32))

    def states(self, rows: Sequence[Row]) -> list[list[float] | None]:
        """A local language model's hidden state on each row. Each counts as a call."""
        found = self.client.in_charge().ask(_States(self._model), rows, self.client)
        return [None if each.failure else each.values for each in found]


@dataclass
class _Verdicts(Model[Row, Verdict]):
    """Where a back end can read a reply anew, the reply is kept: another reader costs no call."""

    backend: Backend
    settings: JudgeSettings
    trust: Trust
    source: object

    def __post_init__(self) -> None:
        self.name, self.uses_cache = self.backend.name, self.settings.use_cache
        self._charged = Usage()

    def _versioned(self, identity: Identity) -> Identity:
        version = self.settings.judge_version
        return identity | {"version": version} if identity and version else identity

    @property
    def verdicts(self) -> str:
        return self._marks[0]

    @property
    def _marks(self) -> tuple[str, list[str]]:
        # A class's identity is an attribute, which its user may change between two calls.
        return self._work_out_marks() if isinstance(self.backend, ClassJudge) else self._fixed_marks

    @cached_property
    def _fixed_marks(self) -> tuple[str, list[str]]:
        return self._work_out_marks()

    def _work_out_marks(self) -> tuple[str, list[str]]:
        identity = self._versioned(self.backend.cache_identity()) or {}
        verdicts = digest(identity)
        if replies := self._versioned(self.backend.reply_identity()):
            return verdicts, [digest(["replies", replies]), verdicts]
        # The first release kept a search's screening verdicts apart.
        return verdicts, [verdicts, digest(identity | {"screen": "prefix"})]

    def mark(self) -> str:
        return self._marks[1][0]

    def keys(self, prompt: Row) -> list[str]:
        seen = self.backend.row_key(prompt)
        return [digest([mark, seen]) for mark in self._marks[1]]

    def stream(self, prompts: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        with self._watching():
            yield from self.backend.stream(prompts)

    def renew(self) -> None:
        with self._watching():
            self.backend.renew()

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except ModelChangedError:
            vars(self).pop("_fixed_marks", None)
            raise

    def restore(self, stored: Any, prompt: Row) -> Verdict:
        return self.backend.reread((RawVerdict if "raw" in stored else Verdict)(**stored), prompt)

    def cost(self, reply: Verdict) -> Usage:
        return Usage(1, 0, reply.prompt_tokens or 0, reply.output_tokens or 0)

    def outcome(self, reply: Verdict) -> object:
        return reply.failure or round(reply.score or 0.0, 3)

    def overhead(self) -> Usage:
        before, self._charged = self._charged, self.backend.usage
        return self._charged - before


@dataclass(frozen=True)
class _Gradient:
    values: list[list[float]]
    failure: str | None = None


_Asked = tuple[Row, str, str]


class _Gradients(Model[_Asked, _Gradient]):
    def __init__(self, verdicts: _Verdicts, turns: bool) -> None:
        self.name, self.source, self.trust = verdicts.name, verdicts.source, verdicts.trust
        self.uses_cache, self._verdicts = verdicts.uses_cache, verdicts
        # Earlier releases stored a cost model's gradients with their sign turned.
        self._kind = "unturned token gradients" if turns else "token gradients"

    def mark(self) -> str:
        return self._verdicts.verdicts

    def keys(self, prompt: _Asked) -> list[str]:
        row, *place = prompt
        return [digest([self.mark(), self._verdicts.backend.row_key(row), self._kind, *place])]

    def stream(self, prompts: Sequence[_Asked]) -> Iterator[tuple[int, _Gradient]]:
        for at, asked in enumerate(prompts):
            found = cast(Differentiable, self._verdicts.backend).gradient(*asked)
            yield at, _Gradient([], "none") if found is None else _Gradient(found.tolist())

    def restore(self, stored: Any, prompt: _Asked) -> _Gradient:
        return _Gradient(stored) if isinstance(stored, list) else _Gradient(**stored)

    def cost(self, reply: _Gradient) -> Usage:
        return Usage(calls=1, gradient_calls=1)


@dataclass(frozen=True)
class _State:
    values: list[float]
    failure: str | None = None


class _States(Model[Row, _State]):
    def __init__(self, verdicts: _Verdicts) -> None:
        self.name, self.source, self.trust = verdicts.name, verdicts.source, verdicts.trust
        self.uses_cache, self._verdicts = verdicts.uses_cache, verdicts

    def mark(self) -> str:
        return self._verdicts.verdicts

    def keys(self, prompt: Row) -> list[str]:
        return [digest([self.mark(), self._verdicts.backend.row_key(prompt), "hidden state"])]

    def stream(self, prompts: Sequence[Row]) -> Iterator[tuple[int, _State]]:
        for at, found in cast(Any, self._verdicts.backend).hidden_states(prompts):
            yield at, _State([], Failure.ERROR) if found is None else _State(found)

    def restore(self, stored: Any, prompt: Row) -> _State:
        return _State(**stored)

    def cost(self, reply: _State) -> Usage:
        return Usage(calls=1)
