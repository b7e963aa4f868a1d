"""What holds for any text, and how a text meets a voice's alphabet."""

import logging
import re
import unicodedata
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora import needs_espeak
from speaking import said, split_sentences
from stretto import InputError
from stretto.text import english, espeak
from stretto.text.normalise import normalise
from stretto.text.phonemes import phonemise
from stretto.text.reading import read_sentences
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable

PIECES = [
    *"0123456789",
    *" $£€.,:-/%'\"()°½?!",
    "st",
    "th",
    "s",
    "M",
    " p.m.",
    "Dr. ",
    "No. ",
    " Uhr",
    "Mai",
    "XIV",
    "ſt.",
]
PIECES += [
    "z. B.",
    "St. ",
    ".com",
    "@",
    "Henry ",
    " km",
    "Mio.",
    "word ",
    "\n",
    "。",
    "İ",
    "٣",
    "[[",
    " ]]",
    "ə",
    "h",
    "/",
    "\U000f0001",
    "\0",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text(st.characters(), max_size=40)
WORDS = re.split(" ", "the Main St Dr I V II Henry Part etc inc. Co. et al. vs Ms TV PhD a, A .")
ON_CHARACTERS = [TextSettings(language=language) for language in ("en", "de", "fr", "hi", "zh", "ru", "hu")]
OLDER = [TextSettings(reading="v1"), TextSettings(reading="coqui", cleaners=("ascii", "times", "numbers", "titles_it"))]


@settings(max_examples=200)
@given(TEXTS)
def test_no_digit_survives(text):
    for each in ON_CHARACTERS:
        assert not re.search(r"\d", normalise(text, each))


@settings(max_examples=200)
@given(st.lists(st.sampled_from(WORDS), max_size=4))
def test_the_short_cut_for_plain_english_changes_nothing(words):
    sentence = " ".join(words)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(english, "_NOT_PLAIN", re.compile(""))
        in_full = english.expand_english(sentence)
    assert english.expand_english(sentence) == in_full


@given(TEXTS)
def test_any_text_is_read_or_refused(text):
    for each in [*ON_CHARACTERS, *OLDER, TextSettings(symbols="abc ", lexicon=("word = term",))]:
        try:
            sentences = read_sentences(text, each)
        except InputError:
            continue
        assert all(any(map(str.isalnum, sentence.symbols)) for sentence in sentences)
        assert not each.symbols or all(set(sentence.symbols) <= set(each.symbols) for sentence in sentences)


@given(st.text(st.characters(max_codepoint=0x2FFF, exclude_categories=["Nd"]), max_size=40))
def test_each_character_is_kept_respelt_or_counted(text):
    dropped = Counter()
    kept = normalise(text, TextSettings(language="sw", cleaners=("lower",)), dropped)
    visible = Counter(unicodedata.normalize("NFC", text)) - dropped
    assert sum(len(c.lower()) * n for c, n in visible.items() if not c.isspace()) == len(kept.replace(" ", ""))


@needs_espeak
@settings(max_examples=4)
@given(st.lists(TEXTS, min_size=25, max_size=25))
def test_no_text_breaks_the_phonemiser_or_spills_into_the_next(texts):
    for each in [
        TextSettings(phonemes="en-us"),
        TextSettings(phonemes="de"),
        TextSettings(phonemes="fr", reading="coqui"),
    ]:
        normalised = [normalise(text.encode(errors="replace").decode(), each) for text in [*texts, "no"]]
        assert phonemise(normalised, each)[-1] == phonemise(["no"], each)[0]


@needs_espeak
def test_phonemes_stay_with_their_text():
    american = TextSettings(phonemes="en-us")
    texts = ["hello, world!", "and so on " * 150, "--help", "_", "[[h@l'oU]]", "zqxjv kvjxq", "it's well-known - yes."]
    together = phonemise(texts, american)
    assert together[0].symbols == "həlˈoʊ, wˈɜːld!"
    assert together == [phonemise([text], american)[0] for text in texts]


@needs_espeak
def test_a_phoneme_without_ipa_is_counted_in_any_language(monkeypatch, caplog):
    monkeypatch.setattr("stretto.text.phonemes._LANGUAGE_REPAIRS", {})
    if "?" not in phonemise(["Turm"], TextSettings(phonemes="de", reading="v1"))[0].symbols:
        pytest.skip("needs an espeak-ng before 1.52")
    assert "?" not in said("Da ist ein alter Turm.", phonemes="de")
    assert "no IPA for (1 sentence" in caplog.text


def test_espeak_is_found_where_its_windows_installer_puts_it(monkeypatch, tmp_path):
    (tmp_path / "eSpeak NG").mkdir()
    for name in ("espeak-ng", "espeak-ng.exe"):
        (tmp_path / "eSpeak NG" / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PROGRAMFILES", str(tmp_path))
    assert espeak._program().startswith(str(tmp_path / "eSpeak NG"))


def test_missing_espeak_gets_an_install_hint(monkeypatch, tmp_path):
    for name in ("PATH", *espeak._WINDOWS_FOLDERS):
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.raises(InputError, match="apt install espeak-ng"):
        said("hello", phonemes="en-us")


@given(st.lists(st.sampled_from(["word ", "End. ", "so, ", "x" * 90, "\n", "。", '"', "é"]), max_size=120).map("".join))
def test_splitting_loses_nothing_and_bounds_the_length(text):
    pieces = read_sentences(f"a {text} a", TextSettings(cleaners=()))
    assert [c for piece in pieces for c in piece.text if c.isalpha()] == [c for c in f"a{text}a" if c.isalpha()]
    assert all(0 < len(piece.symbols) <= 180 for piece in pieces)


def test_a_long_text_splits_as_its_parts_do():
    part = ["Dr. Lee met J. Doe at 5 p.m. today.", "Did he?"]
    assert split_sentences(" ".join(part * 200), TextSettings()) == part * 200
    assert split_sentences("A title\n\nOne\nline.", TextSettings()) == ["A title", "One line."]


@pytest.mark.parametrize(
    ("alphabet", "text", "expected"),
    [
        ("ab .,", "a? b!", "a. b."),
        ("ab .,", "a; b: a، b", "a, b, a, b."),
        ("ab ।?", "a. b؟", "a। b?"),
        ("ac\u0327", "ça", "c\u0327a"),
        ("ㄱㅏㅂㅣ", "기바", "ㄱㅣㅂㅏ"),
    ],
)
def test_a_symbol_that_the_voice_never_saw_becomes_its_nearest(alphabet, text, expected, caplog):
    assert said(text, symbols=alphabet) == expected
    assert not any(record.levelno >= logging.WARNING for record in caplog.records)


def test_syllables_that_the_data_can_spell_are_spoken():
    alphabet = "".join(set(normalise("비가 집에", TextSettings())))
    assert unicodedata.normalize("NFC", said("바지 깁", symbols=alphabet)) == "바지 깁"


def test_what_a_voice_cannot_say_is_counted(caplog):
    assert said("A zab. Zz!", symbols="ab .") == "a ab."
    assert all(shown in caplog.text for shown in ("'z' x3", "1 sentence with nothing to say"))


def test_symbol_table():
    table = SymbolTable(TextSettings(symbols="ab"))
    assert (len(table.ids), table.encode("ba?"), table.unknown(["a?", "?"])) == (5, [1, 4, 3, 2], {"?": 2})
    assert SymbolTable(TextSettings(symbols="ab", bos_eos=False)).encode("ba") == [4, 3]


def test_a_voice_of_no_named_language_says_the_numbers_beside_a_long_foreign_name():
    assert said("It is 4, Владимир", symbols=" .abcdefghijklmnopqrstuvwxyz") == "it is four."


def test_an_ordinal_far_from_the_sentences_capital_does_not_end_it():
    text = "Ez a mondat csak megy és megy tovább, amíg el nem érünk a régi ház elé, ahol most a 3. emeleten lakom."
    assert said(text, language="hu").endswith("a harmadik emeleten lakom.")
