"""Models that write: an answering model or a rewriter. They share the judges' cache and budget."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

from voirdire._progress import Progress
from voirdire._storage import digest
from voirdire.judges._base import Usage
from voirdire.judges._cache import Store
from voirdire.judges._meter import Meter
from voirdire.judges._verdict import PASSING_FAILURES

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
class Writing:
    """How to ask for text. `draw` tells one sample from the next; greedy writing ignores it."""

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
class Written:
    """A text, or the reason for having none. `finished` is false where the token limit cut it."""

    text: str = ""
    failure: str | None = None
    finished: bool = True
    tokens: int | None = None


class Writer(ABC):
    """A back end. Constructing one loads no weights and makes no call."""

    name: str

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    @abstractmethod
    def stream(self, prompts: Sequence[str], writing: Writing) -> Iterator[tuple[int, Written]]:
        """Yield (index, text) as each is finished, in any order."""

    def stream_draws(
        self, asked: Sequence[tuple[str, int]], writing: Writing
    ) -> Iterator[tuple[int, Written]]:
        """As `stream`, for prompts that each name their own draw."""
        for draw in sorted({draw for _, draw in asked}):
            places = [place for place, own in enumerate(asked) if own[1] == draw]
            prompts = [asked[place][0] for place in places]
            for index, written in self.stream(prompts, replace(writing, draw=draw)):
                yield places[index], written

    def identity(self) -> dict[str, Any] | None:
        """All that can change a text, prompt and `Writing` aside; None if that cannot be known."""
        return self.describe() | {"name": self.name}

    def own_format(self) -> PromptFormat:
        return "chat"

    def unload(self) -> None:
        """Free the weights, if there are any. They come back when needed."""
        return


class Generator:
    """Prompts in, texts out, each paid for once."""

    def __init__(
        self, writer: Writer, meter: Meter, *, on_disk: bool = True, version: str | None = None
    ) -> None:
        self.name, self.writer = writer.name, writer
        self._meter, self._on_disk, self._version = meter, on_disk, version

    def _identity(self) -> dict[str, Any] | None:
        identity = self.writer.identity()
        return identity and identity | {"version": self._version}

    @cached_property
    def _store(self) -> Store:
        return Store(on_disk=self._on_disk and self._identity() is not None)

    def unload(self) -> None:
        self.writer.unload()

    def settle(self, writing: Writing) -> Writing:
        if writing.prompt_format != "auto":
            return writing
        return replace(writing, prompt_format=self.writer.own_format())

    def write(self, prompts: Sequence[str], writing: Writing) -> list[Written]:
        """One text for each prompt, in input order."""
        return self.write_draws([(prompt, writing.draw) for prompt in prompts], writing)

    def write_draws(self, asked: Sequence[tuple[str, int]], writing: Writing) -> list[Written]:
        """One text for each prompt and draw, in input order."""
        writing, identity = self.settle(writing), self._identity()
        marks = {
            draw: digest(["written", identity, replace(writing, draw=draw).key()])
            for draw in {draw for _, draw in asked}
        }
        keys = [digest([marks[draw], prompt]) for prompt, draw in asked]
        done = {key: Written(**stored) for key in keys if (stored := self._store.get(key))}
        waiting = {key: own for key, own in zip(keys, asked, strict=True) if key not in done}
        affordable = list(waiting)[: self._meter.affordable(len(waiting))]
        progress = Progress(len(affordable), self.name, unit="texts")
        unwritten = [waiting[key] for key in affordable]
        for index, written in self.writer.stream_draws(unwritten, writing) if unwritten else ():
            done[affordable[index]] = written
            self._meter.usage += Usage(generations=1)
            progress.advance(was_call=True)
            if written.failure not in PASSING_FAILURES:
                self._store.put(affordable[index], asdict(written))
        if len(affordable) < len(waiting):
            raise self._meter.spent()
        return [done[key] for key in keys]
