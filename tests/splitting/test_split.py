"""`stretto split` on a language of tones, one for each word, which a scripted recogniser hears."""

import json
import os
import re
import shutil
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
from stretto.recognition.whisper import Hearing, Piece

pytestmark = pytest.mark.usefixtures("cache")

RATE, WORD_SECONDS = 16000, 0.3
STORY = [
    "“Come inside,” said Mrs. O'Neill—twice.",
    "The kettle boiled over, and nobody noticed.",
    "Her brother paints small boats for 12 pounds.",
    "Please bring the ladder before the rain starts!",
    "We walked home along the river, under the willows.",
]


class Studio:
    """Records words as tones, and stands in for Whisper."""

    def __init__(self):
        self.words, self.calls, self.fails_at, self.deaf_to = [], 0, None, None

    def record(self, path, *script):
        """Of phrases, pauses in seconds, and other sounds. Half a second follows each phrase."""
        pieces = [np.zeros(RATE // 2)]
        for item in script:
            if isinstance(item, str):
                for word in item.split():
                    self.words += [] if word in self.words else [word]
                    time = np.arange(round(WORD_SECONDS * RATE)) / RATE
                    pieces += [0.3 * np.sin(2 * np.pi * (400 + 20 * self.words.index(word)) * time), np.zeros(800)]
                item = 0.5
            pieces.append(np.zeros(round(item * RATE)) if np.isscalar(item) else item)
        samples = np.concatenate(pieces)
        soundfile.write(path, samples, RATE) if path.suffix == ".wav" else write_media(path, samples, RATE)
        return path

    def read(self, samples):
        loud = np.abs(samples[: len(samples) // 160 * 160]).reshape(-1, 160).max(1) > 0.1
        for start, end in np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2) * 160:
            index = round((np.abs(np.fft.rfft(samples[start:end], RATE)).argmax() - 400) / 20)
            if 0 <= index < len(self.words):
                whole = abs((end - start) / RATE - WORD_SECONDS) < 0.04
                yield self.words[index] if whole else "<cut>", (start + end) / 2 / RATE

    def said_in(self, out):
        return [" ".join(w for w, _ in self.read(soundfile.read(path)[0])) for path in sorted(out.glob("wavs/*"))]

    def languages(self, samples):
        return {"en": 0.9, "de": 0.1}

    def hear(self, sounds, language):
        return map(self.hear_one, sounds)

    def hear_one(self, samples):
        assert len(samples) <= 30 * RATE
        self.calls += 1
        if self.calls == self.fails_at:
            raise KeyboardInterrupt
        found = list(self.read(samples))
        if self.deaf_to and len(found) > len(self.deaf_to):
            found = [each for each in found if each[0] not in self.deaf_to]
        return Hearing([Piece(f" {w}", float(at), 0.1 if "ugh" in w else 0.9) for w, at in found], 0.0, True)


@pytest.fixture
def studio(monkeypatch, tmp_path):
    studio = Studio()
    monkeypatch.setattr("stretto.splitting.hearing.Whisper", lambda name: studio)
    monkeypatch.chdir(tmp_path)
    return studio


def spoken(text):
    return " ".join(re.findall(r"[\w']+", text.lower().replace("12", "twelve")))


def listed(out):
    return [line.split("|") for line in (out / "metadata.csv").read_text(encoding="utf-8").splitlines()]


@pytest.fixture
def split(studio, tmp_path):
    def call(script, text=None, **options):
        if text is not None:
            (tmp_path / "book.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        recording = studio.record(tmp_path / "talk.wav", *script)
        return stretto.split(recording, tmp_path / "out", text=None if text is None else "book.txt", **options)

    return call


def test_clips_keep_the_writers_text_and_what_is_left_out_is_listed(studio, cli, tmp_path):
    said = list(map(spoken, STORY))
    first = studio.record(tmp_path / "b.m4a", "is this thing recording yet", *said[:2], 3.0, said[2])
    second = studio.record(tmp_path / "a.mp4", "please bring the ladder", *said[3:])
    text = f"A PREFACE\n\nWritten long afterwards.\n\n{STORY[0]} {STORY[1]}\nNever read aloud. {' '.join(STORY[2:])}"
    (tmp_path / "book.txt").write_text(text, encoding="utf-16")
    before = contents(tmp_path)
    result = cli("split", first, second, "--text", "book.txt", "--out", "out", "--json")
    report, out = json.loads(result.out), tmp_path / "out"

    assert [text for _, text in listed(out)] == STORY == [clip["text"] for clip in report["clips"]]
    assert [name for name, _ in listed(out)] == [path.stem for path in sorted(out.glob("wavs/*.wav"))]
    assert studio.said_in(out) == said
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
    assert shown.endswith("Next: stretto train out --language en\n")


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


def test_lengths_stay_within_bounds_and_no_word_is_cut(split, studio, tmp_path):
    words = [f"{a}{b}ing" for a in ("st", "pl", "cr", "fl", "gr", "bl", "tr") for b in "aeiouy"] * 4
    phrases = [
        " ".join(words[start:end])
        for start, end in zip([0, 1, 2, 30, 55, 58, 110], [1, 2, 30, 55, 58, 110, 120], strict=True)
    ]
    report = split(phrases, " ".join(words[:120]))
    assert all(1 <= soundfile.info(path).duration <= 15 for path in tmp_path.glob("out/wavs/*"))
    assert studio.said_in(tmp_path / "out") == [clip.text for clip in report.clips]
    assert " ".join(clip.text for clip in report.clips).split() == words[:58] + words[110:120]
    assert [each.reason for each in report.left_out_audio] == ["it has no pause for over 15 s"]


def test_speech_that_whisper_passed_over_is_heard_again_and_a_jingle_is_left_out(split, studio):
    studio.deaf_to = spoken(STORY[0]).split()
    report = split([spoken(STORY[0]), spoken(STORY[1]), tone(2, 200, RATE), 0.5, spoken(STORY[2])], " ".join(STORY[:3]))
    assert [clip.text for clip in report.clips] == STORY[:3]
    assert [(round(each.end - each.start), each.heard) for each in report.left_out_audio] == [(2, "")]


@pytest.mark.parametrize(
    "text",
    [
        "1\n00:00:01,000 --> 00:00:02,000\n<i>The kettle boiled</i>\nover, twice.\n",
        "WEBVTT\n\n00:01.000 --> 00:02.000 align:left\n<v Ann>The kettle boiled over, twice.\n",
        "# The ket-\r\ntle boiled[3] | over, twice.\r\n\r\n* * *\r\n\r\nKettle".encode("utf-8-sig"),
    ],
    ids=["SubRip", "WebVTT", "a page"],
)
def test_what_nobody_reads_is_no_part_of_a_transcript(split, text):
    report = split(["the kettle boiled over twice"], text)
    assert [clip.text for clip in report.clips] == ["The kettle boiled over, twice."]


@pytest.mark.parametrize(
    ("script", "text", "cause"),
    [
        ([5.0], None, r"talk\.wav: is silent"),
        ([tone(40, 200, RATE)], "Some words.", r"talk\.wav: no speech was heard, only music or noise"),
        (list(map(spoken, STORY[:3])), " ".join(STORY[3:]), r"book\.txt: does not match .*talk\.wav\. At 0:00:0"),
        (["on and " * 30], None, "has no pauses"),
        (["hello"], " \n12\n", r"book\.txt: holds no words"),
        (["hello"], "{\\rtf1 Hello}", r"book\.txt: is a formatted document"),
    ],
    ids=["silence", "music", "the wrong text", "no pauses", "no words", "RTF"],
)
def test_refusals_say_why_and_write_nothing(split, tmp_path, script, text, cause):
    with pytest.raises(InputError, match=cause):
        split(script, text)
    assert not (tmp_path / "out").exists()


def test_what_is_no_recording_is_refused_before_any_listening(studio, cli, tmp_path):
    good = studio.record(tmp_path / "a.wav", spoken(STORY[0]))
    (tmp_path / "book.txt").write_text("Words.")
    for bad, cause in [
        ("book.txt", "not readable"),
        ("gone.mp3", "No such file"),
        (".", "a folder"),
        ("a.wav", "twice"),
    ]:
        result = cli("split", good, bad, "--out", "out")
        assert (result.status, cause in result.err, studio.calls) == (2, True, 0)
    assert "is not a folder" in cli("split", good, "--out", "book.txt").err


def test_a_stopped_split_goes_on_where_it_was(split, studio):
    script = [item for sentence in STORY for item in (spoken(sentence), 5.0)]
    studio.fails_at = 4
    with pytest.raises(KeyboardInterrupt):
        split(script)
    assert [clip.text for clip in split(script, " ".join(STORY)).clips] == STORY
    assert studio.calls == len(STORY) + 1


@pytest.mark.parametrize("task", ["finding pauses", "listening to", "writing clip"])
def test_a_split_in_a_thread_is_followed_by_its_events_and_stopped_by_its_token(split, studio, tmp_path, task):
    stop, seen, reports, said = threading.Event(), [], [], list(map(spoken, STORY))

    def follow(event):
        seen.append(event)
        if isinstance(event, Progress) and event.text.startswith(task):
            stop.set()

    thread = threading.Thread(target=lambda: reports.append(split(said, on_event=follow, stop=stop, progress=False)))
    thread.start()
    thread.join()
    assert (reports[0].stopped, seen[-1].text.startswith(task), contents(tmp_path / "out")) == (True, True, {})
    assert not split(said, on_event=seen.append).stopped
    assert (seen[-1].fraction, studio.calls) == (1, 1)


def test_only_its_own_unchanged_files_are_replaced(split, studio, tmp_path, monkeypatch):
    out, said = tmp_path / "out", list(map(spoken, STORY))
    for name in ("metadata.csv", "split.json", "wavs/001_00001.wav"):
        (out / "wavs").mkdir(parents=True, exist_ok=True)
        (out / name).write_text("mine")
        with pytest.raises(InputError, match=f"{name}: would be overwritten"):
            split(said)
        assert (contents(out), studio.calls) == ({out / name: b"mine"}, 0)
        shutil.rmtree(out)

    split(said)
    (out / "wavs/mine.wav").write_text("mine")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        moves = iter([shutil.move])
        patch.setattr(shutil, "move", lambda *paths: next(moves, lambda *_: open_full_disk())(*paths))
        split([said[1], 3.0, said[2]])
    assert not (out / "metadata.csv").exists()
    split([said[0], 3.0, said[1]])
    assert sorted(path.name for path in out.glob("wavs/*")) == ["001_00001.wav", "001_00002.wav", "mine.wav"]

    with pytest.raises(InputError, match=r"holds the clips of .*talk\.wav, which would be removed"):
        stretto.split(studio.record(tmp_path / "other.wav", *said), out)
    (out / "metadata.csv").write_text("001_00001|Corrected.\n")
    before = contents(out)
    with pytest.raises(InputError, match=r"metadata\.csv: would be overwritten"):
        split(said)
    assert contents(out) == before


def open_full_disk():
    raise OSError(28, "No space left on device")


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
    starts = np.cumsum([0, *map(len, pieces[:-1])]) / 22050
    assert [clip.start for clip in report.clips] == pytest.approx(starts, abs=0.15)
