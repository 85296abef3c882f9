"""A model from before tokenizer.json, whose vocabulary is a SentencePiece file alone."""

import tomllib
from pathlib import Path

import huggingface_hub
import pytest

import voirdire
from support.models import T5
from support.project import ROOT


def test_a_model_with_only_spiece_model_scores_as_with_tokenizer_json(tmp_path):
    for name in ("config.json", "model.safetensors", "spiece.model", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(Path(huggingface_hub.hf_hub_download(T5, name)))
    rows = [{"context": "Où est Zürich?", "response": "In  Switzerland, 408 m up."}]
    alone, usual = (voirdire.score(name, rows, precision="fp32") for name in (str(tmp_path), T5))
    assert alone.loc[0, "prompt_tokens"] == usual.loc[0, "prompt_tokens"]
    assert alone.loc[0, "score"] == pytest.approx(usual.loc[0, "score"], abs=1e-5)


def test_what_reads_it_is_installed_with_voirdire():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {"protobuf", "sentencepiece"} <= {line.split(">")[0] for line in project["dependencies"]}
