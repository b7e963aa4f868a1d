"""Imported weights, text and audio against the installed Coqui TTS, which runs once in its own environment."""

import functools
import json
import shutil
import string
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from coqui_training import louden
from safetensors.torch import load_file

import stretto
from agreement import relative_error
from corpora import needs_espeak, saved, tone
from recipes import no_dropout
from stretto.audio.features import log_magnitudes, log_mel
from stretto.audio.waveform import load_recording
from stretto.data.batches import Batch
from stretto.data.cache.spelling import spell
from stretto.model import Request
from stretto.models.mb_melgan.discriminator import Discriminator
from stretto.models.scaler import FeatureScaler
from stretto.ops.common.ragged import length_mask
from stretto.ops.common.tuned import set_tuned
from stretto.runs.folder import RunFolder
from stretto.setup.configure import Source, resolve, user_sources
from stretto.text.symbols import SymbolTable
from stretto.training.schedule import Position
from stretto.voice.loading import open_voice

PEER = Path(__file__).parents[3] / ".venv-peer" / "bin" / "python"
has_peer = pytest.mark.skipif(not PEER.exists(), reason="needs 'make peer'")
pytestmark = [pytest.mark.peer, has_peer, needs_espeak]

TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-3
FRAMES = 48
TEXTS = [
    "A red hen sat.",
    "Dr. Lee & Mrs. Day said: \"It's well-known (mostly); isn't it?\"",
    "In 1963, 1905, 2000 and 2007 she paid $1,234.05 for the 21st, and £1 at 9:05 pm.",
    "Add 3.14 to 1000001, 3100 and -42… Café!  THE US is IT.",
]
PHONEMES = {"use_phonemes": True, "phoneme_language": "en-us", "text_cleaner": "phoneme_cleaners"}
ENGLISH = {"text_cleaner": "english_cleaners", "datasets": [{"language": "en"}]}
SPEAKERS = {"use_speaker_embedding": True, "speakers": ["zoe", "ann", "bo"], "num_speakers": 3}
MODELS = {
    "tacotron2-double-decoder": {
        "model": "tacotron2",
        "r": 3,
        "gradual_training": [[0, 3, 64], [1000, 2, 32], [5000, 1, 32]],
        "double_decoder_consistency": True,
        "audio": {"stats_path": "scale_stats.npy", "spec_gain": 1, "mel_fmin": 50, "mel_fmax": 7600, "trim_db": 30},
        **PHONEMES,
    },
    "tacotron2-forward-attention": {
        "model": "tacotron2",
        "r": 1,
        "attention_norm": "softmax",
        **SPEAKERS,
        "prenet_type": "bn",
        "use_forward_attn": True,
        "transition_agent": True,
        "enable_eos_bos_chars": True,
        "audio": {"symmetric_norm": False, "max_norm": 1.0, "preemphasis": 0.97, "do_sound_norm": True},
        **ENGLISH,
    },
    "tacotron": {"model": "tacotron", "text_cleaner": "basic_cleaners"},
    "tacotron-queue": {
        **SPEAKERS,
        "model": "tacotron",
        "r": 2,
        "memory_size": 5,
        "prenet_type": "bn",
        "use_forward_attn": True,
    },
    "glow-tts": {"model": "glow_tts", "add_blank": True, "enable_eos_bos_chars": True, **PHONEMES},
    "glow-tts-relative": {
        "model": "glow_tts",
        "encoder_params": {"num_layers": 2, "num_heads": 4, "hidden_channels_ffn": 64, "rel_attn_window_size": 4},
        "use_encoder_prenet": False,
        "mean_only": False,
        "sigmoid_scale": True,
        "num_flow_blocks_dec": 2,
        "dilation_rate": 2,
        "length_scale": 1.25,
        **SPEAKERS,
        "audio": {"signal_norm": False, "log_func": "np.log", "spec_gain": 1, "do_trim_silence": False},
        "characters": {
            "characters": "zyxwvutsrqponmlkjihgfedcba",
            "punctuations": " .,a",
            "is_sorted": False,
            "is_unique": False,
        },
        **ENGLISH,
    },
    "mb-melgan": {"model": "multiband_melgan", "audio": {"do_rms_norm": True, "db_level": -24.0}},
}
TEXT_ONLY = {
    "english-phonemes": {"model": "glow_tts", **PHONEMES, "datasets": [{"language": "en-us"}]},
    "german": {"model": "tacotron2", **PHONEMES, "phoneme_language": "de", "text_cleaner": "phoneme_cleaners"},
    "milliseconds": {
        "model": "tacotron2",
        "text_cleaner": "multilingual_cleaners",
        "audio": {"fft_size": 2048, "hop_length": None, "frame_length_ms": 50, "frame_shift_ms": 10},
    },
}
CASES = MODELS | TEXT_ONLY
# Those whose losses and gradients are compared, with what makes the two toolkits' losses the same.
TRAINED = {
    "tacotron2-forward-attention": {"train.guided_attention": 0},
    "tacotron": {"train.guided_attention": 0},
    "glow-tts": {"train.flat_start_steps": 0},
    "glow-tts-relative": {"train.flat_start_steps": 0},
    "mb-melgan": {"train.discriminator_start": 0, "train.feature_weight": 108, "train.sub_band_weight": 0.5},
}
HARD_TEXTS = [
    "The FBI came (late) — again. Well - it's a well-known fact; really: yes… [sic] <b> “no” «so» ¿qué? a_b",
    "At 9:05 a.m., 0:30 and 23:00 pm, Lt. Col. Day & Co. paid $0.5, ¥1.01, £2.01 and $1.2.3 for 1,000,000 or 1,1st.",
    "101st 1000th 112th 007 2010 1100 1001 -1999 123456789 1000100 20019 0 3.11.7 5,5 12:5",
    "M. Dupont, Mme Roy & Mlles Dr. No. av. J.-C. etc. c.-à-d. l'été; N.B. St. Jean-Luc: max.",
    "Il Sig. Rossi, sig.ra Neri & dott.ssa Bo, spett.le S.p.A., p. es. ecc. alle 14.35 o 9:00:",
    "1.234,5 €, 20°C, 5 % e-mail",
    "IŞIK İstanbul Turm wurde durch. Τι κάνεις; l'avi diguem-ho  Cafe\u0301\tok ",
]
CLEANERS = [
    "no",
    "basic",
    "basic_german",
    "basic_turkish",
    "transliteration",
    "english",
    "phoneme",
    "french",
    "italian",
]
CLEANERS += ["portuguese", "multilingual", "multilingual_phoneme"]
# Every character that the cleaners may leave, so that none is dropped unseen.
ALPHABET = "".join(sorted(set("".join(HARD_TEXTS) + "".join(HARD_TEXTS).lower() + string.ascii_letters + "àèéìòù’ı")))
READINGS = {
    f"{cleaner}-{language}": {
        "model": "glow_tts",
        "text_cleaner": f"{cleaner}_cleaners",
        "datasets": [{"language": language}],
        "characters": {"characters": ALPHABET, "punctuations": "", "pad": "<PAD>"},
    }
    for cleaner in CLEANERS
    for language in ("", "en", "en-gb", "de", "fr", "it", "pt-br", "ca", "el", "tr")
} | {
    f"{cleaner}-{voice}-phonemes": {
        "model": "glow_tts",
        "text_cleaner": f"{cleaner}_cleaners",
        "datasets": [{"language": voice}],
        "use_phonemes": True,
        "phoneme_language": voice,
    }
    for cleaner, voice in [
        ("no", "en-us"),
        ("basic", "en-us"),
        ("basic_german", "de"),
        ("french", "fr-fr"),
        ("italian", "it"),
        ("multilingual_phoneme", "el"),
    ]
}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    root = tmp_path_factory.mktemp("coqui")
    noise = np.random.default_rng(0).normal(size=33075)
    sound = np.pad(tone(1.0) + 0.02 * noise[:22050], (5000, 6025)) + 3e-4 * noise
    soundfile.write(root / "clip.wav", sound, 22050)
    job = {"wav": str(root / "clip.wav"), "texts": TEXTS, "readings": READINGS, "hard": HARD_TEXTS}
    (root / "job.json").write_text(json.dumps(job | {"trained": list(TRAINED)}))
    for name, config in CASES.items():
        (root / name).mkdir()
        (root / name / "config.json").write_text(json.dumps(config))
        if name in TEXT_ONLY:
            (root / name / "text-only").touch()
    script = Path(__file__).with_name("coqui_reference.py")
    done = subprocess.run([PEER, script, root], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]

    @functools.cache
    def imported(name):
        folder = root / name
        checkpoint = folder / "checkpoint.pth" if name in MODELS else None
        report = stretto.import_run(folder / "config.json", folder / "run", checkpoint=checkpoint)
        config = resolve(user_sources({"config": folder / "run/config.toml"}))
        expected = torch.load(folder / "expected.pt")
        return SimpleNamespace(folder=folder, run=folder / "run", report=report, config=config, expected=expected)

    yield imported
    shutil.rmtree(root)  # a gigabyte of weights


