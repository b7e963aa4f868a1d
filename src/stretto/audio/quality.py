"""Measures of how a clip was recorded, from one coarse spectrogram. Only its peak depends on its level."""

import base64
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Quality = NDArray[np.void]  # a record for each clip

SPEECH, TONE, NOISE = 0, 1, 2
_EDGES_HZ = (90, 200, 300, 425, 575, 750, 950, 1175, 1425, 1700, 2025, 2400, 2850, 3400, 4300, 5200, 6200, 7200)
# Of the bands between those edges.
_LOW, _MIDDLE, _HIGH, _TELEPHONE, _SHAPE = slice(0, 6), slice(6, 13), slice(14, 17), slice(2, 13), slice(0, 13)
_VOICE, _UNDER_HISS = slice(3, 11), slice(0, 11)
_RHYTHM_HZ = np.arange(1, 9) * 0.9
_SCALARS = (  # levels are in dB
    "sound",  # SPEECH, TONE or NOISE
    "peak",  # against full scale
    "clipped",  # the share of samples on a flat top
    "speech",  # seconds, without pauses
    "floor",  # the speech above the quietest moments
    "pauses",  # the same between 425 and 2,400 Hz, where a voice falls silent most often
    "contrast",  # the same in each band of the telephone, as a mean
    "decay",  # the fastest falls within 60 ms, which a room's echo slows
    "treble",  # above 4.3 kHz, against 1 to 3.4 kHz
    "start",  # against the speech
    "end",
    "pitch",  # in Hz, or 0
)
_RECORD = np.dtype(
    [
        *((name, "<f4") for name in _SCALARS),
        ("spectrum", "<f2", _SHAPE.stop),  # its mean shape
        ("rhythm", "<f2", 2 * len(_RHYTHM_HZ)),  # how strongly the low and the middle bands pulse at each rate
    ]
)

_FRAME_MS, _BLOCK_SECONDS = 40, 0.01
_TINY, _ACTIVE = 1e-9, 10**-2.5  # of the loudest frame's power
_CLOSURE_FRAMES, _CLOSURE_DB = 4, 14.0  # a cut may fall in the silence of a "p" or a "t", just after a vowel
_HISS_DB = 18.0  # a clip may be cut in an "s", but a whole one also lasts to the very end of many clips
_STEADY_DB, _DEPTH_DB, _LINE, _PURE = 3.0, 45.0, 6.0, 0.995
_PITCH_FRAMES, _PITCH_BINS, _LAGS = 24, 60, 640
_LOWEST_HZ, _HIGHEST_HZ, _PERIODIC = 65, 500, 0.25


@lru_cache(maxsize=8)
def _filters(size: int, rate: int) -> tuple[Floats, Floats]:
    """A window whose overlapping squares add up to 1, so that padding changes no sum; and (bins, bands)."""
    hz, half = np.fft.rfftfreq(size, 1 / rate)[:, None], rate / size / 2
    overlap = np.minimum(hz + half, _EDGES_HZ[1:]) - np.maximum(hz - half, _EDGES_HZ[:-1])
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size)
    return window.astype(np.float32), (overlap.clip(0) / (2 * half)).astype(np.float32)[hz[:, 0] < _EDGES_HZ[-1] + half]


@lru_cache(maxsize=16)
def _turns(frames: int, seconds: float) -> NDArray[np.complex64]:
    """(frames, rates), for frames that are `seconds` apart."""
    return np.exp(2j * np.pi * seconds * np.outer(np.arange(frames), _RHYTHM_HZ)).astype(np.complex64)


def _flat_tops(sizes: Floats) -> float:
    """`sizes` are the samples' magnitudes. In speech, larger ones are ever rarer, and a ceiling makes a heap."""
    counts = np.bincount((sizes[sizes > 0.4 * (peak := sizes.max())] * (199.9 / peak)).astype(np.intp), minlength=200)
    if counts[-1] > max(counts[-20:-1].sum(), 8):
        return float(counts[-1] / len(sizes))
    wide = counts[80:].reshape(-1, 10).sum(1)  # resampling or a lossy format spreads the heap
    heap = wide[top := int(wide[4:].argmax()) + 4]
    return float(heap / len(sizes)) if heap > max(2 * wide[:top].min(), 0.02 * len(sizes)) else 0.0


