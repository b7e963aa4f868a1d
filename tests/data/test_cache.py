import multiprocessing
import os
import random
import shutil
import signal
import time
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from corpora import TEXTS, contents, needs_espeak, tone, write_corpus
from faults import disk_full_at, flipped, forked
from stretto import InputError
from stretto.audio.settings import AudioSettings
from stretto.data.cache import extraction, hashes, journal, spelling, store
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


def everything(corpus):
    needs, text = Needs(True, True, True), TextSettings(phonemes="en-us")
    dataset = check_dataset(corpus, AudioSettings(), text, DataSettings(), needs, lambda _: 1)
    stores = (dataset.mels, dataset.waveforms, dataset.tracks)
    return [(example, [each[example.key].tobytes() for each in stores]) for example in dataset.examples]


@needs_espeak
def test_a_flipped_bit_anywhere_in_the_cache_is_named_and_mended(tmp_path, cache, caplog, monkeypatch):
    monkeypatch.setattr(hashes, "_SETTLED_NS", 0)
    corpus, draws = write_corpus(tmp_path / "corpus", TEXTS[:2]), random.Random(0)
    expected, whole = everything(corpus), contents(cache)
    files = sorted(path for path in whole if path.name != "lock")
    assert len(files) == 8
    for path in 2 * files:
        for other in cache.rglob("*.f32"):
            other.unlink()
        for other, data in whole.items():
            other.write_bytes(data)
        path.write_bytes(flipped(whole[path], draws.randrange(8 * len(whole[path]) - 8)))
        caplog.clear()
        assert everything(corpus) == expected
        assert f"{path} is damaged" in caplog.text
        caplog.clear()
        assert (everything(corpus), caplog.text) == (expected, "")


def test_an_array_that_cannot_be_rebuilt_where_it_is_read_is_refused_and_can_be_added_again(tmp_path):
    rows = np.ones((3, 2), np.float32)
    with store.ArrayStore(tmp_path, 2) as first:
        first.add("a", rows, {})
    next(tmp_path.glob("*.f32")).write_bytes(flipped(rows.tobytes(), 50))
    with pytest.raises(InputError, match="is damaged"):
        store.ArrayStore(tmp_path, 2)["a"]
    with store.ArrayStore(tmp_path, 2) as second:
        assert second.lacks("a")
        second.add("a", rows, {})
    assert np.array_equal(store.ArrayStore(tmp_path, 2)["a"], rows)


def test_a_warm_read_only_cache_serves_with_an_unusable_or_touched_clip_but_not_with_a_new_one(corpus, monkeypatch):
    def refuse(*_, **__):
        raise OSError(30, "Read-only file system")

    (corpus / "wavs/c1.wav").write_bytes(b"not audio")
    before = mels(load(corpus))
    monkeypatch.setattr(journal.FileLock, "acquire", refuse)  # permissions do not bind root
    (corpus / "wavs/c2.wav").touch()
    dataset = load(corpus)
    assert (mels(dataset), [finding.id for finding in dataset.skipped]) == (before, ["c1"])
    soundfile.write(corpus / "wavs/c1.wav", tone(0.6, 999), 22050)
    with pytest.raises(InputError, match="Read-only"):
        load(corpus)


def test_a_clip_far_longer_than_the_rest_is_not_held_out_unless_the_run_is_older(corpus):
    dataset = load(corpus)
    (first,) = dataset.split(DataSettings())[1]
    dataset.examples[dataset.examples.index(first)] = long = replace(first, seconds=600.0)
    training, held_out = dataset.split(DataSettings())
    assert (long in training, len(training), len(held_out)) == (True, 7, 1)
    assert dataset.split(DataSettings(hold_out_long_clips=True))[1] == [long]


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
