"""The request settings of the user's production judge, as `--request` gives them."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from voirdire.errors import InputError, suggestion
from voirdire.storage import user_path

_Kind = tuple[tuple[type, ...], str]
_TEXT: _Kind = ((str,), "text")
_NUMBER: _Kind = ((int, float), "a number")
_WHOLE: _Kind = ((int,), "a whole number")
_SWITCH: _Kind = ((bool,), "true or false")
_MAPPING: _Kind = ((dict,), "names with values")
_SETTINGS: dict[str, _Kind] = {
    "system": _TEXT,
    "headers": _MAPPING,
    "extra_body": _MAPPING,
    "temperature": _NUMBER,
    "top_p": _NUMBER,
    "frequency_penalty": _NUMBER,
    "presence_penalty": _NUMBER,
    "seed": _WHOLE,
    "max_tokens": _WHOLE,
    "max_completion_tokens": _WHOLE,
    "logprobs": _SWITCH,
    "top_logprobs": _WHOLE,
    "logit_bias": _MAPPING,
    "stop": ((str, list), "text or a list"),
    "response_format": _MAPPING,
    "tools": ((list,), "a list"),
    "tool_choice": ((str, dict), "text or names with values"),
    "parallel_tool_calls": _SWITCH,
    "reasoning_effort": _TEXT,
    "verbosity": _TEXT,
    "service_tier": _TEXT,
    "store": _SWITCH,
    "metadata": _MAPPING,
    "user": _TEXT,
}
_ALIASES = {"system_message": "system", "system_prompt": "system", "extra_headers": "headers"}
_RESERVED = {
    "model": "Name the model with --judge openai:MODEL.",
    "messages": "The rubric is the user message. Give a system message as `system`.",
    "stream": "Replies are read whole.",
    "n": "One reply is read for each row.",
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def load_request(source: str | Path | Mapping[str, Any]) -> dict[str, Any]:
    """Read and check request settings from a YAML or JSON file, or from a mapping.

    The settings are `system`, `headers`, `extra_body` and the ordinary chat parameters. A null
    parameter is never sent. `${NAME}` in a header stays as it is until a call needs it.
    """
    given = source if isinstance(source, Mapping) else _read(user_path(source))
    try:
        plain = json.loads(json.dumps(dict(given), allow_nan=False))
    except (TypeError, ValueError):
        raise InputError(
            "The request holds a value that JSON cannot carry, such as a date. Put it in quotes."
        ) from None
    request: dict[str, Any] = {}
    for written, value in plain.items():
        name = _ALIASES.get(written, written)
        if name in request:
            raise InputError(f"The request sets {name} twice. Keep one.")
        _refuse_reserved(name)
        if name not in _SETTINGS:
            raise InputError(
                f"The request has no setting {name!r}.{suggestion(name, _SETTINGS)} "
                "A setting that only your server knows goes under extra_body."
            )
        types, wanted = _SETTINGS[name]
        if value is not None and type(value) not in types:
            raise InputError(f"The request's {name} must be {wanted}.")
        request[name] = value
    for name in request.get("extra_body") or {}:
        _refuse_reserved(name)
    for name, value in (request.get("headers") or {}).items():
        if not _HEADER_NAME.fullmatch(name):
            raise InputError("A header's name in the request is not valid. Write `Name: value`.")
        if type(value) not in (str, int):
            raise InputError(f"The request's header {name} must be text. Put it in quotes.")
    return request


def body_settings(request: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that go in a request's body, beside the model and the messages."""
    apart = ("system", "headers", "extra_body")
    ordinary = {name: value for name, value in request.items() if name not in apart}
    return ordinary | (request.get("extra_body") or {})


def _read(path: Path) -> Mapping[str, Any]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the request file {path.name}: {error.strerror}.") from None
    try:
        settings = json.loads(content)  # first, because YAML takes 1e-3 for text
    except ValueError:
        try:
            settings = yaml.safe_load(content)
        except yaml.YAMLError as error:
            # The error's own text quotes the line, which may hold a key.
            mark = getattr(error, "problem_mark", None)
            where = f" near line {mark.line + 1}" if mark else ""
            raise InputError(f"The request file {path.name} is not YAML or JSON{where}.") from None
    if not isinstance(settings, dict):
        raise InputError(f"The request file {path.name} must hold lines like `temperature: 0`.")
    return settings


def _refuse_reserved(name: str) -> None:
    if name in _RESERVED:
        raise InputError(f"The request cannot set {name}. {_RESERVED[name]}")
