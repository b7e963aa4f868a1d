import json
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile

import stretto
from corpora import TEXTS, tone, write_speakers
from scorers import use_humming_voices
from stretto import InputError
from stretto.evaluation import script, sound
from stretto.evaluation.aesthetics import Aesthetics
from stretto.evaluation.naturalness import Naturalness
from stretto.evaluation.script import own_sentences
from stretto.recognition.error_rates import error_rate, words_of
from stretto.text.languages import guess_language
from stretto.voice.loading import open_voice


def texts(result):
    return [sentence.text for sentence in result.sentences]


def test_error_rates_are_pooled_over_words_as_spoken():
    assert words_of("“Mr. O’Neil's 21 well-known cats!”", "en") == "mister o'neil's twenty one well known cats"
    assert error_rate([("a b c", "a c"), ("d", "d e f")], str.split) == 3 / 4


def test_given_sentences_are_scored(cli, run, played, tmp_path):
    (tmp_path / "lines.txt").write_text("A red hen.\n\n* * *\nA red pen!\n")
    result = cli("evaluate", run, "--file", tmp_path / "lines.txt", "--json")
    report = json.loads(result.out)
    assert (report["wer"], report["cer"], report["step"], report["distance"]) == (1 / 6, 1 / 18, 4, None)
    assert report["sentences"][0] == {"text": "A red hen.", "heard": "a red pen"}
    assert report["seconds"] == pytest.approx(sum(played))
    assert "the scores are rough" in result.err
    with pytest.raises(InputError, match="no words to score"):
        stretto.evaluate(run, sentences=["..."])


def test_the_held_out_sentences_come_first_and_were_never_trained_on(corpus, tmp_path, humming, monkeypatch):
    from stretto.training.step import Stepper

    trained_on, original = set(), Stepper.step
    monkeypatch.setattr(Stepper, "step", lambda *a: trained_on.update(a[1][0].ids) or original(*a))
    run = stretto.train(corpus, tmp_path / "run", model="tacotron2", size="tiny", epochs=2).run
    shutil.rmtree(corpus)
    result = stretto.evaluate(run)
    assert trained_on == {f"c{index}" for index, text in enumerate(TEXTS) if text != texts(result)[0]}
    assert (result.likeness, result.recordings_enjoyment, result.distance) == (None, None, None)


def test_a_few_held_out_sentences_are_made_up_to_75_seconds(run, humming, hold_out, caplog):
    held = hold_out(run, range(3))
    result = stretto.evaluate(run)
    assert texts(result) == held + own_sentences("en")[:15]
    assert result.distance > 0 and result.distance_seconds == pytest.approx(15, abs=0.1)
    assert "Distance was taken on 15 s" in caplog.text


def test_the_sound_is_scored_on_75_seconds_beside_the_recordings_and_the_words_on_all(
    cli, run, played, hold_out, monkeypatch
):
    use_humming_voices(monkeypatch, lambda _, text: 4 if int(text[13:-1]) < 15 else 9)
    held = hold_out(run, range(18))
    result = cli("evaluate", run, "--json")
    report = json.loads(result.out)
    assert [sentence["text"] for sentence in report["sentences"]] == held
    names = "naturalness recordings_naturalness enjoyment recordings_enjoyment likeness distance_seconds"
    assert [report[name] for name in names.split()] == pytest.approx([4, 5, 8, 10, 1, 75], rel=0.01)
    assert "warning" not in result.err
    shown = cli("evaluate", run).out
    assert "Predicted enjoyment: 8.00 of 10 (the recordings get 10.01)." in shown
    assert f"Distance: {report['distance']:.2f} " in shown


def test_speech_that_is_the_recordings_has_no_distance(run, played, hold_out, monkeypatch):
    use_humming_voices(monkeypatch, lambda _, text: 5 + int(text[13:-1]) / 1000)
    hold_out(run, range(15))
    assert stretto.evaluate(run).distance == pytest.approx(0, abs=1e-6)


def test_recordings_keep_the_treble_that_a_narrow_voice_lacks(tmp_path, hold_out):
    run = shutil.copytree(Path(__file__).parents[1] / "stored/5bf8622/source-filter", tmp_path / "narrow")
    hold_out(run, [0])
    soundfile.write(tmp_path / "h0.wav", tone(2, hz=6000), 22050)
    trained = open_voice(run)
    (recording,) = script.scripts_for([trained], None, None, "en")[0].recordings[""]
    assert trained.audio.sample_rate == 8000
    assert np.abs(np.fft.rfft(recording)).argmax() * script.RATE / len(recording) == pytest.approx(6000, abs=5)


