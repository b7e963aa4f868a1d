import csv
import re

import numpy as np
import pytest
import soundfile
from hypothesis import assume, given
from hypothesis import strategies as st

from corpora import TEXTS, tone, write_corpus, write_speakers
from stretto.data.readers.corpus import read_corpus
from stretto.data.settings import DataSettings
from stretto.errors import InputError
from stretto.workbench import clips as clips_module
from stretto.workbench.clips import Clips, Entry, transcript
from stretto.workbench.folder import ConflictError, VoiceFolder
from studios import wav

FIRST, SECOND = "wavs/c0.wav", "wavs/c1.wav"


def opened(folder):
    return Clips(VoiceFolder(folder.resolve()))


def as_train_reads(folder):
    corpus = read_corpus(folder, DataSettings())
    assert corpus.skipped == []
    return {clip.id: clip.text for clip in corpus.clips}


def test_an_edit_reaches_the_dataset_and_the_users_own_list_is_kept_once(corpus):
    original = "# mine\n" + "".join(f"c{n}|{text}|{text}\n" for n, text in enumerate(TEXTS))
    (corpus / "metadata.csv").write_text(original, encoding="utf-8")
    clips = opened(corpus)
    clips.edit(FIRST, TEXTS[0], text=" A  blue\nhen. ")
    clips.edit(SECOND, TEXTS[1], text="Ten.")
    assert list(as_train_reads(corpus).values()) == ["A blue hen.", "Ten.", *TEXTS[2:]]
    assert [path.read_text(encoding="utf-8") for path in corpus.glob("metadata.csv.*")] == [original]


def test_a_clip_that_is_left_out_keeps_its_recording_and_comes_back(corpus):
    opened(corpus).edit(FIRST, TEXTS[0], used=False)
    assert "c0" not in as_train_reads(corpus) and (corpus / FIRST).exists()
    assert opened(corpus).listing().entries[FIRST] == Entry(TEXTS[0], used=False)
    opened(corpus).edit(FIRST, TEXTS[0], used=True)
    assert as_train_reads(corpus)["c0"] == TEXTS[0] and not opened(corpus).listing().left_out


def test_every_clip_can_be_left_out(corpus):
    clips = opened(corpus)
    for key, text in clips.listing().used.items():
        clips.edit(key, text, used=False)
    assert sorted(opened(corpus).listing().left_out.values()) == sorted(TEXTS)


@pytest.mark.parametrize("used", [False, True])
def test_a_crash_while_a_clip_moves_leaves_it_listed(corpus, monkeypatch, used):
    opened(corpus).edit(FIRST, TEXTS[0], used=not used)
    monkeypatch.setattr(clips_module, "replacing", lambda path: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        opened(corpus).edit(FIRST, TEXTS[0], used=used)
    assert opened(corpus).listing().entries[FIRST] == Entry(TEXTS[0], not used)


def test_no_edit_undoes_another_servers_or_an_editors(corpus):
    one, other = opened(corpus), opened(corpus)
    assert one.listing() == other.listing()
    one.edit(FIRST, TEXTS[0], text="First.")
    with pytest.raises(ConflictError, match="First"):
        other.edit(FIRST, TEXTS[0], text="Second.")
    other.edit(FIRST, TEXTS[0], used=False)
    path = corpus / "metadata.csv"
    path.write_text(path.read_text(encoding="utf-8").replace(TEXTS[1], "By hand."), encoding="utf-8")
    one.edit(FIRST, "First.", used=True)
    assert as_train_reads(corpus).items() >= {"c0": "First.", "c1": "By hand."}.items()


PIECES = ["=", "+1", "-", "@a", '"', "'", ",", ";", "|", " ", "\n", "\t", "\\", "#", "so", "é", "c1", "<b>", "\u2028"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=7).map("".join), min_size=1, max_size=3))
def test_any_transcript_is_read_back_and_is_no_formula(tmp_path_factory, typed):
    folder = tmp_path_factory.getbasetemp() / "any-transcript"
    if not folder.exists():
        write_corpus(folder)
    assume(all(any(map(str.isalnum, text)) for text in typed))
    texts = [transcript(text) for text in typed]
    listing = clips_module.Listing({f"wavs/c{n}.wav": Entry(text) for n, text in enumerate(texts)})
    (folder / "metadata.csv").write_bytes(listing.as_csv())
    assert list(as_train_reads(folder).values()) == texts
    for separator in "|,;":
        cells = [cell for row in csv.reader(listing.as_csv().decode().split("\n"), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if re.match(r"[=+\-@]", cell)]


def test_clips_with_a_text_file_each_open_and_one_without_waits_for_its_words(corpus):
    (corpus / "metadata.csv").unlink()
    for number, text in list(enumerate(TEXTS))[1:]:
        (corpus / f"wavs/c{number}.txt").write_text(text, encoding="utf-8")
    clips = opened(corpus)
    assert clips.listing().left_out == {FIRST: ""} and clips.listing().unread == []
    with pytest.raises(InputError, match="empty"):
        clips.edit(FIRST, "", used=True)
    clips.edit(FIRST, "", text=TEXTS[0])
    assert list(as_train_reads(corpus).values()) == [*TEXTS[1:], TEXTS[0]]


def test_recordings_with_no_transcripts_can_be_typed_one_by_one(corpus):
    (corpus / "metadata.csv").unlink()
    opened(corpus).edit(FIRST, "", text="Typed.")
    listing = opened(corpus).listing()
    assert listing.used == {FIRST: "Typed."} and len(listing.left_out) == len(TEXTS) - 1


def test_parts_of_a_long_file_stay_parts(tmp_path):
    soundfile.write(tmp_path / "talk.wav", tone(3), 22050)
    (tmp_path / "metadata.csv").write_text("file,offset,duration,text\ntalk.wav,0,1,One.\ntalk.wav,1.5,0.5,Two.\n")
    clips = opened(tmp_path)
    key = list(clips.listing().used)[1]
    clips.edit(key, "Two.", text="Too.")
    parts = [(clip.text, clip.part) for clip in read_corpus(tmp_path, DataSettings()).clips]
    assert parts == [("One.", (0, 1)), ("Too.", (1.5, 2))]
    assert len(opened(tmp_path).recording(key).samples) == 11025


def test_several_speakers_are_not_merged_by_an_edit(tmp_path):
    before = (write_speakers(tmp_path) / "metadata.csv").read_bytes()
    with pytest.raises(InputError, match="speaker"):
        opened(tmp_path).add_take(wav(tone(1)), "Hello.")
    assert (tmp_path / "metadata.csv").read_bytes() == before


def test_a_take_that_is_sent_twice_is_added_once_and_silence_never(corpus):
    clips = opened(corpus)
    assert clips.add_take(wav(tone(1)), "Hello.") == clips.add_take(wav(tone(1)), "Hello.")
    with pytest.raises(InputError, match="silent"):
        clips.add_take(wav(np.zeros(22050)), "Hello.")
    assert list(as_train_reads(corpus).values()) == [*TEXTS, "Hello."]
