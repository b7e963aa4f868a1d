from itertools import count

import pytest
import torch

from recipes import build, losses_and_gradients, no_dropout, random_batch, worst
from stretto.model import Request
from stretto.models.attention.recipe import off_diagonal_mass, skipped_share
from stretto.models.tacotron.settings import TacotronSettings
from stretto.training.schedule import Position


# Rounding grows with the width and with the length. Both at once would take the reference path two minutes.
@pytest.mark.parametrize(("size", "frames", "tokens"), [("base", [16, 11], [20, 13]), ("small", [800, 530], [144, 90])])
def test_tacotron2_agrees_in_fp32_at_the_published_width_and_at_800_frames(size, frames, tokens):
    mozilla = {"model.prenet": "batch_norm", "model.forward_attention": True}
    recipe = build("tacotron2", mozilla, size, torch.float32)
    batch = random_batch(frames, tokens, torch.float32)
    error, name = worst(losses_and_gradients(recipe, batch), losses_and_gradients(recipe, batch, tuned=False))
    assert error < 1e-4, name


def test_guided_attention_prefers_the_diagonal():
    diagonal, counts = torch.eye(20)[None], torch.tensor([20])
    assert off_diagonal_mass(diagonal, counts, counts, 0.2) == 0
    assert off_diagonal_mass(diagonal.flip(2), counts, counts, 0.2) > 0.7


def test_coverage_counts_the_tokens_that_attention_hops_over():
    counts, padded = torch.tensor([20]), torch.eye(24)[None]
    assert skipped_share(padded, counts, counts) == 0
    assert skipped_share(padded[:, torch.arange(24) // 4 * 4], counts, counts) == 0.75


def test_the_memory_queue_holds_the_newest_step_first():
    assert TacotronSettings(memory_frames=5).lags(2) == [2, 1, 4, 3, 6]
    assert TacotronSettings(memory_frames=2).lags(3) == [3, 2]
    assert TacotronSettings().lags(3) == [1]


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("tacotron2", {}),
        ("tacotron2", {"model.r": 5, "model.r_schedule": [[0, 2]], "model.prenet": "batch_norm"}),
        ("tacotron2", {"model.forward_attention": True, "model.transition_agent": True}),
        ("tacotron", {}),
        ("tacotron", {"model.r": 2, "model.memory_frames": 5}),
    ],
)
def test_synthesis_equals_teacher_forcing_on_its_own_output(family, settings):
    recipe = build(family, settings | no_dropout(family) | {"model.stop_threshold": 1})
    model, tokens = recipe.model.eval(), torch.tensor([1, 4, 5, 6, 2])
    model.refine = lambda coarse, _: coarse if family == "tacotron2" else coarse[..., :1]
    with torch.no_grad():
        mel, _, _, fault = model.synthesise(tokens, Request(1))
        forced = model(tokens[None], torch.tensor([5]), mel[None], torch.tensor([100]), recipe.phase(Position(0)))
    assert ("cut off" in fault, len(mel)) == (True, 100)
    torch.testing.assert_close(forced.coarse[0], mel)


@pytest.mark.parametrize("family", ["tacotron2", "tacotron"])
@pytest.mark.parametrize("windowing", [True, False])
def test_windowing_confines_attention_at_synthesis(family, windowing):
    model, seen = build(family, {"model.windowing": windowing, "model.stop_threshold": 1}).model.eval(), []
    model.decoder.cell.attention.register_forward_hook(lambda _, __, state: seen.append(state.weights[0]))
    with torch.no_grad():
        model.synthesise(torch.randint(3, 10, (30,)), Request(1))
    peaks = [0, *(int(weights.argmax()) for weights in seen[:-1])]
    offsets = torch.cat([weights.nonzero() - peak for weights, peak in zip(seen, peaks, strict=True)])
    assert bool(offsets.min() >= -2 and offsets.max() <= 5) == windowing


@pytest.mark.parametrize("family", ["tacotron2", "tacotron"])
@pytest.mark.parametrize(
    ("last_token", "stops", "frames", "fault"),
    [
        (29, {60}, 60, ""),
        (29, {32, 60}, 60, ""),
        (25, {32, 60}, 60, ""),
        (16, {32, 60}, 32, "before the end"),
        (29, {32}, 32, "before the end"),
    ],
)
def test_speech_ends_at_the_first_stop_after_the_attention_has_read_the_text(family, last_token, stops, frames, fault):
    model, steps = build(family, {"model.r": 1}).model.eval(), count(1)

    def planted(_, __, made):
        output, logit, state = made
        step = next(steps)
        weights = torch.eye(30)[None, min(step // 2, last_token)]
        state = state._replace(attention=state.attention._replace(weights=weights))
        return output, torch.full_like(logit, 9 if step in stops else -9), state

    model.decoder.cell.register_forward_hook(planted)
    with torch.no_grad():
        said = model.synthesise(torch.randint(3, 10, (30,)), Request(1, max_frames=80))
    assert (len(said.mels), bool(said.fault), fault in said.fault) == (frames, bool(fault), True)
