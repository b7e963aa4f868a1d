"""Speech as it comes: from pieces of text, to pipes and files, and in several threads."""

import io
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import stretto
from corpora import tone
from stretto import InputError, Speech, Voice
from stretto.models.families import FAMILIES
from stretto.text.markup import PARAGRAPH
from stretto.text.settings import TextSettings
from stretto.text.streaming import sentences_as_they_come
from tools.store_runs import STORED

RUNS = STORED / "config-1-checkpoint-1"
RUN = RUNS / "source-filter"
PARAGRAPHS = [["We saw Dr. Lee at the door, so we went in.", "Was it late?"], ["It was not.", "We work well."]]
CHAPTER = "\n \n".join(textwrap.fill(" ".join(paragraph), 12) for paragraph in PARAGRAPHS)


@pytest.fixture(scope="module")
def voice():
    return Voice.load(RUN)


@given(st.sets(st.integers(0, len(CHAPTER))))
def test_wrapped_text_gives_the_same_sentences_however_it_arrives(cuts):
    cuts = sorted(cuts)
    chunks = [CHAPTER[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    expected = [*PARAGRAPHS[0], PARAGRAPH, *PARAGRAPHS[1]]
    assert list(sentences_as_they_come(chunks, TextSettings())) == expected


def test_a_sentence_is_spoken_before_the_next_is_read(voice):
    lines = iter(["We work.\n", "We work too.\n"])
    assert np.array_equal(next(voice.stream(lines)).samples, voice.speak("We work.").samples)
    assert list(lines) == ["We work too.\n"]
    assert next(voice.stream("We work. " * 50_000)).seconds == voice.speak("We work.").seconds


def test_pauses_come_between_sentences_and_longer_ones_between_paragraphs(voice, caplog):
    one = voice.speak("We work.").seconds
    pieces = voice.stream("* * *\n\nWe work. We work.\n\n* * *\n\nWe work.")
    assert [piece.seconds - one for piece in pieces] == pytest.approx([0, 0.3, 0.9])
    assert caplog.text == ""
    assert voice.speak('We work.<break time="1s"/>').seconds == pytest.approx(one + 1)
    assert voice.speak("* * *").seconds == pytest.approx(0.9)
    for text in ("", "<speak> </speak>", "?!"):
        with pytest.raises(InputError, match="nothing that this voice can say"):
            list(voice.stream(text))


def test_speech_is_the_same_whole_and_as_it_arrives(voice):
    text = '## We work\n1. **Well**\n2. Too\n\nWe work <break time="50ms"/> at 3 p.m. Where is it?'
    streamed = np.concatenate([piece.samples for piece in voice.stream(iter(text), volume=-3, speed=2)])
    assert np.array_equal(streamed, voice.speak(text, volume=-3, speed=2).samples)


def test_lines_are_checked_first_an_ornament_is_a_pause_and_a_killed_run_can_be_repeated(cli, tmp_path, monkeypatch):
    lines, out = tmp_path / "lines.txt", tmp_path / "out"
    lines.write_text("We work.\n?!")
    assert "line 2" in cli("speak", RUN, "--file", lines, "-o", out).err
    assert not out.exists()

    lines.write_text("We work.\n* * *\nWe work too.")
    replace = Path.replace

    def killed_after(partial, path):
        replace(partial, path)
        raise SystemExit(137)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", killed_after)
        assert cli("speak", RUN, "--file", lines, "-o", out, "--seed", 7, "--volume", -7).status == 137
    (out / f".{'0' * 32}.partial").touch()
    assert cli("speak", RUN, "--file", lines, "-o", out).status == 0
    assert sorted(path.name for path in out.iterdir()) == ["0001.wav", "0002.wav", "0003.wav"]
    assert not soundfile.read(out / "0002.wav")[0].any()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_is_an_input_error(cli, monkeypatch):
    with Path("/dev/full").open("w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        result = cli("speak", RUN, "We work.", "-o", "-")
    assert result.status == 2
    assert "Standard output: cannot be written (No space left" in result.err


def test_a_calls_controls_are_checked_and_do_not_last(voice):
    plain, changed = voice.speak("We work."), voice.speak("We work.", speed=0.5, pitch=2, noise=1)
    loaded = Voice.load(RUN, settings={"model.speed": 0.5, "model.pitch": 2, "model.noise": 1})
    assert np.array_equal(changed.samples, loaded.speak("We work.").samples)
    assert np.array_equal(plain.samples, voice.speak("We work.").samples)
    with pytest.raises(InputError, match=r"model\.speed = 0 is not valid"):
        voice.speak("We work.", speed=0)
    with pytest.raises(InputError, match="no pitch control"):
        Voice.load(RUNS / "glow-tts").speak("We work.", pitch=1)


@pytest.mark.parametrize("family", [name for name, each in FAMILIES.items() if each.model.takes == "text"])
def test_eight_threads_get_the_same_audio_as_one(family):
    voice = Voice.load(
        RUNS / family, settings={"model.noise": 0.5} if "noise" in FAMILIES[family].model.controls else {}
    )

    def speak(seed):
        return voice.speak("We work. We work too.", seed=seed).samples.tobytes()

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(speak, range(8)))
    assert together == list(map(speak, range(8)))
    assert len(set(together)) == 8


@pytest.mark.parametrize(
    ("name", "kind", "rate"),
    [
        ("a.wav", "WAV", 21000),
        ("a", "WAV", 21000),
        ("a.FLAC", "FLAC", 21000),
        ("a.mp3", "MP3", 22050),
        ("a.ogg", "OGG", 21000),
        ("a.opus", "OGG", 24000),
    ],
)
def test_a_file_has_the_format_that_its_name_says(tmp_path, name, kind, rate):
    Speech(tone(2, rate=21000), 21000).save(tmp_path / name)
    info, (samples, _) = soundfile.info(tmp_path / name), soundfile.read(tmp_path / name)
    assert (info.format, info.samplerate) == (kind, rate)
    assert (len(samples) / rate, samples.std()) == pytest.approx((2, tone(2).std()), rel=0.05)


def test_a_file_object_and_a_notebook_get_a_wav():
    speech = Speech(tone(0.1), 22050)
    speech.save(file := io.BytesIO())
    assert soundfile.read(io.BytesIO(file.getvalue()))[0] == pytest.approx(speech.samples, abs=1e-4)
    assert 'src="data:audio/wav;base64,UklGR' in speech._repr_html_()
    assert set(dir(stretto)) >= set(stretto.__all__)


def test_a_chapter_becomes_one_file_and_a_pipe_carries_the_same(cli, voice, tmp_path):
    (tmp_path / "chapter.txt").write_text(CHAPTER, encoding="utf-8-sig", newline="\r\n")
    assert cli("speak", RUN, "--file", tmp_path / "chapter.txt", "-o", tmp_path / "chapter.flac").status == 0
    expected = np.concatenate([piece.samples for piece in voice.stream(CHAPTER)])
    assert soundfile.read(tmp_path / "chapter.flac")[0] == pytest.approx(expected, abs=1e-4)

    command = [sys.executable, "-m", "stretto", "speak", RUN, "-", "-o", "-"]
    piped = subprocess.run(command, input=(tmp_path / "chapter.txt").read_bytes(), capture_output=True, check=True)
    assert soundfile.read(io.BytesIO(piped.stdout))[0] == pytest.approx(expected, abs=1e-4)


def test_the_first_sentence_waits_for_no_import():
    script = """
import sys, stretto
for run in sys.argv[1:]:
    voice, loaded = stretto.Voice.load(run), set(sys.modules)
    next(voice.stream("Hello."))
    print(sorted(name for name in set(sys.modules) - loaded if "." not in name and name not in sys.stdlib_module_names))
"""
    runs = [RUNS / name for name in ("source-filter", "glow-tts", "tacotron", "tacotron2")]
    printed = subprocess.run([sys.executable, "-c", script, *runs], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["[]"] * len(runs)
