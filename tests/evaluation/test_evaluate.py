import json
import shutil
import sys
import threading
from statistics import fmean
from types import SimpleNamespace

import pytest
import soundfile
import torch

import stretto
from corpora import TEXTS
from stretto import InputError
from stretto.evaluation import scoring, sound
from stretto.evaluation.naturalness import Naturalness
from stretto.recognition.error_rates import error_rate, words_of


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

    monkeypatch.setattr(scoring, "Recogniser", Listener)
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
    monkeypatch.setitem(sys.modules, "xls_r_sqa", None)
    result = stretto.evaluate(run, sentences=["A red pen."])
    assert (result.wer, result.naturalness, result.recordings_naturalness, result.likeness) == (0, None, None, None)
    assert "Naturalness is not scored" in caplog.text
    assert "holds no clips out" in caplog.text


@pytest.mark.parametrize(("at", "scored"), [(None, 0), ("scoring recording 1/1", 0), ("scoring sentence 1/2", 1)])
def test_a_stop_at_any_point_returns_what_was_scored(run, listener, at, scored):
    stop = threading.Event()
    if at is None:
        stop.set()

    def listen(event):
        if event.text == at:
            stop.set()

    result = stretto.evaluate(run, sentences=["A red pen.", "A hen."], on_event=listen, stop=stop)
    assert (result.stopped, len(result.sentences), len(listener.played), result.step) == (True, scored, scored, 4)
    assert (result.wer == 0) == bool(scored)
