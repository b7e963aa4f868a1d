"""Compare a module on its kernels with its reference, on whichever device runs kernels here."""

import copy

import torch
from torch import nn

from agreement import relative_error
from stretto.ops.alignment_search.module import AlignmentSearch
from stretto.ops.attention.reference import AttentionOptions
from stretto.ops.common.audit import Audit
from stretto.ops.common.tuned import set_kernels, set_tuned
from stretto.ops.conv.module import SequenceConv
from stretto.ops.coupling.module import Coupling
from stretto.ops.coupling.options import CouplingOptions
from stretto.ops.feature_loss.module import FeatureLoss
from stretto.ops.layer_norm.module import MaskedLayerNorm
from stretto.ops.leaky_relu.module import Leaky, LeakyReflect
from stretto.ops.norm_block.module import NormBlock
from stretto.ops.spectral_loss.module import SpectralLoss
from stretto.ops.tacotron2_decoder.module import Decoder
from stretto.ops.tacotron2_decoder.reference import DecoderOptions
from stretto.ops.tacotron_decoder.module import GruDecoder
from stretto.ops.tacotron_decoder.reference import GruDecoderOptions
from stretto.ops.weight_norm.module import WeightsAtOnce

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# The interpreter works in fp64, where any slip in a formula shows. A GPU is tested in the type that it trains in.
EXACT, TOLERANCE = (torch.float32, 2e-4) if torch.cuda.is_available() else (torch.float64, 1e-9)
_HAS_BF16 = DEVICE.type == "cpu" or torch.cuda.is_bf16_supported(including_emulation=False)
PRECISIONS = [None, torch.float16, *[torch.bfloat16] * _HAS_BF16]
HALF_TOLERANCE = {torch.float16: 0.01, torch.bfloat16: 0.08}

# norm, forward attention, transition agent
PLAIN, EVERY_OPTION = ("softmax", False, False), ("sigmoid", True, True)
ATTENTION_KINDS = [
    (norm, *rest) for norm in ("softmax", "sigmoid") for rest in [(False, False), (True, False), (True, True)]
]


def one_pass(module, arguments, path, half=None, dtype=None):
    """Every output, gradient and running statistic, with the same dropout and output gradients on each call."""
    dtype = dtype or (torch.float32 if half else EXACT)
    module = copy.deepcopy(module).to(DEVICE, dtype)
    set_tuned(module, path != "reference")
    set_kernels(module, path == "kernels")
    arguments = [
        value.to(DEVICE, dtype, copy=True).requires_grad_() if value.is_floating_point() else value.to(DEVICE)
        for value in arguments
    ]
    torch.manual_seed(1)
    with torch.autocast(DEVICE.type, half or torch.float16, enabled=half is not None, cache_enabled=False):
        outputs = module(*arguments)
    outputs = [outputs] if torch.is_tensor(outputs) else list(outputs)
    generator = torch.Generator().manual_seed(2)
    torch.autograd.backward(outputs, [torch.randn(each.shape, generator=generator).to(each) for each in outputs])
    results = {
        **{f"output {index}": output.detach() for index, output in enumerate(outputs)},
        **{f"d input {index}": value.grad for index, value in enumerate(arguments) if value.requires_grad},
        **{f"d {name}": parameter.grad for name, parameter in module.named_parameters()},
        **dict(module.named_buffers()),
    }
    return {name: value.double() for name, value in results.items() if value is not None}


def assert_matches_reference(module, arguments, half=None, tolerance=None, path="kernels"):
    """With `half`, under autocast and against the reference in fp32."""
    tolerance = tolerance or HALF_TOLERANCE.get(half, TOLERANCE)
    expected = one_pass(module, arguments, "reference", dtype=torch.float32 if half else EXACT)
    actual = one_pass(module, arguments, path, half)
    if tolerance > 1e-6:  # a lone sum can cancel to less than its rounding, so it is judged with its layer's weight
        for results in (actual, expected):
            for name in [name for name in results if name.endswith(".bias") and results[name].numel() == 1]:
                weight = name.removesuffix("bias") + "weight"
                results[weight] = torch.cat([results[weight].flatten(), results.pop(name)])
    errors = {name: relative_error(actual[name], value) for name, value in expected.items()}
    assert {name: error for name, error in errors.items() if not error < tolerance} == {}


