"""One call to a chat-completions endpoint, and what its errors mean. `openai` does the retrying."""

import json
import math
import os
import re
import ssl
import time
import weakref
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from voirdire.errors import EndpointUnavailableError, InputError, MeasurementError, first_line
from voirdire.judges.endpoint.address import Address
from voirdire.judges.endpoint.completion import Completion
from voirdire.judges.verdict import Failure

if TYPE_CHECKING:
    import httpx2
    import openai

_RETRIES, _RETRIES_ONCE_RATE_LIMITED = 2, 5
_USUAL_PAUSE, _LONGEST_PAUSE = "5", 120  # seconds; `openai` refuses a longer one

_BAD_KEY = re.compile(r"(?:invalid|incorrect|missing|expired)\W.{0,20}key|key (?:is )?not valid")
_NO_MODEL = re.compile(
    r"model_not_found|(?:unknown|invalid|no such) model|not a valid model"
    r"|model\W.{0,100}(?:not found|not exist)|access to (?:the )?model"
)
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|maximum context|(?:prompt|input) is too long"
    r"|too many (?:input )?tokens|maximum model length|input token count|string_above_max_length"
    r"|max_\w*tokens.{0,80}(?:too large|at most|less than|exceed|<=)"
)
_FILTERED = re.compile(
    r"content[ _](?:filter|policy|management)|usage polic|flagged|prohibited_content"
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (?:credits|balance)")
_OUT_OF_TOKENS = "could not finish the message because max_"
_RETRY_DELAY = re.compile(r"retryDelay\W{1,9}(\d+(?:\.\d+)?)s")


class CallError(Exception):
    """One call gave no completion. Other calls may still succeed."""

    def __init__(self, message: str, failure: Failure = Failure.ERROR) -> None:
        super().__init__(message)
        self.failure = failure


class EmptyReplyError(CallError):
    """The server is up, but every attempt's reply was empty."""


class RefusedError(CallError):
    """The server rejects something in the request, so sending it again is no use."""

    def __init__(self, message: str, status: int, about: str) -> None:
        super().__init__(message)
        self.status = status
        self.about = about  # the parameter that the server blames, or failing that its message


class Connection:
    def __init__(self, address: Address, timeout: float) -> None:
        self.quickest_call = math.inf  # seconds
        self._address, self._timeout, self._retries = address, timeout, _RETRIES
        self._states_endings = False
        self._idle_clients: list[openai.OpenAI] = []

    @property
    def has_answered(self) -> bool:
        return self.quickest_call < math.inf

    def complete(self, body: Mapping[str, Any]) -> Completion:
        """One completion. It raises `CallError` if this call failed, or ours if none can work."""
        import httpx2
        import openai

        started = time.monotonic()
        # A client for this call alone. A shared one polls all its connections on every call.
        try:
            client = self._idle_clients.pop()
        except IndexError:
            client = self._new_client()
        options: openai.RequestOptions = {"headers": self._headers, "max_retries": self._retries}
        outcome: httpx2.Response | BaseException
        try:
            # Raw, since building the client's typed objects costs more than the rest of a call.
            outcome = client.post(
                "/chat/completions", body=body, cast_to=httpx2.Response, options=options
            )
        except openai.APIStatusError as error:
            outcome = error.response  # raised from here, ours would carry one that may quote a key
        except openai.APIConnectionError as error:
            outcome = error.__cause__ or error
        finally:
            self._idle_clients.append(client)
        if isinstance(outcome, BaseException):
            self._raise_for_silence(outcome)
        completion: Completion = outcome.extensions["completion"]
        if outcome.status_code == 400 and _OUT_OF_TOKENS in outcome.text.lower():
            return Completion.restored("", {"finish_reason": "length"})  # as a reasoning model says
        if not outcome.is_success:
            self._raise_for(outcome, completion)
        self.quickest_call = min(self.quickest_call, time.monotonic() - started)
        return completion

    def _inspect(self, response: "httpx2.Response") -> None:
        """Move what a server says in its body to the status and headers, which `openai` reads."""
        completion = Completion(_json_object(response.read()))
        response.extensions["completion"] = completion
        if response.is_success and not completion.has_choice:
            code = str(completion.error.get("code"))  # a gateway's 200 around the real error
            response.status_code = int(code) if code in map(str, range(400, 600)) else 502
        elif response.is_success:
            has_lost_ending = self._states_endings and not completion.finish_reason
            self._states_endings |= bool(completion.finish_reason)
            if completion.is_empty or completion.is_broken or has_lost_ending:
                response.status_code = 502
        if response.status_code == 429 and _NO_CREDIT.search(response.text.lower()):
            response.status_code = 402
        if response.status_code == 429:
            self._retries = _RETRIES_ONCE_RATE_LIMITED
            delay = _RETRY_DELAY.search(response.text)  # Gemini sends no header
            response.headers.setdefault("retry-after", delay[1] if delay else _USUAL_PAUSE)

    @cached_property
    def _headers(self) -> dict[str, Any]:
        import openai

        # The client adds these from its own variables, which may belong to another endpoint.
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ambient = ["Authorization", "OpenAI-Organization", "OpenAI-Project"]
        ambient += [line.partition(":")[0].strip() for line in lines if ":" in line]
        ours = self._address.headers
        return {name: ours.get(name.title(), openai.omit) for name in ambient} | ours

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        import httpx2

        # Loading certificates is slow, and plain HTTP needs none.
        secure = self._address.parts.scheme == "https"
        return httpx2.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def _new_client(self) -> "openai.OpenAI":
        address = self._address
        if address.is_openai and "Authorization" not in address.headers:
            raise EndpointUnavailableError(
                f"Set {address.variable} to your key, or name another server with --base-url."
            )
        import openai

        inspect = weakref.WeakMethod(self._inspect)  # so that a dropped judge closes its sockets
        client = openai.OpenAI(
            base_url=address.target,
            api_key="set in the headers",
            admin_api_key="",
            default_query=address.query,
            timeout=self._timeout,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,  # a redirect would carry the headers to another host
                trust_env=address.parts.hostname not in ("localhost", "127.0.0.1", "::1"),
                verify=self._tls,
                event_hooks={"response": [lambda response: (hook := inspect()) and hook(response)]},
            ),
        )
        weakref.finalize(self, client.close)
        return client

    def _raise_for_silence(self, error: BaseException) -> NoReturn:
        import httpx2

        cause = self._address.mask(first_line(error), shortest=4)
        unreachable = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
        if isinstance(error, unreachable) and not self.has_answered:
            raise EndpointUnavailableError(
                f"Cannot connect to {self._address.url} ({cause}). "
                "Check that the server is running and that --base-url is right."
            )
        if isinstance(error, httpx2.TimeoutException):
            cause = f"no reply within the --timeout of {self._timeout:g} s"
        raise CallError(cause)

    def _raise_for(self, response: "httpx2.Response", completion: Completion) -> NoReturn:
        url, status, error = self._address.url, response.status_code, completion.error
        if completion.has_choice and completion.is_empty and not completion.is_broken:
            raise EmptyReplyError("the server's reply was empty")
        if completion.has_choice:
            ending = self._address.mask(completion.finish_reason)[:40] or "null"
            raise CallError(f"the server broke off its reply (finish_reason {ending})")
        text = str(error.get("message") or error.get("error") or response.text)
        if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
            text += f": {metadata['raw']}"  # OpenRouter's place for the provider's own error
        text = " ".join(self._address.mask(text, shortest=4).split())[:1000]
        said = f"{text} {error.get('code')} {error.get('type')}".lower()
        message = f"HTTP {status}: {text[:300].rstrip('.') or 'no message'}"

        if 300 <= status < 400:
            raise InputError(f"{url} redirects elsewhere. Give the final address as --base-url.")
        if status == 401 or (status in (400, 403) and _BAD_KEY.search(said)):
            # The server's message is left out, as it often shows part of the key.
            advice = self._address.key_advice()
            raise EndpointUnavailableError(f"{url} refused access (HTTP {status}). {advice}")
        if status == 402 or _NO_CREDIT.search(said):
            raise MeasurementError(f"The account at {url} is out of credit ({message}).")
        if status != 429 and (status == 413 or _TOO_LONG.search(said)):
            raise CallError(message, Failure.TOO_LONG)
        if status < 500 and "logprob" not in said and _NO_MODEL.search(said):
            raise InputError(f"{url} does not offer this model ({message}). Check --judge.")
        # OpenRouter answers 404 when no provider of a model supports some parameter.
        if status == 405 or (status == 404 and not re.search("parameter|support", said)):
            raise InputError(
                f"{url} has no such model or address ({message}). Check the model's name, and "
                "whether --base-url should end in /v1. For Azure it ends in /openai/v1 or "
                "/openai/deployments/NAME?api-version=VERSION."
            )
        if status in (400, 403, 422) and _FILTERED.search(said):
            raise CallError(message, Failure.FILTERED)
        if status < 500 and status not in (408, 409, 429):
            raise RefusedError(message, status, str(error.get("param") or text))
        pause = response.headers.get("retry-after", "").partition(".")[0]
        if pause.isdecimal() and int(pause) > _LONGEST_PAUSE:
            raise MeasurementError(
                f"{url} asks for a pause of {pause} s ({message}). Run again after that."
            )
        raise CallError(message)


def _json_object(content: bytes) -> dict[str, Any]:
    try:
        document = json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    if isinstance(document, list) and document:  # Gemini puts its error in a list
        document = document[0]
    return document if isinstance(document, dict) else {}
