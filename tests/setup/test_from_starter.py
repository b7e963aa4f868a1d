"""Training starts from the starter, wherever that is better."""

import threading
import tomllib

import pytest
import torch

import stretto
from corpora import TEXTS, assert_same_checkpoint, write_corpus
from stretto.runs.folder import RunFolder
from stretto.setup import defaults
from stretto.setup.configure import user_sources
from stretto.starter import STARTER, chosen_init
from stretto.text.symbols import SymbolTable
from stretto.training.optimizer import Optimizer
from stretto.training.recipe import Part
from stretto.training.settings import OptimizerSettings
from stretto.voice.loading import open_voice

GERMAN = ["Der Hund schläft.", "Wir gehen nach Hause.", "Das ist nicht schön.", "Ich habe fünf Äpfel."]


def start(corpus, init=None, **options):
    return defaults.suited(user_sources(options), corpus, chosen_init(init))


@pytest.mark.parametrize(
    ("options", "from_starter"),
    [
        ({}, True),
        ({"size": "small", "steps": 5}, True),
        ({"speakers": True}, True),
        ({"settings": {"model.speed": 1.2, "train.optimizer.lr": 1e-4}}, True),
        ({"init": "none"}, False),
        ({"size": "base"}, False),
        ({"settings": {"model.decoder_size": 64}}, False),
        ({"settings": {"text.phonemes": ""}}, False),
        ({"model": "glow-tts", "size": "small", "language": "en"}, False),
    ],
)
def test_it_is_taken_where_its_weights_fit(corpus, options, from_starter):
    config, init = start(corpus, **options)
    assert (init, config.train.optimizer.anchored) == (STARTER if from_starter else None, from_starter)


@pytest.mark.parametrize("init", [None, "starter"])
def test_the_language_and_the_time_are_the_datasets(tmp_path, init):
    config = start(write_corpus(tmp_path / "de", GERMAN), init).config
    assert (config.text.phonemes, config.train.minutes) == ("de", defaults.usual_minutes(0))


def test_less_speech_is_held_closer_to_it(corpus, monkeypatch):
    def pull(minutes, cleaned=False):
        monkeypatch.setattr(defaults, "_measure", lambda *_: defaults._Speech(minutes, 48000, cleaned))
        return start(corpus, language="en").config.train.optimizer.weight_decay

    assert pull(1) == pull(5, cleaned=True) > pull(5) > pull(60) > 0


def test_its_reading_is_kept_in_english_and_learnt_in_another_language(corpus, tmp_path):
    assert start(corpus, language="en-GB").config.train.text_pull > 4
    assert start(write_corpus(tmp_path / "de", GERMAN), language="de").config.train.text_pull == 1


def test_a_long_push_moves_the_biases_furthest_and_the_reading_least(corpus):
    config = start(corpus, language="en", settings={"train.optimizer.kind": "adamw"}).config
    recipe = config.recipe_type(config.model, config.train, config.audio, config.vocabulary)
    names = ("encoder.blocks.0.widen.weight", "to_frames.weight", "to_tracks.weight", "decoder.norm.weight")
    for name, parameter in recipe.model.named_parameters():
        parameter.requires_grad_(name in names)
    optimizer = Optimizer(recipe.parts["model"])
    for _ in range(150):
        optimizer.update([torch.ones_like(each) for each in optimizer.parameters], torch.tensor(0.02))
    moved = [(optimizer.state[f"{name}/anchor"] - recipe.model.get_parameter(name)).mean().item() for name in names]
    # The first is pulled all the way back at each step, so it is always one step away.
    assert moved == pytest.approx([0.02, 1 / 8, 4 / 8, 16 / 8], rel=0.01)


def test_it_keeps_its_sounds_lends_the_nearest_and_resumes_exactly(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", [*TEXTS[:3], "A [[ ɖ ]] hen."])
    options = {"language": "en", "settings": {"data.screen": False, "data.validation_fraction": 0}}
    whole = stretto.train(corpus, tmp_path / "whole", steps=2, **options).run
    for steps in (1, 2):
        parts = stretto.train(corpus, tmp_path / "parts", steps=steps, **options).run
    assert_same_checkpoint(whole, parts)
    assert RunFolder(whole).record().init == "starter"
    old, new = open_voice(STARTER), open_voice(whole)
    assert new.text.symbols == old.text.symbols + "ɖ"
    before, after = (
        dict(zip(SymbolTable(each.text).ids, each.model.embedding.weight, strict=True)) for each in (old, new)
    )
    torch.testing.assert_close(after["ɖ"], before["d"], atol=1e-3, rtol=0)
    torch.testing.assert_close(after["ʒ"], before["ʒ"], atol=1e-6, rtol=0)


def test_a_run_that_never_saved_can_still_start_from_scratch(corpus, tmp_path):
    stop, run = threading.Event(), RunFolder(tmp_path / "run")
    stretto.train(
        corpus, run.path, steps=1, stop=stop, on_event=lambda e: isinstance(e, stretto.Stepped) and stop.set()
    )
    for path in run.checkpoints.paths():
        path.unlink()
    run.metrics.unlink(missing_ok=True)
    stretto.train(corpus, run.path, steps=1, init="none")
    assert run.record().init == ""
    assert not tomllib.loads(run.config.read_text("utf-8"))["train"]["optimizer"]["anchored"]


@pytest.mark.parametrize("kind", ["adamw", "muon"])
def test_anchored_weights_stay_within_reach_of_the_first_however_long_they_are_pushed(kind):
    layer, rate = torch.nn.Linear(16, 16), torch.tensor(0.01)
    first = [parameter.detach().clone() for parameter in layer.parameters()]
    optimizer = Optimizer(Part(layer, OptimizerSettings(kind=kind, weight_decay=10, anchored=True)))
    push = [torch.randn_like(each) for each in first]

    def distance(steps, gradients):
        for _ in range(steps):
            optimizer.update([each.clone() for each in gradients], rate)
        return max(float((now.detach() - was).abs().max()) for now, was in zip(layer.parameters(), first, strict=True))

    assert distance(3, [0 * each for each in push]) < 1e-6
    assert [distance(60, push) for _ in range(2)] == pytest.approx([0.1, 0.1], rel=0.05)
    assert distance(1, [each / 0 for each in push]) == pytest.approx(0.1, rel=0.05)


def test_it_is_small_and_speaks():
    assert STARTER.stat().st_size < 15e6
    speech = stretto.Voice.load("starter").speak("The oven is preheated, and your timer is set.")
    assert 2 < speech.seconds < 4.5
    assert 0.03 < speech.samples.std() < 0.2
