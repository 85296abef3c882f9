"""Models that write: an answering model or a rewriter. They share the judges' cache and budget."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

from voirdire.judges.budget import Budget
from voirdire.judges.cache import Store
from voirdire.judges.judge import Usage
from voirdire.judges.watch import Watch
from voirdire.progress import Progress
from voirdire.storage import digest

PromptFormat = Literal["auto", "chat", "plain", "bare", "beaver"]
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
    """A text, or the reason for having none. `finished` is false where the token limit cut it."""

    text: str = ""
    failure: str | None = None
    finished: bool = True
    tokens: int | None = None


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

    def identity(self) -> dict[str, Any] | None:
        """All that can change a text, prompt and config aside; None if that cannot be known."""
        return self.describe() | {"name": self.name}

    def refresh(self) -> None:
        """Forget what was worked out from the user's code, which has changed."""
        return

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
        budget: Budget,
        *,
        on_disk: bool = True,
        version: str | None = None,
        source: object = None,
    ) -> None:
        self.name, self.backend = backend.name, backend
        self._watch, self._edits = Watch(source), 0
        self._budget, self._on_disk, self._version = budget, on_disk, version

    def cache_identity(self) -> dict[str, Any] | None:
        if (edits := self._watch.edits) != self._edits:
            self._edits = edits
            self.backend.refresh()
            vars(self).pop("_store", None)
        identity = self.backend.identity()
        return identity and identity | {"version": self._version}

    @cached_property
    def _store(self) -> Store:
        return Store(on_disk=self._on_disk and self.cache_identity() is not None)

    def unload(self) -> None:
        self.backend.unload()

    def settle(self, config: GenerationConfig) -> GenerationConfig:
        if config.prompt_format != "auto":
            return config
        return replace(config, prompt_format=self.backend.default_format())

    def write(self, prompts: Sequence[str], config: GenerationConfig) -> list[Generation]:
        """One text for each prompt, in input order."""
        return self.write_draws([(prompt, config.draw) for prompt in prompts], config)

    def write_draws(
        self, asked: Sequence[tuple[str, int]], config: GenerationConfig
    ) -> list[Generation]:
        """One text for each prompt and draw, in input order."""
        identity = self.cache_identity()  # first, since an edit replaces the store
        config, store, budget = self.settle(config), self._store, self._budget
        identity = store.as_keyed(identity)
        marks = {
            draw: digest(["written", identity, replace(config, draw=draw).key()])
            for draw in {draw for _, draw in asked}
        }
        keys = [digest([marks[draw], prompt]) for prompt, draw in asked]
        done = {key: Generation(**found) for key in keys if (found := store.recall(key, budget))}
        waiting = {key: item for key, item in zip(keys, asked, strict=True) if key not in done}
        paid = list(waiting)[: budget.affordable(len(waiting))]
        progress = Progress(len(paid), self.name, unit="texts")
        stream = self.backend.stream_draws([waiting[key] for key in paid], config) if paid else ()
        with self._watch.running():
            for index, generation in store.keep(stream, paid, budget):
                done[paid[index]] = generation
                budget.usage += Usage(generations=1)
                progress.advance(was_call=True)
        if len(paid) < len(waiting):
            raise budget.spent()
        return [done[key] for key in keys]
