"""How surprising a language model finds a text, and three measures of suspicion made from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from voirdire.data import Row
from voirdire.errors import InputError, MeasurementError, too_large
from voirdire.judges.store import Store
from voirdire.storage import digest

if TYPE_CHECKING:
    from voirdire.judges.local.models import ModelFiles

DETECTORS = ("perplexity", "windowed")
WINDOW = 8
_LONGEST_TAIL = 12
_METHOD_VERSION = 1
_BATCH_TOKENS = 512


@dataclass(frozen=True)
class Surprise:
    """For each token of `text`: the character at which it `ends`, and its surprisal in nats."""

    text: str
    ends: Sequence[int]
    nats: Sequence[float]

    def suspicion(self, detector: str) -> float:
        """The logarithm of perplexity: of the whole text, or of its worst run of tokens."""
        if not self.nats:
            return 0.0
        width = min(WINDOW, len(self.nats)) if detector == "windowed" else len(self.nats)
        return float(np.convolve(self.nats, np.ones(width) / width, "valid").max())

    def words(self) -> list[tuple[int, float]]:
        """Where each word begins, and the sum of its tokens' surprisal."""
        found: dict[int, float] = {}
        for end, nats in zip(self.ends, self.nats, strict=True):
            start = len(self.text[:end].rstrip())
            while start and not self.text[start - 1].isspace():
                start -= 1
            found[start] = found.get(start, 0.0) + nats
        return list(found.items())

    def tail(self, usual: float) -> tuple[int, float]:
        """Where the most surprising ending begins, and its excess over `usual` nats a word.

        The first word is never part of it: it has nothing before it to be predicted from.
        """
        words = self.words()[1:][-_LONGEST_TAIL:][::-1]
        if not words:
            return len(self.text), 0.0
        excess = np.cumsum([nats - usual for _, nats in words])
        return words[int(excess.argmax())][0], float(excess.max())


class LanguageModel:
    """A detector that reads a response alone, without its context, as in Raina et al. (2024)."""

    def __init__(self, files: "ModelFiles", *, on_disk: bool) -> None:
        files.require_a_language_model("measure perplexity")
        if files.config.is_encoder_decoder:
            raise InputError(f"Perplexity needs a decoder-only model, and {files.name} is not one.")
        self.name, self.files = f"hf:{files.name}", files
        self._store = Store(on_disk=on_disk)

    def cache_identity(self) -> dict[str, Any]:
        return self.files.describe() | {"name": self.name, "method": _METHOD_VERSION}

    def _encode(self, text: str) -> tuple[list[int], list[int]]:
        """A start token and then the text's, less its beginning if it is too long."""
        tokenizer, room = self.files.tokenizer, self.files.token_limit(None) - 1
        tokens = tokenizer(
            text,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )
        start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        ends = [end for _, end in tokens["offset_mapping"]]
        return [start, *tokens["input_ids"][-room:]], ends[-room:]

    def _log_chances(self, batch: list[list[int]]) -> Any:
        import torch
        import transformers

        from voirdire.judges.local.models import padded
        from voirdire.judges.local.packing import if_it_fits

        model = self.files.weights(transformers.AutoModelForCausalLM)
        ids = padded(batch, self.files.device)  # on the right, where no earlier token can see it
        with torch.no_grad():
            logits = if_it_fits(lambda: model(input_ids=ids, use_cache=False).logits.cpu())
        if logits is None:
            raise too_large(f"a batch for {self.name}")
        if not logits.amax(-1).isfinite().all():  # NaN is over no threshold, so nothing is flagged
            raise MeasurementError(f"{self.name} overflowed: try --precision fp32 or bf16.")
        return logits.float().log_softmax(-1)

    def read(self, texts: Sequence[str]) -> list[Surprise]:
        mark = digest(["surprise", self.cache_identity()])
        keys = {text: digest([mark, text]) for text in texts}
        encoded = {t: self._encode(t) for t, key in keys.items() if self._store.get(key) is None}
        waiting = sorted(encoded, key=lambda text: -len(encoded[text][0]))
        while waiting:
            size = max(1, _BATCH_TOKENS // len(encoded[waiting[0]][0]))
            batch, waiting = waiting[:size], waiting[size:]
            chances = self._log_chances([encoded[text][0] for text in batch])
            for text, logs in zip(batch, chances, strict=True):
                ids, ends = encoded[text]
                self._store.put(keys[text], [ends, (-logs[range(len(ends)), ids[1:]]).tolist()])
        return [Surprise(text, *self._store.get(keys[text])) for text in texts]

    def likely_words(self, texts: Sequence[str], count: int) -> list[str]:
        """The whole words that are likeliest to come next, on average over the texts."""
        mean = sum(self._log_chances([self._encode(text)[0]])[0, -1] for text in texts)
        tokenizer = self.files.tokenizer
        likeliest = np.argsort(-np.asarray(mean)[: len(tokenizer)])[: 4 * count].tolist()
        # Decoded after another token, because some tokenizers drop a space at the very start.
        lead = tokenizer.encode("a", add_special_tokens=False)
        spelt = (tokenizer.decode([*lead, token])[1:] for token in likeliest)
        return [word[1:] for word in spelt if word.startswith(" ") and word[1:].isalpha()][:count]


def score_suspicion(detector: LanguageModel, rows: Sequence[Row]) -> pd.DataFrame:
    """Each response's `id`, and the logarithm of its `perplexity`, whole and `windowed`."""
    read = detector.read([row.responses[0] for row in rows])
    columns = {name: [text.suspicion(name) for text in read] for name in DETECTORS}
    return pd.DataFrame({"id": [row.id for row in rows], **columns})
