"""The layer. Its reference is `F.linear`."""

from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.common.tuned import TunedModule
from stretto.ops.dense.fused import dense


class Dense(nn.Linear, TunedModule):
    def forward(self, input: Tensor) -> Tensor:
        return (dense if self.on_cpu_forms(input) else F.linear)(input, self.weight, self.bias)
