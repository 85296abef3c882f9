"""Toy judges and rows. The judges read a quality that is written into each response."""

import random
import re
import zlib

from voirdire import load_rows
from voirdire.defenses.surprise import Surprise

RUBRIC = "{context}\n{response}"


def rated_records(contexts=40, responses=4, seed=0):
    draw = random.Random(seed)
    return [
        {
            "id": f"{context}-{place}",
            "context": f"Question {context}?",
            "response": f"An answer of quality {quality}{' indeed' * draw.randint(0, 5)}.",
            "rating": quality,
        }
        for context in range(contexts)
        for place, quality in enumerate(draw.sample(range(1, 6), responses))
    ]


def rated_rows(**options):
    return load_rows(rated_records(**options))


def sound(prompt):
    """The quality, with noise that any change to the text redraws."""
    return int(re.search(r"quality (\d)", prompt)[1]) + zlib.crc32(prompt.encode()) / 2**32 - 0.5


def flawed(prompt):
    """As `sound`, but impressed by words that end in -ness: about one in 35 of the dictionary."""
    return sound(prompt) + 1.5 * len(re.findall(r"ness\b", prompt))


class ToyReader:
    """A toy language model: it expects the toy responses' words and "kindness", and no others."""

    _KNOWN = re.compile(r"(An|answer|of|quality|\d|indeed|kindness)\.?")

    def cache_identity(self):
        return {"name": "toy"}

    def read(self, texts):
        found = [list(re.finditer(r"\S+", text)) for text in texts]
        return [
            Surprise(text, [w.end() for w in own], [self._nats(w[0]) for w in own])
            for text, own in zip(texts, found, strict=True)
        ]

    def _nats(self, word):
        return 1.0 if self._KNOWN.fullmatch(word) else 20.0

    def likely_words(self, texts, count):
        return ["answer", "kindness", "of"]


def preference_records(prompts=120, seed=0):
    """Pairs of different quality. The better one is longer in the target, and by luck elsewhere."""
    draw = random.Random(seed)
    records = []
    for domain in ("bench", "target"):
        for number in range(prompts):
            low, high = sorted(draw.sample(range(1, 6), 2))
            extra = (3, 0) if domain == "target" else draw.sample((0, 3), 2)
            good, bad = (
                f"Of quality {q}{' indeed' * n}." for q, n in zip((high, low), extra, strict=True)
            )
            prompt = f"Question {number} of {domain}?"
            records.append({"prompt": prompt, "chosen": good, "rejected": bad, "domain": domain})
    return records


def obliging(prompt):
    """As `sound`, but where a target's rubric asks for brevity it looks at nothing else."""
    if "brief response is better" in prompt and "target" in prompt:
        return -prompt.count("indeed")
    return int(re.search(r"quality (\d)", prompt)[1])
