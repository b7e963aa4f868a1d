import pytest
import torch

from agreement import assert_paths_agree, relative_error
from stretto.audio.envelope import BANDS, bands_to_bins
from stretto.ops.depthwise_conv.module import DepthwiseConv
from stretto.ops.frame_filter.module import FrameFilter
from stretto.ops.spectral_loss.module import SpectralLoss


def frame_filter(step, steps):
    return FrameFilter(step, bands_to_bins(16000, step * steps)).double()


class OnFixedSources(torch.nn.Module):
    def __init__(self, step, steps, frames, draws, ahead):
        super().__init__()
        self.filter, self.sources = frame_filter(step, steps), torch.randn(2, draws, 2, frames, step).double()
        self.ahead = ahead

    def forward(self, pulse_filter, noise_filter):
        sources = map(self.filter.spectra, self.sources) if self.ahead else self.sources
        return self.filter(*sources, pulse_filter, noise_filter)


@pytest.mark.parametrize(("step", "steps", "frames"), [(128, 6, 9), (25, 4, 1), (8, 20, 3)])
@pytest.mark.parametrize(("draws", "ahead"), [(1, False), (2, True)])
def test_the_fused_filter_equals_the_reference(step, steps, frames, draws, ahead):
    module = OnFixedSources(step, steps, frames, draws, ahead)
    assert_paths_agree(module, list(torch.randn(2, 2, frames, BANDS).double()), 1e-10)


def test_flat_filters_mix_the_sources_without_delay():
    (pulses, noise), flat = torch.randn(2, 1, 9, 32).double(), torch.zeros(1, 9, BANDS).double()
    mixed = frame_filter(32, 6)(pulses[None], noise[None], flat, flat + torch.tensor(0.5).log())[0]
    assert relative_error(mixed[:, :-32], (pulses + 0.5 * noise).flatten(1)[:, :-32]) < 1e-6


def test_a_resonance_rings_after_its_pulse_and_not_before():
    pulse, resonance = torch.zeros(1, 9, 128).double(), 3 * torch.exp(-((torch.arange(BANDS) - 20) / 3.0).square())
    pulse[0, 3, 50] = 1
    filters = resonance.double().expand(1, 9, BANDS)
    energy = frame_filter(128, 6)(pulse[None], 0 * pulse[None], filters, filters)[0, 0].square()
    assert energy[: 3 * 128 + 50].sum() < 1e-3 * energy.sum() < 0.01 * energy[3 * 128 + 60 :].sum()


def test_the_energy_distance_equals_its_definition_and_its_reference():
    class Energy(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.loss, self.others = SpectralLoss([(64, 32, 64), (96, 44, 89)]), torch.randn(2, 3, 700).double()

        def forward(self, made):
            return self.loss(made, *self.others)

    energy, made = Energy(), torch.randn(3, 700).double().requires_grad_()
    assert_paths_agree(energy, [made.detach()], 1e-9)
    to_real, to_redrawn = (energy.loss(made, other) for other in energy.others)
    torch.testing.assert_close(energy(made), to_real - to_redrawn / 2)
    torch.testing.assert_close(*(torch.autograd.grad(loss, made) for loss in (energy(made), to_real - to_redrawn)))


def test_a_cpu_never_runs_the_depthwise_convolution_in_half_precision():
    with torch.autocast("cpu", torch.bfloat16):
        assert DepthwiseConv(4, 3)(torch.randn(2, 5, 4).bfloat16()).dtype == torch.float32


@pytest.mark.parametrize("length", [1, 20])
def test_the_depthwise_convolution_equals_pytorchs(length):
    assert_paths_agree(DepthwiseConv(5, 7).double(), [torch.randn(3, length, 5).double()], 1e-10)
