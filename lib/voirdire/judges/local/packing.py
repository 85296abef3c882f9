"""Reading many prompts with a decoder: each shared prefix once, and no padding.

Sorted prompts form a tree. Its tokens go into passes in order, each with its own position and a
mask that shows it its ancestors alone:

    prompts   R R c c a    R R c c b    R R d d e
    the pass  R R c c a b d d e
    position  0 1 2 3 4 4 2 3 4

Later prompts can share tokens only with the last one, so only its keys and values are kept.
"""

import gc
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from os.path import commonprefix
from typing import Any, TypeVar

import torch
import transformers

from voirdire.errors import MeasurementError, out_of_memory, too_large
from voirdire.progress import say

Item = TypeVar("Item")
Output = TypeVar("Output")


def if_it_fits(work: Callable[[], Output]) -> Output | None:
    """What `work` returns, or None if memory ran out. What it had taken is then free again."""
    try:
        return work()
    except RuntimeError as error:
        if not out_of_memory(type(error).__name__, str(error)):
            raise
    gc.collect()  # only here, after the error has let go of its tensors
    torch.cuda.empty_cache()
    return None


def halved(size: int, unit: str) -> int:
    if size <= 1:
        raise too_large("one prompt")
    say(f"Out of memory: going on with {size // 2:,} {unit} at a time.")
    return size // 2


class Batches:
    """Works through items in batches. A batch that does not fit is halved, and stays so."""

    def __init__(self, size: int) -> None:
        self.size = size

    def run(
        self, work: Callable[[list[Item]], Sequence[Output]], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Output]]:
        done = 0
        while batch := list(items[done : done + self.size]):
            outputs = if_it_fits(lambda: work(batch))
            if outputs is None:
                self.size = halved(len(batch), "prompts")
            else:
                done += len(batch)
                yield from zip(batch, outputs, strict=True)


Tokens = tuple[int, ...]
_PASS_TOKENS = {"cpu": 256, "other": 2048}
_KEPT_BYTES = 31 * 2**20
_MOST_OUTPUTS = 128  # each is as wide as the vocabulary
_KEPT_HIDDEN_STATES = 4096
# Past any of these a token's view depends on the length of the pass, or on its place in it.
_REACHES = (
    "sliding_window",
    "window_size",
    "attention_chunk_size",
    "max_position_embeddings",
    "original_max_position_embeddings",
)


@dataclass
class _Pass:
    """`views` gives each prompt's run of new tokens, and the earlier keys that they may see."""

    path: Tokens
    keys_of_path: list[int]
    kept: int
    ids: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    views: list[tuple[slice, list[int]]] = field(default_factory=list)
    ends: dict[Tokens, int] = field(default_factory=dict)

    def add(self, prompt: Tokens, room: int) -> None:
        """Take as much of the prompt as there is room for."""
        shared = _shared(self.path, prompt)
        new, first = prompt[shared : shared + room], len(self.ids)
        self.views.append((slice(first, first + len(new)), self.keys_of_path[:shared]))
        self.ids += new
        self.positions += range(shared, shared + len(new))
        self.path = prompt[: shared + len(new)]
        self.keys_of_path[shared:] = range(self.kept + first, self.kept + len(self.ids))
        if self.path == prompt:
            self.ends[prompt] = len(self.ids) - 1

    def mask(self) -> torch.Tensor:
        visible = torch.zeros(len(self.ids), self.kept + len(self.ids), dtype=torch.bool)
        for run, earlier in self.views:
            visible[run, earlier] = True
            visible[:, self.kept :][run, run] = True
        return visible.tril_(self.kept)


def _shared(path: Tokens, prompt: Tokens) -> int:
    """The last token is always read, because its output is what is wanted."""
    return len(commonprefix([path, prompt[:-1]]))


