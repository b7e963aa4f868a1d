import pytest
import torch

from agreement import assert_paths_agree, relative_error
from stretto.audio.envelope import BANDS, bands_to_bins
from stretto.ops.depthwise_conv.module import DepthwiseConv
from stretto.ops.frame_filter.module import FrameFilter


def frame_filter(step, steps):
    return FrameFilter(step, bands_to_bins(16000, step * steps)).double()


class OnFixedSources(torch.nn.Module):
    def __init__(self, step, steps, frames):
        super().__init__()
        self.filter, self.sources = frame_filter(step, steps), torch.randn(2, 2, frames, step).double()

    def forward(self, pulse_filter, noise_filter):
        return self.filter(*self.sources, pulse_filter, noise_filter)


@pytest.mark.parametrize(("step", "steps", "frames"), [(128, 6, 9), (25, 4, 1), (8, 20, 3)])
def test_the_fused_filter_equals_the_reference(step, steps, frames):
    assert_paths_agree(OnFixedSources(step, steps, frames), list(torch.randn(2, 2, frames, BANDS).double()), 1e-10)


def test_flat_filters_mix_the_sources_without_delay():
    (pulses, noise), flat = torch.randn(2, 1, 9, 32).double(), torch.zeros(1, 9, BANDS).double()
    mixed = frame_filter(32, 6)(pulses, noise, flat, flat + torch.tensor(0.5).log())
    assert relative_error(mixed[:, :-32], (pulses + 0.5 * noise).flatten(1)[:, :-32]) < 1e-6


def test_a_resonance_rings_after_its_pulse_and_not_before():
    pulse, resonance = torch.zeros(1, 9, 128).double(), 3 * torch.exp(-((torch.arange(BANDS) - 20) / 3.0).square())
    pulse[0, 3, 50] = 1
    filters = resonance.double().expand(1, 9, BANDS)
    energy = frame_filter(128, 6)(pulse, 0 * pulse, filters, filters)[0].square()
    assert energy[: 3 * 128 + 50].sum() < 1e-3 * energy.sum() < 0.01 * energy[3 * 128 + 60 :].sum()


@pytest.mark.parametrize("length", [1, 20])
def test_the_depthwise_convolution_equals_pytorchs(length):
    assert_paths_agree(DepthwiseConv(5, 7).double(), [torch.randn(3, length, 5).double()], 1e-10)
