"""The reference and fused paths under autocast. The kernels' turn comes in tests/ops/kernels."""

import pytest
import torch
from torch import nn

from agreement import relative_error
from recipes import build, random_batch
from stretto.audio.pqmf import Pqmf
from stretto.models.families import FAMILIES
from stretto.ops.common.tuned import set_tuned
from stretto.ops.flow_mixing.module import FlowMixing
from stretto.ops.spectral_loss.module import SpectralLoss

HALVES = [torch.bfloat16, torch.float16]
_ATTENTION = {"model.attention_norm": "sigmoid", "model.forward_attention": True, "model.transition_agent": True}
# settings, phase
OPTIONS = {
    "tacotron2": (_ATTENTION | {"model.prenet": "batch_norm"}, 4),
    "tacotron": (_ATTENTION, 4),
    "glow-tts": ({"model.mean_only": False}, True),
    "mb-melgan": ({}, True),
}


def autocast(half):
    return torch.autocast("cpu", half or torch.bfloat16, enabled=half is not None, cache_enabled=False)


def one_pass(family, tuned, half):
    """Each part's loss and its flat gradient."""
    settings, phase = OPTIONS.get(family, ({}, True))
    recipe = build(family, settings, dtype=torch.float32)
    recipe.use_tuned_paths(tuned)
    shapes = ([16], [1], torch.float32, 0) if recipe.segment_frames else ([30, 21], [9, 4], torch.float32)
    with autocast(half):
        parts = dict(recipe.losses(random_batch(*shapes), phase))
    results = {}
    for name, terms in parts.items():
        loss = sum(terms.values())
        gradients = torch.autograd.grad(64 * loss, list(recipe.parts[name].module.parameters()))
        results[name] = loss.detach(), nn.utils.parameters_to_vector(each.contiguous() for each in gradients)
    return results


@pytest.mark.parametrize("tuned", [False, True], ids=["reference", "fused"])
@pytest.mark.parametrize("family", FAMILIES)
def test_losses_and_gradients_are_near_fp32s(family, tuned):
    expected = one_pass(family, tuned, None)
    for half, tolerance in zip(HALVES, (0.25, 0.06), strict=True):
        for name, (loss, gradient) in one_pass(family, tuned, half).items():
            assert relative_error(loss, expected[name][0]) < tolerance / 5
            assert 0 < relative_error(gradient, expected[name][1]) < tolerance


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("tuned", [False, True], ids=["reference", "fused"])
def test_the_delicate_operations_do_not_change(tuned, half):
    torch.manual_seed(0)
    modules = nn.ModuleList([SpectralLoss([(683, 60, 300), (171, 10, 60)]), FlowMixing(8, 4), Pqmf(4)])
    set_tuned(modules, tuned)
    (loss, mixing, pqmf), made, real = modules, torch.randn(2, 800), torch.randn(2, 800)

    def results():
        return [loss(made, real), *mixing(made.view(-1, 8)), pqmf.join(pqmf.split(made))]

    with autocast(half):
        actual = results()
    torch.testing.assert_close(actual, results(), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("tuned", [False, True], ids=["reference", "fused"])
@pytest.mark.parametrize("family", ["tacotron2", "tacotron"])
def test_padding_gets_exactly_zero_attention_in_fp16(family, tuned):
    model, batch = build(family, _ATTENTION, dtype=torch.float32).model, random_batch([16, 16], [9, 4], torch.float32)
    set_tuned(model, tuned)
    with autocast(torch.float16):
        alignments = model(batch.tokens, batch.token_counts, batch.mels, batch.frame_counts, 4).alignments
    assert alignments[1, :, 4:].eq(0).all()
    assert alignments[0].gt(0).all(), "forward attention's floor was lost"
    torch.testing.assert_close(alignments.sum(2), torch.ones(2, 4))
