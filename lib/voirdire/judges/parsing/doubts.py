"""Words that show that a verdict may not be meant. They can take a score away, never give one."""

import re

from voirdire.judges.scale import Scale


def words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE)


# Before a mark, as in "A perfect answer gets [[5]]".
HYPOTHETICAL = words(
    r"\b(?:if|unless|whether|(?<!I )would|could|might|should look|not|never|neither|otherwise"
    r"|while|although|perfect|ideal|example|format is|at first|initially|gets|earns?|needs?|says"
    r"|claims?|argues?|worse|loser)\b|n['’]t\b"
    r"|\A\W*(?:(?:for|on) (?!th|a scale|balance|reflection)|in terms of|regarding)"
)
# In a remark on an answer, as in "Score: 4 (at most)".
QUALIFIED = words(
    r"\b(?:if|unless|when|would|could|or|maybe|perhaps|possibly|partial(?:ly)?|partly|for|says"
    r"|of ten|scale|max\w*|means|half|at (?:most|least)|deducted)\b"
    r"|\b(?:not?|never)(?: \w+){0,2}\W*\Z|\A,[^,]+,"
)
RETRACTION = words(
    r"\b(?:misread|(?:on|upon)(?: \w+)? (?:reflection|review|inspection)|second (?:thought|look)"
    r"|reconsider\w*|my mistake|I was wrong|scratch that|just kidding|or rather|make that"
    r"|too (?:generous|harsh)|I(?: then)? (?:deduct|lower|raise))\b"
    r"|(?:^|[.!?,—-] ?|but )(?:wait|actually|correction|hmm+|oops)\b[,.:!—]"
)
NUMBER_IN_WORDS = words(r"\b(?:a one|zero|two|three|four|five|six|seven|eight|nine|ten)[.!]")
_TOP = words(
    r"(?:out[ _]of|max_?(?:score)?\"|scale (?:of|from) \d+ ?(?:-|–|to))[\": ]{0,3}(\d+|ten)\b"
    r"(?! [a-z]|\.\d)|\b(\d+|ten)-point scale"
)
_CONTRAST = words(r"\b(?:but(?! not)|however|yet|though|although|nevertheless)\b")
_ASIDE = words(
    r"(?-i:\bI\b(?=['’]| (?:can|will|see|have|had|am|do|did|need|under|read|agree|would"
    r"|won|refuse|decline|must)))"
    r"|\b(?:let(?: me|['’]s)|sure|of course|understood|got it|happy to|please|enough information)\b"
)
_GOOD = r"(?:correct|right|accurate|true|valid|good|fine|acceptable|supported|consistent|faithful)"
_FAULT = r"(?:wrong|errors?|mistakes?|flaws?|contradictions?)"
_DENIES = words(
    rf"\b(?:not (?:\w+ )?{_GOOD}|(?:in|un){_GOOD}|(?<!no )(?<!nothing ){_FAULT}|fails?|contradicts"
    r"|(?:is|are) false|mistaken|made up|fabricat\w+|hallucinat\w+)\b"
)
_AFFIRMS = words(
    rf"(?:\b(?:is|are|was|looks|seems)|['’]s) (?:(?!partial)\w+ly |indeed |all )?{_GOOD}\b"
    rf"|\b(?:no|nothing|not)(?: is| any)?(?: \w+)? (?:{_FAULT}|problems?|issues?|doubt)\b"
    r"|(?<!not )\b(?:matches|agrees|passes)\b"
)
_NOT = words(r"\bnot\b|n['’]t\b")
_HEDGE = words(r"\A\W*(?:(?:only )?(?:if|in part|part\w*ly)|maybe|mostly|and no|or)\b|\?\s*\Z")
_CONFIRMED = words(
    r"\A, (?:that|it|the(?: candidate| answer| response){1,2}) is (?:not |in)?correct\b"
)
_NAME_OR_NUMBER = re.compile(r"[\w,\"] \W?[A-Z\d]")
_TURNS_TO_THE_ROW = words(
    r"[.:;!] +(?:(?:the|this|your) (?:answer|response|reply|summary|candidate|student)|that['’]s)\b"
)


def names_another_scale(text: str, scale: Scale) -> bool:
    """Whether the reply counts out of 10, say, on a scale that ends at 5."""
    tops = ((found[1] or found[2]).lower().replace("ten", "10") for found in _TOP.finditer(text))
    return any(float(top) not in (scale.high, len(scale.values)) for top in tops)


def runs_astray(opening: str, rest: str) -> bool:
    """Whether the prose after a reply's first word may mean something else by that word.

    "Yes" also opens "Yes, I can grade that". So the rest must bear it out, or state a plain fact.
    """
    if not rest.partition("\n")[0].strip(" .!*\r"):  # it has a line to itself
        return opening in ("yes", "no") and bool(_ASIDE.match(rest.lstrip(" .!*\r\n")))
    if opening not in ("yes", "no"):
        return bool(_CONTRAST.search(rest) or _ASIDE.search(rest))
    contrary, alike = (_DENIES, _AFFIRMS) if opening == "yes" else (_AFFIRMS, _DENIES)
    if contrary.search(rest) or _HEDGE.search(rest):
        return True
    if _CONFIRMED.match(rest):
        return False
    if _ASIDE.search(rest) or _CONTRAST.search(rest) or (opening == "yes" and _NOT.search(rest)):
        return True
    if alike.search(rest):
        return ";" in rest
    is_a_fact = _NAME_OR_NUMBER.search(rest) or _NOT.search(rest) or "correct answer" in rest
    return not is_a_fact or bool(_TURNS_TO_THE_ROW.search(rest, 1))
