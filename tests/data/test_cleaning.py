"""Rooms are taken out where they are found, and only there."""

import numpy as np
import pytest
import soundfile
import soxr
import torch

import speech
from speech import RATE, recorded, write_speech
from stretto.audio.cleaner import echo
from stretto.audio.cleaner.hum import find_tones, without_tones
from stretto.audio.cleaner.room import clean, survey
from stretto.audio.conditioning import condition
from stretto.audio.quality import measure
from stretto.audio.settings import AudioSettings
from stretto.audio.tracks import ENVELOPE, PITCH, VOICING, analyse
from stretto.data.batches import BatchSource
from stretto.data.cache import cleaned
from stretto.data.cache.locations import dataset_folder
from stretto.data.clips import Example
from stretto.data.dataset import Needs, check_dataset
from stretto.data.sessions import sessions_to_clean
from stretto.data.settings import DataSettings
from stretto.runs.migration import migrate
from stretto.setup import defaults
from stretto.setup.configure import user_sources
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable

AUDIO = AudioSettings(sample_rate=RATE)


def hum(count, hz=60.1):
    turns = 2 * np.pi * hz * np.arange(count) / RATE
    return (0.004 * np.sin(turns + 1) + 0.002 * np.sin(3 * turns)).astype(np.float32)


def in_a_bedroom(samples):
    return speech.in_a_room(samples, 0.5) + 0.003 * speech.noise(len(samples), seed=len(samples)) + hum(len(samples))


def load(folder, text=True, **data):
    return check_dataset(folder, AUDIO, TextSettings(language="en"), DataSettings(**data), Needs(text, True, True), int)


def arrays(dataset):
    stores = (dataset.mels, dataset.waveforms, dataset.tracks)
    return [store[example.key].tobytes() for example in dataset.examples for store in stores]


def test_hum_is_found_and_subtracted_and_the_speech_stays():
    clips = recorded(8)[0]
    assert find_tones([torch.from_numpy(clip) for clip in clips], RATE) == ()
    humming = [torch.from_numpy(clip + hum(len(clip))) for clip in clips]
    assert (tones := find_tones(humming, RATE)) == pytest.approx([60.1, 180.3], abs=0.2)
    assert (without_tones(humming[0], RATE, tones).numpy() - clips[0]).std() < 0.1 * hum(RATE).std()


def test_the_learnt_filter_weakens_an_echo(monkeypatch):
    monkeypatch.setattr(echo, "_STEPS", 30)
    response = torch.zeros(echo.RATE)
    response[[4000, 4700]] = torch.tensor([1.0, 0.5])
    dry = echo.resampled(torch.from_numpy(np.concatenate(recorded(10)[0])), RATE, echo.RATE)
    left = echo.with_inverse(response, echo.RATE, echo.find_inverse(dry + 0.5 * dry.roll(700)))
    assert left[4100:].norm() < 0.25 * left[3900:4100].norm()


