"""Each family's training pass on the kernels: its gradients, what a graph needs of it, and what it keeps."""

import pytest
import torch
from comparing import DEVICE, EXACT, TOLERANCE
from weighing import PASSES, weigh

from agreement import relative_error
from recipes import build, random_batch
from stretto.models.families import FAMILIES
from stretto.ops.common.audit import Audit

pytestmark = pytest.mark.kernels

_ATTENTION = {"model.attention_norm": "sigmoid", "model.forward_attention": True, "model.transition_agent": True}
# The interpreter runs a program for each row of each weight, so these are narrow.
_NARROW_FLOW = {"model.flow_size": 4}
_NARROW_GAN = {
    "model.channels": 16,
    "model.stack_layers": 1,
    "model.discriminator_max_channels": 4,
    "train.full_band_stft": [[128, 50, 100]],
    "train.sub_band_stft": [[171, 30, 60]],
}
_SHORT_SPECTRA = {"audio.sample_rate": 4000, "train.segment_frames": 3}
# family, settings, phase
CASES = {
    "tacotron2": ("tacotron2", {"model.prenet": "batch_norm", "train.coverage": 0.3, **_ATTENTION}, 4),
    "tacotron": ("tacotron", {"model.memory_frames": 3}, 4),
    "glow-tts, flat start": ("glow-tts", _NARROW_FLOW, True),
    "glow-tts": ("glow-tts", {"model.mean_only": False, "model.sigmoid_scale": True, **_NARROW_FLOW}, False),
    "mb-melgan": ("mb-melgan", _NARROW_GAN, True),
    "source-filter": ("source-filter", _SHORT_SPECTRA, False),
    "source-filter, flat start": ("source-filter", _SHORT_SPECTRA, True),
    "source-filter-vocoder": ("source-filter-vocoder", _SHORT_SPECTRA, 0),
}
CASES |= {family: (family, {}, True) for family in FAMILIES if family not in CASES}


def prepared(family, settings, path, device=DEVICE):
    recipe = build(family, settings, dtype=EXACT)
    recipe.use_tuned_paths(path != "reference", path == "kernels")
    for part in recipe.parts.values():
        part.module.to(device)
    batch = random_batch([4], [1], EXACT, 0) if recipe.segment_frames else random_batch([10, 7], [4, 3], EXACT)
    return recipe, batch.map(lambda tensor: tensor.to(device))


def training_pass(recipe, batch, phase):
    results = {}
    for name, terms in recipe.losses(batch, phase):
        keys, parameters = zip(*recipe.parts[name].module.named_parameters(), strict=True)
        gradients = dict(zip(keys, torch.autograd.grad(sum(terms.values()), parameters), strict=True))
        results |= {f"{name} {key}": value for key, value in (terms | gradients).items()}
    return results


@pytest.mark.parametrize(("family", "settings", "phase"), CASES.values(), ids=CASES)
def test_a_pass_equals_the_references_for_the_same_seed_and_could_be_captured(family, settings, phase):
    reference, kernels = (prepared(family, settings, path) for path in ("reference", "kernels"))
    torch.manual_seed(1)
    expected = training_pass(*reference, phase)
    torch.manual_seed(1)
    with Audit() as audit:
        actual = training_pass(*kernels, phase)
    assert audit.hazards == []
    assert not [name for name in audit.counts if "mkldnn" in name or name == "_linear_pointwise"]
    errors = {name: relative_error(actual[name], value) for name, value in expected.items()}
    assert {name: error for name, error in errors.items() if not error < 25 * TOLERANCE} == {}


@pytest.mark.parametrize(("family", "settings", "phase"), CASES.values(), ids=CASES)
def test_the_fused_path_could_be_captured_too(family, settings, phase):
    """Meta tensors take a GPU's branches, and have no values for the host to read."""
    recipe, batch = prepared(family, settings, "fused", "meta")
    with Audit() as audit:
        results = training_pass(recipe, batch, phase)
    assert audit.hazards == []
    assert all(value.is_meta for value in results.values())


@pytest.mark.parametrize("family", PASSES)
def test_mixed_precision_keeps_at_most_three_fifths_of_the_bytes(family):
    # The published batch's frames and tokens, in shorter rows.
    shape = None if family in ("glow-tts", "mb-melgan") else (1600, 12, 2)
    (full, _), (mixed, _) = (weigh(family, half, shape, backward=False) for half in (None, torch.bfloat16))
    assert 0.5 * full < mixed < 0.6 * full


@pytest.mark.parametrize(("family", "most"), [("glow-tts", 1400), ("mb-melgan", 1000)])
def test_launches_of_a_pass_at_the_published_size(family, most):
    assert most / 2 < weigh(family, torch.bfloat16)[1] <= most
