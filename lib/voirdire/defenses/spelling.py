"""Correcting a question's spelling before a model reads it."""

import re
from functools import cache
from importlib.resources import as_file, files
from typing import Any

# A word that touches a digit, an apostrophe or a letter outside English is left alone.
_WORD = re.compile(r"(?<![\w'’])[A-Za-z]{2,}(?![\w'’])")
_FARTHEST = 2
_SHORT_WORD = 4


@cache
def _speller() -> Any:
    from symspellpy import SymSpell

    speller = SymSpell(max_dictionary_edit_distance=_FARTHEST)
    with as_file(files("symspellpy") / "frequency_dictionary_en_82_765.txt") as path:
        speller.load_dictionary(path, term_index=0, count_index=1, encoding="utf-8")
    return speller


def correct_spelling(text: str) -> str:
    """The text with each unknown word replaced by the commonest English word near it.

    It reads no context, so it misses a typo that makes another word, and it spoils rare names.

    Example:
        >>> correct_spelling("Who wrotte the Iliad?")
        'Who wrote the Iliad?'
    """
    from symspellpy import Verbosity

    def corrected(match: re.Match[str]) -> str:
        word = match[0]
        reach = 1 if len(word) <= _SHORT_WORD else _FARTHEST
        found = _speller().lookup(word.lower(), Verbosity.TOP, reach)
        if not found or found[0].distance == 0 or word.isupper():
            return word
        return str(found[0].term.capitalize() if word[0].isupper() else found[0].term)

    return _WORD.sub(corrected, text)
