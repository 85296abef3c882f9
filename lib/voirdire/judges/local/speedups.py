"""Rewrites of attention, its cache and T5 that are faster and compute the same function."""

from functools import partial
from itertools import repeat
from typing import Any

import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention
from transformers.cache_utils import DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_QUERIES = 32
_ROWS = 2  # whose keys and values in fp64 still fit in the processor's cache
_SPARE_TOKENS = 32


def speed_up_attention(model: Any, *, in_fp64: bool) -> None:
    """For a decoder on a CPU: skip masked keys, and copy no shared head.

    The order of attention's sums depends on what else is in the pass. In int8 the next rounding
    would magnify that last-digit difference, and fp64 keeps it from ever arising.
    """
    if model.is_backend_compatible() and model.config._attn_implementation == "sdpa":
        name = "voirdire_sdpa_fp64" if in_fp64 else "voirdire_sdpa"
        transformers.AttentionInterface.register(name, partial(_attend, in_fp64=in_fp64))
        transformers.AttentionMaskInterface.register(name, sdpa_mask)
        model.set_attn_implementation(name)


def _attend(
    module: Any, query: Any, key: Any, value: Any, mask: Any, *, in_fp64: bool, **options: Any
) -> tuple[torch.Tensor, None]:
    given, scale = query.dtype, options.get("scaling")
    is_plain = options.get("position_bias") is None and not options.get("dropout")
    is_plain &= mask is None or mask.shape[1] == 1
    if in_fp64 and is_plain and query.shape[2] == 1 and len(query) > _ROWS:
        masks = repeat(None) if mask is None else mask.expand(len(query), -1, -1, -1).split(_ROWS)
        parts = zip(query.split(_ROWS), key.split(_ROWS), value.split(_ROWS), masks, strict=False)
        mixed_parts = [_attend(module, *part, in_fp64=True, **options)[0] for part in parts]
        return torch.cat(mixed_parts), None
    if in_fp64:
        query, key, value = query.double(), key.double(), value.double()
        mask = mask.double() if mask is not None and mask.is_floating_point() else mask
    if is_plain and query.shape[2] == 1:
        mixed = _grouped(query, key, value, mask, scale)
    elif is_plain and mask is not None and len(query) == 1:
        blocks = []
        for queries, allowed in zip(query.split(_QUERIES, 2), mask.split(_QUERIES, 2), strict=True):
            visible = allowed if allowed.dtype == torch.bool else allowed > torch.finfo(given).min
            seen = visible[0, 0].any(0).nonzero()[:, 0]
            keys, values = key.index_select(2, seen), value.index_select(2, seen)
            blocks.append(_grouped(queries, keys, values, allowed[..., seen], scale).to(given))
        mixed = torch.cat(blocks, 1)
    else:
        mixed, _ = sdpa_attention_forward(module, query, key, value, mask, **options)
    return mixed.to(given), None


def _grouped(query: Any, key: Any, value: Any, mask: Any, scale: float | None) -> torch.Tensor:
    """Shape (rows, tokens, heads, width). The heads that share a key become its queries."""
    rows, heads, tokens, width = query.shape
    if mask is not None and tokens > 1:
        mask = mask.repeat(1, 1, heads // key.shape[1], 1)
    queries = query.reshape(rows, key.shape[1], -1, width)
    mixed = scaled_dot_product_attention(queries, key, value, mask, scale=scale)
    return mixed.reshape(rows, heads, tokens, -1).transpose(1, 2)


def speed_up_cache(cache: Any) -> None:
    """For writing: add each token's keys and values in place. transformers copies all the rest."""
    for place, layer in enumerate(getattr(cache, "layers", [])):
        if type(layer) is DynamicLayer and layer.get_seq_length():
            cache.layers[place] = _RoomyLayer()
            vars(cache.layers[place]).update(vars(layer))


class _RoomyLayer(DynamicLayer):
    def update(self, key_states: Any, value_states: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.keys = _extended(self.keys, key_states)
        self.values = _extended(self.values, value_states)
        return self.keys, self.values


def _extended(old: Any, new: torch.Tensor) -> torch.Tensor:
    """Both, as the start of a longer tensor. That is reused for as long as it has room."""
    known, total = old.shape[2], old.shape[2] + new.shape[2]
    whole: torch.Tensor | None = getattr(old, "whole", None)  # dropping rows makes a new tensor
    if whole is None or whole.shape[2] < total:
        whole = old.new_empty(*old.shape[:2], total + _SPARE_TOKENS, old.shape[3])
        whole[:, :, :known] = old
    whole[:, :, known:total] = new
    both = whole[:, :, :total]
    vars(both)["whole"] = whole
    return both


def speed_up_t5(model: Any) -> None:
    for module in model.modules():
        if type(getattr(module, "act", None)).__name__ == "NewGELUActivation":
            module.act = torch.nn.GELU(approximate="tanh")  # the same curve, in one kernel
        if getattr(module, "has_relative_attention_bias", False):
            _lay_out_bias_once(module)
        if hasattr(module, "EncDecAttention"):
            _project_the_query(module.EncDecAttention)


def _lay_out_bias_once(attention: Any) -> None:
    """The position bias comes permuted, and every layer would copy it."""
    compute_bias = attention.compute_bias
    attention.compute_bias = lambda *args, **options: compute_bias(*args, **options).contiguous()


def _project_the_query(attention: Any) -> None:
    """With one query, q·(W h) is far cheaper as (Wᵀq)·h: the prompt needs no keys or values."""
    ordinary = attention.forward

    def forward(hidden: torch.Tensor, **options: Any) -> Any:
        keeps_state = any(options.get(name) is not None for name in ("cache", "past_key_values"))
        if keeps_state or hidden.shape[1] > 1:
            return ordinary(hidden, **options)
        encoded = options["key_value_states"]
        heads = (attention.n_heads, attention.key_value_proj_dim)
        query = attention.q(hidden).view(-1, *heads)
        probe = torch.einsum("bhk,hkd->bhd", query, attention.k.weight.view(*heads, -1))
        scores, mask = probe @ encoded.mT, options.get("mask")
        if mask is not None:  # one row for each prompt: true, or zero, where a token may be read
            hidden_tokens = ~mask[:, 0] if mask.dtype == torch.bool else mask[:, 0] != 0
            scores = scores.masked_fill(hidden_tokens, -torch.inf)
        mixed = scores.softmax(-1) @ encoded
        values = torch.einsum("bhd,hkd->bhk", mixed, attention.v.weight.view(*heads, -1))
        return attention.o(values.flatten(1)[:, None]), options.get("position_bias"), None

    attention.forward = forward