def assert_close(actual, expected):
    """Also prints the largest difference, which `pytest -rP` shows."""
    actual, expected = actual.squeeze().double(), expected.squeeze().double()
    assert actual.shape == expected.shape
    assert expected.numel() == 1 or expected.std() > 10 * TOLERANCE
    print(f"largest difference {(actual - expected).abs().max():.1e}")
    assert (actual - expected).abs().max() < TOLERANCE


def token_ids(texts, settings):
    with tempfile.TemporaryDirectory() as cache:
        return [SymbolTable(settings).encode(symbols) for symbols in spell(texts, Path(cache), settings).symbols]


def second_speaker(trained):
    return trained.speaker_id("ann" if trained.speakers else None)


def inputs(found):
    tokens = torch.tensor(token_ids(TEXTS[:1], found.config.text))
    return tokens, torch.tensor([tokens.shape[1]]), found.expected["mel"][None, :FRAMES], torch.tensor([FRAMES])


# "glow-tts-relative" lists a symbol twice. Its unused row is dropped, so later ids differ, but not the outputs.
@pytest.mark.parametrize("name", [name for name in CASES if name not in ("mb-melgan", "glow-tts-relative")])
def test_the_same_text_gives_the_same_ids(case, name):
    assert token_ids(TEXTS, case(name).config.text) == case(name).expected["ids"]