@pytest.mark.parametrize(("rate", "hop"), [(8000, 128), (22050, 275), (24000, 384)])
def test_cleaning_brings_the_tracks_nearer_the_dry_ones(rate, hop):
    audio = AudioSettings(sample_rate=rate, hop_length=hop, trim_db=0)
    clips = recorded(3)[0]
    dry, *wet = (
        torch.from_numpy(condition(soxr.resample(clip, RATE, rate), audio))
        for clip in (clips[0], *map(in_a_bedroom, clips))
    )
    true, made = analyse(dry, audio), clean(wet[0], survey(wet, rate), audio)
    assert (made.samples.shape, made.tracks.shape) == (dry.shape, true.shape)

    def errors(tracks):
        error = (tracks - true).abs()
        return np.array([error[..., ENVELOPE].mean(), error[..., VOICING].mean()])

    assert (errors(made.tracks) < 0.75 * errors(analyse(wet[0], audio))).all()
    assert (made.tracks - true)[..., PITCH][true[..., VOICING] > 0].abs().median() < 0.03
    assert made.samples[: rate // 10].std() < 0.3 * wet[0][: rate // 10].std()


def test_dry_recordings_keep_every_bit(tmp_path):
    dataset = load(write_speech(tmp_path, *recorded(4)))
    assert (dataset.cleaned, arrays(dataset)) == ({}, arrays(load(tmp_path, clean="off")))
    forced = load(tmp_path, clean="on")
    assert "Found little echo or noise, but cleaned 4 clips" in forced.notes[-1]
    assert arrays(forced) != arrays(dataset)


def test_a_room_is_cleaned_once_and_the_files_stay(tmp_path, monkeypatch):
    samples, texts = recorded(4)
    write_speech(tmp_path, [in_a_bedroom(np.pad(clip, RATE // 2)) for clip in samples], texts)
    files = {path: path.read_bytes() for path in (tmp_path / "wavs").iterdir()}
    dataset, plain = load(tmp_path), load(tmp_path, clean="off")
    assert dataset.notes[-1].startswith("Found echo, steady noise and hum, and cleaned 4 clips")
    assert files == {path: path.read_bytes() for path in (tmp_path / "wavs").iterdir()}
    assert dataset.fingerprint() == plain.fingerprint()
    assert ["cleaning" in " ".join(map(str, each.advice)) for each in (dataset, plain)] == [True, False]
    for example, before in zip(dataset.examples, plain.examples, strict=True):
        assert example.seconds < before.seconds - 0.5
        frames = len(dataset.waveforms[example.key]) // AUDIO.hop_length + 1
        assert example.frames == len(dataset.mels[example.key]) == len(dataset.tracks[example.key]) == frames
    symbols = SymbolTable(TextSettings(language="en"))
    for each, expected in ((dataset, 1), (plain, 0), (load(tmp_path, text=False), 0)):
        assert (
            BatchSource(each, each.examples, symbols, lambda *_: None, 0).sample(2).cleaned.tolist() == [expected] * 2
        )

    whole = arrays(dataset)
    with next(dataset_folder(dataset.metadata).glob("cleaned-tracks-*/*.f32")).open("r+b") as file:
        file.write(b"damage")
    assert arrays(load(tmp_path)) == whole
    with monkeypatch.context() as patch:
        patch.setattr(cleaned, "survey", None)
        assert arrays(load(tmp_path)) == whole
    soundfile.write(tmp_path / "wavs/c3.wav", in_a_bedroom(samples[3]), RATE)
    assert arrays(load(tmp_path))[:3] != whole[:3]  # the room is learnt from all of its clips


def sessions(pattern, recordings=(), speakers=None):
    clip = recorded(1)[0][0]
    measures = {".": measure(clip, RATE), "r": measure(in_a_bedroom(clip), RATE)}
    examples = [
        Example(str(n), "", None, speakers[n] if speakers else "", spelling="", key="", frames=0, seconds=5)
        for n in range(len(pattern))
    ]
    quality = np.concatenate([measures[kind] for kind in pattern])
    found = sessions_to_clean(examples, quality, {str(n): number for n, number in enumerate(recordings)}, False)
    return [[int(example.id) for example in session.examples] for session in found]


def test_the_choice_is_made_for_sessions_and_not_for_clips():
    assert sessions("....r...rr......") == []
    assert sessions("rrrr.rrrr..rrrrr") == [list(range(16))]
    assert sessions("." * 20 + "r" * 8) == [list(range(20, 28))]
    assert sessions(".r.r.r", speakers="ababab") == [[1, 3, 5]]
    assert sessions("r" * 14, [1] * 2 + [2] * 10 + [3] * 2) == [list(range(2, 12)), [0, 1, 12, 13]]


def test_a_stored_run_goes_on_without_cleaning():
    assert migrate({"format_version": 1}, stored=True)["data"]["clean"] == "off"
    assert "data" not in migrate({"format_version": 1}, stored=False)


def test_a_voice_from_a_room_is_held_closer_to_the_starter(tmp_path, monkeypatch):
    samples, texts = recorded(4)
    write_speech(tmp_path / "dry", samples, texts)
    write_speech(tmp_path / "room", [in_a_bedroom(np.pad(clip, RATE // 2)) for clip in samples], texts)
    monkeypatch.setattr(defaults, "_SPEECH", (0.02, 0.1, 0.4, 1.2))  # as these clips last only seconds

    def pull(name, clean):
        given = user_sources({"language": "en", "settings": {"data.clean": clean}})
        return defaults.suited(given, tmp_path / name).config.train.optimizer.weight_decay

    assert pull("room", "auto") > 1.5 * max(pull("room", "off"), pull("dry", "auto"))
