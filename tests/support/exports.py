"""What an exported graph should give, and Piper as a program."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

import stretto
from stretto.voice.levelling import MAX_PEAK

PIPER = Path(__file__).parents[2] / ".venv-piper" / "bin" / "piper"
needs_piper = pytest.mark.skipif(not (PIPER.exists() or os.environ.get("CI")), reason="needs 'make piper'")


def as_exported(samples, run, vocoder=None, speaker=None):
    """A model's own samples, with the gain and the guard against clipping that its graph has."""
    scaled = samples * 10 ** (stretto.Voice.load(run, vocoder=vocoder).usual_gain(speaker) / 20)
    return scaled / max(float(abs(scaled).max()) / MAX_PEAK, 1)


def assert_same_but_for_gain(actual, expected, tolerance=1e-3):
    """`speak` corrects each sentence's loudness, and limits its peaks. A graph has one gain."""
    assert actual.shape == expected.shape
    assert min(actual.std(), expected.std()) > 0.01
    np.testing.assert_allclose(actual * expected.std() / actual.std(), expected, atol=tolerance)


def in_piper(voice, text, tmp_path, *options):
    options = [*options, "--noise-scale", "0", "--no-normalize", "-f", tmp_path / "piper.wav"]
    subprocess.run([PIPER, "-m", voice, *options], input=text, encoding="utf-8", check=True)
    return soundfile.read(tmp_path / "piper.wav", dtype="float32")
