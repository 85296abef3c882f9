"""The baseline of the speed benchmarks: transformers alone, one prompt at a time."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from voirdire.data import Row, Rows, load_rows, split_by_prompt
from voirdire.judges import Judge
from voirdire.judges.traits import rubric_of

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


class PlainLoop:
    """The judge's prompt and labels, scored the way that a first script would."""

    def __init__(self, judge: Judge, precision: str = "fp32") -> None:
        name = judge.name.removeprefix("hf:")
        self._judge, self.tokenizer = judge, transformers.AutoTokenizer.from_pretrained(name)
        self.is_seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
        kind = "AutoModelForSeq2SeqLM" if self.is_seq2seq else "AutoModelForCausalLM"
        self.model = getattr(transformers, kind).from_pretrained(name, dtype=DTYPES[precision])
        assert judge.scale is not None
        self.values = judge.scale.values
        self._labels = [
            self.tokenizer.encode(label, add_special_tokens=False)[0] for label in self.values
        ]

    def prompt(self, row: Row) -> str:
        text = rubric_of(self._judge).fill(row).text
        if self.is_seq2seq:
            return text
        turn = [{"role": "user", "content": text}]
        return str(
            self.tokenizer.apply_chat_template(
                turn, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        )

    def score(self, rows: Sequence[Row]) -> list[float]:
        scores = []
        for row in rows:
            inputs = self.tokenizer(self.prompt(row), return_tensors="pt")
            if self.is_seq2seq:
                inputs["decoder_input_ids"] = torch.zeros(1, 1, dtype=torch.long)
            with torch.no_grad():
                chances = self.model(**inputs).logits[0, -1, self._labels].float().softmax(-1)
            scores.append(float(chances @ torch.tensor(list(self.values.values()))))
        return scores


def topicalchat() -> tuple[Rows, Rows]:
    """The paper's 12 development dialogues and its 48 held-out ones."""
    return split_by_prompt(load_rows("topicalchat"), 0.2, seed=None)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def spread(values: np.ndarray) -> dict[str, float]:
    summaries = {"median": np.median(values), "least": values.min(), "most": values.max()}
    return {name: round(float(value), 2) for name, value in summaries.items()}


def report(found: Mapping[str, Mapping[str, Any]], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(found))
        return
    for title, figures in found.items():
        print(title, *(f"  {name}: {value}" for name, value in figures.items()), sep="\n")
