"""Pitch by autocorrelation (Boersma, 1993), in a range that each clip's own voice sets."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

LOWEST_HZ, HIGHEST_HZ = 45.0, 1100.0
_UNVOICED_HZ = 150.0  # stands for the pitch of a clip that has none
_PERIODS = 3  # of the lowest pitch, in a window
_LOW_PASS_HZ = 1500.0  # above it, breath outweighs the harmonics
_CANDIDATES = 6
_SURE = 0.8  # a correlation that noise does not reach
_VOICED, _SILENT = 0.4, 0.015  # thresholds: of the correlation, and of the level against the clip's loudest
# For each octave below the highest candidate; for a jump of an octave, and for a change of voicing, in 10 ms.
_OCTAVE_COST, _JUMP_COST, _SWITCH_COST = 0.03, 0.5, 0.14
_FRAMES_AT_ONCE = 1024


def centred_frames(samples: Tensor, length: int, step: int, count: int) -> Tensor:
    """A view (count, length), with frame n centred on sample n * step."""
    return F.pad(samples, (length // 2, length + count * step - len(samples))).unfold(0, length, step)[:count]


def _peaks(frames: Tensor, rate: int, lowest: float, highest: float) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame's likeliest pitches and their strengths (frames, candidates), and its level."""
    length, longest = frames.shape[1], math.ceil(rate / lowest)
    size, window = 1 << (length + longest).bit_length(), torch.hann_window(length)
    spectrum = torch.fft.rfft((frames - (frames @ window / window.sum())[:, None]) * window, size)
    low_pass = 1 / (1 + (torch.fft.rfftfreq(size, 1 / rate) / _LOW_PASS_HZ) ** 4)
    sums = torch.fft.irfft((spectrum.real.square() + spectrum.imag.square()) * low_pass)[:, : longest + 2]
    taper = torch.fft.irfft(torch.fft.rfft(window, size).abs().square())[: longest + 2]
    correlation = sums / (sums[:, :1] + 1e-20) * (taper[0] / taper)

    before, here, after = correlation[:, :-2], correlation[:, 1:-1], correlation[:, 2:]
    shift = (0.5 * (after - before) / (2 * here - before - after).clamp(min=1e-9)).clamp(-0.5, 0.5)
    hz, height = rate / (torch.arange(1, longest + 1) + shift), here + 0.25 * (after - before) * shift
    # A change of loudness within the window can lift a peak above 1, and that is no sign of a better period.
    strength = torch.minimum(height, 2 - height) + _OCTAVE_COST * torch.log2(hz / (2 * lowest))
    strength = strength.masked_fill((here <= before) | (here < after) | (hz > highest), -1.0)
    strength, chosen = strength.topk(min(_CANDIDATES, longest))
    return hz.gather(1, chosen), strength, sums[:, 0].clamp(min=0).sqrt()


def _candidates(samples: Tensor, rate: int, step: int, count: int, lowest: float, highest: float) -> list[Tensor]:
    frames = centred_frames(samples, 2 * round(_PERIODS * rate / lowest / 2), step, count)
    pieces = [_peaks(piece, rate, lowest, highest) for piece in frames.split(_FRAMES_AT_ONCE)]
    hz, strength, level = (torch.cat(column) for column in zip(*pieces, strict=True))
    return [hz, strength, level / level.max().clamp(min=1e-9)]


def _best_path(hz: Tensor, strength: Tensor, level: Tensor, seconds: float) -> NDArray[np.intp]:
    """Viterbi's search. State 0 is unvoiced, and the others are the frame's candidates."""
    unvoiced = _VOICED + (2 - level * (1 + _VOICED) / _SILENT).clamp(min=0)
    scores, octaves = torch.cat([unvoiced[:, None], strength], 1).numpy(), hz.log2()
    costs = F.pad(_JUMP_COST * (octaves[1:, :, None] - octaves[:-1, None]).abs(), (1, 0, 1, 0), value=_SWITCH_COST)
    costs[:, 0, 0] = 0
    moves = scores[1:, :, None] - (costs * (0.01 / seconds)).numpy()  # (frames - 1, to, from)
    best = np.empty(scores.shape)
    best[0] = scores[0]
    for frame, move in enumerate(moves):
        (move + best[frame]).max(1, out=best[frame + 1])
    sources, path = (moves + best[:-1, None]).argmax(2).tolist(), [int(best[-1].argmax())]
    for source in reversed(sources):
        path.append(source[path[-1]])
    return np.array(path[::-1])


def track_pitch(samples: Tensor, rate: int, step: int, count: int) -> tuple[Tensor, Tensor]:
    """The pitch in Hz at every `step` samples, bridged over unvoiced gaps, and whether each frame is voiced."""
    # A sparse first pass finds the speaker's range. The second then has a short window, and no far octave to fall to.
    sparse = max(round(0.025 * rate), 1)
    hz, strength, level = _candidates(samples, rate, sparse, len(samples) // sparse + 1, LOWEST_HZ, HIGHEST_HZ)
    sure = hz[(strength[:, 0] > _SURE) & (level > 0.1), 0]
    if len(sure):
        lowest, highest = max(0.6 * float(sure.quantile(0.35)), LOWEST_HZ), 2.2 * float(sure.quantile(0.65))
        hz, strength, level = _candidates(samples, rate, step, count, lowest, min(highest, HIGHEST_HZ))
        path = _best_path(hz, strength, level, step / rate)
        if len(voiced := np.flatnonzero(path)):
            bridged = np.interp(np.arange(count), voiced, np.log(hz.numpy()[voiced, path[voiced] - 1]))
            return torch.from_numpy(bridged).exp().float(), torch.from_numpy(path > 0)
    return torch.full((count,), _UNVOICED_HZ), torch.zeros(count, dtype=torch.bool)
