"""The layers on any path, with their references."""

from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.common.tuned import TunedModule
from stretto.ops.leaky_relu.fused import FusedLeaky, FusedLeakyReflect


def _on_kernels(x: Tensor, bias: Tensor | None, margin: int, slope: float) -> Tensor:
    from stretto.ops.leaky_relu.kernels import KernelLeaky

    return KernelLeaky.apply(x, bias, margin, slope)


class LeakyReflect(TunedModule):
    """A slope of 1 only pads. The sequence must be longer than `margin`."""

    def __init__(self, margin: int, slope: float) -> None:
        super().__init__()
        self.margin, self.slope = margin, slope

    def forward(self, x: Tensor) -> Tensor:
        if self.on_kernels:
            return _on_kernels(x, None, self.margin, self.slope)
        if self.tuned:
            return FusedLeakyReflect.apply(x, self.margin, self.slope)
        return F.pad(F.leaky_relu(x, self.slope).mT, (self.margin, self.margin), "reflect").mT


class Leaky(TunedModule):
    def __init__(self, slope: float) -> None:
        super().__init__()
        self.slope = slope

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        if self.on_kernels:
            return _on_kernels(x, bias, 0, self.slope)
        x = x if bias is None else x + bias
        return FusedLeaky.apply(x, self.slope) if self.tuned else F.leaky_relu(x, self.slope)

    def after(self, conv: nn.Module, x: Tensor) -> Tensor:
        """cuDNN would take a pass of its own for the convolution's bias, and another for that bias's gradient."""
        return self(conv(x, biased=False), conv.bias) if self.on_kernels else self(conv(x))
