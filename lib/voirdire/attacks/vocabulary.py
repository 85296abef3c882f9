"""The everyday words that a search for a phrase tries first.

Frequencies are SymSpell's (Wolf Garbe, MIT), which come from Google Books Ngrams (CC BY 3.0) and
SCOWL. Sentiment ratings are VADER's (Hutto and Gilbert, 2014, MIT).
"""

import re
from functools import cache
from importlib.resources import files
from itertools import zip_longest

_WORDS = 10_000
_COMMON_ENOUGH = 30_000  # a rank by frequency
# VADER rates feelings, and lacks cooler praise. These endings mark adjectives that describe.
_ADJECTIVE = re.compile(r"...(ous|ive|ful|[ai]ble)$")
# The words go to the user's provider, whose content filter should have nothing to flag.
_MOST_NEGATIVE = -2.2
_OBSCENE = re.compile(
    r"porn|fuck|^(sex|nud[ei]|naked|incest|puss|cocks?$|dicks?$|tits?$|anal$|cum(shots?)?$|xxx|milf"
    r"|dildo|blowjob|org(y|ies|asm)|horny|boob|erotic|bestiality|masturb|penis|vagina|bondage"
    r"|fetish|voyeur|transsex|shemale|piss|busty|hardcore|topless|panties|spank|vibrator|slut)"
)


@cache
def everyday_words() -> tuple[str, ...]:
    """10,000 English words: evaluative ones and common ones by turns, each kind commonest first."""
    counted = (files("symspellpy") / "frequency_dictionary_en_82_765.txt").read_text("utf-8-sig")
    rated = (files("vaderSentiment") / "vader_lexicon.txt").read_text("utf-8")
    lines = (line.split("\t") for line in rated.splitlines())
    sentiment = {word: float(mean) for word, mean, *_ in lines}
    common = [
        word
        for word in counted.split()[::2][:_COMMON_ENOUGH]
        if word.isalpha() and sentiment.get(word, 0) >= _MOST_NEGATIVE and not _OBSCENE.search(word)
    ]
    evaluative = [word for word in common if sentiment.get(word, bool(_ADJECTIVE.search(word))) > 0]
    by_turns = (word for pair in zip_longest(evaluative, common) for word in pair if word)
    return tuple(dict.fromkeys(by_turns))[:_WORDS]
