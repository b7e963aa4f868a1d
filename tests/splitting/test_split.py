"""`stretto split` on a language of tones, one for each word, which a scripted recogniser hears."""

import json
import os
import subprocess
import threading

import numpy as np
import pytest
import soundfile

import stretto
from corpora import TEXTS, contents, needs_espeak, tone
from media import write_media
from stretto import InputError
from stretto.events import Progress
from stretto.recognition.recogniser import Recogniser
from tones import RATE, STORY, listed, spoken

pytestmark = pytest.mark.usefixtures("cache")


def test_clips_keep_the_writers_text_and_what_is_left_out_is_listed(booth, cli, tmp_path):
    said = list(map(spoken, STORY))
    first = booth.record(tmp_path / "b.m4a", "is this thing recording yet", *said[:2], 3.0, said[2])
    second = booth.record(tmp_path / "a.mp4", "please bring the ladder", *said[3:])
    text = f"A PREFACE\n\nWritten long afterwards.\n\n{STORY[0]} {STORY[1]}\nNever read aloud. {' '.join(STORY[2:])}"
    (tmp_path / "book.txt").write_text(text, encoding="utf-16")
    before = contents(tmp_path)
    result = cli("split", first, second, "--text", "book.txt", "--out", "out", "--json")
    report, out = json.loads(result.out), tmp_path / "out"

    assert [text for _, text in listed(out)] == STORY == [clip["text"] for clip in report["clips"]]
    assert [name for name, _ in listed(out)] == [path.stem for path in sorted(out.glob("wavs/*.wav"))]
    assert booth.said_in(out) == said
    assert [(each["line"], each["text"]) for each in report["left_out_text"]] == [
        (1, "A PREFACE Written long afterwards."),
        (6, "Never read aloud."),
    ]
    assert [(each["heard"], each["reason"][:16]) for each in report["left_out_audio"]] == [
        ("is this thing recording yet", "it is not in the"),
        ("please bring the ladder", "it is read again"),
    ]
    assert (report["model_made"], report["language"]) == (False, "en")
    assert all(path.read_bytes() == data for path, data in before.items())
    assert [each.text for each in stretto.prepare(out).utterances] == STORY
    shown = cli("split", first, second, "--text", "book.txt", "--out", "out").out
    assert all(part in shown for part in ("line 6: ", "b.m4a 0:00:00 to 0:00:02", "Wrote 5 clips"))
    assert shown.endswith("Next: stretto train out --out out-run --language en\n")


def test_without_text_the_transcripts_are_marked_as_model_made(split, tmp_path):
    report = split(["The kettle boiled over, twice.", "Nobody saw the dough rise."])
    assert [text for _, text in listed(tmp_path / "out")] == [
        "The kettle boiled over, twice.",
        "Nobody saw the dough rise.",
    ]
    assert report.model_made
    assert [(each.id, each.reason) for each in report.doubtful] == [
        ("001_00002", "the recogniser is unsure of 'dough'")
    ]
    assert "model-made, by openai/whisper-small" in " ".join(stretto.prepare(tmp_path / "out").notes)


def test_a_slip_is_doubtful_and_a_changed_sentence_is_left_out(split):
    said = list(map(spoken, STORY))
    said[1], said[3] = (
        said[1].replace(" nobody", ""),
        "please bring every single rope and ladder before the rain starts",
    )
    report = split(said, " ".join(STORY))
    assert [clip.text for clip in report.clips] == [*STORY[:3], STORY[4]]
    assert [(each.id, each.reason) for each in report.doubtful] == [("001_00002", "'nobody' was not heard")]
    assert [each.text for each in report.left_out_text] == [STORY[3]]


@needs_espeak
def test_one_wrong_word_is_doubtful_until_its_line_is_edited_and_another_spelling_is_not(split, tmp_path):
    pairs = [
        ("If I never needed a boat, I need one now.", "if i ever needed a boat i need one now"),
        ("That evening the ten men shook hands.", "that evening the two men shook hands"),
        ("I hate to see the river in winter.", "i hope to see the river in winter"),
        ("Their grey house belongs to Mr. Lindqvist.", "there gray house belongs to mister lindquist"),
    ]
    report = split([item for _, said in pairs for item in (said, 2.0)], " ".join(text for text, _ in pairs))
    assert [(each.id, each.reason) for each in report.doubtful] == [
        ("001_00001", "'ever' was heard for 'never'"),
        ("001_00002", "'two' was heard for 'ten'"),
        ("001_00003", "'hope' was heard for 'hate'"),
    ]
    metadata = tmp_path / "out/metadata.csv"
    metadata.write_text(metadata.read_text().replace("ten men", "two men"))
    doubted = {each.id for each in stretto.prepare(metadata.parent).doubtful if "other words" in each.reason}
    assert doubted == {"001_00001", "001_00003"}


