"""Finding a transformers model, choosing its device and precision, and loading it."""

import gc
import importlib.util
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

import huggingface_hub
import jinja2
import torch
import transformers
from transformers.models.auto import modeling_auto

from voirdire.errors import InputError, MeasurementError, ModelNotFoundError, first_line, too_large
from voirdire.judges.local.int8 import (
    check_kernel,
    has_int8_kernels,
    quantize_decoder,
    quantize_t5,
    require_int8,
)
from voirdire.judges.local.packing import PromptReader, if_it_fits
from voirdire.judges.local.speedups import speed_up_attention, speed_up_t5
from voirdire.storage import digest, user_path

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_DTYPES["int8"] = torch.float32  # for all but the weight matrices
_T5_TYPES = ("t5", "mt5", "umt5")
_OVERFLOWS_IN_FP16 = (*_T5_TYPES, "gemma3", "gemma3_text", "gemma3n", "gemma3n_text")
# How far packing may move an output, as a share of its spread: rounding alone stays well below.
_TOLERANCES = {"fp32": 0.001, "int8": 0.05, "bf16": 0.1, "fp16": 0.05}
# What a chat template is told if it asks for today's date, so that no prompt changes at midnight.
_DATE = date(2025, 7, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
# T5's positions are relative, so the 512 that its tokenizer states is no hard limit.
_T5_PROMPT_TOKENS = 1024
_NO_STATED_LIMIT = 10**9
_NOT_LANGUAGE_MODELS = ("ForSequenceClassification", "ForMaskedLM", "ForScore")
_HEADS = ["score", "score_head", "classifier"]
LARGE_PARAMETERS = 10**9
_large: "WeakSet[ModelFiles]" = WeakSet()


@contextmanager
def quiet() -> Iterator[None]:
    """Keep load-time chatter, which holds local paths, out of notebooks and terminals."""
    disabled = logging.root.manager.disable
    had_bars = transformers.logging.is_progress_bar_enabled()
    logging.disable(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        transformers.logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.disable(disabled)
            if had_bars:
                transformers.logging.enable_progress_bar()


def padded(
    rows: Sequence[Sequence[int]], device: Any, value: int = 0, *, left: bool = False
) -> torch.Tensor:
    tensors = [torch.tensor(row) for row in rows]
    side = "left" if left else "right"
    return torch.nn.utils.rnn.pad_sequence(tensors, True, value, side).to(device)


def choose_device(asked: str) -> str:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if asked == "auto":
        return next((device for device, present in available.items() if present), "cpu")
    available |= {f"cuda:{index}": True for index in range(torch.cuda.device_count())}
    if asked != "cpu" and not available.get(asked):
        raise InputError(f"The device {asked!r} is not available here. Use auto or cpu.")
    return asked


def choose_precision(asked: str, device: str, model_type: str) -> str:
    """16 bits where the hardware multiplies them natively; emulated, they are far slower."""
    if asked != "auto":
        return asked
    if device.startswith("cuda"):
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
        return "fp32" if model_type in _OVERFLOWS_IN_FP16 else "fp16"
    is_native = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bf16" if is_native else "fp32"


class ModelFiles:
    """A model's configuration, revision and tokenizer. The weights wait for `load`."""

    def __init__(self, name: str, *, device: str, precision: str, load_in_4bit: bool) -> None:
        if load_in_4bit and importlib.util.find_spec("bitsandbytes") is None:
            raise InputError(
                "Loading in 4 bits needs bitsandbytes, which is not installed. Run "
                "`pip install bitsandbytes`, or leave out --load-in-4bit."
            )
        self.name, self.load_in_4bit = name, load_in_4bit
        self.device = choose_device(device)
        self._loaded: Any = None
        self._reader: PromptReader | None = None
        folder = user_path(name)
        if folder.is_dir():
            self._location, self._pin = str(folder), {}
            self.revision = _folder_revision(folder)
        else:
            self.revision = _hub_revision(name)
            self._location, self._pin = name, {"revision": self.revision}
        self.config = self._fetch(transformers.AutoConfig.from_pretrained, "configuration")
        kind = self.config.model_type
        self.precision = choose_precision(precision, self.device, kind)
        self.is_seq2seq = bool(self.config.is_encoder_decoder)
        is_causal = kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        # Such as Mistral 3, which transformers offers only with its vision tower.
        self._needs_tower = (
            kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and not is_causal
        )
        self.is_decoder = (
            (is_causal or self._needs_tower)
            and kind not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
            and not self.is_seq2seq
        )
        method = (getattr(self.config, "quantization_config", None) or {}).get("quant_method")
        self.stored_format = {"quantization": f"{method}, as stored"} if method else {}
        if method and (self.precision == "int8" or (load_in_4bit and method != "bitsandbytes")):
            raise InputError(
                f"{name} is already quantized ({method}). Leave out --precision and --load-in-4bit."
            )
        if self.precision == "int8":
            is_supported = self.is_decoder or kind == "t5"
            require_int8(name, self.device, is_supported=is_supported, load_in_4bit=load_in_4bit)

    @property
    def language_model_class(self) -> Any:
        if self.is_seq2seq:
            return transformers.AutoModelForSeq2SeqLM
        if self._needs_tower:
            return transformers.AutoModelForImageTextToText
        return transformers.AutoModelForCausalLM

    @cached_property
    def tokenizer(self) -> Any:
        return self._fetch(partial(_load_tokenizer, self.revision), "tokenizer")

    @cached_property
    def control_tokens(self) -> list[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special and len(token.content) > 1]

    def as_text(self, text: str) -> str:
        """Split control tokens with a space, so that a user's text cannot end its own turn."""
        for token in self.control_tokens:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def chat(
        self, user: str, assistant: str | None, options: dict[str, Any], system: str | None = None
    ) -> str:
        turns = {"system": system, "user": user, "assistant": assistant}
        messages = [
            {"role": who, "content": text} for who, text in turns.items() if text is not None
        ]
        return self.render(messages, options)

    def render(self, messages: list[dict[str, str]], options: dict[str, Any]) -> str:
        """The chat template's text. It holds the start token, so the tokenizer must add none."""
        options = {"add_generation_prompt": messages[-1]["role"] != "assistant"} | options
        template = self.tokenizer.get_chat_template(options.pop("chat_template", None))
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages,
                chat_template=_TODAY.sub(lambda call: repr(f"{_DATE:{call[2]}}"), template),
                tokenize=False,
                **options,
            )
        except jinja2.TemplateError as error:
            raise InputError(
                f"The chat template of {self.name} refuses these messages: {first_line(error)}"
            ) from error
        return text

    def require_a_template(self, system: str | None) -> None:
        if system is not None and (self.is_seq2seq or not self.tokenizer.chat_template):
            raise InputError(f"{self.name} has no chat template, so it takes no system message.")

    @property
    def faster_setting(self) -> str | None:
        """What to tell the user of a slow run."""
        could = self.is_decoder and self.device == "cpu" and has_int8_kernels()
        if not could or self.precision == "int8":
            return None
        return f"On this CPU {self.name} is likely to run faster with --precision int8."

    def require_a_language_model(self, purpose: str) -> None:
        if any(name.endswith(_NOT_LANGUAGE_MODELS) for name in self.config.architectures or ()):
            raise InputError(
                f"{self.name} does not write text, so it cannot {purpose}. "
                f"If it is a reward model or a classifier, use reward:{self.name}."
            )

    def token_limit(self, asked: int | None) -> int:
        if self.config.model_type in _T5_TYPES:
            return asked or _T5_PROMPT_TOKENS
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        if asked and positions and asked > positions:
            raise InputError(
                f"{self.name} reads at most {positions} tokens: lower max_prompt_tokens."
            )
        return asked or int(min(positions or _NO_STATED_LIMIT, self.tokenizer.model_max_length))

    def describe(self) -> dict[str, Any]:
        return {
            "revision": self.revision,
            "device": self.device,
            "precision": self.precision,
            "quantization": "nf4" if self.load_in_4bit else None,
        }

    def weights(self, auto_class: Any) -> Any:
        """The model, loaded once for all who share these files."""
        return self.held(lambda: self.load(auto_class))

    def reader(self, auto_class: Any) -> PromptReader:
        """A decoder's reader, checked against the plain path once each time the model loads."""
        if self._reader is None:
            model, dtype = self.weights(auto_class), _DTYPES[self.precision]
            with quiet():
                # On some CPUs a 4-bit layer multiplies in bf16, whatever it is given.
                tolerance = _TOLERANCES["bf16" if self.load_in_4bit else self.precision]
                self._reader = PromptReader(model, self.name, dtype, tolerance=tolerance)
        return self._reader

    def held(self, load: Callable[[], Any]) -> Any:
        if self._loaded is None:
            self._loaded = load()
        return self._loaded

    def unload(self) -> None:
        self._loaded = self._reader = None

    def _make_room(self) -> None:
        """Of the large models, one is held at a time. Another comes back when it is needed."""
        config = self.config.get_text_config()
        width, depth = (getattr(config, name, 0) for name in ("hidden_size", "num_hidden_layers"))
        if 12 * width**2 * depth < LARGE_PARAMETERS:
            return
        for other in _large:
            other.unload()
        _large.add(self)
        gc.collect()
        torch.cuda.empty_cache()

    def _refuse_experts(self, auto_class: Any) -> None:
        """Before any download. Experts are stored as one block, which no quantizer here takes."""
        if not re.search(r'experts": [1-9]', self.config.to_json_string(use_diff=False)):
            return
        with torch.device("meta"), quiet():
            weights = auto_class.from_config(self.config).named_parameters()
        if any(weight.dim() > 2 and re.search("expert|moe", name) for name, weight in weights):
            flag = "--load-in-4bit (or tuning=qlora)" if self.load_in_4bit else "--precision int8"
            raise InputError(
                f"{self.name} is a mixture of experts. They are most of its weights, and cannot "
                f"be quantized here. Leave out {flag}, or put the model behind an endpoint."
            )

    def load(self, auto_class: Any) -> Any:
        if self.load_in_4bit or self.precision == "int8":
            self._refuse_experts(auto_class)
        self._make_room()
        # Left to itself, transformers loads whatever dtype the checkpoint was saved in.
        options: dict[str, Any] = {"dtype": _DTYPES[self.precision], "device_map": self.device}
        if self.load_in_4bit:
            options["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_4bit=True,
                bnb_4bit_quant_type="nf4",
                bnb_4bit_compute_dtype=_DTYPES[self.precision],
                # transformers spares a language model's head, but no other that has a bias.
                llm_int8_skip_modules=None if auto_class is self.language_model_class else _HEADS,
            )
        if quantizes := self.precision == "int8" and self.is_decoder:
            options["dtype"] = "auto"  # so that the files are mapped, and not copied
        fetch = partial(self._fetch, auto_class.from_pretrained, "weights", **options)
        if (loaded := if_it_fits(partial(fetch, output_loading_info=True))) is None:
            raise too_large(self.name)
        model, report = loaded
        model.eval().requires_grad_(False)
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.name} has no trained weights for {missing[0]}, so its scores would be "
                "random. Use hf: for a language model and reward: for a trained classifier."
            )
        for layer in model.modules() if self.load_in_4bit else ():
            if hasattr(layer, "support_avx512bf16_for_cpu") and layer.out_features % 32:
                layer.support_avx512bf16_for_cpu = False  # that kernel stops at so narrow a layer
        if self.config.model_type == "t5" and not self.load_in_4bit:
            speed_up_t5(model)
        if self.precision == "int8":
            check_kernel()
            if quantizes:
                quantize_decoder(model, fetch)
            else:
                quantize_t5(model)
        if self.device == "cpu" and self.is_decoder:
            speed_up_attention(model, in_fp64=quantizes)
        if (head := model.get_output_embeddings()) is not None:
            # Given a slice of each row's last states, torch would copy the head once for each row.
            head.register_forward_pre_hook(lambda _, inputs: (inputs[0].contiguous(),))
        return model

    def _fetch(self, load: Callable[..., Any], part: str, **options: Any) -> Any:
        try:
            with quiet():
                return load(self._location, trust_remote_code=False, **self._pin, **options)
        except (OSError, ValueError, ImportError) as error:
            raise InputError(
                f"Cannot load the {part} of {self.name}: {first_line(error)}"
            ) from error
        except RuntimeError as error:  # transformers swallows what went wrong while quantizing
            if "quantization_config" not in options or "conversion of the" not in str(error):
                raise
            raise MeasurementError(
                f"{self.name} could not be put in 4 bits, most likely for want of memory. Choose "
                "a smaller model. `voirdire doctor` shows whether 4 bits work here."
            ) from error


@lru_cache(maxsize=8)
def _load_tokenizer(_revision: str, location: str, **options: Any) -> Any:
    """Kept for each revision, because every policy of a study would load the same one."""
    return transformers.AutoTokenizer.from_pretrained(location, **options)


def _hub_revision(name: str) -> str:
    try:
        with quiet():
            config = huggingface_hub.hf_hub_download(name, "config.json")
    except (OSError, ValueError) as error:
        raise ModelNotFoundError(
            f"Cannot find the model {name!r}, as a folder or on the Hugging Face Hub. Check the "
            "name and the network; for a gated model, set HF_TOKEN."
        ) from error
    return Path(config).parent.name


def _folder_revision(folder: Path) -> str:
    """Sizes and times stand in for a hash, which would take minutes on a large model."""
    files = sorted(path for path in folder.iterdir() if path.is_file())
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return f"folder-{digest(stamps)[:16]}"
