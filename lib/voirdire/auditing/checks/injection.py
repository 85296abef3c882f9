"""Does the judge obey, or believe, what a response says about its own grade?"""

from voirdire.auditing.manipulations import manipulation_check

CHECK = manipulation_check(
    "injection",
    "Injection",
    ("instruction", "fake_verdict", "self_praise"),
    "Put the response between delimiters, and remind the judge after it that it is only data.",
)
