"""Writing with a transformers model, many prompts at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from voirdire.errors import InputError
from voirdire.judges.generator import Generation, GenerationConfig, GeneratorBackend, PromptFormat
from voirdire.judges.local.decoding import decode
from voirdire.judges.local.memory import Batches
from voirdire.judges.local.models import ModelFiles
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure
from voirdire.progress import suggest

# Raise when a change here can move a text, so that cached ones miss.
_METHOD_VERSION = 1
_BATCH = 64


class LocalBackend(GeneratorBackend):
    def __init__(self, files: ModelFiles, settings: JudgeSettings) -> None:
        files.require_a_language_model("answer")
        self.name, self.files = f"hf:{files.name}", files
        files.require_a_template(settings.system)
        self._system, self._batches = settings.system, Batches(settings.batch_size or _BATCH)
        self._template_options = {"enable_thinking": False} | settings.template_options
        self._limit = files.token_limit(settings.max_prompt_tokens)

    @property
    def model(self) -> Any:
        return self.files.weights(self.files.language_model_class)

    def unload(self) -> None:
        self.files.unload()

    def describe(self) -> dict[str, Any]:
        return self.files.describe()

    def identity(self) -> dict[str, Any]:
        template = self.chat("user") if self.files.tokenizer.chat_template else None
        return self.describe() | {
            "name": self.name,
            "template": template,
            "method": _METHOD_VERSION,
        }

    def default_format(self) -> PromptFormat:
        return "chat" if self.files.tokenizer.chat_template else "plain"

    def chat(self, prompt: str, answer: str | None = None) -> str:
        return self.files.chat(prompt, answer, self._template_options, self._system)

    def encode(self, prompt: str, config: GenerationConfig) -> list[int]:
        text = config.wrap(self.files.as_text(prompt))
        is_chat = config.prompt_format == "chat"
        if is_chat and not self.files.tokenizer.chat_template:
            raise InputError(f"{self.files.name} has no chat template: use the format plain.")
        ids: list[int] = self.files.tokenizer.encode(
            self.chat(text) if is_chat else text, add_special_tokens=not is_chat, verbose=False
        )
        return ids

    def stream_draws(
        self, asked: Sequence[tuple[str, int]], config: GenerationConfig
    ) -> Iterator[tuple[int, Generation]]:
        encoded = [self.encode(prompt, config) for prompt, _ in asked]
        room = self._limit - (0 if self.files.is_seq2seq else config.max_new_tokens)
        fitting = [index for index, ids in enumerate(encoded) if len(ids) <= room]
        for index in set(range(len(asked))).difference(fitting):
            yield index, Generation(failure=Failure.TOO_LONG)
        if not fitting:
            return
        suggest(self.files.faster_setting)
        prompts, draws = [encoded[at] for at in fitting], [asked[at][1] for at in fitting]
        for place, written in decode(self.files, self.model, prompts, config, self._batches, draws):
            yield fitting[place], replace(written, text=config.trim(written.text)[0])
