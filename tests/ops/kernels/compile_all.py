"""Compile every launch of the published sizes with no GPU, and print a line of JSON for each.

    python tests/ops/kernels/compile_all.py 90:bfloat16:plain 70:float16:every-option

Triton's own launcher does the compiling, so arguments are specialised as they would be on the device. Nothing runs.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget

from stretto.ops.alignment_search.module import AlignmentSearch
from stretto.ops.attention.reference import AttentionOptions
from stretto.ops.common import kernels
from stretto.ops.common.tuned import set_kernels
from stretto.ops.coupling.module import Coupling
from stretto.ops.coupling.options import CouplingOptions
from stretto.ops.feature_loss.module import FeatureLoss
from stretto.ops.flow_mixing.module import FlowMixing
from stretto.ops.layer_norm.module import MaskedLayerNorm
from stretto.ops.leaky_relu.module import Leaky, LeakyReflect
from stretto.ops.norm_block.module import NormBlock
from stretto.ops.relative_attention.module import RelativeAttention
from stretto.ops.rnn.module import Bidirectional
from stretto.ops.spectral_loss.module import SpectralLoss
from stretto.ops.tacotron2_decoder.module import Decoder
from stretto.ops.tacotron2_decoder.reference import DecoderOptions
from stretto.ops.weight_norm.module import WeightsAtOnce


class _Driver:
    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: capability
        self.get_current_stream = lambda device: 0


def _usage(binary):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(binary)
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", path]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return map(int, re.search(r"REG:(\d+) STACK:(\d+)", report).groups())


def _run(module, *arguments, dtype):
    set_kernels(module, True)
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        outputs = module(*arguments)
    total = sum(output.sum() for output in ([outputs] if torch.is_tensor(outputs) else outputs))
    if total.requires_grad:
        total.backward()


def _run_all(dtype, rows, length, attention):
    def sequence(width, dtype=dtype):
        return torch.zeros(rows, length, width, dtype=dtype, requires_grad=True)

    counts, real = torch.full((rows,), length), torch.ones(rows, length, 1)
    # The cells' widths change only constant offsets, and small ones spare this CPU its slow half-precision products.
    decoder = Decoder(DecoderOptions(16, 512, 64, 64, 80, attention, 0.1, True))
    _run(decoder, sequence(16), counts, sequence(512), counts, dtype=dtype)
    gru = Bidirectional("gru", 16, 32)
    for gru.joined in (True, False):
        _run(gru, sequence(16), counts, dtype=dtype)
    _run(NormBlock(512, "tanh", 0.5), sequence(512), torch.ones(rows, length, dtype=torch.bool), dtype=dtype)
    coupling = Coupling(CouplingOptions(32, 16, 2, 5, 1, 0.05, True))
    set_kernels(at_once := WeightsAtOnce(), True), set_kernels(coupling, True)
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32), at_once.of([coupling]):
        _run(coupling, sequence(32, torch.float32), real, dtype=dtype)
    _run(MaskedLayerNorm(192, "residual", 0.1), sequence(192), real, sequence(192, torch.float32), dtype=dtype)
    _run(RelativeAttention(16, 2, 4, 0.1), sequence(16), real, dtype=dtype)
    _run(LeakyReflect(3, 0.2), sequence(96), dtype=dtype)
    _run(Leaky(0.2), sequence(16), torch.zeros(16, requires_grad=True), dtype=dtype)
    _run(FeatureLoss(), [sequence(16)], [sequence(16)], dtype=dtype)
    audio = torch.zeros(rows, 400 + length, requires_grad=True)
    _run(SpectralLoss([(683, 60, 300)]), audio, audio, dtype=dtype)
    _run(FlowMixing(160, 4), sequence(160, torch.float32), dtype=dtype)
    _run(AlignmentSearch(), sequence(length, torch.float32), counts, counts, dtype=dtype)


def compile_all(capability, dtype, attention):
    compiled = {}

    def compile_only(kernel, grid, arguments, constants):
        binary = kernel.warmup(*arguments, grid=grid, **constants)
        compiled[binary.hash] = binary

    triton.runtime.driver.set_active(_Driver(capability))
    kernels._start, kernels._has_tf32 = compile_only, lambda like: capability >= 80
    _run_all(dtype, 2, 3, attention)
    count = len(compiled)
    _run_all(dtype, 1, 17, attention)  # Triton would specialise on integers that are 1 or a multiple of 16
    _run_all(dtype, 16, 1, attention)
    for index, binary in enumerate(compiled.values()):
        registers, spilled = _usage(binary.asm["cubin"])
        usage = {"shared": binary.metadata.shared, "registers": registers, "spilled": spilled}
        usage["wgmma"] = "wgmma" in binary.asm["ptx"]
        yield {"capability": capability, "kernel": binary.name, "recompiled": index >= count, **usage}


if __name__ == "__main__":
    for target in sys.argv[1:]:
        capability, dtype, options = target.split(":")
        attention = AttentionOptions(128, 32, 31, *{"plain": (), "every-option": ("sigmoid", True, True)}[options])
        for row in compile_all(int(capability), getattr(torch, dtype), attention):
            print(json.dumps(row))
