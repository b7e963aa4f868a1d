"""MelGAN's multi-scale discriminator. Sequences are (batch, length, channels)."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from stretto.models.mb_melgan.model import SLOPE, with_weight_norm
from stretto.models.mb_melgan.settings import GROUP_WIDTH, MbMelGanSettings
from stretto.ops.common.tuned import Tunable
from stretto.ops.conv.module import SequenceConv, WinogradConv
from stretto.ops.feature_loss.module import FeatureLoss
from stretto.ops.grouped_conv.module import GroupedConv, grouped_tunable
from stretto.ops.leaky_relu.module import Leaky
from stretto.ops.weight_norm.module import WeightsAtOnce

FIRST_KERNEL = 15


class ScaleDiscriminator(nn.Module):
    def __init__(self, settings: MbMelGanSettings) -> None:
        super().__init__()
        widths = settings.discriminator_widths
        self.grouped = [
            GroupedConv(inputs, outputs, 10 * stride + 1, stride, groups=inputs // GROUP_WIDTH)
            for (inputs, outputs), stride in zip(pairwise(widths), settings.discriminator_downsampling, strict=True)
        ]
        first, last = SequenceConv(1, widths[0], FIRST_KERNEL, padded=False), WinogradConv(widths[-1], widths[-1], 5)
        self.layers = nn.ModuleList([first, *self.grouped, last])
        self.activation = Leaky(SLOPE)
        self.score = SequenceConv(widths[-1], 1, 3)

    def forward(self, samples: Tensor) -> list[Tensor]:
        """Each layer's features for (batch, 1, samples); the last are the scores."""
        # With the strides of a transpose, one channel would pass for channels-first, and so would the features.
        x, features = F.pad(samples, (FIRST_KERNEL // 2,) * 2, "reflect")[:, 0, :, None], []
        for layer in self.layers:
            x = self.activation.after(layer, x)
            features.append(x)
        return [*features, self.score(x)]


class Discriminator(nn.Module):
    def __init__(self, settings: MbMelGanSettings) -> None:
        super().__init__()
        self._scales = [ScaleDiscriminator(settings) for _ in range(settings.discriminator_scales)]
        self.scales = nn.ModuleList(self._scales)
        self.weights_at_once, self.feature_loss = WeightsAtOnce(), FeatureLoss()
        if settings.weight_norm:
            with_weight_norm(self)

    def forward(self, samples: Tensor) -> list[list[Tensor]]:
        """The features of each scale, for (batch, samples)."""
        x = samples[:, None]
        with self.weights_at_once.of(self._scales):
            features = [self._scales[0](x)]
            for scale in self._scales[1:]:
                x = F.avg_pool1d(x, 4, 2, padding=2, count_include_pad=False)
                features.append(scale(x))
        return features

    def tunables(self, batch: int, samples: int) -> list[Tunable]:
        tunables = []
        for alike in zip(*(scale.grouped for scale in self._scales), strict=True):
            tunables.append(grouped_tunable(list(alike), batch, samples))
            samples = -(-samples // alike[0].stride[0])
        return tunables
