"""Weight matrices in 8-bit integers on an x86 CPU, with no calibration data.

Each token has its own scale. oneDNN multiplies on a CPU with VNNI, and FBGEMM on one without. The
sums are exact in both, so both kinds of CPU compute the same thing.
"""

import platform
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from scipy.linalg import hadamard
from transformers.pytorch_utils import Conv1D

from voirdire.errors import InputError, first_line

# Without VNNI, two neighbouring products are added in 16 bits and clipped in silence. They fit if
# the two weights add up to 128 at most: 255 × 128 < 2¹⁵.
_LARGEST, _LARGEST_PAIR, _LARGEST_IN_T5, _ZERO = 127, 127, 63, 128
_BLOCK = 64
_USUAL_TOKENS = 256
_WEIGHTS_AT_ONCE = 2**19
_ALWAYS_MAPPED = 2**25  # glibc maps a block this large, and so gives it back whole
_MAPPED_BYTES = 5 * 10**8
_EXACT_LOGITS = 64
_TINY = 1e-12
_TOWERS = ("vision_tower", "vision_model", "visual", "audio_tower")


def has_int8_kernels() -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and "onednn" in torch.backends.quantized.supported_engines


def require_int8(name: str, device: str, *, is_supported: bool, load_in_4bit: bool) -> None:
    if load_in_4bit:
        raise InputError("Choose one of --precision int8 and --load-in-4bit.")
    if not is_supported:
        raise InputError(f"int8 is for decoders and T5, and {name} is neither. Leave it out.")
    if device != "cpu" or not has_int8_kernels():
        raise InputError("int8 needs an x86 CPU, and --device cpu. Or leave out --precision.")


def check_kernel() -> None:
    """Stop unless this CPU multiplies the largest numbers that we use exactly."""
    pairs = torch.tensor([[127, 1], [64, 64], [-1, -127], [-64, -64], [127, -127], [-127, 127]])
    weight = pairs.repeat(16, 128).to(torch.int8)
    matrix = pack(weight, torch.ones(len(weight)))
    for tokens in (1, _USUAL_TOKENS):  # oneDNN has a kernel for few tokens and one for many
        inputs = torch.tensor([255, 255, 255, 1], dtype=torch.uint8).repeat(tokens, 64)
        exact = (inputs.double() - _ZERO) @ weight.double().T
        if not torch.equal(matrix.times(inputs).double(), exact):
            raise InputError("This CPU gives wrong sums in int8. Leave out --precision.")


class _OneDnnMatrix:
    """Whole numbers in oneDNN's layout, and what one step is worth in each row."""

    def __init__(self, whole: torch.Tensor, steps: torch.Tensor) -> None:
        shape = [_USUAL_TOKENS, whole.shape[1]]  # a hint for the layout; any length is read
        zeros = torch.zeros(len(whole), dtype=torch.long)
        self._packed = (torch.ops.onednn.qlinear_prepack(whole, shape), steps, zeros)

    def times(self, whole: torch.Tensor) -> torch.Tensor:
        product: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, _ZERO, *self._packed, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product