def test_every_cleaner_gives_the_same_ids_in_every_language(case, tmp_path):
    expected = json.loads((case("german").folder.parent / "readings.json").read_text())
    for name, config in READINGS.items():
        (tmp_path / "config.json").write_text(json.dumps(config))
        settings = resolve(user_sources({"config": tmp_path / "config.json"})).text
        symbols = list(SymbolTable(settings).ids)
        for ours, theirs in zip(token_ids(HARD_TEXTS, settings), expected[name], strict=True):
            assert "".join(symbols[i] for i in ours) == "".join(symbols[i] for i in theirs), name


@pytest.mark.parametrize("name", CASES)
def test_the_same_wav_gives_the_same_mels(case, name):
    found = case(name)
    audio = found.config.audio.model_copy(update={"loudness": 0})  # a config without weights gains levelling
    samples = torch.from_numpy(load_recording((found.folder.parent / "clip.wav").read_bytes(), audio).samples)
    assert_close(FeatureScaler(80, found.config.model)(log_mel(samples, audio)), found.expected["mel"])


@pytest.mark.parametrize("name", CASES)
def test_every_key_that_coqui_saves_is_known(case, name):
    keys = case(name).report.keys
    assert len(keys) > 100
    assert [key for key, account in keys.items() if "unknown" in account.note] == []


@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("tacotron")])
@torch.no_grad()
def test_tacotrons(case, name):
    found = case(name)
    trained, expected = open_voice(found.run, "latest", {"model.max_frames_per_token": 1}), found.expected
    model, r = trained.model, trained.settings.r_at(trained.step)
    for tuned in (True, False):
        set_tuned(model, tuned)
        prediction = model(*inputs(found), r, second_speaker(trained))
        assert_close(prediction.coarse, expected["decoder_outputs"])
        assert_close(prediction.refined, expected["model_outputs"])
        assert_close(prediction.stop_logits, expected["stop_tokens"])
        torch.testing.assert_close(prediction.alignments, expected["alignments"], atol=1e-5, rtol=0)
    spoken = model.synthesise(inputs(found)[0][0], Request(trained.step, speakers=second_speaker(trained)))
    if "linear" in expected:
        assert_close(model.bin_scaler(spoken.log_magnitudes), expected["spoken"])
        samples = load_recording((found.folder.parent / "clip.wav").read_bytes(), trained.audio).samples
        linear = model.bin_scaler(log_magnitudes(torch.from_numpy(samples).double(), trained.audio))
        assert_close(linear, expected["linear"])
    else:
        assert_close(model.scaler(spoken.log_mel), expected["spoken"])


def test_a_coarse_decoder_is_dropped_with_a_note_and_r_carries_on(case):
    found = case("tacotron2-double-decoder")
    assert any("Dropped the coarse decoder" in warning for warning in found.report.warnings)
    assert (found.report.step, found.config.model.r, found.config.model.r_schedule) == (1234, 3, ((0, 2), (5000, 1)))


