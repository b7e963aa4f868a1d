import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpora import needs_espeak
from stretto import InputError
from stretto.text.normalise import normalise
from stretto.text.phonemes import phonemise
from stretto.text.sentences import split_sentences
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("“It’s  Mr. Cafe\u0301”", '"it\'s mister café"'),
        ("Born in 1963, aged 21.", "born in nineteen sixty-three, aged twenty-one."),
        ("1,200 or 3.14 or 007", "one thousand two hundred or three point one four or zero zero seven"),
        ("The 22nd, in the 1980s", "the twenty-second, in the nineteen eighties"),
        ("$1.50, £2 million, $0.01", "one dollar fifty cents, two million pounds, one cent"),
        ("R&D rose 5% at 9:05, to -3", "r and d rose five percent at nine oh five, to minus three"),
        ("mp3 and 4x4", "mp three and four x four"),
        ("Привет, 5 раз", "привет, 5 раз"),
    ],
)
def test_normalising(written, spoken):
    assert normalise(written, TextSettings()) == spoken


@pytest.mark.parametrize("settings", [TextSettings(expand_english=False), TextSettings(phonemes="de")])
def test_other_languages_keep_their_digits(settings):
    assert normalise("Um 5 Uhr", settings) == "um 5 uhr"


@given(st.text("0123456789$£.,:-% stndh", max_size=40))
def test_no_digit_survives_in_english(text):
    assert not re.search("[0-9]", normalise(text, TextSettings()))


def test_sentences():
    text = 'Dr. Lee met J. Doe at 3.5 km. "Really?" So did I. Yes!\n\nA title\n\nOne\nline.'
    expected = ["Dr. Lee met J. Doe at 3.5 km.", '"Really?"', "So did I.", "Yes!", "A title", "One line."]
    assert split_sentences(text) == expected


@given(st.lists(st.sampled_from(["word ", "end. ", "so, ", "x" * 90, "\n", "。"]), max_size=120).map("".join))
def test_splitting_loses_nothing_and_bounds_the_length(text):
    pieces = split_sentences(text)
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < len(piece) <= 180 for piece in pieces)


def test_symbol_table():
    table = SymbolTable(TextSettings(symbols="ab"))
    assert (len(table.ids), table.encode("ba?"), table.unknown(["a?", "?"])) == (5, [1, 4, 3, 2], {"?": 2})
    assert SymbolTable(TextSettings(symbols="ab", bos_eos=False)).encode("ba") == [4, 3]


@needs_espeak
def test_phonemes_keep_punctuation_and_stay_with_their_text():
    texts = ["hello, world!", "and so on " * 150, "--help", "_", "[[h@l'oU]]", "zqxjv kvjxq", "it's well-known - yes."]
    together = phonemise(texts, "en-us")
    assert together[0] == "həlˈoʊ, wˈɜːld!"
    assert together == [phonemise([text], "en-us")[0] for text in texts]


@needs_espeak
def test_an_unknown_voice_is_refused():
    with pytest.raises(InputError, match=r"xx-none.*--voices"):
        phonemise(["hello"], "xx-none")


def test_missing_espeak_gets_an_install_hint(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="apt install espeak-ng"):
        phonemise(["hello"], "en-us")
