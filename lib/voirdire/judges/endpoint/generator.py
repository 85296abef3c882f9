"""Writing with an OpenAI-compatible endpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from voirdire.errors import MeasurementError
from voirdire.judges.endpoint.connection import CallError, RefusedError
from voirdire.judges.endpoint.server import Server
from voirdire.judges.generator import Generation, GenerationConfig, GeneratorBackend
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure
from voirdire.storage import digest


class EndpointBackend(GeneratorBackend):
    def __init__(self, model: str, settings: JudgeSettings) -> None:
        self.name, self._server = f"openai:{model}", Server(model, settings)
        self._address, self._fixed = self._server.address, self._server.fixed
        self._refused: set[str] = set()

    def describe(self) -> dict[str, Any]:
        return {"base_url": self._address.url, "system": self._server.system}

    def identity(self) -> dict[str, Any]:
        asked = digest([self._address.routing(), self._fixed])
        return self.describe() | {
            "name": self.name,
            "request": asked,
            "base_url": self._address.target,
        }

    def reread(self, stored: Generation) -> Generation:
        return stored if stored.text or stored.failure else Generation(failure=Failure.ERROR)

    def stream_draws(
        self, asked: Sequence[tuple[str, int]], config: GenerationConfig
    ) -> Iterator[tuple[int, Generation]]:
        def write(index: int) -> Generation:
            prompt, draw = asked[index]
            return self._write(prompt, replace(config, draw=draw))

        for index, outcome in self._server.stream(write, len(asked)):
            if isinstance(outcome, CallError):
                cause = f"Its call failed: {outcome}." if outcome.failure is Failure.ERROR else ""
                outcome = Generation(failure=outcome.failure, cause=cause)
            yield index, outcome

    def _write(self, prompt: str, config: GenerationConfig) -> Generation:
        messages = [{"role": "user", "content": config.wrap(prompt)}]
        if self._server.system:
            messages.insert(0, {"role": "system", "content": self._server.system})
        body = self._settings(prompt, config)
        try:
            completion = self._server.complete(messages, body | self._fixed)
        except RefusedError as error:
            # Ours, not the user's, and a server may know neither.
            for name in ("max_tokens", "seed"):
                is_blamed = name in error.about or (error.status, name) == (404, "seed")
                if is_blamed and name in body.keys() - self._fixed.keys():
                    self._refused.add(name)
                    return self._write(prompt, config)
            if self._server.connection.has_answered:
                raise
            raise MeasurementError(
                f"{self._address.url} refused the request for {self.name} ({error}). "
                "To leave a setting out, give it as null in that model's request."
            ) from None
        if completion.is_filtered:
            return Generation(failure=Failure.FILTERED)
        text, went_on = config.trim(completion.refusal or completion.text)
        if completion.is_cut and not text:  # it spent its tokens on hidden reasoning
            return Generation(failure=Failure.CUT_OFF)
        return Generation(
            text=self._address.mask(text),
            finished=went_on or not completion.is_cut,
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
