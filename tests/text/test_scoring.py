"""`evaluate` hears a voice in its own language."""

import subprocess

import pytest
import soundfile

import stretto
from corpora import needs_espeak, write_corpus
from scorers import downloaded, use_quick_scorers
from stretto import InputError
from stretto.evaluation import scoring
from stretto.recognition.error_rates import words_of
from stretto.recognition.recogniser import DEFAULT_RECOGNISER, Recogniser, language_to_score
from stretto.text.settings import TextSettings


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("de", "Am 3. Mai, für 2 €!", "am dritten mai für zwei euro"),
        ("hi", "मेरे पास 3 किताबें हैं।", "मेरे पास तीन किताबें हैं"),
        ("zh", "我有3本书。", "我 有 三 本 书"),
        ("ko", "비가 와요.", "비가 와요"),
    ],
)
def test_words_are_compared_as_spoken(language, text, words):
    assert words_of(text, language) == words


def test_the_language_is_the_voices_or_else_the_texts():
    german = ["Der Zug kommt heute nicht.", "Das Haus ist alt."]
    assert language_to_score(TextSettings(phonemes="nl"), german) == "nl"
    assert language_to_score(TextSettings(reading="v1"), german) == "de"
    with pytest.raises(InputError, match=r"text\.language"):
        language_to_score(TextSettings(), ["Да."])


def test_a_german_voice_gets_whisper(tmp_path, monkeypatch):
    use_quick_scorers(monkeypatch, heard="2 Hunde")
    asked, quick = [], scoring.Recogniser
    monkeypatch.setattr(scoring, "Recogniser", lambda *given: asked.append(given) or quick(*given))
    corpus = write_corpus(tmp_path / "corpus", ["Zwei Hunde.", "Zwei Katzen."])
    run = stretto.train(corpus, tmp_path / "run", size="tiny", steps=1, settings={"text.language": "de"}).run
    result = stretto.evaluate(run, sentences=["Zwei Hunde."])
    assert (asked, result.recogniser, result.wer) == ([("openai/whisper-small", "de")], "openai/whisper-small", 0)


@needs_espeak
def test_whisper_hears_german_and_a_recogniser_without_the_language_is_refused(tmp_path):
    whisper = downloaded(lambda: Recogniser("openai/whisper-tiny", "de"))
    subprocess.run(["espeak-ng", "-v", "de", "-s", "140", "-w", tmp_path / "a.wav", "Das ist ein Haus."], check=True)
    assert "das ist" in whisper.transcribe(*soundfile.read(tmp_path / "a.wav", dtype="float32")).lower()
    for name, language in [("openai/whisper-tiny", "eo"), (DEFAULT_RECOGNISER, "de")]:
        with pytest.raises(InputError, match=f"does not know the voice's language, '{language}'"):
            Recogniser(name, language)