class _FbgemmMatrix:
    """The same product to the last bit. Without VNNI it is up to three times as fast."""

    def __init__(self, whole: torch.Tensor, steps: torch.Tensor) -> None:
        zeros = torch.zeros(len(whole), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # torch means to drop quantized tensors
            weight = torch._make_per_channel_quantized_tensor(whole, steps.double(), zeros, 0)
            self._packed = torch.ops.quantized.linear_prepack(weight, None)

    def times(self, whole: torch.Tensor) -> torch.Tensor:
        multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        product: torch.Tensor = multiply(whole.float().sub_(_ZERO), 1.0, _ZERO, self._packed)
        return product


@cache
def _prefers_fbgemm() -> bool:
    """Whether oneDNN clips the largest products, which shows that it has no VNNI to use."""
    matrix = _OneDnnMatrix(torch.full((64, 64), _LARGEST, dtype=torch.int8), torch.ones(64))
    sums = matrix.times(torch.full((64, 64), 255, dtype=torch.uint8))
    clips = bool((sums != 64 * _LARGEST * (255 - _ZERO)).any())
    is_offered = hasattr(torch, "_make_per_channel_quantized_tensor")
    return clips and is_offered and torch.backends.quantized.engine in ("x86", "fbgemm")


def pack(whole: torch.Tensor, steps: torch.Tensor) -> _OneDnnMatrix | _FbgemmMatrix:
    """The weights, laid out for the faster kernel on this CPU."""
    return (_FbgemmMatrix if _prefers_fbgemm() else _OneDnnMatrix)(whole, steps)


class T5Linear(torch.nn.Module):
    """A layer of T5's encoder, with 7-bit weights. It passes no gradient."""

    weight = None  # T5 looks for one, to match its format

    def __init__(self, weight: torch.Tensor) -> None:
        super().__init__()
        steps = weight.abs().amax(1).clamp(min=_TINY) / _LARGEST_IN_T5
        self._matrix = pack((weight / steps[:, None]).round().to(torch.int8), steps)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        steps = inputs.abs().amax(-1, keepdim=True).clamp_(min=_TINY) / _LARGEST
        whole = (inputs / steps).add_(_ZERO + 0.5).to(torch.uint8)  # the cast rounds down
        return self._matrix.times(whole).mul_(steps)


@torch.no_grad()
def quantize_t5(model: Any) -> None:
    """The decoder stays: it does little of the work, and would more than double the error."""
    for path, layer in list(model.named_modules()):
        if isinstance(layer, torch.nn.Linear) and "encoder.block." in path:
            model.set_submodule(path, T5Linear(layer.weight.detach()))


@cache
def _hadamard(size: int) -> torch.Tensor:
    return torch.tensor(hadamard(size), dtype=torch.float32)


def _block(width: int) -> int:
    return min(_BLOCK, width & -width)


def _rotate(rows: torch.Tensor) -> torch.Tensor:
    """Spread each block's few huge channels over all of it, so that one scale serves a row.

    Doing this to both weights and inputs multiplies their product by the block's size.
    """
    size = _block(rows.shape[-1])
    blocks = rows.float().reshape(-1, size)
    rotated = torch.ops.mkldnn._linear_pointwise(blocks, _hadamard(size), None, "none", [], "")
    return rotated.view(rows.shape)  # type: ignore[no-any-return]


def _round_weights(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    rotated = _rotate(weight).div_(_block(weight.shape[1]))
    even, odd = rotated[:, :-1:2], rotated[:, 1::2]
    steps = torch.maximum(
        rotated.abs().amax(1) / _LARGEST, (even + odd).abs().amax(1) / _LARGEST_PAIR
    ).clamp(min=_TINY)  # rounding can add one to a pair
    return rotated.div_(steps[:, None]).round_().to(torch.int8), steps


class _Rounded(NamedTuple):
    whole: torch.Tensor
    steps: torch.Tensor


class InputRounder:
    """Rounds a tensor once for all the layers that read it, such as query, key and value."""

    _last: tuple[torch.Tensor, int, _Rounded] | None = None

    def __call__(self, inputs: torch.Tensor) -> _Rounded:
        if self._last and self._last[0] is inputs and self._last[1] == inputs._version:
            return self._last[2]
        rotated = _rotate(inputs)
        largest = torch.maximum(rotated.amax(-1, keepdim=True), -rotated.amin(-1, keepdim=True))
        steps = largest.clamp_(min=_TINY) / _LARGEST
        # Adding 2²³ leaves the nearest whole number in a float's lowest byte: faster than a cast.
        whole = rotated.mul_(1 / steps).add_(2**23 + _ZERO).view(torch.int32).to(torch.uint8)
        self._last = (inputs, inputs._version, _Rounded(whole, steps))
        return self._last[2]


class RotatedLinear(torch.nn.Module):
    """A decoder's layer with 8-bit weights and inputs, both rotated. It passes no gradient."""

    def __init__(
        self,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        round_inputs: Callable[[torch.Tensor], _Rounded],
    ) -> None:
        super().__init__()
        # Smaller buffers would leave a gigabyte of holes between the layers that stay.
        whole = torch.empty(max(weight.numel(), _ALWAYS_MAPPED), dtype=torch.int8)
        whole, steps = whole[: weight.numel()].view(weight.shape), torch.empty(len(weight))
        count = max(1, _WEIGHTS_AT_ONCE // weight.shape[1])
        for first in range(0, len(weight), count):
            rows = slice(first, first + count)
            whole[rows], steps[rows] = _round_weights(weight[rows])
        self._matrix = pack(whole, steps)
        self._bias = None if bias is None else bias.to(torch.float32, copy=True)
        self._round_inputs = round_inputs
        self.weight = torch.empty(0)  # some models look for one, to match its format

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        whole, steps = self._round_inputs(inputs)
        product = self._matrix.times(whole).mul_(steps)
        return product if self._bias is None else product.add_(self._bias)


class OutputLayer(RotatedLinear):
    """Finds the likeliest tokens in 8 bits, and computes their logits again from the weights."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__(layer.weight, layer.bias, InputRounder())
        self._exact = layer.weight.detach()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        logits = super().forward(inputs)
        likeliest = logits.topk(min(_EXACT_LOGITS, logits.shape[-1])).indices
        exact = (self._exact[likeliest].float() * inputs[..., None, :]).sum(-1)
        exact += 0 if self._bias is None else self._bias[likeliest]
        return logits.scatter_(-1, likeliest, exact)


@torch.no_grad()
def quantize_decoder(model: Any, map_again: Callable[[], Any]) -> None:
    """Convert a freshly loaded decoder, one layer at a time.

    transformers maps the weights' files, and a page that was read stays in memory for as long as
    its map does. So the layers are read from `map_again()`, a copy that is dropped now and then.
    """
    for name in _TOWERS:  # they never see an image or a sound here
        if hasattr(model.base_model, name):
            setattr(model.base_model, name, None)
    head, inner = model.get_output_embeddings(), {*model.get_decoder().modules()}
    inner &= {*model.base_model.modules()}
    layers = {
        path: layer
        for path, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear | Conv1D) and layer in inner
    }
    rounder, source, read = InputRounder(), map_again(), 0
    for path, layer in layers.items():
        if read > _MAPPED_BYTES:
            source, read = map_again(), 0
        weight = source.get_submodule(path).weight
        weight = weight.T if isinstance(layer, Conv1D) else weight
        model.set_submodule(path, RotatedLinear(weight, layer.bias, rounder))
        read += weight.nbytes
    if head is not None:
        model.set_output_embeddings(OutputLayer(head))
    # Tables of embeddings are large and only looked up, so they stay as they were stored.
    tables = {part: part.weight for part in inner if isinstance(part, torch.nn.Embedding)}
    for table in tables:
        table.register_parameter("weight", None)
    model.float()
    for table, embeddings in tables.items():
        table.weight = embeddings
        table.register_forward_hook(lambda _module, _inputs, embedded: embedded.float())
    try:
        model(torch.tensor([[1, 2]]))
    except (RuntimeError, AttributeError, IndexError) as error:  # it reads a layer's weights itself
        raise InputError(
            f"int8 does not work with this model's layers ({first_line(error)}). "
            "Leave out --precision."
        ) from error
