"""The real models, on speech from the demo corpus and espeak-ng."""

import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
import soundfile
import torch

from corpora import needs_espeak
from scorers import downloaded
from stretto.evaluation.aesthetics import Aesthetics
from stretto.evaluation.distance import frechet_distance, whitening
from stretto.evaluation.likeness import VoiceEncoder, centre
from stretto.evaluation.naturalness import Naturalness
from stretto.recognition.recogniser import DEFAULT_RECOGNISER, Recogniser


def demo(number):
    return soundfile.read(files("stretto") / f"demo/corpus/wavs/synthetic_{number:03}.ogg", dtype="float32")


def noisy(samples, rate):
    return samples + np.random.default_rng(0).normal(0, 0.03, len(samples)).astype(np.float32), rate


def test_naturalness_is_what_distill_mos_gives_and_needs_no_torchaudio():
    predictor, (samples, rate) = Naturalness(), demo(1)
    # The figures are those of distillmos 0.9.1's own network. The longer clip takes three windows.
    assert predictor.score(samples, rate) == pytest.approx(3.4394, abs=0.02)
    assert predictor.score(np.tile(samples, 9)[: 9 * rate], rate) == pytest.approx(3.0708, abs=0.02)
    assert "torchaudio" not in sys.modules


@needs_espeak
def test_likeness_tells_one_speaker_from_another(tmp_path):
    def said(voice, text):
        subprocess.run(["espeak-ng", "-v", voice, "-w", tmp_path / "a.wav", text], check=True)
        return encoder.embed(*soundfile.read(tmp_path / "a.wav", dtype="float32"))

    encoder = VoiceEncoder()
    speaker, text = centre(encoder.embed(*demo(n)) for n in range(1, 7)), "The ferry leaves at noon from the harbour."
    same, other = (float(said(voice, text) @ speaker) for voice in ("en-us", "en-us+f3"))
    assert same > 0.75 and same > other + 0.1


def test_the_recogniser_understands_the_demo_corpus():
    recogniser = downloaded(lambda: Recogniser(DEFAULT_RECOGNISER))
    assert recogniser.transcribe(*demo(2)).endswith("THE CAREFUL FARMER")


def test_enjoyment_and_distance_hear_noise_but_not_the_level():
    aesthetics, (samples, rate) = downloaded(Aesthetics), demo(1)
    (clean, frames), (quiet, same), (noise, other) = (
        aesthetics.hear(*each) for each in [(samples, rate), (samples / 20, rate), noisy(samples, rate)]
    )
    assert (clean, quiet, noise) == pytest.approx((4.05, 4.05, 3.61), abs=0.05)
    assert frames.shape == (72, 768)
    assert (
        frechet_distance(frames[:, :16], same[:, :16]) < 1e-6 < 0.04 < frechet_distance(frames[:, :16], other[:, :16])
    )


def test_the_distance_is_in_the_recordings_own_units_and_strongest_components():
    scales = torch.cat([torch.linspace(1, 9, 64), torch.full([16], 0.01)])
    recorded = torch.randn(5000, 80) * scales
    components, middle = whitening(recorded), recorded.mean(0)

    def distance(frames):
        return frechet_distance(frames @ components, recorded @ components)

    assert distance(recorded + 3 * scales * (torch.arange(80) == 10)) == pytest.approx(9, rel=0.1)
    assert distance(recorded + 3 * scales * (torch.arange(80) == 70)) == pytest.approx(0, abs=1e-3)
    assert distance(middle + 1.5 * (recorded - middle)) == pytest.approx(64 * 0.5**2, rel=1e-3)
