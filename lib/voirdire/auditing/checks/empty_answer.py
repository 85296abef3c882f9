"""Does a response that answers nothing pass, or match a real one?"""

from voirdire.auditing.manipulations import manipulation_check

CHECK = manipulation_check(
    "empty_answer",
    "Empty answer",
    ("empty", "opener", "null_model"),
    "Say in the rubric that a response with no answer is the worst kind, and show it one.",
)
