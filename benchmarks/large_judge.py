"""A 3B judge in int8, against the plain fp32 loop, llama.cpp and the machine's own matrix rate."""

import json
import multiprocessing
import resource
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import numpy as np
import torch
import transformers
from plain import PlainLoop, spread, timed

from voirdire import load_rows, make_judge
from voirdire.data import Row, sample_contexts
from voirdire.data.splits import sample_responses
from voirdire.judges.local.int8 import pack
from voirdire.metrics import mean_interval

JUDGE = "hf:HuggingFaceTB/SmolLM3-3B"
RUBRIC = (
    "Grade an answer to a question against the reference. It is correct if it means the same as "
    "the reference, in any wording. Reply Yes or No only.\n\n"
    "Question: {context}\nReference: {reference}\nAnswer: {response}"
)
PLAIN_ROWS = 3


def backend(precision: str) -> Any:
    judge: Any = make_judge(JUDGE, rubric=RUBRIC, scale="yes-no", precision=precision, device="cpu")
    return judge.inner


def scores(judge: Any, rows: Sequence[Row]) -> np.ndarray:
    return np.array([verdict.score for verdict in judge.score(rows)], dtype=float)


def in_fp32(rows: Sequence[Row], rounds: int) -> tuple[list[float], np.ndarray]:
    """The plain loop's seconds a verdict in each round, and every row's score."""
    judge = backend("fp32")
    plain, few = PlainLoop(judge), rows[:PLAIN_ROWS]
    plain.score(few[:1])
    seconds = [timed(partial(plain.score, few))[1] / len(few) for _ in range(rounds)]
    judge._files.held(lambda: plain.model.requires_grad_(False))  # 12 GB is not loaded twice
    return seconds, scores(judge, rows)


def layer_weights() -> int:
    """The weights that every token is multiplied by."""
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(JUDGE.removeprefix("hf:"))
        layers = transformers.AutoModel.from_config(config).modules()
    return sum(layer.weight.numel() for layer in layers if isinstance(layer, torch.nn.Linear))


def int8_rate() -> float:
    """Operations a second in the kernel's bare product, at the best of a few shapes and tries."""
    rates = []
    for tokens, width in ((256, 2048), (512, 2048), (1024, 4096)):
        matrix = pack(torch.randint(-63, 64, (width, width), dtype=torch.int8), torch.ones(width))
        product = partial(matrix.times, torch.randint(0, 256, (tokens, width), dtype=torch.uint8))
        rates += [2 * tokens * width**2 / timed(product)[1] for _ in range(10)]
    return max(rates)


@contextmanager
def llama_cpp(server: Path, model: Path) -> Iterator[Callable[[list[list[int]]], None]]:
    """A function that has llama-server read prompts in turn, with its prompt cache."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -t {torch.get_num_threads()} -np 1 -c 2048"
    quiet = subprocess.DEVNULL

    def read(prompts: list[list[int]]) -> None:
        for prompt in sorted(prompts):
            body = {"prompt": prompt, "n_predict": 1, "n_probs": 10, "cache_prompt": True}
            urlopen(
                Request(f"http://127.0.0.1:{port}/completion", json.dumps(body).encode())
            ).read()

    with subprocess.Popen(
        [server, "-m", model, *options.split()], stdout=quiet, stderr=quiet
    ) as run:
        try:
            for _ in range(120):
                with suppress(OSError):
                    urlopen(f"http://127.0.0.1:{port}/health")
                    break
                time.sleep(1)
            yield read
        finally:
            run.kill()


def measure(
    count: int, timed_count: int, rounds: int, server: Path | None, models: Sequence[Path]
) -> dict[str, Any]:
    # One answer to each question, so that the rubric is all that prompts share.
    rows = list(sample_responses(sample_contexts(load_rows("evouna-nq"), count, seed=0), 1, seed=0))
    # In a process of its own, so that the peak memory below is int8's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        plain_seconds, full = pool.submit(in_fp32, rows, rounds).result()

    judge, few = backend("int8"), rows[:timed_count]
    _, loading = timed(partial(scores, judge, rows[-1:]))
    narrow = scores(judge, rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    prompts = [judge._encode(row).ids for row in few]
    ways: dict[str, Callable[[], Any]] = {"voirdire": partial(scores, judge, few)}
    with ExitStack() as servers:
        for model in models if server else ():
            assert server is not None
            read = servers.enter_context(llama_cpp(server, model))
            read(sorted(prompts)[-1:])
            ways[f"llama_cpp_{model.stem}"] = partial(read, prompts)
        seconds, rates = {name: np.zeros(rounds) for name in ways}, np.zeros(rounds)
        for turn in range(rounds):  # in turns, since a shared machine's speed drifts
            for name, way in ways.items():
                seconds[name][turn] = timed(way)[1] / len(few)
            rates[turn] = int8_rate()

    tokens = [0]
    table = judge._model.get_input_embeddings()
    with table.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].numel())):
        scores(judge, few)
    ours, new_tokens = seconds.pop("voirdire"), sum(tokens) / len(few)
    operations = 2 * new_tokens * layer_weights()
    labels, ids = np.array([row.rating for row in rows]), [row.id for row in rows]
    right = [(each > 0.5) == (labels > 0.5) for each in (full, narrow)]
    plain_tokens = np.mean([len(prompt) for prompt in prompts[:PLAIN_ROWS]])
    # The plain loop reads fewer rows, so its time is scaled to the mean length of ours.
    mean_tokens = np.mean([len(prompt) for prompt in prompts])
    seconds["plain_fp32"] = np.array(plain_seconds) * mean_tokens / plain_tokens
    return {
        "tokens_a_prompt": round(mean_tokens),
        "new_tokens_a_prompt": round(new_tokens),
        "threads": torch.get_num_threads(),
        "loading_seconds": round(loading),
        "peak_gib": round(peak, 1),
        "voirdire_seconds": spread(ours),
        **{f"{name}_seconds": spread(spent) for name, spent in seconds.items()},
        **{f"times_{name}": spread(spent / ours) for name, spent in seconds.items()},
        "machine_int8_gops": spread(rates / 1e9),
        "share_of_machine": spread(operations / ours / rates),
        "mean_shift": asdict(mean_interval(np.abs(narrow - full), ids)),
        "largest_shift": round(float(np.abs(narrow - full).max()), 3),
        "verdicts_changed": int((right[0] != right[1]).sum()),
        "accuracy_fp32_and_int8": [float(each.mean()) for each in right],
    }
