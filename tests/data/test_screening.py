"""What would teach a voice something wrong is mended, left out or refused."""

import re
import shutil

import numpy as np
import pytest
import soundfile
import soxr

import speech
import stretto
from benchmarks.scale import generate
from corpora import TEXTS, write_corpus
from speech import RATE, recorded, write_speech
from stretto import InputError
from stretto.audio.loudness import loudness
from stretto.audio.settings import AudioSettings
from stretto.data.dataset import Needs, check_dataset
from stretto.data.settings import DataSettings
from stretto.runs.migration import migrate
from stretto.text.settings import TextSettings


def load(folder, text=True, audio=(), **data):
    audio = AudioSettings(sample_rate=RATE, **dict(audio))
    dataset = check_dataset(folder, audio, TextSettings(language="en"), DataSettings(**data), Needs(text, True), int)
    dataset.require_fit()
    return dataset


def kinds(findings):
    return {finding.id: finding.kind for finding in findings}


def levels(dataset):
    return [loudness(dataset.waveforms[example.key][:, 0], RATE) for example in dataset.examples]


def test_good_clips_raise_nothing(tmp_path):
    dataset = load(write_speech(tmp_path, *recorded(32)))
    assert (len(dataset.examples), dataset.skipped, dataset.doubtful) == (32, [], [])


def test_clips_are_levelled_but_never_into_clipping(tmp_path):
    samples, texts = recorded(4)
    samples = [samples[0] * 4, samples[1] / 10, samples[2].copy(), samples[3]]
    samples[2][RATE] = 0.9
    dataset = load(write_speech(tmp_path, samples, texts))
    assert np.delete(levels(dataset), 2) == pytest.approx([-20] * 3, abs=0.01)
    assert np.abs(dataset.waveforms[dataset.examples[2].key]).max() == pytest.approx(0.99)
    assert np.ptp(levels(load(tmp_path, audio={"loudness": 0}))) > 28
    own = load(tmp_path, audio={"peak": 0.5})
    assert [np.abs(own.waveforms[example.key]).max() for example in own.examples] == pytest.approx([0.5] * 4)


@pytest.mark.parametrize(
    ("spoil", "count", "kind"),
    [
        (speech.clipped, 3, "clipped"),
        (lambda samples: soxr.resample(soxr.resample(speech.clipped(samples), RATE, 44100), 44100, RATE), 1, "clipped"),
        (speech.cut_short, 3, "cut"),
        (speech.cut_in_a_closure, 3, "cut"),
        (speech.cut_in_a_hum, 3, "cut"),
        (speech.with_low_chord, 3, "noise"),
        (speech.by_telephone, 6, "narrow"),
        (lambda samples: speech.in_a_room(samples, 0.5), 6, "echo"),
        (speech.with_music, 3, "noise"),
        (lambda samples: samples + 0.01 * speech.noise(len(samples), 0), 3, "noise"),
        (lambda samples: 0.05 * speech.noise(len(samples)), 2, "no_speech"),
        (lambda samples: 0.05 * speech.noise(len(samples), 1), 2, "no_speech"),
        (lambda samples: 0.1 * np.sin(np.arange(len(samples)) * 0.04), 1, "no_speech"),
    ],
    ids=str.split("clipped resampled cut closure nasal chord telephone echo music hiss pink brown hum"),
)
def test_spoilt_clips_are_named_and_left_out(tmp_path, spoil, count, kind):
    samples, texts = recorded()
    dataset = load(write_speech(tmp_path, [*map(spoil, samples[:count]), *samples[count:]], texts))
    assert (kinds(dataset.skipped), dataset.doubtful) == ({f"c{number}": kind for number in range(count)}, [])
    assert len(dataset.examples) == 12 - count


