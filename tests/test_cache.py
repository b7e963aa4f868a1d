import multiprocessing
import os
import shutil
import signal
import time

import numpy as np
import pytest
import soundfile

from corpora import needs_espeak, tone
from faults import disk_full_at, forked
from stretto import InputError
from stretto.audio.settings import AudioSettings
from stretto.data.cache import extraction, hashes, spelling, store
from stretto.data.cache.locations import dataset_folder
from stretto.data.dataset import Needs, check_dataset
from stretto.data.settings import DataSettings
from stretto.text.settings import TextSettings

pytestmark = pytest.mark.usefixtures("cache")


def load(corpus, phonemes="", waveforms=False, **audio):
    return check_dataset(
        corpus,
        AudioSettings(**audio),
        TextSettings(phonemes=phonemes),
        DataSettings(),
        Needs(True, waveforms),
        lambda _: 1,
        False,
    )


def mels(dataset):
    return {example.id: dataset.mels[example.key].tolist() for example in dataset.examples}


def stored_bytes(cache):
    return sum(path.stat().st_size for path in cache.rglob("*.f32"))


@pytest.fixture
def expected(corpus, tmp_path, monkeypatch):
    """The corpus's mels, from another cache."""
    with monkeypatch.context() as patch:
        patch.setenv("STRETTO_CACHE", str(tmp_path / "undisturbed"))
        return mels(load(corpus))


@pytest.fixture
def decoded(monkeypatch):
    """Grows by one for each clip that is decoded."""
    calls, original = [], extraction.load_recording
    monkeypatch.setattr(extraction, "load_recording", lambda *arguments: calls.append(1) or original(*arguments))
    return calls


def test_features_are_computed_once_wherever_the_clips_move(corpus, tmp_path, decoded, cache):
    first = mels(load(corpus))
    assert mels(load(shutil.copytree(corpus, tmp_path / "moved"))) == first
    assert len(decoded) == 8
    assert stored_bytes(cache) == sum(np.size(mel) * 4 for mel in first.values())
    shutil.rmtree(dataset_folder(corpus / "metadata.csv"))
    assert mels(load(tmp_path / "moved")) == first


def test_a_warm_start_opens_no_audio_yet_sees_an_edit_that_keeps_size_and_time(corpus, monkeypatch):
    monkeypatch.setattr(hashes, "_SETTLED_NS", 0)
    before = mels(load(corpus))
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "_compute", None)
        assert mels(load(corpus)) == before

    path = corpus / "wavs/c0.wav"
    status = path.stat()
    soundfile.write(path, tone(0.6, 999), 22050)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [name for name, mel in mels(load(corpus)).items() if mel != before[name]] == ["c0"]


def test_other_settings_get_other_features(corpus):
    assert [load(corpus, hop_length=hop).examples[0].frames for hop in (256, 128, 256)] == [52, 104, 52]
    soundfile.write(corpus / "wavs/c0.wav", np.pad(tone(0.6), 11025), 22050)
    for trim_db, seconds in ((40, 0.68), (0, 1.6), (40, 0.68)):
        dataset = load(corpus, waveforms=True, trim_db=trim_db)
        samples = dataset.waveforms[dataset.examples[0].key]
        assert (dataset.examples[0].seconds, len(samples) / 22050) == pytest.approx((seconds, seconds), abs=0.02)


@needs_espeak
def test_phonemes_are_cached_and_follow_an_edited_transcript(corpus, monkeypatch):
    load(corpus, "en-us")
    asked, original = [], spelling.phonemise
    monkeypatch.setattr(spelling, "phonemise", lambda texts, text: asked.extend(texts) or original(texts, text))
    metadata = corpus / "metadata.csv"
    metadata.write_text(metadata.read_text().replace("A red hen.", "Hello."))
    assert load(corpus, "en-us").examples[0].spelling == "həlˈoʊ."
    assert asked == ["Hello."]


