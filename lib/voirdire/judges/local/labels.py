"""From next-token probabilities to the probability of each whole label."""

from collections.abc import Mapping
from typing import Any, Literal

import torch

from voirdire.errors import InputError
from voirdire.judges.scale import Scale

Tokens = tuple[int, ...]
Masses = dict[str, torch.Tensor]
# Where the label stands: first in a decoder's output, after text that leaves the space to the
# label, or straight after other text.
Place = Literal["first", "after_space", "joined"]


class LabelTokens:
    """The token sequences that spell each label of a scale.

    A label may take several tokens, and may begin another. On 1-10 with one token a digit:

        start ─ "1" 0.6 ─ "0" 0.5   P(10) = 0.6 × 0.5
              │         └ other     P(1)  = 0.6 × (1 − 0.5)
              └ "9" 0.4             P(9)  = 0.4

    `stems` are the sequences after which the next token matters: here () and ("1",). `paths` are
    those of them that begin no other.
    """

    def __init__(self, tokenizer: Any, scale: Scale, place: Place) -> None:
        vocabulary = tokenizer.get_vocab()
        self._labels: dict[Tokens, str] = {}
        for label in scale.values:
            for tokens in _spellings(tokenizer, vocabulary, label, place):
                if tokenizer.unk_token_id in tokens or self._labels.get(tokens, label) != label:
                    raise InputError(f"This model's tokenizer cannot spell the label {label!r}.")
                self._labels[tokens] = label
        self._next: dict[Tokens, set[int]] = {}
        for tokens in self._labels:
            for length in range(len(tokens)):
                self._next.setdefault(tokens[:length], set()).add(tokens[length])
        self.stems = sorted(self._next)
        self.paths = sorted(set(self._next) - {prefix[:-1] for prefix in self._next if prefix})
        # "1" followed by "5" is no vote for 1, although 15 is not on the scale.
        digits = {index for piece, index in vocabulary.items() if piece.isdecimal()}
        for tokens, label in self._labels.items():
            if tokens in self._next and label[-1].isdecimal():
                self._next[tokens] |= digits

    def masses(self, logits: Mapping[Tokens, torch.Tensor]) -> Masses:
        """Each label's probability, from the next token's logits after each of the `stems`."""
        after = {stem: row.softmax(-1) for stem, row in logits.items()}
        masses: Masses = {}
        for tokens, label in self._labels.items():
            steps = [after[tokens[:length]][token] for length, token in enumerate(tokens)]
            if tokens in self._next:
                steps.append((1 - after[tokens][sorted(self._next[tokens])].sum(-1)).clamp(0))
            masses[label] = masses.get(label, 0) + torch.stack(steps).prod(0)
        return masses


def _spellings(
    tokenizer: Any, vocabulary: Mapping[str, int], label: str, place: Place
) -> set[Tokens]:
    """The label as the model would write it, and every variant that is a single token."""

    def encode(text: str) -> Tokens:
        return tuple(tokenizer.encode(text, add_special_tokens=False))

    # A lone letter keeps its case, because "a" is a word.
    cases = {label, label.lower(), label.capitalize(), label.upper()} if len(label) > 1 else {label}
    usual = {label, label.capitalize()} & cases
    found = {encode(case) for case in usual}
    if place == "after_space":
        found |= {encode(f" {case}") for case in usual}
    for case in cases:
        found |= {tokens for tokens in (encode(case), encode(f" {case}")) if len(tokens) == 1}
        if case in vocabulary and place != "first":
            found.add((vocabulary[case],))
    if place != "first":  # SentencePiece spells 10 as "▁", "1", "0"; the "▁" may not come
        found |= {
            ids[1:] for ids in found if len(ids) > 1 and not tokenizer.decode(ids[:1]).strip()
        }
    return found
