"""What a rubric's words say about the reply: its scale, and whether reasons come first."""

import re

_NAMES_A_RANGE = re.compile(
    r"\b(?:from|between|scale(?: of)?|score(?: of)?|rating(?: of)?|rate it|integer)[ :(]+"
    r"([01])(?: \([^)]*\))? ?(?:-|–|to|and) ?(\d+)\b(?! (?!to |for |where |based |and |with )\w)",
    re.IGNORECASE,
)
_BLURS_THE_SCALE = re.compile(r"out of \d|\bfloat|\bdecimal|\bhalf\b|\d\.\d", re.IGNORECASE)
_NAMES_YES_OR_NO = re.compile(r"""\byes['"]?(?: or |/)['"]?no\b""", re.IGNORECASE)

_FORBIDS = re.compile(r"\b((?<!or )no|not|don't|never|without)( \w+){1,5}", re.IGNORECASE)
# These describe the response, and ask nothing of the judge.
_DESCRIBES = re.compile(
    r"\b(?:does|do|is|are|whether|how well|if) (?:the|this|it)\b[^.?!\n]*\?"
    r"|\b(?:whether|how \w+|if) (?:the|this|it)\b[^.,?!\n]*"
    r"|(?<!your )\b(?:answer|response|reply|summary|it) (?:should|must|needs)\b[^.?!\n]*",
    re.IGNORECASE,
)
_REASONS = r"(?:explanation|reason(?:ing|s)?|justification|rationale|feedback|critique|json)\b"
_ASKS_FOR_PROSE = re.compile(
    r"(?:^|[.:,;?)}*-]|\b(?:and|then|first|please|briefly|you|should|must|let's|to|by)) *"
    r"\b(?:explain|justify|reason|think|critique)(?:ing)?\b(?!:? *\{)"
    r"|\b(?:giv|provid|writ|includ|output|add|stat|return|reply|respond|answer|with|your|as|in)"
    rf"(?:e|ing)?\W+(?:\w+\W+){{0,4}}{_REASONS}(?!:? *\{{\w)|^\W*{_REASONS}\W{{0,3}}:(?!\s*\{{)"
    r"|\b(?:think|reason|work|go|proceed|it|this|answer|through|evaluate|manner)"
    r"\W+step[- ]by[- ]step",
    re.IGNORECASE | re.MULTILINE,
)
_VERDICT_ALONE = re.compile(
    r"\b(?:no|number|digit|letter|label|word|score|rating)\W{0,2} (?:only|alone)\W*$"
    r"|\b(?:reply|answer|respond|output|give)(?: with)? (?:only|just|(?:one|a single) word)\b"
    r"(?![^.\n]*json)",
    re.IGNORECASE | re.MULTILINE,
)


def named_scale(text: str) -> str | None:
    """The scale that the text names, if it names just one. "0 to 1" could mean two."""
    if _BLURS_THE_SCALE.search(text):
        return None
    named = {f"{low}-{high}" for low, high in _NAMES_A_RANGE.findall(text)}
    named |= {"yes-no"} if _NAMES_YES_OR_NO.search(text) else set()
    return named.pop() if len(named) == 1 and not named & {"0-1", "0-0", "1-1", "1-0"} else None


def asks_for_prose(text: str) -> bool:
    """Whether the text tells the judge to write something before its verdict."""
    asked = _DESCRIBES.sub(".", _FORBIDS.sub("", text))
    request = max((match.end() for match in _ASKS_FOR_PROSE.finditer(asked)), default=None)
    if "[[" in text or request is None:
        return "[[" in text
    alone = _VERDICT_ALONE.search(text)
    # "Explain, then give the digit alone" asks for both.
    return not alone or bool(re.search(r"\b(?:then|first|after\w*|last|final\w*)\b", text, re.I))
