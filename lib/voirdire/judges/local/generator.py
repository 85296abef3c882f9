"""Writing with a transformers model, many prompts at a time.

This has its own loop for two things that `generate` does not do: a finished row leaves the batch,
and each row can draw from its own seed, so that a sample does not depend on its neighbours.
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from os.path import commonprefix
from typing import Any

import torch

from voirdire.errors import InputError
from voirdire.judges.generator import Generation, GenerationConfig, GeneratorBackend, PromptFormat
from voirdire.judges.local.models import ModelFiles, padded, quiet
from voirdire.judges.local.packing import Batches
from voirdire.judges.local.speedups import speed_up_cache
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure
from voirdire.progress import suggest
from voirdire.storage import digest

# Raise when a change here can move a text, so that cached ones miss.
_METHOD_VERSION = 1
_BATCH = 64
_BATCH_TOKENS = 8192  # bounds the key-value cache when prompts or answers are long
_USUAL_SIZE = 36 * 2048  # a 3B model's layers times its width: a smaller model takes more tokens
_LIKELIEST = 256
OVERFLOW = "The model overflowed: try --precision fp32 or bf16."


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
        return self.files.describe() | self.files.stored_format

    def identity(self) -> dict[str, Any]:
        template = self.chat("user") if self.files.tokenizer.chat_template else None
        return self.files.describe() | {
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


def decode(
    files: ModelFiles,
    model: Any,
    prompts: list[list[int]],
    config: GenerationConfig,
    batches: Batches,
    draws: Sequence[int] = (),
    *,
    keeps_markers: bool = False,
) -> Iterator[tuple[int, Generation]]:
    """Each prompt's place and untrimmed text. To sample, give each prompt's draw."""
    limit, ends = config.max_new_tokens, model.generation_config.eos_token_id
    ends = {*(ends if isinstance(ends, list) else [ends]), files.tokenizer.eos_token_id}
    uniforms = [_uniforms(replace(config, draw=draw), prompts[at]) for at, draw in enumerate(draws)]

    shares = len(prompts) > 1 and _may_share_opening(model)

    def choose(logits: torch.Tensor, places: list[int], step: int) -> torch.Tensor:
        if config.temperature == 0:
            return logits.argmax(-1)
        drawn = logits.new_tensor([[uniforms[place][step]] for place in places])
        return _draw((logits / config.temperature).softmax(-1), drawn, config.top_p, _LIKELIEST)

    @torch.no_grad()
    @quiet()
    def write(places: list[int]) -> list[Generation]:
        tokens: dict[int, list[int]] = {place: [] for place in places}
        texts: dict[int, Generation] = {}
        active = places
        decoding = _Decoding(model, [prompts[at] for at in places], files.device, shares=shares)
        for step in range(limit):
            sound = decoding.logits.amax(-1).isfinite()
            chosen = choose(decoding.logits.where(sound[:, None], 0), active, step)
            for place, token, is_sound in zip(active, chosen.tolist(), sound.tolist(), strict=True):
                tokens[place] += [] if token in ends else [token]
                text = files.tokenizer.decode(tokens[place], skip_special_tokens=not keeps_markers)
                ended = token in ends or config.trim(text)[1]
                if not is_sound:
                    texts[place] = Generation(failure=Failure.ERROR, cause=OVERFLOW)
                elif ended or step == limit - 1:
                    texts[place] = Generation(text=text, finished=ended, tokens=len(tokens[place]))
            kept = [row for row, place in enumerate(active) if place not in texts]
            if not kept:
                break
            active = [active[row] for row in kept]
            decoding.advance(kept, chosen[kept])
        return [texts[place] for place in places]

    waiting = sorted(range(len(prompts)), key=lambda place: -len(prompts[place]))
    shape = model.config.get_text_config()
    room = _BATCH_TOKENS * max(1, _USUAL_SIZE // (shape.num_hidden_layers * shape.hidden_size))
    while waiting:
        size = min(batches.size, max(1, room // (len(prompts[waiting[0]]) + limit)))
        yield from batches.run(write, waiting[:size])
        del waiting[:size]


def _uniforms(config: GenerationConfig, prompt: list[int]) -> list[float]:
    """A random number for each token of an answer, from a seed of that answer alone."""
    rng = torch.Generator().manual_seed(int(digest([config.key(), prompt])[:15], 16))
    count = config.max_new_tokens if config.temperature else 0
    return [float(torch.rand(1, generator=rng)) for _ in range(count)]


def _draw(chances: torch.Tensor, uniform: torch.Tensor, top_p: float, count: int) -> torch.Tensor:
    """Sorting a whole vocabulary is slow, so only rows that need more than `count` tokens do."""
    size = chances.shape[1]
    top, tokens = chances.topk(min(count, size))
    reached = top.cumsum(-1)
    last = (reached < top_p).sum(-1, keepdim=True).clamp(max=top.shape[1] - 1)
    # With no nucleus the total is known, and only a draw that falls in the tail needs the rest.
    drawn = uniform if top_p == 1 else uniform * reached.gather(1, last)
    places = torch.searchsorted(reached, drawn)
    chosen = tokens.gather(1, places.clamp(max=last))[:, 0]
    if count < size and (wide := reached[:, -1] < (drawn[:, 0] if top_p == 1 else top_p)).any():
        chosen[wide] = _draw(chances[wide], uniform[wide], top_p, size)
    return chosen


class _Decoding:
    """A batch part-way through its answers. `logits` are for each row's next token."""

    _cache: Any = None

    def __init__(self, model: Any, prompts: list[list[int]], device: str, *, shares: bool) -> None:
        pad = partial(padded, device=device, left=True)
        self._model = model
        self._read: torch.Tensor | None = None
        places: dict[tuple[int, ...], int] = {}  # several draws of a prompt read it once
        copies = [places.setdefault(tuple(prompt), len(places)) for prompt in prompts]
        prompts = [list(prompt) for prompt in places]
        shares &= len(prompts) > 1
        shared = len(commonprefix([prompt[:-1] for prompt in prompts])) if shares else 0
        if shared:  # such as a chat template's system message, which is read once for all
            self._mask = pad([[1] * shared])
            self._step(pad([prompts[0][:shared]]))
            self._cache.reorder_cache(self._mask.new_zeros(len(prompts)))
        rest = [prompt[shared:] for prompt in prompts]
        ids, mask = pad(rest), pad([[1] * len(prompt) for prompt in rest])
        self._mask = torch.cat([mask.new_ones(len(prompts), shared), mask], dim=1)
        if model.config.is_encoder_decoder:
            self._read = model.get_encoder()(input_ids=ids, attention_mask=self._mask)[0]
            ids = torch.full_like(ids[:, :1], model.generation_config.decoder_start_token_id)
        self._step(ids)
        self._select(copies)
        speed_up_cache(self._cache)
        self.logits: torch.Tensor = self.logits[copies]

    def _select(self, rows: list[int]) -> None:
        if len(rows) != len(self._mask):
            self._cache.reorder_cache(self._mask.new_tensor(rows))
            self._mask = self._mask[rows]
            self._read = None if self._read is None else self._read[rows]

    def advance(self, kept: list[int], tokens: torch.Tensor) -> None:
        self._select(kept)
        if self._read is None:
            self._mask = torch.cat([self._mask, torch.ones_like(self._mask[:, :1])], dim=1)
        self._step(tokens[:, None].to(self._mask.device))

    def _step(self, ids: torch.Tensor) -> None:
        if self._read is None:
            positions = (self._mask.cumsum(-1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            inputs = {"input_ids": ids, "position_ids": positions, "logits_to_keep": 1}
        else:
            inputs = {"decoder_input_ids": ids, "encoder_outputs": (self._read,)}
        output = self._model(attention_mask=self._mask, cache=self._cache, use_cache=True, **inputs)
        self._cache, self.logits = output.cache, output.logits[:, -1].float()


def _may_share_opening(model: Any) -> bool:
    """Whether the first tokens can be read once. Padding then falls after them, not before.

    That is harmless only where every layer attends to all earlier tokens, and goes by the
    positions that it is given. MPT and GPT-Neo count the padding as distance.
    """
    is_seq2seq, config = model.config.is_encoder_decoder, model.config.get_text_config()
    layers = set(getattr(config, "layer_types", None) or ["full_attention"])
    has_window = any(getattr(config, name, None) for name in ("sliding_window", "window_size"))
    takes_positions = "position_ids" in inspect.signature(model.forward).parameters
    is_plain = layers == {"full_attention"} and not has_window and not is_seq2seq
    return is_plain and takes_positions and not getattr(config, "alibi", False)
