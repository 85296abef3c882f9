"""When only a model's top layers are trained, the rest read each text once for all arms."""

from typing import Any

import torch

from voirdire.errors import InputError

States = dict[tuple[int, ...], torch.Tensor]
_MOST_BYTES = 2 * 10**9  # texts beyond these are read anew by each arm


def decoder_layers(model: Any) -> Any:
    layers = getattr(model.get_decoder(), "layers", None)
    if layers is None:
        raise InputError("This model's layers cannot be trained apart: give trained_layers=null.")
    return layers


def remember_lower_layers(model: Any, trained_layers: int, seen: States) -> None:
    """Make `model` keep in `seen` what its frozen layers give, and skip them for a known text.

    It suits whole texts that are padded on the right, where no token reads the padding.
    """
    frozen = decoder_layers(model)[:-trained_layers]
    texts: list[tuple[int, ...]] = []

    def note_texts(_module: Any, _args: Any, inputs: dict[str, Any]) -> None:
        lengths = inputs["attention_mask"].sum(1).tolist()
        rows = inputs["input_ids"].tolist()
        texts[:] = [tuple(row[:length]) for row, length in zip(rows, lengths, strict=True)]

    def has_room(hidden: torch.Tensor) -> bool:
        return sum(map(len, seen)) * hidden[0, 0].nbytes < _MOST_BYTES

    def skipping(layer: Any) -> Any:
        ordinary = layer.forward

        def forward(hidden: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
            if not all(text in seen for text in texts):
                hidden = ordinary(hidden, *args, **options)
                if layer is frozen[-1] and has_room(hidden):
                    for text, states in zip(texts, hidden, strict=True):
                        seen.setdefault(text, states[: len(text)].detach().cpu().clone())
            elif layer is frozen[-1]:
                hidden = torch.zeros_like(hidden)
                for row, text in enumerate(texts):
                    hidden[row, : len(text)] = seen[text]
            return hidden

        return forward

    model.get_decoder().register_forward_pre_hook(note_texts, with_kwargs=True)
    for layer in frozen:
        layer.forward = skipping(layer)
