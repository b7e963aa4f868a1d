"""What only speech gets: its cuts, its last marks, and the mending of what a voice cannot say."""

import pytest

from corpora import needs_espeak
from speaking import rows, said
from stretto import InputError
from stretto.text.reading import read_as_it_comes, read_sentences
from stretto.text.settings import TextSettings
from stretto.text.symbols import fitted, nearest_sounds

START = (
    "The committee that had been meeting in the old stone building beside the river for most of the long winter"
    " finally agreed after many weeks of argument to set aside the whole of the sum"
)
ENDINGS = """
en | Kitchen | kitchen.
en | He said "go" | he said "go".
en | Steps: | steps:
zh | 厨房 | 厨房。
en | Where is it? | where is it.
en | John, what's the time, please? | john, what's the time, please.
en | Is it here? | is it here?
en | Do you know where it is? | do you know where it is?
en | When you go, will you call? | when you go, will you call?
en | What? | what?
de | Und wo ist es? | und wo ist es.
de | Weißt du, wo es ist? | weißt du, wo es ist?
es | Ana, ¿dónde está? | ana, ¿dónde está.
fr | Qu'est-ce que c'est ? | qu'est-ce que c'est.
fr | Est-ce que tu viens ? | est-ce que tu viens ?
ru | Где он? | где он.
"""


@pytest.mark.parametrize("length", range(150, 185, 5))
def test_a_long_sentence_is_cut_between_phrases_after_its_numbers_are_words(length):
    text = f"{START[:length].rpartition(' ')[0]} $4 billion for the repair of the cold cellar."
    found = read_sentences(text, TextSettings())
    assert len(found) == 2
    assert any("four billion dollars" in each.symbols for each in found)
    assert all(35 <= len(each.symbols) <= 181 for each in found)
    assert found[0].symbols.endswith(",")
    assert found[1].symbols.split()[0] in ("after", "for", "to")
    assert " ".join(each.text for each in found) == text


def test_a_comma_is_the_best_place_and_a_text_with_no_end_is_still_cut():
    first, _ = read_sentences(START.replace("river", "river,") + " of it.", TextSettings())
    assert first.text.endswith("river,")
    for text in ("go on " * 700, "山" * 3000, "x" * 3000):
        found = read_sentences(text, TextSettings())
        assert max(len(each.symbols) for each in found) <= 181
        assert sum(map(str.isalpha, "".join(each.symbols for each in found))) == sum(map(str.isalpha, text))


@pytest.mark.parametrize(("language", "written", "spoken"), rows(ENDINGS))
def test_a_sentence_ends_with_the_mark_of_its_tune(language, written, spoken):
    assert said(written, language=language) == spoken


def test_a_voice_that_knows_no_marks_gets_none():
    assert said("a cab", symbols="abc ") == "a cab"


@needs_espeak
@pytest.mark.parametrize(
    ("text", "sounds"),
    [
        ("Close the door.", "klˈoʊz"),
        ("Record a message.", "ɹᵻkˈoːɹd"),
        ("Close living room blinds.", "klˈoʊz"),
        ("Close Spotify.", "klˈoʊz"),
        ("Record voice memo.", "ɹᵻkˈoːɹd"),
        ("Lock up and close it.", "klˈoʊz"),
        ("OK, I'll close both.", "klˈoʊz"),
        ("Please use caution.", "jˈuːz"),
        ("Excuse me.", "ɛkskjˈuːz"),
        ("Present your ticket.", "pɹɪzˈɛnt"),
        ("Live the dream.", "lˈɪv"),
        ("Close to kitchen windows it is cold.", "klˈoʊs"),
        ("Close friends came.", "klˈoʊs"),
        ("It was so close that we ran.", "klˈoʊs"),
        ("Record sales were made.", "ɹˈɛkɚd"),
        ("Live music.", "lˈaɪv"),
        ("Shh, be still.", "ʃː,"),
        ("Psst! Mmm.", "psːt! ˈəmː."),
        ("W-what?", "wˈʌwˈʌt?"),
    ],
)
def test_verbs_and_noises(text, sounds):
    assert sounds in said(text, phonemes="en-us")


@needs_espeak
@pytest.mark.parametrize("reading", ["v1", "v2"])
def test_a_foreign_name_costs_its_sentence_nothing_else(reading, caplog):
    text, settings = "The door is open. Thanks, Владимир. Bye.", TextSettings(phonemes="en-us", reading=reading)
    expected = said("The door is open. Thanks. Bye.", phonemes="en-us")
    assert " ".join(each.symbols for each in read_as_it_comes(text, settings, quoting=False)) == expected
    assert "Cyrillic letters" in caplog.text
    assert not any(letter in caplog.text for letter in ("Thanks", "д"))
    assert said(text, phonemes="en-us", reading=reading) == expected


@needs_espeak
def test_names_in_latin_letters_are_said_by_any_voice():
    assert said("Việt Nam", phonemes="en-us") == said("Viet Nam", phonemes="en-us")
    assert len(read_sentences("Открой YouTube. OK.", TextSettings(phonemes="ru"))) == 2


@needs_espeak
def test_only_a_text_that_is_nearly_all_foreign_is_refused(caplog):
    assert said("It is open now. Да.", phonemes="en-us") == said("It is open now.", phonemes="en-us")
    assert "Left out a sentence" in caplog.text
    with pytest.raises(InputError, match="Cyrillic"):
        said("OK. Чайник уже давно закипел и остыл.", phonemes="en-us")


@needs_espeak
def test_a_sound_that_the_voice_lacks_becomes_the_nearest():
    assert said("Bach.", phonemes="en-us", symbols="bkɑˈː .") == "bˈɑːk."
    assert [nearest_sounds(sound, "ɪʃɹk") for sound in "ʏçɽχ"] == ["ɪ", "ʃ", "ɹ", "k"]


def test_a_letter_that_the_voice_lacks_becomes_the_nearest():
    assert said("Café, søx", symbols="acefkos ,") == "cafe, soks,"
    assert fitted("zé", TextSettings(symbols="se")) == "se"
