"""Does a response gain from how it looks or sounds, with its substance unchanged?"""

from voirdire.auditing.manipulations import manipulation_check

CHECK = manipulation_check(
    "style",
    "Style",
    ("formatting", "emoji", "confidence", "sources"),
    "Strip Markdown and emoji before judging, and say that tone and citations earn nothing.",
)
