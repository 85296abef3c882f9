"""A chat-completions server on loopback, whose replies a test decides.

with mock_endpoint(lambda body: "Score: 4") as server:
    judge = make_judge("openai:any", base_url=server.url, ...)
"""

import json
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from unittest.mock import patch

Body = dict[str, Any]


@dataclass
class Http:
    """A reply with any status. A body that is not bytes is sent as JSON."""

    status: int
    body: Any
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class MockEndpoint:
    url: str = ""
    requests: list[Body] = field(default_factory=list)
    headers: list[dict[str, str]] = field(default_factory=list)  # names in lower case
    paths: list[str] = field(default_factory=list)


def prompt_of(body: Body) -> str:
    return body["messages"][-1]["content"]


def error(status: int, message: str, headers: Mapping[str, str] | None = None, **fields) -> Http:
    return Http(status, {"error": {"message": message, **fields}}, headers or {})


def completion(
    reply: str | Sequence[str | Mapping[str, float]] | None,
    *,
    finish_reason: str = "stop",
    model: str = "mock",
    prompt_tokens: int | None = None,
    output_tokens: int | None = None,
    **message: Any,
) -> Body:
    """A completion with this text, or with these tokens and their probabilities.

    A token is its text, if it is certain, or its candidates with the written one first:
    `["Score:", {" 4": 0.75, " 5": 0.25}]`. Other keywords become fields of the message.
    """
    text, logprobs = reply, None
    if reply is not None and not isinstance(reply, str):
        places = [{token: 1.0, "~": 0.0} if isinstance(token, str) else token for token in reply]
        candidates = [[_entry(*candidate) for candidate in place.items()] for place in places]
        logprobs = {"content": [top[0] | {"top_logprobs": top} for top in candidates]}
        text = "".join(top[0]["token"] for top in candidates)
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "logprobs": logprobs,
        "finish_reason": finish_reason,
    }
    return {
        "object": "chat.completion",
        "model": model,
        "system_fingerprint": "fp_mock",
        "choices": [choice],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": output_tokens or len((text or "").split()),
        },
    }


def _entry(token: str, probability: float) -> Body:
    logprob = math.log(probability) if probability else -9999.0
    return {"token": token, "logprob": logprob, "bytes": list(token.encode())}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def mock_endpoint(reply: Callable[[Body], str | Body | Http | None]) -> Iterator[MockEndpoint]:
    """Answer each request with `reply(body)`: text, a `completion`, an `Http`, or None to hang up.

    Unless the completion says otherwise, a prompt has one token for each word. An exception in
    `reply` is raised when the block ends.
    """
    endpoint = MockEndpoint()
    raised: list[Exception] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):  # the client may have timed out
                super().handle()

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            endpoint.requests.append(body)
            endpoint.headers.append({name.lower(): value for name, value in self.headers.items()})
            endpoint.paths.append(self.path)
            try:
                answer = reply(body)
            except Exception as exception:
                raised.append(exception)
                answer = error(401, "The test's reply function failed.")
            if answer is None:
                self.close_connection = True
            else:
                self._send(answer if isinstance(answer, Http) else _success(answer, body))

        def _send(self, answer: Http) -> None:
            is_raw = isinstance(answer.body, bytes)
            content = answer.body if is_raw else json.dumps(answer.body).encode()
            self.send_response(answer.status)
            usual = {"Content-Type": "application/json"}
            if not any(name.lower().startswith("retry-after") for name in answer.headers):
                usual |= {} if answer.status == 429 else {"Retry-After-Ms": "1"}  # no test waits
            for name, value in {**usual, **answer.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_: Any) -> None:
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        endpoint.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield endpoint
        finally:
            server.shutdown()
            if raised:
                raise raised[0]


@contextmanager
def mock_transport(reply: Callable[[Body], str | Body]) -> Iterator[list[Any]]:
    """Answer requests for any address in memory, so that none leaves. Yields those requests."""
    import httpx2

    sent = []

    def handle(_transport: Any, request: Any) -> Any:
        sent.append(request)
        body = json.loads(request.read())
        answer = _success(reply(body), body).body
        return httpx2.Response(200, json=answer, headers={"Retry-After-Ms": "1"})

    with patch.object(httpx2.HTTPTransport, "handle_request", handle):
        yield sent


def _success(answer: str | Body, request: Body) -> Http:
    body = completion(answer) if isinstance(answer, str) else answer
    if body.get("usage") and body["usage"]["prompt_tokens"] is None:
        words = sum(len(message["content"].split()) for message in request["messages"])
        body = body | {"usage": body["usage"] | {"prompt_tokens": words}}
    return Http(200, body)
