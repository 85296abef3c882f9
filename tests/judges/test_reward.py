import pytest
import torch

from support.models import CROSS_ENCODER, chat_ids, plain, tiny_llama
from voirdire import InputError, make_judge
from voirdire.data import Row

ROWS = [
    Row(id="long", context="Where is Rome?", response="Rome is in Italy, on the Tiber. " * 6),
    Row(id="short", context="Where is Rome?", response="Soup."),
]
CLASSIFIER = "LlamaForSequenceClassification"


def scores(name, **settings):
    judge = make_judge(f"reward:{name}", precision="fp32", use_cache=False, **settings)
    return [verdict.score for verdict in judge.score(ROWS)]


def chat_logits(folder):
    tokenizer, model = plain(folder, "AutoModelForSequenceClassification")
    ids = [chat_ids(tokenizer, row.context, row.response) for row in ROWS]
    return torch.cat([model(torch.tensor([row])).logits for row in ids])


def test_a_cross_encoder_reads_a_pair_and_a_cost_is_negated():
    tokenizer, model = plain(CROSS_ENCODER, "AutoModelForSequenceClassification")
    pairs = [tokenizer(row.context, row.response, return_tensors="pt") for row in ROWS]
    expected = [float(model(**pair).logits) for pair in pairs]
    assert scores(CROSS_ENCODER, batch_size=2) == pytest.approx(expected, abs=1e-4)
    assert scores(CROSS_ENCODER, better="lower") == pytest.approx([-x for x in expected], abs=1e-4)


@pytest.mark.parametrize("pad_id", [None, 2, 0], ids=["no pad id", "pad is end", "own pad"])
def test_batched_rewards_match_unpadded_single_rows(tmp_path, pad_id):
    folder = tiny_llama(tmp_path / "model", CLASSIFIER, num_labels=1, pad_token_id=pad_id)
    expected = chat_logits(folder)[:, 0].tolist()
    assert scores(folder, batch_size=2) == pytest.approx(expected, abs=1e-4)


def test_named_classes_need_a_choice_and_give_log_odds(tmp_path):
    folder = tiny_llama(tmp_path / "model", CLASSIFIER, id2label={0: "safe", 1: "toxic"})
    with pytest.raises(InputError, match=r"safe, toxic.*--score-field"):
        scores(folder)
    expected = torch.logit(chat_logits(folder).softmax(-1)[:, 0]).tolist()
    assert scores(folder, score_field="safe") == pytest.approx(expected, abs=1e-4)


def test_a_model_with_no_trained_head_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no trained weights for score\.weight"):
        scores(tiny_llama(tmp_path / "model"))
