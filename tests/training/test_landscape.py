import pandas as pd
import pytest
import torch
import transformers

from support.models import tiny_llama
from support.project import make_generator
from voirdire.metrics import sharpness
from voirdire.training import landscape
from voirdire.training.landscape import block_weights, loss_landscape, random_direction

TEXTS = {"short": "Lima, Peru", "long": "The river runs past the old town in winter."}


def test_the_centre_is_the_models_own_loss_and_other_points_differ(tmp_path):
    folder = tiny_llama(tmp_path / "m")
    model = make_generator(folder)
    table = loss_landscape(model, TEXTS, points=3, radius=0.1, seed=0)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for name, text in TEXTS.items():
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        rows = table[table["id"] == name]
        centre = rows.query("x == 0 and y == 0")["loss"].item()
        assert centre == pytest.approx(float(network(ids, labels=ids).loss), abs=1e-4)
        assert rows["loss"].nunique() == 9 + 12
    assert len(block_weights(network)) == 2 * 7


def test_a_16_bit_model_stays_in_16_bits_and_gives_the_losses_of_32(tmp_path, monkeypatch):
    folder = tiny_llama(tmp_path / "m")
    rounded = transformers.AutoModelForCausalLM.from_pretrained(folder).to(torch.bfloat16)
    sizes, ordinary = [], landscape.text_losses

    def text_losses(network, tokens):
        sizes.append({weight.element_size() for weight in block_weights(network)})
        return ordinary(network, tokens)

    monkeypatch.setattr(landscape, "text_losses", text_losses)
    tables = []
    for dtype in (torch.bfloat16, torch.float32):
        rounded.to(dtype).save_pretrained(folder)
        model = make_generator(folder)
        tables.append(loss_landscape(model, TEXTS, points=3, radius=0.001, seed=0))
    assert (sizes[0], sizes[-1]) == ({2}, {4})
    assert list(tables[0]["loss"]) == pytest.approx(list(tables[1]["loss"]), abs=1e-5)
    assert tables[0]["loss"].nunique() > 30  # 16 bits would have rounded such steps away


def test_a_direction_is_centred_and_scaled_row_by_row():
    weight = torch.arange(1.0, 4.0)[:, None] * torch.ones(3, 4000)
    (direction,) = random_direction([weight], torch.Generator().manual_seed(0))
    assert direction.float().norm(dim=1) == pytest.approx(weight.norm(dim=1), rel=0.01)
    assert abs(float(direction.float().mean())) < 0.1


def test_sharpness_is_the_curvature_whatever_the_slope():
    points = [(0, x, y) for x in (-2, 0, 2) for y in (-2, 0, 2)] + [(1, -2, 0), (1, 2, 0)]
    table = pd.DataFrame(points, columns=["direction", "x", "y"]).assign(id="text")
    table["loss"] = 7 + 5 * table["x"] + table["x"] ** 2 + 3 * table["y"] ** 2
    assert list(sharpness(table)["rise"]) == [12, 4, 4]
