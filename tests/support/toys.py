"""Toy judges and rows. The judges read a quality that is written into each response."""

import random
import re
import zlib

from voirdire import load_rows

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
