"""Several speakers in one model: training, speaking, fine-tuning and importing them."""

import json
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import stretto
from corpora import assert_same_checkpoint, saved, write_speakers
from recipes import build, losses_and_gradients, random_batch, worst
from stretto.audio.tracks import PITCH
from stretto.formats.coqui.speakers import translate_speakers
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint
from stretto.formats.key_map import KeyMap
from stretto.model import Request
from stretto.models.families import FAMILIES
from stretto.setup.configure import Source, resolve

VOICES = [name for name, each in FAMILIES.items() if each.model.takes == "text"]
TINY = {"model": "source-filter", "size": "tiny", "progress": False}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    return stretto.train(write_speakers(folder / "corpus"), folder / "run", speakers=True, steps=4, **TINY).run


def mean_hz(run):
    return load_file(saved(run)[-1])["weights/model/synthesiser.scaler.mean"][..., PITCH].exp().tolist()


@pytest.mark.parametrize("family", VOICES)
def test_each_clip_trains_only_its_own_speaker_on_every_path(family):
    recipe = build(family, {"model.speakers": ["a", "b", "c"]})
    batch = replace(random_batch([40, 33], [9, 7]), speakers=torch.tensor([2, 0]))
    tuned = losses_and_gradients(recipe, batch)
    assert worst(tuned, losses_and_gradients(recipe, batch, tuned=False))[0] < 1e-6
    tables = [f"model {name}" for name in recipe.model.rows["speakers"] if f"model {name}" in tuned]
    assert tables
    for table in tables:
        assert tuned[table].any(1).tolist() == [True, False, True], table


@pytest.mark.parametrize("family", VOICES)
@torch.no_grad()
def test_speakers_sound_unlike(family):
    model = build(family, {"model.speakers": ["a", "b"]}, dtype=torch.float32).model.eval()

    def said(speaker):
        request = Request(0, 12, generator=torch.Generator().manual_seed(0), speakers=torch.tensor([speaker]))
        made = model.synthesise(torch.tensor([1, 4, 5, 6, 2]), request)
        return made.log_mel if made.samples is None else made.samples

    assert said(0).equal(said(0))
    assert not said(0).equal(said(1))


def test_each_speaker_has_a_pitch_held_out_clips_and_samples(pair):
    assert mean_hz(pair) == pytest.approx([264, 114], rel=0.05)
    assert [clip["speaker"] for clip in json.loads((pair / "held_out.json").read_text())["clips"]] == ["Ann", "Björn"]
    assert len(list(pair.glob("samples/*/step*4.wav"))) == 2
    assert "Björn" in (pair / "report-private/index.html").read_text(encoding="utf-8")


def test_a_small_limit_on_held_out_clips_leaves_no_speaker_out(tmp_path):
    corpus = write_speakers(tmp_path / "corpus", [("a", 100), ("b", 200), ("c", 300)])
    settings = {"data.speakers": True, "data.validation_fraction": 0.5, "data.validation_max_clips": 2}
    config = resolve([Source("", settings)])
    kept, held_out = config.check_dataset(corpus).split(config.data)
    assert ([example.speaker for example in held_out], len(kept)) == (["a", "b", "c"], 9)


def test_a_speaker_is_chosen_by_name(pair, run, cli, tmp_path):
    voice = stretto.Voice.load(stretto.export(pair, tmp_path / "voice.safetensors").path)
    assert voice.speakers == ("Ann", "Björn")
    first, second = (voice.speak("A hen.", speaker=name).samples for name in voice.speakers)
    assert np.array_equal(voice.speak("A hen.").samples, first)
    assert np.array_equal(next(voice.stream("A hen.", speaker=unicodedata.normalize("NFD", "Björn"))).samples, second)
    assert not np.array_equal(first, second)
    assert np.array_equal(stretto.Voice.load(pair, settings={"model.speaker": "Björn"}).speak("A hen.").samples, second)
    unknown = cli("speak", pair, "A hen.", "-o", tmp_path / "a.wav", "--speaker", "Bo")
    assert (unknown.status, "'Ann'" in unknown.err, "'Björn'" in unknown.err) == (2, True, True)
    assert "Leave out --speaker" in cli("speak", run, "A hen.", "-o", tmp_path / "a.wav", "--speaker", "Ann").err
    assert not (tmp_path / "a.wav").exists()


def test_a_run_resumes_exactly_and_gains_no_speaker(pair, tmp_path):
    corpus = pair.parent / "corpus"
    stretto.train(corpus, tmp_path / "run", speakers=True, steps=2, **TINY)
    stretto.train(corpus, tmp_path / "run", steps=4, progress=False)
    assert_same_checkpoint(pair, tmp_path / "run")
    with pytest.raises(stretto.InputError, match=r"(?s)--init.*'Al'"):
        stretto.train(
            write_speakers(tmp_path / "more", [("Ann", 260), ("Björn", 110), ("Al", 150)]), tmp_path / "run", steps=6
        )


def test_fine_tuning_keeps_speakers_by_name_and_leaves_out_those_without_clips(pair, tmp_path):
    corpus = write_speakers(tmp_path / "corpus", [("Al", 190), ("Björn", 110)])
    tuned = stretto.train(corpus, tmp_path / "run", init=pair, steps=1, settings={"train.optimizer.lr": 1e-12}).run
    assert stretto.Voice.load(tuned).speakers == ("Björn", "Al")
    assert mean_hz(tuned) == pytest.approx([mean_hz(pair)[1], 194], rel=0.05)
    before, after = (load_file(saved(run)[-1])["weights/model/encoder_speakers.weight"] for run in (pair, tuned))
    torch.testing.assert_close(after[0], before[1])


@pytest.mark.parametrize("family", ["glow-tts", "tacotron2"])
def test_a_voice_that_gains_speakers_keeps_every_tensor(family):
    one, several = (build(family, {"model.speakers": names}).weights() for names in ([], ["a", "b"]))
    assert [name for name in one if one[name].shape != several[name].shape] == []


def test_one_speaker_alone_is_refused(cli, corpus, tmp_path):
    result = cli("train", corpus, "--out", tmp_path / "run", "--size", "tiny", "--speakers")
    assert (result.status, "only one speaker" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("file", "names"), [("speakers.json", ["zoe", "al"]), ("ids.pth", ["zoe", "al"]), ("other.json", ["0", "1"])]
)
def test_coquis_names_are_found_beside_its_config(tmp_path, file, names):
    ids = {"al": 1, "zoe": 0}
    torch.save(ids, tmp_path / file) if file.endswith("pth") else (tmp_path / file).write_text(json.dumps(ids))
    key_map = KeyMap(tmp_path / "config.json", {"use_speaker_embedding": True, "speakers_file": r"C:\runs\ids.pth"})
    key_map.put("family", "glow-tts")
    translate_speakers(key_map, CoquiCheckpoint(Path(tmp_path / "a.pth"), {"emb_g.weight": torch.ones(2, 4)}, {}, 0, 0))
    assert key_map.settings["model.speakers"] == names
    assert bool(key_map.warnings) == (names[0] == "0")
