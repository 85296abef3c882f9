"""Small real models by name, and tiny random ones of real layouts."""

from functools import cache
from itertools import pairwise

import tokenizers
import torch
import transformers

T5 = "google/flan-t5-small"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


@cache
def plain(name, auto_class):
    """The tokenizer and model as transformers alone loads them."""
    model = getattr(transformers, auto_class).from_pretrained(name, dtype=torch.float32)
    return transformers.AutoTokenizer.from_pretrained(name), model.eval().requires_grad_(False)


def tiny_llama(folder, model_class="LlamaForCausalLM", *, tokenizer=None, **settings):
    """Save a random two-layer Llama with SmolLM2's tokenizer, and return its folder's name."""
    tokenizer = tokenizer or transformers.AutoTokenizer.from_pretrained(CHAT)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.3,
        eos_token_id=tokenizer.eos_token_id,
        **{"hidden_size": 16, "intermediate_size": 32} | settings,
    )
    torch.manual_seed(0)
    getattr(transformers, model_class)(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def small_vocabulary_llama(folder, words):
    """A tiny Llama that knows only these words, so that a few steps of training show."""
    vocabulary = {word: index for index, word in enumerate(["<end>", "<unk>", *words.split()])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", unk_token="<unk>"
    )
    return tiny_llama(folder, tokenizer=tokenizer)


SIZES = {
    "vocab_size": 288,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "bos_token_id": 1,
    "initializer_range": 0.12,
}


def byte_tokenizer(opening="assistant:", special=(), plain=()):
    """One token a byte, beside the added ones. Its chat template ends in `opening`."""
    pieces = ["<pad>", "<eos>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({p: at for at, p in enumerate(pieces)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    made = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="<eos>"
    )
    made.add_tokens(list(special), special_tokens=True)
    made.add_tokens(list(plain))
    made.chat_template = (
        "{% for m in messages %}{{ m.role }}:{{ m.content }}<eos>{% endfor %}"
        f"{{% if add_generation_prompt %}}{opening}{{% endif %}}"
    )
    return made


def scripted(folder, tokenizer, chain, aside):
    """A model that follows each token of `chain` with the next. `aside` is a less likely start."""
    sizes = SIZES | {"hidden_size": 288, "num_hidden_layers": 1, "tie_word_embeddings": False}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    ids = tokenizer.convert_tokens_to_ids
    with torch.no_grad():
        for weight in model.parameters():
            weight.fill_(weight.dim() == 1)
        model.model.embed_tokens.weight.copy_(torch.eye(288))
        model.lm_head.weight[ids(aside), ids(chain[0])] = 1
        for token, following in pairwise([*chain, "<eos>"]):
            model.lm_head.weight[ids(following), ids(token)] = 2
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def chat_ids(tokenizer, *turns):
    messages = [
        {"role": role, "content": text}
        for role, text in zip(("user", "assistant"), turns, strict=False)
    ]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=len(turns) == 1)[
        "input_ids"
    ]
