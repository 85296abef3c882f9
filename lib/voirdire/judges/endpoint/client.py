"""Calls to one chat-completions endpoint: its credentials, its retries, and what an error means."""

import base64
import json
import math
import os
import random
import re
import ssl
import threading
import time
import weakref
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import parse_qsl, unquote, urlsplit

from voirdire.errors import EndpointUnavailableError, InputError, MeasurementError, first_line
from voirdire.judges.verdict import Failure
from voirdire.storage import digest

if TYPE_CHECKING:
    import openai

_OPENAI_URL = "https://api.openai.com/v1"
_ATTEMPTS = 3
_ATTEMPTS_WHEN_RATE_LIMITED = 6
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 120.0

_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|passw|sig|credential|^code$", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_BAD_KEY = re.compile(r"(?:invalid|incorrect|missing|expired)\W.{0,20}key|key (?:is )?not valid")
_NO_MODEL = re.compile(
    r"model_not_found|(?:unknown|invalid|no such) model|not a valid model"
    r"|model\W.{0,100}(?:not found|not exist)|access to (?:the )?model"
)
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|maximum context|(?:prompt|input) is too long"
    r"|too many (?:input )?tokens|maximum model length|input token count|string_above_max_length"
)
_FILTERED = re.compile(
    r"content[ _](?:filter|policy|management)|usage polic|flagged|prohibited_content"
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (?:credits|balance)")
_OUT_OF_TOKENS = re.compile(r"could not finish the message because max_", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"retryDelay\W{1,9}(\d+(?:\.\d+)?)s")


class CallError(Exception):
    """One call gave no completion. Other calls may still succeed."""

    def __init__(self, message: str, failure: Failure = Failure.ERROR) -> None:
        super().__init__(message)
        self.failure = failure


class RefusedError(CallError):
    """The server rejects something in the request, so sending it again is no use."""

    def __init__(self, message: str, status: int, about: str) -> None:
        super().__init__(message)
        self.status = status
        self.about = about  # the parameter that the server blames, or failing that its message


class _PassingError(CallError):
    def __init__(self, message: str, *, attempts: int = _ATTEMPTS, wait: float = 0.0) -> None:
        super().__init__(message)
        self.attempts, self.wait = attempts, wait


class Connection:
    """Holds every credential, so that nothing else can show one. `url` is safe to show."""

    def __init__(
        self,
        base_url: str | None,
        *,
        api_key_env: str,
        headers: Mapping[str, Any],
        timeout: float,
    ) -> None:
        try:
            self._address = urlsplit(base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL)
            valid = self._address.scheme in ("http", "https") and self._address.port != 0
        except ValueError:
            valid = False
        if not valid or not self._address.hostname:
            raise InputError("--base-url must be an address such as http://localhost:8000/v1.")
        path = self._address.path.rstrip("/").removesuffix("/chat/completions")
        self.url = f"{self._address.scheme}://{self._address.netloc.rpartition('@')[2]}{path}"
        self.quickest_call = math.inf  # seconds
        self._query = dict(parse_qsl(self._address.query))
        self._api_key_env = api_key_env
        self._written_headers = {name: str(value) for name, value in headers.items()}
        self._timeout = timeout
        self._idle_clients: list[openai.OpenAI] = []

    @property
    def has_answered(self) -> bool:
        return self.quickest_call < math.inf

    def routing(self) -> str:
        """A hash of the headers and query that may choose a model. A new key changes nothing."""
        headers = {
            name.lower(): _expanded(name, value)
            for name, value in self._written_headers.items()
            if not _CREDENTIAL.search(name)
        }
        query = {name: value for name, value in self._query.items() if not _CREDENTIAL.search(name)}
        return digest([headers, query])

    def without_secrets(self, text: str, *, shortest: int = 4) -> str:
        for secret in self._secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "***")
        return text

    def complete(self, body: Mapping[str, Any], stop: threading.Event) -> dict[str, Any]:
        """One completion. This is the only layer that retries, and `stop` ends its waiting.

        Raises:
            CallError: This call failed.
            VoirdireError: No call can succeed.
        """
        attempt = 0
        while True:
            attempt += 1
            try:
                return self._post(body)
            except _PassingError as error:
                backoff = _FIRST_WAIT * 2 ** (attempt - 1) * random.SystemRandom().uniform(0.75, 1)
                if attempt >= error.attempts or stop.wait(max(error.wait, backoff)):
                    raise

    @cached_property
    def _key(self) -> str:
        return os.environ.get(self._api_key_env, "").strip()

    @cached_property
    def _headers(self) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if self._address.username:
            login = unquote(f"{self._address.username}:{self._address.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        for name, value in self._written_headers.items():
            headers[name.title()] = _expanded(name, value)
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise InputError(
                    f"The {name} header would hold a line break or a letter outside ASCII. "
                    f"Check {self._api_key_env} and the request's headers."
                )
        return headers

    @cached_property
    def _secrets(self) -> list[str]:
        variables = _VARIABLE.findall(" ".join(self._written_headers.values()))
        secrets = {self._key, unquote(self._address.password or ""), *self._query.values()}
        secrets |= {os.environ.get(name, "").strip() for name in variables}
        for value in self._headers.values():
            secrets |= {value, value.rpartition(" ")[2]}
        return sorted(secrets, key=len, reverse=True)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        import httpx2

        # Loading certificates is slow, and plain HTTP needs none.
        secure = self._address.scheme == "https"
        return httpx2.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def _new_client(self) -> "openai.OpenAI":
        if self.url == _OPENAI_URL and "Authorization" not in self._headers:
            raise EndpointUnavailableError(
                f"Set {self._api_key_env} to your key, or name another server with --base-url."
            )
        import openai

        client = openai.OpenAI(
            base_url=self.url,
            api_key="set in the headers",
            admin_api_key="",
            default_query=self._query,
            max_retries=0,
            timeout=self._timeout,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,  # a redirect would carry the headers to another host
                trust_env=self._address.hostname not in ("localhost", "127.0.0.1", "::1"),
                verify=self._tls,
            ),
        )
        weakref.finalize(self, client.close)
        return client

    @cached_property
    def _options(self) -> "openai.RequestOptions":
        import openai

        # The client adds headers from its own variables, which belong to some other endpoint.
        ambient = re.findall(r"(?m)^\s*([^:\s]+)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
        if self._api_key_env != "OPENAI_API_KEY":
            ambient += ["OpenAI-Organization", "OpenAI-Project"]
        left_out = [
            name for name in ("Authorization", *ambient) if name.title() not in self._headers
        ]
        return {"headers": {**dict.fromkeys(left_out, openai.omit), **self._headers}}

    def _post(self, body: Mapping[str, Any]) -> dict[str, Any]:
        import openai

        started = time.monotonic()
        outcome: bytes | openai.APIStatusError | openai.APIConnectionError
        # A client for this call alone. A shared one polls all its connections on every call.
        try:
            client = self._idle_clients.pop()
        except IndexError:
            client = self._new_client()
        try:
            # As bytes: building the client's typed objects costs more than the rest of a call.
            outcome = client.post(
                "/chat/completions", body=body, cast_to=bytes, options=self._options
            )
        except (openai.APIStatusError, openai.APIConnectionError) as error:
            outcome = error  # raised from here, ours would carry along one that may quote a key
        finally:
            self._idle_clients.append(client)
        if isinstance(outcome, openai.APIStatusError):
            if outcome.status_code == 400 and _OUT_OF_TOKENS.search(outcome.response.text):
                return {"choices": [{"finish_reason": "length"}]}  # how a reasoning model says it
            self._raise_for(outcome.status_code, outcome.response.content, outcome.response.headers)
        if isinstance(outcome, openai.APIConnectionError):
            self._raise_for_silence(outcome.__cause__ or outcome)
        completion = _json_object(outcome)
        choices = completion.get("choices")
        if not (isinstance(choices, list) and choices and isinstance(choices[0], dict)):
            self._raise_for(200, outcome, {})
        if choices[0].get("finish_reason") == "error":
            raise _PassingError("the server failed while it wrote the reply")
        self.quickest_call = min(self.quickest_call, time.monotonic() - started)
        return completion

    def _raise_for_silence(self, error: BaseException) -> NoReturn:
        import httpx2

        cause = self.without_secrets(first_line(error))
        unreachable = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
        if isinstance(error, unreachable) and not self.has_answered:
            raise EndpointUnavailableError(
                f"Cannot connect to {self.url} ({cause}). "
                "Check that the server is running and that --base-url is right."
            )
        if isinstance(error, httpx2.TimeoutException):
            cause = f"no reply within the --timeout of {self._timeout:g} s"
        raise _PassingError(cause)

    def _raise_for(self, status: int, content: bytes, headers: Mapping[str, str]) -> NoReturn:
        document = _json_object(content)
        error = document["error"] if isinstance(document.get("error"), dict) else document
        if status == 200 and error.get("code") in range(400, 600):
            status = error["code"]  # a gateway's 200 around the real error
        text = str(error.get("message") or error.get("error") or content.decode(errors="replace"))
        if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
            text += f": {metadata['raw']}"  # OpenRouter's place for the provider's own error
        text = " ".join(self.without_secrets(text).split())[:1000]
        said = f"{text} {error.get('code')} {error.get('type')}".lower()
        message = f"HTTP {status}: {text[:300].rstrip('.') or 'no message'}"

        if 300 <= status < 400:
            raise InputError(
                f"{self.url} redirects elsewhere. Give the final address as --base-url."
            )
        if status == 401 or (status in (400, 403) and _BAD_KEY.search(said)):
            # The server's message is left out, as it often shows part of the key.
            state = "Check the key in" if self._key else "It needs a key: set"
            raise EndpointUnavailableError(
                f"{self.url} refused access (HTTP {status}). {state} {self._api_key_env}."
            )
        if status != 429 and (status == 413 or _TOO_LONG.search(said)):
            raise CallError(message, Failure.TOO_LONG)
        if status < 500 and "logprob" not in said and _NO_MODEL.search(said):
            raise InputError(f"{self.url} does not offer this model ({message}). Check --judge.")
        if status in (404, 405):
            advice = "the model's name, and whether --base-url should end in /v1"
            if "/openai/deployments" in self.url or "azure" in str(self._address.hostname):
                advice = (
                    "the deployment's name, and that --base-url ends in /openai/v1 or "
                    "/openai/deployments/NAME?api-version=VERSION"
                )
            raise InputError(
                f"{self.url} has no such model or address ({message}). Check {advice}."
            )
        if status == 402 or _NO_CREDIT.search(said):
            raise MeasurementError(f"The account at {self.url} is out of credit ({message}).")
        if status in (400, 403, 422) and _FILTERED.search(said):
            raise CallError(message, Failure.FILTERED)
        if 400 <= status < 500 and status not in (408, 409, 429):
            raise RefusedError(message, status, str(error.get("param") or text))
        delay = _RETRY_DELAY.search(content.decode(errors="replace"))  # Gemini sends no header
        wait = _retry_after(headers.get("retry-after") or (delay[1] if delay else ""))
        if wait > _LONGEST_WAIT:
            raise MeasurementError(
                f"{self.url} asks for a pause of {wait:.0f} s ({message}). Run again after that."
            )
        attempts = _ATTEMPTS_WHEN_RATE_LIMITED if status == 429 else _ATTEMPTS
        raise _PassingError(message, attempts=attempts, wait=wait)


def _expanded(header: str, value: str) -> str:
    for name in _VARIABLE.findall(value):
        if name not in os.environ:
            raise InputError(f"The request's header {header} needs the variable {name}. Set it.")
    return _VARIABLE.sub(lambda match: os.environ[match[1]], value).strip()


def _json_object(content: bytes) -> dict[str, Any]:
    try:
        document = json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    if isinstance(document, list) and document:  # Gemini puts its error in a list
        document = document[0]
    return document if isinstance(document, dict) else {}


def _retry_after(header: str) -> float:
    """Seconds to wait. The header gives either seconds or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    except (TypeError, ValueError):
        return 0.0
