"""The layer, and its entry for the autotuner."""

from functools import partial

import torch
from torch import Tensor, nn

from stretto.ops.common.tuned import Tunable, TunedModule
from stretto.ops.grouped_conv.fused import FORMS, Form


class GroupedConv(nn.Conv1d, TunedModule):
    """(batch, length, inputs) -> (batch, ceil(length / stride), outputs)."""

    form = next(iter(FORMS))

    def forward(self, input: Tensor, biased: bool = True) -> Tensor:
        form = FORMS[self.form if self.tuned else "channels-first"]
        return form(input, self.weight, self.bias if biased else None, self.stride[0])


def grouped_tunable(alike: list[GroupedConv], batch: int, length: int) -> Tunable:
    """Times the first of these equally shaped layers on an input of this size; all of them use the fastest form."""
    conv = alike[0]

    def trial(form: Form) -> None:
        weight = conv.weight.detach().requires_grad_()
        x = weight.new_ones(batch, length, conv.in_channels).requires_grad_()
        output = form(x, weight, None, conv.stride[0])
        torch.autograd.grad(output, (x, weight), weight.new_ones(output.shape))

    def adopt(form: str) -> None:
        for layer in alike:
            layer.form = form

    name = f"Grouped convolution {conv.in_channels}>{conv.out_channels}/{conv.stride[0]} at {batch} x {length}"
    return Tunable(name, {key: partial(trial, form) for key, form in FORMS.items()}, adopt)