def test_a_clip_may_end_in_the_last_of_an_s(tmp_path):
    samples, texts = recorded()
    samples[0] = np.concatenate([samples[0], 0.003 * np.diff(speech.noise(RATE // 8, 0), 4)])
    assert load(write_speech(tmp_path, samples, texts)).skipped == []


def test_flawed_clips_stay_where_the_voice_would_have_too_few_without_them(tmp_path):
    samples, texts = recorded(6)
    dataset = load(write_speech(tmp_path, [*map(speech.clipped, samples[:5]), samples[5]], texts))
    assert (dataset.skipped, kinds(dataset.doubtful)) == ([], {f"c{number}": "clipped" for number in range(5)})
    assert "clipped" in [advice.kind for advice in dataset.advice]


def test_a_dataset_of_noise_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"(?s)only 0 of 3.*noise, and no speech"):
        load(write_speech(tmp_path, [0.1 * speech.noise(RATE, seed=seed) for seed in range(3)], TEXTS[:3]))


def test_of_copies_one_is_kept_and_under_two_transcripts_none(tmp_path):
    samples, texts = recorded(8)
    padded = np.pad(samples[1] / 3, (3333, 9000))
    write_speech(tmp_path, [*samples, samples[0], padded, samples[3]], [*texts, texts[0], texts[1].upper(), texts[4]])
    for name, rate in (("c11.flac", RATE), ("c12.ogg", 44100)):
        soundfile.write(tmp_path / "wavs" / name, soxr.resample(samples[2], RATE, rate), rate)
    with (tmp_path / "metadata.csv").open("a") as file:
        file.write(f"c11|{texts[2]}\nc12|{texts[2]}\n")
    copies = dict.fromkeys(["c8", "c9", "c11", "c12"], "copy")
    assert kinds(load(tmp_path).skipped) == copies | {"c3": "words", "c10": "words"}
    assert kinds(load(tmp_path, text=False).skipped) == copies | {"c10": "copy"}


def test_tones_are_taken_as_they_are(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", TEXTS * 4)
    shutil.copy(corpus / "wavs/c0.wav", corpus / "wavs/c1.wav")
    assert len(load(corpus).examples) == 32
    generate(tmp_path / "short", 150)
    assert len(load(tmp_path / "short").examples) == 150


@pytest.mark.parametrize(
    ("edit", "line", "moved"),
    [
        (lambda texts: texts[:9] + texts[10:], 10, "on, the transcripts have moved 1 row up"),
        (lambda texts: [*texts[:4], texts[20], *texts[4:-1]], 5, "on, the transcripts have moved 1 row down"),
        (lambda texts: texts[:2] + texts[4:], 3, "on, the transcripts have moved 2 rows up"),
        (lambda texts: texts[:2] + texts[3:27] + texts[26:], 3, r"to line 2\d, the transcripts have moved 1 row up"),
    ],
)
def test_transcripts_that_have_moved_are_refused_with_the_line(tmp_path, edit, line, moved):
    samples, texts = recorded(32)
    with pytest.raises(InputError, match=rf"from about line \d+ {moved}") as refusal:
        load(write_speech(tmp_path, samples, edit(texts)))
    lines = list(map(int, re.findall(r"line (\d+)", str(refusal.value).partition("Listen")[2])))
    assert lines[-1] - 8 <= lines[0] <= line <= lines[-1]


def test_transcripts_that_were_sorted_alone_are_refused(tmp_path):
    samples, texts = recorded(32)
    with pytest.raises(InputError, match="one column has been sorted alone"):
        load(write_speech(tmp_path, samples, sorted(texts, key=lambda text: text[::-1])))


def test_a_transcript_far_from_its_clips_length_is_skipped_but_a_long_pause_is_only_doubted(tmp_path):
    samples, texts = recorded()
    short, long = np.argmin(list(map(len, texts))), np.argmax(list(map(len, texts)))
    texts[long] = "Yes, we can."
    samples[short] = np.concatenate([samples[short][:RATE], 1e-4 * speech.noise(3 * RATE), samples[short][RATE:]])
    dataset = load(write_speech(tmp_path, samples, texts))
    assert (kinds(dataset.skipped), kinds(dataset.doubtful)) == ({f"c{long}": "words"}, {f"c{short}": "words"})


def test_two_people_in_one_list_are_asked_about(tmp_path):
    samples, texts = recorded(20)
    write_speech(tmp_path, [*samples[:14], *map(speech.higher, samples[14:])], texts)
    with pytest.raises(InputError, match=r"(?s)two speakers: 6 clips.*--speakers.*data\.speaker='\*'.*c14"):
        load(tmp_path)
    assert len(load(tmp_path, speaker="*").examples) == len(load(tmp_path, text=False).examples) == 20


@pytest.mark.parametrize("other", [True, False])
def test_folders_are_asked_about_unless_they_sound_alike(tmp_path, other):
    for number, (samples, text) in enumerate(zip(*recorded(), strict=True)):
        (folder := tmp_path / ("ann", "bob")[number % 2]).mkdir(exist_ok=True)
        soundfile.write(folder / f"{number}.wav", speech.higher(samples) if other and number % 2 else samples, RATE)
        (folder / f"{number}.txt").write_text(text)
    if other:
        with pytest.raises(InputError, match=r"(?s)different speakers.*--speakers.*'ann' \(6 clips\)"):
            load(tmp_path)
        assert load(tmp_path, speakers=True).speakers == ("ann", "bob")
        assert len(load(tmp_path, speaker="bob").examples) == 6
    assert len(load(tmp_path, speaker="*" if other else "").examples) == 12


def test_a_stored_run_keeps_every_clip_and_its_text(tmp_path):
    samples, texts = recorded(32)
    samples[:2], texts = [speech.clipped(samples[0]), samples[2]], [f"[laughs] {texts[0]}", *texts[1:9], *texts[10:]]
    stored = migrate({"format_version": 1}, stored=True)
    dataset = load(write_speech(tmp_path, samples, texts), audio=stored["audio"], **stored["data"])
    assert [example.text for example in dataset.examples] == texts
    assert {("c0", "transcript"), ("c0", "clipped"), ("c1", "words")} <= {(f.id, f.kind) for f in dataset.doubtful}
    assert levels(dataset)[5] == pytest.approx(loudness(samples[5], RATE), abs=0.5)


def test_a_run_resumes_on_a_dataset_that_a_new_one_is_refused(tmp_path):
    samples, texts = recorded(20)
    corpus = write_speech(tmp_path / "set", [*samples[:14], *map(speech.higher, samples[14:])], texts)
    options = {"model": "glow-tts", "size": "tiny", "batch_size": 1, "progress": False}
    with pytest.raises(InputError, match="two speakers"):
        stretto.train(corpus, tmp_path / "new", steps=1, **options)
    run = stretto.train(corpus, tmp_path / "run", steps=1, settings={"data.speaker": "*"}, **options).run
    assert stretto.train(corpus, run, steps=2, settings={"data.speaker": ""}, **options).step == 2


@pytest.mark.parametrize("form", ["c{0}", "wavs/c{0}.wav|{1}", "c{0}|{1}|{1}"])
def test_a_list_of_held_out_clips(corpus, form):
    (corpus / "val.csv").write_text("".join(form.format(n, TEXTS[n]) + "\n" for n in (2, 7)), encoding="utf-8")
    if "|" in form:  # as Coqui has it: two lists that share no clip, and no other
        lines = [f"c{n}|{text}\n" for n, text in enumerate(TEXTS) if n not in (2, 7)]
        (corpus / "metadata.csv").rename(corpus / "train.csv").write_text("".join(lines), encoding="utf-8")
    for name in ("val.csv", str(corpus / "val.csv"), r"C:\elsewhere\val.csv"):
        training, held_out = load(corpus, validation_list=name).split(DataSettings())
        assert (len(training), {(e.id, e.text) for e in held_out}) == (6, {("c2", TEXTS[2]), ("c7", TEXTS[7])})


def test_a_list_of_held_out_clips_that_is_absent_or_names_all(corpus):
    with pytest.raises(InputError, match=r"val\.csv: this list.*data\.validation_list"):
        load(corpus, validation_list="val.csv")
    dataset = load(corpus, validation_list="val.csv", validation_list_optional=True)
    assert (len(dataset.split(DataSettings())[1]), "a share of the clips is held out" in dataset.notes[0]) == (1, True)
    with pytest.raises(InputError, match="names all of its usable clips"):
        load(corpus, validation_list="metadata.csv")
