"""Small real models by name, and tiny random ones of real layouts."""

from functools import cache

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


def chat_ids(tokenizer, *turns):
    messages = [
        {"role": role, "content": text}
        for role, text in zip(("user", "assistant"), turns, strict=False)
    ]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=len(turns) == 1)[
        "input_ids"
    ]
