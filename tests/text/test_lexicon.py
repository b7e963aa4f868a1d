import json
import shutil

import pytest

import stretto
from corpora import needs_espeak, write_corpus
from stretto import InputError
from stretto.text.settings import TextSettings


def said(text, lexicon, **settings):
    given = {f"text.{key}": value for key, value in ({"phonemes": "", "lexicon": lexicon} | settings).items()}
    return [sentence.symbols for sentence in stretto.pronounce(text, settings=given).sentences]


def test_whole_words_are_respelt_by_their_case_and_the_longest_first():
    lexicon = ["sql = sequel", "Nice = neece", "new york = noo yawk", "new = nyoo", "C++ = see plus plus", "Sh. = shri"]
    assert said("SQL in Nice is nice, not sqlite. New York's new C++! Ask Sh. Rao.", lexicon) == [
        "sequel in neece is nice, not sqlite.",
        "noo yawk's nyoo see plus plus!",
        "ask shri rao.",
    ]
    assert said("WE LIKE NICE", lexicon) == ["we like neece."]
    assert said("山を見た。", ["山 = やま", "見た = みた"], language="ja") == ["やまをみた。"]


@needs_espeak
def test_ipa_goes_in_as_written_and_its_neighbours_stay_unstressed():
    lexicon = ["Nguyen = /ŋwˈɪn/", "gif = /gˈɪf/"]
    assert said("a gif for Nguyen, Nguyen's cat.", lexicon, phonemes="en-us") == ["ɐ ɡˈɪf fɔːɹ ŋwˈɪn, ŋwˈɪnz kˈæt."]
    with pytest.raises(InputError, match=r"Nguyen.*IPA.*needs phonemes"):
        said("Nguyen", lexicon)


@pytest.mark.parametrize(
    ("entry", "text", "expected"),
    [
        ("can = kan", "I can, can't and can’t.", "i kan, can't and can't."),
        ("Don = donn", "Don't ask Don's dog; Don'll go.", "don't ask donn's dog; donn'll go."),
        ("t = tee", "It isn't t.", "it isn't tee."),
        ("2 = deux", "2, $2.50, 1.2 and 2%", "deux, two dollars fifty cents, one point two and two percent."),
        ("2 = deux", "-2, 2-3, 2 km", "minus two, two to three, two kilometers."),
        ("it = eye tee", "It's IT's job.", "it's eye tee's job."),
        ("node = nohd", "Node, not node.js", "nohd, not node dot js."),
        ("youtube = you tube", "YouTube, YOUTUBE", "you tube, you tube."),
        ("gif = jiff", "GIFs and gifs, a gif's gift", "jiffs and jiffs, a jiff's gift."),
        ("hi = high", "Hi, his.", "high, his."),
        ("doe = dough", "A doe does.", "a dough does."),
        ("linux = linnucks", "Two Linuxes", "two linnuckses."),
        ("SQL = sequel  # the database", "SQL", "sequel."),
        ("C# = see sharp # a = b", "C#", "see sharp."),
    ],
)
def test_an_entry_changes_its_own_word_in_every_form_and_no_other(entry, text, expected):
    assert said(text, [entry], language="en") == [expected]


def test_a_word_is_found_after_an_elided_one():
    assert said("L'iPhone d'aujourd'hui", ["iphone = aïfone", "hui = non"], language="fr") == [
        "l'aïfone d'aujourd'hui."
    ]


@needs_espeak
@pytest.mark.parametrize(
    ("voice", "written", "own"),
    [
        ("en-us", "ˈrɔːri", "ɹˈɔːɹi"),
        ("en-us", "noʊˈɛl.ə", "noʊˈɛlə"),
        ("en-us", "'ki:v", "kˈiːv"),
        ("en-us", "ˌʧɝˈgəʊ.tər", "tʃˌɜːɡˈoʊtɚ"),
        ("en-us", "bred", "bɹˈɛd"),
        ("en-gb", "noʊˈel", "nəʊˈɛl"),
        ("de", "ˈʁaɪ̯nɐ", "rˈaɪnɜ"),
    ],
)
def test_a_dictionarys_ipa_becomes_the_voices_own(voice, written, own):
    assert (
        said("Xy", [f"Xy = /{written}/"], phonemes=voice)
        == [f"{own}."]
        == said("Xy", [f"Xy = /{own}/"], phonemes=voice)
    )


def test_a_stored_entry_in_another_notation_still_opens():
    assert TextSettings(lexicon=("Kyiv = K IY1 V",)).lexicon == ("Kyiv = K IY1 V",)
    with pytest.raises(InputError, match=r"entry 1.*ARPAbet"):
        said("Kyiv", ["Kyiv = K IY1 V"])


@pytest.mark.parametrize(
    "content",
    [
        'Word,Pronunciation\r\nZoë,zo ee\r\nhen,"chicken"\r\n,\r\n'.encode("utf-8-sig"),
        "My words;;\nWort;Aussprache;Notiz\nZoë;zo ee;a name, Greek\nhen;chicken;\n".encode("cp1252"),
        "sep=;\nMy words;\nZoë;zo ee\nhen;chicken".encode(),
        "Say as,Term\nzo ee,Zoë\nchicken,hen".encode(),
        "Zoë = zo ee  # a name, Greek; old\nhen = chicken".encode(),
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
        ("hen = [[h'En]]", "line 1.*espeak-ng's notation.*/IPA/"),
        ("hen = /h@l'oU/", "espeak-ng's notation"),
        ("Kyiv  k'i:v", "espeak-ng's notation"),
        ("hen = HH EH1 N", "ARPAbet.*hen = /hˈɛn/"),
        (";;; CMU\nHEN  HH EH1 N", "line 2.*ARPAbet"),
        ("hen = [hɛnɪ]", "two slashes"),
        ('<?xml version="1.0"?>\n<lexicon alphabet="ipa"/>', "PLS.*WORD = respelling"),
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
    (folder / "voice.toml").write_text('[text]\nphonemes = ""\nlexicon = "words.txt"')
    assert stretto.prepare(corpus, config=folder / "voice.toml").utterances[0].symbols == "a red chicken."
    run = stretto.train(corpus, tmp_path / "run", config=folder / "voice.toml", size="tiny", steps=1).run
    shutil.rmtree(folder)
    assert json.loads(cli("pronounce", "Hen!", "--run", run, "--json").out) == {
        "sentences": [{"text": "Hen!", "symbols": "chicken!"}]
    }
    chicken = stretto.Voice.load(run).speak("chicken").samples
    assert (stretto.Voice.load(run).speak("hen").samples == chicken).all()
    (tmp_path / "later.txt").write_text("bird = chicken")
    later = stretto.Voice.load(run, settings={"text.lexicon": str(tmp_path / "later.txt")})
    assert (later.speak("bird").samples == chicken).all()
    (tmp_path / "later.txt").write_text("hen = duck")
    for lexicon, expected in [("", "chicken."), (str(tmp_path / "later.txt"), "duck."), ([], "hen.")]:
        assert stretto.pronounce("hen", run=run, settings={"text.lexicon": lexicon}).sentences[0].symbols == expected


@needs_espeak
def test_a_respelt_letter_is_not_the_article():
    assert said("AWS", ["AWS = A W S"], phonemes="en-us")[0].replace("ˌ", "ˈ").startswith("ˈeɪ")
