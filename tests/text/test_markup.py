"""Markdown, SSML and a terminal's codes, whole and as they arrive."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora import needs_espeak
from speaking import said, split_sentences, with_pauses
from stretto.text.normalise import normalise_transcripts
from stretto.text.settings import TextSettings
from stretto.text.streaming import sentences_as_they_come

CASES = [
    ("## Plan\nWe go", "plan. | 0.6 | we go."),
    ("Plan\n====\nWe go", "plan. | 0.9 | we go."),
    ("**Plan**\nWe go", "plan. | 0.6 | we go."),
    ("See [the guide](https://a.org/b_(c) 'T') and ![a cat](c.png)", "see the guide and a cat."),
    ("See [it. Now](https://a.org) or [the\nrest](x)", "see it. | now or the rest."),
    ("1. Boil the water\n2. Add eggs", "one, boil the water. | 0.6 | two, add eggs."),
    ("Steps:\n- [x] boil\n  it\n  * stir\nDone", "steps: | 0.6 | boil it. | 0.6 | stir. | 0.6 | done."),
    ("### 1. Start\n• one\r\n• two", "one, start. | 0.6 | one. | 0.6 | two."),
    ("It was in\n1984. We left", "it was in nineteen eighty-four. | we left."),
    ("Hall: 5 W\n**Big room:** off", "hall: five watts. | 0.6 | big room: off."),
    ('As shown [1], "Is it?" she said.', 'as shown, "is it?" she said.'),
    ("Tom &amp; Jo&#39;s", "tom and jo's."),
    ("\x1b[1;32mOK\x1b[0m then", "o k then."),
    ("**Go. Now** _please_ ~~not~~ `it`", "go. | now please not it."),
    ("2*3*4", "two times three times four."),
    ("> We\n> go", "we go."),
    ("| Room | Heat |\n|---|:-:|\n| Hall | 5 W |", "room, heat. | 0.6 | hall, five watts."),
    ("Run\n```sh\nmake all\n```\nit", "run. | 0.6 | make all. | 0.6 | it."),
    ("One\n* * *\nTwo", "one. | 0.9 | two."),
    ("It rained.[12] We left[^a].² So", "it rained. | we left. | so."),
    ('<?xml version="1.0"?><speak>Wait<break time="1s"/>now</speak>', "wait, | 1.0 | now."),
    ("Go. <break time='250ms' /> Now. <break time=\"99s\"/> So", "go. | 0.25 | now. | 10.0 | so."),
    (
        '<p><sub alias="World Wide">WW</sub></p><say-as interpret-as="digits">12</say-as>',
        "world wide. | 0.9 | one two.",
    ),
    ("Press <Enter><br>twice", "press enter. | 0.6 | twice."),
    ("<think>Hm</think>A List<String>", "hm. | 0.3 | a list string."),
    ("If a<b and c>d", "if a less than b and c greater than d."),
    ("Open Settings > General", "open settings, general."),
    ("So $E = mc^2$ for $5 or $6", "so e equals mc squared for five dollars or six dollars."),
]
PIECES = [*"\n\n *_`[]()<>|#.?。", "1. ", "- ", "Dr. ", "Go", "we ", "It ", ". ", "<break/>", "](x)", "```", '"', "山"]


@pytest.mark.parametrize(("written", "spoken"), CASES)
def test_markup_is_read_as_its_text_however_it_arrives(written, spoken):
    assert with_pauses(written) == spoken
    whole, letters = (list(sentences_as_they_come(chunks, TextSettings())) for chunks in ([written], written))
    assert letters == whole


@settings(max_examples=100)
@given(st.lists(st.sampled_from(PIECES), max_size=30), st.sampled_from([1, 40]))
def test_any_text_reads_the_same_in_pieces(pieces, repeats):
    text = "".join(pieces) * (repeats if len(pieces) < 9 else 1)
    assert list(sentences_as_they_come(text, TextSettings())) == list(sentences_as_they_come([text], TextSettings()))


@pytest.mark.parametrize("first", ["We work. W", "Do we? ", "We work.\n", "## Plan\n", "- eggs\n- milk\n", "好。我"])
def test_a_sentence_waits_for_no_more_than_it_must(first):
    def arriving():
        yield first
        pytest.fail("read too far")

    assert next(part for part in sentences_as_they_come(arriving(), TextSettings()) if isinstance(part, str))


def test_a_date_that_starts_a_line_is_no_list():
    assert said("3. Oktober ist frei.", language="de") == "dritter oktober ist frei."


@needs_espeak
def test_phonemes_in_the_text_are_said_as_they_are():
    expected = "sˈeɪ həlˈoʊ nˈaʊ."
    assert said("Say [[ həlˈoʊ ]] now", phonemes="en-us") == expected
    assert said('Say <phoneme alphabet="ipa" ph="həlˈoʊ">hi</phoneme> now', phonemes="en-us") == expected
    assert said("Say [[ həlˈoʊ ]] now", phonemes="en-us", reading="v1") == expected
    assert said('Say <phoneme ph="həlˈoʊ">hi</phoneme> [[ ə ]] now') == "say hi now."


def test_transcripts_notations_and_imported_voices_have_no_markup():
    texts = ["1. Go", "- a <b> c", "# so"]
    assert normalise_transcripts(texts, TextSettings(), Counter()) == ["one. go", "- a <b> c", "# so"]
    for each in (TextSettings(cleaners=()), TextSettings(reading="coqui", cleaners=("lower",))):
        assert split_sentences("* *a* <b>", each) == ["* *a* <b>"]
    assert said("Where is it? Here", reading="coqui", cleaners=("lower",)) == "where is it? here"