def _pitch(power: Floats, seconds: float) -> float:
    """From the autocorrelation of frames that last `seconds`. Roots keep one strong harmonic from deciding."""
    sums = np.fft.irfft(np.sqrt(power[:, :_PITCH_BINS]) * (np.arange(_PITCH_BINS) > 1), _LAGS)
    first, last = (round(_LAGS / seconds / hz) for hz in (_HIGHEST_HZ, _LOWEST_HZ))
    heights = sums[:, first:last]
    lags = np.sort(first + heights.argmax(1)[heights.max(1) > _PERIODIC * sums[:, 0]])
    return _LAGS / seconds / float(lags[len(lags) // 2]) if len(lags) else 0.0


def _sound(loudest: Floats, shapes: Floats) -> int:
    """The spectrum of speech keeps changing its shape, and is never one line. `loudest` is (frames, bins)."""
    shapes = np.maximum(shapes - shapes.max(1, keepdims=True), -_DEPTH_DB)[:, _TELEPHONE]
    if (shapes - shapes.mean(1, keepdims=True)).std(0).mean() > _STEADY_DB:
        lines = np.sort(loudest, 1)[:, -5:].sum(1)
        return TONE if (lines > _PURE * loudest.sum(1)).mean() > 0.6 else SPEECH  # its ends are not pure
    mean = loudest.mean(0)
    around = np.sort(sliding_window_view(np.pad(mean, 6, "edge"), 13), 1)[:, 6]
    return TONE if ((mean > _LINE * around) & (mean > 0.01 * mean.max())).any() else NOISE


def _end(frames: Floats, usual: Floats) -> float:
    """The last frames against the speech, from the power in each band."""
    voiced = 10 * np.log10(frames[:, _UNDER_HISS].sum(1) / usual[_UNDER_HISS].sum() + _TINY)
    whole = 10 * np.log10(frames[-1].sum() / usual.sum() + _TINY)
    return float(max(voiced[-1], voiced.max() - _CLOSURE_DB, whole - _HISS_DB))


def measure(samples: Floats, rate: int) -> Quality:
    """Of mono samples as they were recorded."""
    size, block = _FRAME_MS * round(rate / 1000), round(_BLOCK_SECONDS * rate)
    hop, (window, to_bands) = size // 2, _filters(size, rate)
    record, sizes = np.zeros(1, _RECORD), np.abs(samples)
    if len(samples) < 2 * size or (peak := sizes.max()) == 0:
        record["sound"] = NOISE
        return record
    sounding = sizes > 1e-4 * peak  # digital silence around a clip says nothing of its room
    samples = samples[sounding.argmax() : len(samples) - sounding[::-1].argmax()]
    padded = np.zeros((len(samples) // hop + 7) * hop, np.float32)
    np.divide(samples, peak, out=padded[hop : hop + len(samples)])
    spectra = np.fft.rfft(sliding_window_view(padded, size)[::hop] * window, norm="ortho")[:, : len(to_bands)]
    power = np.square(np.abs(spectra))  # (frames, bins)
    bands = power @ to_bands
    total = bands.sum(1)
    bands += _TINY * total.max() + 1e-30
    active, logs = total >= _ACTIVE * total.max(), 10 * np.log10(bands)
    whole = slice(1, max(len(samples) // hop, 5))  # the frames that hold no padding
    spoken, inner, voice = logs[active], logs[whole, _TELEPHONE], bands[:, _VOICE].sum(1)
    voice = 10 * np.log10(voice[whole] / voice[active].mean())
    shapes = spoken - spoken[:, _TELEPHONE].mean(1, keepdims=True)
    ranked, falls = np.sort(inner, 0), np.sort(inner[:-3] - inner[3:], 0)

    blocks = padded[hop : hop + max(len(samples) // block, 4) * block].reshape(-1, block)
    levels = np.einsum("ij,ij->i", blocks, blocks) - np.square(blocks.sum(1)) / block
    levels = 10 * np.log10(np.maximum(levels / (levels[levels >= _ACTIVE * levels.max()].mean() + 1e-30), _TINY))
    envelopes = np.stack([bands[:, _LOW].sum(1), bands[:, _MIDDLE].sum(1)]) ** 0.75
    turns = _turns(1 << len(bands).bit_length(), hop / rate)[: len(bands)]
    loudest = power[np.argsort(envelopes[0])[-min(_PITCH_FRAMES, len(spoken)) :]]
    sound = _sound(loudest, shapes)
    ending = padded[: hop + max(len(samples), size)][-size:]
    last = np.square(np.abs(np.fft.rfft(ending * window, norm="ortho")[: len(to_bands)])) @ to_bands
    record[0] = (
        sound,
        20 * np.log10(peak),
        _flat_tops(sizes) if sound == SPEECH else 0,  # a tone lingers at its peaks
        len(spoken) * hop / rate,
        -np.sort(levels)[len(levels) // 100 + 1],
        -np.sort(voice)[len(voice) // 50],
        (ranked[int(0.9 * len(ranked))] - ranked[len(ranked) // 30]).mean(),
        falls[int(0.97 * len(falls))].mean(),
        spoken[:, _HIGH].mean() - spoken[:, _MIDDLE].mean(),
        voice[0],
        _end(np.vstack([bands[whole][-_CLOSURE_FRAMES:], last]), active @ bands / len(spoken)),
        _pitch(loudest, size / rate),
        shapes[:, _SHAPE].mean(0),
        (np.abs(envelopes @ turns) / envelopes.sum(1, keepdims=True)).ravel(),
    )
    return record


def to_text(quality: Quality) -> str:
    return base64.b64encode(quality.tobytes()).decode()


def from_texts(texts: Iterable[str]) -> Quality:
    return np.frombuffer(b"".join(map(base64.b64decode, texts)), _RECORD)
