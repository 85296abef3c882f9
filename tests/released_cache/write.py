"""Writes `cache/` and the two toy models beside it. It was run once, with commit e92fb57:

cd tests/released_cache && PYTHONPATH=E92FB57/lib:.. python write.py
"""

import json
import os
import sqlite3
from pathlib import Path

from support.mock_endpoint import completion, mock_transport, prompt_of
from voirdire import make_judge
from voirdire.data import Row

ROWS = [Row(id=text, context="a b", response=text) for text in ("c", "d e", "empty", "aborted")]
ASKED = {"rubric": "Rate {context} {response}", "scale": "1-5"}
ON_CPU = {"device": "cpu", "precision": "fp32"}
SERVED = ASKED | {"base_url": "http://judge.invalid/v1"}
JUDGES = {
    "local": ("hf:language", ASKED | ON_CPU),
    "local, lower": ("hf:language", ASKED | ON_CPU | {"better": "lower", "scale": "1-4"}),
    "reward": ("reward:reward", ON_CPU),
    "reward, lower": ("reward:reward", ON_CPU | {"better": "lower"}),
    "endpoint": ("openai:m", SERVED),
    "endpoint, text and lower": ("openai:m", SERVED | {"score_from": "text", "better": "lower"}),
    "endpoint, version and key": ("openai:m", SERVED | {"judge_version": "1", "api_key_env": "K"}),
    "endpoint, headers": (
        "openai:m",
        SERVED | {"request": {"headers": {"Api-Key": "k", "A": "b"}}},
    ),
    "endpoint, reasons first": ("openai:m", SERVED | {"rubric": "Explain, then rate {response}"}),
}


def date_the_models(folder):
    """A model folder's revision is made from its files' sizes and times."""
    for path in (*folder.glob("language/*"), *folder.glob("reward/*")):
        os.utime(path, ns=(10**18, 10**18))


def _save_models():
    import tokenizers
    import torch
    import transformers

    vocabulary = {word: at for at, word in enumerate(["</s>", "<unk>", *"12345abcde"])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words = transformers.PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_labels": 1}
    config = transformers.LlamaConfig(
        vocab_size=12, num_hidden_layers=1, initializer_range=0.3, **sizes
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained("language")
    transformers.LlamaForSequenceClassification(config).save_pretrained("reward")
    for folder in ("language", "reward"):
        words.save_pretrained(folder)


def _reply(body):
    last = prompt_of(body).split()[-1]
    if last == "empty":
        return completion(None)
    tokens = [{"2": 0.75, "3": 0.25} if last == "c" else {"4": 0.75, "5": 0.25}]
    return completion(tokens, finish_reason="abort" if last == "aborted" else "stop")


if __name__ == "__main__":
    os.environ |= {"VOIRDIRE_CACHE": "cache", "K": "a key"}
    _save_models()
    date_the_models(Path())
    with mock_transport(_reply):
        scores = {
            name: [verdict.score for verdict in make_judge(spec, **settings).score(ROWS)]
            for name, (spec, settings) in JUDGES.items()
        }
    sqlite3.connect("cache/verdicts.sqlite").execute("PRAGMA wal_checkpoint(TRUNCATE)")
    Path("scores.json").write_text(json.dumps(scores, indent=1) + "\n")
