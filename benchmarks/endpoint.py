"""How close concurrent endpoint calls come to the rate that the server's delay allows.

A loopback server in another process takes 100 ms a call and sends 20 candidates a token. The
baseline is the same judge making one call at a time. Exits 1 below 85% of the ideal rate.

    python benchmarks/endpoint.py [--calls 1600] [--json]
"""

import argparse
import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection

from voirdire import make_judge
from voirdire.data import Row

DELAY = 0.1
CONCURRENCY = 32
TARGET = 0.85
BASELINE_CALLS = 20


def canned_response() -> bytes:
    chances = {"4": 0.6, "5": 0.2} | {f"word{n}": 0.01 for n in range(18)}
    top = [
        {"token": token, "logprob": math.log(chance), "bytes": list(token.encode())}
        for token, chance in chances.items()
    ]
    choice = {
        "message": {"role": "assistant", "content": "4"},
        "logprobs": {"content": [top[0] | {"top_logprobs": top}]},
        "finish_reason": "stop",
    }
    body = json.dumps({"model": "slow", "choices": [choice]})
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def serve(parent: Connection) -> None:
    response = canned_response()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(DELAY)
            self.wfile.write(response)

    class Server(ThreadingHTTPServer):
        request_queue_size = 4 * CONCURRENCY

    with Server(("127.0.0.1", 0), Handler) as server:
        parent.send(server.server_port)
        server.serve_forever()


def measure(url: str, concurrency: int, calls: int) -> dict[str, float]:
    """Time the whole path that a study takes, with the cache and the call counter."""
    judge = make_judge(
        "openai:slow",
        base_url=url,
        api_key_env="VOIRDIRE_BENCHMARK_KEY",
        rubric="{context}\n\n{response}\n\nRate the response from 1 to 5.",
        scale="1-5",
        concurrency=concurrency,
    )
    context = "A question of ordinary length. " * 20
    rows = [
        Row(id=str(n), context=context, response=f"{concurrency} {n}") for n in range(calls + 1)
    ]
    judge.score([rows.pop()])  # the probe and the client's import are paid once, before the clock
    started, cpu_started = time.perf_counter(), time.process_time()
    verdicts = judge.score(rows)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    if not all(math.isclose(verdict.score or 0, 4.25) for verdict in verdicts):
        sys.exit("Some scores are wrong, so the timing means nothing.")
    return {
        "concurrency": concurrency,
        "calls": calls,
        "calls_per_second": calls / seconds,
        "share_of_ideal": calls / seconds / (concurrency / DELAY),
        "cpu_ms_per_call": 1000 * cpu_seconds / calls,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=50 * CONCURRENCY)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)
    server.start()
    try:
        url = f"http://127.0.0.1:{ours.recv()}/v1"
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            os.environ["VOIRDIRE_CACHE"] = cache
            results = {
                "one_at_a_time": measure(url, 1, BASELINE_CALLS),
                "concurrent": measure(url, CONCURRENCY, options.calls),
            }
    finally:
        server.terminate()

    passed = results["concurrent"]["share_of_ideal"] >= TARGET
    if options.json:
        print(json.dumps({**results, "target": TARGET, "passed": passed}, indent=2))
    else:
        for result in results.values():
            print(
                f"{result['concurrency']:>2} at a time: {result['calls_per_second']:6.1f} calls/s, "
                f"{result['share_of_ideal']:.0%} of ideal, "
                f"{result['cpu_ms_per_call']:.1f} ms of CPU a call"
            )
        print(f"Target of {TARGET:.0%}: {'met' if passed else 'missed'}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