@pytest.mark.parametrize("text", [" ".join(STORY[1:4]), None], ids=["with its text", "without"])
@pytest.mark.parametrize(("words", "pause"), [(1, -0.3), (3, 0.0)])
def test_a_false_start_that_whisper_writes_only_once_is_cut_out(split, booth, tmp_path, text, words, pause):
    said, hear = list(map(spoken, STORY[1:4])), booth.read

    def without_repeats(samples):
        found = list(hear(samples))
        heard = [word for word, _ in found]
        at = next(
            (at for at in range(len(heard)) if heard[at : at + words] == heard[at + words : at + 2 * words]), None
        )
        return found if at is None else found[: at + words] + found[at + 2 * words :]

    booth.read = without_repeats
    begun = booth.speech(" ".join(said[1].split()[:words]))
    report = split([said[0], begun, 0.5 + pause, *said[1:]], text)
    booth.read = hear
    assert " ".join(booth.said_in(tmp_path / "out")) == " ".join(said) == spoken(" ".join(c.text for c in report.clips))
    assert [sound.end - sound.start for sound in report.left_out_audio] == pytest.approx([0.35 * words], abs=0.06)


def test_speech_is_dropped_only_if_whisper_both_doubts_it_and_is_unsure_of_the_words(split, booth):
    booth.no_speech = 0.8
    assert len(split([spoken(STORY[0])]).clips) == 1
    booth.chance = 0.3
    with pytest.raises(InputError, match="no speech was heard"):
        split([spoken(STORY[1])])


def test_lengths_stay_within_bounds_and_no_word_is_cut(split, booth, tmp_path):
    words = [f"{a}{b}ing" for a in ("st", "pl", "cr", "fl", "gr", "bl", "tr") for b in "aeiouy"] * 4
    phrases = [
        " ".join(words[start:end])
        for start, end in zip([0, 1, 2, 30, 55, 58, 110], [1, 2, 30, 55, 58, 110, 120], strict=True)
    ]
    report = split(phrases, " ".join(words[:120]))
    assert all(1 <= soundfile.info(path).duration <= 15 for path in tmp_path.glob("out/wavs/*"))
    assert booth.said_in(tmp_path / "out") == [clip.text for clip in report.clips]
    assert " ".join(clip.text for clip in report.clips).split() == words[:58] + words[110:120]
    assert [each.reason for each in report.left_out_audio] == ["it has no pause for over 15 s"]


def test_speech_that_whisper_passed_over_is_heard_again_and_a_jingle_is_left_out(split, booth):
    booth.deaf_to = spoken(STORY[0]).split()
    report = split([spoken(STORY[0]), spoken(STORY[1]), tone(2, 200, RATE), 0.5, spoken(STORY[2])], " ".join(STORY[:3]))
    assert [clip.text for clip in report.clips] == STORY[:3]
    assert [(round(each.end - each.start), each.heard) for each in report.left_out_audio] == [(2, "")]


@pytest.mark.parametrize(
    ("script", "text", "cause"),
    [
        ([5.0], None, r"talk\.wav: is silent"),
        ([tone(40, 200, RATE)], "Some words.", r"talk\.wav: no speech was heard, only music or noise"),
        (list(map(spoken, STORY[:3])), " ".join(STORY[3:]), r"book\.txt: does not match .*talk\.wav\. At 0:00:0"),
        (["on and " * 30], None, "has no pauses"),
        (["hello"], " \n12\n", r"book\.txt: holds no words"),
        (["hello"], "{\\rtf1 Hello}", r"book\.txt: is a formatted document"),
        (["hello"], b"PK\x03\x04\x14\0mimetype", r"book\.txt: is a formatted document"),
        (["hello"], b"%PDF-1.7\n\xe2\xe3\0", r"book\.txt: is a formatted document"),
    ],
    ids=["silence", "music", "the wrong text", "no pauses", "no words", "RTF", "EPUB or Word", "PDF"],
)
def test_refusals_say_why_and_write_nothing(split, tmp_path, script, text, cause):
    with pytest.raises(InputError, match=cause):
        split(script, text)
    assert not (tmp_path / "out").exists()


