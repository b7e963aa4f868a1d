import random
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import stretto
from corpora import saved
from stretto import InputError, Voice
from stretto.models.families import FAMILIES
from stretto.runs import voice_file
from stretto.voice.loading import held_out_clips, open_voice
from tools.store_runs import STORED, TEXT, write_corpus

RUNS = STORED / "config-1-checkpoint-1"
VOICES = [family for family, each in FAMILIES.items() if each.model.takes == "text"]
VOCODERS = [family for family in FAMILIES if family not in VOICES]


@pytest.fixture
def file(tmp_path):
    return stretto.export(RUNS / "glow-tts", tmp_path / "voice.safetensors", vocoder=RUNS / "mb-melgan").path


@pytest.mark.parametrize(
    ("voice", "vocoder"), [(each, None) for each in VOICES] + [("glow-tts", each) for each in VOCODERS]
)
def test_one_file_speaks_as_its_runs_do(voice, vocoder, tmp_path):
    path, vocoder = tmp_path / "voice.safetensors", vocoder and RUNS / vocoder
    stretto.export(RUNS / voice, path, vocoder=vocoder)
    expected = Voice.load(RUNS / voice, vocoder=vocoder).speak(TEXT).samples
    assert np.array_equal(Voice.load(path).speak(TEXT).samples, expected)
    assert not [name for name in load_file(path) if "optimizer" in name or "discriminator" in name]
    assert b".ogg" not in path.read_bytes()
    assert stretto.pronounce(TEXT, run=path) == stretto.pronounce(TEXT, run=RUNS / voice)


def test_a_file_keeps_changed_settings_and_serves_as_a_vocoder(file, tmp_path):
    slow = stretto.export(file, tmp_path / "slow.safetensors", settings={"model.speed": 0.5}).path
    assert np.array_equal(Voice.load(slow).speak(TEXT).samples, Voice.load(file).speak(TEXT, speed=0.5).samples)
    alone = stretto.export(RUNS / "mb-melgan", tmp_path / "vocoder.safetensors").path
    for vocoder in (alone, file):
        spoken = Voice.load(RUNS / "glow-tts", vocoder=vocoder).speak(TEXT)
        assert np.array_equal(spoken.samples, Voice.load(file).speak(TEXT).samples)
    ours, theirs = (held_out_clips(open_voice(each)) for each in (slow, RUNS / "glow-tts"))
    assert [clip.text for clip in ours] == [clip.text for clip in theirs] != []


def test_fine_tuning_starts_from_a_file_as_from_its_run(file, tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    starts = {"a": file, "b": RUNS / "glow-tts"}
    ours, theirs = (stretto.train(corpus, tmp_path / name, init=init, steps=1).run for name, init in starts.items())
    torch.testing.assert_close(load_file(saved(ours)[-1]), load_file(saved(theirs)[-1]), rtol=0, atol=0)


def test_any_flipped_bit_or_cut_is_named_or_harmless(file):
    whole, expected, draws = file.read_bytes(), Voice.load(file).speak(TEXT).samples, random.Random(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    refusals = []
    for place in [*draws.sample(range(header), 40), *draws.sample(range(header, len(whole)), 10)]:
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 1 << draws.randrange(8)]) + whole[place + 1 :],
        ):
            file.write_bytes(damaged)
            try:
                assert np.array_equal(Voice.load(file).speak(TEXT).samples, expected)
            except InputError as error:
                refusals.append(str(error))
    assert len(refusals) > 90
    assert all(refusal.startswith(str(file)) for refusal in refusals)


def test_a_foreign_or_newer_file_is_refused(cli, tmp_path, monkeypatch):
    save_file({"weight": torch.ones(2)}, tmp_path / "foreign.safetensors")
    shutil.copy(saved(RUNS / "glow-tts")[0], tmp_path / "checkpoint.safetensors")
    (tmp_path / "page.safetensors").write_text("<html>Not found</html>")
    with monkeypatch.context() as patch:
        patch.setattr(voice_file, "FORMAT_VERSION", voice_file.FORMAT_VERSION + 1)
        stretto.export(RUNS / "glow-tts", tmp_path / "newer.safetensors")
    causes = {"foreign": "not a Stretto voice", "checkpoint": "one checkpoint of a run", "page": "not a safetensors"}
    for name, cause in (causes | {"newer": "Upgrade Stretto", "absent": "cannot be read"}).items():
        result = cli("speak", tmp_path / f"{name}.safetensors", "Hi", "-o", tmp_path / "a.wav")
        assert (result.status, cause in result.err) == (2, True), result.err


def test_a_stored_voice_file_speaks_as_its_runs_do():
    expected = Voice.load(RUNS / "glow-tts", vocoder=RUNS / "source-filter-vocoder").speak(TEXT).samples
    assert np.array_equal(Voice.load(STORED / "voice-file-1.safetensors").speak(TEXT).samples, expected)
