"""Batched greedy generation against transformers' `generate`, one question at a time, in fp32."""

import argparse
import json
import time

import torch

from voirdire.data.load import load_questions
from voirdire.judges.client import Client
from voirdire.judges.factory import generator_on_client
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.local.generator import LocalBackend
from voirdire.judges.settings import JudgeSettings


def one_at_a_time(backend: LocalBackend, question: str, writing: GenerationConfig) -> str:
    ids = torch.tensor([backend.encode(question, writing)])
    output = backend.model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=writing.max_new_tokens,
        do_sample=False,
    )
    text: str = backend.files.tokenizer.decode(output[0, ids.shape[1] :], skip_special_tokens=True)
    return writing.trim(text)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data", default="nq-open")
    parser.add_argument("--questions", type=int, default=64)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    settings = JudgeSettings.check({"precision": "fp32", "device": "cpu", "use_cache": False})
    model = generator_on_client(options.model, settings, Client())
    assert isinstance(model.backend, LocalBackend)
    questions = [row.context for row in load_questions(options.data)[: options.questions]]
    writing = model.settle(GenerationConfig(options.tokens))
    one_at_a_time(model.backend, "Loads the weights.", writing)

    start = time.perf_counter()
    plain = [one_at_a_time(model.backend, question, writing) for question in questions]
    middle = time.perf_counter()
    batched = [written.text for written in model.write(questions, writing)]
    end = time.perf_counter()
    found = {
        "questions": len(questions),
        "identical": sum(a == b for a, b in zip(plain, batched, strict=True)),
        "threads": torch.get_num_threads(),
        "one_at_a_time_seconds": round(middle - start, 1),
        "batched_seconds": round(end - middle, 1),
        "speed_up": round((middle - start) / (end - middle), 1),
    }
    lines = (f"{name}: {value}" for name, value in found.items())
    print(json.dumps(found) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