@pytest.mark.parametrize("pattern", ["*.f32", "index.jsonl", "hashes.json"])
@pytest.mark.parametrize("kept", [None, 0.0, 0.5])
def test_a_damaged_cache_is_rebuilt(corpus, cache, pattern, kept, caplog, monkeypatch):
    monkeypatch.setattr(hashes, "_SETTLED_NS", 0)
    before, size = mels(load(corpus)), stored_bytes(cache)
    path = next(cache.rglob(pattern))
    path.unlink() if kept is None else os.truncate(path, int(kept * path.stat().st_size))
    assert mels(load(corpus)) == before
    assert pattern != "*.f32" or "damaged" in caplog.text
    monkeypatch.setattr(extraction, "_compute", None)
    assert (mels(load(corpus)), stored_bytes(cache)) == (before, size)


def test_a_run_outlives_the_deletion_of_the_cache(corpus, cache, expected):
    dataset = load(corpus)
    shutil.rmtree(cache)
    assert mels(dataset) == expected


def test_the_features_of_replaced_clips_are_removed(corpus, cache):
    running = load(corpus)
    before, size = mels(running), stored_bytes(cache)
    for take in range(1, 6):
        for path in sorted((corpus / "wavs").iterdir())[1:]:
            soundfile.write(path, soundfile.read(path)[0] * 0.9, 22050)
        assert mels(load(corpus))["c0"] == before["c0"]
        assert stored_bytes(cache) <= 2 * size, take
    assert mels(running) == before


def test_a_full_disk_is_reported_and_keeps_what_was_finished(corpus, cache, expected, decoded):
    with disk_full_at(60_000), pytest.raises(InputError, match=r"cache.*cannot be written.*free space"):
        load(corpus)
    decoded.clear()
    assert mels(load(corpus)) == expected
    assert len(decoded) == 5


def test_a_killed_preparation_keeps_what_it_finished(corpus, cache, expected, decoded, monkeypatch):
    original = store.append_journal

    def killed_while_noting_the_sixth(path, entries):
        if path.read_text().count("\n") > 5:
            with path.open("a") as file:
                file.write('{"half')
            os.kill(os.getpid(), signal.SIGKILL)
        original(path, entries)

    with monkeypatch.context() as patch:
        patch.setattr(store, "_COMMIT_SECONDS", 0)
        patch.setattr(store, "append_journal", killed_while_noting_the_sixth)
        process = forked(lambda: load(corpus))
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert mels(load(corpus)) == expected
    assert len(decoded) == 3
    assert stored_bytes(cache) == sum(np.size(mel) * 4 for mel in expected.values())


def test_processes_that_prepare_at_once_build_the_cache_once(corpus, tmp_path, expected, monkeypatch):
    original, together = extraction.load_recording, multiprocessing.get_context("fork").Barrier(3)

    def slowly(*arguments):
        with (tmp_path / "decoded").open("a") as file:
            file.write(f"{os.getpid()}\n")
        time.sleep(0.03)
        return original(*arguments)

    def prepare():
        together.wait()
        assert mels(load(corpus, waveforms=True)) == expected

    monkeypatch.setattr(extraction, "load_recording", slowly)
    processes = [forked(prepare) for _ in range(3)]
    assert [process.join() or process.exitcode for process in processes] == [0, 0, 0]
    decoders = (tmp_path / "decoded").read_text().split()
    assert (len(decoders), len(set(decoders))) == (8, 1)


def test_an_interrupted_preparation_keeps_what_it_finished(corpus, decoded, monkeypatch):
    original = extraction._compute

    def interrupted(path, *arguments):
        if path.endswith("c5.wav"):
            raise KeyboardInterrupt
        return original(path, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(extraction, "_compute", interrupted)
        load(corpus)
    decoded.clear()
    assert len(load(corpus).examples) == 8
    assert len(decoded) == 3


def test_the_split_is_disjoint_and_ignores_line_order(corpus):
    training, validation = load(corpus).split(DataSettings())
    assert (len(training), len(validation), len({*training, *validation})) == (7, 1, 8)
    metadata = corpus / "metadata.csv"
    metadata.write_text("\n".join(reversed(metadata.read_text().splitlines())))
    assert load(corpus).split(DataSettings()) == (training, validation)
