from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.common.mixed_precision import in_fp32
from stretto.ops.common.tuned import TunedModule
from stretto.ops.conv.fused import as_image, as_sequence


class DepthwiseConv(nn.Conv1d, TunedModule):
    """(batch, length, channels), with zeros beyond the ends. The kernel is odd."""

    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__(channels, channels, kernel, padding=kernel // 2, groups=channels)

    def forward(self, input: Tensor) -> Tensor:
        # In half precision, oneDNN never returns from some shapes, and is no faster on the others.
        return in_fp32(self._convolve)(input) if input.is_cpu and not self.kernels else self._convolve(input)

    def _convolve(self, input: Tensor) -> Tensor:
        if not self.tuned:
            return super().forward(input.mT).mT
        return as_sequence(
            F.conv2d(as_image(input), self.weight.unsqueeze(2), self.bias, 1, (0, int(self.padding[0])), 1, self.groups)
        )