def audit_of(module, arguments):
    """Of a forward and backward pass on the kernels."""
    module = copy.deepcopy(module).to(DEVICE)
    set_kernels(module, True)
    arguments = [value.to(DEVICE).requires_grad_(value.is_floating_point()) for value in arguments]
    with Audit() as audit:
        outputs = module(*arguments)
        sum(output.sum() for output in ([outputs] if torch.is_tensor(outputs) else outputs)).backward()
    return audit


def decoder(cell, kind, widths=(2, 3, 5, 3), attention=(3, 3), dropout=0.25, separate=False, joined=True):
    """`widths` are the input's, memory's, cell's and output's; `attention` is its size and kernel."""
    torch.manual_seed(0)
    (inputs, memory, size, outputs), options = widths, AttentionOptions(attention[0], 4, attention[1], *kind)
    if cell == "gru":
        module = GruDecoder(GruDecoderOptions(inputs, memory, size, outputs, options, dropout, separate))
    else:
        module = Decoder(DecoderOptions(inputs, memory, size, size + 8, outputs, options, dropout, separate))
    module.joined = joined
    return module


def decoder_batch(module, steps, tokens):
    options = module.cell.options
    inputs = torch.randn(len(steps), max(steps), options.input_size)
    return [
        inputs,
        torch.tensor(steps),
        torch.randn(len(steps), max(tokens), options.memory_size),
        torch.tensor(tokens),
    ]


class AfterProduct(nn.Module):
    """Gives a module the half-precision input that it gets under autocast."""

    def __init__(self, module, width):
        super().__init__()
        self.product, self.module = nn.Linear(width, width, bias=False), module

    def forward(self, x, *rest):
        return self.module(self.product(x), *rest)


def norm_block(width, activation, dropout):
    block = NormBlock(width, activation, dropout)
    for parameter in block.parameters():
        nn.init.normal_(parameter)
    return block


def search_on_kernels(*arguments):
    search = AlignmentSearch()
    search.kernels = True
    return search(*arguments)


class Prepared(nn.Module):
    """Runs a module on weights that are prepared at once, with `mask` as its second argument if there is one."""

    def __init__(self, module, mask=None, biases_of=()):
        super().__init__()
        self.module, self.weights, self.mask, self.biases_of = module, WeightsAtOnce(), mask, biases_of

    def forward(self, x, *rest):
        with self.weights.of([self.module], self.biases_of):
            return self.module(x, *([] if self.mask is None else [self.mask.to(x)[..., None]]), *rest)


def coupling(mask, *options):
    module = Coupling(CouplingOptions(*options))
    for layer in filter(None, (module.end, module.speaker)):
        layer.reset_parameters()
    return Prepared(module, mask)


def masked_layer_norm(mask, *options):
    module = MaskedLayerNorm(*options)
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    return Prepared(module, mask)


class ActivatedConv(nn.Module):
    def __init__(self, inputs, outputs, margin):
        super().__init__()
        self.pad, self.activation = LeakyReflect(margin, 0.2), Leaky(0.2)
        self.conv = SequenceConv(inputs, outputs, 3)

    def forward(self, x):
        return self.activation.after(self.conv, self.pad(x))


class AgainstFeatures(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.loss, self.features = FeatureLoss(), features

    def forward(self, *made):
        return self.loss(made, [real.to(made[0]) for real in self.features])


class AgainstRecording(nn.Module):
    def __init__(self, resolutions, real):
        super().__init__()
        self.loss = SpectralLoss(resolutions)
        self.register_buffer("real", real)

    def forward(self, made):
        return self.loss(made, self.real)
