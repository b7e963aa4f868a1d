"""The layer. Its reference is `F.linear`."""

from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.common.mixed_precision import in_fp32
from stretto.ops.common.tuned import TunedModule
from stretto.ops.dense.fused import dense


class Dense(nn.Linear, TunedModule):
    def forward(self, input: Tensor) -> Tensor:
        return (dense if self.on_cpu_forms(input) else F.linear)(input, self.weight, self.bias)


class ThinDense(nn.Linear):
    """With few inputs or outputs. A CPU keeps it in fp32, as oneDNN would compile bf16 kernels for each batch shape."""

    def forward(self, input: Tensor) -> Tensor:
        return (in_fp32(F.linear) if input.is_cpu else F.linear)(input, self.weight, self.bias)