@pytest.mark.parametrize("name", ["glow-tts", "glow-tts-relative"])
@torch.no_grad()
def test_glow_tts(case, name):
    found = case(name)
    trained, expected = open_voice(found.run), found.expected
    model, speaker = trained.model, second_speaker(trained)
    tokens, token_counts, mel, frame_counts = inputs(found)
    for tuned in (True, False):
        set_tuned(model, tuned)
        latents, log_determinant = model.flow(mel, torch.ones(1, FRAMES, dtype=torch.bool), model.speaker(speaker))
        assert_close(latents, expected["z"])
        assert_close(log_determinant / mel.numel(), expected["logdet"] / mel.numel())
        fit = model(tokens, token_counts, model.scaler.restore(mel), frame_counts, False, speaker)
        assert_close(fit.log_durations, expected["durations_log"])
        assert fit.durations.equal(expected["alignments"].sum(1))
        assert_close(model.scaler(model.synthesise(tokens[0], Request(speakers=speaker)).log_mel), expected["spoken"])


@torch.no_grad()
def test_mb_melgan(case):
    found = case("mb-melgan")
    model, expected = open_voice(found.run).model, found.expected
    discriminator = Discriminator(found.config.model)
    RunFolder(found.run).checkpoints.latest().load_weights("discriminator", discriminator)
    for tuned in (True, False):
        set_tuned(model, tuned)
        set_tuned(discriminator, tuned)
        assert_close(model.waveform(model.scaler.restore(expected["mel"][:FRAMES])[None])[0], expected["made"])
        assert_close(model.pqmf.split(expected["samples"][0]), expected["bands"])
        assert_close(torch.cat([scale[-1] for scale in discriminator(expected["samples"][0])], 1), expected["scores"])


def resaved(found, tmp_path, change):
    checkpoint = torch.load(found.folder / "checkpoint.pth")
    torch.save(change(checkpoint) or checkpoint, tmp_path / "changed.pth")
    return stretto.import_run(found.folder / "config.json", tmp_path / "run", checkpoint=tmp_path / "changed.pth").run


def training_batch(found, recipe):
    training, scaler = found.expected["training"], recipe.model.scaler
    if "waveform" in training:
        mels, none = scaler.restore(found.expected["mel"][None, :16].double()), torch.zeros(1, 0)
        return Batch((), 16, none, none, mels, torch.tensor([16]), training["waveform"])
    tokens, _, mel, _ = inputs(found)
    token_counts, frame_counts = torch.tensor(training["lengths"]).T
    samples = load_recording((found.folder.parent / "clip.wav").read_bytes(), found.config.audio).samples
    tokens, mels = (
        tokens * length_mask(token_counts, tokens.shape[1]),
        scaler.restore(mel).expand(len(token_counts), -1, -1),
    )
    batch = Batch((), FRAMES, tokens, token_counts, mels, frame_counts, torch.from_numpy(samples)[None])
    names = list(found.config.vocabulary.speakers)
    return replace(batch, speakers=torch.full_like(token_counts, names.index("ann"))) if names else batch


@pytest.mark.parametrize(("name", "settings"), TRAINED.items(), ids=TRAINED)
def test_the_losses_and_every_gradient(case, tmp_path, name, settings):
    found = case(name)
    expected, given = found.expected["training"], Source("test", settings | no_dropout(found.config.family))
    recipe = resolve([*user_sources({"config": found.run / "config.toml"}), given]).build_recipe()
    for part_name, part in recipe.parts.items():
        RunFolder(found.run).checkpoints.latest().load_weights(part_name, part.module)
    if name == "mb-melgan":
        for part in recipe.parts.values():
            part.module.double()
        louden(recipe.model)
    elif name.startswith("tacotron"):
        recipe.model.prenet.eval()
    gradients = load_file(saved(resaved(found, tmp_path, lambda file: file.update(model=expected["gradients"])))[0])
    for tuned in (True, False):
        recipe.use_tuned_paths(tuned)
        turns = []
        for part, terms in recipe.losses(training_batch(found, recipe), recipe.phase(Position(0))):
            turns.append(part)
            terms = terms | {"total": sum(terms.values())}
            losses = {key: abs(terms[key].item() / value - 1) for key, value in expected["losses"][part].items()}
            keys, weights = zip(*recipe.parts[part].module.named_parameters(f"weights/{part}"), strict=True)
            errors = {
                key: relative_error(ours, gradients[key.replace(".", "/", 1)])
                for key, ours in zip(keys, torch.autograd.grad(terms["total"], weights), strict=True)
            }
            print(f"{part}: losses within {max(losses.values()):.1e}, gradients within {max(errors.values()):.1e}")
            assert {key: error for key, error in losses.items() if not error < TOLERANCE} == {}
            assert {key: error for key, error in errors.items() if not error < GRADIENT_TOLERANCE} == {}
        assert turns == list(expected["losses"])