def test_with_nothing_held_out_a_voice_says_strettos_own_sentences_or_asks_for_some(run, humming, monkeypatch):
    (run / "held_out.json").unlink()
    assert texts(stretto.evaluate(run)) == own_sentences("en")[:18]
    monkeypatch.setattr(script, "language_of", lambda _: "fi")
    with pytest.raises(InputError, match=r"no sentences in 'fi'\. Give --file"):
        stretto.evaluate(run)


@pytest.mark.parametrize("language", ["de", "en", "es", "fr", "it", "nl", "pl", "pt", "ru"])
def test_strettos_own_sentences_are_in_their_language_and_enough(language):
    sentences = own_sentences(language)
    assert (guess_language(sentences), len(set(sentences))) == (language, 20)
    assert len("".join(sentences)) > 1100


def test_a_long_line_is_scored_in_pieces(run, played, monkeypatch):
    use_humming_voices(monkeypatch)
    line = "The hen sat near the old mill, and then it ran. " * 50 + "so on and " * 60
    result = stretto.evaluate(run, sentences=[line])
    assert " ".join(texts(result)) == line.strip()
    assert max(map(len, texts(result))) <= 300
    played.clear()
    use_humming_voices(monkeypatch, lambda *_: 70)  # as a row of long numbers would take
    stretto.evaluate(run, sentences=["A hen."])
    assert max(played) <= 25 and sum(played) == pytest.approx(70)


def test_a_held_out_sentence_is_scored_in_its_own_speakers_voice(tmp_path, humming):
    corpus = write_speakers(tmp_path / "corpus")
    run = stretto.train(corpus, tmp_path / "run", model="tacotron2", size="tiny", speakers=True, steps=1).run
    result, clips = stretto.evaluate(run), json.loads((run / "held_out.json").read_text())["clips"]
    assert {name: texts(own)[0] for name, own in result.speakers.items()} == {c["speaker"]: c["text"] for c in clips}
    assert list(stretto.evaluate(run, speaker="Björn").speakers) == ["Björn"]
    assert [each.speaker for each in stretto.evaluate(run, sentences=["Hi."]).sentences] == ["Ann", "Björn"]


@pytest.mark.parametrize("transcribed", [True, False])
def test_a_vocoder_is_scored_on_its_resynthesis(corpus, tmp_path, played, transcribed):
    source = corpus if transcribed else corpus / "wavs"
    run = stretto.train(source, tmp_path / "run", model="mb-melgan", size="tiny", steps=1).run
    result = stretto.evaluate(run)
    assert (result.sentences[0].text in TEXTS, result.wer > 0) == (transcribed, transcribed)
    assert len(played) == (1 if transcribed else 2)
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


def test_words_are_still_scored_without_the_other_scorers(run, humming, monkeypatch, caplog):
    monkeypatch.setattr(sound, "Naturalness", Naturalness)
    monkeypatch.setattr(sound, "Aesthetics", Aesthetics)
    for package in ("xls_r_sqa", "huggingface_hub"):
        monkeypatch.setitem(sys.modules, package, None)
    result = stretto.evaluate(run, sentences=["A red pen."])
    assert (result.wer, result.naturalness, result.enjoyment, result.likeness) == (0, None, None, pytest.approx(1))
    assert "Naturalness is not scored" in caplog.text
    assert "Distance and enjoyment are not scored" in caplog.text


@pytest.mark.parametrize(("at", "scored"), [(None, 0), ("scoring recording 1/1", 0), ("scoring sentence 1/2", 1)])
def test_a_stop_at_any_point_returns_what_was_scored(run, humming, played, at, scored):
    stop = threading.Event()
    if at is None:
        stop.set()

    def listen(event):
        if event.text == at:
            stop.set()

    result = stretto.evaluate(run, sentences=["A red pen.", "A hen."], on_event=listen, stop=stop)
    assert (result.stopped, len(result.sentences), len(played), result.step) == (True, scored, scored, 4)
    assert (result.wer == 0) == bool(scored)
