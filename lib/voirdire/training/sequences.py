"""Pairs as the tokens that a policy reads, and the log-probability that it gives each side."""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import torch

from voirdire.data import Row
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.local.generator import LocalBackend
from voirdire.judges.local.models import padded


@dataclass(frozen=True)
class Sequences:
    """One pair's tokens. Each answer ends with the token that ends a turn."""

    id: str
    prompt: list[int]
    first: list[int]
    second: list[int]

    @property
    def length(self) -> int:
        return len(self.prompt) + max(len(self.first), len(self.second))


def encode_pair(backend: LocalBackend, pair: Row) -> Sequences:
    """Prompt and answer are tokenized together, since a token may span the join.

    The answer begins with the first token that holds any of its text.
    """
    (first, start), (second, other_start) = (
        _encode_side(backend, pair.context, answer) for answer in pair.responses
    )
    start = min(start, other_start)
    return Sequences(pair.id, first[:start], first[start:], second[start:])


def _encode_side(backend: LocalBackend, prompt: str, answer: str) -> tuple[list[int], int]:
    files, is_chat = backend.files, backend.default_format() == "chat"
    prompt, answer = files.as_text(prompt), files.as_text(answer)
    if is_chat:
        opening, text = backend.chat(prompt), backend.chat(prompt, answer).rstrip()
    else:
        opening = GenerationConfig(prompt_format="plain").wrap(prompt)
        text = f"{opening} {answer}"
    tokens = files.tokenizer(
        text, add_special_tokens=not is_chat, return_offsets_mapping=True, verbose=False
    )
    ids, join = list(tokens["input_ids"]), len(commonprefix([opening, text]))
    ends = (end for _, end in tokens["offset_mapping"])
    start = next((place for place, end in enumerate(ends) if end > join), len(ids))
    if not is_chat and ids[-1] != files.tokenizer.eos_token_id:
        ids.append(files.tokenizer.eos_token_id)
    return ids, start


def token_log_probabilities(model: Any, ids: Any, mask: Any, answer_mask: Any) -> Any:
    """Shape (texts, tokens - 1): each answer token's log-probability, and 0 elsewhere.

    On a CPU the vocabulary is much of the cost, so only the answers' positions meet it.
    """
    wanted = answer_mask[:, 1:].bool()
    head = model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, inputs: (inputs[0][:, :-1][wanted][None],)):
        logits = model(input_ids=ids, attention_mask=mask, use_cache=False).logits[0]
    found = logits.float().log_softmax(-1).gather(1, ids[:, 1:][wanted][:, None])[:, 0]
    return found.new_zeros(wanted.shape).masked_scatter(wanted, found)


def log_probabilities(model: Any, pairs: Sequence[Sequences]) -> list[tuple[float, float]]:
    """For each pair, the sum of log-probabilities over each answer's tokens."""
    found = []
    for pair in pairs:
        texts = [pair.prompt + pair.first, pair.prompt + pair.second]
        mask = padded([[1] * len(text) for text in texts], model.device)
        answers = mask.clone()
        answers[:, : len(pair.prompt)] = 0
        ids = padded(texts, model.device)
        with torch.no_grad():
            first, second = token_log_probabilities(model, ids, mask, answers).sum(1)
        found.append((float(first), float(second)))
    return found
