import random
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import stretto
from corpora import saved
from stretto import InputError, Voice
from stretto.models.families import FAMILIES
from stretto.runs import checkpoints, voice_file
from stretto.voice.loading import open_voice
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


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda config: config["model"].update(encoder_size=8192, encoder_layers=64), "far larger model"),
        (lambda config: config["model"].update(filter_size=8192), "far larger model"),
        (lambda config: config["model"].update(decoder_size=512, decoder_layers=64), "far larger model"),
        (lambda config: config["model"].update(encoder_layers=2), "does not fit"),
        (lambda config: config["model"].update(speed="fast"), "is not valid"),
        (lambda config: config.pop("family"), "which model"),
        (lambda config: config.update(family=["glow-tts"]), "which model"),
        (lambda config: config.pop("audio"), "which model"),
        (lambda config: config.update(text=3), "which model"),
    ],
)
def test_a_file_whose_settings_its_weights_do_not_bear_out_is_refused_as_it_is_opened(tmp_path, change, cause):
    contents, tensors = voice_file.read_voice_file(STORED / "5bf8622" / "source-filter.safetensors")
    change(contents.model.config)
    voice_file.write_voice_file(path := tmp_path / "a.safetensors", contents, tensors)
    with pytest.raises(InputError, match=f"a.safetensors: .*{cause}"):
        open_voice(path, overrides={"model.speed": 1})


def test_no_setting_that_a_file_keeps_of_the_training_is_free_text():
    def free_text(kind):
        for name, field in kind.model_fields.items():
            if hasattr(field.annotation, "model_fields"):
                yield from free_text(field.annotation)
            elif field.annotation in (str, tuple[str, ...]) and not field.metadata:
                yield name

    assert [name for family in FAMILIES.values() for name in free_text(family.recipe.train_settings)] == []


def test_a_suggested_command_is_quoted(tmp_path):
    (path := tmp_path / "m $(id).pth").touch()
    with pytest.raises(InputError) as refusal:
        Voice.load(path)
    assert shlex.split(str(refusal.value).partition("first: ")[2])[3:5] == ["--checkpoint", str(path)]


def test_an_open_voice_outlives_its_file(file, tmp_path):
    run = shutil.copytree(RUNS / "glow-tts", tmp_path / "run")
    opened, expected = [open_voice(run), open_voice(file)], open_voice(RUNS / "glow-tts").model.state_dict()
    shutil.rmtree(run)
    file.write_bytes(b"")
    for each in opened:
        torch.testing.assert_close(each.model.state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("wanted", ["latest", "best"])
@pytest.mark.parametrize("opening", [1, 2, 3])
def test_a_checkpoint_that_training_deletes_at_any_moment_is_passed_over(run, monkeypatch, wanted, opening):
    trainer, safe_open, opened = checkpoints.Checkpoints(run), checkpoints.safe_open, []
    last = trainer.intact()[-1]
    tensors = last.tensors("")

    def racing(path, *arguments):
        opened.append(path)
        if len(opened) == opening:
            trainer.save(tensors, last.state.model_copy(update={"step": 9, "validation_loss": -1.0}), keep=1)
        return safe_open(path, *arguments)

    monkeypatch.setattr(checkpoints, "safe_open", racing)
    voice = open_voice(run, wanted)
    assert voice.step == (9 if len(opened) >= opening else 4)
    assert voice.model.takes == "text"


def test_a_checkpoint_that_windows_will_not_delete_yet_ends_no_training(run, monkeypatch):
    trainer, unlink = checkpoints.Checkpoints(run), Path.unlink
    last = trainer.latest()
    tensors = last.tensors("")

    def in_use(path, **options):
        if path.parent == trainer.folder:
            raise PermissionError(13, "The file is being used by another process")
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", in_use)
        trainer.save(tensors, last.state.model_copy(update={"step": 8}), keep=1)
    assert len(saved(run)) == 3
    newest = trainer.save(tensors, last.state.model_copy(update={"step": 9, "validation_loss": -1.0}), keep=1)
    assert saved(run) == [newest]
