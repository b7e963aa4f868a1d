"""Quick stand-ins for the models that score a voice."""

import os
from types import SimpleNamespace

import pytest
import torch

from corpora import tone
from stretto import InputError, Speech
from stretto.evaluation import scoring, sound


def downloaded(load):
    """A model from the hub. Without one the test is skipped, but not in CI."""
    try:
        return load()
    except InputError:
        if os.environ.get("CI"):
            raise
        pytest.skip("needs huggingface.co")


def use_quick_scorers(monkeypatch, heard="A RED PEN"):
    """A clip is as natural as it is long and twice as enjoyable, and the recogniser always hears the same.

    Returns the seconds of each clip that it hears.
    """
    played = []

    def transcribe(samples, rate):
        played.append(len(samples) / rate)
        return heard

    def hear(samples, rate):
        milliseconds = round(1000 * len(samples) / rate)
        draws = torch.randn(milliseconds // 20, 64, generator=torch.Generator().manual_seed(milliseconds))
        return 2 * len(samples) / rate, draws

    monkeypatch.setattr(scoring, "Recogniser", lambda *_: SimpleNamespace(transcribe=transcribe))
    monkeypatch.setattr(sound, "Naturalness", lambda: SimpleNamespace(score=lambda samples, rate: len(samples) / rate))
    monkeypatch.setattr(sound, "Aesthetics", lambda: SimpleNamespace(hear=hear))
    monkeypatch.setattr(sound, "VoiceEncoder", lambda: SimpleNamespace(embed=lambda *_: torch.tensor([0.6, 0.8])))
    return played


def use_humming_voices(monkeypatch, seconds=lambda trained, text: len(text) / 16):
    def voice(trained, vocoder):
        rate = trained.audio.sample_rate
        return SimpleNamespace(speak=lambda text, speaker: Speech(tone(seconds(trained, text), rate=rate), rate))

    monkeypatch.setattr(scoring, "Voice", voice)