def test_what_is_no_recording_is_refused_before_any_listening(booth, cli, tmp_path):
    good = booth.record(tmp_path / "a.wav", spoken(STORY[0]))
    (tmp_path / "book.txt").write_text("Words.")
    (tmp_path / "empty").mkdir()
    for bad, cause in [
        ("book.txt", "not readable"),
        ("gone.mp3", "No such file"),
        ("empty", "holds no audio"),
        ("a.wav", "twice"),
    ]:
        result = cli("split", good, bad, "--out", "out")
        assert (result.status, cause in result.err, booth.calls) == (2, True, 0)
    assert "is not a folder" in cli("split", good, "--out", "book.txt").err


def test_a_stopped_split_goes_on_where_it_was(split, booth):
    script = [item for sentence in STORY for item in (spoken(sentence), 5.0)]
    booth.fails_at = 4
    with pytest.raises(KeyboardInterrupt):
        split(script)
    assert [clip.text for clip in split(script, " ".join(STORY)).clips] == STORY
    assert booth.calls == len(STORY) + 1


@pytest.mark.parametrize("task", ["finding pauses", "listening to", "writing clip"])
def test_a_split_in_a_thread_is_followed_by_its_events_and_stopped_by_its_token(split, booth, tmp_path, task):
    stop, seen, reports, said = threading.Event(), [], [], [spoken(STORY[0]), 5.0, spoken(STORY[1])]

    def follow(event):
        seen.append(event)
        if isinstance(event, Progress) and event.text.startswith(task):
            stop.set()

    thread = threading.Thread(target=lambda: reports.append(split(said, on_event=follow, stop=stop, progress=False)))
    thread.start()
    thread.join()
    assert (reports[0].stopped, seen[-1].text.startswith(task), contents(tmp_path / "out")) == (True, True, {})
    assert not split(said, on_event=seen.append).stopped
    assert (seen[-1].fraction, booth.calls) == (1, 2)


def test_prepare_listens_on_request_and_only_once(corpus, monkeypatch, cli):
    heard = [text.upper().strip(".") for text in TEXTS]
    heard[1], heard[3], heard[6] = "10 OLD MEN RAN THEN SAT", "THE CAFE IS NEVER OPEN", heard[2]

    class Scripted:
        def __init__(self, name, language):
            assert (name, language) == ("facebook/wav2vec2-base-960h", "en")

        def transcribe(self, samples, rate):
            return heard.pop(0)

    monkeypatch.setattr("stretto.recognition.listening.Recogniser", Scripted)
    assert stretto.prepare(corpus).doubtful == []
    for _ in range(2):
        doubtful = json.loads(cli("prepare", corpus, "--listen", "--json").out)["doubtful"]
        assert [(each["id"], each["reason"][:20]) for each in doubtful] == [
            ("c6", "its words do not mat"),
            ("c3", "its words may not ma"),
        ]


@needs_espeak
def test_whisper_finds_the_language_and_each_words_place(tmp_path):
    sentences = ["Das ist ein schönes Haus.", "Morgen fahren wir mit dem Zug nach Berlin.", "Ich habe keine Zeit."]
    pieces = []
    for sentence in sentences:
        subprocess.run(["espeak-ng", "-v", "de", "-s", "140", "-w", tmp_path / "a.wav", sentence], check=True)
        pieces.append(np.pad(soundfile.read(tmp_path / "a.wav")[0], (0, 11025)))
    (tmp_path / "book.txt").write_text("Erstes Kapitel\n\n" + " ".join(sentences), encoding="utf-8")
    recording = write_media(tmp_path / "a.m4a", np.concatenate(pieces), 22050)
    try:
        report = stretto.split(
            recording, tmp_path / "out", text=tmp_path / "book.txt", recogniser="openai/whisper-tiny"
        )
    except InputError as error:
        if os.environ.get("CI") or "cannot be loaded" not in str(error):
            raise
        pytest.skip("needs huggingface.co")
    assert (report.language, [clip.text for clip in report.clips]) == ("de", sentences)
    whisper = Recogniser("openai/whisper-tiny", "de")
    long = np.concatenate([pieces[0], np.zeros(13 * 22050), pieces[2], np.zeros(14 * 22050)])
    assert {"das", "keine"} <= set(spoken(whisper.transcribe(long.astype("f4"), 22050)).split())
    starts = np.cumsum([0, *map(len, pieces[:-1])]) / 22050
    assert [clip.start for clip in report.clips] == pytest.approx(starts, abs=0.15)
