"""Whatever the transcripts say, each format gives them back; and no file gives anything but clips or a message."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stretto import InputError
from stretto.data.readers.corpus import read_corpus
from stretto.data.settings import DataSettings

NAMES = [f"take.{number}" for number in range(8)]
AWKWARD = r"""café 1,000 3.5 it's text id and/or a\b (so) #1 =2 {x} " "No" "yes end" “so” well, then; , ; - [ah]"""
WORDS = st.sampled_from(AWKWARD.split())
SENTENCES = st.builds(
    lambda before, after, end: " ".join([*before, "some", "more", "words", "here", *after]) + end,
    st.lists(WORDS, max_size=3),
    st.lists(WORDS, max_size=3),
    st.sampled_from([".", "?", "", '"']),
)
TRANSCRIPTS = st.lists(SENTENCES, min_size=1, max_size=len(NAMES), unique=True)
PATHS = st.sampled_from(["{}", "{}.wav", "wavs/{}.WAV", "/home/ann/voice/wavs/{}.wav", "C:\\voice\\{}.wav"])
SAVED = st.tuples(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    (folder / "wavs").mkdir()
    for name in NAMES:
        (folder / "wavs" / f"{name}.wav").touch()

    def call(content, saved=("utf-8", "\n")):
        data = content if isinstance(content, bytes) else content.replace("\n", saved[1]).encode(saved[0])
        (folder / "metadata.csv").write_bytes(data)
        return read_corpus(folder, DataSettings())

    return call


def assert_read_as(result, texts):
    assert [(clip.path.stem, clip.text) for clip in result.clips] == list(zip(NAMES, texts, strict=False))
    assert result.skipped == []


@given(
    TRANSCRIPTS,
    PATHS,
    SAVED,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.permutations(["File", "Text", "Seconds"]),
    st.sampled_from(["none", "header", "title"]),
)
def test_spreadsheets(read, texts, path, saved, separator, quoting, columns, top):
    file = io.StringIO()
    writer = csv.DictWriter(file, columns, delimiter=separator, quoting=quoting, lineterminator="\n")
    file.write("My recordings\n" * (top == "title"))
    if top != "none":
        writer.writeheader()
    writer.writerows({"File": path.format(n), "Text": t, "Seconds": 1.5} for n, t in zip(NAMES, texts, strict=False))
    assert_read_as(read(file.getvalue(), saved), texts)


@given(TRANSCRIPTS, PATHS, SAVED, st.sampled_from(["{0}|{1}", "{0}\t{1}", "{0}|{1}|{1}", "{0}|ann|{1}", "{0} | {1}"]))
def test_unquoted_lines(read, texts, path, saved, form):
    texts = [*texts[:-1], 'He said "no" to them.']  # a bare quote shows that no spreadsheet wrote the file
    lines = [form.format(path.format(name), text) for name, text in zip(NAMES, texts, strict=False)]
    assert_read_as(read("\n".join(lines), saved), texts)


@given(TRANSCRIPTS, PATHS, SAVED, st.booleans(), st.sampled_from(["lines", "list", "indented"]))
def test_manifests(read, texts, path, saved, escaped, form):
    entries = [
        {"duration": 1.5, "text": t, "audio_filepath": path.format(n)} for n, t in zip(NAMES, texts, strict=False)
    ]
    documents = entries if form == "lines" else [entries]
    indent = 2 if form == "indented" else None
    assert_read_as(read("\n".join(json.dumps(d, ensure_ascii=escaped, indent=indent) for d in documents), saved), texts)


@given(TRANSCRIPTS, SAVED, st.sampled_from(['( {} "{}" )', '({} "{}")', '  (\t{}\t"{}"\t) ']))
def test_festvox(read, texts, saved, form):
    escaped = [text.replace("\\", "\\\\").replace('"', '\\"') for text in texts]
    assert_read_as(read("\n".join(map(form.format, NAMES, escaped)), saved), texts)


PIECES = [
    "take.0",
    "take.1",
    "id",
    "text",
    "Hello there.",
    "1",
    *'|,;\t\n\n"" (){}[]:#\\',
    '{"file":',
    '"take.2"',
    "null",
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.binary(max_size=20), max_size=10))
def test_any_file_gives_clips_or_a_message_that_names_it(read, contents):
    for content in contents:
        try:
            result = read(content)
        except InputError as error:
            assert "metadata.csv" in str(error)
        else:
            assert result.clips or result.skipped
            assert all(clip.text and clip.path.exists() for clip in result.clips)
