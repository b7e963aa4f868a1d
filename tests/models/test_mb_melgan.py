import logging
import re

import pytest
import soundfile
import torch
from torch.nn.utils import parametrize

import stretto
from agreement import assert_paths_agree, relative_error
from corpora import tone, training_rows
from recipes import build, random_batch
from stretto import InputError, Voice
from stretto.audio.features import log_mel
from stretto.audio.pqmf import Pqmf
from stretto.audio.settings import AudioSettings
from stretto.data.batches import BatchSource
from stretto.data.plan import BatchPlan
from stretto.models.mb_melgan.discriminator import Discriminator
from stretto.models.mb_melgan.settings import MbMelGanSettings
from stretto.ops.common.tuned import Tunable, set_tuned
from stretto.ops.conv.module import Upsample
from stretto.ops.grouped_conv.fused import FORMS
from stretto.ops.grouped_conv.module import GroupedConv
from stretto.ops.leaky_relu.module import LeakyReflect
from stretto.ops.spectral_loss.module import SpectralLoss
from stretto.ops.spectral_loss.reference import loss_reference
from stretto.setup.configure import Source, resolve
from stretto.text.symbols import SymbolTable
from stretto.training.schedule import Position
from stretto.training.tuning import autotune

RESOLUTIONS = [(384, 30, 150), (683, 60, 300), (171, 10, 60)]


def train_vocoder(corpus, out, steps=2, **settings):
    return stretto.train(corpus, out, model="mb-melgan", size="tiny", steps=steps, settings=settings).run


@pytest.mark.parametrize("bands", [2, 4, 5])
def test_pqmf_reconstructs_and_separates(bands):
    pqmf, noise = Pqmf(bands), torch.randn(2, 4000)
    assert relative_error(pqmf.join(pqmf.split(noise))[:, 100:-100], noise[:, 100:-100]) < 0.002
    energy = pqmf.split(torch.sin(torch.arange(4000) * torch.pi * 1.5 / bands)[None])[0].square().sum(1)
    assert energy[1] > 0.99 * energy.sum()


