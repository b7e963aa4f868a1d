import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.mixed_precision import in_fp32
from stretto.ops.common.tuned import TunedModule
from stretto.ops.frame_filter.fused import filter_fused
from stretto.ops.frame_filter.reference import filter_reference, fourier_bases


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

    def _windows(self, source: Tensor) -> Tensor:
        """(rows, frames, step) -> (rows, frames, 2 * step), centred on each frame's first sample."""
        return torch.cat([F.pad(source, (0, 0, 1, 0))[:, :-1], source], 2) * self.window

    def _overlap_add(self, responses: Tensor) -> Tensor:
        # A response starts one step before its frame. Its last step has wrapped round from before that.
        *pieces, early = responses.split(self.step, 2)
        count = len(pieces)
        placed = (F.pad(piece, (0, 0, lag, count - lag)) for lag, piece in enumerate([early, *pieces]))
        return sum(placed, responses.new_zeros(()))[:, 2 : 2 - count].flatten(1)

    @in_fp32
    def forward(self, pulses: Tensor, noise: Tensor, pulse_filter: Tensor, noise_filter: Tensor) -> Tensor:
        """Sources (rows, frames, step) and log amplitudes (rows, frames, bands) -> (rows, frames * step)."""
        filters = pulse_filter @ self.to_amplitude, noise_filter @ self.to_amplitude, pulse_filter @ self.to_phase
        windows = self._windows(pulses), self._windows(noise)
        if self.tuned:
            return self._overlap_add(filter_fused(*windows, *filters))
        return self._overlap_add(filter_reference(*windows, *filters, *fourier_bases(self.size, self.to_phase)))
