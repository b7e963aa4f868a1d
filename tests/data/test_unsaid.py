from pathlib import Path

import pytest

from stretto.data.clips import Clip, Corpus
from stretto.data.unsaid import keep_what_was_said


def said(*texts):
    corpus = Corpus(Path(), [Clip(str(number), text, Path()) for number, text in enumerate(texts)])
    keep_what_was_said(corpus, screen=True)
    assert len(corpus.clips) + len(corpus.skipped) == len(texts)
    return [clip.text for clip in corpus.clips]


@pytest.mark.parametrize(
    "text",
    [
        "[laughs] Well, it is late.",
        "Well, (sighs) it is late.",
        "Well, it is late [clears throat].",
        "Well, [Laughter], it is late.",
        "Well, it is late. *coughs*",
        "<noise> Well, it is {deep breath} late.",
        "(lacht) Well, it is late.[12]",
        "[00:01:02] Well, it is late.",
        "NARRATOR: Well, it is late.",
        "Speaker 2: (softly whispering) Well, it is late.",
        ">> SPEAKER_01: Well, it is late.",
    ],
)
def test_labels_and_marks_for_sounds_are_taken_out(text):
    assert said(text) == ["Well, it is late."]


def test_a_name_is_a_label_where_it_recurs():
    assert said("Mara: One.", "Mara: Two.", "Mara: Three.", "Warning: hot.") == [
        "One.",
        "Two.",
        "Three.",
        "Warning: hot.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "It was [inaudible] late.",
        "It was <unk> late.",
        "It was [the king] who left.",
        "(door slams) Who is it?",
        "Who is it? (Door slams)",
        "Who (nervously) is it?",
        "BOB: Who is it?",
        "[Music]",
        "Who is i\ufffd?",
        "I don?t know.",
        "¯ó³ta ³ódŸ.",
        "Привет всем".encode("cp1251").decode("cp1252"),
        "I don’t know.".encode().decode("mac-roman"),
        *(
            text.encode().decode("cp1252", "ignore")
            for text in ("don’t", "café", "Größe", "łódź", "Привет", "你好", "£5")
        ),
    ],
)
def test_a_transcript_that_is_garbled_or_may_hold_unsaid_words_is_skipped(text):
    assert said(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "The first type (afterwards used in Rome) was good.",
        "It came from Mainz (Germany) in 1462.",
        "He loved it (the music) too.",
        "(That was long ago.)",
        "She said: it is *very* late.",
        "IT IS LATE: GO HOME.",
        "Say [[ həlˈoʊ ]] now.",
        "If a < b and b > c, stop.",
        "„Das macht Spaß“, sagte sie… «Un café\xa0»",
        "“A IRMÃ” não está. ¿Qué?",
        "Þýðing á jäätelö. Żółta łódź. 5 m³ of it.",
    ],
)
def test_other_text_stays(text):
    assert said(text) == [text]
