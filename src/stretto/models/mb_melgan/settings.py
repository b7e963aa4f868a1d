import math
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from stretto.audio.settings import AudioSettings
from stretto.models.scaler import ScaledModelSettings
from stretto.models.sizes import Depth, Kernel, Width

Factors = Annotated[tuple[Annotated[int, Field(ge=2, le=64)], ...], Field(min_length=1, max_length=8)]
GROUP_WIDTH = 4


def _even_factors(number: int, count: int) -> list[int]:
    """At most `count` factors of `number`, as equal as its primes allow, largest first."""
    primes, divisor = [], 2
    while number > 1:
        if number % divisor:
            divisor += 1
        else:
            primes.append(divisor)
            number //= divisor
    factors = [1] * count
    for prime in reversed(primes):
        factors[factors.index(min(factors))] *= prime
    return sorted((factor for factor in factors if factor > 1), reverse=True)


class MbMelGanSettings(ScaledModelSettings):
    """The defaults are the published size."""

    sub_bands: int = Field(4, ge=2, le=16, description="Bands that the generator makes, each at a lower rate.")
    upsampling: Factors = Field((8, 4, 2), description="Their product, times `sub_bands`, is the hop length.")
    channels: Width = Field(384, description="The generator's first width; each upsampling halves it.")
    kernel: Kernel = Field(7, description="Length of its first and last convolutions.")
    stack_layers: int = Field(4, ge=1, le=8, description="Residual layers after each upsampling.")
    stack_kernel: Kernel = Field(3, description="Their length, and the factor by which their dilation grows.")
    weight_norm: bool = Field(True, description="Weight normalisation in both networks.")
    discriminator_scales: Depth = Field(3, le=8, description="Discriminators, each on audio at half the last's rate.")
    discriminator_channels: Width = Field(16, description="Their first width; a multiple of 4.")
    discriminator_max_channels: Width = Field(512, description="Their largest width.")
    discriminator_downsampling: Factors = Field((4, 4, 4), description="Strides of their grouped convolutions.")

    @property
    def discriminator_widths(self) -> list[int]:
        widths = [self.discriminator_channels]
        for stride in self.discriminator_downsampling:
            widths.append(min(widths[-1] * stride, self.discriminator_max_channels))
        return widths

    @property
    def min_frames(self) -> int:
        """Reflection padding needs a sequence that is longer than its margin."""
        widest = self.stack_kernel // 2 * self.stack_kernel ** (self.stack_layers - 1)
        return max(self.kernel // 2, widest // self.upsampling[0]) + 1

    def conflict_with(self, audio: AudioSettings) -> str | None:
        made, hop = math.prod(self.upsampling) * self.sub_bands, audio.hop_length
        if made == hop:
            return super().conflict_with(audio)
        remedy = f"audio.hop_length={made}"
        for bands in (self.sub_bands, *range(2, 17)):
            factors = _even_factors(hop // bands, len(self.upsampling))
            if hop % bands == 0 and factors and factors[0] <= 64:
                remedy = f"'model.upsampling={factors}'"
                remedy += "" if bands == self.sub_bands else f" --set model.sub_bands={bands}"
                break
        return (
            f"model.upsampling {list(self.upsampling)} with {self.sub_bands} sub-bands makes {made} samples a frame,"
            f" but audio.hop_length is {hop}. Use --set {remedy}"
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.channels < 2 ** len(self.upsampling):
            raise ValueError("Choose more channels: each upsampling halves them")
        widths = self.discriminator_widths
        if any(a % GROUP_WIDTH or b % (a // GROUP_WIDTH) for a, b in pairwise(widths)):
            raise ValueError(f"The discriminator's widths {widths} do not split into groups of 4; choose powers of 2")
        return self
