import json
import shutil

import pytest

import stretto
from corpora import needs_espeak, write_corpus
from stretto import InputError


def said(text, lexicon, **settings):
    given = {f"text.{key}": value for key, value in settings.items()} | {"text.lexicon": lexicon}
    return [sentence.symbols for sentence in stretto.pronounce(text, settings=given).sentences]


def test_whole_words_are_respelt_by_their_case_and_the_longest_first():
    lexicon = ["sql = sequel", "Nice = neece", "new york = noo yawk", "new = nyoo", "C++ = see plus plus", "Sh. = shri"]
    assert said("SQL in Nice is nice, not sqlite. New York's new C++! Ask Sh. Rao.", lexicon) == [
        "sequel in neece is nice, not sqlite.",
        "noo yawk's nyoo see plus plus!",
        "ask shri rao.",
    ]
    assert said("WE LIKE NICE", lexicon) == ["we like neece"]
    assert said("山を見た。", ["山 = やま", "見た = みた"], language="ja") == ["やまをみた。"]


@needs_espeak
def test_ipa_goes_in_as_written_and_its_neighbours_stay_unstressed():
    lexicon = ["Nguyen = /ŋwˈɪn/", "gif = /gˈɪf/"]
    assert said("a gif for Nguyen, Nguyen's cat.", lexicon, phonemes="en-us") == ["ɐ ɡˈɪf fɔːɹ ŋwˈɪn, ŋwˈɪnz kˈæt."]
    with pytest.raises(InputError, match=r"Nguyen.*IPA.*text\.phonemes"):
        said("Nguyen", lexicon)


@pytest.mark.parametrize(
    "content",
    [
        "# names\nZoë = zo ee\n\nhen=chicken\n".encode(),
        "word\tpronunciation\r\nZoë\tzo ee\r\nhen\tchicken\t\r\n\t\r\n".encode("utf-16"),
        '"Zoe\u0308"|"zo ee"\nhen|chicken\nhen|chicken'.encode("utf-8-sig"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "words.txt").write_bytes(content)
    assert said("Zoë has a hen.", str(tmp_path / "words.txt")) == ["zo ee has a chicken."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("hen = chicken\nhen chicken", "line 2.*WORD = respelling"),
        ("hen = a\nhen = b", "lines 1 and 2"),
        ("hen = /hɛn", "line 1.*two slashes"),
        ("hen = hˈɛn", "line 1.*is IPA"),
        ("pronunciation\tword\nchicken\then", "second column"),
        ("# nothing", "0 entries"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "words.txt").write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=rf"words\.txt.*{message}"):
        said("hen", tmp_path / "words.txt")


def test_it_is_trained_on_and_travels_with_the_voice(cli, tmp_path):
    corpus, folder = write_corpus(tmp_path / "corpus"), tmp_path / "settings"
    folder.mkdir()
    (folder / "words.txt").write_text("hen = chicken")
    (folder / "voice.toml").write_text('[text]\nlexicon = "words.txt"')
    assert stretto.prepare(corpus, config=folder / "voice.toml").utterances[0].symbols == "a red chicken."
    run = stretto.train(corpus, tmp_path / "run", config=folder / "voice.toml", size="tiny", steps=1).run
    shutil.rmtree(folder)
    assert json.loads(cli("pronounce", "Hen!", "--run", run, "--json").out) == {
        "sentences": [{"text": "Hen!", "symbols": "chicken."}]
    }
    chicken = stretto.Voice.load(run).speak("chicken").samples
    assert (stretto.Voice.load(run).speak("hen").samples == chicken).all()
    (tmp_path / "later.txt").write_text("bird = chicken")
    later = stretto.Voice.load(run, settings={"text.lexicon": str(tmp_path / "later.txt")})
    assert (later.speak("bird").samples == chicken).all()
