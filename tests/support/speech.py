"""Datasets of the demo's synthetic speech, as a quiet room would give it, and ways to spoil them."""

from functools import cache

import numpy as np
import soundfile
import soxr

from stretto.demo.run import CORPUS

RATE = 16000


def noise(count, slope=0.5, seed=0):
    """Of unit power: white for a slope of 0, pink for 0.5, brown for 1."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=count))
    samples = np.fft.irfft(spectrum / np.maximum(np.arange(len(spectrum)), count * 30 / RATE) ** slope, count)
    return (samples / samples.std()).astype(np.float32)


def in_a_room(samples, decay=0.06, seed=0):
    time = np.arange(round(decay * RATE)) / RATE
    response = noise(len(time), 0, seed) * 10 ** (-3 * time / decay) * 0.05
    response[0], size = 1, 1 << (len(samples) + len(time)).bit_length()
    heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[: len(samples)]
    return (heard * samples.std() / heard.std()).astype(np.float32)


@cache
def _recorded():
    lines = iter(line.split("|") for line in (CORPUS / "metadata.csv").read_text().splitlines())
    clips = []
    for number, count in enumerate(np.random.default_rng(3).integers(1, 4, 32)):
        names, texts = zip(*(next(lines)[:2] for _ in range(count)), strict=True)
        said = [soundfile.read(CORPUS / "wavs" / f"{name}.ogg", dtype="float32")[0] for name in names]
        samples = in_a_room(np.pad(np.concatenate(said), RATE // 5))
        samples *= 0.05 / samples.std()
        clips.append((samples + 1e-4 * noise(len(samples), seed=number), " ".join(texts)))
    return clips


def recorded(count=12):
    """Samples and transcripts, of one to three sentences each."""
    samples, texts = zip(*_recorded()[:count], strict=True)
    return list(samples), list(texts)


def write_speech(folder, samples, texts):
    (folder / "wavs").mkdir(parents=True, exist_ok=True)
    for number, clip in enumerate(samples):
        soundfile.write(folder / "wavs" / f"c{number}.wav", clip, RATE)
    (folder / "metadata.csv").write_text("".join(f"c{n}|{text}\n" for n, text in enumerate(texts)), encoding="utf-8")
    return folder


def higher(samples):
    """As a smaller person would say it."""
    return soxr.resample(samples, RATE * 1.3, RATE)


def clipped(samples):
    return np.clip(samples * 8 / np.abs(samples).max(), -1, 1) * 0.7


def by_telephone(samples):
    return soxr.resample(soxr.resample(samples, RATE, 8000), 8000, RATE)


def with_music(samples):
    time = np.arange(len(samples)) / RATE
    note = 262 * 2 ** (np.array([0, 5, 7, 2])[(2 * time).astype(int) % 4] / 12)
    chords = sum(np.sin(2 * np.pi * note * ratio * time) for ratio in (1, 1.26, 1.5, 2, 3))
    return (samples + chords * 0.2 * samples.std() / chords.std()).astype(np.float32)


def with_low_chord(samples):
    chord = sum(np.sin(2 * np.pi * hz * np.arange(len(samples)) / RATE) for hz in (110, 220, 277, 330))
    return (samples + chord * 0.2 * samples.std() / chord.std()).astype(np.float32)


def cut_in_a_closure(samples):
    """After a vowel, in the silence of a "t"."""
    return np.concatenate([cut_short(samples), 1e-4 * noise(RATE // 20)])


def cut_in_a_hum(samples):
    """In an "m", which is weak, and lies under the bands of vowels."""
    return np.concatenate([samples[: -RATE // 5], 0.02 * np.sin(2 * np.pi * 220 * np.arange(RATE // 8) / RATE)])


def cut_short(samples):
    """In the last strong vowel."""
    return samples[: np.flatnonzero(np.abs(samples) > 0.5 * np.abs(samples).max())[-1]]
