"""The real models, on speech from the demo corpus and espeak-ng."""

import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
import soundfile

from corpora import needs_espeak
from stretto.evaluation.likeness import VoiceEncoder, centre
from stretto.evaluation.naturalness import Naturalness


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