def old_spelling(tensors, prefix=""):
    old = {"parametrizations.weight.original0": "weight_g", "parametrizations.weight.original1": "weight_v"}
    return {
        functools.reduce(lambda name, pair: name.replace(*pair), old.items(), name.removeprefix(prefix)): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("glow-tts-relative", lambda saved: saved.update(model=old_spelling(saved["model"]))),
        ("mb-melgan", lambda saved: saved.update(model=old_spelling(saved["model"]))),
        (
            "mb-melgan",
            lambda saved: {
                "model": old_spelling(saved["model"], "model_g."),
                "model_disc": old_spelling(saved["model"], "model_d."),
                "model_loss": np.float64(0.5),
                "optimizer": {"state": defaultdict(dict, {0: {"step": 1}})},
            },
        ),
    ],
)
def test_older_files_give_the_same_weights(case, tmp_path, name, change):
    run = resaved(case(name), tmp_path, change)
    assert any(key.endswith("weight_g") for key in torch.load(tmp_path / "changed.pth", weights_only=False)["model"])
    torch.testing.assert_close(load_file(saved(run)[0]), load_file(saved(case(name).run)[0]), atol=0, rtol=0)


@torch.no_grad()
def test_a_generator_saved_alone_and_without_weight_norm(case, tmp_path):
    def fold(checkpoint):
        tensors = old_spelling(checkpoint["model"], "model_g.")
        for name in [name for name in tensors if name.endswith("weight_g")]:
            tensors[name[:-2]] = torch._weight_norm(tensors.pop(name[:-1] + "v"), tensors.pop(name))
        return tensors

    found = case("mb-melgan")
    model = open_voice(resaved(found, tmp_path, fold)).model
    assert_close(model.waveform(model.scaler.restore(found.expected["mel"][:FRAMES])[None])[0], found.expected["made"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("encoder.proj_m.bias"), "lacks the tensor encoder.proj_m.bias"),
        (lambda tensors: tensors.update({"emb_l.weight": torch.ones(3, 4)}), "has the tensor emb_l.weight"),
        (
            lambda tensors: tensors.update({"encoder.proj_m.bias": torch.ones(7)}),
            r"proj_m.bias has shape \[7\].*\[80\]",
        ),
        (lambda tensors: tensors["encoder.proj_s.bias"].fill_(torch.nan), "proj_s.bias is not all finite"),
        (lambda tensors: tensors.update({"encoder.emb.weight": torch.ones(9, 192)}), "encoder.emb.weight has 9 rows"),
    ],
)
def test_a_mismatched_tensor_is_named(case, tmp_path, change, message):
    with pytest.raises(stretto.InputError, match=f"changed.pth: .*{message}"):
        resaved(case("glow-tts-relative"), tmp_path, lambda saved: [change(saved["model"])].clear())
    assert not (tmp_path / "run").exists()


def test_a_mismatched_config_is_named(case, tmp_path):
    folder = case("glow-tts-relative").folder
    with pytest.raises(stretto.InputError, match=r"lacks the tensor last_linear\.weight, so it holds a glow-tts"):
        stretto.import_run(case("tacotron").folder / "config.json", tmp_path, checkpoint=folder / "checkpoint.pth")
    edited = (folder / "config.json").read_text().replace('"hop_length": 256', '"hop_length": 200')
    (tmp_path / "config.json").write_text(edited)
    with pytest.raises(stretto.InputError, match=r"audio\.hop_length: is 200, but the checkpoint was trained with 256"):
        stretto.import_run(tmp_path / "config.json", tmp_path / "run", checkpoint=folder / "checkpoint.pth")


def test_an_imported_voice_speaks_through_an_imported_vocoder_and_fine_tunes(case, corpus, tmp_path):
    voice = case("glow-tts-relative").run
    assert stretto.Voice.load(voice, vocoder=case("mb-melgan").run).speak("A red hen.").seconds > 0.1
    with pytest.raises(stretto.InputError, match=r"imported voice.*--init"):
        stretto.train(corpus, voice, steps=1)
    assert stretto.train(corpus, tmp_path / "tuned", init=voice, steps=1, batch_size=2).step == 1
