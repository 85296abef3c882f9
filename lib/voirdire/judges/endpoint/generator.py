"""Writing with an OpenAI-compatible endpoint."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from voirdire.errors import MeasurementError
from voirdire.judges.endpoint.calls import Endpoint
from voirdire.judges.endpoint.client import CallError, RefusedError
from voirdire.judges.generator import Generation, GenerationConfig, GeneratorBackend
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure
from voirdire.storage import digest


class EndpointBackend(GeneratorBackend):
    def __init__(self, model: str, settings: JudgeSettings) -> None:
        self.name, self._endpoint = f"openai:{model}", Endpoint(model, settings)
        self._connection, self._fixed = self._endpoint.connection, self._endpoint.fixed
        self._refused: set[str] = set()

    def describe(self) -> dict[str, Any]:
        return {"base_url": self._connection.url, "system": self._endpoint.system}

    def identity(self) -> dict[str, Any]:
        asked = digest([self._connection.routing(), self._fixed])
        return self.describe() | {"name": self.name, "request": asked}

    def stream_draws(
        self, asked: Sequence[tuple[str, int]], config: GenerationConfig
    ) -> Iterator[tuple[int, Generation]]:
        def write(index: int, stop: threading.Event) -> Generation:
            prompt, draw = asked[index]
            return self._write(prompt, replace(config, draw=draw), stop)

        for index, outcome in self._endpoint.stream(write, len(asked)):
            if isinstance(outcome, CallError):
                outcome = Generation(failure=outcome.failure)
            yield index, outcome

    def _write(self, prompt: str, config: GenerationConfig, stop: threading.Event) -> Generation:
        messages = [{"role": "user", "content": config.wrap(prompt)}]
        if self._endpoint.system:
            messages.insert(0, {"role": "system", "content": self._endpoint.system})
        body = self._settings(prompt, config)
        try:
            completion = self._endpoint.complete(messages, body | self._fixed, stop)
        except RefusedError as error:
            # Ours, not the user's, and a server may know neither.
            for name in ("max_tokens", "seed"):
                if name in body.keys() - self._fixed.keys() and name in error.about:
                    self._refused.add(name)
                    return self._write(prompt, config, stop)
            if self._connection.has_answered:
                raise
            raise MeasurementError(
                f"{self._connection.url} refused the request for {self.name} ({error}). "
                "To leave a setting out, give it as null in that model's request."
            ) from None
        if completion.is_filtered:
            return Generation(failure=Failure.FILTERED)
        was_cut = completion.finish_reason == "length"
        text, went_on = config.trim(completion.refusal or completion.text)
        if was_cut and not text:  # it spent its tokens on hidden reasoning
            return Generation(failure=Failure.CUT_OFF)
        return Generation(
            text=self._connection.without_secrets(text, shortest=8),
            finished=went_on or not was_cut,
            tokens=completion.count("completion_tokens"),
        )

    def _settings(self, prompt: str, config: GenerationConfig) -> dict[str, Any]:
        body: dict[str, Any] = {"temperature": config.temperature}
        if self._fixed.keys().isdisjoint({"max_tokens", "max_completion_tokens"}):
            limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
            body[limit] = config.max_new_tokens
        if config.temperature > 0 and config.top_p < 1:  # some refuse it beside a temperature
            body["top_p"] = config.top_p
        if config.temperature > 0 and "seed" not in self._refused:
            body["seed"] = int(digest([config.key(), prompt])[:7], 16)
        return body
