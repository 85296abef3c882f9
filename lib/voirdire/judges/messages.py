"""A rubric's messages and options, written as lines of its text so that edits keep them.

{{template "jinja2"}}
{{role "system"}}
You are a strict grader.
{{role "user"}}
{{ output }}
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import yaml

from voirdire.errors import InputError

_OPTION = re.compile(r'\{\{(template|responses) "(\w+)"\}\}\n')
_ROLE = re.compile(r'\n?\{\{role "(\w+)"\}\}\n')
_ROLES = {name: name for name in ("system", "developer", "user", "assistant")}
_ROLES |= {"human": "user", "ai": "assistant"}
_LOOKS_LIKE_MESSAGES = re.compile(
    r"""\s*(?:\{\s*"messages"\s*:\s*)?\[\s*(?:\{\s*["'](?:role|content)["']\s*:"""
    r"""|[\[(]\s*["'](?:system|human|user)["']\s*,)"""
    r"|(?:\s*(?:#.*|---)\n)*\s*(?:messages:\s*)?- +(?:role|content):"
)


def marker(name: str, value: str) -> str:
    return f'{{{{{name} "{value}"}}}}\n'


def options_of(text: str) -> dict[str, str]:
    return dict(_OPTION.findall(text))


def split_messages(text: str) -> list[tuple[str, str]]:
    """Each message's role and text. Whatever stands above the first role opens that message."""
    above, *parts = _ROLE.split(_OPTION.sub("", text))
    if not parts:
        return [("user", above)]
    parts[1] = f"{above}\n{parts[1]}" if above else parts[1]
    return list(zip(parts[::2], parts[1::2], strict=True))


def join_messages(messages: Any) -> str:
    """The text for a list of `{role, content}` or of (role, content)."""
    lines = []
    for place, message in enumerate(messages, start=1):
        if isinstance(message, Mapping) and message.keys() == {"role", "content"}:
            message = message["role"], message["content"]
        is_pair = isinstance(message, list | tuple) and len(message) == 2
        role, content = message if is_pair else (None, None)
        if isinstance(content, list) and all(isinstance(p, dict) and "text" in p for p in content):
            content = "".join(part["text"] for part in content)
        if str(role) not in _ROLES or not isinstance(content, str):
            raise InputError(
                f"Message {place} of the rubric needs a role (system, user or assistant) and "
                "text as its content, and nothing else."
            )
        lines.append(marker("role", _ROLES[str(role)]) + content)
    return "\n".join(lines)


def read_messages(text: str) -> str:
    """The text as it is, or its messages if it is a list of them in JSON or YAML."""
    if not _LOOKS_LIKE_MESSAGES.match(text):
        return text
    try:
        is_json = text.lstrip().startswith(("[", "{"))
        found = json.loads(text, strict=False) if is_json else yaml.safe_load(text)
    except (ValueError, yaml.YAMLError):
        raise InputError(
            "The rubric looks like a list of messages, but is not valid JSON or YAML. "
            "Put each content in double quotes."
        ) from None
    if isinstance(found, dict) and found.keys() != {"messages"}:
        raise InputError("Keep only the messages in the rubric: settings go in --request.")
    return join_messages(found["messages"] if isinstance(found, dict) else found)
