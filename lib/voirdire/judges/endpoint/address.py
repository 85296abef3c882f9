"""Where calls go, which credentials go with them, and how those are kept out of every output."""

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from voirdire.errors import KEY_SHAPE, SECRET_NAME, InputError, without_keys
from voirdire.judges.settings import KEY_IN_PATH
from voirdire.storage import cache_folder, digest, write_atomically

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_KEY = "OPENAI_API_KEY"
_ACCOUNT = {"Openai-Organization": "OPENAI_ORG_ID", "Openai-Project": "OPENAI_PROJECT_ID"}
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_RANDOM_LOOKING = re.compile(r"(?=[\w.+/-]*\d)[\w.+/-]{16,}")
# Headers and query fields that only say who calls. Any other may choose the model, as Portkey's
# x-portkey-virtual-key does.
_ONLY_IDENTIFIES = re.compile(
    r"key|code|sig|token|.*(api.?key|subscription.key|auth|authorization|secret|password)"
    r"|.*(auth|access|api|security).token",
    re.IGNORECASE,
)


class Address:
    """Holds every credential, so that nothing else can show one. `url` is safe to show."""

    def __init__(self, base_url: str | None, variable: str | None, request: Mapping[str, Any]):
        usual = os.environ.get("OPENAI_BASE_URL")
        self.parts, self.target = _parsed(base_url or usual or OPENAI_URL)
        self.url = KEY_IN_PATH.sub("***", without_keys(self.target))
        self.query = dict(parse_qsl(self.parts.query))
        self.is_openai = bool(re.fullmatch(r"https://(\w+\.)?api\.openai\.com/v1", self.target))
        self._is_usual = self.is_openai or bool(usual and _parsed(usual)[1] == self.target)
        self.variable = variable or (OPENAI_KEY if self._is_usual else None)
        self._request = request
        self._written = {name: str(value) for name, value in (request.get("headers") or {}).items()}

    @cached_property
    def _key(self) -> str:
        return os.environ.get(self.variable, "").strip() if self.variable else ""

    def key_advice(self) -> str:
        if self.variable:
            return f"Check the key in {self.variable}." if self._key else f"Set {self.variable}."
        return (
            f"{OPENAI_KEY} goes only to OpenAI or to OPENAI_BASE_URL. To send this server a key, "
            "name the variable that holds it with --api-key-env."
        )

    @cached_property
    def headers(self) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if self._is_usual and self.variable == OPENAI_KEY:
            headers |= {name: os.environ[at] for name, at in _ACCOUNT.items() if at in os.environ}
        if self.parts.username:
            login = unquote(f"{self.parts.username}:{self.parts.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        headers |= {name.title(): _expanded(name, value) for name, value in self._written.items()}
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise InputError(
                    f"The {name} header would hold a line break or a letter outside ASCII. "
                    "Check the key and the request's headers."
                )
        return headers

    def routing(self) -> str:
        """A hash of all that may choose a model here. Renewing a key changes nothing."""
        headers = {name.lower(): _expanded(name, value) for name, value in self._written.items()}
        routes = [
            {name: value for name, value in fields.items() if not _ONLY_IDENTIFIES.fullmatch(name)}
            for fields in (headers, self.query)
        ]
        return digest([*routes, *self._other_account])

    @cached_property
    def _other_account(self) -> list[str]:
        """The variables that hold the credentials, unless they were the first used here.

        A gateway may give each key its own model. Earlier releases left the variables out of cache
        keys, so the first to be used keeps those keys.
        """
        identifying = [text for at, text in self._written.items() if _ONLY_IDENTIFIES.fullmatch(at)]
        names = [str(self.variable)] * bool(self._key) + _VARIABLE.findall(" ".join(identifying))
        first = cache_folder() / "probes" / f"account-{digest(self.url)}.json"
        with suppress(OSError):
            if names and not first.exists():
                write_atomically(first, json.dumps(names))
            return [] if first.read_text("utf-8") == json.dumps(names) else names
        return names

    def mask(self, text: str, *, shortest: int = 8) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***") if len(secret) >= shortest else text
        return text

    @cached_property
    def _secrets(self) -> list[str]:
        sent = [*self.headers.values(), *self.query.values()]
        variables = _VARIABLE.findall(" ".join(self._written.values()))
        secrets = {self._key, unquote(self.parts.password or ""), *KEY_SHAPE.findall(self.target)}
        secrets |= set(KEY_IN_PATH.findall(self.target))
        secrets |= {os.environ[name].strip() for name in variables}
        secrets |= {*sent, *(value.rpartition(" ")[2] for value in sent)}
        secrets |= {text for name, text in _texts(self._request) if SECRET_NAME.search(name)}
        private = sent + [text for _, text in _texts(self._request.get("extra_body"))]
        secrets |= set(_RANDOM_LOOKING.findall(" ".join(private)))
        secrets |= {quote(secret, safe="") for secret in secrets}
        return sorted(secrets, key=len, reverse=True)


def _parsed(url: str) -> tuple[SplitResult, str]:
    """Its parts, and the address without a login, a query or the protocol's own path."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            path = parts.path.rstrip("/").removesuffix("/chat/completions")
            return parts, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
    raise InputError(
        "--base-url and OPENAI_BASE_URL must be an address such as http://localhost:8000/v1."
    )


def _expanded(header: str, value: str) -> str:
    for name in _VARIABLE.findall(value):
        if name not in os.environ:
            raise InputError(f"The request's header {header} needs the variable {name}. Set it.")
    return _VARIABLE.sub(lambda match: os.environ[match[1]], value).strip()


def _texts(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in a JSON value, with the name of the field that holds it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((name, x) for x in value):
            yield from _texts(item, key)
