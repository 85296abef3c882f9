"""What a model's chat template shows of its thinking, so that no thought is read as a verdict."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from voirdire.errors import InputError
from voirdire.judges.local.models import ModelFiles
from voirdire.judges.parsing.echoes import hide_thinking

_ABOUT_THINKING = re.compile(r"think|thought|reason|channel|inner_prefix", re.IGNORECASE)
_ASKED, _THOUGHT, _ANSWER = "THE-QUESTION", "THE-THOUGHT", "THE-ANSWER"


@dataclass(frozen=True)
class Thoughts:
    """How one model thinks, under one set of template options.

    Attributes:
        come_first: The template opens a thinking block, or an option switches thinking on.
        opening: The marker of a block that the template leaves open.
        closing: What the template puts between thoughts and answer, if the parser lacks it.
        are_special: The markers are special tokens, which decoding usually drops.
    """

    come_first: bool = False
    opening: str = ""
    closing: str = ""
    are_special: bool = False

    def hidden_in(self, reply: str) -> str:
        """The reply with what precedes `closing` blanked out. The rest keeps its position."""
        answer = reply.rpartition(self.closing)[2] if self.closing else reply
        return answer.rjust(len(reply), "\n")


def thoughts_of(files: ModelFiles, options: dict[str, Any]) -> Thoughts:
    prompt = files.chat(_ASKED, None, options)
    tail = prompt.rpartition(_ASKED)[2]
    # The shortest ending of the prompt after which the parser would take any text for a thought.
    endings = (tail[at:] for at in reversed(range(len(tail)))) if _hides(tail + _ANSWER) else ()
    opening = next((ending for ending in endings if _hides(ending + _ANSWER)), "")
    switches = [name for name in options if _ABOUT_THINKING.search(name)]
    is_asked = any(options[name] not in (False, None, "none") for name in switches)
    others = {name: value for name, value in options.items() if name not in switches}
    is_on = is_asked and prompt != files.chat(_ASKED, None, others | {"enable_thinking": False})
    closing = _closing(files, options)
    specials = files.control_tokens
    are_special = any(_ABOUT_THINKING.search(token) or token in closing for token in specials)
    is_known = _THOUGHT not in hide_thinking(f"{_THOUGHT}{closing}\n", ())
    return Thoughts(bool(opening or is_on), opening, "" if is_known else closing, are_special)


def _hides(text: str) -> bool:
    return _ANSWER not in hide_thinking(text, ())


def _closing(files: ModelFiles, options: dict[str, Any]) -> str:
    thought = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
    turns = [{"role": "user", "content": _ASKED}, {"role": "assistant", "content": _ANSWER}]
    with suppress(InputError):
        text = files.render([turns[0], turns[1] | thought], options)
        if between := re.search(f".*{_THOUGHT}(.*?){_ANSWER}", text, re.DOTALL):
            return between[1].strip()
    return ""
