import json
import os
import shutil
import sys

import pytest

import stretto
from corpora import SHARED, TEXTS, needs_shared
from stretto import InputError
from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import load_recording
from stretto.evaluation.recogniser import DEFAULT_RECOGNISER, Recogniser
from stretto.evaluation.scores import error_rate, words_of
from stretto.jobs import evaluate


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
