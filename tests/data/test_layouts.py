"""Where the lists, the transcripts and the clips may be. No audio is opened, so the clips are empty files."""

import math
import unicodedata

import pytest

from corpora import TEXTS
from stretto import InputError
from stretto.data.readers.corpus import read_corpus
from stretto.data.settings import DataSettings


def each(form):
    return [form.format(n=number, text=text) for number, text in enumerate(TEXTS)]


def listed(form):
    return "\n".join(each(form))


def clips(form):
    return dict.fromkeys(each(form), "")


def transcripts(form):
    return dict(zip(each(form), TEXTS, strict=True))


@pytest.fixture
def read(tmp_path):
    def call(files, source="", needs_text=True, **settings):
        for name, content in files.items():
            (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "set" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_corpus(tmp_path / "set" / source, DataSettings(**settings), needs_text=needs_text)

    return call


NFD = unicodedata.normalize("NFD", "Émile/café{n}.wav")
JUNK = clips("__MACOSX/wavs/._c{n}.wav") | clips("wavs/._c{n}.wav") | clips("wavs/._c{n}.txt") | {".DS_Store": b"\0"}

# The form of the clips' paths, and the other files.
LAYOUTS = {
    "a text beside each": ("c{n}.wav", transcripts("c{n}.txt") | {"README.txt": "My voice."}),
    "a label beside each": ("a/b/c{n}.flac", transcripts("a/b/C{n}.LAB")),
    "Whisper's names": ("c{n}.wav", transcripts("c{n}.wav.txt")),
    "dotted names": ("take.{n}.wav", transcripts("take.{n}.txt")),
    "LibriTTS": ("c{n}.wav", transcripts("c{n}.normalized.txt") | dict.fromkeys(each("c{n}.original.txt"), "No.")),
    "VCTK": ("wav48/p1/c{n}.wav", transcripts("txt/p1/c{n}.txt")),
    "VCTK 0.92": ("wav48/p1/c{n}_mic1.flac", transcripts("txt/p1/c{n}.txt") | clips("wav48/p1/c{n}_mic2.flac")),
    "a list for VCTK 0.92": ("wav48/p1/c{n}_mic1.flac", {"metadata.csv": listed("c{n}|{text}")}),
    "THCHS-30": ("c{n}.wav", dict(zip(each("c{n}.wav.trn"), each("{text}\nhui2\nh ui2"), strict=True))),
    "TIMIT": ("C{n}.WAV", dict(zip(each("C{n}.TXT"), each("0 46797 {text}\n"), strict=True))),
    "VoxForge": ("wav/c{n}.wav", {"etc/PROMPTS": listed("ann-2009/mfc/c{n} {text}")}),
    "videos": ("c{n}.mp4", {"metadata.csv": listed("c{n}|{text}")}),
    "Kaldi": (
        "audio/take{n}.wav",
        {"data/train/text": listed("u-{n} {text}"), "data/train/wav.scp": listed("u-{n} audio/take{n}.wav")},
    ),
    "the same name in each folder": ("wav/{n}/1.wav", transcripts("txt/{n}/1.txt")),
    "macOS junk beside texts": ("wavs/c{n}.wav", transcripts("wavs/c{n}.txt") | JUNK),
    "macOS junk beside a list": ("wavs/c{n}.wav", {"list.txt": listed("c{n}|{text}"), "._list.txt": b"\0"} | JUNK),
    "a list of any name": ("c{n}.wav", {"Lines.CSV": listed("c{n}|{text}"), "notes.txt": "c1 was loud\nso\nit is"}),
    "a list in its own folder": ("wavs/c{n}.wav", {"filelists/all.txt": listed("data/wavs/c{n}.wav|{text}")}),
    "a run kept in the dataset": (
        "c{n}.wav",
        {"all.txt": listed("c{n}|{text}"), "run/config.toml": "", "run/held_out.json": '[{"id": "c0", "text": "Hi."}]'},
    ),
    "one folder too high": ("LJ/wavs/c{n}.wav", {"LJ/metadata.csv": listed("c{n}|{text}")}),
    "Common Voice": (
        "clips/c{n}.mp3",
        {"validated.tsv": "path\tsentence\n" + listed("c{n}.mp3\t{text}"), "invalidated.tsv": "c0.mp3\tNo."},
    ),
    "nested folders": ("recordings/day{n}/c{n}.wav", {"metadata.csv": listed("c{n}|{text}")}),
    "nested paths from elsewhere": ("x/{n}/1.wav", {"metadata.csv": listed("D:\\old\\{n}\\1.wav|{text}")}),
    "decomposed names": (NFD, {"metadata.csv": listed("émile/café{n}|{text}")}),
    "a hidden extension": ("c{n}.wav.wav", {"metadata.csv": listed("c{n}.wav|{text}")}),
    "zeros lost to a spreadsheet": ("wavs/000{n}.wav", {"metadata.csv": listed("{n}|{text}")}),
    "a speaker numbered like a clip": ("wavs/{n}.wav", {"metadata.csv": listed("1|{n}|{text}")}),
    "names with spaces": ("Take {n} (b).wav", {"metadata.csv": "My takes\n" + listed("Take {n} (b)|{text}")}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_pairs_each_clip_with_its_text(read, tmp_path, layout):
    form, others = LAYOUTS[layout]
    result = read(clips(form) | others)
    assert {str(clip.path.relative_to(tmp_path / "set")): clip.text for clip in result.clips} == transcripts(form)
    assert len({clip.id for clip in result.clips}) == len(TEXTS)
    assert result.skipped == []


def test_a_list_finds_clips_above_it_or_by_absolute_paths(read, tmp_path):
    files = clips("wavs/c{n}.wav") | {
        "lists/a.txt": listed("c{n}|{text}"),
        "lists/b.txt": listed("../wavs/c{n}|{text}"),
    }
    files["far/away/c.txt"] = listed(f"{tmp_path}/set/wavs/c{{n}}.wav|{{text}}")
    for name in ("lists/a.txt", "lists/b.txt", "far/away/c.txt"):
        assert [clip.text for clip in read(files, name).clips] == TEXTS


def test_several_lists_are_named_and_not_guessed_between(read):
    files = clips("c{n}.wav") | {"train.txt": listed("c{n}|{text}"), "val.txt": "c0|Hello."}
    with pytest.raises(InputError, match=r"(?s)Give the path of one.*train\.txt \(8 rows\).*val\.txt \(1 row\)"):
        read(files)


def test_a_name_in_several_folders_is_settled_by_the_option(read):
    files = clips("ann/c{n}.wav") | clips("bob/c{n}.wav") | {"metadata.csv": listed("c{n}|{text}")}
    result = read(files)
    assert result.clips == []
    assert "could be ann/c0.wav or bob/c0.wav; choose a folder with data.audio_folder" in result.skipped[0].reason
    assert [clip.path.parent.name for clip in read(files, audio_folder="bob").clips] == ["bob"] * 8
    with pytest.raises(InputError, match=r"eve: is not a folder.*data\.audio_folder"):
        read(files, audio_folder="eve")


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        (["ann/1.wav", "ann/2.wav", "bob/3.wav"], ["ann/1", "ann/2", "ann/3"]),
        (["ann/1.wav", "ann/2.wav", "ann/3.wav"], ["ann/1", "ann/2", "bob/3"]),
        (["wavs/1.wav", "wavs/2.wav", "bob/1.wav", "bob/3.wav"], ["1", "2", "3"]),
        (["wavs/1.wav", "wavs/2.wav", "../wavs/3.wav"], ["1", "2", "3"]),
    ],
)
def test_a_missing_clip_does_not_borrow_a_namesake(read, files, rows):
    result = read(dict.fromkeys(files, "") | {"metadata.csv": "\n".join(map("{}|{}".format, rows, TEXTS))})
    assert [clip.text for clip in result.clips] == TEXTS[:2]
    assert [clip.reason for clip in result.skipped] == ["its audio file is missing (line 3)"]


def test_each_transcript_file_has_its_own_encoding_and_faults(read):
    files = clips("c{n}.wav") | transcripts("c{n}.txt")
    del files["c0.txt"]
    files |= {"c1.txt": "\n", "c2.txt": "0 1200 sil\n1200 3400 ah\n", "c3.txt": TEXTS[3].encode("cp1252")}
    files |= {"c4.txt": TEXTS[4].replace(" ", "\r\n").encode("utf-16"), "c5.txt": b"\x00\x01\x02"}
    result = read(files)
    assert [clip.text for clip in result.clips] == [TEXTS[3], TEXTS[4], *TEXTS[6:]]
    causes = ["no .txt or .lab file", "is empty", "timed labels", "c5.txt"]
    assert all(cause in clip.reason for cause, clip in zip(causes, result.skipped, strict=True))
    assert len(read(files, needs_text=False).clips) == 8


def test_folders_of_speakers_are_pointed_out_and_one_can_be_chosen(read):
    files = clips("wav/ann/c{n}.wav") | transcripts("txt/ann/c{n}.txt") | {"wav/bob/c0.wav": "", "wav/bob/c9.wav": ""}
    result = read(files | {"txt/bob/c9.txt": "Hello."})
    assert [clip.id for clip in result.skipped] == ["bob/c0"]
    assert "data.audio_folder" in " ".join(result.notes)
    assert [clip.text for clip in read(files, audio_folder="wav/ann").clips] == TEXTS


def test_a_list_finds_clips_in_a_folder_beside_its_own_but_not_in_another_dataset(read):
    files = clips("other/wavs/c{n}.wav") | {"other/metadata.csv": "c0|No.", "Labels/list.txt": listed("c{n}\t{text}")}
    with pytest.raises(InputError, match="no line names an audio file"):
        read(files, "Labels/list.txt")
    assert [clip.path.parent.name for clip in read(clips("Wave/c{n}.wav"), "Labels/list.txt").clips] == ["Wave"] * 8


def test_kaldi_gives_parts_and_speakers_and_runs_no_command(read, tmp_path):
    files = {
        "talk.wav": "",
        "data/all/wav.scp": f"a talk.wav\nb touch {tmp_path}/ran |\n",
        "data/all/segments": "u1 a 0.0 1.5\nu2 a 2 -1\nu3 b 0 1\n",
        "data/all/text": "u1 A red hen.\nu2 It is late.\nu3 Not read.\nu4 Not cut.\n",
        "data/all/utt2spk": "u1 ann\nu2 bob\nu3 bob\n",
    }
    for source in ("", "data/all", "data/all/wav.scp"):
        result = read(files, source, speaker="*")
        found = [(clip.id, clip.path.name, clip.part, clip.speaker) for clip in result.clips]
        assert found == [("u1", "talk.wav", (0, 1.5), "ann"), ("u2", "talk.wav", (2, math.inf), "bob")]
        assert [clip.id for clip in result.skipped] == ["u3", "u4"]
        assert "never run" in result.skipped[0].reason
    assert not (tmp_path / "ran").exists()


def both(layout):
    return {name.format(who=who): text.format(who=who) for name, text in layout.items() for who in ("ann", "bob")}


SPEAKER_FOLDERS = {
    "texts beside clips": both({"{who}/book/c0.wav": "", "{who}/book/c0.txt": "I am {who}."}),
    "VCTK": both({"wav48/{who}/c0.wav": "", "txt/{who}/c0.txt": "I am {who}."}),
    "one list": both({"wavs/{who}/c0.wav": ""}) | {"metadata.csv": "ann/c0|I am ann.\nbob/c0|I am bob."},
    "a dataset each": both({"{who}/wavs/c0.wav": "", "{who}/metadata.csv": "c0|I am {who}."}),
    "different layouts": {
        "ann/wav/c0.wav": "",
        "ann/etc/txt.done.data": '( c0 "I am ann." )',
        "bob/c0.wav": "",
        "bob/c0.txt": "I am bob.",
    },
    "LibriSpeech": both(
        {"train-clean-100/{who}/7/c0.flac": "", "train-clean-100/{who}/7/7.trans.txt": "c0 I am {who}."}
    ),
}


@pytest.mark.parametrize("layout", SPEAKER_FOLDERS)
def test_a_folder_for_each_speaker_names_them(read, layout):
    everyone = read(SPEAKER_FOLDERS[layout], speaker="*").clips
    assert [(clip.speaker, clip.text) for clip in everyone] == [("ann", "I am ann."), ("bob", "I am bob.")]
    assert len({clip.id for clip in everyone}) == 2
    assert [clip.text for clip in read({}, speaker="bob").clips] == ["I am bob."]
    with pytest.raises(InputError, match=r"(?s)no speaker 'eve'.*'ann'.*'bob'"):
        read({}, speaker="eve")


def test_datasets_side_by_side_are_not_merged_unasked(read):
    with pytest.raises(InputError, match=r"has 2 speakers.*--speakers"):
        read(SPEAKER_FOLDERS["a dataset each"])


def test_a_link_back_to_the_top_repeats_nothing(read, tmp_path):
    read(clips("a/c{n}.wav"), needs_text=False)
    (tmp_path / "set/a/loop").symlink_to(tmp_path / "set")
    assert len(read({}, needs_text=False).clips) == 8


def test_a_folder_without_transcripts_says_what_to_add(read):
    with pytest.raises(InputError, match=r"8 audio files\. Export lines\.xlsx as CSV"):
        read(clips("c{n}.wav") | {"lines.xlsx": b"PK\x03\x04"})
    with pytest.raises(InputError, match=r"lines\.csv: is not UTF-8"):
        read({"lines.csv": "c0|Привет всем".encode("cp1251")})


def test_texts_for_each_clip_in_another_code_page_are_refused_together(read):
    texts = ["Żółta łódź płynie.", "Proszę zamknąć drzwi.", "Wczoraj padał śnieg.", "Tak.", "Mój dom."]
    with pytest.raises(InputError, match=r"c0\.txt: is not UTF-8.*cp1250.*other transcripts"):
        read(clips("c{n}.wav") | {f"c{n}.txt": text.encode("cp1250") for n, text in enumerate(texts)})