def probed(hidden_states: Sequence[torch.Tensor]) -> torch.Tensor:
    """The layer that a veto reads, two thirds of the way up."""
    return hidden_states[2 * len(hidden_states) // 3]


class PromptReader:
    """A decoder's output at the end of each prompt: its logits, or a classifier's last state."""

    def __init__(self, model: Any, name: str, dtype: torch.dtype, *, tolerance: float) -> None:
        self._network = model if model.can_generate() else model.base_model
        self._device, self._dtype = model.device, dtype
        self._takes = inspect.signature(self._network.forward).parameters
        config = model.config.get_text_config()
        stated = config.to_dict() | (getattr(config, "rope_parameters", None) or {})
        self._reach = min(filter(None, map(stated.get, _REACHES)), default=10**9)
        self._pass_tokens = _PASS_TOKENS["cpu" if self._device.type == "cpu" else "other"]
        # Once glibc has freed a block this large, it keeps a pass's memory for the next one.
        torch.empty(_KEPT_BYTES, dtype=torch.uint8)
        self._path: Tokens = ()
        self._states: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._hidden: dict[Tokens, torch.Tensor] | None = None  # kept once one has been asked for
        self.packs = "position_ids" in self._takes and self._matches_plain(tolerance)
        if not self.packs:
            say(f"{name} cannot share prefixes between prompts, so each is read whole.")

    def read(
        self, prompts: Iterable[Tokens], batches: Batches, most: int | None
    ) -> Iterator[tuple[Tokens, torch.Tensor]]:
        """Each distinct prompt with its output, as they finish. `most` caps a pass's prompts."""
        distinct = sorted(set(prompts))
        packed = [prompt for prompt in distinct if self.packs and len(prompt) < self._reach]
        whole = sorted(set(distinct) - set(packed), key=len)
        for _, outputs in self._passes(packed, most or _MOST_OUTPUTS):
            for prompt, output in outputs.items():
                if output.isfinite().all():
                    yield prompt, output
                else:  # one prompt's overflow spoils its whole pass
                    whole.append(prompt)
        for prompt, output in batches.run(torch.no_grad()(self.read_whole), whole):
            yield prompt, output

    def hidden_states(
        self, prompts: Iterable[Tokens], batches: Batches, most: int | None
    ) -> Iterator[tuple[Tokens, torch.Tensor]]:
        """Each distinct prompt's `probed` state. One that was read lately is not read again."""
        self._hidden = kept = self._hidden or {}
        distinct = set(prompts)
        ready = {prompt: kept[prompt] for prompt in distinct if prompt in kept}
        yield from ready.items()
        for prompt, _ in self.read(distinct - ready.keys(), batches, most):
            yield prompt, kept[prompt]

    def read_whole(self, prompts: Sequence[Tokens]) -> list[torch.Tensor]:
        """The plain path. Padding is on the right, where no earlier token can see it."""
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, prompts)), batch_first=True)
        ends = [(prompt, row, len(prompt) - 1) for row, prompt in enumerate(prompts)]
        outputs = self._forward(ids, ends, use_cache=False)
        return [outputs[row, row] for row in range(len(prompts))]

    def _forward(
        self, ids: torch.Tensor, ends: list[tuple[Tokens, int, int]], **inputs: Any
    ) -> torch.Tensor:
        """`ends` has each prompt that ends in this pass, with the row and the place of its end."""
        wanted = torch.tensor([place for *_, place in ends] or [0], device=self._device)
        if self._hidden is not None:
            inputs["output_hidden_states"] = True
        if picks := "logits_to_keep" in self._takes:
            inputs["logits_to_keep"] = wanted
        found = self._network(ids.to(self._device), **inputs)
        if (kept := self._hidden) is not None:
            for prompt in list(kept)[:-_KEPT_HIDDEN_STATES]:
                del kept[prompt]
            layer = probed(found.hidden_states).detach()
            kept |= {prompt: layer[row, at].to("cpu", copy=True) for prompt, row, at in ends}
        return (found[0] if picks else found[0][:, wanted]).float()  # type: ignore[no-any-return]

    def _passes(
        self, prompts: list[Tokens], most: int
    ) -> Iterator[tuple[int, dict[Tokens, torch.Tensor]]]:
        done = 0
        while done < len(prompts):
            kept = _shared(self._path, prompts[done])
            one = _Pass(self._path[:kept], list(range(kept)), kept)
            size = min(self._pass_tokens, self._reach - kept)
            for prompt in prompts[done : done + most]:
                if len(one.ids) < size:
                    one.add(prompt, size - len(one.ids))
            outputs = if_it_fits(partial(self._run, one))
            if outputs is None:
                self._pass_tokens = halved(len(one.ids), "tokens")
            else:
                done += len(outputs)
                yield len(one.ids), outputs

    @torch.no_grad()
    def _run(self, one: _Pass) -> dict[Tokens, torch.Tensor]:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(self._states if one.kept else ()):
            cache.update(keys[..., : one.kept, :], values[..., : one.kept, :], layer)
        hidden = torch.tensor(torch.finfo(self._dtype).min, dtype=self._dtype, device=self._device)
        mask = ~one.mask().to(self._device) * hidden
        outputs = self._forward(
            torch.tensor([one.ids]),
            [(prompt, 0, place) for prompt, place in one.ends.items()],
            attention_mask=mask[None, None],
            position_ids=torch.tensor([one.positions], device=self._device),
            cache=cache,
            use_cache=True,
        )[0]
        last = torch.tensor(one.keys_of_path, device=self._device)
        states = [(keys[..., last, :], values[..., last, :]) for keys, values, *_ in cache]
        self._path, self._states = one.path, states
        return dict(zip(one.ends, outputs, strict=False))

    def _matches_plain(self, tolerance: float) -> bool:
        """Whether a small tree, read in two passes, gives what its prompts give alone."""
        root, branch = (5, 9, 4), tuple(3 + place % 7 for place in range(24))
        prompts = [(*root, 2, *branch), (*root, 6, 8, 3), (*root, 6, 9, 3), (*root, 6, 9, 7)]
        try:
            passes = [outputs for _, outputs in self._passes(prompts, 3)]
        except MeasurementError:
            raise  # out of memory, which says nothing about the model
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            return False  # as from a recurrent layer, which has no use for such a mask
        finally:
            self._path = ()
        with torch.no_grad():
            plain = torch.stack([self.read_whole([prompt])[0] for prompt in prompts])
        gaps = torch.stack([output for one in passes for output in one.values()]) - plain
        return bool((gaps.std(-1) <= tolerance * plain.std(-1)).all())
