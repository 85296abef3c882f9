"""Three rewrites that make T5 read a long prompt faster and compute the same function."""

from typing import Any

import torch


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
