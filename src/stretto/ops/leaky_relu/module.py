"""The layers on any path, with their references."""

from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.tuned import TunedModule
from stretto.ops.leaky_relu.fused import FusedLeaky, FusedLeakyReflect


class LeakyReflect(TunedModule):
    """A slope of 1 only pads. The sequence must be longer than `margin`."""

    def __init__(self, margin: int, slope: float) -> None:
        super().__init__()
        self.margin, self.slope = margin, slope

    def forward(self, x: Tensor) -> Tensor:
        if self.tuned:
            return FusedLeakyReflect.apply(x, self.margin, self.slope)
        return F.pad(F.leaky_relu(x, self.slope).mT, (self.margin, self.margin), "reflect").mT


class Leaky(TunedModule):
    def __init__(self, slope: float) -> None:
        super().__init__()
        self.slope = slope

    def forward(self, x: Tensor) -> Tensor:
        return FusedLeaky.apply(x, self.slope) if self.tuned else F.leaky_relu(x, self.slope)
