"""Many calls to one endpoint: how many at once, when to give up, and what it left unread."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from voirdire.errors import MeasurementError
from voirdire.judges.dispatch import Result, dispatch
from voirdire.judges.endpoint.client import CallError, Connection, RefusedError
from voirdire.judges.endpoint.completion import Completion
from voirdire.judges.endpoint.request import body_settings, load_request
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure

_MOST_ERRORS_IN_A_ROW = 8
_LONGEST_GAP = 0.005  # seconds between the starts of two calls
_CATCH_UP = 0.01  # seconds of lateness that the next starts may make up
_LEAST_WINDOW = 500  # tokens; no server is set to read fewer


class ShortenedError(CallError):
    """The server answered, but had silently dropped part of the prompt."""


class Endpoint:
    """An endpoint with the user's request settings. `fixed` are those that go in every body."""

    def __init__(self, model: str, settings: JudgeSettings) -> None:
        self.request = load_request(settings.request or {})
        self.fixed, self.system = body_settings(self.request), self.request.get("system")
        self.connection = Connection(
            settings.base_url,
            api_key_env=settings.api_key_env,
            headers=self.request.get("headers") or {},
            timeout=settings.timeout,
        )
        self._model, self._concurrency = model, settings.concurrency
        self._errors_in_a_row, self._next_start = 0, 0.0
        self._checking = threading.Lock()
        self._whole_bytes = self._whole_tokens = 0.0  # up to which prompts are read whole
        self._window = 0  # the tokens that the server counts for a prompt that it cut

    def complete(
        self, messages: list[dict[str, str]], settings: Mapping[str, Any], stop: threading.Event
    ) -> Completion:
        """The server's answer to the whole prompt. A setting that is None is not sent."""
        sent = {name: value for name, value in settings.items() if value is not None}
        body = {"model": self._model, "messages": messages, **sent}
        completion = Completion(self.connection.complete(body, stop))
        tokens = completion.count("prompt_tokens") or 0
        size = sum(len(message["content"].encode(errors="replace")) for message in messages)
        if _LEAST_WINDOW <= tokens <= size and self._was_shortened(body, size, tokens, stop):
            raise ShortenedError(
                f"The server read only {tokens:,} tokens of a longer prompt. Raise its context "
                "length: for Ollama, OLLAMA_CONTEXT_LENGTH.",
                Failure.TOO_LONG,
            )
        return completion

    def _was_shortened(
        self, body: Mapping[str, Any], size: int, tokens: int, stop: threading.Event
    ) -> bool:
        """Whether the count is the server's limit: a prompt twice as long then counts no more."""
        with self._checking:
            if not self._window and (size > self._whole_bytes or tokens > self._whole_tokens):
                doubled = [m | {"content": f". {m['content']} " * 2} for m in body["messages"]]
                try:
                    again = self.connection.complete({**body, "messages": doubled}, stop)
                except CallError as error:
                    if isinstance(error, RefusedError) or error.failure is Failure.TOO_LONG:
                        self._whole_bytes = self._whole_tokens = math.inf  # it refuses, not cuts
                    return False
                if (count := Completion(again).count("prompt_tokens") or 0) > 1.6 * tokens:
                    self._whole_bytes = max(self._whole_bytes, 1.5 * size)
                    self._whole_tokens = max(self._whole_tokens, 0.9 * count)
                else:
                    self._window = count
            return abs(tokens - self._window) <= 1

    def stream(
        self,
        call: Callable[[int, threading.Event], Result],
        count: int,
        stop: threading.Event | None = None,
    ) -> Iterator[tuple[int, Result | CallError]]:
        """Yield (index, result or its error) as each call is finished, until `stop` is set."""
        stop, last = stop or threading.Event(), None

        def attempt(index: int) -> Result | CallError:
            try:
                return call(index, stop)
            except CallError as error:
                return error

        for index, outcome in dispatch(attempt, count, may_start=self._await_turn, stop=stop):
            failed = isinstance(outcome, CallError) and outcome.failure is Failure.ERROR
            self._errors_in_a_row = self._errors_in_a_row + 1 if failed else 0
            if self._errors_in_a_row >= _MOST_ERRORS_IN_A_ROW and not stop.is_set():
                last = outcome
                stop.set()
            yield index, outcome
        if last:
            raise MeasurementError(
                f"{self.connection.url} failed {_MOST_ERRORS_IN_A_ROW} calls in a row ({last}). "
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
