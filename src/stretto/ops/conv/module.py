"""Plain and transposed convolutions on any path."""

from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.common.tuned import TunedModule
from stretto.ops.conv.fused import convolve
from stretto.ops.conv.winograd import Winograd, winograd_pays


class SequenceConv(nn.Conv1d, TunedModule):
    """With `padded`, zeros keep the length; an even kernel then looks further ahead than back."""

    # Before a ReLU, rounding that differs from the reference's would flip some units, and their gradients.
    direct_forward = True

    def __init__(
        self, inputs: int, outputs: int, kernel: int, *, bias: bool = True, dilation: int = 1, padded: bool = True
    ) -> None:
        super().__init__(inputs, outputs, kernel, dilation=dilation, bias=bias)
        self._margin = kernel // 2 * dilation if padded else 0
        self._surplus = dilation if padded and kernel % 2 == 0 else 0

    def forward(self, input: Tensor, biased: bool = True) -> Tensor:
        bias = self.bias if biased else None
        if self._margin and self.on_cpu_forms(input) and winograd_pays(self, input):
            return Winograd.apply(input, self.weight, bias, self.direct_forward)
        if self.tuned:
            output = convolve(input, self.weight, bias, self._margin, self.dilation[0], self.on_cpu_forms(input))
        else:
            output = F.conv1d(input.mT, self.weight, bias, 1, self._margin, self.dilation).mT
        return output[:, self._surplus :] if self._surplus else output


class Upsample(nn.ConvTranspose1d, TunedModule):
    """A transposed convolution that makes a sequence exactly `factor` times as long."""

    def __init__(self, inputs: int, outputs: int, factor: int) -> None:
        super().__init__(inputs, outputs, 2 * factor, factor, (factor + 1) // 2, factor % 2)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not self.tuned:
            return super().forward(input.mT).mT
        # Each input position writes two blocks of `factor` outputs: a kernel-2 convolution with a channel a phase.
        (batch, length, _), factor, start = input.shape, self.stride[0], int(self.padding[0])
        weight = self.weight.unflatten(2, (2, factor)).flip(2).permute(3, 1, 0, 2).flatten(0, 1)
        bias = None if self.bias is None else self.bias.repeat(factor)
        blocks = convolve(input, weight, bias, 1, 1, self.on_cpu_forms(input))
        return blocks.reshape(batch, -1, self.out_channels)[:, start : start + length * factor]


class WinogradConv(SequenceConv):
    """Where Winograd's form pays, this takes it in the forward pass too."""

    direct_forward = False
