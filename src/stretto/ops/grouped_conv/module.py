"""The layer, and its entry for the autotuner."""

from functools import partial

import torch
from torch import Tensor, nn

from stretto.ops.common.tuned import Tunable, TunedModule
from stretto.ops.grouped_conv.fused import CPU_FORMS, FORMS


class GroupedConv(nn.Conv1d, TunedModule):
    """(batch, length, inputs) -> (batch, ceil(length / stride), outputs)."""

    form = next(iter(FORMS))

    def forward(self, input: Tensor, biased: bool = True) -> Tensor:
        form = self.form if self.tuned else "channels-first"
        return self.in_form(form, input, self.weight, self.bias if biased else None)

    def in_form(self, form: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return (CPU_FORMS if self.on_cpu_forms(x) else FORMS)[form](x, weight, bias, self.stride[0])


def grouped_tunable(alike: list[GroupedConv], batch: int, length: int) -> Tunable:
    """Times the first of these equally shaped layers on an input of this size; all of them use the fastest form."""
    conv = alike[0]

    def trial(form: str) -> None:
        weight = conv.weight.detach().requires_grad_()
        x = weight.new_ones(batch, length, conv.in_channels).requires_grad_()
        output = conv.in_form(form, x, weight, None)
        torch.autograd.grad(output, (x, weight), weight.new_ones(output.shape))

    def adopt(form: str) -> None:
        for layer in alike:
            layer.form = form

    name = f"Grouped convolution {conv.in_channels}>{conv.out_channels}/{conv.stride[0]} at {batch} x {length}"
    return Tunable(name, {form: partial(trial, form) for form in FORMS}, adopt)
