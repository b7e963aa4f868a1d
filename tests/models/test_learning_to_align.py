"""A Tacotron must find each frame's symbol in made-up speech, where the diagonal is the wrong answer."""

import torch

from recipes import build, no_dropout
from stretto.data.batches import Batch
from stretto.training.schedule import Position
from stretto.training.step import Execution, Stepper

FRAMES = torch.tensor([0, 0, 0, 1, 1, 1, 1, 4, 4, 4])  # that each symbol lasts; the first three are marks
TOKENS, LENGTH, STEPS = 8, 20, 150


def speech(clips, spectra):
    """Four short and four long symbols in any order, each with its own spectrum. Also each frame's token."""
    tokens = torch.cat([torch.randint(3, 7, (clips, 4)), torch.randint(7, 10, (clips, 4))], 1)
    tokens = tokens.gather(1, torch.rand(clips, TOKENS).argsort(1))
    truth = torch.searchsorted(FRAMES[tokens].cumsum(1), torch.arange(LENGTH).repeat(clips, 1), right=True)
    counts = torch.full((clips,), TOKENS), torch.full((clips,), LENGTH)
    mels = spectra[tokens.gather(1, truth)]
    return Batch((), clips * LENGTH, tokens, counts[0], mels, counts[1], torch.zeros(clips, 0)), truth


def test_attention_finds_each_frames_symbol():
    settings = {"model.r": 1, "model.attention_size": 16, "train.guided_attention": 0, "train.optimizer.lr": 1e-2}
    recipe = build("tacotron2", settings | no_dropout("tacotron2"), dtype=torch.float32)
    stepper, spectra = Stepper(recipe, recipe.settings, torch.device("cpu"), Execution()), torch.randn(10, 80)
    unseen, truth = speech(64, spectra)

    def share_right():
        stepper.set_training(False)
        with torch.no_grad():
            return (recipe._predict(unseen, unseen.frame_counts, 1)[0].alignments.argmax(2) == truth).float().mean()

    assert share_right() < 0.3
    assert (torch.arange(LENGTH) * TOKENS // LENGTH == truth).float().mean() < 0.6
    stepper.set_training(True)
    for done in range(STEPS):
        stepper.step([speech(32, spectra)[0]], Position(done))
    assert share_right() > 0.9
