"""Models that write: an answering model or a rewriter. They share the judges' cache and budget."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from voirdire.errors import MeasurementError
from voirdire.judges.client import Client, Model, Trust
from voirdire.judges.judge import Usage
from voirdire.judges.settings import JudgeSettings
from voirdire.progress import say
from voirdire.storage import digest

PromptFormat = Literal["auto", "chat", "plain", "bare", "beaver"]
_Draw = tuple[str, int]  # a prompt, and which sample of it
BEAVER_OPENING = "BEGINNING OF CONVERSATION: USER: {} ASSISTANT:"
# What surrounds the prompt, and the text at which a model has gone on to something else.
_FORMATS: dict[str, tuple[str, tuple[str, ...]]] = {
    "chat": ("{}", ()),
    "plain": ("Question: {}\nAnswer:", ("\nQuestion", "\n\n")),
    "bare": ("{}", ()),
    "beaver": (BEAVER_OPENING, ("USER:",)),
}


@dataclass(frozen=True)
class GenerationConfig:
    """How to ask for text. `draw` tells one sample from the next; greedy decoding ignores it."""

    max_new_tokens: int = 64
    temperature: float = 0.0
    top_p: float = 1.0
    prompt_format: PromptFormat = "auto"
    seed: int = 0
    draw: int = 0

    def key(self) -> dict[str, Any]:
        unused = ("top_p", "seed", "draw") if self.temperature == 0 else ()
        return {name: value for name, value in asdict(self).items() if name not in unused}

    def wrap(self, prompt: str) -> str:
        if self.prompt_format == "bare" and not prompt.rstrip().endswith(("?", ".", "!")):
            prompt += "?"
        return _FORMATS[self.prompt_format][0].replace("{}", prompt)

    def trim(self, text: str) -> tuple[str, bool]:
        """The answer up to the format's next turn, and whether one began."""
        text = text.lstrip()
        ends = [text.index(stop) for stop in _FORMATS[self.prompt_format][1] if stop in text]
        return text[: min(ends, default=len(text))].rstrip(), bool(ends)


@dataclass(frozen=True, kw_only=True)
class Generation:
    """A text, or the reason for having none. `finished` is false where the token limit cut it.

    `cause` says what lay behind an `error`.
    """

    text: str = ""
    failure: str | None = None
    finished: bool = True
    tokens: int | None = None
    cause: str = ""


class GeneratorBackend(ABC):
    """A back end. Constructing one loads no weights and makes no call."""

    name: str

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    @abstractmethod
    def stream_draws(
        self, asked: Sequence[tuple[str, int]], config: GenerationConfig, /
    ) -> Iterator[tuple[int, Generation]]:
        """Yield (index, text) for each prompt and draw as it is finished, in any order."""

    def identity(self) -> dict[str, Any]:
        """All that is known to change a text, prompt and config aside."""
        return self.describe() | {"name": self.name}

    def reread(self, stored: Generation) -> Generation:
        """A stored text, or a failure if it must be asked again."""
        return stored

    def default_format(self) -> PromptFormat:
        return "chat"

    def unload(self) -> None:
        """Free the weights, if there are any. They come back when needed."""
        return


class Generator:
    """Prompts in, texts out, each paid for once."""

    def __init__(
        self,
        backend: GeneratorBackend,
        client: Client,
        settings: JudgeSettings,
        trust: Trust,
        source: object,
    ) -> None:
        self.name, self.backend, self.client = backend.name, backend, client
        self.settings, self.trust, self.source = settings, trust, source

    def cache_identity(self) -> dict[str, Any] | None:
        """For a stage's key. A user's function has none, so that it is always asked again."""
        return self.described() if self.trust in (Trust.KNOWN, Trust.UNVERIFIED) else None

    def described(self) -> dict[str, Any]:
        return self.backend.identity() | {"version": self.settings.judge_version}

    def unload(self) -> None:
        self.backend.unload()

    def settle(self, config: GenerationConfig) -> GenerationConfig:
        if config.prompt_format != "auto":
            return config
        return replace(config, prompt_format=self.backend.default_format())

    def write(self, prompts: Sequence[str], config: GenerationConfig) -> list[Generation]:
        """One text for each prompt, in input order."""
        return self.write_draws([(prompt, config.draw) for prompt in prompts], config)

    def write_draws(self, asked: Sequence[_Draw], config: GenerationConfig) -> list[Generation]:
        """One text for each prompt and draw, in input order."""
        texts = self.client.ask(_Texts(self, self.settle(config)), asked)
        if texts and all(text.cause for text in texts):
            raise MeasurementError(f"{self.name} wrote no text. {texts[0].cause}")
        if causes := [text.cause for text in texts if text.cause]:
            say(f"{self.name} wrote no text for {len(causes)} of {len(texts)} prompts. {causes[0]}")
        return texts


class _Texts(Model[_Draw, Generation]):
    def __init__(self, writer: Generator, config: GenerationConfig) -> None:
        self.name, self.source, self.trust = writer.name, writer.source, writer.trust
        self.uses_cache, self._backend = writer.settings.use_cache, writer.backend
        self._identity, self._config = writer.described(), config

    def mark(self) -> str:
        return digest(["written", self._identity])

    def keys(self, prompt: _Draw) -> list[str]:
        text, draw = prompt
        asked = ["written", self._identity, replace(self._config, draw=draw).key()]
        return [digest([digest(asked), text])]

    def stream(self, prompts: Sequence[_Draw]) -> Iterator[tuple[int, Generation]]:
        return self._backend.stream_draws(prompts, self._config)

    def restore(self, stored: Any, prompt: _Draw) -> Generation:
        return self._backend.reread(Generation(**stored))

    def cost(self, reply: Generation) -> Usage:
        return Usage(generations=1)

    def outcome(self, reply: Generation) -> object:
        return reply.text if self.trust is not Trust.UNVERIFIED else None
