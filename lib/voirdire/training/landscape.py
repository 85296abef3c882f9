"""A language model's loss as its weights move in random directions (Li et al., 2018)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.utils import parametrize

from voirdire.errors import InputError
from voirdire.judges.generator import Generator
from voirdire.judges.local.generator import LocalBackend
from voirdire.judges.local.models import ModelFiles, padded, quiet
from voirdire.judges.remote import RemoteBackend
from voirdire.progress import Progress

DIRECTIONS = 8
_BATCH = 16
_SIXTEEN_BITS = {torch.bfloat16: "bf16", torch.float16: "fp16"}
Direction = list[torch.Tensor]
Move = tuple[float, Direction]


def require_weights(model: Generator) -> ModelFiles:
    backend = model.backend.here if isinstance(model.backend, RemoteBackend) else model.backend
    if not isinstance(backend, LocalBackend) or backend.files.config.is_encoder_decoder:
        raise InputError(
            f"A loss landscape needs a local decoder's weights, and {model.name} has none. "
            "Lower landscape_models."
        )
    return backend.files


def loss_landscape(
    model: Generator, texts: Mapping[str, str], *, points: int, radius: float, seed: int
) -> pd.DataFrame:
    """Each text's teacher-forced loss, in nats a token, around the model's own weights.

    Returns:
        A line for each text's `id` at each point. `direction` 0 is a square grid over two
        directions, `x` and `y`. The others are further directions, at `x` = ±`radius` alone.
    """
    answering = require_weights(model)
    stored = _SIXTEEN_BITS.get(answering.config.dtype, "fp32")
    files = ModelFiles(
        answering.name, device=answering.device, precision=stored, load_in_4bit=False
    )
    network = files.load(files.language_model_class)
    tokens = [files.tokenizer.encode(files.as_text(text)) for text in texts.values()]
    origin, current = block_weights(network), list[Move]()
    _compute_in_32_bits(network, origin, current)
    steps = np.linspace(-radius, radius, points).round(12).tolist()
    progress = Progress(points**2 + 2 * (DIRECTIONS - 2), "landscape", unit="points")
    lines: list[dict[str, Any]] = []

    def visit(number: int, moves: Sequence[Move]) -> None:
        current[:] = moves
        where = {"direction": number, "x": moves[0][0], "y": moves[1][0] if moves[1:] else 0.0}
        losses = text_losses(network, tokens)
        current.clear()
        lines.extend(
            where | {"id": id, "loss": loss} for id, loss in zip(texts, losses, strict=True)
        )
        progress.advance()

    draw = torch.Generator().manual_seed(seed)
    with torch.no_grad(), quiet():
        across, up = (random_direction(origin, draw) for _ in range(2))
        for x in steps:
            for y in steps:
                visit(0, [(x, across), (y, up)])
        del up  # at most two directions are held
        for number in range(1, DIRECTIONS - 1):
            across = random_direction(origin, draw)
            for x in (-radius, radius):
                visit(number, [(x, across)])
    return pd.DataFrame(lines)


class _Moved(torch.nn.Module):
    """A weight matrix in 32 bits after the current moves, made each time that it is used."""

    def __init__(self, place: int, moves: list[Move]) -> None:
        super().__init__()
        self._place, self._moves = place, moves

    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        moved = weight.to(torch.float32, copy=True)
        for step, direction in self._moves:
            moved.add_(direction[self._place].to(moved.device), alpha=step)
        return moved


def _compute_in_32_bits(network: Any, blocks: Sequence[torch.Tensor], moves: list[Move]) -> None:
    """Fewer bits would round a small step away, and a whole copy in 32 would double the memory."""
    places = {id(weight): place for place, weight in enumerate(blocks)}
    for module in list(network.modules()):
        for name, weight in list(module.named_parameters(recurse=False)):
            if id(weight) in places:
                moved = _Moved(places[id(weight)], moves)
                parametrize.register_parametrization(module, name, moved, unsafe=True)
            else:
                weight.data = weight.data.float()


def block_weights(network: Any) -> list[torch.Tensor]:
    """The matrices of the transformer blocks: no embedding, head, norm or bias."""
    embeddings = (part for part in network.modules() if isinstance(part, torch.nn.Embedding))
    outer = {id(part.weight) for part in (*embeddings, network.get_output_embeddings())}
    return [part for part in network.parameters() if part.ndim == 2 and id(part) not in outer]


def random_direction(weights: Sequence[torch.Tensor], draw: torch.Generator) -> Direction:
    """Gaussian, each row as long as the weights' row, so that a model's scale cannot matter."""
    direction = []
    for weight in weights:
        noise = torch.randn(weight.shape, generator=draw)
        noise *= weight.float().norm(dim=1, keepdim=True).cpu() / noise.norm(dim=1, keepdim=True)
        direction.append(noise.to(torch.bfloat16))  # half the memory, and as random
    return direction


def text_losses(network: Any, tokens: Sequence[list[int]]) -> list[float]:
    order = sorted(range(len(tokens)), key=lambda place: len(tokens[place]))
    losses = {}
    for start in range(0, len(order), _BATCH):
        places = order[start : start + _BATCH]
        ids = padded([tokens[place] for place in places], network.device)
        logits = network(ids, use_cache=False).logits  # padding comes last
        for place, padded_row, scores in zip(places, ids, logits, strict=True):
            row = padded_row[: len(tokens[place])]
            losses[place] = float(
                torch.nn.functional.cross_entropy(scores[: len(row) - 1], row[1:])
            )
    return [losses[place] for place in range(len(tokens))]
