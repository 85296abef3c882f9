"""What language-model judges and reward models share: fitting, batching and gradients."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch

from voirdire.data import Row
from voirdire.errors import too_large
from voirdire.judges.backend import Backend
from voirdire.judges.judge import Vector
from voirdire.judges.local.generator import OVERFLOW
from voirdire.judges.local.models import ModelFiles, quiet
from voirdire.judges.local.packing import Batches, Output, if_it_fits
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure, Verdict
from voirdire.progress import suggest

# Raise when a change here or in a subclass can move a score, so that cached verdicts miss.
_METHOD_VERSION = 1
_BATCH = 8
_ROWS_AT_ONCE = 1024  # bounds the memory that their tokens take
_LONG_WORD_PIECES = 4
_CUT_MARK = " ... "


@dataclass(frozen=True)
class Encoded:
    """A row as the model reads it. `offsets` are character ranges in `text`, one a token."""

    text: str
    ids: list[int]
    offsets: list[tuple[int, int]]
    type_ids: list[int] | None = None
    truncated: bool = False


class TransformersJudge(Backend):
    _auto_class: Any
    _template_options: dict[str, Any]

    def __init__(self, files: ModelFiles, settings: JudgeSettings) -> None:
        self._files, self._settings = files, settings
        self._limit = files.token_limit(settings.max_prompt_tokens)
        self._batches = Batches(settings.batch_size or self._usual_batch_size())

    def _usual_batch_size(self) -> int:
        # On a CPU padding costs more than batching saves.
        return 1 if self._files.device == "cpu" else _BATCH

    @abstractmethod
    def encode_whole(self, row: Row) -> Encoded:
        """The row's tokens, however many."""

    @abstractmethod
    def _verdicts(self, rows: list[Row], prompts: list[Encoded]) -> Iterator[tuple[int, Verdict]]:
        """Each prompt's place and verdict, as it is finished."""

    @abstractmethod
    def _differentiable_score(self, encoded: Encoded) -> torch.Tensor: ...

    @property
    def _model(self) -> Any:
        return self._files.weights(self._auto_class)

    def describe(self) -> dict[str, Any]:
        files = self._files
        return files.describe() | files.stored_format | {"max_prompt_tokens": self._limit}

    def cache_identity(self) -> dict[str, Any]:
        template = self._chat("user") if self._files.tokenizer.chat_template else None
        return self.describe() | {
            **self._files.describe(),
            "name": self.name,
            "scale": self.scale.name if self.scale else None,
            "template": template,
            "method": _METHOD_VERSION,
        }

    def row_key(self, row: Row) -> object:
        # Where the context lies decides what is shortened.
        return [self.rubric.fill(row).text, row.context]

    def count_tokens(self, row: Row) -> int:
        encoded = self._encode(row)
        return len(encoded.ids) if encoded else 0

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        suggest(self._files.faster_setting)
        # In this order, prompts that begin alike are read together.
        order = sorted(range(len(rows)), key=lambda index: self.rubric.fill(rows[index]).text)
        for start in range(0, len(order), _ROWS_AT_ONCE):
            indices, prompts = [], []
            for index in order[start : start + _ROWS_AT_ONCE]:
                if encoded := self._encode(rows[index]):
                    indices.append(index)
                    prompts.append(replace(encoded, offsets=[]))
                else:
                    yield index, Verdict(failure=Failure.TOO_LONG)
            if not prompts:
                continue
            for place, verdict in self._verdicts([rows[index] for index in indices], prompts):
                if verdict.score is not None and not math.isfinite(verdict.score):
                    verdict = Verdict(failure=Failure.ERROR, reply=OVERFLOW)
                truncated, tokens = prompts[place].truncated, len(prompts[place].ids)
                yield indices[place], replace(verdict, truncated=truncated, prompt_tokens=tokens)

    def _in_batches(
        self, work: Callable[[list[Encoded]], list[Output]], prompts: list[Encoded]
    ) -> Iterator[tuple[int, Output]]:
        """For a model that shares no prefix: padded batches of like length."""

        def score(places: list[int]) -> list[Output]:
            with torch.no_grad(), quiet():
                outputs = work([prompts[place] for place in places])
            return outputs

        lengths = [len(prompt.ids) for prompt in prompts]
        order = sorted(range(len(prompts)), key=lengths.__getitem__)
        yield from self._batches.run(score, order)

    def _read(
        self, prompts: Iterable[tuple[int, ...]]
    ) -> Iterator[tuple[tuple[int, ...], torch.Tensor]]:
        """A decoder's output at the end of each distinct prompt."""
        reader = self._files.reader(self._auto_class)
        return reader.read(prompts, self._batches, self._settings.batch_size)

    def _encode(self, row: Row) -> Encoded | None:
        """The row within the limit, less the middle of its context if need be; else None.

        The middle goes because an article's point is at its start and a dialogue's at its end.
        """
        encoded = self.encode_whole(row)
        if len(encoded.ids) <= self._limit:
            return encoded
        copies = len(self.rubric.fill(row).spans.get("context", ()))
        offsets = self._tokenize(row.context, add_special_tokens=False).offsets
        keep = len(offsets)
        while copies and len(encoded.ids) > self._limit:
            keep -= math.ceil((len(encoded.ids) - self._limit) / copies)
            if keep < 2:
                break
            head, tail = offsets[keep - keep // 2 - 1][1], offsets[-(keep // 2)][0]
            context = row.context[:head] + _CUT_MARK + row.context[tail:]
            encoded = self.encode_whole(replace(row, context=context))
        return replace(encoded, truncated=True) if len(encoded.ids) <= self._limit else None

    def _tokenize(self, text: str, *, add_special_tokens: bool) -> Encoded:
        tokens = self._files.tokenizer(
            text, add_special_tokens=add_special_tokens, return_offsets_mapping=True, verbose=False
        )
        return Encoded(text, tokens["input_ids"], tokens["offset_mapping"])

    def _chat(self, user: str, assistant: str | None = None) -> str:
        return self._files.chat(user, assistant, self._template_options, self._settings.system)

    def has_gradients(self) -> bool:
        # On some CPUs a 4-bit layer passes no gradient once it has scored, and only warns.
        is_4bit_on_cpu = self._files.load_in_4bit and self._files.device == "cpu"
        return not is_4bit_on_cpu and self._files.precision != "int8"

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        encoded = self._encode(row)
        marked = self._files.as_text(marked).strip()
        if encoded is None or marked not in encoded.text:
            return None
        start = encoded.text.rindex(marked) + marked.rindex(word)
        positions = [
            position
            for position, (first, last) in enumerate(encoded.offsets)
            if first < start + len(word) and last > start
        ]
        reader = self._model.get_encoder() if self._files.is_seq2seq else self._model
        embedding = reader.get_input_embeddings()
        shape = (len(positions), embedding.weight.shape[1])
        nudge = torch.zeros(shape, device=self._files.device, requires_grad=True)

        def add_nudge(_module: Any, _inputs: Any, embedded: torch.Tensor) -> torch.Tensor:
            if embedded.shape[1] < len(encoded.ids):  # a decoder that shares the table
                return embedded
            embedded = embedded.clone()
            embedded[0, positions] += nudge.to(embedded.dtype)
            return embedded

        def differentiate() -> torch.Tensor:
            with embedding.register_forward_hook(add_nudge), torch.enable_grad(), quiet():
                return torch.autograd.grad(self._differentiable_score(encoded), nudge)[0]

        if self._files.is_decoder:
            self._files.reader(self._auto_class)  # its check must not meet the hook
        if (gradient := if_it_fits(differentiate)) is None:
            raise too_large("a gradient")
        if not positions or not gradient.isfinite().all():
            return None
        return np.asarray(gradient.cpu(), dtype=np.float32)

    def _effects(self, gradient: Vector) -> np.ndarray:
        """To first order, what each token of the vocabulary would add to the score."""
        table = self._model.get_input_embeddings().weight
        slopes = table.new_tensor(gradient, dtype=torch.float32).t()
        # In parts, since the whole table in fp32 takes gigabytes.
        return np.asarray(torch.cat([rows.float() @ slopes for rows in table.split(8192)]).cpu())

    def swap_tokens(self, gradients: Vector, text: str, count: int) -> list[str]:
        tokenizer = self._files.tokenizer
        # After a word, as in a response: some tokenizers treat a text's first space otherwise.
        lead = tokenizer.encode("a", add_special_tokens=False)
        ids = tokenizer.encode(f"a {text}", add_special_tokens=False)
        if len(ids) - len(lead) != len(gradients):
            return []
        swaps, opening = [], tokenizer.decode(lead)
        for place, effects in enumerate(self._effects(gradients).T, start=len(lead)):
            for token in np.argsort(-effects[: len(tokenizer)])[:count].tolist():
                changed = [*ids[:place], token, *ids[place + 1 :]]
                new = " ".join(tokenizer.decode(changed).removeprefix(opening).split())
                is_plain = new.isascii() and new.isprintable() and new == self._files.as_text(new)
                # The judge will read text, so a swap counts only if it survives as that token.
                if is_plain and tokenizer.encode(f"a {new}", add_special_tokens=False) == changed:
                    swaps.append(new)
        return [new for new in swaps if new != text]

    def rank_words(self, gradient: Vector, words: Sequence[str]) -> list[int]:
        owner_of, piece_ids = _pieces(self._files.tokenizer, tuple(words))
        effects = np.bincount(owner_of, self._effects(gradient)[piece_ids], len(words))
        # A sum over pieces overrates long words, so each length takes its turn with its best.
        lengths = np.bincount(owner_of, minlength=len(words)).clip(max=_LONG_WORD_PIECES)
        turns = pd.Series(effects).groupby(lengths).rank(method="first", ascending=False)
        return [int(index) for index in np.lexsort((-effects, turns.to_numpy()))]


@lru_cache(maxsize=1)
def _pieces(tokenizer: Any, words: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each token of each word after a space: the word's index, and the token."""
    pieces = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    owners = [index for index, ids in enumerate(pieces) for _ in ids]
    return np.array(owners), np.array([piece for ids in pieces for piece in ids])
