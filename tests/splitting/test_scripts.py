"""Each form of a text gives the clips that the plain text gives."""

import pytest

import stretto
from stretto.recognition.differences import Passage
from stretto.recognition.words import find_words
from stretto.splitting.script import Script, read_script

SENTENCES = [
    "The ferry left before the morning fog had lifted.",
    "Nobody on board, except the cook, had slept well.",
    "A well-known painter sketched the harbour wall.",
    "By noon we could see the lighthouse again.",
]
ONE, TWO, THREE, FOUR = SENTENCES


def cues(texts, mark=",", name=str):
    return "".join(
        f"{name(at)}\n00:00:{at:02}{mark}000 --> 00:00:{at + 1:02}{mark}000\n{text}\n\n"
        for at, text in enumerate(texts)
    )


def rolling():
    words = " ".join(SENTENCES).lower().replace(",", "").replace(".", "").split()
    lines, texts = [" ", *(" ".join(words[at : at + 3]) for at in range(0, len(words), 3))], []
    for at in range(1, len(lines)):
        texts += [f"{lines[at - 1]}\n{lines[at].replace(' ', '<00:00:01.250><c> ')}</c>", f"{lines[at]}\n "]
    return "WEBVTT\nKind: captions\n\n" + cues(texts, ".", lambda _: "")


FORMS = {
    "plain.txt": " ".join(SENTENCES),
    "rolling.vtt": rolling(),
    "entities.vtt": "WEBVTT\n\n"
    + cues(
        [f"&gt;&gt; {ONE.replace(' the ', '&nbsp;the ')}", f"<v Ann>&lrm;{TWO}\n\nNOTE checked twice", THREE, FOUR],
        ".",
        "scene-{}".format,
    ),
    "sounds.srt": cues(
        [
            f"Mara: {ONE}",
            "- " + TWO.replace("cook,", "cook, [coughs]"),
            "[MUSIC PLAYING]",
            f"♪ <i>{THREE}</i> ♪",
            f"[SPEAKER_01]: (a horn sounds) {FOUR}",
        ]
    ),
    "subtitles.txt": cues([f"OLD MAN: {ONE}", TWO, THREE, FOUR]).replace("\n", "\r\n").encode("utf-16"),
    "styled.ass": "[Script Info]\n\n[Events]\nComment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,The ferry sank\n"
    + "".join(
        f"Dialogue: 0,0:00:0{at}.00,0:00:0{at}.90,Default,Ann,0,0,0,,{{\\i1}}" + text.replace(" the ", "\\Nthe ") + "\n"
        for at, text in enumerate(SENTENCES)
    ),
    "times.sbv": "".join(f"0:00:0{at}.000,0:00:0{at}.900\n{text}\n\n" for at, text in enumerate(SENTENCES)),
    "lyrics.lrc": "".join(f"[00:0{at}.50]{text}\n" for at, text in enumerate(SENTENCES)),
    "labels.txt": "".join(f"{at}.500000\t{at}.900000\t{text}\n" for at, text in enumerate(SENTENCES)),
    "scanned.txt": "The ferry left before the morn-\ning fog had lif¬\nted. Nobody on board, ex-\n\n41\n\n"
    "The Crossing 42\ncept the cook, had slept well. A well-\nknown painter sketched the\n\fCHAPTER NINE\n"
    "harbour wall.\n- 43 -\n" + FOUR,
    "footnotes.txt": "The ferry¹ left before the morning fog had lifted.2 Nobody on board,[a] except the cook,(4)"
    " had slept well.† A well-known painter* sketched the harbour{5} wall.[12] By noon we could see the lighthouse7"
    " again.",
    "page.md": f"# {ONE}\n\n* * *\n\n> Nobody on **board**, except the _cook_, | had slept well.\n\n"
    f"1. A well-known [painter](https://example.org/a) sketched the harbour wall.\n2. {FOUR}",
    "copied.txt": f"{ONE.replace('morning', 'morn- ing')} 2 Nobody on board,\n\nxiv\n\nThe Crossing\n\n"
    f"except the cook,3,4 had slept well.<sup>5</sup>\nmara: {THREE} {FOUR}",
    "play.txt": f"CAPTAIN. {ONE}\nCOOK (aside): {TWO} *sighs* {THREE}\nSpeaker 2: {FOUR}",
}


@pytest.mark.parametrize("name", FORMS)
def test_what_was_not_said_is_no_part_of_a_transcript(booth, tmp_path, name):
    (tmp_path / name).write_bytes(form if isinstance(form := FORMS[name], bytes) else form.encode())
    report = stretto.split(booth.record(tmp_path / "a.wav", *SENTENCES), "out", text=name, one_speaker=True)
    assert [clip.text for clip in report.clips] == SENTENCES == booth.said_in(tmp_path / "out")
    assert (report.doubtful, report.left_out_text, report.left_out_audio) == ([], [], [])


def script(tmp_path, text, heard):
    (tmp_path / "book.txt").write_text(text, encoding="utf-8")
    return Script(read_script(tmp_path / "book.txt"), Passage(heard, find_words(heard, "en")), "en")


@pytest.mark.parametrize(
    "text",
    [
        "The ferry (an old one) left before the fog had lifted.",
        "Warning: the ferry leaves before the fog has lifted.",
        "The ferry had been built in\n1912\nand was never painted.",
        "CHAPTER 9\nThe ferry left before the fog had lifted.",
        "12 people left before the fog had lifted.",
        "She saved the recording as an MP3 before the ferry left.",
        "The cabin had 9 m² and it was 5 * 3 years old.",
        "They sold pre- and post-war prints to the harbour master.",
        "When the ferry landed, 3 men and a dog came ashore.",
        "The ferry left before dawn.\n\nThe Crossing\n\nNobody on board had slept well.",
        "(All of this is in brackets.)",
    ],
)
def test_an_aside_that_was_said_stays(tmp_path, text):
    assert script(tmp_path, text, text.lower().replace("(", "")).passage.written() == " ".join(text.split())


def test_lines_keep_their_numbers(tmp_path):
    found = script(tmp_path, FORMS["scanned.txt"] + "\nNever read.", " ".join(SENTENCES))
    kept = range(len(found.passage.words) - 2)
    assert [(each.line, each.text) for each in found.left_out([], [kept])] == [(14, "Never read.")]
