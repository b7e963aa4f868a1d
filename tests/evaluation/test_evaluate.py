import json
import os
import shutil
import sys
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch

import stretto
from corpora import SHARED, TEXTS, needs_shared
from stretto import InputError
from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import load_recording
from stretto.evaluation import sound
from stretto.evaluation.likeness import VoiceEncoder
from stretto.evaluation.naturalness import Naturalness
from stretto.jobs import evaluate
from stretto.recognition.error_rates import error_rate, words_of
from stretto.recognition.recogniser import DEFAULT_RECOGNISER, Recogniser


@pytest.fixture(autouse=True)
def _quick_scorers(monkeypatch):
    """A clip is as natural as it is long, and all are of one speaker."""
    monkeypatch.setattr(sound, "Naturalness", lambda: SimpleNamespace(score=lambda samples, rate: len(samples) / rate))
    monkeypatch.setattr(sound, "VoiceEncoder", lambda: SimpleNamespace(embed=lambda *_: torch.tensor([0.6, 0.8])))


@pytest.fixture
def listener(monkeypatch):
    """A recogniser that always hears the same, and keeps what it was played."""

    class Listener:
        played = []  # noqa: RUF012

        def __init__(self, name, language):
            pass

        def transcribe(self, samples, sample_rate):
            self.played.append(len(samples) / sample_rate)
            return "A RED PEN"

    monkeypatch.setattr(evaluate, "Recogniser", Listener)
    return Listener


def test_error_rates_are_pooled_over_words_as_spoken():
    assert words_of("“Mr. O’Neil's 21 well-known cats!”", "en") == "mister o'neil's twenty one well known cats"
    assert error_rate([("a b c", "a c"), ("d", "d e f")], str.split) == 3 / 4


def test_given_sentences_are_scored(cli, run, listener, tmp_path):
    (tmp_path / "lines.txt").write_text("A red hen.\n\nA red pen!\n")
    report = json.loads(cli("evaluate", run, "--file", tmp_path / "lines.txt", "--json").out)
    assert (report["wer"], report["cer"], report["step"]) == (1 / 6, 1 / 18, 4)
    assert report["sentences"][0] == {"text": "A red hen.", "heard": "a red pen"}


def test_the_held_out_sentences_are_the_default_and_were_never_trained_on(corpus, tmp_path, listener, monkeypatch):
    from stretto.training.step import Stepper

    trained_on, original = set(), Stepper.step
    monkeypatch.setattr(Stepper, "step", lambda *a: trained_on.update(a[1][0].ids) or original(*a))
    run = stretto.train(corpus, tmp_path / "run", size="tiny", epochs=2).run
    shutil.rmtree(corpus)
    (sentence,) = stretto.evaluate(run).sentences
    assert trained_on == {f"c{index}" for index, text in enumerate(TEXTS) if text != sentence.text}


@pytest.mark.parametrize("transcribed", [True, False])
def test_a_vocoder_is_scored_on_its_resynthesis(corpus, tmp_path, listener, transcribed):
    source = corpus if transcribed else corpus / "wavs"
    run = stretto.train(source, tmp_path / "run", model="mb-melgan", size="tiny", steps=1).run
    result = stretto.evaluate(run)
    assert (result.sentences[0].text in TEXTS, result.wer > 0) == (transcribed, transcribed)
    assert len(listener.played) == (1 if transcribed else 2)
    with pytest.raises(InputError, match="reads no text"):
        stretto.evaluate(run, sentences=["Hello."])
    shutil.rmtree(corpus)
    with pytest.raises(InputError, match=r"\.wav: this held-out clip cannot be read"):
        stretto.evaluate(run)


def test_a_missing_extra_or_model_says_what_to_do(run, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="empty: this recogniser cannot be loaded"):
        stretto.evaluate(run, recogniser=str(tmp_path / "empty"))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"\[evaluate\]"):
        stretto.evaluate(run)


@needs_shared
def test_the_real_recogniser_understands_a_recording():
    try:
        recogniser = Recogniser(DEFAULT_RECOGNISER)
    except InputError:
        if os.environ.get("CI"):
            raise
        pytest.skip("needs huggingface.co")
    samples = load_recording((SHARED / "data/ljspeech/wavs/LJ001-0002.wav").read_bytes(), AudioSettings()).samples
    assert recogniser.transcribe(samples, 22050) == "IN BEING COMPARATIVELY MODERN"


def test_the_voice_is_scored_beside_its_held_out_recordings(cli, run, listener):
    report = json.loads(cli("evaluate", run, "--json").out)
    (clip,) = json.loads((run / "held_out.json").read_text())["clips"]
    assert report["naturalness"] == pytest.approx(fmean(listener.played))
    assert report["recordings_naturalness"] == pytest.approx(soundfile.info(clip["audio"]).duration)
    assert report["likeness"] == pytest.approx(1)
    assert "Predicted naturalness" in cli("evaluate", run).out


def test_words_are_still_scored_without_the_recordings_or_a_scorer(run, listener, monkeypatch, caplog):
    (run / "held_out.json").unlink()
    monkeypatch.setattr(sound, "Naturalness", Naturalness)
    monkeypatch.setitem(sys.modules, "distillmos", None)
    result = stretto.evaluate(run, sentences=["A red pen."])
    assert (result.wer, result.naturalness, result.recordings_naturalness, result.likeness) == (0, None, None, None)
    assert "Naturalness is not scored" in caplog.text
    assert "holds no clips out" in caplog.text


@needs_shared
def test_the_real_scorers_tell_noise_from_speech_and_one_speaker_from_another():
    try:
        predictor, encoder = Naturalness(), VoiceEncoder()
    except InputError:
        if os.environ.get("CI"):
            raise
        pytest.skip("needs a package index")
    hers, his = (sorted((SHARED / "data" / name).rglob("*.flac"))[:2] for name in ("arctic_slt", "flemish"))
    first, second, other = (soundfile.read(path, dtype="float32") for path in (*hers, his[0]))
    noisy = first[0] + np.random.default_rng(0).normal(0, 0.03, len(first[0])).astype(np.float32)
    assert predictor.score(*first) > 3.5 > 3 > predictor.score(noisy, first[1])
    assert encoder.embed(*first) @ encoder.embed(*second) > 0.8 > 0.7 > encoder.embed(*first) @ encoder.embed(*other)
