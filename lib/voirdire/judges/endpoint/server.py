"""Many calls to one server: how many at once, when to give up, and whether it read each prompt."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from voirdire.calling import Result, dispatch
from voirdire.errors import MeasurementError
from voirdire.judges.endpoint.address import Address
from voirdire.judges.endpoint.completion import Completion
from voirdire.judges.endpoint.connection import CallError, Connection, EmptyReplyError, RefusedError
from voirdire.judges.endpoint.request import body_settings, load_request
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure

_MOST_ERRORS_IN_A_ROW = 8
_LONGEST_GAP = 0.005  # seconds between the starts of two calls
_CATCH_UP = 0.01  # seconds of lateness that the next starts may make up
_LEAST_WINDOW = 500  # tokens; no server is set to read fewer
_FEW_WORDS = 16


class ShortenedError(CallError):
    """The server answered, but had silently dropped part of the prompt."""


class Server:
    """An endpoint with the user's request settings. `fixed` are those that go in every body."""

    def __init__(self, model: str, settings: JudgeSettings) -> None:
        self.request = load_request(settings.request or {})
        self.fixed, self.system = body_settings(self.request), self.request.get("system")
        self.address = Address(settings.base_url, settings.api_key_env, self.request)
        self.connection = Connection(self.address, settings.timeout)
        self._model, self._concurrency = model, settings.concurrency
        self._errors_in_a_row, self._next_start = 0, 0.0
        self._checking = threading.Lock()
        self._counts: set[int] = set()
        # The most tokens that it was seen to read. OpenAI refuses what does not fit.
        self._holds = math.inf if self.address.is_openai else _LEAST_WINDOW
        self._adds_few, self._count_when_cut = False, 0

    def complete(self, messages: list[dict[str, str]], settings: Mapping[str, Any]) -> Completion:
        """The server's answer to the whole prompt. A setting that is None is not sent."""
        sent = {name: value for name, value in settings.items() if value is not None}
        body = {"model": self._model, "messages": messages, **sent}
        completion = self.connection.complete(body)
        if (tokens := completion.count("prompt_tokens")) and self._was_shortened(body, tokens):
            raise ShortenedError(
                f"The server read only {tokens:,} tokens of a longer prompt. Raise its context "
                "length: for Ollama, OLLAMA_CONTEXT_LENGTH.",
                Failure.TOO_LONG,
            )
        return completion

    def _was_shortened(self, body: dict[str, Any], tokens: int) -> bool:
        """Whether the server counts the same tokens when words are added to the first turn.

        That is so if it cuts prompts to a fixed length, and also if it drops the earliest turns.
        Tokens that it adds, as for tools, are in both counts.
        """
        if self._holds == math.inf:
            return False
        size = len(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
        turns = [at for at, message in enumerate(body["messages"]) if message["role"] != "system"]
        self._counts.add(tokens)
        if len(turns) > 1:  # what is left may be short, so only bytes bound the true length
            most, is_suspect = size, len(self._counts) > 1 or tokens >= _LEAST_WINDOW
        else:
            most, is_suspect = max(tokens, size // 3), _LEAST_WINDOW <= tokens <= size
        if not is_suspect or most < self._holds:
            return False
        with self._checking:
            if most < self._holds:
                return False
            if self._count_when_cut and len(turns) <= 1:
                return abs(tokens - self._count_when_cut) <= 1
            # Enough that, if it all fits, prompts of like length need no check.
            words = _FEW_WORDS if self._adds_few else max(most * 3 // 2 - tokens, _FEW_WORDS)
            count = self._count_with_more(body, next(iter(turns), 0), words)
            self._holds = max(self._holds, count)
            if count < tokens + 0.8 * (_FEW_WORDS if self._adds_few else words):
                self._adds_few, self._count_when_cut = True, int(count)
            return abs(count - tokens) <= 1

    def _count_with_more(self, body: dict[str, Any], turn: int, words: int) -> float:
        """The prompt's tokens with words added. Infinite if the server refuses rather than cuts."""
        messages = [dict(message) for message in body["messages"]]
        messages[turn]["content"] = "word " * words + messages[turn]["content"]
        try:
            longer = self.connection.complete(body | {"messages": messages})
        except CallError as error:
            if isinstance(error, RefusedError) or error.failure is Failure.TOO_LONG:
                return math.inf
            if self._adds_few:
                raise CallError(f"the check of the prompt's length failed: {error}") from None
            self._adds_few = True  # so many words may be over a rate limit or the timeout
            return self._count_with_more(body, turn, _FEW_WORDS)
        return longer.count("prompt_tokens") or math.inf

    def stream(
        self, call: Callable[[int], Result], count: int
    ) -> Iterator[tuple[int, Result | CallError]]:
        """Yield (index, result or its error) as each call is finished."""
        stop, last = threading.Event(), None

        def attempt(index: int) -> Result | CallError:
            try:
                return call(index)
            except CallError as error:
                return error

        for index, outcome in dispatch(attempt, count, may_start=self._await_turn, stop=stop):
            failed = isinstance(outcome, CallError) and outcome.failure is Failure.ERROR
            if not isinstance(outcome, EmptyReplyError):  # some rows leave a small model silent
                self._errors_in_a_row = self._errors_in_a_row + 1 if failed else 0
            if self._errors_in_a_row >= _MOST_ERRORS_IN_A_ROW and not stop.is_set():
                last = outcome
                stop.set()
            yield index, outcome
        if last:
            raise MeasurementError(
                f"{self.address.url} failed {_MOST_ERRORS_IN_A_ROW} calls in a row ({last}). "
                "Check the server or lower --concurrency, then run again: finished calls are kept."
            )

    def _await_turn(self, in_flight: int) -> bool:
        """Wait until the next call may start; False if another must finish first."""
        # Until the server has answered once, a wrong key should cost one call.
        if in_flight >= (self._concurrency if self.connection.has_answered else 1):
            return False
        # Calls that start together return together, and then all queue for the GIL.
        now = time.monotonic()
        start = max(now - _CATCH_UP, self._next_start)
        even_gap = self.connection.quickest_call / self._concurrency
        self._next_start = start + min(0.9 * even_gap, _LONGEST_GAP)
        if start > now:
            time.sleep(start - now)
        return True