def test_the_spectral_loss_equals_its_definition():
    made, real = torch.randn(2, 3, 2000)
    ours, theirs = (
        torch.stft(x, 683, 60, 300, torch.hann_window(300), return_complex=True).abs() for x in (made, real)
    )
    expected = (ours - theirs).norm() / theirs.norm() + (ours.log() - theirs.log()).abs().mean()
    torch.testing.assert_close(SpectralLoss([(683, 60, 300)])(made, real), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("resolution", [*RESOLUTIONS, (512, 50, 240), (75, 40, 31), (64, 16, 64), (34, 5, 33)])
@pytest.mark.parametrize("samples", [1200, 1207])
def test_the_fused_spectral_loss_equals_the_reference(resolution, samples):
    made, real = torch.randn(2, 3, samples).double()
    made[0, 300:800] *= 1e-5  # partly under the floor
    made.requires_grad_()
    losses = [SpectralLoss([resolution])(made, real), loss_reference(made, real, resolution)]
    torch.testing.assert_close(*losses)
    assert relative_error(*(torch.autograd.grad(loss, made)[0] for loss in losses)) < 1e-7


@pytest.mark.parametrize("level", [0.0, 1e-4, 1.0])
def test_silence_gives_a_bounded_loss_and_gradient(level):
    made = (level * torch.randn(2, 2000)).requires_grad_()
    loss = SpectralLoss(RESOLUTIONS)(made, torch.zeros(2, 2000))
    loss.backward()
    assert 0 <= loss < 15
    assert made.grad.norm() < 1 / max(level, 1e-9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("groups", "stride", "length"), [(8, 4, 64), (6, 4, 67), (1, 3, 10), (2, 2, 1)])
def test_every_grouped_form_equals_pytorchs(form, groups, stride, length):
    conv = GroupedConv(4 * groups, 8 * groups, 10 * stride + 1, stride, groups=groups).double()
    conv.form = form
    assert_paths_agree(conv, [torch.randn(2, length, 4 * groups).double()], 1e-10)


def test_the_discriminators_features_are_channels_last():
    """Any other layout makes each later layer, and each gradient, reorder them."""
    discriminator = Discriminator(MbMelGanSettings(discriminator_max_channels=64))
    set_tuned(discriminator, True)
    assert {features.stride(2) for scale in discriminator(torch.randn(2, 1024)) for features in scale[:-1]} == {1}


@pytest.mark.parametrize("factor", [2, 3, 5, 8])
def test_upsampling_equals_pytorchs(factor):
    assert_paths_agree(Upsample(3, 2, factor).double(), [torch.randn(2, 7, 3).double()], 1e-10)


@pytest.mark.parametrize("length", [4, 20])
def test_leaky_reflection_equals_pytorchs(length):
    assert_paths_agree(LeakyReflect(3, 0.2), [torch.randn(2, length, 3).double()], 1e-10)


def test_the_fastest_form_is_timed_once_and_a_run_keeps_its_choice(cache, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "stretto")
    adopted, calls, cpu = [], [], torch.device("cpu")
    monkeypatch.setattr(autotune, "_seconds", lambda trial, _: calls.append(1) or trial())
    tunable = Tunable("op", {"slow": lambda: 0.3, "fast": lambda: 0.1, "close": lambda: 0.099}, adopted.append)
    ((key, first),) = autotune.autotune([tunable], cpu, {}).items()
    calls.clear()
    later = [autotune.autotune([tunable], cpu, earlier)[key] for earlier in ({}, {key: "slow"})]
    assert (first, later, calls) == ("fast", ["fast", "slow"], [])
    assert "op: using fast (timed: slow 300.0 ms" in caplog.text
    assert "remembered" in caplog.text


def test_the_generators_update_forms_no_discriminator_gradient():
    recipe = build("mb-melgan")
    terms = dict(recipe.losses(random_batch([16, 16], [0, 0], spare_samples=0), True))["model"]
    sum(terms.values()).backward()
    assert all(p.grad is None and p.requires_grad for p in recipe.discriminator.parameters())
    assert parametrize.is_parametrized(recipe.discriminator.scales[0].score)


def test_a_limit_in_minutes_leaves_the_discriminator_its_share():
    recipe = build("mb-melgan", {"train.discriminator_start": 1000, "train.discriminator_share": 0.25})
    assert [recipe.phase(Position(5, spent)) for spent in (0, 0.74, 0.76)] == [False, False, True]


def test_segments_match_their_audio_and_short_clips_get_true_silence(corpus):
    config = resolve([Source("test", {"family": "mb-melgan"})])
    dataset = config.load_dataset(corpus)
    plan = lambda frames, tokens: BatchPlan(frames, tokens, 8, 0, config.data)  # noqa: E731
    source = BatchSource(dataset, dataset.examples, SymbolTable(config.text), plan, 60)
    batch, other = (source.load(source.plan.epoch(0, epoch)[0]) for epoch in (0, 1))
    torch.testing.assert_close(log_mel(batch.waveforms, config.audio)[:, 2:48], batch.mels[:, 2:48], atol=0.01, rtol=0)
    short = batch.ids.index("c0")
    assert batch.mels[short, 52:].eq(AudioSettings().log_floor).all()
    assert batch.waveforms[short, 52 * 256 :].eq(0).all()
    assert not batch.mels[batch.ids.index("c7")].equal(other.mels[other.ids.index("c7")])


def test_factors_that_miss_the_hop_are_refused_with_some_that_work(corpus, tmp_path):
    audio = {"audio.sample_rate": 24000, "audio.hop_length": 300}
    with pytest.raises(InputError, match=re.escape("--set 'model.upsampling=[5, 5, 3]'")):
        train_vocoder(corpus, tmp_path / "run", **audio)
    run = train_vocoder(
        corpus, tmp_path / "run", **audio, **{"model.upsampling": [5, 5, 3], "train.discriminator_start": 1}
    )
    assert "discriminator_loss" in training_rows(run)[-1]


def test_a_bare_folder_of_recordings_trains_a_vocoder_for_every_voice(corpus, tmp_path):
    soundfile.write(tmp_path / "corpus/wavs/unlisted.wav", tone(0.2), 22050)
    vocoder = train_vocoder(corpus / "wavs", tmp_path / "vocoder", **{"audio.trim_db": 20})
    for family in ("glow-tts", "tacotron2", "tacotron"):
        run = stretto.train(corpus, tmp_path / family, model=family, size="tiny", steps=1).run
        plain, vocoded = (Voice.load(run, vocoder=choice).speak("A hen.").samples for choice in (None, vocoder))
        assert plain.shape == vocoded.shape
        assert plain.tolist() != vocoded.tolist()


def test_mismatched_runs_are_refused_field_by_field(corpus, run, tmp_path):
    vocoder = train_vocoder(corpus, tmp_path / "vocoder", **{"audio.sample_rate": 16000, "audio.mel_min_hz": 50})
    fields = r"audio.sample_rate: voice 22050, vocoder 16000\n  audio.mel_min_hz: voice 0.0, vocoder 50.0\nLeave"
    with pytest.raises(InputError, match=fields):
        Voice.load(run, vocoder=vocoder)
    with pytest.raises(InputError, match="no vocoder"):
        Voice.load(run, vocoder=run)
    with pytest.raises(InputError, match="reads no text"):
        Voice.load(vocoder)
