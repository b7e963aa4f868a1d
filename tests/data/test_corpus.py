import csv
import io
import json
import os
import re

import pytest

from corpora import TEXTS
from stretto import InputError
from stretto.data import limits
from stretto.data.readers.corpus import read_corpus
from stretto.data.settings import DataSettings

PAIRS = [(f"c{index}", text) for index, text in enumerate(TEXTS)]


def lines(form):
    return "".join(form.format(id=name, text=text, upper=name.upper(), n=name[1]) + "\n" for name, text in PAIRS)


def spreadsheet(delimiter, header=(), rows=PAIRS, **dialect):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, **dialect).writerows([*header, *rows])
    return file.getvalue()


def manifest(entry):
    return "".join(json.dumps(entry(name, text)) + "\n" for name, text in PAIRS)


def reasons(findings):
    return sorted((finding.id, finding.reason) for finding in findings)


def read(corpus, content=None, **settings):
    if content is not None:
        (corpus / "metadata.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(corpus, DataSettings(**settings))


SPELLINGS = {
    "plain": lines("{id}|{text}"),
    "raw and normalised": lines("{id}|{text} {n}|{text}"),
    "no normalised text": lines("{id}|{text}|"),
    "one speaker": lines("{id}|Speaker One|{text}"),
    "speaker last": lines("{id}|{text}|0"),
    "paths": lines("wavs/{id}.wav|{text}"),
    "another machine's paths": lines("C:\\data\\wavs\\{id}.wav|{text}"),
    "upper case": lines("{upper}.WAV | {text} "),
    "byte order mark and CRLF": lines("{id}|{text}\r").encode("utf-8-sig"),
    "UTF-16": lines("{id}|{text}").encode("utf-16"),
    "UTF-16 without a mark": lines("{id}|{text}").encode("utf-16-be"),
    "Windows-1252": lines("{id}|{text}").encode("cp1252"),
    "title, header and blanks": "My voice\n\nID|Text\n" + lines("{id}|{text}\n"),
    "text first": "sentence\tfile\n" + lines("{text}\t{id}"),
    "commas": spreadsheet(",", [("file_name", "transcript")]),
    "semicolons": spreadsheet(";"),
    "tabs": spreadsheet("\t"),
    "unquoted commas": lines("{id},{text}"),
    "unquoted commas after a space": lines("{id}, {text}"),
    "unquoted semicolons": lines("{id};{text}"),
    "unquoted commas after a speaker": lines("{id},ann,{text}"),
    "unquoted commas before a duration": "file,text,seconds\n" + lines("{id},{text},1.{n}"),
    "unquoted commas before the file": lines("{text},{id}.wav"),
    "everything quoted": spreadsheet("|", quoting=csv.QUOTE_ALL),
    "quotes escaped by backslashes": spreadsheet(",", quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "Excel's tabs": spreadsheet("\t").replace(TEXTS[1], f'"{TEXTS[1]}"'),
    "Excel's hint and padding": "sep=;\nMy voice;;\n;;\n" + spreadsheet(";", rows=[(*pair, "") for pair in PAIRS]),
    "pipes saved by a spreadsheet": spreadsheet(",", rows=[["|".join(pair)] for pair in PAIRS]),
    "pipes cut at commas": spreadsheet(",", rows=[[*"|".join(pair).split(","), ""][:2] for pair in PAIRS]),
    "line breaks in a cell": spreadsheet(",", rows=[(name, text.replace(" ", "\n", 2)) for name, text in PAIRS]),
    "pandas' index": spreadsheet(",", [("", "file", "text")], [(n, *pair) for n, pair in enumerate(PAIRS)]),
    "R's row names": spreadsheet(",", [("file", "text")], [(n, *pair) for n, pair in enumerate(PAIRS)]),
    "an index and milliseconds": lines("{n}|{id}|{text}|9{n}0"),
    "a path after a semicolon in the text": spreadsheet(",", rows=[(text, f"wavs/{name}") for name, text in PAIRS]),
    "a German header": "Datei;Satz\n" + spreadsheet(";"),
    "a title with a comma": "My voice, take 2\n" + spreadsheet(","),
    "comments": "# recorded in May\n" + lines("{id}|{text}\n# checked, twice"),
    "two files joined": "".join(f"\ufeffid|text\n{name}|{text}\n" for name, text in PAIRS),
    "Kaldi": lines("{id} {text}"),
    "colons": lines("{id}.wav: {text}"),
    "JSUT": lines("{id}:{text}"),
    "wide colons": lines("{id}：{text}"),
    "KsponSpeech": lines("wavs/{id}.wav :: {text}"),
    "the Arabic Speech Corpus": lines('"{id}.wav" "{text}"'),
    "Sphinx": lines("<s> {text} </s> ({id})"),
    "NIST": lines("{text} ({id})"),
    "NVIDIA's placeholder folder": lines("DUMMY/{id}.wav|{text}"),
    "converted from MP3": lines("{id}.mp3|{text}"),
    "speaker and language": lines("wavs/{id}.wav|ann|EN|{text}"),
    "Common Voice": "client_id\tpath\tsentence_id\tsentence\tsentence_domain\tup_votes\tage\n"
    + lines("f00d\t{id}.mp3\tbeef{n}\t{text}\tgeneral\t{n}\t"),
    "NeMo": manifest(
        lambda name, text: {"audio_filepath": f"/data/{name}.wav", "pred_text": "Uh.", "text": text, "offset": 0.0}
    ),
    "NeMo with a prompt": manifest(
        lambda name, text: {"context_audio_filepath": f"c{7 - int(name[1])}.wav", "audio_filepath": name, "text": text}
    ),
    "Hugging Face": manifest(lambda name, text: {"audio": {"path": f"{name}.wav", "array": [0]}, "sentence": text}),
    "normalised in a manifest": manifest(lambda name, text: {"id": name, "normalized_text": text, "text": text + " 1"}),
    "unknown keys": manifest(lambda name, text: {"satz": text, "ton": name}),
    "a JSON list": json.dumps([{"file": name, "text": text} for name, text in PAIRS], indent=2),
    "a JSON list under a key": json.dumps({"name": "v", "data": [{"file": n, "text": t} for n, t in PAIRS]}),
    "a JSON map": json.dumps(dict(PAIRS)),
    "SpeechBrain": json.dumps({name: {"wav": f"{{root}}/{name}.wav", "words": text} for name, text in PAIRS}),
    "indented JSON objects": "\n".join(json.dumps({"file": name, "text": text}, indent=1) for name, text in PAIRS),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_clips(corpus, spelling):
    result = read(corpus, SPELLINGS[spelling])
    assert [(clip.path.stem, clip.text) for clip in result.clips] == PAIRS
    assert [clip.id.lower() for clip in result.clips] == [name for name, _ in PAIRS]
    assert result.skipped == result.doubtful == []


def test_festvox(corpus):
    (corpus / "metadata.csv").unlink()
    (corpus / "wavs").rename(corpus / "wav")
    (corpus / "etc").mkdir()
    escaped = [(name, text.replace('"', '\\"')) for name, text in PAIRS]
    (corpus / "etc/txt.done.data").write_text("".join(f'( {name} "{text}" )\n' for name, text in escaped))
    for source in (corpus, corpus / "etc/txt.done.data"):
        assert [(clip.id, clip.text) for clip in read(source).clips] == PAIRS
    result = read(corpus, '; prompts\n( c0 "A red hen.\n( c1 "One." ) ( c2 "Two." )\n( c3 "Three." )\n')
    assert [clip.text for clip in result.clips] == ["One.", "Two.", "Three."]
    assert reasons(result.skipped) == [("c0", 'line 2 is not of the form ( id "text" )')]


@pytest.mark.parametrize("separator", "|\t,")
@pytest.mark.parametrize("closing", ["", '"'])
def test_a_lone_quote_merges_no_lines(corpus, separator, closing):
    result = read(corpus, f'c0|"Come in\nc1|he said.{closing}\nc2|Yes.\n'.replace("|", separator))
    assert [clip.text for clip in result.clips] == ['"Come in', f"he said.{closing}", "Yes."]


def test_quotes_around_a_whole_transcript_are_text_between_pipes(corpus):
    assert [clip.text for clip in read(corpus, 'c0|"Come in."\nc1|He did.\n').clips] == ['"Come in."', "He did."]


def test_unquoted_commas_in_every_row_and_in_numbers_are_text(corpus):
    texts = ["Well, yes.", "It cost 1,000, I think.", "And so,", "No, never."]
    for chosen in (texts, texts[:1], texts[::3]):
        content = "".join(f"c{index},{text}\n" for index, text in enumerate(chosen))
        assert [clip.text for clip in read(corpus, content).clips] == chosen


def test_dotted_ids_are_told_apart(corpus):
    for index in (1, 2):
        (corpus / f"wavs/c{index}.wav").rename(corpus / f"wavs/take.{index}.wav")
    result = read(corpus, "take.1|One here.\ntake.2.wav|Two there.\n")
    assert [(clip.id, clip.path.name) for clip in result.clips] == [("take.1", "take.1.wav"), ("take.2", "take.2.wav")]


def test_bad_rows_are_skipped_by_name(corpus):
    content = lines("{id}|{text}").replace(TEXTS[1], "").replace(TEXTS[4], "#N/A")
    result = read(corpus, f"gone|Hello.\n{content}c0|{TEXTS[0]}\nc1|a|b\nc1\nc3|Another take.\n")
    assert [clip.id for clip in result.clips] == ["c0", "c2", "c5", "c6", "c7"]
    assert reasons(result.skipped) == [
        ("c0", "line 10 repeats the clip of line 2"),
        ("c1", "its transcript is empty (line 12)"),
        ("c1", "its transcript is empty (line 3)"),
        ("c1", "line 11 has 3 columns, not 2"),
        *[("c3", "line 5 and line 13 give it different transcripts")] * 2,
        ("c4", "its transcript is #N/A, a program's mark for a missing value (line 6)"),
        ("gone", "its audio file is missing (line 1)"),
    ]


@pytest.mark.parametrize("first", ["gone", "c 0", "c9", ""])
def test_a_first_row_without_its_clip_is_not_taken_for_a_title(corpus, first):
    result = read(corpus, f"{first}|Hello there.\n" + lines("{id}|{text}"))
    assert reasons(result.skipped) == [(first or "line 1", "its audio file is missing (line 1)")]


def test_a_wrapped_line_is_reported_with_the_clip_above_it(corpus):
    result = read(corpus, lines("{id}|{text}").replace("ran, then", "ran,\nthen"))
    assert reasons(result.skipped) == [("line 3", "it names no clip: 'then sat.'")]
    assert reasons(result.doubtful) == [("c1", "its transcript may go on in line 3")]


def test_bad_lines_of_a_manifest_are_skipped_by_line(corpus):
    content = manifest(lambda name, text: {"file": name, "text": text, "offset": "soon" if name == "c3" else 0})
    content = content.replace('"c0",', '"c0"').replace(json.dumps(TEXTS[1]), "null").replace("She", "\\ud83d")
    result = read(corpus, content + "[" * 9999)
    assert [clip.id for clip in result.clips] == ["c4", "c5", "c6", "c7"]
    assert reasons(result.skipped) == [
        ("c1", "its transcript is empty (line 2)"),
        ("c2", "line 3 holds half of a Unicode surrogate pair"),
        ("c3", "'soon' is not a time in seconds (line 4)"),
        ("line 1", "line 1 is not valid JSON (Expecting ',' delimiter)"),
        ("line 9", "line 9 is not valid JSON (nested too deeply)"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"{name}|{'12'[index % 2]}|{text}\n" for index, (name, text) in enumerate(PAIRS)),
        "".join(f"{name},{'12'[index % 2]},{text}\n" for index, (name, text) in enumerate(PAIRS)),
        "".join(f"{name}|en|{text}|{'12'[index % 2]}\n" for index, (name, text) in enumerate(PAIRS)),
        manifest(lambda name, text: {"file": name, "text": text, "speaker_id": 1 + int(name[1]) % 2}),
    ],
    ids=["Piper", "commas", "after the language", "manifest"],
)
def test_several_speakers_are_named_and_one_can_be_chosen(corpus, content):
    with pytest.raises(InputError, match=r"(?s)data\.speaker.*'1' \(4 clips\).*'2' \(4 clips\)"):
        read(corpus, content)
    with pytest.raises(InputError, match=r"(?s)no speaker '3'.*'1' \(4 clips\)"):
        read(corpus, speaker="3")
    assert [clip.text for clip in read(corpus, speaker=2).clips] == TEXTS[1::2]
    assert [clip.text for clip in read(corpus, speaker="*").clips] == TEXTS
    assert len(read_corpus(corpus, DataSettings(), needs_text=False).clips) == 8


@pytest.mark.parametrize("form", ["{id}|{speaker}|{text}", "{id}|{text}|{speaker}"])
def test_speakers_with_few_clips_each_are_seen(corpus, form):
    speakers = "12345612"
    content = "\n".join(form.format(id=n, text=t, speaker=s) for (n, t), s in zip(PAIRS, speakers, strict=True))
    with pytest.raises(InputError, match=r"has 6 speakers.*--speakers"):
        read(corpus, content)
    assert "".join(clip.speaker for clip in read(corpus, speaker="*").clips) == speakers


@pytest.mark.parametrize(
    "measure",
    [len, lambda text: len(text.split()), lambda text: round(len(text) / 4), lambda text: len(text) // 2 * 130],
    ids=["characters", "words", "seconds", "milliseconds"],
)
def test_a_column_of_lengths_names_no_speakers(corpus, measure):
    texts = [f"{word} sat{' and sat' * (at % 4)}." for at, word in enumerate(["Ann", "Bob"] * 2 + ["Eve", "Tom"] * 2)]
    result = read(corpus, "".join(f"c{at}|{text}|{measure(text)}\n" for at, text in enumerate(texts)))
    assert [(clip.text, clip.speaker) for clip in result.clips] == [(text, "") for text in texts]


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("{id}\t我们#1回家#4。\n\two3 men5 hui2 jia1", "我们回家。"),
        ("{id}.wav\t回 hui2 家 jia1", "回家"),
        ("{id}:家に帰る。,イエニカエル。", "イエニカエル。"),
        ("{id}:At 5:30, go.", "At 5:30, go."),
    ],
    ids=["Baker", "AISHELL-3", "ITA", "a colon in the text"],
)
def test_a_corpus_own_marks_are_not_transcript(corpus, form, text):
    result = read(corpus, lines(form))
    assert ([clip.text for clip in result.clips], result.skipped) == ([text] * 8, [])


def test_sentences_that_every_speaker_reads_are_still_the_transcript(corpus):
    content = "".join(f"c{index}|Speaker {'ABCD'[index // 2]}|{TEXTS[index % 2]}\n" for index in range(8))
    assert [clip.text for clip in read(corpus, content, speaker="Speaker C").clips] == TEXTS[:2]


def test_a_row_without_its_speaker_is_not_taken_for_another_speaker(corpus):
    result = read(corpus, lines("{id}|ann|{text}").replace("c2|ann|", "c2|"))
    assert [clip.text for clip in result.clips] == TEXTS[:2] + TEXTS[3:]
    assert [clip.id for clip in result.skipped] == ["c2"]


def test_two_columns_that_name_different_clips_are_not_guessed_between(corpus):
    content = "".join(f"c{7 - index}|{name}|{text}\n" for index, (name, text) in enumerate(PAIRS))
    with pytest.raises(InputError, match=r"data\.audio_column"):
        read(corpus, content)
    assert [(clip.id, clip.text) for clip in read(corpus, audio_column=2).clips] == PAIRS


def test_a_column_is_chosen_by_its_name(corpus):
    content = manifest(lambda name, text: {"file": name, "sentence": text, "text": f"Zum Beispiel {name}."})
    with pytest.raises(InputError, match=r"(?s)data\.text_column.*column 2 \(sentence\).*column 3 \(text\)"):
        read(corpus, content)
    assert [clip.text for clip in read(corpus, text_column="Sentence").clips] == TEXTS
    with pytest.raises(InputError, match=r"(?s)'words' is not a column.*sentence"):
        read(corpus, text_column="words")


def test_two_unrelated_text_columns_are_not_guessed_between(corpus):
    with pytest.raises(InputError, match=r"data\.text_column"):
        read(corpus, lines("{id}|{text}|quick jumpy fox {n}"))
    assert [clip.text for clip in read(corpus, text_column=2).clips] == TEXTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("x|Hello\n", "no line names an audio file"),
        (lines("{id}|"), "no row has a transcript"),
        (lines("{id}"), "no row has a transcript"),
        (lines("{id}|ann|"), "no row has a transcript"),
        (lines("{id}|1.{n}"), "no row has a transcript"),
        ("file|text|note\n" + lines("{id}||{text}"), "no row has a transcript"),
        (lines("{id},ann, {text}"), "'ann' could be a column of its own"),
        (lines("{id} p225 {text}"), "'p225' could be a column of its own"),
        ('[\n{\n"file": "c0"\n"text": "Hi."\n}\n]', "line 4: is not valid JSON"),
        (b"PK\x03\x04" + bytes(99), "is a workbook"),
        ("c0|" + "a" * 100_000, "line 1: is longer than the limit"),
        ("c0|Hello." + "|x" * 300, "302 columns, and the limit"),
        ("x\n" * 3_000_001, "more lines than the limit"),
        ("c0|Привет всем\n".encode("cp1251"), "code page cp1251"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_file(corpus, content, cause):
    with pytest.raises(InputError, match=f"metadata.csv.*{cause}"):
        read(corpus, content)


def test_limits_on_size_and_number(corpus, monkeypatch):
    result = read(corpus, lines("{id}|{text}").replace(TEXTS[0], "la " * 4000))
    assert [clip.id for clip in result.skipped] == ["c0"]
    assert re.search(r"limit of 10,000 characters.*stretto split.*line 1", result.skipped[0].reason)
    monkeypatch.setattr(limits, "CLIPS", 7)
    with pytest.raises(InputError, match="8 clips, and the limit is 7"):
        read(corpus)
    monkeypatch.setattr(limits, "FILES_SEARCHED", 5)
    with pytest.raises(InputError, match=r"passed 5 files.*data\.audio_folder"):
        read(corpus)
    monkeypatch.undo()
    os.truncate(corpus / "metadata.csv", 50 * 10**9)  # sparse; to read it would exhaust the memory
    with pytest.raises(InputError, match="larger than the limit of 200 MB"):
        read(corpus)
