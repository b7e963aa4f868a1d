import torch
from torch import Tensor

from stretto.ops.common.mixed_precision import in_fp32
from stretto.ops.common.tuned import TunedModule
from stretto.ops.frame_filter.fused import filter_fused, spectra_fused
from stretto.ops.frame_filter.reference import filter_reference, fourier_bases, overlap_add_reference, spectra_reference


def _minimum_phase(log_amplitudes: Tensor) -> Tensor:
    """The phases (..., bins) of the causal filters that have these amplitudes, by folding their cepstra."""
    size = 2 * (log_amplitudes.shape[-1] - 1)
    return 2 * torch.fft.rfft(torch.fft.irfft(log_amplitudes)[..., : size // 2], size).imag


class FrameFilter(TunedModule):
    """Each source is cut into overlapping Hann windows, one for each frame, which are filtered and added up.

    The pulses' filter has minimum phase, as a vocal tract has. The noise shares that phase, where it is not heard.
    """

    to_amplitude: Tensor
    to_phase: Tensor
    window: Tensor

    def __init__(self, step: int, bands_to_bins: Tensor) -> None:
        """`bands_to_bins` (bands, bins) spreads a filter over an FFT of an even number of steps, at least four."""
        super().__init__()
        self.step, self.size = step, 2 * (bands_to_bins.shape[1] - 1)
        self.register_buffer("to_amplitude", bands_to_bins.float(), persistent=False)
        self.register_buffer("to_phase", _minimum_phase(bands_to_bins).float(), persistent=False)
        self.register_buffer("window", torch.hann_window(2 * step), persistent=False)

    @in_fp32
    def spectra(self, source: Tensor) -> Tensor:
        """(..., frames, step) -> complex (..., frames, bins). It needs no filter, so it can be made ahead of them."""
        if self.tuned:
            return spectra_fused(source, self.window, self.size)
        return torch.complex(*spectra_reference(source, self.window, fourier_bases(self.size, self.to_phase)[0]))

    @in_fp32
    def forward(self, pulses: Tensor, noise: Tensor, pulse_filter: Tensor, noise_filter: Tensor) -> Tensor:
        """Sources (draws, rows, frames, step), or their `spectra`, and log amplitudes (rows, frames, bands).

        Returns (draws, rows, frames * step). Only the filters get a gradient, and only through the first draw.
        """
        if self.tuned:
            pulses, noise = (each if each.is_complex() else self.spectra(each) for each in (pulses, noise))
            filters = pulse_filter, noise_filter
            return filter_fused(pulses, noise, filters, self.to_amplitude, self.to_phase, self.step)
        forward, inverse = fourier_bases(self.size, self.to_phase)
        voiced, breath = (
            [each.real, each.imag] if each.is_complex() else spectra_reference(each, self.window, forward)
            for each in (pulses, noise)
        )
        gains = pulse_filter @ self.to_amplitude, noise_filter @ self.to_amplitude
        responses = filter_reference(voiced, breath, *gains, pulse_filter @ self.to_phase, inverse)
        samples = overlap_add_reference(responses, self.step)
        return samples if len(samples) == 1 else torch.cat([samples[:1], samples[1:].detach()])
